"""Whether the live providers come back from a save and a load as they were."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any

from longsave.codec.compare import check_same
from longsave.errors import SchemaMismatch, Warn
from longsave.guard.game import Game, Part
from longsave.saves.chunks.trying import scratch_store
from longsave.saves.state.registry import MENU_KEY
from longsave.schema.schema import to_data

_SLOT = "roundtrip"


def roundtrip_problems(played: Game, fresh: Game) -> Iterator[str]:
    """The two may be one game."""
    unseen: set[str] = set()
    with played.small_worlds(all_loaded=True), fresh.small_worlds(all_loaded=True):
        yield from _problems(played, fresh, unseen.add)
    for message in sorted(unseen):
        played.warn(message)


def _problems(played: Game, fresh: Game, warn: Warn) -> Iterator[str]:
    twin = fresh.twin(scratch_store(_SLOT, played.capture()))
    loaded, kept = twin.read(_SLOT), {}
    for key, part in played.parts.items():
        if key == MENU_KEY:
            continue
        state = part.entry.call("capture")
        if key not in fresh.parts:
            yield f"{part.entry.label} is not registered with the manager that it is loaded into."
        elif part.chunks is not None:
            problems = ((at, _difference(part, state[at], loaded[key].get(at), warn)) for at in state)
            yield from islice((f"{part.entry.label}, chunk {at!r}: {each}" for at, each in problems if each), 1)
        elif (problem := _difference(part, state, loaded[key], warn)) is not None:
            yield f"{part.entry.label}: {problem}"
        else:  # A copy, as a restore may change the live objects in place.
            kept[key] = part.parse(to_data(state, part.schema))
    twin.load(_SLOT)
    for key, before in kept.items():
        part = fresh.parts[key]
        part.entry.call("before_save")
        if (problem := _difference(part, before, part.entry.call("capture"), warn)) is not None:
            yield f"{part.entry.label}, after restore() and capture(): {problem}"


def _difference(part: Part, before: Any, after: Any, warn: Warn) -> SchemaMismatch | None:
    try:
        check_same(part.model.root, before, after, warn)
    except SchemaMismatch as error:
        return error
    return None
