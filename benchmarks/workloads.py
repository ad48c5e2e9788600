"""The states that are saved. Each is made from a seed, so that every contender gets its own equal copy."""

import enum
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import Any

from longsave import Schema

KINDS = ["orc", "troll", "goblin", "rat", "bat", "slime", "wolf", "ghost"]
THINGS = ["potion", "scroll", "sword", "shield", "torch", "rope", "bread", "key", "gem", "arrow"]


@dataclass
class Item:
    name: str
    count: int
    weight: float


@dataclass
class Entity:
    id: int
    kind: str
    x: float
    y: float
    hp: int
    inventory: list[Item]


@dataclass
class World:
    entities: list[Entity]


def world(count):
    dice = random.Random(1)

    def item():
        return Item(dice.choice(THINGS), dice.randint(1, 99), round(dice.uniform(0.1, 20), 1))

    def entity(number):
        x, y = dice.uniform(0, 1000), dice.uniform(0, 1000)
        return Entity(number, dice.choice(KINDS), x, y, dice.randint(1, 500), [item(), item(), item()])

    return World([entity(number) for number in range(count)])


class Rarity(enum.Enum):
    COMMON = "common"
    RARE = "rare"
    EPIC = "epic"


class Element(enum.Enum):
    FIRE = "fire"
    ICE = "ice"
    STORM = "storm"


@dataclass
class Loot:
    id: int
    rarity: Rarity
    element: Element | None
    owner: str | None
    charges: int | None


@dataclass
class Weapon(Loot):
    damage: float = 1.0


@dataclass
class Armour(Loot):
    defence: int = 1


@dataclass
class Hoard:
    loot: list[Loot]


def hoard(count):
    dice = random.Random(2)

    def loot(number):
        common = (
            number,
            dice.choice(list(Rarity)),
            dice.choice([None, *Element]),
            dice.choice([None, dice.choice(KINDS)]),
            dice.choice([None, dice.randint(1, 9)]),
        )
        return dice.choice([Loot(*common), Weapon(*common, dice.uniform(1, 9)), Armour(*common, dice.randint(1, 9))])

    return Hoard([loot(number) for number in range(count)])


class Level:
    def __init__(self):
        self.actors = set()
        self.leader = None


class Actor:
    def __init__(self, level, name, x, y):
        self.level = level
        self.name = name
        self.position = (x, y)
        self.target = None
        self.fighter = Fighter(self, 30)
        self.items = [Carried(self, "potion"), Carried(self, "rope")]


class Fighter:
    def __init__(self, parent, hp):
        self.parent = parent
        self.hp = hp


class Carried:
    def __init__(self, parent, name):
        self.parent = parent
        self.name = name


def level(count):
    """Everything points back at its parent. Targets are among the first few, or pickle would overflow the stack."""
    dice, made = random.Random(3), Level()
    actors = [Actor(made, dice.choice(KINDS), dice.randrange(500), dice.randrange(500)) for _ in range(count)]
    for actor in actors[50:]:
        actor.target = dice.choice(actors[:50])
    made.actors, made.leader = set(actors), actors[0]
    return made


@dataclass
class Terrain:
    tiles: Any


def terrain():
    import numpy

    patches = numpy.random.default_rng(4).integers(0, 40, (256, 256), dtype=numpy.uint16)
    return Terrain(patches.repeat(8, axis=0).repeat(8, axis=1))


@dataclass(frozen=True)
class Position:
    x: int
    y: int


@dataclass
class Health:
    hp: int


def ecs_world(count):
    import tcod.ecs

    registry = tcod.ecs.Registry()
    for number in range(count):
        entity = registry.new_entity({Position: Position(number, number), Health: Health(number)})
        entity.relation_tag["Target"] = registry["player"]
    return registry


def _ecs_facts(registry):
    hunters = registry.Q.all_of(relations=[("Target", registry["player"])])
    return sorted((entity.components[Position].x, entity.components[Health].hp) for entity in hunters)


def _level_facts(made):
    whole = all(a.level is made and a.fighter.parent is a and a.items[1].parent is a for a in made.actors)
    facts = sorted((a.name, a.position, a.target.position if a.target else ()) for a in made.actors)
    return whole, made.leader in made.actors, facts


@dataclass(frozen=True)
class Workload:
    """`facts` gives what must be equal after a round trip. `skip` names the contenders that would take minutes."""

    name: str
    root: type
    make: Callable[[], Any]
    rounds: int
    facts: Callable[[Any], Any] = lambda state: state
    types: tuple[type | str, ...] = ()
    skip: frozenset[str] = field(default_factory=frozenset)

    @property
    def schema(self):
        return Schema(self.root, types=[import_module(each) if isinstance(each, str) else each for each in self.types])


def entities(count, rounds, skip=()):
    return Workload(f"{count:,} entities", World, partial(world, count), rounds, skip=frozenset(skip))


WORKLOADS = [
    Workload("small save (5 entities)", World, partial(world, 5), 101),
    entities(1_000, 15),
    entities(10_000, 7),
    entities(100_000, 15, skip=["jsonpickle"]),
    entities(1_000_000, 3, skip=["jsonpickle", "json + asdict", "pydantic", "cattrs", "longsave JSON, indented"]),
    Workload(
        "100,000 with enums, optionals, subclasses", Hoard, partial(hoard, 100_000), 75, skip=frozenset(["jsonpickle"])
    ),
    Workload(
        "cyclic graph of 80,000 plain objects",
        Level,
        partial(level, 20_000),
        5,
        _level_facts,
        (Actor, Fighter, Carried),
        frozenset(["jsonpickle"]),
    ),
    Workload(
        "a tcod-ecs world of 5,000 entities",
        Any,
        partial(ecs_world, 5_000),
        15,
        _ecs_facts,
        (Position, Health, "tcod.ecs"),
        frozenset(["jsonpickle", "json + asdict", "pydantic", "cattrs", "msgspec JSON", "msgspec MessagePack"]),
    ),
    Workload(
        "2048 x 2048 numpy map",
        Terrain,
        terrain,
        9,
        lambda made: (made.tiles.dtype, made.tiles.shape, made.tiles.tobytes()),
    ),
]
