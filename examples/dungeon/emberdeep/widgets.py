"""Text, panels and bars."""

from functools import cache, lru_cache

import pygame
from pygame import Rect, Surface
from pygame.typing import Point

WINDOW = Rect(0, 0, 1024, 640)
ZOOM = 4
SMALL = (WINDOW.w // ZOOM, WINDOW.h // ZOOM)

INK, DIM, GOLD, RED, BLUE, EDGE = "#f0e8d8", "#9a92a8", "#ffc85a", "#ff6b6b", "#7fb8ff", "#3c3450"


@cache
def _font(size: int) -> pygame.Font:
    return pygame.Font(None, size)


@lru_cache(maxsize=256)
def _lettering(words: str, colour: str, size: int) -> Surface:
    return _font(size).render(words, True, colour, wraplength=WINDOW.w - 120)


def measure(words: str, size: int) -> Rect:
    return _lettering(words, INK, size).get_rect()


def text(screen: Surface, words: str, colour: str = INK, size: int = 24, **anchor: Point) -> None:
    """`anchor` places it as for a Rect, such as `center=(x, y)`."""
    box = measure(words, size).move_to(**anchor)
    screen.blits([(_lettering(words, "#08060c", size), box.move(1, 2)), (_lettering(words, colour, size), box)])


def heading(screen: Surface, words: str, y: int, zoom: int = 3, colour: str = GOLD) -> None:
    for ink, drop in (("#5a2018", zoom), (colour, 0)):
        image = pygame.transform.scale_by(_font(22).render(words.upper(), False, ink), zoom)
        screen.blit(image, image.get_rect(center=(WINDOW.centerx, y + drop)))


def panel(screen: Surface, box: Rect, edge: str = EDGE) -> None:
    sheet = Surface(box.size, pygame.SRCALPHA)
    pygame.draw.rect(sheet, (22, 18, 32, 232), sheet.get_rect(), border_radius=8)
    screen.blit(sheet, box)
    pygame.draw.rect(screen, edge, box, 2, border_radius=8)


def bar(screen: Surface, box: Rect, share: float, colour: str) -> None:
    pygame.draw.rect(screen, "#2c2438", box, border_radius=3)
    pygame.draw.rect(screen, colour, (box.topleft, (box.w * share, box.h)), border_radius=3)


def hint(screen: Surface, words: str) -> None:
    strip = screen.fill("#0e0b16", (0, WINDOW.bottom - 32, WINDOW.w, 32))
    text(screen, words, DIM, 21, center=strip.center)


def clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
