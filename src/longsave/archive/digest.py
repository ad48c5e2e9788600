"""Hashing a large file on another core while this one does something else. hashlib lets go of the GIL."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Callable
from contextlib import suppress

_WORTH_A_THREAD = 1 << 19


def sha256_of(raw: bytes, meanwhile: Callable[[], object] | None = None) -> str:
    """`meanwhile` is work that will be needed anyway. It is called only if that saves time."""
    found: list[str] = []
    if meanwhile is not None and len(raw) >= _WORTH_A_THREAD:
        thread = threading.Thread(target=lambda: found.append(sha256_of(raw)), name="longsave hasher")
        with suppress(RuntimeError):  # A browser has no threads, and an interpreter that is exiting starts none.
            thread.start()
        if thread.ident is not None:
            try:
                meanwhile()
            finally:
                thread.join()
    return found[0] if found else hashlib.sha256(raw).hexdigest()
