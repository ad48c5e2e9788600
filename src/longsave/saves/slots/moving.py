"""Deleting, renaming and copying saves as they are."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from longsave.archive.ancestry import Lineage, Played
from longsave.archive.archive import Opened
from longsave.archive.manifest import Manifest
from longsave.errors import InvalidRequest, LeaseConflict, NotFound, SaveError, StoreFailed, Warn
from longsave.limits import Limits
from longsave.saves.names import in_words
from longsave.saves.slots import listing
from longsave.saves.slots.decisions import Log, note_delete, note_put_back
from longsave.saves.slots.history import backups_in, is_sync_log, is_tombstone, labels_in, next_label, reason_of
from longsave.saves.slots.reading import SlotReader
from longsave.saves.slots.writing import Draft
from longsave.stores.names import MAX_BACKUPS, collides
from longsave.stores.protocol import Copy, Stored


def delete(reader: SlotReader, slot: str, copy: int | str | None, *, history: bool, lease: str | None) -> bool:
    store = reader.store
    with store.lock(slot, write=False):
        was_there = listing.exists(reader, slot, copy)
        if isinstance(copy, int) or (copy is not None and not was_there):
            return store.remove(slot, copy)
        if copy is None and store.leftovers(slot):
            # Recovered first, so that a crash cannot bring an older copy back.
            with suppress(SaveError):
                reader.recovery.recover(slot, lambda _: None)
            for leftover in store.leftovers(slot):
                reader.recovery.set_aside(slot, leftover)
        if was_there:
            is_synced = copy is None and any(map(is_sync_log, store.history(slot)))
            deleted = remove_leaving_tombstone(reader, slot, copy, lease)
            if is_synced and deleted is not None:
                note_delete(store, slot, deleted, erases=history)
        # Tombstones go last, so that at no moment do the backups look like those of a lost save.
        copies = sorted(store.history(slot), key=is_tombstone) if history and copy is None else []
        removed = [store.remove(slot, each) and not is_tombstone(each) for each in copies if not is_sync_log(each)]
        return was_there or any(removed)


def remove_leaving_tombstone(
    reader: SlotReader, slot: str, copy: str | None, lease: str | None, *, expected: str | None = None
) -> Lineage | None:
    """The tombstone says that the copies which are left are neither a lost save nor progress to protect.

    Returns what is known to have been deleted: the save or, if that no longer says what it was, its newest backup.
    """

    def remove() -> None:
        if expected is not None:
            reader.store.remove_if(slot, expected, lease=lease)
        elif lease is None or copy is not None:
            reader.store.remove(slot, copy)
        elif (stored := reader.stored(slot)) is not None:
            reader.store.remove_if(slot, stored.token, lease=lease)

    deleted = reader.history.entry(slot, copy)
    others = [each for each in reader.history.entries(slot) if each.copy != copy and each.is_a_save]
    known = deleted.lineage or next((each.lineage for each in others if isinstance(each.copy, int)), None)
    if not any(copy is None or deleted.descends_from(each) for each in others):
        remove()
        return known
    # Where the save no longer says what it was, no other copy may be taken for its ancestor.
    lineage = deleted.lineage or Lineage.unrecorded("", b"", 0, 0)
    if copy is None:
        lineage = replace(lineage, order=max(each.order for each in [deleted, *others]))
    try:
        label = reader.history.record_delete(slot, lineage)
    except StoreFailed:  # A player with a full disk deletes a save in order to make room.
        remove()
        reader.history.record_delete(slot, lineage)
        return known
    try:
        remove()
    except SaveError:
        if label is not None and reader.stored(slot, copy, metadata_only=True) is not None:
            reader.history.prune(slot, [label])
        raise
    return known


def rename(reader: SlotReader, source: str, target: str, warn: Warn) -> tuple[str, str]:
    """Returns the save's old and new token. A crash leaves it whole under one name, or under both."""
    for slot in (source, target):
        _check_not_leased(reader, slot)
    if collides(source, target):
        return _move_by_a_spare_name(reader, source, target, warn)
    store = reader.store
    with store.lock(min(source, target), write=False), store.lock(max(source, target), write=False):
        tokens = _move(reader, source, target, warn)
        if source != target and (lineage := reader.history.entry(target, None).lineage) is not None:
            note_delete(store, source, lineage, erases=False)
    return tokens


def _move_by_a_spare_name(reader: SlotReader, source: str, target: str, warn: Warn) -> tuple[str, str]:
    """Sync's log goes along, since nothing will be able to read it under the old name."""
    log = Log(reader.store, source)
    spare = f"renaming-{os.urandom(4).hex()}"  # The two names cannot be in the store together.
    old, _ = _move(reader, source, spare, warn)
    log.remove()
    name = source
    try:
        new, name = _move(reader, spare, target, warn)[1], target
    except InvalidRequest:
        _move(reader, spare, source, warn)
        raise
    finally:
        if log.exists:
            (moved := Log(reader.store, name)).add(log.decisions)
            moved.decide(reader.history.entry(name, None).lineage, None, renamed_to=name)
    return old, new


def _check_not_leased(reader: SlotReader, slot: str) -> None:
    """A move that a lease stopped at its last step would leave the player under both names."""
    lease = os.urandom(16).hex()
    try:
        reader.store.acquire_lease(slot, lease, holder="a rename", seconds=1)
    except InvalidRequest:  # The store has no leases.
        return
    except LeaseConflict:
        raise LeaseConflict(f"slot {slot!r} is leased, so nothing was renamed. Wait for the lease to end.") from None
    reader.store.release_lease(slot, lease)


def _move(reader: SlotReader, source: str, target: str, warn: Warn) -> tuple[str, str]:
    store = reader.store
    with store.lock(min(source, target), write=False), store.lock(max(source, target), write=False):
        for slot in sorted({source, target}):
            reader.recovery.recover(slot, warn)
        current = reader.peek(source) if listing.exists(reader, source, None) else None
        if current is None:
            raise NotFound(f"{in_words(source, None)}: there is no such save.")
        if current.problem is not None:
            raise current.problem.within(in_words(source, None))
        if source == target:
            return current.token, current.token
        history = store.history(source)
        copies: list[int | str | None] = [*labels_in(history)[::-1], *backups_in(history)[::-1], None]
        token = _token_of_free_slot(reader, target, source, copies)
        if (lineage := reader.history.entry(source, None).lineage) is not None:
            note_put_back(store, target, lineage)
        labels, moved, keep_as = store.history(target), [], None
        for copy in copies:
            stored = current if copy is None else reader.stored(source, copy)
            if stored is None or stored.problem is not None:  # It cannot be read as files, so it stays where it is.
                continue
            moved.append(copy)
            label = (reason := reason_of(copy)) and next_label(labels, reason)
            if label is not None:
                labels.append(label)
                if store.keep(target, label, stored.files):
                    continue
            token = store.commit(target, stored.files, expected=token, backups=MAX_BACKUPS, keep_as=keep_as)
            keep_as = label
        for copy in moved[:-1]:
            store.remove(source, copy)
        store.remove_if(source, current.token)
    assert token is not None
    return current.token, token


def _token_of_free_slot(reader: SlotReader, target: str, source: str, copies: list[int | str | None]) -> str | None:
    """A slot that holds only what an interrupted rename put there is free too."""

    def metadata(slot: str, copy: Copy) -> object:
        return (reader.stored(slot, copy, metadata_only=True) or Stored({}, "")).files

    if not listing.exists(reader, target, None):
        return None
    if (found := metadata(target, None)) and any(found == metadata(source, copy) for copy in copies):
        return (reader.stored(target) or Stored({}, "")).token
    raise InvalidRequest(f"slot {target!r} holds a save already. Delete it first, or choose another name.")


def draft_of_copy(reader: SlotReader, slot: str, copy: int | str | None, target: str, warn: Warn) -> Draft:
    opened = reader.fetch(slot, copy, partial(_checked, limits=reader.archive.limits), warn).parsed
    manifest = opened.head.manifest
    if slot == target:
        played = played_in_place(manifest, reader.history.entry(slot, None).manifest)
    else:
        played = manifest.played.copied()
    return Draft(
        format=opened.head.format,
        contents=list(opened.contents.values()),
        version=manifest.version,
        menu=manifest.menu,
        source=opened.head,
        played=played,
        is_copy=True,
    )


def played_in_place(source: Manifest, replaced: Manifest | None) -> Played:
    """A slot that goes back to one of its own saves keeps its turn, so Continue neither leaves it nor moves to it."""
    return max(source.played, (replaced or source).played)


def _checked(opened: Opened, limits: Limits) -> Opened:
    """The copy gets checksums, which must not vouch for files that nothing has looked at."""
    if not opened.head.manifest.has_checksums:
        for content in opened.contents.values():
            content.document(limits)
    return opened
