"""A shared record lies on several paths. A step that makes one change along each of them changes it once."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FunctionType
from typing import Any


class Visits:
    """What one change has done in this step. Each entry keeps its object alive, so that the id stays its own."""

    def __init__(self) -> None:
        self.roots: dict[tuple[str, int], Any] = {}
        self.nodes: dict[int, tuple[Any, Any]] = {}
        """Each list or dict that it met, and what became of that."""
        self._spots: dict[tuple[int, Any], tuple[Any, Any]] = {}

    def has_set(self, holder: Any, key: Any) -> bool:
        return (spot := self._spots.get((id(holder), key))) is not None and spot[1] is holder[key]

    def set(self, holder: Any, key: Any, value: Any) -> None:
        holder[key] = value
        self._spots[id(holder), key] = (holder, value)


_of_step: ContextVar[dict[Hashable, Visits] | None] = ContextVar("visits", default=None)


@contextmanager
def one_step() -> Iterator[None]:
    token = _of_step.set({})
    try:
        yield
    finally:
        _of_step.reset(token)


def visits_of(change: Hashable, path: str, root: Any) -> Visits:
    """The same change along the very same path is meant to be made again, so that starts afresh."""
    if (known := _of_step.get()) is None:
        return Visits()
    if change not in known or (path, id(root)) in known[change].roots:
        known[change] = Visits()
    known[change].roots[path, id(root)] = root
    return known[change]


def sameness(function: Callable[[Any], Any]) -> Hashable:
    """Equal for a lambda that was written out twice."""
    if not isinstance(function, FunctionType):
        return id(function)
    code, defaults = function.__code__, (function.__defaults__, function.__kwdefaults__)
    cells = tuple(map(id, function.__closure__ or ()))
    return code.co_code, repr(code.co_consts), code.co_names, id(function.__globals__), cells, repr(defaults)
