"""`longsave inspect`."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from rich.filesize import decimal

from longsave.archive.ancestry import Lineage
from longsave.cli.chunks.worlds import counts_of
from longsave.cli.output import Piece, age, json_option, json_text, print_json, print_table, progress, say, when
from longsave.cli.problems import about, explain
from longsave.cli.storage.access import Access, access_options
from longsave.cli.storage.health import cautions, examine, verdict
from longsave.cli.storage.lone import read_lone
from longsave.cli.storage.places import Root, Save, backup_option, locate, reader_of
from longsave.cli.storage.slots import Found
from longsave.errors import NotFound, SaveError
from longsave.guard.text import count
from longsave.saves.slots.history import is_tombstone
from longsave.stores.names import is_metadata
from longsave.stores.protocol import Copy, Leftover

_MOST_PROVIDERS = 4
_LONGEST_MENU = 200
_ID_SHOWN = 8


@click.command(short_help="List a store's slots, or describe one save.")
@click.argument("path")
@backup_option
@json_option
@access_options
def inspect(path: str, backup: int | None, as_json: bool, access: Access) -> None:
    """List a store's slots with their ages, sizes, versions, backups and health, or describe one save.

    It reads each save whole, and exits 0 even if one is damaged. For an exit code, use verify. A slot whose files are
    gone is listed as damaged, unless the game deleted it. Chunks are counted by version, and are not part of the size.
    """
    place = locate(path, backup)
    if isinstance(place, Root):
        _store(place, access, as_json)
    elif isinstance(place, Save):
        _save(place, access, as_json)
    else:
        _lone(place, path, access, as_json)


def _store(root: Root, access: Access, as_json: bool) -> None:
    reports, rows, faults = [], [], 0
    with progress(root.saves(access.strict), "Reading") as saves:
        for save in saves:
            found, history = examine(save, access), [each.copy for each in save.history()]
            backups, kept = (sum(isinstance(copy, kind) for copy in history) for kind in (int, str))
            faults += found.problem is not None
            reports.append({**_report(found, access), "backups": backups, "kept": kept})
            saved, size, health = _age_size_health(found)
            facts = [_format(found), _versions(found), str(backups), str(kept)]
            rows.append([save.slot, _playthrough(found), saved, size, *facts, health])
    if as_json:
        print_json({"path": str(root), "slots": reports})
    elif not rows:
        say(f"There are no saves in {root}.")
    else:
        headings = ["Slot", "Playthrough", "Saved", "Size", "Format", "Versions", "Backups", "Kept", "Health"]
        print_table(headings, rows, right=["Size", "Backups", "Kept"], elastic="Versions")
        say()
        total = decimal(sum(report["size"] for report in reports))
        advice = f" For what is wrong with {faults:,}, run `longsave verify`." if faults else ""
        say((f"{count(len(rows), 'slot')}, {total}.{advice}", "dim"))


def _save(save: Save, access: Access, as_json: bool) -> None:
    found = examine(save.at(save.copy), access)
    others = save.history() if save.copy is None else []
    if isinstance(found.problem, NotFound) and not others:
        with about(str(save)):
            raise found.problem
    deleted = _deleted(save, access)
    is_deleted = isinstance(found.problem, NotFound) and bool(deleted)
    history = ((each := examine(other, access), _relation(each, found, deleted)) for other in others)
    if as_json:
        reports = [{**_report(each, access), "relation": relation} for each, relation in history]
        print_json({**_report(found, access), "deleted": is_deleted, "files": _sizes(found), "history": reports})
        return
    say((str(save), "bold"))
    facts = [("Health", "deleted by the game")] if is_deleted else _facts(found, access)
    print_table(["", ""], [[(label, "dim"), value] for label, value in facts])
    if sizes := _sizes(found):
        entries = {} if found.head is None else {each.file_name: each for each in found.head.manifest.entries or ()}
        rows: list[list[Piece]] = []
        for name in {**entries, **sizes}:
            size: Piece = decimal(sizes[name]) if name in sizes else ("missing", "bold red")
            entry = entries.get(name)
            rows.append([name, size, *([entry.key, str(entry.version)] if entry else ["", ""])])
        say()
        print_table(["File", "Size", "Provider", "Version"], rows, right=["Size", "Version"])
    if others:
        say()
        rows = [
            [_kind(each.save.copy), _playthrough(each), relation or "", *_age_size_health(each), str(each.save)]
            for each, relation in history
        ]
        print_table(["Copy", "Playthrough", "Relation", "Saved", "Size", "Health", "Path"], rows, right=["Size"])


def _deleted(save: Save, access: Access) -> list[Lineage]:
    """What the slot's tombstones say of the saves that the game deleted."""
    history = reader_of(save.store, access.strict).history
    tombstones = history.entries(save.slot, list(filter(is_tombstone, save.store.history(save.slot))))
    return [each.lineage for each in tombstones if each.lineage is not None]


def _relation(copy: Found, current: Found, deleted: list[Lineage]) -> str | None:
    """How a copy stands to the slot's save. None if either cannot be read."""
    ours, theirs = (None if each.head is None else each.head.manifest.lineage for each in (copy, current))
    if ours is not None and theirs is not None and theirs.descends_from(ours):
        return "same" if ours.descends_from(theirs) else "earlier"
    if ours is not None and any(each.descends_from(ours) for each in deleted):
        return "deleted"
    if ours is None or theirs is None:
        return None
    if ours.playthrough != theirs.playthrough:
        return "other playthrough"
    if ours.descends_from(theirs):
        return "further"
    return "other branch" if ours.is_recorded and theirs.is_recorded else "unknown"


def _playthrough(found: Found) -> str:
    return "" if found.head is None else found.head.manifest.lineage.playthrough[:_ID_SHOWN]


def _lone(path: Path, typed: str, access: Access, as_json: bool) -> None:
    with about(typed):
        lone = read_lone(path, access)
    format, suspended = lone.format.extension[1:], lone.is_suspended
    if as_json:
        facts = {"format": format, "size": len(lone.raw), "version": lone.version, "suspended": suspended}
        print_json({"path": typed, "status": "ok", **facts})
        return
    say((typed, "bold"))
    values: dict[str, Piece] = {
        "Health": verdict(None),
        "Format": format + (", with the shape that durable.suspend stores" if suspended else ""),
        "Size": decimal(len(lone.raw)),
        "Version": str(lone.version),
    }
    print_table(["", ""], [[(label, "dim"), value] for label, value in values.items()])


def _facts(found: Found, access: Access) -> Iterable[tuple[str, Piece]]:
    yield "Health", verdict(found.problem)
    for note in [*([explain(found.problem)] if found.problem else []), *cautions(found)]:
        yield "", note
    if format := _format(found):
        yield "Format", format
    if found.head is not None:
        manifest = found.head.manifest
        yield "Saved", when(manifest.written_at)
        yield "Started", when(manifest.created_at)
        yield "Playthrough", manifest.lineage.playthrough
        if manifest.lineage.is_recorded:
            yield "Saves", f"{manifest.lineage.saves:,} in this playthrough"
        if manifest.has_checksums:
            yield "Generation", str(manifest.generation)
        yield "Version", "none" if manifest.version is None else str(manifest.version)
        for key, counts in _worlds(found, access).items():
            versions = ", ".join(f"{number:,} at v{version}" for version, number in counts["versions"].items())
            yield "Chunks", f"{key} has {counts['chunks']:,}" + (f": {versions}" if versions else "")
        if (seal := manifest.seal) is not None:
            yield "Seal", f"for {seal.subject}, sequence {seal.sequence} (`longsave verify` can check it)"
        if (menu := manifest.menu) is not None:
            text = json_text(menu.tree, indent=0)
            yield f"Menu (v{menu.version})", text if len(text) <= _LONGEST_MENU else f"{text[:_LONGEST_MENU]}..."


def _worlds(found: Found, access: Access) -> dict[str, Any]:
    with suppress(SaveError):  # Its health says why.
        return {key: counts_of(each, access) for key, each in found.legible().contents.items() if each.traits.chunks}
    return {}


def _report(found: Found, access: Access) -> dict[str, Any]:
    save, problem, manifest = found.save, found.problem, None if found.head is None else found.head.manifest
    seal = manifest and manifest.seal
    return {
        "path": str(save),
        "slot": save.slot,
        "copy": _kind(save.copy),
        "status": "ok" if problem is None else problem.status.value,
        "message": "" if problem is None else explain(problem),
        "warnings": cautions(found),
        "format": _format(found) or None,
        "size": sum(_sizes(found).values()),
        "save_id": manifest and manifest.lineage.playthrough,
        "saves": manifest.lineage.saves if manifest and manifest.lineage.is_recorded else None,
        "created_at": manifest and manifest.created_at.isoformat(),
        "written_at": manifest and manifest.written_at.isoformat(),
        "generation": manifest and manifest.generation,
        "version": manifest and manifest.version,
        "providers": manifest and {entry.key: entry.version for entry in manifest.entries or ()},
        "worlds": _worlds(found, access),
        "menu_version": manifest and manifest.menu and manifest.menu.version,
        "seal": seal and {"subject": seal.subject, "sequence": seal.sequence},
    }


def _age_size_health(found: Found) -> list[Piece]:
    saved = "" if found.head is None else age(found.head.manifest.written_at)
    return [saved, decimal(sum(sizes.values())) if (sizes := _sizes(found)) else "", verdict(found.problem)]


def _sizes(found: Found) -> dict[str, int]:
    return {} if found.stored is None else {name: len(raw) for name, raw in sorted(found.stored.files.items())}


def _format(found: Found) -> str:
    name = next(filter(is_metadata, _sizes(found)), "") if found.head is None else found.head.format.metadata_name
    return name.partition(".")[2]


def _versions(found: Found) -> str:
    if found.head is None:
        return ""
    manifest = found.head.manifest
    parts = [f"{entry.key} v{entry.version}" for entry in manifest.entries or ()]
    if len(parts) > _MOST_PROVIDERS:
        parts[_MOST_PROVIDERS - 1 :] = [f"{len(parts) - _MOST_PROVIDERS + 1} more"]
    return ("" if manifest.version in (None, 1) else f"v{manifest.version}: ") + ", ".join(parts)


def _kind(copy: Copy) -> str:
    if isinstance(copy, Leftover):
        return "leftover"
    if isinstance(copy, str):
        return f"kept ({copy.partition('-')[2]})"
    return "current" if copy is None else f"backup {copy}"
