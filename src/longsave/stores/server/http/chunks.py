"""The chunks of an `HttpStore`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from longsave.errors import Code, Conflict, CorruptData, TooLarge
from longsave.stores.chunks.protocol import Address, Blob, ChunkStorage, Root, Upload
from longsave.stores.server.http import messages

_BATCH_BYTES = 1 << 22
_TRIES = 3


class HttpChunks(ChunkStorage):
    def __init__(self, ask: Callable[[str, messages.Request], Any]) -> None:
        self._ask = ask

    def read(self, world: str, addresses: Sequence[Address]) -> list[Blob | None]:
        found: dict[Address, Blob | None] = {}
        for batch in _batches(addresses):
            found.update(zip(batch, self._ask("read chunks", messages.ReadChunks(world, batch)), strict=True))
        return [found[address] for address in addresses]

    def missing(self, world: str, addresses: Sequence[Address]) -> list[Address]:
        requests = (messages.MissingChunks(world, batch) for batch in _batches(addresses))
        return [address for request in requests for address in self._ask("read chunks", request)]

    def add(self, world: str, blobs: Sequence[Blob]) -> None:
        """What is too much for one request goes in several, so some may be added before one is refused."""
        if len(blobs) <= messages.MAX_BLOBS:
            try:
                self._ask("write chunks", messages.AddChunks(world, list(blobs)))
                return
            except TooLarge as error:
                if len(blobs) < 2 or error.code is Code.QUOTA:
                    raise
        self.add(world, blobs[: len(blobs) // 2])
        self.add(world, blobs[len(blobs) // 2 :])

    def pin(self, name: str, root: Root, *, instead_of: Sequence[str] = ()) -> bool:
        return bool(self._ask("keep chunks", messages.PinChunks(name, root.world, root.id, list(instead_of))))

    def unpin(self, names: Sequence[str]) -> None:
        self._ask("release chunks", messages.UnpinChunks(list(names)))

    def reclaim(self) -> bool:
        """The service's store does that as part of its writes."""
        return False

    def upload(self, upload: Upload) -> None:
        """Send a commit's blobs ahead of it, as they may be more than one request can hold. The pin keeps them."""
        for _ in range(_TRIES):
            try:
                self._add_all(upload)
            except Conflict:  # Another commit in this world has let the store reclaim the earlier batches.
                continue
            if self.pin(upload.pin, upload.root):
                return
        raise CorruptData(
            "the chunks that this save builds on are not in the store, so nothing was written.",
            hint="Load the slot again.",
        )

    def _add_all(self, upload: Upload) -> None:
        batch: list[Blob] = []
        size = 0
        for blob in upload.blobs():
            batch.append(blob)
            size += len(blob.refs) + len(blob.data) + 100
            if size >= _BATCH_BYTES:
                self.add(upload.root.world, batch)
                batch, size = [], 0
        if batch:
            self.add(upload.root.world, batch)


def _batches(addresses: Sequence[Address]) -> Iterator[list[Address]]:
    distinct = list(dict.fromkeys(addresses))
    for start in range(0, len(distinct), messages.MAX_ADDRESSES):
        yield distinct[start : start + messages.MAX_ADDRESSES]
