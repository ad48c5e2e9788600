"""Checking columns, or plain data, many values at a time.

It makes at once what calls none of the game's code, and defers the rest to the builder. It reads only what the writer
would write for today's types, apart from fields that came or went. For anything else it raises `NeedsReference` or
`Invalid`, and the reference reader starts again, so that one alone decides what odd data means.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import repeat
from operator import itemgetter
from types import NoneType
from typing import Any

from msgspec.structs import replace

from longsave.codec.reading.batches import Batch, Pending
from longsave.codec.reading.post_load import Findings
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
from longsave.data.plain import MISMATCH, NODES, REF, TYPE, VALUE
from longsave.data.unfolding import LONG_TEXT
from longsave.types.base import Composite, Leaf, Stages
from longsave.types.declared import DeclaredType, Dispatch
from longsave.types.kinds.hashing import are_steady
from longsave.types.kinds.sequences import ListCodec
from longsave.types.records.record import Record

_CHUNK = 2048  # As in the writer.
_TEXT_OR_NONE = {str, NoneType}


class NeedsReference(Exception):
    """The data is not laid out as today's types would write it."""


class NeedsPlainData(NeedsReference):
    """Columns or a draft will not do, as when a record's `__migrate__` must run: it takes data that it may edit."""


class _Table:
    def __init__(self, codec: Composite) -> None:
        self.codec = codec
        self.rows: list[Any] | None = None
        self.is_whole = False


class ColumnReader:
    def __init__(
        self,
        findings: Findings,
        tables: Sequence[Block | Mixed] = (),
        *,
        shared: list[Any] | None = None,
        is_plain: bool = False,
    ) -> None:
        """Data that `is_plain` may hold a list or dict twice, and a draft may do so by a `$ref` into `shared`."""
        self._findings, self._builder, self._budget = findings, findings.builder, findings.options.budget
        self._stored, self._shared, self._is_plain = tables, shared, is_plain
        self._tables: dict[int, _Table] = {}
        self._made: dict[Composite, dict[int, Any]] | None = {} if is_plain or shared is not None else None
        self._long_texts: set[int] = set()
        self._unfinished = 0  # Counts references to objects that may not have their content yet.
        self._composites = 0  # Counts the times that values other than scalars were read.

    def read(self, root: DeclaredType, column: DraftColumn) -> Any:
        (value,) = self._column(column, root)
        return value

    def _column(self, column: DraftColumn | Cells, declared: DeclaredType) -> list[Any]:
        if isinstance(column, list):
            return self._nodes(column, declared)
        if isinstance(column, Cells):
            return self._nodes(list(Picked(column.rows, column.attribute)), declared)
        if isinstance(column, Pieces):
            return joined(self._column(piece, declared) for piece in column.columns)
        if isinstance(column, Mixed):
            return merge(column.selectors, [self._column(part, declared) for part in column.parts])
        if isinstance(column, Named):
            if column.tag is Tag.HIDDEN:
                return self._column(column.inner, declared)
            if column.name == MISMATCH:
                return self._flagged(column.inner, declared)
            entry = declared.require(column.name)
            if entry.codec.tag_inline != (column.tag is Tag.INLINE):
                raise NeedsReference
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
        return self._stored_as(column, _only({self._entry_of(block, declared) for block in blocks}))

    def _field(self, column: DraftColumn | Cells, declared: DeclaredType) -> Any:
        """A record's column is only gone through, so it needs no list."""
        if isinstance(column, Cells):
            outline, enum = column.outline, declared.only_enum
            if outline.types <= declared.verbatim:
                return Picked(column.rows, column.attribute)
            if enum and outline.words == tuple(enum.members) and outline.types - {str} <= declared.verbatim:
                none: dict[Any, Any] = {None: None} if NoneType in outline.types else {}  # Text keys alone are quicker.
                return Picked(column.rows, column.attribute, none | enum.members)
        elif isinstance(column, Scalars) and column.codes is not None and declared.converted is None:
            return Picked(column.codes, table=self._column(Scalars(column.values, column.type), declared))
        return self._column(column, declared)

    def _flagged(self, column: DraftColumn, declared: DeclaredType) -> list[Any]:
        if not self._findings.options.lenient or declared.is_open:
            raise NeedsReference
        self._findings.has_mismatches = True
        values = self._column(column, declared.anything)
        if contracts := declared.contracts_for_mismatches:
            self._findings.contracts.append((contracts, [value for value in values if value is not None]))
        return values

    def _natural(self, plain: type, declared: DeclaredType) -> Dispatch:
        entry = declared.natural.get(plain)
        if entry is None and plain is str and declared.infinity_tag is Tag.HIDDEN:
            entry = declared.members.get(float)
        if entry is None:
            raise NeedsReference
        return entry

    def _entry_of(self, block: Block, declared: DeclaredType) -> Dispatch:
        if block.form is Form.SAME:
            if declared.converted is None:
                raise NeedsReference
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
            raise NeedsReference
        return self._bound(values, entry)

    def _bound(self, values: list[Any], entry: Dispatch) -> list[Any]:
        if entry.contracts:
            self._findings.contracts.append((entry.contracts, values))
        return values

    def _leaves(self, data: list[Any], codec: Leaf, plain: type | None) -> list[Any]:
        plain = plain or _only(set(map(type, data)))
        if plain not in codec.writes and not (plain is str and codec.cls is float):
            raise NeedsReference
        if self._made is not None and codec.native is None and plain is str and max(map(len, data)) >= LONG_TEXT:
            self._count_repeats(data)
        return codec.load(data)

    def _count_repeats(self, texts: list[str]) -> None:
        """Shared text is decoded again for each holder."""
        for text in texts:
            if id(text) in self._long_texts:
                if not self._is_plain:  # Linking a draft checks it against the limit for one file.
                    raise NeedsPlainData
                self._budget.spend(len(text))
            elif len(text) >= LONG_TEXT:
                self._long_texts.add(id(text))

    def _table(self, number: int, codec: Composite) -> list[Any]:
        table = self._tables.get(number)
        if table is None:
            table = self._tables[number] = _Table(codec)
            self._fill_table(table, self._stored[number])
        if table.codec is not codec or table.rows is None:
            raise NeedsReference
        self._composites += 1
        self._unfinished += not table.is_whole or not codec.identity  # The builder bounds the hashing of shared tuples.
        return table.rows

    def _fill_table(self, table: _Table, stored: Block | Mixed) -> None:
        codec, blocks, before = table.codec, _blocks(stored), self._unfinished

        def in_order(parts: list[list[Any]]) -> list[Any]:
            return merge(stored.selectors, parts) if isinstance(stored, Mixed) else parts[0]

        reserved = [self._reserve(block, codec) for block in blocks]
        if None not in reserved:
            table.rows = in_order([_values(each) for each in reserved])
        parts = [self._block(block, codec, each) for block, each in zip(blocks, reserved, strict=True)]
        table.rows = table.rows or in_order(parts)
        table.is_whole = self._unfinished == before

    def _open(self, block: Block, codec: Composite) -> tuple[Sequence[DeclaredType | None], Stages]:
        if isinstance(codec, Record) and block.form is Form.OBJECT and codec.is_outdated(block):
            raise NeedsPlainData
        return codec.open(block), codec.stages(block)

    def _reserve(self, block: Block, codec: Composite) -> list[Any] | Batch | None:
        """The values, or their stand-ins, before their content is read, so that it may refer to them."""
        _, stages = self._open(block, codec)
        if stages.creation is not None and not (stages.build_calls_game or stages.fills):
            return None
        self._budget.spend(codec.memory(block))
        return codec.allocate(block.size) if stages.creation is None else self._builder.defer(codec, block, stages)

    def _block(self, block: Block, codec: Composite, reserved: list[Any] | Batch | None = None) -> list[Any]:
        held_types, stages = self._open(block, codec)
        if reserved is None:
            self._budget.spend(codec.memory(block))
        if not block.size:
            return []
        is_mapping = block.form in (Form.MAP, Form.PAIRS)
        columns: list[Any] = []
        holding: list[Any] = []  # The columns that may lead to more work, and a dict's keys for the sake of paths.
        holds_objects = False
        must_wait = stages.build_calls_game or stages.finishes or isinstance(reserved, Batch)
        for number, (stored, declared) in enumerate(zip(block.columns, held_types, strict=True)):
            unfinished, composites = self._unfinished, self._composites
            if declared is None:
                column, self._findings.dropped[str(codec), block.keys[number]] = [None] * block.size, None
            else:
                column = self._field(stored, declared) if type(codec) is Record else self._column(stored, declared)
            columns.append(column)
            holds_objects |= self._composites != composites
            holding.append(column if self._composites != composites or (is_mapping and not number) else None)
            if self._unfinished != unfinished and not must_wait:
                looks = number in stages.copied or (
                    number in stages.inspected and not (stages.hashes and are_steady(column))
                )
                must_wait = looks or (self._builder.has_deferred and Pending in set(map(type, column)))
        self._composites += 1
        if must_wait or (stages.creation is not None and stages.fills):
            self._unfinished += 1
            batch = reserved if isinstance(reserved, Batch) else self._builder.defer(codec, block, stages, reserved)
            batch.columns = [column if isinstance(column, list) else list(column) for column in columns]
            return batch.values
        assert not isinstance(reserved, Batch)
        values = self._make(block, codec, columns, reserved)
        has_hooks = isinstance(codec, Record) and (codec.after_load or codec.check or codec.access.link)
        if has_hooks or holds_objects:
            self._builder.note(codec, replace(block, columns=()), stages, values, holding)
        return values

    def _make(self, block: Block, codec: Composite, columns: list[Any], instances: list[Any] | None) -> list[Any]:
        if instances is not None:
            codec.fill(instances, block, columns)
            return instances
        if type(codec) is ListCodec and block.size == 1 and isinstance(block.columns[0], Mixed | Pieces):
            return columns  # Merging made a new list, which needs no copy.
        return codec.build(block, columns)

    def _nodes(self, nodes: list[Any], declared: DeclaredType) -> list[Any]:
        if len(nodes) > _CHUNK and type(nodes[0]) in NODES:
            chunks = (nodes[start : start + _CHUNK] for start in range(0, len(nodes), _CHUNK))
            return joined(self._nodes(chunk, declared) for chunk in chunks)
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
        if (targets := self._dereferenced(nodes)) is not nodes:
            return self._nodes(targets, declared)
        names = list(map(dict.get, nodes, repeat(TYPE), repeat(False)))
        if names.count(names[0]) < len(names) and not set(map(type, names)) <= {str, bool}:
            raise NeedsReference
        return _by_group(nodes, names, lambda name, alike: self._objects(alike, name, declared))

    def _dereferenced(self, nodes: list[Any]) -> list[Any]:
        """The dicts themselves if none is a `$ref`."""
        if self._shared is None or not (count := sum(map(dict.__contains__, nodes, repeat(REF)))):
            return nodes
        refs = nodes if count == len(nodes) else [node for node in nodes if REF in node]
        numbers = list(map(itemgetter(REF), refs))
        if sum(map(len, refs)) > count or set(map(type, numbers)) != {int}:
            raise NeedsReference
        if min(numbers) < 0 or max(numbers) >= len(self._shared):
            raise NeedsReference
        if count == len(nodes):
            return pick(self._shared, numbers)
        return [self._shared[node[REF]] if REF in node else node for node in nodes]

    def _mixed(self, nodes: list[Any], declared: DeclaredType) -> list[Any]:
        return _by_group(nodes, list(map(type, nodes)), lambda _, alike: self._nodes(alike, declared))

    def _objects(self, nodes: list[Any], name: Any, declared: DeclaredType) -> list[Any]:
        if name is False:
            entry = self._natural(dict, declared)
            if declared.converted not in (None, entry) or (TYPE in nodes[0]):
                raise NeedsReference
            return self._nodes_as(nodes, entry, dict)
        tagged = None if name == MISMATCH else declared.require(name)
        if tagged is not None and tagged.codec.tag_inline:
            return self._nodes_as(nodes, tagged, dict)
        if set(map(len, nodes)) != {2} or not all(map(dict.__contains__, nodes, repeat(VALUE))):
            raise NeedsReference
        inner = list(map(itemgetter(VALUE), nodes))
        return self._flagged(inner, declared) if tagged is None else self._wrapped(inner, tagged)

    def _wrapped(self, nodes: list[Any], entry: Dispatch) -> list[Any]:
        def read(plain: type, alike: list[Any]) -> list[Any]:
            targets = self._dereferenced(alike) if plain is dict else alike
            return self._nodes_as(alike, entry, plain) if targets is alike else self._wrapped(targets, entry)

        return _by_group(nodes, list(map(type, nodes)), read)

    def _nodes_as(self, nodes: list[Any], entry: Dispatch, plain: type) -> list[Any]:
        codec = entry.codec
        if isinstance(codec, Leaf):
            return self._bound(self._leaves(nodes, codec, plain), entry)
        assert isinstance(codec, Composite)
        if plain not in codec.writes:
            raise NeedsReference
        if self._made is not None and plain in NODES:
            return self._bound(self._once_each(nodes, codec, self._made), entry)
        return self._bound(self._new(nodes, codec, None), entry)

    def _once_each(self, nodes: list[Any], codec: Composite, by_codec: dict[Composite, dict[int, Any]]) -> list[Any]:
        made = by_codec.setdefault(codec, {})
        ids = list(map(id, nodes))
        fresh = dict(zip(ids, nodes, strict=True))
        links = self._findings.options.links
        for key in links.keys() & fresh.keys() - made.keys() if links else ():
            made.update((key, value) for value in self._findings.linked(fresh[key], codec))
        if not made.keys().isdisjoint(fresh):
            fresh = {key: node for key, node in fresh.items() if key not in made}
        if len(fresh) < len(nodes):  # They may be whole by now, but that is not kept track of.
            self._unfinished, self._composites = self._unfinished + 1, self._composites + 1
        rivals = (other for rival, other in by_codec.items() if rival.cls is codec.cls and rival is not codec)
        if codec.identity and not all(rival.keys().isdisjoint(fresh) for rival in rivals):
            raise NeedsReference
        values = self._new(list(fresh.values()), codec, made) if fresh else []
        for key in links.keys() & fresh.keys() if links else ():
            self._findings.offer(fresh[key], codec, made[key])
        return values if len(values) == len(nodes) else list(looked_up(made, ids))

    def _new(self, nodes: list[Any], codec: Composite, made: dict[int, Any] | None) -> list[Any]:
        """With `made`, each value is entered there as soon as it exists, so that its content may refer to it."""
        selectors, groups = _unpacked(nodes, codec)
        if self._is_plain and isinstance(codec, Record) and any(codec.is_outdated(block) for _, block in groups):
            current = [list(map(codec.migrated, alike)) if codec.is_outdated(b) else alike for alike, b in groups]
            migrated = current[0] if selectors is None else merge(selectors, current)
            selectors, groups = _unpacked(migrated, codec)
            originals = dict(zip(map(id, migrated), nodes, strict=True))
            groups = [(list(looked_up(originals, list(map(id, alike)))), block) for alike, block in groups]
            self._findings.has_migrated = True
        reserved = [None if made is None else self._reserve(block, codec) for _, block in groups]
        for (alike, _), each in zip(groups, reserved, strict=True):
            if made is not None and each is not None:
                made.update(zip(map(id, alike), _values(each), strict=True))
        parts = [self._block(block, codec, each) for (_, block), each in zip(groups, reserved, strict=True)]
        for (alike, _), each, part in zip(groups, reserved, parts, strict=True):
            if made is not None and each is None:
                if not made.keys().isdisjoint(map(id, alike)):  # One of them holds another, which was made twice.
                    raise NeedsReference
                made.update(zip(map(id, alike), part, strict=True))
        return parts[0] if selectors is None else merge(selectors, parts)


def _unpacked(nodes: list[Any], codec: Composite) -> tuple[Sequence[int] | None, list[tuple[list[Any], Block]]]:
    """The nodes of each layout with their block, and the number of each node's group if there are several."""
    if (block := codec.unpack(nodes)) is not None:
        return None, [(nodes, block)]
    layouts = list(map(codec.layout_of_node, nodes))
    groups = group(nodes, layouts)
    blocks = [codec.unpack(alike) for alike in groups.values()]
    if None in blocks:
        raise NeedsReference
    numbers = {layout: number for number, layout in enumerate(groups)}
    return looked_up(numbers, layouts), list(zip(groups.values(), filter(None, blocks), strict=True))


def _values(reserved: Any) -> list[Any]:
    values: list[Any] = reserved.values if isinstance(reserved, Batch) else reserved
    return values


def _only(choices: set[Any]) -> Any:
    if len(choices) != 1:
        raise NeedsReference
    return choices.pop()


def _blocks(stored: Column) -> Sequence[Any]:
    return stored.parts if isinstance(stored, Mixed) else [stored]


def _by_group(nodes: list[Any], keys: list[Any], read: Callable[[Any, list[Any]], list[Any]]) -> list[Any]:
    if keys.count(keys[0]) == len(keys):
        return read(keys[0], nodes)
    groups = group(nodes, keys)
    numbers = {key: number for number, key in enumerate(groups)}
    return merge(looked_up(numbers, keys), [read(key, alike) for key, alike in groups.items()])
