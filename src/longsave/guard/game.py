"""The one place where the guard looks inside a `SaveManager`. The game's own store is never used."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from types import GenericAlias
from typing import Any

from msgspec.structs import replace

from longsave.archive.ancestry import Lineage
from longsave.archive.archive import Head
from longsave.archive.chunks.copying import pack
from longsave.archive.chunks.tree import Description
from longsave.archive.manifest import Manifest
from longsave.codec.model import Model
from longsave.codec.reading.post_load import Options
from longsave.data.document import Document
from longsave.data.flat import link
from longsave.data.links import split_links
from longsave.data.plain import copy_plain
from longsave.errors import InvalidRequest, NotFound, SaveError, Warn, as_save_error
from longsave.guard.fingerprints import fingerprint
from longsave.guard.worlds import FEW, generate_some, some_chunks, stored_chunks
from longsave.limits import Budget, Limits
from longsave.saves.chunks.mapping import ChunkProvider, Chunks
from longsave.saves.chunks.trying import load_each, scratch_store, source_of
from longsave.saves.chunks.world import World
from longsave.saves.manager import SaveManager, parts_of, reconfigured
from longsave.saves.state.registry import MENU_KEY, Registration, Registry
from longsave.saves.state.upgrading import Part as Stored
from longsave.saves.state.upgrading import SaveMigration, Upgrader
from longsave.schema.migration import Chain
from longsave.schema.schema import Schema, as_schema, model_of
from longsave.shapes.extract import ShapeReader
from longsave.shapes.shape import Shape
from longsave.stores import FolderStore, MemoryStore, ZipStore
from longsave.stores.chunks.protocol import PACK_FILE, roots_in

Files = Mapping[str, bytes]
SaveData = dict[str, dict[str, Any]]
"""A save as its own steps see it: `{key: {"version": n, "data": ...}}`."""

_SLOT = "save"


class Part:
    """A provider, or the menu data, as it is today.

    For `chunks`, the model is that of one chunk. If it `is_split`, it is that of the dict which they once were.
    """

    def __init__(self, entry: Registration, limits: Limits, *, is_split: bool = False) -> None:
        self.entry, self._limits, self.is_split = entry, limits, is_split
        self.schema: Schema[Any] = entry.schema
        self.model: Model = model_of(entry.schema)
        self.chunks = entry.provider if isinstance(entry.provider, ChunkProvider) else None
        if is_split and self.chunks is not None:
            whole = GenericAlias(dict, (as_schema(self.chunks.key_type).type, self.schema.type))
            self.model = Model(replace(self.model.settings, annotation=whole))

    @cached_property
    def reader(self) -> ShapeReader:
        return ShapeReader(self.model, fingerprint)

    @cached_property
    def keys(self) -> Shape | None:
        if self.chunks is None:
            return None
        return ShapeReader(model_of(as_schema(self.chunks.key_type)), fingerprint).shape

    def live_values(self) -> list[Any]:
        return [self.entry.call("capture")] if self.chunks is None else list(some_chunks(self.chunks).values())

    def parse(self, data: Any, model: Model | None = None) -> Any:
        """Load data of today's version. No hook runs, as the data may be invented."""
        options = Options(budget=Budget(self._limits), warn=lambda _: None, runs_hooks=False)
        return (model or self.model).parse(data, options)

    def refusal_of(self, data: Any, model: Model | None = None) -> SaveError | None:
        try:
            self.parse(data, model)
        except SaveError as error:
            return error
        return None

    def refusal_anywhere(self, data: Any) -> SaveError | None:
        """For data that stands where Any is declared."""
        return self.refusal_of([copy_plain(data), []], self._model_of_any)

    @cached_property
    def _model_of_any(self) -> Model:
        # The schema's own type is in it so that the classes which its annotations reach are allowed too.
        annotation = GenericAlias(tuple, (Any, GenericAlias(list, self.schema.type)))
        return Model(replace(self.model.settings, annotation=annotation))


class Game:
    def __init__(self, manager: SaveManager[Any]) -> None:
        if not isinstance(manager, SaveManager):
            raise InvalidRequest(f"expected the game's SaveManager, not {manager!r}.")
        self._manager, parts = manager, parts_of(manager)
        registry, self._upgrader = parts.registry, parts_of(self.twin()).upgrader
        registry.check()
        self.parts = {
            entry.key: Part(entry, parts.config.limits)
            for entry in [*registry.in_order(), *filter(None, [registry.menu])]
        }
        self.chain = parts.config.chain
        self._archive, self._format = parts.archive, parts.config.formats[0]
        self.limits, self.warn = self._archive.limits, parts.config.warn
        self.seals = parts.config.signer is not None
        self.needs_seals = parts.config.verifier is not None

    def with_split(self, keys: Iterable[str]) -> Game:
        """For a release that saved these providers of chunks as one dict each."""
        game = copy.copy(self)
        game.parts = self.parts | {key: Part(self.parts[key].entry, self.limits, is_split=True) for key in keys}
        return game

    @contextmanager
    def small_worlds(self, *, all_loaded: bool = False) -> Iterator[None]:
        """Meanwhile each live world is a new one with a few of its chunks, so that a save or a load leaves it alone."""
        setting = parts_of(self.twin()).worlds
        with ExitStack() as stack:
            for part in self.parts.values():
                if (provider := part.chunks) is not None and part.keys is not None:
                    small = Chunks[Any, Any](World(provider.spec, setting))
                    small.update(some_chunks(provider, all_loaded=all_loaded))
                    stack.callback(provider.restore, provider.capture())
                    provider.restore(small)
                    if not small:
                        generate_some(provider, part.keys)
            yield

    def capture(self) -> Files:
        """A save of the live state, within `small_worlds`. It has no seal, as a signer may be a server."""
        twin = self.twin()
        twin.save(_SLOT)
        stored, storage = twin.store.read(_SLOT, max_bytes=self._archive.max_file_bytes), twin.store.chunks
        assert stored is not None and storage is not None
        roots = roots_in(stored.files)
        return {**stored.files, PACK_FILE: pack(storage, roots)} if roots else stored.files

    def files_at(self, path: Path) -> Files:
        """Read without a lock, as that would leave a file behind."""
        store = (FolderStore if path.is_dir() else ZipStore)(path.parent)
        stored = store._read(str(path.absolute()), self._archive.max_file_bytes, False)
        if stored is None or stored.problem is not None:
            raise (stored and stored.problem) or NotFound(f"{path} is not there.")
        return stored.files

    def try_loading(self, files: Files) -> tuple[dict[str, list[Any]], list[str]]:
        """What a load makes of each provider, and a notice for each stored field that it drops.

        Every chunk is loaded, and a few are returned.
        """
        dropped: list[str] = []
        try:
            opened = self._archive.open(files)
            store = scratch_store(_SLOT, files) if opened.head.manifest.roots else None
            upgrader = parts_of(self.twin(store, dropped.append)).upgrader
            states = upgrader.build(opened.head, upgrader.parse(opened), dropped.append).states
            return {key: _values_in(state) for key, state in states.items()}, dropped
        except SaveError:
            raise
        except Exception as error:
            raise as_save_error(error) from error

    def migrate_whole(self, save: SaveData, version: int, steps: list[SaveMigration]) -> SaveData:
        """What the loader makes of a save with these steps. With no provider registered, it carries all of it."""
        upgrader = Upgrader(Registry(None), self.limits, Chain(self.chain.version, steps, SaveMigration), None, "skip")
        parts = {key: Stored(part["version"], Document.of_plain(part["data"]), key) for key, part in save.items()}
        now, lineage = datetime.now(UTC), Lineage.unrecorded("example", bytes(6), 1, 1)
        manifest = Manifest(lineage=lineage, created_at=now, written_at=now, generation=1, version=version, entries=())
        carried = upgrader.build(Head(self._format, manifest), parts, lambda _: None).carried.parts
        return {key: {"version": part.version, "data": part.document.plain()} for key, part in carried.items()}

    def heirs_of_worlds(self, files: Files) -> dict[str, str]:
        """Each world of a save, and the key that it has once the whole save's steps have run."""
        opened = self._archive.open(files)
        old = {key: Stored(each.version, each.document(self.limits), key) for key, each in opened.contents.items()}
        version = opened.head.manifest.version or self._upgrader.assumed_version
        new = {part.traits.chunks: key for key, part in self._upgrader.whole_save_steps(version, old).items()}
        return {key: new[root] for key, part in old.items() if (root := part.traits.chunks) and root in new}

    def open(self, files: Files) -> tuple[int | None, list[SaveData]]:
        """A save's version, and its plain data with that of the menu.

        One chunk stands for each world. Further chunks follow, as saves of their own.
        """
        opened = self._archive.open(files)
        saves: list[SaveData] = [{}]
        for key, content in opened.contents.items():
            schema = self.parts[key].schema if key in self.parts and not content.traits.chunks else None
            values = [split_links(content.document(self.limits, schema).plain())[0]]
            if (world := Description.from_data(values[0])) is not None:
                values = stored_chunks(world, content.version, source_of(files, None), self.limits)
            saves += [{} for _ in values[len(saves) :]]
            # Values that break their annotations must not get into the examples.
            for save, data in zip(saves, [] if content.traits.has_mismatches else values, strict=False):
                save[key] = {"version": content.version, "data": data}
        manifest = opened.head.manifest
        if (menu := manifest.menu) is not None:
            saves[0][MENU_KEY] = {"version": menu.version, "data": link(copy_plain(menu.tree), self.limits)}
        return manifest.version or self._upgrader.assumed_version, saves

    def twin(self, store: MemoryStore | None = None, warn: Warn = lambda _: None) -> SaveManager[str]:
        """The same providers, formats and steps, strict, with no signer or verifier, on a store in memory."""
        return reconfigured(
            self._manager,
            store=store or MemoryStore(),
            backups=0,
            strict=True,
            slot_path=None,
            signer=None,
            verifier=None,
            on_warning=warn,
        )


def _values_in(state: Any) -> list[Any]:
    if not isinstance(state, Chunks):
        return [state]
    values: list[Any] = []
    for _, value, error in load_each(state):
        if error is not None:
            raise error
        values += [value] * (len(values) < FEW)
    return values
