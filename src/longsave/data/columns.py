"""Data as columns: many values of one kind side by side, so that loops over them run inside C.

A column stands for a sequence of plain values, its rows. `expand` gives those values.
"""

from __future__ import annotations

import builtins
import enum
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence, Set
from itertools import accumulate, compress, groupby, pairwise
from operator import attrgetter, itemgetter
from typing import Any, TypeAlias, TypeVar

from msgspec import Struct

from longsave.data.outline import Values

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

FITS_A_BYTE = 256
_SHORT = 8
_FEW_PARTS = 8  # With more, a quick pass for each costs more than one slower pass for all.
_MASKS = [bytes(number == wanted for number in range(256)) for wanted in range(_FEW_PARTS)]

Marks: TypeAlias = tuple[tuple[str, Any], ...]
"""`$` keys that every row of a block has, with their values. A tuple stands for a list of names."""


class Form(enum.IntEnum):
    """How a block's columns make up its rows."""

    OBJECT = 0  # One column for each key.
    ROW = 1  # One column for each position in a list.
    LIST = 2  # One column of all the items, cut up by `lengths`.
    MAP = 3  # Like LIST, with a column of keys, which are text in plain data, and one of values.
    PAIRS = 4  # Like MAP, for keys of any kind.
    SAME = 5  # One column: what a converter made of each row.


class Tag(enum.IntEnum):
    """How a kind's name shows in plain data."""

    HIDDEN = 0
    INLINE = 1  # {"$type": name, ...fields}
    WRAPPED = 2  # {"$type": name, "$value": ...}


class Scalars(Struct, eq=False):
    """Plain scalars, or bytes. `type` is that of every value, or None if they may differ. Then `types`,
    if it is known, has them all.

    With `codes`, the values are a table, and each row is the one that its code picks.
    """

    values: list[Any]
    type: type | None = None
    codes: Sequence[int] | None = None
    types: Set[builtins.type] | None = None

    @classmethod
    def of(cls, values: list[Any], types: Set[builtins.type]) -> Scalars:
        return cls(values, next(iter(types)) if len(types) == 1 else None, None, types)

    @property
    def size(self) -> int:
        return len(self.values if self.codes is None else self.codes)

    def rows(self) -> list[Any]:
        return self.values if self.codes is None else pick(self.values, self.codes)


class Block(Struct, eq=False):
    """Lists or dicts that have one layout. Inside `codec`, the columns may be bare lists instead."""

    form: Form
    size: int
    columns: Sequence[Any]
    keys: tuple[str, ...] = ()
    marks: Marks = ()
    lengths: Sequence[int] = ()


class Mixed(Struct, eq=False):
    """Each row is the next unused row of the part that its selector names."""

    selectors: Sequence[int]
    parts: Sequence[Column]


class Named(Struct, eq=False):
    name: str
    tag: Tag
    inner: Column


class Refs(Struct, eq=False):
    """Rows of a table. Sharing, cycles and unbounded depth all go through these."""

    table: int
    rows: Sequence[int]


Column: TypeAlias = Scalars | Block | Mixed | Named | Refs


class Columnar(Struct, eq=False):
    """One value: a root column of one row, and tables, each a block or a mix of blocks.

    `shallow_tree` promises that nothing is shared or deeply nested, which saves a format from looking.
    """

    root: Column
    tables: Sequence[Block | Mixed] = ()
    shallow_tree: bool = False
    repeats_text: bool = False
    """Whether long text occurs so often that it is worth storing once."""


class Cells(Struct, eq=False):
    """In a draft, scalars that are still one attribute of each of a parser's rows. The attribute's name is ours."""

    rows: list[Any]
    attribute: str
    outline: Values
    among: list[Any]
    """All the rows that were parsed with these. It frees them in the order they were made, which is quickest."""


class Pieces(Struct, eq=False):
    """In a draft, the rows of each of these columns in turn."""

    columns: list[Column]


DraftColumn: TypeAlias = Column | Pieces | list[Any]


class Picked(Struct, eq=False):
    """A column that is looked up as it is used: each key, or its `attribute`, or what `table` has under that."""

    keys: Sequence[Any]
    attribute: str = ""
    table: Sequence[Any] | Mapping[Any, Any] | None = None

    def __iter__(self) -> Iterator[Any]:
        keys = map(attrgetter(self.attribute), self.keys) if self.attribute else iter(self.keys)
        return keys if self.table is None else map(self.table.__getitem__, keys)


def consume(steps: Iterable[object]) -> None:
    deque(steps, maxlen=0)


def joined(rows: Iterable[Iterable[T]]) -> list[T]:
    items: list[T] = []
    consume(map(items.extend, rows))
    return items


def cut(items: list[T], lengths: Sequence[int]) -> list[list[T]]:
    if len(lengths) == 1:
        return [items[:]]
    if items and lengths[0] < _SHORT and lengths.count(lengths[0]) == len(lengths):  # Twice as fast as slicing.
        return list(map(list, zip(*[iter(items)] * lengths[0], strict=True)))
    return [items[start:stop] for start, stop in pairwise(accumulate(lengths, initial=0))]


def pick(rows: list[T], numbers: Sequence[int]) -> list[T]:
    if isinstance(numbers, range):
        return rows[numbers.start : numbers.stop]
    return list(looked_up(rows, numbers))


def looked_up(table: Sequence[T] | Mapping[Any, T], keys: Sequence[Any]) -> Sequence[T]:
    """`table[key]` for each key. One itemgetter for them all is quicker than any loop."""
    return itemgetter(*keys)(table) if len(keys) > 1 else [table[key] for key in keys]


def are_of_one_class(values: Iterable[object]) -> bool:
    runs = groupby(values, type)
    next(runs, None)
    return next(runs, None) is None


def group(values: Iterable[T], keys: list[K]) -> dict[K, list[T]]:
    """The values under each key, keys in order of first appearance."""
    groups: dict[K, list[T]] = {key: [] for key in dict.fromkeys(keys)}
    consume(map(list.append, map(groups.__getitem__, keys), values))
    return groups


def parted(values: list[T], numbers: Sequence[int], count: int) -> list[list[T]]:
    """The values for each of `count` parts, in new lists. `numbers` says where each goes."""
    if count <= _FEW_PARTS and isinstance(numbers, bytes | bytearray):
        return [list(compress(values, numbers.translate(_MASKS[n]))) if n in numbers else [] for n in range(count)]
    parts: list[list[T]] = [[] for _ in range(count)]
    consume(map(list.append, looked_up(parts, numbers), values))
    return parts


def merge(numbers: Iterable[int], parts: Iterable[Iterable[T]]) -> list[T]:
    """The reverse of `parted`."""
    sources = list(map(iter, parts))
    return [next(sources[number]) for number in numbers]


def row_count(column: Column) -> int:
    if isinstance(column, Named):
        return row_count(column.inner)
    if isinstance(column, Mixed):
        return len(column.selectors)
    return len(column.rows) if isinstance(column, Refs) else column.size


def descend(*columns: Column) -> Iterator[Column]:
    """The columns and all that lie inside them, not following references."""
    waiting = list(columns)
    while waiting:
        column = waiting.pop()
        yield column
        if isinstance(column, Block):
            waiting += column.columns
        elif isinstance(column, Mixed):
            waiting += column.parts
        elif isinstance(column, Named):
            waiting.append(column.inner)
