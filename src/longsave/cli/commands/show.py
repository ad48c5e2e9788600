"""`longsave show`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from longsave.cli.chunks.worlds import World, chunk_option, counts_of, one_world, open_worlds
from longsave.cli.output import print_data
from longsave.cli.problems import about
from longsave.cli.storage.access import Access, access_options
from longsave.cli.storage.lone import decode_lone, read_lone
from longsave.cli.storage.places import backup_option, locate, one_save
from longsave.cli.storage.slots import Found, find
from longsave.cli.storage.view import chosen_key, flat_form, provider_option, view_of
from longsave.errors import SaveError
from longsave.guard.text import in_natural_order
from longsave.stores.names import is_metadata


@click.command(short_help="Print a save as JSON.")
@click.argument("path", metavar="SAVE")
@provider_option
@chunk_option
@backup_option
@click.option("--metadata", is_flag=True, help="The metadata file, in place of the data.")
@click.option("--json", is_flag=True, hidden=True, expose_value=False)  # It always is.
@access_options
def show(
    path: str, provider: str | None, chunk: str | None, backup: int | None, metadata: bool, access: Access
) -> None:
    """Print a save, one of its files or a blob as JSON, whatever its format.

    With -p, a world of chunks is printed as a list of its keys. If the save is damaged, it prints what it can read
    and exits 1.
    """
    place = locate(path, backup)
    if isinstance(place, Path):
        if provider is not None or chunk is not None or metadata:
            raise click.UsageError(f"{path} is a file on its own, with no providers, chunks or metadata.")
        with about(path):
            print_data(flat_form(read_lone(place, access).document))
        return
    found = find(one_save(place), access)
    with about(str(found.save)):
        if chunk is not None and not metadata:
            world = one_world(open_worlds(found, access), provider)
            print_data(flat_form(world.chunk(world.key_for(chunk))[1]))
        elif provider is not None and not metadata and _is_world(found, provider):
            _list_keys(open_worlds(found, access)[provider], access)
        else:
            print_data(_wanted(found, provider, metadata, access))
        found.whole()  # Only now, so that what is legible of a damaged save is printed.


def _is_world(found: Found, provider: str) -> bool:
    content = None if found.opened is None else found.opened.contents.get(provider)
    return content is not None and bool(content.traits.chunks)


def _list_keys(world: World, access: Access) -> None:
    damage: list[SaveError] = []
    keys = sorted((entry.key for entry in world.tree.entries(damage.append)), key=in_natural_order)
    print_data({**counts_of(world.content, access), "keys": keys})
    if damage:
        raise damage[0]


def _wanted(found: Found, provider: str | None, metadata: bool, access: Access) -> Any:
    files, name = {} if found.stored is None else found.stored.files, None if provider else found.save.file
    if metadata:
        name = min(filter(is_metadata, files), default=None) if found.head is None else found.head.format.metadata_name
    elif provider is not None and found.opened is None and found.head is not None:
        name = next((each.file_name for each in found.head.manifest.entries or () if each.key == provider), None)
    if name is not None and name in files:  # Read by itself, so that damage to another file is no obstacle.
        return flat_form(decode_lone(name, files[name], access).document)
    opened = found.legible()
    key = chosen_key(found.save, provider, opened)
    view = view_of(opened, access, key)
    return view if key is None else view[key]["data"]
