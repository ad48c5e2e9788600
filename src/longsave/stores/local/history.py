"""Finding and rotating the backups and kept saves under `_backup`."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import nullcontext, suppress

from longsave.stores.local import steps
from longsave.stores.local.layout import CROWDED, SCRATCH_PREFIX, ZIP_SUFFIX, Layout
from longsave.stores.local.litter import is_litter, is_system_folder
from longsave.stores.names import BACKUP_FOLDER, KEPT_FOLDER, KEPT_LABEL, MAX_BACKUPS, fold, is_reserved
from longsave.stores.protocol import Leftover

_WIDEST_GAP = 8
_NUMBERED = re.compile(rf"(.+)_(?!0000)([0-9]{{4}})({re.escape(ZIP_SUFFIX)}|)", re.DOTALL)


class History:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._labelled = re.compile(f"({KEPT_LABEL}){re.escape(layout.suffix)}")
        self._crowded: set[str] = set()

    def labels(self, slot: str) -> list[str]:
        return self._labels_among(self._layout.disk.entries(os.path.dirname(self._layout.path(slot, "label"))) or ())

    def numbers(self, slot: str) -> list[int]:
        """In a crowded folder, any beyond a wide gap that was made by hand wait until the others reach them."""
        layout, disk = self._layout, self._layout.disk
        folder = os.path.dirname(layout.path(slot, 1))
        if folder not in self._crowded:
            names = disk.entries(folder, at_most=CROWDED) or ()
            if len(names) < CROWDED:
                return self._numbers_among(slot, names)
            self._crowded.add(folder)
        if disk.size(self._gap_marker(slot)) is not None:
            return self._numbers_among(slot, disk.entries(folder) or ())
        numbers = [0]
        for number in range(1, MAX_BACKUPS + 2):
            if layout.exists(slot, number):
                numbers.append(number)
            elif number - numbers[-1] >= _WIDEST_GAP:
                break
        return numbers[1:]

    def has_saves(self, slot: str) -> bool:
        """The record of a delete is no save."""
        return bool(self.numbers(slot)) or any(not label.endswith("-deleted") for label in self.labels(slot))

    def note_gaps(self, slot: str, numbers: list[int]) -> None:
        """Mark a slot whose backups only a listing can find."""
        disk, marker = self._layout.disk, self._gap_marker(slot)
        if any(high - low > _WIDEST_GAP for low, high in zip([0, *numbers], numbers, strict=False)):
            disk.make_folder(marker)
            disk.flush_folder(self._layout.work)
        elif disk.size(marker) is not None:
            disk.remove(marker)

    def make_way(
        self, slot: str, backups: int, keep_as: str | None, swap: Callable[[steps.Renames, str], None]
    ) -> None:
        """Call `swap` with the renames that free a place for the outgoing save, and that place.

        The backups that are due go only if it succeeds.
        """
        layout, disk = self._layout, self._layout.disk
        target = layout.path(slot, keep_as or 1)
        numbers = [] if keep_as else self.numbers(slot)
        moves = [(old, new) for new, old in enumerate(numbers, 2)]
        for old, new in moves:
            if new < old:  # One by one, as two that close a gap could change places in a power cut.
                steps.rename_all(disk, [(layout.path(slot, old), layout.path(slot, new))], os.path.dirname(target))
        shifts = [(layout.path(slot, old), layout.path(slot, new)) for old, new in reversed(moves) if new > old]
        with nullcontext() if numbers else layout.lock_folders():
            if not numbers:
                steps.make_folders(disk, os.path.dirname(target))
            swap(shifts, target)
        with suppress(OSError):  # The new save is durable. A backup that will not go is tried at the next one.
            if numbers and numbers[-1] > _WIDEST_GAP:
                self.note_gaps(slot, [])
            for _, number in moves[backups - 1 :]:
                if layout.exists(slot, number):
                    self.discard(slot, number)

    def discard(self, slot: str, number: int) -> None:
        """With no flush: it does no harm if this backup comes back."""
        path = self._layout.path(slot, number)
        with self._layout.scratch(slot, "old", path) as trash:
            self._layout.disk.rename(path, trash)

    def vacated(
        self, parent: str, is_wanted: Callable[[str], bool], seen: Container[str]
    ) -> Iterator[tuple[str, int | str]]:
        """Each copy of each slot that is not in place. Nothing is opened for one that is there and has been `seen`."""
        layout, disk, is_zip = self._layout, self._layout.disk, bool(self._layout.suffix)
        backup_folder = layout.under_root(f"{BACKUP_FOLDER}/{parent}")
        kept_folder = layout.under_root(f"{BACKUP_FOLDER}/{KEPT_FOLDER}/{parent}")
        backups, kept = disk.entries(backup_folder) or {}, disk.entries(kept_folder) or {}
        if not backups and not kept:
            return
        beside = disk.entries(layout.under_root(parent)) or {}
        folded = {fold(name) for name, is_folder in beside.items() if is_folder != is_zip}
        endings = [layout.suffix] if is_zip else ["", *(each.value for each in Leftover)]

        def is_in_place(name: str) -> bool:
            return (name in beside or name + ZIP_SUFFIX in beside) and parent + name in seen

        def is_vacant(name: str) -> bool:
            if any(fold(name + ending) in folded for ending in endings):
                return False
            return not is_reserved(name) and not layout.is_present(parent + name)

        groups = set()
        for name, is_folder in backups.items():
            if not (found := _NUMBERED.fullmatch(name)) or is_folder == bool(found[3]):
                groups.update([name] if is_folder else [])
            elif is_folder and is_zip:
                groups.update([name] if name in beside or not is_in_place(found[1]) else [])
            elif is_folder != is_zip and is_vacant(found[1]):
                inner = disk.entries(os.path.join(backup_folder, name)) if is_folder else None
                if inner and all(each or file.endswith(ZIP_SUFFIX) for file, each in inner.items()):
                    groups.add(name)
                elif is_folder or not is_litter(disk, backup_folder, name):
                    yield parent + found[1], int(found[2])
        for name, is_folder in kept.items():
            if is_folder and not is_in_place(name) and is_wanted(parent + name):
                inner = disk.entries(os.path.join(kept_folder, name)) or {}
                if is_vacant(name):
                    yield from ((parent + name, label) for label in self._labels_among(inner))
                if any(is_folder and not re.fullmatch(KEPT_LABEL, each) for each, is_folder in inner.items()):
                    groups.add(name)
        for name in groups:
            is_ours = not (is_reserved(name) or is_system_folder(name) or name.startswith(SCRATCH_PREFIX))
            if is_ours and is_wanted(parent + name):
                yield from self.vacated(f"{parent}{name}/", is_wanted, seen)

    def _gap_marker(self, slot: str) -> str:
        return self._layout.work_path(slot, "gaps" + self._layout.suffix.replace(".", "-"))

    def _labels_among(self, names: Iterable[str]) -> list[str]:
        return [found[1] for name in names if (found := self._labelled.fullmatch(name))]

    def _numbers_among(self, slot: str, names: Iterable[str]) -> list[int]:
        own = slot.rpartition("/")[2]
        stem, numbers = fold(own) + "_", set()
        for name in names:
            found = _NUMBERED.fullmatch(name) if fold(name).startswith(stem) else None
            if found and found[3] == self._layout.suffix and fold(found[1]) == fold(own):
                # Where case is folded, the backups of a deleted twin are in our places, and must rotate too.
                if found[1] == own or self._layout.exists(slot, int(found[2])):
                    numbers.add(int(found[2]))
        return sorted(numbers)
