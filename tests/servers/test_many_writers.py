"""Processes, threads and tasks that change the same players."""

import asyncio
import gc
import sys
import threading
import tracemalloc

import pytest
from support.players import Player, earn, earn_in_processes, game, gold, gold_in_every_copy, read_or_new
from support.stored import at_once

from longsave import Conflict, SaveInfo, SaveManager, Snapshot


@pytest.fixture
def restless_threads():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


@pytest.mark.slow
def test_eight_processes_adding_30_times_each_give_the_exact_total(saves, server_address):
    conflicts = earn_in_processes(server_address, "rook", processes=8, times=30)
    assert conflicts > 0
    assert gold_in_every_copy(saves, "rook") == [240, 239, 238]
    assert saves.info("rook").generation == 240


@pytest.mark.slow_unless(kind=["folder"])
@pytest.mark.parametrize("kind", ["folder", "zip"])
def test_the_same_code_is_exact_on_files(new_address, kind):
    address = new_address(kind)
    earn_in_processes(address, "rook", processes=3, times=15)
    assert gold_in_every_copy(game(address.open()), "rook") == [45, 44, 43]


@pytest.mark.slow_unless(server=["postgres"])
def test_threads_share_one_manager_from_its_first_call(saves, restless_threads):
    def play(number):
        for _ in range(10):
            earn(saves, "guild")
            earn(saves, f"player-{number}")

    assert at_once(play, range(8)) == [None] * 8
    assert {slot: gold(saves, slot) for slot in saves.slots()} == {"guild": 80} | {f"player-{n}": 10 for n in range(8)}


def test_of_new_snapshots_for_one_slot_exactly_one_is_written(saves):
    outcomes = at_once(lambda number: saves.write("rook", Snapshot({"player": Player(number)})), range(6))
    assert sorted(type(outcome).__name__ for outcome in outcomes) == ["Conflict"] * 5 + ["SaveInfo"]
    assert type(outcomes[gold(saves, "rook")]) is SaveInfo
    assert len(gold_in_every_copy(saves, "rook")) == 1


def test_a_snapshot_can_be_written_again_until_another_server_takes_the_player(saves, far):
    held = Snapshot({"player": Player()})
    for _ in range(3):
        held["player"].gold += 1
        saves.write("rook", held)
    earn(far, "rook")
    for _ in range(2):
        with pytest.raises(Conflict, match="rook"):
            saves.write("rook", held)
    assert gold_in_every_copy(saves, "rook") == [4, 3, 2]


def test_a_deleted_player_is_not_brought_back_by_an_older_snapshot(saves, far):
    earn(saves, "rook")
    held = saves.read("rook")
    far.delete("rook", history=True)
    with pytest.raises(Conflict):
        saves.write("rook", held)
    assert saves.slots() == []


def test_tasks_lose_no_update(saves):
    async def add_one():
        while True:
            snapshot = await saves.aread("guild")
            snapshot["player"].gold += 1
            try:
                return await saves.awrite("guild", snapshot)
            except Conflict:
                continue

    async def main():
        await saves.awrite("guild", Snapshot({"player": Player()}))
        return await asyncio.gather(*(add_one() for _ in range(12)))

    assert sorted(info.generation for info in asyncio.run(main())) == list(range(2, 14))
    assert gold(saves, "guild") == 12


def test_the_loop_runs_on_while_a_write_waits_and_later_changes_stay_out_of_it(far, saves, proxy, commit_marker):
    snapshot, waiting, released = read_or_new(far, "rook"), threading.Event(), threading.Event()
    proxy.lose_request(commit_marker, then=lambda: (waiting.set(), released.wait(30)))

    async def main():
        writing = asyncio.create_task(far.awrite("rook", snapshot))
        await asyncio.to_thread(waiting.wait, 30)
        assert not writing.done()
        snapshot["player"].gold = 99
        released.set()
        await writing

    asyncio.run(main())
    assert gold_in_every_copy(saves, "rook") == [0]


def test_live_state_is_saved_and_loaded_under_asyncio(server_store):
    one, other = SaveManager(server_store), SaveManager(server_store)
    ours, theirs = one.track("world", Player), other.track("world", Player)

    async def main():
        ours.value.gold = 5
        await one.asave("world")
        await other.aload("world")
        theirs.value.gold += 1
        await other.asave("world")
        with pytest.raises(Conflict):
            await one.asave("world")
        await one.aload("world")

    with one, other:
        asyncio.run(main())
    assert ours.value.gold == 6


@pytest.mark.slow
def test_memory_does_not_grow_with_the_slots_touched(saves, monkeypatch):
    if type(saves.store).__name__ == "S3Store":  # Its cache has a fixed size, which would take long to reach.
        monkeypatch.setattr("longsave.stores.server.s3.bucket._REMEMBERED_OBJECTS", 8)

    def held_after(numbers):
        for number in numbers:
            earn(saves, f"player-{number}")
            assert gold(saves, f"player-{number}") == 1
        gc.collect()
        # Python's own cache of attribute names fills up slowly.
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        return tracemalloc.get_traced_memory()[0]

    earn(saves, "first")
    tracemalloc.start()
    try:
        before, after = held_after(range(30)), held_after(range(30, 180))
    finally:
        tracemalloc.stop()
    assert after - before < 150 * 60  # Less than a name for each.
