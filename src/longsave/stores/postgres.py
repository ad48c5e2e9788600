"""Slots in PostgreSQL.

This is a stored format. The store's schema has:

`longsave_version`
    One row. Its `version` is 1, and a later one is refused. Its `revision` counts the additions that older
    releases can ignore: 1.0.0 made no such column, no lease columns, no sequence and no tables for chunks.
`longsave_slots`, a row for each slot that has any copy or a lease
    `slot`      its name
    `folded`    its name with case and Unicode form folded away; null without a current save
    `token`     the id of the current save, or null
    `backups`   the backups' ids, backup 1 first, with null for one that was deleted
    `kept`      a JSON object from each kept save's label to its id
    `recent`    the ids of recent commits, as `longsave.stores.server.commit_ids` describes
    `lease`, `holder`, `lease_ends`   the last lease's id, its holder, and when it expires; null once it is released
`longsave_copies`, a row for each current save, backup and kept save
    `slot`, `id`                    the id is that of the commit that made it
    `metadata`, `payload`           the files, as `longsave.stores.server.packing` describes
    `longest_metadata`, `longest`   the length of the longest metadata file, and of the longest of all
`longsave_order`
    A sequence, which holds the last number that `next_order` gave.
`longsave_blobs`, `longsave_roots`, `longsave_garbage`
    The chunks of worlds, as `longsave.stores.chunks.in_postgres` describes.

Slots and copies are changed only by the functions in `longsave.stores.server.postgres.functions`.
"""

from __future__ import annotations

import inspect
import math
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar
from urllib.parse import quote

import msgspec

from longsave.errors import InvalidRequest, LeaseConflict, TooLarge, VersionTooNew
from longsave.limits import too_many_bytes
from longsave.stores import leases
from longsave.stores.chunks.in_postgres import PostgresChunks, PostgresTables
from longsave.stores.chunks.protocol import ROOTS_FILE, roots_in
from longsave.stores.chunks.tables import ChunkTables
from longsave.stores.names import collision, fold
from longsave.stores.protocol import Stored, changed_meanwhile
from longsave.stores.server.base import Failure, NotApplied, Overtaken, Place, Refused, ServerStore, Write
from longsave.stores.server.packing import Packed, unpack
from longsave.stores.server.postgres.functions import Refusal
from longsave.stores.server.postgres.link import OwnPool, Pool, ReadOnly, Rejected, Row, Value, array, parse_url, run
from longsave.stores.server.postgres.pipeline import Pipeline, run_together
from longsave.stores.server.postgres.schema import SURROUNDINGS, check_schema, default_schema, quoted, split_schema
from longsave.stores.server.postgres.tables import REVISION, VERSION, set_up

__all__ = ["PostgresStore"]

T = TypeVar("T")

_MAX_SAVE_BYTES = 1_000_000_000  # A message to or from PostgreSQL must stay under 1 GiB.
_PAGE = 5000
_NO_SUCH_TABLE, _NOT_ALLOWED, _NOT_IN_ENCODING = "42P01", "42501", "22P05"
_ALREADY_MADE = ("42P06", "42P07", "42701", "42710")
_WRITE_TYPES = (str, str, str, str, int, str, str, bytes, bytes, int, int)
_decode_refusal = msgspec.json.Decoder(Refusal).decode

_SLOTS = f"""
SELECT slot FROM longsave_slots WHERE slot LIKE $1 AND slot > $2 AND token IS NOT NULL ORDER BY slot LIMIT {_PAGE}
"""
_VACATED = """
SELECT slot, number, label FROM longsave_slots, LATERAL (
    SELECT number, NULL FROM unnest(backups) WITH ORDINALITY AS b (id, number) WHERE id IS NOT NULL
    UNION ALL SELECT NULL, jsonb_object_keys(kept)
) AS history (number, label)
WHERE folded IS NULL AND slot LIKE $1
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


class _NotInEncoding(InvalidRequest):
    pass


class PostgresStore(ServerStore):
    """Slots in a PostgreSQL database, shared by any number of threads, processes and machines.

    `url` is a libpq URL or `key=value` string, for which the store opens up to `max_connections` as it
    needs them. Or it is your own `psycopg_pool.ConnectionPool`, which stays yours to close. Nothing
    connects until the first call, which makes the schema and the tables if they are not there.

    `schema`, or `?schema=` in the URL, keeps this game's tables apart from others. Without it they are in
    the first schema of the connection's `search_path`.

    `timeout` is how many seconds the server may stay silent, and for how long a failed call is repeated.
    """

    def __init__(
        self, url: str | Pool, *, schema: str | None = None, timeout: float = 10.0, max_connections: int = 10
    ) -> None:
        if isinstance(url, str):
            url, in_url = split_schema(url)
            settings = parse_url(url)
            if None not in (schema, in_url) and schema != in_url:
                raise InvalidRequest(f"the URL names the schema {in_url!r}, and schema= says {schema!r}. Give one.")
            schema = in_url if schema is None else schema
        elif hasattr(url, "getconn") and not inspect.iscoroutinefunction(url.getconn):
            settings = _settings_of(url)
        else:
            raise InvalidRequest(
                f"PostgresStore cannot use a {type(url).__name__}. Give it a URL or a "
                "psycopg_pool.ConnectionPool, under asyncio too."
            )
        if schema is not None:
            check_schema(schema)
        if max_connections < 1:
            raise InvalidRequest(f"max_connections={max_connections} allows nothing. Give 1 or more.")
        passwords = (settings.get("password"), settings.get("sslpassword"), os.environ.get("PGPASSWORD"))
        super().__init__(_address(settings, schema), timeout, passwords)
        self._pool = OwnPool(settings, max_connections, timeout) if isinstance(url, str) else url
        self._options = settings.get("options", os.environ.get("PGOPTIONS", ""))
        # The server gives up on a lock before we give up on the server, so no statement is left waiting.
        self._lock_wait = f"{math.ceil(timeout * 500)}ms"
        self._schema = schema or ""
        self._can_read = self._can_write = False
        self._was_read_only = False
        self.chunks = PostgresChunks(self._on_chunks, self._on_pins)

    def close(self) -> None:
        """Let go of the store's own connections. It cannot be used afterwards."""
        super().close()
        if isinstance(self._pool, OwnPool):
            self._pool.close()

    def _slots(self, prefix: str) -> list[str]:
        slots: list[str] = []
        while True:
            page = self._listing(_SLOTS, prefix, slots[-1] if slots else "")
            slots += (_text(slot) for (slot,) in page)
            if len(page) < _PAGE:
                return slots

    def _vacated(self, prefix: str) -> dict[str, list[int | str]]:
        found: dict[str, list[int | str]] = {}
        for slot, number, label in self._listing(_VACATED, prefix):
            found.setdefault(_text(slot), []).append(int.from_bytes(number) if number else _text(label))
        return found

    def _listing(self, statement: str, prefix: str, *values: Value) -> list[Row]:
        try:
            return self._query(statement, re.sub(r"[\\%_]", r"\\\g<0>", prefix) + "%", *values)
        except _NotInEncoding:
            return []

    def _read(self, slot: str, place: Place, max_bytes: int, metadata_only: bool) -> Stored | None:
        rows = self._query(_READ_METADATA if metadata_only else _READ, slot, max_bytes, *_columns(place))
        if not rows:
            return None
        id, *runs = rows[0]
        if runs[0] is None:
            return Stored({}, _text(id), too_many_bytes(max_bytes))
        return unpack(_text(id), *filter(None, runs))

    def _ids(self, slot: str) -> dict[Place, str]:
        return {
            int.from_bytes(number) if number else _text(label) or None: _text(id)
            for id, number, label in self._query(_IDS, slot)
            if id is not None
        }

    def _write(self, writes: Sequence[Write]) -> NotApplied | None:
        if sum(len(each.packed.metadata) + len(each.packed.payload) for each in writes) > _MAX_SAVE_BYTES:
            raise TooLarge(
                f"the write of slot {writes[0].commit.slot!r} is more than the {_MAX_SAVE_BYTES:,} bytes that "
                "PostgreSQL takes at once. Compress it, or divide it between slots."
            )
        rows = [
            (commit.slot, fold(commit.slot), commit.expected, id, commit.backups, commit.keep_as, commit.lease, *packed)
            for commit, id, packed in writes
        ]
        function, values = "write", list[Value](rows[0])
        if len(rows) > 1:
            rows.sort(key=lambda row: (row[1].split("/"), row[0]))
            function, values = "write_all", list(map(array, _WRITE_TYPES, zip(*rows, strict=True)))
        has_chunks = any(ROOTS_FILE in commit.files or commit.uploads or commit.unpins for commit, _, _ in writes)
        refusal = self._change_with_chunks(writes, function, *values) if has_chunks else self._change(function, *values)
        if refusal is None:
            return None
        recent = {slot: ids or [] for slot, ids in (refusal.recent or {}).items()}
        if refusal.is_fenced:
            offered = next(commit.lease for commit, _, _ in writes if commit.slot == refusal.slot)
            return NotApplied(_fenced(refusal, offered), recent)
        if refusal.collides_with is not None:
            return NotApplied(collision(refusal.slot, refusal.collides_with), recent)
        return NotApplied(changed_meanwhile(refusal.slot), recent)

    def _change_with_chunks(self, writes: Sequence[Write], function: str, *values: Value) -> Refusal | None:
        """The slots come first, so that a commit which was applied already is known before anything else can fail."""

        def change(pipeline: Pipeline, tables: ChunkTables) -> Refusal | None:
            roots = [root for each in writes for root in roots_in(each.commit.files)]
            uploaded = [upload.root for each in writes for upload in each.commit.uploads]
            tables.lock(root.world for root in roots + uploaded)
            if answer := pipeline.execute(self._qualified(_calling(function, values)), values).fetchall()[0][0]:
                return _decode_refusal(answer)
            for commit, _, _ in writes:
                tables.apply(commit.uploads, commit.unpins)
            for commit, id, _ in writes:
                tables.own(id, commit.files, must_exist=True)
            tables.reclaim()
            return None

        return self._together(change, write=True)

    def _remove(self, slot: str, place: Place, id: str, lease: str | None) -> bool | LeaseConflict:
        refusal = self._change("delete", slot, *_columns(place), id, lease)
        return _fenced(refusal, lease) if refusal and refusal.is_fenced else refusal is None

    def _keep(self, slot: str, label: str, id: str, packed: Packed) -> str:
        values, files = (slot, label, id, *packed), unpack(id, packed.metadata).files
        if ROOTS_FILE not in files:
            return self._call("keep", *values)

        def keep(pipeline: Pipeline, tables: ChunkTables) -> str:
            tables.lock(root.world for root in roots_in(files))
            labelled: str = pipeline.execute(self._qualified(_calling("keep", values)), values).fetchall()[0][0]
            if labelled == id:
                tables.own(id, files, must_exist=False)
            return labelled

        return self._together(keep, write=True)

    def _next_order(self, at_least: int) -> int:
        return int(self._call("next_order", at_least))

    def _acquire(self, slot: str, lease: str, holder: str, seconds: float, steal: bool) -> None:
        if refusal := self._change("acquire", slot, lease, holder, math.ceil(seconds * 1e6), int(steal)):
            if refusal.holder is None:
                raise Overtaken("another lease ended at that moment")
            raise _fenced(refusal, None)

    def _renew(self, slot: str, lease: str, seconds: float) -> bool:
        return self._change("renew", slot, lease, math.ceil(seconds * 1e6)) is None

    def _release(self, slot: str, lease: str) -> None:
        self._change("release", slot, lease)

    def _change(self, function: str, *values: Value) -> Refusal | None:
        answer = self._call(function, *values)
        return _decode_refusal(answer) if answer else None

    def _call(self, function: str, *values: Value) -> str:
        if not self._can_write:
            self._prepare(to_write=True)
        after = len(values) + 1
        statement = f"{_calling(function, values)} FROM longsave_begin(${after}, ${after + 1})"
        return _text(self._query(statement, *values, quoted(self._schema), self._lock_wait)[0][0])

    def _on_chunks(self, work: Callable[[ChunkTables], T], write: bool) -> T:
        action = "write chunks" if write else "read chunks"
        return self._persist(action, lambda: self._together(lambda _, tables: work(tables), write=write))[0]

    def _on_pins(self, work: Callable[[ChunkTables], bool]) -> bool:
        """A read-only server loads without pins. It is asked first, as a refused write costs the pool's connections."""

        def attempt() -> bool:
            if self._was_read_only and self._run("SELECT current_setting('transaction_read_only')") == [[b"on"]]:
                return True
            try:
                self._was_read_only = False
                return self._together(lambda _, tables: work(tables), write=True)
            except ReadOnly:
                self._was_read_only = True
                raise

        return self._persist("write chunks", attempt)[0]

    def _together(self, work: Callable[[Pipeline, ChunkTables], T], *, write: bool) -> T:
        if not (self._can_write if write else self._can_read):
            self._prepare(to_write=write)
        schema = quoted(self._schema)

        def begun(pipeline: Pipeline) -> T:
            if write:
                pipeline.execute(self._qualified("SELECT longsave_begin($1, $2)"), [schema, self._lock_wait])
            return work(pipeline, PostgresTables(pipeline, schema))

        return self._checking_names(lambda: run_together(self._pool, self._timeout, begun, write=write))

    def _query(self, statement: str, *values: Value) -> list[Row]:
        if not self._can_read:
            self._prepare(to_write=False)
        return self._run(self._qualified(statement), *values)

    def _qualified(self, statement: str) -> str:
        """Behind a pooler, a session's search path is whatever its last client left."""
        return statement.replace("longsave_", f"{quoted(self._schema)}.longsave_")

    def _run(self, statement: str, *values: Value) -> list[Row]:
        return self._checking_names(lambda: run(self._pool, self._timeout, statement, values))

    def _checking_names(self, request: Callable[[], T]) -> T:
        try:
            return request()
        except Rejected as error:
            if error.state != _NOT_IN_ENCODING:
                raise
            reason = str(error)
        raise _NotInEncoding(
            f"{self._address} cannot hold this name: {reason}. Choose another, or use a database in UTF-8."
        )

    def _prepare(self, *, to_write: bool) -> None:
        if not self._schema:
            self._schema = default_schema(self._address, self._options, *map(_text, self._run(SURROUNDINGS)[0]))
        # Looking first lets a role that may not create tables use those that are there.
        revision = self._revision()
        if revision is None or (to_write and revision < REVISION):
            self._set_up(is_new=revision is None)
        elif revision < REVISION:
            with suppress(Failure):  # A standby, or a role that only reads, can read the tables as they are.
                self._set_up(is_new=False)
        else:
            self._can_write = True
        self._can_read = True

    def _revision(self) -> int | None:
        """None if there are no tables."""
        try:
            rows = self._run(self._qualified("TABLE longsave_version"))
        except Rejected as error:
            if error.state != _NO_SUCH_TABLE:
                raise
            return None
        if not rows:
            raise Refused("the table longsave_version has lost its row")
        version, revision, *_ = [*(int.from_bytes(column or b"") for column in rows[0]), 0]
        if version > VERSION:
            raise VersionTooNew(
                f"the tables in {self._address} are version {version}, and this release of longsave knows "
                f"only version {VERSION}. Upgrade longsave."
            )
        return revision

    def _set_up(self, *, is_new: bool) -> None:
        try:
            self._run(set_up(self._schema, is_new=is_new))
        except Rejected as error:
            if error.state in _ALREADY_MADE:
                raise Overtaken(str(error)) from None
            if error.state == _NOT_ALLOWED and not is_new:
                raise Refused(
                    f"the tables are those of longsave 1, and this role may not add to them ({error}). Run "
                    "`longsave inspect` on the database once, as their owner"
                ) from None
            raise
        self._can_write = True


def _calling(function: str, values: Sequence[Value]) -> str:
    arguments = ", ".join(f"${number + 1}" for number in range(len(values)))
    return f"SELECT longsave_{function}({arguments})::text"


def _fenced(refusal: Refusal, offered: str | None) -> LeaseConflict:
    live = None if refusal.holder is None else leases.LiveLease("", refusal.holder, max(refusal.seconds or 0, 0))
    return leases.refusal(refusal.slot, live, offered)


def _settings_of(pool: Pool) -> dict[str, str]:
    url, more = getattr(pool, "conninfo", None), getattr(pool, "kwargs", None)  # Either may be a function.
    return (parse_url(url) if isinstance(url, str) else {}) | (more if isinstance(more, dict) else {})


def _address(settings: dict[str, str], schema: str | None) -> str:
    user = f"{settings['user']}@" if "user" in settings else ""
    port = f":{settings['port']}" if "port" in settings else ""
    query = "" if schema is None else f"?schema={quote(schema, safe='')}"
    return f"postgresql://{user}{settings.get('host', '')}{port}/{settings.get('dbname', '')}{query}"


def _columns(place: Place) -> tuple[int | None, str | None]:
    return (place, None) if isinstance(place, int) else (None, place)


def _text(column: bytes | None) -> str:
    return (column or b"").decode()
