"""Slots in PostgreSQL.

This is a stored format. The tables are in the first schema of the connection's `search_path`:

`longsave_version`
    One row, whose `version` is 1. A later version is refused.
`longsave_slots`, a row for each slot that has any copy
    `slot`      its name
    `folded`    its name with case and Unicode form folded away; null without a current save
    `token`     the id of the current save, or null
    `backups`   the backups' ids, backup 1 first, with null for one that was deleted
    `kept`      a JSON object from each kept save's label to its id
    `recent`    the ids of recent commits, as `longsave.stores.server.commit_ids` describes
`longsave_copies`, a row for each current save, backup and kept save
    `slot`, `id`                    the id is that of the commit that made it
    `metadata`, `payload`           the files, as `longsave.stores.server.packing` describes
    `longest_metadata`, `longest`   the length of the longest metadata file, and of the longest of all

They are changed only by the functions `longsave_commit` and `longsave_remove`, which are made with them
and with their helper `longsave_collision`.
"""

from __future__ import annotations

import inspect
import math
import os
from collections.abc import Sequence

from longsave.errors import InvalidRequest, TooLarge, VersionTooNew
from longsave.limits import too_many_bytes
from longsave.stores.names import collision, fold
from longsave.stores.protocol import Stored
from longsave.stores.server import postgres_tables
from longsave.stores.server.base import Commit, Overtaken, Place, Refused, ServerStore
from longsave.stores.server.packing import Packed, unpack
from longsave.stores.server.postgres_link import OwnPool, Pool, Rejected, Row, Value, parse_url, run

__all__ = ["PostgresStore"]

_MAX_SAVE_BYTES = 1_000_000_000  # A message to or from PostgreSQL must stay under 1 GiB.
_PAGE = 5000
_NO_SUCH_TABLE = "42P01"
_ALREADY_MADE = ("42P07", "42710", "42701")

_SLOTS = f"""
SELECT slot FROM longsave_slots
WHERE slot >= $1 AND slot < $2 AND slot > $3 AND token IS NOT NULL ORDER BY slot LIMIT {_PAGE}
"""
_VACATED = """
SELECT slot, number, label FROM longsave_slots, LATERAL (
    SELECT number, NULL FROM unnest(backups) WITH ORDINALITY AS b (id, number) WHERE id IS NOT NULL
    UNION ALL SELECT NULL, jsonb_object_keys(kept)
) AS history (number, label)
WHERE folded IS NULL AND starts_with(slot, $1)
"""
_WHICH = """
slot = $1 AND id = (
    SELECT CASE WHEN $3::bigint IS NOT NULL THEN backups[$3] WHEN $4::text IS NOT NULL THEN kept ->> $4
        ELSE token END
    FROM longsave_slots WHERE slot = $1
)
"""
_READ = f"""
SELECT id, CASE WHEN longest <= $2 THEN metadata END, CASE WHEN longest <= $2 THEN payload END
FROM longsave_copies WHERE {_WHICH}
"""
_READ_METADATA = f"""
SELECT id, CASE WHEN longest_metadata <= $2 THEN metadata END FROM longsave_copies WHERE {_WHICH}
"""
_IDS = """
SELECT token, NULL::bigint, NULL FROM longsave_slots WHERE slot = $1
UNION ALL SELECT id, number, NULL FROM longsave_slots, unnest(backups) WITH ORDINALITY AS b (id, number)
    WHERE slot = $1
UNION ALL SELECT value, NULL, key FROM longsave_slots, jsonb_each_text(kept) WHERE slot = $1
"""
_COMMIT = "SELECT longsave_commit($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)"
_REMOVE = "SELECT longsave_remove($1, $2, $3, $4, $5)"
_KEEP = "SELECT longsave_keep($1, $2, $3, $4, $5, $6, $7, $8)"


class PostgresStore(ServerStore):
    """Slots in a PostgreSQL database, shared by any number of threads, processes and machines.

    `url` is a libpq URL or `key=value` string, for which the store opens up to `max_connections` as it
    needs them. Or it is your own `psycopg_pool.ConnectionPool`, which stays yours to close. Nothing
    connects until the first call, which makes the tables if they are not there.

    `timeout` is how many seconds the server may stay silent, and for how long a failed call is repeated.
    """

    def __init__(self, url: str | Pool, *, timeout: float = 10.0, max_connections: int = 10) -> None:
        if isinstance(url, str):
            settings = parse_url(url)
        elif hasattr(url, "getconn") and not inspect.iscoroutinefunction(url.getconn):
            settings = _settings_of(url)
        else:
            raise InvalidRequest(
                f"PostgresStore cannot use a {type(url).__name__}. Give it a URL or a "
                "psycopg_pool.ConnectionPool, under asyncio too."
            )
        if max_connections < 1:
            raise InvalidRequest(f"max_connections={max_connections} allows nothing. Give 1 or more.")
        passwords = (settings.get("password"), settings.get("sslpassword"), os.environ.get("PGPASSWORD"))
        super().__init__(_address(settings), timeout, passwords)
        self._pool = OwnPool(settings, max_connections, timeout) if isinstance(url, str) else url
        # The server gives up on a lock before we give up on the server, so no statement is left waiting.
        self._lock_wait = f"{math.ceil(timeout * 500)}ms"
        self._has_tables = False

    def close(self) -> None:
        super().close()
        if isinstance(self._pool, OwnPool):
            self._pool.close()

    def _slots(self, prefix: str) -> list[str]:
        slots: list[str] = []
        while True:
            # A range, unlike LIKE, gives no character a meaning. No slot has the last one 200 times running.
            page = self._run(_SLOTS, prefix, prefix + "\U0010ffff" * 200, slots[-1] if slots else "")
            slots += (_text(slot) for (slot,) in page)
            if len(page) < _PAGE:
                return slots

    def _read(self, slot: str, place: Place, max_bytes: int, metadata_only: bool) -> Stored | None:
        rows = self._run(_READ_METADATA if metadata_only else _READ, slot, max_bytes, *_columns(place))
        if not rows:
            return None
        id, *runs = rows[0]
        if runs[0] is None:
            return Stored({}, _text(id), too_many_bytes(max_bytes))
        return unpack(_text(id), *filter(None, runs))

    def _ids(self, slot: str) -> dict[Place, str]:
        return {
            int.from_bytes(number) if number else _text(label) or None: _text(id)
            for id, number, label in self._run(_IDS, slot)
            if id is not None
        }

    def _commit(self, commit: Commit) -> Sequence[str]:
        slot, packed = commit.slot, commit.packed
        if len(packed.metadata) + len(packed.payload) > _MAX_SAVE_BYTES:
            raise TooLarge(
                f"the save of slot {slot!r} is more than the {_MAX_SAVE_BYTES:,} bytes that a PostgreSQL "
                "row can take. Compress it, or divide it between slots."
            )
        request = (slot, fold(slot), commit.expected, commit.id, commit.backups, commit.keep_as)
        answer = _text(self._run(_COMMIT, *request, *packed, self._lock_wait)[0][0])
        if answer.startswith(postgres_tables.COLLIDES):
            raise collision(slot, answer.removeprefix(postgres_tables.COLLIDES))
        return answer.split()

    def _remove(self, slot: str, place: Place, id: str) -> bool:
        return self._run(_REMOVE, slot, *_columns(place), id, self._lock_wait) != [[None]]

    def _keep(self, slot: str, label: str, id: str, packed: Packed) -> str:
        return _text(self._run(_KEEP, slot, label, id, *packed, self._lock_wait)[0][0])

    def _vacated(self, prefix: str) -> dict[str, list[int | str]]:
        found: dict[str, list[int | str]] = {}
        for slot, number, label in self._run(_VACATED, prefix):
            found.setdefault(_text(slot), []).append(int.from_bytes(number) if number else _text(label))
        return found

    def _next_order(self, at_least: int) -> int:
        return int.from_bytes(self._run("SELECT longsave_next_order($1)", at_least)[0][0] or b"")

    def _run(self, statement: str, *values: Value) -> list[Row]:
        if not self._has_tables:
            self._prepare()
            self._has_tables = True
        return run(self._pool, self._timeout, statement, values)

    def _prepare(self) -> None:
        # Looking first lets a role that may not create tables use those that are there.
        try:
            rows = run(self._pool, self._timeout, "TABLE longsave_version")
        except Rejected as error:
            if error.state != _NO_SUCH_TABLE:
                raise
            self._make_tables(postgres_tables.CREATE)
            self._make_tables(postgres_tables.UPGRADE)
            return
        if not rows:
            raise Refused("the table longsave_version has lost its row")
        if (version := int.from_bytes(rows[0][0] or b"")) > postgres_tables.VERSION:
            raise VersionTooNew(
                f"the tables in {self._address} are version {version}, and this release of longsave knows "
                f"only version {postgres_tables.VERSION}. Upgrade longsave."
            )
        if len(rows[0]) == 1:
            self._make_tables(postgres_tables.UPGRADE)

    def _make_tables(self, statement: str) -> None:
        try:
            run(self._pool, self._timeout, statement)
        except Rejected as error:
            if error.state in _ALREADY_MADE:
                raise Overtaken(str(error)) from None
            raise


def _settings_of(pool: Pool) -> dict[str, str]:
    url, more = getattr(pool, "conninfo", None), getattr(pool, "kwargs", None)  # Either may be a function.
    return (parse_url(url) if isinstance(url, str) else {}) | (more if isinstance(more, dict) else {})


def _address(settings: dict[str, str]) -> str:
    user = f"{settings['user']}@" if "user" in settings else ""
    port = f":{settings['port']}" if "port" in settings else ""
    return f"postgresql://{user}{settings.get('host', '')}{port}/{settings.get('dbname', '')}"


def _columns(place: Place) -> tuple[int | None, str | None]:
    return (place, None) if isinstance(place, int) else (None, place)


def _text(column: bytes | None) -> str:
    return (column or b"").decode()
