"""Objects to columns, many at a time. It keeps no paths: when it fails, the walker finds out where.

Values with identity go into a pool for their codec, which becomes a table, and are split when the pool's
turn comes. So nothing recurses with the depth of the data.
"""

from __future__ import annotations

import enum
from collections import Counter, deque
from collections.abc import Hashable, Mapping, Sequence
from itertools import chain, repeat
from operator import countOf
from sys import getrefcount
from typing import Any

from longsave.codec.model import Model
from longsave.codec.writing.leaf_columns import LongText, Members, fit_one_column, leaf_column, named
from longsave.codec.writing.partitioning import Partitioning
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
    are_of_one_class,
    group,
    looked_up,
)
from longsave.data.plain import LINKS, MISMATCH, VALUE
from longsave.types.base import Codec, Composite
from longsave.types.context import Context
from longsave.types.contracts import enforce
from longsave.types.declared import DeclaredType, Dispatch
from longsave.types.kinds.converters import Converted
from longsave.types.records.access import ONE_HOLDER
from longsave.types.records.record import Record

_CHUNK = 2048  # Few enough values for every pass over them to find them in the processor's cache.
_MAX_INLINE = 8
_MAX_TABLE_NESTING = 16
_LARGE = 64  # The items, at any depth, of a tuple that is worth storing once.
_SHALLOW = 16
_COUNT_NOTHING = -(1 << 30)


class _Special(enum.Enum):
    """Why a value is not written as its class alone would say. A content table is the other reason."""

    LOOSE = enum.auto()
    MISMATCH = enum.auto()


class ColumnWriter:
    """`loose` has, by id, the values that are held under two declared types.

    While the context counts references, a value that only its holder refers to is known to be unshared without being
    looked up, as in CPython's marshal. The result is the same either way.
    """

    def __init__(self, model: Model, context: Context, loose: Mapping[int, Any], flags_mismatches: bool) -> None:
        self.model, self.context, self.loose, self.flags_mismatches = model, context, loose, flags_mismatches
        self.pools: dict[Composite, _Pool] = {}
        self.used: dict[Codec, None] = {}
        self.due: list[_Pool] = []
        self.tables: list[_Pool] = []
        self.to_check: list[tuple[Record, list[Any]]] = []
        self.mismatches: set[Hashable] = set()
        self.long_text = LongText()
        self.depth = self.memory = 0
        self._site: _Site | None = None
        self._content_classes: set[type] = set()

    def gather(self, value: Any) -> None:
        root = self.model.root
        self._content_classes = {type(each) for table in root.content.values() for each in table.entries().values()}
        self._site = _Site(self, root, 0, None)
        self._site.add([value], _COUNT_NOTHING, 0)
        while self.due:
            self.due[-1].take_turn()

    def finish(self, links: Mapping[int, str]) -> tuple[Columnar, dict[str, Any]]:
        """The columns, and the objects that are in `links`, by their link ids."""
        assert self._site is not None
        linked = {pool: [value for value in pool.held if id(value) in links] for pool in self._mutable() if links}
        linked = {pool: values for pool, values in linked.items() if values}
        for pool in linked:
            pool.shared = True
        column = self._site.finish(0)
        names = {links[id(value)]: value for values in linked.values() for value in values}
        if names:
            parts = [Refs(pool.table(), [pool.rows[id(value)] for value in values]) for pool, values in linked.items()]
            selectors = [number for number, values in enumerate(linked.values()) for _ in values]
            table = Block(Form.MAP, 1, [Scalars(list(names), str), Mixed(selectors, parts)], lengths=[len(names)])
            column = Block(Form.OBJECT, 1, [table, column], (LINKS, VALUE))
        tables: list[Any] = [pool.layouts.finish(0) for pool in self.tables]  # The list grows meanwhile.
        is_tree = not any(pool.shared for pool in self.pools.values())
        return Columnar(column, tables, is_tree and self.depth <= _SHALLOW, self.long_text.is_worth_sharing), names

    def close(self) -> None:
        """Leave no cycle. It would keep the game's objects until a collection, which many games turn off."""
        self._site = None
        for pool in self.pools.values():
            pool.close()

    def _mutable(self) -> list[_Pool]:
        return [pool for codec, pool in self.pools.items() if codec.identity]

    def held(self) -> dict[int, Any]:
        """The mutable values that something else may hold too, by id."""
        return {key: value for pool in self._mutable() for key, value in zip(pool.rows, pool.held, strict=True)}

    def held_under_two_types(self) -> dict[int, Any]:
        twice: dict[int, Any] = {}
        pools = self._mutable()
        for alike in group(pools, [pool.codec.cls for pool in pools]).values():
            seen: set[int] = set()
            for pool in alike if len(alike) > 1 else ():
                common = seen & pool.rows.keys()
                twice.update((id(value), value) for value in (pool.held if common else ()) if id(value) in common)
                seen.update(pool.rows)
        return {key: value for key, value in twice.items() if key not in self.loose}

    def shared_and_created(self) -> list[tuple[Composite, list[Any]]]:
        """The values that may be made from content which holds them."""
        return [(codec, pool.held) for codec, pool in self.pools.items() if pool.shared and pool.is_created]

    def shared_and_passing(self) -> list[tuple[Composite, list[Any]]]:
        """The same for those that only pass their content on, as a partial or an exception does."""
        return [(pool.codec, pool.held) for pool in self._mutable() if pool.shared and pool.layouts.is_passing]

    def special_keys(self, declared: DeclaredType, values: list[Any], classes: set[type]) -> list[Any] | None:
        """What each value's part of its site is known by. None if every one goes by its class."""
        may_mismatch = self.flags_mismatches and (
            declared.looks_at_values or not all(map(declared.accepts, {type(each): each for each in values}.values()))
        )
        may_be_content = not classes.isdisjoint(self._content_classes)
        if not (may_mismatch or may_be_content or (self.loose and not classes <= declared.verbatim)):
            return None

        def key_of(value: Any) -> Any:
            cls, table = type(value), declared.table_of(value) if may_be_content else None
            if self.flags_mismatches and not (declared.admits(cls) if table else declared.accepts(value)):
                return cls, _Special.MISMATCH
            return (cls, table) if table else (cls, _Special.LOOSE) if id(value) in self.loose else cls

        return list(map(key_of, values))


def _have_one_holder(values: list[Any], lists: int) -> bool:
    return lists >= 0 and countOf(map(getrefcount, values), ONE_HOLDER + lists) == len(values)


class _Site:
    """All the values at one spot of the declared type, such as the `hp` of every Entity.

    Most sites hold scalars, which are only gathered. The first that do not fit one column set up the partitioning.
    `spot` is the holder's codec with the key, if it has keys.
    """

    __slots__ = ("_classes", "_partitioning", "_scalars", "declared", "inline", "spot", "writer")

    def __init__(self, writer: ColumnWriter, declared: DeclaredType, inline: int, spot: Any) -> None:
        self.writer, self.declared, self.inline, self.spot = writer, declared, inline, spot
        self._classes: set[type] = set()
        self._scalars: list[Any] = []
        self._partitioning: Partitioning[Any] | None = None

    def add(self, values: list[Any], lists: int, depth: int) -> None:
        """`lists` is how many more lists of ours hold the values, besides this one."""
        classes = {type(values[0])} if are_of_one_class(values) else set(map(type, values))
        keys = self.writer.special_keys(self.declared, values, classes)
        if self._partitioning is None:
            if keys is None and (classes <= self._classes or fit_one_column(self.declared, self._classes | classes)):
                self._classes |= classes
                self._scalars += values
                return
            self._partitioning = Partitioning(self._branch)
            if self._scalars:
                self._part(self._partitioning, self._scalars, list(map(type, self._scalars)), lists, depth)
        if keys is None and len(classes) == 1:
            self._partitioning.send_all(type(values[0]), len(values)).add(values, lists, depth)
        else:
            self._part(self._partitioning, values, keys or list(map(type, values)), lists, depth)

    def _part(self, into: Partitioning[Any], values: list[Any], keys: list[Any], lists: int, depth: int) -> None:
        for branch, members in into.send_each(values, keys):
            branch.add(members, lists + 1, depth)

    def _branch(self, key: Any) -> _Leaves | _Composites | _Mismatches:
        cls, special = key if isinstance(key, tuple) else (key, None)
        if special is _Special.MISMATCH:
            self.writer.mismatches.add((self.spot, self.declared))
            return _Mismatches(self)
        entry = self.declared.dispatch(cls) if special in (None, _Special.LOOSE) else self.declared.by_id(special, cls)
        codec = self.writer.model.compiler.codec_of(cls, True) if special is _Special.LOOSE else entry.codec
        if codec.format > 1:
            self.writer.context.require_format_2()
        return _Composites(self, entry, codec) if isinstance(codec, Composite) else _Leaves(self, cls, entry)

    def finish(self, nesting: int) -> Column:
        partitioning, self._partitioning = self._partitioning, None  # It refers back to this site.
        if partitioning is not None:
            return partitioning.finish(nesting)
        if self._classes <= self.declared.verbatim:
            return self.writer.long_text.column(self._scalars, self._classes)
        return leaf_column(self.declared, self.declared.dispatch(*self._classes), self._scalars, self.writer.long_text)


class _Leaves:
    """The scalars of one class at a site that has others too."""

    def __init__(self, site: _Site, cls: type, entry: Dispatch) -> None:
        self._declared, self._entry, self._long_text = site.declared, entry, site.writer.long_text
        self._values: list[Any] = []

    def add(self, values: list[Any], lists: int, depth: int) -> None:
        self._values += values

    def finish(self, nesting: int) -> Column:
        return leaf_column(self._declared, self._entry, self._values, self._long_text)


class _Mismatches:
    """Values of one class that break the site's annotation. They are flagged, and written as under Any."""

    def __init__(self, site: _Site) -> None:
        self._contracts = site.declared.contracts_for_mismatches
        self._site = _Site(site.writer, site.declared.anything, site.inline, None)

    def add(self, values: list[Any], lists: int, depth: int) -> None:
        if values[0] is not None:
            enforce(self._contracts, values)
        self._site.add(values, lists, depth + 1)

    def finish(self, nesting: int) -> Column:
        return Named(MISMATCH, Tag.WRAPPED, self._site.finish(nesting + 1))


class _Composites:
    """The values of one class at one site, which hold other values.

    Those with identity are pooled. So is a large tuple that occurs again, and one that lies very deep.
    """

    def __init__(self, site: _Site, entry: Dispatch, codec: Composite) -> None:
        self._entry, self._codec = entry, codec
        writer, inline = site.writer, site.inline
        writer.used[entry.codec] = None
        holder = site.spot and site.spot[0]
        is_ours_alone = isinstance(holder, Converted) and holder.built_in and not isinstance(codec, Converted)
        self._is_inline = (is_ours_alone and codec.native is not None) or (not codec.identity and inline < _MAX_INLINE)
        self._partitioning: Partitioning[Any] = Partitioning(
            lambda is_inline: _Layouts(writer, codec, inline + 1, False) if is_inline else _References(writer, codec)
        )

    def add(self, values: list[Any], lists: int, depth: int) -> None:
        if self._entry.contracts:
            enforce(self._entry.contracts, values)
        may_repeat = self._is_inline and isinstance(values[0], tuple | frozenset)
        if may_repeat and not _have_one_holder(values, lists) and (large := _large_or_repeated(values)):
            for part, members in self._partitioning.send_each(values, [id(value) not in large for value in values]):
                part.add(members, _COUNT_NOTHING, depth)
        else:
            self._partitioning.send_all(self._is_inline, len(values)).add(values, lists, depth)

    def finish(self, nesting: int) -> Column:
        return named(self._codec, self._entry.tag, self._partitioning.finish(nesting))


def _large_or_repeated(values: list[Any]) -> set[int]:
    """The ids of the tuples that are long, or that occur twice and are large with all that they hold."""
    distinct = dict(zip(map(id, values), values, strict=True))
    found = {id(value) for value in values if len(value) >= _LARGE} if max(map(len, values)) >= _LARGE else set()
    for key, count in Counter(map(id, values)).items() if len(distinct) < len(values) else ():
        items = [distinct[key]] if count > 1 else []
        for item in items:
            if isinstance(item, tuple | frozenset):
                items += item
                if len(items) > _LARGE:
                    found.add(key)
                    break
    return found


class _Layouts:
    """The content of values of one codec: a block for each layout that they turn out to have."""

    def __init__(self, writer: ColumnWriter, codec: Composite, inline: int, counts: bool) -> None:
        self._writer, self._codec, self._inline = writer, codec, inline
        self._lists = 0 if counts else _COUNT_NOTHING
        self._partitioning: Partitioning[_Rows] = Partitioning(lambda key: _Rows(*key[:3]))
        self.is_created = self.is_passing = False

    def add(self, values: list[Any], lists: int, depth: int) -> None:
        codec = self._codec
        parts = codec.split(values)
        if parts is None:
            self._add_uneven(values, depth)
        else:
            block, held_types = parts
            rows = self._partitioning.send_all((block.form, block.keys, block.marks, 0), block.size)
            self._fill(rows, block, held_types, depth)
        if isinstance(codec, Record) and codec.check is not None:
            self._writer.to_check.append((codec, values))

    def _add_uneven(self, values: list[Any], depth: int) -> None:
        layouts = list(map(self._codec.layout_of, values))
        keys: dict[Hashable, Hashable] = {}
        taken: Counter[Hashable] = Counter()
        for layout, members in group(values, layouts).items():
            parts = self._codec.split(members)
            assert parts is not None
            # Groups that differ only in what is not saved would lose their order in one block.
            alike = (parts[0].form, parts[0].keys, parts[0].marks)
            keys[layout] = (*alike, taken[alike])
            taken[alike] += 1
            self._fill(self._partitioning.part(keys[layout]), *parts, depth)
        self._partitioning.note(looked_up(keys, layouts))

    def _fill(self, rows: _Rows, block: Block, held_types: Sequence[DeclaredType], depth: int) -> None:
        writer = self._writer
        writer.depth = max(writer.depth, depth + 1)
        writer.memory += self._codec.memory(block)
        if not rows.size:
            self.is_created |= self._codec.is_made_from_content(block)
            self.is_passing |= self._codec.passes_content_on(block)
            rows.sites = [
                Members(declared, declared.only_enum)
                if declared.only_enum and not writer.flags_mismatches
                else _Site(writer, declared, self._inline, (self._codec, block.keys[number : number + 1]))
                for number, declared in enumerate(held_types)
            ]
        rows.size += block.size
        rows.lengths += block.lengths
        for site, column in zip(rows.sites, block.columns, strict=True):
            if len(column) > 2 * _CHUNK:
                for start in range(0, len(column), _CHUNK):
                    site.add(column[start : start + _CHUNK], self._lists + 1, depth + 1)
            elif column:
                site.add(column, self._lists, depth + 1)

    def finish(self, nesting: int) -> Column:
        return self._partitioning.finish(nesting)


class _Rows:
    def __init__(self, form: Form, keys: tuple[str, ...], marks: Marks) -> None:
        self._form, self._keys, self._marks = form, keys, marks
        self.size = 0
        self.sites: list[_Site | Members] = []
        self.lengths: list[int] = []

    def finish(self, nesting: int) -> Column:
        columns = [site.finish(nesting + 1) for site in self.sites]
        return Block(self._form, self.size, columns, self._keys, self._marks, self.lengths)


class _Pool:
    """Every value of one codec, once each. `rows` has the row of each that might be met again, and `held` those."""

    def __init__(self, writer: ColumnWriter, codec: Composite) -> None:
        self._writer, self.codec = writer, codec
        counts = writer.context.counts_references and codec.identity and not isinstance(codec, Converted)
        self.layouts = _Layouts(writer, codec, 0, counts)
        self.rows: dict[int, int] = {}
        self.held: list[Any] = []
        self.shared = False
        self.referrers = 0
        self._number: int | None = None
        self._waiting: deque[list[Any]] = deque()
        self._size = self._depth = 0

    @property
    def is_created(self) -> bool:
        return self.layouts.is_created

    def enter(self, values: list[Any], lists: int, depth: int) -> Sequence[int]:
        start = self._size
        numbers: Sequence[int] = range(start, start + len(values))
        if not _have_one_holder(values, lists):
            rows, before = self.rows, len(self.rows)
            next_row = map((start - before).__add__, map(len, repeat(rows)))
            found = list(map(rows.setdefault, map(id, values), next_row))
            gained = len(rows) - before
            if gained < len(values):
                self.shared, numbers = True, found
                by_row = dict(zip(found, values, strict=True)) if gained else {}
                values = list(map(by_row.__getitem__, range(start, start + gained)))
            self.held += values
        self._size += len(values)
        if values:
            if not self._waiting:
                self._writer.due.append(self)
            if not self._waiting or len(self._waiting[-1]) >= _CHUNK:
                self._waiting.append([])
            self._waiting[-1] += values
            self._depth = max(self._depth, depth)
        return numbers

    def take_turn(self) -> None:
        chunk = self._waiting.popleft()
        if not self._waiting:
            self._writer.due.pop()
        self.layouts.add(chunk, 0, self._depth)

    def table(self) -> int:
        if self._number is None:
            self._number = len(self._writer.tables)
            self._writer.tables.append(self)
        return self._number

    def close(self) -> None:
        vars(self).pop("layouts", None)
        vars(self).pop("_writer", None)


class _References:
    def __init__(self, writer: ColumnWriter, codec: Composite) -> None:
        if codec not in writer.pools:
            writer.pools[codec] = _Pool(writer, codec)
        self._pool = writer.pools[codec]
        self._pool.referrers += 1
        self._spans: list[Sequence[int]] = []

    def add(self, values: list[Any], lists: int, depth: int) -> None:
        span, spans = self._pool.enter(values, lists, depth), self._spans
        last = spans[-1] if spans else None
        if isinstance(span, range) and isinstance(last, range) and last.stop == span.start:
            spans[-1] = range(last.start, span.stop)
        else:
            spans.append(span)

    def finish(self, nesting: int) -> Column:
        pool, spans = self._pool, self._spans
        if pool.referrers == 1 and not pool.shared and nesting < _MAX_TABLE_NESTING:
            return pool.layouts.finish(nesting)
        return Refs(pool.table(), spans[0] if len(spans) == 1 else list(chain.from_iterable(spans)))
