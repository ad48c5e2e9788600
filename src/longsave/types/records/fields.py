"""Finding a record class's fields, whichever library or style it is written in."""

from __future__ import annotations

import copy
import dataclasses
import struct
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Annotated, Any, get_origin

import msgspec

from longsave.types.adapters import ADAPTERS
from longsave.types.adapters.pandas import is_pandas
from longsave.types.adapters.pygame import is_pygames
from longsave.types.annotations import own_annotations
from longsave.types.records.access import (
    Access,
    DictAccess,
    PydanticAccess,
    StructAccess,
    TupleAccess,
    class_attribute,
    is_subclass,
    slots_of,
)
from longsave.types.records.bytecode import Assignments, assignments_in, is_compiled
from longsave.types.records.origin import HEAP_TYPE, is_standard

_ABSENT = object()
_MUTABLE = (list, dict, set, bytearray, deque, defaultdict, Counter, OrderedDict)
_POINTER = struct.calcsize("P")
_CACHED_HASH = "_attrs_cached_hash"

ALWAYS_UNSAVED = Access.ignored | {_CACHED_HASH}


class Default(msgspec.Struct, frozen=True, eq=False):
    """A constant `value`, or a `factory`, which may take the record that is being loaded."""

    value: Any = None
    factory: Callable[..., Any] | None = None
    takes_record: bool = False
    copied_deeply: bool = False

    @property
    def calls_game(self) -> bool:
        return self.factory is not None and not any(self.factory is cls for cls in (*_MUTABLE, tuple, frozenset))

    def make(self, record: Any) -> Any:
        if self.factory is not None:
            return self.factory(record) if self.takes_record else self.factory()
        if self.copied_deeply:
            return copy.deepcopy(self.value)
        return copy.copy(self.value) if type(self.value) in (list, dict, set, bytearray) else self.value


class Declaration(msgspec.Struct, frozen=True, eq=False):
    """`owner` is the class that the annotation was written in. An `optional` field may simply be absent.

    `__post_init__` sets one that `is_computed`. If it `is_extra` too, it is stored as an attribute that is no field.
    One that `is_conditional` has no annotation, and is not set on every way through `__init__`. `inherited` is a
    class-level container.
    """

    annotation: Any
    owner: type
    default: Default | None = None
    optional: bool = False
    is_extra: bool = False
    is_conditional: bool = False
    is_computed: bool = False
    inherited: Any = None


def is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def is_typed_dict(cls: type) -> bool:
    return issubclass(cls, dict) and hasattr(cls, "__required_keys__")


def is_declared(cls: type) -> bool:
    """Whether a library declares this very class's fields, as opposed to its being a plain class."""
    return (
        "__dataclass_fields__" in vars(cls)
        or "__attrs_attrs__" in vars(cls)
        or is_named_tuple(cls)
        or is_typed_dict(cls)
        or issubclass(cls, msgspec.Struct)
        or is_subclass(cls, "pydantic.main", "BaseModel")
    )


def access_to(cls: type) -> Access | None:
    """None if the class is no record: some of its state is in C, or is the standard library's business."""
    if is_named_tuple(cls):
        return TupleAccess(cls)
    if is_typed_dict(cls):
        return DictAccess(dict)
    if issubclass(cls, msgspec.Struct):
        return StructAccess(cls)
    if is_subclass(cls, "pydantic.main", "BaseModel"):
        return PydanticAccess(cls)
    if (adapted := next(filter(None, (adapter.access(cls) for adapter in ADAPTERS)), None)) is not None:
        return adapted
    pointers = len(slots_of(cls)) + (cls.__dictoffset__ > 0) + (cls.__weakrefoffset__ > 0)
    in_python = cls.__basicsize__ == object.__basicsize__ + pointers * _POINTER and not cls.__itemsize__
    if not in_python or not cls.__flags__ & HEAP_TYPE or is_standard(cls):
        return None
    return Access(cls)


def declarations(cls: type, access: Access) -> dict[str, Declaration]:
    """Every candidate, ClassVars and transient ones included: telling those takes the annotation's meaning."""
    if is_subclass(cls, "pydantic.main", "BaseModel"):
        found = dict(_pydantic_fields(cls))
    elif is_typed_dict(cls):
        optional = vars(cls)["__optional_keys__"]
        hints = own_annotations(cls).items()
        return {name: Declaration(hint, _key_owner(cls, name), None, name in optional) for name, hint in hints}
    else:
        found = dict(_class_fields(cls, access))
    later = _assigned_after_init(cls)
    for name in later.names:
        if name in found:  # Its default is only a placeholder.
            found[name] = msgspec.structs.replace(found[name], is_computed=True)
        elif access.can_hold(name) and not hasattr(type(class_attribute(cls, name)), "__set__"):
            is_needed = name in later.always and not hasattr(cls, name)
            found[name] = Declaration(Any, cls, optional=not is_needed, is_extra=True, is_computed=True)
    for name, annotation in access.own_fields.items():
        known = found.get(name, Declaration(annotation, cls))
        default = known.default if name in access.optional_state and is_declared(cls) else None
        found[name] = Declaration(known.annotation, known.owner, default, optional=True)
    return found


def _assigned_after_init(cls: type) -> Assignments:
    found = Assignments()
    for number, method in enumerate(
        vars(base)[name]
        for base in cls.__mro__
        for name in ("__post_init__", "__attrs_post_init__", "model_post_init")
        if name in vars(base) and any(map(is_declared, cls.__mro__))
    ):
        assigned = assignments_in(method, cls)
        found.names |= assigned.names
        found.always |= set() if number else assigned.always  # A base's may never be called.
    return found


def has_hidden_fields(cls: type) -> bool:
    """Whether an `__init__` is machine code, so that the attributes which it sets cannot be known."""
    plain = [base for base in cls.__mro__ if not is_declared(base) and not is_standard(base)]
    return not all(assignments_in(vars(base).get("__init__"), cls).is_known for base in plain)


def _key_owner(cls: type, key: str) -> type:
    """A TypedDict copies its bases' annotations, whose type variables are still those bases'."""
    for base in vars(cls).get("__orig_bases__", ()):
        origin = get_origin(base) or base
        if isinstance(origin, type) and is_typed_dict(origin):
            inherited = own_annotations(origin)
            if key in inherited and repr(inherited[key]) == repr(own_annotations(cls)[key]):
                return _key_owner(origin, key)
    return cls


def unsaved_names(cls: type) -> set[str]:
    """Attributes that are not saved, for a reason other than their annotation."""
    names = {_CACHED_HASH}
    for base in cls.__mro__:
        listed = vars(base).get("__transient__", ())
        names.update([listed] if isinstance(listed, str) else listed)
    hashed = getattr(getattr(cls.__hash__, "__code__", None), "co_names", ())
    if is_compiled(cls.__hash__):
        hashed = [name for name in cached_names(cls) if "hash" in name]
    return names | cached_names(cls).intersection(hashed)  # The hash of text differs in each process.


def cached_names(cls: type) -> set[str]:
    names: set[str] = set()
    for base in cls.__mro__:
        names.update(n for n in vars(base) if type(class_attribute(cls, n)).__name__.endswith("cached_property"))
        if "__attrs_attrs__" in vars(base) and "__slots__" in vars(base):  # attrs gives cached properties slots.
            names.update(
                (slots_of(base).keys() & vars(base).keys()) - {field.name for field in vars(base)["__attrs_attrs__"]}
            )
    return names - {_CACHED_HASH}


def _class_fields(cls: type, access: Access) -> Iterator[tuple[str, Declaration]]:
    hints: dict[str, tuple[Any, type]] = {
        name: (Any, cls) for name in getattr(cls, "_fields", ()) if is_named_tuple(cls)
    }
    always: set[str] = set()
    for base in reversed(cls.__mro__):
        if is_standard(base) or is_pygames(base) or is_pandas(base) or base is msgspec.Struct:
            continue
        for field in vars(base).get("__attrs_attrs__", ()):
            hints.setdefault(field.name, (field.type or Any, base))
        if not is_named_tuple(cls) or "_fields" in vars(base):
            hints.update((name, (hint, base)) for name, hint in own_annotations(base).items())
        if not is_declared(base):
            assigned = assignments_in(vars(base).get("__init__"), cls)
            always |= assigned.always
            hints.update((name, (Any, base)) for name in assigned.names if name not in hints)
    defaults, slots = dict(_declared_defaults(cls)), slots_of(cls)
    if _CACHED_HASH in getattr(getattr(cls.__hash__, "__code__", None), "co_names", ()):
        hints[_CACHED_HASH], defaults[_CACHED_HASH] = (Any, cls), Default(None)
    for name, (hint, owner) in hints.items():
        shared = class_attribute(cls, name, _ABSENT)
        if is_named_tuple(cls) or name in slots or name in access.own_fields:
            yield name, Declaration(hint, owner, defaults.get(name))
        elif access.can_hold(name) and not hasattr(type(shared), "__set__"):  # A property keeps its state elsewhere.
            fallback = None if shared is _ABSENT or hasattr(type(shared), "__get__") else Default(shared)
            is_state = type(shared) in _MUTABLE and name in own_annotations(owner) and not name.isupper()
            default, inherited = defaults.get(name, fallback), shared if is_state else None
            is_conditional = name not in always and name not in own_annotations(owner)
            yield name, Declaration(hint, owner, default, is_conditional=is_conditional, inherited=inherited)


def _declared_defaults(cls: Any) -> Iterator[tuple[str, Default]]:
    for field in getattr(cls, "__dataclass_fields__", {}).values():
        if is_subclass(type(field.default), "pydantic.fields", "FieldInfo"):
            if (default := _pydantic_default(field.default)) is not None:
                yield field.name, default
        elif field.default_factory is not dataclasses.MISSING:
            yield field.name, Default(factory=field.default_factory)
        elif field.default is not dataclasses.MISSING:
            yield field.name, Default(field.default)
    for field in getattr(cls, "__attrs_attrs__", ()):
        if isinstance(field.default, sys.modules["attr"].Factory):
            yield field.name, Default(factory=field.default.factory, takes_record=field.default.takes_self)
        elif field.default is not sys.modules["attr"].NOTHING:
            yield field.name, Default(field.default)
    if is_named_tuple(cls):
        yield from ((name, Default(value)) for name, value in cls._field_defaults.items())
    if issubclass(cls, msgspec.Struct):
        for name, default in zip(reversed(cls.__struct_fields__), reversed(cls.__struct_defaults__), strict=False):
            if type(default).__name__ == "Factory":
                yield name, Default(factory=default.factory)
            elif default is not msgspec.NODEFAULT:
                yield name, Default(default)


def _pydantic_default(field: Any) -> Default | None:
    if getattr(field, "default_factory_takes_validated_data", False):
        return Default(factory=lambda model: field.default_factory(vars(model)), takes_record=True)
    if field.default_factory is not None:
        return Default(factory=field.default_factory)
    if field.default is sys.modules["pydantic_core"].PydanticUndefined:
        return None
    return Default(field.default, copied_deeply=type(field.default).__hash__ is None)


def _pydantic_fields(cls: Any) -> Iterator[tuple[str, Declaration]]:
    for name, field in {**cls.model_fields, **getattr(cls, "__private_attributes__", {})}.items():
        owner = next((base for base in cls.__mro__ if name in own_annotations(base)), cls)
        hint = field.annotation if name in cls.model_fields else own_annotations(owner).get(name, Any)
        metadata = getattr(field, "metadata", None)
        yield name, Declaration(Annotated[hint, *metadata] if metadata else hint, owner, _pydantic_default(field))
