"""One of the two stores of a sync: what a slot holds there, and putting a save in or taking one out.

None of it needs the save's key or classes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from msgspec import Struct
from msgspec.structs import replace

from longsave.archive.ancestry import Lineage
from longsave.archive.archive import Archive, Head, is_damage, open_whole
from longsave.archive.chunks.copying import Packed, Source, check_whole, copy_world, pack
from longsave.archive.chunks.pins import Pin, remove_dropped
from longsave.archive.manifest import sealed_digest
from longsave.archive.summary import lineage_without_key, summary_in
from longsave.errors import CorruptData, RecoveryFailed, SaveError, StoreFailed, Warn
from longsave.limits import too_many_bytes
from longsave.saves.slots import moving
from longsave.saves.slots.decisions import Decision
from longsave.saves.slots.history import Condition, Entry, Reason, next_label
from longsave.saves.slots.plan import plan_commit, surplus
from longsave.saves.slots.reading import SlotReader
from longsave.saves.slots.writing import SlotWriter
from longsave.signing import Verifier
from longsave.stores.chunks.protocol import PACK_FILE, roots_in
from longsave.stores.protocol import Commit, Store, Stored, changed_meanwhile

OnMoved = Callable[[int], object]


class Held(Struct, frozen=True):
    """A slot's save. One that no longer says what it is has the `lineage` of its newest backup, if it has one.

    `head` is there if its metadata can be read here. `problem` is damage.
    """

    stored: Stored | None
    lineage: Lineage | None = None
    head: Head | None = None
    problem: SaveError | None = None
    is_edited: bool = False

    @property
    def token(self) -> str | None:
        return None if self.stored is None else self.stored.token

    @property
    def is_empty(self) -> bool:
        return self.stored is None and self.problem is None


class Side:
    def __init__(
        self, store: Store, archive: Archive, backups: int, verifier: Verifier | None, warn: Warn, place: str
    ) -> None:
        self.store, self.place, self._archive, self._verifier, self._warn = store, place, archive, verifier, warn
        self._reader = SlotReader(store, archive, backups, None)
        self.writer = SlotWriter(self._reader, None, lambda _: False)

    def look(self, slot: str, *, whole: bool = False) -> Held:
        """From the metadata alone, unless `whole` has every file read and checked."""
        with self.store.lock(slot, write=False):
            self._recover(slot)
            stored = self._reader.stored(slot, metadata_only=not whole)
            if stored is None and not self._reader.is_lost(slot):
                return Held(None)
            held = self._examined(stored, whole)
            if whole and stored is not None and held.problem is None:
                held = replace(held, problem=self._problem_with_pack(stored.files))
            if held.lineage is None:
                backups = (each for each in self._reader.history.entries(slot) if isinstance(each.copy, int))
                held = Held(stored, next((each.lineage for each in backups if each.lineage), None), None, held.problem)
            return held

    def _recover(self, slot: str) -> None:
        recovery = self._reader.recovery
        try:
            recovery.recover(slot, self._warn)
        except (StoreFailed, RecoveryFailed):
            raise
        except SaveError:  # They need a key. A leftover is whole before it gets its name.
            for leftover in sorted(self.store.leftovers(slot), key=lambda each: each.name):
                if self._reader.stored(slot, metadata_only=True) is None:
                    self.store.promote(slot, leftover, backups=self._reader.backups)
                else:
                    recovery.set_aside(slot, leftover)

    def _examined(self, stored: Stored | None, whole: bool) -> Held:
        if stored is None:
            return Held(None, problem=CorruptData("its files are gone, though the game did not delete it."))
        if stored.problem is not None:
            if not is_damage(stored.problem):
                raise stored.problem
            return Held(stored, problem=stored.problem)
        try:
            head = self._archive.head(stored.files)
        except SaveError as error:
            return Held(stored, problem=error) if is_damage(error) else _without_key(stored, whole)
        try:
            if self._verifier is not None:
                self._verifier.check(sealed_digest(head.manifest), head.manifest.seal)
            as_it_is = open_whole(self._archive, stored).head if whole else head
        except SaveError as error:
            return Held(stored, head.manifest.lineage, head, error)
        is_edited = head.manifest.has_checksums and (as_it_is.has_players_text or as_it_is.identity != head.identity)
        return Held(stored, head.manifest.lineage, head, is_edited=is_edited)

    def _problem_with_pack(self, files: Mapping[str, bytes]) -> SaveError | None:
        if (roots := roots_in(files)) and (PACK_FILE in files or self.store.chunks is None):
            try:
                with self._chunks_of(files) as source:
                    for root in roots:
                        check_whole(source, root)
            except CorruptData as error:
                return error
        return None

    def files_for(self, target: Side, held: Held, on_moved: OnMoved) -> Mapping[str, bytes]:
        """The files of a whole save as `target` is to hold them, once that has the chunks which they need."""
        assert held.stored is not None
        files, storage = dict(held.stored.files), target.store.chunks
        if roots := roots_in(files):
            with self._chunks_of(files) as source:
                if storage is None:
                    files[PACK_FILE] = pack(source, roots)
                    if len(files[PACK_FILE]) > self._archive.max_file_bytes:
                        raise too_many_bytes(self._archive.limits.max_bytes).within(PACK_FILE)
                else:
                    files.pop(PACK_FILE, None)
                    for root in roots:
                        copy_world(source, storage, root, on_moved)
        on_moved(sum(map(len, files.values())))
        return files

    @contextmanager
    def _chunks_of(self, files: Mapping[str, bytes]) -> Iterator[Source]:
        if PACK_FILE in files:
            yield Packed(files[PACK_FILE])
            return
        if (storage := self.store.chunks) is None:
            raise CorruptData(
                f"it has chunks, but no {PACK_FILE}. Either it is not fully copied yet, or it is in a database, "
                "which only a SqliteStore can sync."
            )
        pins = [Pin(storage, root) for root in roots_in(files)]  # The game may save again and again meanwhile.
        try:
            list(map(Pin.set, pins))
            yield storage
        finally:
            pins.clear()
            remove_dropped(storage)

    def put(self, slot: str, files: Mapping[str, bytes], new: Lineage, seen: Held) -> None:
        """In place of the save that was `seen`. What the new one does not descend from is kept, as in any commit."""
        history, backups = self._reader.history, self._reader.backups
        with self.store.lock(slot, write=True):
            old = self._still(slot, seen)
            outgoing = Entry(None, Condition.DAMAGED) if old.problem or old.is_empty else _entry(None, old.lineage)
            keep = None if old.stored is None else _reason_to_keep(old, new)
            earlier = history.before_commit(slot, new, outgoing, backups, rotates=keep is None)
            plan = plan_commit(outgoing, earlier, new, keep, backups)
            self.writer.put(Commit(slot, files, old.token, plan.backups, plan.keep_as), plan)
        if not self.store.is_remote:
            self.store.next_order(new.order)  # The next save here is the latest, whatever the other clock said.

    def keep(self, slot: str, files: Mapping[str, bytes], save: Lineage) -> None:
        """Add a save that lost to the slot's kept saves, unless it is there already."""
        history = self._reader.history
        with self.store.lock(slot, write=True):
            kept = [each for each in history.entries(slot) if isinstance(each.copy, str)]
            alike = (each for each in kept if each.reason is Reason.REPLACED and each.descends_from(_entry(None, save)))
            if all(history.verified(slot, each).condition is Condition.DAMAGED for each in alike):
                label = next_label((each.copy for each in kept), Reason.REPLACED)
                if self.store.keep(slot, label, files):
                    history.prune(slot, surplus([*kept, _entry(label, save)], Reason.REPLACED))

    def remove(self, slot: str, seen: Held, decision: Decision, *, has_come_back: bool) -> None:
        """Delete the save that was `seen`, as `delete` did elsewhere. One that had only lost a conflict is kept.

        So is one that `has_come_back` from outside since the delete, as a player may have restored it by hand.
        """
        history, deleted = self._reader.history, _entry(None, decision.loser)
        with self.store.lock(slot, write=True):
            old = self._still(slot, seen)
            assert old.lineage is not None
            if old.stored is not None and old.stored.files:
                if old.problem is not None and old.head is None:  # It may be later than its backups say.
                    history.keep(slot, old.stored.files, Reason.UNREADABLE)
                elif decision.winner is not None or old.is_edited or (has_come_back and not decision.erases):
                    self.keep(slot, old.stored.files, old.lineage)
            for each in history.entries(slot) if decision.erases else ():
                if deleted.descends_from(each) and each.reason is not Reason.DELETED:
                    self.store.remove(slot, each.copy)
            moving.remove_leaving_tombstone(self._reader, slot, None, self.writer.leases.get(slot), expected=old.token)

    def rename(self, source: str, target: str) -> None:
        moving.rename(self._reader, source, target, self._warn)

    def _still(self, slot: str, seen: Held) -> Held:
        now = self.look(slot, whole=True)
        if (now.is_empty, now.lineage) != (seen.is_empty, seen.lineage):
            raise changed_meanwhile(slot)
        return now


def _without_key(stored: Stored, whole: bool) -> Held:
    """A save of longsave 1 has no summary, so then nothing can vouch for it, and it descends from no other."""
    with suppress(CorruptData):
        lineage, summary = lineage_without_key(stored.files), summary_in(stored.files)
        if summary is None or not whole or summary.is_true_of(stored.files):
            return Held(stored, lineage)
        return Held(stored, lineage, problem=CorruptData("a file of it is damaged, or is not fully copied yet."))
    return Held(stored, problem=CorruptData("its metadata is damaged, or is not fully copied yet."))


def _reason_to_keep(old: Held, new: Lineage) -> Reason | None:
    if old.problem is not None or old.lineage is None:
        return Reason.UNREADABLE
    if not new.descends_from(old.lineage):
        return Reason.REPLACED
    return Reason.EDITED if old.is_edited else None


def _entry(label: str | None, lineage: Lineage | None) -> Entry:
    return Entry(label, Condition.WHOLE, lineage)
