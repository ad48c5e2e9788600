"""Lets a game change between FolderStore, ZipStore and SqliteStore on one root, and keep its players' saves.

A slot has one holder: the game's own kind of store if that has the save, else the kind that has it. Every call goes
to the holder, but a commit first hands the slot over to the game's own kind.
"""

from __future__ import annotations

import os
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, cast

from longsave.errors import CorruptData, InvalidRequest, SaveError, StoreFailed, VersionTooNew
from longsave.stores.chunks.protocol import no_chunks, roots_outside
from longsave.stores.local.base import LocalStore
from longsave.stores.local.disk import Disk
from longsave.stores.local.handover import Holder, copy_slot, drain
from longsave.stores.local.layout import Layout, Reporting
from longsave.stores.names import DATABASE_FILE, check_commits, check_slot
from longsave.stores.protocol import BatchingStore, Commit, Copy, Leftover, Stored, changed_meanwhile

if TYPE_CHECKING:
    from longsave.stores.sqlite import SqliteSlots


class TakingOver(BatchingStore):
    """Goes before a `Holder` in a store's bases, and lets that store reach the slots of the other kinds."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        from longsave.stores.local.folder import FolderSlots
        from longsave.stores.local.zip import ZipSlots

        super().__init__(root)  # type: ignore[call-arg]
        self._shared = self._layout if isinstance(self, LocalStore) else Layout(os.path.abspath(root), "")
        self._on_disk: list[LocalStore] = [
            kind(root, is_guest=True) for kind in (FolderSlots, ZipSlots) if not isinstance(self, kind)
        ]
        self._seen: Container[str] = self._listing if isinstance(self, LocalStore) else ()
        self._in_database = _InDatabase(self._shared) if isinstance(self, LocalStore) else None

    @property
    def _own(self) -> Holder:
        return cast(Holder, super())

    @property
    def _disk(self) -> Disk:
        return self._shared.disk

    @_disk.setter
    def _disk(self, disk: Disk) -> None:
        self._shared.disk = disk
        for store in self._on_disk:
            store._layout.disk = disk

    def _others(self) -> Sequence[Holder]:
        database = None if self._in_database is None else self._in_database.holder()
        return self._on_disk if database is None else [*self._on_disk, database]

    def _holder(self, slot: str) -> Holder | None:
        """None for the game's own kind."""
        check_slot(slot)
        if self._own._holds(slot):
            return None
        others = self._others()
        if (holder := next((other for other in others if other._holds(slot)), None)) is not None:
            return holder
        # Only history is left, if anything. Of two, the shorter is a copy that was interrupted.
        lengths = [other._history_length(slot) for other in others]
        if any(lengths) and max(lengths) > self._own._history_length(slot):
            return others[lengths.index(max(lengths))]
        return None

    def slots(self, prefix: str = "") -> list[str]:
        found = set(self._own.slots(prefix))
        for other in self._others():
            found.update(other._slots(prefix, found) if isinstance(other, LocalStore) else other.slots(prefix))
        return sorted(found)

    def inherited(self, prefix: str) -> set[str]:
        """Those of `slots` that another kind holds."""
        found: set[str] = set()
        for other in self._others():
            found.update(other._slots(prefix, self._seen) if isinstance(other, LocalStore) else other.slots(prefix))
        return {slot for slot in found if not self._own._holds(slot)}

    def vacated(self, prefix: str = "") -> dict[str, list[int | str]]:
        own, others = self._own, self._others()
        found = dict(own.vacated(prefix))
        for other in others:
            theirs = other._vacated(prefix, self._seen) if isinstance(other, LocalStore) else other.vacated(prefix)
            found.update({slot: copies for slot, copies in theirs.items() if len(copies) > len(found.get(slot, ()))})
        return {slot: copies for slot, copies in found.items() if not any(each._holds(slot) for each in (own, *others))}

    def read(self, slot: str, copy: Copy = None, *, max_bytes: int, metadata_only: bool = False) -> Stored | None:
        if copy is None and (stored := self._own.read(slot, max_bytes=max_bytes, metadata_only=metadata_only)):
            return stored
        check_slot(slot)
        with Reporting(self._shared.root, "read", slot), self._shared.lock(slot, write=False):  # It may be moving.
            return (self._holder(slot) or self._own).read(slot, copy, max_bytes=max_bytes, metadata_only=metadata_only)

    def history(self, slot: str) -> list[int | str]:
        return (self._holder(slot) or self._own).history(slot)

    def leftovers(self, slot: str) -> list[Leftover]:
        return (self._holder(slot) or self._own).leftovers(slot)

    def promote(self, slot: str, leftover: Leftover, *, backups: int, keep_as: str | None = None) -> None:
        (self._holder(slot) or self._own).promote(slot, leftover, backups=backups, keep_as=keep_as)

    def keep(self, slot: str, label: str, files: Mapping[str, bytes]) -> bool:
        holder = self._sole_holder(slot, label)
        if holder is not None and self.chunks is not None and roots_outside(files):
            with Reporting(self._shared.root, "write", slot), self._shared.lock(slot, write=True):
                holder = self._move_here(slot, holder, label)
        self._check_can_hold(holder, slot, files)
        return (holder or self._own).keep(slot, label, files)

    def remove(self, slot: str, copy: Copy = None) -> bool:
        return (self._sole_holder(slot) or self._own).remove(slot, copy)

    def remove_if(self, slot: str, expected: str, *, lease: str | None = None) -> None:
        (self._sole_holder(slot) or self._own).remove_if(slot, expected, lease=lease)

    def commit_all(self, commits: Sequence[Commit]) -> list[str]:
        check_commits(commits)
        ready = []
        for commit in commits:
            with Reporting(self._shared.root, "write", commit.slot), self._shared.lock(commit.slot, write=True):
                holder, commit = self._route(commit)
                self._check_can_hold(holder, commit.slot, commit.files)
                if len(commits) == 1:
                    return (holder or self._own).commit_all([commit])
            if holder is not None:
                raise InvalidRequest(
                    f"slot {commit.slot!r} is in another kind of store, and could not be taken over, so it cannot "
                    "be part of a transaction. Nothing was written. Save it alone, or under another name."
                )
            ready.append(commit)
        return self._own.commit_all(ready)

    def _check_can_hold(self, holder: Holder | None, slot: str, files: Mapping[str, bytes]) -> None:
        """The database reclaims the chunks that none of its own saves needs, so such a save must not lie beside it."""
        if (holder or self).chunks is not None or not (roots := roots_outside(files)):
            return
        if self.chunks is not None:
            raise StoreFailed(
                f"slot {slot!r} could not be moved into the database, which its chunks need.",
                hint="Nothing is lost. It may be a link, the disk may be full, or another program may be using it. "
                "Save to another slot, or mend that and try again.",
            )
        for storage in filter(None, (other.chunks for other in self._others())):
            if not all(storage.missing(root.world, [(b"", root.id)]) for root in roots):
                raise no_chunks(type(self).__name__)

    def _route(self, commit: Commit) -> tuple[Holder | None, Commit]:
        """Who is to make the commit, and the commit with the token that they know. This needs the slot's lock."""
        if not self._involves_others(commit.slot, is_new=commit.expected is None):
            return None, commit
        if (holder := self._holder(commit.slot)) is None:
            self._gather(commit.slot, None, commit.keep_as)
            return None, commit
        return holder._exclusively(commit.slot, partial(self._take_over, commit, holder))

    def _involves_others(self, slot: str, *, is_new: bool) -> bool:
        if is_new:
            for other in self._others():
                if other._holds(slot) or other._history_length(slot):
                    return True
                other._check_name_is_free(slot)
            return False
        try:
            return any(other._holds(slot) for other in self._others())
        except (StoreFailed, CorruptData):
            return not self._own._holds(slot)  # Trouble with another kind must not stop a save of our own.

    def _take_over(self, commit: Commit, holder: Holder) -> tuple[Holder | None, Commit]:
        slot = commit.slot
        self._gather(slot, holder, commit.keep_as)
        if commit.expected != _token(holder, slot) or commit.keep_as in holder.history(slot):
            raise changed_meanwhile(slot)
        now = self._move_here(slot, holder, commit.keep_as)
        return now, replace(commit, expected=_token(now or self._own, slot))

    def _move_here(self, slot: str, holder: Holder, spared: str | None) -> Holder | None:
        """Returns the slot's holder afterwards."""
        if holder._refuses_takeover(slot) or holder.leftovers(slot):
            return holder
        with suppress(SaveError):  # A full disk, say. The save matters more than the move, which the next one repeats.
            copy_slot(slot, holder, self._own)
        now = self._holder(slot)
        self._gather(slot, now, spared)
        return now

    def _sole_holder(self, slot: str, spared: str | None = None) -> Holder | None:
        """Copies that a holder hides must not come to light when its own are removed."""
        holder = self._holder(slot)
        with suppress(SaveError):
            if holder is not None or any(each._holds(slot) or each._history_length(slot) for each in self._others()):
                with Reporting(self._shared.root, "write", slot), self._shared.lock(slot, write=True):
                    self._gather(slot, holder := self._holder(slot), spared)
        return holder

    def _gather(self, slot: str, holder: Holder | None, spared: str | None) -> None:
        """Leave `holder` the only one with copies of the slot."""
        sources = [other for other in self._others() if other is not holder]
        for source in sources if holder is None else [self._own, *sources]:
            with suppress(SaveError):  # What is left stays hidden until the next write.
                if (source._holds(slot) or source._history_length(slot)) and not source._refuses_takeover(slot):
                    source._exclusively(slot, partial(drain, slot, source, holder or self._own, spared))


class _InDatabase:
    """The slots of a SqliteStore on the same root. Nothing is imported or opened unless its file is there."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._path = layout, layout.under_root(DATABASE_FILE)
        self._slots: SqliteSlots | None = None
        self._last_seen: tuple[object, Holder | None] = (None, None)

    def holder(self) -> Holder | None:
        """None for a database that is empty or cannot be opened: it must not keep a game from its own saves."""
        with Reporting(self._layout.root, "look for the saves"):
            stamp = self._layout.disk.stamp(self._path)
        if stamp != self._last_seen[0]:
            self._last_seen = stamp, None if stamp is None else self._open()
        return self._last_seen[1]

    def _open(self) -> Holder | None:
        try:
            from longsave.stores.sqlite import SqliteSlots

            self._slots = self._slots or SqliteSlots(self._layout.root)
            if not self._slots._is_empty():
                return self._slots
            self._slots.close()
        except (CorruptData, VersionTooNew, ImportError) as error:
            import logging

            logging.getLogger("longsave").warning("the saves in %s are left out: %s", self._path, error)
        return None


def _token(holder: Holder, slot: str) -> str | None:
    stored = holder.read(slot, max_bytes=0)
    return None if stored is None else stored.token
