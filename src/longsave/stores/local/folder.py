"""A slot as a folder of files."""

from __future__ import annotations

import hashlib
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress

from longsave.errors import InvalidRequest
from longsave.limits import too_many_bytes
from longsave.stores.local import steps
from longsave.stores.local.base import LocalStore
from longsave.stores.names import collision, fold, is_metadata
from longsave.stores.protocol import Leftover, Stored

_BLOCK = 1 << 24
_FILES_IN_A_SAVE = 100
_LIKE_A_BACKUP = re.compile(r"(.+)_[0-9]{4}")


class FolderStore(LocalStore):
    """Each slot is a folder under `root`: easy to read and diff, and shared with Workes.SaveSystem.

    No system replaces a folder in one step, so a commit puts the whole new save beside the old as
    `<slot>_tmp`, and recovery finishes the swap if it is interrupted.
    """

    _suffix = ""

    def leftovers(self, slot: str) -> list[Leftover]:
        with self.lock(slot, write=False):
            return [each for each in Leftover if self._disk.size(self._path(slot, each)) is not None]

    def promote(self, slot: str, leftover: Leftover, *, backups: int, keep_as: str | None = None) -> None:
        with self.lock(slot, write=True):
            source, current = self._path(slot, leftover), self._path(slot)
            self._check_label_is_free(slot, keep_as)
            if self._disk.size(current) is None:
                steps.rename_all(self._disk, [(source, current)], os.path.dirname(current))
            else:
                self._disk.flush_folder(os.path.dirname(current))  # A killed writer may not have.
                self._replace(slot, source, backups, keep_as)

    def _slot_in(self, folder: str, name: str, is_folder: bool) -> str | None:
        if not is_folder:
            return None
        slot = next((name.removesuffix(each.value) for each in Leftover if name.endswith(each.value)), name)
        # One that has gone since it was listed may be in the middle of a swap.
        for moment in (name, *[slot, slot + Leftover.INCOMING.value] * 2, slot):
            if entries := self._disk.entries(os.path.join(folder, moment)):
                return slot if _has_metadata(entries) or self._has_lost_metadata(folder, moment, entries) else None
        return None

    def _has_lost_metadata(self, folder: str, name: str, entries: dict[str, bool]) -> bool:
        """Only a backup tells such a save from a folder of screenshots."""
        slot = os.path.relpath(os.path.join(folder, name), self._root).replace(os.sep, "/")
        return not any(entries.values()) and self._disk.size(self._path(slot, 1)) is not None

    def _is_in_place(self, slot: str) -> bool:
        if not _has_metadata(self._disk.entries(self._path(slot))):
            return False
        while slot := slot.rpartition("/")[0]:
            if _has_metadata(self._disk.entries(self._path(slot), at_most=_FILES_IN_A_SAVE)):
                return False
        return True

    def _check_room_for(self, slot: str) -> None:
        siblings = self._check_is_own(slot)
        # The backups of "a_0001/b" would lie inside the first backup of "a".
        parent, _, name = slot.rpartition("/")
        for sibling in [each for each in siblings if each[-5:-4] == "_"]:
            if (like := _LIKE_A_BACKUP.fullmatch(sibling)) and fold(like[1]) == fold(name):
                for other in self._walk(f"{parent}/{sibling}/".lstrip("/")):
                    raise collision(slot, other)
        while parent:
            if (like := _LIKE_A_BACKUP.fullmatch(parent)) and like[1] in self._walk("", like[1]):
                raise collision(slot, like[1])
            parent = parent.rpartition("/")[0]

    def _read(self, path: str, max_bytes: int, metadata_only: bool) -> Stored | None:
        if self._disk.size(path) is None:
            return None
        files = {}
        for name, file in self._files(path, deep=not metadata_only):
            if metadata_only and not is_metadata(name):
                continue
            if (size := self._disk.size(file)) is None:  # A link to nothing.
                continue
            if size > max_bytes:
                token = "" if metadata_only else self._token(path)
                return Stored({}, token or "", too_many_bytes(max_bytes).within(name))
            files[name] = self._disk.read(file) if size else b""  # Opening a pipe would wait for ever.
        return Stored(files, _token_of((name, [raw]) for name, raw in files.items()))

    def _token(self, path: str) -> str | None:
        if self._disk.size(path) is None:
            return None
        sizes = ((name, file, self._disk.size(file)) for name, file in self._files(path, deep=True))
        return _token_of((name, self._blocks(file, size)) for name, file, size in sizes if size is not None)

    def _blocks(self, file: str, size: int) -> Iterator[bytes]:
        return (self._disk.read(file, start, min(_BLOCK, size - start)) for start in range(0, size, _BLOCK))

    def _files(self, folder: str, *, deep: bool, within: str = "") -> Iterator[tuple[str, str]]:
        for name, is_folder in (self._disk.entries(folder) or {}).items():
            path = os.path.join(folder, name)
            if not is_folder:
                yield within + name, path
            elif deep and not self._disk.is_link(path):
                yield from self._files(path, deep=True, within=f"{within}{name}/")

    def _stage(self, path: str, files: Mapping[str, bytes]) -> str:
        paths = {name: os.path.normpath(os.path.join(path, *name.split("/"))) for name in files}
        folders = {path}
        for name, inner in paths.items():
            if not inner.startswith(path + os.sep):
                raise InvalidRequest(f"the file name {name!r} leads out of its slot. Remove that file.")
            while (inner := os.path.dirname(inner)) not in folders:
                folders.add(inner)
        for folder in sorted(folders):
            self._disk.make_folder(folder)
        for name, raw in files.items():
            self._disk.write(paths[name], raw)
        for folder in sorted(folders):
            self._disk.flush_folder(folder)
        return _token_of((name, [raw]) for name, raw in files.items())

    def _swap(self, slot: str, staged: str, backups: int, keep_as: str | None) -> None:
        # The new save must outlast a power cut before the old one leaves its place.
        incoming = self._path(slot, Leftover.INCOMING)
        folder = os.path.dirname(incoming)
        steps.rename_all(self._disk, [(staged, incoming)], folder)
        try:
            self._replace(slot, incoming, backups, keep_as)
        except OSError:
            with suppress(OSError):
                if self._disk.size(self._path(slot)) is not None:
                    steps.undo(self._disk, [(staged, incoming)], folder)
            raise

    def _replace(self, slot: str, source: str, backups: int, keep_as: str | None) -> None:
        current = self._path(slot)
        with ExitStack() as stack:
            if backups or keep_as:
                shifts, aside = stack.enter_context(self._way_aside(slot, backups, keep_as))
            else:
                shifts, aside = [], stack.enter_context(self._scratch(slot, "old"))
            steps.rename_all(self._disk, [*shifts, (current, aside), (source, current)], os.path.dirname(current))


def _has_metadata(entries: Mapping[str, bool] | None) -> bool:
    return any(is_metadata(name) and not is_folder for name, is_folder in (entries or {}).items())


def _token_of(files: Iterable[tuple[str, Iterable[bytes]]]) -> str:
    """From content, not times: cloud sync touches files, and a failing disk changes them untouched."""
    marks = []
    for name, blocks in files:
        # The metadata holds the other files' hashes, so for those a quick check for damage is enough.
        strong, quick = hashlib.sha256(), 0
        for block in blocks:
            quick = zlib.crc32(block, quick)
            if is_metadata(name):
                strong.update(block)
        marks.append((name, quick, strong.hexdigest()))
    return hashlib.sha256(ascii(sorted(marks)).encode()).hexdigest()
