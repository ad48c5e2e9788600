"""A small game server. Any number of these can run on one store.

    GAME_STORE=postgresql://... GAME_SEAL_KEY=<64 hexadecimal digits> python server.py --port 8750

A player's hero is on their own disk, as a save that the server sealed. Their account in the store holds the sequence
number below which such a save is refused, and is leased, so that the hero is played on one server at a time. Their
gold is in a slot of its own with no lease, so that any server can pay them. Giving gold needs PostgreSQL.

It takes the player's name on trust, and so listens on loopback only. Put your own login in `Session.join`.
"""

import argparse
import asyncio
import contextlib
import logging
import os
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec
from messages import Checkpoint, Confirm, Files, Give, Hunt, Join, Leave, Reply, Request

from longsave import (
    BadSignature,
    InvalidRequest,
    LeaseConflict,
    Limits,
    MemoryStore,
    SaveError,
    SaveManager,
    Snapshot,
    Store,
    StoreFailed,
)
from longsave.signing import KeyPair, Verifier, keypair, seal

BOUNTY = 10
IDS_REMEMBERED = 100
HERO_LIMITS = Limits(max_bytes=32_000)  # A hero comes from the player, who may send anything.


@dataclass
class Wallet:
    gold: int = 0
    requests: list[str] = field(default_factory=list)

    def is_first_time(self, id: str) -> bool:
        """After StoreFailed the client asks again, and the first write may have been committed."""
        if id in self.requests:
            return False
        self.requests = [*self.requests, id][-IDS_REMEMBERED:]
        return True


@dataclass
class Account:
    last_sealed: int = 0
    min_sequence: int = 0


@dataclass
class Hero:
    kills: int = 0


class Session:
    """One player's connection."""

    def __init__(self, wallets: SaveManager, accounts: SaveManager, keys: KeyPair) -> None:
        self._wallets, self._accounts, self._keys = wallets, accounts, keys
        self._name, self._hero, self._sequence, self._gold = "", Hero(), 0, 0
        self._hunts: list[str] = []
        self._lease = contextlib.AsyncExitStack()

    async def answer(self, request: Request) -> Reply:
        save = None
        match request:
            case Join() if not self._name:
                await self.join(request.name, request.save)
            case Hunt() if self._name:
                await self.hunt(request.id)
            case Give() if self._name:
                await self.give(request.id, request.to, request.gold)
            case Checkpoint() if self._name:
                save = await self.checkpoint()
            case Confirm() if self._name:
                await self._refuse_saves_before(self._name, self._sequence)
            case Leave():
                await self.leave()
            case _:
                raise InvalidRequest("Join comes first, and only once.")
        return Reply(self._gold, self._hero.kills, save)

    async def join(self, name: str, save: Files | None) -> None:
        async with contextlib.AsyncExitStack() as lease:
            await lease.enter_async_context(self._accounts.lease(f"accounts/{name}"))
            account = await self._change_account(name, lambda account: None)
            hero, sequence = Hero(), 0
            if save is not None:
                verifier = Verifier(self._keys.public, subject=name, min_sequence=account.min_sequence)
                heroes = SaveManager(MemoryStore(), verifier=verifier, limits=HERO_LIMITS, backups=0)
                heroes.track("hero", Hero)
                heroes.store.commit("hero", save, expected=None, backups=0)
                snapshot = heroes.read("hero")
                hero, sequence = snapshot["hero"], snapshot.info.seal.sequence
            elif account.min_sequence:
                raise BadSignature("this player has a hero, and cannot start again without it.")
            if sequence > account.min_sequence:  # Its Confirm never came.
                await self._refuse_saves_before(name, sequence)
            self._gold = await self._wallets.aupdate(
                f"wallets/{name}", lambda ours: ours["wallet"].gold, create=lambda: Snapshot({"wallet": Wallet()})
            )
            self._name, self._hero, self._sequence, self._hunts = name, hero, sequence, []
            self._lease = lease.pop_all()

    async def leave(self) -> None:
        self._name = ""
        await self._lease.aclose()

    async def hunt(self, id: str) -> None:
        def pay(ours: Snapshot) -> int:
            wallet: Wallet = ours["wallet"]
            if wallet.is_first_time(id):
                wallet.gold += BOUNTY
            return wallet.gold

        self._gold = await self._wallets.aupdate(f"wallets/{self._name}", pay)
        if id not in self._hunts:
            self._hero.kills += 1
            self._hunts = [*self._hunts, id][-IDS_REMEMBERED:]

    async def give(self, id: str, to: str, gold: int) -> None:
        def move(ours: Snapshot, theirs: Snapshot) -> int:
            wallet: Wallet = ours["wallet"]
            if wallet.is_first_time(id):
                if wallet.gold < gold:
                    raise InvalidRequest(f"you have only {wallet.gold} gold.")
                wallet.gold -= gold
                theirs["wallet"].gold += gold
            return wallet.gold

        self._gold = await self._wallets.aupdate([f"wallets/{self._name}", f"wallets/{to}"], move)

    async def checkpoint(self) -> Files:
        def count(account: Account) -> None:
            account.last_sealed += 1

        sequence = self._sequence = (await self._change_account(self._name, count)).last_sealed
        heroes = SaveManager(
            MemoryStore(),
            signer=lambda digest: seal(digest, self._keys.secret, sequence=sequence, subject=self._name),
        )
        heroes.track("hero", Hero)
        heroes.write("hero", Snapshot({"hero": self._hero}))
        # min_sequence stays as it is: until this is on the player's disk, the save before it is all they have.
        return dict(heroes.store.read("hero", max_bytes=HERO_LIMITS.max_bytes).files)

    async def _refuse_saves_before(self, name: str, sequence: int) -> None:
        def raise_it(account: Account) -> None:
            account.min_sequence = max(account.min_sequence, sequence)

        await self._change_account(name, raise_it)

    async def _change_account(self, name: str, change: Callable[[Account], None]) -> Account:
        def apply(snapshot: Snapshot) -> Account:
            change(snapshot["account"])
            return snapshot["account"]

        return await self._accounts.aupdate(f"accounts/{name}", apply, create=lambda: Snapshot({"account": Account()}))


async def talk(session: Session, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    # readline raises ValueError for a line past its limit of 64 KiB.
    with contextlib.closing(writer), contextlib.suppress(ConnectionError, ValueError):
        while line := await reader.readline():
            try:
                reply = await session.answer(msgspec.json.decode(line, type=Request))
            except msgspec.DecodeError as error:
                reply = Reply(error=f"INVALID_REQUEST: {error}")
            except StoreFailed as error:
                logging.error("%s", error)  # It names the store, which is not the player's business.
                reply = Reply(error="STORE_FAILED: try again.")
            except LeaseConflict:
                reply = Reply(error="CONFLICT: this hero is being played elsewhere.")
            except SaveError as error:
                reply = Reply(error=f"{error.status.name}: {error}")
            writer.write(msgspec.json.encode(reply) + b"\n")
            await writer.drain()


async def serve(store: Store, keys: KeyPair, port: int) -> None:
    wallets, accounts = SaveManager(store), SaveManager(store)
    wallets.track("wallet", Wallet)
    accounts.track("account", Account)

    async def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        session = Session(wallets, accounts, keys)
        try:
            await talk(session, reader, writer)
        finally:
            await session.leave()

    listener = await asyncio.start_server(connected, "127.0.0.1", port)
    print(f"Listening on port {listener.sockets[0].getsockname()[1]}", flush=True)
    async with listener:
        await listener.serve_forever()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--port", type=int, default=8750, help="0 takes any free one")
    parser.add_argument("--timeout", type=float, default=10, help="seconds to wait for the store")
    options = parser.parse_args()
    try:
        url, keys = os.environ["GAME_STORE"], keypair(bytes.fromhex(os.environ["GAME_SEAL_KEY"]))
    except (KeyError, ValueError):
        parser.error("set GAME_STORE to a postgresql:// or s3:// URL, and GAME_SEAL_KEY to 64 hexadecimal digits")
    if url.startswith("s3://"):
        from longsave.stores.s3 import S3Store as ServerStore
    else:
        from longsave.stores.postgres import PostgresStore as ServerStore
    with ServerStore(url, timeout=options.timeout) as store, contextlib.suppress(KeyboardInterrupt):
        asyncio.run(serve(store, keys, options.port))


if __name__ == "__main__":
    main()
