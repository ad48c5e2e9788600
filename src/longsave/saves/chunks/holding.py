"""Finding out whether the game still holds a part of a chunk that it has unloaded."""

from __future__ import annotations

import gc
import weakref
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import compress
from sys import getrefcount
from types import MethodType
from typing import Any

_SCALARS = frozenset({int, float, str, bool})
_PASSES_ON = frozenset({dict, list, set, tuple, frozenset, deque, defaultdict, OrderedDict, MethodType, partial})


def held_from_outside(parts: dict[int, Any], owner: object, is_mutable: Callable[[Any], bool]) -> list[Any]:
    """A list of one object by which the game could still change the chunk, or an empty list.

    It is one of the `parts`, or a container on the way to one, that has more references than the chunk and its `owner`
    explain. `parts` is by id, and nothing else of ours may refer to them.
    """
    inside, containers = _references_among(parts, owner)
    for key in _over_held(parts, inside):
        if is_mutable(parts[key]):
            return [parts[key]]
    for key in _over_held(containers, inside):
        if any(map(is_mutable, _parts_behind(containers[key], parts, containers))):
            return [containers[key]]
    return []


def weak_references(parts: dict[int, Any], is_mutable: Callable[[Any], bool]) -> list[weakref.ref[Any]]:
    """One for each mutable part that the game can reach through a weak reference of its own."""
    reachable = compress(parts.values(), map(weakref.getweakrefcount, parts.values()))
    return [weakref.ref(part) for part in reachable if is_mutable(part)]


def _over_held(objects: dict[int, Any], inside: Counter[int]) -> list[int]:
    objects[0] = []  # Nothing else holds this one, so it shows how many references are this function's own.
    counts = dict(zip(objects, map(getrefcount, objects.values()), strict=True))
    del objects[0]
    return [key for key, count in counts.items() if count - inside[key] > counts[0]]


def _references_among(parts: dict[int, Any], owner: object) -> tuple[Counter[int], dict[int, Any]]:
    """Also the containers that are no parts themselves: tuples, objects' own dicts, and transient ones."""
    inside: Counter[int] = Counter()
    containers: dict[int, Any] = {}
    waiting = [owner, *parts.values()]
    for holder in waiting:
        referents = _referents(holder)
        if set(map(type, referents)) <= _SCALARS:
            continue
        inside.update(map(id, referents))
        passes_on = (cls in _PASSES_ON or issubclass(cls, tuple) for cls in map(type, referents))
        for each in compress(referents, passes_on):
            if id(each) not in parts and id(each) not in containers:
                containers[id(each)] = each
                waiting.append(each)
    return inside, containers


def _parts_behind(container: Any, parts: dict[int, Any], containers: dict[int, Any]) -> Iterator[Any]:
    if type(container) is dict:
        yield from (each for each in parts.values() if type(each).__dictoffset__ and vars(each) is container)
    seen, waiting = {id(container)}, [container]
    for holder in waiting:
        for each in _referents(holder):
            if id(each) in parts:
                yield each
            elif id(each) in containers and id(each) not in seen:
                seen.add(id(each))
                waiting.append(each)


def _referents(holder: Any) -> list[Any]:
    if any(base.__name__ == "ndarray" for base in type(holder).__mro__):  # The garbage collector cannot see inside it.
        own = list(holder.flat) if holder.dtype.kind == "O" and holder.base is None else []
        return [*gc.get_referents(holder), holder.base, *own]
    return gc.get_referents(holder)
