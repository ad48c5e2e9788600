"""The two stores of a sync together: moving a save between them, and telling the game what has changed."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from functools import partial

from longsave.archive.archive import is_damage
from longsave.errors import CorruptData, SaveError
from longsave.saves.results import SlotName
from longsave.saves.slots.decisions import Decision, Log, newest_first
from longsave.saves.sync.results import SyncProgress
from longsave.saves.sync.side import Held, Side
from longsave.stores.protocol import changed_meanwhile

OnProgress = Callable[[SyncProgress], object]


class Pair:
    def __init__(self, here: Side, there: Side, on_pulled: Callable[[str], object]) -> None:
        self.here, self.there, self._on_pulled = here, there, on_pulled
        self.pulled: list[SlotName] = []
        self.pushed: list[SlotName] = []
        self.on_progress: OnProgress | None = None
        self._progress = SyncProgress(SlotName(""), 0, 0, 0)

    def report(self, **changes: SlotName | int) -> None:
        self._progress = dataclasses.replace(self._progress, **changes)  # type: ignore[arg-type]
        if self.on_progress is not None:
            self.on_progress(self._progress)

    def moved(self, count: int) -> None:
        self.report(bytes=self._progress.bytes + count)

    def copy(self, slot: str, source: Side, new: Held, target: Side, old: Held) -> None:
        whole = self.whole(slot, source, new)
        assert whole.lineage is not None
        files = source.files_for(target, whole, self.moved)
        self.changing(target, slot, partial(target.put, slot, files, whole.lineage, old))

    def whole(self, slot: str, side: Side, seen: Held) -> Held:
        """The save that was `seen`, or one that has been played further since."""
        now = side.look(slot, whole=True)
        if now.problem is not None:
            if side is self.there and now.lineage is not None:
                Log(side.store, slot).mark(now.lineage, "damaged")
            raise _for_a_sync(now.problem).within(f"the save {side.place}")
        if now.lineage is None or seen.lineage is None or not now.lineage.descends_from(seen.lineage):
            raise changed_meanwhile(slot)
        return now

    def changing(self, side: Side, slot: str, change: Callable[[], None]) -> None:
        if side is self.here:
            self._on_pulled(slot)
        change()
        if slot not in (changed := self.pulled if side is self.here else self.pushed):
            changed.append(SlotName(slot))

    def share(self, slot: str, ours: Log) -> Logs:
        """Read the remote's log, and bring it and `ours` up to date with each other."""
        logs = Logs(ours, Log(self.there.store, slot))
        logs.share()
        return logs


@dataclasses.dataclass(frozen=True)
class Logs:
    """A slot's log on each side. Each is read once for all the work on that slot."""

    ours: Log
    theirs: Log

    @property
    def decisions(self) -> list[Decision]:
        return self.ours.decisions

    def share(self) -> None:
        decisions = newest_first([*self.ours.decisions, *self.theirs.decisions])
        self.ours.add(decisions)
        self.theirs.add(decisions)


def _for_a_sync(problem: SaveError) -> SaveError:
    """Damage gets another way out than it has at a load."""
    if not is_damage(problem):
        return problem
    error = CorruptData(problem.problem, hint="If it is still being copied, sync again later.")
    for place in reversed(problem.places):
        error.within(place)
    return error
