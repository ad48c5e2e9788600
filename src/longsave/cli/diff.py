"""`longsave diff`."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from rich.text import Text

from longsave.cli.differences import ABSENT, AT, Change, differences, step_text
from longsave.cli.keys import Access, access_options
from longsave.cli.lone import read_lone
from longsave.cli.output import Piece, count, json_option, json_text, print_data, print_lines, safe, say, styled, warn
from longsave.cli.places import Place, Save, backup_option, locate, locate_save, one_save
from longsave.cli.problems import Trouble, about, explain
from longsave.cli.slots import find, reader_of
from longsave.cli.view import MENU, chosen_key, provider_option
from longsave.data.collector import collector_paused
from longsave.data.flat import flatten, link
from longsave.data.plain import copy_plain, escape
from longsave.errors import SaveError
from longsave.stores.protocol import Copy

Part = tuple[int | None, Any]
"""A version, and plain data."""

_LONGEST_VALUE = 120
_VERSION, _ATTACHMENTS = "$version", "$attachments"
_SIGNS = {"added": ("+", "green"), "removed": ("-", "red"), "changed": ("~", "yellow"), "reordered": ("~", "yellow")}


@dataclass(frozen=True)
class _Side:
    """`only` is the key that the path or the option chose."""

    name: str
    parts: dict[str, Part]
    only: str | None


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
    """
    if new is not None and backup is not None:
        raise click.UsageError("--backup compares one save with its own backup. Give one path, or leave it out.")
    try:
        with collector_paused():
            before, after = _sides(old, new, provider, backup, access)
            changes = list(_compare(before, after))
    except click.UsageError:
        raise
    except click.ClickException as error:
        raise Trouble(error.message) from error
    except (SaveError, OSError) as error:
        raise Trouble(explain(error)) from error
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


def print_changes(changes: Sequence[Change]) -> None:
    print_lines(map(_line, changes))


def compare_part(key: str, before: Part | None, after: Part | None) -> Iterator[Change]:
    name = step_text(key).removeprefix(".") if key else ""
    if before is not None and after is not None and before[0] != after[0]:
        yield Change("changed", f"{name}.{_VERSION}".removeprefix("."), before[0], after[0])
    yield from differences(ABSENT if before is None else before[1], ABSENT if after is None else after[1], name)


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


def _sides(old: str, new: str | None, provider: str | None, backup: int | None, access: Access) -> list[_Side]:
    if new is not None:
        return [_side(locate(text), text, provider, access) for text in (old, new)]
    save = locate_save(old, "diff with one path")
    if save.copy is not None:
        pair = [save, Save(save.store, save.base, save.slot, None, save.file)]
    else:
        pair = [Save(save.store, save.base, save.slot, backup or _predecessor(save, access), save.file), save]
    return [_side(each, old, provider, access) for each in pair]


def _predecessor(save: Save, access: Access) -> Copy:
    """The copy that this save replaced: a backup, or a kept save after a migration or an edit."""
    history, reader = save.history(), reader_of(save, access.lenient)
    with suppress(SaveError):
        head = reader.head(save.slot)
        for other in history if head is not None else ():
            with suppress(SaveError):
                earlier = reader.head(save.slot, other.copy)
                if head and earlier and earlier.manifest.checksum == head.manifest.parent:
                    return other.copy
    if not history:
        raise Trouble(f"{save} has no backup. Name a second save to compare it with.")
    return history[0].copy


def _side(place: Place, typed: str, provider: str | None, access: Access) -> _Side:
    if isinstance(place, Path):
        with about(typed):
            lone = read_lone(place, access)
            return _Side(typed, {"": (lone.version, _normal(lone.document.plain()))}, "")
    found = find(one_save(place), access)
    with about(str(found.save)):
        opened = found.legible()
        only, manifest = chosen_key(found.save, provider, opened), opened.head.manifest
        parts: dict[str, Part] = {
            escape(key): (content.version, _normal(content.document(access.limits).plain()))
            for key, content in opened.contents.items()
            if only in (None, key)
        }
        if manifest.menu is not None:
            parts[MENU] = manifest.menu.version, link(copy_plain(manifest.menu.tree))
    if found.problem is not None:
        warn(f"{found.save}: {explain(found.problem)}")
    attachments = sorted(opened.head.attachments.items())
    parts[_ATTACHMENTS] = None, {name: f"sha256:{hashlib.sha256(raw).hexdigest()[:16]}" for name, raw in attachments}
    parts[_VERSION] = None, manifest.version
    return _Side(str(found.save), parts, only and escape(only))


def _normal(data: Any) -> Any:
    """Infinities are floats in a blob, and tagged objects in JSON."""
    return link(flatten(data))


def _report(change: Change) -> dict[str, Any]:
    values = {name: flatten(v) for name, v in (("old", change.old), ("new", change.new)) if v is not ABSENT}
    return {"kind": change.kind, "path": safe(change.path), **values}


def _line(change: Change) -> Text:
    start: list[Piece] = [_SIGNS[change.kind], " ", (change.path or "(root)", "bold"), ": "]
    if change.kind == "reordered":
        return styled(*start, "the keys are in another order")
    old = [] if change.old is ABSENT else [(_brief(change.old), "red")]
    new = [] if change.new is ABSENT else [(_brief(change.new), "green")]
    return styled(*start, *old, " -> " if old and new else "", *new)


def _brief(value: Any) -> str:
    if type(value) is dict and value.keys() == {AT}:
        return f"(link to {value[AT] or 'the root'})"
    text = json_text(flatten(value), indent=0)
    # Both ends, as two long values may differ in either.
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 25]} ... {text[-20:]}"
