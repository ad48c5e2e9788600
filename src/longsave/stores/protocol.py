"""What a store must do. Deciding what is worth keeping or recovering is the manager's job."""

from __future__ import annotations

import enum
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Protocol, TypeAlias

from longsave.errors import Conflict, InvalidRequest, NotFound, SaveError
from longsave.stores.chunks.protocol import ChunkStorage, Upload


class Leftover(enum.Enum):
    """What an interrupted commit left beside a slot."""

    INCOMING = "_tmp"
    """The new save, which may be incomplete."""
    OUTGOING = "_toDelete"
    """The save that was being replaced."""


Copy: TypeAlias = int | str | Leftover | None
"""One copy of a slot: None for the current save, a backup's number, a kept save's label, or a leftover."""


@dataclass(frozen=True)
class Stored:
    """One copy of a slot, as it was at one moment.

    `token` changes whenever the current save does; after a `metadata_only` read it means nothing.
    Where something is there but cannot be given as files (a broken zip, a file past the limit),
    `problem` says why, and the token still lets a commit move it aside.
    """

    files: Mapping[str, bytes]
    token: str
    problem: SaveError | None = None


@dataclass(frozen=True)
class Commit:
    """One slot's part in `Store.commit_all`: the arguments of `Store.commit`, and the lease that the writer holds.

    `uploads` and `unpins` are for a store that has `chunks`.
    """

    slot: str
    files: Mapping[str, bytes]
    expected: str | None
    backups: int
    keep_as: str | None = None
    lease: str | None = None
    uploads: Sequence[Upload] = field(default=(), compare=False)
    unpins: Sequence[str] = field(default=(), compare=False)


class Store(Protocol):
    """Keeps each slot's files, replacing them all at once, with numbered backups and kept saves.

    Subclass it and write the first five methods. The others have defaults. Methods may be called from any
    thread, and raise `StoreFailed` when the medium fails.
    """

    is_remote: bool = False
    """Whether each call is a request to a server, which makes the manager sparing with them."""

    chunks: ChunkStorage | None = None
    """Where it keeps the chunks of worlds, if it can. Such a store has `commit_all` and `keep`."""

    def slots(self, prefix: str = "") -> Iterable[str]:
        """The slots that start with `prefix` and have a current save or a leftover, in any order."""

    def read(self, slot: str, copy: Copy = None, *, max_bytes: int, metadata_only: bool = False) -> Stored | None:
        """One copy, or None if it is not there. No file longer than `max_bytes` is read into memory.

        With `metadata_only`, just the files named `metadata.*`, at a cost that the rest does not affect.
        """

    def history(self, slot: str) -> list[int | str]:
        """The numbers of the slot's backups and the labels of its kept saves, in any order."""

    def commit(
        self,
        slot: str,
        files: Mapping[str, bytes],
        *,
        expected: str | None,
        backups: int,
        keep_as: str | None = None,
    ) -> str:
        """Durably make `files` the current save, and return its token.

        Raises `Conflict`, changing nothing, unless the current token is `expected` (None: no save) and the
        label `keep_as` is free.
        The save it replaces is kept under the label `keep_as` if one is given. Otherwise, unless
        `backups` is 0, it becomes backup 1, the others follow without gaps, and those past `backups` go.
        Raises `InvalidRequest` for a new slot that is another's case twin, or inside or around another.
        """

    def remove(self, slot: str, copy: Copy = None) -> bool:
        """Durably delete one copy, leaving the others as they are. False if it was not there."""

    def commit_all(self, commits: Sequence[Commit]) -> list[str]:
        """Apply all the commits or none, and return their tokens in order. No order of slots can deadlock.

        After `StoreFailed`, the same call again applies them at most once: it returns if they are applied, then
        or now, and raises `Conflict` only if they never were.
        """
        if len(commits) > 1:
            raise InvalidRequest(
                f"{type(self).__name__} cannot write several slots in one transaction, so nothing was written. Use "
                "PostgresStore, SqliteStore or MemoryStore, or put what must change together in one slot."
            )
        if any(each.lease is not None for each in commits):
            raise no_leases(self)
        return [
            self.commit(each.slot, each.files, expected=each.expected, backups=each.backups, keep_as=each.keep_as)
            for each in commits
        ]

    def acquire_lease(self, slot: str, lease: str, *, holder: str, seconds: float, steal: bool = False) -> None:
        """For `seconds`, let only writers who give the id `lease` commit or remove the slot's current save.

        The others get `LeaseConflict`, and so does a writer who gives an id that is not the slot's live lease.
        The slot need not have a save. If it has another live lease, this raises `LeaseConflict` with that one's
        `holder` and the time left, unless `steal` is true.
        """
        raise no_leases(self)

    def renew_lease(self, slot: str, lease: str, *, seconds: float) -> bool:
        """Make a live lease last `seconds` from now. False if it has expired, or was stolen or released."""
        raise no_leases(self)

    def release_lease(self, slot: str, lease: str) -> None:
        """End the lease, if the slot still has it."""
        raise no_leases(self)

    def remove_if(self, slot: str, expected: str, *, lease: str | None = None) -> None:
        """Durably delete the current save. Raises `Conflict`, changing nothing, unless its token is `expected`."""
        if lease is not None:
            raise no_leases(self)
        with self.lock(slot, write=True):
            stored = self.read(slot, max_bytes=sys.maxsize)
            if stored is None or stored.token != expected:
                raise changed_meanwhile(slot)
            self.remove(slot)

    def keep(self, slot: str, label: str, files: Mapping[str, bytes]) -> bool:
        """Durably and atomically add `files` as a kept save, whether or not the slot has a current one.

        The other copies and the token stay as they are. Raises `Conflict` if the label is taken. A store
        that cannot do this returns False.
        """
        return False

    def vacated(self, prefix: str = "") -> Mapping[str, list[int | str]]:
        """The `history` of each slot that starts with `prefix`, has backups or kept saves, and is not in `slots`."""
        return {}

    def next_order(self, at_least: int) -> int:
        """A number from `at_least` up, and above all that this store has given before, in any process.

        Saves are sorted by it, so that setting the clock back cannot reorder them. It is below 2 ** 62.
        """
        return at_least

    def lock(self, slot: str, *, write: bool) -> AbstractContextManager[object]:
        """Keep other writers out of the slot. Re-entrant. With `write=False` it must work read-only."""
        return nullcontext()

    def leftovers(self, slot: str) -> list[Leftover]:
        """The candidates for recovery."""
        return []

    def promote(self, slot: str, leftover: Leftover, *, backups: int, keep_as: str | None = None) -> None:
        """Make a leftover the current save. What it replaces is treated as in `commit`."""
        raise NotFound(f"slot {slot!r} has no interrupted save to recover.")


class BatchingStore(Store):
    """A store that writes its own `commit_all`, of which one commit is a special case."""

    def commit(
        self,
        slot: str,
        files: Mapping[str, bytes],
        *,
        expected: str | None,
        backups: int,
        keep_as: str | None = None,
    ) -> str:
        return self.commit_all([Commit(slot, files, expected, backups, keep_as)])[0]


def no_leases(store: Store) -> InvalidRequest:
    return InvalidRequest(
        f"{type(store).__name__} has no leases. Use PostgresStore, S3Store, SqliteStore or MemoryStore."
    )


def changed_meanwhile(slot: str) -> Conflict:
    return Conflict(
        f"someone else changed slot {slot!r} since it was read here.",
        hint="Load or read it again and repeat the change, or pass force=True to replace it.",
    )
