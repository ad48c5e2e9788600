"""Slots in a dict."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Mapping

from longsave.limits import too_many_bytes
from longsave.stores.names import check_no_collision, check_slot, is_metadata
from longsave.stores.protocol import Copy, Store, Stored, changed_meanwhile


class MemoryStore(Store):
    """A store that lasts as long as the process. For tests."""

    def __init__(self) -> None:
        self._slots: dict[str, dict[Copy, Stored]] = {}
        self._tokens = itertools.count(1)
        self._order = 0
        self._mutex = threading.RLock()

    def __repr__(self) -> str:
        return "MemoryStore()"

    def slots(self, prefix: str = "") -> list[str]:
        with self._mutex:
            return [slot for slot, held in self._slots.items() if None in held and slot.startswith(prefix)]

    def read(self, slot: str, copy: Copy = None, *, max_bytes: int, metadata_only: bool = False) -> Stored | None:
        check_slot(slot)
        with self._mutex:
            stored = self._slots.get(slot, {}).get(copy)
        if stored is None:
            return None
        files = {name: raw for name, raw in stored.files.items() if not metadata_only or is_metadata(name)}
        if any(len(raw) > max_bytes for raw in files.values()):
            return Stored({}, stored.token, too_many_bytes(max_bytes))
        return Stored(files, stored.token)

    def history(self, slot: str) -> list[int | str]:
        check_slot(slot)
        with self._mutex:
            return [copy for copy in self._slots.get(slot, {}) if isinstance(copy, int | str)]

    def commit(
        self,
        slot: str,
        files: Mapping[str, bytes],
        *,
        expected: str | None,
        backups: int,
        keep_as: str | None = None,
    ) -> str:
        check_slot(slot)
        with self._mutex:
            held = self._slots.get(slot, {})
            old = held.get(None)
            if expected != (old.token if old else None) or (keep_as is not None and keep_as in held):
                raise changed_meanwhile(slot)
            if old is None:
                check_no_collision(slot, self.slots())
            elif keep_as is not None:
                held[keep_as] = old
            elif backups:
                older = [held.pop(number) for number in sorted(n for n in held if isinstance(n, int))]
                held.update(enumerate([old, *older][:backups], 1))
            held[None] = Stored(dict(files), str(next(self._tokens)))
            self._slots[slot] = held
            return held[None].token

    def remove(self, slot: str, copy: Copy = None) -> bool:
        check_slot(slot)
        with self._mutex:
            held = self._slots.get(slot, {})
            removed = held.pop(copy, None)
            if not held:
                self._slots.pop(slot, None)
            return removed is not None

    def remove_if(self, slot: str, expected: str) -> None:
        with self._mutex:
            super().remove_if(slot, expected)

    def keep(self, slot: str, label: str, files: Mapping[str, bytes]) -> bool:
        check_slot(slot)
        with self._mutex:
            held = self._slots.setdefault(slot, {})
            if label in held:
                raise changed_meanwhile(slot)
            held[label] = Stored(dict(files), str(next(self._tokens)))
        return True

    def vacated(self, prefix: str = "") -> dict[str, list[int | str]]:
        with self._mutex:
            names = [slot for slot, held in self._slots.items() if None not in held and slot.startswith(prefix)]
            return {slot: self.history(slot) for slot in names}

    def next_order(self, at_least: int) -> int:
        with self._mutex:
            self._order = max(self._order + 1, at_least)
            return self._order
