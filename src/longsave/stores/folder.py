"""A slot as a folder of files."""

from __future__ import annotations

import hashlib
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from longsave.errors import InvalidRequest
from longsave.limits import too_many_bytes
from longsave.stores.local import LocalStore, Renames
from longsave.stores.names import collision, fold, is_metadata
from longsave.stores.protocol import Leftover, Stored

_BLOCK = 1 << 24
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
            if self._disk.size(current) is None:
                self._rename_all([(source, current)])
            else:
                self._replace(slot, source, backups, keep_as)

    def _slot_in(self, folder: str, name: str, is_folder: bool) -> str | None:
        if not is_folder:
            return None
        entries = self._disk.entries(os.path.join(folder, name)) or {}
        if not any(is_metadata(entry) and not inner for entry, inner in entries.items()):
            return None
        for leftover in Leftover:
            if name.endswith(leftover.value):
                return name.removesuffix(leftover.value)
        return name

    def _check_room_for(self, slot: str) -> None:
        super()._check_room_for(slot)
        # The backups of "a_0001/b" would lie inside the first backup of "a".
        parent, _, name = slot.rpartition("/")
        for sibling in self._disk.entries(os.path.dirname(self._path(slot))) or ():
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
            if (self._disk.size(file) or 0) > max_bytes:
                token = "" if metadata_only else self._token(path)
                return Stored({}, token or "", too_many_bytes(max_bytes).within(name))
            files[name] = self._disk.read(file)
        return Stored(files, _token_of((name, [raw]) for name, raw in files.items()))

    def _token(self, path: str) -> str | None:
        if self._disk.size(path) is None:
            return None
        return _token_of((name, self._blocks(file)) for name, file in self._files(path, deep=True))

    def _blocks(self, file: str) -> Iterator[bytes]:
        size = self._disk.size(file) or 0
        return (self._disk.read(file, start, min(_BLOCK, size - start)) for start in range(0, size, _BLOCK))

    def _files(self, folder: str, *, deep: bool, within: str = "") -> Iterator[tuple[str, str]]:
        for name, is_folder in (self._disk.entries(folder) or {}).items():
            path = os.path.join(folder, name)
            if not is_folder:
                yield within + name, path
            elif deep and not self._disk.is_link(path):
                yield from self._files(path, deep=True, within=f"{within}{name}/")

    def _stage(self, path: str, files: Mapping[str, bytes]) -> str:
        self._disk.make_folder(path)
        for name, raw in files.items():
            file = os.path.join(path, *name.split("/"))
            if not os.path.normpath(file).startswith(path + os.sep):
                raise InvalidRequest(f"the file name {name!r} leads out of its slot. Remove that file.")
            self._make_folders(os.path.dirname(file))
            self._disk.write(file, raw)
        for inner in sorted({"", *(name.rpartition("/")[0] for name in files)}):
            self._disk.flush_folder(os.path.join(path, *inner.split("/")) if inner else path)
        return _token_of((name, [raw]) for name, raw in files.items())

    def _swap(self, slot: str, staged: str, backups: int, keep_as: str | None) -> None:
        # The new save must outlast a power cut before the old one leaves its place.
        incoming = [(staged, self._path(slot, Leftover.INCOMING))]
        self._rename_all(incoming)
        try:
            self._replace(slot, incoming[0][1], backups, keep_as)
        except OSError:
            with suppress(OSError):
                if self._disk.size(self._path(slot)) is not None:
                    self._undo(incoming)
            raise

    def _replace(self, slot: str, source: str, backups: int, keep_as: str | None) -> None:
        current = self._path(slot)
        with self._scratch(slot, "replaced") as trash:
            way: tuple[Renames, str] = self._make_way(slot, keep_as) if backups or keep_as else ([], trash)
            shifts, aside = way
            self._rename_all([*shifts, (current, aside), (source, current)])
        if backups and keep_as is None:
            self._drop_backups_past(slot, backups)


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
