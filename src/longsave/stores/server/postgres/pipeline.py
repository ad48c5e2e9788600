"""Transactions of many statements, in few round trips: statements are sent together when an answer is needed."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from longsave.errors import SaveError
from longsave.stores.server.postgres.link import BINARY, TYPE_OIDS, Pool, binary, borrowed, last_result, rows_of, send

if TYPE_CHECKING:
    from psycopg.pq.abc import PGconn, PGresult

T = TypeVar("T")

_MOST_STATEMENTS = 1000
_MOST_BYTES = 1 << 22
_DECODERS: dict[int, Callable[[bytes], Any]] = {
    TYPE_OIDS[bytes]: bytes,
    TYPE_OIDS[str]: bytes.decode,
    TYPE_OIDS[int]: lambda raw: int.from_bytes(raw, signed=True),
    TYPE_OIDS[float]: lambda raw: struct.unpack(">d", raw)[0],
}


class Answer:
    """What a statement gives, once it has been sent."""

    def __init__(self, flush: Callable[[], None]) -> None:
        self._flush = flush
        self.rows: list[tuple[Any, ...]] | None = None

    def fetchall(self) -> list[tuple[Any, ...]]:
        if self.rows is None:
            self._flush()
        return self.rows or []

    def fetchone(self) -> tuple[Any, ...] | None:
        return next(iter(self.fetchall()), None)


class Pipeline:
    """A statement's error is raised by a later call. Columns must be bytea, text, bigint or double precision."""

    def __init__(self, link: PGconn, timeout: float) -> None:
        self._link, self._timeout = link, timeout
        self._queue: list[tuple[str, Sequence[Any], Answer]] = []
        self._size = 0

    def execute(self, statement: str, values: Sequence[Any] = ()) -> Answer:
        self._queue.append((statement, values, answer := Answer(self.flush)))
        self._size += sum(len(each) for each in values if type(each) is bytes)
        if len(self._queue) >= _MOST_STATEMENTS or self._size >= _MOST_BYTES:
            self.flush()
        return answer

    def flush(self) -> None:
        queue, self._queue, self._size = self._queue, [], 0
        if not queue:
            return
        link, last = self._link, None
        answers: list[Answer | None] = []
        link.enter_pipeline_mode()
        for statement, values, answer in queue:
            if statement != last:  # A pooler carries the unnamed statement, as far as the end of the pipeline.
                # PostgreSQL finds the type of a null, or of an array, from its place.
                types = [0 if type(each) is bytes else TYPE_OIDS.get(type(each), 0) for each in values]
                link.send_prepare(b"", (last := statement).encode(), types or None)
                answers.append(None)
            link.send_query_prepared(b"", list(map(binary, values)), [BINARY] * len(values) or None, BINARY)
            answers.append(answer)
        link.pipeline_sync()
        send(link, self._timeout)
        results = [last_result(link, self._timeout) for _ in answers]
        last_result(link, self._timeout)
        link.exit_pipeline_mode()
        for wanted, result in zip(answers, results, strict=True):
            rows = _decoded(result)
            if wanted is not None:
                wanted.rows = rows

    def roll_back(self) -> None:
        self._queue.clear()
        self.execute("ROLLBACK").fetchall()


def _decoded(result: PGresult) -> list[tuple[Any, ...]]:
    rows = rows_of(result)
    decoders = [_DECODERS.get(result.ftype(column), bytes) for column in range(result.nfields)]
    return [tuple(_cells(decoders, row)) for row in rows]


def _cells(decoders: Sequence[Callable[[bytes], Any]], row: Sequence[bytes | None]) -> Iterable[Any]:
    return (None if raw is None else decode(raw) for decode, raw in zip(decoders, row, strict=True))


def run_together(pool: Pool, timeout: float, work: Callable[[Pipeline], T], *, write: bool) -> T:
    """With `write`, as one transaction, in which each statement sees all that was committed before it."""
    with borrowed(pool, timeout) as link:
        pipeline = Pipeline(link, timeout)
        if not write:
            return work(pipeline)
        pipeline.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
        # A client that goes silent must not keep its locks.
        limit = "SELECT set_config('idle_in_transaction_session_timeout', $1, true), set_config('jit', 'off', true)"
        pipeline.execute(limit, [f"{max(timeout, 1):g}s"])
        try:
            outcome = work(pipeline)
        except SaveError as error:
            refusal: Exception = error
            pipeline.roll_back()
        else:
            pipeline.execute("COMMIT").fetchall()
            return outcome
    raise refusal  # Out here, it leaves the connection open.
