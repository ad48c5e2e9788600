"""Which copies may stand in for a damaged save: only those that are known to be of its playthrough."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from longsave.archive.archive import Archive
from longsave.archive.format import candidates
from longsave.errors import SaveError
from longsave.saves.slots.history import Condition, Entry, Reason

_ID_OR_TIME = rb"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|CreatedAtUtc.{1,8}[0-9-]{10}T[0-9:.]{8,}\+00:00"


def earlier_saves(history: Sequence[Entry]) -> list[Entry]:
    """The legible copies that a game could go back to, newest first."""
    usable = [each for each in history if each.manifest is not None and each.reason is not Reason.UNREADABLE]
    return sorted(usable, key=lambda each: each.order, reverse=True)


def stand_ins(archive: Archive, damaged: Mapping[str, bytes], history: Sequence[Entry]) -> list[Entry] | None:
    """The best first. None if the playthrough of the `damaged` files cannot be told."""
    earlier = earlier_saves(history)
    with suppress(SaveError):
        lost = Entry(None, lineage=archive.head(damaged).manifest.lineage)
        alike = [each for each in earlier if _playthrough(each) == _playthrough(lost)]
        return sorted(alike, key=lost.descends_from, reverse=True)
    for format in candidates(archive.formats, damaged):
        with suppress(SaveError):
            raw = format.unwrap(damaged[format.metadata_name], archive.max_file_bytes)
            if (named := [each for each in earlier if _is_named_in(raw, each)]) or re.search(_ID_OR_TIME, raw):
                return named
    return _since_last_ending(earlier, history) or (None if earlier else [])


def _since_last_ending(earlier: Sequence[Entry], history: Sequence[Entry]) -> list[Entry]:
    """The copies that the save in place must go on from, though it no longer says so itself.

    A commit keeps a copy of any good save that it does not descend from, and a delete leaves a tombstone. Another
    playthrough may have begun at any of those, so only later copies count.
    """
    endings = [each for each in history if each.reason in (Reason.REPLACED, Reason.UNREADABLE, Reason.DELETED)]
    undated = {each.reason for each in endings if each.manifest is None and each.condition is not Condition.WHOLE}
    if undated - {Reason.UNREADABLE}:
        return []
    ended = max((each.order for each in endings), default=-1)
    later = [each for each in earlier if each.order > ended and each.reason is not Reason.STRAY]
    # A new game over an illegible save would have kept its good backups, but not what was kept already.
    later = [each for each in later if not undated or isinstance(each.copy, int)]
    return [each for each in later if _playthrough(each) == _playthrough(later[0])]


def _playthrough(entry: Entry) -> str | None:
    return None if entry.lineage is None else entry.lineage.playthrough


def _is_named_in(raw: bytes, entry: Entry) -> bool:
    manifest = entry.manifest
    assert manifest is not None
    return manifest.lineage.playthrough.encode() in raw or manifest.created_at.isoformat().encode() in raw
