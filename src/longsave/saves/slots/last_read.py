"""What a manager, or a snapshot, remembers of a slot."""

from __future__ import annotations

from msgspec import Struct

from longsave.archive.archive import Head
from longsave.errors import SaveError
from longsave.saves.slots.history import Reason
from longsave.stores.protocol import Commit


class Packed(Struct, frozen=True):
    """A save that is ready for the store."""

    head: Head
    commit: Commit


class LastRead(Struct, kw_only=True):
    """A slot as it was last loaded or saved here. With no `token`, it was empty.

    `head` is that of the save in place or, after a fallback, of the backup that stood in for it. `keep` is why the
    save in place must not simply rotate out. `failure` is that of the last load. `attempts` has the checksums
    of the commits since, which did not finish here but may have been written. `in_doubt` is the last of them.
    """

    token: str | None = None
    head: Head | None = None
    keep: Reason | None = None
    failure: SaveError | None = None
    attempts: set[str] = set()
    in_doubt: Packed | None = None
