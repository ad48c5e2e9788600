"""Saves that are moved aside, outside the rotation of backups."""

from __future__ import annotations

import enum
from contextlib import suppress

from longsave.errors import StoreFailed
from longsave.stores.protocol import Store

_KEPT_PER_REASON = 5


class Reason(enum.Enum):
    UNREADABLE = "unreadable"
    REPLACED = "replaced"
    MIGRATED = "migrated"
    DROPPED = "dropped"
    EDITED = "edited"
    RESTORED = "restored"
    CONVERTED = "converted"

    @classmethod
    def named(cls, name: str | None) -> Reason | None:
        return None if name is None else next((each for each in cls if each.value == name), cls.REPLACED)


class Keeper:
    def __init__(self, store: Store) -> None:
        self._store = store

    def labels(self, slot: str) -> list[str]:
        """Newest first."""
        # The disk stores can tell without listing every slot's backups.
        history = getattr(self._store, "_kept_labels", self._store.history)(slot)
        return sorted((copy for copy in history if isinstance(copy, str)), key=_number, reverse=True)

    def next_label(self, slot: str, reason: Reason) -> str:
        return f"{max(map(_number, self.labels(slot)), default=0) + 1:04}-{reason.value}"

    def prune(self, slot: str, reason: Reason) -> None:
        if reason is not Reason.UNREADABLE:
            with suppress(StoreFailed):  # The new save is durable, and the next one that keeps tries again.
                alike = [label for label in self.labels(slot) if label.endswith(f"-{reason.value}")]
                for label in alike[_KEPT_PER_REASON:]:
                    self._store.remove(slot, label)


def _number(label: str) -> int:
    return int(label.partition("-")[0])
