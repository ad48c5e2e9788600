"""What a commit may replace, and what it must keep. These are pure functions of what is there and what we hold."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from longsave.archive.ancestry import Lineage
from longsave.archive.archive import Head
from longsave.archive.manifest import Manifest
from longsave.errors import SaveError, VersionTooNew, restated
from longsave.saves.slots.history import KEPT_PER_REASON, Condition, Entry, Reason, labels_in, next_label, reason_of
from longsave.saves.slots.last_read import LastRead, Packed
from longsave.stores.protocol import changed_meanwhile

_SPARE_BACKUPS = 3


class Current(Struct, frozen=True):
    """The save in place. With no `token` there is none.

    `head` is there if all its files are whole, and `manifest` if its metadata is. `problem` is why it cannot be
    loaded. `is_older` says that a load migrates it.
    """

    token: str | None
    head: Head | None = None
    manifest: Manifest | None = None
    problem: SaveError | None = None
    is_older: bool = False

    @property
    def entry(self) -> Entry:
        if self.head is None:
            return Entry(None, Condition.DAMAGED)
        return Entry(None, Condition.WHOLE, self.head.manifest.lineage)


class Intent(Struct, frozen=True, kw_only=True):
    """What the caller asks for.

    `last_read` is what it knows of the slot, if anything. `force` replaces any save, and always keeps it.
    `overrides_refusal` replaces any save too, and `overrides_conflict` one that someone else wrote. `keep` is a
    reason to keep even a save that the new one descends from. `is_next_step` replaces the step before it in one
    piece of work, which is no backup.
    """

    last_read: LastRead | None = None
    force: bool = False
    overrides_refusal: bool = False
    overrides_conflict: bool = False
    keep: Reason | None = None
    is_next_step: bool = False

    @property
    def in_doubt(self) -> Packed | None:
        return None if self.last_read is None else self.last_read.in_doubt

    @property
    def replaces_anything(self) -> bool:
        return self.force or self.overrides_refusal

    @property
    def expects_a_token(self) -> bool:
        return self.last_read is not None and not (self.replaces_anything or self.overrides_conflict)


class Plan(Struct, frozen=True):
    """`rescues` are the copies to duplicate as kept saves before the commit, and `prune` the labels to remove after."""

    keep_as: str | None
    backups: int
    rescues: Sequence[tuple[int | str | None, str]]
    prune: Sequence[str]


def check_replaceable(slot: str, current: Current, intent: Intent) -> None:
    last = intent.last_read
    if intent.replaces_anything:
        return
    if current.problem is not None:
        fell_back = last is not None and last.keep is Reason.UNREADABLE and last.token == current.token
        if not fell_back or isinstance(current.problem, VersionTooNew):
            is_from_a_load = last is not None and current.problem is last.failure
            why = "its last load here failed" if is_from_a_load else "the save in it cannot be read"
            raise restated(
                current.problem,
                f"slot {slot!r} was not written, because {why} ({current.problem}) To go on, save to another slot, "
                "or pass force=True, which keeps the old save aside.",
            ) from current.problem
    elif last is not None and intent.expects_a_token and last.failure is None:
        is_our_own = current.manifest is not None and current.manifest.checksum in last.attempts
        if not is_our_own and not _is_as_last_read(current, last):
            raise changed_meanwhile(slot)


def _is_as_last_read(current: Current, last: LastRead) -> bool:
    """Whitespace and attachments may differ, as cloud sync and screenshots change those."""
    if current.token == last.token:
        return True
    return current.head is not None and last.head is not None and current.head.identity == last.head.identity


def reason_to_keep(current: Current, new: Lineage, intent: Intent, backups: int) -> Reason | None:
    """Why the save in place is moved aside. None if it becomes a backup, or if there is none."""
    last = intent.last_read
    remembered = last.keep if last is not None and _is_as_last_read(current, last) else None
    if current.token is None:
        return None
    if current.problem is not None or current.manifest is None or remembered is Reason.UNREADABLE:
        return Reason.UNREADABLE
    old = current.manifest.lineage
    reason = remembered or (Reason.MIGRATED if current.is_older else intent.keep)
    if intent.force:
        return Reason.REPLACED
    if new.descends_from(old) or (reason is Reason.RESTORED and new.playthrough == old.playthrough):
        return reason
    return Reason.REPLACED if reason or intent.overrides_refusal or not backups else None


def plan_commit(outgoing: Entry, history: Sequence[Entry], new: Lineage, keep: Reason | None, backups: int) -> Plan:
    """Every good copy that the new save does not descend from must have a kept copy, or a kept descendant."""
    kept = [each for each in history if isinstance(each.copy, str)]
    rotating = [each for each in history if isinstance(each.copy, int)]
    safe = [Entry(None, lineage=new), *(each for each in kept if each.condition in _MAY_BE_GOOD)]
    (safe if keep else rotating).append(outgoing)
    endangered = []
    for entry in sorted(rotating, key=_progress, reverse=True):
        if any(each.descends_from(entry) for each in safe):
            safe.append(entry)
        elif entry.condition in _MAY_BE_GOOD:
            safe.append(entry)
            endangered.append(entry)

    rescues = []
    for entry in sorted(endangered, key=lambda each: each.order):
        reason = Reason.REPLACED if entry.condition is Condition.WHOLE else Reason.UNREADABLE
        rescues.append((entry.copy, label := next_label((each.copy for each in kept), reason)))
        kept.append(Entry(label, entry.condition, entry.lineage))
    keep_as = keep and next_label((each.copy for each in kept), keep)
    if keep_as is not None:
        kept.append(Entry(keep_as, outgoing.condition, outgoing.lineage))

    # A backup that the disk would not show stays for a few more saves, in case the disk was only busy.
    unreachable = [each.copy for each in history if each.condition is Condition.UNREACHABLE]
    needed = max((number + 1 for number in unreachable if isinstance(number, int)), default=0)
    rotated = min(max(backups, needed), backups + _SPARE_BACKUPS) if backups else 0
    added = {reason_of(label) for label in [keep_as, *(label for _, label in rescues)]}
    prune = [label for reason in added if reason is not None for label in surplus(kept, reason)]
    return Plan(keep_as, rotated, rescues, prune)


_MAY_BE_GOOD = (Condition.WHOLE, Condition.FOREIGN)


def _progress(entry: Entry) -> tuple[int, int]:
    return (-1, -1) if entry.lineage is None else (entry.lineage.saves, entry.order)


def surplus(kept: Sequence[Entry], reason: Reason) -> list[str]:
    """The newest five of each reason stay. So do five more replaced saves, from the longest playthroughs."""
    entries = {each.copy: each for each in kept if each.reason is reason}
    older = labels_in(entries)[KEPT_PER_REASON:]
    if reason is Reason.UNREADABLE:
        return []
    if reason is not Reason.REPLACED:
        return older
    furthest: dict[str, Entry] = {}
    for entry in sorted(entries.values(), key=_progress):
        if entry.lineage is not None and entry.condition is not Condition.DAMAGED:
            furthest[entry.lineage.playthrough] = entry

    def worth(label: str) -> tuple[bool, bool, int]:
        entry = entries[label]
        is_superseded = any(each is not entry and each.descends_from(entry) for each in furthest.values())
        return entry in furthest.values(), not is_superseded, _progress(entry)[0]

    # Among equals the oldest stays, so that rerolling a character cannot push out the game before.
    ranked = sorted(older, key=worth)[::-1]
    return [label for label in ranked[KEPT_PER_REASON:] if entries[label].condition is not Condition.UNREACHABLE]
