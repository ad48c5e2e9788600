"""Putting a save into a slot: look at what is there, make a plan, and commit once."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import replace

from longsave.archive.ancestry import Lineage, Played, order_at
from longsave.archive.archive import Head, open_whole
from longsave.archive.chunks.pins import removing_dropped
from longsave.archive.content import Content
from longsave.archive.dotnet import contents_for, format_for
from longsave.archive.format import Format
from longsave.archive.manifest import Manifest, Menu
from longsave.errors import (
    BadSignature,
    Conflict,
    InvalidRequest,
    LeaseConflict,
    ProviderFailed,
    SaveError,
    StoreFailed,
    Warn,
    describe,
)
from longsave.saves.slots.decisions import note_put_back, note_replacement
from longsave.saves.slots.history import Reason
from longsave.saves.slots.last_read import LastRead, Packed
from longsave.saves.slots.plan import Current, Intent, Plan, check_replaceable, plan_commit, reason_to_keep
from longsave.saves.slots.playthrough import Playthrough
from longsave.saves.slots.reading import SlotReader
from longsave.signing import Seal
from longsave.stores.chunks.protocol import ChunkStorage, Upload, no_chunks
from longsave.stores.protocol import Commit, changed_meanwhile

Signer = Callable[[bytes], Seal]

_TRIES_WHEN_OVERWRITING = 100
_FAILING_SLOTS_REMEMBERED = 1000  # In a server's outage every slot fails.


class WorldDraft(Struct, frozen=True):
    """A provider of chunks. Its content is made just before the commit, on top of the saves that came before."""

    key: str
    name: str
    prepare: Callable[[ChunkStorage, list[Content]], tuple[Content, Upload]]
    committed: Callable[[], None]


class Draft(Struct, frozen=True, kw_only=True):
    """All that a save will hold. Nothing in it can change any more.

    With a `playthrough` it is that state's next save. Without one it is the same progress as `source`, whose
    time, seal and attachments it takes either way. `played` is given unless play has just made it. `is_copy` is for
    a save that is put into the slot. `is_detached` is for a snapshot, as a server writes thousands a second.
    """

    format: Format
    contents: Sequence[Content]
    version: int | None
    menu: Menu | None
    playthrough: Playthrough | None = None
    source: Head | None = None
    played: Played | None = None
    is_copy: bool = False
    is_detached: bool = False
    worlds: Sequence[WorldDraft] = ()
    uploads: Sequence[Upload] = ()


class Request(Struct, frozen=True):
    slot: str
    draft: Draft
    intent: Intent


class _Prepared(Struct, frozen=True):
    """A commit that has only to be sent. `dropped` names the providers that the old save has and the new one lacks.

    `given_up` is the old save, if the new one does not descend from it, and replaces it in the ordinary course of play.
    """

    packed: Packed
    plan: Plan
    dropped: Sequence[str]
    given_up: Lineage | None


class SlotWriter:
    def __init__(self, reader: SlotReader, signer: Signer | None, is_older: Callable[[Manifest], bool]) -> None:
        """`is_older` says whether a save needs migrating, and raises `VersionTooNew` for one from a later game."""
        self._reader, self._store, self._archive, self._history = reader, reader.store, reader.archive, reader.history
        self._signer, self._is_older = signer, is_older
        self._unfinished: dict[str, set[str]] = {}  # By slot, the checksums of saves that failed since one succeeded.
        self.leases: dict[str, str] = {}

    def write(self, slot: str, draft: Draft, intent: Intent, warn: Warn) -> LastRead:
        return self.write_all([Request(slot, draft, intent)], warn)[0]

    def write_all(self, requests: Sequence[Request], warn: Warn) -> list[LastRead]:
        """One commit, for all the slots."""
        written = self._write_all([replace(each, draft=self._with_worlds(each.draft)) for each in requests], warn)
        for request in requests:
            for world in request.draft.worlds:
                world.committed()
        return written

    def put(self, commit: Commit, plan: Plan) -> None:
        """Commit the files of a save that was made elsewhere, as they are."""
        self._store_commits([self._rescue(commit, plan)])
        self._history.prune(commit.slot, plan.prune)

    def _with_worlds(self, draft: Draft) -> Draft:
        storage, contents, uploads = self._store.chunks, list(draft.contents), []
        if storage is None:
            if draft.worlds or any(content.traits.chunks for content in contents):
                raise no_chunks(type(self._store).__name__)
            return draft
        for world in draft.worlds:
            content, upload = world.prepare(storage, contents)
            contents.append(content)
            uploads.append(upload)
        return replace(draft, contents=contents, uploads=uploads)

    def _write_all(self, requests: Sequence[Request], warn: Warn) -> list[LastRead]:
        lineages = [_lineage_of(each.draft) for each in requests]
        for request, lineage in zip(requests, lineages, strict=True):
            if request.draft.playthrough is None and request.draft.is_copy:
                note_put_back(self._store, request.slot, lineage)

        def repeat() -> list[LastRead] | None:
            """A server knows the same bytes for the same commit, even if others have built on it since."""
            sent = [*filter(None, map(_repeated_commit, requests, lineages))]
            return self._send(requests, sent) if len(sent) == len(requests) else None

        def as_last_read() -> list[LastRead] | None:
            """The tokens alone will show that the saves are still the ones that were verified."""
            currents = [*filter(None, map(self._as_last_read, requests))]
            if len(currents) < len(requests):
                return None
            prepared = [*map(self._prepare, requests, lineages, currents)]
            return None if any(each.plan.rescues for each in prepared) else self._commit(requests, prepared, warn)

        def after_looking() -> list[LastRead]:
            currents = [self._inspect(each.slot, each.intent, warn) for each in requests]
            return self._commit(requests, [*map(self._prepare, requests, lineages, currents)], warn)

        # Ctrl-C can leave a lock on an ExitStack held. A store with lock files takes only one slot at a time.
        first, *others = sorted(each.slot for each in requests)
        with self._store.lock(first, write=True), ExitStack() as locks:
            for slot in others:
                locks.enter_context(self._store.lock(slot, write=True))
            is_usual = not any(each.intent.replaces_anything or self._store.leftovers(each.slot) for each in requests)
            # On a server no lock keeps others out, so a save that overwrites may have to look again.
            retries = 0 if any(each.intent.expects_a_token for each in requests) else _TRIES_WHEN_OVERWRITING
            for attempt in [*[repeat, as_last_read] * is_usual, *[after_looking] * retries]:
                try:
                    if (written := attempt()) is not None:
                        return written
                except LeaseConflict:
                    raise
                except Conflict:
                    continue
            return after_looking()

    def _as_last_read(self, request: Request) -> Current | None:
        last = request.intent.last_read
        if last is None or last.failure is not None or last.keep is Reason.UNREADABLE:
            return None
        if last.head is None:
            return Current(last.token)
        return Current(last.token, last.head, last.head.manifest, None, self._is_older(last.head.manifest))

    def _inspect(self, slot: str, intent: Intent, warn: Warn) -> Current:
        """The save in place, once any interrupted commit is recovered. Raises if it may not be replaced."""
        recovery, stored, head, is_older = self._reader.recovery, None, None, False
        problem = None if intent.last_read is None else intent.last_read.failure
        try:
            recovery.recover(slot, warn, self._unfinished.get(slot, ()))
            if (stored := self._reader.stored(slot)) is not None:
                head = open_whole(self._archive, stored).head
                is_older = self._is_older(head.manifest)
        except StoreFailed:
            raise
        except SaveError as error:
            problem, stored = error, stored or self._reader.stored(slot)
        is_stuck = problem is not None and bool(self._store.leftovers(slot))
        if problem is not None and stored is None and not is_stuck and not self._reader.is_lost(slot):
            problem = None
        manifest = recovery.manifest(stored) if head is None else head.manifest
        current = Current(None if stored is None else stored.token, head, manifest, problem, is_older)
        check_replaceable(slot, current, intent)
        if is_stuck:
            recovery.keep_all(slot)
            stored = self._reader.stored(slot)
            return Current(None if stored is None else stored.token, None, recovery.manifest(stored), problem)
        return current

    def _prepare(self, request: Request, lineage: Lineage, current: Current) -> _Prepared:
        slot, draft, intent = request.slot, request.draft, request.intent
        draft = self._for_slot(draft, _followed(current, intent) or current.head)
        written = {content.key for content in draft.contents}
        backups = 0 if intent.is_next_step else self._reader.backups
        old = current.manifest
        if old is not None and not old.has_mismatches and any(each.traits.has_mismatches for each in draft.contents):
            intent = replace(intent, keep=intent.keep or Reason.TYPED)
        if current.head is not None and current.head.has_players_text:
            intent = replace(intent, keep=intent.keep or Reason.EDITED)
        keep = reason_to_keep(current, lineage, intent, backups)
        dropped = [each.key for each in (old and old.entries) or () if each.key not in written]
        if intent.replaces_anything or keep not in (None, Reason.REPLACED):
            dropped = []
        elif dropped and not backups and keep is None:
            keep = Reason.DROPPED
        history = self._history.before_commit(
            slot, lineage, current.entry, backups, rotates=keep is None, is_detached=draft.is_detached
        )
        plan = plan_commit(current.entry, history, lineage, keep, backups)

        followed = _followed(current, intent)
        manifest = self._manifest(draft, lineage, followed, current, keep, [each.order for each in history])
        source = draft.source or followed
        head = Head(draft.format, manifest, {} if source is None else source.attachments)
        head, files = self._archive.pack(head, draft.contents, self._sealer(slot, draft, followed))
        return _Prepared(
            Packed(head, Commit(slot, files, current.token, plan.backups, plan.keep_as, uploads=draft.uploads)),
            plan,
            dropped,
            _given_up(current, lineage, intent),
        )

    def _for_slot(self, draft: Draft, old: Head | None) -> Draft:
        """The game's saves to a slot that .NET has written stay readable there. A copy or a conversion is as it is."""
        if old is None or not old.manifest.is_dotnets or (draft.source is not None and not draft.is_detached):
            return draft
        format = format_for(old.format, draft.format)
        return replace(
            draft, format=format, contents=contents_for(old.manifest, format, draft.contents, self._archive.limits)
        )

    def _manifest(
        self,
        draft: Draft,
        lineage: Lineage,
        followed: Head | None,
        current: Current,
        keep: Reason | None,
        orders: list[int],
    ) -> Manifest:
        earlier = [head.manifest for head in (draft.source, followed) if head is not None]
        now = datetime.now(UTC)
        replaced = [] if current.manifest is None else [current.manifest.lineage.order]
        order = self._next_order(draft, now, [*orders, *replaced])
        if draft.source is not None:
            now = draft.source.manifest.written_at
        if (playthrough := draft.playthrough) is not None:
            created_at = playthrough.created_at = playthrough.created_at or now
        else:
            created_at = earlier[0].created_at
        return Manifest(
            lineage=replace(lineage, order=order, is_recorded=True),
            created_at=created_at,
            written_at=now,
            generation=max((each.generation for each in earlier), default=0) + 1,
            version=draft.version,
            entries=(),
            menu=draft.menu,
            parent=None if current.manifest is None else current.manifest.checksum,
            keeps=None if keep is None else keep.value,
            seal=None if draft.source is None else draft.source.manifest.seal,
            played_before=draft.played,
        )

    def _next_order(self, draft: Draft, now: datetime, earlier: list[int]) -> int:
        order = max(order_at(now), max([self._reader.highest_order, *earlier]) + 1)
        asks_store = not (draft.is_detached and self._store.is_remote)
        if draft.played is not None:
            order = max(order, draft.played.order)
            if asks_store:  # The counter follows play alone, as Continue asks it whether a later save was made.
                self._store.next_order(draft.played.order)
        elif asks_store:
            order = self._store.next_order(order)
        self._reader.highest_order = order
        return order

    def _commit(self, requests: Sequence[Request], prepared: Sequence[_Prepared], warn: Warn) -> list[LastRead]:
        packed = [Packed(each.packed.head, self._rescue(each.packed.commit, each.plan)) for each in prepared]
        try:
            written = self._send(requests, packed)
        except Conflict:
            for each in prepared:  # Or every try at a busy slot would add kept saves, and make the next one slower.
                if each.plan.rescues:
                    self._history.prune(each.packed.commit.slot, each.plan.prune)
            raise
        for each in prepared:
            slot, plan = each.packed.commit.slot, each.plan
            self._history.prune(slot, plan.prune)
            if each.given_up is not None:
                note_replacement(self._store, slot, each.packed.head.manifest.lineage, each.given_up)
            if each.dropped:
                keys, where = ", ".join(map(repr, each.dropped)), "kept(slot) lists" if plan.keep_as else "backup 1 is"
                warn(f"slot {slot!r} had data for {keys}, which the new save lacks; {where} the old save.")
        return written

    def _rescue(self, commit: Commit, plan: Plan) -> Commit:
        """Duplicate the endangered copies as kept saves, and return the commit that is left to send."""
        expected = commit.expected
        for copy, label, stored in [
            (copy, label, self._reader.stored(commit.slot, copy)) for copy, label in plan.rescues
        ]:
            if stored is None or (copy is None and stored.token != expected):
                raise changed_meanwhile(commit.slot)
            if stored.problem is None and not self._store.keep(commit.slot, label, stored.files):
                # A store that can keep only what a commit replaces must have each copy in the slot for a moment.
                (token,) = self._store_commits([dataclasses.replace(commit, files=stored.files)])
                commit = dataclasses.replace(commit, expected=token, keep_as=label)
        return commit

    def _send(self, requests: Sequence[Request], packed: Sequence[Packed]) -> list[LastRead]:
        pairs = [(request.intent.last_read or LastRead(), each) for request, each in zip(requests, packed, strict=True)]
        were_in_doubt = [last.in_doubt for last, _ in pairs]
        # Noted first, so that a Ctrl-C at any later moment leaves these saves known as our own.
        for last, each in pairs:
            self._unfinished.setdefault(each.commit.slot, set()).add(each.head.manifest.checksum)
            last.attempts.add(each.head.manifest.checksum)
            last.in_doubt = each
        if len(self._unfinished) > _FAILING_SLOTS_REMEMBERED:
            for slot in list(self._unfinished)[: _FAILING_SLOTS_REMEMBERED // 2]:
                self._unfinished.pop(slot, None)
        try:
            tokens = self._store_commits([each.commit for each in packed])
        except (Conflict, InvalidRequest):
            for (last, _), earlier in zip(pairs, were_in_doubt, strict=True):
                last.in_doubt = earlier
            raise
        for last, each in pairs:
            self._unfinished.pop(each.commit.slot, None)
            last.in_doubt = None
        return [LastRead(token=token, head=each.head) for token, each in zip(tokens, packed, strict=True)]

    def _store_commits(self, commits: list[Commit]) -> list[str]:
        one = commits[0]
        if len(commits) == 1 and one.slot not in self.leases and not one.uploads:
            store = self._store
            return [store.commit(one.slot, one.files, expected=one.expected, backups=one.backups, keep_as=one.keep_as)]
        one, *others = (dataclasses.replace(each, lease=self.leases.get(each.slot)) for each in commits)
        if not one.uploads or self._store.chunks is None:
            return self._store.commit_all([one, *others])
        with removing_dropped(self._store.chunks) as unpins:
            return self._store.commit_all([dataclasses.replace(one, unpins=unpins), *others])

    def _sealer(self, slot: str, draft: Draft, replaced: Head | None) -> Signer | None:
        if draft.source is not None and draft.source.manifest.seal is not None:
            return None  # The seal covers the content, which a copy leaves as it is.
        if self._signer is not None:
            return self._seal
        if self._reader.verifier is not None or (replaced is not None and replaced.manifest.seal is not None):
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
        if self._reader.verifier is not None:
            try:
                self._reader.verifier.check(digest, seal)
            except BadSignature as error:
                raise error.within("the new save would not load") from None
        return seal


def _lineage_of(draft: Draft) -> Lineage:
    if draft.playthrough is not None:
        return draft.playthrough.next_save()
    assert draft.source is not None
    return draft.source.manifest.lineage


def _given_up(current: Current, new: Lineage, intent: Intent) -> Lineage | None:
    """A new game or a forced save over other progress may be a mistake, so sync asks before it spreads."""
    if current.head is None or current.problem is not None or intent.force:
        return None
    old, is_autosave = current.head.manifest.lineage, intent.overrides_conflict
    is_known = old.is_recorded and not new.descends_from(old)
    is_unseen = intent.last_read is not None and intent.last_read.token != current.token
    return old if is_known and not is_unseen and (is_autosave or new.playthrough == old.playthrough) else None


def _followed(current: Current, intent: Intent) -> Head | None:
    """The save whose attachments and generation go on. After a fallback, that is the backup."""
    if intent.replaces_anything:
        return None
    last = intent.last_read
    return last.head if last is not None and last.keep is Reason.UNREADABLE and last.head else current.head


def _repeated_commit(request: Request, lineage: Lineage) -> Packed | None:
    """The commit that is in doubt, if this request would write the same again."""
    draft, sent = request.draft, request.intent.in_doubt
    if (
        sent is None
        or draft.source is not None
        or list(draft.uploads) != list(sent.commit.uploads)
        or not lineage.descends_from(sent.head.manifest.lineage)
    ):
        return None
    manifest = sent.head.manifest
    entries = [(entry.key, entry.version, entry.sha256) for entry in manifest.entries or ()]
    is_same = (
        (sent.head.format, manifest.version) == (draft.format, draft.version)
        and repr(manifest.menu) == repr(draft.menu)  # By their text, since 1 == 1.0 == True.
        and entries == [(content.key, content.version, content.sha256()) for content in draft.contents]
    )
    return sent if is_same else None
