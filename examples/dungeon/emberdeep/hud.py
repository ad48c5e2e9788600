"""What is drawn over the dungeon: the hero's state, the map and the journal."""

import numpy as np
import pygame
from pygame import Rect, Surface

from emberdeep import widgets as ui
from emberdeep import world as w
from emberdeep.art import sprite
from emberdeep.rules import xp_needed

MAP_COLOURS = np.array([(52, 46, 70), (132, 124, 152), (110, 230, 140)], np.uint8)  # Wall, floor and stairs.


def draw_status(screen: Surface, world: w.World, journal: w.Journal) -> None:
    hero = world.hero
    ui.panel(screen, Rect(16, 16, 280, 140))
    ui.text(screen, hero.name, ui.GOLD, 28, topleft=(30, 28))
    ui.text(screen, f"Level {hero.level}", ui.DIM, 22, topright=(282, 31))
    ui.bar(screen, Rect(30, 54, 252, 20), hero.hp / hero.max_hp, "#c83c4c")
    ui.text(screen, f"{hero.hp} / {hero.max_hp}", size=20, center=(156, 64))
    ui.bar(screen, Rect(30, 78, 252, 5), hero.xp / xp_needed(hero), ui.BLUE)
    potions = sum(isinstance(item, w.Potion) for item in hero.pack)
    for name, words, x, y in [
        ("Weapon", f"{hero.weapon.name}  {hero.weapon.damage}", 28, 92),
        ("Potion", str(potions), 28, 121),
        ("Gold", str(hero.gold), 100, 121),
    ]:
        screen.blit(pygame.transform.scale_by(sprite(name), 2), (x, y))
        ui.text(screen, words, size=22, midleft=(x + 32, y + 14))
    ui.text(screen, ui.clock(journal.seconds_played), ui.DIM, 22, midright=(282, 135))
    for age, line in enumerate(reversed(journal.lines)):
        ui.text(screen, line, ui.DIM if age else ui.INK, 23, bottomleft=(22, ui.WINDOW.bottom - 46 - 22 * age))


def draw_map(screen: Surface, world: w.World) -> None:
    pixels = MAP_COLOURS[world.tiles] * world.explored[..., None]
    pixels[world.hero.at] = (255, 200, 90)
    image = pygame.transform.scale_by(pygame.surfarray.make_surface(pixels), 4)
    image.set_colorkey("black")
    box = Rect(ui.WINDOW.right - 200, 16, 184, 152)
    ui.panel(screen, box)
    ui.text(screen, f"Depth {world.depth} of {w.LAST_DEPTH}", ui.GOLD, 22, midtop=(box.centerx, 28))
    screen.blit(image, image.get_rect(midbottom=(box.centerx, box.bottom - 10)))
