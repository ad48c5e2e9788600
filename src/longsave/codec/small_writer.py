"""Objects to columns, for a small and regular tree, such as one player on a server.

`Writer` is ready for anything, and for so few values getting ready is most of its work. This one goes
straight down, and gives up at the first thing that is shared, deep, long, uneven or converted.
"""

from __future__ import annotations

from typing import Any

from longsave.codec.column_writer import SHALLOW
from longsave.codec.leaf_columns import Members, leaf_column, named
from longsave.data.columns import Block, Column, Columnar, Mixed, Scalars, are_of_one_class, parted
from longsave.types.base import Composite
from longsave.types.contracts import enforce
from longsave.types.declared import DeclaredType, Dispatch
from longsave.types.kinds.converters import Converted
from longsave.types.kinds.mappings import DictCodec
from longsave.types.kinds.sequences import ListCodec
from longsave.types.records.record import Record

_MOST_HOLDERS = 1000
_LONGEST_COLUMN = 2000
_SIZED = (ListCodec, DictCodec)


class NotSmall(Exception):
    pass


class SmallWriter:
    """`held` has every mutable value that was met, by id."""

    __slots__ = ("_room", "_to_check", "held")

    def __init__(self) -> None:
        self.held: dict[int, Any] = {}
        self._to_check: list[tuple[Dispatch, list[Any]]] = []
        self._room = _MOST_HOLDERS

    def write(self, root: DeclaredType, value: Any) -> Columnar:
        column = self._column(root, [value], 0)
        for entry, values in self._to_check:  # Only now, so that giving up does not run the game's checks twice.
            enforce(entry.contracts, values)
            if isinstance(entry.codec, Record) and entry.codec.check is not None:
                for each in values:
                    entry.codec.check(each)
        return Columnar(column, (), True)

    def _column(self, declared: DeclaredType, values: list[Any], depth: int) -> Column:
        count = len(values)
        if count > _LONGEST_COLUMN:
            raise NotSmall
        if not count:
            return Scalars([])
        if declared.only_enum is not None:
            members = Members(declared, declared.only_enum)
            members.add(values, 0, depth)
            return members.finish(depth)
        if count > 1 and not are_of_one_class(values):
            return self._mixed(declared, values, depth)
        cls = type(values[0])
        if cls in declared.verbatim:
            return Scalars(values, cls)
        entry = declared.dispatch(cls)
        if isinstance(entry.codec, Composite):
            return self._holders(entry, entry.codec, values, depth)
        return leaf_column(declared, {cls}, values)

    def _mixed(self, declared: DeclaredType, values: list[Any], depth: int) -> Column:
        classes = list(map(type, values))
        numbers = {cls: number for number, cls in enumerate(dict.fromkeys(classes))}
        if numbers.keys() <= declared.verbatim:
            return Scalars.of(values, set(numbers))
        selectors = [numbers[cls] for cls in classes]
        return Mixed(
            selectors, [self._column(declared, part, depth) for part in parted(values, selectors, len(numbers))]
        )

    def _holders(self, entry: Dispatch, codec: Composite, values: list[Any], depth: int) -> Column:
        self._room -= len(values)
        if self._room < 0 or depth >= SHALLOW or isinstance(codec, Converted):
            raise NotSmall
        if isinstance(codec, _SIZED) and len(values[0]) > _LONGEST_COLUMN:  # Before it is copied.
            raise NotSmall
        if codec.identity:
            held, expected = self.held, len(self.held) + len(values)
            for value in values:
                held[id(value)] = value
            if len(held) < expected:
                raise NotSmall
        parts = codec.split(values)
        if parts is None:
            raise NotSmall
        if entry.contracts or (isinstance(codec, Record) and codec.check is not None):
            self._to_check.append((entry, values))
        block, held_types = parts
        columns = []
        for declared, column in zip(held_types, block.columns, strict=True):
            is_one_scalar = len(column) == 1 and (cls := type(column[0])) in declared.verbatim
            columns.append(Scalars(column, cls) if is_one_scalar else self._column(declared, column, depth + 1))
        return named(codec, entry.tag, Block(block.form, block.size, columns, block.keys, block.marks, block.lengths))
