"""The game's hooks run once for each object, in one order, and a save leaves the live state alone."""

import functools
import itertools
from collections import Counter
from dataclasses import dataclass, field, make_dataclass
from typing import Any, ClassVar

import attrs
import pytest
from support.roundtrip import FORMATS, comes_back, copies, loaded, loaded_as, refused, refused_at_load, saved

from longsave import Code, Converter, Migration, Schema, Transient, add_default, durable, parse, to_data

calls = []


@dataclass(eq=False)
class Box:
    name: str
    inside: list[Any] = field(default_factory=list)
    holder: Any = None
    total: Transient[int] = 0

    def __after_load__(self):
        calls.append(self.name)
        self.total = 1 + sum(each.total for each in self.inside)


def orders(value, annotation):
    calls.clear()
    count = len(copies(value, annotation, types=[Box]))
    size = len(calls) // count
    return {"".join(calls[start : start + size]) for start in range(0, len(calls), size)}


def test_after_load_runs_children_first_in_one_order_for_every_format():
    shared = Box("s")
    assert orders([Box("A", [Box("a"), shared]), {"k": Box("B", [shared, Box("b")])}], Any) == {"asAbB"}
    chain = functools.reduce(lambda inner, _: Box("x", [inner]), range(2000), Box("x"))
    assert {copy.total for copy in copies(chain, Box)} == {2001}


def test_inside_a_cycle_the_object_that_was_reached_first_comes_last():
    root = Box("r", [child := Box("c", [leaf := Box("l")])])
    child.holder, leaf.holder = root, child
    assert orders(root, Box) == {"lcr"}
    assert orders(leaf, Box) == {"rcl"}


class Bag:
    def __init__(self, items):
        calls.append("made")
        self.items = items
        for item in items:
            item.holder = self


def take_items(bag):
    calls.append("taken")
    return bag.items


BAG = Converter(Bag, list[Box], take_items, Bag)


@pytest.mark.parametrize("serializer", FORMATS)
def test_each_hook_runs_once_even_if_the_writer_and_the_reader_must_start_again(serializer):
    bag = Bag([Box("b")])
    old = make_dataclass("State", [("bag", Bag), ("ints", list[int]), ("any", Any), ("hp", int), ("last", tuple[int])])
    new = make_dataclass("State", [("bag", Bag), ("ints", list[int]), ("any", Any), ("hp", int), ("last", list[int])])
    calls.clear()
    ints = [1]
    store = saved(old(bag, ints, ints, 0.5, (1,)), Schema(old, converters=[BAG]), serializer, strict=False)
    assert (calls, bag.items[0].holder) == (["taken"], bag)
    copy = loaded(store, Schema(new, converters=[BAG]), serializer)
    assert calls == ["taken", "made", "b"]
    assert copy.bag.items[0].holder is copy.bag


def test_a_container_that_a_converter_returns_stays_shared_with_the_game():
    bag = Bag([Box("b")])
    for state in ([bag.items, bag], [bag, bag.items]):
        for copy in copies(state, list[Bag | list[Box]], converters=[BAG]):
            items, holder = sorted(copy, key=lambda each: isinstance(each, Bag))
            assert holder.items is items


def test_a_cycle_that_no_load_could_close_is_refused_without_running_from_data():
    bag = Bag([])
    bag.items.append({"me": bag})
    calls.clear()
    refused(bag, Bag, converters=[Converter(Bag, list[Any], take_items, Bag)], match="part of that content")
    assert "made" not in calls


def test_default_factories_run_once_each_in_the_order_of_the_objects():
    numbers = itertools.count()
    old = make_dataclass("Unit", [("pet", Any)])
    new = make_dataclass("Unit", [("pet", Any), ("id", int, field(default_factory=numbers.__next__))])
    found = loaded_as([old(old(None)), old(None)], list[old], list[new])
    assert [[a.pet.id, a.id, b.id] for a, b in found] == [[n, n + 1, n + 2] for n in range(0, 3 * len(found), 3)]


def test_check_runs_once_for_each_object_in_a_save():
    seen = Counter()

    @dataclass(eq=False)
    class Checked:
        def __check__(self):
            seen[self] += 1

    ints, one = [1], Checked()
    to_data(([one, one], ints, ints), tuple[list[Checked], list[int], Any])
    assert seen == {one: 1}


def test_objects_with_one_dict_keep_what_they_share():
    class One: ...

    class Other: ...

    def make(as_value):
        one, other = One(), Other()
        one.bag = [1]
        other.__dict__ = one.__dict__
        return [one, vars(one) if as_value else other]

    for as_value in (False, True):
        for one, other in copies(make(as_value), Any, types=[One, Other]):
            assert one.bag is (other["bag"] if as_value else other.bag)


@dataclass
class Before:
    level: int = 10


@dataclass
class WithPlaceholder:
    level: int = 1
    max_hp: int = field(init=False, default=0)

    def __post_init__(self):
        self.max_hp = self.level * 10


@dataclass(frozen=True)
class WithAttribute:
    level: int = 1

    def __post_init__(self):
        object.__setattr__(self, "max_hp", self.level * 10)


@attrs.define(slots=False)
class ThroughAMethod:
    level: int = 1

    def __attrs_post_init__(self):
        self.derive()

    def derive(self):
        if self.level > 5:
            self.max_hp = 100
        else:
            self.max_hp = 10


@pytest.mark.parametrize("cls", [WithPlaceholder, WithAttribute, ThroughAMethod])
def test_a_new_attribute_that_post_init_sets_is_never_missing_or_a_placeholder(cls):
    error = refused_at_load(Before(), Before, cls, match="add_default")
    assert (error.code, error.field) == (Code.MISSING_FIELD, "max_hp")
    migrated = Schema(cls, version=2, migrations=[Migration(1, add_default("max_hp", 100))])
    assert {copy.max_hp for copy in loaded_as(Before(), Before, migrated)} == {100}
    comes_back(cls(7), cls)


def test_an_attribute_that_post_init_only_sometimes_sets_may_be_absent():
    @dataclass
    class Monster:
        level: int

        def __post_init__(self):
            if self.level > 5:
                self.phase = 1

    assert vars(parse({"level": 1}, Monster)) == {"level": 1}
    comes_back([Monster(1), Monster(9)], list[Monster])


class Chest:
    @functools.cached_property
    def loot(self):
        return ["sword"]

    @functools.cached_property
    def frames(self):
        return [map(str, [])]


def test_a_cached_property_is_saved_if_it_can_be():
    opened, shut = Chest(), Chest()
    opened.loot.pop()
    assert opened.frames
    for first, second in copies([opened, shut], list[Chest]):
        assert (vars(first), vars(second)) == ({"loot": []}, {})
    assert durable.digest(opened) == durable.digest(shut)


def test_a_cached_hash_is_left_out():
    class Name:
        @functools.cached_property
        def _hash(self):
            return hash("differs in each process")

        def __hash__(self):
            return self._hash

    assert to_data({Name()}, set[Name]) == [{"$type": "Name"}]


def test_a_class_level_container_that_was_filled_through_the_instance_comes_back():
    def declare():
        class Hero:
            bag: list[str] = []
            everyone: ClassVar[list[str]] = []
            PRICES: dict[str, int] = {}

        return Hero

    old, new = declare(), declare()
    hero = old()
    hero.bag.append("sword"), hero.everyone.append("Rook"), hero.PRICES.update(sword=1)
    for one, other in loaded_as([hero, old()], list[old], list[new]):
        assert (one.bag, one.everyone, one.PRICES) == (["sword"], [], {})
        assert one.bag is other.bag


def test_migrate_runs_once_for_each_record_when_a_field_changes_its_type():
    old = make_dataclass("Hero", [("gold", list[str])])
    ran = []

    @dataclass
    class Hero:
        gold: list[int]

        @classmethod
        def __migrate__(cls, data):
            ran.append(1)
            return {"gold": list(map(int, data["gold"]))}

    found = loaded_as([old(["1"]), old([]), old(["2"])], list[old], list[Hero])
    assert found == [[Hero([1]), Hero([]), Hero([2])]] * len(found)
    assert len(ran) == 2 * len(found)
