"""`longsave accept` and `longsave restore`: the two ways out of a save that does not match its checksums."""

from __future__ import annotations

import click

from longsave.archive.archive import is_damage
from longsave.archive.manifest import Altered
from longsave.cli.output import say, when
from longsave.cli.problems import about
from longsave.cli.storage.access import Access, access_options
from longsave.cli.storage.health import examine
from longsave.cli.storage.places import Save, backup_option, locate_save, reader_of, resolve
from longsave.cli.storage.slots import (
    Found,
    check_rewritable,
    draft_of,
    find_to_replace,
    put,
    say_where_kept,
)
from longsave.errors import CorruptData, NotFound, SaveError, StoreFailed
from longsave.saves.slots.fallback import earlier_saves, stand_ins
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


@click.command(short_help="Bring back a backup or a kept save.")
@click.argument("path", metavar="SAVE")
@backup_option
@click.option("--to", metavar="SLOT", help="The path of the slot to put it in.  [default: its own]")
@access_options
def restore(path: str, backup: int | None, to: str | None, access: Access) -> None:
    """Make a backup or a kept save the current one. The save that it replaces is kept, and no backup moves.

    SAVE is the path of the copy, as inspect lists it. Given a slot, it takes the newest good copy of the same
    playthrough, as a load's fallback would.
    """
    save = locate_save(path, "restore", backup)
    if save.file is not None:
        raise click.UsageError(f"a save is restored whole, not file by file. Name {save}.")
    slot = save.at(None) if to is None else resolve(to)
    if not isinstance(slot, Save) or slot.file is not None:
        raise click.UsageError(f"--to takes the path of a slot, which {slot} is not.")
    with about(str(save)):
        source = examine(save, access) if save.copy is not None else _newest_good_copy(save, access)
        head = source.whole().head
    with about(str(slot)):
        draft = draft_of(source, access, keeps_time=False)
        kept = put(draft, source, find_to_replace(slot, access), Reason.RESTORED, access)
    say(("Restored", "green"), f" {slot} from {source.save}, saved {when(head.manifest.written_at)}.")
    say_where_kept(kept)


def _newest_good_copy(save: Save, access: Access) -> Found:
    """Of the same playthrough, among those that a load could fall back to."""
    current, reader = examine(save, access), reader_of(save.store, access.strict)
    if current.head is None and current.problem is not None and is_damage(current.problem):
        try:  # With no metadata to say which playthrough it was, a load's fallback knows best.
            fetched = reader.fetch(save.slot, None, lambda opened: opened, lambda _: None, fallback=True, repair=False)
            return examine(save.at(fetched.copy), access)
        except StoreFailed:
            raise
        except SaveError:
            pass
    elif current.head is None and current.stored is not None:
        current.whole()  # Raises: it needs a key, say, and may be perfectly good.
    else:
        history = reader.history.entries(save.slot)
        choices = (
            earlier_saves(history)
            if current.stored is None
            else stand_ins(access.lenient, current.stored.files, history)
        )
        for choice in choices or ():
            if (earlier := examine(save.at(choice.copy), access)).problem is None:
                return earlier
    raise NotFound("it has no good backup of the same playthrough. `longsave inspect` lists every copy; name one.")
