"""Whether the live providers come back from a save and a load as they were."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from longsave.errors import SchemaMismatch
from longsave.guard.game import MENU, Game, Part
from longsave.model.compare import check_same
from longsave.schema.schema import to_data


def roundtrip_problems(game: Game) -> Iterator[str]:
    twin = game.twin()
    twin.save("before")
    loaded = twin.read("before")
    parts = {key: part for key, part in game.parts.items() if key != MENU}
    kept = {}
    for key, part in parts.items():
        state = part.entry.call("capture")
        if (problem := _difference(part, state, loaded[key])) is not None:
            yield f"{part.entry.label}: {problem}"
        else:  # A copy on which no hook has run, as a restore may change the live objects in place.
            kept[key] = part.model.parse(to_data(state, part.schema), game.limits, lambda _: None, hooks=False)
    twin.load("before")
    for key, before in kept.items():
        parts[key].entry.call("before_save")
        if (problem := _difference(parts[key], before, parts[key].entry.call("capture"))) is not None:
            yield f"{parts[key].entry.label}, after restore() and capture(): {problem}"


def _difference(part: Part, before: Any, after: Any) -> SchemaMismatch | None:
    try:
        check_same(part.model.root, before, after)
    except SchemaMismatch as error:
        return error
    return None
