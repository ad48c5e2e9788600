"""Iterators that can be looked into. Python 3.14 no longer pickles those of itertools, so the collector is asked."""

from __future__ import annotations

import copy
import gc
import operator
from itertools import islice
from typing import Any

from longsave.errors import Code
from longsave.types.adapters.bounds import copying
from longsave.types.adapters.catalog import Known, converted
from longsave.types.base import Invalid

_LONGEST_CYCLE = 10_000_000
_RUN_THE_GAME = ("iterator", "callable_iterator")  # What `iter` makes of a `__getitem__` or of a function.


def _held_by(iterator: Any) -> list[Any]:
    held = gc.get_referents(iterator)
    return held[1:] if held and held[0] is type(iterator) else held  # From Python 3.12, its class comes first.


def _count_to_data(counter: Any) -> tuple[Any, ...]:
    held = _held_by(counter)
    # A small int that goes up by one is kept in C, where only the repr shows it.
    return tuple(held) if len(held) == 2 else (int(repr(counter).removeprefix("count(")[:-1]), 1)


def _repeat_to_data(repeater: Any) -> tuple[Any, int | None]:
    times = operator.length_hint(repeater, -1)
    return _held_by(repeater)[0], None if times < 0 else times


def _cycle_to_data(cycle: Any) -> tuple[Any, ...]:
    """One round, from the item that comes next."""
    held = _held_by(cycle)
    seen = next(each for each in held if type(each) is list)
    source = next((each for each in held if each is not seen), None)
    if source is None:
        return tuple(islice(cycle, len(seen)))  # A whole round leaves it where it was.
    cls = type(source)
    is_plain = cls.__module__ in ("builtins", "collections", "_collections", "array")
    if not is_plain or not cls.__name__.endswith("iterator") or cls.__name__ in _RUN_THE_GAME:
        problem = f"a cycle is in its first round of a {cls.__name__}, whose other items cannot be known."
        raise Invalid(problem, "Make the cycle from a list.", Code.UNSAVABLE)
    coming = list(islice(copy.copy(source), _LONGEST_CYCLE + 1))
    if len(coming) > _LONGEST_CYCLE:
        raise Invalid(f"a cycle has more than {_LONGEST_CYCLE:,} items.", "Save a position instead.", Code.UNSAVABLE)
    goes_over_seen = any(each is seen for each in gc.get_referents(source))  # As pickle and copy leave one.
    return (*coming, *seen[: len(seen) - len(coming) if goes_over_seen else None])


def _cycle_from_data(cls: Any, items: tuple[Any, ...]) -> Any:
    copying(items, 8 * len(items))
    return cls(items)


def _iterator_over(sequence: Any) -> Known:
    """It goes on over the same list, if the save has that too."""

    def to_data(iterator: Any) -> tuple[Any, int | None]:
        _, (items,), *position = iterator.__reduce__()
        return (items, position[0] or 0) if position else (None, None)

    def from_data(cls: Any, stored: tuple[Any, int | None]) -> Any:
        items, position = stored
        if not isinstance(items, sequence | None):
            raise Invalid(f"this iterator goes over a {sequence.__name__}, not a {type(items).__name__}.")
        iterator = sequence.__iter__(empty if items is None else items)
        if position is None:
            next(iterator, None)
        else:
            iterator.__setstate__(position)
        return iterator

    empty = sequence(0) if sequence is range else sequence()
    return converted(tuple[Any, int | None], to_data, from_data, module="builtins", find=lambda _: type(iter(empty)))


KNOWN: dict[str, Known] = {
    "itertools.count": converted(tuple[Any, Any], _count_to_data, lambda cls, stored: cls(*stored)),
    "itertools.repeat": converted(
        tuple[Any, int | None],
        _repeat_to_data,
        lambda cls, stored: cls(stored[0]) if stored[1] is None else cls(*stored),
        is_shallow=True,
    ),
    "itertools.cycle": converted(
        tuple[Any, ...], _cycle_to_data, _cycle_from_data, is_shallow=True, reaches_further=True
    ),
    **{f"builtins.{each.__name__}_iterator": _iterator_over(each) for each in (list, tuple, range)},
}
