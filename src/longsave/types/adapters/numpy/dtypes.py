"""A dtype as plain values, from which it is made again without numpy parsing anything but a simple code."""

from __future__ import annotations

import re
import sys
from collections import deque
from typing import Annotated, Any

from longsave.errors import Code
from longsave.types.base import LEAVE_IT_OUT, Invalid, brief
from longsave.types.markers import AllowNaN

Description = Annotated[Any, AllowNaN]

_SIMPLE = r"[<>|][biufcmMSUV][0-9]+(\[[0-9]*[A-Za-z]+\])?|\|O"
_STRUCTURE = {"names", "formats", "offsets", "itemsize", "aligned", "titles"}
_MOST_PARTS = 100_000


def bounded(description: Any) -> Any:
    """numpy goes through a shared part each time that it occurs, so a small file could keep it busy for ever."""
    items = [description]
    for item in items:
        if isinstance(item, dict | list | tuple | deque | set | frozenset):
            items += item.values() if isinstance(item, dict) else item
            if len(items) > _MOST_PARTS:
                raise Invalid(f"a dtype or a seed is made of more than {_MOST_PARTS:,} parts.")
    return description


def describe(dtype: Any) -> Any:
    return bounded(_describe(dtype))


def make(described: Any) -> Any:
    """It may have `hasobject`. The bytes of such an array are pointers, and must never come from a save."""
    return _make(bounded(described))


def _describe(dtype: Any) -> Any:
    if dtype.metadata:
        raise Invalid("a dtype with metadata cannot be saved.", LEAVE_IT_OUT, Code.UNSAVABLE)
    if dtype.subdtype is not None:
        return {"base": _describe(dtype.subdtype[0]), "shape": list(dtype.subdtype[1])}
    if dtype.kind == "T":
        return {"coerce": dtype.coerce, **({"na_object": dtype.na_object} if hasattr(dtype, "na_object") else {})}
    if dtype.names is None:
        if not re.fullmatch(_SIMPLE, dtype.str):
            raise Invalid(f"the dtype {dtype} cannot be saved.", LEAVE_IT_OUT, Code.UNSAVABLE)
        return dtype.str
    fields = [dtype.fields[name] for name in dtype.names]
    described = {
        "names": list(dtype.names),
        "formats": [_describe(field[0]) for field in fields],
        "offsets": [field[1] for field in fields],
        "itemsize": dtype.itemsize,
        "aligned": dtype.isalignedstruct,
    }
    if any(len(field) > 2 for field in fields):
        described["titles"] = [field[2] if len(field) > 2 else None for field in fields]
    if dtype.hasobject:  # The size of a pointer differs between systems, so numpy had best lay these out itself.
        usual = {key: held for key, held in described.items() if key not in ("offsets", "itemsize")}
        return usual if _make(usual) == dtype else described
    return described


def _make(described: Any) -> Any:
    numpy = sys.modules["numpy"]
    if isinstance(described, str) and re.fullmatch(_SIMPLE, described):
        return numpy.dtype(described)
    keys = described.keys() if type(described) is dict else set()
    if "base" in keys:
        return numpy.dtype((_make(described["base"]), tuple(described["shape"])))
    if "coerce" in keys:
        return numpy.dtypes.StringDType(**described)
    if "formats" in keys and keys <= _STRUCTURE:
        return numpy.dtype({**described, "formats": [_make(each) for each in described["formats"]]})
    raise Invalid(f"{brief(described)} is not a dtype that can be loaded.")
