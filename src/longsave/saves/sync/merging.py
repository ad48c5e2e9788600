"""Joining two saves that have diverged, where every provider that differs has a `merge`."""

from __future__ import annotations

from copy import copy

from msgspec.structs import replace

from longsave.archive.archive import Head
from longsave.archive.manifest import Manifest
from longsave.errors import ProviderFailed
from longsave.saves.detached import SnapshotWrite, built_snapshot, draft_of
from longsave.saves.loading import Load
from longsave.saves.parts import Parts
from longsave.saves.slots.decisions import Log
from longsave.saves.slots.reading import SlotReader
from longsave.saves.snapshot import Snapshot, origin_of
from longsave.saves.state.upgrading import Carried
from longsave.stores.protocol import Store


def hold_the_same(ours: Head, theirs: Head) -> bool:
    """As when two devices each loaded a save, and saved it again with no change."""

    def content(manifest: Manifest) -> object:
        files = {(each.key, each.version, each.sha256) for each in manifest.entries or ()}
        return manifest.version, files, repr(manifest.menu)

    heads = (ours.manifest, theirs.manifest)
    return all(each.has_checksums for each in heads) and content(heads[0]) == content(heads[1])


def may_merge(parts: Parts, ours: Head, theirs: Head) -> bool:
    """As far as the metadata can tell, so that a world which cannot merge is not loaded to find that out."""
    if not any(entry.has_merge for entry in parts.registry.in_order()):
        return False
    if ours.manifest.version != theirs.manifest.version or ours.format is not theirs.format:
        return ours.manifest.roots == theirs.manifest.roots
    their_files = {each.key: each for each in theirs.manifest.entries or ()}
    for file in ours.manifest.entries or ():
        other, provider = their_files.get(file.key, file), parts.registry.saved(file.key)
        if other.version == file.version and other.sha256 != file.sha256 and not (provider and provider.has_merge):
            return False
    return ours.manifest.roots == theirs.manifest.roots


def merge(parts: Parts, remote: Store, slot: str, log: Log) -> bool:
    """Write the joined save here, as the next after ours. False if a provider differs that cannot merge."""
    their_parts = copy(parts)
    their_parts.reader = SlotReader(remote, parts.archive, parts.config.backups, parts.config.verifier)
    (ours, our_head), (theirs, their_head) = _read(parts, slot), _read(their_parts, slot)
    our_files, their_files = _fingerprints(parts, ours), _fingerprints(parts, theirs)
    differing = [key for key in our_files if their_files.get(key, our_files[key]) != our_files[key]]
    providers = [entry for entry in map(parts.registry.saved, differing) if entry is not None and entry.has_merge]
    if len(providers) < len(differing) or not _take_what_only_they_have(ours, theirs):
        return False
    for entry in providers:
        ours[entry.key] = entry.call("merge", ours[entry.key], theirs[entry.key])
        if ours[entry.key] is None and theirs[entry.key] is not None:
            raise ProviderFailed(f"{entry.label}: merge() returned None.", hint="Return the joined state.")
    played = max(our_head.manifest.played, their_head.manifest.played)
    write = SnapshotWrite(parts, {slot: ours}, False, lenient=parts.config.is_lenient, played=played)
    playthrough = origin_of(ours).playthrough
    assert playthrough is not None
    # Decided first, for a save that this one descends from, so that a sync which is cut never merges twice.
    log.decide(playthrough.next_save(), their_head.manifest.lineage)
    write.commit()
    return True


def _read(parts: Parts, slot: str) -> tuple[Snapshot, Head]:
    load = Load(parts, slot, None)
    load.fetch(repair=False)
    return built_snapshot(load), load.fetched.head


def _fingerprints(parts: Parts, snapshot: Snapshot) -> dict[str, tuple[int, str]]:
    """Of each provider's data, as it would be saved today."""
    draft = draft_of(parts, snapshot, lenient=parts.config.is_lenient)
    return {each.key: (each.version, each.sha256()) for each in draft.contents}


def _take_what_only_they_have(ours: Snapshot, theirs: Snapshot) -> bool:
    """Such as the data of a mod that only the other device has. False if that shares objects with the rest."""
    origin = origin_of(ours)
    carried, their_carried = origin.carried or Carried(), origin_of(theirs).carried or Carried()
    added = {key: part for key, part in their_carried.parts.items() if key not in carried.parts}
    origin.carried = replace(carried, parts={**carried.parts, **added})
    ours.update({key: state for key, state in theirs.items() if key not in ours})
    return not any(part.traits.has_links for part in added.values())
