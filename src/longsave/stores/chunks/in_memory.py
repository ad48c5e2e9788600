"""The chunks of a `MemoryStore`."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

from longsave.stores.chunks.tables import TABLES, ChunkTables, SqlChunks

T = TypeVar("T")


class MemoryChunks(SqlChunks):
    def __init__(self, mutex: threading.RLock) -> None:
        self._mutex = mutex

    @property
    def is_used(self) -> bool:
        return "_db" in vars(self)

    @cached_property
    def _db(self) -> Any:
        import sqlite3
        import weakref

        db = sqlite3.connect(":memory:", check_same_thread=False)
        db.executescript(TABLES)
        weakref.finalize(self, db.close).atexit = False
        return db

    def transaction(self, work: Callable[[ChunkTables], T], *, write: bool) -> T:
        with self._mutex, self._db:
            return work(ChunkTables(self._db))
