"""`longsave upgrade`."""

from __future__ import annotations

from contextlib import nullcontext
from pathlib import Path

import click

from longsave.cli.app import app_option, game_output_aside, load_app
from longsave.cli.batch import Outcome, run_batch
from longsave.cli.borrowed import in_memory, on_store
from longsave.cli.output import json_option, progress_bar
from longsave.cli.storage.places import Root, Save, locate, root_of_store
from longsave.guard.text import count
from longsave.saves.manager import parts_of
from longsave.saves.results import SlotName


@click.command(short_help="Rewrite saves at today's versions.")
@click.argument("store", required=False)
@app_option
@click.option("--prefix", default="", metavar="TEXT", help="Only the slots whose names start with this.")
@click.option("--dry-run", is_flag=True, help="Migrate and encode each save in memory, without signing or writing it.")
@json_option
def upgrade(store: str | None, app: str | None, prefix: str, dry_run: bool, as_json: bool) -> None:
    """Rewrite saves at the game's current versions, in its current format.

    STORE is a folder, a URL or one save, and by default the app's own store. It is safe to stop, to run again, and to
    run while the game does. A migrated save is kept. One that only changes format becomes backup 1, even with
    backups=0. Chunks are committed in batches, and a damaged one is left as it is, with a warning.

    It continues past a bad slot and then exits 1. It stops early only if the store does not answer.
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
        working, chunks = on_store(manager, save.store), 0

        def on_progress(done: int, total: int) -> None:
            nonlocal chunks
            show(chunks := done, total)

        on_its_store = in_memory(working, save) if dry_run else nullcontext(working)
        with progress_bar("Chunks") as show, game_output_aside(), on_its_store as chosen:
            result = chosen.upgrade(SlotName(save.slot), on_progress=on_progress)
        steps = [f"{key} v{old} -> v{new}" for key, (old, new) in result.migrated.items()]
        steps += [count(chunks, "chunk")] if chunks else []
        name = "upgraded" if result.rewritten else "up_to_date"
        return Outcome(
            name, ", ".join(steps), warnings=result.warnings, details={"migrated": result.migrated, "chunks": chunks}
        )

    wording = {"upgraded": "to upgrade" if dry_run else "upgraded", "up_to_date": "up to date"}
    run_batch(saves, upgrade_one, doing="Upgrading", wording=wording, as_json=as_json, uses_the_game=True)
