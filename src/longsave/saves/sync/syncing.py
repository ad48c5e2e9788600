"""One sync: for each slot, which side's save stands, and bringing the other side in line.

Every step leaves both stores whole, and a decision is written before it is acted on. So a sync can be cut anywhere.
"""

from __future__ import annotations

import dataclasses
import itertools
import os
from collections.abc import Callable, Container
from contextlib import suppress
from functools import partial

from msgspec import Struct

from longsave.archive.ancestry import Lineage
from longsave.archive.archive import Archive, is_damage
from longsave.archive.format import Format
from longsave.errors import (
    Conflict,
    CorruptData,
    InvalidRequest,
    LeaseConflict,
    RecoveryFailed,
    SaveError,
    StoreFailed,
    TooLarge,
)
from longsave.formats.json import Json
from longsave.saves import detached
from longsave.saves.names import in_words
from longsave.saves.parts import Parts
from longsave.saves.results import SlotName, SlotOverview
from longsave.saves.slots.decisions import Decision, Log, decision_against, newest_first, note_put_back
from longsave.saves.slots.history import is_sync_log
from longsave.saves.slots.reading import SlotReader
from longsave.saves.slots.retrying import retrying
from longsave.saves.sync import merging
from longsave.saves.sync.remote import remote_for
from longsave.saves.sync.results import Choice, SyncConflict, SyncProgress, SyncResult
from longsave.saves.sync.rules import are_related, is_behind, is_same
from longsave.saves.sync.side import Held, Side
from longsave.stores.names import fold
from longsave.stores.protocol import Store, changed_meanwhile
from longsave.types.records.singletons import singletons_restored

OnProgress = Callable[[SyncProgress], object]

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
        self._here = Side(config.store, archive, config.backups, config.verifier, config.warn, "here")
        self._there = Side(
            remote_for(remote, config.store), archive, config.backups, config.verifier, config.warn, "on the remote"
        )
        self._here.writer.leases = parts.writer.leases
        self._progress = SyncProgress(SlotName(""), 0, 0, 0)

    def run(self) -> SyncResult:
        self._parts.background.wait()
        result, unreported = self._result, self._parts.unreported_pulls
        try:
            slots = self._slots()
            for done, slot in enumerate(slots):
                self._report(slot=SlotName(slot), done=done, total=len(slots))
                self._try_slot(slot)
            self._report(done=len(slots))
        finally:  # If this sync is cut, the next one tells the game what to load again.
            unreported.update(result.pulled)
        result.pulled[:] = sorted(SlotName(slot) for slot in list(unreported) if slot.startswith(self._options.prefix))
        unreported.difference_update(result.pulled)
        result.deleted.extend(slot for slot in result.pulled if self._here.look(slot).is_empty)
        for error in result.skipped.values():
            self._parts.config.warn(f"sync skipped a slot: {error}")
        self._result, self._options = SyncResult(), Options(on_pulled=self._options.on_pulled)  # For `resolve`.
        return result

    def _slots(self) -> list[str]:
        """Those with a save on either side, and deleted ones of which one side has not heard."""
        stores, prefix = (self._here.store, self._there.store), self._options.prefix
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
            logs = [*Log(self._here.store, ours).decisions, *Log(self._there.store, theirs).decisions]
            new = next((each.renamed_to for each in newest_first(logs) if each.renamed_to in (ours, theirs)), None)
            if new is None:
                return set()
            side, old = (self._there, theirs) if new == ours else (self._here, ours)
            self._changing(side, new, partial(side.rename, old, new))
        except StoreFailed:
            raise
        except SaveError:  # Both names are then reported as skipped.
            return set()
        return {old}

    def _report(self, **changes: SlotName | int) -> None:
        self._progress = dataclasses.replace(self._progress, **changes)  # type: ignore[arg-type]
        if self._options.on_progress is not None:
            self._options.on_progress(self._progress)

    def _moved(self, count: int) -> None:
        self._report(bytes=self._progress.bytes + count)

    def _try_slot(self, slot: str) -> None:
        try:
            if (conflict := retrying(partial(self._sync_slot, slot), _TRIES)) is not None:
                self._result.conflicts.append(conflict)
        except StoreFailed:
            raise
        except SaveError as error:
            self._result.skipped[SlotName(slot)] = error.within(in_words(slot, None))

    def _sync_slot(self, slot: str, *, merges: bool = True) -> SyncConflict | None:
        here, there = self._here, self._there
        ours, theirs = here.look(slot, whole=slot in self._options.suspects), there.look(slot)
        log = Log(here.store, slot)
        known, decisions = log.decisions, self._share_decisions(slot, log)
        if not is_behind(ours, theirs, decisions) and not is_behind(theirs, ours, decisions):
            ours = self._unless_deleted(slot, here, ours, decisions, known)
            theirs = self._unless_deleted(slot, there, theirs, decisions, [])
        if theirs.lineage is not None and is_same(ours, theirs) and log.mark_of(theirs.lineage) == "damaged":
            self._mend(slot, ours, theirs.lineage, log)
        if is_same(ours, theirs) or (ours.is_empty and theirs.is_empty):
            return None
        pulls, pushes = is_behind(ours, theirs, decisions), is_behind(theirs, ours, decisions)
        if pulls and pushes and (ours.problem or theirs.problem):
            pulls, pushes = not theirs.problem, bool(theirs.problem)
        if pulls != pushes:
            self._copy(slot, *((there, theirs, here, ours) if pulls else (here, ours, there, theirs)))
            return None
        if merges and self._merged(slot, ours, theirs, log):
            return self._sync_slot(slot, merges=False)
        resolve = partial(self._resolve, slot, ours, theirs)
        return SyncConflict(SlotName(slot), self._overview(slot, here), self._overview(slot, there), resolve)

    def _share_decisions(self, slot: str, ours: Log) -> list[Decision]:
        theirs = Log(self._there.store, slot)
        decisions = newest_first([*ours.decisions, *theirs.decisions])
        ours.add(decisions)
        theirs.add(decisions)
        return decisions

    def _mend(self, slot: str, ours: Held, save: Lineage, log: Log) -> None:
        """Another device could not pull this save. Its metadata alone would never show that to one which has it."""
        if (theirs := self._there.look(slot, whole=True)).problem is not None and theirs.lineage == save:
            self._copy(slot, self._here, ours, self._there, theirs)
        log.mark(save, "whole")
        self._share_decisions(slot, log)

    def _unless_deleted(
        self, slot: str, side: Side, held: Held, decisions: list[Decision], known: list[Decision]
    ) -> Held:
        if held.lineage is None or (decision := decision_against(held.lineage, None, decisions)) is None:
            return held
        self._changing(side, slot, partial(side.remove, slot, held, decision, has_come_back=decision in known))
        return Held(None)

    def _copy(self, slot: str, source: Side, new: Held, target: Side, old: Held) -> None:
        whole = self._whole(slot, source, new)
        assert whole.lineage is not None
        files = source.files_for(target, whole, self._moved)
        self._changing(target, slot, partial(target.put, slot, files, whole.lineage, old))

    def _whole(self, slot: str, side: Side, seen: Held) -> Held:
        """The save that was `seen`, or one that has been played further since."""
        now = side.look(slot, whole=True)
        if now.problem is not None:
            if side is self._there and now.lineage is not None:
                Log(side.store, slot).mark(now.lineage, "damaged")
            problem = now.problem
            if is_damage(problem):
                said = str(problem).removesuffix(problem.hint).rstrip()
                problem = CorruptData(said, hint="If it is still being copied, sync again later.")
            raise problem.within(f"the save {side.place}")
        if now.lineage is None or seen.lineage is None or not now.lineage.descends_from(seen.lineage):
            raise changed_meanwhile(slot)
        return now

    def _changing(self, side: Side, slot: str, change: Callable[[], None]) -> None:
        if side is self._here:
            self._options.on_pulled(slot)
        change()
        if slot not in (changed := self._result.pulled if side is self._here else self._result.pushed):
            changed.append(SlotName(slot))

    def _merged(self, slot: str, ours: Held, theirs: Held, log: Log) -> bool:
        if ours.head is None or theirs.head is None or ours.problem or theirs.problem:
            return False
        if merging.hold_the_same(ours.head, theirs.head):
            if self._whole(slot, self._here, ours).is_edited or self._whole(slot, self._there, theirs).is_edited:
                return False
            log.decide(ours.lineage, theirs.lineage)
            return True
        try:
            if not merging.may_merge(self._parts, ours.head, theirs.head):
                return False
            with singletons_restored(on_success=True):
                if not merging.merge(self._parts, self._there.store, slot, log):
                    return False
        except (StoreFailed, Conflict):
            raise
        except SaveError as error:
            self._parts.config.warn(f"{in_words(slot, None)} could not be merged, so it is a conflict: {error}")
            return False
        self._changing(self._here, slot, lambda: None)
        return True

    def _overview(self, slot: str, side: Side) -> SlotOverview:
        config = self._parts.config
        reader = SlotReader(side.store, self._parts.archive, config.backups, config.verifier)
        if (overview := detached.overview_of(self._parts, SlotName(slot), reader)) is None:
            raise changed_meanwhile(slot)
        if isinstance(overview.error, StoreFailed):
            raise overview.error
        return overview

    def _resolve(self, slot: str, ours: Held, theirs: Held, choice: Choice) -> SlotName | None:
        self._parts.background.wait()
        try:
            new_slot = retrying(partial(self._resolve_once, slot, ours, theirs, choice), tries=2)
            return None if new_slot is None else SlotName(new_slot)
        except Conflict as error:
            if isinstance(error, LeaseConflict):
                raise
            raise Conflict(f"{in_words(slot, None)} has changed since the conflict.", hint="Sync again.") from None
        except SaveError as error:
            raise error.within(in_words(slot, None)) from error.__cause__

    def _resolve_once(self, slot: str, ours: Held, theirs: Held, choice: Choice) -> str | None:
        here, there = self._here, self._there
        sides = [(here, ours), (there, theirs)][:: -1 if choice == "theirs" else 1]
        (winning, winner), (losing, loser) = sides
        chosen, beaten = self._whole(slot, winning, winner), losing.look(slot, whole=True)
        new_slot, is_done = None, is_same(chosen, beaten)
        if not is_done and beaten.lineage != loser.lineage:
            raise changed_meanwhile(slot)
        if choice == "both":
            new_slot = self._to_new_slot(slot, theirs, None if is_done else self._whole(slot, there, theirs))
        elif choice == "ours" and not is_done and beaten.problem is None and beaten.lineage is not None:
            here.keep(slot, there.files_for(here, beaten, self._moved), beaten.lineage)
        log = Log(here.store, slot)
        self._share_decisions(slot, log)
        log.decide(winner.lineage, loser.lineage)
        if not is_done:
            self._share_decisions(slot, log)
            self._copy(slot, winning, chosen, losing, beaten)
        if new_slot is not None:
            self._sync_slot(new_slot)
        if winner.lineage is not None and loser.lineage is not None:
            self._pass_over_branch(winner.lineage, loser.lineage)
        return new_slot

    def _pass_over_branch(self, winner: Lineage, loser: Lineage) -> None:
        """Autosaves spread the branch that lost over several slots. Those saves stay, but Continue must skip them."""
        for slot in self._here.store.slots():
            with suppress(TooLarge, RecoveryFailed):
                save = self._here.look(slot).lineage
                if save is not None and are_related(save, loser) and not are_related(save, winner):
                    if (log := Log(self._here.store, slot)).exists:
                        log.mark(save, "passed over")
                        self._share_decisions(slot, log)

    def _to_new_slot(self, slot: str, theirs: Held, whole: Held | None) -> str:
        """The first name that is free on both sides, or that a try before this one gave to the same save."""
        names = (f"{slot} (conflict{f' {n}' * (n > 1)})" for n in itertools.count(1))
        for name in names:
            ours = self._here.look(name)
            if is_same(ours, theirs):
                return name
            if ours.is_empty and self._there.look(name).is_empty:
                break
        if whole is None or whole.lineage is None:
            raise changed_meanwhile(slot)
        note_put_back(self._here.store, name, whole.lineage)
        self._here.put(name, self._there.files_for(self._here, whole, self._moved), whole.lineage, ours)
        return name


def _inside(slots: set[str], others: set[str]) -> set[tuple[str, str]]:
    """Each slot with the other that it lies inside, or that it differs from only in case."""
    folded = {fold(other): other for other in others}
    paths = ((slot, fold(path)) for slot in slots for path in itertools.accumulate(slot.split("/"), "{}/{}".format))
    return {(slot, folded[path]) for slot, path in paths if path in folded}
