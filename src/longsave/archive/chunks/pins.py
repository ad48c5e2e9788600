"""Keeping a world's chunks in the store while this process can still reach them, whatever other windows delete."""

from __future__ import annotations

import atexit
import os
import time
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from longsave.errors import SaveError, StoreFailed
from longsave.stores.chunks.protocol import PIN_SECONDS, ChunkStorage, Root

_RENEW_AFTER = PIN_SECONDS / 7


class Pin:
    """Once nothing refers to it, it is removed from the store along with the next write there."""

    def __init__(self, storage: ChunkStorage, root: Root) -> None:
        self.storage, self.root, self.name = storage, root, f"pin-{os.urandom(12).hex()}"
        self._set_at = time.time()
        self._is_noted = False

    def set(self) -> bool:
        """False if the tree is gone. A store that cannot be written, such as a read-only one, still loads."""
        self._set_at = time.time()
        self.note()
        with suppress(StoreFailed), removing_dropped(self.storage) as dropped:
            return self.storage.pin(self.name, self.root, instead_of=dropped)
        return True

    def note(self) -> None:
        """Say that it is in the store, or may be."""
        if not self._is_noted:
            self._is_noted = True
            _held[self.name] = self.storage
            weakref.finalize(self, _dropped.append, self.name).atexit = False

    def renew_if_old(self) -> None:
        if self._is_noted and time.time() - self._set_at > _RENEW_AFTER:
            self.set()


_held: dict[str, ChunkStorage] = {}
_dropped: deque[str] = deque()  # A finalizer may run at any moment, even inside a transaction, so it only adds here.


@contextmanager
def removing_dropped(storage: ChunkStorage) -> Iterator[list[str]]:
    """The pins in that storage which the block is to remove. If it fails, they wait for the next write."""
    taken = []
    with suppress(IndexError):
        for name in [_dropped.popleft() for _ in range(len(_dropped))]:
            if _held.get(name) is storage:
                taken.append(name)
            elif name in _held:
                _dropped.append(name)
    try:
        yield taken
    except BaseException:
        _dropped.extend(taken)
        raise
    for name in taken:
        _held.pop(name, None)


def remove_dropped(storage: ChunkStorage | None) -> None:
    if storage is not None:
        with suppress(SaveError), removing_dropped(storage) as names:  # They expire in the end.
            if names:
                storage.unpin(names)


@atexit.register
def _remove_all() -> None:
    _dropped.extend(_held)
    for storage in {id(each): each for each in _held.values()}.values():
        remove_dropped(storage)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_held.clear)  # They are the parent's.
