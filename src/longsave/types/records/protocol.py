"""Pickle's protocol: which of its hooks a class has, and what they say of one instance."""

from __future__ import annotations

import copyreg
import sys
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from longsave.data.plain import ITEMS
from longsave.errors import Code, describe
from longsave.types.base import LEAVE_IT_OUT, Invalid, brief
from longsave.types.context import Restart
from longsave.types.records.access import Access
from longsave.types.records.native import NativeBase
from longsave.types.records.origin import is_standard

CALL, ARGUMENTS, KEYWORDS, STATE, GLOBAL = "$call", "$args", "$kwargs", "$state", "$global"

# How an instance is made again. These are the values of `$pickled`.
BY_FIELDS = "fields"  # `__new__`, and then its attributes, which are checked as a record's are.
BY_OWN_DICT = "own dict"  # The same, for a dict that is its own `__dict__`.
BY_STATE = "state"  # `__new__`, and then `__setstate__`.
BY_CALL = "call"
BY_NAME = "name"

_PROTOCOL = 4
_GENERATED_BY = ("dataclasses", "attr._make", "pydantic.main", "pydantic.root_model", "collections")
_COPYREG: Any = copyreg


class Hooks(Struct, frozen=True):
    """Only the class's own count: not those of `object`, of its `base`, or that a library made for its fields."""

    reduces: bool
    gets_state: bool
    sets_state: bool
    gets_arguments: bool
    has_new: bool
    base: NativeBase | None

    @property
    def covers_native_state(self) -> bool:
        return self.reduces or self.gets_state or self.gets_arguments or self.base is not None


def hooks_of(cls: type, base_of: Callable[[type], NativeBase | None]) -> Hooks | None:
    """None for a class whose attributes are all that there is to save."""
    native = next((each for each in cls.__mro__ if base_of(each)), object)
    if hasattr(cls, "_fields") and native is tuple:
        native = object
    if (base := base_of(native)) is not None and base.replaces_hooks:
        return Hooks(False, False, False, False, False, base)

    def is_own(name: str) -> bool:
        owner = next((each for each in cls.__mro__ if name in vars(each)), object)
        if owner in native.__mro__ or owner is tuple or owner.__module__ == "msgspec" or is_in_c(owner, "msgspec"):
            return False
        method = getattr(vars(owner)[name], "__func__", vars(owner)[name])
        if name == "__new__":
            return type(vars(owner)[name]) is staticmethod and not is_standard(owner) and not hasattr(cls, "_fields")
        return method is not None and getattr(method, "__module__", None) not in _GENERATED_BY

    reduces = cls in _COPYREG.dispatch_table or is_own("__reduce__") or is_own("__reduce_ex__")
    gets_state, gets_arguments = is_own("__getstate__"), is_own("__getnewargs__") or is_own("__getnewargs_ex__")
    # A library's `__setstate__` is the other half of its `__getstate__`, which the class's own may call.
    sets_state = is_own("__setstate__") or ((reduces or gets_state) and hasattr(cls, "__setstate__"))
    sets_state &= reduces or not issubclass(native, BaseException) or is_own("__setstate__")
    has_new = is_own("__new__") and native is object
    hooks = Hooks(reduces, gets_state, sets_state, gets_arguments, has_new, base)
    return hooks if hooks.covers_native_state or sets_state or has_new else None


def is_in_c(cls: type, library: str) -> bool:
    return str(cls.__module__).startswith(f"{library}._")


class Reduction(Struct):
    """`parts` has what is stored under reserved keys, and `attributes` a state that is a dict with text keys."""

    how: str
    parts: dict[str, Any]
    attributes: dict[str, Any]


def reduce(value: Any, hooks: Hooks, access: Access) -> Reduction:
    try:
        reduced = _by_reducer(value, hooks, access) if hooks.reduces else _by_default(value, hooks, access)
    except (Invalid, Restart, MemoryError):
        raise
    except Exception as error:
        problem = f"a pickling hook of {type(value).__name__} raised {describe(error)}."
        raise Invalid(problem, LEAVE_IT_OUT, Code.HOOK_FAILED) from error
    if hooks.base is not None and (is_internal := hooks.base.is_internal) is not None:
        reduced.attributes = {name: held for name, held in reduced.attributes.items() if not is_internal(name)}
    return reduced


def _by_default(value: Any, hooks: Hooks, access: Access) -> Reduction:
    cls: Any = type(value)
    base = hooks.base
    parts: dict[str, Any] = {}
    if hooks.gets_arguments:
        has_keywords = hasattr(cls, "__getnewargs_ex__")
        parts = _arguments(*cls.__getnewargs_ex__(value) if has_keywords else (cls.__getnewargs__(value), {}))
    elif base is not None and base.create is not None:
        parts[ARGUMENTS] = (base.copy(value),)
    if base is not None and base.fill is not None:
        parts[ITEMS] = base.copy(value)
    if hooks.sets_state:
        return _with_state(BY_STATE, parts, cls.__getstate__(value))
    if base is not None and access.has_dict and vars(value) is value:
        return Reduction(BY_OWN_DICT, parts, {})
    if hooks.gets_state:
        return Reduction(BY_FIELDS, parts, access.with_own_fields(value, _attributes(cls.__getstate__(value))))
    return Reduction(BY_FIELDS, parts, dict(access.state(value)))


def _by_reducer(value: Any, hooks: Hooks, access: Access) -> Reduction:
    cls: Any = type(value)
    registered = _COPYREG.dispatch_table.get(cls)
    reduced = registered(value) if registered else cls.__reduce_ex__(value, _PROTOCOL)
    if isinstance(reduced, str):
        if global_named(reduced, cls) is not value:
            raise Invalid(f"this {cls.__name__} reduces to the name {reduced!r}, under which its module has another.")
        return Reduction(BY_NAME, {GLOBAL: reduced}, {})
    padded: list[Any] = [*reduced, None, None, None, None]
    function, arguments, state, items, entries, setter = padded[:6]
    if setter is not None or (items is not None and entries is not None):
        problem = f"{cls.__name__} reduces to a state setter, or to both items and entries."
        raise Invalid(problem, "Give the Schema a Converter.", Code.UNSAVABLE)
    how, parts = _creation(cls, function, tuple(arguments))
    if items is not None or entries is not None:
        parts[ITEMS] = list(items) if entries is None else dict(entries)
    if hooks.sets_state:
        return _with_state(BY_CALL if how == BY_CALL else BY_STATE, parts, state)
    attributes = _attributes(state)
    if state is None and access.has_dict and not registered and _has_standard_reducer(cls):
        attributes = dict(vars(value))  # Such a reducer knows nothing of a subclass's attributes.
    return Reduction(how, parts, attributes if how == BY_CALL else access.with_own_fields(value, attributes))


def _creation(cls: type, function: Any, arguments: tuple[Any, ...]) -> tuple[str, dict[str, Any]]:
    if arguments and arguments[0] is cls:
        if function in (_COPYREG.__newobj__, cls.__new__, object.__new__):
            return BY_FIELDS, _arguments(arguments[1:], {})
        if function is _COPYREG.__newobj_ex__:
            return BY_FIELDS, _arguments(*arguments[1:])
        if function is _COPYREG._reconstructor and arguments[1] is object:
            return BY_FIELDS, {}
    return BY_CALL, {**({} if function is cls else {CALL: function}), **_arguments(arguments, {})}


def _has_standard_reducer(cls: type) -> bool:
    return is_standard(next(base for base in cls.__mro__ if vars(base).keys() & {"__reduce__", "__reduce_ex__"}))


def _arguments(positional: Any, keywords: Any) -> dict[str, Any]:
    given = {ARGUMENTS: tuple(positional), KEYWORDS: dict(keywords)}
    return {key: each for key, each in given.items() if each}


def _with_state(how: str, parts: dict[str, Any], state: Any) -> Reduction:
    if type(state) is dict and all(type(name) is str for name in state):
        return Reduction(how, parts, dict(state))
    return Reduction(how, {**parts, STATE: state}, {})


def _attributes(state: Any) -> dict[str, Any]:
    """What pickle would assign where there is no `__setstate__`."""
    parts = state if type(state) is tuple and len(state) == 2 else (state, None)
    if not all(isinstance(part, dict | None) for part in parts):
        raise Invalid(f"its state is {brief(state)}, which is not a dict, and it has no __setstate__.")
    return {**(parts[0] or {}), **(parts[1] or {})}


def global_named(name: str, cls: type) -> Any:
    """An instance of exactly `cls` that its own module holds under `name`, so that a save can reach nothing else."""
    found: Any = sys.modules.get(cls.__module__)
    for number, part in enumerate(name.split(".")):
        can_look = found is not None and (number == 0 or isinstance(found, type)) and not part.startswith("__")
        found = vars(found).get(part) if can_look else None
    if type(found) is not cls:
        raise Invalid(
            f"the module {cls.__module__} has no {cls.__name__} named {brief(name)}.",
            f'If it was renamed, add a Migration with each({cls.__name__!r}, remap("{GLOBAL}", ...)).',
            Code.UNKNOWN_MEMBER,
            name=name,
        )
    return found
