"""The window and the main loop."""

from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path

import pygame

from emberdeep import widgets as ui
from emberdeep.art import sprite
from emberdeep.saving import Saves, SettingsFile
from emberdeep.screens import Play, Screen, Title
from emberdeep.syncing import Cloud, Leaving
from longsave import SaveError, SaveInfo, Store


class Game:
    def __init__(self, folder: Path, seed: int | None = None, remote: Path | Store | None = None) -> None:
        pygame.display.init()
        pygame.font.init()
        pygame.display.set_caption("Emberdeep")
        pygame.display.set_icon(pygame.transform.scale_by(sprite("Ember"), 4))
        self.window = pygame.display.set_mode(ui.WINDOW.size)
        self.seed, self.is_running = seed, True
        self._notice, self._notice_colour, self._notice_seconds = "", ui.INK, 0.0
        self._autosaving: Future[SaveInfo] | None = None
        self._screens: list[Screen] = []
        self.settings = SettingsFile(folder)
        self.load_settings()
        self.saves = Saves(folder / "saves")
        self.cloud = None if remote is None else Cloud(self, remote)
        self.show_title()

    @property
    def screen(self) -> Screen:
        return self._screens[-1]

    @property
    def is_playing(self) -> bool:
        return any(isinstance(screen, Play) for screen in self._screens)

    def run(self) -> None:
        clock = pygame.Clock()
        with self.saves.manager:  # On the way out, this waits for a save or a sync that is under way.
            while self.is_running:
                self.frame(min(clock.tick(60) / 1000, 0.25))

    def frame(self, seconds: float) -> None:
        self.take_events()
        with self._reporting():
            if self._autosaving and self._autosaving.done():
                finished, self._autosaving = self._autosaving, None
                finished.result()
                self.notify("Autosaved", ui.DIM)
            if self.cloud:
                self.cloud.advance()
            self.screen.advance(seconds)
        self.screen.draw(self.window)
        if self.cloud and not self.is_playing:
            ui.text(self.window, self.cloud.status, ui.DIM, 22, topleft=(16, 12))
        self._draw_notice(seconds)
        pygame.display.flip()

    def take_events(self) -> None:
        # A held key walks on, but must never answer a menu's question.
        pygame.key.set_repeat(220 if isinstance(self.screen, Play) else 0, 110)
        for event in pygame.event.get():
            with self._reporting():
                if event.type == pygame.QUIT:
                    self.quit()
                elif event.type == pygame.KEYDOWN:
                    self.screen.press(event.key)

    def open(self, screen: Screen) -> None:
        self._screens.append(screen)

    def back(self) -> None:
        if len(self._screens) > 1:
            self._screens.pop()

    def start_at(self, screen: Screen) -> None:
        self._screens = [screen]

    def show_title(self) -> None:
        self._screens.clear()
        self.open(Title(self))
        if self.cloud:
            self.cloud.sync_soon()

    def refresh(self) -> None:
        for screen in self._screens:
            screen.refresh()

    def quit(self) -> None:
        self.save_progress()
        if self.cloud is None:
            self.is_running = False
            return
        if not isinstance(self._screens[0], Title | Leaving):  # Those have started a sync already.
            self.cloud.sync_soon()
        self.start_at(Leaving(self, self.cloud))

    def save_progress(self) -> None:
        if self.is_playing:
            self.watch(self.saves.autosave.save_now())

    def watch(self, autosave: Future[SaveInfo] | None) -> None:
        """The player is told how it ended, in a later frame."""
        self._autosaving = autosave or self._autosaving

    def load_settings(self) -> None:
        with self._reporting():
            self.settings.load()
        if self.settings.problem:
            self.notify(self.settings.problem, ui.RED)

    def notify(self, words: str, colour: str = ui.INK) -> None:
        self._notice, self._notice_colour, self._notice_seconds = words, colour, 1.5 + len(words) / 20

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """A full disk must not end the game."""
        try:
            yield
        except SaveError as error:
            self.notify(f"Not saved: {error}", ui.RED)

    def _draw_notice(self, seconds: float) -> None:
        self._notice_seconds -= seconds
        if self._notice_seconds > 0:
            corner = (ui.WINDOW.right - 32, ui.WINDOW.bottom - 58)
            ui.panel(self.window, ui.measure(self._notice, 22).move_to(bottomright=corner).inflate(28, 20))
            ui.text(self.window, self._notice, self._notice_colour, 22, bottomright=corner)
