"""The identity that goes with a game's state into whichever slot it is saved."""

from __future__ import annotations

import itertools
import os
from datetime import datetime
from uuid import UUID

from longsave.archive.ancestry import Lineage, extended, new_run
from longsave.archive.manifest import Manifest


class Playthrough:
    """Numbers the saves of one state. No two objects may share a run, or different saves would look like one."""

    def __init__(self, last: Lineage | None = None, created_at: datetime | None = None) -> None:
        """A new game, or a state that goes on from the save `last`."""
        self._id = str(UUID(bytes=os.urandom(16), version=4)) if last is None else last.playthrough
        self._last, self.created_at = last, created_at
        self._start_run()

    @classmethod
    def after(cls, manifest: Manifest) -> Playthrough:
        return cls(manifest.lineage, manifest.created_at)

    def __reduce__(self) -> tuple[object, ...]:
        """A copy goes on from the same save, in a run of its own."""
        return Playthrough, (self._last, self.created_at), {"_id": self._id}

    def next_save(self) -> Lineage:
        """A save that fails still uses up its number, since it may have been written all the same."""
        if self._process != os.getpid():
            self._start_run()
        start, count = self._start, next(self._counts)
        ancestry, saves = ("", 0) if start is None else (start.ancestry, start.saves)
        self._last = lineage = Lineage(self._id, extended(ancestry, self._run, count), saves + count, 0)
        return lineage

    def _start_run(self) -> None:
        self._start, self._run, self._counts, self._process = self._last, new_run(), itertools.count(1), os.getpid()
