"""A lock on a file, which excludes other threads and processes. The system lets go when the holder dies.

Python code cannot promise to let go of a lock, as Ctrl-C can stop it at any point. So the lock is an open file,
and nothing else: `with` closes that in C, and "held" means that the file is still open. Use it only as the direct
subject of a `with`. A variable, a generator or an ExitStack could keep it open for as long as a traceback lives.
"""

from __future__ import annotations

import errno
import hashlib
import io
import os
import re
import sys
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial

if sys.platform == "win32":
    import msvcrt
elif sys.platform != "emscripten":
    import fcntl

_LOCK_SECONDS = 60
_POLL_SECONDS = 0.002
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)
_CLAIM = re.compile(r"[0-9a-f]{16}-[0-9]{1,9}-[0-9]+")  # The machine, the process and the thread.

_open: dict[tuple[int, str], weakref.ref[io.IOBase]] = {}  # By thread and path.


class _LockFile(io.FileIO):
    tidy_up: Callable[[_LockFile], None] | None = None

    __del__ = io.FileIO.close

    def flush(self) -> None:
        """`close` calls this first, and closes the file whatever is raised here."""
        tidy_up, self.tidy_up = self.tidy_up, None
        if tidy_up is not None:
            with suppress(OSError):
                tidy_up(self)


def is_held(path: str, thread: int | None = None) -> bool:
    """Whether that thread, or else this one, holds the lock."""
    found = _open.get((thread or threading.get_ident(), path))
    # No variable may hold the file, as this frame could end up in a traceback.
    return found is not None and not getattr(found(), "closed", True)


def note_open(path: str, file: io.IOBase) -> None:
    _open[threading.get_ident(), path] = weakref.ref(file)


def locked(path: str, is_needed: Callable[[], bool]) -> AbstractContextManager[object]:
    """Wait for the lock and take it. At the end its file is removed, unless it `is_needed`."""
    deadline = time.monotonic() + _LOCK_SECONDS
    opened: list[_LockFile] = []
    try:
        if _take(opened, path, deadline):
            opened[0].tidy_up = partial(_release, path, is_needed)
        else:
            _claim(opened, path, deadline)
        return opened.pop()
    except BaseException:
        for file in opened:
            file.close()
        raise


def _take(opened: list[_LockFile], path: str, deadline: float) -> bool:
    """False on a file system that has no locks."""
    while True:
        opened[:] = [_LockFile(path, "r+", opener=_open_or_create)]
        note_open(path, opened[0])
        try:
            while not _try_lock(opened[0].fileno()):
                _pause(path, deadline)
        except OSError as error:
            if error.errno not in _NO_LOCKS or sys.platform == "win32":
                raise
            opened[0].close()
            return False
        with suppress(FileNotFoundError):  # The holder before us may have removed the file.
            if sys.platform == "win32" or os.path.samestat(os.fstat(opened[0].fileno()), os.stat(path)):
                return True
        opened[0].close()
        _pause(path, deadline)


def _open_or_create(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0), 0o666)


def _pause(path: str, deadline: float, seconds: float = _POLL_SECONDS) -> None:
    if time.monotonic() > deadline:
        raise TimeoutError(f"another program has held the lock {path} for {_LOCK_SECONDS} seconds")
    time.sleep(seconds)


def _try_lock(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        elif sys.platform != "emscripten":  # Pyodide has one thread, and no lock that reaches another process.
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def _release(path: str, is_needed: Callable[[], bool], file: _LockFile) -> None:
    _open.pop((threading.get_ident(), path), None)
    if sys.platform == "win32":
        msvcrt.locking(file.fileno(), msvcrt.LK_UNLCK, 1)
        file.close()  # Windows removes no file that is open, so it also spares one that a rival has opened.
    if not is_needed():
        os.unlink(file.name)
    elif sys.platform != "win32" and sys.platform != "emscripten":
        fcntl.flock(file.fileno(), fcntl.LOCK_UN)  # A child that was forked a moment ago may still have it open.


def _claim(opened: list[_LockFile], path: str, deadline: float) -> None:
    """Lock on a share that has no locks. Each process puts a file in one folder, and holds the lock if it is alone."""
    folder, machine = path + ".claims", _machine()
    name = f"{machine}-{os.getpid()}-{threading.get_ident()}"
    with suppress(OSError):
        os.unlink(path)
    while True:
        with suppress(FileExistsError):
            os.mkdir(folder)
        with suppress(FileNotFoundError):
            opened[:] = [_LockFile(os.path.join(folder, name), "w", opener=_open_or_create)]
            opened[0].tidy_up = partial(_withdraw, path)
            note_open(path, opened[0])
            claims = [each for each in os.listdir(folder) if _CLAIM.fullmatch(each)]
            if claims == [name]:
                _renew_until_closed(path, opened[0])
                return
            now = os.fstat(opened[0].fileno()).st_mtime  # By the server's clock.
            for rival in claims:
                age = now - os.stat(os.path.join(folder, rival)).st_mtime
                if rival != name and (age > _LOCK_SECONDS / 2 or _is_abandoned(rival, path, machine)):
                    os.unlink(os.path.join(folder, rival))
        for index in range(len(opened)):
            opened[index].close()
        _pause(path, deadline, _POLL_SECONDS * (1 + os.urandom(1)[0] / 16))  # At random, so that one gets ahead.


def _renew_until_closed(path: str, claim: _LockFile) -> None:
    """Others remove a claim that has grown old, so a thread touches it for as long as a slow save takes."""
    name, found, held = claim.name, weakref.ref(claim), threading.Lock()
    held.acquire()

    def renew() -> None:
        while not held.acquire(timeout=_LOCK_SECONDS / 20) and not getattr(found(), "closed", True):
            with suppress(OSError):
                os.utime(name)

    def withdraw(file: _LockFile) -> None:
        held.release()
        _withdraw(path, file)

    claim.tidy_up = withdraw
    with suppress(RuntimeError):  # No thread can start while the interpreter exits.
        threading.Thread(target=renew, name="longsave lock", daemon=True).start()


def _withdraw(path: str, file: _LockFile) -> None:
    _open.pop((threading.get_ident(), path), None)
    file.close()  # NFS only hides a file that is open.
    os.unlink(file.name)
    os.rmdir(path + ".claims")


def _is_abandoned(claim: str, path: str, machine: str) -> bool:
    """Of another machine's claim, only its age can tell."""
    where, process, thread = claim.split("-")
    if where != machine:
        return False
    if int(process) == os.getpid():
        return not is_held(path, int(thread))
    try:
        os.kill(int(process), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False


def _machine() -> str:
    """The same wherever process ids mean the same. A sandbox such as Flatpak has its own."""
    import socket

    name = socket.gethostname()
    with suppress(OSError):
        name += os.readlink("/proc/self/ns/pid")
    return hashlib.sha256(ascii(name).encode()).hexdigest()[:16]


def _forget_the_parents_locks() -> None:
    """Closing a child's copy of the file leaves the parent's lock as it is. Unlocking or removing it would not."""
    for found in list(_open.values()):
        if isinstance(file := found(), _LockFile):
            file.tidy_up = None
            file.close()
    _open.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parents_locks)
