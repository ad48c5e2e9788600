"""The example game with an endless map, played by its keys without a window."""

import random
import subprocess
import sys

import pytest
from support.docs import ROOT
from support.dungeon import post

sys.path.append(str(ROOT / "examples" / "endless"))
import endless

RUN = """
import runpy, sys, pygame
del sys.argv[0]
pygame.display.init()
for key in (pygame.K_RIGHT, pygame.K_RIGHT, pygame.K_ESCAPE):
    pygame.event.post(pygame.Event(pygame.KEYDOWN, key=key))
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.fixture
def game(tmp_path):
    random.seed(3)
    game = endless.Game(tmp_path)
    game.player.value.wood = 100
    yield game
    game.saves.close()


def press(game, *keys, frames=1):
    for _ in range(frames):
        post(*keys)
        game.frame()


def census(game):
    """What differs from the map as it was made: the wood that it gave, and the sheep that it gained."""
    wood = sheep = 0
    for key, chunk in game.world.items():
        made = endless.make_chunk(game.player.value.seed, key)
        wood += made.tiles.count(endless.TREE) - chunk.tiles.count(endless.TREE) - chunk.tiles.count(endless.PLANK)
        sheep += len(chunk.sheep) - len(made.sheep)
    return wood, sheep


def test_a_long_walk_keeps_few_chunks_in_memory_and_all_of_them_in_the_save(game, tmp_path):
    press(game, *["right"] * 8, frames=30)
    press(game, "f5")
    player = game.player.value
    assert (player.at[0] > 100, len(game.world.loaded) <= 12 < len(game.world), game.message) == (True, True, "Saved.")
    later = endless.Game(tmp_path)
    assert (later.player.value, census(later)) == (player, (player.wood - 100, 0))
    assert player.wood != 100


def test_loading_puts_back_the_map_with_the_player(game):
    press(game, "f9")
    assert "quick" in game.message
    press(game, "f5")
    press(game, *["down"] * 8, frames=12)
    assert census(game)[0] != 0
    press(game, "f9")
    assert (game.player.value.at, game.player.value.wood, census(game)) == ((0, 0), 100, (0, 0))


def test_quitting_saves(game, tmp_path):
    press(game, "f5")
    done = subprocess.run([sys.executable, "-c", RUN, endless.__file__, "--folder", tmp_path], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert endless.Game(tmp_path).player.value.at != (0, 0)
