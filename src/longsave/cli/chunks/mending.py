"""Putting chunks from other copies into a save, and leaving everything else in it as it is."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from longsave.archive.chunks.survey import Damage
from longsave.archive.chunks.tree import Change, Tree
from longsave.archive.content import Content
from longsave.cli.chunks.worlds import World
from longsave.cli.storage.access import Access
from longsave.cli.storage.places import Save
from longsave.cli.storage.slots import Found, check_rewritable, draft_of, put, storage_for
from longsave.data.document import Document
from longsave.saves.slots.history import Reason
from longsave.saves.slots.writing import WorldDraft
from longsave.stores.chunks.protocol import Upload

Donor = tuple[Found, World]


@dataclass
class Mend:
    """What is to change in one world. `sources` says where each change is from. `left` is the damage that stays."""

    world: World
    encrypts: bool
    versions: Mapping[int, int]
    changes: dict[str, Change] = field(default_factory=dict)
    sources: dict[str, Donor] = field(default_factory=dict)
    removed: list[Damage] = field(default_factory=list)
    left: list[Damage] = field(default_factory=list)
    size: int = 0
    """How many chunks it has once it is committed."""

    @classmethod
    def of(cls, found: Found, world: World) -> Mend:
        description = world.tree.description
        encrypts = found.whole().head.format.hides_content and description.key is not None
        return cls(world, encrypts, description.versions, size=len(world.tree))

    def take(self, damage: Damage, donors: Sequence[Donor], *, drops_lost: bool = False) -> None:
        """Each chunk comes from the first donor that has it whole."""
        wanted, changes, sources = [damage.path], {}, {}
        for donor in donors:
            tree, asked, wanted = donor[1].tree, wanted, []
            for path in asked:
                for each in list(tree.found_at(path)) or [Damage(path, None, "it is not there.")]:
                    if isinstance(each, Damage):
                        wanted.append(each.path)
                    else:
                        changes[each[0].key] = self.world.tree.taken_from(tree, *each, encrypts=self.encrypts)
                        sources[each[0].key] = donor
        if wanted and not drops_lost:  # A part of the index stays as it is, or its lost chunks would pass for new.
            self.left.append(damage)
            return
        self.removed.append(damage)
        self.changes |= changes
        self.sources |= sources


def commit_mends(found: Found, mends: Sequence[Mend], reason: Reason, access: Access) -> Save | None:
    """Returns where the save that this replaces is kept."""
    check_rewritable(found)
    storage, draft, pins = storage_for(found.save), draft_of(found, access), list[str]()

    def drafted(mend: Mend) -> WorldDraft:
        old = mend.world.content
        tree, upload = mend.world.tree.mended(
            mend.changes, mend.removed, mend.versions, storage, encrypts=mend.encrypts
        )
        mend.size = len(tree)
        pins.append(upload.pin)
        content = _content_of(tree, upload, mend, access)
        return WorldDraft(old.key, old.name, lambda *_: (content, upload), lambda: None)

    worlds = list(map(drafted, mends))
    contents = [content for content in draft.contents if all(content.key != each.key for each in worlds)]
    kept = put(replace(draft, contents=contents, worlds=worlds), found, found, reason, access)
    storage.unpin(pins)
    return kept


def _content_of(tree: Tree, upload: Upload, mend: Mend, access: Access) -> Content:
    old = mend.world.content
    has_mismatches = any(each.traits.has_mismatches for each in [old, *(w.content for _, w in mend.sources.values())])
    traits = replace(old.traits, chunks=str(upload.root), has_mismatches=has_mismatches)
    document = Document.of_plain(tree.description.to_data(), traits)
    return Content.encode(old.key, old.version, old.name, document, old.format, access.limits)
