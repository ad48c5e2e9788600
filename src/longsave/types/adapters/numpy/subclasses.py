"""Subclasses of ndarray, as records: a plain array on the same memory, and the attributes.

Their pickling hooks are not used. Those end in numpy's own, which would take a save's bytes for pointers.
"""

from __future__ import annotations

import sys
from typing import Any

from longsave.types.adapters.catalog import Known, converted
from longsave.types.base import Invalid
from longsave.types.records.native import NativeBase

_OF_A_MASKED_ARRAY = frozenset(
    ("_mask", "_fill_value", "_hardmask", "_sharedmask", "_isfield", "_baseclass", "_optinfo", "_basedict")
)

KNOWN: dict[str, Known] = {
    "numpy.matrix": Known(),
    "numpy.recarray": Known(find=lambda numpy: numpy.recarray),
    "numpy.MaskedArray": Known(module="numpy.ma"),
    "numpy.MaskedConstant": converted(
        None, lambda _: None, lambda cls, _: cls(), identity=False, module="numpy.ma", find=lambda ma: type(ma.masked)
    ),
}


def native_base(base: type) -> NativeBase | None:
    numpy = sys.modules.get("numpy")
    if numpy is None or not issubclass(base, numpy.ndarray):
        return None
    if base is getattr(sys.modules.get("numpy.ma"), "MaskedArray", None):
        is_internal = _OF_A_MASKED_ARRAY.__contains__
        return NativeBase(tuple, _masked_parts, create=_masked_from, is_internal=is_internal, replaces_hooks=True)
    if base not in (numpy.ndarray, numpy.matrix):
        return None
    is_internal = frozenset(["_getitem"] if base is numpy.matrix else []).__contains__
    return NativeBase(numpy.ndarray, _plain, create=_viewed_as, is_internal=is_internal, replaces_hooks=True)


def _plain(array: Any) -> Any:
    ndarray = sys.modules["numpy"].ndarray
    return ndarray.view(array, ndarray)


def _viewed_as(cls: type, array: Any) -> Any:
    return array.view(cls)


def _masked_parts(array: Any) -> tuple[Any, ...]:
    ma, own = sys.modules["numpy.ma"], vars(array)
    mask = None if own["_mask"] is ma.nomask else sys.modules["numpy"].asarray(own["_mask"])
    data = sys.modules["numpy"].ndarray.view(array, own["_baseclass"])
    return data, mask, own["_fill_value"], own["_hardmask"]


def _masked_from(cls: type, parts: tuple[Any, ...]) -> Any:
    numpy, ma, (data, mask, fill_value, is_hard) = sys.modules["numpy"], sys.modules["numpy.ma"], parts
    fits = mask is None or (type(mask) is numpy.ndarray and mask.shape == getattr(data, "shape", None))
    if (
        not isinstance(data, numpy.ndarray)
        or not fits
        or not isinstance(fill_value, numpy.ndarray | numpy.generic | None)
    ):
        raise Invalid("a masked array is made of an array, a mask of its shape, and a fill value.")
    array = ma.MaskedArray.__new__(
        cls, data, ma.nomask if mask is None else mask, hard_mask=bool(is_hard), shrink=False
    )
    if mask is None:
        array._mask = ma.nomask
    elif mask.dtype == array._mask.dtype:
        array._mask = mask
    array._fill_value = fill_value
    return array
