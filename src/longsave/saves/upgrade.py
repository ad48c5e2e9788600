"""Rewriting a save at today's versions and in today's format, without the live state."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from longsave.errors import CorruptData
from longsave.saves.chunks.mapping import Chunks, world_of
from longsave.saves.detached import draft_of, info_after, snapshot_of
from longsave.saves.loading import Load
from longsave.saves.parts import Parts
from longsave.saves.results import LoadResult
from longsave.saves.slots.last_read import LastRead
from longsave.saves.slots.plan import Intent
from longsave.saves.slots.retrying import retrying
from longsave.types.records.singletons import singletons_restored

OnProgress = Callable[[int, int], object]

_RETRIES = 50
_CHUNKS_A_COMMIT = 5000


def upgrade(parts: Parts, slot: str, last_reads: dict[str, LastRead], on_progress: OnProgress | None) -> LoadResult:
    """`last_reads` are the live state's, for which an upgraded save is still the one that it loaded."""
    parts.registry.check()
    with singletons_restored(on_success=True):
        return retrying(partial(_upgrade_once, parts, slot, last_reads, on_progress), 1 + _RETRIES)


def _upgrade_once(
    parts: Parts, slot: str, last_reads: dict[str, LastRead], on_progress: OnProgress | None
) -> LoadResult:
    load = Load(parts, slot, None)
    load.fetch()
    upgraded, head = load.build(), load.fetched.head
    worlds: list[Chunks[Any, Any]] = [state for state in upgraded.states.values() if isinstance(state, Chunks)]
    outdated = [(world, text) for world in map(world_of, worlds) for text in world.outdated()]
    is_reshaped = upgraded.dropped_fields or upgraded.ran_migrate_hooks or outdated
    today = parts.config.formats[0]
    is_in_format = head.format is today or (head.manifest.is_dotnets and head.format.is_dotnets and today.is_dotnets)
    is_current = is_in_format and head.manifest.has_checksums and not is_reshaped
    if is_current and head.manifest.version is not None and not parts.upgrader.is_older(head.manifest):
        return load.result(upgraded, "is up to date")

    snapshot, last_read = snapshot_of(load, upgraded), load.fetched.last_read
    for start in range(0, len(outdated) or 1, _CHUNKS_A_COMMIT):
        for done, (world, text) in enumerate(outdated[start : start + _CHUNKS_A_COMMIT], start + 1):
            try:
                world.rewrite(text)
            except CorruptData as error:
                load.warn(f"{error} It was left as it is.")
            if on_progress is not None:
                on_progress(done, len(outdated))
        unsealed = replace(head, manifest=replace(head.manifest, seal=None))
        draft = draft_of(parts, snapshot, lenient=parts.config.is_lenient)
        draft = replace(draft, playthrough=None, source=unsealed, played=head.manifest.played)
        last_read = parts.writer.write(
            slot, draft, Intent(last_read=last_read, is_next_step=start > 0), parts.config.warn
        )
        known = last_reads.get(slot)
        if known is not None and known.head is not None and known.head.identity == head.identity:
            last_reads[slot] = last_read
        assert last_read.head is not None
        head = last_read.head
    assert last_read is not None
    return dataclasses.replace(load.result(upgraded, "was upgraded"), info=info_after(last_read), rewritten=True)
