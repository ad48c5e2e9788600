"""`longsave sync`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, get_args

import click

from longsave.cli.app import game_output_aside, load_app
from longsave.cli.borrowed import on_store
from longsave.cli.output import json_option, print_json, say, when
from longsave.cli.problems import explain
from longsave.cli.storage.places import Root, database_at, is_url, resolve
from longsave.saves.manager import SaveManager
from longsave.saves.results import SlotOverview
from longsave.saves.sync.results import Choice, SyncResult
from longsave.stores import FolderStore, Store, ZipStore
from longsave.stores.names import DATABASE_FILE


@click.command(short_help="Bring two stores up to date with each other.")
@click.argument("store")
@click.argument("remote")
@click.option("--app", metavar="MODULE:NAME", help="The game's SaveManager, for its keys and its merges.")
@click.option("--prefix", default="", metavar="TEXT", help="Only the slots whose names start with this.")
@click.option("--resolve", "choice", type=click.Choice(get_args(Choice)), help="Resolve every conflict this way.")
@json_option
def sync(store: str, remote: str, app: str | None, prefix: str, choice: Choice | None, as_json: bool) -> None:
    """Bring STORE and REMOTE, each a folder or a URL, up to date with each other.

    A save replaces only one that it descends from, and needs no key. In a conflict, "ours" is STORE's save. It is safe
    to stop, and to run again. Exits 1 if a conflict or a skipped slot is left.
    """
    if not any(is_url(each) or os.path.isdir(each) for each in (store, remote)):
        raise click.ClickException(f"neither {store} nor {remote} is a folder.")
    here, there = _store_named(store), _store_named(remote)
    manager = on_store(SaveManager(here) if app is None else load_app(app), here)
    with game_output_aside():
        result = manager.sync(there, prefix=prefix)
        resolved = {each.slot: each.resolve(choice) for each in result.conflicts} if choice else {}
    if as_json:
        print_json(_report(result, resolved))
    else:
        _show(result, resolved, choice)
    if result.skipped or len(resolved) < len(result.conflicts):
        raise click.exceptions.Exit(1)


def _store_named(text: str) -> Store:
    """A folder is opened as the kind of store that it holds, so that no save changes its kind."""
    place = resolve(text) if is_url(text) or os.path.exists(text) else None
    if place is not None and (not isinstance(place, Root) or place.prefix):
        raise click.UsageError(f"{place} is not a whole store. Name the store, and pick slots with --prefix.")
    if place is not None and is_url(text):
        return place.stores[0]
    if (Path(text) / DATABASE_FILE).is_file() or Path(text).name == DATABASE_FILE:
        return database_at(Path(text) if os.path.isdir(text) else Path(text).parent)
    has_zips = place is not None and bool(place.stores[-1].slots())
    return ZipStore(text) if has_zips else FolderStore(text)


def _report(result: SyncResult, resolved: dict[Any, Any]) -> dict[str, Any]:
    return {
        "pushed": result.pushed,
        "pulled": result.pulled,
        "conflicts": [each.slot for each in result.conflicts if each.slot not in resolved],
        "resolved": list(resolved),
        "skipped": {slot: explain(error) for slot, error in result.skipped.items()},
    }


def _show(result: SyncResult, resolved: dict[Any, Any], choice: Choice | None) -> None:
    for verb, slots in (("Pushed", result.pushed), ("Pulled", result.pulled)):
        for slot in slots:
            say((verb, "green"), f" {slot}")
    for slot, new_slot in resolved.items():
        say(("Resolved", "green"), f" {slot} with {choice}", "" if new_slot is None else f": theirs is {new_slot}")
    for error in result.skipped.values():
        say(("Skipped", "red"), f" {explain(error)}")
    if result.conflicts and not resolved:
        for each in result.conflicts:
            say(
                ("Conflict", "yellow"), f" in {each.slot}: ours is {_side(each.ours)}, and theirs {_side(each.theirs)}."
            )
        say("Choose with --resolve ours, theirs or both. The other save is kept.")
    if not (result.pushed or result.pulled or result.conflicts or result.skipped):
        say("Both are up to date.")


def _side(line: SlotOverview) -> str:
    return "one that cannot be read here" if line.info is None else f"from {when(line.info.written_at)}"
