"""Objects of a mod that is gone, and then comes back."""

import enum
import itertools
import random
from collections import defaultdict, deque
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import pytest
from support.roundtrip import FORMATS, loaded, refused, refused_at_load, saved
from support.sameness import assert_same

from longsave import Migration, Schema, SchemaMismatch, Unknown, parse


@dataclass(eq=False)
class Hero:
    name: str
    things: list[Any | Unknown] = field(default_factory=list)
    scores: list[Decimal] = field(default_factory=list)
    dice: random.Random | None = None
    notes: dict[int, set[str]] = field(default_factory=dict)


class School(enum.Enum):
    FIRE = 1


@dataclass(eq=False)
class Rune:
    school: School
    power: float


@dataclass(eq=False)
class Wand:
    owner: Hero
    runes: dict[tuple[int, int], Rune]
    scores: list[Decimal]
    dice: random.Random
    notes: dict[int, set[str]]
    twin: "Wand | None" = None


WITH_MOD, WITHOUT_MOD = Schema(Hero, types=[Wand]), Schema(Hero)


def modded_hero():
    hero = Hero("Rook", scores=[Decimal("1.50")], dice=random.Random(1), notes={1: {"a"}})
    rune = Rune(School.FIRE, float("inf"))
    wands = [Wand(hero, {(1, 2): rune, (0, 0): rune}, hero.scores, hero.dice, hero.notes) for _ in range(2)]
    wands[0].twin, wands[1].twin = wands[1], wands[0]
    wands[0].odd = [Hero("Pet"), b"\xff", 10**5000, "\ud800", 1e-5, deque([1], 2), defaultdict(list), {"$type": 1}]
    hero.things = [*wands, wands[0], School.FIRE, (1,), Rune(School.FIRE, 1)]
    return hero


@pytest.mark.parametrize(
    ("first", "second"), list(itertools.product(FORMATS, repeat=2)), ids=lambda f: type(f).__name__
)
def test_a_missing_mods_objects_survive_and_are_whole_when_it_is_back(first, second):
    hero = modded_hero()
    without = loaded(saved(hero, WITH_MOD, first), WITHOUT_MOD, first)
    wand = without.things[0]
    assert (type(wand), wand.name, wand.data["owner"]) == (Unknown, "Wand", without)
    assert without.things[2] is wand
    assert wand.data["twin"] is without.things[1]
    for each in (hero, without):
        each.scores.append(Decimal(2))
        each.dice.random()
    again = loaded(saved(without, WITHOUT_MOD, second), WITHOUT_MOD, second)
    assert_same(hero, loaded(saved(again, WITHOUT_MOD, first), WITH_MOD, first))


def test_they_survive_a_migration():
    hero = modded_hero()
    later = {"version": 2, "migrations": [Migration(1)]}
    for serializer in FORMATS:
        without = loaded(saved(hero, WITH_MOD, serializer), Schema(Hero, **later), serializer)
        store = saved(without, Schema(Hero, **later), serializer)
        assert_same(hero, loaded(store, Schema(Hero, types=[Wand], **later), serializer))


def test_they_may_be_members_of_sets_and_keys():
    rune = Rune(School.FIRE, 1.0)
    value = ({rune, Rune(School.FIRE, 2.0)}, {rune: 1})
    old, new = (
        Schema(tuple[set[Any], dict[Any, int]], types=[Rune]),
        tuple[set[Hero | Unknown], dict[Hero | Unknown, int]],
    )
    for serializer in FORMATS:
        without = loaded(saved(value, old, serializer), new, serializer)
        assert_same(value, loaded(saved(without, new, serializer), old, serializer))


def test_where_unknown_is_not_declared_the_message_says_so():
    refused_at_load([Rune(School.FIRE, 1)], Schema(Any, types=[Rune]), list[Hero], match=r"Hero \| Unknown")
    unknown = parse({"$type": "Gone"}, Hero | Unknown)
    refused([unknown], list[Hero], match=r"Hero \| Unknown")


@pytest.mark.parametrize("held", [{1: 2}, [len], map(str, [])], ids=["key", "function", "object"])
def test_parse_does_not_carry_what_could_not_be_saved_again(held):
    with pytest.raises(SchemaMismatch):
        parse({"$type": "Gone", "held": held}, Hero | Unknown)


@pytest.mark.parametrize("unknown", [Unknown(3, {}), Unknown("Gone", None), Unknown("Gone", {"$type": "Hero"})])
def test_an_unknown_that_the_game_has_broken_is_refused(unknown):
    assert refused([unknown], list[Hero | Unknown]).path == "[0]"
