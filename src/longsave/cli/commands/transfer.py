"""`longsave export` and `longsave import`: a save with all its chunks, as one file."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import click
from rich.filesize import decimal

from longsave.archive.chunks.copying import Source, pack, whole_blobs
from longsave.archive.chunks.pins import Pin
from longsave.archive.format import UnknownFormat
from longsave.archive.summary import SUMMARY_FILE, summary_in
from longsave.cli.chunks.worlds import DamagedChunks, chunks_held, roots_of
from longsave.cli.output import say, warn
from longsave.cli.problems import about
from longsave.cli.storage.access import Access, access_options
from longsave.cli.storage.health import examine
from longsave.cli.storage.lone import replace_file
from longsave.cli.storage.places import (
    ZIP_SUFFIX,
    Save,
    backup_option,
    check_hides_nothing,
    in_database,
    locate_save,
    resolve,
)
from longsave.cli.storage.slots import (
    Found,
    bring_chunks,
    draft_of,
    find_to_replace,
    put,
    put_as_it_is,
    say_where_kept,
    storage_for,
)
from longsave.errors import CorruptData, InvalidRequest, NotFound, WrongKey
from longsave.saves.chunks.trying import source_of
from longsave.saves.slots.history import Reason
from longsave.stores.chunks.protocol import PACK_FILE, ROOTS_FILE, Root, Upload
from longsave.stores.local.zip import ZipSlots, zipped

_SALVAGE = "Pass --salvage to leave out the damaged chunks."
_salvage_option = click.option("--salvage", is_flag=True, help="Take a world as it is, without its damaged chunks.")


@click.command(short_help="Write a save, with all its chunks, as one file.")
@click.argument("path", metavar="SAVE")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@backup_option
@_salvage_option
@access_options
def export(path: str, file: Path, backup: int | None, salvage: bool, access: Access) -> None:
    """Write a save as one self-contained FILE, for a bug report or a friend. Its name ends in .save.

    An encrypted save stays encrypted, and no key is needed. A damaged save is refused, and an existing FILE is never
    replaced. The whole file is held in memory. With --salvage, damaged chunks are left out, and stay errors until they
    are restored.
    """
    save = locate_save(path, "export", backup)
    if save.file is not None or file.suffix != ZIP_SUFFIX:
        raise click.UsageError(f"name a whole save, and a FILE that ends in {ZIP_SUFFIX}.")
    if os.path.lexists(file):
        raise click.ClickException(f"{file} exists. Choose another name.")
    with about(str(save)):
        found = examine(save, access, chunks=False)
        files = dict(_checked(found))
        if roots := roots_of(found):
            with chunks_held(found) as source:
                files[PACK_FILE] = _packed(source, roots, salvage)
            files[ROOTS_FILE] = "".join(f"{root}\n" for root in roots).encode()
    file.parent.mkdir(parents=True, exist_ok=True)
    replace_file(file, raw := zipped(files), None)
    say(("Exported", "green"), f" {save} to {file.as_posix()} ({decimal(len(raw))}).")
    if (largest := max(map(len, files.values()))) > access.limits.max_bytes:
        warn(f"to read it, give --max-bytes {largest}.")


@click.command("import", short_help="Put an exported file into a slot.")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("slot")
@click.option("--force", is_flag=True, help="Replace a different save in the slot, and keep it.")
@_salvage_option
@access_options
def import_file(file: Path, slot: str, force: bool, salvage: bool, access: Access) -> None:
    """Put a FILE that export made into SLOT, such as saves/from-sam, once every hash in it is checked.

    A save with chunks goes into PostgreSQL or a SqliteStore, which is made if the folder has none. The whole file is
    held in memory.

    An encrypted save needs no key. It is then checked against the hashes in metadata.ancestry, and its decrypted size
    is not checked. One from longsave 1 has no such hashes, and gets a warning.
    """
    target = resolve(slot)
    if not isinstance(target, Save) or target.copy is not None or target.file is not None:
        raise click.UsageError(f"SLOT is the path of a slot, such as saves/slot-1, which {target} is not.")
    if file.suffix != ZIP_SUFFIX:
        raise click.UsageError(f"an exported file's name ends in {ZIP_SUFFIX}. Rename {file}, if it is one.")
    real = file.resolve()
    with about(file.as_posix()):
        source = examine(Save(ZipSlots(real.parent), f"{file.parent.as_posix()}/", real.stem), access)
        if isinstance(source.problem, DamagedChunks):
            warn(f"{file.as_posix()}: {source.problem.problem}")
            if not salvage:
                raise CorruptData("it has damaged chunks.", hint=_SALVAGE)
            source = replace(source, problem=None)
        files, roots = _checked(source), roots_of(source)
        chunks = source_of(files, None) if roots else None
        if chunks is not None and source.problem is not None:
            _packed(chunks, roots, salvage)  # It follows every hash, which needs no key.
    if roots and not isinstance(target.store, ZipSlots):
        target = in_database(target)
    with about(str(target)):
        check_hides_nothing(target, source.save)
        there = find_to_replace(target, access)
        if _is_same(source, there):
            if not salvage:
                bring_chunks(source, target)
            say(f"{target} holds that save already.")
            return
        if not force and (not isinstance(there.problem, NotFound) or target.store.leftovers(target.slot)):
            raise InvalidRequest(
                "it holds a different save. Choose another slot. With --force it is replaced, and kept."
            )
        if salvage and chunks is not None:
            storage = storage_for(target)
            uploads = [
                Upload(root, None, partial(whole_blobs, chunks, root), Pin(storage, root).name) for root in roots
            ]
            kept = put_as_it_is(source, replace(there, problem=None), Reason.REPLACED, uploads)
            storage.unpin([upload.pin for upload in uploads])
        elif source.problem is None:
            kept = put(draft_of(source, access), source, there, Reason.CONVERTED, access)
        else:
            kept = put_as_it_is(source, replace(there, problem=None), Reason.REPLACED)
    say(("Imported", "green"), f" {file.as_posix()} as {target}.")
    say_where_kept(kept)


def _packed(source: Source, roots: list[Root], salvage: bool) -> bytes:
    try:
        return pack(source, roots, salvages=salvage)
    except CorruptData as error:
        error.add_hint(_SALVAGE)
        raise


def _checked(found: Found) -> Mapping[str, bytes]:
    """Its files. A save that needs a key or the game's own format has a summary in the clear, with their hashes."""
    if found.stored is None or not isinstance(found.problem, WrongKey | UnknownFormat):
        found.whole()
    assert found.stored is not None
    files = found.stored.files
    if found.problem is not None and SUMMARY_FILE not in files:
        warn(f"{found.save} is from longsave 1, so without its key and format its checksums were not checked.")
    elif found.problem is not None and not ((summary := summary_in(files)) and summary.is_true_of(files)):
        raise CorruptData(f"its files do not match {SUMMARY_FILE}.", hint="With its key, `longsave verify` says more.")
    return files


def _is_same(source: Found, there: Found) -> bool:
    if source.stored is None or there.stored is None:
        return False
    if source.problem is None and there.problem is None:
        one, other = (each.whole().head for each in (source, there))
        same_progress = one.manifest.lineage.descends_from(other.manifest.lineage)
        return same_progress and (one.identity[1:], one.manifest.menu) == (other.identity[1:], other.manifest.menu)
    return {**source.stored.files, PACK_FILE: b""} == {**there.stored.files, PACK_FILE: b""}
