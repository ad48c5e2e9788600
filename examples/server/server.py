"""A small game server. Any number of these can run on one store.

    GAME_STORE=postgresql://... GAME_SEAL_KEY=<64 hexadecimal digits> python server.py --port 8750

A player's gold is in the store. Their hero is on their own disk, as a save that the server sealed; the store
holds only the sequence number below which such a save is refused.

It takes the player's name on trust, and so listens on loopback only. Put your own login in `Session.join`.
"""

import argparse
import asyncio
import contextlib
import logging
import os
import random
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec
from messages import Checkpoint, Confirm, Files, Hunt, Join, Reply, Request

from longsave import (
    BadSignature,
    Conflict,
    InvalidRequest,
    Limits,
    MemoryStore,
    NotFound,
    SaveError,
    SaveManager,
    Snapshot,
    Store,
    StoreFailed,
)
from longsave.signing import KeyPair, Verifier, keypair, seal

BOUNTY = 10
HUNTS_REMEMBERED = 100
HERO_LIMITS = Limits(max_bytes=32_000)  # A hero comes from the player, who may send anything.


@dataclass
class Account:
    gold: int = 0
    paid_hunts: list[str] = field(default_factory=list)
    last_sealed: int = 0
    min_sequence: int = 0


@dataclass
class Hero:
    kills: int = 0


class Accounts:
    def __init__(self, store: Store) -> None:
        self._saves = SaveManager(store)
        self._account = self._saves.track("account", Account)

    async def read(self, name: str) -> Account:
        return (await self._snapshot(name))[self._account]

    async def update(self, name: str, change: Callable[[Account], None]) -> Account:
        """Apply `change` to the newest account, again if another server gets in between."""
        while True:
            snapshot = await self._snapshot(name)
            change(snapshot[self._account])
            try:
                await self._saves.awrite(f"players/{name}", snapshot)
                return snapshot[self._account]
            except Conflict:
                await asyncio.sleep(random.uniform(0, 0.02))

    async def _snapshot(self, name: str) -> Snapshot:
        try:
            return await self._saves.aread(f"players/{name}")
        except NotFound:
            return Snapshot({self._account: Account()})


class Session:
    """One player's connection."""

    def __init__(self, accounts: Accounts, keys: KeyPair) -> None:
        self._accounts, self._keys = accounts, keys
        self._name, self._hero, self._sequence = "", Hero(), 0
        self._hunts: list[str] = []

    async def answer(self, request: Request) -> Reply:
        match request:
            case Join() if not self._name:
                return await self.join(request.name, request.save)
            case Hunt() if self._name:
                return await self.hunt(request.id)
            case Checkpoint() if self._name:
                return await self.checkpoint()
            case Confirm() if self._name:
                return self._reply(await self._refuse_saves_before(self._name, self._sequence))
        raise InvalidRequest("Join comes first, and only once.")

    async def join(self, name: str, save: Files | None) -> Reply:
        account = await self._accounts.read(name)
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
            account = await self._refuse_saves_before(name, sequence)
        self._name, self._hero, self._sequence = name, hero, sequence
        return self._reply(account)

    async def hunt(self, id: str) -> Reply:
        def pay(account: Account) -> None:
            # After StoreFailed the client asks again, and the first write may have landed.
            if id not in account.paid_hunts:
                account.gold += BOUNTY
                account.paid_hunts = [*account.paid_hunts, id][-HUNTS_REMEMBERED:]

        account = await self._accounts.update(self._name, pay)
        if id not in self._hunts:
            self._hero.kills += 1
            self._hunts = [*self._hunts, id][-HUNTS_REMEMBERED:]
        return self._reply(account)

    async def checkpoint(self) -> Reply:
        def count(account: Account) -> None:
            account.last_sealed += 1

        account = await self._accounts.update(self._name, count)
        sequence = self._sequence = account.last_sealed
        heroes = SaveManager(
            MemoryStore(),
            signer=lambda digest: seal(digest, self._keys.secret, sequence=sequence, subject=self._name),
        )
        heroes.track("hero", Hero)
        heroes.write("hero", Snapshot({"hero": self._hero}))
        # min_sequence stays as it is: until this is on the player's disk, the save before it is all they have.
        return self._reply(account, dict(heroes.store.read("hero", max_bytes=HERO_LIMITS.max_bytes).files))

    async def _refuse_saves_before(self, name: str, sequence: int) -> Account:
        def raise_it(account: Account) -> None:
            account.min_sequence = max(account.min_sequence, sequence)

        return await self._accounts.update(name, raise_it)

    def _reply(self, account: Account, save: Files | None = None) -> Reply:
        return Reply(account.gold, self._hero.kills, save)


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
            except SaveError as error:
                reply = Reply(error=f"{error.status.name}: {error}")
            writer.write(msgspec.json.encode(reply) + b"\n")
            await writer.drain()


async def serve(store: Store, keys: KeyPair, port: int) -> None:
    accounts = Accounts(store)
    listener = await asyncio.start_server(lambda *ends: talk(Session(accounts, keys), *ends), "127.0.0.1", port)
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
