"""Annotations as values, such as the `list[int]` under which an entity keeps a component."""

from __future__ import annotations

import operator
import typing
from functools import reduce
from types import GenericAlias, UnionType
from typing import Any

from longsave.errors import Code
from longsave.types.adapters.catalog import Known, converted
from longsave.types.base import Invalid, brief

_MOST_PARTS = 1000  # Hashing an alias goes through a shared part each time that it occurs.
_TYPING_ALIAS = type(typing.SupportsAbs[int])


def _checked(parts: tuple[Any, ...]) -> tuple[Any, ...]:
    """Above all no text, which typing would compile."""
    found = list(parts)
    for part in found:
        if type(part) in (GenericAlias, UnionType, _TYPING_ALIAS):
            found += part.__args__
        elif not (isinstance(part, type) or part is None or part is Ellipsis):
            raise Invalid(f"a saved annotation is made of classes, not of {brief(part)}.", code=Code.UNSAVABLE)
        if len(found) > _MOST_PARTS:
            raise Invalid(f"an annotation has more than {_MOST_PARTS} parts.")
    return parts


def _origin_and_arguments(alias: Any) -> tuple[Any, ...]:
    if getattr(alias, "__unpacked__", False):
        raise Invalid(f"{alias} cannot be saved.", code=Code.UNSAVABLE)
    return _checked((alias.__origin__, *alias.__args__))


def _generic_class(parts: tuple[Any, ...]) -> tuple[Any, ...]:
    if typing.Generic not in getattr(parts[0], "__mro__", ()):
        hint = "In place of typing's List[int] and the like, use list[int]."
        raise Invalid(f"{brief(parts[0])} is not a generic class of the game's.", hint, Code.UNSAVABLE)
    return parts


KNOWN: dict[str, Known] = {
    "types.GenericAlias": converted(
        tuple[Any, ...], _origin_and_arguments, lambda cls, parts: cls(_checked(parts)[0], parts[1:])
    ),
    "types.UnionType": converted(
        tuple[Any, ...], lambda union: _checked(union.__args__), lambda _, parts: reduce(operator.or_, _checked(parts))
    ),
    "typing.GenericAlias": converted(
        tuple[Any, ...],
        lambda alias: _generic_class(_origin_and_arguments(alias)),
        lambda _, parts: _generic_class(_checked(parts))[0][parts[1:]],
        find=lambda _: _TYPING_ALIAS,
    ),
}
