"""Each kind of record, and how loading builds it."""

import abc
import collections
import dataclasses
import functools
import importlib
import subprocess
import sys
import types
from dataclasses import KW_ONLY, InitVar, dataclass, field
from decimal import Decimal
from typing import Any, ClassVar, Generic, NamedTuple, NotRequired, Required, TypedDict, TypeVar

import attrs
import msgspec
import pydantic
import pytest
from support.roundtrip import comes_back, copies, loaded_as, refused, refused_at_load

from longsave import Schema, Transient, parse, to_data

T = TypeVar("T")
constructed = []


def note_construction(self, *_):
    constructed.append(self)


@dataclass
class Data:
    gold: Decimal
    bag: list[int] = field(default_factory=list)
    __post_init__ = note_construction


@dataclass(frozen=True, slots=True, weakref_slot=True)
class FrozenData:
    gold: Decimal
    _: KW_ONLY
    bag: list[int] = field(default_factory=list)
    __post_init__ = note_construction


@attrs.define
class Attrs:
    gold: Decimal = attrs.field(validator=lambda *given: note_construction(given))
    bag: list[int] = attrs.Factory(list)


@attrs.frozen(slots=False)
class FrozenAttrs:
    gold: Decimal
    bag: list[int] = attrs.Factory(lambda self: [] if self.gold else [0], takes_self=True)
    __attrs_post_init__ = note_construction


class Named(NamedTuple):
    gold: Decimal
    bag: list[int] = []


class Struct(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    gold: Decimal
    bag: list[int] = []
    __post_init__ = note_construction


class Model(pydantic.BaseModel):
    gold: Decimal
    bag: list[int] = []

    def model_post_init(self, _):
        note_construction(self)


@pydantic.dataclasses.dataclass
class PydanticData:
    gold: Decimal
    bag: list[int] = pydantic.Field(default_factory=list)


class Plain:
    gold: Decimal
    bag: list[int] = []

    def __init__(self, gold, bag):
        note_construction(type(self))
        self.gold, self.bag = gold, bag


RECORDS = [Data, FrozenData, Attrs, FrozenAttrs, Named, Struct, Model, PydanticData, Plain]


@pytest.mark.parametrize("cls", RECORDS)
class TestEachKindOfRecord:
    @pytest.mark.parametrize("count", [1, 20])
    def test_it_comes_back_and_no_constructor_runs(self, cls, count):
        records = [cls(gold=Decimal(number), bag=[number]) for number in range(count)]
        constructed.clear()
        comes_back([*records, records[0]], list[cls])
        comes_back(records, Any, types=[cls])
        comes_back(records, list[cls], naming="pascal")
        assert not constructed

    def test_it_may_share_what_it_holds(self, cls):
        record = cls(gold=Decimal(1), bag=[1])
        comes_back([record.bag, record, record.bag], Any, types=[cls])

    def test_a_missing_field_takes_a_default_of_its_own(self, cls):
        one, other = parse([{"gold": "1.0"}, {"gold": "2"}], list[cls])
        assert (one.gold, one.bag, other.bag) == (Decimal("1.0"), [], [])
        assert one.bag is not other.bag

    def test_a_wrong_value_is_refused_with_its_place(self, cls):
        record = cls(gold=Decimal(1), bag=[1])
        record.bag.append("two")
        error = refused([record], list[cls])
        assert (error.path, error.record, error.field, error.value) == ("[0].bag[1]", cls.__name__, "bag", "two")

    def test_a_stored_field_that_is_gone_is_refused_or_dropped_with_a_warning(self, cls, caplog):
        old = {"gold": "1", "bag": [], "luck": 3}
        assert refused_at_load(old, dict[str, Any], cls, match=r"remove\(").field == "luck"
        assert [new.gold for new in loaded_as(old, dict[str, Any], Schema(cls, extra="ignore"))] == [1] * 4
        assert caplog.text.count("dropped the stored field 'luck'") == 4

    def test_a_missing_field_with_no_default_is_refused(self, cls):
        assert refused_at_load({"bag": []}, dict[str, Any], cls, match="add_default").path == "gold"


class Options(TypedDict, total=False):
    volume: Required[float]
    keys: dict[str, int]


class MoreOptions(Options):
    price: Decimal
    note: NotRequired[str]


def test_a_typed_dict_keeps_its_order_and_its_other_keys():
    values = [{"price": Decimal(1), "volume": 1}, {"volume": 0.5, "note": "", "price": Decimal(2), "$mod": (1,)}]
    comes_back(values, list[MoreOptions])
    comes_back(values, list[MoreOptions], naming="pascal")
    assert refused({"volume": 1.0}, MoreOptions, match="required").field == "price"
    refused({"volume": 1.0, 3: 4}, Options)


def test_an_untyped_named_tuple_and_a_subclass_of_one_come_back():
    point = collections.namedtuple("Point", "x y")

    class Vector(point):
        def length(self): ...

    comes_back([point(1, (2,)), Vector(1, 2)], list[point])
    tagged = Vector(1, 2)
    tagged.colour = "red"
    assert {copy.colour for copy in comes_back(tagged, Vector)} == {"red"}


class Profile(pydantic.BaseModel, Generic[T], extra="allow"):
    best: T
    grid: list[list[int]] = [[0]]
    level: int = pydantic.Field(1, ge=1, alias="lvl")
    _secret: int = 4


def test_a_pydantic_model_keeps_its_private_and_extra_attributes_and_what_was_given():
    profile = Profile[Decimal](best=1, lvl=2, mod=(1, 2))
    profile._secret = 5
    for copy in comes_back([profile, Profile[Decimal](best=2)], list[Profile[Decimal]]):
        assert copy[0] == profile
        assert copy[1].model_dump(exclude_unset=True) == {"best": 2}
    profile.level = 0
    assert refused(profile, Profile[Decimal], match="ge=1").field == "level"


def test_a_pydantic_default_is_copied_deeply_as_pydantic_does():
    parse({"best": 1}, Profile[int]).grid[0].append(1)
    assert Profile[int](best=1).grid == [[0]]


def test_a_pydantic_root_model_comes_back():
    scores = pydantic.RootModel[list[int]]
    assert copies(scores([1]), scores) == [scores([1])] * 9


def test_pydantics_own_annotations_are_understood():
    class Visit(pydantic.BaseModel):
        when: pydantic.AwareDatetime
        party: pydantic.conlist(pydantic.PositiveInt, min_length=1)

    visit = Visit(when="2030-01-01T00:00Z", party=[1])
    assert copies(visit, Visit) == [visit] * 9
    visit.party.append(0)
    assert refused(visit, Visit).path == "party[1]"


def test_a_struct_may_have_other_attributes_and_hold_itself():
    class Open(msgspec.Struct, dict=True):
        me: Any = None

    record = Open()
    record.me, record.note = record, 1
    comes_back(record, Open)


def test_a_cached_property_that_cannot_be_saved_is_left_out():
    class Base:
        __slots__ = ("__dict__", "seed")
        area = functools.cached_property(lambda self: 1)

    @attrs.define
    class Slotted(Base):
        @functools.cached_property
        def cost(self):
            return len

    class Fixed(Base):
        area = 0

    slotted, fixed = Slotted(), Fixed()
    slotted.seed, fixed.area = slotted.cost("abc"), 7
    assert [(one.seed, other.area) for one, other in copies([slotted, fixed], list[Base])] == [(3, 7)] * 9


def test_an_attrs_class_hashes_again_after_loading():
    @attrs.frozen(cache_hash=True)
    class Slotted:
        name: str

    @attrs.frozen(cache_hash=True, slots=False)
    class WithDict:
        name: str

    members = {Slotted("a"), WithDict("b")}
    assert copies(members, set[Slotted | WithDict]) == [members] * 9
    assert to_data(Slotted("a"), Slotted) == {"name": "a"}


class Body(abc.ABC):
    registry: ClassVar[dict] = {}
    speed = 1

    def __init__(self, mass):
        self.__mass = mass
        self.x, self.y = self.home = (0, 0)
        if mass > 5:
            self.heavy = True

    @abc.abstractmethod
    def act(self): ...


class Monster(Body):
    hp: int
    armour: int = 0

    def __init__(self, hp):
        super().__init__(hp)
        self.hp = hp
        self.act = self.log = None
        del self.act

    def act(self): ...

    @property
    def hp(self):
        return self._hp

    @hp.setter
    def hp(self, hp):
        note_construction(self)
        self._hp = hp

    @functools.cached_property
    def sprite(self):
        return lambda: None


def test_a_plain_class_saves_its_attributes_and_nothing_of_its_class():
    monster = Monster(3)
    monster.sprite()
    assert to_data(monster, Monster) == {
        "$type": "Monster",
        "$unset": ["heavy", "armour", "act"],
        "$extra": ["_hp"],
        "_Body__mass": 3,
        "home": {"$type": "tuple", "$value": [0, 0]},
        "x": 0,
        "y": 0,
        "log": None,
        "_hp": 3,
    }


def test_unset_fields_come_back_unset_and_other_attributes_as_they_were():
    monsters = [Monster(number) for number in range(40)]
    for monster in monsters[::3]:
        monster.armour, monster.speed, monster.registry, monster.loot = 2, 3, {}, {Decimal(1)}
        setattr(monster, "$odd name", 1)
    del monsters[1].x
    constructed.clear()
    comes_back(monsters, list[Body])
    assert not constructed
    frozen = FrozenData(Decimal(1))
    object.__delattr__(frozen, "bag")
    comes_back(frozen, FrozenData)


def test_an_abstract_class_is_not_made():
    refused_at_load(Data(Decimal(1)), Data, Body)


def test_slots_and_attribute_hooks_are_respected():
    class Base:
        __slots__ = ("__hidden", "a")

        def __init__(self):
            object.__setattr__(self, "_Base__hidden", 1)

        def __setattr__(self, name, value):
            raise TypeError("read-only")

    class Open(Base):
        def __getattr__(self, name):
            raise AttributeError(name)

    opened = Open()
    vars(opened)["b"] = 2
    comes_back([Base() for _ in range(20)] + [opened], list[Base])


def test_init_vars_and_attributes_from_post_init():
    @dataclass
    class Hero:
        seed: InitVar[int]
        level: int = field(init=False, default=1)
        count: ClassVar[int] = 0

        def __post_init__(self, seed):
            self.luck = seed * 2

    comes_back(Hero(4), Hero)
    assert to_data(Hero(4), Hero) == {"$unset": ["level"], "$extra": ["luck"], "luck": 8}


def test_a_field_behind_a_descriptor_comes_back():
    class Clamped:
        def __set_name__(self, owner, name):
            self.name = name

        def __get__(self, record, owner):
            return 0 if record is None else vars(record)[self.name]

        def __set__(self, record, value):
            vars(record)[self.name] = value + 1

    @dataclass
    class Meter:
        charge: int = Clamped()

    comes_back([Meter(number) for number in range(20)], list[Meter])


def hero_class(*attributes):
    namespace = {}
    exec("class Hero:\n def __init__(self):\n" + "".join(f"  self.{name} = 1\n" for name in attributes), namespace)
    return namespace["Hero"]


def test_a_plain_class_that_gains_or_renames_an_attribute_is_caught_at_load():
    old = hero_class("hp")
    assert refused_at_load(old(), old, hero_class("hp", "mana"), match="add_default").field == "mana"
    assert refused_at_load(old(), old, hero_class("health"), match="rename.*'health'").field == "hp"
    with_default = hero_class("hp", "mana")
    with_default.mana = 7
    assert [vars(hero) for hero in loaded_as(old(), old, with_default)] == [{"hp": 1, "mana": 7}] * 4


def test_assignments_are_found_in_any_initialiser():
    def logged(function):
        return functools.wraps(function)(lambda *given: function(*given))

    class Busy:
        @logged
        def __init__(me, other):
            for me.a in [1]:
                other.not_mine = me.b = local = 2
            me.c, me.d = local, [me for _ in ()]
            me.e = (lambda: me)() and 1
            me.f = 1 if local else other
            me.f += 1

    assert list(to_data(Busy(types.SimpleNamespace()), Busy)) == ["$type", *"abcdef"]
    many = hero_class(*(f"a{number}" for number in range(300)))
    assert "$extra" not in to_data(many(), many)


def test_transient_fields_are_not_saved_and_load_as_their_default_or_unset():
    @dataclass
    class Level:
        name: str
        surface: Transient[Any]
        cache: Transient[dict[str, "Nowhere"]] = field(default_factory=dict)  # noqa: F821
        sound: Transient[object] | None = None
        __transient__ = ("handle",)

    class Cave(Level):
        __transient__ = ["echo"]

    cave = Cave("a", len, {"a": len}, len)
    cave.handle = cave.echo = len
    assert [vars(copy) for copy in copies(cave, Level)] == [{"name": "a", "cache": {}, "sound": None}] * 9


def test_transient_fields_of_the_other_kinds_of_record():
    class Point(NamedTuple):
        x: int
        draw: Transient[Any] = None

    class View(pydantic.BaseModel):
        draw: Transient[Any] = None

    class Frame(msgspec.Struct):
        draw: Transient[Any] = None

    for value, expected in [(Point(1, len), Point(1)), (View(draw=len), View(draw=None)), (Frame(len), Frame())]:
        assert copies(value, type(value)) == [expected] * 9


def test_a_module_of_the_games_may_share_a_name_with_a_standard_one(tmp_path, monkeypatch):
    (tmp_path / "profile.py").write_text("class Profile:\n    def __init__(self):\n        self.name = 'a'\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "profile", None)
    del sys.modules["profile"]
    profile = importlib.import_module("profile").Profile
    comes_back(profile(), profile)


def test_a_record_may_have_no_fields():
    empty = dataclasses.make_dataclass("Empty", [])
    comes_back([empty() for _ in range(20)], list[empty])


def test_optional_libraries_are_not_imported():
    script = (
        "import sys, dataclasses, typing, longsave\n"
        "cls = dataclasses.make_dataclass('A', [('a', typing.Any)])\n"
        "longsave.parse(longsave.to_data(cls([(1,), {2}]), cls), cls)\n"
        "try: longsave.parse({'a': {'$type': 'numpy.ndarray', '$value': 1}}, cls)\n"
        "except longsave.SchemaMismatch: print({'numpy', 'pygame', 'attr', 'pydantic'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
