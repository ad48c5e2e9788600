"""Upgrading a store while the game runs on it. Set LONGSAVE_TEST_PLAYERS=10000 for a full-sized store."""

import json
import os
import random
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from support.players import OldPlayer, Player, earn, environment, gold, old_game

from longsave import Conflict, Migration, SaveManager, Schema, Snapshot, VersionTooNew, rename

PLAYERS = int(os.environ.get("LONGSAVE_TEST_PLAYERS", "200"))


def earn_as_of_old(old, slot):
    """False if the player has been upgraded."""
    with suppress(VersionTooNew):
        while True:
            snapshot = old.read(slot)
            snapshot["player"].coins += 1
            with suppress(Conflict):
                return bool(old.write(slot, snapshot))
    return False


@pytest.mark.slow
def test_the_command_upgrades_every_player_and_loses_no_write(saves, server_address):
    old, slots = old_game(saves.store), [f"player-{number:05}" for number in range(PLAYERS)]
    finished = threading.Event()

    def play_anyone(dice):
        """As in a rolling update: the old release serves a player until it is refused, and then the new one."""
        earned = Counter()
        while not finished.wait(0.02):
            slot = dice.choice(slots)
            if not earn_as_of_old(old, slot):
                earn(saves, slot)
            earned[slot] += 1
        return earned

    def play_just_ahead():
        """At players whom the command is about to reach, so that the two do meet."""
        earned = Counter()
        for at in range(2, PLAYERS, PLAYERS // 10):
            while saves.info(slots[at - 2]).providers["player"] == 1 and not finished.wait(0.003):
                pass
            earned[slots[at]] += sum(earn_as_of_old(old, slots[at]) for _ in range(6))
        return earned

    command = [sys.executable, "-m", "longsave", "upgrade", server_address.location, "--json"]
    command += ["--app", "support.players:app"]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda slot: old.write(slot, Snapshot({"player": OldPlayer(100)})), slots))
        writers = [threads.submit(play_anyone, random.Random(seed)) for seed in range(2)]
        writers.append(threads.submit(play_just_ahead))
        try:
            done = subprocess.run(command, env=environment(server_address), capture_output=True, encoding="utf-8")
        finally:
            finished.set()
        earned = sum((writer.result() for writer in writers), Counter())
        assert done.returncode == 0, done.stdout + done.stderr
        found = list(threads.map(saves.read, slots))
    print(f"{earned.total()} writes were made meanwhile.")
    assert earned.total() > 0
    assert len(json.loads(done.stdout)["saves"]) == PLAYERS
    assert [snapshot["player"].gold for snapshot in found] == [100 + earned[slot] for slot in slots]
    assert {snapshot.info.providers["player"] for snapshot in found} == {2}


def test_a_write_that_lands_in_the_middle_of_an_upgrade_is_upgraded_too(saves):
    old, seen = old_game(saves.store), []
    old.write("rook", Snapshot({"player": OldPlayer(100)}))

    def interrupt(data):
        seen.append(data["coins"])
        if len(seen) == 1:
            earn_as_of_old(old, "rook")

    upgrader = SaveManager(saves.store)
    upgrader.track("player", Schema(Player, version=2, migrations=[Migration(1, interrupt, rename("coins", "gold"))]))
    assert upgrader.upgrade("rook").migrated == {"player": (1, 2)}
    assert (seen, gold(saves, "rook")) == ([100, 101], 101)
    assert [old.read(kept)["player"] for kept in saves.kept("rook")] == [OldPlayer(101)]
