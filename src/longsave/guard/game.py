"""The one place where the guard looks inside a `SaveManager`. It works on a twin, whose store is in memory."""

from __future__ import annotations

import ast
import hashlib
import inspect
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from longsave.data.flat import link
from longsave.data.plain import copy_plain
from longsave.errors import InvalidRequest, NotFound
from longsave.model.model import Model
from longsave.model.shape_reading import ShapeReader
from longsave.saves.manager import SaveManager
from longsave.saves.registry import MENU_KEY, Registration
from longsave.saves.results import LoadResult
from longsave.schema.schema import Schema, model_of
from longsave.stores import FolderStore, MemoryStore, ZipStore

Files = Mapping[str, bytes]
Save = dict[str, dict[str, Any]]
"""A save as its own steps see it: `{key: {"version": n, "data": ...}}`."""

MENU = MENU_KEY
_SLOT = "save"


class Part:
    """A provider, or the menu data, as it is today."""

    def __init__(self, entry: Registration) -> None:
        self.entry = entry
        self.schema: Schema[Any] = entry.schema
        self.model: Model = model_of(entry.schema)

    @cached_property
    def reader(self) -> ShapeReader:
        schema = self.schema
        return ShapeReader(self.model, schema.types, schema.converters, schema.naming == "pascal", _fingerprint)


class Game:
    def __init__(self, manager: SaveManager[Any]) -> None:
        if not isinstance(manager, SaveManager):
            raise InvalidRequest(f"expected the game's SaveManager, not {manager!r}.")
        self._manager, registry = manager, manager._registry
        registry.check()
        self.parts = {entry.key: Part(entry) for entry in [*registry.in_order(), *filter(None, [registry.menu])]}
        self.chain = manager._upgrader.chain
        self.limits = manager._reader.archive.limits
        self.seals = manager._writer._signer is not None
        self.needs_seals = manager._reader._verifier is not None

    def capture(self) -> Files:
        """A save of the live state. It has no seal, as a signer may be a server."""
        twin = self.twin()
        twin.save(_SLOT)
        stored = twin.store.read(_SLOT, max_bytes=self._manager._reader.archive.max_file_bytes)
        assert stored is not None
        return stored.files

    def files_at(self, path: Path) -> Files:
        """Read without a lock, as that would leave a file behind."""
        store = (FolderStore if path.is_dir() else ZipStore)(path.parent)
        stored = store._read(str(path.absolute()), self._manager._reader.archive.max_file_bytes, False)
        if stored is None or stored.problem is not None:
            raise (stored and stored.problem) or NotFound(f"{path} is not there.")
        return stored.files

    def validate(self, files: Files) -> LoadResult:
        twin = self.twin()
        twin.store.commit(_SLOT, files, expected=None, backups=0)
        result = twin.validate(_SLOT)
        named = f"slot {_SLOT!r}: "
        warnings = [warning.removeprefix(named) for warning in result.warnings]
        return LoadResult(result.status, result.message.removeprefix(named), result.error, warnings=warnings)

    def open(self, files: Files) -> tuple[int | None, Save]:
        """A save's version, and its plain data with that of the menu."""
        opened = self._manager._reader.archive.open(files)
        save: Save = {}
        for key, content in opened.contents.items():
            schema = self.parts[key].schema if key in self.parts else None
            save[key] = {"version": content.version, "data": content.document(self.limits, schema).plain()}
        manifest = opened.head.manifest
        if manifest.menu is not None:
            save[MENU] = {"version": manifest.menu.version, "data": link(copy_plain(manifest.menu.tree), self.limits)}
        return manifest.version or self._manager._upgrader._assumed, save

    def twin(self) -> SaveManager[str]:
        manager = self._manager
        archive, upgrader = manager._reader.archive, manager._upgrader
        written, *others = archive.formats
        twin: SaveManager[str] = SaveManager(
            MemoryStore(),
            serializer=written.serializer,
            transforms=written.transforms,
            also_read=[(each.serializer, each.transforms) for each in others],
            backups=0,
            version=self.chain.version,
            migrations=self.chain.steps.values(),
            assume_version=upgrader._assumed,
            file_name=manager._registry._file_name,
            missing_file=upgrader._missing_file,
            editable=archive.editable,
            limits=self.limits,
            on_warning=lambda _: None,
        )
        for key, part in self.parts.items():
            if key == MENU:
                twin.register_menu(part.schema, part.entry.provider.capture)
            else:
                twin.register(part.entry.provider)
        return twin


def _fingerprint(function: Any) -> str:
    """Of the source, without comments and layout. Blank if there is none."""
    if isinstance(function, type):
        function = vars(function).get("__init__")
    try:
        source = textwrap.dedent(inspect.getsource(function))
    except (OSError, TypeError, SyntaxError):
        return ""
    if getattr(function, "__name__", "") == "<lambda>":
        source = source[source.find("lambda") :]
    with suppress(SyntaxError):
        source = ast.unparse(ast.parse(source))
    # How `unparse` quotes and brackets varies between Pythons.
    bare = "".join(letter for letter in source if not letter.isspace() and letter not in "\"'()")
    return hashlib.sha256(bare.encode(errors="replace")).hexdigest()[:12]
