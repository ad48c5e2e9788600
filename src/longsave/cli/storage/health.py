"""Whether a save is whole, as far as that can be told without the game's classes."""

from __future__ import annotations

from dataclasses import replace

from longsave.archive.archive import is_damage
from longsave.archive.manifest import Altered
from longsave.cli.chunks.worlds import DamagedChunks, damaged_chunks, worlds_in
from longsave.cli.output import Piece
from longsave.cli.storage.access import Access
from longsave.cli.storage.lone import decode_lone
from longsave.cli.storage.places import Save
from longsave.cli.storage.slots import Found, find
from longsave.data.collector import collector_paused
from longsave.data.flat import link
from longsave.data.plain import copy_plain
from longsave.errors import CorruptData, SaveError, Status, StoreFailed

_WORDS = {
    Status.NOT_FOUND: "missing",
    Status.WRONG_KEY: "needs its key",
    Status.VERSION_TOO_NEW: "too new",
    Status.TOO_LARGE: "too large",
    Status.RECOVERY_FAILED: "recovery is stuck",
    Status.CORRUPT_DATA: "unknown format",
}


def examine(save: Save, access: Access, *, chunks: bool = True) -> Found:
    """Checks every checksum, and parses every file. Without `chunks`, it looks no further into a world than a load."""
    found = find(save, access)
    if found.problem is not None:
        return found
    opened = found.whole()
    try:
        with collector_paused():
            for content in opened.contents.values():
                content.document(access.limits)
        if (menu := opened.head.manifest.menu) is not None:
            link(copy_plain(menu.tree), access.limits)
        # With no manifest, a provider's file that does not parse passes for an attachment.
        for name, raw in opened.head.attachments.items() if opened.head.is_legacy else ():
            if name.endswith(opened.head.format.extension):
                try:
                    decode_lone(name, raw, access)
                except SaveError as error:
                    raise error.within(name) from None
        with worlds_in(found, access) as worlds:
            for key, world in worlds.items():
                try:
                    world.tree.check_root()
                except CorruptData:
                    raise CorruptData(f"the index of the chunks of {key!r} is damaged, or is not there.") from None
            damage = {key: each for key, world in worlds.items() if chunks and (each := world.survey(access).damage)}
    except StoreFailed:
        raise
    except SaveError as error:
        return replace(found, problem=error)
    return replace(found, problem=damaged_chunks(damage)) if damage else found


def cautions(found: Found) -> list[str]:
    """What is worth knowing of a save that loads."""
    notes, save = [], found.save
    if found.head is not None and not found.head.manifest.has_checksums:
        notes.append(f"{save} has no checksums, so damage to it may go unnoticed.")
    if save.copy is None and found.problem is None and save.store.leftovers(save.slot):
        notes.append(f"a save to {save} was interrupted. The next load recovers it, and gets what was checked here.")
    return notes


def verdict(problem: SaveError | None) -> Piece:
    if problem is None:
        return "ok", "green"
    if isinstance(problem, DamagedChunks):
        return "damaged chunks", "bold red"
    if is_damage(problem):
        return "edited or damaged" if isinstance(problem, Altered) else "damaged", "bold red"
    return _WORDS.get(problem.status, problem.status.value.replace("_", " ")), "yellow"
