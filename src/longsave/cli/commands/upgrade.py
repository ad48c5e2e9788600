"""`longsave upgrade`."""

from __future__ import annotations

from pathlib import Path

import click

from longsave.cli.app import app_option, game_output_aside, load_app
from longsave.cli.batch import Outcome, run_batch
from longsave.cli.borrowed import in_memory, on_store
from longsave.cli.output import json_option
from longsave.cli.storage.places import Root, Save, locate, root_of_store
from longsave.saves.manager import parts_of
from longsave.saves.results import SlotName


@click.command(short_help="Rewrite saves at today's versions.")
@click.argument("store", required=False)
@app_option
@click.option("--prefix", default="", metavar="TEXT", help="Only the slots whose names start with this.")
@click.option("--dry-run", is_flag=True, help="Migrate and encode each save in memory, and write nothing.")
@json_option
def upgrade(store: str | None, app: str | None, prefix: str, dry_run: bool, as_json: bool) -> None:
    """Rewrite saves at the game's current versions, in its current format.

    STORE is a folder, a URL or one save; by default, the app's own store. Each save is replaced whole and the old
    one is kept, so it is safe to stop, to run again, and to run while the game does. Exits 1 if any save failed.
    """
    manager = load_app(app)
    parts_of(manager).registry.check()
    place = root_of_store(manager.store) if store is None else locate(store)
    if isinstance(place, Path) or (isinstance(place, Save) and place.copy is not None):
        raise click.UsageError(f"{place} is not a store or a slot. Only current saves are upgraded.")
    if isinstance(place, Root):
        saves = Root(place.stores, place.base, place.prefix + prefix).saves(parts_of(manager).archive)
    else:
        saves = [place] if place.slot.startswith(prefix) else []

    def upgrade_one(save: Save) -> Outcome:
        working = on_store(manager, save.store)
        with game_output_aside():
            result = (in_memory(working, save.slot) if dry_run else working).upgrade(SlotName(save.slot))
        steps = ", ".join(f"{key} v{old} -> v{new}" for key, (old, new) in result.migrated.items())
        name = "upgraded" if result.rewritten else "up_to_date"
        return Outcome(name, steps, warnings=result.warnings, details={"migrated": result.migrated})

    wording = {"upgraded": "to upgrade" if dry_run else "upgraded", "up_to_date": "up to date"}
    run_batch(saves, upgrade_one, doing="Upgrading", wording=wording, as_json=as_json, uses_the_game=True)
