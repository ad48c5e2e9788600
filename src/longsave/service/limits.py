"""What one player may use, and the pace of each player's requests."""

from __future__ import annotations

import asyncio
import time
from collections import OrderedDict
from dataclasses import astuple, dataclass, field

from longsave.errors import InvalidRequest

_AT_ONCE = 16  # Each request under way may hold an upload in memory.


@dataclass(frozen=True, kw_only=True)
class PlayerLimits:
    """`upload_bytes` is for one request. `total_bytes` counts saves, backups, kept saves and chunks."""

    upload_bytes: int = 32 << 20
    slots: int = 200
    total_bytes: int = 256 << 20
    requests_per_minute: int = 3000

    def __post_init__(self) -> None:
        if not all(type(limit) is int and 0 < limit < 1 << 62 for limit in astuple(self)):
            raise InvalidRequest(f"{self} cannot be used. Limits are whole numbers from 1 up.")


@dataclass
class Visitor:
    """A player who has been here in the last minute. `allowance` is a token bucket."""

    allowance: float
    seen_at: float
    under_way: int = 0
    writing: asyncio.Lock = field(default_factory=asyncio.Lock)


class TooFast(Exception):
    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


class Visitors:
    """Used only on the event loop. Each copy of the service counts for itself."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._recent: OrderedDict[str, Visitor] = OrderedDict()

    def admit(self, player: str) -> Visitor:
        now, most = time.monotonic(), self._per_minute
        self._forget(before=now - 60)
        visitor = self._recent.setdefault(player, Visitor(most, now))
        self._recent.move_to_end(player)
        visitor.allowance = min(most, visitor.allowance + (now - visitor.seen_at) * most / 60)
        visitor.seen_at = now
        if visitor.allowance < 1:
            raise TooFast(
                f"the service takes {most:,} requests a minute from a player.", (1 - visitor.allowance) * 60 / most
            )
        if visitor.under_way >= _AT_ONCE:
            raise TooFast(f"the service takes {_AT_ONCE} requests at once from a player.", 1)
        visitor.allowance -= 1
        return visitor

    def _forget(self, before: float) -> None:
        """After a minute the bucket is full again, just as a new one is."""
        for _ in range(min(len(self._recent), 4)):
            player, oldest = next(iter(self._recent.items()))
            if oldest.seen_at >= before:
                return
            if oldest.under_way:
                self._recent.move_to_end(player)
            else:
                del self._recent[player]
