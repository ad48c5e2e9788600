"""Playing on two devices: sync in the background, and the questions that it can raise."""

from __future__ import annotations

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pygame import Rect, Surface

from emberdeep import cards
from emberdeep import widgets as ui
from emberdeep.saving import Card, Copy
from emberdeep.screens import Choices, Menu, Overlay, Title, load
from longsave import Conflict, SaveError, SlotOverview, Store, StoreFailed, SyncConflict, SyncProgress, SyncResult
from longsave.errors import Code

if TYPE_CHECKING:
    from emberdeep.game import Game

Choice = Literal["ours", "theirs", "both"]


class Cloud:
    """Does one thing at a time on another thread. The game calls `advance` each frame, and never waits."""

    def __init__(self, game: Game, remote: Path | Store) -> None:
        self._game, self._remote = game, remote
        self._job: Future[SyncResult] | None = None
        self._is_due = False
        self._conflict: SyncConflict | None = None
        self.status = ""

    @property
    def is_busy(self) -> bool:
        return self._is_due or self._job is not None

    def sync_soon(self) -> None:
        """A sync that is under way may have missed the last save, so another follows it."""
        self._is_due = True

    def resolve(self, conflict: SyncConflict, choice: Choice) -> None:
        """`resolve` waits for the remote, so it gets a thread too. The sync after it finds the next conflict."""

        def work() -> SyncResult:
            with suppress(Conflict):  # A side was played further while the dialog was open, so it is asked again.
                conflict.resolve(choice)
            result = self._game.saves.manager.sync(self._remote, on_progress=self._show_progress)
            return replace(result, pulled=[*result.pulled, conflict.slot]) if choice == "theirs" else result

        self.status = "Syncing"
        self._job = ThreadPoolExecutor().submit(work)

    def advance(self) -> None:
        if self._job and self._job.done():
            job, self._job = self._job, None
            self._game.refresh()  # Even a sync that failed may have pulled some slots.
            try:
                self._take(job.result())
            except SaveError as error:
                is_offline = isinstance(error, StoreFailed) and error.code is not Code.BAD_TOKEN
                self.status = "Offline. Your saves stay on this device." if is_offline else f"Not synced: {error}"
        if self._is_due and not self._job:
            self._is_due, self._conflict, self.status = False, None, "Syncing"
            self._job = self._game.saves.manager.sync_in_background(self._remote, on_progress=self._show_progress)
        if self._conflict and isinstance(self._game.screen, Title):
            self._game.open(ConflictDialog(self._game, self, self._conflict))
            self._conflict = None

    def _show_progress(self, now: SyncProgress) -> None:
        """This runs on the sync's thread, so it must not draw."""
        self.status = f"Syncing {now.done} of {now.total}"

    def _take(self, result: SyncResult) -> None:
        left = [*result.skipped, *(conflict.slot for conflict in result.conflicts)]
        self.status = f"Not synced: {', '.join(map(cards.title_of, left))}" if left else "Synced"
        self._conflict = next(iter(result.conflicts), None)
        if self._game.is_playing and (card := self._game.saves.pulled_into_play(result.pulled)):
            self._game.open(PulledDialog(self._game, card))


class Dialog(Menu):
    """It opens unasked, so it starts on its last choice, and an Enter that was meant for the game changes nothing."""

    zoom, title_y, note_y, choices_y = 3, 62, 120, 346

    def __init__(self, game: Game, sides: dict[str, Card]) -> None:
        super().__init__(game)
        self._sides, self.row = sides, len(self.choices()) - 1

    def draw(self, window: Surface) -> None:
        super().draw(window)
        width = cards.SIZE[0] + 16
        left = ui.WINDOW.centerx - (width * len(self._sides) - 16) // 2
        for index, (title, card) in enumerate(self._sides.items()):
            cards.draw_card(window, card, Rect((left + width * index, 160), cards.SIZE), index == self.row, title)


class ConflictDialog(Dialog):
    title = "Which save?"

    def __init__(self, game: Game, cloud: Cloud, conflict: SyncConflict) -> None:
        self._cloud, self._conflict = cloud, conflict
        super().__init__(game, {"This device": card_of(conflict.ours), "The other device": card_of(conflict.theirs)})
        self.note = f"{cards.title_of(conflict.slot)} holds different progress on two devices."

    def choices(self) -> Choices:
        return {
            "Keep this device's": partial(self._choose, "ours"),
            "Keep the other device's": partial(self._choose, "theirs"),
            "Keep both": partial(self._choose, "both"),
            "Decide later": self.game.back,
        }

    def _choose(self, choice: Choice) -> None:
        self._cloud.resolve(self._conflict, choice)
        self.game.back()


class PulledDialog(Dialog):
    """Sync never changes the running game. If the player plays on and saves over the other save, that is kept aside."""

    title, note = "A save has arrived", "Another device has saved the game that you are playing."

    def __init__(self, game: Game, card: Card) -> None:
        self._card = card
        super().__init__(game, {cards.title_of(card.slot): card})

    def choices(self) -> Choices:
        return {"Load it": partial(load, self.game, self._card), "Play on": self.game.back}


class Leaving(Overlay):
    """The window stays open for the last sync. A conflict can wait for the next start."""

    def __init__(self, game: Game, cloud: Cloud) -> None:
        super().__init__(game)
        self._cloud = cloud

    def press(self, key: int) -> None:
        pass

    def advance(self, seconds: float) -> None:
        self.game.is_running = self._cloud.is_busy

    def draw(self, window: Surface) -> None:
        super().draw(window)
        ui.heading(window, "Farewell", ui.WINDOW.centery)


def card_of(side: SlotOverview) -> Card:
    """Only a save's metadata is needed to show it, so the other device's world is not downloaded."""
    copy = Copy(side.slot, None, side.menu, side.info.written_at) if side.info and side.error is None else None
    return Card(side.slot, side.status, copy)
