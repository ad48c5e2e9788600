"""What the two disk stores share: the layout under the root, locks, and the history of a slot."""

from __future__ import annotations

import errno
import hashlib
import os
import re
import threading
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import ClassVar

from longsave.errors import InvalidRequest, SaveError, StoreFailed
from longsave.stores.disk import Disk
from longsave.stores.names import (
    BACKUP_FOLDER,
    KEPT_FOLDER,
    WORK_FOLDER,
    check_slot,
    collision,
    fold,
    segment_problem,
)
from longsave.stores.protocol import Copy, Leftover, Store, Stored, changed_meanwhile

Renames = list[tuple[str, str]]

_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOSPC)
_KEPT_LABEL = r"[0-9]{4,}-[a-z]+"


class _Held(threading.local):
    def __init__(self) -> None:
        self.locks: set[str] = set()


class LocalStore(Store):
    """A store under one folder. A subclass says how a single copy is held, read and swapped in."""

    _suffix: ClassVar[str]

    def __init__(self, root: str | os.PathLike[str]) -> None:
        if not os.fspath(root).strip():
            raise InvalidRequest("the save folder is blank. Name one, such as user_dir('My Game').")
        self._root = os.path.abspath(root)
        self._work = os.path.join(self._root, WORK_FOLDER)
        self._disk = Disk()
        self._held = _Held()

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
            return {slot for slot in self._walk("", prefix) if slot.startswith(prefix)}

    def read(self, slot: str, copy: Copy = None, *, max_bytes: int, metadata_only: bool = False) -> Stored | None:
        with self.lock(slot, write=False):
            return self._read(self._path(slot, copy), max_bytes, metadata_only)

    def history(self, slot: str) -> list[int | str]:
        with self.lock(slot, write=False):
            kept = self._matching(os.path.dirname(self._path(slot, "label")), f"({_KEPT_LABEL})")
            return [*self._backup_numbers(slot), *kept]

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
            if expected is None:
                # Two new slots that collide have different locks, so new slots take turns.
                stack.enter_context(self._disk.lock(os.path.join(self._work, "new-slot.lock")))
                self._check_room_for(slot)
            staged = stack.enter_context(self._scratch(slot, "new"))
            token = self._stage(staged, files)
            if expected is None:
                self._make_folders(os.path.dirname(current))
                self._rename_all([(staged, current)])
            else:
                self._swap(slot, staged, backups, keep_as)
            return token

    def remove(self, slot: str, copy: Copy = None) -> bool:
        path = self._path(slot, copy)
        with self.lock(slot, write=False):
            if self._disk.size(path) is None:
                return False
        with self.lock(slot, write=True):
            if self._disk.size(path) is None:
                return False
            self._discard(slot, path)
            self._prune(os.path.dirname(path))
            return True

    @contextmanager
    def lock(self, slot: str, *, write: bool) -> Iterator[None]:
        path = self._work_path(slot, "lock")
        with self._reporting(f"{'write' if write else 'read'} slot {slot!r}"), ExitStack() as stack:
            if path not in self._held.locks:
                check_slot(slot)
                if write:
                    self._make_folders(self._work)
                if self._acquire(slot, path, write, stack):
                    self._held.locks.add(path)
                    stack.callback(self._held.locks.remove, path)
                self._check_is_own(slot, write)
            yield

    def _acquire(self, slot: str, path: str, write: bool, stack: ExitStack) -> bool:
        # A reader leaves no trace in a folder that nobody has written to, or of a slot that is not there.
        if not write:
            moments = (None, Leftover.INCOMING, None)  # A swap passes through these in turn.
            present = any(self._disk.size(self._path(slot, copy)) is not None for copy in moments)
            if not present or self._disk.size(self._work) is None:
                return False
        try:
            stack.enter_context(self._disk.lock(path))
        except OSError as error:
            if write or error.errno not in _READ_ONLY:
                raise
            return False
        return True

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
        return os.path.join(self._root, *(relative + self._suffix).split("/"))

    def _work_path(self, slot: str, purpose: str) -> str:
        name = hashlib.sha256(fold(slot).encode(errors="replace")).hexdigest()[:24]
        return os.path.join(self._work, f"{name}.{purpose}")

    def _walk(self, parent: str, prefix: str = "") -> Iterator[str]:
        folder = os.path.join(self._root, *parent.split("/"))
        for name, is_folder in (self._disk.entries(folder) or {}).items():
            if not ((parent + name).startswith(prefix) or prefix.startswith(f"{parent}{name}/")):
                continue
            found = self._slot_in(folder, name, is_folder)
            if found is not None:
                if not segment_problem(found):
                    yield parent + found
            elif is_folder and not segment_problem(name):
                yield from self._walk(f"{parent}{name}/", prefix)

    def _check_is_own(self, slot: str, write: bool) -> None:
        """Refuse a name that would reach another slot's files, here or on a system that folds case."""
        parent = ""
        *outer, last = slot.split("/")
        for segment in (*outer, last):
            folder = os.path.join(self._root, *parent.split("/"))
            for name, is_folder in self._namesakes(folder, segment, write):
                found = self._slot_in(folder, name, is_folder)
                if found is not None:
                    # The file "a.save" is no twin of the slot "a.save", but it is in a folder's way.
                    in_the_way = fold(found) == fold(segment) or parent + segment != slot
                    if in_the_way and parent + found != slot:
                        raise collision(slot, parent + found)
                elif is_folder and (name != segment or parent + name == slot):
                    if parent + segment != slot and fold(name) != fold(segment):
                        continue
                    for inner in self._walk(f"{parent}{name}/"):
                        raise collision(slot, inner)
            parent += segment + "/"

    def _namesakes(self, folder: str, segment: str, thorough: bool) -> list[tuple[str, bool]]:
        """The entries of `folder` that could stand for `segment`."""
        twins = {fold(segment), fold(segment + self._suffix)}
        if not thorough:
            # Listing a folder for every read would make a menu of n slots cost n squared. If the name
            # is there and its other case is not, this file system tells them apart and has no twin.
            name = segment + self._suffix
            here, other = (self._disk.size(os.path.join(folder, n)) for n in (name, name.swapcase()))
            if here is not None and other is None and not self._is_folder_for_a_file(folder, name):
                return [(name, not self._suffix)]
        entries = (self._disk.entries(folder) or {}).items()
        return [(n, is_folder) for n, is_folder in entries if (n.lower() if n.isascii() else fold(n)) in twins]

    def _is_folder_for_a_file(self, folder: str, name: str) -> bool:
        return bool(self._suffix) and self._disk.entries(os.path.join(folder, name)) is not None

    def _check_room_for(self, slot: str) -> None:
        self._check_is_own(slot, write=True)

    def _matching(self, folder: str, pattern: str) -> list[str]:
        exact = re.compile(pattern + re.escape(self._suffix))
        return [found[1] for found in map(exact.fullmatch, self._disk.entries(folder) or ()) if found]

    def _backup_numbers(self, slot: str) -> list[int]:
        folder = os.path.dirname(self._path(slot, 1))
        found = self._matching(folder, re.escape(slot.rpartition("/")[2]) + "_([0-9]{4})")
        return sorted(number for number in map(int, found) if number)

    def _make_way(self, slot: str, keep_as: str | None) -> tuple[Renames, str]:
        """Where the outgoing save goes, and the renames that free that place without losing a backup."""
        target = self._path(slot, keep_as or 1)
        self._make_folders(os.path.dirname(target))
        if keep_as is not None:
            return [], target
        moves = [(old, new) for new, old in enumerate(self._backup_numbers(slot), 2) if old != new]
        ordered = [m for m in moves if m[1] < m[0]] + [m for m in reversed(moves) if m[1] > m[0]]
        return [(self._path(slot, old), self._path(slot, new)) for old, new in ordered], target

    def _drop_backups_past(self, slot: str, backups: int) -> None:
        # The new save is durable by now. A backup that will not go is tried again at the next save.
        with suppress(OSError):
            for number in self._backup_numbers(slot):
                if number > backups:
                    self._discard(slot, self._path(slot, number), flush=False)

    def _rename_all(self, renames: Renames) -> None:
        """Rename in order, then flush the last target's folder. On an error, put everything back."""
        done: Renames = []
        try:
            for source, target in renames:
                self._disk.rename(source, target)
                done.append((source, target))
            self._disk.flush_folder(os.path.dirname(renames[-1][1]))
        except OSError:
            self._undo(done)
            raise

    def _undo(self, renames: Renames) -> None:
        # Stopping part of the way back is safe: it is a state that a crash could have left.
        with suppress(OSError):
            for source, target in reversed(renames):
                self._disk.rename(target, source)

    def _discard(self, slot: str, path: str, *, flush: bool = True) -> None:
        """Take a copy out of sight in one step, so that a crash cannot leave half of it."""
        with self._scratch(slot, "old") as trash:
            self._disk.rename(path, trash)
            if flush:
                self._disk.flush_folder(os.path.dirname(path))

    @contextmanager
    def _scratch(self, slot: str, purpose: str) -> Iterator[str]:
        path = self._work_path(slot, purpose)
        self._remove_tree(path)
        try:
            yield path
        finally:
            with suppress(OSError):
                self._remove_tree(path)

    def _remove_tree(self, path: str) -> None:
        if not self._disk.is_link(path):
            if self._disk.size(path) is None:
                return
            for name in self._disk.entries(path) or ():
                self._remove_tree(os.path.join(path, name))
        self._disk.remove(path)

    def _make_folders(self, folder: str) -> None:
        parent = os.path.dirname(folder)
        if self._disk.size(folder) is None and parent != folder:
            self._make_folders(parent)
            self._disk.make_folder(folder)
            self._disk.flush_folder(parent)

    def _prune(self, folder: str) -> None:
        """Remove emptied folders: one left behind would look like a slot that has lost its files."""
        with suppress(OSError), self._disk.lock(os.path.join(self._work, "new-slot.lock")):
            while folder != self._root and self._disk.entries(folder) == {}:
                self._disk.remove(folder)
                folder = os.path.dirname(folder)
