"""What a sync reports."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, get_args

from longsave.errors import InvalidRequest, SaveError
from longsave.saves.results import SlotName, SlotOverview

Choice = Literal["ours", "theirs", "both"]


@dataclass(frozen=True)
class SyncConflict:
    """A slot whose two saves each have progress that the other lacks. `ours` is this manager's."""

    slot: SlotName
    ours: SlotOverview
    theirs: SlotOverview
    _resolve: Callable[[Choice], SlotName | None] = field(repr=False, compare=False)

    def resolve(self, choice: Choice) -> SlotName | None:
        """Put the chosen save in the slot on both sides, and keep the other aside. It waits for the remote.

        With `"both"`, ours stays and theirs gets a new slot, which is returned. Raises `Conflict` if the other save
        has been played further since the sync.
        """
        if choice not in get_args(Choice):
            raise InvalidRequest(f'a conflict is resolved with "ours", "theirs" or "both", not {choice!r}.')
        return self._resolve(choice)


@dataclass(frozen=True)
class SyncResult:
    """`pushed` has the slots that changed on the remote, and `pulled` those that changed here, deletes included.

    A merged slot is in both. `pulled` also has what a sync that failed had pulled by then. `deleted` has those of
    `pulled` that are gone. `skipped` has the slots that were left as they are, such as a half-copied one, each with
    its error. The next sync tries them again.
    """

    pushed: list[SlotName] = field(default_factory=list)
    pulled: list[SlotName] = field(default_factory=list)
    conflicts: list[SyncConflict] = field(default_factory=list)
    skipped: dict[SlotName, SaveError] = field(default_factory=dict)
    deleted: list[SlotName] = field(default_factory=list)


@dataclass(frozen=True)
class SyncProgress:
    """`done` of the `total` slots are finished, and `slot` is the one in hand. `bytes` have moved so far."""

    slot: SlotName
    done: int
    total: int
    bytes: int
