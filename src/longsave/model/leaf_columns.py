"""The column for scalars, which the writer gathers as they are and turns into data at the end."""

from __future__ import annotations

import math
from enum import Enum
from types import NoneType
from typing import Any

from longsave.data.columns import Column, Mixed, Named, Scalars, Tag
from longsave.model.contracts import enforce
from longsave.model.enums import EnumKind
from longsave.model.kinds import Kind, Leaf
from longsave.model.place import Place
from longsave.model.scalars import Float

_NO_OTHER_MEMBERS = vars(Enum)["_missing_"].__func__


def fit_one_column(place: Place, classes: set[type]) -> bool:
    """Besides one class of scalars, `int | None` and the like do: parting them would double their cost."""
    if classes <= place.verbatim:
        return True
    if len(classes) == 1:
        return isinstance(place.route(*classes).kind, Leaf)
    if len(classes) > 2 or NoneType not in classes or NoneType not in place.verbatim:
        return False
    route = place.route(*classes - {NoneType})
    return _is_stored_by_own_name(route.kind) and route.tag is Tag.HIDDEN and not route.contracts


def leaf_column(place: Place, classes: set[type], values: list[Any]) -> Column:
    if classes <= place.verbatim:
        return Scalars(values, classes.pop() if len(classes) == 1 else None)
    if len(classes) > 1:
        return Scalars([None if member is None else member._name_ for member in values])
    route = place.route(*classes)
    kind = route.kind
    assert isinstance(kind, Leaf)
    if route.coerce is not None:
        values = list(map(route.coerce, values))
    if route.contracts:
        enforce(route.contracts, values)
    if type(kind) is Float:
        return Scalars(values, float) if math.isfinite(sum(values)) else _with_infinities(kind, place, values)
    data = [member._name_ for member in values] if _is_stored_by_own_name(kind) else kind.dump(values)
    return named(kind, route.tag, Scalars(data, kind.stores))


def named(kind: Kind, tag: Tag, column: Column) -> Column:
    """A hidden name is stored only where it tells a reader that has no schema what to make."""
    if tag is Tag.HIDDEN and (kind.native is not None or not kind.built_in or not kind.writes):
        return column
    return Named(kind.name, tag, column)


def _is_stored_by_own_name(kind: Any) -> bool:
    """An enum whose every instance is a member, with nothing to look up but its `_name_`."""
    if type(kind) is not EnumKind:
        return False
    cls: Any = kind.cls
    return getattr(cls._missing_, "__func__", None) is _NO_OTHER_MEMBERS and kind.members == cls.__members__


def _with_infinities(kind: Float, place: Place, values: list[float]) -> Column:
    finite = Scalars(list(filter(math.isfinite, values)), float)
    spelled = kind.spelled([value for value in values if not math.isfinite(value)])
    if not spelled:  # Only their sum overflowed.
        return finite
    others = Named(kind.name, place.infinity_tag, Scalars(spelled, str))
    return Mixed([int(not math.isfinite(value)) for value in values], [finite, others]) if finite.values else others
