"""`update`, `write_all` and `lease`, as far as the manager decides them."""

import asyncio
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.games import FiveMethodStore, refused

from longsave import MemoryStore, SaveManager, Snapshot, SqliteStore, Status, StoreFailed


def bank(store, **gold):
    saves = SaveManager(store)
    saves.track("gold", int)
    for slot, amount in gold.items():
        saves.write(slot, Snapshot({"gold": amount}))
    return saves


def balances(saves):
    return {slot: saves.read(slot)["gold"] for slot in saves.slots()}


def earn(snapshot):
    snapshot["gold"] += 1
    return snapshot["gold"]


def pay(payer, payee):
    payer["gold"] -= 1
    payee["gold"] += 1


@pytest.fixture(params=["memory", "sqlite"])
def store(request, tmp_path):
    return MemoryStore() if request.param == "memory" else SqliteStore(tmp_path)


def test_updates_from_many_threads_all_count_and_create_the_slot_once(any_store):
    saves, template = bank(any_store), Snapshot({"gold": 0})
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda _: saves.update("ann", earn, create=lambda: template), range(20))
    assert (sorted(results), template["gold"], saves.kept("ann")) == ([*range(1, 21)], 0, [])


def test_trades_in_both_directions_keep_the_total(store):
    saves = bank(store, ann=50, bob=50)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda slots: saves.update(slots, pay), [["ann", "bob"], ["bob", "ann"], ["ann", "bob"]] * 10))
    asyncio.run(saves.aupdate(["ann", "bob"], pay))
    assert (balances(saves), saves.backups("ann")) == ({"ann": 39, "bob": 61}, [1, 2])


def test_one_stale_snapshot_stops_the_whole_transaction(store):
    saves = bank(store, ann=5, bob=5)
    ann, bob = saves.read("ann"), saves.read("bob")
    saves.update("bob", earn)
    pay(ann, bob)
    with refused(Status.CONFLICT, "'bob'"):
        saves.write_all({"ann": ann, "bob": bob})
    assert balances(saves) == {"ann": 5, "bob": 6}
    assert saves.write_all({"ann": ann, "cy": Snapshot({"gold": 1})})["ann"].generation == 2


def test_what_update_refuses(tmp_path):
    saves = bank(tmp_path, ann=5, bob=5)

    async def later(snapshot): ...

    def lazy(snapshot):
        yield earn(snapshot)

    for status, words, arguments in [
        (Status.INVALID_REQUEST, "SqliteStore", (["ann", "bob"], pay)),
        (Status.INVALID_REQUEST, "twice", (["ann", "ann"], pay)),
        (Status.INVALID_REQUEST, "coroutines", ("ann", later)),
        (Status.INVALID_REQUEST, "coroutines", ("ann", lambda snapshot: later(snapshot))),
        (Status.INVALID_REQUEST, "generators", ("ann", lazy)),
        (Status.INVALID_REQUEST, "more than once", ("ann", lambda _: saves.update("ann", earn))),
        (Status.INVALID_REQUEST, "more than once", ("ann", lambda _: saves.update("bob", earn))),
        (Status.INVALID_REQUEST, "more than once", ("ann", lambda _: saves.write("bob", saves.read("bob")))),
        (Status.INVALID_REQUEST, "would be lost", ("ann", lambda _: Snapshot({"gold": 9}))),
        (Status.NOT_FOUND, "'cy'", ("cy", earn)),
    ]:
        with refused(status, words, root=tmp_path):
            saves.update(*arguments)


def test_update_gives_up_on_a_slot_that_always_changes(monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda _: None)
    saves = bank(MemoryStore(), ann=0)
    with refused(Status.CONFLICT, "not applied"):
        saves.update("ann", lambda _: bank(saves.store).update("ann", earn))


@pytest.mark.parametrize("is_applied", [True, False])
def test_after_a_lost_reply_update_finds_out_or_says_that_it_cannot(is_applied):
    store = FiveMethodStore()
    saves, commit = bank(store, ann=0), store.commit

    def lose_the_reply(*arguments, **options):
        store.commit = commit
        if is_applied:
            commit(*arguments, **options)
            saves.update("ann", earn)
        raise StoreFailed("no answer.")

    store.commit = lose_the_reply
    if is_applied:
        assert saves.update("ann", earn) == 1
    else:
        with refused(Status.STORE_FAILED, "not known whether"):
            saves.update("ann", earn)
    assert balances(saves) == {"ann": 2 * is_applied}


def test_only_the_holder_of_a_lease_writes_or_deletes(store):
    ours, theirs = bank(store, ann=0, bob=0), bank(store)
    ours.update("ann", earn)
    with ours.lease("ann") as lease:
        for call in (
            lambda: theirs.update("ann", earn),
            lambda: theirs.update(["bob", "ann"], pay),
            lambda: theirs.save("ann", force=True),
            lambda: theirs.delete("ann", history=True),
            theirs.lease("ann").__enter__,
        ):
            with refused(Status.CONFLICT, "process"):
                call()
        assert (balances(ours), store.history("ann"), lease.held) == ({"ann": 1, "bob": 0}, [1], True)
        ours.update(["bob", "ann"], pay)
        assert ours.delete("ann")
    assert not lease.held and theirs.save("ann")


def test_a_lease_renews_itself_and_a_robbed_holder_cannot_write(store, monkeypatch):
    ours, theirs = bank(store, ann=0), bank(store)
    now, renew, renewals = 1000, store.renew_lease, queue.SimpleQueue()
    for clock in ("time", "monotonic"):  # The lease runs out only as this test lets time pass.
        monkeypatch.setattr(time, clock, lambda: now)

    def noted(*arguments, **options):
        asked_at, is_held = now, renew(*arguments, **options)
        renewals.put(asked_at)
        return is_held

    store.renew_lease = noted

    async def rob():
        async with theirs.lease("ann", steal=True):
            await theirs.aupdate("ann", earn)

    with ours.lease("ann", seconds=0.06) as lease:
        for _ in range(3):
            now += 0.04
            while renewals.get(timeout=30) != now:
                pass
        ours.update("ann", earn)
        asyncio.run(rob())
        assert not lease.held
        with refused(Status.CONFLICT):
            ours.update("ann", earn)
    assert balances(ours) == {"ann": 2}


def test_a_leased_slot_is_not_renamed_and_so_not_duplicated(store):
    ours, theirs = bank(store, ann=5, bob=0), bank(store)
    ours.update("ann", earn)
    with ours.lease("ann"), ours.lease("cy"):
        for saves, names in [(theirs, ("ann", "dee")), (ours, ("ann", "dee")), (theirs, ("bob", "cy"))]:
            with refused(Status.CONFLICT, "nothing was renamed"):
                saves.rename(*names)
    assert (balances(ours), store.history("ann")) == ({"ann": 6, "bob": 0}, [1])


def test_a_manager_has_one_lease_on_a_slot_even_while_the_first_is_being_taken():
    store = MemoryStore()
    saves, acquire = bank(store, ann=0), store.acquire_lease

    def with_a_rival(*arguments, **options):
        store.acquire_lease = acquire
        with refused(Status.CONFLICT, "already"):
            saves.lease("ann", steal=True).__enter__()
        acquire(*arguments, **options)

    store.acquire_lease = with_a_rival
    with saves.lease("ann"):
        saves.update("ann", earn)
    with saves.lease("ann") as again:
        assert again.held


def test_a_lease_outlasts_an_outage_that_is_shorter_than_it():
    store = MemoryStore()
    saves, renew, failures, renewed = bank(store), store.renew_lease, [1, 2, 3], threading.Event()

    def flaky(*arguments, **options):
        if failures and failures.pop():
            raise StoreFailed("no answer.")
        try:
            return renew(*arguments, **options)
        finally:
            renewed.set()

    store.renew_lease = flaky
    with saves.lease("ann", seconds=2) as lease:
        assert renewed.wait(30) and lease.held


@pytest.mark.parametrize("moment", ["entering", "leaving"])
def test_a_task_that_is_cancelled_while_it_waits_for_a_thread_leaves_no_lease(moment):
    saves, free = bank(MemoryStore()), threading.Event()

    async def session(loop):
        if moment == "entering":
            loop.run_in_executor(None, free.wait)
            loop.call_soon(asyncio.current_task().cancel)
        async with saves.lease("ann"):
            loop.run_in_executor(None, free.wait)
            loop.call_soon(asyncio.current_task().cancel)

    async def main():
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(1))
        loop.call_later(0.1, free.set)
        with pytest.raises(asyncio.CancelledError):
            await asyncio.create_task(session(loop))
        await asyncio.sleep(0.15)

    asyncio.run(main())
    assert bank(saves.store, ann=1)
