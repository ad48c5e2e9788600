"""A slot as one zip file."""

from __future__ import annotations

import hashlib
import io
import os
import struct
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import IO, TYPE_CHECKING

from longsave.errors import CorruptData, TooLarge, describe
from longsave.limits import too_many_bytes
from longsave.stores.local import steps
from longsave.stores.local.base import LocalStore
from longsave.stores.local.disk import Disk
from longsave.stores.local.layout import ZIP_SUFFIX
from longsave.stores.local.litter import ZIP_START, is_litter, is_system_folder, without_finders
from longsave.stores.local.takeover import TakingOver
from longsave.stores.names import Files, is_metadata, name_problem
from longsave.stores.protocol import Stored

if TYPE_CHECKING:
    from zipfile import ZipInfo

    from _typeshed import WriteableBuffer

_BLOCK = 1 << 24
_START = 1024
_MOST_INFLATED = 1 << 28
_SMALL = 1 << 15  # One read of this much costs less than the several that would pick out the metadata.
_UTF8_NAMES = 0x800
_ENTRY_HEADER = struct.Struct("<18xI4xHH")  # The lengths of its content, its name and its extra field.


class ZipSlots(LocalStore):
    """The slots that are zip files."""

    _suffix = ZIP_SUFFIX

    def _slot_in(self, parent: str, name: str, is_folder: bool) -> str | None:
        slot = name.removesuffix(ZIP_SUFFIX)
        return slot if slot != name and not is_folder and self._is_ours(parent + slot) else None

    def _is_save(self, slot: str) -> bool:
        return self._layout.exists(slot) and not self._disk.is_folder(self._layout.path(slot)) and self._is_ours(slot)

    def _is_ours(self, slot: str) -> bool:
        """Beside another kind's saves, a file that ends in .save may be from before the game used longsave."""
        if "._" in slot and is_litter(self._disk, *os.path.split(self._layout.path(slot))):
            return False
        if not self._is_guest:
            return True
        path = self._layout.path(slot)
        with suppress(FileNotFoundError):
            if self._disk.size(path) and self._disk.read(path, 0, len(ZIP_START)) == ZIP_START:
                return True
        return self._history.has_saves(slot)

    def _is_inside_a_save(self, slot: str) -> bool:
        return False

    def _read(self, path: str, max_bytes: int, metadata_only: bool) -> Stored | None:
        size = self._disk.size(path)
        if size is None or (size <= _SMALL and self._disk.is_folder(path)):
            return None
        parts = _DiskFile(self._disk, path, size)
        source: IO[bytes]
        if size > max_bytes or (metadata_only and size > _SMALL):
            # Taken first: should the file change in between, the token is stale and a commit conflicts.
            source, token = io.BufferedReader(parts), "" if metadata_only else self._token(path) or ""
        else:
            whole = self._disk.read(path)
            source, size = io.BytesIO(whole), len(whole)
            token = "" if metadata_only else hashlib.sha256(whole).hexdigest()
        try:
            return Stored(_unzip(source, size, max_bytes, metadata_only), token)
        except TooLarge as error:
            return Stored({}, token, error)
        except Exception as error:  # zipfile has no one error for a damaged archive.
            if parts.failure is not None:
                raise parts.failure from None
            problem = CorruptData(f"{os.path.basename(path)} is not a whole zip file ({describe(error)}).")
            return Stored(_salvage(source, min(size, max_bytes)), token, problem)

    def _read_all(self, path: str) -> Stored | None:
        stored = self._read(path, max(self._disk.size(path) or 0, _MOST_INFLATED), metadata_only=False)
        if stored is None:
            return None
        if isinstance(stored.problem, TooLarge):
            raise stored.problem
        if stored.problem is None and any(map(is_metadata, stored.files)):
            return stored
        # It stays a damaged save, and whoever tries to repair it has every byte.
        metadata = {name: raw for name, raw in stored.files.items() if is_metadata(name) and not name_problem(name)}
        return Stored({**(metadata or {"metadata.json": b""}), "damaged.zip": self._disk.read(path)}, stored.token)

    def _token(self, path: str) -> str | None:
        size = self._disk.size(path)
        if size is None:
            return None
        content = hashlib.sha256()
        for start in range(0, size, _BLOCK):
            content.update(self._disk.read(path, start, min(_BLOCK, size - start)))
        return content.hexdigest()

    def _stage(self, path: str, files: Mapping[str, bytes]) -> str:
        self._disk.write(path, raw := zipped(files))
        return hashlib.sha256(raw).hexdigest()

    def _swap(self, slot: str, staged: str, backups: int, keep_as: str | None) -> None:
        layout, current = self._layout, self._layout.target(slot)
        if not backups and keep_as is None:
            self._disk.rename(staged, current)
            self._disk.flush_folder(os.path.dirname(current))
            return
        # The old save is copied aside, not moved, so that the slot is never empty. FAT has no hard links.
        old = self._disk.read(current)
        first = layout.path(slot, 1)
        if keep_as is None and self._disk.size(first) == len(old) and self._has_content(first, old):
            self._history.discard(slot, 1)  # An interrupted commit made it. Rotating it would push out another.
        self._history.make_way(slot, backups, keep_as, partial(self._copy_and_replace, slot, old, staged, current))

    def _copy_and_replace(
        self, slot: str, old: bytes, staged: str, current: str, shifts: steps.Renames, aside: str
    ) -> None:
        with self._layout.scratch(slot, "old", aside) as copy:
            renames, history = [*shifts, (copy, aside)], os.path.dirname(aside)
            self._disk.write(copy, old)
            steps.rename_all(self._disk, renames, history)
            try:
                self._disk.rename(staged, current)
            except OSError:
                with suppress(OSError):
                    if self._disk.size(staged) is not None:  # If the rename happened, the copy must stay.
                        steps.undo(self._disk, renames, history)
                raise
            try:
                self._disk.flush_folder(os.path.dirname(current))
            except OSError:
                with suppress(OSError):
                    steps.undo(self._disk, [*shifts, (current, aside)], history)
                raise

    def _has_content(self, path: str, content: bytes) -> bool:
        # Saves of one size are common, and two that differ do so in the metadata, which comes first.
        return self._disk.read(path, 0, _START) == content[:_START] and self._disk.read(path) == content


class ZipStore(TakingOver, ZipSlots):
    """Each slot is one file, `<slot>.save`. One rename commits it, and cloud sync cannot mix two saves."""


def zipped(files: Mapping[str, bytes]) -> bytes:
    import zipfile

    buffer = io.BytesIO()
    archive = zipfile.ZipFile(buffer, "w")  # Closing it after a Ctrl-C would raise ValueError in place of that.
    for name, raw in sorted(files.items(), key=lambda file: not is_metadata(file[0])):  # For `_salvage`.
        entry = zipfile.ZipInfo(name)
        entry.external_attr = 0o644 << 16
        archive.writestr(entry, raw)
    archive.close()
    return buffer.getvalue()


def _salvage(source: IO[bytes], max_bytes: int) -> dict[str, bytes]:
    """What is left of a broken zip's metadata. It can still tell which playthrough a backup must be from."""
    source.seek(0)
    with suppress(struct.error):
        size, name_length, extra_length = _ENTRY_HEADER.unpack(source.read(_ENTRY_HEADER.size))
        name = source.read(name_length + extra_length)[:name_length].decode(errors="replace")
        if is_metadata(name):
            return {name: source.read(min(size, max_bytes))}
    return {}


def _unzip(source: IO[bytes], size: int, max_bytes: int, metadata_only: bool) -> Files:
    import zipfile

    files = {}
    room = max_bytes  # For all compressed entries together, or many small ones would add up to a bomb.
    with zipfile.ZipFile(source) as archive:
        entries = [entry for entry in archive.infolist() if not entry.is_dir()]
        if sum(entry.compress_size for entry in entries) > size:
            raise zipfile.BadZipFile("it declares more content than it has")
        for name, entry in _by_name(entries).items():
            if metadata_only and not is_metadata(name):
                continue
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise zipfile.BadZipFile(f"{entry.filename!r} is zipped with a method other than store or deflate")
            if entry.compress_type == zipfile.ZIP_DEFLATED:
                room -= entry.file_size
            elif entry.file_size != entry.compress_size:
                raise zipfile.BadZipFile(f"it gives two sizes for {entry.filename!r}")
            if entry.file_size > max_bytes or room < 0:
                raise too_many_bytes(max_bytes).within(entry.filename)
            with archive.open(entry) as file:
                files[name] = file.read(entry.file_size + 1)
    return Files(without_finders(files))


def _by_name(entries: list[ZipInfo]) -> dict[str, ZipInfo]:
    """A player who unpacks a save and zips it again often gets its folder into the archive too."""
    named = {}
    for entry in entries:
        name = entry.filename
        if not entry.flag_bits & _UTF8_NAMES and not name.isascii():
            with suppress(UnicodeError):  # macOS and Info-ZIP write UTF-8 without saying so.
                name = name.encode("cp437").decode()
        if "/" not in name or not is_system_folder(name.partition("/")[0]):
            named[name] = entry
    if any(map(is_metadata, named)):
        return named
    named = {name.replace("\\", "/"): entry for name, entry in named.items()}  # As PowerShell writes them.
    folders = {name[: name.rfind("/") + 1] for name in named if is_metadata(name.rpartition("/")[2])}
    outer = min(folders, key=len, default="")
    if not all(folder.startswith(outer) for folder in folders):  # It holds several saves, so none can be chosen.
        return named
    inner = {name.removeprefix(outer): entry for name, entry in named.items() if name.startswith(outer)}
    return {name: entry for name, entry in named.items() if not name.startswith(outer)} | inner


class _DiskFile(io.RawIOBase):
    """Lets zipfile read just the parts that it needs, through the seam."""

    def __init__(self, disk: Disk, path: str, size: int) -> None:
        self._disk, self._position = disk, 0
        self.name, self.size = path, size
        self.failure: OSError | None = None  # zipfile would report a failing disk as a bad archive.

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = (0, self._position, self.size)[whence] + offset
        if position < 0:
            raise OSError("seek before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: WriteableBuffer) -> int:
        view = memoryview(buffer)
        if self._position >= self.size:
            return 0
        try:
            data = self._disk.read(self.name, self._position, len(view))
        except OSError as error:
            self.failure = error
            raise
        view[: len(data)] = data
        self._position += len(data)
        return len(data)
