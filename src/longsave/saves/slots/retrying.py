"""Starting a read and a write again when someone else wrote in between."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from longsave.errors import Conflict, LeaseConflict

T = TypeVar("T")


def retrying(step: Callable[[], T], tries: int) -> T:
    """The game, another window or another device may write the slot at any moment."""
    for _ in range(tries - 1):
        try:
            return step()
        except LeaseConflict:
            raise
        except Conflict:
            continue
    return step()
