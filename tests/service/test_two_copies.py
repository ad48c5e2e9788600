"""Two copies of the service on PostgreSQL, one of which is killed again and again while players use them.

`LONGSAVE_TEST_SERVICE_KILLS` says how many times.
"""

import itertools
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.proxy import Proxy
from support.service import Service
from support.worlds import Game

from longsave import MemoryStore, SaveManager, Snapshot

KILLS = int(os.environ.get("LONGSAVE_TEST_SERVICE_KILLS", "2"))
UNPACED = "--requests-per-minute=1000000"


def taking_turns(remote, turns):
    """A player moves between two devices, each time going on from the other's save. Yields after each turn."""
    devices = [Game(MemoryStore()), Game(MemoryStore())]
    for turn in turns:
        game = devices[turn % 2]
        assert not game.saves.sync(remote).conflicts
        game.saves.resume("a")
        assert game.world[0, 0].gold == turn
        game.world[0, 0].gold += 1
        game.saves.save("a")
        assert game.saves.sync(remote).pushed == ["a"]
        yield


def earning(remote, turns):
    """Two of these share a slot, so a commit that is applied twice, or not at all, shows in the total."""

    def earn(snapshot):
        snapshot["gold"] += 1

    saves = bank(remote)
    for _ in turns:
        saves.update("bank", earn, create=lambda: Snapshot({"gold": 0}))
        yield


def bank(remote):
    saves = SaveManager(remote)
    saves.track("gold", int)
    return saves


@pytest.mark.slow
def test_no_player_notices_a_copy_being_killed(postgres_server, opened):
    backing, done, stop = postgres_server.new_address(), [0] * 5, threading.Event()

    def play(number, script, address):
        turns = itertools.takewhile(lambda _: not stop.is_set(), itertools.count())
        with address.through(balancer).open(timeout=60) as remote:
            for _ in script(remote, turns):
                done[number] += 1

    def wait_for_everyone():
        before = list(done)
        while not all(now > then for now, then in zip(done, before, strict=True)):
            assert not any(each.done() for each in playing), [each.result() for each in playing if each.done()]
            time.sleep(0.01)

    with Service(backing, UNPACED) as one, Service(backing, UNPACED) as other, Proxy(one.port) as balancer:
        shared = one.new_address()
        players = [(earning, shared)] * 2 + [(taking_turns, one.new_address()) for _ in range(3)]
        with ThreadPoolExecutor(len(players)) as threads:
            try:
                playing = [threads.submit(play, number, *player) for number, player in enumerate(players)]
                wait_for_everyone()
                for kill, (dying, living) in zip(range(KILLS), itertools.cycle([(one, other), (other, one)])):
                    living.start()

                    def fail_over(dying=dying, living=living):
                        balancer.target = living.port
                        dying.kill()

                    # By turns just after a commit is applied, and at whatever moment this is.
                    if kill % 2:
                        fail_over()
                    else:
                        balancer.lose_answer(rb"/v1/commit", then=fail_over)
                        while balancer.sprung <= kill // 2:
                            wait_for_everyone()
                    wait_for_everyone()
            finally:
                stop.set()
        for each in playing:
            each.result()
        one.start()
        assert bank(opened(shared)).read("bank")["gold"] == done[0] + done[1]
        for turns, (_, address) in list(zip(done, players, strict=True))[2:]:
            game = Game(MemoryStore())
            game.saves.sync(opened(address))
            game.saves.load("a")
            assert (game.world[0, 0].gold, game.saves.kept("a")) == (turns, [])
    print(f"{KILLS} kills, {sum(done[:2])} updates, {2 * sum(done[2:])} syncs")
