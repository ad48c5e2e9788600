"""One version of a world: an index from keys to chunks, which never changes. docs/formats.md specifies it.

The index always has three levels, chosen by a hash of the key, so a save costs the same however large the world is.
"""

from __future__ import annotations

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from longsave.archive.chunks.pins import Pin
from longsave.data.columns import group
from longsave.data.document import Document, Traits
from longsave.data.plain import TYPE
from longsave.errors import CorruptData, SaveError, TooLarge
from longsave.formats.blob import read_blob, write_blob
from longsave.formats.encryption import Encrypt
from longsave.formats.transforms import Zstd
from longsave.limits import Limits, too_many_bytes
from longsave.stores.chunks.protocol import Address, Blob, ChunkStorage, Root, Upload

TYPE_NAME = "longsave.Chunks"

_FAN_OUT = 64
_CACHED_NODES = 1024
_ZSTD = Zstd()
_PLAIN, _ENCRYPTED = b"\x00", b"\x01"
_decode_listing = msgspec.msgpack.Decoder(dict[bytes, tuple[str, int]]).decode


class Description(Struct, frozen=True, omit_defaults=True, rename={"kind": TYPE}):
    """What the provider's own file holds. `versions` counts the chunks of each version.

    Chunks are encrypted with the world's own `key`, so that changing the game's key only rewrites this file.
    `key_type` is a digest of the type that is known to find every chunk.
    """

    kind: str
    world: str
    salt: bytes
    root: str
    versions: dict[int, int]
    key: bytes | None = None
    key_type: str = ""

    @classmethod
    def of_new_world(cls) -> Description:
        return cls(TYPE_NAME, os.urandom(12).hex(), os.urandom(16), "", {})

    @classmethod
    def from_data(cls, data: Any) -> Description | None:
        """None for the data of an ordinary provider."""
        if type(data) is not dict or data.get(TYPE) != TYPE_NAME:
            return None
        try:
            description = msgspec.convert(data, cls, str_keys=True)
        except msgspec.ValidationError as error:
            raise CorruptData(f"the description of its chunks is malformed ({error}).") from None
        if len(description.salt) != 16 or len(description.key or bytes(32)) != 32:
            raise CorruptData("the description of its chunks has a salt or a key of the wrong length.")
        return description

    def to_data(self) -> Any:
        return msgspec.to_builtins(self, str_keys=True)

    def as_root(self) -> Root:
        return Root.parse(f"{self.world}:{self.root}")


class Entry(Struct, frozen=True):
    """`key` is the JSON text of a chunk's key."""

    key: str
    version: int
    id: bytes


class Change(Struct, frozen=True, eq=False):
    """A chunk that a tree is to have. `data` gives its stored bytes."""

    entry: Entry
    data: Callable[[], bytes]


def write_chunk(document: Document, version: int, limits: Limits) -> bytes:
    """Chunks are written at different times, so each has its own note of types."""
    return write_blob(document, version, limits, document.traits and document.traits.types)


def read_chunk(raw: bytes, limits: Limits) -> tuple[int, Document]:
    unpacked = read_blob(raw, limits)
    traits = replace(unpacked.document.traits or Traits(), types=unpacked.note if type(unpacked.note) is str else None)
    return unpacked.version, replace(unpacked.document, traits=traits)


class Tree:
    """`storage` is None only for a new world, which has no root yet."""

    def __init__(self, storage: ChunkStorage | None, description: Description, limits: Limits) -> None:
        self.storage, self.description, self.limits = storage, description, limits
        self.pin = Pin(storage, description.as_root()) if storage is not None and description.root else None
        self._nodes: dict[bytes, tuple[dict[bytes, bytes], bytes]] = {}

    def __len__(self) -> int:
        return sum(self.description.versions.values())

    def with_key(self) -> Tree:
        """The same tree, whose new chunks will be encrypted."""
        return self if self.description.key is not None else self.described(key=os.urandom(32))

    def described(self, **changes: Any) -> Tree:
        """The same tree, with those parts of its description changed."""
        tree = Tree(self.storage, replace(self.description, **changes), self.limits)
        tree.pin = self.pin
        return tree

    def check_root(self) -> None:
        self._node(b"", self._root_id)

    def id_of(self, key: str) -> bytes | None:
        path = self._path(key)
        id = self._root_id
        for start, stop in ((0, 1), (1, 2), (2, None)):
            id = self._node(path[:start], id)[0].get(path[start:stop])
        return id

    def read(self, key: str, id: bytes) -> bytes:
        """The chunk as a blob that `durable` reads."""
        return self.unseal(self._blob((self._path(key), id), "it").data)

    def entries(self, on_damage: Callable[[SaveError], object] | None = None) -> Iterator[Entry]:
        """With `on_damage`, it goes on past the parts of the index that cannot be read."""
        waiting = [(b"", self._root_id)]
        while waiting:
            path, id = waiting.pop()
            try:
                children, data = self._node(path, id)
                listing = self._listing(children, data) if len(path) == 2 else {}
            except CorruptData as error:
                if on_damage is None:
                    raise
                on_damage(error)
                continue
            yield from (Entry(key, version, children[label]) for label, (key, version) in listing.items())
            waiting += [] if len(path) == 2 else [(path + label[:1], child) for label, child in children.items()]

    def sealed(self, key: str, version: int, chunk: bytes, *, encrypts: bool) -> tuple[Entry, bytes]:
        """The entry and the stored bytes for a chunk."""
        data = self._seal(chunk, encrypts)
        return Entry(key, version, Blob.of(self._path(key), None, data).id), data

    def unseal(self, data: bytes) -> bytes:
        packed, most = data[1:], self.limits.max_bytes
        try:
            if data[:1] == _ENCRYPTED:
                packed = self._cipher.decode(packed, most + (1 << 16))
            return _ZSTD.decode(packed, most)
        except TooLarge:
            raise too_many_bytes(most) from None

    def is_encrypted(self, entry: Entry) -> bool:
        return self._blob((self._path(entry.key), entry.id), "it").data[:1] == _ENCRYPTED

    def updated(
        self, changes: Mapping[str, Change | None], storage: ChunkStorage, *, encrypts: bool
    ) -> tuple[Tree, Upload]:
        """The tree with those chunks put in or, for None, taken out, and what a commit must add for it."""
        update = _Update({self._path(key): change for key, change in changes.items()}, self.description, encrypts)
        root, versions = self._rewritten(b"", self._root_id, list(update.changes), update), update.versions
        assert root is not None
        tree = Tree(storage, replace(self.description, root=root.hex(), versions=dict(+versions)), self.limits)
        tree._nodes = self._nodes
        assert tree.pin is not None
        return tree, Upload(tree.pin.root, self._root_id, update.blobs, tree.pin.name)

    def _rewritten(self, path: bytes, id: bytes | None, changed: list[bytes], update: _Update) -> bytes | None:
        """The id of a node once the chunks at the `changed` paths below it are. None if nothing is left there."""
        old, data = self._node(path, id)
        if len(path) < 2:
            below = group(changed, [each[len(path) : len(path) + 1] for each in changed])
            new = {label: self._rewritten(path + label, old.get(label), each, update) for label, each in below.items()}
        else:
            listing = self._listing(old, data)
            new = {each[2:]: update.enter(each, listing) for each in changed}
            data = self._seal(msgspec.msgpack.encode(listing), update.encrypts)
        children = {label: child for label, child in {**old, **new}.items() if child is not None}
        if path and not children:
            return None
        if id is not None and children == old:
            return id
        update.nodes.append(blob := Blob.of(path, children, data))
        self._remember(blob.id, children, data)
        return blob.id

    @property
    def _root_id(self) -> bytes | None:
        return None if self.pin is None else self.pin.root.id

    @cached_property
    def _cipher(self) -> Encrypt:
        if self.description.key is None:
            raise CorruptData("it is encrypted, and its world has no key.")
        return Encrypt(self.description.key)

    def _seal(self, plain: bytes, encrypts: bool) -> bytes:
        packed = _ZSTD.encode(plain)
        return _ENCRYPTED + self._cipher.encode(packed) if encrypts else _PLAIN + packed

    def _path(self, key: str) -> bytes:
        digest = hashlib.blake2b(key.encode(), digest_size=14, key=self.description.salt).digest()
        return bytes([digest[0] % _FAN_OUT, digest[1] % _FAN_OUT]) + digest[2:]

    def _node(self, path: bytes, id: bytes | None) -> tuple[dict[bytes, bytes], bytes]:
        if id is None:
            return {}, b""
        if (node := self._nodes.get(id)) is None:
            blob = self._blob((path, id), "a part of the world's index")
            node = self._remember(id, blob.children(), blob.data)
        return node

    def _remember(self, id: bytes, children: dict[bytes, bytes], data: bytes) -> tuple[dict[bytes, bytes], bytes]:
        if len(self._nodes) >= _CACHED_NODES:
            self._nodes.clear()
        self._nodes[id] = node = children, data
        return node

    def _listing(self, children: Mapping[bytes, bytes], data: bytes) -> dict[bytes, tuple[str, int]]:
        try:
            listing = _decode_listing(self.unseal(data)) if children else {}
        except msgspec.DecodeError:
            listing = {}
        if listing.keys() != children.keys():
            raise CorruptData("a part of the world's index is malformed.")
        return listing

    def _blob(self, address: Address, what: str) -> Blob:
        assert self.storage is not None and self.pin is not None
        self.pin.renew_if_old()
        (blob,) = self.storage.read(self.description.world, [address])
        if blob is None or not blob.is_whole:
            problem = f"{what} is missing from the store." if blob is None else f"{what} does not match its checksum."
            raise CorruptData(problem, hint="`longsave restore` can take damaged chunks from a backup.")
        return blob


class _Update:
    """`changes` are by path."""

    def __init__(self, changes: dict[bytes, Change | None], before: Description, encrypts: bool) -> None:
        self.changes, self.versions, self.encrypts = changes, Counter(before.versions), encrypts
        self.nodes: list[Blob] = []

    def enter(self, path: bytes, listing: dict[bytes, tuple[str, int]]) -> bytes | None:
        """Make one change to the listing of a leaf, and give the chunk's id."""
        label, change = path[2:], self.changes[path]
        if label in listing:
            self.versions[listing[label][1]] -= 1
        if change is None:
            listing.pop(label, None)
            return None
        listing[label] = change.entry.key, change.entry.version
        self.versions[change.entry.version] += 1
        return change.entry.id

    def blobs(self) -> Iterator[Blob]:
        for path in sorted(self.changes):
            if (change := self.changes[path]) is not None:
                yield Blob(path, change.entry.id, b"", change.data())
        yield from self.nodes
