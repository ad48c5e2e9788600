"""A real process, killed at a random moment of play. LONGSAVE_TEST_CHUNK_KILLS is the number of kills."""

import os
import random
import time
from contextlib import suppress

from support.chests import CHESTS, GOLD_IN_EACH, new_game, play_for_ever, replayed
from support.saving_process import running
from support.worlds import Game, query, stored_chunks

from longsave import SaveManager, SqliteStore

KILLS = int(os.environ.get("LONGSAVE_TEST_CHUNK_KILLS", "5"))
KILLS_IN_A_GAME = 20


def play_until_killed(root, dice):
    """The last turn that the game was told is saved."""
    with running(play_for_ever, root) as (child, pipe):
        turns = [pipe.recv()]
        began = time.monotonic()
        turns.append(pipe.recv())
        time.sleep(dice.uniform(0, 3) * (time.monotonic() - began))
        child.kill()
        with suppress(EOFError, BrokenPipeError):
            while True:
                turns.append(pipe.recv())
    return max(turns)


def checked_turn(store, slot=None):
    game = Game(store)
    assert game.saves.resume(slot).ok
    player, chests = game.player.value, game.gold()
    assert player["gold"] + sum(chests.values()) == GOLD_IN_EACH * len(CHESTS)
    assert (player["gold"], chests) == replayed(player["turn"])
    assert (game.warnings, game.generated) == ([], [])
    turn = player["turn"]
    game.saves.reset()
    game.saves.close()
    return turn


def test_gold_in_chests_and_the_purse_always_adds_up(tmp_path, monkeypatch):
    dice, cut_short = random.Random(1), 0
    for first in range(0, KILLS, KILLS_IN_A_GAME):
        with SqliteStore(root := tmp_path / str(first)) as store:
            new_game(store)
            for _ in range(min(KILLS_IN_A_GAME, KILLS - first)):
                acknowledged = play_until_killed(root, dice)
                cut_short += (root / "longsave.sqlite-journal").exists()
                assert checked_turn(store) >= acknowledged
            saves = SaveManager(store)
            for slot in saves.slots():
                checked_turn(store, slot)
                for number in saves.backups(slot):
                    saves.copy(slot, "copy", backup=number, force=True)
                    checked_turn(store, "copy")
            for slot in saves.slots():
                saves.delete(slot, history=True)
            with monkeypatch.context() as patch:  # The pins of the killed processes expire.
                patch.setattr(time, "time", lambda now=time.time: now() + 8 * 24 * 3600)
                assert (stored_chunks(store), query(store, "SELECT count(*) FROM blobs")) == (0, [(0,)])
    print(f"\n{KILLS} kills, {cut_short} of them inside a commit")
