"""The one place where the guard looks inside a `SaveManager`. The game's own store is never used."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from types import GenericAlias
from typing import Any

from msgspec.structs import replace

from longsave.archive.ancestry import Lineage
from longsave.archive.archive import Head
from longsave.archive.manifest import Manifest
from longsave.codec.model import Model
from longsave.codec.post_load import Options
from longsave.data.document import Document
from longsave.data.flat import link
from longsave.data.links import split_links
from longsave.data.plain import copy_plain
from longsave.errors import InvalidRequest, NotFound, SaveError, as_save_error
from longsave.guard.fingerprints import fingerprint
from longsave.limits import Budget, Limits
from longsave.saves.manager import SaveManager, parts_of, reconfigured
from longsave.saves.state.registry import MENU_KEY, Registration, Registry
from longsave.saves.state.upgrading import Part as Stored
from longsave.saves.state.upgrading import SaveMigration, Upgrader
from longsave.schema.migration import Chain
from longsave.schema.schema import Schema, model_of
from longsave.shapes.extract import ShapeReader
from longsave.stores import FolderStore, MemoryStore, ZipStore

Files = Mapping[str, bytes]
SaveData = dict[str, dict[str, Any]]
"""A save as its own steps see it: `{key: {"version": n, "data": ...}}`."""

_SLOT = "save"


class Part:
    """A provider, or the menu data, as it is today."""

    def __init__(self, entry: Registration, limits: Limits) -> None:
        self.entry, self._limits = entry, limits
        self.schema: Schema[Any] = entry.schema
        self.model: Model = model_of(entry.schema)

    @cached_property
    def reader(self) -> ShapeReader:
        return ShapeReader(self.model, fingerprint)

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
        self.limits = self._archive.limits
        self.seals = parts.config.signer is not None
        self.needs_seals = parts.config.verifier is not None

    def capture(self) -> Files:
        """A save of the live state. It has no seal, as a signer may be a server."""
        twin = self.twin()
        twin.save(_SLOT)
        stored = twin.store.read(_SLOT, max_bytes=self._archive.max_file_bytes)
        assert stored is not None
        return stored.files

    def files_at(self, path: Path) -> Files:
        """Read without a lock, as that would leave a file behind."""
        store = (FolderStore if path.is_dir() else ZipStore)(path.parent)
        stored = store._read(str(path.absolute()), self._archive.max_file_bytes, False)
        if stored is None or stored.problem is not None:
            raise (stored and stored.problem) or NotFound(f"{path} is not there.")
        return stored.files

    def try_loading(self, files: Files) -> tuple[dict[str, Any], list[str]]:
        """The providers' states as a load makes them, and a notice for each stored field that it drops."""
        upgrader = self._upgrader
        dropped: list[str] = []
        try:
            opened = self._archive.open(files)
            return upgrader.build(opened.head, upgrader.parse(opened), dropped.append).states, dropped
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

    def open(self, files: Files) -> tuple[int | None, SaveData]:
        """A save's version, and its plain data with that of the menu."""
        opened = self._archive.open(files)
        save: SaveData = {}
        for key, content in opened.contents.items():
            schema = self.parts[key].schema if key in self.parts else None
            data, _ = split_links(content.document(self.limits, schema).plain())
            if not content.traits.has_mismatches:  # Such values must not get into the examples.
                save[key] = {"version": content.version, "data": data}
        manifest = opened.head.manifest
        if (menu := manifest.menu) is not None:
            save[MENU_KEY] = {"version": menu.version, "data": link(copy_plain(menu.tree), self.limits)}
        return manifest.version or self._upgrader.assumed_version, save

    def twin(self) -> SaveManager[str]:
        """The same providers, formats and steps, strict, with no signer or verifier, on an empty store in memory."""
        return reconfigured(
            self._manager,
            store=MemoryStore(),
            backups=0,
            strict=True,
            slot_path=None,
            signer=None,
            verifier=None,
            on_warning=lambda _: None,
        )
