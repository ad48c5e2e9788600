"""Digging and stocking the floors of the dungeon."""

import itertools
import random

import numpy as np
from pygame import Rect

from emberdeep import world as w
from emberdeep.sight import visible

SIZE = (40, 27)
GRID = (4, 3)
WEAPONS = [("Short sword", 1, 6), ("War axe", 2, 4), ("Longsword", 2, 6), ("Runeblade", 3, 5), ("Sunspear", 4, 5)]


def new_world(name: str = "Rook", seed: int | None = None) -> w.World:
    dagger = w.Weapon((0, 0), "Dagger", w.Dice(1, 4))
    hero = w.Hero((0, 0), 24, 24, name, [dagger, w.Potion((0, 0))], dagger)
    return new_floor(1, hero, random.Random(seed))


def new_floor(depth: int, hero: w.Hero, rng: random.Random) -> w.World:
    world = w.World(depth, np.full(SIZE, w.WALL, np.uint8), np.zeros(SIZE, bool), hero, [hero], rng)
    rooms = _dig(world)
    first = rng.choice(rooms)
    _, *others, last = sorted(rooms, key=lambda room: abs(room.x - first.x) + abs(room.y - first.y))
    hero.at = first.center
    if depth < w.LAST_DEPTH:
        world.tiles[last.center] = w.STAIRS
    else:
        world.entities.append(w.Ember(last.center))
    # Corridors run through the middles of rooms, so a brazier in a corner is never in the way.
    world.entities += [w.Brazier((rng.choice([room.left, room.right - 1]), room.top)) for room in rooms]
    for room in others:
        _stock(world, room)
    name, count, sides = WEAPONS[depth - 1]
    world.entities.append(w.Weapon(_free_spot(world, rng.choice(others[:4])), name, w.Dice(count, sides)))
    _post_guards(world, last)
    world.explored |= visible(world)
    return world


def _dig(world: w.World) -> list[Rect]:
    """A room in each cell of a grid, joined to the one on its left, the one above it, or both."""
    rng, rooms = world.rng, dict[w.Spot, Rect]()
    across, down = SIZE[0] // GRID[0], SIZE[1] // GRID[1]
    for column, row in itertools.product(*map(range, GRID)):
        room = Rect(0, 0, rng.randint(6, across - 2), rng.randint(5, down - 3))
        room.x = column * across + rng.randint(1, across - room.w - 1)
        room.y = row * down + rng.randint(2, down - room.h - 1)
        world.tiles[room.left : room.right, room.top : room.bottom] = w.FLOOR
        before = [rooms[cell] for cell in [(column - 1, row), (column, row - 1)] if cell in rooms]
        for other in rng.sample(before, min(len(before), rng.randint(1, 2))):
            (left, right), (top, bottom) = map(sorted, zip(room.center, other.center, strict=True))
            world.tiles[left : right + 1, room.centery] = w.FLOOR
            world.tiles[other.centerx, top : bottom + 1] = w.FLOOR
        rooms[column, row] = room
    return list(rooms.values())


def _stock(world: w.World, room: Rect) -> None:
    rng, depth = world.rng, world.depth
    for kind, hp in rng.choices(
        [(w.Rat, 3), (w.Slime, 5), (w.Skeleton, 7)], [6 - depth, 3, depth], k=rng.randint(1, 2)
    ):
        hp += 2 * (depth - 1)
        world.entities.append(kind(_free_spot(world, room), hp, hp))
    if rng.random() < 0.7:
        world.entities.append(w.Gold(_free_spot(world, room), w.Dice(depth + 1, 8).roll(rng)))
    if rng.random() < 0.3:
        world.entities.append(w.Potion(_free_spot(world, room)))


def _post_guards(world: w.World, room: Rect) -> None:
    hp = 4 + 5 * world.depth
    master = w.Necromancer(_free_spot(world, room), hp, hp)
    world.entities.append(master)
    for _ in range((world.depth + 1) // 2):
        master.minions.append(w.Skeleton(_free_spot(world, room), hp // 2, hp // 2, master=master))
        world.entities.append(master.minions[-1])


def _free_spot(world: w.World, room: Rect) -> w.Spot:
    taken = {each.at for each in world.entities}
    spots = itertools.product(range(room.left, room.right), range(room.top, room.bottom))
    return world.rng.choice([spot for spot in spots if spot not in taken and world.tiles[spot] == w.FLOOR])
