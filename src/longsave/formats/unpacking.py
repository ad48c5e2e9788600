"""MessagePack structures to columns, trusting nothing: every size and reference is checked on the way."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Sequence
from typing import Any

from longsave.data.columns import Block, Column, Columnar, Form, Marks, Mixed, Named, Refs, Scalars, Tag, row_count
from longsave.data.plain import SCALARS
from longsave.data.unfolding import CELL, CONTAINER, OBJECT, allowance, excess
from longsave.errors import CorruptData
from longsave.formats.packing import FLOAT_TYPES, INT_TYPES, Code, little_endian
from longsave.limits import Limits, too_deep, too_many_bytes

_CELL_TYPES = SCALARS | {bytes}
_WIDTHS = {Form.LIST: 1, Form.MAP: 2, Form.PAIRS: 2, Form.SAME: 1}
_FEW_PARTS = 32
_ANY_LENGTH = 1 << 62


def malformed(what: str) -> CorruptData:
    return CorruptData(f"its checksum is right, but it is malformed: {what}.")


def surely_fits(columnar: Columnar, body: Any, body_size: int, limits: Limits) -> bool:
    """Whether `unpack` would stay within the limits, by an estimate that errs towards no and reads no rows."""
    size = levels = scalars = 0
    level: list[Column] = [columnar.root, *columnar.tables]
    while level:
        levels, columns, level = levels + 1, level, []
        for column in columns:
            if isinstance(column, Block):
                size += column.size * (CELL + _row_size(column.keys, column.marks))
                level += column.columns
            elif isinstance(column, Mixed):
                size += len(column.selectors) * CELL
                level += column.parts
            elif isinstance(column, Named):
                size += row_count(column) * (CELL + OBJECT + excess(column.name))
                level.append(column.inner)
            elif isinstance(column, Refs):
                size += len(column.rows) * CELL
            elif column.values:
                scalars += column.size
                size += column.size * (CELL + OBJECT + excess(column.values[0]))
    room = allowance(body_size, limits) - size
    return levels <= limits.max_depth and (scalars * body_size <= room or scalars * _longest_coded(body) <= room)


def _longest_coded(node: Any) -> int:
    if type(node) is dict:
        node = list(node.values())
    if type(node) is not list or not node or node[0] is Code.VALUES:
        return 0
    return max(map(excess, node[1]) if node[0] is Code.CODED else map(_longest_coded, node), default=0)


def _row_size(keys: tuple[str, ...], marks: Marks) -> int:
    repeated = [each for key, value in marks for each in (key, *(value if type(value) is tuple else [value]))]
    return CONTAINER + len(repeated) * CELL + sum(map(excess, [*keys, *repeated]))


def unpack(body: Any, body_size: int, limits: Limits, shares_text: bool) -> tuple[Columnar, int]:
    """The columns, and the memory that they unfold to. With `shares_text`, repeated text counts once."""
    reading = _Unpacking(body_size, limits, shares_text)
    match body:
        case [Code.TABLES, root, list(sizes), list(tables)] if len(sizes) == len(tables):
            if not all(type(size) is int and size >= 0 for size in sizes):
                raise malformed("a table has no size")
            reading.table_sizes = sizes
            columns = Columnar(reading.column(root, 1, 0), list(map(reading.table, tables, sizes)))
        case _:
            columns = Columnar(reading.column(body, 1, 0))
    columns.repeats_text = shares_text
    return columns, reading.spent


class _Unpacking:
    def __init__(self, body_size: int, limits: Limits, shares_text: bool) -> None:
        self.table_sizes: list[int] = []
        self.spent = 0
        self._limits, self._shares_text = limits, shares_text
        self._allowed = allowance(body_size, limits)  # A constant column takes no room, whatever its number of rows.

    def table(self, node: Any, size: int) -> Block | Mixed:
        table = self.column(node, size, 0)
        if isinstance(table, Block):
            return table
        if isinstance(table, Mixed) and all(isinstance(p, Block) and p.form is not Form.SAME for p in table.parts):
            return table
        raise malformed("a table is not made of blocks")

    def column(self, node: Any, size: int, depth: int) -> Column:
        self._spend(size * CELL)
        match node:
            case dict():
                return self._block(Form.OBJECT, list(node), list(node.values()), (), size, depth)
            case [Code.BLOCK, int(form), shape, list(columns), *rest] if 0 <= form < len(Form) and len(rest) < 2:
                return self._block(Form(form), shape, columns, self._marks(rest[0]) if rest else (), size, depth)
            case [Code.MIXED, selectors, list(parts)] if parts:
                chosen = self._ints(selectors, size, len(parts))
                is_quick = isinstance(chosen, bytes) and len(parts) <= _FEW_PARTS
                count = chosen.count if is_quick else Counter(chosen).__getitem__
                return Mixed(chosen, [self.column(part, count(n), depth) for n, part in enumerate(parts)])
            case [Code.NAMED, str(name), int(tag), inner] if 0 <= tag < len(Tag):
                self._spend(size * (OBJECT + excess(name)))
                return Named(name, Tag(tag), self.column(inner, size, depth))
            case [Code.REFS, int(table), rows] if 0 <= table < len(self.table_sizes):
                return Refs(table, self._ints(rows, size, self.table_sizes[table]))
        return self._scalars(node, size)

    def _spend(self, size: int) -> None:
        self.spent += size
        if self.spent > self._allowed:
            raise too_many_bytes(self._limits.max_bytes)

    def _scalars(self, node: Any, size: int) -> Scalars:
        match node:
            case [Code.VALUES, list(values)] if len(values) == size:
                return _checked(values)
            case [Code.PACKED, str(code), bytes(packed)]:
                return Scalars(_numbers(code, packed, size), int if code in INT_TYPES else float)
            case [Code.CODED, list(table), numbers]:
                codes, sizes = self._ints(numbers, size, len(table)), list(map(excess, table))
                if self._shares_text:
                    sizes = [0 if type(value) is str else each for value, each in zip(table, sizes, strict=True)]
                self._spend(sum(map(sizes.__getitem__, codes)) if any(sizes) else 0)
                return Scalars(table, _checked(table).type, codes) if size else Scalars([])
            case [Code.RUN, int(first)]:
                self._spend(size * (OBJECT + excess(first)))
                return Scalars(list(range(first, first + size)), int)
            case _ if type(node) in _CELL_TYPES:
                self._spend(max(size - 1, 0) * excess(node))
                return Scalars([node] * size, type(node))
        raise malformed("a column is of an unknown type, or has the wrong length")

    def _ints(self, node: Any, size: int, bound: int = _ANY_LENGTH) -> Sequence[int]:
        """`size` numbers from 0 up to, and not including, `bound`."""
        match node:
            case [Code.RUN, int(first)] if first >= 0 and first + size <= min(bound, _ANY_LENGTH):
                return range(first, first + size)
            case [Code.PACKED, "B", bytes(packed)] if len(packed) == size:
                if not packed.translate(None, bytes(range(min(bound, 256)))):
                    return packed
            case [Code.PACKED, str(code), bytes(packed)] if code in INT_TYPES:
                numbers = _numbers(code, packed, size)
                if not size or ((code == "H" or min(numbers) >= 0) and (bound == _ANY_LENGTH or max(numbers) < bound)):
                    return numbers
            case [Code.VALUES, list(numbers)] if len(numbers) == size:
                if not size or (_checked(numbers).type is int and min(numbers) >= 0 and max(numbers) < bound):
                    return numbers
            case int(number) if type(number) is int and 0 <= number < bound:
                return [number] * size
        raise malformed("a length or a reference is out of range")

    def _marks(self, node: Any) -> Marks:
        if type(node) is not dict or not all(type(key) is str and key.startswith("$") for key in node):
            raise malformed("a block's reserved keys are not a map of $ keys")
        for value in node.values():
            if type(value) not in SCALARS and not (type(value) is list and set(map(type, value)) <= {str}):
                raise malformed("a reserved key holds neither a scalar nor a list of names")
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
        self._spend(size * _row_size(keys, marks))
        return Block(form, size, [self.column(node, rows, depth) for node in nodes], keys, marks, lengths)


def _checked(values: list[Any]) -> Scalars:
    types = set(map(type, values))
    if not types <= _CELL_TYPES:
        raise malformed("a column of scalars holds something else")
    return Scalars.of(values, types)


def _numbers(code: str, packed: bytes, size: int) -> list[Any]:
    if len(code) != 1 or code not in INT_TYPES + FLOAT_TYPES or len(packed) != size * array(code).itemsize:
        raise malformed("a packed column has an unknown type, or the wrong length")
    return list(packed) if code == "B" else little_endian(array(code, packed)).tolist()
