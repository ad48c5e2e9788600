"""Plays one turn of a save, and prints all of it. Every build of this must print the same."""

import chunk
import importlib
import os
import random
import sys
import wave
from functools import partial

import lair

import longsave


class Actor:
    def __init__(self, engine):
        self.engine = engine


class Purse:
    gold: int
    if "UPDATED" in os.environ:
        gems: list[str] = ["ruby"]

    def __init__(self):
        self.gold = 0


class Engine:
    """No annotations, and no source once it is packaged."""

    def __init__(self):
        self.turn, self.dice, self.purse = 0, random.Random(1), Purse()
        self.actors = [Actor(self) for _ in range(40)]
        self.waves, self.chunk, self.biomes = [wave.Wave(0)], chunk.Chunk(8), {chunk.Biome("bog")}
        self.pairs = [[shared, shared] for shared in ([] for _ in range(40))]
        deep = importlib.import_module("lair.deep.dragon")
        self.dragon = deep.Dragon()
        self.spawn, self.grow, self.roar = wave.next_wave, self.dragon.grow, partial(deep.roar, 2)

    def play(self):
        self.turn += 1
        self.purse.gold += self.dice.randrange(100)
        self.waves.append(self.spawn(self.waves[-1].number))
        self.chunk.tiles[self.turn] = self.turn
        self.pairs[0][0].append(self.turn)
        self.grow()


def refuses(make):
    try:
        make()
    except longsave.SaveError:
        return True
    return False


listed = [sys.modules[__name__], wave, chunk, lair]
schema = longsave.Schema(Engine, types=listed, functions=listed)
formats = {"json": {}, "binary": {"serializer": longsave.Binary(), "transforms": [longsave.Zstd()]}}
saves = longsave.SaveManager(longsave.ZipStore(sys.argv[1]), **formats[sys.argv[2]])
cell = saves.track("game", schema)
saves.resume("slot")
game = cell.value
game.play()
saves.save_in_background("slot")
print(
    game.turn,
    vars(game.purse),
    [vars(each) for each in game.waves],
    game.chunk.tiles,
    chunk.Biome("bog") in game.biomes,
    game.pairs[0],
    all(actor.engine is game for actor in game.actors) and all(one is other for one, other in game.pairs),
    game.dragon.heads,
    game.roar(),
    refuses(lambda: longsave.Schema(Engine, functions=[random])),
)
