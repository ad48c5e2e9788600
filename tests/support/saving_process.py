"""Games that run as processes of their own, and talk to a test through a pipe."""

import multiprocessing
import sys
from contextlib import contextmanager

from longsave import Conflict
from support.counting_game import STORES, Game

_SLOW_TO_IMPORT = ["zipfile", "pytest"]


def started(job, kind, root, *arguments):
    """`job` is given a counting game, the pipe, and the arguments."""
    return running(_run, job, kind, root, arguments)


@contextmanager
def running(function, *arguments):
    """The process and its pipe, which is the function's last argument. It is killed at the end, if it still runs."""
    if "forkserver" in multiprocessing.get_all_start_methods():
        context = multiprocessing.get_context("forkserver")
        # Or each kill pays for importing them.
        context.set_forkserver_preload(
            [*(name for name in sys.modules if name.startswith("longsave")), *_SLOW_TO_IMPORT]
        )
    else:
        context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=function, args=(*arguments, theirs))
    process.start()
    theirs.close()
    try:
        yield process, ours
    finally:
        process.kill()
        process.join()
        ours.close()


def _run(job, kind, root, arguments, pipe):
    job(Game(STORES[kind](root)), pipe, *arguments)


def save_for_ever(game, pipe):
    game.load()
    while True:
        game.save(game.level + 1)
        pipe.send(game.level)


def add(game, pipe, times):
    pipe.send("ready")
    pipe.recv()
    done = conflicts = 0
    while done < times:
        result = game.saves.load(game.slot, missing_ok=done == 0)
        assert not result.warnings, result.warnings
        if result.ok:
            assert result.info.generation == game.level
            assert game.saves.exists(game.slot) and game.saves.read_menu(game.slot) >= game.level
        try:
            game.save(game.level + 1 if result.ok else 1)
            done += 1
        except Conflict:
            conflicts += 1
    pipe.send(conflicts)


def hold_the_lock(game, pipe):
    with game.saves.store.lock(game.slot, write=True):
        pipe.send("locked")
        pipe.recv()
