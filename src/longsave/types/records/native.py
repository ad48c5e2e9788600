"""Subclasses of built-in types. The built-in part is copied out and put back exactly, by the base's own methods.

So no `__init__`, `__new__` or `__setitem__` of the subclass runs, which is where pickle most often fails on them.
"""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from random import Random
from typing import Any

from msgspec import Struct

from longsave.types.records.origin import is_standard


class NativeBase(Struct, frozen=True):
    """`copy(value)` gives the built-in part as an instance of `stored`.

    An immutable base makes the value from that, by `create(cls, copy)`. A mutable one has `fill(value, copy)`.
    `is_internal` tells the attributes in which the base keeps that part. With `replaces_hooks`, a subclass's pickling
    hooks are not used, as they would hand a save's data to code of the base's that trusts it.
    """

    stored: Any
    copy: Callable[[Any], Any]
    create: Callable[[type, Any], Any] | None = None
    fill: Callable[[Any, Any], object] | None = None
    is_internal: Callable[[str], bool] | None = None
    replaces_hooks: bool = False


def _immutable(base: Any, copy: Callable[[Any], Any]) -> NativeBase:
    return NativeBase(base, copy, create=base.__new__)


def _fill_ordered(value: Any, items: Any) -> None:
    for key, item in items.items():
        OrderedDict.__setitem__(value, key, item)


def _fill_default_dict(value: Any, items: Any) -> None:
    vars(defaultdict)["default_factory"].__set__(value, items.default_factory)
    dict.update(value, items)


def _copy_random(value: Any) -> Random:
    dice = Random(0)
    dice.setstate(Random.getstate(value))
    return dice


def _exception(base: Any) -> NativeBase:
    def create(cls: type, arguments: Any) -> Any:
        error = base.__new__(cls, *arguments)
        base.__init__(error, *arguments)
        return error

    return NativeBase(tuple, lambda error: base.__reduce__(error)[1], create=create)


_DICT = NativeBase(dict, lambda value: dict(dict.items(value)), fill=dict.update)
BASES: dict[type, NativeBase] = {
    list: NativeBase(list, list.copy, fill=list.extend),
    dict: _DICT,
    Counter: _DICT,
    set: NativeBase(set, lambda value: set(set.__iter__(value)), fill=set.update),
    bytearray: NativeBase(bytearray, bytearray.copy, fill=bytearray.extend),
    deque: NativeBase(
        deque,
        lambda value: deque(deque.__iter__(value), vars(deque)["maxlen"].__get__(value)),
        fill=lambda value, items: deque.__init__(value, items, items.maxlen),
    ),
    OrderedDict: NativeBase(
        dict,
        lambda value: {key: dict.__getitem__(value, key) for key in OrderedDict.__iter__(value)},
        fill=_fill_ordered,
    ),
    defaultdict: NativeBase(
        defaultdict, lambda value: defaultdict(value.default_factory, dict.items(value)), fill=_fill_default_dict
    ),
    Random: NativeBase(Random, _copy_random, fill=lambda value, dice: Random.setstate(value, dice.getstate())),
    tuple: _immutable(tuple, lambda value: tuple(tuple.__iter__(value))),
    frozenset: _immutable(frozenset, lambda value: frozenset(frozenset.__iter__(value))),
    str: _immutable(str, str.__str__),
    bytes: _immutable(bytes, bytes.__bytes__),
    int: _immutable(int, int.__int__),
    float: _immutable(float, float.__float__),
    complex: _immutable(complex, complex.__complex__),
}


def standard_base(base: type) -> NativeBase | None:
    """For subclasses of exactly `base`."""
    if issubclass(base, BaseException) and base.__module__ == "builtins" and is_standard(base):
        return _exception(base)
    return BASES.get(base)
