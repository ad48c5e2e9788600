"""A lock on a file, which excludes other threads and processes. The system lets go when the holder dies."""

from __future__ import annotations

import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

_LOCK_SECONDS = 60
_POLL_SECONDS = 0.002


@contextmanager
def _through_filelock(path: str) -> Iterator[None]:
    import filelock

    lock = filelock.FileLock(path)
    try:
        held = lock.acquire(timeout=0)
    except filelock.Timeout:
        if sys.platform == "win32":
            # There, a folder that denies writing looks like a lock that is taken. This raises for one.
            os.close(os.open(os.path.join(os.path.dirname(path), "writable"), os.O_RDWR | os.O_CREAT))
        held = lock.acquire(timeout=_LOCK_SECONDS, poll_interval=_POLL_SECONDS)
    with held:
        yield


if sys.platform == "win32":
    locked = _through_filelock

elif sys.platform == "emscripten":

    @contextmanager
    def locked(path: str) -> Iterator[None]:
        yield  # Pyodide has one thread, and no lock that reaches another process.

else:
    import fcntl

    @contextmanager
    def locked(path: str) -> Iterator[None]:
        # Importing filelock would hold the game for several frames, and each use costs as much as two flushes.
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        try:
            if not _flock(descriptor, path):
                with _through_filelock(path + ".soft"):  # There, it locks by making a file that was absent.
                    yield
                return
            try:
                yield
            finally:
                fcntl.flock(descriptor, fcntl.LOCK_UN)  # Closing is not enough if the game has forked meanwhile.
        finally:
            os.close(descriptor)

    def _flock(descriptor: int, path: str) -> bool:
        """False on a file system that has no such locks."""
        deadline = time.monotonic() + _LOCK_SECONDS
        while time.monotonic() < deadline:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
            except (BlockingIOError, PermissionError):
                time.sleep(_POLL_SECONDS)
            except OSError as error:
                if error.errno == errno.ENOSYS:
                    return False
                raise
        raise TimeoutError(f"another program has held the lock {path} for {_LOCK_SECONDS} seconds")
