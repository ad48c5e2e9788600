"""Bounds on what a save may expand to."""

from __future__ import annotations

from dataclasses import dataclass

from longsave.errors import InvalidRequest, TooLarge

MAX_VERSION = (1 << 31) - 1  # The most that .NET reads.

_DEFAULT_MEMORY = 3 << 29


@dataclass(frozen=True)
class Limits:
    """Bounds that hold on save and on load.

    `max_bytes` is the size of one file, after decompression. `max_depth` counts nesting in a file. Chains of linked
    objects are stored flat, so any length fits in 80. `max_memory` is for a whole save: all its files, and an estimate
    of the objects that they become. By default it is 1.5 GiB, or one and a half times `max_bytes` if that is more.
    """

    max_bytes: int = 1 << 30
    max_depth: int = 200
    max_memory: int | None = None

    def __post_init__(self) -> None:
        given = (self.max_bytes, self.max_depth, 1 if self.max_memory is None else self.max_memory)
        if not all(type(limit) is int and limit > 0 for limit in given):
            raise InvalidRequest(f"{self} cannot be used. Limits are whole numbers from 1 up.")


class Budget:
    """The memory that one save or load may still use."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.left = self._total = limits.max_memory or max(_DEFAULT_MEMORY, limits.max_bytes * 3 // 2)

    def spend(self, size: int) -> None:
        self.left -= size
        if self.left < 0:
            raise TooLarge(
                f"the save would take more than {self._total:,} bytes of memory.",
                hint="If that is expected, raise Limits(max_memory=...).",
            )


def too_many_bytes(max_bytes: int) -> TooLarge:
    return TooLarge(
        f"the data comes to more than {max_bytes:,} bytes.", hint="If that is expected, raise Limits(max_bytes=...)."
    )


def too_deep(max_depth: int) -> TooLarge:
    return TooLarge(
        f"the data is nested more than {max_depth} deep.", hint="If that is expected, raise Limits(max_depth=...)."
    )
