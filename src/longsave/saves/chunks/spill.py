"""Where the changes of unloaded chunks wait for the next save: a temporary file that the system deletes."""

from __future__ import annotations

import os
import sqlite3
import threading
import weakref
from collections import deque

from longsave.errors import StoreFailed


class Spill:
    def __init__(self) -> None:
        self._db = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        self._db.execute("CREATE TABLE chunks (id INTEGER PRIMARY KEY AUTOINCREMENT, data BLOB)")
        self._mutex, self._process = threading.Lock(), os.getpid()
        self.unwanted: deque[int] = deque()
        weakref.finalize(self, _close, self._db, self._process).atexit = False

    def put(self, data: bytes) -> Spilled:
        while self.unwanted:
            self._run("DELETE FROM chunks WHERE id = ?", self.unwanted.popleft())
        return Spilled(self, self._run("INSERT INTO chunks VALUES (NULL, ?)", data)[0])

    def get(self, number: int) -> bytes:
        return bytes(self._run("SELECT data FROM chunks WHERE id = ?", number)[1][0][0])

    def _run(self, statement: str, value: object) -> tuple[int, list[tuple[bytes]]]:
        if self._process != os.getpid():
            raise StoreFailed("unloaded chunks wait in a file of the parent process.", hint="Save before you fork.")
        try:
            with self._mutex:
                cursor = self._db.execute(statement, [value])
                return cursor.lastrowid or 0, cursor.fetchall()
        except sqlite3.Error as error:
            raise StoreFailed(
                f"could not use the temporary file for unloaded chunks: {error}. Nothing is lost.",
                hint="Check the free space in the folder for temporary files, then try again.",
            ) from error


def _close(db: sqlite3.Connection, process: int) -> None:
    if process == os.getpid():
        db.close()


class Spilled:
    """Calling it gives the bytes back."""

    __slots__ = ("_number", "_spill")

    def __init__(self, spill: Spill, number: int) -> None:
        self._spill, self._number = spill, number

    def __call__(self) -> bytes:
        return self._spill.get(self._number)

    def __del__(self) -> None:
        self._spill.unwanted.append(self._number)
