"""Columns to plain data."""

from __future__ import annotations

from binascii import b2a_base64
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import repeat
from operator import setitem
from typing import Any, TypeAlias

from longsave.data.columns import (
    Block,
    Column,
    Columnar,
    Form,
    Marks,
    Mixed,
    Named,
    Refs,
    Scalars,
    Tag,
    consume,
    cut,
    descend,
    joined,
    merge,
    pick,
    row_count,
)
from longsave.data.pieces import pieces
from longsave.data.plain import ITEMS, NODES, PAIRS, REF, ROOT, SHARED, TYPE, VALUE, escape
from longsave.errors import CorruptData

MakeObjects: TypeAlias = Callable[[tuple[str, ...], Sequence[list[Any]], int], list[Any]]

_PIECE = 2048
_ROWS_A_COLUMN = 32  # Every piece goes through every column, however few of its rows that has.


class Later:
    """Stands in a long list for its next items, which `make` gives. Each must be asked once, in their order."""

    def __init__(self, make: Callable[[], list[Any]]) -> None:
        self.make = make


def make_dicts(keys: tuple[str, ...], columns: Sequence[list[Any]], size: int) -> list[Any]:
    if size == 1:
        return [{key: column[0] for key, column in zip(keys, columns, strict=True)}]
    rows = list(map(dict.copy, repeat(dict.fromkeys(keys), size)))
    for key, column in zip(keys, columns, strict=True):
        consume(map(setitem, rows, repeat(key), column))
    return rows


def expand(columnar: Columnar, *, tagged: bool = False, objects: MakeObjects = make_dicts, lazily: bool = False) -> Any:
    """The plain data that `columnar` stands for.

    With `tagged`, hidden names show too, so that no declared type is needed to tell the kinds.
    `objects` may make something cheaper than dicts, for data that goes straight to an encoder. For such data, if it
    has no tables, `lazily` puts a `Later` for each piece of a long list, so that its rows never all exist at once.
    """
    try:
        return _Expansion(columnar, tagged, objects, lazily).run()
    except RecursionError:
        raise CorruptData("the tables of converted values refer to each other too deeply.") from None


def expand_flat(columnar: Columnar, objects: MakeObjects) -> Any:
    """The flat form, for an encoder, with no search for what is shared: every row of a table goes into `$shared`.

    Raises `IrregularTables` if rows of one table would have to be treated differently.
    """
    return _FlatExpansion(columnar, False, objects, False).run()


class IrregularTables(Exception):
    """Some rows of a table carry their class's name and some do not, or converted values are shared."""


def is_text(keys: Column) -> bool:
    return isinstance(keys, Scalars) and (keys.type is str or set(map(type, keys.values)) <= {str})


class _Expansion:
    def __init__(self, columnar: Columnar, tagged: bool, objects: MakeObjects, lazily: bool) -> None:
        self._columnar, self._tagged, self._objects, self._lazily = columnar, tagged, objects, lazily
        self._tables: dict[int, list[Any]] = {}
        self._converting: set[int] = set()

    def run(self) -> Any:
        # Rows of tables start as empty lists and dicts, so that anything can point at them.
        ordinary = {n: table for n, table in enumerate(self._columnar.tables) if not _is_converted(table)}
        self._tables = {number: _empty_rows(table) for number, table in ordinary.items()}
        (root,) = self._rows(self._columnar.root)
        contents = {number: self._rows(table, objects=make_dicts) for number, table in ordinary.items()}
        for number, rows in contents.items():
            for empty, row in zip(self._tables[number], rows, strict=True):
                if isinstance(empty, dict):
                    empty.update(row)
                else:
                    empty += row
        return root

    def _rows(self, column: Column, marks: Marks = (), objects: MakeObjects | None = None) -> list[Any]:
        if isinstance(column, Block):
            return self._block(column, (*marks, *column.marks), objects or self._objects)
        if isinstance(column, Mixed):
            parts = [self._rows(part, marks, objects) for part in column.parts]
            return merge(column.selectors, parts)
        if isinstance(column, Refs):
            rows = pick(self._table(column.table), column.rows)
            if marks:
                if not set(map(type, rows)) <= {dict}:
                    raise CorruptData("a class name is attached to something that is not a record.")
                consume(map(dict.update, rows, repeat(marks)))
            return rows
        if isinstance(column, Named):
            if column.tag is Tag.INLINE:
                return self._rows(column.inner, ((TYPE, column.name),), objects)
            rows = self._rows(column.inner, (), objects)
            if column.tag is Tag.HIDDEN and not self._tagged:
                return rows
            return [{TYPE: column.name, VALUE: row} for row in rows]
        if column.type is bytes or (column.type is None and bytes in (column.types or map(type, column.values))):
            texts = [b2a_base64(v, newline=False).decode() if type(v) is bytes else v for v in column.values]
            column = Scalars(texts, None, column.codes)
        return column.rows()

    def _block(self, block: Block, marks: Marks, objects: MakeObjects) -> list[Any]:
        if block.form is Form.SAME:
            rows = self._rows(block.columns[0], objects=make_dicts)
            return list(map(_boxed, rows, repeat(False), self._are_shared(block.columns[0])))
        if self._lazily and block.form is Form.LIST and block.size == 1 and block.lengths[0] > _PIECE and not marks:
            return [self._put_off(block.columns[0], block.lengths[0])]
        columns = [self._rows(column) for column in block.columns]
        keys = block.keys
        if block.form is Form.ROW:
            return list(map(list, zip(*columns, strict=True))) if columns else [[] for _ in range(block.size)]
        if block.form is Form.LIST:
            keys, columns = (ITEMS,), [cut(columns[0], block.lengths)]
            if not block.marks:
                return columns[0]
        elif block.form is Form.PAIRS or (
            block.form is Form.MAP and self._tagged and columns[0] and not is_text(block.columns[0])
        ):
            keys, columns = (PAIRS,), [cut(list(map(list, zip(*columns, strict=True))), block.lengths)]
        elif block.form is Form.MAP:
            pairs = list(zip(_as_keys(columns[0]), columns[1], strict=True))
            return [dict([*_fresh(marks), *each]) if marks else dict(each) for each in cut(pairs, block.lengths)]
        constants = [
            list(map(list, repeat(value, block.size))) if isinstance(value, tuple) else [value] * block.size
            for _, value in marks
        ]
        return objects((*(key for key, _ in marks), *keys), [*constants, *columns], block.size)

    def _put_off(self, items: Column, count: int) -> list[Later]:
        size = max(_PIECE, _ROWS_A_COLUMN * len(list(descend(items))))
        sizes = [min(size, count - start) for start in range(0, count, size)]
        return [Later(map(self._rows, pieces(items, sizes)).__next__)] * len(sizes)

    def _table(self, number: int) -> list[Any]:
        if number not in self._tables:
            table = self._columnar.tables[number]
            assert isinstance(table, Block)
            if number in self._converting:  # Converted values that hold their like: their boxes are made first.
                self._tables[number] = [{} for _ in range(table.size)]
            else:
                self._converting.add(number)
                self._convert(number, table)
        return self._tables[number]

    def _convert(self, number: int, table: Block) -> None:
        rows = self._rows(table.columns[0], objects=make_dicts)
        if number in self._tables:
            consume(map(setitem, self._tables[number], repeat(VALUE), rows))
            return
        shared = self._are_shared(Refs(number, range(len(rows))))
        self._tables[number] = list(map(_boxed, rows, shared, self._are_shared(table.columns[0])))

    @cached_property
    def _uses(self) -> dict[int, Counter[int]]:
        uses: dict[int, Counter[int]] = defaultdict(Counter)
        for column in descend(self._columnar.root, *self._columnar.tables):
            if isinstance(column, Refs):
                uses[column.table].update(column.rows)
        return uses

    def _are_shared(self, column: Column) -> Iterable[bool]:
        """For each row, whether something else refers to it too. The answers may go on past the last row."""
        if isinstance(column, Refs):
            uses = self._uses[column.table]
            return [uses[row] > 1 for row in column.rows]
        if isinstance(column, Mixed):
            return merge(column.selectors, map(self._are_shared, column.parts))
        return self._are_shared(column.inner) if isinstance(column, Named) else repeat(False)


class _FlatExpansion(_Expansion):
    def run(self) -> Any:
        tables = self._columnar.tables
        ordinary = [number for number, table in enumerate(tables) if not _is_converted(table)]
        columns = list(descend(self._columnar.root, *tables))
        named = [column for column in columns if isinstance(column, Named) and column.tag is Tag.INLINE]
        tagged = {id(inner): column.name for column in named for inner in _outermost(column.inner)}
        names = {(c.table, tagged.get(id(c))) for c in columns if isinstance(c, Refs)}
        if len(name_of := dict(names)) < len(names):
            raise IrregularTables
        start = 0
        for number in ordinary:
            size = row_count(tables[number])
            self._tables[number] = self._objects((REF,), [list(range(start, start + size))], size)
            start += size
        shared = joined(self._rows(tables[n], ((TYPE, name_of[n]),) if name_of.get(n) else ()) for n in ordinary)
        return {ROOT: self._rows(self._columnar.root)[0], SHARED: shared}

    def _rows(self, column: Column, marks: Marks = (), objects: MakeObjects | None = None) -> list[Any]:
        if not isinstance(column, Refs):
            return super()._rows(column, marks, objects)
        if _is_converted(self._columnar.tables[column.table]):
            if column.table in self._converting - self._tables.keys() or any(self._are_shared(column)):
                raise IrregularTables
        return pick(self._table(column.table), column.rows)

    def _block(self, block: Block, marks: Marks, objects: MakeObjects) -> list[Any]:
        if block.form is Form.SAME and any(isinstance(inner, Refs) for inner in _outermost(block.columns[0])):
            raise IrregularTables  # Whether it needs a box depends on the row that it refers to.
        return super()._block(block, marks, objects)


def _outermost(column: Column) -> Iterable[Column]:
    if isinstance(column, Mixed):
        return joined(map(_outermost, column.parts))
    return _outermost(column.inner) if isinstance(column, Named) else [column]


def _is_converted(table: Column) -> bool:
    return isinstance(table, Block) and table.form is Form.SAME


def _empty_rows(table: Column) -> list[Any]:
    if isinstance(table, Mixed):
        return merge(table.selectors, map(_empty_rows, table.parts))
    assert isinstance(table, Block)
    if table.form is Form.ROW or (table.form is Form.LIST and not table.marks):
        return [[] for _ in range(table.size)]
    return [{} for _ in range(table.size)]


def _boxed(row: Any, shared: bool, content_is_shared: bool) -> Any:
    """A box gives a scalar an identity, and keeps a converted value's tag and identity apart from its content's."""
    if content_is_shared or (type(row) is dict and (TYPE in row or VALUE in row)):
        return {VALUE: row}
    return {VALUE: row} if shared and type(row) not in NODES else row


def _as_keys(keys: list[Any]) -> list[str]:
    if not set(map(type, keys)) <= {str}:
        if not all(type(key) is str or (type(key) is int and key.bit_length() <= 64) for key in keys):
            raise CorruptData("a map has a key that is neither text nor an integer.")
        keys = list(map(str, keys))
    return list(map(escape, keys)) if "$" in "".join(keys) else keys


def _fresh(marks: Marks) -> list[tuple[str, Any]]:
    return [(key, list(value) if isinstance(value, tuple) else value) for key, value in marks]
