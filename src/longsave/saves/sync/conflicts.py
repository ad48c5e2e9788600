"""Showing a conflict to the game, and carrying out the player's choice."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from longsave.archive.ancestry import Lineage
from longsave.errors import (
    Conflict,
    LeaseConflict,
    RecoveryFailed,
    SaveError,
    StoreFailed,
    TooLarge,
)
from longsave.saves import detached
from longsave.saves.names import in_words
from longsave.saves.parts import Parts
from longsave.saves.results import SlotName, SlotOverview
from longsave.saves.slots.decisions import Log, note_put_back
from longsave.saves.slots.reading import SlotReader
from longsave.saves.slots.retrying import retrying
from longsave.saves.sync.pair import Pair
from longsave.saves.sync.results import Choice, SyncConflict
from longsave.saves.sync.rules import are_related, is_same
from longsave.saves.sync.side import Held, Side
from longsave.stores.protocol import changed_meanwhile


class Conflicts:
    def __init__(self, parts: Parts, pair: Pair, sync_slot: Callable[[str], object]) -> None:
        self._parts, self._pair, self._sync_slot = parts, pair, sync_slot

    def between(self, slot: str, ours: Held, theirs: Held) -> SyncConflict:
        here, there = self._overview(slot, self._pair.here), self._overview(slot, self._pair.there)
        return SyncConflict(SlotName(slot), here, there, partial(self._resolve, slot, ours, theirs))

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
        here, there = self._pair.here, self._pair.there
        sides = [(here, ours), (there, theirs)][:: -1 if choice == "theirs" else 1]
        (winning, winner), (losing, loser) = sides
        chosen, beaten = self._pair.whole(slot, winning, winner), losing.look(slot, whole=True)
        new_slot, is_done = None, is_same(chosen, beaten)
        if not is_done and beaten.lineage != loser.lineage:
            raise changed_meanwhile(slot)
        if choice == "both":
            new_slot = self._to_new_slot(slot, theirs, None if is_done else self._pair.whole(slot, there, theirs))
        elif choice == "ours" and not is_done and beaten.problem is None and beaten.lineage is not None:
            here.keep(slot, there.files_for(here, beaten, self._pair.moved), beaten.lineage)
        logs = self._pair.share(slot, Log(here.store, slot))
        logs.ours.decide(winner.lineage, loser.lineage)
        if not is_done:
            logs.share()
            self._pair.copy(slot, winning, chosen, losing, beaten)
        if new_slot is not None:
            self._sync_slot(new_slot)
        if winner.lineage is not None and loser.lineage is not None:
            self._pass_over_branch(winner.lineage, loser.lineage)
        return new_slot

    def _pass_over_branch(self, winner: Lineage, loser: Lineage) -> None:
        """Autosaves spread the branch that lost over several slots. Those saves stay, but Continue must skip them."""
        for slot in self._pair.here.store.slots():
            with suppress(TooLarge, RecoveryFailed):
                save = self._pair.here.look(slot).lineage
                if save is not None and are_related(save, loser) and not are_related(save, winner):
                    if (log := Log(self._pair.here.store, slot)).exists:
                        log.mark(save, "passed over")
                        self._pair.share(slot, log)

    def _to_new_slot(self, slot: str, theirs: Held, whole: Held | None) -> str:
        """The first name that is free on both sides, or that a try before this one gave to the same save."""
        names = (f"{slot} (conflict{f' {n}' * (n > 1)})" for n in itertools.count(1))
        for name in names:
            ours = self._pair.here.look(name)
            if is_same(ours, theirs):
                return name
            if ours.is_empty and self._pair.there.look(name).is_empty:
                break
        if whole is None or whole.lineage is None:
            raise changed_meanwhile(slot)
        note_put_back(self._pair.here.store, name, whole.lineage)
        self._pair.here.put(
            name, self._pair.there.files_for(self._pair.here, whole, self._pair.moved), whole.lineage, ours
        )
        return name
