"""Which copy is a slot's save, when an interrupted commit has left more than one, or none in place."""

from __future__ import annotations

from collections.abc import Container

from msgspec import Struct

from longsave.archive.archive import Archive, is_damage, open_stored, open_whole
from longsave.archive.manifest import Manifest
from longsave.errors import RecoveryFailed, SaveError, Warn
from longsave.saves.slots.history import History, Reason, is_sync_log, next_label
from longsave.stores.protocol import Copy, Leftover, Store, Stored


class Verdict(Struct, frozen=True):
    """The copy that is the save, what to do with the one in place, and the leftovers that are in the way."""

    chosen: Leftover | None
    discard: tuple[Leftover, ...] = ()
    keep: Reason | None = None
    warning: str | None = None


class Recovery:
    def __init__(self, store: Store, archive: Archive, history: History, backups: int) -> None:
        self._store, self._archive, self._history, self._backups = store, archive, history, backups

    def verdict(self, slot: str, disowned: Container[str] = ()) -> Verdict:
        """What `recover` would do. Versions play no part: an old save is as good a candidate as any."""
        leftovers = self._store.leftovers(slot)
        if not leftovers:
            return Verdict(None)
        main = self._read(slot, None)
        whole = {each: self._whole(self._read(slot, each)) for each in leftovers}
        incoming = whole.get(Leftover.INCOMING)
        torn = Leftover.INCOMING in whole and incoming is None
        warning = "a save was interrupted before it was complete, so the one before it is used." if torn else None
        if main is None:
            for chosen in Leftover:
                if whole.get(chosen) is not None:
                    return Verdict(chosen, tuple(each for each in leftovers if each is not chosen), None, warning)
            raise _stuck("what an interrupted save left behind is damaged, and there is no other save")
        current = self._whole(main)
        if current is not None and incoming is not None and incoming.checksum in disowned:
            return Verdict(None, tuple(leftovers))
        if incoming is not None and not self._parses(self._read(slot, Leftover.INCOMING)) and self._parses(main):
            warning = "an interrupted save left a copy that the serializer refuses, so the one before it is used."
            return Verdict(None, tuple(leftovers), None, warning)
        if incoming is not None and _is_child(incoming, self.manifest(main)):
            keep = Reason.UNREADABLE if current is None else Reason.named(incoming.keeps)
            return Verdict(Leftover.INCOMING, tuple(e for e in leftovers if e is Leftover.OUTGOING), keep)
        if incoming is not None and any(map(is_sync_log, self._store.history(slot))):
            # Sync moves files as they are, so they do not name the save here as their parent. It will bring them again.
            return Verdict(None, tuple(leftovers))
        if current is None:
            if incoming is not None and incoming.keeps is None:
                raise _stuck("the save is damaged, and the one that an interrupted save left may not be its successor")
            return Verdict(None)  # With the save itself damaged, every other copy is evidence.
        if incoming is not None:
            if incoming.lineage.playthrough != current.lineage.playthrough and incoming.keeps is None:
                raise _stuck("an interrupted save left a copy from another playthrough beside the save")
            warning = "a copy that looks like an interrupted save does not continue the save. It is kept aside."
        return Verdict(None, tuple(leftovers), None, warning)

    def recover(self, slot: str, warn: Warn, disowned: Container[str] = ()) -> bool:
        """Finish or undo an interrupted commit. False if there was none.

        `disowned` has the checksums of saves that the caller reported as failed, and is about to make again.
        Finishing those would cost a backup for each try.
        """
        if not self._store.leftovers(slot):
            return False
        with self._store.lock(slot, write=True):
            verdict = self.verdict(slot, disowned)
            if verdict.chosen is not None:
                label = verdict.keep and next_label(self._store.history(slot), verdict.keep)
                self._store.promote(slot, verdict.chosen, backups=self._backups, keep_as=label)
            for leftover in verdict.discard:
                self.set_aside(slot, leftover, disowned)
        if verdict.warning is not None:
            warn(f"slot {slot!r}: {verdict.warning}")
        return verdict.chosen is not None or bool(verdict.discard)

    def set_aside(self, slot: str, leftover: Leftover, disowned: Container[str] = ()) -> None:
        """A leftover may be a player's own copy that happens to have such a name, so it is kept."""
        stored = self._read(slot, leftover)
        if stored is not None and stored.problem is not None:
            raise stored.problem
        manifest = self.manifest(stored)
        if stored is not None and stored.files and (manifest is None or manifest.checksum not in disowned):
            self._history.keep(slot, stored.files, Reason.STRAY)
        self._store.remove(slot, leftover)

    def keep_all(self, slot: str) -> None:
        """Pass each leftover through the slot, so that the next commit has only one save to move aside."""
        for leftover in reversed(self._store.leftovers(slot)):
            label = next_label(self._store.history(slot), Reason.UNREADABLE)
            self._store.promote(slot, leftover, backups=self._backups, keep_as=label)

    def _read(self, slot: str, copy: Copy) -> Stored | None:
        return self._store.read(slot, copy, max_bytes=self._archive.max_file_bytes)

    def _whole(self, stored: Stored | None) -> Manifest | None:
        try:
            return None if stored is None else open_whole(self._archive, stored).head.manifest
        except SaveError as error:
            if not is_damage(error):
                raise
        return None

    def _parses(self, stored: Stored | None) -> bool:
        try:
            for content in open_stored(self._archive, stored).contents.values() if stored else ():
                content.document(self._archive.limits)
        except SaveError as error:
            return not is_damage(error)
        return True

    def manifest(self, stored: Stored | None) -> Manifest | None:
        """What a copy says of itself, if that much can be read."""
        try:
            return None if stored is None else self._archive.head(stored.files).manifest
        except SaveError:
            return None


def _is_child(candidate: Manifest, current: Manifest | None) -> bool:
    if current is None:
        return False
    if candidate.has_checksums:
        return candidate.parent == current.checksum
    is_same_game = candidate.lineage.playthrough == current.lineage.playthrough
    return is_same_game and candidate.written_at > current.written_at


def _stuck(problem: str) -> RecoveryFailed:
    return RecoveryFailed(
        f"{problem}. Nothing was changed.",
        hint="Load a backup, or remove the folder ending in _tmp or _toDelete that you do not want; "
        "a save with force=True keeps them all.",
    )
