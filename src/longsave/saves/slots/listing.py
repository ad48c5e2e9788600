"""What a store holds, for load menus and the Continue button. Nothing here changes a save."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain

from longsave.archive.archive import is_damage
from longsave.archive.manifest import Manifest
from longsave.errors import SaveError, StoreFailed, Warn
from longsave.saves.slots.decisions import is_passed_over
from longsave.saves.slots.fallback import earlier_saves
from longsave.saves.slots.history import Condition, Entry, Reason, is_tombstone
from longsave.saves.slots.reading import SlotReader
from longsave.stores.local.takeover import TakingOver

_ASKINGS = 1000  # Asking the store's counter raises it by one, and a save by the microseconds since the last.


def slots_in(reader: SlotReader, prefix: str) -> list[str]:
    """Sorted, with those whose files are lost."""
    slots = _slots_in_place(reader, prefix)
    for slot, copies in reader.store.vacated(prefix).items():
        # A server does not lose a row, so there a tombstone need not be read to be believed.
        is_deleted = reader.store.is_remote and any(map(is_tombstone, copies))
        if not is_deleted and reader.history.is_lost(slot, copies):
            slots.add(slot)
    return sorted(slots)


def _slots_in_place(reader: SlotReader, prefix: str) -> set[str]:
    """A game may keep its settings in another kind of store on the same root. Continue must not load those."""
    slots = set(reader.store.slots(prefix))
    for slot in reader.store.inherited(prefix) if isinstance(reader.store, TakingOver) else ():
        if (manifest := reader.history.entry(slot, None).manifest) is not None and reader.is_unrelated(manifest):
            slots.discard(slot)
    return slots


def exists(reader: SlotReader, slot: str, copy: int | str | None) -> bool:
    with reader.store.lock(slot, write=False):
        stored = reader.stored(slot, copy, metadata_only=True)
        if stored is not None and (stored.files or stored.problem):
            return True
        if copy is not None:
            return False
        is_listed = slot in reader.store.slots(slot) if stored is not None else bool(reader.store.leftovers(slot))
        return is_listed or reader.history.is_lost(slot)


def latest(reader: SlotReader, slots: Sequence[str], warn: Warn, *, refuses_doubt: bool = False) -> str | None:
    """With `refuses_doubt`, a damaged save of unknown age raises if the store has counted a later save."""
    played, manifests, unreadable = {}, {}, {}
    for slot in slots:
        try:
            if (head := reader.head(slot)) is not None:
                played[slot], manifests[slot] = head.manifest.played, head.manifest
        except StoreFailed:
            raise
        except SaveError as error:
            unreadable[slot] = error
            if is_damage(error) and (earlier := earlier_saves(reader.history.entries(slot))):
                played[slot] = earlier[0].played
    ranked = sorted(played, key=played.__getitem__, reverse=True)
    wanted = (slot for slot in ranked if slot not in manifests or _can_continue(reader, slot, manifests[slot]))
    newest = next(chain(wanted if len(ranked) > 1 else (), ranked), None)
    undated = [error for slot, error in unreadable.items() if slot not in played and is_damage(error)]
    if refuses_doubt and undated and ranked and reader.store.next_order(0) > played[ranked[0]].order + _ASKINGS:
        undated[0].add_hint(
            f"It may be the latest save, so no other was chosen. The latest that can be read is {newest!r}."
        )
        raise undated[0]
    for slot in sorted(unreadable.keys() - {newest}):
        warn(f"latest() skipped a save that may be later, but cannot be read: {unreadable[slot]}")
    return newest


def _can_continue(reader: SlotReader, slot: str, manifest: Manifest) -> bool:
    """Another manager's slot, such as the settings, is no game to go on with. One from a later release may be."""
    is_anothers = reader.is_unrelated(manifest) and (manifest.version or 1) == 1
    return not is_anothers and not is_passed_over(reader.store, slot, manifest.lineage)


def newest_good_saves(reader: SlotReader) -> dict[str, tuple[str, Entry]]:
    """The slot and the copy for each playthrough that has one, the last played first."""
    slots = {*_slots_in_place(reader, ""), *reader.store.vacated()}
    copies = [(slot, entry) for slot in sorted(slots) for entry in _undeleted_copies(reader, slot)]
    found: dict[str, tuple[str, Entry]] = {}
    for slot, entry in sorted(copies, key=lambda each: _precedence(each[1]), reverse=True):
        assert entry.lineage is not None
        if entry.lineage.playthrough not in found:
            if reader.history.verified(slot, entry).condition is Condition.WHOLE:
                found[entry.lineage.playthrough] = slot, entry
    return found


def _precedence(entry: Entry) -> tuple[int, bool, int, int, bool]:
    """Of equal copies, one in a slot is named first, and a backup last, as its number changes at the next save."""
    played = entry.played
    return played.order, entry.copy is None, -played.copies, entry.order, not isinstance(entry.copy, int)


def _undeleted_copies(reader: SlotReader, slot: str) -> Iterator[Entry]:
    with reader.store.lock(slot, write=False):
        current, history = reader.history.entry(slot, None), reader.history.entries(slot)
    tombstones = [each for each in history if each.reason is Reason.DELETED]
    for entry in [current, *history]:
        if entry.manifest is not None:
            if entry is current or not any(each.descends_from(entry) for each in tombstones):
                yield entry
