"""Finds the names in a crowded folder that differ from a given one only in case, without listing the folder.

The index is a file of sorted hashes, and only a cache. It is used while the folder's stamp (its time of change and
the like) is the one that longsave last left there. After any other change the folder is listed again.
"""

from __future__ import annotations

import os
import re
import struct
import zlib
from array import array
from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress

from longsave.stores.local.layout import CROWDED, Layout
from longsave.stores.names import fold

LIKE_A_BACKUP = re.compile(r"(.+)_[0-9]{4}")
ANY_NUMBER = "_/"  # Ends the key under which all folders named like the backups of one slot are found.

_STAMP = struct.Struct("<Q")
_HEADER = struct.Struct("<QII")  # The stamp, and the length and checksum of the hashes.


class NameIndex:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._cache: dict[str, tuple[int, array[int]]] = {}

    def entries_like(self, parent: str, names: Iterable[str]) -> dict[str, bool]:
        """The folder's entries, or at least all that fold to one of `names`."""
        disk, folder = self._layout.disk, self._layout.under_root(parent)
        hashes, found = self._load(parent), {}
        if hashes is None:
            return self._list(parent)
        for name in names:
            alike = hashes[_span(hashes, name)]
            is_there = not name.endswith(ANY_NUMBER) and disk.size(os.path.join(folder, name)) is not None
            if (alike or is_there) and list(alike) != [_hash(name)]:
                return disk.entries(folder) or {}
            if is_there:
                found[name] = disk.is_folder(os.path.join(folder, name))
        return found

    def _list(self, parent: str) -> dict[str, bool]:
        """And index the folder, if it is crowded."""
        disk, stamp = self._layout.disk, self._stamp(parent)
        entries = disk.entries(self._layout.under_root(parent)) or {}
        if len(entries) >= CROWDED:
            hashes = {each for name, is_folder in entries.items() for each in _hashes(name, is_folder)}
            with suppress(OSError), self._layout.lock_folders():  # The folder may be read-only.
                self._store(parent, stamp, array("Q", sorted(hashes)))
        return entries

    def add(self, parent: str, name: str, is_folder: bool) -> None:
        """Record a name that is about to be made, in place of any twin that has gone. It needs the lock on folders."""
        stamp = self._stamp(parent)
        if (hashes := self._load(parent)) is None:
            # It must not become current again without this name, when a save that is under way restamps it.
            if self._layout.disk.size(self._path(parent)) is not None:
                self._layout.disk.remove(self._path(parent))
        elif list(hashes[_span(hashes, name)]) != [_hash(name)]:
            hashes = hashes[:]
            del hashes[_span(hashes, name)]
            for each in _hashes(name, is_folder):
                at = bisect_left(hashes, each)
                if each not in hashes[at : at + 1]:
                    hashes.insert(at, each)
            self._store(parent, stamp, hashes)

    def is_current(self, parent: str) -> bool:
        return self._load(parent) is not None

    def current_above(self, slot: str) -> list[str]:
        """The folders on the way to `slot` whose index is current. `restamp` them after changing the slot."""
        return [parent for parent in parents_of(slot) if self.is_current(parent)]

    def restamp(self, parents: Iterable[str]) -> None:
        with suppress(OSError):
            for parent in parents:
                self._layout.disk.overwrite(self._path(parent), _STAMP.pack(self._stamp(parent)))

    def _path(self, parent: str) -> str:
        return self._layout.work_path(parent, "names")

    def _stamp(self, parent: str) -> int:
        return hash(self._layout.disk.stamp(self._layout.under_root(parent)) or ()) % 2**64

    def _load(self, parent: str) -> array[int] | None:
        disk, path = self._layout.disk, self._path(parent)
        if disk.size(path) is None:
            return None
        with suppress(FileNotFoundError, PermissionError, struct.error, ValueError):
            stamp, length, checksum = _HEADER.unpack(disk.read(path, 0, _HEADER.size))
            if stamp != self._stamp(parent) or not length:
                return None
            if (cached := self._cache.get(parent)) is not None and cached[0] == checksum:
                return cached[1]
            raw = disk.read(path)[_HEADER.size : _HEADER.size + length]
            if zlib.crc32(raw) == checksum:
                self._cache[parent] = checksum, (hashes := array("Q", raw))
                return hashes
        return None

    def _store(self, parent: str, stamp: int, hashes: array[int]) -> None:
        raw = hashes.tobytes()
        checksum = zlib.crc32(raw)
        self._layout.disk.overwrite(self._path(parent), _HEADER.pack(stamp, len(raw), checksum) + raw)
        self._cache[parent] = checksum, hashes


def parents_of(slot: str) -> list[str]:
    """For "a/b/c" they are "", "a/" and "a/b/"."""
    return ["", *(slot[: at + 1] for at, character in enumerate(slot) if character == "/")]


def _hash(name: str) -> int:
    """The folded name in the high half, so that twins are neighbours."""
    return _crc(fold(name)) << 32 | _crc(name)


def _hashes(name: str, is_folder: bool) -> list[int]:
    like = LIKE_A_BACKUP.fullmatch(name) if is_folder else None
    return [_hash(name)] if like is None else [_hash(name), _crc(fold(like[1]) + ANY_NUMBER) << 32]


def _span(hashes: array[int], name: str) -> slice:
    key = _crc(fold(name))
    return slice(bisect_left(hashes, key << 32), bisect_left(hashes, key + 1 << 32))


def _crc(text: str) -> int:
    return zlib.crc32(text.encode(errors="surrogatepass"))
