"""Getting at a record's attributes without running the game's code: no constructor, property or __setattr__."""

from __future__ import annotations

import keyword
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import repeat, starmap
from operator import countOf, itemgetter, setitem
from sys import getrefcount
from types import MemberDescriptorType
from typing import Any

from longsave.data.columns import Picked, consume
from longsave.data.plain import DEFAULTED
from longsave.types.base import Invalid
from longsave.types.context import current

STAND_IN = "__longsave_stand_in__"
"""Set on a helper subclass of ours, which is no class of the game's."""

ONE_HOLDER = max(map(getrefcount, [[]])) + 1
"""What getrefcount gives for an item of one list of ours, if one thing of the game's holds it too."""

_WORTH_A_LOOP = 16


def _dict_of(value: Any) -> dict[str, Any]:
    attributes: dict[str, Any] = object.__getattribute__(value, "__dict__")
    return attributes


def table_of(states: list[dict[str, Any]]) -> dict[str, list[Any]] | None:
    """A column for each attribute. None unless all have the same ones."""
    # Each has all of the first one's attributes, or a lookup fails, so an equal total means no others.
    if sum(map(len, states)) != len(states[0]) * len(states):
        return None
    try:
        return {name: list(map(itemgetter(name), states)) for name in states[0]}
    except KeyError:
        return None


def class_attribute(cls: type, name: str, default: Any = None) -> Any:
    """What the class itself has under `name`, without triggering descriptors."""
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), default)


def is_hidden_by_descriptor(cls: type, name: str) -> bool:
    """Whether it is a property or the like, which would never look at an instance's attribute of the same name."""
    held = class_attribute(cls, name)
    getter = held.fget if isinstance(held, property) else getattr(type(held), "__get__", None)
    code = getattr(getter, "__code__", None)
    return hasattr(type(held), "__set__") and code is not None and not {"__dict__", "vars"} & set(code.co_names)


def slots_of(cls: type) -> dict[str, Any]:
    declaring = [base for base in reversed(cls.__mro__) if "__slots__" in vars(base)]
    found = {name: item for base in declaring for name, item in vars(base).items()}
    return {n: item for n, item in found.items() if type(item) is MemberDescriptorType and not n.startswith("__")}


class Access:
    """For a class that keeps its attributes in `__dict__`, in slots, or in both."""

    own_fields: Mapping[str, Any] = {}
    """Optional fields, with their types, that `state` makes up and `assign` takes back."""
    ignored: frozenset[str] = frozenset({"__orig_class__"})
    optional_state: frozenset[str] = frozenset()
    """Attributes that are saved if they can be, and that format 1 left out."""
    keeps_order = False
    link: Callable[[Any], None] | None = None
    """Called on each loaded instance once the whole graph has its fields."""
    finish: Callable[[Any], None] | None = None
    """Called on each loaded instance once the containers in its own fields are whole."""

    def __init__(self, cls: type) -> None:
        self.cls = cls
        # The nearest `__new__` in C. One that is written in Python is a staticmethod.
        makers = (vars(base).get("__new__") for base in cls.__mro__)
        self._new: Any = next(new for new in makers if new is not None and type(new) is not staticmethod)
        self._is_plain = type(self).state is Access.state and type(self).with_own_fields is Access.with_own_fields
        self._slots = slots_of(cls)
        self.has_dict = bool(cls.__dictoffset__)
        self.dict_is_state = self._is_plain and self.has_dict and not self._slots

    def can_hold(self, name: str) -> bool:
        return self.has_dict or name in self._slots

    def state(self, value: Any) -> dict[str, Any]:
        state = {}
        for name, slot in self._slots.items():
            with suppress(AttributeError):
                state[name] = slot.__get__(value)
        return self.with_own_fields(value, {**state, **_dict_of(value)} if self.has_dict else state)

    def with_own_fields(self, value: Any, attributes: dict[str, Any]) -> dict[str, Any]:
        return attributes

    def table(self, values: list[Any]) -> dict[str, list[Any]] | None:
        """A column for each attribute. None unless all the values have the same attributes."""
        if self._is_plain and not self.has_dict:
            with suppress(AttributeError):
                return {name: list(map(slot.__get__, values)) for name, slot in self._slots.items()}
        states = [value.__dict__ for value in values] if self.dict_is_state else list(map(self.state, values))
        if self.has_dict and current().counts_references:
            dicts = states if self.dict_is_state else list(map(_dict_of, values))
            if countOf(map(getrefcount, dicts), ONE_HOLDER) < len(dicts):
                current().stop_counting_references()
        return None if self.keeps_order and len(set(map(tuple, states))) > 1 else table_of(states)

    def allocate(self, count: int) -> list[Any]:
        try:
            return list(starmap(self._new, repeat((self.cls,), count)))
        except TypeError as error:
            raise Invalid(f"a {self.cls.__name__} cannot be made ({error}). Name a subclass.") from None

    def prepared(self, instance: Any) -> Any:
        """An instance that the game's `__new__` made, with whatever else `allocate` would have given it."""
        return instance

    def introduce(self, names: Iterable[str]) -> None:
        """Show CPython the attributes on one instance, before many are made at once.

        It leaves room in each new instance only for those that the class has had so far. Any more would give
        every one a dict of its own, which takes twice the memory and slows the game.
        """
        if self.dict_is_state and self._new is object.__new__ and not hasattr(self.cls, "__del__"):
            (sample,) = self.allocate(1)
            vars(sample).update((name, None) for name in names)

    def assign(self, instances: list[Any], names: tuple[str, ...], columns: Sequence[list[Any]]) -> None:
        for name, column in zip(names, columns, strict=True):
            if name in self._slots:
                consume(map(self._slots[name].__set__, instances, column))
            elif (
                self._new is not object.__new__
                or isinstance(self, StructAccess)
                or hasattr(type(class_attribute(self.cls, name)), "__set__")
            ):
                consume(map(dict.__setitem__, map(_dict_of, instances), repeat(name), column))
            else:
                consume(map(object.__setattr__, instances, repeat(name), column))

    def assigner(self, fields: tuple[str, ...]) -> Callable[[list[Any], Sequence[list[Any]]], None]:
        """A faster `assign`, for names that come from the class and never from a save."""
        simple = (
            type(self).assign is Access.assign
            and class_attribute(self.cls, "__setattr__") is object.__setattr__
            and all(name.isascii() and name.isidentifier() and not keyword.iskeyword(name) for name in fields)
        )

        def assign(instances: list[Any], columns: Sequence[list[Any]]) -> None:
            if simple and fields and len(instances) >= _WORTH_A_LOOP:
                picked = [column if isinstance(column, Picked) else Picked(column) for column in columns]
                rows = next(([each.keys] for each in picked if each.attribute), [])
                loop = _assigning_loop(fields, tuple((each.attribute, each.table is not None) for each in picked))
                keys = [each.keys for each in picked if not each.attribute]
                loop(instances, rows + keys, *(each.table for each in picked))
            else:
                self.assign(instances, fields, columns)

        return assign


@lru_cache(maxsize=1024)
def _assigning_loop(fields: tuple[str, ...], lookups: tuple[tuple[str, bool], ...]) -> Any:
    # Attribute names that are spelled out let the interpreter specialise the stores: four times as fast.
    targets = ["row"] if any(attribute for attribute, _ in lookups) else []  # A block has one list of rows.
    stores: list[str] = []
    for number, (field, (attribute, has_table)) in enumerate(zip(fields, lookups, strict=True)):
        if attribute or has_table or stores:  # Attributes keep their order, so none may pass one that waits.
            key = f"row.{attribute}" if attribute else f"key{number}"
            stores.append(f"shell.{field} = table{number}[{key}]" if has_table else f"shell.{field} = {key}")
        if not attribute:
            targets.append(f"key{number}" if stores else f"shell.{field}")
    tables = ", ".join(f"table{number}" for number in range(len(fields)))
    loop = f"for shell, {', '.join(targets)} in zip(shells, *columns): {'; '.join(stores) or 'pass'}"
    namespace: dict[str, Any] = {}
    exec(f"def assign(shells, columns, {tables}):\n  {loop}", namespace)
    return namespace["assign"]


class TupleAccess(Access):
    def state(self, value: Any) -> dict[str, Any]:
        if self.has_dict and vars(value):
            current().require_format_2()
            return {**dict(zip(value._fields, value, strict=True)), **vars(value)}
        return dict(zip(value._fields, value, strict=True))


class DictAccess(Access):
    """For a TypedDict."""

    ignored = frozenset()
    keeps_order = True

    def state(self, value: Any) -> dict[str, Any]:
        return value  # type: ignore[no-any-return]

    def can_hold(self, name: str) -> bool:
        return True

    def allocate(self, count: int) -> list[Any]:
        return [{} for _ in range(count)]

    def assign(self, instances: list[Any], names: tuple[str, ...], columns: Sequence[list[Any]]) -> None:
        for name, column in zip(names, columns, strict=True):
            consume(map(setitem, instances, repeat(name), column))


class StructAccess(Access):
    """A msgspec Struct can only be made by calling its class, which would run `__post_init__`."""

    def __init__(self, cls: Any) -> None:
        super().__init__(cls)
        self._fields = cls.__struct_fields__
        self._maker = cls
        if hasattr(cls, "__post_init__"):
            self._maker = type(cls)(cls.__name__, (cls,), {"__post_init__": lambda _: None, STAND_IN: True})

    def allocate(self, count: int) -> list[Any]:
        # A list as the placeholder keeps the collector tracking the instance.
        instances = [self._maker(**dict.fromkeys(self._fields, [])) for _ in range(count)]  # noqa: RUF024
        for name in self._fields:
            consume(map(self._slots[name].__delete__, instances))
        if self._maker is not self.cls:
            consume(map(vars(object)["__class__"].__set__, instances, repeat(self.cls)))
        return instances


class PydanticAccess(Access):
    """A model also has private attributes, extra ones, and a memory of which fields were given."""

    own_fields = {DEFAULTED: list[str]}  # noqa: RUF012

    def __init__(self, cls: Any) -> None:
        super().__init__(cls)
        self._fields, self._private = cls.model_fields, getattr(cls, "__private_attributes__", {})
        self._allows_extra = cls.model_config.get("extra") == "allow"

    def state(self, value: Any) -> dict[str, Any]:
        state = {**vars(value), **(value.__pydantic_extra__ or {}), **(value.__pydantic_private__ or {})}
        defaulted = [name for name in self._fields if name not in value.__pydantic_fields_set__]
        return {**state, DEFAULTED: defaulted} if defaulted else state

    def allocate(self, count: int) -> list[Any]:
        return list(map(self.prepared, super().allocate(count)))

    def prepared(self, instance: Any) -> Any:
        object.__setattr__(instance, "__pydantic_fields_set__", set(self._fields))
        object.__setattr__(instance, "__pydantic_extra__", {} if self._allows_extra else None)
        object.__setattr__(instance, "__pydantic_private__", {} if self._private else None)
        return instance

    def assign(self, instances: list[Any], names: tuple[str, ...], columns: Sequence[list[Any]]) -> None:
        for name, column in zip(names, columns, strict=True):
            for instance, value in zip(instances, column, strict=True):
                if name == DEFAULTED:
                    vars(instance)[DEFAULTED] = value  # In a cycle, this list may still be empty.
                elif name in self._private:
                    instance.__pydantic_private__[name] = value
                elif self._allows_extra and name not in self._fields:
                    instance.__pydantic_extra__[name] = value
                    instance.__pydantic_fields_set__.add(name)
                else:
                    vars(instance)[name] = value

    def link(self, value: Any) -> None:
        value.__pydantic_fields_set__.difference_update(vars(value).pop(DEFAULTED, ()))


def is_subclass(cls: type, module: str, name: str) -> bool:
    """`issubclass` for a library that we must not import."""
    base = getattr(sys.modules.get(module), name, None)
    return base is not None and issubclass(cls, base)
