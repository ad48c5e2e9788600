"""From what the user typed to a store, one copy of a slot, or a file on its own."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

import click

from longsave.archive.archive import Archive
from longsave.cli.storage.access import Access
from longsave.cli.storage.layout import (
    extensions_in,
    has_lost_its_metadata,
    root_of,
    root_of_history,
    slot_and_copy,
    slots_without_metadata,
)
from longsave.errors import InvalidRequest
from longsave.guard.text import in_natural_order
from longsave.limits import Limits
from longsave.saves.names import name_of
from longsave.saves.slots.history import backups_in, is_tombstone, labels_in
from longsave.saves.slots.listing import slots_in
from longsave.saves.slots.reading import SlotReader
from longsave.stores.local.base import LocalStore
from longsave.stores.local.folder import FolderSlots
from longsave.stores.local.zip import ZipSlots
from longsave.stores.names import (
    BACKUP_FOLDER,
    DATABASE_FILE,
    MAX_BACKUPS,
    WORK_FOLDER,
)
from longsave.stores.protocol import Copy, Leftover, Store
from longsave.stores.server.base import ServerStore, address_of
from longsave.stores.sqlite import SqliteSlots, SqliteStore
from longsave.stores.urls import open_store

ZIP_SUFFIX = ".save"

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")


@dataclass(frozen=True)
class Save:
    """One copy of a slot, which may not exist. `base` is what comes before a slot's name in messages."""

    store: Store
    base: str
    slot: str
    copy: Copy = None
    file: str | None = None

    def __str__(self) -> str:
        """A path that leads here again. A URL has lost its password."""
        if isinstance(self.copy, Leftover):
            name = self.slot + self.copy.value
        elif isinstance(self.copy, int):
            name = f"{BACKUP_FOLDER}/{self.slot}_{self.copy:04}"
        else:
            name = f"{BACKUP_FOLDER}/{name_of(self.slot, self.copy)}" if self.copy else self.slot
        return self.base + name + (ZIP_SUFFIX if isinstance(self.store, ZipSlots) else "")

    def at(self, copy: Copy) -> Save:
        return replace(self, copy=copy, file=None)

    def history(self) -> list[Save]:
        """Interrupted commits, backups and kept saves, the newest of each first. A tombstone is no save."""
        copies = self.store.history(self.slot)
        kept = [label for label in labels_in(copies) if not is_tombstone(label)]
        ordered: list[Copy] = [*self.store.leftovers(self.slot), *backups_in(copies), *kept]
        return list(map(self.at, ordered))


@dataclass(frozen=True)
class Root:
    """A store, or a folder within one. A folder on disk is two stores: it may hold both kinds of slot."""

    stores: tuple[Store, ...]
    base: str
    prefix: str = ""

    def __str__(self) -> str:
        return (self.base + self.prefix).rstrip("#/") or "."

    def saves(self, archive: Archive) -> list[Save]:
        """With the slots whose files are lost, which `archive` tells from deleted ones by their backups."""
        found = [
            Save(store, self.base, slot)
            for store in self.stores
            for slot in {*slots_in(reader_of(store, archive), self.prefix), *slots_without_metadata(store)}
            if slot.startswith(self.prefix)
        ]
        return sorted(found, key=lambda save: in_natural_order(save.slot))


Place = Save | Root | Path


backup_option = click.option(
    "--backup", type=click.IntRange(1, MAX_BACKUPS), metavar="N", help="The slot's backup N. 1 is the newest."
)


def reader_of(store: Store, archive: Archive) -> SlotReader:
    # The game's number of backups is unknown here, so finishing its interrupted save must drop none.
    return SlotReader(store, archive, MAX_BACKUPS, None)


def is_url(text: str) -> bool:
    return _URL.match(text) is not None


def locate(text: str, backup: int | None = None) -> Place:
    """What is there. A slot counts as there if any copy of it is."""
    place = _existing(text)
    if isinstance(place, Save) and isinstance(place.copy, str) and is_tombstone(place.copy):
        raise click.ClickException(f"{place} is only a record of a deleted save, and has no data.")
    if backup is None:
        return place
    if not isinstance(place, Save) or place.copy is not None:
        raise click.UsageError(f"--backup needs the path of a slot, which {place} is not.")
    return replace(place, copy=backup)


def _existing(text: str) -> Place:
    place = resolve(text)
    if isinstance(place, Save) and isinstance(place.store, LocalStore) and not os.path.exists(text):
        for save in (place, replace(place, store=ZipSlots(place.store.root))):
            if save.store.read(save.slot, save.copy, max_bytes=0, metadata_only=True) or save.history():
                return save
        raise click.ClickException(f"{text}: there is no such file or folder.")
    return place


def locate_save(text: str, command: str, backup: int | None = None) -> Save:
    place = locate(text, backup)
    if isinstance(place, Path):
        raise click.UsageError(f"{text} is a file on its own, and {command} needs a save.")
    return one_save(place)


def saves_at(place: Save | Root, archive: Archive) -> list[Save]:
    """At least one, as a mistyped folder must not pass for an empty store."""
    saves = place.saves(archive) if isinstance(place, Root) else [place]
    if not saves:
        raise click.ClickException(f"there are no saves in {place}.")
    return saves


def one_save(place: Save | Root) -> Save:
    if isinstance(place, Root):
        first = saves_at(place, Access((), Limits()).strict)[0]
        raise click.UsageError(f"{place} is a store. Name one of its saves, such as {first}.")
    return place


def resolve(text: str) -> Place:
    """What the text would name, whether or not anything is there."""
    if is_url(text):
        return _on_server(text)
    if not text.strip() or "\0" in text:
        raise click.UsageError("the path is blank, or is not a path.")
    path = Path(os.path.realpath(text))
    if place := _in_database(path, text):
        return place
    if path.parent.suffix == ZIP_SUFFIX and path.parent.is_file():
        return replace(_on_disk(path.parent, text), file=path.name)
    if path.suffix == ZIP_SUFFIX and not path.is_dir():
        return _on_disk(path, text)
    if not path.is_dir() and any(path.name.endswith(each) for each in extensions_in(path.parent)):
        return replace(_on_disk(path.parent, text), file=path.name)
    if path.is_dir() and not extensions_in(path) and root_of_history(path) is None:
        if any(each.name == BACKUP_FOLDER and (each.parent / WORK_FOLDER).is_dir() for each in (path, *path.parents)):
            if not (path / WORK_FOLDER).is_dir():
                raise click.UsageError(f"{text} is not a store. Name one copy in it, or the store that it belongs to.")
        root = root_of(path, itself=True)
        if root == path or not has_lost_its_metadata(path):
            return root_at(text)
    return path if path.exists() and not path.is_dir() else _on_disk(path, text)


def root_at(text: str) -> Root:
    path = Path(os.path.realpath(text))
    root = root_of(path, itself=True)
    prefix = "".join(f"{part}/" for part in path.relative_to(root).parts)
    return Root((FolderSlots(root), ZipSlots(root)), _base(root, text), prefix)


def root_of_store(store: Store) -> Root:
    if isinstance(store, LocalStore | SqliteSlots):
        return Root((store,), _base(store.root, "." if store.root.is_relative_to(Path.cwd()) else str(store.root)))
    return Root((store,), _base_of_store(store))


def in_database(save: Save) -> Save:
    """A slot on disk as a game with chunks sees it, whose `SqliteStore` takes over the saves that are there."""
    return replace(save, store=database_at(save.store.root)) if isinstance(save.store, LocalStore) else save


def check_hides_nothing(new: Save, source: Save) -> None:
    """A game that finds one slot in two kinds of store loads only one of them."""
    if isinstance(new.store, LocalStore) and not new.store._holds(new.slot):
        other = replace(new, store=(ZipSlots if isinstance(new.store, FolderSlots) else FolderSlots)(new.store.root))
        assert isinstance(other.store, LocalStore)
        is_source = (repr(other.store), other.slot) == (repr(source.store), source.slot)
        if other.store._holds(new.slot) and not is_source:
            raise InvalidRequest(f"{other} is the same slot to a game. Name that as the destination, or another slot.")


def database_at(root: Path) -> Store:
    store = SqliteStore(root)
    click.get_current_context().call_on_close(store.close)
    return store


def _in_database(path: Path, typed: str) -> Save | Root | None:
    """A SqliteStore's slots have the paths that a FolderStore's would, though nothing is there on the disk."""
    root = next((each for each in (path, *path.parents) if each.exists()), path)
    if root.name == DATABASE_FILE and root == path:
        root = path = path.parent
    if not (root / DATABASE_FILE).is_file():
        return None
    store, base, name = SqliteSlots(root), _base(root, typed), path.relative_to(root).as_posix()
    click.get_current_context().call_on_close(store.close)
    # A game that has changed its kind of store has slots of both kinds, until it has saved each again.
    on_disk, prefix = (FolderSlots(root), ZipSlots(root)), "" if root == path else f"{name}/"
    if root == path or store.slots(prefix):
        return Root((store, *on_disk), base, prefix)
    if name.endswith(ZIP_SUFFIX) and not store.slots(name):
        return None
    slot, copy = slot_and_copy(name)
    is_elsewhere = not store._holds(slot) and any(each._holds(slot) or each.history(slot) for each in on_disk)
    return None if is_elsewhere else Save(store, base, slot, copy)


def _on_server(text: str) -> Save | Root:
    url, name = _split_url(text)
    store = open_store(url)
    if store is None:
        raise click.UsageError(
            f"{text.partition(':')[0]}:// is not a kind of store. Use postgresql://, s3:// or https://."
        )
    click.get_current_context().call_on_close(store.close)
    if not name or name.endswith("/"):
        return Root((store,), _base_of_store(store), name)
    return Save(store, _base_of_store(store), *slot_and_copy(name))


def _split_url(text: str) -> tuple[str, str]:
    """At the `#` before the slot. One in a password would have the rest of it printed as a slot's name."""
    url, _, name = text.partition("#")
    in_password = "@" in name and "@" not in url and re.search(r"://[^/]*:(?![0-9]+/)", url)
    if in_password or ("#" in text and re.search(r"password=[^&]*$", url)):
        raise click.UsageError(
            "the URL has a '#' in or directly after its password. Write one that is part of it as %23, or give the "
            "password in PGPASSWORD."
        )
    return url, name


def _base_of_store(store: Store) -> str:
    """The repr of a game's own store is not used, as it may hold a secret."""
    return (address_of(store) if isinstance(store, ServerStore) else type(store).__name__) + "#"


def _on_disk(path: Path, typed: str) -> Save:
    is_zip = path.suffix == ZIP_SUFFIX and not path.is_dir()
    bare = path.with_suffix("") if is_zip else path
    root = root_of_history(bare) or root_of(bare, itself=False)
    store = ZipSlots(root) if is_zip else FolderSlots(root)
    return Save(store, _base(root, typed), *slot_and_copy(bare.relative_to(root).as_posix()))


def _base(root: Path, typed: str) -> str:
    try:
        shown = root if os.path.isabs(typed) else Path(os.path.relpath(root))
    except ValueError:  # On another drive.
        shown = root
    return "" if shown == Path() else shown.as_posix().rstrip("/") + "/"
