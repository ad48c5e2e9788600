"""Copying a world between stores, and to and from one self-contained file. None of it needs a key."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Protocol

import msgspec

from longsave.errors import CorruptData
from longsave.stores.chunks.protocol import PACK_FILE, Address, Blob, ChunkStorage, Root

_BATCH = 256
_BATCH_BYTES = 1 << 22


class Source(Protocol):
    def read(self, world: str, addresses: Sequence[Address]) -> list[Blob | None]: ...


def copy_world(
    source: Source, target: ChunkStorage, root: Root, on_copied: Callable[[int], object], *, mends: bool = False
) -> None:
    """Only what the target lacks moves, so it goes on where it was cut. `on_copied` is told each count of bytes.

    With `mends` everything moves, as what the target has may be damaged.
    """
    batch: list[Blob] = []
    size = 0

    def send() -> None:
        target.add(root.world, batch)
        on_copied(size)

    for blob in _children_first(source, root, lambda all: all if mends else target.missing(root.world, all)):
        batch.append(blob)
        size += len(blob.data) + len(blob.refs)
        if size >= _BATCH_BYTES or len(batch) >= 8 * _BATCH:
            send()
            batch, size = [], 0
    if batch:
        send()


def _children_first(source: Source, root: Root, wanted: Callable[[list[Address]], list[Address]]) -> Iterator[Blob]:
    def below(addresses: list[Address]) -> Iterator[Blob]:
        needed = wanted(addresses) if addresses else []
        for start in range(0, len(needed), _BATCH):
            blobs = [_whole(blob) for blob in source.read(root.world, needed[start : start + _BATCH])]
            yield from below([(blob.path + label, id) for blob in blobs for label, id in blob.children().items()])
            yield from blobs

    return below([(b"", root.id)])


def _whole(blob: Blob | None) -> Blob:
    if blob is None or not blob.is_whole:
        raise CorruptData("a chunk of its world is damaged or missing.", hint="`longsave verify` names it.")
    return blob


def check_whole(source: Source, root: Root) -> None:
    for _ in _children_first(source, root, list):
        pass


def whole_blobs(source: Source, root: Root) -> Iterator[Blob]:
    """All that is left of a damaged world."""
    waiting = [(b"", root.id)]
    while batch := waiting[-_BATCH:]:
        del waiting[-_BATCH:]
        for blob in source.read(root.world, batch):
            if blob is not None and blob.is_whole:
                waiting += [(blob.path + label, id) for label, id in blob.children().items()]
                yield blob


def pack(source: Source, roots: Iterable[Root], *, salvages: bool = False) -> bytes:
    """MessagePack: a list of `[world, path, id, refs, data]`. If it `salvages`, damaged blobs are left out."""
    walk = whole_blobs if salvages else partial(_children_first, wanted=list)
    blobs = ((root.world, blob) for root in roots for blob in walk(source, root))
    return msgspec.msgpack.encode([(world, blob.path, blob.id, blob.refs, blob.data) for world, blob in blobs])


class Packed:
    """A pack, as a source."""

    def __init__(self, raw: bytes) -> None:
        try:
            rows = msgspec.msgpack.decode(raw, type=list[tuple[str, bytes, bytes, bytes, bytes]])
        except msgspec.DecodeError as error:
            raise CorruptData(f"{PACK_FILE} is damaged or cut short ({error}).") from None
        self._blobs = {(world, path, id): Blob(path, id, refs, data) for world, path, id, refs, data in rows}

    def read(self, world: str, addresses: Sequence[Address]) -> list[Blob | None]:
        return [self._blobs.get((world, *address)) for address in addresses]
