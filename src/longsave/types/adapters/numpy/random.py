"""Generators, their bit generators and their seeds. Each part is stored inside its owner unless it is shared."""

from __future__ import annotations

import sys
from collections import deque
from typing import Any, NamedTuple

from longsave.errors import Code
from longsave.types.adapters.catalog import Known, converted
from longsave.types.adapters.numpy.dtypes import bounded
from longsave.types.adapters.sharing import is_shared
from longsave.types.base import LEAVE_IT_OUT, Invalid, brief

_MODULE = "numpy.random"
_BIT_GENERATORS = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")
_MAX_POOL_SIZE = 1024
_SIMPLE_SEEDS = int | str | bytes | bytearray | None


class StoredRandomState(NamedTuple):
    bit_generator: Any
    gauss: float | None


def _checked(source: Any) -> Any:
    if not any(type(source) is getattr(sys.modules[_MODULE], name) for name in _BIT_GENERATORS):
        raise Invalid(f"{brief(source)} is not a bit generator that can be saved.", LEAVE_IT_OUT, Code.UNSAVABLE)
    return source


def _seed_to_data(seed: Any) -> dict[str, Any]:
    is_shared(seed, seed)
    return _checked_seed(seed.state)


def _seed_from_data(cls: Any, stored: dict[str, Any]) -> Any:
    if stored["pool_size"] > _MAX_POOL_SIZE:
        raise Invalid("this is not the state of a numpy SeedSequence.")
    return cls(**_checked_seed(stored))


def _checked_seed(state: dict[str, Any]) -> dict[str, Any]:
    if not all(map(_is_entropy, bounded(state).values())):
        raise Invalid(f"{brief(state)} is not a seed that can be saved.", "Seed it with an int or a list of them.")
    return state


def _is_entropy(part: Any) -> bool:
    """numpy goes through whatever it is given, however long or endless."""
    if isinstance(part, list | tuple | deque):
        return all(map(_is_entropy, part))
    if isinstance(part, range):
        return len(part) <= _MAX_POOL_SIZE
    numpy = sys.modules["numpy"]
    return (
        not part.dtype.hasobject if isinstance(part, numpy.ndarray) else isinstance(part, _SIMPLE_SEEDS | numpy.number)
    )


def _state_of(source: Any) -> dict[str, Any]:
    seed = source.seed_seq  # It decides what `spawn` gives.
    if type(seed) is not sys.modules[_MODULE].SeedSequence:
        return {**source.state, "seed": None}
    return {**source.state, "seed": seed if is_shared(seed, source) else _checked_seed(seed.state)}


def _source_to_data(source: Any) -> dict[str, Any]:
    is_shared(source, source)
    return _state_of(source)


def _source_from_data(stored: dict[str, Any]) -> Any:
    random, state = sys.modules[_MODULE], dict(bounded(stored))
    name, seed = state["bit_generator"], state.pop("seed")
    # numpy indexes its buffers with these, unchecked.
    in_range = 0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4
    if name not in _BIT_GENERATORS or not in_range:
        raise Invalid("this is not the state of a numpy Generator.")
    if seed is None:  # Only RandomState makes one with no seed.
        source = random.RandomState(0)._bit_generator if name == "MT19937" else getattr(random, name)(0)
    else:
        is_made = type(seed) is random.SeedSequence
        source = getattr(random, name)(seed if is_made else _seed_from_data(random.SeedSequence, seed))
    source.state = state
    return source


def _generator_to_data(generator: Any) -> dict[str, Any]:
    source = _checked(generator.bit_generator)
    return {"bit_generator": source} if is_shared(source, generator) else _state_of(source)


def _generator_from_data(cls: Any, stored: dict[str, Any]) -> Any:
    return cls(_checked(stored["bit_generator"]) if len(stored) == 1 else _source_from_data(stored))


def _random_state_to_data(dice: Any) -> StoredRandomState:
    state = dice.get_state(legacy=False)
    return StoredRandomState(_checked(dice._bit_generator), state["gauss"] if state["has_gauss"] else None)


def _random_state_from_data(cls: Any, stored: StoredRandomState) -> Any:
    dice = cls(_checked(stored.bit_generator))
    has_gauss = stored.gauss is not None
    dice.set_state({**dice.get_state(legacy=False), "has_gauss": has_gauss, "gauss": stored.gauss or 0.0})
    return dice


KNOWN: dict[str, Known] = {
    "numpy.Generator": converted(dict[str, Any], _generator_to_data, _generator_from_data, format=1, module=_MODULE),
    "numpy.RandomState": converted(
        StoredRandomState, _random_state_to_data, _random_state_from_data, reaches_further=True, module=_MODULE
    ),
    "numpy.SeedSequence": converted(dict[str, Any], _seed_to_data, _seed_from_data, module=_MODULE),
    **dict.fromkeys(
        (f"numpy.{name}" for name in _BIT_GENERATORS),
        converted(dict[str, Any], _source_to_data, lambda _, stored: _source_from_data(stored), module=_MODULE),
    ),
}
