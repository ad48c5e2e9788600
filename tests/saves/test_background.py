"""Saving on another thread, skipping what has not changed, and asyncio."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import Future, wait

import pytest
from support.games import GatedStore, Player, Recorder, game, level_in, refused, registered, save_levels

from longsave import MemoryStore, Snapshot, Status, StoreFailed


@pytest.fixture
def store():
    store = GatedStore()
    yield store
    store.gate.set()


def test_a_background_save_fixes_all_that_it_writes_before_it_returns(store):
    saves, player = game(store)
    saves.register_menu(list[str], lambda: player.value.items)
    store.gate.clear()
    futures = []
    for item in ("map", "rope", "key"):
        player.value.items.append(item)
        futures.append(saves.save_in_background("slot"))
    player.value.items.clear()
    assert not any(future.done() or future.cancel() for future in futures)
    store.gate.set()
    assert [future.result().generation for future in futures] == [1, 2, 3]
    assert isinstance(futures[0], Future)
    for backup, items in [(2, ["map"]), (None, ["map", "rope", "key"])]:
        assert saves.read("slot", backup=backup)["player"].items == saves.read_menu("slot", backup=backup) == items


def test_providers_are_called_only_on_the_callers_thread(store):
    saves = registered(store, provider := Recorder("a"))

    async def play():
        await saves.asave("slot")
        await saves.aload("slot")

    saves.save_in_background("slot")
    saves.autosave("auto", every=0).tick()
    asyncio.run(play())
    assert provider.threads == {threading.current_thread()}


CALLS = {
    "slots": lambda saves: saves.slots(),
    "exists": lambda saves: saves.exists("slot"),
    "info": lambda saves: saves.info("slot"),
    "latest": lambda saves: saves.latest(),
    "overview": lambda saves: saves.overview(),
    "load": lambda saves: saves.load("slot"),
    "validate": lambda saves: saves.validate("slot"),
    "read": lambda saves: saves.read("slot"),
    "write": lambda saves: saves.write("other", Snapshot()),
    "save": lambda saves: saves.save("slot").generation == 2,
    "copy": lambda saves: saves.copy("slot", "other"),
    "delete": lambda saves: saves.delete("slot"),
    "upgrade": lambda saves: saves.upgrade("slot"),
    "unregister": lambda saves: saves.unregister("player"),
    "reset": lambda saves: saves.reset() is None,
    "flush": lambda saves: saves.flush() is None,
    "close": lambda saves: saves.close() is None,
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_other_calls_wait_for_a_save_under_way(store, call):
    saves, _ = game(store)
    store.gate.clear()
    future = saves.save_in_background("slot")
    store.open_soon()
    assert call(saves)
    assert future.done()


def test_a_wrong_value_is_raised_at_once_and_not_later(store):
    saves, player = game(store)
    player.value.level = map(str, [])
    with refused(Status.SCHEMA_MISMATCH):
        saves.save_in_background("slot")
    saves.flush()
    assert saves.slots() == []


@pytest.mark.parametrize("ask", ["flush", "close", "tick"])
def test_a_failure_that_nobody_has_seen_is_logged_and_raised_once(store, ask, caplog):
    saves, _ = game(store)
    call = saves.autosave("auto", every=3600).tick if ask == "tick" else getattr(saves, ask)
    store.failure = StoreFailed("the disk is full.")
    wait([saves.save_in_background("slot")])
    store.failure = None
    assert saves.save("slot").generation == 1
    with refused(Status.STORE_FAILED, "disk is full"):
        call()
    assert call() is None
    assert "disk is full" in caplog.text


def test_a_failure_that_was_seen_is_not_raised_again(store):
    saves, _ = game(store)
    store.failure, seen = StoreFailed("full"), []
    assert saves.save_in_background("a").exception() is store.failure
    saves.save_in_background("b").add_done_callback(lambda future: seen.append(future.exception()))
    with refused(Status.STORE_FAILED):
        saves.save_in_background("c").result()
    saves.flush()
    assert seen == [store.failure]


def test_leaving_a_with_block_waits_and_leaves_no_thread(store):
    store.gate.clear()
    with game(store)[0] as saves:
        future = saves.save_in_background("slot")
        (writer,) = [thread for thread in threading.enumerate() if thread.name == "longsave writer"]
        store.open_soon()
    assert future.done()
    writer.join(30)
    assert not writer.is_alive()


def test_a_callback_may_use_the_manager_or_exit(store):
    saves, _ = game(store)
    store.gate.clear()
    seen = []
    future = saves.save_in_background("slot")
    future.add_done_callback(lambda _: seen.extend(saves.slots()))
    future.add_done_callback(sys.exit)
    later = saves.save_in_background("slot")
    store.gate.set()
    assert (later.result(30).generation, seen) == (2, ["slot"])


def test_where_no_thread_can_start_the_save_is_made_at_once(store, monkeypatch):
    def no_threads(self):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", no_threads)
    assert game(store)[0].save_in_background("slot").result(0).generation == 1


EXITING = """
import atexit, sys, threading
from longsave import FolderStore, SaveManager

class LateStore(FolderStore):
    def commit(self, *arguments, **options):
        if threading.current_thread() is not threading.main_thread():
            threading.main_thread().join()
        return super().commit(*arguments, **options)

saves = SaveManager(LateStore(sys.argv[1]))
saves.track("player", dict[str, int]).value["level"] = 7
saves.save_in_background("before")
atexit.register(saves.save_in_background, "at-exit")
raise SystemExit(3)
"""


def test_exit_waits_for_the_writer(tmp_path):
    done = subprocess.run([sys.executable, "-c", EXITING, tmp_path], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (3, b"")
    assert level_in(tmp_path, "before") == level_in(tmp_path, "at-exit") == 7


class Revised(Recorder):
    mark = 0

    def revision(self):
        return self.mark


def captures(provider):
    return provider.log.count(f"{provider.key}.capture")


def test_an_unchanged_provider_is_not_captured_again_and_is_in_every_save():
    saves = registered(MemoryStore(), still := Revised("still", 1), busy := Revised("busy"), always := Recorder("all"))
    for number, slot in enumerate("aab"):
        busy.state = busy.mark = number
        saves.save_in_background(slot)
        assert dict(saves.read(slot)) == {"still": 1, "busy": number, "all": 0}
    assert [captures(each) for each in (still, busy, always)] == [1, 3, 3]


@pytest.mark.parametrize(
    "forget", [lambda saves: saves.load("slot"), lambda saves: saves.restore(Snapshot()), lambda saves: saves.reset()]
)
def test_a_load_a_restore_or_a_reset_forgets_revisions(forget):
    saves = registered(MemoryStore(), provider := Revised("a"))
    saves.save("slot")
    forget(saves)
    provider.state = 5
    saves.save("slot")
    assert saves.read("slot")["a"] == 5


def test_a_revision_may_be_changed_in_place_or_by_before_save():
    saves = registered(MemoryStore(), provider := Revised("a"))
    provider.mark = []
    provider.before_save = lambda: provider.mark.append(1)
    saves.save("slot")
    saves.save("slot")
    assert captures(provider) == 2


def test_a_save_that_failed_does_not_make_a_change_look_saved(store):
    saves = registered(store, provider := Revised("a"))
    saves.save("slot")
    provider.state = provider.mark = 1
    store.failure = StoreFailed("full")
    with refused(Status.STORE_FAILED):
        saves.save("slot")
    store.failure = None
    saves.save("slot")
    assert saves.read("slot")["a"] == 1


def test_a_revision_that_cannot_be_copied_is_named():
    saves = registered(MemoryStore(), provider := Revised("a"))
    provider.mark = threading.Lock()
    with refused(Status.PROVIDER_FAILED, "provider 'a'", "Return a counter"):
        saves.save("slot")


def test_the_async_calls_do_what_the_others_do(tmp_path):
    saves, player = game(tmp_path)

    async def play():
        assert (await saves.aload("slot", missing_ok=True)).status is Status.NOT_FOUND
        assert (await saves.asave("slot")).generation == 1
        snapshot, stale = await asyncio.gather(saves.aread("slot"), saves.aread("slot"))
        snapshot[player].level = 2
        await saves.awrite("slot", snapshot)
        for late in (saves.awrite("slot", stale), saves.asave("slot")):
            with refused(Status.CONFLICT, root=tmp_path):
                await late
        assert ((await saves.aload("slot")).ok, player.value.level) == (True, 2)
        assert ((await saves.aload("slot", backup=1)).backup, player.value.level) == (1, 1)
        with refused(Status.NOT_FOUND):
            await saves.aload("absent")

    asyncio.run(play())
    saves.flush()


@pytest.mark.parametrize("write", [lambda s: s.asave("slot"), lambda s: s.awrite("slot", s.snapshot())])
def test_the_loop_runs_on_while_the_store_works(store, write):
    saves, player = game(store)

    async def play():
        store.gate.clear()
        task = asyncio.create_task(write(saves))
        await asyncio.sleep(0)
        player.value.level = 2
        assert not task.done()
        store.gate.set()
        await task

    asyncio.run(play())
    assert level_in(store, "slot") == 1


def test_a_cancelled_save_still_lands_and_a_cancelled_load_changes_nothing(store):
    saves, player = save_levels(store, "slot", 1)

    async def play():
        store.gate.clear()
        tasks = [asyncio.create_task(saves.asave("slot")), asyncio.create_task(saves.aload("slot"))]
        await asyncio.sleep(0)
        player.value = Player(level=2)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        store.gate.set()

    asyncio.run(play())
    assert (player.value.level, saves.save("slot").generation) == (2, 3)


def test_a_failed_async_load_protects_the_save(store):
    save_levels(store, "slot", 1)
    saves, _ = game(store, int)
    with refused(Status.SCHEMA_MISMATCH):
        asyncio.run(saves.aload("slot"))
    with refused(Status.SCHEMA_MISMATCH, "last load here failed"):
        asyncio.run(saves.asave("slot"))
