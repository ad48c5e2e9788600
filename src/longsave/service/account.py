"""How much one player has stored, known to every copy of the service.

A store does not say what a write frees. So each write first adds its size to an upper bound, and only when that
reaches the limit is everything counted. A crash between any two steps leaves the bound too high, which is harmless.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import msgspec
from msgspec import Struct

from longsave.errors import Code, Conflict, StoreFailed, TooLarge
from longsave.service.layout import record_in, recover
from longsave.stores.chunks.protocol import Address, Blob, ChunkStorage, Root, roots_in
from longsave.stores.protocol import Copy, Store

T = TypeVar("T")

_FILE = "metadata.account"
_COUNT_LASTS = 60  # Seconds. It spares a full player's refusals a count each.
_TRIES = 100
_BATCH = 256


class Account(Struct):
    """Times are in seconds since 1970. `counted_at` is 0 if anything may have been freed since `used` was counted.

    `pins` has each pin's root and end. `uploads` has, for each world, the bytes that await a commit and their end.
    """

    used: int = 0
    counted_at: float = 0
    order: int = 0
    pins: dict[str, tuple[Root, float]] = {}
    uploads: dict[str, tuple[int, float]] = {}


class Ledger:
    def __init__(self, store: Store, key: str, limit: int) -> None:
        self._store, self._limit = store, limit
        self._slot, self._saves = f"players/{key}/account", f"players/{key}/saves/"

    def update(self, change: Callable[[Account], T]) -> T:
        """Store what `change` does to the account. It is called again if another copy gets in first."""
        recover(self._store, self._slot)
        for _ in range(_TRIES):
            stored = self._store.read(self._slot, max_bytes=sys.maxsize)
            before = msgspec.msgpack.encode(Account()) if stored is None else stored.files.get(_FILE, b"")
            try:
                account = msgspec.msgpack.decode(before, type=Account)
            except (msgspec.DecodeError, UnicodeDecodeError):
                account = Account(used=self._limit * 2)  # The next write counts.
            now = time.time()
            account.pins = {name: pin for name, pin in account.pins.items() if pin[1] > now}
            account.uploads = {world: upload for world, upload in account.uploads.items() if upload[1] > now}
            result = change(account)
            if (after := msgspec.msgpack.encode(account)) != before:
                try:
                    self._store.commit(self._slot, {_FILE: after}, expected=stored.token if stored else None, backups=0)
                except Conflict:
                    continue
            return result
        raise StoreFailed("too many of a player's writes came at once.")

    def charge(
        self,
        size: int,
        *,
        frees: Callable[[], int] = lambda: 0,
        grace: int = 0,
        then: Callable[[Account], object] = lambda account: None,
    ) -> dict[str, tuple[int, float]]:
        """Make room for a write, or raise `TooLarge`. Returns the account's `uploads`.

        `frees()` is the size of what the write pushes out, and `grace` is how far it may go past the limit.
        """

        def reserve(account: Account) -> tuple[bool, Account]:
            if account.used + size > self._limit:
                if not 0 <= time.time() - account.counted_at < _COUNT_LASTS:
                    account.used, account.counted_at = self._count(account), time.time()
                room = max(0, self._limit + grace - account.used)
                if size > room and size - frees() > room:
                    return False, account
            account.used, account.counted_at = account.used + size, 0
            then(account)
            return True, account

        fits, account = self.update(reserve)
        if not fits:
            raise TooLarge(
                f"the player has {account.used:,} of {self._limit:,} bytes on the service, and this needs {size:,} "
                "more, so nothing was written.",
                hint="Delete some saves with their backups.",
                code=Code.QUOTA,
            )
        return account.uploads

    def note_freed(self) -> None:
        self.update(lambda account: setattr(account, "counted_at", 0))

    def size(self, slot: str, copy: Copy) -> int:
        record = record_in(self._store.read(slot, copy, max_bytes=sys.maxsize, metadata_only=True))
        return record.size if record else 0

    def _count(self, account: Account) -> int:
        total = sum(size for size, _ in account.uploads.values())
        roots = {root for root, _ in account.pins.values()}
        for slot, copy in self._copies():
            stored = self._store.read(slot, copy, max_bytes=sys.maxsize, metadata_only=True)
            if stored is not None and (record := record_in(stored)):
                total += record.size
                roots.update(roots_in(stored.files))
        if (chunks := self._store.chunks) is not None:
            for world in {root.world for root in roots}:
                total += _size_of_trees(chunks, world, {(b"", root.id) for root in roots if root.world == world})
        return total

    def _copies(self) -> Iterator[tuple[str, Copy]]:
        for slot in list(self._store.slots(self._saves)):
            yield from ((slot, copy) for copy in (None, *self._store.history(slot)))
        for slot, history in self._store.vacated(self._saves).items():
            yield from ((slot, copy) for copy in history)


def size_of_blobs(blobs: Iterable[Blob]) -> int:
    """With about what a row and its index take."""
    return sum(len(blob.refs) + len(blob.data) + 200 for blob in blobs)


def _size_of_trees(chunks: ChunkStorage, world: str, level: set[Address]) -> int:
    """What several trees share is counted once."""
    total = 0
    while level:
        addresses, level = list(level), set()
        for start in range(0, len(addresses), _BATCH):
            blobs = [blob for blob in chunks.read(world, addresses[start : start + _BATCH]) if blob is not None]
            total += size_of_blobs(blobs)
            nodes = [blob for blob in blobs if blob.refs and blob.is_whole]
            level.update((node.path + label, id) for node in nodes for label, id in node.children().items())
    return total
