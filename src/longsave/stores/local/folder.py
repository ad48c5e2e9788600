"""A slot as a folder of files."""

from __future__ import annotations

import hashlib
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from unicodedata import normalize

from longsave.errors import InvalidRequest
from longsave.limits import too_many_bytes
from longsave.stores.local import steps
from longsave.stores.local.base import LocalStore
from longsave.stores.local.layout import OUR_JSON, ZIP_SUFFIX
from longsave.stores.local.litter import is_litter, may_be_finders
from longsave.stores.local.takeover import TakingOver
from longsave.stores.names import Files, is_metadata
from longsave.stores.protocol import Leftover, Stored

_BLOCK = 1 << 24
_FILES_IN_A_SAVE = 100
_FILES_SAMPLED = 4
_START = 1024
_PROVIDERS_START = re.compile(rb"\xc1LS|LSE1|\W*" + OUR_JSON)  # Binary, encrypted, or JSON.
_NOT_OURS = (ZIP_SUFFIX, ".txt", ".md")
_LIKE_A_PROVIDERS_FILE = re.compile(r".*\.(json|bin)(\.(gz|zst|enc))*")


class FolderSlots(LocalStore):
    """The slots that are folders.

    No system replaces a folder in one step, so a commit puts the whole new save beside the old as
    `<slot>_tmp`, and recovery finishes the swap if it is interrupted.
    """

    _suffix = ""

    def promote(self, slot: str, leftover: Leftover, *, backups: int, keep_as: str | None = None) -> None:
        with self._reporting("write", slot), self.lock(slot, write=True):
            name, is_save = self._find(slot)
            source, current = self._layout.path(name, leftover), self._layout.target(name)
            self._check_label_is_free(name, keep_as)
            if is_save:
                self._disk.flush_folder(os.path.dirname(current))  # A killed writer may not have.
                self._replace(name, source, backups, keep_as)
            else:
                self._clear_the_way(name)
                steps.rename_all(self._disk, [(source, current)], os.path.dirname(current))

    def _leftovers(self, slot: str) -> list[Leftover]:
        target = self._layout.target(slot)
        found = {
            each: self._disk.entries(target + each.value)
            for each in Leftover
            if self._disk.is_folder(target + each.value)
        }
        if not found or any(map(_any_metadata, found.values())) or self._is_save(slot) or self._history.has_saves(slot):
            return list(found)
        # With no save near it, it is the start of one only if it holds nothing else.
        return [each for each, names in found.items() if all(map(_LIKE_A_PROVIDERS_FILE.fullmatch, names or ()))]

    def _slot_in(self, parent: str, name: str, is_folder: bool) -> str | None:
        layout = self._layout
        if not is_folder:
            # A link leads nowhere in the middle of a swap.
            is_link = not name.endswith(ZIP_SUFFIX) and self._disk.is_link(layout.path(parent + name))
            return name if is_link and self._leftovers(parent + name) else None
        slot = next((name.removesuffix(each.value) for each in Leftover if name.endswith(each.value)), name)
        # One that has gone since it was listed may be in the middle of a swap.
        for moment in (name, *[slot, slot + Leftover.INCOMING.value] * 2, slot):
            if (entries := self._disk.entries(layout.path(parent + moment))) is not None:
                if self._has_metadata(parent + moment, entries):
                    return slot
                is_damaged = self._has_lost_metadata(parent + slot, entries if moment == slot else {})
                if is_damaged or self._disk.size(layout.path(parent + moment)) is not None:
                    return slot if is_damaged else None
        return None

    def _is_save(self, slot: str) -> bool:
        entries = self._disk.entries(self._layout.path(slot))
        return entries is not None and (self._has_metadata(slot, entries) or self._has_lost_metadata(slot, entries))

    def _has_metadata(self, folder: str, entries: Mapping[str, bool]) -> bool:
        """Beside another kind's saves, a "metadata.json" is as likely a mod's, and "metadata.save" is a zip slot."""
        names = [name for name, is_folder in entries.items() if is_metadata(name) and not is_folder]
        if not self._is_guest:
            return bool(names)
        if names == ["metadata.json"]:
            path = os.path.join(self._layout.path(folder), names[0])
            with suppress(FileNotFoundError):
                return bool(self._disk.size(path)) and OUR_JSON in self._disk.read(path, 0, _BLOCK)
        return any(not name.endswith(_NOT_OURS) for name in names)

    def _has_lost_metadata(self, slot: str, entries: Mapping[str, bool]) -> bool:
        """Its history or its files tell such a save from a folder of screenshots. One that holds slots is neither."""
        path = self._layout.path(slot)
        if not (self._history.has_saves(slot) or self._has_providers_files(path, entries)) or self._has_zips(path):
            return False
        return not any(entries.values()) or not any(self._listing.walk(slot + "/"))

    def _has_providers_files(self, folder: str, entries: Mapping[str, bool]) -> bool:
        names = [
            name for name, is_folder in entries.items() if not is_folder and _LIKE_A_PROVIDERS_FILE.fullmatch(name)
        ]
        for path in (os.path.join(folder, name) for name in sorted(names)[:_FILES_SAMPLED]):
            with suppress(FileNotFoundError, PermissionError, zlib.error):
                start = self._disk.read(path, 0, _START) if self._disk.size(path) else b""
                if path.endswith(".gz"):
                    start = zlib.decompressobj(wbits=31).decompress(start, _START)
                if _PROVIDERS_START.match(start):
                    return True
        return False

    def _is_inside_a_save(self, slot: str) -> bool:
        while slot := slot.rpartition("/")[0]:
            if _any_metadata(self._disk.entries(self._layout.path(slot), at_most=_FILES_IN_A_SAVE)):
                return True
        return False

    def _copies(self, slot: str) -> list[int | str]:
        # For zip files, "_backup/a_0001" holds the backups of the slots under "a_0001/".
        copies = super()._copies(slot)
        return [copy for copy in copies if not (self._is_guest and self._has_zips(self._layout.path(slot, copy)))]

    def _has_zips(self, folder: str) -> bool:
        return any(name.endswith(ZIP_SUFFIX) for name, _ in self._files(folder, deep=True))

    def _read(self, path: str, max_bytes: int, metadata_only: bool) -> Stored | None:
        files = Files()
        for name, file in self._files(path, deep=not metadata_only):
            if metadata_only and not is_metadata(name):
                continue
            if (size := self._disk.size(file)) is None:  # A link to nothing.
                continue
            if size > max_bytes:
                token = "" if metadata_only else self._token(path)
                return Stored({}, token or "", too_many_bytes(max_bytes).within(name))
            files[name] = self._disk.read(file) if size else b""  # Opening a pipe would wait for ever.
        if not files and self._disk.size(path) is None:
            return None
        return Stored(files, "" if metadata_only else _token_of((name, [raw]) for name, raw in files.items()))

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
                if not (may_be_finders(name) and is_litter(self._disk, folder, name)):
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
        incoming = self._layout.path(slot, Leftover.INCOMING)
        folder = os.path.dirname(incoming)
        steps.rename_all(self._disk, [(staged, incoming)], folder)
        try:
            self._replace(slot, incoming, backups, keep_as)
        except OSError:
            with suppress(OSError):
                if self._layout.exists(slot):
                    steps.undo(self._disk, [(staged, incoming)], folder)
            raise

    def _replace(self, slot: str, source: str, backups: int, keep_as: str | None) -> None:
        layout, current = self._layout, self._layout.target(slot)

        def move(shifts: steps.Renames, aside: str) -> None:
            steps.rename_all(self._disk, [*shifts, (current, aside), (source, current)], os.path.dirname(current))

        def drop() -> None:
            with layout.scratch(slot, "old", current) as trash:
                move([], trash)

        def copy_and_drop(shifts: steps.Renames, aside: str) -> None:
            with layout.scratch(slot, "old", aside) as copy:
                old = self._read_all(current)
                self._stage(copy, old.files if old else {})
                steps.rename_all(self._disk, [*shifts, (copy, aside)], os.path.dirname(aside))
            drop()

        if not backups and keep_as is None:
            drop()
        elif layout.link_above(current) is None and layout.link_above(layout.path(slot, keep_as or 1)) is None:
            self._history.make_way(slot, backups, keep_as, move)
        else:
            if keep_as is None and self._token(layout.path(slot, 1)) == self._token(current):
                self._history.discard(slot, 1)  # An interrupted commit made it. Rotating it would push out another.
            self._history.make_way(slot, backups, keep_as, copy_and_drop)


class FolderStore(TakingOver, FolderSlots):
    """Each slot is a folder under `root`: easy to read and diff, and shared with Workes.SaveSystem."""


def _any_metadata(entries: Mapping[str, bool] | None) -> bool:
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
        marks.append((normalize("NFC", name), quick, strong.hexdigest()))
    return hashlib.sha256(ascii(sorted(marks)).encode()).hexdigest()
