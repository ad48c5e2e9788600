"""What a reader hands to the builder: values of one layout, with the values that they hold."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate, chain, repeat
from typing import Any

from msgspec.structs import replace

from longsave.data.columns import Block, Form, cut, joined, pick
from longsave.types.base import Composite, Stages
from longsave.types.paths import PathStep

_OF_ANY_LENGTH = (Form.LIST, Form.MAP, Form.PAIRS)


class Batch:
    """`values` has a `Pending` for each value that does not exist yet. A column is None if it holds only scalars."""

    def __init__(self, codec: Composite, block: Block, stages: Stages, columns: Sequence[Any] = ()) -> None:
        self.codec, self.block, self.stages, self.columns = codec, block, stages, columns
        self.values: list[Any] = []
        self.pending: list[Pending] = []

    @cached_property
    def _offsets(self) -> list[int]:
        return list(accumulate(self.block.lengths, initial=0))

    @cached_property
    def _single(self) -> Block:
        return replace(self.block, size=1, columns=())

    def row(self, number: int) -> tuple[Block, list[list[Any]]]:
        """One row as a block, and its cells, with the values that exist by now in place of their stand-ins."""
        if self.block.form not in _OF_ANY_LENGTH:
            cells = [column and column[number] for column in self.columns]
            return self._single, [[cell.value if type(cell) is Pending else cell] for cell in cells]
        start, stop = self._offsets[number : number + 2]
        parts: list[list[Any]] = [column[start:stop] if column else [] for column in self.columns]
        return replace(self._single, lengths=[stop - start]), list(map(resolved, parts))

    def rows(self, numbers: list[int]) -> tuple[Block, list[list[Any]]]:
        """`row`, for several."""
        if self.block.form not in _OF_ANY_LENGTH:
            return replace(self._single, size=len(numbers)), [resolved(pick(each, numbers)) for each in self.columns]
        spans = [slice(*self._offsets[number : number + 2]) for number in numbers]
        block = replace(self._single, size=len(numbers), lengths=[span.stop - span.start for span in spans])
        return block, [resolved(joined(map(column.__getitem__, spans))) for column in self.columns]

    def cells(self, number: int, columns: Sequence[int]) -> list[Any]:
        """What one row holds in those columns, stand-ins included."""
        if self.block.form not in _OF_ANY_LENGTH:
            return [self.columns[column][number] for column in columns]
        start, stop = self._offsets[number : number + 2]
        return [cell for column in columns for cell in self.columns[column][start:stop]]

    def cells_of(self, numbers: list[int]) -> list[Any]:
        """All that those rows hold, stand-ins included."""
        if self.block.form not in _OF_ANY_LENGTH:
            return [cell for column in self.columns for cell in pick(column, numbers)]
        return [cell for number in numbers for cell in self.cells(number, range(len(self.columns)))]

    def held(self, numbers: Iterable[int]) -> Iterable[Sequence[Any]]:
        """For each row, what it holds in those columns, in order."""
        columns = [self.columns[number] for number in numbers if self.columns[number] is not None]
        if not columns:
            return repeat((), self.block.size)
        if self.block.form not in _OF_ANY_LENGTH:
            return zip(*columns, strict=True)
        if len(columns) == 1:
            return cut(columns[0], self.block.lengths)
        return cut(list(chain.from_iterable(zip(*columns, strict=True))), [2 * n for n in self.block.lengths])


class Pending:
    """A value that is not whole yet. Until it exists, this stands in for it among the cells of its holders."""

    __slots__ = ("batch", "exists", "is_done", "is_filled", "missing", "number", "value", "waiters")
    __hash__ = None  # type: ignore[assignment]  # So that a hash that needs the value fails, and is tried again.

    def __init__(self, batch: Batch, number: int) -> None:
        self.batch, self.number = batch, number
        self.value: Any = self
        self.exists = self.is_done = False
        self.is_filled = not batch.stages.fills
        self.missing = 0
        self.waiters: list[Pending] | None = None

    def __repr__(self) -> str:
        """For the path in an error, where a key does not exist yet."""
        return "..."


def resolved(values: list[Any]) -> list[Any]:
    return [value.value if type(value) is Pending else value for value in values]


def steps_among(batches: list[Batch], root: Any, target: Any) -> PathStep | None:
    """The shortest path between two values or stand-ins. This is slow, and only for an error."""
    rows = {id(value): (batch, number) for batch in batches for number, value in enumerate(batch.values)}
    waiting: list[tuple[Any, PathStep | None]] = [(root, None)]
    for node, at in waiting:
        if node is target:
            return at
        if id(node) in rows:
            batch, number = rows.pop(id(node))
            block, cells = batch.row(number)
            block = replace(block, columns=cells)
            start = batch._offsets[number] if block.form in _OF_ANY_LENGTH else number
            for column, held in enumerate(batch.columns):
                for index in range(len(cells[column]) if held else 0):
                    waiting.append((held[start + index], PathStep(at, batch.codec, block, column, index)))
    return None
