"""`longsave convert`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import click

from longsave.archive.format import Format
from longsave.cli.batch import Outcome, run_batch
from longsave.cli.chunks.worlds import roots_of
from longsave.cli.output import json_option
from longsave.cli.storage.access import KEY_FILE, Access, access_options, encrypt_with, key_in_file
from longsave.cli.storage.health import examine
from longsave.cli.storage.lone import COMPRESSIONS, read_lone, write_lone
from longsave.cli.storage.places import (
    ZIP_SUFFIX,
    Root,
    Save,
    check_hides_nothing,
    database_at,
    in_database,
    is_url,
    locate,
    resolve,
    root_at,
    saves_at,
)
from longsave.cli.storage.slots import (
    Found,
    check_rewritable,
    draft_of,
    find,
    find_to_replace,
    format_as_written,
    put,
    storage_for,
)
from longsave.errors import InvalidRequest
from longsave.formats.binary import Binary
from longsave.formats.encryption import Encrypt
from longsave.formats.json import Json
from longsave.saves.slots.history import Reason
from longsave.saves.slots.writing import Draft
from longsave.stores.local.base import LocalStore
from longsave.stores.local.folder import FolderSlots
from longsave.stores.local.zip import ZipSlots
from longsave.stores.names import WORK_FOLDER
from longsave.stores.protocol import Store
from longsave.stores.sqlite import SqliteSlots

_FORMAT = r"(json|bin)(\.gz|\.zst)?(\.enc)?"
_KINDS: dict[str, type[Store]] = {"folder": FolderSlots, "zip": ZipSlots, "sqlite": SqliteSlots}


@dataclass(frozen=True)
class _Wish:
    """What was asked for. Whatever it leaves open stays as it is."""

    name: str | None
    indent: int | None
    new_key: Encrypt | None
    force: bool
    access: Access

    def format_for(self, old: Format) -> Format:
        first, *suffixes = (self.name or old.extension[1:]).split(".")
        indent = old.serializer.indent if isinstance(old.serializer, Json) else 2
        serializer = Binary() if first == "bin" else Json(indent if self.indent is None else self.indent or None)
        keys = [self.new_key, *(each for each in old.transforms if isinstance(each, Encrypt)), *self.access.keys]
        key = next(filter(None, keys), None)
        if "enc" in suffixes and key is None:
            raise InvalidRequest("encrypting needs a key. Give one with --key-file, or in LONGSAVE_KEY.")
        if "enc" not in suffixes and self.new_key is not None:
            suffixes.append("enc")
        return Format(serializer, filter(None, (COMPRESSIONS.get(suffix, key) for suffix in suffixes)))


def _format_name(context: click.Context, option: click.Parameter, name: str | None) -> str | None:
    if name is None:
        return None
    name = name.lower().lstrip(".").replace("binary", "bin").replace("gzip", "gz").replace("zstd", "zst")
    if not re.fullmatch(_FORMAT, name):
        raise click.BadParameter("write json or bin, then .gz or .zst, then .enc, as in json.gz or bin.zst.enc.")
    return name


@click.command(short_help="Change a save's format, or copy it to another store.")
@click.argument("source")
@click.argument("destination", required=False)
@click.option("--format", "name", metavar="FORMAT", callback=_format_name, help="json, bin, json.gz, bin.zst.enc, ...")
@click.option("--store", "kind", type=click.Choice(list(_KINDS)), help="The kind of slots to make in DESTINATION.")
@click.option("--indent", type=click.IntRange(0, 16), metavar="N", help="Spaces to indent JSON by. 0 is compact.")
@click.option("--new-key-file", type=KEY_FILE, help="Encrypt with this key.")
@click.option("--force", is_flag=True, help="Replace a different save at the destination, and keep it.")
@json_option
@access_options
def convert(
    source: str,
    destination: str | None,
    name: str | None,
    kind: str | None,
    indent: int | None,
    new_key_file: Path | None,
    force: bool,
    as_json: bool,
    access: Access,
) -> None:
    """Change the format of a save or a whole store, or copy it to another store.

    Without DESTINATION it is converted in place, and the old save is kept. DESTINATION is a zip file if it ends in
    .save. It is a store if SOURCE is one, or if it is an existing folder or a URL with no slot. Otherwise it is a
    folder slot. Without --store, the slots are of the destination's kind, or else of the source's.

    FORMAT is json or bin, then .gz or .zst, then .enc. Without --new-key-file, .enc uses the save's key, or the first
    that was given.

    Ids, times, menu data, attachments and chunks are copied, and backups are not. Chunks need SQLite or PostgreSQL and
    must be undamaged. To encrypt chunks that are not yet encrypted, give the game its key and run upgrade.

    It continues past a bad slot and skips what is done, so it is safe to stop and run again.
    """
    new_key = None if new_key_file is None else encrypt_with(key_in_file(new_key_file))
    if new_key is not None:  # So that a second run can read what the first wrote.
        access = Access([*access.keys, new_key], access.limits)
    if destination is None and (kind is not None or (name is None and indent is None and new_key is None)):
        raise click.UsageError("--store needs a DESTINATION." if kind else "give a --format, or a DESTINATION.")
    wish, place = _Wish(name, indent, new_key, force, access), locate(source)
    if isinstance(place, Save) and place.file is not None:
        raise click.UsageError(f"the files of a save share one format. Name {place}, or use show for one file.")
    if isinstance(place, Path) and (kind is not None or is_url(destination or "")):
        raise click.UsageError(f"{source} is a file on its own, and can only become another file.")
    saves: Sequence[Save | Path] = [Path(source)] if isinstance(place, Path) else saves_at(place, access.strict)
    target = None if destination is None or isinstance(place, Path) else _destination(destination, place, kind)

    def convert_one(save: Save | Path) -> Outcome:
        if isinstance(save, Path):
            return _convert_lone(save, Path(destination or source), wish)
        if isinstance(target, Root):
            slot = save.slot.removeprefix(place.prefix) if isinstance(place, Root) else save.slot
            return _convert(save, Save(_store_for(save, target), target.base, target.prefix + slot), wish)
        return _convert(save, target or save, wish, is_export=target is not None)

    wording = {"converted": "converted", "unchanged": "already as asked"}
    run_batch(saves, convert_one, doing="Converting", wording=wording, as_json=as_json)


def _destination(text: str, source: Save | Root, kind: str | None) -> Save | Root:
    if is_url(text) and kind is not None:
        raise click.UsageError("--store is for a folder. A URL says which kind of store it is.")
    means_a_store = isinstance(source, Root) or kind in ("zip", "sqlite") or text.endswith(("/", os.sep))
    is_new_folder = bool(text.strip()) and not (is_url(text) or os.path.exists(text) or text.endswith(ZIP_SUFFIX))
    place = root_at(text) if is_new_folder and means_a_store else resolve(text)
    if isinstance(place, Path) or (isinstance(place, Save) and (place.copy is not None or place.file is not None)):
        raise click.UsageError(f"{place} is neither a slot nor a store.")
    if isinstance(place, Save):
        if isinstance(source, Root):
            raise click.UsageError(f"{source} is a store, so the destination must be one too, and {place} is a slot.")
        place = in_database(place) if kind == "sqlite" else place
        if kind is not None and not isinstance(place.store, _KINDS[kind]):
            raise click.UsageError(f"{place} is not a {kind} slot. A zip slot's name ends in {ZIP_SUFFIX}.")
        return place
    if isinstance(source, Root) and place.prefix != source.prefix and place.prefix.startswith(source.prefix):
        if repr(place.stores) == repr(source.stores):
            raise click.UsageError(f"{place} is inside {source}. Choose a destination outside it.")
    if kind == "sqlite":
        return replace(
            place, stores=(database_at(next(each.root for each in place.stores if isinstance(each, LocalStore))),)
        )
    # The kind that was asked for, else the kind that is there already.
    chosen = [store for store in place.stores if isinstance(store, _KINDS[kind])] if kind else list(place.stores)
    if kind and any(isinstance(store, SqliteSlots) and store.slots() for store in place.stores):
        raise click.UsageError(f"{place} keeps its slots in a database. Leave out --store, or choose another folder.")
    used = [store for store in chosen if len(chosen) > 1 and store.slots()]
    return replace(place, stores=tuple(used or chosen))


def _store_for(save: Save, target: Root) -> Store:
    return next((store for store in target.stores if type(store) is type(save.store)), target.stores[0])


def _convert(save: Save, slot: Save, wish: _Wish, *, is_export: bool = False) -> Outcome:
    access = wish.access
    in_place = save is slot or _is_same_on_disk(save, slot)
    source = find_to_replace(save, access) if in_place else find(save, access)
    source.whole()
    old = format_as_written(source, access)
    format = wish.format_for(old)
    if roots_of(source):
        storage_for(slot)
        if format.hides_content and not old.hides_content:
            raise InvalidRequest(
                "its chunks would stay unencrypted. Give the game its key, and run `longsave upgrade`."
            )
        if not in_place:
            examine(save, access).whole()
    check_hides_nothing(slot, save)
    target = source if in_place else find_to_replace(slot, access)
    draft = draft_of(source, access, format)
    if _already_holds(target, draft, access):
        return Outcome("unchanged", details={"destination": str(slot), "kept": None})
    # A seal covers the files before compression and encryption, so a copy that changes only those keeps it good.
    keeps_seal = source.is_sealed and not in_place and format.codec.extension == old.codec.extension
    if not keeps_seal and (in_place or not _is_same_format(format, old)):
        check_rewritable(source)
    if not in_place and not wish.force and (target.stored is not None or slot.store.leftovers(slot.slot)):
        raise InvalidRequest(f"{slot} holds a different save. With --force it is replaced, and kept.")
    with _leaving_no_trace(slot) if is_export else nullcontext():
        kept = put(draft, source, target, Reason.CONVERTED, access)
    return _converted_outcome(old, format, None if in_place else slot, kept)


@contextmanager
def _leaving_no_trace(slot: Save) -> Iterator[None]:
    """One save put into any folder must not make that the root of a store, and of all the folders under it."""
    work = slot.store.root / WORK_FOLDER if isinstance(slot.store, LocalStore) else None
    is_new = work is not None and not work.exists()
    yield
    if work is not None and is_new:
        with suppress(OSError):
            for file in [*work.glob("*.lock"), *work.glob("order")]:
                file.unlink()
            work.rmdir()


def _is_same_on_disk(one: Save, other: Save) -> bool:
    if not (isinstance(one.store, LocalStore | SqliteSlots) and isinstance(other.store, type(one.store))):
        return False
    return (one.store.root, one.slot, one.copy) == (other.store.root, other.slot, other.copy)


def _already_holds(target: Found, draft: Draft, access: Access) -> bool:
    """Whether an earlier run has done the work."""
    if target.problem is not None or draft.source is None:
        return False
    head, wanted = target.whole().head, draft.source.manifest
    entries = [(entry.key, entry.version, entry.sha256) for entry in head.manifest.entries or ()]
    return (
        _is_same_format(format_as_written(target, access), draft.format)
        and entries == [(content.key, content.version, content.sha256()) for content in draft.contents]
        and (head.manifest.lineage.playthrough, head.manifest.version) == (wanted.lineage.playthrough, wanted.version)
        and (head.manifest.menu, head.manifest.seal) == (wanted.menu, wanted.seal)
        and head.attachments == draft.source.attachments
    )


def _is_same_format(one: Format, other: Format) -> bool:
    def described(format: Format) -> object:
        return repr(format.serializer), [
            each if isinstance(each, Encrypt) else each.suffix for each in format.transforms
        ]

    return described(one) == described(other)


def _convert_lone(source: Path, destination: Path, wish: _Wish) -> Outcome:
    lone = read_lone(source, wish.access)
    named = re.search(rf"\.({_FORMAT})$", destination.name)
    format = replace(wish, name=wish.name or (named and named[1]) or None).format_for(lone.format)
    transforms = "".join(each.suffix for each in format.transforms)
    ending = re.search(r"(\.gz|\.zst|\.enc)*$", destination.name)
    if (named and named[0] != format.extension) or (ending and ending[0] != transforms):
        raise InvalidRequest(f"a file's name tells its format. Give a DESTINATION that ends in {format.extension}.")
    path = destination.resolve()
    existing, in_place = path.read_bytes() if path.exists() else None, path == source.resolve()
    raw = lone.raw if _is_same_format(format, lone.format) else lone.encoded(format, wish.access)
    if raw == existing:
        return Outcome("unchanged", details={"destination": str(destination), "kept": None})
    if existing is not None and not in_place and not wish.force:
        raise InvalidRequest(f"{destination} exists. With --force it is replaced, and kept.")
    kept = write_lone(path, raw, expected=lone.raw if in_place else existing, access=wish.access)
    return _converted_outcome(lone.format, format, None if in_place else destination, kept)


def _converted_outcome(old: Format, new: Format, destination: object, kept: object) -> Outcome:
    message = new.extension[1:] if old.extension == new.extension else f"{old.extension[1:]} -> {new.extension[1:]}"
    message += "" if destination is None else f", to {destination}"
    message += "" if kept is None else f"; what it replaced is kept as {kept}"
    return Outcome(
        "converted", message, details={"destination": destination and str(destination), "kept": kept and str(kept)}
    )
