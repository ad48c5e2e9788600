"""The other store of a sync, from what the game names it by."""

from __future__ import annotations

import os
from pathlib import Path

from longsave.errors import InvalidRequest, StoreFailed
from longsave.saves.config import store_for
from longsave.stores.protocol import Store


def remote_for(given: Store | str | os.PathLike[str], own: Store) -> Store:
    remote = store_for(given)
    ours, theirs = (getattr(store, "root", None) for store in (own, remote))
    if isinstance(ours, Path) and isinstance(theirs, Path):
        ours, theirs = ours.resolve(), theirs.resolve()
        if ours.is_relative_to(theirs) or theirs.is_relative_to(ours):
            raise InvalidRequest(
                f"{ours} and {theirs} overlap, so they cannot be synced.", hint="Choose another folder."
            )
    if remote is not given and isinstance(theirs, Path) and not theirs.parent.is_dir():
        raise StoreFailed(f"{theirs.parent} is not there.", hint="If it is on a drive, plug that in.")
    return remote
