"""Putting a save into a slot: what it may replace, and what becomes of that."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from uuid import UUID

from msgspec import Struct
from msgspec.structs import replace

from longsave.archive.archive import Head
from longsave.archive.content import Content
from longsave.archive.format import Format
from longsave.archive.manifest import Manifest, Menu
from longsave.errors import (
    BadSignature,
    Conflict,
    InvalidRequest,
    ProviderFailed,
    SaveError,
    StoreFailed,
    VersionTooNew,
    Warn,
    describe,
)
from longsave.saves.keeping import Reason
from longsave.saves.memory import Commit, Seen, restated
from longsave.saves.reading import SlotReader, token_of
from longsave.saves.recovery import open_whole
from longsave.signing import Seal, Verifier
from longsave.stores.protocol import Stored, changed_meanwhile

Signer = Callable[[bytes], Seal]

_TICK = timedelta(microseconds=1)
_TRIES_WHEN_OVERWRITING = 100
_FAILING_SLOTS_REMEMBERED = 1000  # In a server's outage every slot fails.


class Draft(Struct, frozen=True, kw_only=True):
    """All that a save will hold. Nothing in it can change any more.

    A `source` makes it a copy of that save, with its id, its seal and its attachments. `keeps_time` is for
    a rewrite that is no progress in the game, and so must not become the latest save.
    """

    format: Format
    contents: Sequence[Content]
    version: int | None
    menu: Menu | None
    source: Head | None = None
    keeps_time: bool = False


class _Target(Struct, frozen=True):
    """The save in place: its token, the head that the new one follows from, and why it is kept.

    `unreadable` is its own manifest where it has no head, by which recovery knows the new save for its child.
    """

    token: str | None
    head: Head | None = None
    keep: Reason | None = None
    unreadable: Manifest | None = None


class SlotWriter:
    def __init__(
        self,
        reader: SlotReader,
        backups: int,
        signer: Signer | None,
        verifier: Verifier | None,
        is_older: Callable[[Manifest], bool],
    ) -> None:
        """`is_older` says whether a save needs migrating, and raises `VersionTooNew` for one from a later game."""
        self._reader, self._store, self._archive = reader, reader.store, reader.archive
        self._backups, self._signer, self._verifier, self._is_older = backups, signer, verifier, is_older
        self._failed: dict[str, set[str]] = {}  # By slot, the checksums of saves that failed since one succeeded.
        self._last_time = datetime.min.replace(tzinfo=UTC)

    def write(self, slot: str, draft: Draft, seen: Seen | None, warn: Warn, *, force: bool = False) -> Seen:
        """Commit, if the slot is as it was `seen`. With None it is overwritten, unless it cannot be read."""
        with self._store.lock(slot, write=True):
            sent = None if seen is None or force else seen.unanswered
            if sent is not None and _is_repeat(sent.head, draft) and not self._store.leftovers(slot):
                # Byte for byte the same, a server knows it for one commit, even if others have built on it since.
                with suppress(Conflict):
                    return self._send(slot, sent, seen)
            is_plain = seen is not None and seen.failure is None and seen.keep is not Reason.UNREADABLE
            if seen is not None and is_plain and not force and not self._store.leftovers(slot):
                # The token alone says that the save is still the one that was verified.
                with suppress(Conflict):
                    return self._commit(slot, draft, _Target(seen.token, seen.head, seen.keep), seen, warn)
            for _ in range(_TRIES_WHEN_OVERWRITING if force or seen is None else 0):
                with suppress(Conflict):  # On a server, where no lock keeps others out.
                    return self._commit(slot, draft, self._target(slot, seen, warn, force), seen, warn, force)
            return self._commit(slot, draft, self._target(slot, seen, warn, force), seen, warn, force)

    def _target(self, slot: str, seen: Seen | None, warn: Warn, force: bool) -> _Target:
        recovery, stored, head = self._reader.recovery, None, None
        problem = None if seen is None else seen.failure
        try:
            recovery.recover(slot, warn, self._failed.get(slot, ()))
            stored = self._reader.stored(slot)
            if stored is not None:
                head = open_whole(self._archive, stored).head
                self._is_older(head.manifest)
        except StoreFailed:
            raise
        except SaveError as error:
            problem, stored = error, stored or self._reader.stored(slot)
        if problem is None or (stored is None and not self._store.leftovers(slot)):
            return _Target(token_of(stored), head, Reason.REPLACED) if force else _follow(slot, seen, stored, head)
        fell_back = seen is not None and seen.keep is Reason.UNREADABLE and seen.token == token_of(stored)
        if not force and not (fell_back and not isinstance(problem, VersionTooNew)):
            raise _refusal(slot, problem, from_a_load=seen is not None and problem is seen.failure) from problem
        if self._store.leftovers(slot):
            recovery.keep_all(slot)
            stored = self._reader.stored(slot)
        head = seen.head if seen is not None and fell_back else head
        return _Target(token_of(stored), head, Reason.UNREADABLE, recovery.manifest(stored))

    def _commit(
        self, slot: str, draft: Draft, target: _Target, seen: Seen | None, warn: Warn, force: bool = False
    ) -> Seen:
        old = None if target.head is None else target.head.manifest
        keep = None if target.token is None else target.keep
        lost = [] if old is None or keep else self._left_out(old, draft)
        if old is not None and target.token is not None and keep is None:
            keep = Reason.MIGRATED if self._is_older(old) else Reason.DROPPED if lost and not self._backups else None
        source = draft.source or (None if force else target.head)
        head = Head(
            draft.format,
            self._manifest(draft, old, target.unreadable or old, keep, force),
            {} if source is None else source.attachments,
        )
        head, files = self._archive.pack(head, draft.contents, self._sealer(slot, draft, None if force else old))
        label = keep and self._reader.keeper.next_label(slot, keep)
        may_repeat = not force and draft.source is None
        written = self._send(slot, Commit(head, files, target.token, keep, label), seen, may_repeat)
        if lost and keep is not Reason.MIGRATED:
            keys, where = ", ".join(map(repr, lost)), "kept(slot) lists" if keep else "backup 1 is"
            warn(f"slot {slot!r} had data for {keys}, which the new save lacks; {where} the old save.")
        return written

    def _send(self, slot: str, commit: Commit, seen: Seen | None, may_repeat: bool = True) -> Seen:
        try:
            token = self._store.commit(
                slot, commit.files, expected=commit.expected, backups=self._backups, keep_as=commit.label
            )
        except (Conflict, InvalidRequest):
            raise
        except BaseException:  # Ctrl-C too: a game may well save once more on its way out.
            self._failed.setdefault(slot, set()).add(commit.head.manifest.checksum)
            for oldest in list(self._failed)[:-_FAILING_SLOTS_REMEMBERED]:
                self._failed.pop(oldest, None)
            if seen is not None:
                seen.attempts.add(commit.head.manifest.checksum)
                seen.unanswered = commit if may_repeat else None
            raise
        self._failed.pop(slot, None)
        if commit.keep is not None:
            self._reader.keeper.prune(slot, commit.keep)
        return Seen(token=token, head=commit.head)

    def _left_out(self, old: Manifest, draft: Draft) -> list[str]:
        written = {content.key for content in draft.contents}
        return [entry.key for entry in old.entries or () if entry.key not in written]

    def _manifest(
        self, draft: Draft, old: Manifest | None, parent: Manifest | None, keep: Reason | None, force: bool
    ) -> Manifest:
        now = self._last_time = max(datetime.now(UTC), self._last_time + _TICK)
        if old is not None and not force and old.written_at.year < datetime.max.year:
            now = old.written_at + _TICK if draft.keeps_time else max(now, old.written_at + _TICK)
        game = draft.source.manifest if draft.source is not None else None if force else old
        manifest = Manifest(
            save_id=str(UUID(bytes=os.urandom(16), version=4)) if game is None else game.save_id,
            created_at=now if game is None else game.created_at,
            written_at=now,
            generation=1 if game is None else max(game.generation, 0 if old is None else old.generation) + 1,
            version=draft.version,
            entries=(),
            menu=draft.menu,
            parent=None if parent is None else parent.checksum,
            keeps=None if keep is None else keep.value,
        )
        return manifest if draft.source is None else replace(manifest, seal=draft.source.manifest.seal)

    def _sealer(self, slot: str, draft: Draft, old: Manifest | None) -> Signer | None:
        if draft.source is not None and draft.source.manifest.seal is not None:
            return None  # The seal covers the content, which a copy leaves as it is.
        if self._signer is not None:
            return self._seal
        if self._verifier is not None or (old is not None and old.seal is not None):
            raise BadSignature(f"slot {slot!r} takes sealed saves, and this manager cannot seal one. Give it a signer.")
        return None

    def _seal(self, digest: bytes) -> Seal:
        assert self._signer is not None
        try:
            seal = self._signer(digest)
        except Exception as error:
            raise ProviderFailed(f"the signer raised {describe(error)}") from error
        if not isinstance(seal, Seal):
            raise ProviderFailed(f"the signer returned {seal!r}. It must return what longsave.signing.seal does.")
        if self._verifier is not None:
            try:
                self._verifier.check(digest, seal)
            except BadSignature as error:
                raise error.within("the new save would not load") from None
        return seal


def _is_repeat(sent: Head, draft: Draft) -> bool:
    manifest = sent.manifest
    if draft.source is not None or (sent.format, manifest.version) != (draft.format, draft.version):
        return False
    entries = [(entry.key, entry.version, entry.sha256) for entry in manifest.entries or ()]
    # By their text, since 1 == 1.0 == True.
    is_same_menu = repr(manifest.menu) == repr(draft.menu)
    return is_same_menu and entries == [(content.key, content.version, content.sha256()) for content in draft.contents]


def _follow(slot: str, seen: Seen | None, stored: Stored | None, head: Head | None) -> _Target:
    """The slot is readable, or empty. It must still be what was seen, give or take whitespace and attachments."""
    if seen is None or seen.failure is not None:
        return _Target(token_of(stored), head)
    if token_of(stored) == seen.token or (
        head is not None and seen.head is not None and head.identity == seen.head.identity
    ):
        return _Target(token_of(stored), head or seen.head, seen.keep)
    if head is not None and head.manifest.checksum in seen.attempts:
        return _Target(token_of(stored), head)
    raise changed_meanwhile(slot)


def _refusal(slot: str, problem: SaveError, from_a_load: bool) -> SaveError:
    why = "its last load here failed" if from_a_load else "the save in it cannot be read"
    return restated(
        problem,
        f"slot {slot!r} was not written, because {why} ({problem}) To go on, save to another slot, or pass "
        "force=True, which keeps the old save aside.",
    )
