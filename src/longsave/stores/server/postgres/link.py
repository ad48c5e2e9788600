"""Connections to PostgreSQL, and single statements that cannot hang on them."""

from __future__ import annotations

import math
import os
import re
import select
import struct
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from typing import Any, Protocol, TypeAlias

from longsave._extras import needs_extra
from longsave.errors import InvalidRequest
from longsave.stores.server.base import Failure, Interrupted, Refused

with needs_extra("postgres", "PostgresStore"):
    import psycopg
    from psycopg import pq
    from psycopg.conninfo import conninfo_to_dict
    from psycopg.pq.abc import PGconn, PGresult

Value: TypeAlias = str | bytes | int | float | None
Row: TypeAlias = list[bytes | None]

# SQLSTATEs: connection lost, transaction rolled back, too many connections, lock not granted, server going
# down or coming up, idle for too long. And a unique violation: above READ COMMITTED, that is how a race for a new slot
# is lost.
_PASSING_STATES = ("08", "40", "53300", "55P03", "57P", "25P03", "23505")
# libpq gives no SQLSTATE for a connection that was refused.
_LASTING_REASONS = ("authentication failed", "no password supplied", "does not exist", "pg_hba.conf")
_POOLER_REFUSES_OPTIONS = "unsupported startup parameter"
_READ_ONLY = "25006"
TYPE_OIDS = {bytes: 17, int: 20, str: 25, float: 701}
_SPILLED_PASSWORD = re.compile(r"postgres(ql)?://([^@/]*@[^@?]*@|[^@/?]*/[^@?]*@)")
BINARY = pq.Format.BINARY


class Rejected(Refused):
    """The server's error for a statement."""

    def __init__(self, message: str, state: str) -> None:
        super().__init__(message)
        self.state = state


class ReadOnly(Failure):
    """The server takes no writes."""


class Pool(Protocol):
    """The part of `psycopg_pool.ConnectionPool` that the store uses."""

    def getconn(self, timeout: float | None = None) -> psycopg.Connection[Any]: ...

    def putconn(self, conn: Any) -> None: ...


class OwnPool:
    """Connects on the caller's thread, when a connection is needed.

    psycopg_pool connects in the background. There a wrong password shows only as a timeout, and after an
    outage the next attempt can be minutes away.
    """

    def __init__(self, settings: dict[str, Any], size: int, timeout: float) -> None:
        defaults = {"connect_timeout": math.ceil(timeout), "fallback_application_name": "longsave"}
        if "," in (settings.get("host") or settings.get("hostaddr") or "") and "PGTARGETSESSIONATTRS" not in os.environ:
            defaults["target_session_attrs"] = "read-write"  # Or libpq takes the first host, even once it is demoted.
        self._settings: dict[str, Any] = defaults | settings | {"client_encoding": "UTF8"}
        self._size = size
        self._closed = False
        self._start()

    def _start(self) -> None:
        self._process = os.getpid()
        self._idle: list[psycopg.Connection[Any]] = []
        self._room: SimpleQueue[None] = SimpleQueue()  # As a semaphore, at a tenth of the cost.
        for _ in range(self._size):
            self._room.put(None)

    def getconn(self, timeout: float | None = None) -> psycopg.Connection[Any]:
        if self._process != os.getpid():
            self._start()  # After a fork, the connections are the parent's.
        try:
            self._room.get(timeout=timeout)
        except Empty:
            raise Interrupted(f"all {self._size} connections stayed busy") from None
        try:
            return self._take_idle() or psycopg.connect(**self._settings)
        except BaseException:
            self._room.put(None)
            raise

    def putconn(self, conn: psycopg.Connection[Any]) -> None:
        broken = conn.closed
        self._idle.append(conn)
        if broken or self._closed:
            self._close_idle()  # Whatever broke one has probably broken the rest.
        self._room.put(None)

    def close(self) -> None:
        self._closed = True
        if self._process == os.getpid():
            self._close_idle()

    def _take_idle(self) -> psycopg.Connection[Any] | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _close_idle(self) -> None:
        while connection := self._take_idle():
            connection.close()


def parse_url(url: str) -> dict[str, Any]:
    """libpq's settings for a URL or a `key=value` string. The error quotes neither it nor libpq."""
    try:
        settings = conninfo_to_dict(url)
    except (psycopg.Error, ValueError):
        settings = None
    # A bare '@' or '/' in a password makes libpq take the rest for a host or a database, and quote it.
    if settings is None or _SPILLED_PASSWORD.match(url):
        raise InvalidRequest(
            "the PostgreSQL URL cannot be read. Write it as postgresql://user:password@host:port/database, "
            "with characters such as '@', '/' and '%' in the password percent-encoded."
        )
    return settings


def run(pool: Pool, timeout: float, statement: str, values: Sequence[Value] = ()) -> list[Row]:
    """Run one statement as its own transaction, in one round trip. Columns come back in binary."""
    with borrowed(pool, timeout) as link:
        link.send_query_params(
            statement.encode(), list(map(binary, values)), None, [BINARY] * len(values) or None, BINARY
        )
        send(link, timeout)
        result = last_result(link, timeout)
        if _state(result) == _READ_ONLY:
            rows_of(result)  # It raises, and in here that closes the connection.
    return rows_of(result)


@contextmanager
def borrowed(pool: Pool, timeout: float) -> Iterator[PGconn]:
    """A connection, which is closed if anything is raised.

    psycopg's cursors wait for ever on a connection that has gone silent, so the store drives libpq itself. That also
    leaves out a borrowed connection's own settings for transactions, rows and adapters.
    """
    try:
        connection = pool.getconn(timeout)
    except psycopg.Error as error:
        if _POOLER_REFUSES_OPTIONS in str(error):
            raise Refused(f"{error}. A pooler takes no `options`: give the store schema= in their place") from None
        passing = isinstance(error, psycopg.OperationalError) and not getattr(pool, "closed", False)
        lasting = not passing or any(reason in str(error) for reason in _LASTING_REASONS)
        raise (Refused if lasting else Interrupted)(str(error)) from None
    try:
        if connection.pgconn.parameter_status(b"client_encoding") not in (b"UTF8", b"SQL_ASCII"):
            raise InvalidRequest("the pool's connections do not use UTF-8. Give them client_encoding=UTF8.")
        yield connection.pgconn
    except BaseException as error:
        connection.close()  # An answer may still be on its way, and the next statement must not get it.
        if isinstance(error, psycopg.Error | OSError):
            raise Interrupted(str(error)) from None
        raise
    finally:
        pool.putconn(connection)


def send(link: PGconn, timeout: float) -> None:
    while link.flush():
        _wait(link, timeout, to_write=True)


def last_result(link: PGconn, timeout: float) -> PGresult:
    """Of the next statement. If the commit itself fails, its error follows the statement's rows."""
    last = None
    while True:
        while link.is_busy():
            _wait(link, timeout, to_write=False)
        if (result := link.get_result()) is None:
            if last is None:
                raise Interrupted("the server closed the connection")
            return last
        last = result


def _wait(link: PGconn, timeout: float, *, to_write: bool) -> None:
    if sys.platform == "win32":
        is_ready = any(select.select([link.socket], [link.socket] * to_write, [link.socket], timeout))
    else:
        poll = select.poll()  # select cannot take the high descriptors of a busy server.
        poll.register(link.socket, select.POLLIN | select.POLLOUT * to_write)
        is_ready = bool(poll.poll(timeout * 1000))
    if not is_ready:
        raise Interrupted(f"no answer came for {timeout:g} seconds")
    link.consume_input()


def binary(value: Value) -> bytes | None:
    if isinstance(value, int):
        return min(max(value, -(1 << 63)), (1 << 63) - 1).to_bytes(8, signed=True)
    if isinstance(value, float):
        return struct.pack(">d", value)
    return value.encode() if isinstance(value, str) else value


def array(kind: type, values: Sequence[Value]) -> bytes:
    """A one-dimensional array, in PostgreSQL's binary form."""
    parts = [struct.pack(">5i", 1, None in values, TYPE_OIDS[kind], len(values), 1)]
    for raw in map(binary, values):
        parts += [struct.pack(">i", -1)] if raw is None else [struct.pack(">i", len(raw)), raw]
    return b"".join(parts)


def _state(result: PGresult) -> str:
    return (result.error_field(pq.DiagnosticField.SQLSTATE) or b"08").decode()


def rows_of(result: PGresult) -> list[Row]:
    if result.status == pq.ExecStatus.FATAL_ERROR:
        state = _state(result)
        if state == _READ_ONLY:  # After a failover, only a new connection finds the new primary.
            raise ReadOnly("the server is read-only, as a standby or a demoted primary is")
        message = result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY) or result.error_message
        if state.startswith(_PASSING_STATES):
            raise Interrupted(message.decode(errors="replace"))
        raise Rejected(message.decode(errors="replace"), state)
    columns = range(result.nfields)
    return [[result.get_value(row, column) for column in columns] for row in range(result.ntuples)]
