"""The one seam through which stores touch a disk. Tests replace it to cut the power."""

from __future__ import annotations

import errno
import io
import itertools
import os
import stat
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import TypeVar

from longsave.stores.local.locks import is_held, locked

T = TypeVar("T")

# Access denied, sharing violation, lock violation: a scanner or an indexer has the file open.
_BUSY_ON_WINDOWS = (5, 32, 33)
_RETRY_DELAYS = (0.001, 0.004, 0.015, 0.03, 0.05, 0.1, 0.2, 0.3, 0.5, 0.8)  # Two seconds in all.
_NO_SUCH_FLUSH = (errno.EINVAL, errno.ENOTSUP)
_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG)
_LONG_FOR_WINDOWS = 240
_INVALID_NAME = 123
_JUNCTION = 0xA0000003


def patiently(operation: Callable[..., T], *arguments: object) -> T:
    """Run `operation`, retrying for a short while if Windows says that the file is in use."""
    for delay in _RETRY_DELAYS:
        try:
            return operation(*arguments)
        except OSError as error:
            # open() goes through the C runtime, which reports all three as a bare EACCES.
            denied = sys.platform == "win32" and isinstance(error, PermissionError)
            if not denied and getattr(error, "winerror", None) not in _BUSY_ON_WINDOWS:
                raise
        time.sleep(delay)
    return operation(*arguments)


def _native(path: str) -> str:
    """Windows takes a path of more than about 250 characters only with this prefix."""
    if sys.platform == "win32" and len(path) > _LONG_FOR_WINDOWS and not path.startswith("\\\\?\\"):
        return f"\\\\?\\UNC{path[1:]}" if path.startswith("\\\\") else f"\\\\?\\{path}"
    return path


def _flush(descriptor: int) -> None:
    if sys.platform == "darwin":
        import fcntl

        # fsync on macOS stops at the drive's cache. Some file systems lack the full flush.
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in (*_NO_SUCH_FLUSH, errno.ENOTTY):
                raise
    os.fsync(descriptor)


if sys.platform == "win32":
    import ctypes

    _REPLACE_EXISTING, _WRITE_THROUGH = 0x1, 0x8
    _move_file = ctypes.WinDLL("kernel32", use_last_error=True).MoveFileExW
    _move_file.argtypes = (ctypes.c_wchar_p, ctypes.c_wchar_p, ctypes.c_uint32)

    def _rename(source: str, target: str) -> None:
        # Windows cannot flush a folder, so the rename itself is written through.
        if not _move_file(source, target, _REPLACE_EXISTING | _WRITE_THROUGH):
            code = ctypes.get_last_error()
            raise OSError(None, ctypes.FormatError(code), source, code, target)

else:

    def _rename(source: str, target: str) -> None:
        os.replace(source, target)


class Disk:
    """Single operations on files and folders. Each raises OSError. Only the flushes make anything last."""

    def entries(self, folder: str, at_most: int | None = None) -> dict[str, bool] | None:
        """Each name in `folder`, with whether it is a folder itself. None if there is no such folder."""

        def scan() -> dict[str, bool]:
            with os.scandir(_native(folder)) as found:
                return {entry.name: entry.is_dir() for entry in itertools.islice(found, at_most)}

        try:
            return patiently(scan)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            if getattr(error, "winerror", None) == _INVALID_NAME and not os.path.isdir(_native(folder)):
                return None  # What Wine says of a file.
            raise

    def size(self, path: str) -> int | None:
        """A file's length (for a folder, any number), or None if nothing is there."""
        found = _status(os.stat, path)
        return None if found is None else found.st_size

    def is_folder(self, path: str) -> bool:
        found = _status(os.stat, path)
        return found is not None and stat.S_ISDIR(found.st_mode)

    def stamp(self, path: str) -> tuple[int, ...] | None:
        """Changes when a name in a folder does, and differs from one file to another. None if nothing is there."""
        found = _status(os.stat, path)
        return found and (found.st_ino, found.st_mtime_ns, found.st_ctime_ns, found.st_nlink, found.st_size)

    def read(self, path: str, start: int = 0, length: int = -1) -> bytes:
        def once() -> bytes:
            with open(_native(path), "rb", 0 if length < 0 else io.DEFAULT_BUFFER_SIZE) as file:
                if start:
                    file.seek(start)
                return file.read(length)

        return patiently(once)

    def write(self, path: str, data: bytes) -> None:
        """Create a file with this content, and flush it."""
        with patiently(lambda: open(_native(path), "wb")) as file:
            file.write(data)
            file.flush()
            _flush(file.fileno())

    def overwrite(self, path: str, data: bytes) -> None:
        """Replace the start of a small file, or create it. It outlasts a killed process, but not a power cut."""
        flags = os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0) | getattr(os, "O_NOFOLLOW", 0)
        with patiently(lambda: open(_native(path), "wb", opener=lambda name, _: os.open(name, flags, 0o666))) as file:
            file.write(data)

    def flush_folder(self, folder: str) -> None:
        """Make the names in `folder` last."""
        if sys.platform != "win32":
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                _flush(descriptor)
            except OSError as error:
                if error.errno not in _NO_SUCH_FLUSH:  # Some network mounts cannot.
                    raise
            finally:
                os.close(descriptor)

    def make_folder(self, folder: str) -> None:
        with suppress(FileExistsError):
            patiently(lambda: os.mkdir(_native(folder)))

    def rename(self, source: str, target: str) -> None:
        """Atomic. A file replaces a file; a folder's target must not exist."""
        patiently(lambda: _rename(_native(source), _native(target)))

    def remove(self, path: str) -> None:
        """Delete a file, a link or an empty folder."""
        path = _native(path)
        found = patiently(lambda: os.lstat(path))
        if sys.platform == "win32" and not found.st_mode & stat.S_IWRITE:
            os.chmod(path, stat.S_IWRITE)  # Windows will not delete what is marked read-only.
        patiently(lambda: os.rmdir(path) if stat.S_ISDIR(found.st_mode) else os.unlink(path))

    def is_link(self, path: str) -> bool:
        """Whether `path` leads elsewhere, so that what seems to be in it must be left alone."""
        found = _status(os.lstat, path)
        return found is not None and (stat.S_ISLNK(found.st_mode) or getattr(found, "st_reparse_tag", 0) == _JUNCTION)

    def lock(self, path: str, is_needed: Callable[[], bool]) -> AbstractContextManager[object]:
        """Exclude other threads and processes. The file is removed afterwards, unless it `is_needed`."""
        try:
            return locked(_native(path), is_needed)
        except PermissionError:
            if sys.platform != "win32":
                raise
        # There, a lock file that is being removed looks like a folder that denies writing. This raises for the latter.
        os.close(os.open(_native(os.path.join(os.path.dirname(path), "writable")), os.O_RDWR | os.O_CREAT))
        return patiently(lambda: locked(_native(path), is_needed))

    def holds_lock(self, path: str) -> bool:
        return is_held(_native(path))


def _status(ask: Callable[[str], os.stat_result], path: str) -> os.stat_result | None:
    try:
        return patiently(ask, _native(path))
    except OSError as error:
        if error.errno not in _NOT_THERE:
            raise
    return None
