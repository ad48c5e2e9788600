"""Slots in one SQLite database.

This is a stored format. The file is `longsave.sqlite` in the store's folder. Its `application_id` is the bytes
`lsav`, and its `user_version` is the layout, 1; a later one is refused.

`copies`, a row for each current save, backup and kept save
    `slot`      the slot's name
    `place`     0 for the current save, a backup's number, or a kept save's label
    `token`     random, and new with each commit
    `folded`    the slot's name with case and Unicode form folded away
`files`, a row for each file of each copy
    `copy`      the `id` of its row in `copies`
    `name`, `content`
`leases`, a row for each lease that has not been released
    `slot`, `id`, `holder`
    `ends`      when it expires, in seconds since 1970

`longsave.stores.chunks.tables` describes the tables for chunks. The folder `.longsave` beside the file
holds only locks and the counter that orders saves.
"""

from __future__ import annotations

import os
import sqlite3
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeVar

from longsave.errors import CorruptData, StoreFailed
from longsave.limits import too_many_bytes
from longsave.stores.chunks.protocol import Blob
from longsave.stores.chunks.tables import TABLES as CHUNK_TABLES
from longsave.stores.chunks.tables import ChunkTables, SqlChunks
from longsave.stores.leases import LiveLease, check_fence, check_lease, refusal
from longsave.stores.local.database import Database
from longsave.stores.local.folder import FolderSlots
from longsave.stores.local.takeover import TakingOver
from longsave.stores.names import check_commits, check_name, check_no_collision, check_slot, fold, is_metadata, is_text
from longsave.stores.protocol import BatchingStore, Commit, Copy, Leftover, Stored, changed_meanwhile

__all__ = ["SqliteStore"]

T = TypeVar("T")

_TABLES = """
CREATE TABLE copies (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    slot TEXT NOT NULL,
    place NOT NULL,
    token TEXT NOT NULL,
    folded TEXT NOT NULL,
    UNIQUE (slot, place)
);
CREATE INDEX current_names ON copies (folded) WHERE place = 0;
CREATE TABLE files (copy INTEGER NOT NULL, name TEXT NOT NULL, content BLOB NOT NULL, PRIMARY KEY (copy, name));
CREATE TABLE leases (slot TEXT PRIMARY KEY, id TEXT NOT NULL, holder TEXT NOT NULL, ends REAL NOT NULL) WITHOUT ROWID;
"""
_CURRENT = 0
# No UTF-8 text has the byte FF, so this range is exactly the names that start with the prefix.
_HAS_PREFIX = "slot >= :prefix AND slot < :prefix || CAST(x'FF' AS TEXT)"
_IS_OLD = "place != 0 AND typeof(place) IN ('integer', 'text')"  # A damaged row can hold anything.
_PAGES_FREED_AT_ONCE = 4096
_SMALL = 2560  # Pages. Such a file is not worth shrinking in a save.


class _Chunks(SqlChunks):
    def __init__(self, database: Database) -> None:
        self._database = database

    def transaction(self, work: Callable[[ChunkTables], T], *, write: bool) -> T:
        action = "write chunks" if write else "read chunks"
        return self._database.transaction(
            action, lambda db: work(ChunkTables(db)), write=write and self._database.exists()
        )

    def add(self, world: str, blobs: Sequence[Blob]) -> None:
        """This alone is a reason to make the file."""
        self._database.transaction("write chunks", lambda _: SqlChunks.add(self, world, blobs), write=True)


class SqliteSlots(BatchingStore):
    """The slots in the database."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self._folder = FolderSlots(root)
        self._database = Database(str(self.root), _TABLES + CHUNK_TABLES)
        self.chunks = _Chunks(self._database)
        self._in_doubt: dict[tuple[str, str | None], tuple[list[Commit], list[str]]] = {}

    def __repr__(self) -> str:
        return f"SqliteStore({str(self.root)!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def root(self) -> Path:
        """The folder that holds the database."""
        return self._folder.root

    def close(self) -> None:
        """Let go of the file, which Windows will not move or replace while it is open. The next call opens it again."""
        self._database.close()

    def slots(self, prefix: str = "") -> list[str]:
        return [slot for (slot,) in self._listing("SELECT slot FROM copies WHERE place = 0", prefix)]

    def vacated(self, prefix: str = "") -> dict[str, list[int | str]]:
        query = f"""
            SELECT slot, place FROM copies AS old
            WHERE {_IS_OLD} AND NOT EXISTS (SELECT 1 FROM copies WHERE slot = old.slot AND place = 0)
        """
        found: dict[str, list[int | str]] = {}
        for slot, place in self._listing(query, prefix):
            found.setdefault(slot, []).append(place)
        return found

    def read(self, slot: str, copy: Copy = None, *, max_bytes: int, metadata_only: bool = False) -> Stored | None:
        check_slot(slot)
        token = None

        def fetch(db: sqlite3.Connection) -> Stored | None:
            nonlocal token
            if (row := _find(db, slot, copy)) is None:
                return None
            id, token = row
            files = _files(db, id, max_bytes, metadata_only)
            return Stored({}, token, too_many_bytes(max_bytes)) if files is None else Stored(files, token)

        try:
            return self._read(slot, fetch)
        except CorruptData as error:
            # Bad pages within one save leave its backups readable, and its token lets a commit move it aside.
            if token is None:
                raise
            return Stored({}, token, error)

    def history(self, slot: str) -> list[int | str]:
        check_slot(slot)
        query = f"SELECT place FROM copies WHERE slot = ? AND {_IS_OLD}"
        return self._read(slot, lambda db: [place for (place,) in db.execute(query, [slot])])

    def commit_all(self, commits: Sequence[Commit]) -> list[str]:
        check_commits(commits)
        if not commits:
            return []
        first, tokens = commits[0], list[str]()
        key = first.slot, first.expected
        try:
            self._write(
                first.slot,
                lambda db: tokens.extend(self._recover(db, commits) or _apply_all(db, commits)),
            )
        except StoreFailed:
            if tokens:  # The last flush can fail after the commit has taken effect.
                self._in_doubt[key] = [replace(commit, files=dict(commit.files)) for commit in commits], tokens
            raise
        self._in_doubt.pop(key, None)
        return tokens

    def _recover(self, db: sqlite3.Connection, commits: Sequence[Commit]) -> list[str] | None:
        """The tokens of these commits, if they failed here before and were applied all the same."""
        earlier, tokens = self._in_doubt.get((commits[0].slot, commits[0].expected), ([], []))
        if earlier != list(commits):
            return None
        for commit, token in zip(commits, tokens, strict=True):
            if db.execute("SELECT 1 FROM copies WHERE slot = ? AND token = ?", [commit.slot, token]).fetchone():
                return tokens
        if any(_token(db, commit.slot) == commit.expected for commit in commits):
            return None
        raise StoreFailed(
            f"a write of slot {commits[0].slot!r} in {self._database.path} failed at its last step, and the slot "
            "has changed too much since to tell whether it was applied. Read the slot to find out."
        )

    def keep(self, slot: str, label: str, files: Mapping[str, bytes]) -> bool:
        check_slot(slot)
        check_name(label, "label")

        def insert(db: sqlite3.Connection) -> bool:
            if _find(db, slot, label):
                raise changed_meanwhile(slot)
            _insert(db, slot, label, files)
            return True

        return self._write(slot, insert)

    def remove(self, slot: str, copy: Copy = None) -> bool:
        check_slot(slot)

        def erase(db: sqlite3.Connection) -> bool:
            if (row := _find(db, slot, copy)) is None:
                return False
            if copy is None:
                check_fence(slot, _live_lease(db, slot), None)
            _erase(db, row[0])
            return True

        return self._change(f"delete from slot {slot!r}", erase)

    def remove_if(self, slot: str, expected: str, *, lease: str | None = None) -> None:
        check_slot(slot)

        def erase(db: sqlite3.Connection) -> None:
            check_fence(slot, _live_lease(db, slot), lease)
            if (row := _find(db, slot, None)) is None or row[1] != expected:
                raise changed_meanwhile(slot)
            _erase(db, row[0])

        self._change(f"delete from slot {slot!r}", erase)

    def next_order(self, at_least: int) -> int:
        # A counter in the database would cost each save a second transaction, with all its flushes.
        return self._folder.next_order(at_least)

    def acquire_lease(self, slot: str, lease: str, *, holder: str, seconds: float, steal: bool = False) -> None:
        check_lease(slot, lease, holder, seconds)

        def acquire(db: sqlite3.Connection) -> None:
            if (live := _live_lease(db, slot)) and live.id != lease and not steal:
                raise refusal(slot, live)
            db.execute("REPLACE INTO leases VALUES (?, ?, ?, ?)", [slot, lease, holder, time.time() + seconds])

        self._database.transaction(f"lease slot {slot!r}", acquire, write=True)

    def renew_lease(self, slot: str, lease: str, *, seconds: float) -> bool:
        check_lease(slot, lease, seconds=seconds)

        def renew(db: sqlite3.Connection) -> bool:
            now, statement = time.time(), "UPDATE leases SET ends = ? WHERE slot = ? AND id = ? AND ends > ?"
            return db.execute(statement, [now + seconds, slot, lease, now]).rowcount > 0

        return self._change(f"lease slot {slot!r}", renew)

    def release_lease(self, slot: str, lease: str) -> None:
        check_lease(slot, lease)
        statement = "DELETE FROM leases WHERE slot = ? AND id = ?"
        self._change(f"release slot {slot!r}", lambda db: db.execute(statement, [slot, lease]).close())

    def _read(self, slot: str, work: Callable[[sqlite3.Connection], T]) -> T:
        return self._database.transaction(f"read slot {slot!r}", work, write=False)

    def _write(self, slot: str, work: Callable[[sqlite3.Connection], T]) -> T:
        return self._database.transaction(f"write slot {slot!r}", work, write=True)

    def _change(self, action: str, work: Callable[[sqlite3.Connection], T]) -> T:
        """A write that adds nothing, and so is no reason to make the file."""
        return self._database.transaction(action, work, write=self._database.exists())

    def _listing(self, query: str, prefix: str) -> list[Any]:
        if not is_text(prefix):
            return []
        return self._rows(f"{query} AND {_HAS_PREFIX} AND typeof(slot) = 'text'", prefix=prefix)

    def _rows(self, query: str, **values: str) -> list[Any]:
        return self._database.transaction(
            "list the slots", lambda db: db.execute(query, values).fetchall(), write=False
        )

    # What a takeover needs. `Holder` says what each must do.

    def _is_empty(self) -> bool:
        return not self._rows("SELECT 1 FROM copies LIMIT 1")

    def _holds(self, slot: str) -> bool:
        return self._read(slot, lambda db: _find(db, slot, None)) is not None

    def _history_length(self, slot: str) -> int:
        return len(SqliteSlots.history(self, slot))

    def _check_name_is_free(self, slot: str) -> None:
        check_no_collision(slot, self._read(slot, lambda db: _neighbours(db, slot)))

    def _refuses_takeover(self, slot: str) -> bool:
        """The other kinds have no leases and no chunks."""
        query = "SELECT 1 FROM copies JOIN roots ON owner = token WHERE slot = ?"
        return self._read(slot, lambda db: bool(_live_lease(db, slot) or db.execute(query, [slot]).fetchall()))

    def _exclusively(self, slot: str, work: Callable[[], T]) -> T:
        return self._write(slot, lambda _: work())

    def _export(self, slot: str, copy: Copy) -> Stored | None:
        stored = SqliteSlots.read(self, slot, copy, max_bytes=sys.maxsize)
        if stored is not None and stored.problem is not None:
            raise stored.problem
        return stored

    def _adopt(
        self, slot: str, history: Iterable[tuple[int | str, Mapping[str, bytes]]], files: Mapping[str, bytes] | None
    ) -> None:
        def insert(db: sqlite3.Connection) -> None:
            check_no_collision(slot, _neighbours(db, slot))
            if db.execute("SELECT 1 FROM copies WHERE slot = ?", [slot]).fetchone():
                raise changed_meanwhile(slot)
            for copy, earlier in history:
                _insert(db, slot, copy, earlier)
            if files is not None:
                _insert(db, slot, _CURRENT, files)

        self._write(slot, insert)


class SqliteStore(TakingOver, SqliteSlots):
    """Every slot in one SQLite database inside the folder `root`, shared by any number of threads and processes.

    Nothing is made until the first write. The file stays open between calls.
    """


def _find(db: sqlite3.Connection, slot: str, copy: Copy) -> tuple[int, str] | None:
    """A copy's id and token."""
    if isinstance(copy, Leftover) or copy == _CURRENT:
        return None
    query = "SELECT id, token FROM copies WHERE slot = ? AND place = ?"
    row: tuple[int, str] | None = db.execute(query, [slot, _CURRENT if copy is None else copy]).fetchone()
    return row


def _token(db: sqlite3.Connection, slot: str) -> str | None:
    row = _find(db, slot, None)
    return row[1] if row else None


def _files(db: sqlite3.Connection, id: int, max_bytes: int, metadata_only: bool) -> dict[str, bytes] | None:
    """None if one is too long. SQLite knows a blob's length without reading it."""
    rows = db.execute("SELECT rowid, CAST(name AS TEXT), length(content) FROM files WHERE copy = ?", [id]).fetchall()
    wanted = [row for row in rows if row[1] and (not metadata_only or is_metadata(row[1]))]
    if any((length or 0) > max_bytes for _, _, length in wanted):
        return None
    query = "SELECT CAST(content AS BLOB) FROM files WHERE rowid = ?"
    return {name: raw or b"" for rowid, name, _ in wanted for (raw,) in db.execute(query, [rowid])}


def _live_lease(db: sqlite3.Connection, slot: str) -> LiveLease | None:
    query = "SELECT id, holder, ends - :now FROM leases WHERE slot = :slot AND ends > :now"
    row = db.execute(query, {"slot": slot, "now": time.time()}).fetchone()
    return LiveLease(*row) if row else None


def _apply_all(db: sqlite3.Connection, commits: Sequence[Commit]) -> list[str]:
    chunks = ChunkTables(db)
    for commit in commits:
        chunks.apply(commit.uploads, commit.unpins)
    tokens = [_apply(db, commit) for commit in commits]
    chunks.reclaim()
    if db.execute("PRAGMA freelist_count").fetchone()[0] * 4 > db.execute("PRAGMA page_count").fetchone()[0] > _SMALL:
        _shrink(db)
    return tokens


def _apply(db: sqlite3.Connection, commit: Commit) -> str:
    slot = commit.slot
    check_fence(slot, _live_lease(db, slot), commit.lease)
    old, token = _find(db, slot, None) or (None, None)
    if token != commit.expected or (commit.keep_as is not None and _find(db, slot, commit.keep_as)):
        raise changed_meanwhile(slot)
    if old is None:
        check_no_collision(slot, _neighbours(db, slot))
    elif commit.keep_as is not None:
        db.execute("UPDATE copies SET place = ? WHERE id = ?", [commit.keep_as, old])
    elif commit.backups:
        _rotate(db, slot, commit.backups)
    else:
        _delete(db, old)
    return _insert(db, slot, _CURRENT, commit.files, must_have_chunks=True)


def _neighbours(db: sqlite3.Connection, slot: str) -> list[str]:
    """The slots that a new one could collide with. Those in a folder all spell it alike, so one is enough."""
    found, parts = [], fold(slot).split("/")
    for path in ("/".join(parts[:depth]) for depth in range(1, len(parts) + 1)):
        for match in ("folded = :path", "folded > :path || '/' AND folded < :path || '0'"):  # '0' follows '/'.
            query = f"SELECT slot FROM copies WHERE place = 0 AND {match} LIMIT 1"
            found += [other for (other,) in db.execute(query, {"path": path})]
    return found


def _rotate(db: sqlite3.Connection, slot: str, backups: int) -> None:
    query = "SELECT id FROM copies WHERE slot = ? AND typeof(place) = 'integer' ORDER BY place"
    ids = [id for (id,) in db.execute(query, [slot])]
    for id in ids[backups:]:
        _delete(db, id)
    for sign in (-1, 1):  # By way of negative numbers, as no two may share a place even for a moment.
        moves = [(sign * number, id) for number, id in enumerate(ids[:backups], 1)]
        db.executemany("UPDATE copies SET place = ? WHERE id = ?", moves)


def _insert(
    db: sqlite3.Connection, slot: str, place: int | str, files: Mapping[str, bytes], *, must_have_chunks: bool = False
) -> str:
    token = os.urandom(16).hex()
    id = db.execute("INSERT INTO copies VALUES (NULL, ?, ?, ?, ?)", [slot, place, token, fold(slot)]).lastrowid
    db.executemany("INSERT INTO files VALUES (?, ?, ?)", [(id, name, raw) for name, raw in files.items()])
    ChunkTables(db).own(token, files, must_exist=must_have_chunks)
    return token


def _delete(db: sqlite3.Connection, id: int) -> None:
    ChunkTables(db).release([token for (token,) in db.execute("SELECT token FROM copies WHERE id = ?", [id])])
    db.execute("DELETE FROM files WHERE copy = ?", [id])
    db.execute("DELETE FROM copies WHERE id = ?", [id])


def _erase(db: sqlite3.Connection, id: int) -> None:
    """Delete a copy that nothing replaces."""
    _delete(db, id)
    ChunkTables(db).reclaim()
    _shrink(db)


def _shrink(db: sqlite3.Connection) -> None:
    """Give a bounded amount of free space back to the disk."""
    # Python runs a statement that gives no columns for one step only, and this one frees a page at each.
    for _ in range(min(db.execute("PRAGMA freelist_count").fetchone()[0], _PAGES_FREED_AT_ONCE)):
        db.execute("PRAGMA incremental_vacuum(1)").close()
