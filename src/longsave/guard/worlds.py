"""What the guard does differently for a provider of chunks, whose schema is that of one chunk."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from longsave.archive.chunks.copying import Source
from longsave.archive.chunks.tree import TYPE_NAME, Description, Tree
from longsave.errors import SaveError
from longsave.formats.blob import read_blob
from longsave.guard.examples.making import Examples
from longsave.guard.examples.samples import Samples
from longsave.limits import Limits
from longsave.saves.chunks.mapping import ChunkProvider, world_of
from longsave.schema.schema import Schema, chain_of, parse
from longsave.shapes.diff import compare
from longsave.shapes.shape import Shape

FEW = 8
"""How many chunks of a world go into a golden save, or into the examples."""


def some_chunks(provider: ChunkProvider, *, all_loaded: bool = False) -> dict[Any, Any]:
    """Of the live world, which stays as it is. The chunks in memory come first, and are not copied."""
    world = world_of(provider.live)
    in_memory, stored = world.loaded | world.leaving, world.fork()
    keys = islice(world.keys(), FEW + len(in_memory) * all_loaded)
    return {key: chunk.value for key in keys if (chunk := in_memory.get(key) or stored.get(key)) is not None}


def generate_some(provider: ChunkProvider, keys: Shape) -> None:
    """For a world that is still empty. The keys are invented, so the game may refuse them."""
    for data in _example_keys(keys)[:FEW]:
        with suppress(Exception):
            provider.live[parse(data, provider.key_type)]


def stored_chunks(description: Description, version: int, source: Source, limits: Limits) -> list[Any]:
    """The plain data of a few that are at this version."""
    storage: Any = source  # A tree that is only read needs nothing more.
    tree = Tree(storage, description, limits)
    entries = islice((entry for entry in tree.entries() if entry.version == version), FEW)
    return [read_blob(tree.read(entry.key, entry.id), limits).document.plain() for entry in entries]


def earlier_versions(schema: Schema[Any]) -> list[int]:
    """Those that it can load. A chunk that nobody visits stays at its version, so today's saves may hold any."""
    chain, found = chain_of(schema), []
    for version in sorted({1, *chain.steps, *(step.to for step in chain.steps.values())} - {chain.version}):
        with suppress(SaveError):
            chain.route(version)
            found.append(version)
    return found


def key_changes(frozen: Shape, today: Shape, provider: ChunkProvider) -> Iterator[str]:
    """No migration reaches a key, and one that is spelled in a new way finds no chunk: even a new field is too much."""
    for strict in (False, True):
        yield from (f"{each.where} {each.text}" for each in compare(frozen, today, strict=strict) if each.certain)
    keys = provider.spec.keys
    for data in _example_keys(frozen) if frozen != today else ():
        with suppress(SaveError):  # An invented key may break a contract.
            if json.loads(text := keys.text_of(keys.key_of(json.dumps(data)))) != data:
                yield f"{json.dumps(data)} is now spelled {text}."


def _example_keys(shape: Shape) -> list[Any]:
    examples = Examples(Samples(shape, []), shape.root)
    return [examples.make(number).data for number in range(len(examples))]


def stand_in(name: str) -> Any:
    """What a `SaveMigration` sees of a world. `Description.world` gives the name back."""
    return Description(TYPE_NAME, name, bytes(16), bytes(32).hex(), {}).to_data()
