"""A slot's backups and kept saves, and the records of what the game deleted from it."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from longsave.archive.ancestry import Lineage, Played
from longsave.archive.archive import Archive, is_damage, open_whole
from longsave.archive.manifest import Manifest
from longsave.archive.summary import summary_in
from longsave.errors import SaveError, StoreFailed
from longsave.stores.protocol import Store

KEPT_PER_REASON = 5

_TOMBSTONE_FILE = "metadata.deleted"


class Reason(enum.Enum):
    """Why a save is kept. `DELETED` is a tombstone: the lineage of a save that the game deleted, and no save."""

    UNREADABLE = "unreadable"
    REPLACED = "replaced"
    MIGRATED = "migrated"
    DROPPED = "dropped"
    TYPED = "typed"
    STRAY = "stray"
    EDITED = "edited"
    RESTORED = "restored"
    CONVERTED = "converted"
    DELETED = "deleted"

    @classmethod
    def named(cls, name: str | None) -> Reason | None:
        return None if name is None else next((each for each in cls if each.value == name), cls.REPLACED)


class Condition(enum.Enum):
    UNEXAMINED = enum.auto()
    LEGIBLE = enum.auto()  # Its metadata is good. Its other files have not been read.
    WHOLE = enum.auto()
    DAMAGED = enum.auto()
    FOREIGN = enum.auto()  # It may be whole, but it needs another key, format or release.
    UNREACHABLE = enum.auto()  # The store failed to read it.


class Entry(Struct, frozen=True):
    """What is known of one copy of a slot."""

    copy: int | str | None
    condition: Condition = Condition.UNEXAMINED
    lineage: Lineage | None = None
    manifest: Manifest | None = None

    @property
    def reason(self) -> Reason | None:
        return reason_of(self.copy)

    @property
    def order(self) -> int:
        return -1 if self.lineage is None else self.lineage.order

    @property
    def played(self) -> Played:
        return Played(self.order) if self.manifest is None else self.manifest.played

    @property
    def is_a_save(self) -> bool:
        """One that says what it is, though it may take a key to read it."""
        return self.manifest is not None or (self.condition is Condition.FOREIGN and self.order > 0)

    def descends_from(self, other: Entry) -> bool:
        return self.lineage is not None and other.lineage is not None and self.lineage.descends_from(other.lineage)


def reason_of(copy: int | str | None) -> Reason | None:
    return Reason.named(copy.partition("-")[2]) if isinstance(copy, str) else None


def is_tombstone(copy: int | str | None) -> bool:
    return reason_of(copy) is Reason.DELETED


def is_sync_log(copy: int | str | None) -> bool:
    return isinstance(copy, str) and copy.endswith("-synced")


def backups_in(copies: Iterable[int | str | None]) -> list[int]:
    """Newest first."""
    return sorted(copy for copy in copies if isinstance(copy, int))


def labels_in(copies: Iterable[int | str | None]) -> list[str]:
    """Newest first. Sync's log is stored like a kept save, and is none."""
    return sorted(
        (copy for copy in copies if isinstance(copy, str) and not is_sync_log(copy)), key=_number, reverse=True
    )


def next_label(copies: Iterable[int | str | None], reason: Reason) -> str:
    return f"{max(map(_number, labels_in(copies)), default=0) + 1:04}-{reason.value}"


def _number(label: str) -> int:
    return int(label.partition("-")[0])


class History:
    def __init__(self, store: Store, archive: Archive) -> None:
        self._store, self._archive = store, archive

    def entries(self, slot: str, copies: Sequence[int | str] | None = None) -> list[Entry]:
        """Backups and then kept saves, each newest first, from their metadata."""
        copies = self._store.history(slot) if copies is None else copies
        in_order: list[int | str] = [*backups_in(copies), *labels_in(copies)]
        return [self.entry(slot, copy) for copy in in_order]

    def entry(self, slot: str, copy: int | str | None) -> Entry:
        try:
            stored = self._store.read(slot, copy, max_bytes=self._archive.max_file_bytes, metadata_only=True)
        except StoreFailed:
            if self._store.is_remote:  # That is an outage, and no bad sector to work around.
                raise
            return Entry(copy, Condition.UNREACHABLE)
        if stored is None:
            return Entry(copy, Condition.DAMAGED)
        try:
            if is_tombstone(copy):
                return Entry(copy, Condition.WHOLE, msgspec.json.decode(stored.files[_TOMBSTONE_FILE], type=Lineage))
            manifest = self._archive.head(stored.files).manifest
        except SaveError as error:
            if not is_damage(error):
                identity = repr(sorted(stored.files.items())).encode()
                summary = summary_in(stored.files)
                lineage = Lineage.unrecorded("", identity, 0, 0) if summary is None else summary.lineage
                return Entry(copy, Condition.FOREIGN, lineage)
        except (KeyError, msgspec.DecodeError):
            pass
        else:
            return Entry(copy, Condition.LEGIBLE, manifest.lineage, manifest)
        return Entry(copy, Condition.DAMAGED)

    def verified(self, slot: str, entry: Entry) -> Entry:
        """The same entry, after all of its files have been read and checked."""
        if entry.condition is not Condition.LEGIBLE:
            return entry
        try:
            stored = self._store.read(slot, entry.copy, max_bytes=self._archive.max_file_bytes)
            if stored is None:
                return replace(entry, condition=Condition.DAMAGED)
            open_whole(self._archive, stored)
        except StoreFailed:
            if self._store.is_remote:
                raise
            return replace(entry, condition=Condition.UNREACHABLE)
        except SaveError as error:
            return replace(entry, condition=Condition.DAMAGED if is_damage(error) else Condition.FOREIGN)
        return replace(entry, condition=Condition.WHOLE)

    def before_commit(
        self, slot: str, new: Lineage, outgoing: Entry, backups: int, *, rotates: bool, is_detached: bool = False
    ) -> list[Entry]:
        """The history, examined as far as `plan_commit` needs. A routine save reads only the backups that are due.

        A snapshot's routine write to a server reads none. Only commits change the backups there, and the first
        one that recorded its ancestry has examined them all.
        """
        heir = Entry(None, lineage=new)
        is_routine = rotates and heir.descends_from(outgoing)
        if is_routine and self._store.is_remote:
            is_routine = outgoing.lineage is not None and outgoing.lineage.is_recorded
            if is_routine and is_detached:
                return []
        copies = self._store.history(slot)
        if is_routine:
            due = backups_in(copies)[backups - 1 :] if backups else []
            if all(heir.descends_from(self.entry(slot, number)) for number in due):
                return [Entry(copy) for copy in copies]
        entries = self.entries(slot, copies)
        rotating = [*(each for each in entries if isinstance(each.copy, int)), *[outgoing] * rotates]
        at_risk = [each for each in rotating if not heir.descends_from(each)]
        return [self.verified(slot, each) if any(map(each.descends_from, at_risk)) else each for each in entries]

    def is_lost(self, slot: str, copies: Sequence[int | str] | None = None) -> bool:
        """Whether a slot that has no save had one that the game did not delete.

        Longsave 1 and .NET leave no tombstones, so a slot whose newest backup is theirs counts as deleted.
        """
        copies = self._store.history(slot) if copies is None else copies
        backups = (self._reached(slot, number) for number in backups_in(copies))
        newest = next((each for each in backups if each.manifest is not None), None)
        if newest is None or newest.lineage is None or not newest.lineage.is_recorded:
            return False
        tombstones = [self._reached(slot, copy) for copy in copies if is_tombstone(copy)]
        return all(each.lineage is not None and each.order < newest.order for each in tombstones)

    def _reached(self, slot: str, copy: int | str) -> Entry:
        if (entry := self.entry(slot, copy)).condition is Condition.UNREACHABLE:
            raise StoreFailed(f"could not read the history of slot {slot!r}. Check the disk, then try again.")
        return entry

    def further_than(self, slot: str, loaded: Manifest) -> int | None:
        """The number of a good backup with progress that the save in place lacks, and that no save here replaced."""
        newest = self.entry(slot, 1)
        if newest.manifest is not None and not _may_be_further(newest, loaded):
            return None
        copies = self._store.history(slot)
        for number in backups_in(copies):
            if _may_be_further(backup := self.entry(slot, number), loaded):
                is_accounted_for = any(self.entry(slot, label).descends_from(backup) for label in labels_in(copies))
                if not is_accounted_for and self.verified(slot, backup).condition is Condition.WHOLE:
                    # Someone else may have saved since, which would have moved our save into the backups.
                    return number if self.entry(slot, None).lineage == loaded.lineage else None
        return None

    def keep(self, slot: str, files: Mapping[str, bytes], reason: Reason) -> str | None:
        """Add a kept save outside any commit, and return its label. None where the store cannot."""
        copies = self._store.history(slot)
        label = next_label(copies, reason)
        if not self._store.keep(slot, label, files):
            return None
        if reason is not Reason.UNREADABLE:
            self.prune(slot, [each for each in labels_in(copies) if reason_of(each) is reason][KEPT_PER_REASON - 1 :])
        return label

    def record_delete(self, slot: str, lineage: Lineage) -> str | None:
        return self.keep(slot, {_TOMBSTONE_FILE: msgspec.json.encode(lineage)}, Reason.DELETED)

    def prune(self, slot: str, labels: Iterable[str]) -> None:
        with suppress(StoreFailed):  # The next save that keeps one tries again.
            for label in labels:
                self._store.remove(slot, label)


def _may_be_further(backup: Entry, loaded: Manifest) -> bool:
    theirs, ours = backup.manifest, loaded.lineage
    if theirs is None or ours.descends_from(theirs.lineage):
        return False
    if theirs.lineage.descends_from(ours) or (theirs.lineage.is_recorded and ours.is_recorded):
        return True
    # Longsave 1 only ever counted upward in a slot.
    return theirs.lineage.playthrough == ours.playthrough and theirs.generation > loaded.generation > 0
