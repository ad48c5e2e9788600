"""Getting a save out of a slot: after recovery, verified, and from a backup if it is damaged."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from msgspec import Struct

from longsave.archive.archive import Archive, Head, Opened, is_damage, open_stored
from longsave.archive.chunks.copying import Packed, copy_world
from longsave.archive.manifest import Altered, Manifest, sealed_digest
from longsave.errors import (
    BadSignature,
    CorruptData,
    NotFound,
    RecoveryFailed,
    SaveError,
    StoreFailed,
    Warn,
    restated,
)
from longsave.saves.names import in_words, name_of
from longsave.saves.slots.fallback import earlier_saves, stand_ins
from longsave.saves.slots.history import Condition, Entry, History, Reason
from longsave.saves.slots.last_read import LastRead
from longsave.saves.slots.recovery import Recovery
from longsave.signing import Verifier
from longsave.stores.chunks.protocol import PACK_FILE
from longsave.stores.protocol import Copy, Store, Stored

T = TypeVar("T")


class Fetched(Struct, Generic[T], frozen=True):
    """`copy` is the one that was used. `last_read` is what to remember of the slot. A kept save has none."""

    head: Head
    parsed: T
    copy: int | str | None
    last_read: LastRead | None


class _Tampered(BadSignature):
    """Under a verifier, a checksum that does not match. It may be damage, so a backup may stand in."""


class SlotReader:
    def __init__(
        self,
        store: Store,
        archive: Archive,
        backups: int,
        verifier: Verifier | None,
        is_unrelated: Callable[[Manifest], bool] = lambda _: False,
    ) -> None:
        self.store, self.archive, self.backups, self.verifier = store, archive, backups, verifier
        self.is_unrelated = is_unrelated
        self.history = History(store, archive)
        self.recovery = Recovery(store, archive, self.history, backups)
        self.highest_order = 0
        """Of the saves that were read or written here. The next save comes after them, even in another store."""

    def stored(self, slot: str, copy: Copy = None, *, metadata_only: bool = False) -> Stored | None:
        return self.store.read(slot, copy, max_bytes=self.archive.max_file_bytes, metadata_only=metadata_only)

    def peek(self, slot: str, copy: Copy = None, *, metadata_only: bool = False) -> Stored | None:
        """What recovery would choose, changing nothing. Raises `CorruptData` if only the slot's backups are left."""
        with self.store.lock(slot, write=False):
            chosen = self.recovery.verdict(slot).chosen if copy is None else copy
            stored = self.stored(slot, chosen, metadata_only=metadata_only)
            return self._unless_lost(slot, stored) if copy is None else stored

    def is_lost(self, slot: str) -> bool:
        """For a slot that was just found empty. Another writer may have made it, and a backup, since."""
        return self.history.is_lost(slot) and self.stored(slot, metadata_only=True) is None

    def _unless_lost(self, slot: str, stored: Stored | None) -> Stored | None:
        if stored is None and self.is_lost(slot):
            raise CorruptData("its files are gone, though the game did not delete it. Its backups are left.")
        return stored

    def head(self, slot: str, copy: Copy = None) -> Head | None:
        """From the metadata alone, at a cost that the size of the save does not affect."""
        try:
            stored = self.peek(slot, copy, metadata_only=True)
            if stored is not None and stored.problem is not None:
                raise stored.problem
            return None if stored is None else self._verified(lambda: self.archive.head(stored.files), lambda h: h)
        except SaveError as error:
            raise _placed(error, slot, copy) from error.__cause__

    def fetch(
        self,
        slot: str,
        copy: int | str | None,
        parse: Callable[[Opened], T],
        warn: Warn,
        *,
        fallback: bool = False,
        repair: bool = True,
    ) -> Fetched[T]:
        """`parse` is part of finding out whether a copy is damaged. Without `repair` nothing is written."""
        stored = None
        try:
            stored = self._repaired(slot, warn) if repair and copy is None else self.peek(slot, copy)
            if stored is None:
                has_earlier = fallback and copy is None and earlier_saves(self.history.entries(slot))
                hint = " Earlier ones are left: see backups(slot) and kept(slot)." if has_earlier else ""
                raise NotFound(f"there is no such save.{hint}")
            opened = self.open(stored)
            parsed = parse(opened)
        except SaveError as error:
            if copy is None and fallback and self._allows_fallback(slot, error):
                return self._fall_back(slot, stored or self.stored(slot), error, parse, warn)
            if copy is None and is_damage(error) and self.backups:
                error.add_hint("load(..., fallback=True) takes the newest good backup.")
            raise _placed(error, slot, copy) from error.__cause__
        if isinstance(copy, int):
            return Fetched(opened.head, parsed, copy, self._behind_backup(slot, opened.head))
        last_read = LastRead(token=stored.token, head=opened.head) if copy is None else None
        return Fetched(opened.head, parsed, copy, last_read)

    def open(self, stored: Stored) -> Opened:
        opened = self._verified(lambda: open_stored(self.archive, stored), lambda opened: opened.head)
        if PACK_FILE in stored.files and self.store.chunks is not None:  # Sync put it in a folder that is now ours.
            pack = Packed(stored.files[PACK_FILE])
            for root in opened.head.manifest.roots:
                copy_world(pack, self.store.chunks, root, lambda _: None)
        return opened

    def before_dotnet(self, slot: str, theirs: Head) -> tuple[Copy, Opened] | None:
        """The last good save that Python made of this playthrough before .NET's, if a copy of it is left."""
        lineage = theirs.manifest.lineage
        for entry in earlier_saves(self.history.entries(slot)):
            if (ours := entry.manifest) is not None and ours.has_checksums and entry.order <= lineage.order:
                if ours.lineage.playthrough == lineage.playthrough and (stored := self.stored(slot, entry.copy)):
                    with suppress(SaveError):
                        return entry.copy, self.open(stored)
        return None

    def _verified(self, read: Callable[[], T], head_of: Callable[[T], Head]) -> T:
        try:
            result = read()
        except Altered as error:
            if self.verifier is None:
                raise
            raise _Tampered("it was changed or damaged after it was sealed, so it cannot be trusted.") from error
        manifest = head_of(result).manifest
        if self.verifier is not None:
            self.verifier.check(sealed_digest(manifest), manifest.seal)
        self.highest_order = max(self.highest_order, manifest.lineage.order)
        return result

    def _repaired(self, slot: str, warn: Warn) -> Stored | None:
        with self.store.lock(slot, write=False):
            if not self.store.leftovers(slot):
                return self._unless_lost(slot, self.stored(slot))
            with suppress(StoreFailed):  # A folder that is read-only or full still loads.
                self.recovery.recover(slot, warn)
            return self.peek(slot)

    def _allows_fallback(self, slot: str, error: SaveError) -> bool:
        if isinstance(error, RecoveryFailed):
            try:
                if (main := self.stored(slot)) is not None:
                    self.open(main)
                return main is None
            except SaveError as cause:
                error = cause
        return is_damage(error) or isinstance(error, _Tampered)

    def _fall_back(
        self, slot: str, damaged: Stored | None, error: SaveError, parse: Callable[[Opened], T], warn: Warn
    ) -> Fetched[T]:
        history = [each for each in self.history.entries(slot) if self.backups or isinstance(each.copy, str)]
        choices = stand_ins(self.archive, {} if damaged is None else damaged.files, history)
        if history and history[0].condition is Condition.UNREACHABLE:  # It may be the best, and only busy.
            raise StoreFailed(f"could not read {in_words(slot, history[0].copy)}. Check the disk, then try again.")
        for choice in choices or ():
            try:
                if (stored := self.stored(slot, choice.copy)) is not None:
                    opened = self.open(stored)
                    token = None if damaged is None else damaged.token
                    last_read = LastRead(token=token, head=opened.head, keep=Reason.UNREADABLE)
                    fetched = Fetched(opened.head, parse(opened), choice.copy, last_read)
                    warn(f"{in_words(slot, None)} is damaged, so {in_words(slot, choice.copy)} is used. {error}")
                    return fetched
            except StoreFailed:
                raise
            except SaveError:
                continue
        advice = (
            "No backup of this playthrough could be used instead." if choices is not None else _choose(slot, history)
        )
        error.add_hint(advice)
        raise _placed(error, slot, None) from error.__cause__

    def _behind_backup(self, slot: str, backup: Head) -> LastRead:
        """The player chose a backup. The next save keeps the one in place, even if that cannot be read."""
        stored = None
        try:
            stored = self.peek(slot)
            head = None if stored is None else self.open(stored).head
        except StoreFailed as error:  # A backup can still be used if the save is on a bad sector.
            return LastRead(failure=restated(error, str(error)))
        except SaveError:
            stored = stored or self.stored(slot)
            return LastRead(token=None if stored is None else stored.token, head=backup, keep=Reason.UNREADABLE)
        return LastRead(token=None if stored is None else stored.token, head=head)


def _choose(slot: str, history: list[Entry]) -> str:
    names = ", ".join(repr(name_of(slot, each.copy)) for each in earlier_saves(history))
    return f"Nothing shows which playthrough it was, so no backup was chosen. These can be loaded by name: {names}."


def _placed(error: SaveError, slot: str, copy: Copy) -> SaveError:
    return error if isinstance(error, StoreFailed) else error.within(in_words(slot, copy))
