"""`longsave restore`: a whole save, or just some of its chunks."""

from __future__ import annotations

import click

from longsave.archive.archive import is_damage
from longsave.cli.chunks.restoring import restore_chunks
from longsave.cli.chunks.worlds import chunk_option, roots_of
from longsave.cli.output import say, warn, when
from longsave.cli.problems import about
from longsave.cli.storage.access import Access, access_options
from longsave.cli.storage.health import examine
from longsave.cli.storage.places import Save, backup_option, locate_save, reader_of, resolve
from longsave.cli.storage.slots import (
    Found,
    draft_of,
    find_to_replace,
    put,
    say_where_kept,
)
from longsave.errors import NotFound, SaveError, StoreFailed
from longsave.saves.slots.fallback import earlier_saves, stand_ins
from longsave.saves.slots.history import Reason


@click.command(short_help="Bring back a backup or a kept save.")
@click.argument("path", metavar="SAVE")
@backup_option
@click.option("--to", metavar="SLOT", help="The path of the slot to put it in.  [default: its own]")
@click.option("--chunks", is_flag=True, help="Take only the chunks that are damaged in the slot.")
@chunk_option
@click.option("-p", "--provider", metavar="KEY", help="The world that --chunk is in, if there are several.")
@click.option("--drop-lost", is_flag=True, help="Remove damaged chunks that no copy has, for the game to generate.")
@access_options
def restore(
    path: str,
    backup: int | None,
    to: str | None,
    chunks: bool,
    chunk: str | None,
    provider: str | None,
    drop_lost: bool,
    access: Access,
) -> None:
    """Make a backup or a kept save the current one. The save that it replaces is kept, and no backup moves.

    SAVE is the path of the copy, as inspect lists it. Given a slot, it takes the newest good copy of the same
    playthrough, as a load's fallback would. If only chunks of that slot are damaged, it takes only those.

    A damaged copy is refused. If no copy has some damaged chunk whole, it restores the others, names that one and exits
    1. If part of a world's index is damaged, all the chunks in that part come from the copy, and those that were made
    since are dropped and counted.
    """
    save = locate_save(path, "restore", backup)
    if save.file is not None:
        raise click.UsageError(f"a save is restored whole, not file by file. Name {save}.")
    slot = save.at(None) if to is None else resolve(to)
    if not isinstance(slot, Save) or slot.file is not None:
        raise click.UsageError(f"--to takes the path of a slot, which {slot} is not.")
    if (chunk is not None and (chunks or drop_lost)) or (provider is not None and chunk is None):
        raise click.UsageError("-p goes with --chunk, and --chunks and --drop-lost go without it.")
    is_named = save.copy is not None or to is not None
    with about(str(slot)):
        # Whatever is wrong with a world that loads, it is no reason to put the player back.
        loads = not is_named and examine(save, access, chunks=False).problem is None
        has_damaged_chunks = loads and examine(save, access).problem is not None
    if chunks or drop_lost or has_damaged_chunks or chunk is not None:
        restore_chunks(slot, save if is_named else None, provider, chunk, drop_lost, access)
        return
    with about(str(save)):
        source = examine(save, access, chunks=False) if save.copy is not None else _newest_good_copy(save, access)
        head = source.whole().head
    with about(str(slot)):
        draft = draft_of(source, access)
        kept = put(draft, source, find_to_replace(slot, access), Reason.RESTORED, access)
        problem = examine(slot, access).problem if roots_of(source) else None
    say(("Restored", "green"), f" {slot} from {source.save}, saved {when(head.manifest.written_at)}.")
    say_where_kept(kept)
    if problem is not None:
        warn(f"{slot}: {problem}")


def _newest_good_copy(save: Save, access: Access) -> Found:
    """Of the same playthrough, among those that a load could fall back to."""
    current, reader = examine(save, access, chunks=False), reader_of(save.store, access.strict)
    if current.head is None and current.problem is not None and is_damage(current.problem):
        try:  # With no metadata to say which playthrough it was, a load's fallback knows best.
            fetched = reader.fetch(save.slot, None, lambda opened: opened, lambda _: None, fallback=True, repair=False)
            return examine(save.at(fetched.copy), access, chunks=False)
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
            if (earlier := examine(save.at(choice.copy), access, chunks=False)).problem is None:
                return earlier
    raise NotFound("it has no good backup of the same playthrough. `longsave inspect` lists every copy; name one.")
