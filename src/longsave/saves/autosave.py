"""Saving every so often, to a few slots in turn."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING

from longsave.archive.ancestry import Played
from longsave.archive.archive import is_damage
from longsave.errors import InvalidRequest, ProviderFailed, SaveError, StoreFailed, Warn
from longsave.saves.results import SaveInfo, SlotName
from longsave.saves.slots.reading import SlotReader

if TYPE_CHECKING:
    from concurrent.futures import Future


class Autosave:
    """What `SaveManager.autosave` returns. Call `tick()` from the game loop.

    It never raises `Conflict`, because it keeps another window's save aside. It skips a slot that is damaged or newer,
    with a warning. If no slot is left, it replaces a damaged one and keeps that aside.
    """

    def __init__(
        self,
        name: str,
        every: float | timedelta,
        keep: int,
        start: Callable[[Sequence[str]], Future[SaveInfo]],
        raise_unseen: Callable[[], None],
    ) -> None:
        if type(keep) is not int or keep < 1:
            raise InvalidRequest(f"autosave keeps 1 slot or more, not {keep!r}.")
        self.every = every
        self._slots = tuple(SlotName(f"{name}-{number}") for number in range(1, keep + 1))
        self._start, self._raise_unseen = start, raise_unseen
        self._last_time = time.monotonic()
        self._last: Future[SaveInfo] | None = None

    @property
    def slots(self) -> tuple[SlotName, ...]:
        """The slots that it saves to."""
        return self._slots

    @property
    def every(self) -> float:
        """The seconds between saves. Set it, to seconds or a timedelta, when the player changes the setting."""
        return self._seconds

    @every.setter
    def every(self, interval: float | timedelta) -> None:
        seconds = interval.total_seconds() if isinstance(interval, timedelta) else interval
        if not isinstance(seconds, int | float) or not seconds >= 0:
            raise InvalidRequest(f"autosave takes `every` in seconds or as a timedelta, not {interval!r}.")
        self._seconds: float = seconds

    def restart(self) -> None:
        """Count the time from now, as after a load or a long stay in the menus."""
        self._last_time = time.monotonic()

    def tick(self) -> Future[SaveInfo] | None:
        """Start a save if one is due and the last has finished. Raises an earlier save's unreported failure."""
        self._raise_unseen()
        if time.monotonic() - self._last_time < self._seconds or (self._last is not None and not self._last.done()):
            return None
        return self.save_now()

    def save_now(self) -> Future[SaveInfo]:
        """Start a save at once, as at a checkpoint, and count the time from here."""
        self.restart()
        self._last = self._start(self._slots)
        return self._last


def write_to_oldest(reader: SlotReader, slots: Sequence[str], commit: Callable[..., SaveInfo], warn: Warn) -> SaveInfo:
    """Empty slots come first. Someone else's save is kept aside, so it is no reason to stop.

    A slot that refuses is left as it is. If all do, a damaged one is replaced after all, and kept.
    """

    def played(slot: str) -> Played:
        try:
            head = reader.head(slot)
        except SaveError:
            head = None
        return Played(-1) if head is None else head.manifest.played

    refusals: dict[str, SaveError] = {}
    for slot in sorted(slots, key=played):
        try:
            info = commit(slot, overrides_conflict=True)
            break
        except (StoreFailed, ProviderFailed):  # These would fail in the next slot too.
            raise
        except SaveError as error:
            refusals[slot] = error
    else:
        damaged = next((each for each, error in refusals.items() if is_damage(error)), None)
        if damaged is None:
            raise refusals[slot]
        del refusals[damaged]
        info = commit(damaged, force=True)
    for refusal in refusals.values():
        warn(f"autosave skips this slot until it is deleted: {refusal}")
    return info
