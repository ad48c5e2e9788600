"""The screens, each of which takes keys and draws itself."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import pygame
from pygame import Rect, Surface

from emberdeep import cards, hud, rules
from emberdeep import widgets as ui
from emberdeep.floors import new_floor, new_world
from emberdeep.saving import SLOTS, Card
from emberdeep.scene import Scene
from emberdeep.world import STAIRS, Actor, World
from longsave import Status

if TYPE_CHECKING:
    from emberdeep.game import Game

ARROWS = {
    **dict.fromkeys([pygame.K_LEFT, pygame.K_a], (-1, 0)),
    **dict.fromkeys([pygame.K_RIGHT, pygame.K_d], (1, 0)),
    **dict.fromkeys([pygame.K_UP, pygame.K_w], (0, -1)),
    **dict.fromkeys([pygame.K_DOWN, pygame.K_s], (0, 1)),
}
ENTER = (pygame.K_RETURN, pygame.K_KP_ENTER)

Choices = dict[str, Callable[[], object]]


class Screen:
    def __init__(self, game: Game) -> None:
        self.game, self.saves = game, game.saves

    def press(self, key: int) -> None:
        raise NotImplementedError

    def draw(self, window: Surface) -> None:
        raise NotImplementedError

    def advance(self, seconds: float) -> None:
        pass

    def refresh(self) -> None:
        """A sync may have changed the slots."""


class Play(Screen):
    def __init__(self, game: Game) -> None:
        super().__init__(game)
        self._scene = Scene(self.saves.world.value)
        self._numbers: list[tuple[Actor, int, float]] = []  # Who was hit, how hard, and how long ago.

    def press(self, key: int) -> None:
        game, world, journal = self.game, self.saves.world.value, self.saves.journal.value
        if key in ARROWS or key == pygame.K_SPACE:
            rules.step(world, journal, *ARROWS.get(key, (0, 0)))
        elif key == pygame.K_q:
            rules.drink(world, journal)
        elif key in (pygame.K_ESCAPE, pygame.K_F5, pygame.K_F9):
            game.open({pygame.K_ESCAPE: Pause, pygame.K_F5: SaveMenu, pygame.K_F9: LoadMenu}[key](game))
        if world.is_over:
            game.start_at(Ending(game))
        elif world.tiles[world.hero.at] == STAIRS:
            self.saves.world.value = new_floor(world.depth + 1, world.hero, world.rng)
            journal.lines.append(f"You go down to depth {world.depth + 1}.")
            game.start_at(Play(game))
            game.watch(self.saves.autosave.save_now())

    def advance(self, seconds: float) -> None:
        hits = self.saves.world.value.hits
        self._numbers = [(who, damage, age + seconds) for who, damage, age in self._numbers if age < 0.6]
        self._numbers += [(who, damage, 0) for who, damage in hits]
        hits.clear()
        self._scene.advance(seconds)
        self.saves.journal.value.seconds_played += seconds
        self.game.watch(self.saves.autosave.tick())

    def draw(self, window: Surface) -> None:
        world, settings = self.saves.world.value, self.game.settings.value
        window.blit(pygame.transform.scale_by(self._scene.draw(ui.SMALL, settings.brightness), ui.ZOOM))
        for who, damage, age in self._numbers:
            place = self._scene.on_screen(who, ui.SMALL) * ui.ZOOM + (42, -14 - age * 50)
            colour = ui.DIM if not damage else ui.RED if who is world.hero else ui.GOLD
            ui.text(window, f"-{damage}" if damage else "miss", colour, 30, center=place)
        hud.draw_status(window, world, self.saves.journal.value)
        if settings.show_map:
            hud.draw_map(window, world)
        ui.hint(
            window, "Arrows  move and attack      Space  wait      Q  potion      F5  save      F9  load      Esc  menu"
        )


class Overlay(Screen):
    """A screen with the dimmed dungeon behind it."""

    def __init__(self, game: Game) -> None:
        super().__init__(game)
        self._backdrop = pygame.transform.scale_by(Scene(self._scenery()).draw(ui.SMALL), ui.ZOOM)
        self._backdrop.fill((90, 84, 104), special_flags=pygame.BLEND_MULT)

    def _scenery(self) -> World:
        if self.game.is_playing:
            return self.saves.world.value
        world = new_world(seed=4)
        world.hero.at = (15, 13)
        world.explored.fill(True)
        return world

    def draw(self, window: Surface) -> None:
        window.blit(self._backdrop)


class Menu(Overlay):
    title, zoom, note, row = "", 4, "", 0
    title_y, note_y, choices_y = 130, 205, 250

    def choices(self) -> Choices:
        raise NotImplementedError

    def press(self, key: int) -> None:
        actions = list(self.choices().values())
        if key in ARROWS:
            self.row = (self.row + ARROWS[key][1]) % len(actions)
        elif key in ENTER:
            actions[self.row]()
        elif key == pygame.K_ESCAPE:
            self.game.back()

    def draw(self, window: Surface) -> None:
        super().draw(window)
        ui.heading(window, self.title, self.title_y, self.zoom)
        ui.text(window, self.note, ui.INK, center=(ui.WINDOW.centerx, self.note_y))
        for row, label in enumerate(self.choices()):
            box, is_chosen = Rect(ui.WINDOW.centerx - 180, self.choices_y + 56 * row, 360, 46), row == self.row
            ui.panel(window, box, ui.GOLD if is_chosen else ui.EDGE)
            ui.text(window, label, ui.GOLD if is_chosen else ui.INK, 28, center=box.center)
        ui.hint(window, "Arrows  choose      Enter  confirm      Esc  back")


class Title(Menu):
    title, zoom, note = "Emberdeep", 7, "Five floors down, something is still burning."
    _latest: Card | None = None

    def __init__(self, game: Game) -> None:
        super().__init__(game)
        self.refresh()

    def refresh(self) -> None:
        had_continue, self._latest = self._latest is not None, self.saves.latest()
        if had_continue != (self._latest is not None):
            self.row = 0

    def choices(self) -> Choices:
        game = self.game
        return {
            **({"Continue": partial(self._continue, self._latest)} if self._latest else {}),
            "New game": self._new_game,
            "Load": lambda: game.open(LoadMenu(game)),
            "Settings": lambda: game.open(SettingsMenu(game)),
            "Quit": game.quit,
        }

    def _continue(self, card: Card) -> None:
        """A backup is older than what the player expects, so they are shown it first."""
        if card.status is Status.OK and self.saves.resume():
            play(self.game)
            self.game.notify(f"Loaded {cards.title_of(card.slot)}")
        else:
            self.game.open(LoadMenu(self.game, card.slot))

    def _new_game(self) -> None:
        self.saves.new_game(self.game.settings.value.hero_name, self.game.seed)
        play(self.game)


class Pause(Menu):
    title = "Paused"

    def choices(self) -> Choices:
        game = self.game
        return {
            "Resume": game.back,
            "Save": lambda: game.open(SaveMenu(game)),
            "Load": lambda: game.open(LoadMenu(game)),
            "Settings": lambda: game.open(SettingsMenu(game)),
            "Leave to the title": self._leave,
            "Quit": game.quit,
        }

    def _leave(self) -> None:
        self.game.save_progress()
        self.game.show_title()


class Ending(Menu):
    def __init__(self, game: Game) -> None:
        super().__init__(game)
        world, journal = self.saves.world.value, self.saves.journal.value
        self.title = "The Ember is yours" if world.is_won else "You have fallen"
        self.note = (
            f"Depth {world.depth}  ·  {journal.kills.total()} slain  ·  {world.hero.gold} gold  ·  "
            f"{ui.clock(journal.seconds_played)} played"
        )

    def choices(self) -> Choices:
        game = self.game
        return {"Load": lambda: game.open(LoadMenu(game)), "Title": game.show_title}


class SettingsMenu(Menu):
    title = "Settings"

    def __init__(self, game: Game) -> None:
        super().__init__(game)
        game.load_settings()
        self.note = f"You can also edit {game.settings.path}"

    def choices(self) -> Choices:
        now = self.game.settings.value
        return {
            f"Name: {now.hero_name}": partial(self._next, "hero_name", ["Rook", "Wren", "Bram", "Isolde"]),
            f"Autosave: every {now.autosave_seconds:g} s": partial(self._next, "autosave_seconds", [15, 60, 300]),
            f"Brightness: {now.brightness}": partial(self._next, "brightness", [1, 2, 3, 4, 5]),
            f"Map: {'on' if now.show_map else 'off'}": partial(self._next, "show_map", [True, False]),
            "Back": self.game.back,
        }

    def _next(self, name: str, values: list[object]) -> None:
        settings = self.game.settings
        now = getattr(settings.value, name)
        setattr(settings.value, name, values[(values.index(now) + 1) % len(values) if now in values else 0])
        self.saves.autosave.every = settings.value.autosave_seconds
        settings.save()


class SlotMenu(Overlay):
    """Cards in columns of three, six to a page."""

    title = ""

    def __init__(self, game: Game, slots: list[str], start: str | None = None) -> None:
        super().__init__(game)
        self._slots, self._index = slots, slots.index(start) if start in slots else 0
        self.refresh()

    def refresh(self) -> None:
        self._cards = [self.saves.card(slot) for slot in self._slots]
        self._is_asking = False

    def question(self, card: Card) -> str | None:
        """What the player must agree to first."""
        raise NotImplementedError

    def choose(self, card: Card) -> None:
        raise NotImplementedError

    def press(self, key: int) -> None:
        card, was_asking = self._cards[self._index], self._is_asking
        self._is_asking = key in ENTER and not was_asking and self.question(card) is not None
        if key in ENTER and not self._is_asking:
            self.choose(card)
        elif key in ARROWS:
            self._index = (self._index + 3 * ARROWS[key][0] + ARROWS[key][1]) % len(self._cards)
        elif key == pygame.K_ESCAPE and not was_asking:
            self.game.back()

    def draw(self, window: Surface) -> None:
        super().draw(window)
        page, last_page = self._index // 6, (len(self._cards) - 1) // 6
        ui.heading(window, f"{self.title}  {page + 1}/{last_page + 1}" if last_page else self.title, 52)
        width, height = cards.SIZE[0] + 16, cards.SIZE[1] + 14
        left = ui.WINDOW.centerx - (width * min(2, len(self._cards) // 3) - 16) // 2
        for index, card in enumerate(self._cards[6 * page : 6 * page + 6]):
            box = Rect((left + width * (index // 3), 100 + height * (index % 3)), cards.SIZE)
            cards.draw_card(window, card, box, index == self._index % 6)
        if self._is_asking:
            window.fill((110, 110, 120), special_flags=pygame.BLEND_MULT)
            box = Rect(0, 0, 720, 130).move_to(center=ui.WINDOW.center)
            ui.panel(window, box, ui.GOLD)
            ui.text(window, self.question(self._cards[self._index]) or "", size=28, center=(box.centerx, box.y + 48))
            ui.text(window, "Enter  yes      Esc  no", ui.GOLD, center=(box.centerx, box.y + 92))
        else:
            ui.hint(window, "Arrows  choose      Enter  confirm      Esc  back")


class LoadMenu(SlotMenu):
    title = "Load a game"

    def __init__(self, game: Game, start: str | None = None) -> None:
        usual = [*SLOTS, *game.saves.autosave.slots]
        # Keeping both sides of a conflict adds a slot, such as "slot-1 (conflict)".
        super().__init__(game, usual + [slot for slot in game.saves.manager.slots() if slot not in usual], start)

    def question(self, card: Card) -> str | None:
        return "This save cannot be loaded. Go back to its backup?" if card.offers_backup else None

    def choose(self, card: Card) -> None:
        load(self.game, card)


class SaveMenu(SlotMenu):
    title = "Save the game"

    def __init__(self, game: Game) -> None:
        super().__init__(game, list(SLOTS))

    def question(self, card: Card) -> str | None:
        if card.status is Status.NOT_FOUND:
            return None
        return "Replace this save?" if card.status is Status.OK else "Set this unreadable save aside, and use its slot?"

    def choose(self, card: Card) -> None:
        self.saves.save(card)
        self.game.start_at(Play(self.game))
        self.game.notify(f"Saved to {cards.title_of(card.slot)}")


def play(game: Game) -> None:
    game.saves.autosave.every = game.settings.value.autosave_seconds
    game.saves.autosave.restart()
    game.start_at(Play(game))


def load(game: Game, card: Card) -> None:
    if card.copy is None:
        return
    if result := game.saves.load(card.copy):
        play(game)
        game.notify(f"Loaded {'the backup of ' if card.offers_backup else ''}{cards.title_of(card.slot)}")
    else:
        game.notify(result.message, ui.RED)
