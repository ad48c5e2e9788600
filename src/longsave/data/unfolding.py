"""What data comes to once all that is stored once, and stands for many, has been repeated.

Sizes are roughly bytes of memory. They decide what loads, so no release may raise one.
"""

from __future__ import annotations

from typing import Any

from longsave.data.plain import ITEMS, NAME_LISTS, PAIRS, TYPE, VALUE, children, nodes
from longsave.limits import Limits, too_many_bytes

CELL, OBJECT, CONTAINER = 8, 32, 64

LONG_TEXT = 128

OWN_LISTS = (PAIRS, ITEMS, *NAME_LISTS)
"""The marks whose lists are a part of their holder, and no value in their own right."""

_SHORT = 32
_MODEST = 1 << 26


def allowance(stored_bytes: int, limits: Limits) -> int:
    """Objects take more room than their bytes do, and that alone must not refuse a modest file within the limit."""
    return max(limits.max_bytes, min(stored_bytes * CONTAINER, _MODEST))


def excess(scalar: Any) -> int:
    """What a copy of a long scalar costs, beyond its cell."""
    size = len(scalar) if type(scalar) in (str, bytes) else scalar.bit_length() // 8 if type(scalar) is int else 0
    return size if size > _SHORT else 0


def check_repeats(root: Any, limits: Limits) -> Any:
    """Count what loading copies for each holder even if it is shared: a tagged scalar, and a mark's list."""
    size, owned = 0, set()
    for node in nodes(root):
        size += sum(excess(child.get(VALUE)) for child in children(node) if type(child) is dict and TYPE in child)
        for mark in node.keys() & OWN_LISTS if type(node) is dict else ():
            if type(listed := node[mark]) is list:
                size += len(listed) * CONTAINER if id(listed) in owned else 0
                owned.add(id(listed))
        if size > limits.max_bytes:
            raise too_many_bytes(limits.max_bytes)
    return root
