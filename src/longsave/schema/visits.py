"""A shared record lies on several paths. A step that makes one change along each of them changes it once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

from longsave.data.plain import SCALARS
from longsave.schema.paths import Step


class Visits:
    """What one change has done in this step. Each entry keeps its object alive, so that the id stays its own."""

    def __init__(self) -> None:
        self.starts: dict[int, tuple[Any, list[Sequence[Step]]]] = {}
        """Each root that it was applied to, and along which paths."""
        self.nodes: dict[int, tuple[Any, Any]] = {}
        """Each list or dict that it met, and what became of that."""
        self._holders: dict[Any, dict[int, Any]] = defaultdict(dict)

    def is_first_at(self, holder: Any, key: Any) -> bool:
        holders = self._holders[key % len(holder) if type(holder) is list else key]
        is_first = id(holder) not in holders
        holders[id(holder)] = holder
        return is_first


class _OfStep:
    def __init__(self) -> None:
        self.visits: dict[Hashable, Visits] = {}
        self.alive: dict[int, Any] = {}


_of_step: ContextVar[_OfStep | None] = ContextVar("visits", default=None)


@contextmanager
def one_step() -> Iterator[None]:
    token = _of_step.set(_OfStep())
    try:
        yield
    finally:
        _of_step.reset(token)


def visits_of(change: Any, path: Sequence[Step], root: Any) -> Visits:
    """`change` is a function or a table's text. A path that overlaps an earlier one means a repeat."""
    if (step := _of_step.get()) is None:
        return Visits()
    key = _sameness(change, step.alive)
    visits = step.visits.get(key)
    if visits is None or any(_overlap(path, other) for other in visits.starts.get(id(root), (root, ()))[1]):
        visits = step.visits[key] = Visits()
    visits.starts.setdefault(id(root), (root, []))[1].append(path)
    return visits


def _overlap(one: Sequence[Step], other: Sequence[Step]) -> bool:
    """Whether they lead to the same place even where nothing is shared, as `units[*].hp` and `units[0].hp` do."""
    return len(one) == len(other) and all(a is None or b is None or a == b for a, b in zip(one, other, strict=True))


def _sameness(value: Any, alive: dict[int, Any], depth: int = 4) -> Hashable:
    """Equal for a lambda, a partial or a method that was written out twice, with what it has bound at this moment."""
    if type(value) in SCALARS:
        return repr(value)
    if depth and (parts := _parts_of(value)) is not None:
        return type(value), *(_sameness(part, alive, depth - 1) for part in parts)
    alive[id(value)] = value
    return id(value)


def _parts_of(value: Any) -> Sequence[Any] | None:
    if type(value) is tuple:
        return value
    if type(value) is MethodType:
        return value.__func__, value.__self__
    if type(value) is partial:
        return value.func, value.args, *value.keywords, *value.keywords.values()
    if type(value) is CodeType:
        return value.co_code.hex(), " ".join(value.co_names), *value.co_consts
    if type(value) is FunctionType:
        with suppress(ValueError):  # A variable that it closes over has no value yet.
            held = tuple(cell.cell_contents for cell in value.__closure__ or ())
            return value.__code__, value.__globals__, held, value.__defaults__, value.__kwdefaults__
    return None
