"""Plays the example game without a window: keys go in through pygame's queue, and the words drawn come out."""

import os
import subprocess
import sys
import time
from pathlib import Path

GAME = Path(__file__).resolve().parents[2] / "examples" / "dungeon"
os.environ["SDL_VIDEODRIVER"] = "dummy"
sys.path.append(str(GAME))

import pygame  # noqa: E402
from emberdeep import rules, widgets  # noqa: E402
from emberdeep import world as w  # noqa: E402
from emberdeep.game import Game  # noqa: E402
from emberdeep.saving import WORLD, Summary  # noqa: E402

from longsave import Migration, SaveManager, Schema, durable  # noqa: E402

KEYS = {(1, 0): "right", (-1, 0): "left", (0, 1): "down", (0, -1): "up"}

# The keys wait in pygame's queue for the real entry point.
RUN_PLAY_PY = """
import runpy, sys, pygame
script, keys, *options = sys.argv[1:]
pygame.display.init()
for key in keys.split():
    pygame.event.post(pygame.Event(pygame.KEYDOWN, key=pygame.key.key_code(key)))
sys.argv[:] = [script, "--seed", "2", *options]
runpy.run_path(script, run_name="__main__")
"""


def play_in_a_new_process(folder, *keys, options=()):
    command = [sys.executable, "-c", RUN_PLAY_PY, GAME / "play.py", " ".join(keys), "--folder", folder, *options]
    done = subprocess.run(command, cwd=GAME, capture_output=True, encoding="utf-8", timeout=120)
    assert (done.returncode, done.stderr) == (0, "")


def post(*keys):
    for key in keys:
        pygame.event.post(pygame.Event(pygame.KEYDOWN, key=pygame.key.key_code(key)))


class Player:
    def __init__(self, folder, seed=1, remote=None):
        self.game = Game(folder, seed, remote)
        self.saves = self.game.saves

    @property
    def world(self):
        return self.saves.world.value

    def press(self, *keys, seconds=0.1):
        """All in one frame."""
        post(*keys)
        self.game.frame(seconds)

    def wait_for_sync(self):
        deadline = time.monotonic() + 60
        while self.game.cloud.is_busy:
            assert time.monotonic() < deadline
            self.press(seconds=0)

    def reads(self):
        """Every piece of text in the next frame, one a line."""
        drawn, originals = [], (widgets.text, widgets.heading)

        def noting(draw):
            return lambda screen, words, *rest, **more: (drawn.append(words), draw(screen, words, *rest, **more))

        widgets.text, widgets.heading = map(noting, originals)
        try:
            self.game.frame(0)
        finally:
            widgets.text, widgets.heading = originals
        return "\n".join(drawn)

    def best_key(self):
        """Drink when hurt, fight what is beside the hero, fetch the nearest item, and then take the stairs."""
        world, hero = self.world, self.world.hero
        if hero.hp < hero.max_hp * 0.45 and any(isinstance(item, w.Potion) for item in hero.pack):
            return "q"
        away = rules.steps_from(world, hero.at, 1000)
        foes = [each.at for each in world.entities if isinstance(each, w.Monster) and away[each.at] == 1]
        items = [each.at for each in world.entities if isinstance(each, w.Item)]
        stairs = [spot for spot in away if world.tiles[spot] == w.STAIRS]
        steps = rules.steps_from(world, min(foes or items or stairs, key=away.get), 1000)
        x, y = min(rules.neighbours(hero.at), key=lambda spot: steps.get(spot, 1000))
        return KEYS[x - hero.at[0], y - hero.at[1]]

    def play(self, turns, seconds=0.1):
        for _ in range(turns):
            self.press(self.best_key(), seconds=seconds)

    def play_until(self, is_done):
        """Without drawing, which is most of a frame's cost."""
        for _ in range(5000):
            if is_done(self.world) or self.world.is_over:
                return
            post(self.best_key())
            self.game.take_events()
        raise AssertionError("the hero is going round in circles")


def save_with_a_newer_release(folder, slot):
    saves = SaveManager(folder / "saves")
    steps = [*WORLD.migrations, Migration(WORLD.version)]
    saves.track("world", Schema(w.World, version=WORLD.version + 1, migrations=steps))
    menu = []
    saves.register_menu(Summary, menu.pop, menu.append)
    saves.load(slot)
    saves.save(slot)


def damage(path):
    path.write_bytes(path.read_bytes()[:200])


def state_of(world):
    """Comparable with ==, which the plain data of a cycle is not."""
    return durable.encode(world, WORLD)
