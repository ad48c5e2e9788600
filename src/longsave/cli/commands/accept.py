"""`longsave accept`."""

from __future__ import annotations

import click

from longsave.archive.manifest import Altered
from longsave.cli.chunks.worlds import description_of
from longsave.cli.output import say
from longsave.cli.problems import about
from longsave.cli.storage.access import Access, access_options
from longsave.cli.storage.places import locate_save
from longsave.cli.storage.slots import (
    Found,
    check_rewritable,
    draft_of,
    find_to_replace,
    put,
    say_where_kept,
)
from longsave.errors import CorruptData
from longsave.saves.slots.history import Reason


@click.command(short_help="Accept a save that was edited by hand.")
@click.argument("path", metavar="SAVE")
@access_options
def accept(path: str, access: Access) -> None:
    """Give a save that was edited by hand new checksums, so that the game loads it. Every file must parse."""
    save = locate_save(path, "accept")
    with about(str(save)):
        found = find_to_replace(save, access)
        if found.problem is None:
            say(f"{save} loads as it is. There is nothing to accept.")
            return
        if not isinstance(found.problem, Altered):
            raise found.problem
        if found.opened is None:
            raise CorruptData("an encrypted save cannot be edited by hand, so files were swapped. Restore a backup.")
        check_rewritable(found)
        for content in found.opened.contents.values():
            description_of(content, access)
        kept = put(draft_of(found, access), found, found, Reason.EDITED, access)
    say(("Accepted", "green"), f" the changes to {', '.join(_edited_files(found, access))} in {save}.")
    say_where_kept(kept)


def _edited_files(found: Found, access: Access) -> list[str]:
    assert found.stored is not None and found.head is not None
    listed = access.lenient.head(found.stored.files).manifest.entries or ()
    names = [entry.file_name for entry in listed if entry not in (found.head.manifest.entries or ())]
    try:
        access.strict.head(found.stored.files)
    except Altered:
        names.append(found.head.format.metadata_name)
    return names
