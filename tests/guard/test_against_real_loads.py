"""The guard reasons about shapes without classes. Here its verdicts are held against what really loads."""

import enum
import random
import re
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePath
from typing import Annotated, Any, Generic, Literal, TypeVar
from uuid import UUID

import pytest
from annotated_types import Ge, Gt, Le, Lt, MaxLen, MinLen, MultipleOf
from typing_extensions import TypeAliasType

from longsave import MemoryStore, Migration, SaveError, SaveManager, Schema, guard, parse, to_data

T = TypeVar("T")


class Suit(enum.Enum):
    CUPS = 1
    WANDS = 2


class Rank(enum.Enum):
    KING = 1


@dataclass
class Box(Generic[T]):
    content: T


@dataclass
class Card:
    suit: Suit


Tree = TypeAliasType("Tree", "list[Tree] | int")
Forest = TypeAliasType("Forest", "list[Forest] | int | None")

# Each type, with values that reach its edges.
TYPES = [
    (int, [-1000, -1, 0, 1, 2, 7, 1000]),
    (int | None, [-1, 1000, None]),
    (bool, [True, False]),
    (float, [-1.5, 0.5, 1000.5, -3]),
    (str, ["", "a", "not a name"]),
    (bytes, [b"", b"\xff\x00"]),
    (Decimal, [Decimal("1.50"), Decimal(2)]),
    (Decimal | int, [Decimal("1.50"), Decimal(2), -1, 1000]),
    (Decimal | str, [Decimal("1.50"), "", "not a name"]),
    (Decimal | Fraction, [Decimal(2), Fraction(2), Fraction(1, 3)]),
    (Decimal | UUID, [Decimal("1.5"), UUID(int=1 << 127 | 0xABC)]),
    (date, [date(2020, 1, 2)]),
    (date | datetime, [date(2020, 1, 2), datetime(2020, 1, 2, 3)]),
    (Suit, [*Suit]),
    (Suit | Rank, [*Suit, *Rank]),
    (Suit | str, [*Suit, "", "not a name"]),
    (Literal[Suit.CUPS], [Suit.CUPS]),
    (Literal["a", "b"], ["a", "b"]),
    (Literal[0, 1, 2], [0, 1, 2]),
    (Annotated[int, Ge(0)], [0, 1, 1000]),
    (Annotated[int, Gt(-1), Lt(3)], [0, 1, 2]),
    (Annotated[int, Ge(1), Le(7)], [1, 7]),
    (Annotated[int, MultipleOf(2)], [-2, 0, 1000]),
    (Annotated[float, Gt(0)], [0.25, 1, 1000.5]),
    (Annotated[str, MinLen(1), MaxLen(3)], ["z", "zzz"]),
    (list[int], [[], [1, 1, -1]]),
    (Annotated[list[int], MaxLen(2)], [[], [1, -1]]),
    (list[Any], [[], [1, "a", Decimal(1)]]),
    (list[int] | set[int], [[], [1, 1, -1], {1}]),
    (set[int], [set(), {1}]),
    (tuple[int, ...], [(), (1, 2, 3)]),
    (tuple[int, int], [(1, 2)]),
    (dict[str, int], [{}, {"a": 1}]),
    (dict[int, int], [{}, {1: 1}]),
    (dict[Suit, int], [{}, {Suit.CUPS: 1}]),
    (dict[tuple[int, int], int], [{}, {(1, 2): 1}]),
    (dict[Any, Any], [{}, {"a": "b"}, {1: Decimal(1)}]),
    (Card, [Card(Suit.WANDS)]),
    (Card | Box[int], [Card(Suit.WANDS), Box(1)]),
    (Box[int], [Box(1)]),
    (Box[int | str], [Box(1), Box("a")]),
    (Tree, [-1, 1000, [], [[[1]], 1, 2]]),
    (Forest, [-1, None, [[[None]], 1, 2]]),
    (Any, [None, 1, "a", Decimal(1), (1, 2), b""]),
]


def manager_of(annotation, value, *, step=False, **options):
    saves = SaveManager(MemoryStore())
    schema = Schema(annotation, version=1 + step, migrations=[Migration(1)] * step, **options)
    saves.track("state", schema, default=lambda: value)
    return saves


def really_loads(values, old, new):
    try:
        return all(repr(parse(to_data(value, old), new)) == repr(value) for value in values)
    except SaveError:
        return False


@pytest.mark.slow_unless(old=[int, Suit | str, dict[str, int], Card, Tree, Any])
@pytest.mark.parametrize(("old", "values"), TYPES, ids=[str(each).replace("typing.", "") for each, _ in TYPES])
def test_a_change_of_type_passes_exactly_if_every_old_value_loads_as_it_was(old, values, tmp_path):
    guard.freeze(manager_of(list[old], []), "old", tmp_path)
    wrong = []
    for new, _ in TYPES:
        is_harmless = really_loads(values, old, new)
        for step in (False, True):
            report = guard.check(manager_of(list[new], [], step=step), tmp_path)
            if report.ok != is_harmless:
                wrong.append(f"{new} (step={step}):\n{report}")
    assert not wrong, "\n".join(wrong)


def everything_built_in():
    numpy, pygame = pytest.importorskip("numpy"), pytest.importorskip("pygame")

    class Barge(pygame.sprite.Sprite):
        hull: int

    standard = [complex, bytearray, Fraction, UUID, time, timedelta, Path, PurePath, re.Pattern, random.Random]
    containers = [deque[int], frozenset[Suit], Counter[str], OrderedDict[date, Card], defaultdict[str, list[int]]]
    libraries = [numpy.ndarray, numpy.float32, numpy.uint8, numpy.random.Generator, pygame.Vector2, pygame.Rect, Barge]
    return tuple[*standard, *containers, *libraries, list[int] | list[str], *(each for each, _ in TYPES)]


@pytest.mark.parametrize("naming", [None, "pascal"])
def test_the_examples_of_every_kind_load(naming, tmp_path):
    annotation = list[everything_built_in()]
    guard.freeze(manager_of(annotation, [], naming=naming), "old", tmp_path)
    seen = []
    saves = SaveManager(MemoryStore())
    saves.track("state", Schema(annotation, version=2, migrations=[Migration(1, seen.append)], naming=naming))

    report = guard.check(saves, tmp_path)

    assert report.ok and not report.unchecked, str(report)
    assert sum(len(parse(example, Schema(annotation, naming=naming))) for example in seen) >= 3
