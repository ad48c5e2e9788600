"""Finding the damage in a world, and making a world without it from other copies."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from longsave.archive.chunks.tree import Change, Entry, Tree, _Update
from longsave.errors import CorruptData, WrongKey
from longsave.formats.blob import read_blob
from longsave.stores.chunks.protocol import Address, Blob, ChunkStorage, Upload

_LEAF = 2


class Damage(Struct, frozen=True):
    """A chunk that cannot be read or, with no `key`, a part of the index and so every chunk below it."""

    path: bytes
    key: str | None
    problem: str


class Survey(Struct, frozen=True):
    """`versions` counts the chunks that the legible parts of the index list."""

    damage: list[Damage]
    versions: Counter[int]


Surveyed = dict[Address, Survey]
"""What is known of one world in one store, so that a blob which several saves share is read once."""

_WHOLE = Survey([], Counter())


class Surveyor(Tree):
    """A tree that can be walked past its damage."""

    _cut: frozenset[bytes] = frozenset()

    def survey(self, known: Surveyed) -> Survey:
        """Checks every hash, and parses every chunk."""
        assert self._root_id is not None
        return self._survey(b"", self._root_id, known)

    def _survey(self, path: bytes, id: bytes, known: Surveyed) -> Survey:
        if (path, id) in known:
            return known[path, id]
        survey = Survey([], Counter())
        try:
            children, entries = self._branch(path, id)
        except CorruptData as error:
            survey.damage.append(Damage(path, None, error.problem))
            children, entries = {}, {}
        for child, child_id in children.items():
            below = self._survey(child, child_id, known)
            survey.damage.extend(below.damage)
            survey.versions.update(below.versions)
        fresh = [(child, entry.id) for child, entry in entries.items() if (child, entry.id) not in known]
        for address, blob in zip(fresh, self._read_all(fresh), strict=True):
            problem = self._problem_with(blob, entry := entries[address[0]])
            known[address] = _WHOLE if problem is None else Survey([Damage(address[0], entry.key, problem)], Counter())
        for child, entry in entries.items():
            survey.damage.extend(known[child, entry.id].damage)
            survey.versions[entry.version] += 1
        known[path, id] = survey
        return survey

    def path_of(self, key: str) -> bytes:
        return self._path(key)

    def found_at(self, wanted: bytes) -> Iterator[tuple[Entry, Blob] | Damage]:
        """Every chunk whose path starts like this, and whatever keeps one from being read."""
        waiting = [] if self._root_id is None else [(b"", self._root_id)]
        while waiting:
            path, id = waiting.pop()
            try:
                children, entries = self._branch(path, id)
            except CorruptData as error:
                yield Damage(max(path, wanted, key=len), None, error.problem)
                continue
            waiting += [each for each in children.items() if each[0][: len(wanted)] == wanted[: len(each[0])]]
            chosen = [(child, entry.id) for child, entry in entries.items() if child.startswith(wanted)]
            for (child, _), blob in zip(chosen, self._read_all(chosen), strict=True):
                problem = self._problem_with(blob, entry := entries[child])
                yield (entry, blob) if blob is not None and problem is None else Damage(child, entry.key, problem or "")

    def taken_from(self, other: Tree, entry: Entry, blob: Blob, *, encrypts: bool) -> Change:
        """The very same blob where possible, as storing that again mends it for every save that shares it."""
        data = blob.data
        if other.description.key != self.description.key:
            entry, data = self.sealed(entry.key, entry.version, other.unseal(data), encrypts=encrypts)
        return Change(entry, lambda: data)

    def mended(
        self,
        changes: Mapping[str, Change],
        removed: Sequence[Damage],
        versions: Mapping[int, int],
        storage: ChunkStorage,
        *,
        encrypts: bool,
    ) -> tuple[Tree, Upload]:
        """Like `updated`, for a tree that first loses what is `removed`. `versions` are from its survey."""
        self._cut = frozenset(damage.path for damage in removed if damage.key is None)
        by_path: dict[bytes, Change | None] = {damage.path.ljust(_LEAF + 1, b"\0"): None for damage in removed}
        by_path |= {self._path(key): change for key, change in changes.items()}
        update = _Update(by_path, replace(self.description, versions=dict(versions)), encrypts)
        base = None if b"" in self._cut else self._root_id
        root = self._rewritten(b"", base, list(by_path), update)
        self._cut = frozenset()
        assert root is not None
        tree = Tree(storage, replace(self.description, root=root.hex(), versions=dict(+update.versions)), self.limits)
        assert tree.pin is not None
        return tree, Upload(tree.pin.root, base, update.blobs, tree.pin.name)

    def _node(self, path: bytes, id: bytes | None) -> tuple[dict[bytes, bytes], bytes]:
        return super()._node(path, None if path in self._cut else id)

    def _branch(self, path: bytes, id: bytes) -> tuple[dict[bytes, bytes], dict[bytes, Entry]]:
        """A node's nodes and its chunks, by their paths."""
        children, data = self._node(path, id)
        if len(path) < _LEAF:
            return {path + label[:1]: child for label, child in children.items()}, {}
        listing = self._listing(children, data)
        return {}, {path + label: Entry(key, version, children[label]) for label, (key, version) in listing.items()}

    def _read_all(self, addresses: Sequence[Address]) -> list[Blob | None]:
        assert self.storage is not None
        return self.storage.read(self.description.world, addresses) if addresses else []

    def _problem_with(self, blob: Blob | None, entry: Entry) -> str | None:
        if blob is None or not blob.is_whole:
            return "it is missing, or cannot be read." if blob is None else "it does not match its checksum."
        if blob.path != self._path(entry.key):
            return "the index lists it in the wrong place."
        try:
            read_blob(self.unseal(blob.data), self.limits)
        except (CorruptData, WrongKey) as error:
            return error.problem
        return None
