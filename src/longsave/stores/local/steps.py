"""Sequences of disk operations that leave a good state wherever they stop.

They rely on no order between changes that are not flushed, but for changes to one name in one folder.
"""

from __future__ import annotations

import os
from contextlib import suppress

from longsave.stores.local.disk import Disk

Renames = list[tuple[str, str]]


def make_folders(disk: Disk, folder: str) -> None:
    """Durably. An empty one is flushed again, as whoever made it may have died before doing so."""
    parent = os.path.dirname(folder)
    if parent != folder and not disk.entries(folder, at_most=1):
        with suppress(PermissionError):  # One may own a folder inside another that cannot be opened.
            make_folders(disk, parent)
        disk.make_folder(folder)
        with suppress(PermissionError):
            disk.flush_folder(parent)


def rename_all(disk: Disk, renames: Renames, flushed: str) -> None:
    """Rename in order, then flush the folder `flushed`. On an error, put everything back."""
    begun: Renames = []
    try:
        for source, target in renames:
            begun.append((source, target))
            disk.rename(source, target)
        begun = renames
        disk.flush_folder(flushed)
    except OSError:
        with suppress(OSError):
            # A rename can report an error and have happened. Undoing the others would then overwrite its target.
            has_failed = begun is not renames and disk.size(begun[-1][0]) is not None
            undo(disk, begun[:-1] if has_failed else begun, flushed)
        raise


def undo(disk: Disk, renames: Renames, flushed: str) -> None:
    """Stopping part of the way back is safe: it is a state that a crash could have left."""
    for source, target in reversed(renames):
        disk.rename(target, source)
    if renames:
        disk.flush_folder(flushed)


class Scratch:
    """A path with nothing at it, before and after.

    It is no generator, because one that Ctrl-C has cut off tidies up when it is collected, in some later save.
    """

    def __init__(self, disk: Disk, path: str) -> None:
        self._disk, self.path = disk, path

    def __enter__(self) -> str:
        remove_tree(self._disk, self.path)
        return self.path

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            remove_tree(self._disk, self.path)


def remove_tree(disk: Disk, path: str) -> None:
    if disk.size(path) is not None or disk.is_link(path):
        _remove(disk, path)


def _remove(disk: Disk, path: str) -> None:
    for name, is_folder in ({} if disk.is_link(path) else disk.entries(path) or {}).items():
        if is_folder:
            _remove(disk, os.path.join(path, name))
        else:
            with suppress(FileNotFoundError):  # On macOS, "._name" goes when "name" does.
                disk.remove(os.path.join(path, name))
    disk.remove(path)
