"""From the game's slot identities to the store's names."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

from longsave.errors import InvalidRequest, describe
from longsave.saves.results import SlotName
from longsave.stores.names import BACKUP_FOLDER, KEPT_FOLDER, KEPT_LABEL, MAX_BACKUPS, check_slot

_KEPT_NAME = rf"{KEPT_FOLDER}/(.+)/({KEPT_LABEL})"
_BACKUP_NAME = rf"{BACKUP_FOLDER}/(.+)/((?!0000)[0-9]{{4}})"


def name_of(slot: str, copy: int | str | None) -> SlotName:
    """The name by which `load` takes one copy of a slot."""
    if isinstance(copy, int):
        return SlotName(f"{BACKUP_FOLDER}/{slot}/{copy:04}")
    return SlotName(slot if copy is None else f"{KEPT_FOLDER}/{slot}/{copy}")


def in_words(slot: str, copy: object) -> str:
    if isinstance(copy, int):
        return f"backup {copy} of slot {slot!r}"
    return f"kept save {name_of(slot, copy)!r}" if isinstance(copy, str) else f"slot {slot!r}"


def check_backup_number(number: object, highest: int = MAX_BACKUPS + 1) -> None:
    if type(number) is not int or not 1 <= number <= highest:
        raise InvalidRequest(f"backups are numbered from 1, the newest, to {highest}; {number!r} is not one.")


class Names:
    def __init__(self, slot_path: Callable[[Any], str | os.PathLike[str]] | None) -> None:
        self._slot_path = slot_path

    def copy(self, identity: object, backup: int | None = None) -> tuple[str, int | str | None]:
        """A slot and one of its copies. The name of a kept save or a backup has both."""
        if backup is not None:
            check_backup_number(backup)
            return self.slot(identity), backup
        may_be_ours = isinstance(identity, SlotName) or (self._slot_path is None and isinstance(identity, str))
        for pattern, parse in ((_KEPT_NAME, str), (_BACKUP_NAME, int)) if may_be_ours else ():
            if found := re.fullmatch(pattern, str(identity)):
                check_slot(found[1])
                return found[1], parse(found[2])
        return self.slot(identity), None

    def distinct(self, identities: list[Any]) -> list[str]:
        slots = list(map(self.slot, identities))
        if len(set(slots)) < len(slots):
            twice = next(slot for slot in slots if slots.count(slot) > 1)
            raise InvalidRequest(f"slot {twice!r} is named twice in one transaction. Name each slot once.")
        return slots

    def slot(self, identity: object) -> str:
        if identity is None:
            raise InvalidRequest("None cannot name a slot. If it came from latest(), there is no save yet.")
        path: object = identity
        if self._slot_path is not None and not isinstance(identity, SlotName):
            try:
                path = self._slot_path(identity)
            except Exception as error:
                raise InvalidRequest(f"slot_path({identity!r}) raised {describe(error)}") from error
            path = PurePath(path).as_posix() if isinstance(path, os.PathLike) else path
        if not isinstance(path, str):
            raise InvalidRequest(
                f"{path!r} cannot name a slot. Use text, or give the manager a slot_path that turns it into text."
            )
        check_slot(path)
        return str.__str__(path)
