"""The chunks of a `PostgresStore`, in the tables that `tables` describes, with `longsave_` before their names.

A transaction locks each world that it adds to, before any slot. Letting go of a root takes no such lock: its row is
only marked as expired, and whoever next reclaims in that world removes it. So a trigger can let go of the roots of a
copy that is deleted, and a write without chunks needs to know nothing of them.
"""

from __future__ import annotations

import itertools
import re
import time
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, Protocol, TypeVar

from longsave.stores.chunks.protocol import ROOTS_FILE
from longsave.stores.chunks.tables import ChunkTables, SqlChunks

T = TypeVar("T")

TABLES = f"""
CREATE TABLE longsave_blobs (
    world text COLLATE "C", path bytea, id bytea, refs bytea NOT NULL, data bytea NOT NULL,
    PRIMARY KEY (world, path, id)
);
ALTER TABLE longsave_blobs ALTER refs SET STORAGE EXTERNAL, ALTER data SET STORAGE EXTERNAL;
CREATE TABLE longsave_roots (
    world text COLLATE "C", owner text COLLATE "C", id bytea, ends double precision, PRIMARY KEY (world, owner, id)
);
CREATE INDEX ON longsave_roots (owner);
CREATE INDEX ON longsave_roots (ends) WHERE ends IS NOT NULL;
CREATE TABLE longsave_garbage (
    world text COLLATE "C", depth bigint, path bytea, id bytea, PRIMARY KEY (world, depth, path, id)
);
CREATE FUNCTION longsave_disown() RETURNS trigger LANGUAGE plpgsql AS $body$
BEGIN
    EXECUTE format('UPDATE %I.longsave_roots SET ends = 0 WHERE owner = $1', TG_TABLE_SCHEMA) USING OLD.id;
    RETURN NULL;
END $body$;
CREATE TRIGGER longsave_disown AFTER DELETE OR UPDATE OF id ON longsave_copies FOR EACH ROW
WHEN (position('{ROOTS_FILE}'::bytea IN OLD.metadata) > 0) EXECUTE FUNCTION longsave_disown();
"""

_LOCK = "hashtext('longsave_chunks'), hashtext(?)"
# The recursion steps from world to world, as one world may have a million rows of garbage.
_UNTIDY = """
WITH RECURSIVE littered (world) AS (
    SELECT min(world) FROM garbage
    UNION ALL SELECT (SELECT min(world) FROM garbage WHERE world > last.world) FROM littered AS last
    WHERE last.world IS NOT NULL
)
(SELECT world FROM roots WHERE ends < ? ORDER BY ends LIMIT 4)
UNION ALL (
    SELECT world FROM littered
    WHERE world IS NOT NULL AND NOT EXISTS (SELECT FROM roots WHERE world = littered.world AND id = '') LIMIT 4
)
"""


class Statements(Protocol):
    def execute(self, statement: str, values: Sequence[Any], /) -> Any: ...


class _Dialect:
    """Takes the statements as SQLite does. `schema` is quoted."""

    def __init__(self, db: Statements, schema: str) -> None:
        self._db, self._schema = db, schema

    def execute(self, statement: str, values: Sequence[Any]) -> Any:
        return self._db.execute(_translated(statement, self._schema), values)

    def executemany(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        for row in rows:
            self.execute(statement, row)


@lru_cache(256)
def _translated(statement: str, schema: str) -> str:
    numbers = itertools.count(1)
    return re.sub(
        r"\?|\b(blobs|roots|garbage)\b",
        lambda found: f"{schema}.longsave_{found[1]}" if found[1] else f"${next(numbers)}",
        statement,
    )


class PostgresTables(ChunkTables):
    def __init__(self, db: Statements, schema: str) -> None:
        super().__init__(_Dialect(db, schema))
        self._locked: list[str] = []

    def lock(self, worlds: Iterable[str]) -> None:
        for world in sorted(set(worlds).difference(self._locked)):
            self._db.execute(f"SELECT pg_advisory_xact_lock({_LOCK})", [world])
            self._locked.append(world)

    def release(self, owners: Iterable[str]) -> None:
        self._db.executemany("UPDATE roots SET ends = 0 WHERE owner = ?", [[owner] for owner in owners])

    def reclaim(self, worlds: Sequence[str] | None = None) -> bool:
        """In this transaction's worlds, and in a few others that nobody is changing."""
        if worlds is not None:
            return super().reclaim(worlds)
        others = sorted({world for (world,) in self._db.execute(_UNTIDY, [time.time()]).fetchall()} - {*self._locked})
        taken = self._first_rows(f"SELECT 1 WHERE pg_try_advisory_xact_lock({_LOCK})", [[each] for each in others])
        free = list(itertools.compress(others, taken))
        return super().reclaim([*self._locked, *free]) or bool(free)

    def _first_rows(self, query: str, rows: Iterable[Sequence[Any]]) -> list[Any]:
        answers = [self._db.execute(query, row) for row in rows]
        return [each.fetchone() for each in answers]


class PostgresChunks(SqlChunks):
    def __init__(
        self,
        transaction: Callable[[Callable[[ChunkTables], Any], bool], Any],
        change_pins: Callable[[Callable[[ChunkTables], bool]], bool],
    ) -> None:
        self._transaction, self._change_pins = transaction, change_pins

    def change_pins(self, work: Callable[[ChunkTables], bool]) -> bool:
        return self._change_pins(work)

    def transaction(self, work: Callable[[ChunkTables], T], *, write: bool) -> T:
        outcome: T = self._transaction(work, write)
        return outcome
