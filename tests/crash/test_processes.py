"""Real processes, killed in the middle of a save or fighting over one slot.

LONGSAVE_TEST_KILLS is the number of kills for each store, and LONGSAVE_TEST_UPDATES that of updates for each rival.
"""

import os
import random
import time
from contextlib import ExitStack, suppress

import pytest
from support.counting_game import STORES, Game
from support.saving_process import add, hold_the_lock, save_for_ever, started

from longsave import StoreFailed
from longsave.stores.local import locks

pytestmark = pytest.mark.parametrize("kind", STORES)

KILLS = int(os.environ.get("LONGSAVE_TEST_KILLS", "12"))
UPDATES = int(os.environ.get("LONGSAVE_TEST_UPDATES", "5"))
RIVALS = 8


def test_a_killed_save_leaves_the_old_one_or_the_new(kind, tmp_path):
    dice, unfinished, recovered = random.Random(1), 0, 0
    Game(STORES[kind](tmp_path)).save(1, 2, 3)
    for _ in range(KILLS):
        with started(save_for_ever, kind, tmp_path) as (child, pipe):
            pipe.recv()
            began = time.monotonic()
            acknowledged = pipe.recv()
            time.sleep(dice.uniform(0, 2) * (time.monotonic() - began))
            child.kill()
            with suppress(EOFError, BrokenPipeError):
                while True:
                    acknowledged = pipe.recv()
        game = Game(STORES[kind](tmp_path))
        unfinished += any(path.suffix in (".new", ".old") for path in (tmp_path / ".longsave").iterdir())
        recovered += bool(game.saves.store.leftovers("slot"))
        level = game.load()
        assert level in (acknowledged, acknowledged + 1)
        assert [each for each in game.backups() if each != level][:2] == [level - 1, level - 2]
        assert (game.saves.slots(), game.warnings) == (["slot"], [])
    print(f"\n{kind}: {KILLS} kills, {unfinished} left scratch files, {recovered} needed recovery")


@pytest.mark.slow
def test_eight_processes_lose_no_update_and_see_no_mixed_save(kind, tmp_path):
    with ExitStack() as stack:
        pipes = [stack.enter_context(started(add, kind, tmp_path / "saves", UPDATES))[1] for _ in range(RIVALS)]
        assert [pipe.recv() for pipe in pipes] == ["ready"] * RIVALS
        for pipe in pipes:
            pipe.send("go")
        conflicts = [pipe.recv() for pipe in pipes]  # A rival that fails prints why, and closes its pipe.
    game, total = Game(STORES[kind](tmp_path / "saves")), RIVALS * UPDATES
    assert (game.load(), game.backups()) == (total, [total - 1, total - 2])
    print(f"\n{kind}: {total} updates, {sum(conflicts)} conflicts")


def test_a_lock_holds_while_its_process_lives_and_no_longer(kind, tmp_path, monkeypatch):
    game = Game(STORES[kind](tmp_path)).save(1)
    with started(hold_the_lock, kind, tmp_path) as (_, pipe):
        assert pipe.recv() == "locked"
        with monkeypatch.context() as patch, pytest.raises(StoreFailed, match="lock"):
            patch.setattr(locks, "_LOCK_SECONDS", 0.05)
            game.save(2)
        game.saves.save("another")
    game.save(3)
    assert (game.load(), game.backups()) == (3, [1])
