"""From a save's class-free content to today's objects. Nothing here touches a provider or a store."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from longsave.archive.archive import Head, Opened
from longsave.archive.chunks.pins import Pin
from longsave.archive.chunks.tree import Description
from longsave.archive.content import Content
from longsave.archive.manifest import Manifest, Menu
from longsave.codec.reading.post_load import Options
from longsave.data.collector import collector_paused
from longsave.data.document import Document, Traits
from longsave.data.flat import link
from longsave.data.links import fingerprint, split_links, with_links
from longsave.data.outline import Outline
from longsave.data.plain import NODES, copy_plain
from longsave.errors import (
    CorruptData,
    MigrationFailed,
    MissingProviderFile,
    RegistrationsInvalid,
    SaveError,
    SchemaMismatch,
    Warn,
)
from longsave.formats.serializer import NoData
from longsave.limits import MAX_VERSION, Budget, Limits
from longsave.saves.chunks.mapping import ChunkProvider
from longsave.saves.chunks.world import Setting, World
from longsave.saves.settings.repair import load_repairing
from longsave.saves.state.registry import Registration, Registry
from longsave.schema.actions import renames_in
from longsave.schema.migration import Chain, Step, check_version, run_step
from longsave.schema.running import Action, ReadyAction
from longsave.schema.schema import Schema, chain_of, changes_links, load_with, migrate, model_of
from longsave.stores.chunks.protocol import ChunkStorage, Root


class SaveMigration(Step):
    """A step of the whole save, which can rename, split and merge providers.

    Its actions see `{key: {"version": n, "data": ...}}`. `needs={"player": 3}` first brings that provider's
    data to that version. For a provider that is no longer registered, give its old `Schema` in place of a number.
    """

    def __init__(
        self,
        from_version: int,
        *actions: Action,
        to: int | None = None,
        needs: Mapping[str, int | Schema[Any]] | None = None,
    ) -> None:
        super().__init__(from_version, actions, to)
        if not isinstance(needs, Mapping | None):
            raise RegistrationsInvalid(f'needs is a dict such as {{"player": 3}}, not {needs!r}.')
        self._needs = dict(needs or {})
        for key, need in self._needs.items():
            if not isinstance(need, Schema):
                check_version(need, f"what a SaveMigration needs of {key!r}")

    @property
    def needs(self) -> Mapping[str, int | Schema[Any]]:
        """The versions that providers are brought to before the actions run."""
        return dict(self._needs)


class Part(Struct, frozen=True, eq=False):
    """One provider's data at some version. `name` is that of the file which it came from.

    `source` is the provider that it was captured from, if that was unregistered since the load. `content` is the file,
    if it has not been parsed. `size` is the length of one that has. `world` stands in for the data of chunks that were
    unregistered. `has_edited_links` says that a whole-save step changed its copy of an object that others hold too.
    """

    version: int
    document: Document
    name: str
    source: object = None
    content: Content | None = None
    size: int = 0
    world: World | None = None
    has_edited_links: bool = False

    @property
    def traits(self) -> Traits:
        return self.document.traits or Traits()


class Carried(Struct, frozen=True):
    """What a save has that nothing registered takes, and that goes into the next save as it is.

    `linked` has the live objects that this data may hold too, by link id. `pins` keep its chunks.
    """

    parts: Mapping[str, Part] = {}
    menu: Menu | None = None
    linked: Mapping[str, Any] = {}
    pins: Sequence[Pin] = ()

    @property
    def has_links(self) -> bool:
        return any(part.traits.has_links for part in self.parts.values())


class Upgraded(Struct, frozen=True):
    """`menu` holds one value, or none. `repairs` has a file and a sentence for each setting that was not used."""

    states: dict[str, Any]
    menu: list[Any]
    carried: Carried
    migrated: dict[str, tuple[int, int]]
    dropped_fields: bool
    ran_migrate_hooks: bool
    repairs: list[tuple[str, str]]


class Upgrader:
    def __init__(
        self,
        registry: Registry,
        limits: Limits,
        chain: Chain[SaveMigration],
        assume_version: int | None,
        missing_file: Literal["error", "skip"],
        *,
        is_lenient: bool = False,
        is_editable: bool = False,
        worlds: Setting | None = None,
    ) -> None:
        self._worlds = worlds or Setting(None, limits, False, is_lenient, lambda _: None)
        self._is_lenient, self._is_editable = is_lenient, is_editable
        self._registry, self._limits, self._missing_file, self.chain = registry, limits, missing_file, chain
        self.assumed_version = 1 if chain.version == 1 else assume_version

    def is_unrelated(self, manifest: Manifest) -> bool:
        """Whether it has data for none of the providers, and no migration of the whole save could give it any."""
        keys, version = {each.key for each in manifest.entries or ()}, manifest.version or self.assumed_version or 0
        for start, step in sorted(self.chain.steps.items()):
            for action in step.actions if start >= version else ():
                if not isinstance(action, ReadyAction) or action.verb in ("move", "add_default", "set_value"):
                    return False
                keys |= {new for old, new in renames_in([action]) if old in keys}
        return bool(keys and self._registry.in_order()) and not any(map(self._registry.saved, keys))

    def is_older(self, manifest: Manifest) -> bool:
        """Whether a load would migrate any of it. Raises `VersionTooNew` if any of it is from a later game."""
        version = manifest.version or self.assumed_version or 0
        chains: list[tuple[str, Chain[Any], int]] = [("the whole save", self.chain, version)]
        # Under an older whole-save version, a key may be another provider's than it is today.
        for entry in manifest.entries or () if version == self.chain.version else ():
            if (known := self._registry.saved(entry.key)) is not None:
                chains.append((known.label, chain_of(known.schema), entry.version))
        if manifest.menu is not None and (menu := self._registry.menu) is not None:
            chains.append((menu.label, chain_of(menu.schema), manifest.menu.version))
        for label, chain, stored in chains:
            try:
                chain.check_not_newer(stored)
            except SaveError as error:
                raise error.within(label) from None
        return any(stored < chain.version for _, chain, stored in chains)

    def parse(self, opened: Opened) -> dict[str, Part]:
        self.is_older(opened.head.manifest)
        parts, budget = {}, Budget(self._limits)
        with collector_paused():
            for key, content in opened.contents.items():
                known = self._registry.saved(key)
                if content.traits.chunks and self._worlds.storage is not None:
                    self._check_root(content, self._worlds.storage)
                if known is None and opened.head.manifest.has_checksums and not self._is_editable:
                    unread = Document(partial(self._plain, content, budget), traits=content.traits)
                    parts[key] = Part(content.version, unread, content.name, content=content)
                    continue
                try:
                    document = content.document(self._limits, known and known.schema, partial(_outline, known, content))
                except NoData as error:
                    if known is not None and content.version < known.schema.version:
                        raise MigrationFailed(f"{known.label} cannot be migrated. {error}") from None
                    raise
                budget.spend(document.size)
                parts[key] = Part(content.version, document, content.name, size=content.size)
        return parts

    def _check_root(self, content: Content, storage: ChunkStorage) -> None:
        """Without its root a whole world is lost, so that counts as damage to the save."""
        root = Root.parse(content.traits.chunks or "")
        (blob,) = storage.read(root.world, [(b"", root.id)])
        if blob is None or not blob.is_whole:
            raise CorruptData(f"the index of the chunks of {content.key!r} is damaged, or is not in this store.")

    def _plain(self, content: Content, budget: Budget) -> Any:
        document = content.document(self._limits)
        budget.spend(document.size)
        return document.plain()

    def build(self, head: Head, parts: dict[str, Part], warn: Warn, pins: Mapping[str, Pin] = {}) -> Upgraded:
        """`pins` are on the save's worlds, by their roots."""
        stored = {key: part.version for key, part in parts.items()}
        states, migrated = {}, {}
        dropped: list[str] = []
        repairs: list[tuple[str, str]] = []
        hooked: set[bool] = set()
        options = Options(
            budget=Budget(self._limits),
            warn=warn,
            on_migrate=partial(hooked.add, True),
            lenient=self._is_lenient,
            was_migrated=(head.manifest.version or self.assumed_version) != self.chain.version,
        )
        options.budget.spend(sum(part.size for part in parts.values()))
        with collector_paused():
            parts = self.whole_save_steps(head.manifest.version or self.assumed_version, parts)
            for entry in in_building_order(self._registry.in_order(), parts):
                if (part := parts.pop(entry.key, None)) is not None:
                    notices: list[str] = []
                    with entry.named_in_errors():
                        own = replace(options, warn=notices.append)
                        if isinstance(entry.provider, ChunkProvider) or part.traits.chunks:
                            states[entry.key] = self._chunks(entry, part, pins)
                        elif self._is_editable and self._is_lenient:
                            states[entry.key], sentences = load_repairing(entry, part.document, part.version, own)
                            repairs += [(part.name + head.format.extension, each) for each in sentences]
                        else:
                            states[entry.key] = load_with(entry.schema, part.document, part.version, own)
                    dropped += [f"{entry.label}: {notice}" for notice in notices]
                    if (first := min(stored.get(entry.key, part.version), part.version)) < entry.schema.version:
                        migrated[entry.key] = (first, entry.schema.version)
                elif head.is_legacy and self._missing_file == "error":
                    raise MissingProviderFile(
                        f"there is no file for {entry.label}, and no manifest to say whether there ever was. "
                        'To load without it, use SaveManager(missing_file="skip").'
                    )
            menu = self.menu(head.manifest.menu, dropped.append, options.on_migrate)
        for notice in dropped:
            warn(notice)
        held = [pins[root] for part in parts.values() if (root := part.traits.chunks or "") in pins]
        carried = Carried(parts, head.manifest.menu, pins=held)
        carried = replace(carried, linked=options.linked) if carried.has_links else carried
        return Upgraded(states, menu, carried, migrated, bool(dropped), bool(hooked), repairs)

    def _chunks(self, entry: Registration, part: Part, pins: Mapping[str, Pin]) -> Any:
        if not isinstance(entry.provider, ChunkProvider):
            raise SchemaMismatch("it was saved as chunks.", hint="Register it with track_chunks.")
        chain_of(entry.schema).check_not_newer(part.version)
        return entry.provider.opened(part.document, part.version, self._worlds, pins)

    def menu(self, stored: Menu | None, warn: Warn, on_migrate: Callable[[], object] = lambda: None) -> list[Any]:
        known = self._registry.menu
        if stored is None or known is None:
            return []
        with known.named_in_errors():
            traits = Traits(stored.format, has_mismatches=stored.format > 1, types=stored.types)
            document = Document.of_plain(link(copy_plain(stored.tree), self._limits), traits)
            options = Options(budget=Budget(self._limits), warn=warn, on_migrate=on_migrate, lenient=self._is_lenient)
            return [load_with(known.schema, document, stored.version, options)]

    def whole_save_steps(self, version: int | None, parts: dict[str, Part]) -> dict[str, Part]:
        if version is None:
            raise MigrationFailed(
                "it has no whole-save version, as when a .NET game wrote it last, and this game is at version "
                f"{self.chain.version}. Say which it is with SaveManager(assume_version=...)."
            )
        try:
            steps = self.chain.route(version)
            if not steps:
                return dict(parts)
            save: dict[str, Any] = {}
            links: dict[str, list[Any]] = {}
            copies = []
            for key, part in sorted(parts.items(), key=lambda item: not item[1].traits.is_carried):
                data, own = split_links(part.document.plain())
                save[key] = {"version": part.version, "data": data}
                for name, node in own.items():
                    links.setdefault(name, []).append(node)
                copies.append((list(own.values()), fingerprint(list(own.values()))))
            save = {key: save[key] for key in parts}
            # A step may give a provider's entry, or just its data, another key.
            held = [(node, parts[key]) for key, each in save.items() for node in (each, each["data"])]
            origins = {id(node): part for node, part in held if type(node) in NODES}
            for step in steps:
                self._meet_needs(step, save, links)
                save = _checked(step, run_step(step, save))
        except SaveError as error:
            raise error.within("the whole save") from error.__cause__
        # Data may have moved between providers, so each may now have what any had.
        format = max((part.traits.format for part in parts.values()), default=1)
        has_mismatches = any(part.traits.has_mismatches for part in parts.values())
        untouched = {id(node) for own, before in copies if fingerprint(own) == before for node in own}
        moved = {}
        for key, each in save.items():
            data, old = with_links(each["data"], links), parts.get(key)
            traits, world = Traits() if old is None else old.traits, Description.from_data(data)
            traits = replace(traits, format=format, has_mismatches=has_mismatches, has_links=data is not each["data"])
            origin = origins.get(id(each["data"]), origins.get(id(each), old))
            traits = replace(traits, chunks=world and str(world.as_root()), types=origin and origin.traits.types)
            is_edited = not untouched.issuperset(map(id, split_links(data)[1].values()))
            name = key if old is None else old.name
            moved[key] = Part(each["version"], Document.of_plain(data, traits), name, has_edited_links=is_edited)
        return moved

    def _meet_needs(self, step: SaveMigration, save: dict[str, Any], links: dict[str, list[Any]]) -> None:
        for key, need in step.needs.items():
            target = need.version if isinstance(need, Schema) else need
            if key not in save or save[key]["version"] == target or Description.from_data(save[key]["data"]):
                continue  # Chunks are migrated one by one, as they are visited.
            known = self._registry.saved(key)
            schema = need if isinstance(need, Schema) else None if known is None else known.schema
            stored = save[key]["version"]
            if schema is None or stored > target:
                gone = "For a provider that is gone, give its old Schema in needs."
                raise MigrationFailed(
                    f"{step!r} needs {key!r} at version {target}, and nothing leads there from version {stored}. "
                    + (gone if stored < target else "Ask for the last version that it had before this step.")
                )
            try:
                # A copy, as an earlier step may have given the same data to two providers.
                data, copies = split_links(copy_plain(with_links(save[key]["data"], links)))
                for name, node in copies.items():
                    links[name].append(node)
                save[key].update(version=target, data=migrate(schema, data, stored, target))
            except SaveError as error:
                raise error.within(f"provider {key!r}") from error.__cause__


def in_building_order(entries: list[Registration], parts: Mapping[str, Part]) -> list[Registration]:
    """The first to load a shared object decides what it is. A migrated copy is best, and a carried one worst."""
    linked = {entry: part for entry in entries if (part := parts.get(entry.key)) and part.traits.has_links}
    older = [entry for entry, part in linked.items() if part.version != entry.schema.version]
    if len(older) > 1:
        older = [each for each in older if changes_links(each.schema, linked[each].document, linked[each].version)]

    def rank(entry: Registration) -> tuple[bool, bool]:
        if (part := linked.get(entry)) is None:
            return False, False
        return part.traits.is_carried, not (part.has_edited_links or entry in older)

    return sorted(entries, key=rank)


def _outline(known: Registration | None, content: Content) -> Outline:
    return (
        None
        if known is None or known.schema.version != content.version or content.traits.chunks
        else model_of(known.schema).outline
    )


def _checked(step: SaveMigration, save: Any) -> dict[str, Any]:
    def is_part(key: Any, part: Any) -> bool:
        is_shaped = isinstance(key, str) and isinstance(part, dict) and part.keys() == {"version", "data"}
        return is_shaped and type(part["version"]) is int and 1 <= part["version"] <= MAX_VERSION

    if not isinstance(save, dict) or not all(is_part(key, part) for key, part in save.items()):
        raise MigrationFailed(f'{step!r} must leave the save as {{key: {{"version": n, "data": ...}}}}.')
    return save
