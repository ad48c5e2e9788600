"""The column for scalars, which the writer gathers as they are and turns into data at the end."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from itertools import count
from types import NoneType
from typing import Any

from longsave.data.columns import FITS_A_BYTE, Column, Mixed, Named, Scalars, Tag
from longsave.types.base import Codec, Invalid, Leaf
from longsave.types.contracts import enforce
from longsave.types.declared import DeclaredType
from longsave.types.kinds.enums import EnumCodec
from longsave.types.kinds.scalars import Float

NO_CODE = -1
"""For a value that does not belong. A bytearray refuses it with ValueError."""

_WORTH_CODING = 8  # Rows for each different value.


def fit_one_column(declared: DeclaredType, classes: set[type]) -> bool:
    """Besides one class of scalars, `int | None` and the like do: parting them would double their cost."""
    return classes <= declared.verbatim or (len(classes) == 1 and isinstance(declared.dispatch(*classes).codec, Leaf))


def leaf_column(declared: DeclaredType, classes: set[type], values: list[Any]) -> Column:
    if classes <= declared.verbatim:
        return Scalars.of(values, classes)
    entry = declared.dispatch(*classes)
    codec = entry.codec
    assert isinstance(codec, Leaf)
    if entry.coerce is not None:
        values = list(map(entry.coerce, values))
    if entry.contracts:
        enforce(entry.contracts, values)
    if type(codec) is Float:
        return Scalars(values, float) if math.isfinite(sum(values)) else _with_infinities(codec, declared, values)
    return named(codec, entry.tag, Scalars(codec.dump(values), codec.stores))


def code_of_none(declared: DeclaredType) -> int:
    """A member's code is its `_sort_order_`. None, where it is allowed, has the next."""
    assert declared.only_enum and declared.only_enum.numbered
    return len(declared.only_enum.numbered) if NoneType in declared.verbatim else NO_CODE


class Members:
    """The values at a place that has an `only_enum`, checked and numbered in one pass."""

    __slots__ = ("_codec", "_codes", "_declared")

    def __init__(self, declared: DeclaredType, codec: EnumCodec) -> None:
        self._declared, self._codec, self._codes = declared, codec, bytearray()

    def add(self, values: list[Any] | bytearray, lists: int, depth: int) -> None:
        """A bytearray has the codes already."""
        if isinstance(values, list):
            cls: Any = self._codec.cls
            none = code_of_none(self._declared)
            try:
                values = bytearray(
                    [v._sort_order_ if type(v) is cls else none if v is None else NO_CODE for v in values]
                )
            except (ValueError, AttributeError):
                raise Invalid(f"expected {self._declared}.") from None
        self._codes += values

    def finish(self, nesting: int) -> Column:
        # Only the names in use are stored, so that a game may drop the others.
        codes, table = self._codes, [*(self._codec.numbered or ()), None]
        used = bytes(number for number in range(len(table)) if number in codes)
        names = [table[number] for number in used]
        cls = str if None not in names else None if len(names) > 1 else NoneType
        return Scalars(names, cls, codes.translate(bytes.maketrans(used, bytes(range(len(used))))))


class Repeats:
    """A `str | None` or an `int | None` with few different values. The sorter checks them and looks up their codes."""

    def __init__(self, cls: type) -> None:
        self.cls = cls
        self.numbers: dict[Any, int] = defaultdict(count(1).__next__, {None: 0})
        self._codes: bytearray | list[int] = bytearray()

    @classmethod
    def like(cls, sample: Iterable[Any], declared: DeclaredType) -> Repeats | None:
        if declared.verbatim not in ({str, NoneType}, {int, NoneType}):
            return None
        values = list(sample)
        if not set(map(type, values)) <= declared.verbatim or len(set(values)) * _WORTH_CODING > len(values):
            return None
        return cls(*declared.verbatim - {NoneType})

    def add(self, codes: list[int], lists: int, depth: int) -> None:
        if len(self.numbers) > FITS_A_BYTE and isinstance(self._codes, bytearray):
            self._codes = list(self._codes)
        self._codes.extend(bytearray(codes) if isinstance(self._codes, bytearray) else codes)

    def finish(self, nesting: int) -> Column:
        values = list(self.numbers)
        if 0 in self._codes or not self._codes:
            return Scalars(values, None, self._codes, {self.cls, NoneType})
        # An unused None would look like a misfit once the game makes the field required.
        return Scalars([values[1], *values[1:]], self.cls, self._codes)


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
