"""A roguelike's state as such games are written: plain classes, links to parents, a set of mixed entities."""

from __future__ import annotations

import enum
import random
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from tcod.console import Console

GRAPHIC = np.dtype([("ch", np.int32), ("fg", "3B"), ("bg", "3B")])
TILE = np.dtype([("walkable", bool), ("dark", GRAPHIC), ("light", GRAPHIC)])
STEPS = [(1, 0), (0, 1), (-1, 0), (0, -1)]


class RenderOrder(enum.Enum):
    CORPSE = enum.auto()
    ITEM = enum.auto()
    ACTOR = enum.auto()


class Component:
    parent: Entity


class Fighter(Component):
    def __init__(self, hp, power):
        self._hp, self.power = hp, power

    @property
    def hp(self):
        return self._hp

    @hp.setter
    def hp(self, hp):
        self._hp = max(hp, 0)
        if not self._hp:
            self.parent.ai, self.parent.order = None, RenderOrder.CORPSE


class Inventory(Component):
    def __init__(self):
        self.items = []


class Equipment(Component):
    def __init__(self):
        self.weapon = None


class Healing(Component):
    def use(self, actor, engine):
        actor.fighter.hp += int(engine.luck.integers(1, 5))


class Blade(Component):
    def use(self, actor, engine):
        actor.equipment.weapon = self.parent


class Confusion(Component):
    def use(self, actor, engine):
        actor.ai = Confused(actor, actor.ai, turns=9)


class Hostile:
    def __init__(self, entity):
        self.entity = entity
        self.path = []

    def step(self, dice):
        self.path = self.path or [dice.choice(STEPS)] * dice.randint(1, 4)
        return self.path.pop()


class Confused(Hostile):
    def __init__(self, entity, previous, turns):
        super().__init__(entity)
        self.previous, self.turns = previous, turns

    def step(self, dice):
        self.turns -= 1
        self.entity.ai = self if self.turns else self.previous
        return dice.choice(STEPS)


class Entity:
    parent: GameMap | Inventory

    def __init__(self, number, order):
        self.number, self.order = number, order
        self.x = self.y = 0


class Actor(Entity):
    def __init__(self, number):
        super().__init__(number, RenderOrder.ACTOR)
        self.ai = Hostile(self)
        self.fighter, self.inventory, self.equipment = Fighter(30, 2), Inventory(), Equipment()
        self.fighter.parent = self.inventory.parent = self.equipment.parent = self


class Item(Entity):
    def __init__(self, number, effect):
        super().__init__(number, RenderOrder.ITEM)
        self.effect, effect.parent = effect, self


class GameMap:
    console: Console | None = None

    def __init__(self, engine):
        self.engine, self.entities = engine, set()
        self.tiles = np.full((9, 7), np.array((True, (46, 1, 2), (46, 3, 4)), TILE), order="F")
        self.tiles["walkable"][[0, -1], :] = self.tiles["walkable"][:, [0, -1]] = False
        self.explored = np.zeros((9, 7), bool, order="F")


class Message:
    def __init__(self, text, colour=(255, 255, 255)):
        self.text, self.colour = text, colour


class Engine:
    game_map: GameMap

    def __init__(self):
        self.dice, self.luck, self.log = random.Random(1), np.random.default_rng(2), []
        self.game_map = GameMap(self)
        entities = [Actor(number) for number in range(16)]
        entities += [Item(number, [Healing, Blade, Confusion][number % 3]()) for number in range(16, 40)]
        for entity in entities:
            entity.x, entity.y, entity.parent = self.dice.randint(1, 7), self.dice.randint(1, 5), self.game_map
        self.game_map.entities.update(entities)
        self.player = entities[0]

    def play(self, turns):
        for _ in range(turns):
            for actor in self._entities(Actor):
                if actor.ai is not None:
                    self._move(actor, *actor.ai.step(self.dice))

    def _entities(self, cls):
        return sorted((each for each in self.game_map.entities if isinstance(each, cls)), key=lambda each: each.number)

    def _move(self, actor, dx, dy):
        spot = x, y = actor.x + dx, actor.y + dy
        level = actor.parent
        for foe in self._entities(Actor):
            if (foe.x, foe.y) == spot and foe.ai is not None:
                foe.fighter.hp -= self.dice.randint(0, actor.fighter.power + 3 * bool(actor.equipment.weapon))
                self.log.append(Message(f"{actor.number} hits {foe.number}, who has {foe.fighter.hp} left"))
                return
        if level.tiles["walkable"][spot]:
            actor.x, actor.y, level.explored[spot] = x, y, True
            level.tiles["dark"]["ch"][spot] += 1
        for item in self._entities(Item):
            if (item.x, item.y) == spot:
                level.entities.remove(item)
                item.parent = actor.inventory
                actor.inventory.items.append(item)
                item.effect.use(actor, self)

    def report(self):
        actors = [(a.x, a.y, a.order, [i.number for i in a.inventory.items]) for a in self._entities(Actor)]
        level = self.game_map
        rolls = self.dice.random(), self.luck.random()
        return ascii([actors, [m.text for m in self.log], level.tiles.tobytes("A"), level.explored.tolist(), rolls])
