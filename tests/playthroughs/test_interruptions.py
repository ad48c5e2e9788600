"""Ctrl-C at any moment of a save, and a fork in the middle of one."""

import itertools
import os
import sys

import pytest
from support.counting_game import STORES, Game
from support.games import GatedStore

from longsave import MemoryStore, StoreFailed


def interrupted(call, at):
    """Raise KeyboardInterrupt as the `at`th function of longsave's returns. False if the call ended first."""
    returns = itertools.count()

    def trace(frame, event, _):
        if event == "return" and next(returns) == at:
            raise KeyboardInterrupt
        frame.f_trace_lines = False
        return trace if f"longsave{os.sep}saves" in frame.f_code.co_filename else None

    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    return False


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("kind", ["memory", "zip"])
def test_the_save_on_the_way_out_is_no_conflict_and_keeps_nothing(kind, tmp_path):
    game = Game(MemoryStore() if kind == "memory" else STORES[kind](tmp_path)).save(1, 2, 3)
    for moment in itertools.count():
        if not interrupted(lambda: game.save(4), moment):
            break
        game.save(5 + moment)
        assert (Game(game.saves.store).load(), game.kept()) == (5 + moment, [])
    assert moment > 30


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_during_a_background_save_goes_on_alone():
    game = Game(GatedStore()).save(1)
    game.saves.store.gate.clear()
    future = game.saves.save_in_background("slot")
    if (child := os.fork()) == 0:
        try:
            game.saves.store.gate = type(game.saves.store.gate)()
            game.saves.store.gate.set()
            is_right = game.saves.slots() == ["slot"] and isinstance(future.exception(), StoreFailed)
            game.saves.save_in_background("other").result()
            os._exit(0 if is_right else 1)
        finally:
            os._exit(2)
    game.saves.store.gate.set()
    assert (os.waitpid(child, 0)[1], future.result().generation) == (0, 2)
