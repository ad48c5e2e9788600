"""One player's chunks. Worlds and pins get names that no other player can spell, so knowing a hash gains nothing."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence

from longsave.errors import Code, CorruptData, InvalidRequest, TooLarge
from longsave.service.account import Account, Ledger, size_of_blobs
from longsave.service.layout import private_name
from longsave.stores.chunks.protocol import PIN_SECONDS, Address, Blob, ChunkStorage, Root, no_chunks, roots_in
from longsave.stores.server.http import messages

_UPLOAD_SECONDS = 24 * 3600  # How long a store keeps blobs that no commit has claimed.
_MAX_UPLOADING_WORLDS = 100
_MAX_PINS = 500
_MAX_PATH = 100


class BadChunks(CorruptData):
    """The fault is in what the player sent, and not in the store."""


class PlayerChunks:
    def __init__(self, storage: ChunkStorage | None, key: str, ledger: Ledger) -> None:
        self._optional_storage, self._key, self._ledger = storage, key, ledger

    @property
    def _storage(self) -> ChunkStorage:
        if self._optional_storage is None:
            raise no_chunks("The service's store")
        return self._optional_storage

    def read(self, request: messages.ReadChunks) -> list[Blob | None]:
        if len(set(request.addresses)) < len(request.addresses):  # Or an answer could be far larger than the quota.
            raise InvalidRequest("the request names a chunk twice. Name each once.")
        return self._storage.read(private_name(self._key, request.world), request.addresses)

    def missing(self, request: messages.MissingChunks) -> list[Address]:
        return self._storage.missing(private_name(self._key, request.world), request.addresses)

    def add(self, request: messages.AddChunks) -> None:
        """The store refuses a blob whose children it lacks, in the transaction that adds it."""
        storage, world, size = self._storage, private_name(self._key, request.world), size_of_blobs(request.blobs)
        for blob in request.blobs:
            _check(blob)

        def note(account: Account) -> None:
            if world not in account.uploads and len(account.uploads) >= _MAX_UPLOADING_WORLDS:
                raise TooLarge(
                    f"the player has {_MAX_UPLOADING_WORLDS} worlds whose upload is unfinished.",
                    hint="Finish one, or wait a day.",
                    code=Code.QUOTA,
                )
            account.uploads[world] = account.uploads.get(world, (0, 0))[0] + size, time.time() + _UPLOAD_SECONDS

        self._ledger.charge(size, then=note)
        storage.add(world, request.blobs)

    def pin(self, request: messages.PinChunks) -> bool:
        name, root = private_name(self._key, request.name), Root(private_name(self._key, request.world), request.id)
        self.unpin(messages.UnpinChunks(request.instead_of))
        if not self._has(root):
            return False

        def note(account: Account) -> None:
            # Past the limit the oldest go, which are those that crashed games left.
            others = sorted(account.pins.keys() - {name}, key=lambda each: account.pins[each][1], reverse=True)
            is_moved = name in account.pins and account.pins[name][0] != root
            self._release(account, others[_MAX_PINS - 1 :] + [name] * is_moved)
            account.pins[name] = root, time.time() + PIN_SECONDS

        self._ledger.update(note)
        return self._storage.pin(name, root)

    def unpin(self, request: messages.UnpinChunks) -> None:
        if names := {private_name(self._key, name) for name in request.names}:
            self._ledger.update(lambda account: self._release(account, sorted(names & account.pins.keys())))

    def roots_of(self, save: messages.Save, *, must_exist: bool) -> list[Root]:
        """A damaged save can be kept, but a root that is not there would stop the store reclaiming in its world."""
        roots = [Root(private_name(self._key, world), id) for world, id in dict.fromkeys(save.roots)]
        present = [root for root in roots if self._has(root)] if must_exist or self._optional_storage else []
        if must_exist and present != roots:
            raise BadChunks(
                "the chunks that this save builds on are not on the service, so nothing was written.",
                hint="Sync or save again.",
            )
        return present

    def note_committed(self, saves: Sequence[Mapping[str, bytes]], uploads: Mapping[str, tuple[int, float]]) -> None:
        """What was waiting in those worlds before the commit is now part of a save, or will be reclaimed."""
        claimed = {
            root.world: uploads[root.world] for files in saves for root in roots_in(files) if root.world in uploads
        }

        def note(account: Account) -> None:
            for world, (size, _) in claimed.items():
                waiting, ends = account.uploads.pop(world, (0, 0))
                if waiting > size:
                    account.uploads[world] = waiting - size, ends
            account.counted_at = 0

        if claimed:
            self._ledger.update(note)

    def _has(self, root: Root) -> bool:
        return not self._storage.missing(root.world, [(b"", root.id)])

    def _release(self, account: Account, names: list[str]) -> None:
        """The store goes first, so that it never has a pin which is not counted."""
        if names:
            self._storage.unpin(names)
            account.pins = {name: pin for name, pin in account.pins.items() if name not in names}
            account.counted_at = 0


def _check(blob: Blob) -> None:
    """A store can tell what is in use only in a tree of the usual shape."""
    if not blob.is_whole:
        raise BadChunks("a chunk does not match its hash, so none was added.")
    try:
        children = blob.children()
    except CorruptData as error:
        raise BadChunks(str(error)) from None
    longest = 1 if len(blob.path) < 2 else _MAX_PATH - 2
    if len(blob.path) > _MAX_PATH or any(len(label) > longest or len(id) != 32 for label, id in children.items()):
        raise BadChunks("an index of chunks is malformed, so no chunk was added.")
