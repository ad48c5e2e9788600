"""Slots in a dict."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Mapping, Sequence

from longsave.limits import too_many_bytes
from longsave.stores.chunks.in_memory import MemoryChunks
from longsave.stores.chunks.protocol import ROOTS_FILE
from longsave.stores.chunks.tables import ChunkTables
from longsave.stores.leases import LiveLease, check_fence, check_lease, refusal
from longsave.stores.names import check_commits, check_no_collision, check_slot, is_metadata
from longsave.stores.protocol import BatchingStore, Commit, Copy, Stored, changed_meanwhile


class MemoryStore(BatchingStore):
    """A store that lasts as long as the process. For tests."""

    def __init__(self) -> None:
        self._slots: dict[str, dict[Copy, Stored]] = {}
        self._tokens = itertools.count(1)
        self._leases: dict[str, tuple[str, str, float]] = {}  # The id, the holder and when it ends.
        self._order = 0
        self._mutex = threading.RLock()
        self.chunks: MemoryChunks = MemoryChunks(self._mutex)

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

    def commit_all(self, commits: Sequence[Commit]) -> list[str]:
        check_commits(commits)
        with self._mutex:
            changed: dict[str, dict[Copy, Stored]] = {}
            for commit in commits:
                if commit.expected is None and None not in self._slots.get(commit.slot, {}):
                    check_no_collision(commit.slot, [*self.slots(), *changed])
                changed[commit.slot] = self._after(commit)
            self._replace(changed, commits)
            return [held[None].token for held in changed.values()]

    def _replace(self, slots: Mapping[str, dict[Copy, Stored]], commits: Sequence[Commit] = ()) -> None:
        before = {each.token for slot in slots for each in self._slots.get(slot, {}).values()}
        after = {each.token: each.files for held in slots.values() for each in held.values()}

        def follow(tables: ChunkTables) -> None:
            for commit in commits:
                tables.apply(commit.uploads, commit.unpins)
            for token in after.keys() - before:
                tables.own(token, after[token], must_exist=bool(commits))
            tables.release(before - after.keys())
            tables.reclaim()

        if self.chunks.is_used or any(ROOTS_FILE in files for files in after.values()):
            self.chunks.transaction(follow, write=True)
        self._slots.update(slots)

    def _after(self, commit: Commit) -> dict[Copy, Stored]:
        """What the slot would hold."""
        check_fence(commit.slot, self._live_lease(commit.slot), commit.lease)
        held = dict(self._slots.get(commit.slot, {}))
        old = held.pop(None, None)
        if commit.expected != (old.token if old else None) or commit.keep_as in held:
            raise changed_meanwhile(commit.slot)
        if old and commit.keep_as is not None:
            held[commit.keep_as] = old
        elif old and commit.backups:
            older = [held.pop(number) for number in sorted(n for n in held if isinstance(n, int))]
            held.update(enumerate([old, *older][: commit.backups], 1))
        held[None] = Stored(dict(commit.files), str(next(self._tokens)))
        return held

    def remove(self, slot: str, copy: Copy = None) -> bool:
        check_slot(slot)
        with self._mutex:
            if copy not in self._slots.get(slot, {}):
                return False
            if copy is None:
                check_fence(slot, self._live_lease(slot), None)
            self._delete(slot, copy)
            return True

    def remove_if(self, slot: str, expected: str, *, lease: str | None = None) -> None:
        check_slot(slot)
        with self._mutex:
            check_fence(slot, self._live_lease(slot), lease)
            current = self._slots.get(slot, {}).get(None)
            if current is None or current.token != expected:
                raise changed_meanwhile(slot)
            self._delete(slot, None)

    def _delete(self, slot: str, copy: Copy) -> None:
        self._replace({slot: {other: each for other, each in self._slots[slot].items() if other != copy}})
        if not self._slots[slot]:
            del self._slots[slot]

    def acquire_lease(self, slot: str, lease: str, *, holder: str, seconds: float, steal: bool = False) -> None:
        check_lease(slot, lease, holder, seconds)
        with self._mutex:
            if (live := self._live_lease(slot)) and live.id != lease and not steal:
                raise refusal(slot, live)
            self._leases[slot] = lease, holder, time.monotonic() + seconds

    def renew_lease(self, slot: str, lease: str, *, seconds: float) -> bool:
        check_lease(slot, lease, seconds=seconds)
        with self._mutex:
            if (live := self._live_lease(slot)) is None or live.id != lease:
                return False
            self._leases[slot] = lease, live.holder, time.monotonic() + seconds
            return True

    def release_lease(self, slot: str, lease: str) -> None:
        check_lease(slot, lease)
        with self._mutex:
            if slot in self._leases and self._leases[slot][0] == lease:
                del self._leases[slot]

    def _live_lease(self, slot: str) -> LiveLease | None:
        if slot not in self._leases:
            return None
        id, holder, ends = self._leases[slot]
        return LiveLease(id, holder, left) if (left := ends - time.monotonic()) > 0 else None

    def keep(self, slot: str, label: str, files: Mapping[str, bytes]) -> bool:
        check_slot(slot)
        with self._mutex:
            held = self._slots.get(slot, {})
            if label in held:
                raise changed_meanwhile(slot)
            self._replace({slot: {**held, label: Stored(dict(files), str(next(self._tokens)))}})
        return True

    def vacated(self, prefix: str = "") -> dict[str, list[int | str]]:
        with self._mutex:
            names = [slot for slot, held in self._slots.items() if None not in held and slot.startswith(prefix)]
            return {slot: self.history(slot) for slot in names}

    def next_order(self, at_least: int) -> int:
        with self._mutex:
            self._order = max(self._order + 1, at_least)
            return self._order
