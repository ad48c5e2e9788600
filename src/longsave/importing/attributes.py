"""Telling which of an old object's attributes are today's fields. An ordinary save says so, and an old file cannot."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from longsave.data.plain import EXTRA, UNSET, is_mark, unescape
from longsave.types.annotations import own_annotations
from longsave.types.records.access import class_attribute, is_hidden_by_descriptor
from longsave.types.records.bytecode import assignments_in
from longsave.types.records.fields import cached_names, is_declared
from longsave.types.records.origin import is_standard
from longsave.types.records.pickled import PickledRecord
from longsave.types.records.record import Field, Record


def mark_attributes(node: dict[str, Any], record: Record, fields: Mapping[str, Field], *, keeps_strays: bool) -> None:
    """Drop what is transient, and list what is unset and what is no field.

    A stray attribute is one that the class's code never names. With `keeps_strays` it is kept, unless it may be the
    old name of a field that is missing. What is left unlisted, the loader refuses with the migration to add.
    """
    cls = record.cls
    unknown = [key for key in node if key not in fields and not is_mark(key)]
    for key in [key for key in unknown if unescape(key) in record.fields.transient]:
        del node[key]
        unknown.remove(key)
    missing = [field for key, field in fields.items() if key not in node and not field.optional]
    takes_strays = keeps_strays and not missing and record.migrate is None
    unset = [field for field in missing if _may_be_unset(record, field)]
    # Where a wrong guess would lose a value, the class must set that name. It may read it of another object.
    in_use = _assigned_in(cls) if len(unset) < len(missing) or record.migrate else _names_in(cls) | _assigned_in(cls)
    extra = [key for key in unknown if takes_strays or unescape(key) in in_use]
    extra = [key for key in extra if not is_hidden_by_descriptor(cls, unescape(key))]
    unset = unset if len(extra) == len(unknown) else []
    for mark, keys in ((EXTRA, extra), (UNSET, [field.key for field in unset])):
        if keys:
            node[mark] = list(dict.fromkeys([*node.get(mark, ()), *keys]))


def is_named_by(cls: type, name: str) -> bool:
    return name in _names_in(cls) or name in _assigned_in(cls)


def _may_be_unset(record: Record, field: Field) -> bool:
    """Whether the old object may have lacked it, as opposed to its being new."""
    if is_declared(record.cls):
        declared = getattr(record.cls, "__dataclass_fields__", {}).get(field.name)
        if declared is not None and not declared.init and field.default is None and not field.is_computed:
            return True
    elif field.name not in _always_set_in(record.cls):
        return True
    if not (isinstance(record, PickledRecord) and record.hooks.gets_state) or field.default is not None:
        return False
    # A `__getstate__` either names what it leaves out of all the attributes, or names only those that it keeps.
    names = _names_in(record.cls, "__getstate__")
    return (field.name in names) == bool({"__dict__", "vars", "super"} & names)


@lru_cache(maxsize=1024)
def _always_set_in(cls: type) -> frozenset[str]:
    plain = [base for base in cls.__mro__ if not is_declared(base)]
    names = [name for base in plain for name in assignments_in(vars(base).get("__init__"), cls).always]
    return frozenset([*names, *(name for base in cls.__mro__ if is_declared(base) for name in own_annotations(base))])


@lru_cache(maxsize=1024)
def _assigned_in(cls: type) -> frozenset[str]:
    """The attributes that the class's methods set on `self`, and those that it has a default for."""
    names = cached_names(cls)
    for base in cls.__mro__:
        for name, item in () if is_standard(base) else vars(base).items():
            if not hasattr(type(item), "__get__"):
                names.add(name)
            for function in (item.fget, item.fset) if isinstance(item, property) else (item,):
                if isinstance(function, FunctionType):
                    names.update(assignments_in(function, cls).names)
    names.update(_names_in(cls, "__getstate__"))
    return frozenset(name for name in names if not isinstance(class_attribute(cls, name), property))


@lru_cache(maxsize=1024)
def _names_in(cls: type, only: str | None = None) -> frozenset[str]:
    """The attributes that the class's methods use. Those that `__migrate__` names are old ones."""
    names: set[str] = set()
    for base in cls.__mro__:
        for name, item in () if is_standard(base) else vars(base).items():
            if name == only or (only is None and name != "__migrate__"):
                names.update(each for code in _code_of(item) for each in _names_in_code(code, name))
    return frozenset(names)


def _code_of(item: Any) -> Iterator[CodeType]:
    functions = (item.fget, item.fset) if isinstance(item, property) else (item,)
    for function in functions:
        function = function.__func__ if isinstance(function, staticmethod | classmethod) else function
        if callable(function) and isinstance(code := getattr(function, "__code__", None), CodeType):
            yield code


def _names_in_code(code: CodeType, method: str) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in_code(constant, method)
        elif method == "__getstate__":
            held = constant if isinstance(constant, tuple | frozenset) else (constant,)
            yield from (each for each in held if isinstance(each, str))
