"""One player's slots. Every name from a request is checked, and put under the player's own folder, here."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from typing import NamedTuple

from longsave.errors import Code, Conflict, InvalidRequest, Status, TooLarge
from longsave.service import layout
from longsave.service.account import Account, Ledger
from longsave.service.chunks import PlayerChunks
from longsave.service.limits import PlayerLimits
from longsave.stores.names import KEPT_LABEL, MAX_BACKUPS, check_slot
from longsave.stores.protocol import Commit, Store
from longsave.stores.server.base import Place
from longsave.stores.server.commit_ids import noted
from longsave.stores.server.http import messages

_MAX_SLOT_BYTES = 750  # Stores take 800, and the player's folder needs some.
_MAX_LABEL = 40
# A delete begins by keeping a small record of itself, and a player who is full must be able to delete.
_RECORD_BYTES, _ROOM_FOR_RECORDS = 1 << 16, 1 << 20


class _Head(NamedTuple):
    """A copy's token in the store, the id by which the player knows it, and the slot's commits up to it."""

    token: str
    id: str
    recent: tuple[str, ...]


class PlayerSlots:
    def __init__(self, store: Store, key: str, limits: PlayerLimits) -> None:
        self._store, self._limits, self.folder = store, limits, f"players/{key}/saves/"
        self._ledger = Ledger(store, key, limits.total_bytes)
        self.chunks = PlayerChunks(store.chunks, key, self._ledger)

    def upload_limit(self, _: messages.UploadLimit) -> int:
        return self._limits.upload_bytes

    def slots(self, request: messages.Slots) -> list[str]:
        """The prefix never reaches the store, which might take it for a path."""
        names = (slot.removeprefix(self.folder) for slot in self._store.slots(self.folder))
        return [name for name in names if name.startswith(request.prefix)]

    def vacated(self, request: messages.Vacated) -> dict[str, list[int | str]]:
        found = {slot.removeprefix(self.folder): copies for slot, copies in self._store.vacated(self.folder).items()}
        return {name: copies for name, copies in found.items() if name.startswith(request.prefix)}

    def history(self, request: messages.History) -> list[int | str]:
        return self._store.history(self._path(request.slot))

    def ids(self, request: messages.Ids) -> list[tuple[Place, str]]:
        path = self._path(request.slot)
        heads = [(copy, self._head(path, copy)) for copy in (None, *self._store.history(path))]
        return [(copy, head.id) for copy, head in heads if head is not None]

    def read(self, request: messages.Read) -> messages.Found | None:
        path, copy, metadata_only = self._path(request.slot), request.copy, request.metadata_only
        if not _can_exist(copy):
            return None
        stored = self._store.read(path, copy, max_bytes=sys.maxsize, metadata_only=metadata_only)
        if stored is None and copy is None and layout.recover(self._store, path):
            stored = self._store.read(path, max_bytes=sys.maxsize, metadata_only=metadata_only)
        if stored is None:
            return None
        record = layout.record_in(stored)
        metadata, payload = (
            stored.files.get(layout.METADATA),
            b"" if metadata_only else stored.files.get(layout.PAYLOAD),
        )
        if record is None or metadata is None or payload is None:
            head = self._head(path, copy)
            # The id of a newer save would let the player take that one for the damaged one.
            id = head.id if head is not None and head.token == stored.token else layout.digest(stored.token)
            return messages.Found(id, problem=Status.CORRUPT_DATA.value)
        longest = record.longest_metadata if metadata_only else record.longest
        if request.max_bytes is not None and longest > request.max_bytes:
            return messages.Found(record.id, problem=Status.TOO_LARGE.value)
        return messages.Found(record.id, metadata, payload)

    def commit(self, request: messages.CommitAll) -> messages.Rejected | None:
        changes = request.changes
        paths = [self._path(change.slot, change.keep_as) for change in changes]
        heads = [self._head(path) for path in paths]
        if rejected := self._rejection(changes, heads):
            return rejected
        commits = []
        for change, path, head in zip(changes, paths, heads, strict=True):
            recent = noted(change.save.id, head.recent if head else ())
            files = layout.files_of(change.save, recent, self.chunks.roots_of(change.save, must_exist=True))
            commits.append(Commit(path, files, head.token if head else None, change.backups, change.keep_as))
        self._check_slot_count({commit.slot for commit in commits if commit.expected is None})
        size = sum(layout.size_of(change.save) for change in changes)
        uploads = self._ledger.charge(size, frees=lambda: sum(map(self._freed_by, commits)))
        try:
            self._store.commit_all(commits)
        except Conflict:
            # An earlier try at this very commit may have got in, through another copy of the service.
            heads = [self._head(path) for path in paths]
            blamed = next((change for change in changes if change.keep_as), changes[0])
            return self._rejection(changes, heads) or messages.Rejected(blamed.slot, self._recent(changes, heads))
        self.chunks.note_committed([commit.files for commit in commits], uploads)
        return None

    def keep(self, request: messages.Keep) -> str | None:
        path, label, save = self._path(request.slot, request.label), request.label, request.save
        if head := self._head(path, label):
            return head.id
        files = layout.files_of(save, (), self.chunks.roots_of(save, must_exist=False))
        size = layout.size_of(save)
        uploads = self._ledger.charge(size, grace=_ROOM_FOR_RECORDS if size <= _RECORD_BYTES else 0)
        try:
            if not self._store.keep(path, label, files):
                return None
        except Conflict:
            head = self._head(path, label)
            return head.id if head else ""
        self.chunks.note_committed([files], uploads)
        return save.id

    def remove(self, request: messages.Remove) -> bool:
        path, copy = self._path(request.slot), request.copy
        if not _can_exist(copy):
            return False
        head = self._head(path, copy)
        if head is None or head.id != request.id:
            return False
        try:
            if copy is None:
                self._store.remove_if(path, head.token)
            elif not self._store.remove(path, copy):
                return False
        except Conflict:
            return False
        self._ledger.note_freed()
        return True

    def order(self, request: messages.Order) -> int:
        """Each player has a counter, as one who set the store's own to its end would spoil it for all."""

        def advance(account: Account) -> int:
            account.order = min(max(account.order + 1, request.at_least), (1 << 62) - 1)
            return account.order

        return self._ledger.update(advance)

    def _path(self, slot: str, label: str | None = None) -> str:
        check_slot(slot)
        if len(slot.encode()) > _MAX_SLOT_BYTES:
            raise InvalidRequest(f"the slot name {slot[:40]!r}... is longer than {_MAX_SLOT_BYTES} bytes.")
        if not _can_exist(label):
            raise InvalidRequest(f"{label!r} cannot label a kept save. A label looks like '0001-replaced'.")
        return self.folder + slot

    def _head(self, path: str, copy: Place = None) -> _Head | None:
        if copy is None:
            layout.recover(self._store, path)
        # The token comes first, so a commit that gets in between the two reads makes it stale, and not wrong.
        if (whole := self._store.read(path, copy, max_bytes=0)) is None:
            return None
        if (stored := self._store.read(path, copy, max_bytes=sys.maxsize, metadata_only=True)) is None:
            return None
        if (record := layout.record_in(stored)) is None:
            return _Head(whole.token, layout.digest(whole.token), ())
        return _Head(whole.token, record.id, record.recent)

    def _rejection(self, changes: Sequence[messages.Change], heads: Sequence[_Head | None]) -> messages.Rejected | None:
        recent = self._recent(changes, heads)
        for change, head in zip(changes, heads, strict=True):
            if change.expected != (head.id if head else None) or change.save.id in recent[change.slot]:
                return messages.Rejected(change.slot, recent)
        return None

    def _recent(self, changes: Sequence[messages.Change], heads: Sequence[_Head | None]) -> dict[str, list[str]]:
        """Where the current save was deleted, the newest backup still knows the commits before that one."""
        known = [head or self._head(self.folder + each.slot, 1) for each, head in zip(changes, heads, strict=True)]
        return {each.slot: list(head.recent) if head else [] for each, head in zip(changes, known, strict=True)}

    def _check_slot_count(self, new: set[str]) -> None:
        if new and len(new.union(self._store.slots(self.folder))) > self._limits.slots:
            raise TooLarge(
                f"the service keeps at most {self._limits.slots:,} slots for a player, so "
                f"{min(new).removeprefix(self.folder)!r} was not written.",
                hint="Delete some saves.",
                code=Code.QUOTA,
            )

    def _freed_by(self, commit: Commit) -> int:
        """What it pushes out, so that a player who is full can still save over a slot."""
        if commit.expected is None or commit.keep_as is not None:
            return 0
        if not commit.backups:
            return self._ledger.size(commit.slot, None)
        backups = sorted(copy for copy in self._store.history(commit.slot) if isinstance(copy, int))
        return sum(self._ledger.size(commit.slot, number) for number in backups[commit.backups - 1 :])


def _can_exist(copy: Place) -> bool:
    if isinstance(copy, str):
        return len(copy) <= _MAX_LABEL and re.fullmatch(KEPT_LABEL, copy) is not None
    return copy is None or 1 <= copy <= MAX_BACKUPS
