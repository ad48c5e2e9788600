"""One sync: for each slot, which side's save stands, and bringing the other side in line.

Every step leaves both stores whole, and a decision is written before it is acted on. So a sync can be cut anywhere.
"""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Container
from functools import partial

from msgspec import Struct

from longsave.archive.ancestry import Lineage
from longsave.archive.archive import Archive
from longsave.archive.format import Format
from longsave.errors import (
    Conflict,
    InvalidRequest,
    SaveError,
    StoreFailed,
)
from longsave.formats.json import Json
from longsave.saves.names import in_words
from longsave.saves.parts import Parts
from longsave.saves.results import SlotName
from longsave.saves.slots.decisions import Decision, Log, decision_against, newest_first
from longsave.saves.slots.history import is_sync_log
from longsave.saves.slots.retrying import retrying
from longsave.saves.sync import merging
from longsave.saves.sync.conflicts import Conflicts
from longsave.saves.sync.pair import Logs, OnProgress, Pair
from longsave.saves.sync.remote import remote_for
from longsave.saves.sync.results import SyncConflict, SyncResult
from longsave.saves.sync.rules import is_behind, is_same
from longsave.saves.sync.side import Held, Side
from longsave.stores.names import fold
from longsave.stores.protocol import Store
from longsave.types.records.singletons import singletons_restored

_TRIES = 10


class Options(Struct, frozen=True, kw_only=True):
    """`suspects` are the slots that failed to load here. `on_pulled` is told of each slot before it changes here."""

    prefix: str = ""
    on_progress: OnProgress | None = None
    suspects: Container[str] = ()
    on_pulled: Callable[[str], object] = lambda _: None


class Sync:
    def __init__(self, parts: Parts, remote: Store | str | os.PathLike[str], options: Options) -> None:
        if not isinstance(options.prefix, str) or not (options.on_progress is None or callable(options.on_progress)):
            raise InvalidRequest("prefix is the start of the slots' paths, as text, and on_progress is a function.")
        config = parts.config
        archive = Archive(
            [Format(Json()), *config.formats],
            config.limits,
            editable=config.editable,
            forgiving=config.editable,
            reads_newer=True,
        )
        self._parts, self._options, self._result = parts, options, SyncResult()
        here = Side(config.store, archive, config.backups, config.verifier, config.warn, "here")
        there = Side(
            remote_for(remote, config.store), archive, config.backups, config.verifier, config.warn, "on the remote"
        )
        here.writer.leases = parts.writer.leases
        self._pair = Pair(here, there, options.on_pulled)

    def run(self) -> SyncResult:
        self._parts.background.wait()
        result, unreported = self._result, self._parts.unreported_pulls
        self._pair.on_progress = self._options.on_progress
        try:
            slots = self._slots()
            for done, slot in enumerate(slots):
                self._pair.report(slot=SlotName(slot), done=done, total=len(slots))
                self._try_slot(slot)
            self._pair.report(done=len(slots))
        finally:  # If this sync is cut, the next one tells the game what to load again.
            unreported.update(self._pair.pulled)
        result.pushed[:] = self._pair.pushed
        result.pulled[:] = sorted(SlotName(slot) for slot in list(unreported) if slot.startswith(self._options.prefix))
        unreported.difference_update(result.pulled)
        result.deleted.extend(slot for slot in result.pulled if self._pair.here.look(slot).is_empty)
        for error in result.skipped.values():
            self._parts.config.warn(f"sync skipped a slot: {error}")
        self._pair.on_progress = None  # A conflict may be resolved long after.
        return result

    def _slots(self) -> list[str]:
        """Those with a save on either side, and deleted ones of which one side has not heard."""
        stores, prefix = (self._pair.here.store, self._pair.there.store), self._options.prefix
        ours, theirs = (set(store.slots(prefix)) for store in stores)
        slots = ours | theirs
        only_ours, only_theirs = ours - theirs, theirs - ours
        for pair in _inside(only_ours, only_theirs) | {pair[::-1] for pair in _inside(only_theirs, only_ours)}:
            slots -= self._follow_rename(*pair)
        vacated = [store.vacated(prefix) for store in stores]
        ours, theirs = ({slot for slot, copies in each.items() if any(map(is_sync_log, copies))} for each in vacated)
        return sorted(slots | (ours ^ theirs))

    def _follow_rename(self, ours: str, theirs: str) -> set[str]:
        """The two names cannot be in one store. Returns the one that has made way, if either is a rename."""
        try:
            logs = [*Log(self._pair.here.store, ours).decisions, *Log(self._pair.there.store, theirs).decisions]
            new = next((each.renamed_to for each in newest_first(logs) if each.renamed_to in (ours, theirs)), None)
            if new is None:
                return set()
            side, old = (self._pair.there, theirs) if new == ours else (self._pair.here, ours)
            self._pair.changing(side, new, partial(side.rename, old, new))
        except StoreFailed:
            raise
        except SaveError:  # Both names are then reported as skipped.
            return set()
        return {old}

    def _try_slot(self, slot: str) -> None:
        try:
            if (conflict := retrying(partial(self._sync_slot, slot), _TRIES)) is not None:
                self._result.conflicts.append(conflict)
        except StoreFailed:
            raise
        except SaveError as error:
            self._result.skipped[SlotName(slot)] = error.within(in_words(slot, None))

    def _sync_slot(self, slot: str, *, merges: bool = True) -> SyncConflict | None:
        here, there = self._pair.here, self._pair.there
        ours, theirs = here.look(slot, whole=slot in self._options.suspects), there.look(slot)
        log = Log(here.store, slot)
        known, logs = log.decisions, self._pair.share(slot, log)
        decisions = logs.decisions
        if not is_behind(ours, theirs, decisions) and not is_behind(theirs, ours, decisions):
            ours = self._unless_deleted(slot, here, ours, decisions, known)
            theirs = self._unless_deleted(slot, there, theirs, decisions, [])
        if theirs.lineage is not None and is_same(ours, theirs) and log.mark_of(theirs.lineage) == "damaged":
            self._mend(slot, ours, theirs.lineage, logs)
        if is_same(ours, theirs) or (ours.is_empty and theirs.is_empty):
            return None
        pulls, pushes = is_behind(ours, theirs, decisions), is_behind(theirs, ours, decisions)
        if pulls and pushes and (ours.problem or theirs.problem):
            pulls, pushes = not theirs.problem, bool(theirs.problem)
        if pulls != pushes:
            self._pair.copy(slot, *((there, theirs, here, ours) if pulls else (here, ours, there, theirs)))
            return None
        if merges and self._merged(slot, ours, theirs, log):
            return self._sync_slot(slot, merges=False)
        return Conflicts(self._parts, self._pair, self._sync_slot).between(slot, ours, theirs)

    def _mend(self, slot: str, ours: Held, save: Lineage, logs: Logs) -> None:
        """Another device could not pull this save. Its metadata alone would never show that to one which has it."""
        if (theirs := self._pair.there.look(slot, whole=True)).problem is not None and theirs.lineage == save:
            self._pair.copy(slot, self._pair.here, ours, self._pair.there, theirs)
        logs.ours.mark(save, "whole")
        logs.share()

    def _unless_deleted(
        self, slot: str, side: Side, held: Held, decisions: list[Decision], known: list[Decision]
    ) -> Held:
        if held.lineage is None or (decision := decision_against(held.lineage, None, decisions)) is None:
            return held
        self._pair.changing(side, slot, partial(side.remove, slot, held, decision, has_come_back=decision in known))
        return Held(None)

    def _merged(self, slot: str, ours: Held, theirs: Held, log: Log) -> bool:
        if ours.head is None or theirs.head is None or ours.problem or theirs.problem:
            return False
        pair = self._pair
        if merging.hold_the_same(ours.head, theirs.head):
            if pair.whole(slot, pair.here, ours).is_edited or pair.whole(slot, pair.there, theirs).is_edited:
                return False
            log.decide(ours.lineage, theirs.lineage)
            return True
        try:
            if not merging.may_merge(self._parts, ours.head, theirs.head):
                return False
            with singletons_restored(on_success=True):
                if not merging.merge(self._parts, pair.there.store, slot, log):
                    return False
        except (StoreFailed, Conflict):
            raise
        except SaveError as error:
            self._parts.config.warn(f"{in_words(slot, None)} could not be merged, so it is a conflict: {error}")
            return False
        pair.changing(pair.here, slot, lambda: None)
        return True


def _inside(slots: set[str], others: set[str]) -> set[tuple[str, str]]:
    """Each slot with the other that it lies inside, or that it differs from only in case."""
    folded = {fold(other): other for other in others}
    paths = ((slot, fold(path)) for slot in slots for path in itertools.accumulate(slot.split("/"), "{}/{}".format))
    return {(slot, folded[path]) for slot, path in paths if path in folded}
