"""Hypothesis strategies that make up a type, with its classes, and then values of it."""

import collections
import dataclasses
import enum
import itertools
import operator
import random
import typing
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal
from uuid import UUID
from zoneinfo import ZoneInfo

import attrs
import msgspec
from hypothesis import strategies as st


@dataclasses.dataclass
class Typed:
    """`make(draw)` gives one value of `annotation`."""

    annotation: Any
    make: typing.Callable = dataclasses.field(repr=False)


class Mood(enum.Enum):
    CALM = 1
    ANGRY = 2


class Skill(enum.Flag):
    FLY = 1
    SWIM = 2


TEXT = st.sampled_from(["", "1", "CALM", "Infinity", "$type", "$value", "$$", "\ud800"]) | st.text(max_size=4)
ZONES = st.sampled_from([None, UTC, ZoneInfo("Europe/Oslo")])
SCALARS = {
    type(None): st.none(),
    bool: st.booleans(),
    int: st.integers(-3, 3) | st.integers(),
    float: st.floats(allow_nan=False) | st.integers(-3, 3),
    complex: st.complex_numbers(allow_nan=False),
    str: TEXT,
    bytes: st.binary(max_size=4),
    Decimal: st.decimals(allow_nan=False),
    Fraction: st.fractions(),
    datetime: st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1), timezones=ZONES),
    date: st.dates(),
    time: st.times(),
    timedelta: st.timedeltas(),
    UUID: st.uuids(),
    PurePosixPath: TEXT.map(PurePosixPath),
    Mood: st.sampled_from(Mood),
    Skill: st.integers(0, 3).map(Skill),
    Literal["a", 1]: st.sampled_from(["a", 1]),
}
FIELDS = ("hp", "max_hp", "_kind")


class Universe:
    """The classes that one example made up, and the mutable values that it may use again."""

    def __init__(self, draw):
        self.classes = [Mood, Skill]
        # Hypothesis favours small and repeated choices, which seldom add up to a shared value or a cycle.
        self._dice = random.Random(draw(st.integers(0, 2**128)))
        self._names, self._made, self._declared = itertools.count(), [], []

    def type(self, depth, hashable=False):
        forms = [self._scalar]
        if depth:
            forms += [self._tuple, self._union, self._sequence, self._record, self._any, self._wrapped]
            forms += [] if hashable else [self._mapping, self._record, self._sequence, self._opaque, self._again]
        typed = self._dice.choice(forms)(depth - 1, hashable)
        self._declared.append(typed)
        return typed

    def earlier_values(self):
        return Typed(Any, lambda draw: self._dice.choice([None, *self._made]))

    def _again(self, depth, hashable):
        return self._dice.choice(self._declared) if self._declared else self._scalar(depth, hashable)

    def _scalar(self, depth, hashable):
        annotation = self._dice.choice(list(SCALARS))
        return Typed(annotation, lambda draw: draw(SCALARS[annotation]))

    def _opaque(self, depth, hashable):
        cls = self._dice.choice([bytearray, bytearray, random.Random])
        return self._shared(cls, lambda draw: cls(self._dice.randint(0, 3)))

    def _wrapped(self, depth, hashable):
        inner = self.type(depth, hashable)
        wrap = self._dice.choice([lambda t: Annotated[t, "note"], lambda t: typing.NewType("New", t)])
        return Typed(wrap(inner.annotation), inner.make)

    def _any(self, depth, hashable):
        inner = self.type(depth, hashable)
        if hashable:
            return Typed(Any, inner.make)
        return Typed(
            Any,
            lambda draw: self._dice.choice(self._made) if self._made and self._dice.randint(0, 3) else inner.make(draw),
        )

    def _union(self, depth, hashable):
        members = [self.type(depth, hashable) for _ in range(self._dice.randint(2, 3))]
        union = reduce(operator.or_, (Annotated[member.annotation, ""] for member in members))
        return Typed(union, lambda draw: self._dice.choice(members).make(draw))

    def _tuple(self, depth, hashable):
        items = [self.type(depth, hashable) for _ in range(self._dice.randint(0, 3))]
        return Typed(tuple[*(item.annotation for item in items)], lambda draw: tuple(i.make(draw) for i in items))

    def _sequence(self, depth, hashable):
        cls = self._dice.choice([tuple, frozenset, *([] if hashable else [list, list, set, collections.deque])])
        item = self.type(depth, hashable or cls in (set, frozenset))

        def make(draw):
            items = [item.make(draw) for _ in range(self._dice.randint(0, 3))]
            return cls(items, self._dice.choice([None, 5])) if cls is collections.deque else cls(items)

        annotation = tuple[item.annotation, ...] if cls is tuple else cls[item.annotation]
        return Typed(annotation, make) if cls in (tuple, frozenset) else self._shared(annotation, make)

    def _mapping(self, depth, hashable):
        cls = self._dice.choice([dict, dict, collections.OrderedDict, collections.defaultdict])
        key, value = self.type(min(depth, 1), hashable=True), self.type(depth)

        def make(draw):
            factory = [self._dice.choice([None, int, list])] if cls is collections.defaultdict else []
            return cls(*factory, [(key.make(draw), value.make(draw)) for _ in range(self._dice.randint(0, 3))])

        return self._shared(cls[key.annotation, value.annotation], make)

    def _record(self, depth, hashable):
        style = self._dice.choice(FROZEN_STYLES if hashable else STYLES)
        fields = {name: self.type(depth, hashable) for name in FIELDS[: self._dice.randint(0, 3)]}
        if style in (_named_tuple, _attrs):
            fields.pop("_kind", None)
        cls = style(f"Record{next(self._names)}", {name: field.annotation for name, field in fields.items()})
        classes = [cls]
        if style in (_plain, _dataclass, _frozen_dataclass):
            classes.append(type(f"Child{next(self._names)}", (cls,), {}))
        self.classes += [] if style is _typed_dict else classes

        def make(draw):
            record = self._dice.choice(classes)(**{name: field.make(draw) for name, field in fields.items()})
            if style in (_plain, _dataclass):
                if fields and not self._dice.randint(0, 3):
                    del record.hp
                if self._dice.randint(0, 1):  # A link to itself, or from something that it may hold.
                    self._dice.choice([record, *(made for made in self._made if type(made) in classes)]).link = record
            return record

        return Typed(cls, make) if hashable or style is _named_tuple else self._shared(cls, make)

    def _shared(self, annotation, make):
        made = []

        def make_or_reuse(draw):
            if made and self._dice.randint(0, 1):
                return self._dice.choice(made)
            made.append(make(draw))
            self._made.append(made[-1])
            return made[-1]

        return Typed(annotation, make_or_reuse)


def _dataclass(name, fields):
    return dataclasses.make_dataclass(name, fields.items(), repr=False)


def _frozen_dataclass(name, fields):
    return dataclasses.make_dataclass(name, fields.items(), frozen=True, slots=True)


def _attrs(name, fields):
    return attrs.make_class(name, {field: attrs.field(type=hint) for field, hint in fields.items()}, frozen=True)


def _named_tuple(name, fields):
    return typing.NamedTuple(name, list(fields.items()))


def _typed_dict(name, fields):
    return typing.TypedDict(name, fields)


def _struct(name, fields):
    return msgspec.defstruct(name, list(fields.items()), frozen=True)


def _plain(name, fields):
    return type(name, (), {"__annotations__": fields, "__init__": lambda self, **given: vars(self).update(given)})


FROZEN_STYLES = [_frozen_dataclass, _attrs, _named_tuple, _struct]
STYLES = [_dataclass, _plain, _typed_dict, *FROZEN_STYLES]


@st.composite
def typed_values(draw, depth=3):
    """A tuple of lists, its annotation, and the classes to list."""
    universe = Universe(draw)
    types = [universe.type(depth), universe.type(depth - 1), universe.earlier_values()]
    value = tuple([typed.make(draw) for _ in range(2)] for typed in types)
    return value, tuple[*(list[typed.annotation] for typed in types)], universe.classes


@st.composite
def annotations(draw, depth=2):
    universe = Universe(draw)
    return universe.type(depth).annotation, universe.classes
