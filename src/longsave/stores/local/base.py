"""What the two disk stores share. A subclass says how a single copy is recognised, read and swapped in."""

from __future__ import annotations

import os
import re
import sys
from abc import abstractmethod
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import ClassVar, TypeVar

from longsave.errors import InvalidRequest
from longsave.stores.browser.mounts import check_lasts
from longsave.stores.local import order, steps
from longsave.stores.local.disk import Disk
from longsave.stores.local.history import History
from longsave.stores.local.layout import Layout, Reporting
from longsave.stores.local.listing import Listing, wanted_for
from longsave.stores.local.litter import without_finders
from longsave.stores.names import KEPT_LABEL, check_slot, collision, fold, is_metadata
from longsave.stores.protocol import Commit, Copy, Leftover, Store, Stored, changed_meanwhile, no_leases

T = TypeVar("T")


class LocalStore(Store):
    """The slots of one kind under a folder.

    Public methods take the game's name for a slot. The others take its spelling on the disk, and need its lock.
    """

    _suffix: ClassVar[str]

    def __init__(self, root: str | os.PathLike[str], *, is_guest: bool = False) -> None:
        """A guest is not the game's own kind, so it needs better signs to take something for a save."""
        if not os.fspath(root).strip() or "\0" in os.fspath(root):
            raise InvalidRequest("the save folder is blank, or is not a path. Name one, such as user_dir('My Game').")
        check_lasts(root)
        self._is_guest = is_guest
        self._layout = Layout(os.path.abspath(root), self._suffix)
        self._history, self._listing = History(self._layout), Listing(self._layout, self._slot_in)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._layout.root!r})"

    @property
    def root(self) -> Path:
        """The folder that holds the slots."""
        return Path(self._layout.root)

    @property
    def _disk(self) -> Disk:
        return self._layout.disk

    @abstractmethod
    def _slot_in(self, parent: str, name: str, is_folder: bool) -> str | None:
        """The last part of the slot's name, if this entry of the folder `parent` is a save or a leftover."""

    @abstractmethod
    def _is_save(self, slot: str) -> bool:
        """Whether what is in the slot's place is a save, whole or damaged. Nothing else is ever moved or removed."""

    @abstractmethod
    def _is_inside_a_save(self, slot: str) -> bool:
        """Lists no crowded folder."""

    @abstractmethod
    def _read(self, path: str, max_bytes: int, metadata_only: bool) -> Stored | None: ...

    @abstractmethod
    def _token(self, path: str) -> str | None:
        """What `_read` would give as the token."""

    @abstractmethod
    def _stage(self, path: str, files: Mapping[str, bytes]) -> str:
        """Write and flush a whole copy where no reader looks, and return its token."""

    @abstractmethod
    def _swap(self, slot: str, staged: str, backups: int, keep_as: str | None) -> None:
        """Put the staged copy in place of the current save."""

    def _leftovers(self, slot: str) -> list[Leftover]:
        return []

    def slots(self, prefix: str = "") -> list[str]:
        return list(self._slots(prefix, ()))

    def _slots(self, prefix: str, skipped: Container[str]) -> set[str]:
        """The folders in `skipped` are known to be another kind's slots, and are not opened."""
        with self._reporting("list the slots"):
            return self._listing.slots(prefix, skipped)

    def vacated(self, prefix: str = "") -> dict[str, list[int | str]]:
        return self._vacated(prefix, self._listing)

    def _vacated(self, prefix: str, skipped: Container[str]) -> dict[str, list[int | str]]:
        found: dict[str, list[int | str]] = {}
        with self._reporting("list the slots"):
            for name, copy in self._history.vacated("", wanted_for(prefix), skipped):
                if (slot := self._listing.shown(name)).startswith(prefix):
                    found.setdefault(slot, []).append(copy)
        return found

    def next_order(self, at_least: int) -> int:
        return order.next_order(self._layout, at_least)

    def lock(self, slot: str, *, write: bool) -> AbstractContextManager[object]:
        check_slot(slot)
        try:
            return self._layout.lock(slot, write=write)
        except OSError:
            with self._reporting("write" if write else "read", slot):
                raise

    def read(self, slot: str, copy: Copy = None, *, max_bytes: int, metadata_only: bool = False) -> Stored | None:
        with self._reporting("read", slot):
            with self.lock(slot, write=False):
                if self._layout.is_locked(slot):
                    return self._read_copy(slot, copy, max_bytes, metadata_only)
            # There is no lock until a root's first writer comes, and one may come during this read.
            with suppress(FileNotFoundError):
                stored = self._read_copy(slot, copy, max_bytes, metadata_only)
                with self.lock(slot, write=False):
                    if not self._layout.is_locked(slot):
                        return stored
            with self.lock(slot, write=False):
                return self._read_copy(slot, copy, max_bytes, metadata_only)

    def _read_copy(self, slot: str, copy: Copy, max_bytes: int, metadata_only: bool) -> Stored | None:
        if slot in self._listing and not isinstance(copy, Leftover):  # Its name has been checked already.
            stored = self._read(self._layout.path(slot, copy), max_bytes, metadata_only)
            if stored is not None and any(map(is_metadata, stored.files)):
                return stored
        name, is_save = self._find(slot)
        if not self._has(name, copy, is_save):
            return None
        return self._read(self._layout.path(name, copy), max_bytes, metadata_only)

    def history(self, slot: str) -> list[int | str]:
        with self._reporting("read", slot), self.lock(slot, write=False):
            name, _ = self._find(slot)
            return self._copies(name)

    def _copies(self, slot: str) -> list[int | str]:
        return [*self._history.numbers(slot), *self._history.labels(slot)]

    def leftovers(self, slot: str) -> list[Leftover]:
        with self._reporting("read", slot), self.lock(slot, write=False):
            if found := self._leftovers(self._listing.spelled(slot)):
                self._find(slot)
            return found

    def commit(
        self,
        slot: str,
        files: Mapping[str, bytes],
        *,
        expected: str | None,
        backups: int,
        keep_as: str | None = None,
    ) -> str:
        return self._commit(slot, files, expected, backups, keep_as)

    def commit_all(self, commits: Sequence[Commit]) -> list[str]:
        if len(commits) != 1 or commits[0].lease is not None:
            return super().commit_all(commits)
        return [self._commit(each.slot, each.files, each.expected, each.backups, each.keep_as) for each in commits]

    def _commit(
        self, slot: str, files: Mapping[str, bytes], expected: str | None, backups: int, keep_as: str | None
    ) -> str:
        with self._reporting("write", slot), self.lock(slot, write=True):
            name = self._check_token(slot, expected)
            self._check_label_is_free(name, keep_as)
            if expected is None:
                with self._layout.lock_folders():
                    self._make_room(name)
                    return self._create(name, files)
            with self._layout.scratch(name, "new", self._layout.target(name)) as staged:
                token = self._stage(staged, without_finders(files))
                indexed = self._listing.index.current_above(name)
                self._swap(name, staged, backups, keep_as)
                self._listing.index.restamp(indexed)
                return token

    def keep(self, slot: str, label: str, files: Mapping[str, bytes]) -> bool:
        with self._reporting("write", slot), self.lock(slot, write=True):
            name, _ = self._find(slot)
            self._check_label_is_free(name, label)
            self._add_to_history(name, label, files)
        return True

    def remove_if(self, slot: str, expected: str, *, lease: str | None = None) -> None:
        if lease is not None:
            raise no_leases(self)
        with self._reporting("write", slot), self.lock(slot, write=True):
            self._remove(self._check_token(slot, expected), None)

    def remove(self, slot: str, copy: Copy = None) -> bool:
        with self._reporting("write", slot), self.lock(slot, write=False):
            name, is_save = self._find(slot)
            if not self._has(name, copy, is_save):
                return False
            with self.lock(slot, write=True):
                if not self._layout.exists(name, copy):
                    return False
                self._remove(name, copy)
                return True

    # What a takeover needs. `Holder` says what each must do.

    def _holds(self, slot: str) -> bool:
        with self._reporting("read", slot):
            name = self._listing.spelled(slot)
            if self._layout.exists(name) and (name in self._listing or self._is_save(name)):
                return True
            # The last look is for a swap that has ended meanwhile.
            return bool(self._leftovers(name)) or (
                not self._suffix and self._layout.exists(name) and self._is_save(name)
            )

    def _history_length(self, slot: str) -> int:
        with self._reporting("read", slot):
            return len(self._copies(self._listing.spelled(slot)))

    def _check_name_is_free(self, slot: str) -> None:
        with self._reporting("read", slot):
            self._find(slot)

    def _refuses_takeover(self, slot: str) -> bool:
        """A link stays as it is, or what it leads to would go stale."""
        with self._reporting("read", slot):
            return self._disk.is_link(self._layout.path(self._listing.spelled(slot)))

    def _exclusively(self, slot: str, work: Callable[[], T]) -> T:
        return work()

    def _export(self, slot: str, copy: Copy) -> Stored | None:
        with self._reporting("read", slot):
            name, is_save = self._find(slot)
            return self._read_all(self._layout.path(name, copy)) if self._has(name, copy, is_save) else None

    def _read_all(self, path: str) -> Stored | None:
        return self._read(path, sys.maxsize, metadata_only=False)

    def _adopt(
        self, slot: str, history: Iterable[tuple[int | str, Mapping[str, bytes]]], files: Mapping[str, bytes] | None
    ) -> None:
        with self._reporting("write", slot), self.lock(slot, write=True), self._layout.lock_folders():
            name, numbers = self._listing.spelled(slot), []
            self._make_room(name)
            for copy, earlier in history:
                if self._layout.exists(name, copy):
                    raise changed_meanwhile(slot)
                if isinstance(copy, int):
                    numbers.append(copy)
                    self._history.note_gaps(name, sorted(numbers))
                self._add_to_history(name, copy, earlier)
            if files is not None:
                self._create(name, files)

    def _reporting(self, action: str, slot: str | None = None) -> Reporting:
        return Reporting(self._layout.root, action, slot)

    def _find(self, slot: str) -> tuple[str, bool]:
        """The slot's spelling, and whether it has a save. Raises if the name would reach another slot's files."""
        name = self._listing.spelled(slot)
        is_save = self._is_save(name)
        if not is_save or self._is_inside_a_save(name) or not self._listing.is_spelled_so(name):
            self._listing.check_is_own(name)
        if is_save:
            self._listing.note_seen(name)
        else:
            self._check_link(name)
        return name, is_save

    def _check_link(self, slot: str) -> None:
        """A save on a drive that is not plugged in must not pass for none."""
        link, target = self._layout.path(slot), self._layout.target(slot)
        if target != link and self._disk.size(os.path.dirname(target)) is None:
            raise FileNotFoundError(f"{link} is a link to {target}, which cannot be reached")

    def _has(self, slot: str, copy: Copy, is_save: bool) -> bool:
        if isinstance(copy, Leftover):
            return copy in self._leftovers(slot)
        return is_save if copy is None else self._layout.exists(slot, copy)

    def _check_token(self, slot: str, expected: str | None) -> str:
        name = self._listing.spelled(slot)
        # A new slot's name is checked under the lock on folders, at the moment when that counts.
        is_save = self._layout.exists(name) and self._find(slot)[1]
        if (self._token(self._layout.path(name)) if is_save else None) == expected:
            return name
        is_twin = expected is None and name != slot and fold(name) == fold(slot)
        raise collision(slot, name) if is_twin else changed_meanwhile(slot)

    def _check_label_is_free(self, slot: str, label: str | None) -> None:
        if label is None:
            return
        if not re.fullmatch(KEPT_LABEL, label):
            raise InvalidRequest(f"{label!r} cannot label a kept save. Use a number and a word, as in '0001-forced'.")
        if self._layout.exists(slot, label):
            raise changed_meanwhile(slot)

    def _make_room(self, slot: str) -> None:
        """Like `_create`, this needs the lock on folders."""
        self._listing.take_name(slot)
        self._check_link(slot)
        self._clear_the_way(slot)

    def _create(self, slot: str, files: Mapping[str, bytes]) -> str:
        target, index = self._layout.target(slot), self._listing.index
        with self._layout.scratch(slot, "new", target) as staged:
            token = self._stage(staged, without_finders(files))
            indexed = index.current_above(slot)
            if slot[: slot.rfind("/") + 1] not in indexed:  # A crowded folder has long been there.
                steps.make_folders(self._disk, os.path.dirname(target))
            steps.rename_all(self._disk, [(staged, target)], os.path.dirname(target))
            index.restamp(indexed)
            return token

    def _clear_the_way(self, slot: str) -> None:
        """Refuse to put a save where the game or the player keeps something else."""
        path = self._layout.target(slot)
        is_taken = self._disk.size(path) is not None and not self._layout.remove_if_empty(path)
        while not is_taken and self._disk.size(path := os.path.dirname(path)) is None:
            pass
        if is_taken or (path.startswith(os.path.join(self._layout.root, "")) and not self._disk.is_folder(path)):
            raise InvalidRequest(
                f"slot {slot!r} cannot be saved, because {path} is in its way and is not a save. Nothing was "
                "changed. Choose another name, or move that away."
            )

    def _add_to_history(self, slot: str, copy: int | str, files: Mapping[str, bytes]) -> None:
        target = self._layout.path(slot, copy)
        with self._layout.scratch(slot, "new", target) as staged:
            self._stage(staged, without_finders(files))
            with self._layout.lock_folders():
                steps.make_folders(self._disk, os.path.dirname(target))
                steps.rename_all(self._disk, [(staged, target)], os.path.dirname(target))

    def _remove(self, slot: str, copy: Copy) -> None:
        """Of a slot that is a link, only the link goes."""
        layout, path = self._layout, self._layout.path(slot, copy)
        with layout.lock_folders():
            for purpose in ("new", "old"):  # From a save that was killed.
                steps.remove_tree(self._disk, layout.scratch(slot, purpose, layout.target(slot)).path)
            if isinstance(copy, int):
                self._history.note_gaps(slot, [number for number in self._history.numbers(slot) if number != copy])
            indexed = self._listing.index.current_above(slot)
            # Out of sight in one step, so that a crash cannot leave half of it.
            with layout.scratch(slot, "old", path) as trash:
                steps.rename_all(self._disk, [(path, trash)], os.path.dirname(path))
            layout.prune(os.path.dirname(path))
            self._listing.index.restamp(indexed)
