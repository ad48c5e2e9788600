"""Finding out whether the game still holds a part of a chunk that it has unloaded."""

from __future__ import annotations

import gc
from collections import Counter, OrderedDict, defaultdict, deque
from functools import partial
from itertools import compress
from sys import getrefcount
from types import MethodType
from typing import Any

_SCALARS = frozenset({int, float, str, bool})
_PASSES_ON = frozenset({dict, list, set, tuple, frozenset, deque, defaultdict, OrderedDict, MethodType, partial})


def held_from_outside(parts: dict[int, Any], owner: object) -> list[Any]:
    """Those of a chunk's `parts` that have more references than the chunk and its `owner` explain.

    `parts` is by id, and nothing else of ours may refer to them.
    """
    inside = _references_among(parts, owner)
    parts[0] = []  # Nothing else holds this one, so it shows how many references are this function's own.
    counts = dict(zip(parts, map(getrefcount, parts.values()), strict=True))
    return [parts[key] for key, count in counts.items() if count - inside[key] > counts[0]]


def _references_among(parts: dict[int, Any], owner: object) -> Counter[int]:
    inside: Counter[int] = Counter()
    seen, waiting = set(parts), [owner, *parts.values()]
    for holder in waiting:
        referents = _referents(holder)
        if set(map(type, referents)) <= _SCALARS:
            continue
        inside.update(filter(parts.__contains__, map(id, referents)))
        passes_on = (cls in _PASSES_ON or issubclass(cls, tuple) for cls in map(type, referents))
        for each in compress(referents, passes_on):
            if id(each) not in seen:
                seen.add(id(each))
                waiting.append(each)
    return inside


def _referents(holder: Any) -> list[Any]:
    if any(base.__name__ == "ndarray" for base in type(holder).__mro__):  # It shows the collector nothing.
        own = list(holder.flat) if holder.dtype.kind == "O" and holder.base is None else []
        return [*gc.get_referents(holder), holder.base, *own]
    return gc.get_referents(holder)
