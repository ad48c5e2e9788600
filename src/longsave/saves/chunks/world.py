"""One state of a world: the tree that was last saved or loaded, the changes since, and the chunks in memory."""

from __future__ import annotations

import gc
import hashlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from sys import getrefcount
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from longsave.archive.chunks.copying import copy_world
from longsave.archive.chunks.tree import Change, Description, Entry, Tree, read_chunk, write_chunk
from longsave.codec.reading.post_load import Options
from longsave.codec.writing.sharing import mutability_test
from longsave.codec.writing.together import Job, Written, write_together
from longsave.data.document import Document, Traits
from longsave.errors import CorruptData, SaveError, Warn
from longsave.limits import Budget, Limits
from longsave.saves.chunks.holding import held_from_outside, weak_references
from longsave.saves.chunks.keys import Keys
from longsave.schema.schema import Schema, load_with, model_of
from longsave.stores.chunks.protocol import ChunkStorage, Upload
from longsave.types.context import Context

if TYPE_CHECKING:
    from longsave.saves.chunks.spill import Spill


class Setting(Struct, frozen=True):
    """What a manager gives its worlds."""

    storage: ChunkStorage | None
    limits: Limits
    encrypts: bool
    is_lenient: bool
    warn: Warn


class Spec(Struct, frozen=True, eq=False):
    """What `track_chunks` was given. `warned` has the warnings that were given already."""

    label: str
    keys: Keys
    schema: Schema[Any]
    generate: Callable[[Any], Any] | None
    warned: set[Any] = set()


class Chunk:
    """A chunk in memory. `digest` is that of its encoding when it was last read or recorded, if it ever was.

    While it waits to be freed, `holder` has a part of it that the game holds, and how many references that had.
    """

    __slots__ = ("digest", "holder", "text", "value")

    def __init__(self, text: str, value: Any, digest: bytes | None = None) -> None:
        self.text, self.value, self.digest = text, value, digest
        self.holder: tuple[list[Any], int] | None = None


class Removal:
    """Each is an object of its own, so that a save which finishes can tell its removal from a later one."""


Changes = dict[str, Change | Removal]


class World:
    """The writer thread only ever moves changes into the tree, which the game cannot tell apart."""

    def __init__(self, spec: Spec, setting: Setting, tree: Tree | None = None, has_mismatches: bool = False) -> None:
        self.spec, self.setting, self.has_mismatches = spec, setting, has_mismatches
        tree = Tree(None, Description.of_new_world(), setting.limits) if tree is None else tree
        if tree.description.key_type != spec.keys.digest:
            spec.keys.check_all_found((entry.key for entry in tree.entries(lambda _: None)), tree.description.key_type)
            tree = tree.described(key_type=spec.keys.digest)
        self.tree = tree.with_key() if setting.encrypts else tree
        self.size = len(tree)
        self.loaded: dict[Any, Chunk] = {}
        self.leaving: dict[Any, Chunk] = {}
        """Unloaded, but still held by the game, which could change them or move their parts elsewhere."""
        self._changes: Changes = {}
        self._unconfirmed: tuple[tuple[object, ...], tuple[Tree, Upload]] | None = None
        self._mutex = threading.Lock()
        self._spill: Spill | None = None

    def fork(self, setting: Setting | None = None, spec: Spec | None = None) -> World:
        """An independent copy of all that is recorded."""
        with self._mutex:
            other = World(spec or self.spec, setting or self.setting, self.tree, self.has_mismatches)
            other._changes, other.size = dict(self._changes), self.size
        if other.spec.keys.digest != self.spec.keys.digest:
            unsaved = (text for text, each in other._changes.items() if isinstance(each, Change))
            other.spec.keys.check_all_found(unsaved, self.spec.keys.digest)
        return other

    def encrypted(self) -> World:
        """Itself or, if its manager does not encrypt, a new world with an encrypted copy of all that is recorded."""
        if self.setting.encrypts:
            return self
        plain = self.fork()
        other = World(self.spec, replace(self.setting, encrypts=True), None, self.has_mismatches)
        stored = (entry for entry in plain.tree.entries() if entry.key not in plain._changes)
        for entry in chain((each.entry for each in plain._changes.values() if isinstance(each, Change)), stored):
            with self.naming(self.spec.keys.key_of(entry.key)):
                source = plain._source(entry.key)
                assert source is not None
                other._record(entry.key, entry.version, source(), True)
        other.size = len(other._changes)
        return other

    @contextmanager
    def naming(self, key: Any) -> Iterator[None]:
        try:
            yield
        except SaveError as error:
            raise error.within(f"{self.spec.label}, chunk {key!r}") from error.__cause__

    def warn_once(self, key: Any, message: str) -> None:
        if message not in self.spec.warned:
            self.spec.warned.add(message)
            self.setting.warn(f"{self.spec.label}, chunk {key!r}: {message}")

    def has(self, key: Any) -> bool:
        if key in self.loaded or key in self.leaving:
            return True
        with self.naming(key):
            return self._source(self.spec.keys.text_of(key)) is not None

    def get(self, key: Any) -> Chunk | None:
        """It is loaded afterwards, if it exists."""
        if key in self.leaving:
            self.loaded[key] = self.leaving.pop(key)
            self.loaded[key].holder = None
        elif key not in self.loaded:
            with self.naming(key):
                text = self.spec.keys.text_of(key)
                if (source := self._source(text)) is None:
                    return None
                raw = source()
                self.loaded[key] = Chunk(text, self._decode(key, raw), _digest(raw))
        return self.loaded[key]

    def put(self, key: Any, value: Any) -> None:
        chunk = Chunk(self.spec.keys.text_of(key), value)
        self.size += not self.has(key)
        self.leaving.pop(key, None)
        self.loaded[key] = chunk

    def put_encoded(self, key: Any, version: int, document: Document) -> None:
        self.size += not self.has(key)
        self._record(self.spec.keys.text_of(key), version, write_chunk(document, version, self.setting.limits), False)

    def remove(self, key: Any) -> None:
        text = self.spec.keys.text_of(key)
        self.loaded.pop(key, None)
        self.leaving.pop(key, None)
        with self._mutex:
            self._changes[text] = Removal()
        self.size -= 1

    def keys(self) -> Iterator[Any]:
        """Those that exist at this moment, whatever is loaded, unloaded or added while they are gone through."""
        with self._mutex:
            tree, changes = self.tree, dict(self._changes)
        in_memory = {chunk.text: key for key, chunk in [*self.loaded.items(), *self.leaving.items()]}
        yield from in_memory.values()
        recorded = (text for text, change in changes.items() if isinstance(change, Change))
        stored = (entry.key for entry in tree.entries() if entry.key not in changes)
        for texts in (recorded, stored):
            yield from (self.spec.keys.key_of(text) for text in texts if text not in in_memory)

    def unload(self, key: Any) -> None:
        if key in self.loaded:
            self._free(key, self.loaded)
        for other in [each for each, chunk in self.leaving.items() if _may_be_free(chunk)]:
            try:
                self._free(other, self.leaving)
            except SaveError:  # It stays in memory, and the next save says why.
                self.leaving[other].holder = None

    def outdated(self) -> list[str]:
        """The keys, as text, of the chunks that are at an older version, or that are not encrypted and should be."""
        tree, version = self.tree, self.spec.schema.version
        unsaved = [text for text, change in self._changes.items() if isinstance(change, Change)]
        if tree.description.versions.keys() <= {version} and not self.setting.encrypts:
            return unsaved

        def is_outdated(entry: Entry) -> bool:
            with suppress(CorruptData):
                return entry.version != version or (self.setting.encrypts and not tree.is_encrypted(entry))
            return True

        return [
            *unsaved,
            *(entry.key for entry in tree.entries(lambda e: self.setting.warn(str(e))) if is_outdated(entry)),
        ]

    def rewrite(self, text: str) -> None:
        key = self.spec.keys.key_of(text)
        if (chunk := self.get(key)) is not None:
            chunk.digest = None
            self._parts(key, chunk)
            del self.loaded[key]

    def jobs(self) -> list[tuple[Chunk, Job]]:
        """For every chunk in memory."""
        chunks = [*self.loaded.items(), *self.leaving.items()]
        return [(chunk, self._job(key, chunk)) for key, chunk in chunks]

    def note(self, chunk: Chunk, job: Job, written: Written, *, spills: bool = False) -> None:
        """Record the chunk as it was just written, if that differs from what is recorded or stored."""
        spec, setting = self.spec, self.setting
        with job.in_errors():
            Budget(setting.limits).spend(written.memory)
            raw = write_chunk(written.document, spec.schema.version, setting.limits)
            if (digest := _digest(raw)) != chunk.digest:
                self._record(chunk.text, spec.schema.version, raw, spills)
                chunk.digest = digest
        if fresh := set(written.mismatches) - spec.warned:
            spec.warned.update(fresh)
            for message in written.warnings(fresh):
                setting.warn(f"{job.name}: {message}")
        self.has_mismatches |= bool(written.mismatches)

    def save(self) -> WorldSave:
        with self._mutex:
            return WorldSave(self, dict(self._changes), self.has_mismatches)

    def next_tree(self, changes: Changes, storage: ChunkStorage) -> tuple[Tree, Upload]:
        """After a failure the same changes give the very same tree, so that a store knows the commit again."""
        # Saves that were captured earlier are in the tree by now, and these changes include whatever theirs were.
        base, last = self.tree, self._unconfirmed
        if last is not None and last[0] == (base, changes, storage):
            return last[1]
        if base.pin is not None and base.storage is not None and base.storage is not storage:
            copy_world(base.storage, storage, base.pin.root, lambda _: None)
        wanted = {text: change if isinstance(change, Change) else None for text, change in changes.items()}
        made = base.updated(wanted, storage, encrypts=self.setting.encrypts)
        self._unconfirmed = (base, changes, storage), made
        return made

    def saved(self, tree: Tree, changes: Changes) -> None:
        with self._mutex:
            self.tree, self._unconfirmed = tree, None
            for text, change in changes.items():
                if self._changes.get(text) is change:
                    del self._changes[text]

    def _job(self, key: Any, chunk: Chunk) -> Job:
        name = f"{self.spec.label}, chunk {key!r}"
        return Job(model_of(self.spec.schema), chunk.value, partial(self.naming, key), name, is_exclusive=True)

    def _source(self, text: str) -> Callable[[], bytes] | None:
        with self._mutex:
            tree, change = self.tree, self._changes.get(text)
        if isinstance(change, Change):
            return lambda: tree.unseal(change.data())
        id = tree.id_of(text) if change is None else None
        return None if id is None else partial(tree.read, text, id)

    def _decode(self, key: Any, raw: bytes) -> Any:
        spec, setting = self.spec, self.setting
        version, document = read_chunk(raw, setting.limits)
        traits = replace(document.traits or Traits(), format=2, has_mismatches=self.has_mismatches)
        options = Options(budget=Budget(setting.limits), warn=partial(self.warn_once, key), lenient=setting.is_lenient)
        return load_with(spec.schema, replace(document, traits=traits), version, options)

    def _record(self, text: str, version: int, raw: bytes, spills: bool) -> None:
        entry, data = self.tree.sealed(text, version, raw, encrypts=self.setting.encrypts)
        change = Change(entry, self._spilled(data) if spills else lambda: data)
        with self._mutex:
            self._changes[text] = change

    def _spilled(self, data: bytes) -> Callable[[], bytes]:
        from longsave.saves.chunks.spill import Spill  # It needs sqlite3, which a browser may lack.

        self._spill = self._spill or Spill()
        return self._spill.put(data)

    def _free(self, key: Any, home: dict[Any, Chunk]) -> None:
        chunk = home[key]
        chunk.holder = None
        is_mutable = mutability_test(model_of(self.spec.schema).root.anything)
        parts = self._parts(key, chunk)
        holder, watched = held_from_outside(parts, chunk, is_mutable), weak_references(parts, is_mutable)
        del home[key], parts
        if holder:
            chunk.holder, self.leaving[key] = (holder, getrefcount(holder[0])), chunk
            return
        chunk.value = None
        # A cycle outlives its chunk, and what the game did to it through a weak reference would not be saved.
        if any(each() is not None for each in watched):
            gc.collect()

    def _parts(self, key: Any, chunk: Chunk) -> dict[int, Any]:
        """It records the chunk too."""
        job = self._job(key, chunk)
        (written,) = write_together([job], Context(), lenient=self.setting.is_lenient)
        self.note(chunk, job, written, spills=True)
        return written.held()


def _may_be_free(chunk: Chunk) -> bool:
    return chunk.holder is not None and getrefcount(chunk.holder[0][0]) < chunk.holder[1]


def _digest(raw: bytes) -> bytes:
    return hashlib.sha256(raw).digest()


class WorldSave:
    """A world as it was captured. The rest may happen on the writer thread."""

    def __init__(self, world: World, changes: Changes, has_mismatches: bool) -> None:
        self._world, self._changes, self._has_mismatches = world, changes, has_mismatches
        self._tree = world.tree

    def prepare(self, storage: ChunkStorage) -> tuple[Document, Upload]:
        """The provider's data, and what the commit must add for it."""
        self._tree, upload = self._world.next_tree(self._changes, storage)
        assert self._tree.pin is not None
        self._tree.pin.note()
        traits = Traits(2, self._has_mismatches, chunks=str(upload.root))
        return Document.of_plain(self._tree.description.to_data(), traits), upload

    def committed(self) -> None:
        self._world.saved(self._tree, self._changes)
