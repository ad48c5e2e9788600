"""One SQLite file: making it, connecting to it, and transactions that turn its errors into ours."""

from __future__ import annotations

import os
import sqlite3
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import TypeVar
from urllib.parse import quote

from longsave.errors import CorruptData, SaveError, StoreFailed, TooLarge, VersionTooNew
from longsave.stores.local import steps
from longsave.stores.local.disk import Disk
from longsave.stores.names import DATABASE_FILE, WORK_FOLDER

T = TypeVar("T")

APPLICATION_ID = int.from_bytes(b"lsav")
VERSION = 1
_BUSY_SECONDS = 60
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")  # The last is a missing table or column.

# A rollback journal, unlike WAL, leaves every committed save in the one file. So cloud sync cannot copy half
# of it, and it opens in a read-only folder. EXTRA also flushes the journal's removal, which is the commit.
_SETTINGS = "PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; PRAGMA cell_size_check = ON"


class Database:
    """Threads take turns on one connection, as SQLite would have them wait for each other's commits anyway."""

    def __init__(self, root: str, tables: str) -> None:
        self.path = os.path.join(root, DATABASE_FILE)
        self._root = root
        self._tables = tables
        self._mutex = threading.RLock()
        self._open: list[sqlite3.Connection] = []
        self._last_seen: tuple[int, ...] | None = None
        weakref.finalize(self, _close, self._open, self._mutex).atexit = False
        with _registry_mutex:
            _databases.add(self)

    def close(self) -> None:
        _close(self._open, self._mutex)

    def exists(self) -> bool:
        with self._reporting("look for the saves"):
            return self._identity() is not None

    def transaction(self, action: str, work: Callable[[sqlite3.Connection], T], *, write: bool) -> T:
        """Do `work`: all or nothing, and durable when this returns. A transaction inside another is part of it.

        A reader makes no file: where there is none, it sees empty tables. This is no context manager, because
        Ctrl-C can cut one off before it tidies up, and the next save would then join a transaction that never ends.
        """
        with self._mutex, self._reporting(action):
            if self._open and self._open[0].in_transaction:
                return work(self._open[0])
            connection = self._connect(write)
            try:
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                result = work(connection)
                connection.execute("COMMIT")
            except BaseException as error:
                if isinstance(error, SaveError):
                    connection.rollback()
                else:
                    traceback.clear_frames(error.__traceback__)  # A cursor in one would keep the file locked.
                    self.close()  # This rolls back too, and forgets pages that may be bad.
                raise
            if write:
                with suppress(OSError):
                    self._last_seen = self._identity()
            return result

    def _connect(self, write: bool) -> sqlite3.Connection:
        found = self._identity()
        if found is None and write:
            self._create()
            found = self._identity()
        # Cloud sync may have put another file in its place, which SQLite would not notice.
        if found != self._last_seen:
            self.close()
        if not self._open:
            self._open.append(self._empty() if found is None else self._opened())
            self._last_seen = found
        return self._open[0]

    def _identity(self) -> tuple[int, ...] | None:
        try:
            status = os.stat(self.path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _empty(self) -> sqlite3.Connection:
        connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        connection.executescript(self._tables)
        return connection

    def _opened(self) -> sqlite3.Connection:
        path = quote(os.fsencode(self.path.replace(os.sep, "/")), safe="/:")
        uri = f"file://{'' if path.startswith('/') else '/'}{path}?mode=rw"  # It never creates the file.
        connection = sqlite3.connect(
            uri, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )
        try:
            connection.executescript(_SETTINGS)
            self._check_layout(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _check_layout(self, connection: sqlite3.Connection) -> None:
        if connection.execute("PRAGMA application_id").fetchone() != (APPLICATION_ID,):
            raise self._damaged("it is empty, or another program's database")
        if (version := connection.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
            raise VersionTooNew(
                f"{self.path} is in layout {version}, and this release of longsave knows only layout {VERSION}. "
                "Update the game, or longsave."
            )
        # A file from a stranger must not choose what our statements do.
        if connection.execute("SELECT 1 FROM sqlite_master WHERE type IN ('view', 'trigger')").fetchone():
            raise self._damaged("another program has added a view or a trigger to it")

    def _create(self) -> None:
        """Under another name first, so that an empty file is always damage and never a new game."""
        disk, work = Disk(), os.path.join(self._root, WORK_FOLDER)
        steps.make_folders(disk, self._root)
        disk.make_folder(work)
        with disk.lock(os.path.join(work, "database.lock"), lambda: False):
            if self._identity() is not None:
                return
            steps.remove_tree(disk, self.path + "-journal")  # It would be played back into the new file.
            with steps.Scratch(disk, os.path.join(work, "database.new")) as staged:
                with closing(sqlite3.connect(staged, isolation_level=None)) as connection:
                    connection.executescript(
                        f"{_SETTINGS}; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = OFF; BEGIN; "
                        f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION}; "
                        f"{self._tables}; COMMIT"
                    )
                disk.rename(staged, self.path)
                disk.flush_folder(self._root)

    @contextmanager
    def _reporting(self, action: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DataError, OverflowError) as error:
            raise TooLarge(
                f"could not {action} in {self.path}: a file is past SQLite's limit of about 1 GB. Compress the "
                "save, or divide it between providers."
            ) from error
        except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
            if _is_damage(error):
                raise self._damaged(str(error)) from error
            raise StoreFailed(
                f"could not {action} in {self.path}: {error}. Nothing is lost. Check the free space, the "
                "folder's permissions and other programs that use it, then try again."
            ) from error

    def _damaged(self, reason: str) -> CorruptData:
        return CorruptData(
            f"{self.path} is damaged: {reason}. It has been left as it is. Put a copy of it back, or salvage it "
            "with the sqlite3 program's .recover command, or move it away to start afresh."
        )


def _is_damage(error: Exception) -> bool:
    name: str | None = getattr(error, "sqlite_errorname", None)
    # Python gives no name to its own errors for text that is not UTF-8.
    return name.startswith(_DAMAGE) if name else isinstance(error, sqlite3.OperationalError | UnicodeDecodeError)


def _close(connections: list[sqlite3.Connection], mutex: threading.RLock) -> None:
    with mutex:
        while connections:
            connections.pop().close()


_databases: weakref.WeakSet[Database] = weakref.WeakSet()
_registry_mutex = threading.RLock()
_paused: list[Database] = []


def _before_fork() -> None:
    """SQLite forbids carrying a connection across a fork, so a fork waits for transactions and closes them all."""
    _registry_mutex.acquire()
    for database in list(_databases):
        database._mutex.acquire()
        _paused.append(database)
        database.close()


def _after_fork() -> None:
    while _paused:
        _paused.pop()._mutex.release()
    _registry_mutex.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
