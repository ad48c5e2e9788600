"""Which slots are under a root, how their names are spelled there, and whether a name is free."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Container, Iterator
from unicodedata import is_normalized, normalize

from longsave.errors import InvalidRequest
from longsave.stores.local.layout import SCRATCH_PREFIX, Layout
from longsave.stores.local.litter import is_system_folder
from longsave.stores.local.name_index import ANY_NUMBER, LIKE_A_BACKUP, NameIndex, parents_of
from longsave.stores.names import (
    BACKUP_FOLDER,
    KEPT_FOLDER,
    WORK_FOLDER,
    collision,
    escaped,
    fold,
    is_reserved,
    is_shortened,
    name_problem,
    unescaped,
)
from longsave.stores.protocol import Leftover

_OF_THE_SYSTEM = re.compile(r"[.$]|lost\+found$|System Volume Information$")  # Found where a root is a whole drive.


class Listing:
    """Names here are spelled as on the disk. `spelled` and `shown` go between those and the game's."""

    def __init__(self, layout: Layout, slot_in: Callable[[str, str, bool], str | None]) -> None:
        """`slot_in(parent, name, is_folder)` gives the last part of the slot's name, for a save or a leftover."""
        self._layout, self._slot_in = layout, slot_in
        self.index = NameIndex(layout)
        self._spellings: dict[str, str] = {}  # Each folded name, as it was last seen on the disk.

    def slots(self, prefix: str, skipped: Container[str] = ()) -> set[str]:
        found = set(self.walk("", wanted_for(prefix), skipped))
        self._spellings.update((fold(slot), slot) for slot in found)
        return {name for name in map(self.shown, found) if name.startswith(prefix)}

    def walk(
        self, parent: str, is_wanted: Callable[[str], bool] | None = None, skipped: Container[str] = ()
    ) -> Iterator[str]:
        folder = self._layout.under_root(parent)
        for name, is_folder in (self._layout.disk.entries(folder) or {}).items():
            if is_folder and (parent + name in skipped or name in (BACKUP_FOLDER, WORK_FOLDER) or _is_passed(name)):
                continue
            if is_wanted is not None and not is_wanted(parent + name):
                continue
            try:
                found = self._slot_in(parent, name, is_folder)
                if found is not None:
                    if _can_be_shown(found):
                        yield parent + found
                elif is_folder and _can_be_shown(name) and not self._leads_back(os.path.join(folder, name)):
                    yield from self.walk(f"{parent}{name}/", is_wanted, skipped)
            except PermissionError:
                if not _OF_THE_SYSTEM.match(name):
                    raise

    def _leads_back(self, path: str) -> bool:
        """Whether this is a link to a folder that the walk is already in."""
        if not self._layout.disk.is_link(path):
            return False
        target = os.path.join(os.path.realpath(path), "")
        while (path := os.path.dirname(path)) != self._layout.root:
            if os.path.join(os.path.realpath(path), "").startswith(target):
                return True
        return os.path.join(os.path.realpath(path), "").startswith(target)

    def shown(self, slot: str) -> str:
        """The name by which the game knows a slot.

        HFS+ lists "ë" as "e" and a mark. A player may give a folder a name that some system would refuse.
        """
        if not is_normalized("NFC", slot):
            composed = normalize("NFC", slot)
            if any(map(name_problem, slot.split("/"))) or self._trace(composed) == self._trace(slot):
                slot = composed
        return "/".join(map(escaped, slot.split("/")))

    def spelled(self, slot: str) -> str:
        """The reverse of `shown`. It also finds a name that was decomposed on its way from a Mac."""
        if slot.isascii() and "%" not in slot:
            return slot
        parent = ""
        for segment in slot.split("/"):
            options = [segment, unescaped(segment)]
            if is_shortened(segment):
                names = self._layout.disk.entries(self._layout.under_root(parent)) or ()
                stems = [name.removesuffix(self._layout.suffix) for name in names]
                options += [stem for stem in stems if segment in (escaped(stem), escaped(normalize("NFC", stem)))]
            options = list(dict.fromkeys([*options, *(normalize("NFD", each) for each in options)]))
            if len(options) > 1:
                segment = next(
                    (each for each in options if _can_be_shown(each) and self._trace(parent + each)), segment
                )
            parent += segment + "/"
        return parent[:-1]

    def _trace(self, slot: str) -> object:
        """The stamp of the first thing that is there under this name: a save, a group of slots, or history."""
        layout = self._layout
        places = [slot + layout.suffix, slot, *(slot + each.value for each in Leftover)]
        places += [f"{BACKUP_FOLDER}/{slot}_{number:04}{layout.suffix}" for number in (1, 2)]
        places += [f"{BACKUP_FOLDER}/{slot}", f"{BACKUP_FOLDER}/{KEPT_FOLDER}/{slot}"]
        return next(filter(None, (layout.disk.stamp(layout.under_root(place)) for place in places)), None)

    def __contains__(self, slot: object) -> bool:
        """Whether a slot of this very spelling has been seen. It may have gone since."""
        return isinstance(slot, str) and self._spellings.get(fold(slot)) == slot

    def note_seen(self, slot: str) -> None:
        self._spellings[fold(slot)] = slot

    def is_spelled_so(self, slot: str) -> bool:
        """Whether a slot that is in place surely has this spelling, as far as can be told without a listing."""
        if slot in self:
            return True
        # If the name is there and its other case is not, this file system tells them apart.
        return slot.isascii() and (slot.swapcase() == slot or not self._layout.exists(slot.swapcase()))

    def check_is_own(self, slot: str) -> None:
        """Refuse a name that would reach another slot's files, here or on a system that folds case."""
        for parent, segment in zip(parents_of(slot), slot.split("/"), strict=True):
            for name, is_folder in self._twins(parent, segment):
                if name == segment and parent + name != slot and self.index.is_current(f"{parent}{name}/"):
                    continue  # A crowded folder of slots, which has not changed since it was last checked.
                found = self._slot_in(parent, name, is_folder)
                if found is not None:
                    # The file "a.save" is no twin of the slot "a.save", but it is in a folder's way.
                    in_the_way = fold(found) == fold(segment) or parent + segment != slot
                    if in_the_way and parent + found != slot:
                        raise collision(slot, parent + found)
                elif is_folder and _can_be_shown(name) and (name != segment or parent + name == slot):
                    if parent + segment != slot and fold(name) != fold(segment):
                        continue
                    for inner in self.walk(f"{parent}{name}/"):
                        raise collision(slot, inner)

    def _twins(self, parent: str, segment: str) -> Iterator[tuple[str, bool]]:
        endings = dict.fromkeys(["", self._layout.suffix, *(each.value for each in Leftover)])
        ours = {fold(segment + ending): segment + ending for ending in endings}
        entries = self.index.entries_like(parent, ours.values())
        for name, is_folder in entries.items():
            if (own := ours.get(fold(name))) is not None:
                # A file system that lists a name in another normal form finds it in ours too.
                is_respelled = own not in entries and normalize("NFC", own) == normalize("NFC", name)
                if is_respelled and self._layout.disk.size(self._layout.under_root(parent + own)) is not None:
                    name = own
                yield name, is_folder

    def take_name(self, slot: str) -> None:
        """Refuse a new slot that collides with another. This needs the lock on folders."""
        parents, segments = parents_of(slot), slot.split("/")
        for segment in filter(_is_passed, segments):
            raise InvalidRequest(f"{slot!r} cannot name a slot: {segment!r} is a folder of the system's.")
        self.check_is_own(slot)
        if not self._layout.suffix:
            self._check_backups_stay_apart(slot)
        segments[-1] += self._layout.suffix
        for parent, segment in zip(parents, segments, strict=True):
            self.index.add(parent, segment, parent != parents[-1] or not self._layout.suffix)
        self._spellings.pop(fold(slot), None)

    def _check_backups_stay_apart(self, slot: str) -> None:
        """The backups of "a_0001/b" would lie inside the first backup of "a"."""
        *parents, parent = parents_of(slot)
        name = slot.removeprefix(parent)
        for sibling in [each for each in self.index.entries_like(parent, [name + ANY_NUMBER]) if each[-5:-4] == "_"]:
            if (like := LIKE_A_BACKUP.fullmatch(sibling)) and fold(like[1]) == fold(name):
                if self._slot_in(parent, sibling, True) is None:
                    for other in self.walk(f"{parent}{sibling}/"):
                        raise collision(slot, other)
        for above, segment in zip(parents, slot.split("/"), strict=False):
            if (like := LIKE_A_BACKUP.fullmatch(segment)) and self._slot_in(above, like[1], True):
                raise collision(slot, above + like[1])


def wanted_for(prefix: str) -> Callable[[str], bool]:
    """A test of whether a path on the disk may be, or lead to, a slot whose shown name starts with `prefix`."""
    start = normalize("NFD", prefix.partition("%")[0])

    def is_wanted(path: str) -> bool:
        path = normalize("NFD", path)
        return path.startswith(start) or start.startswith(path + "/")

    return is_wanted if start else bool


def _is_passed(name: str) -> bool:
    return name.startswith(SCRATCH_PREFIX) or is_system_folder(name)


def _can_be_shown(name: str) -> bool:
    """On Windows an unsafe name may mean a device, a stream or another folder, so it is never opened."""
    if is_reserved(name) or name in ("", ".", "..") or "/" in name or "\0" in name:
        return False
    return sys.platform != "win32" or not name_problem(name)
