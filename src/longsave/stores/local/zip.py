"""A slot as one zip file."""

from __future__ import annotations

import hashlib
import io
import os
import struct
from collections.abc import Mapping
from contextlib import suppress
from typing import IO, TYPE_CHECKING

from longsave.errors import CorruptData, TooLarge, describe
from longsave.limits import too_many_bytes
from longsave.stores.local import steps
from longsave.stores.local.base import LocalStore
from longsave.stores.local.disk import Disk
from longsave.stores.names import is_metadata
from longsave.stores.protocol import Stored

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_BLOCK = 1 << 24
_START = 1024
_ENTRY_HEADER = struct.Struct("<18xI4xHH")  # The lengths of its content, its name and its extra field.


class ZipStore(LocalStore):
    """Each slot is one file, `<slot>.save`. One rename commits it, and cloud sync cannot mix two saves."""

    _suffix = ".save"

    def _slot_in(self, folder: str, name: str, is_folder: bool) -> str | None:
        return name.removesuffix(self._suffix) if not is_folder and name.endswith(self._suffix) else None

    def _is_in_place(self, slot: str) -> bool:
        path = self._path(slot)
        return self._disk.size(path) is not None and self._disk.entries(path, at_most=1) is None

    def _read(self, path: str, max_bytes: int, metadata_only: bool) -> Stored | None:
        size = self._disk.size(path)
        if size is None:
            return None
        parts = _DiskFile(self._disk, path, size)
        source: IO[bytes]
        if metadata_only or size > max_bytes:
            # Taken first: should the file change in between, the token is stale and a commit conflicts.
            source, token = io.BufferedReader(parts), "" if metadata_only else self._token(path) or ""
        else:
            whole = self._disk.read(path)
            source, token, size = io.BytesIO(whole), hashlib.sha256(whole).hexdigest(), len(whole)
        try:
            return Stored(_unzip(source, size, max_bytes, metadata_only), token)
        except TooLarge as error:
            return Stored({}, token, error)
        except Exception as error:  # zipfile has no one error for a damaged archive.
            if parts.failure is not None:
                raise parts.failure from None
            problem = CorruptData(f"{os.path.basename(path)} is not a whole zip file ({describe(error)}).")
            return Stored(_salvage(source, min(size, max_bytes)), token, problem)

    def _token(self, path: str) -> str | None:
        size = self._disk.size(path)
        if size is None:
            return None
        content = hashlib.sha256()
        for start in range(0, size, _BLOCK):
            content.update(self._disk.read(path, start, min(_BLOCK, size - start)))
        return content.hexdigest()

    def _stage(self, path: str, files: Mapping[str, bytes]) -> str:
        import zipfile

        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, raw in sorted(files.items(), key=lambda file: not is_metadata(file[0])):  # For `_salvage`.
                entry = zipfile.ZipInfo(name)
                entry.external_attr = 0o644 << 16
                archive.writestr(entry, raw)
        self._disk.write(path, buffer.getvalue())
        return hashlib.sha256(buffer.getvalue()).hexdigest()

    def _swap(self, slot: str, staged: str, backups: int, keep_as: str | None) -> None:
        current = self._path(slot)
        folder = os.path.dirname(current)
        if not backups and keep_as is None:
            self._disk.rename(staged, current)
            self._disk.flush_folder(folder)
            return
        # The old save is copied aside, not moved, so that the slot is never empty. FAT has no hard links.
        old = self._disk.read(current)
        first = self._path(slot, 1)
        if keep_as is None and self._disk.size(first) == len(old) and self._holds(first, old):
            # An interrupted commit made this backup already. Rotating it would push out an older one.
            with self._scratch(slot, "old") as trash:
                self._disk.rename(first, trash)
        with self._way_aside(slot, backups, keep_as) as (shifts, aside), self._scratch(slot, "old") as copy:
            renames, history = [*shifts, (copy, aside)], os.path.dirname(aside)
            self._disk.write(copy, old)
            steps.rename_all(self._disk, renames, history)
            try:
                self._disk.rename(staged, current)
            except OSError:
                with suppress(OSError):
                    if self._disk.size(staged) is not None:  # Or it happened, and the copy is all there is.
                        steps.undo(self._disk, renames, history)
                raise
            try:
                self._disk.flush_folder(folder)
            except OSError:
                with suppress(OSError):
                    steps.undo(self._disk, [*shifts, (current, aside)], history)
                raise

    def _holds(self, path: str, content: bytes) -> bool:
        # Saves of one size are common, and two that differ do so in the metadata, which comes first.
        return self._disk.read(path, 0, _START) == content[:_START] and self._disk.read(path) == content


def _salvage(source: IO[bytes], max_bytes: int) -> dict[str, bytes]:
    """What is left of a broken zip's metadata. It can still tell which playthrough a backup must be from."""
    source.seek(0)
    with suppress(struct.error):
        size, name_length, extra_length = _ENTRY_HEADER.unpack(source.read(_ENTRY_HEADER.size))
        name = source.read(name_length + extra_length)[:name_length].decode(errors="replace")
        if is_metadata(name):
            return {name: source.read(min(size, max_bytes))}
    return {}


def _unzip(source: IO[bytes], size: int, max_bytes: int, metadata_only: bool) -> dict[str, bytes]:
    import zipfile

    files = {}
    room = max_bytes  # For all compressed entries together, or many small ones would add up to a bomb.
    with zipfile.ZipFile(source) as archive:
        entries = [entry for entry in archive.infolist() if not entry.is_dir()]
        if sum(entry.compress_size for entry in entries) > size:
            raise zipfile.BadZipFile("it declares more content than it has")
        for entry in entries:
            if metadata_only and not is_metadata(entry.filename):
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
                files[entry.filename] = file.read(entry.file_size + 1)
    return files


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
