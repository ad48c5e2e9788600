"""Set members and dict keys: making sure that each will still be there, and be found, once it is loaded."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from longsave.data.columns import joined
from longsave.errors import describe
from longsave.types.base import Composite, Invalid, Leaf

if TYPE_CHECKING:
    from longsave.types.declared import DeclaredType

MAX_KEY_DEPTH = 10_000  # Hashing nested tuples recurses in C with no guard.

_SPARE_HASHING = 10_000_000
_HASHED_BY_CONTENT = (tuple, frozenset)
_STEADY_HASHES: set[Any] = {cls.__hash__ for cls in (object, type(None), int, float, str, bytes, enum.Enum)}


def hashing_failed(error: Exception) -> Invalid:
    return Invalid(
        f"a set member or dict key could not be hashed ({describe(error)}). A __hash__ may use only saved "
        "fields, as it runs before __after_load__."
    )


def too_many_tuples() -> Invalid:
    return Invalid("a set member or dict key has too many nested tuples.")


def holds_only_scalars(declared: DeclaredType, depth: int = 2) -> bool:
    """Whether its values are scalars, or tuples of them, whose hashes cannot change."""
    return not declared.allowed.bases and all(
        isinstance(codec, Leaf)
        or (
            depth
            and issubclass(cls, _HASHED_BY_CONTENT)
            and all(holds_only_scalars(p, depth - 1) for p in codec.held_types)
        )
        for cls, (codec, _) in declared.allowed.codecs.items()
    )


def are_steady(keys: Sequence[Any]) -> bool:
    """Whether hashing them runs none of the game's code, and looks into nothing."""
    return all(cls.__hash__ in _STEADY_HASHES for cls in set(map(type, keys)))


class HashingCost:
    """A tuple's hash visits a shared tuple each time, so a small file could ask for any amount of work."""

    def __init__(self, allowance: int) -> None:
        self._left = _SPARE_HASHING + allowance
        self._known: dict[int, tuple[int, int]] = {}

    def spend(self, keys: Sequence[Any]) -> None:
        for key in keys:
            if isinstance(key, tuple):
                count, depth = self._measure(key)
                self._left -= count
                if self._left < 0 or depth > MAX_KEY_DEPTH:
                    raise too_many_tuples()

    def _measure(self, key: tuple[Any, ...]) -> tuple[int, int]:
        """How many tuples its hash visits, and how deep they go."""
        known, waiting = self._known, [key]
        while waiting:
            if id(waiting[-1]) in known:
                waiting.pop()
                continue
            inner = [item for item in tuple.__iter__(waiting[-1]) if isinstance(item, tuple)]
            if unmeasured := [item for item in inner if id(item) not in known]:
                waiting += unmeasured
                continue
            counts, depths = zip((0, 0), *(known[id(item)] for item in inner), strict=True)
            known[id(waiting.pop())] = (min(sum(counts) + 1, self._left + 1), max(depths) + 1)
        return known[id(key)]


def check_keys(declared: DeclaredType, holders: list[Any], keys: list[Any]) -> None:
    """Refuse keys that have become equal since they were added, or that need a transient field to differ."""
    codecs = _self_hashing_codecs(declared, keys)
    if not codecs:
        return
    stripped = {cls: codec for cls, codec in codecs.items() if codec.drops_state}

    def as_loaded(key: Any) -> Any:
        if type(key) in stripped:
            return stripped[type(key)].without_transients(key)
        if isinstance(key, tuple):  # A new one, as a tuple may remember its hash.
            return tuple.__new__(type(key), map(as_loaded, key))
        return frozenset(map(as_loaded, key)) if stripped and type(key) is frozenset else key

    differ = stripped or any(issubclass(cls, tuple) for cls in set(map(type, keys)))
    try:
        # Through an iterator, as a set that is made from a set or a dict trusts the hashes stored there.
        distinct = sum(len(set(map(as_loaded, holder) if differ else iter(holder))) for holder in holders)
    except Exception as error:
        raise hashing_failed(error) from error
    if distinct != len(keys):
        raise Invalid(
            "two of its members or keys would be equal once loaded, so one would be lost. Do not change what a "
            "__hash__ uses while the object is in a set or a dict, and keep transient fields out of __eq__."
        )


def _hashes_itself(cls: Any) -> bool:
    return cls.__hash__ is not object.__hash__


def _self_hashing_codecs(declared: DeclaredType, level: list[Any]) -> dict[type, Composite]:
    codecs: dict[type, Composite] = {}
    for _ in range(MAX_KEY_DEPTH):
        classes = set(map(type, level))
        nesting = {cls for cls in classes if issubclass(cls, tuple)}  # A frozenset is checked in its own turn.
        for cls in classes.difference(_HASHED_BY_CONTENT, codecs):
            codec = declared.codec_of(cls) if _hashes_itself(cls) else None
            if isinstance(codec, Composite) and not codec.built_in:
                codecs[cls] = codec
        if not nesting:
            return codecs
        level = joined({id(key): key for key in level if type(key) in nesting}.values())
    raise too_many_tuples()


def rehash(holders: list[Any]) -> None:
    """Hash again what went into these while the content of another, which a `__hash__` may read, was missing."""
    for holder in holders:
        if any(map(_hashes_itself, set(map(type, holder)))):
            entries = list(holder.items() if isinstance(holder, dict) else holder)
            holder.clear()
            try:
                holder.update(dict(entries) if isinstance(holder, dict) else entries)
            except Exception as error:
                raise hashing_failed(error) from error
            if len(holder) != len(entries):
                raise Invalid("two members or keys inside a cycle are equal once loaded, so one would be lost.")
