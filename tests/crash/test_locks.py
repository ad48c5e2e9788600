"""A lock keeps others out wherever the saves are, and nothing leaves it stuck."""

import errno
import itertools
import multiprocessing
import os
import signal
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from support.counting_game import STORES, Game
from support.local_stores import LOCAL_STORES
from support.stored import add_one, at_once

from longsave import Status, StoreFailed

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs flock or fork")
both_stores = pytest.mark.parametrize("kind", STORES)

STRIDE = 1 if os.environ.get("LONGSAVE_TEST_ALL_INTERRUPTS") else 23


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("longsave.stores.local.locks._LOCK_SECONDS", 0.5)
    monkeypatch.setattr("longsave.stores.local.database._BUSY_SECONDS", 0.5)


def without_locks(monkeypatch, code=errno.ENOLCK):
    monkeypatch.setattr("fcntl.flock", mock.Mock(side_effect=OSError(code, os.strerror(code))))


def in_a_thread(call):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(call).result()


def forked(target, *arguments):
    child = multiprocessing.get_context("fork").Process(target=target, args=arguments)
    with warnings.catch_warnings(action="ignore"):
        child.start()
    return child


def interrupted(call, at):
    """The Ctrl-C that came at that one of the points where Python handles signals. None if there are fewer."""
    points = itertools.count()

    def watch(_, event, __):
        if event in ("call", "c_return") and next(points) == at:
            raise KeyboardInterrupt

    try:
        sys.setprofile(watch)
        call()
    except KeyboardInterrupt as error:
        return error
    finally:
        sys.setprofile(None)
    return KeyboardInterrupt() if next(points) > at else None  # A finalizer swallowed it.


@pytest.mark.slow_unless(kind=["folder"])
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning", "ignore::ResourceWarning")
@pytest.mark.parametrize("kind", [*LOCAL_STORES, pytest.param("no locks", marks=posix_only)])
def test_after_ctrl_c_anywhere_in_a_save_the_next_one_is_stored(kind, tmp_path, monkeypatch, impatient):
    """The exception is held on to, with every frame in it, as it is while a game saves on its way out."""
    monkeypatch.setattr(os, "fsync", lambda _: None)
    if kind == "no locks":
        kind = "zip"
        without_locks(monkeypatch)
    game, other = (Game(LOCAL_STORES[kind](tmp_path)) for _ in range(2))
    game.save(1, 2, 3)
    for at in itertools.count(step=STRIDE):
        game.play(-1)
        if (error := interrupted(lambda: game.saves.save("slot"), at)) is None:
            break
        assert in_a_thread(other.load) in (-1, at - STRIDE if at else 3), error
        game.save(at)
        assert in_a_thread(other.load) == at, error
    assert at > 500
    print(f"\n{kind}: {at // STRIDE} interrupts")


@posix_only
@both_stores
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP], ids=errno.errorcode.get)
def test_a_file_system_without_locks_still_keeps_other_writers_out(kind, code, tmp_path, monkeypatch):
    game = Game(STORES[kind](tmp_path)).save(1)
    without_locks(monkeypatch, code)
    assert (game.load(), game.save(2).load()) == (1, 2)
    totals = at_once(lambda _: [add_one(STORES[kind](tmp_path), "sum") for _ in range(3)], range(3))
    assert sorted(itertools.chain(*totals)) == list(range(1, 10))


@pytest.mark.slow
@posix_only
def test_without_locks_a_slow_holder_is_not_taken_for_a_dead_one(tmp_path, monkeypatch):
    monkeypatch.setattr("longsave.stores.local.locks._LOCK_SECONDS", 2)
    without_locks(monkeypatch)
    game = Game(tmp_path).save(1)
    with game.saves.store.lock("slot", write=True), pytest.raises(StoreFailed, match="has held the lock"):
        in_a_thread(lambda: game.save(2))
    assert game.save(3).load() == 3


def die_with_the_lock(store):
    with store.lock("slot", write=True):
        os.kill(os.getpid(), signal.SIGKILL)


@posix_only
@pytest.mark.parametrize("has_locks", [True, False])
def test_a_killed_holder_leaves_no_lock(has_locks, tmp_path, monkeypatch):
    if not has_locks:
        without_locks(monkeypatch)
    game = Game(tmp_path).save(1)
    forked(die_with_the_lock, game.saves.store).join()
    monkeypatch.setattr("longsave.stores.local.locks._pause", mock.Mock(side_effect=[None, TimeoutError]))
    assert game.save(2).load() == 2


@both_stores
def test_a_lock_that_is_held_too_long_is_a_failure_that_names_it(kind, tmp_path, impatient):
    game = Game(STORES[kind](tmp_path)).save(1)
    with game.saves.store.lock("slot", write=True), pytest.raises(StoreFailed, match=r"has held the lock .*\.lock"):
        in_a_thread(lambda: game.save(2))
    assert game.save(3).load() == 3


@both_stores
def test_a_lock_file_goes_with_its_slot(kind, tmp_path):
    game = Game(STORES[kind](tmp_path)).save(1, 2)
    before = set(os.listdir(tmp_path / ".longsave"))
    for slot in ("a", "b/c"):
        Game(game.saves.store, slot).save(1, 2).saves.delete(slot)
    assert Game(game.saves.store, "never saved").load() is Status.NOT_FOUND
    assert set(os.listdir(tmp_path / ".longsave")) == before


@posix_only
@both_stores
def test_a_process_that_is_forked_during_a_save_does_not_keep_the_lock(kind, tmp_path):
    game = Game(STORES[kind](tmp_path)).save(1)
    with game.saves.store.lock("slot", write=True):
        child = forked(time.sleep, 600)
    try:
        assert game.save(2).load() == 2
    finally:
        child.kill()
        child.join()


@posix_only
@pytest.mark.parametrize("kind", LOCAL_STORES)
def test_a_child_forked_during_a_background_save_can_load_and_save(kind, tmp_path):
    game = Game(LOCAL_STORES[kind](tmp_path)).save(0)

    def in_the_child(level):
        signal.alarm(20)
        assert game.load() in (level - 1, level)
        game.saves.save(f"child-{level}")

    for level in range(1, 9):
        game.play(level)
        saving = game.saves.save_in_background("slot")
        time.sleep(level / 2000)
        child = forked(in_the_child, level)
        saving.result()
        child.join()
        assert (child.exitcode, game.load()) == (0, level)
