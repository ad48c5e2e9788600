"""Keeping a small hand-built save from taking much memory, or much of the C stack."""

from __future__ import annotations

from typing import Any

from longsave.types.context import current


def copying(part: Any, size: int) -> None:
    """Call before copying `size` bytes out of a loaded value, which a save could give to any number of holders."""
    context = current()
    copied: dict[int, Any] = context.once(copying, dict)
    if id(part) in copied:
        context.spend(size)
    copied[id(part)] = part
