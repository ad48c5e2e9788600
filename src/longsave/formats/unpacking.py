"""MessagePack structures to columns, trusting nothing: every size and reference is checked on the way."""

from __future__ import annotations

import math
from array import array
from collections import Counter
from collections.abc import Sequence
from typing import Any

from longsave.data.columns import Block, Column, Columnar, Form, Marks, Mixed, Named, Refs, Scalars, Tag
from longsave.data.plain import SCALARS
from longsave.errors import CorruptData
from longsave.formats.packing import FLOAT_TYPES, INT_TYPES, Code, little_endian
from longsave.limits import Limits, too_deep, too_many_bytes

_CELL_TYPES = SCALARS | {bytes}
_WIDTHS = {Form.LIST: 1, Form.MAP: 2, Form.PAIRS: 2, Form.SAME: 1}

# Constant columns take no room, so a tiny body could declare any number of rows.
_FREE_CELLS_PER_BYTE = 8
_BYTES_PER_CELL = 32


def malformed(what: str) -> CorruptData:
    return CorruptData(f"its checksum is right, but it is malformed: {what}.")


def surely_fits(columnar: Columnar, limits: Limits) -> bool:
    """Whether `unpack` would stay within the limits, by an estimate that errs towards no."""
    cells = levels = 0
    level: list[Column] = [columnar.root, *columnar.tables]
    while level:
        levels, columns, level = levels + 1, level, []
        for column in columns:
            if isinstance(column, Block):
                cells += column.size * (1 + sum(len(v) + 1 if type(v) is tuple else 1 for _, v in column.marks))
                level += column.columns
            elif isinstance(column, Mixed):
                cells += len(column.selectors)
                level += column.parts
            elif isinstance(column, Named):
                level.append(column.inner)
            else:
                cells += len(column.values if isinstance(column, Scalars) else column.rows)
    return levels <= limits.max_depth and cells <= limits.max_bytes // _BYTES_PER_CELL


def unpack(body: Any, body_size: int, limits: Limits) -> Columnar:
    reading = _Unpacking(body_size, limits)
    match body:
        case [Code.TABLES, root, list(sizes), list(tables)] if len(sizes) == len(tables):
            if not all(type(size) is int and size >= 0 for size in sizes):
                raise malformed("a table has no size")
            reading.table_sizes = sizes
            return Columnar(reading.column(root, 1, 0), list(map(reading.table, tables, sizes)))
    return Columnar(reading.column(body, 1, 0))


class _Unpacking:
    def __init__(self, body_size: int, limits: Limits) -> None:
        self.table_sizes: list[int] = []
        self._limits = limits
        self._cells_left = max(body_size * _FREE_CELLS_PER_BYTE, limits.max_bytes // _BYTES_PER_CELL)

    def table(self, node: Any, size: int) -> Block | Mixed:
        table = self.column(node, size, 0)
        if isinstance(table, Block):
            return table
        if isinstance(table, Mixed) and all(isinstance(p, Block) and p.form is not Form.SAME for p in table.parts):
            return table
        raise malformed("a table is not made of blocks")

    def column(self, node: Any, size: int, depth: int) -> Column:
        if type(node) is not list or node[:1] != [Code.NAMED]:
            self._spend(size)
        match node:
            case dict():
                return self._block(Form.OBJECT, list(node), list(node.values()), (), size, depth)
            case [Code.BLOCK, int(form), shape, list(columns), *rest] if 0 <= form < len(Form) and len(rest) < 2:
                return self._block(Form(form), shape, columns, self._marks(rest[0], size) if rest else (), size, depth)
            case [Code.MIXED, selectors, list(parts)] if parts:
                chosen = self._ints(selectors, size, len(parts))
                counts = Counter(chosen)
                return Mixed(chosen, [self.column(part, counts[n], depth) for n, part in enumerate(parts)])
            case [Code.NAMED, str(name), int(tag), inner] if 0 <= tag < len(Tag):
                return Named(name, Tag(tag), self.column(inner, size, depth))
            case [Code.REFS, int(table), rows] if 0 <= table < len(self.table_sizes):
                return Refs(table, self._ints(rows, size, self.table_sizes[table]))
        scalars = self._scalars(node, size)
        if len(scalars.values) != size:
            raise malformed("a column has the wrong length")
        return scalars

    def _spend(self, cells: int) -> None:
        self._cells_left -= cells
        if self._cells_left < 0:
            raise too_many_bytes(self._limits.max_bytes)

    def _scalars(self, node: Any, size: int) -> Scalars:
        match node:
            case [Code.VALUES, list(values)] if (types := set(map(type, values))) <= _CELL_TYPES:
                return Scalars(values, types.pop() if len(types) == 1 else None)
            case [Code.PACKED, str(code), bytes(packed)] if len(code) == 1 and code in INT_TYPES + FLOAT_TYPES:
                if len(packed) == size * array(code).itemsize:
                    numbers = list(packed) if code == "B" else little_endian(array(code, packed)).tolist()
                    return Scalars(numbers, int if code in INT_TYPES else float)
            case [Code.CODED, list(texts), numbers] if set(map(type, texts)) <= {str}:
                return Scalars(list(map(texts.__getitem__, self._ints(numbers, size, len(texts)))), str)
            case [Code.RUN, int(first)] if first.bit_length() <= 64:
                return Scalars(list(range(first, first + size)), int)
            case _ if type(node) in _CELL_TYPES:
                return Scalars([node] * size, type(node))
        raise malformed("a column is of no known sort")

    def _ints(self, node: Any, size: int, bound: float = math.inf) -> Sequence[int]:
        """`size` numbers from 0 up to, and not including, `bound`."""
        match node:
            case [Code.RUN, int(first)] if first >= 0 and first + size <= min(bound, 1 << 62):
                return range(first, first + size)
            case [Code.PACKED, "B", bytes(packed)] if len(packed) == size:
                if not packed.translate(None, bytes(range(int(min(bound, 256))))):
                    return packed
        scalars = self._scalars(node, size)
        numbers = scalars.values
        if len(numbers) != size or (size and (scalars.type is not int or min(numbers) < 0 or max(numbers) >= bound)):
            raise malformed("a length or a reference is out of range")
        return numbers

    def _marks(self, node: Any, size: int) -> Marks:
        if type(node) is not dict or not all(type(key) is str and key.startswith("$") for key in node):
            raise malformed("a block's marks are not a map of $ keys")
        for value in node.values():
            if type(value) not in SCALARS and not (type(value) is list and set(map(type, value)) <= {str}):
                raise malformed("a mark is neither a scalar nor a list of names")
            self._spend(size * (len(value) + 1 if type(value) is list else 1))
        return tuple((key, tuple(value) if type(value) is list else value) for key, value in node.items())

    def _block(self, form: Form, shape: Any, nodes: list[Any], marks: Marks, size: int, depth: int) -> Block:
        depth += form is not Form.SAME
        if depth > self._limits.max_depth:
            raise too_deep(self._limits.max_depth)
        if len(nodes) != _WIDTHS.get(form, len(nodes)) or (marks and form in (Form.ROW, Form.SAME)):
            raise malformed("a block has the wrong parts for its form")
        keys: tuple[str, ...] = ()
        lengths: Sequence[int] = ()
        rows = size
        if form is Form.OBJECT:
            if (
                type(shape) is not list
                or not set(map(type, shape)) <= {str}
                or not len(shape) == len(set(shape)) == len(nodes)
            ):
                raise malformed("a block's keys do not match its columns")
            keys = tuple(shape)
        elif form not in (Form.ROW, Form.SAME):
            lengths = self._ints(shape, size)
            rows = sum(lengths)
        return Block(form, size, [self.column(node, rows, depth) for node in nodes], keys, marks, lengths)
