"""`Chunks`, and the provider behind it."""

from __future__ import annotations

from collections.abc import ItemsView, Iterator, KeysView, Mapping, MutableMapping, ValuesView
from typing import Any, NoReturn, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from longsave.archive.chunks.pins import Pin
from longsave.archive.chunks.tree import Description, Tree
from longsave.codec.noted.note import Note
from longsave.data.document import Document, Traits
from longsave.data.links import split_links
from longsave.data.plain import PAIRS, TYPE, is_mark, nodes
from longsave.errors import InvalidRequest, SchemaMismatch
from longsave.saves.chunks.world import Chunk, Setting, Spec, World
from longsave.saves.state.provider import Provider
from longsave.schema.schema import parse
from longsave.stores.chunks.protocol import no_chunks
from longsave.types.base import brief

K = TypeVar("K")
V = TypeVar("V")

_ABSENT: Any = object()


class _Generating(Struct):
    """A call of `generate` that is under way, and the chunk that it has itself assigned to its key."""

    key: Any
    assigned: Chunk | None = None


class Chunks(MutableMapping[K, V]):
    """A mapping whose values are loaded when they are first used. `SaveManager.track_chunks` makes one.

    `chunks[key]` generates a value that is absent, and nothing else does. A load or a new game replaces all the values,
    and this object stays. Use it from one thread.
    """

    __slots__ = ("__weakref__", "_generating", "_world")
    __eq__, __hash__ = object.__eq__, object.__hash__  # Comparing contents would load the whole world.

    def __init__(self, world: World) -> None:
        self._world = world
        self._generating: list[_Generating] = []

    def __copy__(self, memo: object = None) -> NoReturn:
        raise InvalidRequest("a world of chunks cannot be copied.", hint="Take saves.snapshot(), which has a copy.")

    __deepcopy__ = __copy__

    def __repr__(self) -> str:
        return f"<Chunks of {self._world.spec.label}: {len(self):,}, with {len(self.loaded):,} loaded>"

    @property
    def loaded(self) -> KeysView[K]:
        """The keys that are in memory now. It does not change while you unload them."""
        return dict.fromkeys(self._world.loaded).keys()

    def unload(self, key: K) -> None:
        """Free a chunk's memory, if it is loaded. Its changes wait on disk, outside the slot, for the next save.

        While the game still holds the chunk or a mutable part of it, it stays in memory and its changes still count.
        """
        self._world.unload(key)

    def __getitem__(self, key: K) -> V:
        world = self._world
        chunk = world.loaded.get(key) or world.get(key)
        value: V = self._generate(key) if chunk is None else chunk.value
        return value

    def _generate(self, key: K) -> Any:
        """`generate` may use the world, and so the chunk may be there by the time that it returns."""
        world = self._world
        if world.spec.generate is None:
            raise KeyError(key)
        self._generating.append(call := _Generating(key))
        try:
            value = world.spec.generate(key)
        finally:
            self._generating.pop()
        if (chunk := world.get(key)) is None:
            world.put(key, value)
            return value
        if chunk.value is not value:
            if call.assigned is chunk:
                world.remove(key)
                raise InvalidRequest(
                    f"{world.spec.label}: generate({key!r}) assigned one chunk to that key, and returned another.",
                    hint="Return the chunk that it assigned.",
                )
            world.warn_once(
                key,
                "it was made by a neighbour while generate was making it too. The neighbour's stays, and generate's is "
                "dropped. To keep both changes, have generate assign its chunk before it uses any other.",
            )
        return chunk.value

    def __setitem__(self, key: K, value: V) -> None:
        self._world.put(key, value)
        if self._generating and self._generating[-1].key == key:
            self._generating[-1].assigned = self._world.loaded[key]

    def __delitem__(self, key: K) -> None:
        if key not in self:
            raise KeyError(key)
        self._world.remove(key)

    def __contains__(self, key: object) -> bool:
        return self._world.has(key)

    def __iter__(self) -> Iterator[K]:
        return self._world.keys()

    def __len__(self) -> int:
        return self._world.size

    def get(self, key: K, default: Any = None) -> Any:
        chunk = self._world.get(key)
        return default if chunk is None else chunk.value

    def items(self) -> ItemsView[K, V]:
        return _Items(self)

    def values(self) -> ValuesView[V]:
        return _Values(self)

    def setdefault(self, key: K, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def pop(self, key: K, default: Any = _ABSENT) -> Any:
        value = self.get(key, default)
        if value is _ABSENT:
            raise KeyError(key)
        if key in self:
            del self[key]
        return value

    def clear(self) -> None:
        self._world = World(self._world.spec, self._world.setting)


class _Items(ItemsView[K, V]):
    """The usual views index the mapping, which would generate a chunk that was deleted meanwhile."""

    _mapping: Chunks[K, V]

    def __iter__(self) -> Iterator[tuple[K, V]]:
        return ((key, self._mapping[key]) for key in self._mapping if key in self._mapping)

    def __contains__(self, item: Any) -> bool:
        return item[0] in self._mapping and super().__contains__(item)


class _Values(ValuesView[V]):
    _mapping: Chunks[Any, V]

    def __iter__(self) -> Iterator[V]:
        return (value for _, value in self._mapping.items())


def world_of(chunks: Chunks[Any, Any]) -> World:
    return chunks._world


def chunks_in(data: Any) -> list[tuple[Any, Any]]:
    """Where each value is in the plain data of a world that is one dict: a list or a dict, and its index or key."""
    if type(data) is not dict or any(is_mark(key) for key in data.keys() - {PAIRS}):
        raise SchemaMismatch("it was not saved as chunks, nor as a dict of them.", hint="Use a SaveMigration.")
    spots = [*((pair, 1) for pair in data.get(PAIRS, ())), *((data, key) for key in data if key != PAIRS)]
    owners: dict[int, Any] = {}
    for holder, at in spots:
        key = at if holder is data else holder[0]
        for node in nodes(holder[at]):
            is_content = type(node) is dict and str(node.get(TYPE)).startswith("content:")
            if not is_content and owners.setdefault(id(node), key) is not key:
                first = owners[id(node)]
                raise SchemaMismatch(
                    f"its values at {brief(first)} and {brief(key)} share {brief(node)}, which chunks cannot.",
                    hint="In a SaveMigration, give each its own copy, or replace it with a content id.",
                )
    return spots


class ChunkProvider(Provider[Chunks[Any, Any]]):
    """Its `schema` is that of one chunk."""

    def __init__(self, key: str, key_type: Any, spec: Spec, setting: Setting) -> None:
        self.key, self.schema, self.key_type, self.spec, self._setting = key, spec.schema, key_type, spec, setting
        self.live = self.default_state()

    def capture(self) -> Chunks[Any, Any]:
        return Chunks(world_of(self.live))

    def restore(self, state: Chunks[Any, Any]) -> None:
        world = world_of(state)  # It may be from another manager's snapshot.
        if world.spec is not self.spec:
            world = (world.encrypted() if self._setting.encrypts else world).fork(self._setting, self.spec)
        self.live._world = world

    def default_state(self) -> Chunks[Any, Any]:
        return Chunks(World(self.spec, self._setting))

    def world_in(self, state: object) -> World:
        """A snapshot may have an ordinary mapping in place of chunks."""
        if isinstance(state, Chunks):
            return world_of(state)
        if not isinstance(state, Mapping):
            raise InvalidRequest(f"the state of {self.spec.label} is a mapping, not a {type(state).__name__}.")
        chunks = self.default_state()
        chunks.update(state)
        return world_of(chunks)

    def opened(self, document: Document, version: int, setting: Setting, pins: Mapping[str, Pin]) -> Chunks[Any, Any]:
        """The world in a save. `pins` are those that the load has set, by their roots."""
        data = document.plain()
        if (description := Description.from_data(data)) is None:
            return Chunks(self._split(split_links(data)[0], version, document, setting))
        if setting.storage is None:
            raise no_chunks("this store")
        tree = Tree(setting.storage, description, setting.limits)
        tree.pin = pins.get(str(description.as_root()), tree.pin)
        return Chunks(World(self.spec, setting, tree, document.traits is not None and document.traits.has_mismatches))

    def _split(self, data: Any, version: int, document: Document, setting: Setting) -> World:
        """From when the game kept its world in one dict. Each value is migrated when it is visited."""
        values, pairs = [holder[key] for holder, key in chunks_in(data)], data.get(PAIRS, [])
        numbered = {key: number for number, key in enumerate((key for key in data if key != PAIRS), len(pairs))}
        listed = {PAIRS: [[key, number] for number, (key, _) in enumerate(pairs)]} if pairs else {}
        world = World(self.spec, setting, None, document.traits is not None and document.traits.has_mismatches)
        annotation: Any = dict
        traits = document.traits or Traits()
        traits = replace(traits, types=traits.types and str(Note.parse(traits.types).of_values()))
        for key, number in parse({**listed, **numbered}, annotation[self.key_type, int]).items():
            world.put_encoded(key, version, Document.of_plain(values[number], traits))
        return world
