"""numpy's arrays, scalars, dtypes and generators."""

from __future__ import annotations

import sys
from typing import Any

from longsave.types.adapters.catalog import Catalog, Known, converted
from longsave.types.adapters.numpy import arrays, dtypes, random, subclasses
from longsave.types.adapters.numpy.subclasses import native_base
from longsave.types.kinds.converters import BuiltInConverter
from longsave.types.records.access import Access

__all__ = ["CATALOG", "access", "native_base", "number_type"]

_SIZED = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 complex64 complex128"
_OTHERS = "longdouble clongdouble bytes str void datetime64 timedelta64"
# Which of C's integers has a class of its own, under its own name, differs between systems.
_OF_C = dict(zip(("intc", "uintc", "long", "ulong", "longlong", "ulonglong"), "iIlLqQ", strict=True))


def number_type(cls: type) -> type | None:
    """The Python type that holds every value of a numpy scalar type."""
    numpy = sys.modules.get("numpy")
    if numpy is None or not issubclass(cls, numpy.generic) or cls not in numpy.sctypeDict.values():
        return None
    dtype = numpy.dtype(cls)
    return {"b": bool, "i": int, "u": int, "f": float}.get(dtype.kind) if dtype.itemsize <= 8 else None


def _scalar_converter(cls: type) -> BuiltInConverter[Any]:
    if (number := number_type(cls)) is not None:
        return BuiltInConverter(cls, number, number, cls, format=1)
    return BuiltInConverter(cls, arrays.StoredArray, arrays.scalar_to_data, arrays.scalar_from_data, format=1)


def _scalar(code: str) -> Known:
    return Known(_scalar_converter, find=lambda numpy: numpy.dtype(code).type)


CATALOG = Catalog(
    {
        **{f"numpy.{name}": _scalar(name) for name in f"{_SIZED} {_OTHERS}".split()},
        **{f"numpy.{name}": _scalar(code) for name, code in _OF_C.items()},
        "numpy.record": converted(
            arrays.StoredArray,
            arrays.scalar_to_data,
            lambda _, stored: arrays.from_data(stored).view(sys.modules["numpy"].recarray)[()],
        ),
        "numpy.ndarray": converted(
            arrays.StoredArray, arrays.to_data, lambda _, data: arrays.from_data(data), format=1
        ),
        "numpy.dtype": converted(
            dtypes.Description, dtypes.describe, lambda _, described: dtypes.make(described), takes_subclasses=True
        ),
        **random.KNOWN,
        **subclasses.KNOWN,
    },
    "numpy",
)


def access(cls: type) -> Access | None:
    return None
