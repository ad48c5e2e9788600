"""Getting a save out of a slot: after recovery, verified, and from a backup if it is damaged."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from msgspec import Struct

from longsave.archive.archive import Archive, Head, Opened
from longsave.archive.content import Meanwhile
from longsave.archive.format import candidates
from longsave.archive.manifest import Altered, sealed_digest
from longsave.errors import BadSignature, NotFound, RecoveryFailed, SaveError, StoreFailed, Warn
from longsave.saves.keeping import Keeper, Reason
from longsave.saves.memory import Seen, restated
from longsave.saves.names import copy_name
from longsave.saves.recovery import Recovery, is_damage, open_stored
from longsave.signing import Verifier
from longsave.stores.protocol import Copy, Store, Stored

T = TypeVar("T")

_ID_OR_TIME = rb"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|CreatedAtUtc.{1,8}[0-9-]{10}T[0-9:.]{8,}\+00:00"
_SUPERSEDED = (Reason.MIGRATED.value, Reason.DROPPED.value)


class Fetched(Struct, Generic[T], frozen=True):
    """`copy` is the one that was used. `seen` is what to remember of the slot, unless a kept save was asked for."""

    head: Head
    parsed: T
    copy: int | str | None
    seen: Seen | None


class _Tampered(BadSignature):
    """Under a verifier, a checksum that does not match. It may be damage, so a backup may stand in."""


class SlotReader:
    def __init__(self, store: Store, archive: Archive, backups: int, verifier: Verifier | None) -> None:
        self.store, self.archive, self.keeper = store, archive, Keeper(store)
        self.recovery = Recovery(store, archive, self.keeper, backups)
        self._backups, self._verifier = backups, verifier

    def stored(self, slot: str, copy: Copy = None, *, metadata_only: bool = False) -> Stored | None:
        return self.store.read(slot, copy, max_bytes=self.archive.max_file_bytes, metadata_only=metadata_only)

    def peek(self, slot: str, copy: Copy = None, *, metadata_only: bool = False) -> Stored | None:
        """What recovery would choose, changing nothing."""
        with self.store.lock(slot, write=False):
            chosen = self.recovery.verdict(slot).chosen if copy is None else copy
            return self.stored(slot, chosen, metadata_only=metadata_only)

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
        meanwhile: Meanwhile | None = None,
    ) -> Fetched[T]:
        """`parse` is part of finding out whether a copy is damaged. Without `repair` nothing is written."""
        stored = None
        try:
            stored = self._repaired(slot, warn) if repair and copy is None else self.peek(slot, copy)
            if stored is None:
                is_deleted = fallback and copy is None and self.earlier(slot)
                hint = " Earlier ones are left: see backups(slot) and kept(slot)." if is_deleted else ""
                raise NotFound(f"there is no such save.{hint}")
            opened = self.open(stored, meanwhile)
            parsed = parse(opened)
        except SaveError as error:
            if copy is None and fallback and self._allows_fallback(slot, error):
                if (rescued := self._rescue(slot, stored, parse, warn)) is not None:
                    warn(f"{copy_name(slot, None)} is damaged, so {copy_name(slot, rescued.copy)} is used. {error}")
                    return rescued
                error.args = (f"{error} No backup of this playthrough could stand in for it.",)
            elif copy is None and is_damage(error) and self._backups:
                error.args = (f"{error} load(..., fallback=True) takes the newest good backup.",)
            raise _placed(error, slot, copy) from error.__cause__
        if isinstance(copy, int):
            return Fetched(opened.head, parsed, copy, self._seen_behind(slot, opened.head))
        return Fetched(opened.head, parsed, copy, Seen(token=stored.token, head=opened.head) if copy is None else None)

    def open(self, stored: Stored, meanwhile: Meanwhile | None = None) -> Opened:
        meanwhile = meanwhile if self._verifier is None else None  # No content is parsed before its seal is checked.
        return self._verified(lambda: open_stored(self.archive, stored, meanwhile), lambda opened: opened.head)

    def _verified(self, read: Callable[[], T], head_of: Callable[[T], Head]) -> T:
        if self._verifier is None:
            return read()
        try:
            result = read()
        except Altered as error:
            raise _Tampered("it was changed or damaged after it was sealed, so it cannot be trusted.") from error
        manifest = head_of(result).manifest
        self._verifier.check(sealed_digest(manifest), manifest.seal)
        return result

    def _repaired(self, slot: str, warn: Warn) -> Stored | None:
        with self.store.lock(slot, write=False):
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

    def earlier(self, slot: str) -> list[tuple[int | str, Head]]:
        """What could stand in for the save, newest first. The last before an update is kept, and so is no backup."""
        found: list[tuple[int | str, Head]] = []
        history = self.store.history(slot)
        copies: list[int | str] = [*sorted(copy for copy in history if isinstance(copy, int) and self._backups)]
        copies += [copy for copy in history if isinstance(copy, str) and copy.endswith(_SUPERSEDED)]
        for copy in copies:
            try:
                if (stored := self.stored(slot, copy, metadata_only=True)) is not None:
                    found.append((copy, self.archive.head(stored.files)))
            except StoreFailed:
                if not found:  # It may be the newest, and only busy.
                    raise
            except SaveError:
                continue
        if all(isinstance(copy, int) for copy, _ in found):
            return found
        return sorted(found, key=lambda each: each[1].manifest.written_at, reverse=True)

    def _rescue(self, slot: str, damaged: Stored | None, parse: Callable[[Opened], T], warn: Warn) -> Fetched[T] | None:
        damaged = damaged or self.stored(slot)
        guess = None
        for copy, head in self.earlier(slot):
            try:
                if (stored := self.stored(slot, copy)) is None:
                    continue
                save_id = head.manifest.save_id
                guess = guess or save_id
                opened = self.open(stored)
                is_same = self._is_same_game(damaged, opened.head)
                if is_same or (is_same is None and save_id == guess and not self._has_ended(slot, opened.head)):
                    seen = Seen(token=token_of(damaged), head=opened.head, keep=Reason.UNREADABLE)
                    rescued = Fetched(opened.head, parse(opened), copy, seen)
                    if is_same is None:
                        warn(f"slot {slot!r} no longer names its playthrough, so that of its backups is assumed.")
                    return rescued
            except StoreFailed:
                raise
            except SaveError:
                continue
        return None

    def _is_same_game(self, damaged: Stored | None, backup: Head) -> bool | None:
        """A new game's damaged save must not bring back the game before it. None if nothing is legible."""
        wanted, files = backup.manifest, {} if damaged is None else damaged.files
        with suppress(SaveError):
            return self.archive.head(files).manifest.save_id == wanted.save_id
        for format in candidates(self.archive.formats, files):
            with suppress(SaveError):
                raw = format.unwrap(files[format.metadata_name], self.archive.max_file_bytes)
                if wanted.save_id.encode() in raw or wanted.created_at.isoformat().encode() in raw:
                    return True
                if re.search(_ID_OR_TIME, raw):
                    return False
        return None

    def _has_ended(self, slot: str, backup: Head) -> bool:
        """A later save that was replaced by force shows that a new playthrough began after this backup."""
        for label in self.keeper.labels(slot):
            try:
                kept = self.head(slot, label) if label.endswith(Reason.REPLACED.value) else None
            except StoreFailed:
                raise
            except SaveError:
                continue
            if kept is not None and kept.manifest.written_at > backup.manifest.written_at:
                return True
        return False

    def _seen_behind(self, slot: str, backup: Head) -> Seen:
        """The player chose a backup. The next save follows from it, and keeps a save that could not be read."""
        stored = None
        try:
            stored = self.peek(slot)
            head = None if stored is None else self.open(stored).head
        except StoreFailed as error:  # A bad sector in the save is no reason to withhold a backup.
            return Seen(failure=restated(error, str(error)))
        except SaveError:
            stored = stored or self.stored(slot)
            return Seen(token=token_of(stored), head=backup, keep=Reason.UNREADABLE)
        return Seen(token=token_of(stored), head=head)


def _placed(error: SaveError, slot: str, copy: Copy) -> SaveError:
    return error if isinstance(error, StoreFailed) else error.within(copy_name(slot, copy))


def token_of(stored: Stored | None) -> str | None:
    return None if stored is None else stored.token
