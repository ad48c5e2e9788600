"""The bytes of one slot's object. The `s3` module describes them."""

from __future__ import annotations

import hashlib
import os
import struct
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import msgspec

from longsave.errors import VersionTooNew

FORMAT = 2
_MAGIC = b"longsave"
_HEADER = struct.Struct(">8sIII")
_BLOCK = 1024


class Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    """One save within the object."""

    id: str
    metadata: int
    payload: int
    longest_metadata: int = 0
    longest: int = 0
    unreadable: bool = False

    @property
    def length(self) -> int:
        return self.metadata + self.payload


class Lease(msgspec.Struct, frozen=True):
    id: str
    holder: str
    ends: float


class Index(msgspec.Struct, frozen=True, omit_defaults=True):
    nonce: str = ""
    current: Entry | None = None
    backups: tuple[Entry | None, ...] = ()
    kept: dict[str, str] = {}
    recent: tuple[str, ...] = ()
    held_by: str | None = None
    lease: Lease | None = None

    def entries(self) -> Iterator[Entry]:
        return filter(None, (self.current, *self.backups))


_decode_index = msgspec.json.Decoder(Index).decode


@dataclass(frozen=True)
class Fetched:
    """One version of an object, and as much of its start as was fetched. `etag` is None if there is none."""

    key: str
    etag: str | None = None
    size: int = 0
    start: bytes = b""
    index: Index = Index()  # noqa: RUF009
    body_at: int = 0

    @property
    def is_unreadable(self) -> bool:
        return self.etag is not None and not self.body_at

    def offset(self, entry: Entry) -> int:
        offset = self.body_at
        for each in self.index.entries():
            if each.id == entry.id:
                break
            offset += each.length
        return offset


def parse(key: str, etag: str, size: int, start: bytes, fetch: Callable[[int, int], bytes]) -> Fetched:
    """Read an object's index. `fetch` gives a range of it, should `start` be too short."""
    if size >= _HEADER.size and start.startswith(_MAGIC):
        _, number, length, checksum = _HEADER.unpack_from(start)
        if number > FORMAT:
            raise VersionTooNew(
                f"the object {key!r} is in format {number}, and this release of longsave knows only formats "
                f"up to {FORMAT}. Upgrade longsave."
            )
        body_at = _HEADER.size + length
        if len(start) < body_at <= size:
            start += fetch(len(start), body_at)
        raw = start[_HEADER.size : body_at]
        if zlib.crc32(raw) == checksum:
            try:
                return Fetched(key, etag, size, start, _decode_index(raw), body_at)
            except msgspec.DecodeError:
                pass
    # All of it counts as the current save, so that it can be reported, and kept. Its id has a stamp of zero.
    whole = Entry(hashlib.sha256(etag.encode()).hexdigest()[:20].zfill(32), 0, size, unreadable=True)
    return Fetched(key, etag, size, start, Index(current=whole))


def assemble(index: Index, bodies: list[bytes]) -> tuple[bytes, int]:
    """An object, and where its saves begin. `bodies` are the bytes of the index's entries."""
    # An ETag may be a hash of the content. No two versions may share one, or a stale put would pass.
    raw = msgspec.json.encode(msgspec.structs.replace(index, nonce=os.urandom(8).hex()))
    body_at = _HEADER.size + len(raw)
    short = -(body_at + sum(map(len, bodies))) % _BLOCK
    padding = short if index.current is None else 0 if short else 1
    # A release that knows no leases must leave a leased slot alone, and may use any other.
    header = _HEADER.pack(_MAGIC, 1 if index.lease is None else 2, len(raw), zlib.crc32(raw))
    return b"".join((header, raw, *bodies, bytes(padding))), body_at


def has_current_save(size: int) -> bool:
    """A listing gives only names and sizes, so the size says it."""
    return size == 0 or size % _BLOCK != 0
