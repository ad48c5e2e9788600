"""The counter that numbers a root's saves in the order in which they are made."""

from __future__ import annotations

import os
import zlib
from contextlib import suppress

from longsave.stores.local.layout import Layout

_LAST_ORDER = 2**62 - 1
_DIGITS = 19


def next_order(layout: Layout, at_least: int) -> int:
    """A counter that the disk will not read or write is no reason to lose a save, which then goes by the clock."""
    order = min(at_least, _LAST_ORDER)
    with suppress(OSError):
        layout.make_work_folder()
        with layout.disk.lock(_path(layout) + ".lock", lambda: True):
            order = min(max(_last_order(layout) + 1, order), _LAST_ORDER)
            layout.disk.overwrite(_path(layout), _record(order))
    return order


def _last_order(layout: Layout) -> int:
    """0 if the file is missing or damaged."""
    with suppress(FileNotFoundError, ValueError):
        record = layout.disk.read(_path(layout), 0, len(_record(0)))
        if record == _record(number := int(record[:_DIGITS])):
            return number
    return 0


def _path(layout: Layout) -> str:
    return os.path.join(layout.work, "order")


def _record(order: int) -> bytes:
    """Of one length, so that one write replaces it, and with a check, so that damage cannot pass for a number."""
    return b"%0*d %08x\n" % (_DIGITS, order, zlib.crc32(b"%d" % order))
