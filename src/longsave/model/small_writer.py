"""Objects to columns, for a small and regular tree, such as one player on a server.

`Writer` is ready for anything, and for so few values getting ready is most of its work. This one goes
straight down, and gives up at the first thing that is shared, deep, long, uneven or converted.
"""

from __future__ import annotations

from typing import Any

from longsave.data.columns import Block, Column, Columnar, Mixed, Scalars, are_of_one_class, parted
from longsave.model.contracts import enforce
from longsave.model.converters import Converted
from longsave.model.kinds import Composite
from longsave.model.leaf_columns import Members, leaf_column, named
from longsave.model.mappings import DictKind
from longsave.model.place import Place, Route
from longsave.model.records import Record
from longsave.model.sequences import ListKind
from longsave.model.writer import SHALLOW

_MOST_HOLDERS = 1000
_LONGEST_COLUMN = 2000
_SIZED = (ListKind, DictKind)


class NotSmall(Exception):
    pass


class SmallWriter:
    """`held` has every mutable value that was met, by id."""

    __slots__ = ("_room", "_to_check", "held")

    def __init__(self) -> None:
        self.held: dict[int, Any] = {}
        self._to_check: list[tuple[Route, list[Any]]] = []
        self._room = _MOST_HOLDERS

    def write(self, root: Place, value: Any) -> Columnar:
        column = self._column(root, [value], 0)
        for route, values in self._to_check:  # Only now, so that giving up does not run the game's checks twice.
            enforce(route.contracts, values)
            if isinstance(route.kind, Record) and route.kind.check is not None:
                for each in values:
                    route.kind.check(each)
        return Columnar(column, (), True)

    def _column(self, place: Place, values: list[Any], depth: int) -> Column:
        count = len(values)
        if count > _LONGEST_COLUMN:
            raise NotSmall
        if not count:
            return Scalars([])
        if place.only_enum is not None:
            members = Members(place, place.only_enum)
            members.add(values, 0, depth)
            return members.finish(depth)
        if count > 1 and not are_of_one_class(values):
            return self._mixed(place, values, depth)
        cls = type(values[0])
        if cls in place.verbatim:
            return Scalars(values, cls)
        route = place.route(cls)
        if isinstance(route.kind, Composite):
            return self._holders(route, route.kind, values, depth)
        return leaf_column(place, {cls}, values)

    def _mixed(self, place: Place, values: list[Any], depth: int) -> Column:
        classes = list(map(type, values))
        numbers = {cls: number for number, cls in enumerate(dict.fromkeys(classes))}
        if numbers.keys() <= place.verbatim:
            return Scalars.of(values, set(numbers))
        selectors = [numbers[cls] for cls in classes]
        return Mixed(selectors, [self._column(place, part, depth) for part in parted(values, selectors, len(numbers))])

    def _holders(self, route: Route, kind: Composite, values: list[Any], depth: int) -> Column:
        self._room -= len(values)
        if self._room < 0 or depth >= SHALLOW or isinstance(kind, Converted):
            raise NotSmall
        if isinstance(kind, _SIZED) and len(values[0]) > _LONGEST_COLUMN:  # Before it is copied.
            raise NotSmall
        if kind.identity:
            held, expected = self.held, len(self.held) + len(values)
            for value in values:
                held[id(value)] = value
            if len(held) < expected:
                raise NotSmall
        parts = kind.split(values)
        if parts is None:
            raise NotSmall
        if route.contracts or (isinstance(kind, Record) and kind.check is not None):
            self._to_check.append((route, values))
        block, places = parts
        columns = []
        for place, column in zip(places, block.columns, strict=True):
            is_one_scalar = len(column) == 1 and (cls := type(column[0])) in place.verbatim
            columns.append(Scalars(column, cls) if is_one_scalar else self._column(place, column, depth + 1))
        return named(kind, route.tag, Block(block.form, block.size, columns, block.keys, block.marks, block.lengths))
