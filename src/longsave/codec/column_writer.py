"""Objects to columns, many at a time. It keeps no paths: when it fails, the walker finds out where.

Values with identity go into a pool for their kind, which becomes a table, and are split when the pool's
turn comes. So nothing recurses with the depth of the data.
"""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import chain, repeat
from operator import countOf
from sys import getrefcount
from typing import Any

from longsave.codec.leaf_columns import Members, Repeats, fit_one_column, leaf_column, named
from longsave.codec.partitioning import Partitioning
from longsave.codec.sorter import Parts, Sorter
from longsave.data.collector import IN_ONE_LIST
from longsave.data.columns import Block, Column, Columnar, Form, Marks, Mixed, Refs, are_of_one_class, group, looked_up
from longsave.types.base import Codec, Composite, Leaf
from longsave.types.contracts import enforce
from longsave.types.declared import DeclaredType, Dispatch
from longsave.types.kinds.converters import Converted
from longsave.types.records.record import Record

_CHUNK = 2048  # Few enough values for every pass over them to find them in the processor's cache.
_WORTH_SORTING = 256
_MISSES = 8  # Of the sorter at one site, before it is given up.
_MAX_INLINE = 8
_MAX_TABLE_NESTING = 16
SHALLOW = 16

_ONE_HOLDER = IN_ONE_LIST + 1  # The list is ours, and the holder the game's.
_COUNT_NOTHING = -(1 << 30)


class ColumnWriter:
    """`loose` has the ids of values that are held under two declared types, and `untyped` their kinds.

    With `count_references`, a value that only its holder refers to is known to be unshared without being
    looked up, as in CPython's marshal. The result is the same either way.
    """

    def __init__(self, count_references: bool, loose: set[int], untyped: Callable[[type], Codec]) -> None:
        self.count_references, self.loose, self.untyped = count_references, loose, untyped
        self.pools: dict[Composite, _Pool] = {}
        self.due: list[_Pool] = []
        self.tables: list[_Pool] = []
        self.depth = 0

    def write(self, root: DeclaredType, value: Any) -> Columnar:
        site = _Site(self, root, 0)
        site.add([value], _COUNT_NOTHING, 0)
        while self.due:
            self.due[-1].take_turn()
        column = site.finish(0)
        tables: list[Any] = [pool.layouts.finish(0) for pool in self.tables]  # The list grows meanwhile.
        shared = any(pool.shared for pool in self.pools.values())
        for pool in self.pools.values():
            pool.close()
        return Columnar(column, tables, not shared and self.depth <= SHALLOW)

    def held_under_two_kinds(self) -> set[int]:
        seen: dict[type, set[int]] = {}
        twice: set[int] = set()
        pools = [pool for codec, pool in self.pools.items() if codec.identity]
        classes = [pool.codec.cls for pool in pools]
        for cls, alike in group(pools, classes).items() if len(set(classes)) < len(classes) else ():
            for pool in alike if len(alike) > 1 else ():
                twice |= seen.setdefault(cls, set()) & pool.rows.keys()
                seen[cls].update(pool.rows)
        return twice

    def may_loop_through_a_converter(self) -> bool:
        converted = [pool for codec, pool in self.pools.items() if isinstance(codec, Converted)]
        return any(pool.shared and holds_objects(pool.codec) for pool in converted)

    def maybe_shared(self) -> dict[int, Any]:
        """The mutable values that something else may hold too, by id."""
        pools = [pool for codec, pool in self.pools.items() if codec.identity]
        return {id(value): value for pool in pools for value in pool.held}


def holds_objects(codec: Codec) -> bool:
    """Whether a game's converter may lead to objects that are reached in other ways too."""
    if codec.built_in:
        return False
    (stored,) = codec.held_types
    return bool(stored.allowed.bases) or not all(isinstance(r.codec, Leaf) for r in stored.members.values())


def _have_one_holder(values: list[Any], lists: int) -> bool:
    return lists >= 0 and countOf(map(getrefcount, values), _ONE_HOLDER + lists) == len(values)


class _Site:
    """All the values at one spot of the declared type, such as the `hp` of every Entity.

    Most sites hold scalars, which are only gathered. The first that do not fit one column set up the parting.
    """

    __slots__ = (
        "_classes",
        "_misses_left",
        "_partitioning",
        "_scalars",
        "_sorter",
        "declared",
        "inline",
        "is_content",
        "writer",
    )

    def __init__(self, writer: ColumnWriter, declared: DeclaredType, inline: int, is_content: bool = False) -> None:
        self.writer, self.declared, self.inline, self.is_content = writer, declared, inline, is_content
        self._classes: set[type] = set()
        self._scalars: list[Any] = []
        self._partitioning: Partitioning[Any] | None = None
        self._sorter: Sorter | None = None
        self._misses_left = _MISSES if inline < _MAX_INLINE and not writer.loose else 0

    @property
    def classes_sorted(self) -> int:
        """How many parts the next values are likely to be divided among."""
        return len(self._sorter.expected) if self._sorter and self._misses_left > 0 else 1

    def add(self, values: list[Any], lists: int, depth: int) -> None:
        """`lists` is how many more lists of ours hold the values, besides this one."""
        classes, cls = self._classes, type(values[0])
        known = len(classes)
        is_uniform = known < 2 and are_of_one_class(values)
        if is_uniform:
            classes.add(cls)
        elif self._partitioning is None:
            classes.update(map(type, values))
        if self._partitioning is None:
            if len(classes) == known or fit_one_column(self.declared, classes):
                self._scalars += values
                return
            self._partitioning = Partitioning(self._branch)
            if self._scalars:
                self._part(self._partitioning, self._scalars, lists, depth)
        if not is_uniform and self._add_unshared(self._partitioning, values, lists, depth):
            return
        if is_uniform and not self.writer.loose:
            self._partitioning.send_all(cls, len(values)).add(values, lists, depth)
        else:
            self._part(self._partitioning, values, lists, depth)

    def _add_unshared(self, partitioning: Partitioning[Any], values: list[Any], lists: int, depth: int) -> bool:
        """False, with nothing done, unless the values are regular records that nothing else holds."""
        if len(values) < _WORTH_SORTING or self._misses_left <= 0:
            return False
        is_unshared = _have_one_holder(values, lists)
        found = self._sorter.sort(values) if is_unshared and self._sorter else None
        if found is None:
            self._misses_left -= 1
            if is_unshared and (sorter := Sorter.like(values, self.declared)):
                self._sorter, found = sorter, sorter.sort(values)
        if found is None:
            return False
        partitioning.send_all(self._sorter, len(values)).add_sorted(*found, depth)
        return True

    def _part(self, partitioning: Partitioning[Any], values: list[Any], lists: int, depth: int) -> None:
        loose = self.writer.loose
        keys: Any = [(type(v),) if id(v) in loose else type(v) for v in values] if loose else list(map(type, values))
        for branch, members in partitioning.send_each(values, keys):
            branch.add(members, lists + 1, depth)

    def _branch(self, key: type | tuple[type] | Sorter) -> _Leaves | _Composites | _Unshared:
        if isinstance(key, Sorter):
            return _Unshared(self, key)
        cls = key[0] if isinstance(key, tuple) else key
        entry = self.declared.dispatch(cls)
        codec = entry.codec if cls is key else self.writer.untyped(cls)
        self._classes.add(cls)
        return _Composites(self, entry, codec) if isinstance(codec, Composite) else _Leaves(self.declared, cls)

    def finish(self, nesting: int) -> Column:
        partitioning, self._partitioning = self._partitioning, None  # It refers back to this site; see _Pool.close.
        if partitioning is not None:
            return partitioning.finish(nesting)
        return leaf_column(self.declared, self._classes, self._scalars)


class _Leaves:
    """The scalars of one class at a site that has others too."""

    def __init__(self, declared: DeclaredType, cls: type) -> None:
        self._declared, self._cls = declared, cls
        self._values: list[Any] = []

    def add(self, values: list[Any], lists: int, depth: int) -> None:
        self._values += values

    def finish(self, nesting: int) -> Column:
        return leaf_column(self._declared, {self._cls}, self._values)


class _Composites:
    """The values of one class at one site, which hold other values."""

    def __init__(self, site: _Site, entry: Dispatch, codec: Composite) -> None:
        self._entry, self._codec = entry, codec
        self._content: _Layouts | _References
        # A container that a converter returns is the converted value's own, even if the game holds it too.
        is_object = isinstance(codec, Converted) or (isinstance(codec, Record) and codec.native is None)
        owned = site.is_content and not is_object
        if owned or (not codec.identity and site.inline < _MAX_INLINE):
            self._content = _Layouts(site.writer, codec, site.inline + 1, counts=False)
        else:
            self._content = _References(site.writer, codec)

    def add(self, values: list[Any], lists: int, depth: int) -> None:
        if self._entry.contracts:
            enforce(self._entry.contracts, values)
        self._content.add(values, lists, depth)

    def finish(self, nesting: int) -> Column:
        return named(self._codec, self._entry.tag, self._content.finish(nesting))


class _Unshared:
    """Records of several classes that are met only once, and so need no pool."""

    def __init__(self, site: _Site, sorter: Sorter) -> None:
        self._expected, self._selectors = sorter.expected, bytearray()
        self._layouts = [
            _Layouts(site.writer, each.record, site.inline + 1, counts=True, repeats=each.repeats)
            for each in self._expected
        ]

    def add_sorted(self, numbers: bytearray, parts: list[Parts], depth: int) -> None:
        self._selectors += numbers
        for layouts, (block, held_types) in zip(self._layouts, parts, strict=True):
            if block.size:
                layouts.add_block(block, held_types, depth)

    def finish(self, nesting: int) -> Column:
        pairs = zip(self._expected, self._layouts, strict=True)
        parts = [named(each.record, each.tag, layouts.finish(nesting)) for each, layouts in pairs]
        return Mixed(self._selectors, parts)


class _Layouts:
    """The content of values of one kind: a block for each layout that they turn out to have."""

    def __init__(
        self,
        writer: ColumnWriter,
        codec: Composite,
        inline: int,
        counts: bool,
        repeats: Mapping[str, Repeats] | None = None,
    ) -> None:
        self._writer, self._codec, self._inline, self._repeats = writer, codec, inline, repeats
        self._lists = 0 if counts else _COUNT_NOTHING
        self._partitioning: Partitioning[_Rows] = Partitioning(lambda key: _Rows(*key[:3]))

    def add(self, values: list[Any], lists: int, depth: int) -> None:
        codec = self._codec
        parts = codec.split(values)
        if parts is None:
            self._add_uneven(values, depth)
        else:
            self.add_block(*parts, depth)
        if isinstance(codec, Record) and codec.check is not None:
            for value in values:
                codec.check(value)

    def add_block(self, block: Block, held_types: Sequence[DeclaredType], depth: int) -> None:
        self._fill(
            self._partitioning.send_all((block.form, block.keys, block.marks, 0), block.size), block, held_types, depth
        )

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
        self._writer.depth = max(self._writer.depth, depth + 1)
        if not rows.size:
            is_content = isinstance(self._codec, Converted)
            rows.sites = [
                Members(declared, declared.only_enum)
                if declared.only_enum
                else _Site(self._writer, declared, self._inline, is_content)
                for declared in held_types
            ]
            for key, repeats in self._repeats.items() if self._repeats else ():
                rows.sites[block.keys.index(key)] = repeats
        rows.size += block.size
        rows.lengths += block.lengths
        for site, column in zip(rows.sites, block.columns, strict=True):
            if len(column) > 2 * _CHUNK:  # A sorted share is about a chunk, and not worth cutting.
                stop = 0
                while (start := stop) < len(column):
                    stop += _CHUNK * (site.classes_sorted if isinstance(site, _Site) else 1)
                    site.add(column[start:stop], self._lists + 1, depth + 1)
            elif column:
                site.add(column, self._lists, depth + 1)

    def finish(self, nesting: int) -> Column:
        return self._partitioning.finish(nesting)


class _Rows:
    def __init__(self, form: Form, keys: tuple[str, ...], marks: Marks) -> None:
        self._form, self._keys, self._marks = form, keys, marks
        self.size = 0
        self.sites: list[_Site | Members | Repeats] = []
        self.lengths: list[int] = []

    def finish(self, nesting: int) -> Column:
        columns = [site.finish(nesting + 1) for site in self.sites]
        return Block(self._form, self.size, columns, self._keys, self._marks, self.lengths)


class _Pool:
    """Every value of one kind, once each. `rows` has the row of each that might be met again, and `held` those."""

    def __init__(self, writer: ColumnWriter, codec: Composite) -> None:
        self._writer, self.codec = writer, codec
        counts = writer.count_references and codec.identity and not isinstance(codec, Converted)
        self.layouts = _Layouts(writer, codec, 0, counts)
        self.rows: dict[int, int] = {}
        self.held: list[Any] = []
        self.shared = False
        self.referrers = 0
        self.number: int | None = None
        self._waiting: deque[list[Any]] = deque()
        self._size = self._depth = 0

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

    def close(self) -> None:
        """Leave no cycle. It would keep the game's objects until a collection, which many games turn off."""
        del self.layouts, self._writer


class _References:
    def __init__(self, writer: ColumnWriter, codec: Composite) -> None:
        if codec not in writer.pools:
            writer.pools[codec] = _Pool(writer, codec)
        self._writer, self._pool = writer, writer.pools[codec]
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
        if pool.number is None:
            pool.number = len(self._writer.tables)
            self._writer.tables.append(pool)
        return Refs(pool.number, spans[0] if len(spans) == 1 else list(chain.from_iterable(spans)))
