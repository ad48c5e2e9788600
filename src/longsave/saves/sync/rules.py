"""Which of a slot's two saves stands. These are pure functions of their ancestry and of what was decided."""

from __future__ import annotations

from longsave.archive.ancestry import Lineage
from longsave.saves.slots.decisions import Decision, decision_against
from longsave.saves.sync.side import Held


def is_same(one: Held, other: Held) -> bool:
    is_good = not (one.problem or other.problem)
    return is_good and one.lineage is not None and other.lineage is not None and one.lineage.is_same_save(other.lineage)


def is_behind(old: Held, new: Held, decisions: list[Decision]) -> bool:
    """Whether `new` is to take the place of `old`."""
    if new.is_empty or (new.lineage is not None and decision_against(new.lineage, None, decisions)):
        return False
    if old.lineage is None or new.lineage is None:
        return old.lineage is None
    return _replaces(new.lineage, old.lineage, decisions)


def _replaces(new: Lineage, old: Lineage, decisions: list[Decision]) -> bool:
    """A decision comes before ancestry, as a player may have gone back to an earlier save."""
    has_won, has_lost = decision_against(old, new, decisions), decision_against(new, old, decisions)
    if decision_against(old, None, decisions) or bool(has_won) == bool(has_lost):
        return new.descends_from(old)
    return bool(has_won)


def are_related(one: Lineage, other: Lineage) -> bool:
    return one.descends_from(other) or other.descends_from(one)
