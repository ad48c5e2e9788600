"""The fast paths, on values large and odd enough to take each of their turns, against the plain ones."""

import enum
import gc
import random
from collections import defaultdict, deque
from dataclasses import dataclass, field, make_dataclass
from decimal import Decimal
from typing import Annotated, Any, NamedTuple

import pytest
from annotated_types import Ge
from support.roundtrip import as_if_large, by_reference, comes_back, loaded, loaded_as, refused, refused_at_load, saved
from support.sameness import assert_same

from longsave import Binary, Json, Schema, SchemaMismatch, Transient, durable, parse, to_data
from longsave.codec.model import Model
from longsave.schema.schema import model_of
from longsave.types.walker import check

CHUNK = 2048


@dataclass(eq=False)
class Unit:
    hp: Annotated[int, Ge(0)]
    speed: float = 1.0
    tags: list[str] = field(default_factory=list)
    target: "Unit | None" = field(default=None, repr=False)
    cache: Transient[int] = 0


@dataclass(eq=False, slots=True)
class Slotted:
    held: Any
    other: Any = None


@dataclass(eq=False)
class Archer(Unit):
    quiver: deque[Decimal] = field(default_factory=deque)


class Pair(NamedTuple):
    held: Any


def army(count, linked):
    dice = random.Random(count)
    units = [dice.choice([Unit, Unit, Archer])(number, dice.choice([0.1, 2, float("inf")])) for number in range(count)]
    for unit in dice.sample(units, count // 8):
        unit.mood = dice.choice([None, (1,), "sad"])
    for unit in dice.sample(units, count // 8):
        del unit.speed
    for unit in dice.sample(units, count // 4) if linked else ():
        unit.target, unit.tags = dice.choice(units), dice.choice(units).tags
    return units


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("count", [15, 16, 17, 65, CHUNK + 17])
def test_the_fast_paths_agree_with_the_walker_and_the_careful_reader(count, linked):
    units, schema = army(count, linked), Schema(list[Unit])
    model = model_of(schema)
    check(model.root, units)
    assert_same(units, by_reference(to_data(units, schema), schema))
    for serializer in (Json(), Binary()):
        assert_same(units, loaded(saved(units, schema, serializer), schema, serializer))


def test_ordinary_data_needs_no_reference_reader(monkeypatch):
    monkeypatch.delattr("longsave.codec.model.Reader")
    tree, graph = army(40, linked=False), army(40, linked=True)
    assert_same(tree, parse(to_data(tree, list[Unit]), list[Unit]))
    for units, serializer in [(tree, Json()), (tree, Binary()), (graph, Binary())]:
        assert_same(units, loaded(saved(units, list[Unit], serializer), list[Unit], serializer))


@pytest.mark.parametrize(
    ("index", "name", "bad"),
    [(0, "target", 3), (CHUNK - 1, "hp", True), (CHUNK, "hp", -1), (CHUNK + 16, "speed", float("nan"))],
)
def test_one_bad_value_among_thousands_is_found(index, name, bad):
    units = [Unit(1) for _ in range(CHUNK + 17)]
    setattr(units[index], name, bad)
    assert refused(units, list[Unit]).path == f"[{index}].{name}"
    rows = [{"hp": 1, "speed": 1.0, "target": None} for _ in units]
    rows[index][name] = bad
    assert refused_at_load(rows, Schema(Any, allow_nan=True), list[Unit]).path == f"[{index}].{name}"


def test_loaded_records_are_as_compact_as_the_games_own():
    """CPython gives each instance a dict of its own, if all are made before any has its attributes."""

    @dataclass
    class NeverMade:
        x: int
        y: int
        z: int

    *_, last = parse([{"x": 1, "y": 2, "z": 3} for _ in range(100)], list[NeverMade])
    assert dict not in map(type, gc.get_referents(last))


class Mood(enum.Enum):
    CALM = 1
    WILD = 2
    SERENE = CALM


@dataclass(eq=False)
class Beast:
    mood: Mood
    was: Mood | None
    lives: int | None
    loot: list[int]
    cache: Transient[int] = 0


@dataclass(eq=False)
class Boss(Beast):
    minion: Beast | None = None


def herd():
    """Several classes, and nothing that is held twice."""
    dice = random.Random(5)

    def beast(number):
        made = dice.choice([Beast, Boss])(
            dice.choice([*Mood]), dice.choice([*Mood, None]), dice.choice([1, None]), [number]
        )
        if type(made) is Boss and dice.random() < 0.7:
            made.minion = beast(-number)
        return made

    return [beast(number) for number in range(CHUNK * 3)]


HERD_CHANGES = {
    "none": lambda beasts, at: None,
    "an extra attribute": lambda beasts, at: setattr(beasts[at], "scar", 1),
    "another for one that is unset": lambda beasts, at: vars(beasts[at]).update(scar=vars(beasts[at]).pop("lives")),
    "attributes in another order": lambda beasts, at: vars(beasts[at]).update(mood=vars(beasts[at]).pop("mood")),
    "a shared beast": lambda beasts, at: beasts.append(beasts[at]),
    "a shared list": lambda beasts, at: setattr(beasts[at], "loot", beasts[1].loot),
    "a cycle": lambda beasts, at: setattr(boss := next(b for b in beasts[at:] if type(b) is Boss), "minion", boss),
    "none among them": lambda beasts, at: beasts.insert(at, None),
}


@pytest.mark.slow
@pytest.mark.parametrize("at", [CHUNK - 1, CHUNK + 5])
@pytest.mark.parametrize("change", HERD_CHANGES)
def test_thousands_of_records_of_several_classes_come_back_with_one_that_is_odd(change, at):
    beasts = herd()
    HERD_CHANGES[change](beasts, at)
    for serializer in (Json(), Binary()):
        assert_same(beasts, loaded(saved(beasts, list[Beast | None], serializer), list[Beast | None], serializer))


@pytest.mark.slow_unless(name=["lives"])
@pytest.mark.parametrize(
    ("name", "bad"),
    [("mood", None), ("mood", "CALM"), ("was", 1), ("was", enum.Enum("Mood", "CALM").CALM), ("lives", True)],
)
def test_one_bad_value_among_thousands_of_several_classes_is_found(name, bad):
    beasts = herd()
    setattr(beasts[CHUNK + 5], name, bad)
    assert refused(beasts, list[Beast]).path == f"[{CHUNK + 5}].{name}"


@dataclass
class Crate:
    owner: str | None
    count: int | None


@dataclass
class Barrel(Crate):
    pass


def cargo(odd=None):
    """Few different values at first, so that they are numbered while sorting. `odd` gives the later rows theirs."""
    rows = [(["ada", None][number % 3 % 2], [1, 0, None][number % 3]) for number in range(CHUNK * 8)]
    rows[CHUNK * 2 :] = map(odd, range(CHUNK * 6)) if odd else rows[CHUNK * 2 :]
    return [[Crate, Barrel][number % 2](*row) for number, row in enumerate(rows)]


@pytest.mark.parametrize(
    "odd",
    [
        lambda number: (None, None),
        lambda number: (f"owner {number % 508}", number % 510),
        lambda number: (f"owner {number}", number),
        lambda number: ("$ref", (-2) ** (60 + number % 9)),
    ],
    ids=["none", "about a byte's worth", "all different", "awkward"],
)
def test_optional_values_that_repeat_at_first_may_go_on_in_any_way(odd):
    crates = cargo(odd)
    for serializer in (Json(), Binary()):
        assert loaded(saved(crates, list[Crate], serializer), list[Crate], serializer) == crates


@pytest.mark.slow_unless(name=["owner"])
@pytest.mark.parametrize(
    ("name", "bad"),
    [
        ("count", True),
        ("count", 1.0),
        ("count", enum.IntEnum("Count", "ONE").ONE),
        ("owner", type("Name", (str,), {})("ada")),
        ("owner", ["ada"]),
    ],
    ids=repr,
)
def test_a_value_that_only_equals_one_that_repeats_is_refused(name, bad):
    crates = cargo()
    setattr(crates[CHUNK * 3], name, bad)
    assert refused(crates, list[Crate]).path == f"[{CHUNK * 3}].{name}"


def test_an_optional_field_that_was_never_none_may_become_required(monkeypatch):
    strict = make_dataclass("Crate", [("owner", str), ("count", int)])
    heir = make_dataclass("Barrel", [], bases=(strict,))
    crates = [[Crate, Barrel][number % 2]("ada", number % 3) for number in range(CHUNK * 4)]
    expected = [[strict, heir][number % 2]("ada", number % 3) for number in range(CHUNK * 4)]
    schema = Schema(list[strict], types=[heir])
    for copy in loaded_as(crates, list[Crate], schema):
        assert copy == expected
    monkeypatch.delattr(Model, "_from_plain")  # The way round by plain data, which is several times slower.
    assert loaded(saved(crates, list[Crate], Binary()), schema, Binary()) == expected


def test_only_the_members_in_use_are_stored():
    fewer = enum.Enum("Mood", "WILD")
    for copy in loaded_as([Mood.WILD, None] * 20, list[Mood | None], list[fewer | None]):
        assert copy == [fewer.WILD, None] * 20
    assert b"CALM" not in durable.encode([Mood.WILD, None] * 20, list[Mood | None])


@pytest.mark.parametrize("count", [1, CHUNK])
def test_a_member_that_was_added_to_an_enum_in_use_is_refused(count):
    spell = enum.Enum("Spell", "FIRE ICE")
    schema = Schema(list[spell | None])
    to_data([spell.FIRE, None], schema)
    added = object.__new__(spell)
    vars(added).update(_name_="MOD", _value_=3, _sort_order_=2)
    spell._member_map_["MOD"] = added
    assert to_data([spell.ICE, None] * count, schema) == ["ICE", None] * count
    with pytest.raises(SchemaMismatch, match="not a named member"):
        to_data([spell.FIRE, added] * count, schema)


def test_values_that_are_equal_and_of_other_types_stay_apart():
    comes_back([1, True, None, 0, False, "1"] * 20, list[int | bool | str | None])
    comes_back([1, None, 2**70, "1"] * 20, list[int | str | None])


def with_attribute(held):
    unit = Unit(1)
    unit.held = held
    return unit


HOLDERS = {
    "list": lambda held: [held],
    "mixed list": lambda held: [1, held, "a"],
    "tuple": lambda held: (held,),
    "tuple twice": lambda held: [(held,)] * 2,
    "deep tuple twice": lambda held: [((((((((((held,),),),),),),),),),)] * 2,
    "named tuple twice": lambda held: [Pair(held)] * 2,
    "dict": lambda held: {"a": held},
    "pairs": lambda held: defaultdict(list, {(1,): held}),
    "deque": lambda held: deque([held], 2),
    "slot": Slotted,
    "attribute": with_attribute,
}


@pytest.mark.parametrize("first", HOLDERS)
@pytest.mark.parametrize("make", [lambda: [1], lambda: Slotted(1)], ids=["list", "record"])
def test_a_value_that_nothing_but_its_holders_refers_to_stays_shared(first, make):
    """The writer takes a low reference count to mean that a value is not shared."""

    def held_by(*names):
        held = make()
        return [HOLDERS[name](held) for name in names]

    schema = Schema(Any, types=[Unit, Slotted, Pair])
    for value in [held_by(first), *(held_by(first, second) for second in HOLDERS)]:
        assert_same(value, parse(to_data(value, schema), schema))
        with as_if_large():
            assert_same(value, parse(to_data(value, schema), schema))


def test_two_records_with_one_dict_do_not_hide_that_they_share_its_values():
    units = [Unit(1), Unit(2)]
    units[1].__dict__ = units[0].__dict__
    first, second = parse(to_data(units, list[Unit]), list[Unit])
    assert first.tags is second.tags


@pytest.mark.parametrize("places", [(0, 1), (0, CHUNK), (CHUNK - 1, CHUNK * 2)])
def test_one_shared_value_among_thousands_stays_shared(places):
    units = [Unit(1) for _ in range(CHUNK * 2 + 1)]
    units[places[0]].tags = units[places[1]].tags
    for serializer in (Json(), Binary()):
        copy = loaded(saved(units, list[Unit], serializer), list[Unit], serializer)
        assert copy[places[0]].tags is copy[places[1]].tags
        assert len({id(unit.tags) for unit in copy}) == len(units) - 1


def test_records_that_differ_only_in_what_is_not_saved_keep_their_order():
    units = [Unit(number) for number in range(40)]
    for unit in units[::3]:
        del unit.cache
    for copy in loaded_as(units, list[Unit], list[Unit]):
        assert [unit.hp for unit in copy] == list(range(40))


def test_as_many_attributes_under_other_names_are_not_mixed_up():
    units = [Unit(number) for number in range(40)]
    for unit in units:
        setattr(unit, f"extra{unit.hp % 3}", unit.hp)
    comes_back(units, list[Unit])


@pytest.mark.parametrize(
    ("value", "old", "new", "expected"),
    [
        ([1, 2], list[int], tuple[float, ...], (1, 2)),
        ((1, 2), tuple[int, int], list[int], [1, 2]),
        ([1, 1], list[int], set[int], {1}),
        ([0.1, 1], list[float], list[Decimal], [Decimal("0.1"), Decimal(1)]),
        ([Decimal("1.50")], list[Decimal], list[str], ["1.50"]),
        ({1: 2}, dict[int, int], dict[str, int], {"1": 2}),
        ({"1": 2}, dict[str, int], dict[int, int], {1: 2}),
        ([b"a"], list[bytes], list[str], ["YQ=="]),
        (["YQ=="], list[str], list[bytearray], [bytearray(b"a")]),
        ([bytearray(b"a")], list[bytearray], list[bytes], [b"a"]),
        ([Pair(1)], list[Pair], list[dict[str, int]], [{"held": 1}]),
        ([{"held": 1}], list[dict[str, int]], list[Slotted], [Slotted(1)]),
        ([Slotted(1)], list[Slotted], list[dict], [{"held": 1, "other": None}]),
        ([(1,)], Any, list[tuple[int]], [(1,)]),
        (deque([1]), deque[int], list[int], [1]),
    ],
    ids=str,
)
def test_a_changed_type_reads_old_data_as_its_plain_data_says(value, old, new, expected):
    for copy in loaded_as(value, old, new):
        assert_same(expected, copy)
