"""A small game for the command line's tests, with the values that are easiest to lose. It needs no other module."""

import os
from dataclasses import dataclass, field
from decimal import Decimal

from longsave import Migration, SaveManager, Schema, rename

GOLD = Decimal("12345678901234567890.123456789012345678900")
BIG, HUGE = 7**60, -(7**6000)


@dataclass(eq=False)
class Room:
    name: str
    exits: list["Room"] = field(default_factory=list)


@dataclass
class Player:
    name: str = "Rook"
    level: int = 1
    gold: Decimal = GOLD
    bag: list[str] = field(default_factory=lambda: ["sword", "rope"])


@dataclass
class World:
    rooms: list[Room]
    here: Room
    seeds: tuple[int, int] = (BIG, HUGE)
    far: float = float("inf")
    tiny: float = 0.00001
    odd: str = "\ud800"


@dataclass
class Hero:
    title: str = ""
    level: int = 1
    gold: Decimal = GOLD
    bag: list[str] = field(default_factory=list)


def new_world():
    hall, cave = Room("hall"), Room("cave")
    hall.exits, cave.exits = [cave], [hall, cave]
    return World([hall, cave], hall)


def check_world(world):
    hall, cave = world.rooms
    assert world.here is hall and hall.exits == [cave] and cave.exits == [hall, cave]
    assert (world.seeds, world.far, world.tiny, world.odd) == ((BIG, HUGE), float("inf"), 0.00001, "\ud800")


def first_release(store, **options):
    saves = SaveManager(store, **options)
    saves.player = saves.track("player", Player)
    saves.world = saves.track("world", World, default=new_world)
    saves.register_menu(str, lambda: "Chapter 2")
    return saves


def second_release(store=None, **options):
    saves = SaveManager(store or os.environ.get("GAME_SAVES", "saves"), **options)
    saves.player = saves.track("player", Schema(Hero, version=2, migrations=[Migration(1, rename("name", "title"))]))
    saves.world = saves.track("world", World, default=new_world)
    saves.register_menu(str, lambda: "Chapter 2")
    return saves


def play(saves, slot="slot-1", levels=(1, 2, 3)):
    for level in levels:
        saves.player.value.level = level
        saves.save(slot)
    return saves
