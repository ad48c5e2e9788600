"""Restoring all providers, or none."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from longsave.codec.writing.together import write
from longsave.data.document import Document
from longsave.data.flat import flatten
from longsave.errors import SaveError, Warn
from longsave.saves.chunks.mapping import ChunkProvider
from longsave.saves.state.attributes import Attributes
from longsave.saves.state.provider import UNMADE, Cell, held_by
from longsave.saves.state.registry import Registration
from longsave.schema.schema import model_of, rebuild


def restore_all(states: Mapping[Registration, Any], warn: Warn | None) -> None:
    """Restore in the order given, then run the hooks. If anything raises, put back what was there.

    An `UNMADE` state stands for the default. Making one may draw on an id counter or a generator that another provider
    holds, and restoring that afterwards would give out the same ids again. So defaults are made as late as they can be.
    """
    undoings = {entry: _undoing(entry) for entry in states}
    to_undo: list[Callable[[], object]] = []
    try:
        for entry in sorted(states, key=lambda entry: not isinstance(entry.provider, Attributes)):
            state = states[entry]
            if state is UNMADE and type(entry.provider) is not Cell:
                state = entry.starting_state(warn)
            to_undo.append(undoings[entry])
            entry.call("restore", state)
        for entry in states:
            if type(entry.provider) is Cell and held_by(entry.provider) is UNMADE:
                undoings[entry]()  # Its default may read the value that it replaces.
                entry.call("restore", entry.starting_state(warn))
        for entry in states:
            entry.call("after_load")
            to_undo.append(partial(entry.call, "after_load"))  # What it derived is from the wrong state.
    except BaseException as error:
        for undo in to_undo:
            try:
                undo()
            except SaveError as second:
                error.add_note(f"It could not all be undone: {second}")
        raise


def _undoing(entry: Registration) -> Callable[[], object]:
    provider = entry.provider
    if type(provider) is Cell:
        return partial(provider.restore, held_by(provider))
    if isinstance(provider, ChunkProvider):
        return partial(provider.restore, provider.capture())
    try:
        state = entry.call("capture")
    except SaveError:  # Before a first load there may be no state, and so nothing to put back.
        return lambda: None
    try:
        return partial(_put_back, entry, state, write(model_of(entry.schema), state, lenient=True).document)
    except SaveError:
        return partial(entry.call, "restore", state)


def _put_back(entry: Registration, state: Any, before: Document) -> None:
    """The very objects, which the game may point at. A restore that works in place spoils them, and gets a copy."""
    wanted = flatten(before.plain())

    def is_as_before(value: Any) -> bool:
        return bool(flatten(write(model_of(entry.schema), value, lenient=True).document.plain()) == wanted)

    with suppress(SaveError):
        if is_as_before(state):
            entry.call("restore", state)
            if is_as_before(entry.call("capture")):
                return
    entry.call("restore", rebuild(entry.schema, before))
