"""What the hero can see."""

import math

import numpy as np
from numpy.typing import NDArray

from emberdeep.world import WALL, World

RADIUS = 9
_RAYS = [
    [(round(math.cos(angle) * step), round(math.sin(angle) * step)) for step in range(RADIUS + 1)]
    for angle in np.linspace(0, math.tau, 160, endpoint=False)
]


def visible(world: World) -> NDArray[np.bool_]:
    """The floor in a clear line from the hero, and the walls around that floor."""
    (x, y), walls = world.hero.at, world.tiles == WALL
    seen = np.zeros(world.tiles.shape, np.bool_)
    for ray in _RAYS:
        for dx, dy in ray:
            if walls[x + dx, y + dy]:
                break
            seen[x + dx, y + dy] = True
    beside = np.any([np.roll(seen, (dx, dy), (0, 1)) for dx in (-1, 0, 1) for dy in (-1, 0, 1)], axis=0)
    seen |= beside & walls
    return seen
