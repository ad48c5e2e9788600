"""Saves from the example game's earlier releases still load, and `longsave check` would say if they did not."""

import shutil
import subprocess
import sys

import pytest
from support.dungeon import GAME, Player, w


def check(folder):
    command = [sys.executable, "-m", "longsave", "check", "--strict"]
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8")


def test_every_frozen_release_passes_the_check():
    done = check(GAME)
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "named"),
    [("coins", "amount", "coins"), ("dice_for)), put_potions_in_pack)", "dice_for)))", "potions")],
    ids=["a renamed field", "a lost migration"],
)
def test_the_check_names_a_change_that_would_break_old_saves(old, new, named, tmp_path):
    game = shutil.copytree(GAME, tmp_path / "game", ignore=shutil.ignore_patterns("__pycache__"))
    for path in game.glob("emberdeep/*.py"):
        path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    done = check(game)
    assert done.returncode == 1
    assert named in done.stdout


@pytest.mark.parametrize(
    ("release", "version", "dagger", "potions"), [("0.1", 1, "1d5", 2), ("0.2", 2, "1d5", 2), ("1.0", 3, "1d4", 1)]
)
def test_a_save_of_each_release_is_continued_and_saved_again(release, version, dagger, potions, tmp_path):
    shutil.copytree(GAME / "save-history" / release / "golden", tmp_path / "saves" / "slot-1")
    player = Player(tmp_path)
    manager = player.saves.manager
    assert manager.info("slot-1").providers["world"] == version

    player.press("return")
    hero = player.world.hero
    assert f"24 / 24\nDagger  {dagger}\n{potions}\n" in player.reads()
    assert hero.weapon is hero.pack[0]
    assert all(isinstance(each.damage, w.Dice) for each in player.world.entities if isinstance(each, w.Weapon))
    assert hero in [getattr(each, "target", None) for each in player.world.entities]

    player.play_until(lambda world: world.hero.xp > 0)
    player.press("f5", "return", "return")
    assert manager.info("slot-1").providers == {"world": 3, "journal": 1}
    assert [manager.info(name).providers["world"] for name in manager.kept("slot-1")] == [version] * (version < 3)
