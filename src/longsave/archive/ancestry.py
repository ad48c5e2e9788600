"""Where a save came from. Backups, fallback and sync all ask one question of it: does it descend from that one?

A *run* is the saves that one state makes between a load, or a new game, and the next load. A save's ancestry
lists the runs that led to it, oldest first, each with the number of its saves that did so. Its own run is last.
"""

from __future__ import annotations

import base64
import hashlib
import os
import re
from datetime import UTC, datetime, timedelta

from msgspec import Struct

from longsave.errors import CorruptData

MAX_RUNS = 64
MAX_ORDER = 1 << 60

_RUN = r"[A-Za-z0-9_-]{8}:[0-9]{1,18}"
_ANCESTRY = re.compile(f"{_RUN}( {_RUN})*")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Lineage(Struct, frozen=True):
    """A save's place among the others.

    `saves` counts the saves from the start of the playthrough to this one. `order` sorts the saves of a slot
    by when they were written. `is_recorded` is false for a save of longsave 1 or .NET, whose ancestors are unknown.
    """

    playthrough: str
    ancestry: str
    saves: int
    order: int
    is_recorded: bool = True

    def __post_init__(self) -> None:
        if not _ANCESTRY.fullmatch(self.ancestry):
            raise CorruptData("its Ancestry is malformed.")

    @classmethod
    def unrecorded(cls, playthrough: str, identity: bytes, saves: int, order: int) -> Lineage:
        """A run of one save, named after its content so that its own descendants can still list it."""
        return cls(playthrough, f"{_run_id(hashlib.sha256(identity).digest())}:1", saves, order, False)

    def descends_from(self, other: Lineage) -> bool:
        """True for `other` itself and its copies too. False where the ancestry does not reach back far enough."""
        run, _, count = other.ancestry.rpartition(" ")[2].partition(":")
        _, found, rest = self.ancestry.partition(f"{run}:")
        return self.playthrough == other.playthrough and bool(found) and int(rest.partition(" ")[0]) >= int(count)

    def is_same_save(self, other: Lineage) -> bool:
        """A copy, a conversion and an upgrade hold the same progress as their source."""
        own_runs = {each.ancestry.rpartition(" ")[2] for each in (self, other)}
        return self.playthrough == other.playthrough and len(own_runs) == 1


class Played(Struct, frozen=True):
    """When play made what a save holds. Continue and autosave go by this, so that copying a save is not playing it.

    `order` is that of the save which play made, and `copies` counts the copies from slot to slot since.
    """

    order: int
    copies: int = 0

    def __lt__(self, other: Played) -> bool:
        """A copy comes just before its original."""
        return (self.order, other.copies) < (other.order, self.copies)

    def copied(self) -> Played:
        return Played(self.order, self.copies + 1)


def new_run() -> str:
    return _run_id(os.urandom(6))


def extended(ancestry: str, run: str, count: int) -> str:
    return " ".join([*ancestry.split()[1 - MAX_RUNS :], f"{run}:{count}"])


def order_at(moment: datetime) -> int:
    """Orders follow the clock while it behaves, so that saves from different devices sort sensibly."""
    return max(0, (moment - _EPOCH) // timedelta(microseconds=1))


def _run_id(entropy: bytes) -> str:
    return base64.urlsafe_b64encode(entropy[:6]).decode()
