"""Weak references. The target is saved like any other value, and lives on only if the loaded state holds it."""

from __future__ import annotations

import gc
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from longsave.data.columns import consume
from longsave.errors import Code
from longsave.types.adapters.catalog import Known, converted
from longsave.types.base import Invalid
from longsave.types.context import current
from longsave.types.records.native import NativeBase


class StoredWeakReference(NamedTuple):
    """A dead one has no `target`."""

    target: Any
    callback: Any = None


class _Gone:
    def method(self) -> None:
        pass


def _checked(target: Any) -> Any:
    if current().is_copied(target):
        problem = f"a {type(target).__name__} loads as a new copy for each holder, so a weak reference to it would die."
        raise Invalid(problem, "Hold it strongly, or use a WeakMethod for a method.", Code.UNSAVABLE)
    return target


def _keep_until_loaded(target: Any) -> Any:
    """A reference is hashed by its target, which may be about to go."""
    kept: list[Any] = current().once(_keep_until_loaded, list)
    kept.append(target)
    return target


def _reference(to_data: Callable[[Any], Any], mortal: Callable[[], Any], make: Any = None, **place: Any) -> Known:
    """`mortal` makes a target for one that is to be dead."""

    def from_data(cls: Any, stored: StoredWeakReference) -> Any:
        if stored.target is not None:
            return (make or cls)(_keep_until_loaded(stored.target), stored.callback)
        target = mortal()
        reference = (make or cls)(target)
        if make is None:
            hash(reference)  # It is remembered, and cannot be found out later.
        return reference

    return converted(
        StoredWeakReference, to_data, from_data, is_shallow=True, reaches_further=True, identity=True, **place
    )


def _method_to_data(reference: Any) -> StoredWeakReference:
    if (method := reference()) is None:
        return StoredWeakReference(None)
    inner = reference.__callback__  # WeakMethod's own, which closes over the game's.
    cells = dict(zip(inner.__code__.co_freevars, inner.__closure__, strict=True))
    return StoredWeakReference(method, cells["callback"].cell_contents)


def _proxy_to_data(proxy: Any) -> StoredWeakReference:
    try:
        target = getattr(proxy.__getattribute__, "__self__", None)
    except ReferenceError:
        return StoredWeakReference(None)
    if not any(each is proxy for each in weakref.getweakrefs(target)):
        raise Invalid("the target of this proxy cannot be found.", "Use a weakref.ref.", Code.UNSAVABLE)
    return StoredWeakReference(_checked(target), *gc.get_referents(proxy))


KNOWN: dict[str, Known] = {
    "weakref.ref": _reference(
        lambda reference: StoredWeakReference(_checked(reference()), reference.__callback__), _Gone
    ),
    "weakref.WeakMethod": _reference(_method_to_data, lambda: _Gone().method),
    "weakref.ProxyType": _reference(_proxy_to_data, _Gone, weakref.proxy),
    "weakref.CallableProxyType": _reference(_proxy_to_data, lambda: lambda: None, weakref.proxy),
    **{f"weakref.{name}": Known() for name in ("WeakSet", "WeakKeyDictionary", "WeakValueDictionary")},
}


def _container(base: Any, stored: type, copy: Callable[[Any], Any], add: Callable[[Any, Any], None]) -> NativeBase:
    def fill(value: Any, items: Any) -> None:
        base.__init__(value)
        try:
            add(value, _keep_until_loaded(items))
        except TypeError as error:
            raise Invalid(f"a {base.__name__} cannot hold what was saved ({error}).") from error

    return NativeBase(stored, copy, fill=fill, is_internal=frozenset(vars(base())).__contains__)


def _add_members(value: Any, members: Any) -> None:
    for member in members:
        weakref.WeakSet.add(value, member)


def _mapping(base: Any) -> NativeBase:
    def add(value: Any, items: Any) -> None:
        for key, item in items.items():
            base.__setitem__(value, key, item)

    def copy(value: Any) -> dict[Any, Any]:
        items = dict(base.items(value))
        consume(map(_checked, items if base is weakref.WeakKeyDictionary else items.values()))
        return items

    return _container(base, dict, copy, add)


BASES: dict[type, NativeBase] = {
    weakref.WeakSet: _container(
        weakref.WeakSet, set, lambda value: set(map(_checked, weakref.WeakSet.__iter__(value))), _add_members
    ),
    weakref.WeakKeyDictionary: _mapping(weakref.WeakKeyDictionary),
    weakref.WeakValueDictionary: _mapping(weakref.WeakValueDictionary),
}
