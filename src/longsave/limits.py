"""Bounds on what a file may expand to."""

from __future__ import annotations

from dataclasses import dataclass

from longsave.errors import InvalidRequest, TooLarge

MAX_VERSION = (1 << 31) - 1  # The most that .NET reads.


@dataclass(frozen=True)
class Limits:
    """How large and how deeply nested one file may be, after decompression, on save and on load.

    `max_depth` counts nesting in the file. Chains of linked objects are stored flat, so any length fits in 80.
    """

    max_bytes: int = 1 << 30
    max_depth: int = 200

    def __post_init__(self) -> None:
        if not all(type(limit) is int and limit > 0 for limit in (self.max_bytes, self.max_depth)):
            raise InvalidRequest(f"{self} cannot be used. Both limits are whole numbers from 1 up.")


def too_many_bytes(max_bytes: int) -> TooLarge:
    return TooLarge(
        f"the data comes to more than {max_bytes:,} bytes. If that is expected, raise Limits(max_bytes=...)."
    )


def too_deep(max_depth: int) -> TooLarge:
    return TooLarge(f"the data is nested more than {max_depth} deep. If that is expected, raise Limits(max_depth=...).")


def out_of_memory() -> TooLarge:
    return TooLarge("the data does not fit in memory. A lower Limits(max_bytes=...) refuses such a file sooner.")
