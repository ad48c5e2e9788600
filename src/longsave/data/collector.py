"""Pausing the cyclic collector, which would otherwise rescan every object being built, again and again."""

from __future__ import annotations

import gc
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from sys import getrefcount
from typing import Any

IN_ONE_LIST = max(map(getrefcount, [[]]))
"""What getrefcount gives for an item that only its list refers to."""


class _Pause(threading.local):
    """Not a context variable: a task or timer that the game starts during a load would keep its value alive."""

    batches: list[list[Any]] | None = None


_pause = _Pause()


@contextmanager
def collector_paused() -> Iterator[None]:
    """Whoever stops it starts it again, so that busy threads cannot keep it off between them."""
    if not gc.isenabled():
        yield
        return
    batches: list[list[Any]] = []
    try:
        _pause.batches = batches
        gc.disable()
        yield
    finally:
        try:
            _pause.batches = None
            _catch_up(batches)
        finally:
            gc.enable()


def note_batches(batches: Iterable[list[Any]]) -> None:
    """Lists of new objects, each made before its objects, and after the lists of what those hold.

    The collector scans in order of age. It sets aside whatever is older than its holder and fetches it back later,
    which takes half as long again. An older list that is still there saves it that.
    """
    if _pause.batches is not None:
        _pause.batches += batches


def _catch_up(batches: list[list[Any]]) -> None:
    """Scan a large new state once, now. Left alone, the collector would scan it now and again during play."""
    for index in reversed(range(len(batches))):
        if next(map(getrefcount, batches[index]), 0) <= IN_ONE_LIST:  # A provider copied from them, and let them go.
            del batches[index]
    young, middle, _ = gc.get_threshold()
    if 0 < young * middle < gc.get_count()[0]:
        gc.collect(1)
