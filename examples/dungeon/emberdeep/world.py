"""The game's state. These are the classes that are saved, and none of them has any code for that."""

from __future__ import annotations

import random
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from annotated_types import Ge
from numpy.typing import NDArray

from longsave import Transient

WALL, FLOOR, STAIRS = range(3)
LAST_DEPTH = 5

Spot = tuple[int, int]


@dataclass(frozen=True)
class Dice:
    count: Annotated[int, Ge(1)]
    sides: Annotated[int, Ge(1)]

    def __str__(self) -> str:
        return f"{self.count}d{self.sides}"

    @property
    def mean(self) -> float:
        return self.count * (self.sides + 1) / 2

    def roll(self, rng: random.Random) -> int:
        return sum(rng.randint(1, self.sides) for _ in range(self.count))


@dataclass(eq=False)
class Entity:
    at: Spot


class Brazier(Entity):
    pass


class Item(Entity):
    pass


class Potion(Item):
    pass


class Ember(Item):
    """What the hero came for."""


@dataclass(eq=False)
class Gold(Item):
    coins: int


@dataclass(eq=False)
class Weapon(Item):
    name: str
    damage: Dice


@dataclass(eq=False)
class Actor(Entity):
    hp: Annotated[int, Ge(0)]
    max_hp: Annotated[int, Ge(1)]


@dataclass(eq=False)
class Hero(Actor):
    name: str
    pack: list[Item]
    weapon: Weapon  # One of the things in the pack, and still that very object after a load.
    gold: int = 0
    level: int = 1
    xp: int = 0


@dataclass(eq=False)
class Monster(Actor):
    target: Actor | None = None

    bite = Dice(1, 2)
    worth = 1


class Rat(Monster):
    pass


class Slime(Monster):
    bite = Dice(1, 3)
    worth = 2


@dataclass(eq=False)
class Skeleton(Monster):
    master: Necromancer | None = None

    bite = Dice(1, 4)
    worth = 3


@dataclass(eq=False)
class Necromancer(Monster):
    """Its skeletons fall with it. They point at each other, so the save holds a cycle."""

    minions: list[Skeleton] = field(default_factory=list)

    bite = Dice(2, 3)
    worth = 8


@dataclass(eq=False)
class World:
    """One floor of the dungeon. The maps are indexed by `[x, y]`."""

    depth: int
    tiles: NDArray[np.uint8]
    explored: NDArray[np.bool_]
    hero: Hero
    entities: list[Entity]
    rng: random.Random  # Saved too, so loading does not roll the dice again.
    hits: Transient[list[tuple[Actor, int]]] = field(default_factory=list)  # Waiting to be drawn; never saved.

    def __check__(self) -> None:
        if self.tiles.shape != self.explored.shape:
            raise ValueError("the two maps differ in size")

    @property
    def is_won(self) -> bool:
        return any(isinstance(item, Ember) for item in self.hero.pack)

    @property
    def is_over(self) -> bool:
        return self.hero.hp == 0 or self.is_won

    def actor_at(self, spot: Spot) -> Actor | None:
        return next((each for each in self.entities if isinstance(each, Actor) and each.at == spot), None)

    def is_free(self, spot: Spot) -> bool:
        return self.tiles[spot] != WALL and all(isinstance(e, Item) or e.at != spot for e in self.entities)


@dataclass
class Journal:
    seconds_played: float = 0.0
    kills: Counter[str] = field(default_factory=Counter)
    lines: deque[str] = field(default_factory=lambda: deque(["Find the Ember, five floors down."], maxlen=4))
