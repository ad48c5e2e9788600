"""Turning a file that the game wrote before it used longsave into a save."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from longsave.archive.ancestry import Played
from longsave.codec.reading.post_load import Options
from longsave.data.collector import collector_paused
from longsave.data.document import Document
from longsave.data.links import split_links
from longsave.data.plain import LINKS, VALUE
from longsave.errors import Conflict, InvalidRequest, LeaseConflict, SaveError, SchemaMismatch, out_of_memory
from longsave.importing.changes import Changes
from longsave.importing.old_file import OldFile, Target
from longsave.importing.source import Source, read_source
from longsave.limits import MAX_VERSION, Budget
from longsave.saves.chunks.mapping import ChunkProvider, chunks_in
from longsave.saves.detached import SnapshotWrite
from longsave.saves.parts import Parts
from longsave.saves.results import SaveInfo
from longsave.saves.slots import listing
from longsave.saves.snapshot import Snapshot
from longsave.saves.state.registry import Registration
from longsave.saves.state.upgrading import Part
from longsave.schema.migration import Step
from longsave.schema.schema import Schema, as_schema, chain_of, dict_of, migrate
from longsave.types.base import brief

Versions = int | Mapping[str, int]


def import_file(
    parts: Parts, parse: Callable[[bytes, Budget], OldFile], source: Source, slot: str, key: Any, version: Versions
) -> SaveInfo:
    key = getattr(key, "key", key)
    numbers = version.values() if isinstance(version, Mapping) else [version]
    if not isinstance(key, str | None) or not all(type(each) is int and 1 <= each <= MAX_VERSION for each in numbers):
        raise InvalidRequest("key is a provider's key or None, and version a whole number from 1 up, or one by key.")
    parts.registry.check()
    if not parts.registry.in_order():
        raise InvalidRequest("there is no provider to import into. Call track or register first.")
    if listing.exists(parts.reader, slot, None):
        raise _taken(slot)
    try:
        budget = Budget(parts.config.limits)
        with collector_paused():
            raw = read_source(source, parts.config.limits)
            budget.spend(len(raw))
            states = _states(parts, parse(raw, budget), key, version, budget)
        snapshots = {slot: Snapshot(states)}
        write = SnapshotWrite(parts, snapshots, False, lenient=parts.config.is_lenient, played=_played(source))
    except MemoryError:
        raise out_of_memory() from None
    except SaveError as error:
        name = repr(os.fspath(source)) if isinstance(source, str | os.PathLike) else "the file"
        raise error.within(f"importing {name}") from error.__cause__
    try:
        return write.commit()[0]
    except Conflict as error:
        raise error if isinstance(error, LeaseConflict) else _taken(slot) from None


def _played(source: Any) -> Played:
    """The file's time in seconds, where saves count microseconds.

    That sorts old files among themselves, and before every save, since a download may have made the time today's.
    """
    with suppress(OSError, AttributeError, ValueError):
        return Played(int(os.stat(source if isinstance(source, str | os.PathLike) else source.fileno()).st_mtime))
    return Played(0)


def _taken(slot: str) -> Conflict:
    return Conflict(f"slot {slot!r} holds a save, which an import never replaces. Import into an empty slot.")


def _states(parts: Parts, file: OldFile, key: str | None, version: Versions, budget: Budget) -> dict[str, Any]:
    values = file.entries() if key is None else {key: file.root}
    if not values:
        raise SchemaMismatch(
            "it does not hold a dict with an entry for each provider.",
            hint="Give the key of the provider that it is for.",
        )
    chain = parts.config.chain
    oldest = parts.config.assume_version or min(chain.steps, default=chain.version)
    whole_save_steps = chain.route(oldest)
    if not whole_save_steps:
        _check_keys(parts, values)
    known = {*values, *(entry.key for entry in parts.registry.in_order())}
    if isinstance(version, Mapping) and (strays := [name for name in version if name not in known]):
        raise InvalidRequest(f"version has the key {brief(strays[0])}, which is not one of {brief(sorted(known))}.")
    schemas = {entry.key: _schema_in_file(entry) for entry in parts.registry.in_order()}
    stored = {}
    for name, value in values.items():
        number = version.get(name, 1) if isinstance(version, Mapping) else version
        data, links = file.plain(value, _target(schemas, name, number, [*whole_save_steps]))
        stored[name] = Part(number, Document(partial(dict, {LINKS: links, VALUE: data})), name)
    stored = parts.upgrader.whole_save_steps(oldest, stored)
    _check_keys(parts, stored)

    states = {}
    options = Options(budget=budget, warn=parts.config.warn, lenient=parts.config.is_lenient)
    entries = [entry for entry in parts.registry.in_order() if entry.key in stored]
    # The first to load a shared object decides what it is, and a migrated copy is best.
    entries.sort(
        key=lambda each: stored[each.key].version == each.schema.version and not stored[each.key].has_edited_links
    )
    for entry in entries:
        part = stored[entry.key]
        with entry.named_in_errors():
            data, links = split_links(part.document.plain())
            is_world = isinstance(entry.provider, ChunkProvider)
            data = (_migrate_chunks if is_world else migrate)(entry.schema, data, part.version)
            is_migrated = bool(whole_save_steps) or part.version < entry.schema.version
            states[entry.key] = file.load(schemas[entry.key], data, links, options, is_migrated)
    return states


def _schema_in_file(entry: Registration) -> Schema[Any]:
    """An old file has a world of chunks as one dict."""
    if isinstance(entry.provider, ChunkProvider):
        return dict_of(as_schema(entry.provider.key_type).type, entry.schema)
    return entry.schema


def _migrate_chunks(schema: Schema[Any], data: Any, version: int) -> Any:
    for holder, key in chunks_in(data) if chain_of(schema).route(version) else ():
        holder[key] = migrate(schema, holder[key], version)
    return data


def _check_keys(parts: Parts, entries: Mapping[str, Any]) -> None:
    if unknown := [key for key in entries if parts.registry.saved(key) is None]:
        keys = [entry.key for entry in parts.registry.in_order()]
        raise InvalidRequest(
            f"no provider has the key {brief(unknown[0])}. The keys are {brief(keys)}.",
            hint="Track it, or rename or remove it with a SaveMigration.",
        )


def _target(by_key: Mapping[str, Schema[Any]], key: str, version: int, steps: list[Step]) -> Target:
    """Where the whole save is migrated, data may end up in any provider, by way of schemas that are gone."""
    own, schemas = by_key.get(key), [schema for name, schema in by_key.items() if name != key]
    needed = [need for step in steps for need in getattr(step, "needs", {}).values() if isinstance(need, Schema)]
    for schema in [*needed, *([own] if own else []), *(schemas if steps else ())]:
        steps += [step for number, step in sorted(chain_of(schema).steps.items()) if number >= version]
    return Target(own, schemas, Changes(steps))
