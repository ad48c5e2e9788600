"""More of the standard library than plain data needs. All of these are format 2."""

from __future__ import annotations

import builtins
import functools
from collections import ChainMap, UserDict, UserList, UserString
from types import SimpleNamespace
from typing import Any, NamedTuple

from longsave.types.base import Invalid
from longsave.types.kinds.converters import BuiltInConverter
from longsave.types.records.access import Access
from longsave.types.records.native import NativeBase, standard_base

_RECORDS = (SimpleNamespace, UserDict, UserList, UserString, ChainMap)


class StoredPartial(NamedTuple):
    function: Any
    arguments: tuple[Any, ...]
    keywords: tuple[tuple[str, Any], ...] = ()
    attributes: tuple[tuple[str, Any], ...] = ()


def _partial_to_data(call: Any) -> StoredPartial:
    return StoredPartial(call.func, call.args, tuple(call.keywords.items()), tuple(vars(call).items()))


def _partial_from_data(stored: StoredPartial) -> Any:
    if not callable(stored.function):
        raise Invalid("the function of a partial cannot be called.")
    call = functools.partial(stored.function, *stored.arguments, **dict(stored.keywords))
    vars(call).update(stored.attributes)
    return call


_CONVERTERS: dict[str, BuiltInConverter[Any]] = {
    "functools.partial": BuiltInConverter(
        functools.partial, StoredPartial, _partial_to_data, _partial_from_data, is_shallow=True, reaches_further=True
    ),
    "range": BuiltInConverter(range, tuple[int, int, int], lambda r: (r.start, r.stop, r.step), lambda r: range(*r)),
    "slice": BuiltInConverter(
        slice, tuple[Any, Any, Any], lambda s: (s.start, s.stop, s.step), lambda s: slice(*s), is_shallow=True
    ),
}


@functools.cache
def classes() -> dict[str, type]:
    errors = [each for each in vars(builtins).values() if isinstance(each, type) and issubclass(each, BaseException)]
    return {
        **{name: converter.type for name, converter in _CONVERTERS.items()},
        **{f"{cls.__module__}.{cls.__name__}": cls for cls in (*_RECORDS, *errors)},
    }


def converter(cls: type) -> BuiltInConverter[Any] | None:
    return next((each for each in _CONVERTERS.values() if each.type is cls), None)


def access(cls: type) -> Access | None:
    return Access(cls) if cls in _RECORDS or issubclass(cls, SimpleNamespace) else None


def native_base(base: type) -> NativeBase | None:
    return standard_base(base)
