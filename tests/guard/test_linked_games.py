"""Games whose objects refer to each other, with and without annotations."""

import pytest
from support.releases import edited, load_module

from longsave import guard

UNTYPED = """
import sys

class Fighter:
    def __init__(self, hp):
        self.hp = hp
        self.parent = None

class Actor:
    def __init__(self, game_map, name):
        self.game_map, self.name, self.fighter = game_map, name, Fighter(10)
        self.fighter.parent = self
        self.bag = []
        game_map.entities.append(self)

class Scroll:
    def __init__(self):
        self.radius = 3

class GameMap:
    def __init__(self, engine):
        self.engine, self.entities, self.size = engine, [], {"width": 80, "name": "Cave"}

class Engine:
    def __init__(self):
        self.game_map = GameMap(self)
        self.player = Actor(self.game_map, "you")
        Actor(self.game_map, "orc")

STEPS = []
saves = SaveManager(MemoryStore())
saves.track("engine", Schema(Engine, version=1 + len(STEPS), migrations=STEPS, types=[sys.modules[__name__]]))
"""

TYPED = """
@dataclass(eq=False)
class Unit:
    hp: int
    army: Army
    target: Unit | None = None

@dataclass(eq=False)
class Army:
    gold: int = 0
    chosen: Unit | None = None
    units: list[Unit] = field(default_factory=list)

def muster():
    army = Army()
    army.units += [Unit(5, army), Unit(6, army)]
    army.chosen = army.units[0].target = army.units[1]
    return army

STEPS = []
saves = SaveManager(MemoryStore())
saves.track("army", Schema(Army, version=1 + len(STEPS), migrations=STEPS), default=muster)
"""

UNSEEN = edited(TYPED, ", default=muster", "")
LIFE = ("hp: int", "life: int")
HERO = """
@dataclass(eq=False)
class Actor:
    hp: int = 1

@dataclass(eq=False)
class Hero(Actor):
    potions: int = 2
    pet: Actor | None = None

@dataclass(eq=False)
class Monster(Actor):
    target: Actor | None = None

@dataclass(eq=False)
class Dragon(Monster):
    pass  # No save has one. Its target is taken to be a link, as any monster's is.

@dataclass
class World:
    hero: Hero
    actors: list[Actor]

def start():
    hero = Hero()
    hero.pet = Monster(1, hero)
    return World(hero, [hero, hero.pet])

STEPS = []
saves = SaveManager(MemoryStore())
saves.track("world", Schema(World, version=1 + len(STEPS), migrations=STEPS), default=start)
"""
SUBCLASSES = """
class Entity:
    def __init__(self, world):
        self.world = world
        self.hp = 1

class Player(Entity):
    pass

@dataclass
class Buff:
    target: Entity

class World:
    def __init__(self):
        self.player = Player(self)
        self.buff = Buff(self.player)

STEPS = []
saves = SaveManager(MemoryStore())
saves.track("world", Schema(World, version=1 + len(STEPS), migrations=STEPS, types=[Entity, Player, Buff]))
"""
SPRITES = edited(
    SUBCLASSES,
    "class Entity:",
    "import pygame\n\nclass Entity(pygame.sprite.Sprite):",
    "self.world = world",
    "super().__init__(world.sprites)\n        self.world = world",
    "self.player = ",
    "self.sprites = pygame.sprite.Group()\n        self.player = ",
)
TENFOLD = "convert('hp', lambda hp: hp * 10)"
DRINK = "rename('actors[*].hp', 'life'), lambda w: w['hero'].update(life=w['hero']['life'] + w['hero'].pop('potions'))"
HP = ("self.hp =", "self.life =")
RADIUS = ("self.radius", "self.reach")
BY_HAND = "lambda data: [u.update(life=u.pop('hp')) for u in data['units']] and None"


def steps(actions):
    return "STEPS = []", f"STEPS = [Migration(1, {actions})]"


CASES = {
    "untyped, unchanged": (UNTYPED, steps(""), [], []),
    "untyped, renamed": (UNTYPED, HP, ["renamed-field:engine:Fighter.hp", "save:golden"], []),
    "untyped, renamed by class": (UNTYPED, (*HP, *steps("each('Fighter', rename('hp', 'life'))")), [], []),
    "untyped, renamed by path": (UNTYPED, (*HP, *steps("rename('game_map.entities[*].fighter.hp', 'life')")), [], []),
    "untyped, renamed on one path of two": (
        UNTYPED,
        (*HP, *steps("rename('player.fighter.hp', 'life')")),
        ["renamed-field:engine:Fighter.hp", "save:golden"],
        [],
    ),
    "untyped, arithmetic": (UNTYPED, steps("convert('game_map.size.width', lambda n: n + 1)"), [], []),
    "a class in no save": (UNTYPED, (*RADIUS, *steps("")), ["renamed-field:engine:Scroll.radius"], []),
    "a class in no save, by class": (UNTYPED, (*RADIUS, *steps("each('Scroll', rename('radius', 'reach'))")), [], []),
    "a class in no save, by path": (
        UNTYPED,
        (*RADIUS, *steps("rename('player.bag[*].radius', 'reach')")),
        [],
        ["renamed-field:engine:Scroll.radius", "path:engine:1:player.bag[*].radius"],
    ),
    "links back to the root": (TYPED, ("gold: int", "coins: int", *steps("rename('gold', 'coins')")), [], []),
    "links that no save shows": (
        UNSEEN,
        (*LIFE, *steps("rename('units[*].hp', 'life'), rename('chosen.hp', 'life')")),
        [],
        ["renamed-field:army:Unit.hp"],
    ),
    "a second home that no save shows": (
        UNSEEN,
        (*LIFE, *steps("rename('chosen.hp', 'life')")),
        ["renamed-field:army:Unit.hp"],
        [],
    ),
    "a hero who is also in the list": (HERO, (*LIFE, "    potions: int = 2\n", "", *steps(DRINK)), [], []),
    "a subclass with a link back, and a typed link to it": (SUBCLASSES, steps(""), [], []),
    "a typed link renamed": (SUBCLASSES, ("target:", "who:", *steps("rename('buff.target', 'who')")), [], []),
    "a group with no annotation": (SPRITES, steps(""), [], []),
    "each, without the subclass": (SUBCLASSES, steps(f"each('Entity', {TENFOLD})"), ["subclass:world:1:Player"], []),
    "each, with the subclass": (SUBCLASSES, steps(f"each(('Entity', 'Player'), {TENFOLD})"), [], []),
    "each, once for each class": (SUBCLASSES, steps(f"each('Entity', {TENFOLD}), each('Player', {TENFOLD})"), [], []),
    "each, with a function": (SUBCLASSES, steps("each('Entity', lambda old: None)"), [], ["subclass:world:1:Player"]),
    "links into a list": (TYPED, ("hp: int", "life: int", *steps("rename('units[*].hp', 'life')")), [], []),
    "links into a list, by hand": (TYPED, ("hp: int", "life: int", *steps(BY_HAND)), [], []),
}


@pytest.mark.parametrize("name", CASES)
def test_the_verdict(name, tmp_path):
    source, edits, failures, unchecked = CASES[name]
    if source is SPRITES:
        pytest.importorskip("pygame")
    guard.freeze(load_module(tmp_path, source).saves, "1.0", tmp_path / "history")
    report = guard.check(load_module(tmp_path, edited(source, *edits)).saves, tmp_path / "history")
    unchecked = [f"maybe-{id}" for id in unchecked]
    assert [[each.id for each in found] for found in (report.failures, report.unchecked)] == [failures, unchecked], (
        report
    )


@pytest.mark.slow
@pytest.mark.parametrize("one_way", [False, True])
def test_classes_that_all_hold_each_other_take_a_bounded_number_of_examples(one_way, tmp_path):
    fields = [f"    to_{other}: list[Room{other}] = field(default_factory=list)\n" for other in range(12)]
    source = "".join(
        f"@dataclass\nclass Room{number}:\n    size: int = 0\n{''.join(fields[(number + 1) * one_way :])}\n"
        for number in range(12)
    )
    source += "STEPS = []\nsaves = SaveManager(MemoryStore())\n"
    source += "saves.track('maze', Schema(Room0, version=1 + len(STEPS), migrations=STEPS))"
    guard.freeze(load_module(tmp_path, source).saves, "1.0", tmp_path / "history")

    def checked(*edits):
        return guard.check(load_module(tmp_path, edited(source, *edits, *steps(""))).saves, tmp_path / "history")

    report = checked()
    assert report.ok and not report.unchecked and report.releases[0].examples < 500, report
    report = checked("class Room9:\n    size", "class Room9:\n    area")
    assert [each.id for each in report.failures] == ["renamed-field:maze:Room9.size"]
    assert ["too many ways" in each.message for each in report.unchecked] == [True] * one_way
