"""What was decided about a synced slot's saves, where ancestry alone cannot say: deletes, and resolved conflicts.

Sync moves files as they are, so a save cannot carry this itself. Each store keeps a log beside the slot's kept saves.
Only sync starts one, so a slot that was never synced leaves nothing behind when it is deleted.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from longsave.archive.ancestry import Lineage
from longsave.errors import Conflict, CorruptData, StoreFailed
from longsave.saves.slots.history import is_sync_log
from longsave.stores.protocol import Store, changed_meanwhile

_FILE = "metadata.sync"
_EMPTY = "0001-synced"  # A log with no decisions has this label, and need not be read.
_MOST_DECISIONS = 100
_MAX_BYTES = 1 << 20
_TRIES = 10


Mark = Literal["damaged", "whole", "passed over"]
"""A device could not pull it; it has been checked since; Continue is to skip it, as its branch lost a conflict."""


class Decision(Struct, frozen=True, omit_defaults=True):
    """`winner` took the place of `loser`. With no winner it was a delete, and with no loser a save was put back.

    `number` is above that of every decision that its maker knew. `erases` is a delete with `history=True`.
    `renamed_to` is a new name that cannot be in a store together with the old one, such as one in another case.
    `mark` says something else of one save.
    """

    number: int
    winner: Lineage | None = None
    loser: Lineage | None = None
    erases: bool = False
    renamed_to: str | None = None
    mark: tuple[Mark, Lineage] | None = None


class Log:
    """One slot's decisions in one store, the newest first."""

    def __init__(self, store: Store, slot: str) -> None:
        self._store, self._slot = store, slot
        self._labels = [str(copy) for copy in store.history(slot) if is_sync_log(copy)]
        self.decisions = newest_first(each for label in self._labels for each in self._read(label))

    @property
    def exists(self) -> bool:
        return bool(self._labels)

    def _read(self, label: str) -> list[Decision]:
        """A damaged log decides nothing. The other side's log repairs it."""
        if label == _EMPTY:
            return []
        if (stored := self._store.read(self._slot, label, max_bytes=_MAX_BYTES)) is None:
            raise changed_meanwhile(self._slot)
        checksum, _, raw = stored.files.get(_FILE, b"").partition(b" ")
        try:
            return msgspec.json.decode(raw, type=list[Decision]) if checksum == _checksum(raw) else []
        except (msgspec.DecodeError, CorruptData):
            return []

    def add(self, decisions: Iterable[Decision]) -> None:
        """Writers that race each leave a file, and a reader takes them all."""
        joined = newest_first([*self.decisions, *decisions])
        if self.exists and joined == self.decisions:
            return
        raw = msgspec.json.encode(joined)
        highest = max((int(each.partition("-")[0]) for each in self._labels), default=1)
        label = f"{highest + 1:04}-synced" if joined else _EMPTY
        if self._store.keep(self._slot, label, {_FILE: b"%b %b" % (_checksum(raw), raw)}):
            self.remove()
            self._labels = [label]
        self.decisions = joined

    def remove(self) -> None:
        for label in self._labels:
            self._store.remove(self._slot, label)

    def decide(
        self, winner: Lineage | None, loser: Lineage | None, *, erases: bool = False, renamed_to: str | None = None
    ) -> None:
        self.add([Decision(self._next_number, winner and _own_run(winner), loser, erases, renamed_to)])

    def mark(self, save: Lineage, mark: Mark) -> None:
        if self.mark_of(save) != mark:
            self.add([Decision(self._next_number, mark=(mark, _own_run(save)))])

    def mark_of(self, save: Lineage) -> Mark | None:
        """A save that is chosen has none."""
        for each in self.decisions:
            if each.winner is not None and each.winner.is_same_save(save):
                break
            if each.mark is not None and each.mark[1].is_same_save(save):
                return each.mark[0]
        return None

    @property
    def _next_number(self) -> int:
        return max((each.number for each in self.decisions), default=0) + 1


def _own_run(save: Lineage) -> Lineage:
    """Enough to tell what descends from it."""
    return replace(save, ancestry=save.ancestry.rpartition(" ")[2])


def newest_first(decisions: Iterable[Decision]) -> list[Decision]:
    """The same order on every device, also for decisions that were made at once."""
    return sorted(set(decisions), key=lambda each: (each.number, repr(each)), reverse=True)[:_MOST_DECISIONS]


def decision_against(save: Lineage, rival: Lineage | None, decisions: Sequence[Decision]) -> Decision | None:
    """The decision by which `save` was deleted or lost to `rival`, perhaps through others that lost in their turn."""
    heirs = [] if rival is None else [rival]
    for each in decisions:
        if each.winner is not None and save.is_same_save(each.winner):
            return None
        if each.loser is not None and (each.winner is None or any(heir.descends_from(each.winner) for heir in heirs)):
            if each.loser.descends_from(save):
                return each
            heirs.append(each.loser)
    return None


def is_passed_over(store: Store, slot: str, save: Lineage) -> bool:
    with suppress(Conflict):  # A sync is writing the log.
        return Log(store, slot).mark_of(save) == "passed over"
    return False


def note_delete(store: Store, slot: str, deleted: Lineage, *, erases: bool) -> None:
    _note(store, slot, None, deleted, erases)


def note_put_back(store: Store, slot: str, save: Lineage) -> None:
    """A copy or a rename has the ancestry of its source, which may have been deleted from this slot, or lost in it."""
    _note(store, slot, save, None, False)


def note_replacement(store: Store, slot: str, new: Lineage, old: Lineage) -> None:
    """The game went back to an earlier save, or its autosaves went on to another game. Sync need not ask about that."""
    with suppress(StoreFailed, Conflict):  # The save is made, and sync will ask after all.
        _note(store, slot, new, old, False)


def _note(store: Store, slot: str, winner: Lineage | None, loser: Lineage | None, erases: bool) -> None:
    for tries_left in reversed(range(_TRIES)):
        try:
            log = Log(store, slot)
            losers = (each.loser for each in log.decisions if each.loser is not None)
            if log.exists and (loser is not None or any(winner and each.descends_from(winner) for each in losers)):
                log.decide(winner, loser, erases=erases)
            return
        except Conflict:
            if not tries_left:
                raise


def _checksum(raw: bytes) -> bytes:
    return hashlib.sha256(raw).hexdigest().encode()
