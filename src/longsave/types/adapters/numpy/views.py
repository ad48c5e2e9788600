"""Finding the arrays of one save that have memory in common.

Each array is noted as it is written. If some turn out to overlap, the save starts again and writes those as views of
one base. That is the array which contains the others, or else a block that is made for the purpose.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from longsave.errors import Code
from longsave.types.base import Invalid
from longsave.types.context import Restart, current


class View(NamedTuple):
    base: Any
    offset: int


class _Span(NamedTuple):
    """Addresses: of an array's lowest byte, of the byte after its highest, and of its first item."""

    low: int
    high: int
    start: int
    array: Any


_UNDECIDED = View(None, 0)
_UNSAVABLE = View(None, -1)


def extent(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> tuple[int, int]:
    """How far the bytes of an array that is not empty reach, before and after the start of its first item."""
    reaches = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    return sum(reach for reach in reaches if reach < 0), sum(reach for reach in reaches if reach > 0) + itemsize


def unit_of(array: Any) -> int:
    """The bytes in one step of a stored offset or stride. The size of a pointer differs between systems."""
    return int(array.itemsize) if array.dtype.hasobject else 1


def _owner_of(array: Any) -> Any:
    ndarray = sys.modules["numpy"].ndarray
    while True:
        # What `as_strided` makes has a stand-in as its base, and that has the array.
        base = array.base if isinstance(array.base, ndarray) else getattr(array.base, "base", None)
        if not isinstance(base, ndarray):
            return array
        array = base


def memory() -> Memory:
    return current().once(Memory, Memory)


class Memory:
    def __init__(self) -> None:
        self._arrays: dict[int, Any] = {}  # Kept, so that their addresses stay theirs.
        self._views: dict[int, View] = {}
        self._copied: Counter[int] = Counter()
        self._has_views = self._has_news = False
        self._is_reviewed = current().review_after_gathering(self._review)

    def note_loaded(self, view: Any, place: View) -> None:
        """So that checking a loaded state copies no view."""
        self._arrays[id(view)], self._views[id(view)] = view, place

    def place_of(self, array: Any) -> View | None:
        """None for an array that is stored on its own."""
        owner = _owner_of(array)
        current().behind[id(owner)] = owner
        if id(array) not in self._arrays and array.nbytes and self._is_reviewed:
            self._arrays[id(array)], self._has_news = array, True
            self._has_views |= array.base is not None
            self._copied[id(owner)] += array.nbytes
            if self._copied[id(owner)] > 2 * owner.nbytes:  # Some must overlap, so copying more would be a waste.
                self._views[id(array)] = _UNDECIDED
        view = self._views.get(id(array))
        if view is _UNSAVABLE:
            problem = f"this array shares memory with another, which cannot be saved for the dtype {owner.dtype}."
            raise Invalid(problem, "Copy one of them.", Code.UNSAVABLE)
        if view is _UNDECIDED and array.dtype.hasobject:  # Its items may lead to more arrays.
            return None
        return view

    def _review(self) -> None:
        if not (self._has_views and self._has_news):
            return
        before, self._views, self._has_news = self._views, {}, False
        for spans in _neighbours(self._arrays.values()):
            if _any_overlap(spans):
                self._views |= _share(spans, before)
        if before.keys() != self._views.keys() or any(
            view.base is not before[key].base or view.offset != before[key].offset or before[key] is _UNDECIDED
            for key, view in self._views.items()
        ):
            raise Restart


def _neighbours(arrays: Any) -> Iterator[list[_Span]]:
    """The groups of two or more whose addresses run into each other."""
    spans = []
    for array in arrays:
        start = array.__array_interface__["data"][0]
        low, high = extent(array.shape, array.strides, array.itemsize)
        spans.append(_Span(start + low, start + high, start, array))
    groups: list[list[_Span]] = []
    end = -1
    for span in sorted(spans, key=lambda span: span.low):
        if span.low >= end:
            groups.append([])
        groups[-1].append(span)
        end = max(end, span.high)
    return (group for group in groups if len(group) > 1)


def _bounds(spans: list[_Span]) -> tuple[int, int]:
    return spans[0].low, max(span.high for span in spans)


def _any_overlap(spans: list[_Span]) -> bool:
    """Two columns of a grid, or two fields of a structure, lie among each other and have no byte in common."""
    numpy, (low, high) = sys.modules["numpy"], _bounds(spans)
    if any(span.array.flags.forc and (span.low, span.high) == (low, high) for span in spans):
        return True
    taken = numpy.zeros(high - low, bool)
    for _, _, start, array in spans:
        own = numpy.ndarray((*array.shape, array.itemsize), bool, taken, start - low, (*array.strides, 1))
        if own.any():
            return True
        own[...] = True
    return False


def _share(spans: list[_Span], before: dict[int, View]) -> dict[int, View]:
    arrays, (low, high) = [span.array for span in spans], _bounds(spans)
    if any(array.dtype.hasobject for array in arrays) and not all(array.dtype.kind == "O" for array in arrays):
        return dict.fromkeys(map(id, arrays), _UNSAVABLE)
    must_be_writeable = any(array.flags.writeable for array in arrays)
    whole = [span.array for span in spans if span.array.flags.forc and (span.low, span.high) == (low, high)]
    usable = [array for array in whole if array.flags.writeable or not must_be_writeable]
    earlier = {id(view.base): view.base for view in (before.get(id(array), _UNDECIDED) for array in arrays)}
    if usable:
        base = min(usable, key=lambda array: array.base is not None)
    elif len(earlier) == 1 and id(None) not in earlier:
        (base,) = earlier.values()
    else:
        base = _block(spans)
    unit = unit_of(base)
    return {id(span.array): View(base, (span.start - low) // unit) for span in spans if span.array is not base}


def _block(spans: list[_Span]) -> Any:
    """A copy of the memory that the arrays have. What lies between them is no part of the save, and is left empty."""
    numpy, (low, high) = sys.modules["numpy"], _bounds(spans)
    unit = unit_of(spans[0].array)
    block = numpy.empty((high - low) // unit, object) if unit > 1 else numpy.zeros(high - low, numpy.uint8)
    for _, _, start, array in spans:
        if unit > 1:
            numpy.lib.stride_tricks.as_strided(block[(start - low) // unit :], array.shape, array.strides)[...] = array
        else:
            raw = array.view(f"V{array.itemsize}")
            numpy.ndarray(array.shape, raw.dtype, block, start - low, array.strides)[...] = raw
    return block
