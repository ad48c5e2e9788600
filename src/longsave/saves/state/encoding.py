"""From the game's state to a draft of a save, on the caller's thread."""

from __future__ import annotations

import copy
import secrets
from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from longsave.archive.content import Content, free_name, global_notes_of
from longsave.archive.format import Format
from longsave.archive.manifest import Menu
from longsave.codec.writing.together import Job, Written, write_together
from longsave.data.collector import collector_paused
from longsave.data.flat import flatten
from longsave.errors import ProviderFailed, SaveError, Warn, describe
from longsave.formats.dotnet import tree_for_dotnet
from longsave.limits import Budget, Limits
from longsave.saves.chunks.mapping import ChunkProvider, Chunks, world_of
from longsave.saves.chunks.world import World
from longsave.saves.slots.writing import Draft, WorldDraft
from longsave.saves.state.dotnet import check_classes, is_shared
from longsave.saves.state.registry import Registration, Registry
from longsave.saves.state.upgrading import Carried, Part
from longsave.schema.schema import model_of, rebuild
from longsave.stores.chunks.protocol import ChunkStorage, Upload
from longsave.types.context import Context

States = Mapping[Registration, Any]


class _Encoded(Struct, frozen=True):
    """A provider as it was last saved. `held` has its mutable objects by id, to notice if another comes to hold one."""

    revision: object
    content: Content
    held: dict[int, Any]


def write_states(
    states: States,
    carried: Carried,
    *,
    lenient: bool,
    context: Context | None = None,
    chunks: list[Written] | None = None,
) -> dict[Registration, Written]:
    """The chunks in memory are written with the others, and recorded in their worlds. `chunks` gets them too."""
    worlds = _worlds_in(states)
    ordinary = [entry for entry in states if entry not in worlds]
    jobs = [Job(model_of(entry.schema), states[entry], entry.named_in_errors, entry.label) for entry in ordinary]
    in_memory = [(world, chunk, job) for world in worlds.values() for chunk, job in world.jobs()]
    jobs += [job for _, _, job in in_memory]
    # Carried data has link ids of its own, which are not looked at.
    prefix = f"{secrets.token_hex(4)}-" if carried.has_links else ""
    written = write_together(jobs, context, lenient=lenient, pinned=carried.linked, link_prefix=prefix)
    for (world, chunk, job), each in zip(in_memory, written[len(ordinary) :], strict=True):
        world.note(chunk, job, each)
    if chunks is not None:
        chunks[:] = written[len(ordinary) :]
    return dict(zip(ordinary, written, strict=False))


def as_chunks(states: States) -> dict[Registration, Any]:
    """A snapshot may have an ordinary mapping in place of chunks."""
    return {
        entry: Chunks(entry.provider.world_in(state)) if isinstance(entry.provider, ChunkProvider) else state
        for entry, state in states.items()
    }


def _worlds_in(states: States) -> dict[Registration, World]:
    return {entry: world_of(state) for entry, state in states.items() if isinstance(entry.provider, ChunkProvider)}


def copy_states(states: States, carried: Carried, *, lenient: bool) -> tuple[dict[Registration, Any], Carried]:
    """What a save and a load would give, with the carried data linked to the copies."""
    copies = as_chunks(states)
    linked: dict[str, Any] = {}
    for entry, written in write_states(copies, carried, lenient=lenient).items():
        with entry.named_in_errors():
            copies[entry] = rebuild(entry.schema, written.document, linked)
    copies.update((entry, Chunks(world.fork())) for entry, world in _worlds_in(copies).items())
    return copies, replace(carried, linked={link: linked[link] for link in carried.linked if link in linked})


class Encoder:
    def __init__(self, registry: Registry, format: Format, limits: Limits, version: int) -> None:
        self._registry, self._format, self._limits, self._version = registry, format, limits, version
        self._unchanged: dict[Registration, _Encoded] = {}
        self._warned: set[tuple[str, Any]] = set()

    def forget_revisions(self) -> None:
        self._unchanged = {}

    def capture(self, carried: Carried, warn: Warn, *, lenient: bool) -> Draft:
        """A draft of the providers as they are now."""
        states: dict[Registration, Any] = {}
        revisions, reused = {}, {}
        for entry in self._registry.in_order():
            entry.call("before_save")
            revisions[entry], is_unchanged = self._revision(entry)
            if is_unchanged:
                reused[entry] = self._unchanged[entry]
            else:
                states[entry] = entry.call("capture")
        known = self._registry.menu
        menu = carried.menu if known is None else self.menu(known.call("capture"), warn, lenient=lenient)

        # For a provider that may be reused, every object must be known, and not only those with two references.
        is_remembered = {entry: len(revisions) > 1 and revisions[entry] is not None for entry in revisions}
        counts = all(model_of(entry.schema).counts_references and not is_remembered[entry] for entry in states)
        context = Context(counts_references=counts)
        with collector_paused():
            chunks: list[Written] = []
            written = write_states(states, carried, lenient=lenient, context=context, chunks=chunks)
            while sharing := _sharing_with([*written.values(), *chunks], reused):
                states |= {entry: entry.call("capture") for entry in sharing}
                reused = {entry: each for entry, each in reused.items() if entry not in sharing}
                written = write_states(states, carried, lenient=lenient, context=context, chunks=chunks)
            made = self.encode(written, warn, [each.content for each in reused.values()])
        self._unchanged = reused | {
            entry: _Encoded(revisions[entry], made[entry], each.held() if is_remembered[entry] else {})
            for entry, each in written.items()
            if revisions[entry] is not None and not each.links
        }
        contents = [
            reused[entry].content if entry in reused else made[entry]
            for entry in revisions
            if entry in reused or entry in made
        ]
        return self.draft(contents, states, carried.parts, menu)

    def _revision(self, entry: Registration) -> tuple[object, bool]:
        """A copy, as the provider may change the very object. Also whether it is that of the last save."""
        revision = entry.call("revision")
        if revision is None:
            return None, False
        try:
            is_unchanged = entry in self._unchanged and bool(self._unchanged[entry].revision == revision)
            return copy.deepcopy(revision), is_unchanged
        except Exception as error:
            raise ProviderFailed(
                f"{entry.label}: its revision() cannot be copied and compared ({describe(error)}). Return a counter."
            ) from error

    def encode(
        self, written: Mapping[Registration, Written], warn: Warn, beside: list[Content]
    ) -> dict[Registration, Content]:
        contents: dict[Registration, Content] = {}
        for entry, each in written.items():
            with entry.named_in_errors(), collector_paused():
                part = Part(entry.schema.version, each.document, entry.name)
                contents[entry] = self._content(entry.key, part, entry.schema, [*beside, *contents.values()])
                contents[entry].memory = each.memory
                if is_shared(entry.schema, self._format):
                    if b'"$type"' in contents[entry].raw:
                        check_classes(entry.schema, each.document.plain())
                    contents[entry] = contents[entry].shared(self._limits)
            self._warn_of_mismatches(entry, each, warn)
        return contents

    def menu(self, value: Any, warn: Warn, *, lenient: bool) -> Menu:
        known = self._registry.menu
        assert known is not None
        written = write_states({known: value}, Carried(), lenient=lenient)[known]
        self._warn_of_mismatches(known, written, warn)
        data = written.document.plain()
        menu = Menu(known.schema.version, flatten(data), written.traits.format, types=written.traits.types)
        if is_shared(known.schema, self._format):
            with known.named_in_errors():
                check_classes(known.schema, data)
                if (theirs := tree_for_dotnet(data, self._limits)) != menu.tree:
                    return replace(menu, format=2, for_dotnet=(theirs,))
        return menu

    def _warn_of_mismatches(self, entry: Registration, written: Written, warn: Warn) -> None:
        if fresh := {spot for spot in written.mismatches if (entry.key, spot) not in self._warned}:
            self._warned.update((entry.key, spot) for spot in fresh)
            for message in written.warnings(fresh):
                warn(f"{entry.label}: {message}")

    def draft(self, contents: list[Content], states: States, carried: Mapping[str, Part], menu: Menu | None) -> Draft:
        """The worlds among `states` go in too. So does `carried` data, unless its key has been taken over."""
        worlds = [self._world(e.key, e.schema.version, e.name, world) for e, world in _worlds_in(states).items()]
        for key, part in carried.items():
            present: list[Content | WorldDraft] = [*contents, *worlds]
            if all(each.key != key for each in present):
                name = free_name(part.name, [each.name for each in present])
                if part.world is not None:
                    worlds.append(self._world(key, part.version, name, part.world))
                    continue
                try:
                    contents.append(self._carried(key, replace(part, name=name), contents))
                except SaveError as error:
                    raise error.within(f"the carried data of {key!r}") from error.__cause__
        Budget(self._limits).spend(
            sum(content.size + content.memory for content in contents)
        )  # What is written must load.
        return Draft(format=self._format, contents=contents, version=self._version, menu=menu, worlds=worlds)

    def _world(self, key: str, version: int, name: str, world: World) -> WorldDraft:
        captured = (world.encrypted() if self._format.hides_content else world).save()

        def prepare(storage: ChunkStorage, before: list[Content]) -> tuple[Content, Upload]:
            document, upload = captured.prepare(storage)
            return self._content(key, Part(version, document, name), None, before), upload

        return WorldDraft(key, name, prepare, captured.committed)

    def _carried(self, key: str, part: Part, before: list[Content]) -> Content:
        if part.content is not None and part.content.format is self._format:
            content = part.content.renamed(key, part.name)
        elif part.content is not None and part.content.traits.for_dotnet and self._format.is_dotnets:
            content = part.content.repacked(self._format, part.content.traits).renamed(key, part.name)
        else:
            document = part.document if part.content is None else part.content.document(self._limits)
            content = self._content(key, replace(part, document=document), None, before)
        content.traits = replace(content.traits, is_carried=content.traits.has_links)
        return content

    def _content(self, key: str, part: Part, schema: Any, before: list[Content]) -> Content:
        notes = global_notes_of(before)
        return Content.encode(key, part.version, part.name, part.document, self._format, self._limits, schema, notes)


def _sharing_with(written: list[Written], reused: Mapping[Registration, _Encoded]) -> list[Registration]:
    held = [each.held().keys() for each in written] if reused else []
    return [entry for entry, last in reused.items() if not all(last.held.keys().isdisjoint(ids) for ids in held)]
