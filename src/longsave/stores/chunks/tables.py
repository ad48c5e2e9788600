"""Chunks in SQL tables.

There are no reference counts, whose updates would cost more than the chunks themselves. A blob can only ever be at one
path, so it is in use exactly if one of its world's roots has it there. That takes a few reads to find out.

`blobs`, a row for each chunk and each node of an index
    `world`, `path`, `id`, `refs`, `data`
`roots`, a row for each tree that a copy of a slot or a pin needs
    `owner`     the copy's token, or the pin's name
    `world`, `id`
    `ends`      for a pin, when it expires, in seconds since 1970. With an empty `id` it protects a whole world.
`garbage`, a row for each blob that may no longer be in use
    `world`, `depth` (the length of the path), `path`, `id`
"""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from longsave.errors import Conflict, CorruptData
from longsave.stores.chunks.protocol import (
    PIN_SECONDS,
    Address,
    Blob,
    ChunkStorage,
    Root,
    Upload,
    roots_in,
    roots_outside,
)

T = TypeVar("T")

TABLES = """
CREATE TABLE blobs (
    world TEXT NOT NULL, path BLOB NOT NULL, id BLOB NOT NULL, refs BLOB NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (world, path, id)
);
CREATE TABLE roots (
    world TEXT NOT NULL, owner TEXT NOT NULL, id BLOB NOT NULL, ends REAL, PRIMARY KEY (world, owner, id)
) WITHOUT ROWID;
CREATE INDEX roots_by_owner ON roots (owner);
CREATE INDEX pins_by_end ON roots (ends) WHERE ends IS NOT NULL;
CREATE TABLE garbage (
    world TEXT NOT NULL, depth INTEGER NOT NULL, path BLOB NOT NULL, id BLOB NOT NULL,
    PRIMARY KEY (world, depth, path, id)
) WITHOUT ROWID
"""

_STEP = 512  # The blobs that one write reclaims, beyond as many as it adds.
_EXPIRED = 100
_UPLOAD_SECONDS = 24 * 3600
_UPLOADING = "uploading"
_AT = "world = ? AND path = ? AND id = ?"


class Connection(Protocol):
    def execute(self, statement: str, values: Sequence[Any], /) -> Any: ...
    def executemany(self, statement: str, rows: Iterable[Sequence[Any]], /) -> Any: ...


class ChunkTables:
    """The work inside one transaction, which must have the worlds that it changes to itself."""

    def __init__(self, db: Connection) -> None:
        self._db, self._added = db, 0

    def lock(self, worlds: Iterable[str]) -> None:
        """Have these worlds until the transaction ends. In SQLite a writer has them all."""

    def read(self, world: str, addresses: Sequence[Address]) -> list[Blob | None]:
        rows = self._first_rows(f"SELECT refs, data FROM blobs WHERE {_AT}", [(world, *each) for each in addresses])
        return [
            None if row is None else Blob(*address, *(each if type(each) is bytes else b"" for each in row))
            for address, row in zip(addresses, rows, strict=True)
        ]

    def missing(self, world: str, addresses: Sequence[Address]) -> list[Address]:
        rows = self._first_rows(f"SELECT 1 FROM blobs WHERE {_AT}", [(world, *each) for each in addresses])
        return [address for address, row in zip(addresses, rows, strict=True) if row is None]

    def has(self, world: str, address: Address) -> bool:
        return not self.missing(world, [address])

    def add(self, world: str, blobs: Sequence[Blob]) -> None:
        self.lock([world])
        children = {(blob.path + label, id) for blob in blobs for label, id in blob.children().items()}
        addresses = [(blob.path, blob.id) for blob in blobs]
        if self.missing(world, list(children.difference(addresses))):
            raise _reclaimed()
        self._insert(world, blobs)
        self._suspect(world, addresses)
        self._hold(_UPLOADING, Root(world, b""), time.time() + _UPLOAD_SECONDS)

    def apply(self, uploads: Sequence[Upload], unpins: Sequence[str]) -> None:
        """A commit's part."""
        for upload in uploads:
            if upload.base is not None and not self.has(upload.root.world, (b"", upload.base)):
                raise _gone()
            self._insert(upload.root.world, upload.blobs())
            self.pin(upload.pin, upload.root)
        self.release(unpins)

    def pin(self, name: str, root: Root) -> bool:
        self.lock([root.world])
        if is_there := self.has(root.world, (b"", root.id)):
            self._hold(name, root, time.time() + PIN_SECONDS)
        return is_there

    def own(self, token: str, files: Mapping[str, bytes], *, must_exist: bool) -> None:
        """Keep the trees that a new copy of a slot needs."""
        if must_exist and not all(self.has(root.world, (b"", root.id)) for root in roots_outside(files)):
            raise _gone()
        for root in roots_in(files):
            self._hold(token, root, None)
            self._db.execute("DELETE FROM roots WHERE world = ? AND owner = ?", [root.world, _UPLOADING])

    def release(self, owners: Iterable[str]) -> None:
        for owner in owners:
            for world, id in self._db.execute("SELECT world, id FROM roots WHERE owner = ?", [owner]).fetchall():
                self._drop(world, owner, id)

    def reclaim(self, worlds: Sequence[str] | None = None) -> bool:
        """One bounded step, in the given worlds or in any. Says whether it may have left some."""
        query, now = "SELECT world, owner, id FROM roots WHERE ends < ?", time.time()
        if worlds is None:
            expired = self._db.execute(f"{query} LIMIT {_EXPIRED}", [now]).fetchall()
        else:
            answers = [self._db.execute(f"{query} AND world = ? LIMIT {_EXPIRED}", [now, each]) for each in worlds]
            expired = [row for each in answers for row in each.fetchall()]
        for world, owner, id in expired:
            self._drop(world, owner, id)
        left = _STEP + self._added
        for world in self.worlds_with_garbage() if worlds is None else worlds:
            left = self._reclaim_in(world, left)
            if left <= 0:
                return True
        return len(expired) >= _EXPIRED

    def worlds_with_garbage(self) -> Iterable[str]:
        query, last = "SELECT world FROM garbage WHERE world > ? ORDER BY world LIMIT 1", ""
        while (row := self._db.execute(query, [last]).fetchone()) is not None:
            yield (last := row[0])

    def _reclaim_in(self, world: str, left: int) -> int:
        roots = {id for (id,) in self._db.execute("SELECT id FROM roots WHERE world = ?", [world]).fetchall()}
        in_use = _InUse(self, world, roots)
        # Parents go before their children, so that a blob which is still there is still whole.
        query = "SELECT depth, path, id FROM garbage WHERE world = ? ORDER BY depth LIMIT ?"
        while left > 0 and b"" not in roots and (rows := self._db.execute(query, [world, left]).fetchall()):
            level = [(path, id) for depth, path, id in rows if depth == rows[0][0]]
            in_use.fetch(level)
            dead = [address for address in level if not in_use.has(*address)]
            orphans = [child for address in dead for child in in_use.children_only_of(address)]
            self._db.executemany(f"DELETE FROM blobs WHERE {_AT}", [(world, *address) for address in dead])
            keys = [(world, len(path), path, id) for path, id in level]
            self._db.executemany("DELETE FROM garbage WHERE world = ? AND depth = ? AND path = ? AND id = ?", keys)
            self._suspect(world, orphans)
            left -= len(level) + len(orphans) // 4
        return left

    def _first_rows(self, query: str, rows: Iterable[Sequence[Any]]) -> list[Any]:
        return [self._db.execute(query, row).fetchone() for row in rows]

    def _insert(self, world: str, blobs: Iterable[Blob]) -> None:
        def rows() -> Iterable[tuple[Any, ...]]:
            for blob in blobs:
                self._added += 1
                yield world, blob.path, blob.id, blob.refs, blob.data

        # A blob that is there already may be damaged.
        update = "ON CONFLICT (world, path, id) DO UPDATE SET refs = excluded.refs, data = excluded.data"
        self._db.executemany(f"INSERT INTO blobs VALUES (?, ?, ?, ?, ?) {update}", rows())

    def _hold(self, owner: str, root: Root, ends: float | None) -> None:
        update = "ON CONFLICT (world, owner, id) DO UPDATE SET ends = excluded.ends"
        self._db.execute(f"INSERT INTO roots VALUES (?, ?, ?, ?) {update}", [root.world, owner, root.id, ends])

    def _drop(self, world: str, owner: str, id: bytes) -> None:
        self._db.execute("DELETE FROM roots WHERE world = ? AND owner = ? AND id = ?", [world, owner, id])
        self._suspect(world, [(b"", id)] if id else [])

    def _suspect(self, world: str, addresses: Sequence[Address]) -> None:
        rows = [(world, len(path), path, id) for path, id in addresses]
        self._db.executemany("INSERT INTO garbage VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", rows)


class _InUse:
    """What a world's roots have at each path. Below a damaged node that cannot be known, so all of it counts."""

    def __init__(self, tables: ChunkTables, world: str, roots: set[bytes]) -> None:
        self._tables, self._world, self._roots = tables, world, roots
        self._below: dict[bytes, list[dict[bytes, bytes]] | None] = {}
        self._fetched: dict[Address, Blob | None] = {}

    def fetch(self, addresses: Sequence[Address]) -> None:
        """Read at once the nodes that it takes to judge these, as on a server each read is a round trip."""
        nodes = [(path, id) for path, id in addresses if len(path) <= 2]
        for depth in range(3):
            paths = {path[:depth] for path, _ in addresses if len(path) >= depth}.difference(self._below)
            wanted = {(path, id) for path in paths for id in self._at(path) or ()}
            wanted.update(each for each in nodes if len(each[0]) == depth)
            unread = list(wanted.difference(self._fetched))
            self._fetched.update(zip(unread, self._tables.read(self._world, unread), strict=True))

    def has(self, path: bytes, id: bytes) -> bool:
        ids = self._at(path)
        return ids is None or id in ids

    def children_only_of(self, dead: Address) -> list[Address]:
        children = self._children(dead) if len(dead[0]) <= 2 else None
        own = set((children or {}).items())
        for others in (self._nodes_at(dead[0]) or ()) if own else ():
            own.difference_update(others.items())
        return [(dead[0] + label, id) for label, id in own]

    def _at(self, path: bytes) -> set[bytes] | None:
        if not path:
            return self._roots
        parent = path[: min(len(path) - 1, 2)]
        nodes, label = self._nodes_at(parent), path[len(parent) :]
        return None if nodes is None else {children[label] for children in nodes if label in children}

    def _nodes_at(self, path: bytes) -> list[dict[bytes, bytes]] | None:
        if path not in self._below:
            ids = self._at(path)
            nodes = [None] if ids is None else [self._children((path, id)) for id in ids]
            self._below[path] = None if None in nodes else [each for each in nodes if each is not None]
        return self._below[path]

    def _children(self, address: Address) -> dict[bytes, bytes] | None:
        blob = self._fetched[address]
        return blob.children() if blob is not None and blob.is_whole else None


class SqlChunks(ChunkStorage, ABC):
    """A store's `chunks`, given its transactions."""

    @abstractmethod
    def transaction(self, work: Callable[[ChunkTables], T], *, write: bool) -> T: ...

    def read(self, world: str, addresses: Sequence[Address]) -> list[Blob | None]:
        return self.transaction(lambda tables: tables.read(world, addresses), write=False)

    def missing(self, world: str, addresses: Sequence[Address]) -> list[Address]:
        return self.transaction(lambda tables: tables.missing(world, addresses), write=False)

    def add(self, world: str, blobs: Sequence[Blob]) -> None:
        if not all(blob.is_whole for blob in blobs):
            raise CorruptData("a chunk does not match its hash, so none was added.")
        self.transaction(lambda tables: tables.add(world, blobs), write=True)

    def pin(self, name: str, root: Root, *, instead_of: Sequence[str] = ()) -> bool:
        def pin(tables: ChunkTables) -> bool:
            is_there = tables.pin(name, root)
            tables.release(instead_of)
            return is_there

        return self.change_pins(pin)

    def unpin(self, names: Sequence[str]) -> None:
        def unpin(tables: ChunkTables) -> bool:
            tables.release(names)
            return tables.reclaim()

        self.change_pins(unpin)

    def change_pins(self, work: Callable[[ChunkTables], bool]) -> bool:
        return self.transaction(work, write=True)

    def reclaim(self) -> bool:
        return self.transaction(lambda tables: tables.reclaim(), write=True)


def _reclaimed() -> Conflict:
    return Conflict("a chunk that these refer to is not in the store.", hint="Copy the world again from the start.")


def _gone() -> CorruptData:
    return CorruptData(
        "the chunks that this save builds on are not in the store, so nothing was written.",
        hint="The database may have been replaced while the game ran. Load the slot again.",
    )
