"""Pausing the cyclic collector, which would otherwise rescan every object being built, again and again."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Whoever stops it starts it again, so that busy threads cannot keep it off between them."""
    if not gc.isenabled():
        yield
        return
    try:
        gc.disable()
        yield
    finally:
        try:
            _catch_up()
        finally:
            gc.enable()


def _catch_up() -> None:
    """Scan a large new state once, now. Left alone, the collector would scan it now and again during play."""
    young, middle, _ = gc.get_threshold()
    if 0 < young * middle < gc.get_count()[0]:
        gc.collect(1)
