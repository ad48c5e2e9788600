"""The part of `SaveManager` that reads and writes saves without live state, for servers and tools."""

from __future__ import annotations

import dataclasses
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from longsave.errors import Conflict, InvalidRequest, ProviderFailed, SaveError, Status, describe
from longsave.saves.keeping import Reason
from longsave.saves.memory import Seen
from longsave.saves.names import copy_name, kept_name
from longsave.saves.reading import Fetched
from longsave.saves.registry import Registration
from longsave.saves.results import LoadResult, SaveInfo, SlotName, failed, info_of
from longsave.saves.slots import S, SlotOperations
from longsave.saves.snapshot import Snapshot, origin_of
from longsave.saves.upgrading import Part, Upgraded
from longsave.saves.writing import Draft

_TRIES_TO_UPGRADE = 50


def as_save_error(error: Exception) -> SaveError:
    """What is not ours came from the game's own code, such as its store."""
    if isinstance(error, SaveError):
        return error
    failure = ProviderFailed(f"loading raised {describe(error)}")
    failure.__cause__ = error
    return failure


class Reading:
    """One load under way, which collects its warnings. `fetch` may run on another thread than `build`."""

    def __init__(self, manager: SlotOperations[Any], slot: str, copy: int | str | None) -> None:
        self._manager, self.slot, self.copy = manager, slot, copy
        self.warnings: list[str] = []
        self.fetched: Fetched[dict[str, Part]]

    def warn(self, message: str) -> None:
        self.warnings.append(message)
        self._manager._warn(message)

    def fetch(self, *, fallback: bool = False, repair: bool = True) -> None:
        manager = self._manager
        manager._wait()
        parse, ahead = manager._upgrader.parse, manager._upgrader.parse_ahead
        self.fetched = manager._reader.fetch(
            self.slot, self.copy, parse, self.warn, fallback=fallback, repair=repair, meanwhile=ahead
        )

    def build(self) -> Upgraded:
        fetched = self.fetched
        place = copy_name(self.slot, fetched.copy)
        if not fetched.head.manifest.has_checksums:
            self.warn(f"{place} has no checksums, so damage to it may go unnoticed. The next save adds them.")
        try:
            upgraded = self._manager._upgrader.build(fetched.head, fetched.parsed, lambda m: self.warn(f"{place}: {m}"))
        except SaveError as error:
            raise error.within(place) from error.__cause__
        if upgraded.carried and not upgraded.states and self._manager._registry.in_order():
            keys = ", ".join(map(repr, upgraded.carried))
            self.warn(f"{place} has data for none of the registered providers, only for {keys}. Was a key renamed?")
        fetched.parsed.clear()
        if fetched.seen is not None and (upgraded.dropped_fields or upgraded.ran_migrate_hooks):
            fetched.seen.keep = fetched.seen.keep or (Reason.DROPPED if upgraded.dropped_fields else Reason.MIGRATED)
        return upgraded

    def result(self, upgraded: Upgraded, verb: str) -> LoadResult:
        fetched = self.fetched
        message = f"{copy_name(self.slot, fetched.copy)} {verb}."
        info = info_of(fetched.head.manifest)
        backup = fetched.copy if isinstance(fetched.copy, int) else None
        kept = kept_name(self.slot, fetched.copy) if isinstance(fetched.copy, str) else None
        return LoadResult(Status.OK, message, None, info, backup, upgraded.migrated, self.warnings, kept=kept)


class DetachedOperations(SlotOperations[S]):
    def validate(self, slot: S | SlotName, *, backup: int | None = None, fallback: bool = False) -> LoadResult:
        """What `try_load` would say, without calling a provider or changing the store."""
        reading = None
        try:
            reading = Reading(self, *self._loadable(slot, backup))
            reading.fetch(fallback=fallback, repair=False)
            return reading.result(reading.build(), "would load")
        except Exception as error:
            return failed(as_save_error(error), [] if reading is None else reading.warnings)

    def read(self, slot: S | SlotName, *, backup: int | None = None, fallback: bool = False) -> Snapshot:
        """A save as a `Snapshot`, leaving the live state alone. Thread-safe."""
        reading = Reading(self, *self._loadable(slot, backup))
        reading.fetch(fallback=fallback)
        return self._with_defaults(self._snapshot_of(reading, reading.build()))

    def write(self, slot: S | SlotName, snapshot: Snapshot, *, force: bool = False) -> SaveInfo:
        """Save a snapshot, leaving the live state alone. Thread-safe.

        Raises `Conflict` if the slot changed since the snapshot was read from it. Any other snapshot needs
        an empty slot, or `force`.
        """
        name = self._names.slot(slot)
        return self._write_snapshot(name, snapshot, self._draft_of(snapshot), force)

    async def aread(self, slot: S | SlotName, *, backup: int | None = None, fallback: bool = False) -> Snapshot:
        """`read`, waiting for the store on another thread."""
        import asyncio

        reading = Reading(self, *self._loadable(slot, backup))
        await asyncio.to_thread(reading.fetch, fallback=fallback)
        return self._with_defaults(self._snapshot_of(reading, reading.build()))

    async def awrite(self, slot: S | SlotName, snapshot: Snapshot, *, force: bool = False) -> SaveInfo:
        """`write`, waiting for the store on another thread. The snapshot is encoded before the first wait."""
        import asyncio

        name = self._names.slot(slot)
        return await asyncio.to_thread(self._write_snapshot, name, snapshot, self._draft_of(snapshot), force)

    def upgrade(self, slot: S | SlotName) -> LoadResult:
        """Rewrite a save at today's versions and in today's format, unless it is so already.

        No provider is called, the old save is kept if it was migrated, and the save's time stays. If someone
        else writes the slot meanwhile, it starts again from their save.
        """
        name = self._names.slot(slot)
        self._registry.check()
        for _ in range(_TRIES_TO_UPGRADE):
            with suppress(Conflict):
                return self._upgrade_once(name)
        return self._upgrade_once(name)

    def _upgrade_once(self, slot: str) -> LoadResult:
        reading = Reading(self, slot, None)
        reading.fetch()
        upgraded, head = reading.build(), reading.fetched.head
        is_reshaped = upgraded.dropped_fields or upgraded.ran_migrate_hooks
        is_current = head.format is self._format and head.manifest.has_checksums and not is_reshaped
        if is_current and head.manifest.version is not None and not self._upgrader.is_older(head.manifest):
            return reading.result(upgraded, "is up to date")
        snapshot = self._snapshot_of(reading, upgraded)
        self._write_snapshot(slot, snapshot, replace(self._draft_of(snapshot), keeps_time=True), force=False)
        known, seen = self._memory.slots.get(slot), origin_of(snapshot).seen[slot]
        if known is not None and known.head is not None and known.head.identity == head.identity:
            self._memory.slots[slot] = seen  # It is still the save that this manager loaded.
        return dataclasses.replace(reading.result(upgraded, "was upgraded"), info=snapshot.info, rewritten=True)

    def _snapshot_of(self, reading: Reading, upgraded: Upgraded) -> Snapshot:
        snapshot = Snapshot(upgraded.states, menu=next(iter(upgraded.menu), None))
        origin, manifest = origin_of(snapshot), reading.fetched.head.manifest
        if reading.fetched.seen is not None:
            origin.seen[reading.slot] = reading.fetched.seen
        origin.carried = upgraded.carried
        origin.stored_menu, snapshot.info = manifest.menu, info_of(manifest)
        return snapshot

    def _with_defaults(self, snapshot: Snapshot) -> Snapshot:
        for entry in self._registry.in_order():
            if entry.key not in snapshot and (default := entry.default()):
                snapshot[entry.key] = default[0]
        return snapshot

    def _entries_of(self, snapshot: Snapshot) -> dict[Registration, Any]:
        origin_of(snapshot)
        self._registry.check()
        for key in snapshot:
            if key not in self._registry.entries:
                raise InvalidRequest(f"the snapshot has the key {key!r}, and no such provider is registered.")
        return {
            entry: snapshot[entry.key] for entry in self._registry.in_order(memory_too=True) if entry.key in snapshot
        }

    def _draft_of(self, snapshot: Snapshot) -> Draft:
        states = {entry: state for entry, state in self._entries_of(snapshot).items() if entry.persist}
        origin = origin_of(snapshot)
        if self._registry.menu is None:
            if snapshot.menu is not None:
                raise InvalidRequest("the snapshot has menu data, and no schema for it. Call register_menu.")
            menu = origin.stored_menu
        else:
            menu = None if snapshot.menu is None else self._encoder.menu(snapshot.menu)
        contents = self._encoder.encode(states, self._warn, [])
        return self._encoder.draft(list(contents.values()), origin.carried or {}, menu)

    def _write_snapshot(self, slot: str, snapshot: Snapshot, draft: Draft, force: bool) -> SaveInfo:
        self._wait()
        known = origin_of(snapshot).seen
        seen = known.setdefault(slot, Seen())
        try:
            written = known[slot] = self._writer.write(slot, draft, seen, self._warn, force=force)
        except Conflict as error:
            if seen.token is not None:
                raise
            raise Conflict(
                f"slot {slot!r} holds a save that this snapshot was not read from. Read the slot and change that "
                "snapshot, or pass force=True to replace it."
            ) from error
        assert written.head is not None
        snapshot.info = info_of(written.head.manifest)
        return snapshot.info
