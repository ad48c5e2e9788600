"""Endless: a map without edges, which is saved in chunks with longsave."""

import argparse
import math
import random
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import pygame

from longsave import SaveError, SaveManager, SqliteStore, user_dir

Spot = tuple[int, int]

SIDE, TILE = 16, 32  # Tiles along a chunk, and pixels along a tile.
COLUMNS, ROWS = 25, 17
WATER, SAND, GRASS, TREE, PLANK = range(5)
STEPS = {pygame.K_LEFT: (-1, 0), pygame.K_RIGHT: (1, 0), pygame.K_UP: (0, -1), pygame.K_DOWN: (0, 1)}
COLOURS = {WATER: "#3f76b5", SAND: "#dccb8f", GRASS: "#74ab58", TREE: "#74ab58", PLANK: "#a5763f"}


@dataclass(eq=False)
class Sheep:
    at: Spot


@dataclass
class Chunk:
    tiles: bytearray
    sheep: list[Sheep] = field(default_factory=list)


@dataclass
class Player:
    seed: int = field(default_factory=lambda: random.randrange(1 << 32))
    at: Spot = (0, 0)
    wood: int = 0


def chunk_of(spot: Spot) -> Spot:
    return spot[0] // SIDE, spot[1] // SIDE


def place_in_chunk(spot: Spot) -> int:
    return spot[1] % SIDE * SIDE + spot[0] % SIDE


def make_chunk(seed: int, key: Spot) -> Chunk:
    dice, chunk = random.Random(f"{seed} {key}"), Chunk(bytearray(SIDE * SIDE))
    for spot in [(key[0] * SIDE + x, key[1] * SIDE + y) for y in range(SIDE) for x in range(SIDE)]:
        x, y = spot
        height = math.cos(x / 7 + math.sin(y / 5 + seed)) + math.cos(y / 6 + math.sin(x / 11 - seed))
        tile = WATER if height < -0.5 else SAND if height < -0.1 else GRASS
        if tile == GRASS and spot != (0, 0) and dice.random() < 0.13:
            tile = TREE
        elif tile == GRASS and dice.random() < 0.02:
            chunk.sheep.append(Sheep(spot))
        chunk.tiles[place_in_chunk(spot)] = tile
    return chunk


class Game:
    def __init__(self, folder: Path) -> None:
        self.saves = SaveManager(SqliteStore(folder))
        self.player = self.saves.track("player", Player)
        self.world = self.saves.track_chunks(
            "world", Spot, Chunk, generate=lambda key: make_chunk(self.player.value.seed, key)
        )
        self.autosave = self.saves.autosave("auto", every=10)
        self.message = "Welcome back." if self.saves.resume().ok else "Walk into trees for wood, and bridge the water."
        self.is_running = True
        pygame.display.init()
        pygame.font.init()
        pygame.display.set_caption("Endless")
        pygame.key.set_repeat(200, 80)
        self.screen = pygame.display.set_mode((COLUMNS * TILE, ROWS * TILE + 56))
        self.font = pygame.font.Font(None, 24)

    def run(self) -> None:
        clock = pygame.time.Clock()
        while self.is_running:
            self.frame()
            clock.tick(60)
        self.autosave.save_now()
        self.saves.close()

    def frame(self) -> None:
        try:
            for event in pygame.event.get():
                if event.type == pygame.QUIT:
                    self.is_running = False
                elif event.type == pygame.KEYDOWN:
                    self.press(event.key)
            self.unload_far_chunks()
            self.autosave.tick()
        except SaveError as error:
            self.message = str(error)
        self.draw()

    def press(self, key: int) -> None:
        if key in STEPS:
            self.walk(STEPS[key])
            self.move_sheep()
        elif key == pygame.K_F5:
            self.saves.save("quick")
            self.message = "Saved."
        elif key == pygame.K_F9:
            self.saves.load("quick", fallback=True)
            self.message = "Loaded."
        elif key == pygame.K_ESCAPE:
            self.is_running = False

    def tile(self, spot: Spot) -> int:
        return self.world[chunk_of(spot)].tiles[place_in_chunk(spot)]

    def walk(self, step: Spot) -> None:
        player = self.player.value
        spot = player.at[0] + step[0], player.at[1] + step[1]
        tiles, place = self.world[chunk_of(spot)].tiles, place_in_chunk(spot)
        if tiles[place] == TREE:
            tiles[place], player.wood = GRASS, player.wood + 1
        elif tiles[place] != WATER:
            player.at = spot
        elif player.wood:
            tiles[place], player.wood = PLANK, player.wood - 1

    def move_sheep(self) -> None:
        """A sheep belongs to the chunk that it stands in. None wanders out of the loaded ones."""
        loaded = self.world.loaded
        for sheep in [sheep for key in loaded for sheep in self.world[key].sheep if random.random() < 0.3]:
            step = random.choice(list(STEPS.values()))
            spot = sheep.at[0] + step[0], sheep.at[1] + step[1]
            if chunk_of(spot) in loaded and self.tile(spot) in (GRASS, PLANK):
                self.world[chunk_of(sheep.at)].sheep.remove(sheep)
                self.world[chunk_of(spot)].sheep.append(sheep)
                sheep.at = spot

    def unload_far_chunks(self) -> None:
        here = chunk_of(self.player.value.at)
        for key in self.world.loaded:
            if max(abs(key[0] - here[0]), abs(key[1] - here[1])) > 2:
                self.world.unload(key)

    def draw(self) -> None:
        player = self.player.value
        left, top = player.at[0] - COLUMNS // 2, player.at[1] - ROWS // 2

        def put(picture: int | str, spot: Spot) -> None:
            self.screen.blit(picture_of(picture), ((spot[0] - left) * TILE, (spot[1] - top) * TILE))

        for spot in [(left + x, top + y) for y in range(ROWS) for x in range(COLUMNS)]:
            put(self.tile(spot), spot)
        for sheep in [sheep for key in self.world.loaded for sheep in self.world[key].sheep]:
            put("sheep", sheep.at)
        put("player", player.at)
        self.screen.fill("#20242b", (0, ROWS * TILE, COLUMNS * TILE, 56))
        counts = f"{len(self.world)} chunks, {len(self.world.loaded)} in memory"
        lines = [f"Wood {player.wood}     At {player.at}     {counts}     F5 saves, F9 loads", self.message]
        for number, line in enumerate(lines):
            self.screen.blit(self.font.render(line, True, "#e8e6df"), (10, ROWS * TILE + 8 + 23 * number))
        pygame.display.flip()


@cache
def picture_of(thing: int | str) -> pygame.Surface:
    picture = pygame.Surface((TILE, TILE), pygame.SRCALPHA)
    if isinstance(thing, int):
        picture.fill(COLOURS[thing])
    if thing == TREE:
        pygame.draw.rect(picture, "#6b4a2b", (14, 20, 5, 11))
        pygame.draw.circle(picture, "#2f6b3a", (16, 13), 11)
    elif thing == PLANK:
        for y in range(0, TILE, 8):
            pygame.draw.line(picture, "#7a5329", (0, y), (TILE, y))
    elif thing == "sheep":
        pygame.draw.ellipse(picture, "#f4f1ea", (3, 10, 22, 16))
        pygame.draw.circle(picture, "#33302e", (25, 14), 5)
    elif thing == "player":
        pygame.draw.rect(picture, "#c8402f", (9, 14, 14, 16), border_radius=4)
        pygame.draw.circle(picture, "#f2c9a0", (16, 9), 7)
    return picture


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=user_dir("Endless"), help="for the saves (default: %(default)s)")
    Game(parser.parse_args().folder).run()
