"""What one save or one load knows while it runs. It lasts through every attempt, so that no hook runs twice."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from longsave.limits import Budget

T = TypeVar("T")


class Restart(Exception):
    """Something was learnt that changes how earlier values are written, so the writer starts again."""


class Context:
    """`for_digest` asks for values as format 1 had them, since a value's digest may never change."""

    def __init__(self, *, counts_references: bool = False, for_digest: bool = False) -> None:
        self.counts_references, self.for_digest = counts_references, for_digest
        self.format = 1
        self.is_savable: Callable[[Any, Any], bool] = lambda declared, value: True
        """Looks through all of a value. The writer provides it."""
        self.is_copied: Callable[[Any], bool] = lambda value: False
        """Whether each holder of the value gets a copy of its own from a load. The writer provides it."""
        self.reviews: list[Callable[[], None]] | None = None
        """What the writer calls when it has been through every value. None if there is no writer."""
        self.behind: dict[int, Any] = {}
        """By id, what the values use without holding it, and others may too, such as an array's memory."""
        self.budget: Budget | None = None
        self.knew_hooks = False
        """Whether what is being loaded would show it if its classes had had pickling hooks."""
        self.spent = 0
        self._made: dict[Hashable, Any] = {}

    def require_format_2(self) -> None:
        """Say that format 1 cannot hold what is being written."""
        self.format = 2

    def stop_counting_references(self) -> None:
        """Say that a value with one reference may be reached twice, as through a hook or a shared `__dict__`."""
        if self.counts_references:
            self.counts_references = False
            raise Restart

    def review_after_gathering(self, review: Callable[[], None]) -> bool:
        """For a codec that must see every value before it can tell whether to `Restart`. False if none will call it."""
        if self.reviews is not None:
            self.reviews.append(review)
        return self.reviews is not None

    def spend(self, size: int) -> None:
        """Count memory that a codec's estimate does not cover. A save counts it too, so that what it writes loads."""
        self.spent += size
        if self.budget is not None:
            self.budget.spend(size)

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._made:
            self._made[key] = make()
        made: T = self._made[key]
        return made

    def results(self, hook: Callable[[Any], Any], values: list[Any]) -> list[Any]:
        """`hook(value)` for each value, called once for each object. Both are kept, so that their ids stay theirs."""
        known: dict[int, tuple[Any, Any]] = self.once(hook, dict)
        for value in values:
            if id(value) not in known:
                known[id(value)] = (value, hook(value))
        return [known[id(value)][1] for value in values]

    @contextmanager
    def active(self) -> Iterator[None]:
        outer, _thread.context = _thread.context, self
        try:
            yield
        finally:
            _thread.context = outer


class _Thread(threading.local):
    """Not a context variable: a task or timer that a hook starts would keep the whole state alive."""

    context: Context | None = None


_thread = _Thread()


def current() -> Context:
    return _thread.context or Context()
