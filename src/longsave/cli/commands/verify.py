"""`longsave verify`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from longsave.archive.manifest import Manifest, sealed_digest
from longsave.cli.app import game_output_aside, load_app
from longsave.cli.batch import FAILED, Outcome, run_batch
from longsave.cli.borrowed import in_memory
from longsave.cli.chunks.worlds import DamagedChunks, name_of_chunk
from longsave.cli.output import json_option
from longsave.cli.problems import from_the_game
from longsave.cli.storage.access import KEY_FILE, Access, access_options, key_in_file
from longsave.cli.storage.health import cautions, examine
from longsave.cli.storage.lone import read_lone
from longsave.cli.storage.places import Save, locate, saves_at
from longsave.errors import SaveError
from longsave.saves.chunks.mapping import ChunkProvider, Chunks
from longsave.saves.chunks.trying import load_each
from longsave.saves.manager import SaveManager, parts_of, reconfigured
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
    """Check and parse every file and chunk, of saves, blobs or whole stores. Exits 1 if any is damaged.

    A store with no saves fails too, so that a mistyped path cannot pass. The key of each damaged chunk is printed.
    """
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
            with game_output_aside(), in_memory(manager, save) as trying:
                return _load(trying, save)
        found = examine(save, access)
        if isinstance(found.problem, DamagedChunks):
            damage = [(key, each.key, each.problem) for key, all in found.problem.damage.items() for each in all]
            return Outcome(FAILED, str(found.problem), found.problem.status, details=_chunk_details(damage))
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


def _load(manager: SaveManager[Any], save: Save) -> Outcome:
    result = manager.validate(SlotName(save.slot))
    if result.error is not None:
        return Outcome(FAILED, from_the_game(result.error, save.slot), result.status, result.warnings)
    warnings, failures = list(result.warnings), list[tuple[str, str | None, SaveError]]()
    if any(isinstance(entry.provider, ChunkProvider) for entry in parts_of(manager).registry.in_order()):
        for key, state in reconfigured(manager, on_warning=warnings.append).read(SlotName(save.slot)).items():
            if isinstance(state, Chunks):
                failures += [(key, text, error) for text, _, error in load_each(state) if error is not None]
    if not failures:
        return Outcome("ok", warnings=list(dict.fromkeys(warnings)))
    names = " ".join(name_of_chunk(key, text) for key, text, _ in failures if text is not None)
    message = f"{failures[0][2]}" + (f" These chunks do not load: {names}" if len(failures) > 1 and names else "")
    details = _chunk_details([(key, text, error.problem) for key, text, error in failures])
    return Outcome(FAILED, message, failures[0][2].status, list(dict.fromkeys(warnings)), details)


def _chunk_details(damage: Sequence[tuple[str, str | None, str]]) -> dict[str, Any]:
    return {"chunks": [{"provider": provider, "key": key, "problem": problem} for provider, key, problem in damage]}


def _to_verify(path: str, backups: bool, access: Access) -> Iterator[Save | Path]:
    place = locate(path)
    if isinstance(place, Path):
        yield Path(path)
        return
    for save in saves_at(place, access.strict):
        yield save
        if backups and save.copy is None:
            yield from (each for each in save.history() if isinstance(each.copy, int))
