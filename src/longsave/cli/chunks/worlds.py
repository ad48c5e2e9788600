"""A save's worlds of chunks, without the game's classes."""

from __future__ import annotations

import ast
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import click

from longsave.archive.chunks.copying import Source
from longsave.archive.chunks.pins import Pin
from longsave.archive.chunks.survey import Damage, Survey, Surveyor
from longsave.archive.chunks.tree import Description, read_chunk
from longsave.archive.content import Content
from longsave.cli.storage.access import Access
from longsave.data.document import Document
from longsave.errors import Conflict, CorruptData, NotFound, SaveError
from longsave.guard.text import count, in_natural_order
from longsave.saves.chunks.trying import source_of
from longsave.stores.chunks.protocol import Address, Blob, ChunkStorage, Root, roots_in

if TYPE_CHECKING:
    from longsave.cli.storage.slots import Found

chunk_option = click.option("--chunk", metavar="KEY", help="Only the chunk with this key, such as 4,-2.")


@dataclass(frozen=True)
class World:
    """`store` tells where its blobs are. A pack is a place of its own, and has None."""

    content: Content
    tree: Surveyor
    store: str | None

    def survey(self, access: Access) -> Survey:
        if self.store is None:
            return self.tree.survey({})
        return self.tree.survey(access.surveyed.setdefault((self.store, self.tree.description.world), {}))

    def key_for(self, typed: str) -> str:
        """The stored key that the user means."""
        for key in spellings(typed):
            if self.tree.id_of(key) is not None:
                return key
        raise NotFound(f"{self.content.key!r} has no chunk {typed}. `longsave show -p {self.content.key}` lists them.")

    def chunk(self, key: str, id: bytes | None = None) -> tuple[int, Document]:
        """Its version and its data."""
        try:
            return read_chunk(self.tree.read(key, id or self.tree.id_of(key) or b""), self.tree.limits)
        except SaveError as error:
            raise error.within(name_of_chunk(self.content.key, key)) from None


class DamagedChunks(CorruptData):
    """The rest of the save loads. `damage` is by provider."""

    damage: Mapping[str, Sequence[Damage]]


def damaged_chunks(damage: Mapping[str, Sequence[Damage]]) -> DamagedChunks:
    error = DamagedChunks(
        "; ".join(f"{key!r} has damage in {in_words(each)}" for key, each in damage.items()) + ".",
        hint="`longsave restore` takes those from a backup, and keeps the rest of the save.",
    )
    error.damage = damage
    return error


def in_words(damage: Sequence[Damage]) -> str:
    keys = sorted((each.key for each in damage if each.key is not None), key=in_natural_order)
    parts = [f"{count(len(keys), 'chunk')}, {' '.join(keys)}"] if keys else []
    parts += [f"{count(len(damage) - len(keys), 'part')} of its index"] if len(keys) < len(damage) else []
    return ", and ".join(parts)


def name_of_chunk(provider: str, key: str) -> str:
    return provider + (key if key.startswith("[") else f"[{key}]")


def spellings(typed: str) -> list[str]:
    """A key may be typed as JSON, as Python prints it, or as a bare word."""
    keys: list[Any] = []
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            keys.append(json.dumps(parse(typed), separators=(",", ":"), sort_keys=True))
    return [*keys, json.dumps(typed)]


def description_of(content: Content, access: Access) -> Description | None:
    """None for an ordinary provider. The store keeps the root that the manifest names, so the two must agree."""
    description = Description.from_data(content.document(access.limits).plain())
    if (description and str(description.as_root())) != content.traits.chunks:
        raise CorruptData(
            f"{content.file_name} and the metadata name different worlds of chunks.", hint="Restore a backup."
        )
    return description


def counts_of(content: Content, access: Access) -> dict[str, Any]:
    description = description_of(content, access)
    versions = sorted(description.versions.items()) if description else []
    return {"chunks": sum(number for _, number in versions), "versions": {str(v): number for v, number in versions}}


def roots_of(found: Found) -> list[Root]:
    return roots_in(found.stored.files if found.stored else {}) if found.head is None else found.head.manifest.roots


@dataclass(frozen=True)
class _PastBadPages:
    """A blob on a damaged page of the database counts as missing, so that the others can still be read."""

    source: Source

    def read(self, world: str, addresses: Sequence[Address]) -> list[Blob | None]:
        try:
            return self.source.read(world, addresses)
        except CorruptData:
            return [None] if len(addresses) == 1 else [self.read(world, [each])[0] for each in addresses]


@contextmanager
def chunks_held(found: Found) -> Iterator[Source]:
    """Where its chunks are. They stay there meanwhile, though a running game may save again and again."""
    assert found.stored is not None
    save, storage = found.save, found.save.store.chunks
    source = source_of(found.stored.files, storage)
    pins = [Pin(storage, root) for root in roots_of(found) if storage is not None and source is storage]
    try:
        are_there = True
        with suppress(CorruptData):  # A damaged database may take no pin, and can still be read.
            are_there = all(pin.set() for pin in pins)
        if not are_there:
            now = save.store.read(save.slot, save.copy, max_bytes=sum(map(len, found.stored.files.values())))
            if now is None or now.token != found.stored.token:
                raise Conflict("the game saved while it was being read.", hint="Try again.")
        yield _PastBadPages(source)
    finally:
        if storage is not None and pins:
            with suppress(SaveError):  # They expire in the end.
                storage.unpin([pin.name for pin in pins])


@contextmanager
def worlds_in(found: Found, access: Access) -> Iterator[dict[str, World]]:
    """By provider."""
    contents = [content for content in found.legible().contents.values() if content.traits.chunks]
    if not contents:
        yield {}
        return
    store = None if found.is_packed else found.save.base
    with chunks_held(found) as source:
        worlds = {}
        for content in contents:
            description = description_of(content, access)
            assert description is not None
            # A tree that is only read needs nothing more of its storage than a source has.
            tree = Surveyor(cast(ChunkStorage, source), description, access.limits)
            worlds[content.key] = World(content, tree, store)
        yield worlds


def open_worlds(found: Found, access: Access) -> dict[str, World]:
    """Until the command ends."""
    return click.get_current_context().with_resource(worlds_in(found, access))


def one_world(worlds: Mapping[str, World], provider: str | None) -> World:
    if provider is None and len(worlds) == 1:
        (provider,) = worlds
    if provider is None or provider not in worlds:
        raise NotFound(f"say which world with -p. It has: {', '.join(worlds)}." if worlds else "it has no chunks.")
    return worlds[provider]
