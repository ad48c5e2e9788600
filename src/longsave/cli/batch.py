"""Doing one thing to many saves: past any that fails, behind a progress bar, with a report at the end."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import click

from longsave.cli.output import print_json, progress, say, warn
from longsave.cli.problems import explain, from_the_game
from longsave.cli.storage.places import Save
from longsave.errors import SaveError, Status, StoreFailed, describe
from longsave.guard.text import count

T = TypeVar("T", bound=Save | Path)

FAILED = "failed"
INTERRUPTED = 130


@dataclass(frozen=True)
class Outcome:
    """`result` is a key of the command's wording. `details` go into the JSON."""

    result: str
    message: str = ""
    status: Status = Status.OK
    warnings: Sequence[str] = ()
    details: Mapping[str, Any] = field(default_factory=dict)


def run_batch(
    saves: Sequence[T],
    work: Callable[[T], Outcome],
    *,
    doing: str,
    wording: Mapping[str, str],
    as_json: bool,
    uses_the_game: bool = False,
) -> None:
    """`wording` names the results. Only its first, and failures, are worth a line for each save."""
    done: list[tuple[T, Outcome]] = []
    wording, stopped = {**wording, FAILED: FAILED}, None
    try:
        with progress(saves, doing) as each:
            for save in each:
                outcome = _attempt(save, work, uses_the_game)
                done.append((save, outcome))
                if not as_json:
                    _print(save, outcome, wording)
                if outcome.status is Status.STORE_FAILED and isinstance(save, Save):
                    save.store.slots(save.slot)  # If the whole store is down, every slot would wait in vain.
    except (KeyboardInterrupt, StoreFailed) as error:
        stopped = error
    counts, left = Counter(outcome.result for _, outcome in done), len(saves) - len(done)
    if as_json:
        reports = [_report(save, outcome) for save, outcome in done]
        print_json({**{result: counts[result] for result in wording}, "not_reached": left, "saves": reports})
    else:
        parts = [f"{counts[result]:,} {words}" for result, words in wording.items() if counts[result]]
        parts += [f"{left:,} not reached"] if left else []
        say((f"{count(len(saves), 'save')}: {', '.join(parts) or 'nothing to do'}.", "bold"))
    if stopped is not None:
        why = "The store does not answer" if isinstance(stopped, StoreFailed) else "Stopped"
        click.echo(f"{why}. Every save is whole; run the command again to go on.", err=True)
    if stopped is not None or counts[FAILED]:
        raise click.exceptions.Exit(INTERRUPTED if isinstance(stopped, KeyboardInterrupt) else 1)


def _attempt(save: T, work: Callable[[T], Outcome], uses_the_game: bool) -> Outcome:
    try:
        return work(save)
    except SaveError as error:
        message = from_the_game(error, save.slot) if uses_the_game and isinstance(save, Save) else explain(error)
        return Outcome(FAILED, message, error.status)
    except OSError as error:
        return Outcome(FAILED, str(error), Status.STORE_FAILED)
    except Exception as error:  # The game's own code may raise anything.
        return Outcome(FAILED, describe(error), Status.PROVIDER_FAILED)


def _print(save: Save | Path, outcome: Outcome, wording: Mapping[str, str]) -> None:
    if outcome.result in (FAILED, next(iter(wording))):
        label = wording[outcome.result].ljust(max(len(next(iter(wording.values()))), len(FAILED)))
        style = "bold red" if outcome.result == FAILED else "green"
        say((label, style), f"  {save}", f": {outcome.message}" if outcome.message else "")
    for warning in outcome.warnings:
        warn(warning)


def _report(save: Save | Path, outcome: Outcome) -> dict[str, Any]:
    return {
        "path": str(save),
        "slot": save.slot if isinstance(save, Save) else None,
        "result": outcome.result,
        "status": outcome.status.value,
        "message": outcome.message,
        "warnings": list(outcome.warnings),
        **outcome.details,
    }
