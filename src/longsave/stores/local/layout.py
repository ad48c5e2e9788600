"""Where everything lies under a store's root, and the locks on it."""

from __future__ import annotations

import errno
import hashlib
import os
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import lru_cache, partial
from types import TracebackType

from longsave.errors import SaveError, StoreFailed
from longsave.stores.local import steps
from longsave.stores.local.disk import Disk
from longsave.stores.local.litter import is_litter
from longsave.stores.names import BACKUP_FOLDER, KEPT_FOLDER, WORK_FOLDER, fold
from longsave.stores.protocol import Copy, Leftover

CROWDED = 200  # With this many entries in a folder, asking for a few names is quicker than listing it.
ZIP_SUFFIX = ".save"
OUR_JSON = b'"SchemaVersion"'  # It tells a save's metadata.json from a mod's.
SCRATCH_PREFIX = WORK_FOLDER + "-"

_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOSPC, errno.EDQUOT)
_MOST_LITTER = 16


class Layout:
    def __init__(self, root: str, suffix: str) -> None:
        self.root, self.suffix, self.disk = root, suffix, Disk()
        self.work = os.path.join(root, WORK_FOLDER)
        self._inside = os.path.join(root, "")

    def under_root(self, relative: str) -> str:
        return self._inside + relative.rstrip("/").replace("/", os.sep) if relative else self.root

    def path(self, slot: str, copy: Copy = None) -> str:
        """Of one copy. The save itself may be a link."""
        if copy is None:
            relative = slot
        elif isinstance(copy, Leftover):
            return self.target(slot) + copy.value
        elif isinstance(copy, int):
            relative = f"{BACKUP_FOLDER}/{slot}_{copy:04}"
        else:
            # Inside the backup folder, so that a .NET game does not list it as a slot.
            relative = f"{BACKUP_FOLDER}/{KEPT_FOLDER}/{slot}/{copy}"
        return self._inside + relative.replace("/", os.sep) + self.suffix

    def target(self, slot: str) -> str:
        """Where the save is really kept. A player may have linked the slot to a folder that is synced."""
        path = self.path(slot)
        return os.path.realpath(path) if self.disk.is_link(path) else path

    def link_above(self, path: str) -> str | None:
        """The folder through which `path` may lie on another drive, where no rename from the root can reach."""
        if not path.startswith(self._inside):
            return os.path.dirname(path)
        while len(path := os.path.dirname(path)) > len(self._inside):
            if self.disk.is_link(path):
                return path
        return None

    def exists(self, slot: str, copy: Copy = None) -> bool:
        return self.disk.size(self.path(slot, copy)) is not None

    def is_present(self, slot: str) -> bool:
        """Whether anything is in the slot's place, even in the middle of a swap."""
        moments = (None,) if self.suffix else (None, *Leftover, None)
        return any(self.exists(slot, copy) for copy in moments)

    def work_path(self, name: str, purpose: str) -> str:
        return f"{self.work}{os.sep}{_hashed(name)}.{purpose}"

    def scratch(self, slot: str, purpose: str, near: str) -> steps.Scratch:
        """A place that no reader looks at, and that is one rename away from the path `near`."""
        if (link := self.link_above(near)) is not None:
            return steps.Scratch(self.disk, os.path.join(link, f"{SCRATCH_PREFIX}{_hashed(slot)}.{purpose}"))
        return steps.Scratch(self.disk, self.work_path(slot, purpose))

    def make_work_folder(self) -> None:
        if self.disk.size(self.work) is None:
            steps.make_folders(self.disk, self.root)
            self.disk.make_folder(self.work)

    def lock(self, slot: str, *, write: bool) -> AbstractContextManager[object]:
        """A reader goes without it where nobody has written yet, or nothing can be written."""
        path = self.work_path(slot, "lock")
        if self.disk.holds_lock(path):
            return nullcontext()
        if write:
            self.make_work_folder()
        try:
            return self.disk.lock(path, partial(self.is_present, slot))
        except OSError as error:
            if write or error.errno not in (*_READ_ONLY, errno.ENOENT, errno.ENOTDIR):
                raise
        return nullcontext()

    def is_locked(self, slot: str) -> bool:
        return self.disk.holds_lock(self.work_path(slot, "lock"))

    def lock_folders(self) -> AbstractContextManager[object]:
        """For what other slots' locks do not keep out: taking a new name, and making or removing a folder."""
        path = os.path.join(self.work, "folders.lock")
        return nullcontext() if self.disk.holds_lock(path) else self.disk.lock(path, lambda: True)

    def prune(self, folder: str) -> None:
        """Remove emptied folders: one left behind would look like a slot that has lost its files."""
        with suppress(OSError):
            while folder != self.root and folder.startswith(self._inside) and self.remove_if_empty(folder):
                folder = os.path.dirname(folder)

    def remove_if_empty(self, folder: str) -> bool:
        """What the system has dropped into it does not count."""
        entries = self.disk.entries(folder, at_most=_MOST_LITTER)
        if entries is None or len(entries) == _MOST_LITTER or self.disk.is_link(folder):
            return False
        if any(is_folder or not is_litter(self.disk, folder, name) for name, is_folder in entries.items()):
            return False
        for name in entries:
            steps.remove_tree(self.disk, os.path.join(folder, name))
        self.disk.remove(folder)
        return True


class Reporting:
    """Turns an error of the disk into `StoreFailed`."""

    def __init__(self, root: str, action: str, slot: str | None = None) -> None:
        self._root, self._action, self._slot = root, action, slot

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if isinstance(error, OSError) and not isinstance(error, SaveError):
            action = self._action if self._slot is None else f"{self._action} slot {self._slot!r}"
            raise StoreFailed(
                f"could not {action} in {self._root}: {error}. Nothing is lost. Check the free space, the "
                "folder's permissions and other programs that use it, then try again."
            ) from error


@lru_cache(maxsize=64)
def _hashed(name: str) -> str:
    return hashlib.sha256(fold(name).encode(errors="replace")).hexdigest()[:24]
