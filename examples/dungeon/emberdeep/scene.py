"""Drawing the dungeon, in small pixels that the window magnifies."""

import io
import itertools
import math

import numpy as np
import pygame
from pygame import Rect, Surface, Vector2

from emberdeep import world as w
from emberdeep.art import TILE, sprite, tile
from emberdeep.sight import visible

THUMBNAIL = (96, 66)
TORCH, FIRE, MEMORY = np.array([205, 175, 110]), np.array([255, 125, 20]), np.array([66, 74, 124])


class Scene:
    """One floor on screen. What only the eye needs, such as a sprite between two tiles, is here and is not saved."""

    def __init__(self, world: w.World) -> None:
        self.world = world
        self._places: dict[w.Entity, Vector2] = {}
        self._seconds = 0.0
        self._ground = _ground(world)

    def advance(self, seconds: float) -> None:
        self._seconds += seconds
        for each in self.world.entities:
            self._places[each] = self._place(each).lerp(Vector2(each.at) * TILE, min(1, seconds * 18))

    def on_screen(self, entity: w.Entity, size: tuple[int, int]) -> Vector2:
        """The middle of the entity, in a picture of that size. The hero is at the centre."""
        return round(self._place(entity)) - round(self._place(self.world.hero)) + Vector2(size) // 2

    def draw(self, size: tuple[int, int], brightness: int = 3) -> Surface:
        world, picture, in_sight = self.world, self._ground.copy(), visible(self.world)
        shown = [e for e in world.entities if (in_sight if isinstance(e, w.Actor) else world.explored)[e.at]]
        for each in (each for each in shown if not in_sight[each.at]):
            self._draw_entity(picture, each)
        light = np.zeros((*in_sight.shape, 3))
        x, y = np.indices(in_sight.shape)
        for each in (each for each in shown if isinstance(each, w.Hero | w.Brazier | w.Ember)):
            colour, reach = (TORCH, 6.0) if each is world.hero else (FIRE, 2.8)
            place, flicker = self._place(each) / TILE, 1 + 0.04 * math.sin(self._seconds * 9 + each.at[0])
            light += colour * np.exp(-((x - place.x) ** 2 + (y - place.y) ** 2) / (reach * flicker) ** 2)[..., None]
        light = (light * np.where(in_sight, 1, 0.3)[..., None] + MEMORY) * world.explored[..., None]
        light *= 0.55 + 0.15 * brightness
        light /= np.maximum(light.max(axis=2, keepdims=True) / 255, 1)  # Clipping would change the hue.
        glow = pygame.surfarray.make_surface(light.astype(np.uint8))
        picture.blit(_blurred(glow), (0, 0), special_flags=pygame.BLEND_MULT)
        for each in sorted(shown, key=lambda each: isinstance(each, w.Actor)):
            if in_sight[each.at]:  # Over the light, so that what is in sight stands out.
                self._draw_entity(picture, each)
        view = Surface(size)
        view.blit(picture, Vector2(size) // 2 - round(self._place(world.hero)) - (TILE // 2, TILE // 2))
        view.fill((10, 8, 16), special_flags=pygame.BLEND_MAX)
        return view

    def _place(self, entity: w.Entity) -> Vector2:
        return self._places.get(entity, Vector2(entity.at) * TILE)

    def _draw_entity(self, picture: Surface, entity: w.Entity) -> None:
        box, image = Rect(round(self._place(entity)), (TILE, TILE)), sprite(type(entity).__name__)
        beat = int(self._seconds * 3 + entity.at[0]) % 2
        picture.fill((150, 150, 165), (box.x + 2, box.y + 10, 8, 2), pygame.BLEND_MULT)
        if isinstance(entity, w.Brazier):
            image = pygame.transform.flip(image, bool(beat), False)
        picture.blit(image, box.move(0, -beat if isinstance(entity, w.Actor | w.Ember) else 0))
        if isinstance(entity, w.Monster) and entity.hp < entity.max_hp:
            picture.fill("#401824", (box.x + 1, box.y - 3, 10, 1))
            picture.fill("#ff5058", (box.x + 1, box.y - 3, math.ceil(10 * entity.hp / entity.max_hp), 1))


def thumbnail(world: w.World) -> bytes:
    """A PNG of the hero's surroundings. It is far smaller than the Surface's pixels."""
    file = io.BytesIO()
    pygame.image.save(Scene(world).draw(THUMBNAIL), file, "png")
    return file.getvalue()


def _blurred(glow: Surface) -> Surface:
    """From a pixel for each tile to the size of the map."""
    width, height = glow.size
    soft = pygame.transform.box_blur(pygame.transform.scale_by(glow, 4), 1)
    return pygame.transform.smoothscale(soft, (width * TILE, height * TILE))


def _ground(world: w.World) -> Surface:
    width, height = world.tiles.shape
    ground, walls = Surface((width * TILE, height * TILE)), world.tiles == w.WALL
    for x, y in itertools.product(range(width), range(height)):
        if walls[x, y]:
            name = "top" if walls[x, (y + 1) % height] else "face"
        else:
            name = "stairs" if world.tiles[x, y] == w.STAIRS else "floor"
        ground.blit(tile(name, world.depth, (x * 7 + y * y * 3 + x * y) % 16), (x * TILE, y * TILE))
    for x, y in np.argwhere(~walls).tolist():
        if walls[x, y - 1]:
            ground.fill((165, 165, 180), (x * TILE, y * TILE, TILE, 3), pygame.BLEND_MULT)
        edges = {(-1, 0): (-2, 0, 2, TILE), (1, 0): (TILE, 0, 2, TILE), (0, 1): (0, TILE, TILE, 2)}
        for (dx, dy), edge in edges.items():
            if walls[x + dx, y + dy] and walls[x + dx, (y + dy + 1) % height]:
                ground.fill(tile("face", world.depth, 0).get_at((0, 0)), Rect(edge).move(x * TILE, y * TILE))
    return ground
