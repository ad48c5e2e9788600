"""What the two disk stores share: the layout under the root, locks, and the history of a slot."""

from __future__ import annotations

import errno
import hashlib
import os
import re
import threading
import zlib
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import ClassVar

from longsave.errors import InvalidRequest, SaveError, StoreFailed
from longsave.stores.browser.mounts import check_lasts
from longsave.stores.local import steps
from longsave.stores.local.disk import Disk
from longsave.stores.names import (
    BACKUP_FOLDER,
    KEPT_FOLDER,
    KEPT_LABEL,
    MAX_BACKUPS,
    WORK_FOLDER,
    check_slot,
    collision,
    fold,
    segment_problem,
)
from longsave.stores.protocol import Copy, Leftover, Store, Stored, changed_meanwhile, no_leases

_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOSPC, errno.EDQUOT)
_OF_THE_SYSTEM = re.compile(r"[.$]|lost\+found$|System Volume Information$")  # Found where a root is a whole drive.
_CROWDED = 200  # With this many entries in a folder, asking for a few names is quicker than listing it.
_WIDEST_GAP = 8
_LAST_ORDER = 2**62 - 1


class _Held(threading.local):
    """The slots that this thread is inside `lock` for, and the lock files that it really holds."""

    def __init__(self) -> None:
        self.slots: set[str] = set()
        self.locks: set[str] = set()


class LocalStore(Store):
    """A store under one folder. A subclass says how a single copy is held, read and swapped in."""

    _suffix: ClassVar[str]

    def __init__(self, root: str | os.PathLike[str]) -> None:
        if not os.fspath(root).strip() or "\0" in os.fspath(root):
            raise InvalidRequest("the save folder is blank, or is no path. Name one, such as user_dir('My Game').")
        check_lasts(root)
        self._root = os.path.abspath(root)
        self._work = os.path.join(self._root, WORK_FOLDER)
        self._inside = os.path.join(self._root, "")
        self._disk = Disk()
        self._held = _Held()
        self._spellings: dict[str, str] = {}  # Each folded name, as it was last seen on the disk.
        self._crowded: set[str] = set()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._root!r})"

    @property
    def root(self) -> Path:
        """The folder that holds the slots."""
        return Path(self._root)

    @abstractmethod
    def _slot_in(self, folder: str, name: str, is_folder: bool) -> str | None:
        """The last part of the slot's name, if this entry of `folder` is a save or a leftover."""

    @abstractmethod
    def _is_in_place(self, slot: str) -> bool:
        """Whether the slot's path holds a save, and lies inside no other. Lists no crowded folder."""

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

    def slots(self, prefix: str = "") -> set[str]:
        with self._reporting("list the slots"):
            found = {slot for slot in self._walk("", prefix) if slot.startswith(prefix)}
        self._spellings.update((fold(slot), slot) for slot in found)
        return found

    def read(self, slot: str, copy: Copy = None, *, max_bytes: int, metadata_only: bool = False) -> Stored | None:
        with self.lock(slot, write=False):
            path, stored = self._path(slot, copy), None
            if self._is_locked(slot):
                return self._read(path, max_bytes, metadata_only)
            with suppress(FileNotFoundError):
                stored = self._read(path, max_bytes, metadata_only)
            with self.lock(slot, write=False):  # The slot's first writer may have come meanwhile.
                if stored is None or self._is_locked(slot):
                    return self._read(path, max_bytes, metadata_only)
            return stored

    def history(self, slot: str) -> list[int | str]:
        with self.lock(slot, write=False):
            return [*self._backup_numbers(slot), *self._kept_labels(slot)]

    def vacated(self, prefix: str = "") -> dict[str, list[int | str]]:
        found: dict[str, list[int | str]] = {}
        with self._reporting("list the slots"):
            for slot, copy in self._vacated_copies("", prefix):
                if slot.startswith(prefix):
                    found.setdefault(slot, []).append(copy)
        return found

    def _vacated_copies(self, parent: str, prefix: str) -> Iterator[tuple[str, int | str]]:
        """Compares three listings by name, and opens nothing that belongs to a slot that is in place."""
        within = parent.split("/")[:-1]
        backup_folder = os.path.join(self._root, BACKUP_FOLDER, *within)
        kept_folder = os.path.join(self._root, BACKUP_FOLDER, KEPT_FOLDER, *within)
        backups, kept = self._disk.entries(backup_folder) or {}, self._disk.entries(kept_folder) or {}
        if not backups and not kept:
            return
        present = {fold(name) for name in self._disk.entries(os.path.join(self._root, *within)) or ()}
        endings = [fold(ending + self._suffix) for ending in ("", *(each.value for each in Leftover))]

        def is_vacant(name: str) -> bool:
            stem = fold(name)
            return all(stem + ending not in present for ending in endings) and not segment_problem(name)

        numbered, groups = re.compile(f"(.+)_([0-9]{{4}}){re.escape(self._suffix)}"), set()
        for name, is_folder in backups.items():
            if not (found := numbered.fullmatch(name)) or is_folder == bool(self._suffix):
                groups.update([name] if is_folder else [])
            elif fold(found[1]) + endings[0] not in present and is_vacant(found[1]):
                inner = self._disk.entries(os.path.join(backup_folder, name)) if is_folder else None
                if inner and all(inner.values()):
                    groups.add(name)
                elif int(found[2]):
                    yield parent + found[1], int(found[2])
        for name in [name for name, is_folder in kept.items() if is_folder]:
            inner = self._disk.entries(os.path.join(kept_folder, name)) or {}
            labels = self._labels_among(inner)
            if is_vacant(name):
                yield from ((parent + name, label) for label in labels)
            if len(labels) < len(inner):
                groups.add(name)
        for name in groups:
            group = f"{parent}{name}/"
            if not segment_problem(name) and (group.startswith(prefix) or prefix.startswith(group)):
                yield from self._vacated_copies(group, prefix)

    def next_order(self, at_least: int) -> int:
        path = os.path.join(self._work, "order")
        with self._reporting("number the save"):
            self._make_work_folder()
            with self._disk.lock(path + ".lock"):
                last = 0
                with suppress(FileNotFoundError, ValueError):
                    record = self._disk.read(path, 0, len(_order_record(0)))
                    if record == _order_record(number := int(record[:19])):
                        last = number
                order = min(max(last + 1, at_least), _LAST_ORDER)
                self._disk.overwrite(path, _order_record(order))
                return order

    def _kept_labels(self, slot: str) -> list[str]:
        with self.lock(slot, write=False):
            return self._labels_among(self._disk.entries(os.path.dirname(self._path(slot, "label"))) or ())

    def _labels_among(self, names: Iterable[str]) -> list[str]:
        return [found[1] for name in names if (found := re.fullmatch(f"({KEPT_LABEL}){self._suffix}", name))]

    def commit(
        self,
        slot: str,
        files: Mapping[str, bytes],
        *,
        expected: str | None,
        backups: int,
        keep_as: str | None = None,
    ) -> str:
        with self.lock(slot, write=True), ExitStack() as stack:
            current = self._path(slot)
            if self._token(current) != expected:
                raise changed_meanwhile(slot)
            self._check_label_is_free(slot, keep_as)
            if expected is None:
                stack.enter_context(self._shared_folders())
                self._check_room_for(slot)
            staged = stack.enter_context(self._scratch(slot, "new"))
            token = self._stage(staged, files)
            if expected is None:
                steps.make_folders(self._disk, os.path.dirname(current))
                steps.rename_all(self._disk, [(staged, current)], os.path.dirname(current))
            else:
                self._swap(slot, staged, backups, keep_as)
            return token

    def keep(self, slot: str, label: str, files: Mapping[str, bytes]) -> bool:
        with self.lock(slot, write=True):
            self._check_label_is_free(slot, label)
            target = self._path(slot, label)
            with self._scratch(slot, "new") as staged:
                self._stage(staged, files)
                with self._shared_folders():
                    steps.make_folders(self._disk, os.path.dirname(target))
                    steps.rename_all(self._disk, [(staged, target)], os.path.dirname(target))
        return True

    def _check_label_is_free(self, slot: str, label: str | None) -> None:
        if label is None:
            return
        if not re.fullmatch(KEPT_LABEL, label):
            raise InvalidRequest(f"{label!r} cannot label a kept save. Use a number and a word, as in '0001-forced'.")
        if self._disk.size(self._path(slot, label)) is not None:
            raise changed_meanwhile(slot)

    def remove_if(self, slot: str, expected: str, *, lease: str | None = None) -> None:
        if lease is not None:
            raise no_leases(self)
        with self.lock(slot, write=True):
            if self._token(self._path(slot)) != expected:
                raise changed_meanwhile(slot)
            self.remove(slot)

    def remove(self, slot: str, copy: Copy = None) -> bool:
        path = self._path(slot, copy)
        with self.lock(slot, write=False):
            if self._disk.size(path) is None:
                return False
            with self.lock(slot, write=True), self._shared_folders():
                if self._disk.size(path) is None:
                    return False
                steps.remove_tree(self._disk, self._work_path(slot, "new"))  # From a save that was killed.
                if isinstance(copy, int):
                    self._note_gaps(slot, [number for number in self._backup_numbers(slot) if number != copy])
                # Out of sight in one step, so that a crash cannot leave half of it.
                with self._scratch(slot, "old") as trash:
                    steps.rename_all(self._disk, [(path, trash)], os.path.dirname(path))
                self._prune(os.path.dirname(path))
                return True

    def lock(self, slot: str, *, write: bool) -> AbstractContextManager[None]:
        action = f"{'write' if write else 'read'} slot {slot!r}"
        is_inner = slot in self._held.slots and self._is_locked(slot)
        return self._reporting(action) if is_inner else self._locking(slot, write, action)

    @contextmanager
    def _locking(self, slot: str, write: bool, action: str) -> Iterator[None]:
        with self._reporting(action), ExitStack() as stack:
            is_outermost = slot not in self._held.slots
            if is_outermost:
                check_slot(slot)
                self._held.slots.add(slot)
                stack.callback(self._held.slots.remove, slot)
            if not self._is_locked(slot):
                self._acquire(slot, write, stack)
            # A commit checks a new slot's name, at the moment when that counts.
            if is_outermost and not self._is_plainly_own(slot) and (not write or self._is_present(slot)):
                self._check_is_own(slot)
            yield

    def _is_locked(self, slot: str) -> bool:
        return fold(slot) in self._held.locks

    def _is_present(self, slot: str) -> bool:
        moments = (None, *Leftover, None)  # A swap passes through these in turn.
        return any(self._disk.size(self._path(slot, copy)) is not None for copy in moments)

    def _acquire(self, slot: str, write: bool, stack: ExitStack) -> None:
        path = self._work_path(slot, "lock")
        # A reader leaves no trace in a folder that nobody has written to, or of a slot that is not there.
        if write:
            self._make_work_folder()
        elif self._disk.size(path) is None and (self._disk.size(self._work) is None or not self._is_present(slot)):
            return
        try:
            stack.enter_context(self._disk.lock(path))
        except OSError as error:
            if write or error.errno not in _READ_ONLY:
                raise
        else:
            self._held.locks.add(fold(slot))
            stack.callback(self._held.locks.remove, fold(slot))

    def _make_work_folder(self) -> None:
        if self._disk.size(self._work) is None:
            steps.make_folders(self._disk, self._root)
            self._disk.make_folder(self._work)

    def _shared_folders(self) -> AbstractContextManager[None]:
        """For what other slots' locks do not keep out: taking a new name, and making or removing a folder."""
        return self._disk.lock(os.path.join(self._work, "folders.lock"))

    @contextmanager
    def _reporting(self, action: str) -> Iterator[None]:
        try:
            yield
        except SaveError:
            raise
        except OSError as error:
            raise StoreFailed(
                f"could not {action} in {self._root}: {error}. Nothing is lost. Check the free space, the "
                "folder's permissions and other programs that use it, then try again."
            ) from error

    def _path(self, slot: str, copy: Copy = None) -> str:
        if copy is None:
            relative = slot
        elif isinstance(copy, Leftover):
            relative = slot + copy.value
        elif isinstance(copy, int):
            relative = f"{BACKUP_FOLDER}/{slot}_{copy:04}"
        else:
            # Inside the backup folder, so that a .NET game does not list it as a slot.
            relative = f"{BACKUP_FOLDER}/{KEPT_FOLDER}/{slot}/{copy}"
        return self._inside + relative.replace("/", os.sep) + self._suffix

    def _work_path(self, slot: str, purpose: str) -> str:
        name = hashlib.sha256(fold(slot).encode(errors="replace")).hexdigest()[:24]
        return f"{self._work}{os.sep}{name}.{purpose}"

    def _walk(self, parent: str, prefix: str = "") -> Iterator[str]:
        folder = os.path.join(self._root, *parent.split("/")[:-1])
        for name, is_folder in (self._disk.entries(folder) or {}).items():
            is_wanted = (parent + name).startswith(prefix) or prefix.startswith(f"{parent}{name}/")
            if not is_wanted or name in (BACKUP_FOLDER, WORK_FOLDER):
                continue
            with suppress(*[PermissionError] if _OF_THE_SYSTEM.match(name) else []):
                found = self._slot_in(folder, name, is_folder)
                if found is not None:
                    if not segment_problem(found):
                        yield parent + found
                elif is_folder and not segment_problem(name):
                    yield from self._walk(f"{parent}{name}/", prefix)

    def _is_plainly_own(self, slot: str) -> bool:
        """Spares most calls the listing in `_check_is_own`, which would make a menu of n slots cost n squared."""
        if not self._is_in_place(slot):
            return False
        if self._spellings.get(fold(slot)) == slot:
            return True
        # If the name is there and its other case is not, this file system tells them apart.
        return slot.isascii() and (slot.swapcase() == slot or self._disk.size(self._path(slot.swapcase())) is None)

    def _check_is_own(self, slot: str) -> Iterable[str]:
        """Refuse a name that would reach another slot's files, here or on a system that folds case.

        Returns the names beside the slot, to spare a second listing.
        """
        parent = ""
        for segment in slot.split("/"):
            folder = os.path.join(self._root, *parent.split("/")[:-1])
            entries = self._disk.entries(folder) or {}
            twins = {fold(segment + ending) for ending in ("", self._suffix, *(each.value for each in Leftover))}
            for name, is_folder in [entry for entry in entries.items() if fold(entry[0]) in twins]:
                found = self._slot_in(folder, name, is_folder)
                if found is not None:
                    # The file "a.save" is no twin of the slot "a.save", but it is in a folder's way.
                    in_the_way = fold(found) == fold(segment) or parent + segment != slot
                    if in_the_way and parent + found != slot:
                        raise collision(slot, parent + found)
                elif is_folder and not segment_problem(name) and (name != segment or parent + name == slot):
                    if parent + segment != slot and fold(name) != fold(segment):
                        continue
                    for inner in self._walk(f"{parent}{name}/"):
                        raise collision(slot, inner)
            parent += segment + "/"
        self._spellings[fold(slot)] = slot
        return entries

    def _check_room_for(self, slot: str) -> None:
        self._check_is_own(slot)

    def _backups_among(self, slot: str, names: Iterable[str]) -> list[int]:
        own = slot.rpartition("/")[2]
        stem, numbered = fold(own) + "_", re.compile(f"(.+)_([0-9]{{4}}){re.escape(self._suffix)}")
        numbers = set()
        for name in names:
            if fold(name).startswith(stem) and (found := numbered.fullmatch(name)) and fold(found[1]) == fold(own):
                # Where case is folded, the backups of a deleted twin are in our places, and must rotate too.
                if found[1] == own or self._disk.size(self._path(slot, int(found[2]))) is not None:
                    numbers.add(int(found[2]))
        return sorted(numbers - {0})

    def _note_gaps(self, slot: str, numbers: list[int]) -> None:
        """Mark a slot whose backups only a listing can find."""
        marker = self._work_path(slot, "gaps")
        if any(high - low > _WIDEST_GAP for low, high in zip([0, *numbers], numbers, strict=False)):
            self._disk.make_folder(marker)
            self._disk.flush_folder(self._work)
        elif self._disk.size(marker) is not None:
            self._disk.remove(marker)

    def _backup_numbers(self, slot: str) -> list[int]:
        """In a crowded folder, any beyond a wide gap that was made by hand wait until the others reach them."""
        folder = os.path.dirname(self._path(slot, 1))
        if folder not in self._crowded:
            names = self._disk.entries(folder, at_most=_CROWDED) or ()
            if len(names) < _CROWDED:
                return self._backups_among(slot, names)
            self._crowded.add(folder)
        if self._disk.size(self._work_path(slot, "gaps")) is not None:
            return self._backups_among(slot, self._disk.entries(folder) or ())
        numbers = [0]
        for number in range(1, MAX_BACKUPS + 2):
            if self._disk.size(self._path(slot, number)) is not None:
                numbers.append(number)
            elif number - numbers[-1] >= _WIDEST_GAP:
                break
        return numbers[1:]

    @contextmanager
    def _way_aside(self, slot: str, backups: int, keep_as: str | None) -> Iterator[tuple[steps.Renames, str]]:
        """The renames that free a place for the outgoing save without losing a backup, and that place.

        The backups that are due go only if the body succeeds.
        """
        target = self._path(slot, keep_as or 1)
        numbers = [] if keep_as else self._backup_numbers(slot)
        moves = [(old, new) for new, old in enumerate(numbers, 2)]
        for old, new in moves:
            if new < old:  # One by one, as two that close a gap could change places in a power cut.
                closing = [(self._path(slot, old), self._path(slot, new))]
                steps.rename_all(self._disk, closing, os.path.dirname(target))
        shifts = [(self._path(slot, old), self._path(slot, new)) for old, new in reversed(moves) if new > old]
        with nullcontext() if numbers else self._shared_folders():
            if not numbers:
                steps.make_folders(self._disk, os.path.dirname(target))
            yield shifts, target
        with suppress(OSError):  # The new save is durable. A backup that will not go is tried at the next one.
            if any(old - new >= _WIDEST_GAP - 1 for old, new in moves):
                self._note_gaps(slot, [])
            for _, number in moves[backups - 1 :]:
                if self._disk.size(due := self._path(slot, number)) is not None:
                    with self._scratch(slot, "old") as trash:
                        self._disk.rename(due, trash)

    def _scratch(self, slot: str, purpose: str) -> AbstractContextManager[str]:
        return steps.scratch(self._disk, self._work_path(slot, purpose))

    def _prune(self, folder: str) -> None:
        """Remove emptied folders: one left behind would look like a slot that has lost its files."""
        with suppress(OSError):
            while folder != self._root and self._disk.entries(folder, at_most=1) == {}:
                self._disk.remove(folder)
                folder = os.path.dirname(folder)


def _order_record(order: int) -> bytes:
    """Of one length, so that one write replaces it, and with a check, so that damage cannot pass for a number."""
    return b"%019d %08x\n" % (order, zlib.crc32(b"%d" % order))
