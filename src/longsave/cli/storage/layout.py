"""Reading a store's layout off its paths, as nothing tells the command line where the game's root is."""

from __future__ import annotations

import os
import re
from pathlib import Path

from longsave.stores.local.folder import FolderSlots
from longsave.stores.names import (
    BACKUP_FOLDER,
    KEPT_FOLDER,
    KEPT_LABEL,
    WORK_FOLDER,
    check_slot,
    is_metadata,
    segment_problem,
)
from longsave.stores.protocol import Copy, Leftover, Store

_KEPT = re.compile(rf"(?:{BACKUP_FOLDER}/)?{KEPT_FOLDER}/(.+)/({KEPT_LABEL})")
_BACKUP = re.compile(rf"{BACKUP_FOLDER}/(.+)_(?!0000)([0-9]{{4}})")


def slot_and_copy(name: str) -> tuple[str, Copy]:
    slot: str = name
    copy: Copy = None
    if kept := _KEPT.fullmatch(name):
        slot, copy = kept[1], kept[2]
    elif backup := _BACKUP.fullmatch(name):
        slot, copy = backup[1], int(backup[2])
    elif leftover := next((each for each in Leftover if name.endswith(each.value)), None):
        slot, copy = name.removesuffix(leftover.value), leftover
    check_slot(slot)
    return slot, copy


def root_of_history(path: Path) -> Path | None:
    """The root, if this is a backup's or a kept save's path. The latter matches twice, and the outer is meant."""
    return next((each for each in reversed(path.parents) if _is_history(path.relative_to(each).as_posix())), None)


def _is_history(name: str) -> bool:
    found = _KEPT.fullmatch(name) or _BACKUP.fullmatch(name)
    return found is not None and not any(map(segment_problem, found[1].split("/")))


def root_of(path: Path, *, itself: bool) -> Path:
    """The root decides where locks and backups are, and a slot's name may have folders in it."""
    if itself and any((path / mark).is_dir() for mark in (WORK_FOLDER, BACKUP_FOLDER)):
        return path
    for folder in path.parents:
        name = path.relative_to(folder)
        if folder != path.parent and segment_problem(name.parts[0]):
            break
        # A .NET game leaves only backups, and any folder might have something else called _backup.
        backups = folder / BACKUP_FOLDER
        has_ours = any(backups.glob("*/" * (len(name.parts) - 1) + "*_0001*"))
        if has_ours or (folder / WORK_FOLDER).is_dir():
            return path if itself and segment_problem(path.name) else folder
        if backups.is_dir() and folder == path.parent:
            break
    return path if itself else path.parent


def extensions_in(folder: Path) -> list[str]:
    """Those of its metadata files. A folder with none is no save."""
    files = [each for each in folder.glob("metadata.*") if is_metadata(each.name) and each.is_file()]
    return [each.name.removeprefix("metadata") for each in files]


def has_lost_its_metadata(folder: Path) -> bool:
    """As opposed to a folder of slots, or of anything else."""
    root = root_of(folder, itself=False)
    return folder.relative_to(root).as_posix() in slots_without_metadata(FolderSlots(root))


def slots_without_metadata(store: Store) -> list[str]:
    """Slots that the store does not list, and that their backups give away."""
    if not isinstance(store, FolderSlots):
        return []
    slots = []
    for folder, inner, _ in os.walk(store.root / BACKUP_FOLDER):
        for name in list(inner):
            backup = _BACKUP.fullmatch(Path(folder, name).relative_to(store.root).as_posix())
            if backup or name == KEPT_FOLDER:
                inner.remove(name)
            if backup and _is_history(backup[0]) and (path := store.root / backup[1]).is_dir():
                if not extensions_in(path) and not store.slots(f"{backup[1]}/"):
                    slots.append(backup[1])
    return slots
