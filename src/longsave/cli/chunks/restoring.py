"""What `longsave restore` does for chunks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import click

from longsave.archive.chunks.survey import Damage
from longsave.cli.chunks.mending import Donor, Mend, commit_mends
from longsave.cli.chunks.worlds import World, in_words, name_of_chunk, one_world, open_worlds
from longsave.cli.output import say, when
from longsave.cli.problems import about
from longsave.cli.storage.access import Access
from longsave.cli.storage.places import Save
from longsave.cli.storage.slots import Found, find, find_to_replace, say_where_kept
from longsave.errors import CorruptData, InvalidRequest, NotFound
from longsave.guard.text import count, in_natural_order
from longsave.saves.slots.history import Reason

_SHARED = (
    "A backup shares every chunk that has not changed since, damage and all, so only a copy with an older version "
    "helps, or one from another store."
)


def restore_chunks(
    slot: Save, source: Save | None, provider: str | None, key: str | None, drops_lost: bool, access: Access
) -> None:
    """The one chunk `key`, or else all that are damaged. With no `source`, from the slot's own history."""
    with about(str(slot)):
        current = find_to_replace(slot, access)
        current.whole()
        worlds = open_worlds(current, access)
        if key is not None or not worlds:
            worlds = {(world := one_world(worlds, provider)).content.key: world}
    with about(str(source or slot)):
        donors = _history_of(current, access) if source is None else _donors_in(find(source, access), access)
        by_world = {name: [each for each in donors if _can_give(each[1], world)] for name, world in worlds.items()}
        if source is not None and not any(by_world.values()):
            raise InvalidRequest(f"it is not a save of the world in {slot}, or is from a later version of the game.")
    with about(str(slot)):
        mends = [Mend.of(current, world) for world in worlds.values()]
        for mend, theirs in zip(mends, by_world.values(), strict=True):
            if key is not None:
                _take_one(mend, key, theirs)
                continue
            survey = mend.world.survey(access)
            mend.versions = survey.versions
            for damage in survey.damage:
                mend.take(damage, theirs, drops_lost=drops_lost)
        if changed := [mend for mend in mends if mend.removed]:
            try:
                kept = commit_mends(current, changed, Reason.RESTORED, access)
            except CorruptData as error:
                error.add_hint("`longsave export --salvage` and `import --salvage` move the slot to a new database.")
                raise
            _report(slot, changed)
            say_where_kept(kept)
    if left := [f"{mend.world.content.key!r} still has damage in {in_words(mend.left)}" for mend in mends if mend.left]:
        raise click.ClickException(
            f"{slot}: {'; '.join(left)}. {_SHARED} Name another slot or an exported file, with --chunks --to {slot}, "
            "or give --drop-lost to let the game generate them."
        )
    if not changed:
        say(f"{slot} has no damaged chunks.")


def _donors_in(found: Found, access: Access) -> list[Donor]:
    found.whole()
    return [(found, world) for world in open_worlds(found, access).values()]


def _history_of(current: Found, access: Access) -> list[Donor]:
    """The saves that it goes on from come first, and the newest of them first of all."""
    donors, lineage = [], current.whole().head.manifest.lineage
    for copy in current.save.history():
        if (found := find(copy, access)).problem is None:
            with suppress(CorruptData):
                donors += _donors_in(found, access)

    def nearness(donor: Donor) -> tuple[bool, int]:
        theirs = donor[0].whole().head.manifest.lineage
        return lineage.descends_from(theirs), theirs.order

    return sorted(donors, key=nearness, reverse=True)


def _can_give(donor: World, world: World) -> bool:
    is_same = donor.tree.description.world == world.tree.description.world
    return is_same and donor.content.version <= world.content.version


def _take_one(mend: Mend, typed: str, donors: Sequence[Donor]) -> None:
    """The newest version that is not the one in the slot. That very one will do if the slot's is damaged."""
    tree, keys = mend.world.tree, []
    for world in [mend.world, *(world for _, world in donors)]:
        with suppress(NotFound, CorruptData):
            keys.append(world.key_for(typed))
    key = keys[0] if keys else mend.world.key_for(typed)
    id, path = tree.id_of(key), tree.path_of(key)
    is_whole = not any(isinstance(each, Damage) for each in tree.found_at(path))
    for donor in donors:
        with suppress(CorruptData):
            if not mend.changes and not (is_whole and donor[1].tree.id_of(key) == id):
                mend.take(Damage(path, key, ""), [donor])
    mend.left.clear()
    if not mend.changes:
        raise NotFound(f"there is no other whole version of {name_of_chunk(mend.world.content.key, key)}. {_SHARED}")


def _report(slot: Save, mends: Sequence[Mend]) -> None:
    for mend in mends:
        provider, by_source = mend.world.content.key, defaultdict(list)
        for key, (found, _) in mend.sources.items():
            by_source[str(found.save), found.whole().head.manifest.written_at].append(key)
        for (source, moment), keys in by_source.items():
            names = " ".join(sorted(keys, key=in_natural_order))
            what = f" {count(len(keys), 'chunk')} of {provider!r} in {slot}"
            say(("Restored", "green"), f"{what} from {source}, saved {when(moment)}: {names}")
        if (lost := len(mend.world.tree) - mend.size) > 0:
            names = "".join(f" {each.key}" for each in mend.removed if each.key and each.key not in mend.changes)
            what = f" {count(lost, 'chunk')} of {provider!r} that no copy has, for the game to generate"
            say(("Dropped", "yellow"), what, f":{names}" if names else ".")
