"""Arrays: by their bytes, by the objects in them, or as views of another array."""

from __future__ import annotations

import math
import sys
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from longsave.types.adapters.bounds import copying
from longsave.types.adapters.numpy import dtypes
from longsave.types.adapters.numpy.views import View, extent, memory, unit_of
from longsave.types.base import Invalid, brief
from longsave.types.context import current
from longsave.types.kinds.converters import note_nesting
from longsave.types.markers import AllowNaN


class StoredArray(TypedDict):
    """It has `data`, or `items`, or a `base` with an `offset` and `strides`. Only the first is format 1.

    The `items` of a structure are an array for each field. Offsets and strides count bytes, or else objects.
    """

    dtype: dtypes.Description
    shape: list[int]
    order: NotRequired[Literal["C", "F"]]
    data: NotRequired[bytes]
    items: NotRequired[Annotated[list[Any], AllowNaN]]
    base: NotRequired[Any]
    offset: NotRequired[int]
    strides: NotRequired[list[int]]
    readonly: NotRequired[bool]


def to_data(array: Any) -> StoredArray:
    context = current()
    view = None if context.for_digest else memory().place_of(array)
    stored = _on_its_own(array) if view is None else _as_view(array, view)
    if not array.flags.writeable:
        stored["readonly"] = True
    return stored


def scalar_to_data(value: Any) -> StoredArray:
    return _on_its_own(sys.modules["numpy"].array(value))


def scalar_from_data(stored: StoredArray) -> Any:
    return from_data(stored)[()]


def _on_its_own(array: Any) -> StoredArray:
    order: Literal["C", "F"] = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
    stored = StoredArray(dtype=dtypes.describe(array.dtype), shape=list(array.shape), order=order)
    if array.dtype.hasobject:
        current().require_format_2()
        current().spend(array.nbytes)
        flat = array.reshape(-1, order=order)
        stored["items"] = [flat[name].copy() for name in array.dtype.names] if array.dtype.names else flat.tolist()
    else:
        # A structure is copied field by field, which would leave stray memory in its padding.
        whole = array.view(f"V{array.itemsize}") if array.dtype.names and array.itemsize else array
        stored["data"] = whole.tobytes(order)
    return stored


def _as_view(array: Any, view: View) -> StoredArray:
    context, unit = current(), unit_of(array)
    if view.base is not None:  # Or else the save is sure to start again, and may find this array to be alone.
        context.require_format_2()
        context.stop_counting_references()
        _count_repeated_items(array)
    strides = [stride // unit for stride in array.strides]
    described = dtypes.describe(array.dtype)
    return StoredArray(dtype=described, shape=list(array.shape), base=view.base, offset=view.offset, strides=strides)


def _count_repeated_items(view: Any) -> None:
    """A broadcast view takes no memory until it is copied, as the next save may do."""
    low, high = extent(view.shape, view.strides, view.itemsize)
    current().spend(max(0, view.nbytes - (high - low)))


def from_data(stored: StoredArray) -> Any:
    dtype, shape = dtypes.make(stored["dtype"]), stored["shape"]
    if len(shape) > 64 or not all(0 <= length <= sys.maxsize for length in shape):
        raise Invalid(f"{brief(shape)} is not the shape of an array.", claimed_bytes=max(shape))
    if len(stored.keys() & {"data", "items", "base"}) != 1 or dtype.subdtype is not None:
        problem = "an array has one of data, items and a base, and a dtype without a shape."
        raise Invalid(problem, claimed_bytes=math.prod(shape) * dtype.itemsize)
    if "base" in stored:
        array = _from_base(stored, dtype)
    else:
        array = _from_items(stored, dtype) if dtype.hasobject else _from_bytes(stored, dtype)
    if stored.get("readonly"):
        array.flags.writeable = False
    return array


def _from_bytes(stored: StoredArray, dtype: Any) -> Any:
    shape, data = stored["shape"], stored["data"]
    size = math.prod(shape) * dtype.itemsize
    if size != len(data):
        raise Invalid(f"an array of shape {brief(shape)} needs {size:,} bytes, not {len(data):,}.", claimed_bytes=size)
    copying(stored, size)
    # Through a byte array of its own: `copy` would skip a structure's padding, and a view could not be resized.
    numpy = sys.modules["numpy"]
    array = numpy.empty(shape, dtype, order=stored["order"])
    if size:
        array.reshape(-1, order="A").view(numpy.uint8)[:] = numpy.frombuffer(data, numpy.uint8)
    return array


def _from_items(stored: StoredArray, dtype: Any) -> Any:
    numpy, count, items = sys.modules["numpy"], math.prod(stored["shape"]), stored["items"]
    if len(items) != (len(dtype.names) if dtype.names else count):
        raise Invalid(f"an array of shape {brief(stored['shape'])} cannot have {len(items):,} items.")
    current().spend(count * dtype.itemsize)
    array = numpy.zeros(stored["shape"], dtype, order=stored["order"])
    flat = array.reshape(-1, order=stored["order"])
    for name, field in zip(dtype.names or (), items, strict=False):
        if type(field) is not numpy.ndarray or (field.dtype, field.shape) != (flat[name].dtype, flat[name].shape):
            raise Invalid(f"{brief(field)} is not the field {name!r} of this array.")
        flat[name] = field
    if dtype.kind == "T":
        if not all(type(item) is str or _is_missing(item, dtype) for item in items):
            raise Invalid("an array of strings holds something else.")
        copying(items, sum(len(item) for item in items if type(item) is str))
    if not dtype.names:
        flat[:] = numpy.fromiter(items, object, count)  # Any other way would look into items that are sequences.
    return note_nesting(array, items)


def _is_missing(item: Any, dtype: Any) -> bool:
    return type(item) is type(getattr(dtype, "na_object", ""))


def _from_base(stored: StoredArray, dtype: Any) -> Any:
    numpy, base, shape = sys.modules["numpy"], stored["base"], stored["shape"]
    if type(base) is not numpy.ndarray or not (base.flags.owndata and base.flags.forc):
        raise Invalid(f"the base of a view is an array with memory of its own, not {brief(base)}.")
    if (base.dtype.hasobject or dtype.hasobject) and not base.dtype.kind == dtype.kind == "O":
        raise Invalid(f"an array of {dtype} cannot be a view of an array of {base.dtype}.")
    unit = unit_of(base)
    offset, strides = stored["offset"] * unit, [stride * unit for stride in stored["strides"]]
    low, high = extent(shape, strides, dtype.itemsize)
    if 0 in shape or not dtype.itemsize or offset + low < 0 or offset + high > base.nbytes:
        raise Invalid("a view is empty, or reaches outside its base.")
    if dtype.hasobject:
        start = base.reshape(-1, order="A")[stored["offset"] :]
        view = numpy.lib.stride_tricks.as_strided(start, shape, strides)
    else:
        view = numpy.ndarray(shape, dtype, base, offset, strides)
    _count_repeated_items(view)
    memory().note_loaded(view, View(base, stored["offset"]))
    return note_nesting(view, [base])
