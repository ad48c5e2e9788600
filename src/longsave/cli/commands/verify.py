"""`longsave verify`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import click

from longsave.archive.manifest import Manifest, sealed_digest
from longsave.cli.app import game_output_aside, load_app
from longsave.cli.batch import FAILED, Outcome, run_batch
from longsave.cli.borrowed import in_memory, on_store
from longsave.cli.output import json_option
from longsave.cli.problems import from_the_game
from longsave.cli.storage.access import KEY_FILE, Access, access_options, key_in_file
from longsave.cli.storage.health import cautions, examine
from longsave.cli.storage.lone import read_lone
from longsave.cli.storage.places import Save, locate, saves_at
from longsave.saves.results import SlotName
from longsave.signing import Verifier


@click.command(short_help="Check that saves are whole.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--backups", is_flag=True, help="Each slot's backups too.")
@click.option("--public-key-file", type=KEY_FILE, help="Require a seal made with this Ed25519 key's secret.")
@click.option("--subject", metavar="TEXT", help="The player that the seal must be for.")
@click.option("--min-sequence", type=click.IntRange(0), default=0, metavar="N", help="The oldest seal to take.")
@click.option("--app", metavar="MODULE:NAME", help="Load each save with the game's schemas, formats and keys.")
@json_option
@access_options
def verify(
    paths: tuple[str, ...],
    backups: bool,
    public_key_file: Path | None,
    subject: str | None,
    min_sequence: int,
    app: str | None,
    as_json: bool,
    access: Access,
) -> None:
    """Check every checksum and parse every file, of saves, blobs or whole stores. Exits 1 if any is not whole."""
    public = None if public_key_file is None else key_in_file(public_key_file)
    if public is None and (subject is not None or min_sequence):
        raise click.UsageError("--subject and --min-sequence need --public-key-file.")
    if public is not None and app is not None:
        raise click.UsageError("with --app, the game's own verifier checks seals. Leave out --public-key-file.")
    saves = [each for path in paths for each in _to_verify(path, backups, access)]
    if (app is not None or public is not None) and any(isinstance(save, Path) for save in saves):
        raise click.UsageError("--app and --public-key-file are for saves, not for a file on its own.")
    manager = None if app is None else load_app(app)

    def check(save: Save | Path) -> Outcome:
        if isinstance(save, Path):
            read_lone(save, access).document.plain()
            return Outcome("ok")
        if manager is not None:
            with game_output_aside():
                result = in_memory(on_store(manager, save.store), save.slot, save.copy).validate(SlotName(save.slot))
            message = "" if result.error is None else from_the_game(result.error, save.slot)
            return Outcome("ok" if result.ok else FAILED, message, result.status, result.warnings)
        found = examine(save, access)
        return Outcome("ok", check_seal(found.whole().head.manifest), warnings=cautions(found))

    def check_seal(manifest: Manifest) -> str:
        seal = manifest.seal
        if public is not None:
            whose = subject if subject is not None or seal is None else seal.subject
            Verifier(public, subject=whose or "", min_sequence=min_sequence).check(sealed_digest(manifest), seal)
        if seal is None:
            return ""
        unchecked = " (not checked: that needs --public-key-file)" if public is None else ""
        return f"sealed for {seal.subject}, sequence {seal.sequence}{unchecked}"

    run_batch(saves, check, doing="Verifying", wording={"ok": "ok"}, as_json=as_json, uses_the_game=manager is not None)


def _to_verify(path: str, backups: bool, access: Access) -> Iterator[Save | Path]:
    place = locate(path)
    if isinstance(place, Path):
        yield Path(path)
        return
    for save in saves_at(place, access.strict):
        yield save
        if backups and save.copy is None:
            yield from (each for each in save.history() if isinstance(each.copy, int))
