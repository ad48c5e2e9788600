"""The column for scalars, which the writer gathers as they are and turns into data at the end."""

from __future__ import annotations

import math
from collections import Counter
from operator import length_hint
from types import NoneType
from typing import Any

from longsave.data.columns import Column, Mixed, Named, Scalars, Tag, looked_up
from longsave.data.unfolding import LONG_TEXT
from longsave.errors import Code
from longsave.types.base import Codec, Invalid, Leaf
from longsave.types.context import current
from longsave.types.contracts import enforce
from longsave.types.declared import DeclaredType, Dispatch
from longsave.types.kinds.enums import EnumCodec
from longsave.types.kinds.scalars import Float

_NO_CODE = -1
"""For a value that does not belong. A bytearray refuses it with ValueError."""

_WORTH_SHARING = 1 << 15


def fit_one_column(declared: DeclaredType, classes: set[type]) -> bool:
    """Besides one class of scalars, `int | None` and the like do: separating them would double their cost."""
    return classes <= declared.verbatim or (len(classes) == 1 and isinstance(declared.dispatch(*classes).codec, Leaf))


def leaf_column(declared: DeclaredType, entry: Dispatch, values: list[Any], long_text: LongText) -> Column:
    codec = entry.codec
    assert isinstance(codec, Leaf)
    if entry.coerce is not None:
        values = list(map(entry.coerce, values))
    if entry.contracts:
        enforce(entry.contracts, values)
    if type(codec) is Float:
        return Scalars(values, float) if math.isfinite(sum(values)) else _with_infinities(codec, declared, values)
    if codec.format > 1:
        current().require_format_2()
    data = codec.dump(values)
    classes = set(map(type, data)) if codec.stores is object else {codec.stores}
    return named(codec, entry.tag, long_text.column(data, classes))


class Members:
    """The values of a declared type that has an `only_enum`, checked and numbered in one pass."""

    __slots__ = ("_codec", "_codes", "_declared")

    def __init__(self, declared: DeclaredType, codec: EnumCodec) -> None:
        self._declared, self._codec, self._codes = declared, codec, bytearray()

    def add(self, values: list[Any], lists: int, depth: int) -> None:
        """A member's code is its `_sort_order_`. None, where it is allowed, has the next."""
        cls: Any = self._codec.cls
        none = len(self._codec.numbered or ()) if NoneType in self._declared.verbatim else _NO_CODE
        try:
            self._codes += bytearray(
                [v._sort_order_ if type(v) is cls else none if v is None else _NO_CODE for v in values]
            )
        except (ValueError, AttributeError):
            raise Invalid(f"expected {self._declared}.", code=Code.WRONG_TYPE) from None

    def finish(self, nesting: int) -> Column:
        # Only the names in use are stored, so that a game may drop the others.
        codes, table = self._codes, [*(self._codec.numbered or ()), None]
        used = bytes(number for number in range(len(table)) if number in codes)
        names = [table[number] for number in used]
        cls = str if None not in names else None if len(names) > 1 else NoneType
        return Scalars(names, cls, codes.translate(bytes.maketrans(used, bytes(range(len(used))))))


class LongText:
    """Finds long text and bytes that occur again and again, so that they can be stored once."""

    def __init__(self) -> None:
        self._seen: set[Any] = set()
        self._repeated = 0

    @property
    def is_worth_sharing(self) -> bool:
        return self._repeated > _WORTH_SHARING

    def column(self, values: list[Any], classes: set[type]) -> Scalars:
        column = Scalars.of(values, classes)
        size_of: Any = len if column.type is not None else length_hint
        if classes.isdisjoint((str, bytes)) or max(map(size_of, values), default=0) < LONG_TEXT:
            return column
        long = Counter(value for value in values if length_hint(value) >= LONG_TEXT)
        repeated = sum(len(value) * (count - (value not in self._seen)) for value, count in long.items())
        self._seen.update(long)
        self._repeated += repeated
        if repeated > _WORTH_SHARING:
            keys = [value if type(value) in (str, bytes) else id(value) for value in values]
            table = dict(zip(keys, values, strict=True))
            codes = looked_up({key: number for number, key in enumerate(table)}, keys)
            return Scalars(list(table.values()), column.type, codes, classes)
        return column


def named(codec: Codec, tag: Tag, column: Column) -> Column:
    """A hidden name is stored only where it tells a reader that has no schema what to make."""
    if tag is Tag.HIDDEN and (codec.native is not None or not codec.built_in or not codec.writes):
        return column
    return Named(codec.name, tag, column)


def _with_infinities(codec: Float, declared: DeclaredType, values: list[float]) -> Column:
    finite = Scalars(list(filter(math.isfinite, values)), float)
    spelled = codec.spelled([value for value in values if not math.isfinite(value)])
    if not spelled:  # Only their sum overflowed.
        return finite
    others = Named(codec.name, declared.infinity_tag, Scalars(spelled, str))
    return Mixed([int(not math.isfinite(value)) for value in values], [finite, others]) if finite.values else others
