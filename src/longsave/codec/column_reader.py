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

from longsave.codec.hooks import PostLoad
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
from longsave.types.base import Composite, Invalid, Leaf
from longsave.types.declared import DeclaredType, Dispatch
from longsave.types.kinds.sequences import ListCodec
from longsave.types.records.record import Record

_CHUNK = 2048  # As in the writer.
_WORTH_NOTING = 256
_TEXT_OR_NONE = {str, NoneType}


def _not_for_the_fast_reader() -> Invalid:
    return Invalid("this needs the careful reader.")


class _Table:
    def __init__(self, codec: Composite) -> None:
        self.codec = codec
        self.rows: list[Any] | None = None
        self.is_whole = False


class ColumnReader:
    def __init__(self, tables: Sequence[Block | Mixed] = (), *, may_share: bool = False) -> None:
        """`may_share` is for plain data that is not known to be a tree."""
        self.post_load = PostLoad()
        self._stored = tables
        self._tables: dict[int, _Table] = {}
        self._made: dict[Composite, dict[int, Any]] | None = {} if may_share else None
        self._unfinished = 0  # Counts references to objects that do not have their content yet.
        self._postponed: list[Callable[[], None]] = []
        self._batches: list[list[Any]] = []

    def read(self, root: DeclaredType, column: DraftColumn) -> Any:
        (value,) = self._column(column, root)
        for fill in self._postponed:
            fill()
        note_batches(self._batches)
        return value

    def _column(self, column: DraftColumn, declared: DeclaredType) -> list[Any]:
        if isinstance(column, list):
            return self._nodes(column, declared)
        if isinstance(column, Pieces):
            return joined(self._column(piece, declared) for piece in column.take())
        if isinstance(column, Mixed):
            return merge(column.selectors, [self._column(part, declared) for part in column.parts])
        if isinstance(column, Named):
            if column.tag is Tag.HIDDEN:
                return self._column(column.inner, declared)
            entry = declared.require(column.name)
            if entry.codec.tag_inline != (column.tag is Tag.INLINE):
                raise _not_for_the_fast_reader()
            return self._stored_as(column.inner, entry)
        if isinstance(column, Scalars):
            if column.codes is not None:  # Only values without identity may be made once and repeated.
                if declared.converted is not None:
                    return self._column(Scalars(column.rows(), column.type), declared)
                return pick(self._column(Scalars(column.values, column.type), declared), column.codes)
            if column.types is not None and column.types <= declared.verbatim:
                return column.values
            if column.type is None or not column.values:
                return self._nodes(column.values, declared)
            return self._stored_as(column, self._natural(column.type, declared))
        blocks = _blocks(self._stored[column.table] if isinstance(column, Refs) else column)
        (entry,) = {self._entry_of(block, declared) for block in blocks}
        return self._stored_as(column, entry)

    def _field(self, column: DraftColumn | Cells, declared: DeclaredType) -> Any:
        """A record's column is only gone through, so it needs no list."""
        if isinstance(column, Cells):
            outline, enum = column.outline, declared.only_enum
            if outline.types <= declared.verbatim:
                return Picked(column.rows, column.attribute)
            if enum and outline.words == tuple(enum.members) and outline.types - {str} <= declared.verbatim:
                none: dict[Any, Any] = {None: None} if NoneType in outline.types else {}  # Text keys alone are quicker.
                return Picked(column.rows, column.attribute, none | enum.members)
            return self._nodes(list(Picked(column.rows, column.attribute)), declared)
        if isinstance(column, Scalars) and column.codes is not None and declared.converted is None:
            return Picked(column.codes, table=self._column(Scalars(column.values, column.type), declared))
        return self._column(column, declared)

    def _natural(self, plain: type, declared: DeclaredType) -> Dispatch:
        entry = declared.natural.get(plain)
        if entry is None and plain is str and declared.infinity_tag is Tag.HIDDEN:
            entry = declared.members.get(float)
        if entry is None:
            raise _not_for_the_fast_reader()
        return entry

    def _entry_of(self, block: Block, declared: DeclaredType) -> Dispatch:
        if block.form is Form.SAME:
            if declared.converted is None:
                raise _not_for_the_fast_reader()
            return declared.converted
        is_list = block.form is Form.ROW or (block.form is Form.LIST and not block.marks)
        return self._natural(list if is_list else dict, declared)

    def _stored_as(self, column: Column, entry: Dispatch) -> list[Any]:
        codec = entry.codec
        if isinstance(column, Scalars) and isinstance(codec, Leaf):
            values = self._leaves(column.values, codec, column.type)
            values = values if column.codes is None else pick(values, column.codes)
        elif isinstance(column, Refs) and isinstance(codec, Composite):
            values = pick(self._table(column.table, codec), column.rows)
        elif isinstance(column, Block) and isinstance(codec, Composite):
            values = self._block(column, codec)
        elif isinstance(column, Mixed):
            return merge(column.selectors, [self._stored_as(part, entry) for part in column.parts])
        else:
            raise _not_for_the_fast_reader()
        return self._bound(values, entry)

    def _bound(self, values: list[Any], entry: Dispatch) -> list[Any]:
        if entry.contracts:
            self.post_load.contracts.append((entry.contracts, values))
        return values

    def _leaves(self, data: list[Any], codec: Leaf, plain: type | None) -> list[Any]:
        if plain is None:
            (plain,) = set(map(type, data))
        if plain not in codec.writes and not (plain is str and codec.cls is float):
            raise _not_for_the_fast_reader()
        return codec.load(data)

    def _table(self, number: int, codec: Composite) -> list[Any]:
        table = self._tables.get(number)
        if table is None:
            table = self._tables[number] = _Table(codec)
            self._fill_table(table, self._stored[number])
        if table.codec is not codec or table.rows is None or not codec.identity:
            raise _not_for_the_fast_reader()
        self._unfinished += not table.is_whole
        return table.rows

    def _fill_table(self, table: _Table, stored: Block | Mixed) -> None:
        codec, blocks, before = table.codec, _blocks(stored), self._unfinished

        def in_order(parts: list[list[Any]]) -> list[Any]:
            return merge(stored.selectors, parts) if isinstance(stored, Mixed) else parts[0]

        if codec.fillable:
            instances = [codec.allocate(block.size) for block in blocks]
            table.rows = in_order(instances)
            for block, part in zip(blocks, instances, strict=True):
                self._block(block, codec, part)
        else:
            table.rows = in_order([self._block(block, codec) for block in blocks])
        table.is_whole = self._unfinished == before

    def _block(self, block: Block, codec: Composite, instances: list[Any] | None = None) -> list[Any]:
        held_types = codec.open(block)
        if isinstance(codec, Record) and codec.is_outdated(block):
            raise _not_for_the_fast_reader()
        columns: list[list[Any]] = []
        before, too_early = self._unfinished, False
        for stored, declared in zip(block.columns, held_types, strict=True):
            if declared is None:
                raise _not_for_the_fast_reader()
            columns.append(
                self._field(stored, declared) if isinstance(codec, Record) else self._column(stored, declared)
            )
            too_early |= codec.inspects and len(columns) == 1 and self._unfinished != before
        if too_early:
            if not codec.fillable:
                raise _not_for_the_fast_reader()
            instances = instances or codec.allocate(block.size)
            self._postponed.append(partial(codec.fill, instances, block, columns))
            self.post_load.filled_late += instances
        elif (
            instances is None
            and type(codec) is ListCodec
            and block.size == 1
            and isinstance(block.columns[0], Mixed | Pieces)
        ):
            instances = columns  # Merging made a new list, which needs no copy.
        elif instances is None:
            instances = codec.build(block, columns)
        else:
            codec.fill(instances, block, columns)
        self.post_load.note(codec, instances)
        if len(instances) >= _WORTH_NOTING:
            self._batches.append(instances)
        return instances

    def _nodes(self, nodes: list[Any], declared: DeclaredType) -> list[Any]:
        if len(nodes) > _CHUNK and type(nodes[0]) in NODES:
            return joined(
                self._nodes(nodes[start : start + _CHUNK], declared) for start in range(0, len(nodes), _CHUNK)
            )
        classes = set(map(type, nodes[:1] if are_of_one_class(nodes) else nodes))
        if classes <= declared.verbatim:
            return nodes
        if classes == _TEXT_OR_NONE and declared.converted is None:
            distinct = list(set(nodes))
            loaded = dict(zip(distinct, self._mixed(distinct, declared), strict=True))
            return [loaded[node] for node in nodes]
        if len(classes) > 1:
            return self._mixed(nodes, declared)
        (plain,) = classes
        if plain is not dict:
            return self._nodes_as(nodes, self._natural(plain, declared), plain)
        names = list(map(dict.get, nodes, repeat(TYPE), repeat(False)))
        return _by_group(nodes, names, lambda name, alike: self._objects(alike, name, declared))

    def _mixed(self, nodes: list[Any], declared: DeclaredType) -> list[Any]:
        return _by_group(nodes, list(map(type, nodes)), lambda _, alike: self._nodes(alike, declared))

    def _objects(self, nodes: list[Any], name: Any, declared: DeclaredType) -> list[Any]:
        if name is False:
            entry = self._natural(dict, declared)
            if declared.converted not in (None, entry) or (TYPE in nodes[0]):
                raise _not_for_the_fast_reader()
            return self._nodes_as(nodes, entry, dict)
        entry = declared.require(name)
        if entry.codec.tag_inline:
            return self._nodes_as(nodes, entry, dict)
        if set(map(len, nodes)) != {2}:
            raise _not_for_the_fast_reader()
        inner = list(map(itemgetter(VALUE), nodes))
        return _by_group(inner, list(map(type, inner)), lambda plain, alike: self._nodes_as(alike, entry, plain))

    def _nodes_as(self, nodes: list[Any], entry: Dispatch, plain: type) -> list[Any]:
        codec = entry.codec
        if isinstance(codec, Leaf):
            return self._bound(self._leaves(nodes, codec, plain), entry)
        assert isinstance(codec, Composite)
        if plain not in codec.writes:
            raise _not_for_the_fast_reader()
        if self._made is not None and plain in NODES:
            return self._bound(self._once_each(nodes, codec, self._made), entry)
        return self._bound(self._unpacked(nodes, codec), entry)

    def _once_each(
        self, nodes: list[Any], codec: Composite, made_by_codec: dict[Composite, dict[int, Any]]
    ) -> list[Any]:
        made = made_by_codec.setdefault(codec, {})
        fresh = dict(zip(map(id, nodes), nodes, strict=True))
        if not made.keys().isdisjoint(fresh):
            fresh = {key: node for key, node in fresh.items() if key not in made}
            self._unfinished += codec.fillable  # It may be whole by now, but that is not kept track of.
        rivals = (other for rival, other in made_by_codec.items() if rival.cls is codec.cls and rival is not codec)
        if (len(fresh) < len(nodes) and not codec.identity) or not all(r.keys().isdisjoint(fresh) for r in rivals):
            raise _not_for_the_fast_reader()
        values: list[Any] = []
        if fresh and codec.fillable:
            values = codec.allocate(len(fresh))
            made.update(zip(fresh, values, strict=True))
            self._unpacked(list(fresh.values()), codec, values)
        elif fresh:
            values = self._unpacked(list(fresh.values()), codec)
            if not made.keys().isdisjoint(fresh):  # One of them holds another, which has been made twice.
                raise _not_for_the_fast_reader()
            made.update(zip(fresh, values, strict=True))
        return values if len(values) == len(nodes) else [made[id(node)] for node in nodes]

    def _unpacked(self, nodes: list[Any], codec: Composite, instances: list[Any] | None = None) -> list[Any]:
        block = codec.unpack(nodes)
        if block is not None:
            return self._block(block, codec, instances)
        layouts = list(map(codec.layout_of_node, nodes))
        parts = {} if instances is None else group(instances, layouts)
        return _by_group(nodes, layouts, lambda layout, alike: self._unpacked(alike, codec, parts.get(layout)))


def _blocks(stored: Column) -> Sequence[Any]:
    return stored.parts if isinstance(stored, Mixed) else [stored]


def _by_group(nodes: list[Any], keys: list[Any], read: Callable[[Any, list[Any]], list[Any]]) -> list[Any]:
    if keys.count(keys[0]) == len(keys):
        return read(keys[0], nodes)
    groups = group(nodes, keys)
    numbers = {key: number for number, key in enumerate(groups)}
    return merge(looked_up(numbers, keys), [read(key, alike) for key, alike in groups.items()])
