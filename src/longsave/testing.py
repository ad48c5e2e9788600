"""For a game's own tests, under pytest or any other runner."""

from __future__ import annotations

import os
from typing import Any

from longsave.errors import SaveError
from longsave.guard import Report, check
from longsave.guard.game import Game
from longsave.guard.history import DEFAULT_HISTORY
from longsave.guard.roundtrip import roundtrip_problems
from longsave.saves.manager import SaveManager

__all__ = ["assert_history_loads", "assert_roundtrip"]


def assert_history_loads(
    manager: SaveManager[Any], history: str | os.PathLike[str] = DEFAULT_HISTORY, *, strict: bool = False
) -> Report:
    """`longsave check` as one call: raises AssertionError, with the report, if a frozen release would not load.

    With `strict`, also if anything could not be checked.
    """
    __tracebackhide__ = True
    report = check(manager, history)
    if not report.ok or (strict and report.unchecked):
        raise AssertionError(f"old saves are at risk.\n{report}")
    return report


def assert_roundtrip(manager: SaveManager[Any], *, into: SaveManager[Any] | None = None) -> None:
    """Save the live state in memory, in the manager's format, load it back, and capture it again.

    Raises AssertionError naming the first value of each provider that differs. The providers are really
    restored, and no store is used. `into` is the manager of a newly started game to load it into: only there
    does it show that a `restore` forgets something.
    """
    __tracebackhide__ = True
    played, fresh = Game(manager), Game(manager if into is None else into)
    try:
        problems = list(roundtrip_problems(played, fresh))
    except SaveError as error:
        raise AssertionError(f"the live state does not survive a save and a load: {error}") from error
    if problems:
        raise AssertionError("\n".join(["the live state does not survive a save and a load.", *problems]))
