"""Columns, or a tree of plain data, to objects, many at a time.

It reads only what the writer would write for today's types, apart from fields that now have a default.
Anything else raises `Misfit`, and the careful reader starts again, so that one alone decides what odd
data means.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import repeat
from operator import itemgetter
from types import NoneType
from typing import Any

from longsave.data.collector import note_batches
from longsave.data.columns import (
    Block,
    Cells,
    Column,
    DraftColumn,
    Form,
    Mixed,
    Named,
    Picked,
    Pieces,
    Refs,
    Scalars,
    Tag,
    are_of_one_class,
    group,
    joined,
    looked_up,
    merge,
    pick,
)
from longsave.data.plain import NODES, TYPE, VALUE
from longsave.model.aftercare import Aftercare
from longsave.model.kinds import Composite, Leaf, Misfit
from longsave.model.place import Place, Route
from longsave.model.records import Record
from longsave.model.sequences import ListKind

_CHUNK = 2048  # As in the writer.
_WORTH_NOTING = 256
_TEXT_OR_NONE = {str, NoneType}


def _not_for_the_fast_reader() -> Misfit:
    return Misfit("this needs the careful reader.")


class _Table:
    def __init__(self, kind: Composite) -> None:
        self.kind = kind
        self.rows: list[Any] | None = None
        self.is_whole = False


class FastReader:
    def __init__(self, tables: Sequence[Block | Mixed] = (), *, may_share: bool = False) -> None:
        """`may_share` is for plain data that is not known to be a tree."""
        self.aftercare = Aftercare()
        self._stored = tables
        self._tables: dict[int, _Table] = {}
        self._made: dict[Composite, dict[int, Any]] | None = {} if may_share else None
        self._unfinished = 0  # Counts references to objects that do not have their content yet.
        self._postponed: list[Callable[[], None]] = []
        self._batches: list[list[Any]] = []

    def read(self, root: Place, column: DraftColumn) -> Any:
        (value,) = self._column(column, root)
        for fill in self._postponed:
            fill()
        note_batches(self._batches)
        return value

    def _column(self, column: DraftColumn, place: Place) -> list[Any]:
        if isinstance(column, list):
            return self._nodes(column, place)
        if isinstance(column, Pieces):
            return joined(self._column(piece, place) for piece in column.take())
        if isinstance(column, Mixed):
            return merge(column.selectors, [self._column(part, place) for part in column.parts])
        if isinstance(column, Named):
            if column.tag is Tag.HIDDEN:
                return self._column(column.inner, place)
            route = place.require(column.name)
            if route.kind.tag_inline != (column.tag is Tag.INLINE):
                raise _not_for_the_fast_reader()
            return self._stored_as(column.inner, route)
        if isinstance(column, Scalars):
            if column.codes is not None:  # Only values without identity may be made once and repeated.
                if place.converted is not None:
                    return self._column(Scalars(column.rows(), column.type), place)
                return pick(self._column(Scalars(column.values, column.type), place), column.codes)
            if column.types is not None and column.types <= place.verbatim:
                return column.values
            if column.type is None or not column.values:
                return self._nodes(column.values, place)
            return self._stored_as(column, self._natural(column.type, place))
        blocks = _blocks(self._stored[column.table] if isinstance(column, Refs) else column)
        (route,) = {self._route_of(block, place) for block in blocks}
        return self._stored_as(column, route)

    def _field(self, column: DraftColumn | Cells, place: Place) -> Any:
        """A record's column is only gone through, so it needs no list."""
        if isinstance(column, Cells):
            outline, enum = column.outline, place.only_enum
            if outline.types <= place.verbatim:
                return Picked(column.rows, column.attribute)
            if enum and outline.words == tuple(enum.members) and outline.types - {str} <= place.verbatim:
                none: dict[Any, Any] = {None: None} if NoneType in outline.types else {}  # Text keys alone are quicker.
                return Picked(column.rows, column.attribute, none | enum.members)
            return self._nodes(list(Picked(column.rows, column.attribute)), place)
        if isinstance(column, Scalars) and column.codes is not None and place.converted is None:
            return Picked(column.codes, table=self._column(Scalars(column.values, column.type), place))
        return self._column(column, place)

    def _natural(self, plain: type, place: Place) -> Route:
        route = place.natural.get(plain)
        if route is None and plain is str and place.infinity_tag is Tag.HIDDEN:
            route = place.members.get(float)
        if route is None:
            raise _not_for_the_fast_reader()
        return route

    def _route_of(self, block: Block, place: Place) -> Route:
        if block.form is Form.SAME:
            if place.converted is None:
                raise _not_for_the_fast_reader()
            return place.converted
        is_list = block.form is Form.ROW or (block.form is Form.LIST and not block.marks)
        return self._natural(list if is_list else dict, place)

    def _stored_as(self, column: Column, route: Route) -> list[Any]:
        kind = route.kind
        if isinstance(column, Scalars) and isinstance(kind, Leaf):
            values = self._leaves(column.values, kind, column.type)
            values = values if column.codes is None else pick(values, column.codes)
        elif isinstance(column, Refs) and isinstance(kind, Composite):
            values = pick(self._table(column.table, kind), column.rows)
        elif isinstance(column, Block) and isinstance(kind, Composite):
            values = self._block(column, kind)
        elif isinstance(column, Mixed):
            return merge(column.selectors, [self._stored_as(part, route) for part in column.parts])
        else:
            raise _not_for_the_fast_reader()
        return self._bound(values, route)

    def _bound(self, values: list[Any], route: Route) -> list[Any]:
        if route.contracts:
            self.aftercare.contracts.append((route.contracts, values))
        return values

    def _leaves(self, data: list[Any], kind: Leaf, plain: type | None) -> list[Any]:
        if plain is None:
            (plain,) = set(map(type, data))
        if plain not in kind.writes and not (plain is str and kind.cls is float):
            raise _not_for_the_fast_reader()
        return kind.load(data)

    def _table(self, number: int, kind: Composite) -> list[Any]:
        table = self._tables.get(number)
        if table is None:
            table = self._tables[number] = _Table(kind)
            self._fill_table(table, self._stored[number])
        if table.kind is not kind or table.rows is None or not kind.identity:
            raise _not_for_the_fast_reader()
        self._unfinished += not table.is_whole
        return table.rows

    def _fill_table(self, table: _Table, stored: Block | Mixed) -> None:
        kind, blocks, before = table.kind, _blocks(stored), self._unfinished

        def in_order(parts: list[list[Any]]) -> list[Any]:
            return merge(stored.selectors, parts) if isinstance(stored, Mixed) else parts[0]

        if kind.fillable:
            shells = [kind.allocate(block.size) for block in blocks]
            table.rows = in_order(shells)
            for block, part in zip(blocks, shells, strict=True):
                self._block(block, kind, part)
        else:
            table.rows = in_order([self._block(block, kind) for block in blocks])
        table.is_whole = self._unfinished == before

    def _block(self, block: Block, kind: Composite, shells: list[Any] | None = None) -> list[Any]:
        places = kind.open(block)
        if isinstance(kind, Record) and kind.is_outdated(block):
            raise _not_for_the_fast_reader()
        columns: list[list[Any]] = []
        before, too_early = self._unfinished, False
        for stored, place in zip(block.columns, places, strict=True):
            if place is None:
                raise _not_for_the_fast_reader()
            columns.append(self._field(stored, place) if isinstance(kind, Record) else self._column(stored, place))
            too_early |= kind.inspects and len(columns) == 1 and self._unfinished != before
        if too_early:
            if not kind.fillable:
                raise _not_for_the_fast_reader()
            shells = shells or kind.allocate(block.size)
            self._postponed.append(partial(kind.fill, shells, block, columns))
            self.aftercare.filled_late += shells
        elif (
            shells is None
            and type(kind) is ListKind
            and block.size == 1
            and isinstance(block.columns[0], Mixed | Pieces)
        ):
            shells = columns  # Merging made a new list, which needs no copy.
        elif shells is None:
            shells = kind.build(block, columns)
        else:
            kind.fill(shells, block, columns)
        self.aftercare.note(kind, shells)
        if len(shells) >= _WORTH_NOTING:
            self._batches.append(shells)
        return shells

    def _nodes(self, nodes: list[Any], place: Place) -> list[Any]:
        if len(nodes) > _CHUNK and type(nodes[0]) in NODES:
            return joined(self._nodes(nodes[start : start + _CHUNK], place) for start in range(0, len(nodes), _CHUNK))
        classes = set(map(type, nodes[:1] if are_of_one_class(nodes) else nodes))
        if classes <= place.verbatim:
            return nodes
        if classes == _TEXT_OR_NONE and place.converted is None:
            distinct = list(set(nodes))
            loaded = dict(zip(distinct, self._mixed(distinct, place), strict=True))
            return [loaded[node] for node in nodes]
        if len(classes) > 1:
            return self._mixed(nodes, place)
        (plain,) = classes
        if plain is not dict:
            return self._nodes_as(nodes, self._natural(plain, place), plain)
        names = list(map(dict.get, nodes, repeat(TYPE), repeat(False)))
        return _by_group(nodes, names, lambda name, alike: self._objects(alike, name, place))

    def _mixed(self, nodes: list[Any], place: Place) -> list[Any]:
        return _by_group(nodes, list(map(type, nodes)), lambda _, alike: self._nodes(alike, place))

    def _objects(self, nodes: list[Any], name: Any, place: Place) -> list[Any]:
        if name is False:
            route = self._natural(dict, place)
            if place.converted not in (None, route) or (TYPE in nodes[0]):
                raise _not_for_the_fast_reader()
            return self._nodes_as(nodes, route, dict)
        route = place.require(name)
        if route.kind.tag_inline:
            return self._nodes_as(nodes, route, dict)
        if set(map(len, nodes)) != {2}:
            raise _not_for_the_fast_reader()
        inner = list(map(itemgetter(VALUE), nodes))
        return _by_group(inner, list(map(type, inner)), lambda plain, alike: self._nodes_as(alike, route, plain))

    def _nodes_as(self, nodes: list[Any], route: Route, plain: type) -> list[Any]:
        kind = route.kind
        if isinstance(kind, Leaf):
            return self._bound(self._leaves(nodes, kind, plain), route)
        assert isinstance(kind, Composite)
        if plain not in kind.writes:
            raise _not_for_the_fast_reader()
        if self._made is not None and plain in NODES:
            return self._bound(self._once_each(nodes, kind, self._made), route)
        return self._bound(self._unpacked(nodes, kind), route)

    def _once_each(self, nodes: list[Any], kind: Composite, made_by_kind: dict[Composite, dict[int, Any]]) -> list[Any]:
        made = made_by_kind.setdefault(kind, {})
        fresh = dict(zip(map(id, nodes), nodes, strict=True))
        if not made.keys().isdisjoint(fresh):
            fresh = {key: node for key, node in fresh.items() if key not in made}
            self._unfinished += kind.fillable  # It may be whole by now, but that is not kept track of.
        rivals = (other for rival, other in made_by_kind.items() if rival.cls is kind.cls and rival is not kind)
        if (len(fresh) < len(nodes) and not kind.identity) or not all(r.keys().isdisjoint(fresh) for r in rivals):
            raise _not_for_the_fast_reader()
        values: list[Any] = []
        if fresh and kind.fillable:
            values = kind.allocate(len(fresh))
            made.update(zip(fresh, values, strict=True))
            self._unpacked(list(fresh.values()), kind, values)
        elif fresh:
            values = self._unpacked(list(fresh.values()), kind)
            if not made.keys().isdisjoint(fresh):  # One of them holds another, which has been made twice.
                raise _not_for_the_fast_reader()
            made.update(zip(fresh, values, strict=True))
        return values if len(values) == len(nodes) else [made[id(node)] for node in nodes]

    def _unpacked(self, nodes: list[Any], kind: Composite, shells: list[Any] | None = None) -> list[Any]:
        block = kind.unpack(nodes)
        if block is not None:
            return self._block(block, kind, shells)
        layouts = list(map(kind.layout_of_node, nodes))
        parts = {} if shells is None else group(shells, layouts)
        return _by_group(nodes, layouts, lambda layout, alike: self._unpacked(alike, kind, parts.get(layout)))


def _blocks(stored: Column) -> Sequence[Any]:
    return stored.parts if isinstance(stored, Mixed) else [stored]


def _by_group(nodes: list[Any], keys: list[Any], read: Callable[[Any, list[Any]], list[Any]]) -> list[Any]:
    if keys.count(keys[0]) == len(keys):
        return read(keys[0], nodes)
    groups = group(nodes, keys)
    numbers = {key: number for number, key in enumerate(groups)}
    return merge(looked_up(numbers, keys), [read(key, alike) for key, alike in groups.items()])
