"""A game that runs on pygame and on pygame-ce: `python either_pygame.py save|load FOLDER` prints what it has."""

import sys
import warnings
import zlib

import pygame
from pygame import sprite

from longsave import SaveManager, Schema


class Tower(sprite.Sprite):
    def __init__(self, number, image, *groups):
        super().__init__(*groups)
        self.number, self.image, self.rect = number, image, image and pygame.Rect(number, 0, 4, 4)


class Lens(sprite.OrderedUpdates):
    pass


class Level:
    plain: sprite.RenderPlain

    def __init__(self):
        sheet = pygame.Surface((16, 4), pygame.SRCALPHA, 32)
        sheet.fill((9, 80, 7, 128))
        sheet.fill("red", (4, 0, 2, 2))
        self.plain, self.unbuilt = sprite.RenderPlain(), Tower(9, None)
        self.groups = [self.plain, sprite.RenderClear(), sprite.OrderedUpdates(), sprite.LayeredUpdates(), Lens()]
        for number in (3, 1, 2, 0):
            Tower(number, sheet.subsurface(4 * number, 0, 4, 4), *self.groups)
        self.mask = pygame.mask.from_surface(sheet, 200)

    def play(self):
        self.groups[2].sprites()[0].kill()
        for group in self.groups:
            group.draw(screen := pygame.Surface((9, 9), 0, 32))
            print([tower.number for tower in group], zlib.crc32(pygame.image.tobytes(screen, "RGB")))
        print(self.unbuilt.image, self.unbuilt.rect, self.mask.count())


warnings.simplefilter("ignore", DeprecationWarning)
saves = SaveManager(sys.argv[2], strict=True)
level = saves.track("level", Schema(Level, types=[Tower, Lens]))
getattr(saves, sys.argv[1])("slot")
level.value.play()
