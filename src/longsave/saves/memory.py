"""What a manager, or a snapshot, remembers of a slot."""

from __future__ import annotations

from msgspec import Struct

from longsave.archive.archive import Head
from longsave.errors import SaveError
from longsave.saves.keeping import Reason


class Commit(Struct, frozen=True):
    """A save as it is sent to the store. `label` is what the one that it replaces is kept as, for `keep`."""

    head: Head
    files: dict[str, bytes]
    expected: str | None
    keep: Reason | None
    label: str | None


class Seen(Struct, kw_only=True):
    """A slot as it was last loaded or saved here. With no `token`, it was empty.

    `head` is the save that the next one follows from, which after a fallback is a backup's. `keep` is why the
    save in place must not simply rotate out. `failure` is that of the last load. `attempts` has the checksums
    of saves whose commit reported an error, and may have landed all the same; `unanswered` is the last.
    """

    token: str | None = None
    head: Head | None = None
    keep: Reason | None = None
    failure: SaveError | None = None
    attempts: set[str] = set()
    unanswered: Commit | None = None


class Memory:
    def __init__(self) -> None:
        self.slots: dict[str, Seen] = {}
        self._saved_since_reset: set[str] | None = None

    def start_afresh(self) -> None:
        self._saved_since_reset = set()

    def is_first_save_of_new_game(self, slot: str) -> bool:
        return self._saved_since_reset is not None and slot not in self._saved_since_reset

    def loaded(self) -> None:
        self._saved_since_reset = None

    def note(self, slot: str, seen: Seen, *, from_backup: bool) -> None:
        """A load succeeded. That of a backup says nothing new about the save in place."""
        before = self.slots.get(slot)
        if from_backup and before is not None:
            if before.failure is not None:
                seen.keep = Reason.UNREADABLE  # The player turned to a backup because the save would not load.
            elif before.token == seen.token:
                seen.keep = seen.keep or before.keep
        self.slots[slot] = seen

    def keep_saves_with(self, key: str) -> None:
        for seen in self.slots.values():
            if seen.head is not None and any(entry.key == key for entry in seen.head.manifest.entries or ()):
                seen.keep = seen.keep or Reason.DROPPED

    def saved(self, slot: str, seen: Seen) -> None:
        self.slots[slot] = seen
        if self._saved_since_reset is not None:
            self._saved_since_reset.add(slot)

    def failed(self, slot: str, error: SaveError) -> None:
        self.slots[slot] = Seen(failure=restated(error, str(error)))


def restated(error: SaveError, message: str) -> SaveError:
    """An error with the same status, and without the traceback, which would keep all the loaded data alive."""
    kinds: list[type[SaveError]] = [cls for cls in type(error).__mro__ if cls.__module__ == SaveError.__module__]
    return kinds[0](message)
