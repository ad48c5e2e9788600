"""numpy's arrays, scalars and generators, as built-in converters. numpy is used only once the game has."""

from __future__ import annotations

import math
import re
import sys
from collections import deque
from functools import partial
from typing import Any, Literal, NotRequired, TypedDict

from longsave.types.base import LEAVE_IT_OUT, Invalid, brief
from longsave.types.kinds.converters import BuiltInConverter
from longsave.types.records.access import Access
from longsave.types.records.native import NativeBase

_SIMPLE_DTYPE = r"[<>|][biufcmMSUV][0-9]+(\[[0-9]*[A-Za-z]+\])?"
_BIT_GENERATORS = ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")
_MAX_POOL_SIZE = 1024
_MAX_DESCRIPTION = 100_000
_OF_FORMAT_1 = partial(BuiltInConverter[Any], format=1)


class StoredArray(TypedDict):
    dtype: Any
    shape: list[int]
    order: Literal["C", "F"]
    data: bytes
    readonly: NotRequired[bool]


def number_type(cls: type) -> type | None:
    """The Python type that holds every value of a numpy scalar type."""
    numpy = sys.modules.get("numpy")
    if numpy is None or not issubclass(cls, numpy.generic) or cls not in numpy.sctypeDict.values():
        return None
    dtype = numpy.dtype(cls)
    return {"b": bool, "i": int, "u": int, "f": float}.get(dtype.kind) if dtype.itemsize <= 8 else None


def classes() -> dict[str, type]:
    numpy = sys.modules.get("numpy")
    if numpy is None:
        return {}
    scalars = {cls for cls in numpy.sctypeDict.values() if cls is not numpy.object_}
    named = {f"numpy.{cls.__name__.rstrip('_')}": cls for cls in scalars}
    # Which of C's integers has a class of its own, under its own name, differs between systems.
    for code, name in zip("iIlLqQ", ("intc", "uintc", "long", "ulong", "longlong", "ulonglong"), strict=True):
        named.setdefault(f"numpy.{name}", numpy.dtype(code).type)
    return {**named, "numpy.ndarray": numpy.ndarray, "numpy.Generator": numpy.random.Generator}


def access(cls: type) -> Access | None:
    return None


def native_base(base: type) -> NativeBase | None:
    return None


def converter(cls: type) -> BuiltInConverter[Any] | None:
    numpy = sys.modules["numpy"]
    if cls is numpy.ndarray:
        return _OF_FORMAT_1(cls, StoredArray, _array_to_data, _array_from_data)
    if cls is numpy.random.Generator:
        return _OF_FORMAT_1(cls, dict[str, Any], _generator_to_data, _generator_from_data)
    if (number := number_type(cls)) is not None:
        return _OF_FORMAT_1(cls, number, number, cls)
    return _OF_FORMAT_1(
        cls,
        StoredArray,
        lambda value: _array_to_data(numpy.array(value)),
        lambda data: _array_from_data(data)[()],
    )


def _bounded(description: Any) -> Any:
    """numpy goes through a shared part each time that it occurs, so a small file could keep it busy for ever."""
    items = [description]
    for item in items:
        if isinstance(item, dict | list | tuple | deque | set | frozenset):
            items += item.values() if isinstance(item, dict) else item
            if len(items) > _MAX_DESCRIPTION:
                raise Invalid(f"a dtype or a seed is made of more than {_MAX_DESCRIPTION:,} parts.")
    return description


def _array_to_data(array: Any) -> StoredArray:
    order: Literal["C", "F"] = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
    dtype = _bounded(_describe_dtype(array.dtype))
    # A structure is copied field by field, which would leave stray memory in its padding.
    whole = array.view(f"V{array.itemsize}") if array.dtype.names and array.itemsize else array
    stored = StoredArray(dtype=dtype, shape=list(array.shape), order=order, data=whole.tobytes(order))
    if not array.flags.writeable:
        stored["readonly"] = True
    return stored


def _array_from_data(stored: StoredArray) -> Any:
    dtype, shape, data = _make_dtype(_bounded(stored["dtype"])), stored["shape"], stored["data"]
    if len(shape) > 64 or not all(0 <= length <= sys.maxsize for length in shape):
        raise Invalid(f"{brief(shape)} is not the shape of an array.", claimed_bytes=max(shape))
    size = math.prod(shape) * dtype.itemsize
    if size != len(data):
        raise Invalid(f"an array of shape {brief(shape)} needs {size:,} bytes, not {len(data):,}.", claimed_bytes=size)
    # Through a byte array of its own: `copy` would skip a structure's padding, and a view could not be resized.
    numpy = sys.modules["numpy"]
    array = numpy.empty(shape, dtype, order=stored["order"])
    if size:
        array.reshape(-1, order="A").view(numpy.uint8)[:] = numpy.frombuffer(data, numpy.uint8)
    array.flags.writeable = not stored.get("readonly")
    return array


def _describe_dtype(dtype: Any) -> Any:
    if dtype.metadata:
        raise Invalid(f"an array whose dtype has metadata cannot be saved. {LEAVE_IT_OUT}")
    if dtype.subdtype is not None:
        return {"base": _describe_dtype(dtype.subdtype[0]), "shape": list(dtype.subdtype[1])}
    if dtype.names is None:
        if not re.fullmatch(_SIMPLE_DTYPE, dtype.str):
            raise Invalid(f"an array of dtype {dtype} cannot be saved. Use a list. {LEAVE_IT_OUT}")
        return dtype.str
    fields = [dtype.fields[name] for name in dtype.names]
    described = {
        "names": list(dtype.names),
        "formats": [_describe_dtype(field[0]) for field in fields],
        "offsets": [field[1] for field in fields],
        "itemsize": dtype.itemsize,
        "aligned": dtype.isalignedstruct,
    }
    if any(len(field) > 2 for field in fields):
        described["titles"] = [field[2] if len(field) > 2 else None for field in fields]
    return described


def _make_dtype(described: Any) -> Any:
    numpy = sys.modules["numpy"]
    if isinstance(described, str):
        # Above all no "O": its bytes would be taken for pointers.
        if not re.fullmatch(_SIMPLE_DTYPE, described):
            raise Invalid(f"{brief(described)} is not a dtype that can be loaded.")
        return numpy.dtype(described)
    if "base" in described:
        return numpy.dtype((_make_dtype(described["base"]), tuple(described["shape"])))
    return numpy.dtype({**described, "formats": [_make_dtype(each) for each in described["formats"]]})


def _generator_to_data(generator: Any) -> dict[str, Any]:
    random, source = sys.modules["numpy"].random, generator.bit_generator
    if not any(type(source) is getattr(random, name) for name in _BIT_GENERATORS):
        raise Invalid(f"a Generator on {type(source).__name__} cannot be saved. {LEAVE_IT_OUT}")
    seed = source.seed_seq.state if type(source.seed_seq) is random.SeedSequence else None
    return {**source.state, "seed": _bounded(seed)}  # The seed decides what `spawn` gives.


def _generator_from_data(stored: dict[str, Any]) -> Any:
    random, state = sys.modules["numpy"].random, dict(_bounded(stored))
    seed = state.pop("seed")
    # numpy indexes its buffers with these, unchecked.
    in_range = 0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4
    if state["bit_generator"] not in _BIT_GENERATORS or not in_range or (seed and seed["pool_size"] > _MAX_POOL_SIZE):
        raise Invalid("this is not the state of a numpy Generator.")
    source = getattr(random, state["bit_generator"])(random.SeedSequence(**seed) if seed else 0)
    source.state = state
    return random.Generator(source)
