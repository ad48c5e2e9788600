"""What a store must do to hold chunks.

A world is a tree of blobs that never change. A blob is known by its path from the root and by the hash of its content,
so two saves of one world share every subtree that they have in common. A store needs no key to follow a tree.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Protocol

import msgspec
from msgspec import Struct

from longsave.errors import CorruptData, InvalidRequest

ROOTS_FILE = "metadata.chunks"
"""In a save with chunks, this file has a line for each root that the save needs."""

PACK_FILE = "chunks.pack"
"""A save that was put in a store which cannot hold chunks carries all of its worlds in this file."""

PIN_SECONDS = 7 * 24 * 3600
"""How long a pin lasts if its process dies. One that is in use is renewed long before."""

Address = tuple[bytes, bytes]
"""A blob's path and id. The root's path is empty, and a child's is its parent's followed by its label."""

_ROOT = re.compile(r"([!-9;-~]{1,200}):([0-9a-f]{64})")
_decode_children = msgspec.msgpack.Decoder(dict[bytes, bytes]).decode


class Blob(Struct, frozen=True):
    """`refs` is a MessagePack map from each child's label to its id, and is empty for a chunk."""

    path: bytes
    id: bytes
    refs: bytes
    data: bytes

    @classmethod
    def of(cls, path: bytes, children: Mapping[bytes, bytes] | None, data: bytes) -> Blob:
        refs = b"" if children is None else msgspec.msgpack.encode(children)
        return cls(path, _hash(path, refs, data), refs, data)

    @property
    def is_whole(self) -> bool:
        return _hash(self.path, self.refs, self.data) == self.id

    def children(self) -> dict[bytes, bytes]:
        try:
            children = _decode_children(self.refs) if self.refs else {}
        except msgspec.DecodeError as error:
            raise CorruptData(f"an index of chunks is malformed ({error}).") from None
        if b"" in children or (children and len(self.path) > 2):
            raise CorruptData("an index of chunks is malformed (it is too deep).")
        return children


def _hash(path: bytes, refs: bytes, data: bytes) -> bytes:
    digest = hashlib.sha256(b"%d %d %b%b" % (len(path), len(refs), path, refs))
    digest.update(data)
    return digest.digest()


class Root(Struct, frozen=True):
    world: str
    id: bytes

    def __str__(self) -> str:
        return f"{self.world}:{self.id.hex()}"

    @classmethod
    def parse(cls, text: str) -> Root:
        if (found := _ROOT.fullmatch(text)) is None:
            raise CorruptData(f"{text[:80]!r} is not the root of a world of chunks.")
        return cls(found[1], bytes.fromhex(found[2]))


def roots_in(files: Mapping[str, bytes]) -> list[Root]:
    """Lines that are damaged are passed over, so that a damaged save can still be moved aside."""
    lines = files.get(ROOTS_FILE, b"").decode("ascii", "replace").split()
    return [Root.parse(line) for line in dict.fromkeys(lines) if _ROOT.fullmatch(line)]


def roots_outside(files: Mapping[str, bytes]) -> list[Root]:
    """Those that the store must have, as the save does not carry them."""
    return [] if PACK_FILE in files else roots_in(files)


class Upload(Struct, frozen=True):
    """New blobs that are part of a commit. With the tree whose root is `base`, they make the whole tree of `root`.

    `blobs` may be called again if the commit is. `pin` is put on the new root.
    """

    root: Root
    base: bytes | None
    blobs: Callable[[], Iterable[Blob]]
    pin: str


class ChunkStorage(Protocol):
    """If it has a blob, it has all that lies below that blob, damage aside.

    It keeps every tree whose root is named in the `ROOTS_FILE` of any copy of any slot, or has a pin. It reclaims the
    others in bounded steps, as part of its writes. It refuses a commit if it lacks one of its `roots_outside`.
    """

    def read(self, world: str, addresses: Sequence[Address]) -> list[Blob | None]:
        """The caller checks that they are whole."""

    def missing(self, world: str, addresses: Sequence[Address]) -> list[Address]:
        """Those that it lacks."""

    def add(self, world: str, blobs: Sequence[Blob]) -> None:
        """For a commit that is still to come. They stay for a day, or until the next commit in that world.

        Children come first. Raises `Conflict`, adding none, if one is missing.
        """

    def pin(self, name: str, root: Root, *, instead_of: Sequence[str] = ()) -> bool:
        """Keep the tree for `PIN_SECONDS`, and remove the other pins. False if the tree is not there."""

    def unpin(self, names: Sequence[str]) -> None: ...

    def reclaim(self) -> bool:
        """Take one more step. False if nothing is left to reclaim."""


def no_chunks(store: str) -> InvalidRequest:
    return InvalidRequest(
        f"{store} cannot hold chunks.",
        hint="Use SaveManager(SqliteStore(folder)), which takes over the saves that are there, or a PostgresStore.",
    )
