"""Reading and writing saves as snapshots, without the live state: for servers and tools."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec.structs import replace

from longsave.archive.ancestry import Played
from longsave.archive.archive import Head
from longsave.errors import Conflict, InvalidRequest, LeaseConflict, SaveError
from longsave.saves.loading import Load
from longsave.saves.parts import Parts
from longsave.saves.results import SaveInfo, SlotName, SlotOverview, info_of
from longsave.saves.slots.last_read import LastRead
from longsave.saves.slots.plan import Intent
from longsave.saves.slots.playthrough import Playthrough
from longsave.saves.slots.reading import SlotReader
from longsave.saves.slots.writing import Draft, Request
from longsave.saves.snapshot import Snapshot, entries_of, origin_of
from longsave.saves.state.encoding import as_chunks, write_states
from longsave.saves.state.upgrading import Carried, Upgraded
from longsave.types.records.singletons import singletons_copied


def read_snapshot(parts: Parts, load: Load) -> Snapshot:
    """`load` has been fetched. A provider that the save lacks has its default state, if it has one."""
    snapshot = built_snapshot(load)
    for entry in parts.registry.in_order():
        if entry.key not in snapshot:
            if default := entry.default():
                snapshot[entry.key] = default[0]
            else:
                origin_of(snapshot).absent.add(entry.key)
    return snapshot


def built_snapshot(load: Load) -> Snapshot:
    with singletons_copied():
        return snapshot_of(load, load.build())


def snapshot_of(load: Load, upgraded: Upgraded) -> Snapshot:
    snapshot = Snapshot(upgraded.states, menu=next(iter(upgraded.menu), None))
    origin, manifest = origin_of(snapshot), load.fetched.head.manifest
    if load.fetched.last_read is not None:
        origin.last_reads[load.slot] = load.fetched.last_read
    origin.playthrough, origin.carried = Playthrough.after(manifest), upgraded.carried
    snapshot.info = info_of(manifest)
    return snapshot


def draft_of(parts: Parts, snapshot: Snapshot, *, lenient: bool = False) -> Draft:
    states = as_chunks({entry: state for entry, state in entries_of(snapshot, parts.registry).items() if entry.persist})
    origin = origin_of(snapshot)
    carried, warn = origin.carried or Carried(), parts.config.warn
    if parts.registry.menu is None:
        if snapshot.menu is not None:
            raise InvalidRequest("the snapshot has menu data, and no schema for it. Call register_menu.")
        menu = carried.menu
    else:
        menu = None if snapshot.menu is None else parts.encoder.menu(snapshot.menu, warn, lenient=lenient)
    contents = parts.encoder.encode(write_states(states, carried, lenient=lenient), warn, [])
    origin.playthrough = origin.playthrough or Playthrough()
    draft = parts.encoder.draft(list(contents.values()), states, carried.parts, menu)
    return replace(draft, playthrough=origin.playthrough, is_detached=True)


class SnapshotWrite:
    """Snapshots that have been encoded. `commit` may run on another thread."""

    def __init__(
        self,
        parts: Parts,
        snapshots: Mapping[str, Snapshot],
        force: bool,
        *,
        lenient: bool = False,
        played: Played | None = None,
    ) -> None:
        if slots := getattr(parts.changing, "slots", None):
            raise InvalidRequest(
                f"the function that updates {slots[0]!r} may run more than once, so it cannot write a slot itself.",
                hint="Give update a list of all the slots, or write after it returns.",
            )
        self._parts, self._snapshots = parts, snapshots
        self.requests = []
        for slot, snapshot in snapshots.items():
            draft = draft_of(parts, snapshot, lenient=lenient)
            if played is not None:
                draft = replace(draft, played=played)
            last_read = origin_of(snapshot).last_reads.setdefault(slot, LastRead())
            self.requests.append(Request(slot, draft, Intent(last_read=last_read, force=force)))

    def commit(self) -> list[SaveInfo]:
        self._parts.background.wait()
        try:
            written = self._parts.writer.write_all(self.requests, self._parts.config.warn) if self.requests else []
        except Conflict as error:
            only = self.requests[0]
            was_read = only.intent.last_read is not None and only.intent.last_read.token is not None
            if was_read or len(self.requests) > 1 or isinstance(error, LeaseConflict):
                raise
            raise Conflict(
                f"slot {only.slot!r} holds a save that this snapshot was not read from. Read the slot and change "
                "that snapshot, or pass force=True to replace it."
            ) from error
        for (slot, snapshot), last_read in zip(self._snapshots.items(), written, strict=True):
            origin_of(snapshot).last_reads[slot], snapshot.info = last_read, info_after(last_read)
        return list(map(info_after, written))


def info_after(commit: LastRead) -> SaveInfo:
    assert commit.head is not None
    return info_of(commit.head.manifest)


def overview_of(parts: Parts, name: SlotName, reader: SlotReader) -> SlotOverview | None:
    """None if nothing is there."""
    info = menu = problem = None
    try:
        if (head := reader.head(*parts.names.copy(name))) is None:
            return None
        info = info_of(head.manifest)
        menu = menu_of(parts, head)
        parts.upgrader.is_older(head.manifest)
    except SaveError as error:
        problem = error
    return SlotOverview(name, info, menu, problem)


def menu_of(parts: Parts, head: Head) -> object:
    return next(iter(parts.upgrader.menu(head.manifest.menu, parts.config.warn)), None)
