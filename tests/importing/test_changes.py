"""A pickle from an earlier release, whose classes have moved or changed since."""

import enum
import pickle
import sys
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple, TypedDict

import pytest
from annotated_types import Ge
from support.imports import imported, pickled_by, release
from support.roundtrip import loaded, saved
from support.sameness import assert_same

from longsave import (
    Binary,
    Converter,
    Migration,
    MigrationFailed,
    Schema,
    SchemaMismatch,
    Transient,
    Unknown,
    VersionTooNew,
    add_default,
    convert,
    each,
    remap,
    remove,
    rename,
    set_value,
)

HERE = sys.modules[__name__]


def step(annotation, *actions, **options):
    return Schema(annotation, version=2, migrations=[Migration(1, *actions)], **options)


def as_an_ordinary_save(source, schema):
    """The source's `state`, of its `declared` type, gives the same by way of a pickle as by way of a save."""
    with release(source) as old:
        raw = pickle.dumps(old.state)
        store = saved(old.state, Schema(old.declared, types=[old], naming=schema.naming), Binary())
    found = imported(raw, schema, strict=True, serializer=Binary())
    assert_same(loaded(store, schema, Binary()), found)
    return found


class Hero:
    def __init__(self):
        self.health = 10


OLD_HERO = """
class Hero:
    def __init__(self):
        self.hp = 7
state, declared = Hero(), Hero
"""


def test_a_player_who_skipped_a_release_gets_its_migrations():
    assert vars(as_an_ordinary_save(OLD_HERO, step(Hero, each("Hero", rename("hp", "health"))))) == {"health": 7}


def test_version_says_which_migrations_the_file_has_had():
    schema = step(Hero, each("Hero", convert("health", lambda health: health * 2)))
    assert [imported(pickle.dumps(Hero()), schema, version=number).health for number in (1, 2)] == [20, 10]
    with pytest.raises(VersionTooNew):
        imported(pickle.dumps(Hero()), schema, version=3)


@dataclass
class Purse:
    coins: int = 0


@dataclass
class Orc:
    health: int = 10

    @property
    def hp(self):
        return self.health

    def hit(self, other):
        other.hp -= 1


@pytest.mark.parametrize("cls", [Hero, Purse, Orc])
def test_a_rename_with_no_migration_is_refused_even_if_the_field_has_a_default(cls):
    raw = pickled_by(OLD_HERO.replace("Hero", cls.__name__))
    with pytest.raises(SchemaMismatch, match=r"has the field 'hp'.*rename"):
        imported(raw, cls)


def test_a_field_that_is_new_takes_its_default_or_is_refused():
    assert imported(pickled_by("class Purse: ...\nstate = Purse()"), Purse) == Purse(0)
    with pytest.raises(SchemaMismatch, match="has no 'health'"):
        imported(pickled_by("class Hero: ...\nstate = Hero()"), Hero)


class Torch:
    owner: Hero
    cache: Transient[dict]
    colour: str = "red"

    def __init__(self):
        self.fuel = 1

    def light(self):
        self.lit = True


@dataclass
class Pet:
    owner: Hero = field(init=False)


def test_a_field_that_init_does_not_set_may_be_unset():
    assert vars(imported(pickle.dumps(Pet()), Pet)) == {}


def test_attributes_that_come_and_go_stay_as_they_were():
    torch = Torch()
    torch.light()
    torch.cache = {"sink": print}
    assert vars(imported(pickle.dumps(torch), Torch)) == {"fuel": 1, "lit": True}
    hero = Hero()
    hero.cursed = True
    assert vars(imported(pickle.dumps(hero), Hero)) == {"health": 10, "cursed": True}


class Job(enum.Enum):
    MAGE = 1
    THIEF = 2


@dataclass
class Unit:
    x: int
    y: int
    is_thief: bool
    pay: Decimal
    notes: Any
    kills: dict[Job, int]
    visited: set[int]


OLD_UNIT = """
class Job(enum.Enum):
    WIZARD = 1
    THIEF = 2
@dataclass
class Unit:
    pos: tuple[int, int]
    job: Job
    pay: Decimal
    notes: Any
    kills: dict[Job, int]
    visited: list[int]
HOME = (3, 4)
state = [Unit(HOME, job, Decimal("1.5"), (1, Decimal(2)), {job: 1}, [5]) for job in Job]
declared = list[Unit]
"""


def test_a_function_sees_the_data_as_in_an_ordinary_save():
    def reshape(units):
        for unit in units:
            assert "$type" not in unit
            unit["pos"].reverse()
            unit["y"], unit["x"] = unit.pop("pos")
            unit["is_thief"] = unit.pop("job") == "THIEF"
            unit["pay"] += "0"
            unit["notes"]["$value"].append(3)
            unit["kills"]["THIEF"] = unit["kills"].get("THIEF", 0) + 10

    units = as_an_ordinary_save(OLD_UNIT, step(list[Unit], reshape, remap("[*].kills", {"WIZARD": "MAGE"})))
    assert units[1] == Unit(3, 4, True, Decimal("1.50"), (1, Decimal(2), 3), {Job.THIEF: 11}, {5})


@dataclass
class Box:
    content: Any


@pytest.mark.parametrize("value", ["(1, 2)", "Decimal(1)", "{1: 2}", "{Job(2): {3}}", "Job(2)", "b'a'", "Purse(1)"])
def test_a_value_keeps_its_type_when_its_field_is_renamed(value):
    classes = (
        "class Job(enum.Enum):\n THIEF = 2\n@dataclass\nclass Purse:\n coins: int\n@dataclass\nclass Box:\n old: Any"
    )
    schema = step(Box, rename("old", "content"), types=[Job, Purse])
    as_an_ordinary_save(f"{classes}\nstate, declared = Box({value}), Box", schema)


@dataclass
class Shop:
    till: Purse
    hidden: Any


OLD_SHOP = """
@dataclass
class Purse:
    {}: int
@dataclass
class Shop:
    till: Purse
    hidden: Any
state, declared = Shop(Purse(1), Purse(2)), Shop
"""


def test_a_value_that_both_each_and_a_path_could_reach_is_converted_once():
    tenfold = [each("Purse", convert("coins", lambda n: n * 10)), convert("till.coins", lambda n: n * 10)]
    assert as_an_ordinary_save(OLD_SHOP.format("coins"), step(Shop, *tenfold)) == Shop(Purse(10), Purse(20))


def test_each_reaches_a_dataclass_too():
    schema = step(Shop, each("Purse", rename("gold", "coins")))
    assert imported(pickled_by(OLD_SHOP.format("gold")), schema) == Shop(Purse(1), Purse(2))


def test_migrations_use_the_stored_names():
    actions = [rename("Till.OldGold", "Coins"), each("Purse", rename("OldGold", "Coins"))]
    as_an_ordinary_save(OLD_SHOP.format("old_gold"), step(Shop, *actions, naming="pascal"))


class Point(NamedTuple):
    east: int
    height: int
    north: int


def test_fields_that_were_pickled_by_position_get_their_old_names():
    actions = [each("Spot", set_value("$type", "Point")), convert("x", abs), rename("x", "east")]
    schema = step(Point, *actions, rename("y", "north"), add_default("height", 0))
    source = "class Spot(NamedTuple):\n x: int\n y: int\nstate, declared = Spot(-1, 2), Spot"
    assert as_an_ordinary_save(source, schema) == Point(1, 0, 2)
    with pytest.raises(SchemaMismatch, match="'_3'"):
        imported(
            pickled_by("class Point(NamedTuple):\n a: int\n b: int\n c: int\n d: int\nstate = Point(1,2,3,4)"), Point
        )


class Weather(enum.StrEnum):
    STORM = "storm"


def test_an_enums_value_that_is_gone_can_be_remapped():
    raw = pickled_by("class Job(enum.Enum):\n BARD = 3\nstate = [Job.BARD]")
    with pytest.raises(SchemaMismatch, match=r"no member 3.*remap"):
        imported(raw, list[Job])
    assert imported(raw, step(list[Job], remap("", {3: "MAGE"}))) == [Job.MAGE]
    source = "class Weather(enum.StrEnum):\n RAIN = 'rain'\nstate, declared = [Weather.RAIN], list[Weather]"
    assert as_an_ordinary_save(source, step(list[Weather], remap("", {"RAIN": "STORM"}))) == [Weather.STORM]


def test_a_name_that_passed_from_one_member_to_another_is_not_guessed():
    raw = pickled_by(f"class Job(enum.Enum):\n ROGUE = {Job.THIEF.value}\nstate = [Job.ROGUE]")
    shift = {"THIEF": "MAGE", "ROGUE": "THIEF"}
    with pytest.raises(SchemaMismatch, match=r"whose value was .*remap"):
        imported(raw, step(list[Job], remap("", shift)))
    assert imported(raw, step(list[Job], remap("", {**shift, Job.THIEF.value: "THIEF"}))) == [Job.THIEF]


def test_nor_is_a_flag_that_did():
    raw = pickled_by("class Keys(enum.Flag):\n A = 1\n B = 2\nstate = [Keys.A]")
    schema = step(list[enum.Flag("Keys", "B C")], remap("", {"A": "B", "B": "C"}))
    with pytest.raises(SchemaMismatch, match="whose value was 1"):
        imported(raw, schema)


class Squire:
    _hp = 10

    @property
    def hp(self):
        return self._hp


def test_an_attribute_that_became_a_property_needs_a_migration():
    raw = pickled_by("class Squire: pass\nstate = Squire()\nstate.hp = 3")
    with pytest.raises(SchemaMismatch, match="'hp'"):
        imported(raw, Squire)
    assert imported(raw, step(Squire, rename("hp", "_hp"))).hp == 3


def test_a_value_that_is_gone_is_not_taken_for_a_name():
    for value in ("THIEF", "2"):
        with pytest.raises(SchemaMismatch, match="no member"):
            imported(pickled_by(f"class Job(enum.Enum):\n BARD = {value!r}\nstate = Job.BARD"), Job)


@pytest.mark.parametrize("listed", [[], [Job]])
def test_a_migration_cannot_compare_a_member_whose_name_is_lost(listed):
    def reshape(box):
        box["content"] = box.pop("job") == "BARD"

    raw = pickled_by("class Job(enum.Enum):\n BARD = 3\n@dataclass\nclass Box:\n job: Job\nstate = Box(Job.BARD)")
    with pytest.raises(MigrationFailed, match="by its value, 3, which has no name today"):
        imported(raw, step(Box, reshape, types=listed))
    assert imported(raw, step(Box, remap("job", {3: "BARD"}), reshape, types=listed)) == Box(True)
    assert imported(raw, step(Box, remove("job"), add_default("content", 1), types=listed)) == Box(1)


def test_an_enum_that_was_pickled_by_name():
    assert imported(b"cbuiltins\ngetattr\n(cgone\nJob\nVTHIEF\ntR.", Job) is Job.THIEF


@dataclass
class Money:
    pence: int

    @staticmethod
    def __migrate__(old):
        pounds, pence = old["amount"]
        return {"pence": pounds * 100 + pence}


def test_a_records_own_migration_runs():
    source = "@dataclass\nclass Money:\n amount: tuple[int, int]\nstate, declared = [Money((2, 5))], list[Money]"
    assert as_an_ordinary_save(source, Schema(list[Money])) == [Money(205)]
    assert imported(pickle.dumps(Money(3)), Money) == Money(3)


class Champion:
    __save_name__ = "Knight"


class Knight:
    __save_name__ = "NewKnight"


class Blade:
    __save_name__ = "Sword"


def mend(): ...


def test_classes_and_functions_that_were_renamed():
    raw = pickled_by("class Knight: ...\nclass Blade: ...\ndef heal(): ...\nstate = [Knight(), Blade(), Knight, heal]")
    schema = step(Any, each("function", remap("$value", {"heal": "mend"})), types=[HERE], functions=[mend])
    knight, blade, *named = imported(raw, schema)
    assert (type(knight), type(blade), named) == (Champion, Blade, [Champion, mend])
    assert type(imported(pickle.dumps(Blade()), Blade)) is Blade


def test_two_classes_of_one_name_are_told_apart_by_their_modules():
    with release("class Item: ...", "shop") as shop, release("class Item:\n __save_name__ = 'Entry'", "menu") as menu:
        found = imported(pickle.dumps([menu.Item(), shop.Item()]), Schema(Any, types=[shop, menu]))
    assert list(map(type, found)) == [menu.Item, shop.Item]


def test_a_class_that_is_gone_is_refused_removed_or_carried():
    raw = pickled_by("class Wand:\n def __init__(self): self.charges = (3,)\nstate = {'wand': Wand()}")
    with pytest.raises(SchemaMismatch, match=r"at \['wand'\]: the pickle names 'old_release.Wand'.*__save_name__"):
        imported(raw, Any)
    assert imported(raw, step(Any, remove("wand"))) == {}
    wand = imported(raw, dict[str, Purse | Unknown])["wand"]
    assert (wand.name, wand.data) == ("Wand", {"charges": {"$type": "tuple", "$value": [3]}})


@dataclass
class Stall:
    price: Purse
    others: list[Purse] = field(default_factory=list)


def test_a_class_that_has_a_converter_now():
    coins = Converter(Purse, str, lambda purse: str(purse.coins), lambda text: Purse(int(text)))
    raw = pickle.dumps(Stall(purse := Purse(3), [purse]))
    stall = imported(raw, Schema(Stall, converters=[coins]))
    assert stall == Stall(purse, [purse]) and stall.price is stall.others[0]
    assert imported(raw, step(Stall, set_value("price", "4"), converters=[coins])) == Stall(Purse(4), [purse])


class Settings(TypedDict):
    volume: int


@dataclass
class Loose:
    hp: Annotated[int, Ge(0)] = 0
    pos: tuple[int, int] = (0, 0)
    job: Job = Job.MAGE
    mode: Literal["easy", "hard"] = "easy"
    purse: Purse = field(default_factory=Purse)
    kills: dict[int, int] = field(default_factory=dict)
    bag: list[int] | list[str] = field(default_factory=list)
    settings: Settings = field(default_factory=lambda: {"volume": 1, "more": 2})


MISMATCHES = [{"hp": 1.5}, {"pos": None}, {"pos": [1, 2]}, {"pos": (1, 2, 3)}, {"pos": (1, 0.5)}, {"job": "MAGE"}]
MISMATCHES += [{"job": 1}, {"mode": "odd"}, {"purse": {"coins": 1}}, {"purse": Hero()}, {"bag": [1, "a"]}]
MISMATCHES += [{"bag": (1,)}, {"kills": {"1": 1}}, {"settings": {}}]


@pytest.mark.parametrize("change", MISMATCHES)
def test_a_value_that_breaks_its_annotation_is_kept_unless_the_manager_is_strict(change):
    value, schema, warnings = Loose(**change), Schema(Loose, types=[Hero]), []
    assert_same(value, imported(pickle.dumps(value), schema, on_warning=warnings.append))
    assert any("does not match the annotation" in warning for warning in warnings)
    with pytest.raises(SchemaMismatch):
        imported(pickle.dumps(value), schema, strict=True)


def test_a_migration_can_compute_with_a_number_that_drifted_and_may_not_make_a_mismatch():
    raw = pickle.dumps(Loose(hp=1.5))
    assert imported(raw, step(Loose, convert("hp", lambda hp: hp + 1)), on_warning=len).hp == 2.5
    with pytest.raises(SchemaMismatch, match="expected int, got str"):
        imported(raw, step(Loose, convert("hp", str)))


def test_contracts_hold_and_another_root_is_refused():
    with pytest.raises(SchemaMismatch, match="contract"):
        imported(pickle.dumps(Loose(hp=-1)), Loose)
    for other in (None, [1], Hero()):
        with pytest.raises(SchemaMismatch, match="expected Loose"):
            imported(pickle.dumps(other), Schema(Loose, types=[Hero]))


class Place(NamedTuple):
    x: int
    height: int = 0
    y: int = 0


def test_a_new_field_does_not_shift_those_that_were_pickled_by_position():
    raw = pickled_by("class Place(NamedTuple):\n x: int\n y: int = 0\nstate = Place(1, 2)")
    with pytest.raises(SchemaMismatch, match=r"2 values for the 3 fields.*add_default"):
        imported(raw, Place)
    assert imported(raw, step(Place, add_default("height", 0))) == Place(1, 0, 2)
    assert imported(pickled_by("class Place(NamedTuple):\n x: int\nstate = Place(1)"), Place) == Place(1)


def test_a_class_that_is_not_listed_is_not_taken_for_its_namesake():
    with release("class Item: ...", "shop") as shop, release("class Item: ...", "menu") as menu:
        for value in (menu.Item(), menu.Item):
            with pytest.raises(SchemaMismatch, match=r"menu\.Item"):
                imported(pickle.dumps([value]), Schema(Any, types=[shop]))


@pytest.mark.parametrize("schema", [Schema(list[bytes]), step(list[bytes])])
def test_text_where_bytes_are_declared_is_not_read_as_base64(schema):
    assert imported(b"\x80\x02]U\x04abcda.", schema) == [b"abcd"]  # From Python 2.
    assert imported(pickle.dumps(["abcd", b"abcd"]), schema) == ["abcd", b"abcd"]
