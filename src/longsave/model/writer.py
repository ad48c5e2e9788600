"""Objects to columns, many at a time. It keeps no paths: when it fails, the walker finds out where.

Values with identity go into a pool for their kind, which becomes a table, and are split when the pool's
turn comes. So nothing recurses with the depth of the data.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import chain, repeat
from sys import getrefcount
from typing import Any, Generic, Protocol, TypeVar

from longsave.data.columns import Block, Column, Columnar, Mixed, Named, Refs, Scalars, Tag, group
from longsave.model.contracts import enforce
from longsave.model.converters import Converted
from longsave.model.kinds import Composite, Kind, Leaf
from longsave.model.place import Place, Route
from longsave.model.records import Record
from longsave.model.scalars import Float

_CHUNK = 2048  # Few enough values for every pass over them to find them in the processor's cache.
_MAX_INLINE = 8
_MAX_TABLE_NESTING = 16
_SHALLOW = 16

# What getrefcount gives for a value that has one holder and is in one list of ours.
_ONE_HOLDER = max(map(getrefcount, [[]])) + 1
_COUNT_NOTHING = -(1 << 30)


class _Part(Protocol):
    def finish(self, nesting: int) -> Column: ...


P = TypeVar("P", bound=_Part)


class _Choice(Generic[P]):
    """Rows that go to different parts, remembering which went where."""

    def __init__(self) -> None:
        self.parts: dict[Any, P] = {}
        self._numbers: dict[Any, int] = {}
        self._selectors: list[int] = []
        self._size = 0

    def note(self, keys: Iterable[Hashable], count: int) -> None:
        """Record the next `count` rows. Their parts exist by now."""
        if len(self.parts) > 1:
            if len(self._numbers) != len(self.parts):
                self._numbers = {key: number for number, key in enumerate(self.parts)}
                self._selectors += repeat(0, self._size - len(self._selectors))
            self._selectors += map(self._numbers.__getitem__, keys)
        self._size += count

    def finish(self, nesting: int) -> Column:
        parts = [part.finish(nesting) for part in self.parts.values()]
        return Mixed(self._selectors, parts) if len(parts) > 1 else parts[0] if parts else Scalars([])


class Writer:
    """`loose` has the ids of values that are held under two declared types, and `untyped` their kinds.

    With `count_references`, a value that only its holder refers to is known to be unshared without being
    looked up, as in CPython's marshal. The result is the same either way.
    """

    def __init__(self, count_references: bool, loose: set[int], untyped: Callable[[type], Kind]) -> None:
        self.count_references, self.loose, self.untyped = count_references, loose, untyped
        self.pools: dict[Composite, _Pool] = {}
        self.due: list[_Pool] = []
        self.tables: list[_Pool] = []
        self.depth = 0

    def write(self, root: Place, value: Any) -> Columnar:
        site = _Site(self, root, 0)
        site.add([value], _COUNT_NOTHING, 0)
        while self.due:
            self.due[-1].take_turn()
        column = site.finish(0)
        tables: list[Any] = [pool.layouts.finish(0) for pool in self.tables]  # The list grows meanwhile.
        shared = any(pool.shared for pool in self.pools.values())
        return Columnar(column, tables, not shared and self.depth <= _SHALLOW)

    def held_under_two_kinds(self) -> set[int]:
        seen: dict[type, set[int]] = {}
        twice: set[int] = set()
        pools = [pool for kind, pool in self.pools.items() if kind.identity]
        for cls, alike in group(pools, [pool.kind.cls for pool in pools]).items():
            for pool in alike if len(alike) > 1 else ():
                twice |= seen.setdefault(cls, set()) & pool.rows.keys()
                seen[cls].update(pool.rows)
        return twice

    def may_loop_through_a_converter(self) -> bool:
        converted = [pool for kind, pool in self.pools.items() if isinstance(kind, Converted)]
        return any(pool.shared and holds_objects(pool.kind) for pool in converted)

    def maybe_shared(self) -> dict[int, Any]:
        """The mutable values that something else may hold too, by id."""
        pools = [pool for kind, pool in self.pools.items() if kind.identity]
        return {key: pool.values[row] for pool in pools for key, row in pool.rows.items()}


def holds_objects(kind: Kind) -> bool:
    """Whether a game's converter may lead to objects that are reached in other ways too."""
    if kind.built_in:
        return False
    (stored,) = kind.places
    return bool(stored.declared.families) or not all(isinstance(r.kind, Leaf) for r in stored.members.values())


class _Site:
    """All the values at one spot of the declared type, such as the `hp` of every Entity."""

    def __init__(self, writer: Writer, place: Place, inline: int, is_content: bool = False) -> None:
        self.writer, self.place, self.inline, self.is_content = writer, place, inline, is_content
        self._choice: _Choice[_Branch] = _Choice()

    def add(self, values: list[Any], lists: int, depth: int) -> None:
        """`lists` is how many more lists of ours hold the values, besides this one."""
        keys: Iterable[Any]
        if self.writer.loose:
            keys = [(type(value),) if id(value) in self.writer.loose else type(value) for value in values]
            groups, lists = group(values, keys), lists + 1
        elif len(classes := set(map(type, values))) == 1:
            cls = classes.pop()
            groups, keys = {cls: values}, repeat(cls, len(values))
        else:
            keys = list(map(type, values))
            groups, lists = group(values, keys), lists + 1
        branches = self._choice.parts
        for key, members in groups.items():
            if key not in branches:
                branches[key] = self._branch(key)
            branches[key].add(members, lists, depth)
        self._choice.note(keys, len(values))

    def _branch(self, key: type | tuple[type]) -> _Branch:
        route = self.place.route(key[0] if isinstance(key, tuple) else key)
        return _Branch(self, route, self.writer.untyped(key[0]) if isinstance(key, tuple) else route.kind)

    def finish(self, nesting: int) -> Column:
        return self._choice.finish(nesting)


class _Branch:
    """The values of one class at one site."""

    def __init__(self, site: _Site, route: Route, kind: Kind) -> None:
        self._route, self._kind = route, kind
        self._content: _Leaves | _Floats | _Layouts | _References
        if isinstance(kind, Float):
            self._content = _Floats(kind, site.place.infinity_tag)
        elif isinstance(kind, Leaf):
            self._content = _Leaves(kind.dump, kind.stores)
        else:
            assert isinstance(kind, Composite)
            # What a converter returns is the converted value's own, even if the game holds it too.
            owned = site.is_content and not isinstance(kind, Converted)
            if owned or (not kind.identity and site.inline < _MAX_INLINE):
                self._content = _Layouts(site.writer, kind, site.inline + 1, counts=False)
            else:
                self._content = _References(site.writer, kind)

    def add(self, values: list[Any], lists: int, depth: int) -> None:
        route = self._route
        if route.coerce is not None:
            values = list(map(route.coerce, values))
        if route.contracts:
            enforce(route.contracts, values)
        self._content.add(values, lists, depth)

    def finish(self, nesting: int) -> Column:
        column, kind, tag = self._content.finish(nesting), self._kind, self._route.tag
        # A hidden name is stored only where it tells a reader that has no schema what to make.
        if tag is Tag.HIDDEN and (kind.native is not None or not kind.built_in or not kind.writes):
            return column
        return Named(kind.name, tag, column)


class _Leaves:
    def __init__(self, dump: Callable[[list[Any]], list[Any]], stores: type, tag: Tag | None = None) -> None:
        self._dump, self._column, self._tag = dump, Scalars([], stores), tag

    def add(self, values: list[Any], lists: int, depth: int) -> None:
        self._column.values += self._dump(values)

    def finish(self, nesting: int) -> Column:
        return self._column if self._tag is None else Named("float", self._tag, self._column)


class _Floats:
    def __init__(self, kind: Float, infinity_tag: Tag) -> None:
        self._makers = {
            True: lambda: _Leaves(list, float),
            False: lambda: _Leaves(kind.spelled, str, infinity_tag),
        }
        self._choice: _Choice[_Leaves] = _Choice()

    def add(self, values: list[Any], lists: int, depth: int) -> None:
        keys: Iterable[bool]
        if math.isfinite(sum(values)):
            groups, keys = {True: values}, repeat(True, len(values))
        else:
            keys = list(map(math.isfinite, values))
            groups = group(values, keys)
        for finite, members in groups.items():
            if finite not in self._choice.parts:
                self._choice.parts[finite] = self._makers[finite]()
            self._choice.parts[finite].add(members, lists, depth)
        self._choice.note(keys, len(values))

    def finish(self, nesting: int) -> Column:
        return self._choice.finish(nesting)


class _Layouts:
    """The content of values of one kind: a block for each layout that they turn out to have."""

    def __init__(self, writer: Writer, kind: Composite, inline: int, counts: bool) -> None:
        self._writer, self._kind, self._inline = writer, kind, inline
        self._lists = 0 if counts else _COUNT_NOTHING
        self._choice: _Choice[_Rows] = _Choice()

    def add(self, values: list[Any], lists: int, depth: int) -> None:
        kind, writer = self._kind, self._writer
        writer.depth = max(writer.depth, depth + 1)
        parts = kind.split(values)
        if parts is not None:
            self._choice.note(repeat(self._add_block(*parts, depth), len(values)), len(values))
        else:
            self._add_uneven(values, depth)
        if isinstance(kind, Record) and kind.check is not None:
            for value in values:
                kind.check(value)

    def _add_uneven(self, values: list[Any], depth: int) -> None:
        layouts = list(map(self._kind.layout_of, values))
        keys: dict[Hashable, Hashable] = {}
        taken: Counter[Hashable] = Counter()
        for layout, members in group(values, layouts).items():
            parts = self._kind.split(members)
            assert parts is not None
            keys[layout] = self._add_block(*parts, depth, taken)
        self._choice.note(map(keys.__getitem__, layouts), len(values))

    def _add_block(
        self, block: Block, places: Sequence[Place], depth: int, taken: Counter[Hashable] | None = None
    ) -> Hashable:
        key: Hashable = (block.form, block.keys, block.marks)
        if taken is not None:  # Groups that differ only in what is not saved would lose their order in one block.
            taken[key] += 1
            key = key if taken[key] == 1 else (key, taken[key])
        rows = self._choice.parts.get(key)
        if rows is None:
            is_content = isinstance(self._kind, Converted)
            sites = [_Site(self._writer, place, self._inline, is_content) for place in places]
            rows = self._choice.parts[key] = _Rows(block, sites)
        rows.size += block.size
        rows.lengths += block.lengths
        for site, column in zip(rows.sites, block.columns, strict=True):
            site.add(column, self._lists, depth + 1)
        return key

    def finish(self, nesting: int) -> Column:
        return self._choice.finish(nesting)


class _Rows:
    def __init__(self, first: Block, sites: list[_Site]) -> None:
        self._form, self._keys, self._marks = first.form, first.keys, first.marks
        self.sites, self.size = sites, 0
        self.lengths: list[int] = []

    def finish(self, nesting: int) -> Column:
        columns = [site.finish(nesting + 1) for site in self.sites]
        return Block(self._form, self.size, columns, self._keys, self._marks, self.lengths)


class _Pool:
    """Every value of one kind, once each. `rows` has the row of each that might be met again."""

    def __init__(self, writer: Writer, kind: Composite) -> None:
        self._writer, self.kind = writer, kind
        counts = writer.count_references and kind.identity and not isinstance(kind, Converted)
        self.layouts = _Layouts(writer, kind, 0, counts)
        self.values: list[Any] = []
        self.rows: dict[int, int] = {}
        self.shared = False
        self.referrers = 0
        self.number: int | None = None
        self._done = self._depth = 0

    def enter(self, values: list[Any], lists: int, depth: int) -> Sequence[int]:
        start = len(self.values)
        numbers: Sequence[int] = range(start, start + len(values))
        if lists < 0 or max(map(getrefcount, values)) > _ONE_HOLDER + lists:
            rows, before = self.rows, len(self.rows)
            next_row = map((start - before).__add__, map(len, repeat(rows)))
            found = list(map(rows.setdefault, map(id, values), next_row))
            gained = len(rows) - before
            if gained < len(values):
                self.shared, numbers = True, found
                by_row = dict(zip(found, values, strict=True)) if gained else {}
                values = list(map(by_row.__getitem__, range(start, start + gained)))
        if values:
            if self._done == start:
                self._writer.due.append(self)
            self.values += values
            self._depth = max(self._depth, depth)
        return numbers

    def take_turn(self) -> None:
        chunk = self.values[self._done : self._done + _CHUNK]
        self._done += len(chunk)
        if self._done == len(self.values):
            self._writer.due.pop()
        self.layouts.add(chunk, 0, self._depth)


class _References:
    def __init__(self, writer: Writer, kind: Composite) -> None:
        if kind not in writer.pools:
            writer.pools[kind] = _Pool(writer, kind)
        self._writer, self._pool = writer, writer.pools[kind]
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
