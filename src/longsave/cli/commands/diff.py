"""`longsave diff`."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import click

from longsave.cli.changes import VERSION, Part, compare_part, print_changes
from longsave.cli.chunks.worlds import World, counts_of, name_of_chunk, open_worlds
from longsave.cli.output import json_option, print_data, safe, say, warn
from longsave.cli.problems import about, explain
from longsave.cli.storage.access import Access, access_options
from longsave.cli.storage.lone import read_lone
from longsave.cli.storage.places import Place, Save, backup_option, locate, locate_save, one_save, reader_of
from longsave.cli.storage.slots import find
from longsave.cli.storage.view import MENU, chosen_key, provider_option
from longsave.data.collector import collector_paused
from longsave.data.differences import ABSENT, Change, differences
from longsave.data.document import Document
from longsave.data.flat import flatten, link
from longsave.data.links import split_links
from longsave.data.plain import copy_plain, escape
from longsave.errors import SaveError
from longsave.guard.text import count, in_natural_order
from longsave.stores.protocol import Copy

_ATTACHMENTS = "$attachments"


class _Trouble(click.ClickException):
    """A failure. Exit code 1 is taken: it means that the saves differ."""

    exit_code = 2


@dataclass(frozen=True)
class _Side:
    """`only` is the key that the path or the option chose."""

    name: str
    parts: dict[str, Part]
    only: str | None
    worlds: Mapping[str, World] = field(default_factory=dict)


@click.command(short_help="Compare two saves, or a save and its backup.")
@click.argument("old")
@click.argument("new", required=False)
@provider_option
@backup_option
@json_option
@access_options
def diff(old: str, new: str | None, provider: str | None, backup: int | None, as_json: bool, access: Access) -> None:
    """List the values that differ between two saves, whatever their formats.

    One save alone is compared with the save that it replaced, or with --backup N. Exits 0 if they are the same, 1 if
    they differ and 2 if one cannot be read.

    Data, chunks, versions, menu data and attachments are compared, but not ids or times. A shared record's changes are
    listed once, at the shortest path to it. Elsewhere it is shown as (link to PATH), or as {"$at": PATH} inside a value
    and in --json. Long values are shortened, except in --json.
    """
    if new is not None and backup is not None:
        raise click.UsageError("--backup compares one save with its own backup. Give one path, or leave it out.")
    try:
        with collector_paused():
            before, after = _sides(old, new, provider, backup, access)
            changes = [*_compare(before, after), *_compare_worlds(before, after, access)]
    except click.UsageError:
        raise
    except click.ClickException as error:
        raise _Trouble(error.message) from error
    except (SaveError, OSError) as error:
        raise _Trouble(explain(error)) from error
    if as_json:
        print_data({"old": safe(before.name), "new": safe(after.name), "changes": list(map(_report, changes))})
    elif changes:
        say((f"--- {before.name}", "bold"))
        say((f"+++ {after.name}", "bold"))
        print_changes(changes)
        say((f"{count(len(changes), 'difference')}.", "dim"))
    else:
        say(f"{before.name} and {after.name} hold the same data.")
    if changes:
        raise click.exceptions.Exit(1)


def _compare(before: _Side, after: _Side) -> Iterator[Change]:
    if before.only is None and after.only is None:
        for key in {**before.parts, **after.parts}:
            yield from compare_part(key, before.parts.get(key), after.parts.get(key))
        return
    key = before.only or after.only or ""
    for side in (before, after):
        if side.only is None and key not in side.parts:
            raise click.UsageError(f"say which provider of {side.name} to compare, with --provider.")
    yield from compare_part(key, *(side.parts[key if side.only is None else side.only] for side in (before, after)))


def _compare_worlds(before: _Side, after: _Side, access: Access) -> Iterator[Change]:
    """Only the chunks whose hashes differ are read."""
    only = before.only or after.only
    for provider in [key for key in before.worlds if key in after.worlds and only in (None, escape(key))]:
        worlds = before.worlds[provider], after.worlds[provider]
        old, new = ({entry.key: entry.id for entry in world.tree.entries()} for world in worlds)
        for key in sorted({key for key, _ in old.items() ^ new.items()}, key=in_natural_order):
            chunks = [
                each.chunk(key, ids[key]) if key in ids else None for each, ids in zip(worlds, (old, new), strict=True)
            ]
            name, (one, other) = name_of_chunk(provider, key), chunks
            if one is not None and other is not None and one[0] != other[0]:
                yield Change("changed", f"{name}.{VERSION}", one[0], other[0])
            was, now = (ABSENT if each is None else _comparable(each[1], access) for each in chunks)
            yield from differences(was, now, name)


def _sides(old: str, new: str | None, provider: str | None, backup: int | None, access: Access) -> list[_Side]:
    if new is not None:
        return [_side(locate(text), text, provider, access) for text in (old, new)]
    save = locate_save(old, "diff with one path", backup)
    earlier = _predecessor(save, access) if save.copy is None else save.copy
    return [_side(replace(save, copy=copy), old, provider, access) for copy in (earlier, None)]


def _predecessor(save: Save, access: Access) -> Copy:
    """The copy that this save replaced: a backup, or a kept save after a migration or an edit."""
    history, reader = save.history(), reader_of(save.store, access.lenient)
    with suppress(SaveError):
        if (head := reader.head(save.slot)) is not None:
            for other in history:
                with suppress(SaveError):
                    earlier = reader.head(save.slot, other.copy)
                    if earlier is not None and earlier.manifest.checksum == head.manifest.parent:
                        return other.copy
    if not history:
        raise _Trouble(f"{save} has no backup. Name a second save to compare it with.")
    return history[0].copy


def _side(place: Place, typed: str, provider: str | None, access: Access) -> _Side:
    if isinstance(place, Path):
        with about(typed):
            lone = read_lone(place, access)
            return _Side(typed, {"": (lone.version, _comparable(lone.document, access))}, "")
    found = find(one_save(place), access)
    with about(str(found.save)):
        opened = found.legible()
        only, manifest = chosen_key(found.save, provider, opened), opened.head.manifest
        parts: dict[str, Part] = {
            escape(key): (content.version, _comparable(content.document(access.limits), access))
            for key, content in opened.contents.items()
            if only in (None, escape(key))
        }
        worlds = open_worlds(found, access)
        for key, world in worlds.items():
            parts[escape(key)] = world.content.version, {"chunks": counts_of(world.content, access)["chunks"]}
        if manifest.menu is not None:
            parts[MENU] = manifest.menu.version, link(copy_plain(manifest.menu.tree), access.limits)
    if found.problem is not None:
        warn(f"{found.save}: {explain(found.problem)}")
    attachments = sorted(opened.head.attachments.items())
    parts[_ATTACHMENTS] = None, {name: f"sha256:{hashlib.sha256(raw).hexdigest()[:16]}" for name, raw in attachments}
    parts[VERSION] = None, manifest.version
    return _Side(str(found.save), parts, only, worlds)


def _comparable(document: Document, access: Access) -> Any:
    """Infinities are floats in a blob, and tagged objects in JSON. Link ids differ from save to save."""
    return link(flatten(split_links(document.plain())[0]), access.limits)


def _report(change: Change) -> dict[str, Any]:
    values = {name: flatten(v) for name, v in (("old", change.old), ("new", change.new)) if v is not ABSENT}
    return {"kind": change.kind, "path": safe(change.path), **values}
