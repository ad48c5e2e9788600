"""How a server store knows a commit whose answer was lost, even after others have built on it.

This is a stored format. A commit's id, which becomes the save's token, is 32 hexadecimal digits:

    12   a stamp: milliseconds since 1970, or one more than the stamp of the save that it replaces if that is later
     8   its writer, who sends no other commit until it knows what became of this one
    12   random

A slot lists its recent commits, newest first. A new one takes the place of its writer's previous one, which
nobody will ask about again. So a busy slot forgets no faster than a quiet one: the list is cut to 32, and that
takes 32 writers. The oldest id stays until it is cut off, and its stamp says how far back the list reaches.

The list may go with the slot, when all of that is deleted or unreadable. The commits in it are then undone too.
"""

from __future__ import annotations

import os
import re
import time
from collections import deque
from collections.abc import Sequence

RECENT_COMMITS = 32
ID = re.compile(r"([0-9a-f]{12})([0-9a-f]{8})[0-9a-f]{12}")
WRITER = slice(12, 20)


class Writers:
    """A store has as many writers as it has had commits under way at once, and one more for each left in doubt."""

    def __init__(self) -> None:
        self._idle: deque[int] = deque(maxlen=RECENT_COMMITS)

    def take(self) -> int:
        try:
            return self._idle.pop()
        except IndexError:
            return int.from_bytes(os.urandom(4))

    def release(self, writer: int) -> None:
        """Call this only once the outcome of its commit is known."""
        self._idle.append(writer)


def new_id(writer: int, expected: str | None) -> str:
    stamp = max(time.time_ns() // 1_000_000, _stamp(expected or "") + 1)
    # A forked process has its parent's numbers, and must not be the same writer.
    return f"{stamp:012x}{writer ^ os.getpid():08x}{os.urandom(6).hex()}"


def noted(id: str, recent: Sequence[str]) -> tuple[str, ...]:
    """A slot's recent commits after one more."""
    return (id, *(each for each in recent[:-1] if each[WRITER] != id[WRITER]), *recent[-1:])[:RECENT_COMMITS]


def reaches_back(recent: Sequence[str], expected: str | None) -> bool:
    """Whether a commit that had replaced `expected` would still be listed."""
    if expected is None:
        return len(recent) < RECENT_COMMITS
    return bool(recent) and _stamp(recent[-1]) <= _stamp(expected)


def _stamp(id: str) -> int:
    return int(parts[1], 16) if (parts := ID.fullmatch(id)) else 0
