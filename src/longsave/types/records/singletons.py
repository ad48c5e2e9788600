"""A class's `__new__` or `__reduce__` may hand a load an object that the running game holds, such as a singleton.

The load then sets its attributes, as pickle would. One that fails, or that is only a trial, must put them back, and
a snapshot gets a copy in its place.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

_earlier: ContextVar[list[tuple[Any, dict[str, Any]]] | None] = ContextVar("earlier attributes", default=None)
_are_copied = ContextVar("singletons are copied", default=False)

are_copied = _are_copied.get


@contextmanager
def singletons_copied() -> Iterator[None]:
    token = _are_copied.set(True)
    try:
        yield
    finally:
        _are_copied.reset(token)


def is_one_object(one: Any, other: Any) -> bool:
    return one is other or getattr(one, "__dict__", one) is getattr(other, "__dict__", other)


def noted(made: T) -> T:
    """Call it before any attribute is set."""
    if (earlier := _earlier.get()) is not None and type(attributes := getattr(made, "__dict__", None)) is dict:
        earlier.append((made, dict(attributes)))
    return made


@contextmanager
def singletons_restored(*, on_success: bool) -> Iterator[None]:
    earlier: list[tuple[Any, dict[str, Any]]] = []
    token = _earlier.set(earlier)
    try:
        yield
        if not on_success:
            earlier.clear()
    finally:
        _earlier.reset(token)
        for made, attributes in reversed(earlier):
            vars(made).clear()
            vars(made).update(attributes)
