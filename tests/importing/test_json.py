"""JSON that a game wrote with `json.dump` or pydantic."""

import collections
import dataclasses
import datetime
import enum
import gzip
import json
import pathlib
import re
import uuid
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple, TypedDict

import msgspec
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.imports import imported
from support.sameness import assert_same

from longsave import (
    CorruptData,
    Limits,
    Migration,
    Schema,
    SchemaMismatch,
    TooLarge,
    add_default,
    convert,
    each,
    remap,
    rename,
)


def read(text, schema, **options):
    return imported((text if isinstance(text, str) else json.dumps(text)).encode(), schema, kind="json", **options)


def step(annotation, *actions):
    return Schema(annotation, version=2, migrations=[Migration(1, *actions)])


class Age(enum.Enum):
    YOUNG, OLD = "young adult", "elder"


class Swapped(enum.Enum):
    A, B = "B", "A"


class Facing(enum.Enum):
    N, S = (0, -1), (0, 1)


class Rank(enum.IntEnum):
    LOW, HIGH = 1, 2


class Rights(enum.IntFlag):
    READ, WRITE = 1, 2


class Point(NamedTuple):
    x: int
    y: int


class Options(TypedDict):
    age: Age


@dataclass
class Sword:
    damage: int


@dataclass
class Potion:
    heal: int


class Hero:
    def __init__(self, health=1):
        self.health = health

    def curse(self):
        self.is_cursed = True


SAME = [{"$schema": "x", "a": {"$value": 5}}, {"$$": 1, "$$x": {"$type": "tuple", "$value": []}}, {"$ref": 0}]
CASES = [
    *((value, Any, value) for value in SAME),
    ({"$gold": 1}, dict[str, int], {"$gold": 1}),
    ({1: "a"}, dict[int, str], {1: "a"}),
    ({1.5: "a", float("inf"): "b"}, dict[float, str], {1.5: "a", float("inf"): "b"}),
    ({True: 1, None: 2}, dict[bool | None, int], {True: 1, None: 2}),
    ({"(1, 2)": "a", "3,4": "b"}, dict[tuple[int, int], str], {(1, 2): "a", (3, 4): "b"}),
    ({"1,2": 3, "('a', 4)": 5}, dict[tuple[str, int], int], {("1", 2): 3, ("a", 4): 5}),
    ("[9007199254740993.0]", list[int], [9007199254740993]),
    ({"elder": 1}, collections.Counter[Age], collections.Counter({Age.OLD: 1})),
    ({Rank.HIGH: [Rights(3)]}, dict[Rank, list[Rights]], {Rank.HIGH: [Rights(3)]}),
    ([float("-inf"), 1], list[float], [float("-inf"), 1]),
    ([5.0, 1], tuple[int, bool], (5, True)),
    (["young adult", "OLD", None], list[Age | None], [Age.YOUNG, Age.OLD, None]),
    (["A", "B"], list[Swapped], [Swapped.B, Swapped.A]),
    ([[0, 1]], list[Facing], [Facing.S]),
    (["2030-01-02 03:04:05"], list[datetime.datetime], [datetime.datetime(2030, 1, 2, 3, 4, 5)]),
    (["-1 day, 2:03:04.5", 90], list[datetime.timedelta], [datetime.timedelta(-1, 7384.5), datetime.timedelta(0, 90)]),
    ("[0.10000000000000000001]", list[Decimal], [Decimal("0.10000000000000000001")]),
    ([{"damage": 1}, {"heal": 2}], list[Sword | Potion], [Sword(1), Potion(2)]),
    ([Point(1, 2)], set[Point], {Point(1, 2)}),
    ({"age": "elder"}, Options, {"age": Age.OLD}),
    ([vars(Hero(3))], list[Hero], [Hero(3)]),
]


@pytest.mark.parametrize(("written", "annotation", "expected"), CASES)
def test_what_json_dump_wrote(written, annotation, expected):
    for schema in (annotation, step(annotation)):
        assert_same(expected, read(written, schema, strict=True))


class Cat(pydantic.BaseModel):
    kind: Literal["cat"] = "cat"
    cat_id: str = pydantic.Field("1", alias="ID")


class Dog(pydantic.BaseModel):
    kind: Literal["dog"] = "dog"
    cat_id: str = pydantic.Field("2", serialization_alias="ID")


class Names(pydantic.RootModel[list[str]]): ...


class Home(pydantic.BaseModel, extra="allow"):
    pets: list[Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]]
    names: Names
    age: Age
    wait: datetime.timedelta
    since: datetime.datetime
    raw: bytes
    price: Decimal
    key: uuid.UUID
    path: pathlib.Path
    pattern: re.Pattern
    grid: dict[tuple[int, int], set[Rank]]
    flags: dict[bool, Point]

    @pydantic.computed_field
    def count(self) -> int:
        return len(self.pets)


@settings(max_examples=25, derandomize=True, database=None, deadline=None)
@given(st.timedeltas(datetime.timedelta(-9999), datetime.timedelta(9999)), st.text(), st.booleans())
def test_what_pydantic_wrote(wait, text, by_alias):
    home = Home(
        pets=[Dog(), Cat(ID="9")],
        names=[text],
        age=Age.OLD,
        wait=wait,
        raw=text.encode(),
        since="2030-01-02T03:04:05Z",
        price="1.50",
        key=uuid.UUID(int=1),
        path="a/b",
        pattern="a+",
        grid={(1, 2): {Rank.LOW}},
        flags={True: (1, 2)},
        more={"$a": 1},
    )
    assert read(home.model_dump_json(by_alias=by_alias), Home, strict=True) == home


class Camel(msgspec.Struct, rename="camel"):
    max_hp: int


def test_what_msgspec_wrote():
    assert read(msgspec.json.encode(Camel(3)).decode(), Camel) == Camel(3)


@dataclass
class Event:
    day: int


@dataclass
class Raid(Event):
    kind: Literal[Age.OLD] = Age.OLD


@dataclass
class Feast(Event):
    kind: Literal[Age.YOUNG] = Age.YOUNG


def test_a_literal_field_tells_subclasses_apart_and_nothing_else_is_guessed():
    events = [Raid(1), Feast(2), Event(3)]
    text = json.dumps(list(map(dataclasses.asdict, events)), default=lambda member: member.value)
    assert read(text, list[Event]) == events
    with pytest.raises(SchemaMismatch, match="could be any of"):
        read([{"day": 1}], list[Raid | Feast])
    with pytest.raises(SchemaMismatch, match=r"at \[0\].kind"):
        read([{"day": 1, "kind": "other"}], list[Raid])


def test_a_migration_sees_the_file_as_it_is_and_gives_enums_by_name():
    def reshape(data):
        assert data == {"$$v": 1, "old": ["A"]}
        return [*data["old"], "A"]

    assert read({"$v": 1, "old": ["A"]}, step(list[Swapped], reshape)) == [Swapped.B, Swapped.A]
    assert read({}, step(Options, add_default("age", "OLD"))) == {"age": Age.OLD}


def test_the_migrations_of_ordinary_saves_work():
    assert read([{"hp": 7}], step(list[Hero], each("Hero", rename("hp", "health"))))[0].health == 7
    assert read({"ID": "a"}, step(Cat, convert("cat_id", str.upper))).cat_id == "A"
    assert read(["elder", "baby"], step(list[Age], remap("", {"OLD": "YOUNG", "BABY": "YOUNG"}))) == [Age.YOUNG] * 2
    with pytest.raises(SchemaMismatch, match="elder"):  # It may have been the value of either OLD or BABY.
        read(["elder"], step(list[Age], remap("", {"OLD": "YOUNG", "BABY": "OLD"})))
    assert read({"elder": 1}, step(dict[Age, int], remap("", {"OLD": "YOUNG"}))) == {Age.YOUNG: 1}


def test_attributes_are_kept_if_the_class_knows_them():
    assert vars(read({"health": 1, "is_cursed": True}, Hero)) == {"health": 1, "is_cursed": True}
    for annotation, data in [(Hero, {"health": 1, "hp": 2}), (Sword, {"damage": 1, "hp": 2})]:
        with pytest.raises(SchemaMismatch, match="has the field 'hp'"):
            read(data, annotation)


def test_a_number_or_null_that_breaks_its_annotation_is_kept_unless_the_manager_is_strict():
    for damage in (5.5, None):
        assert read({"damage": damage}, Sword, on_warning=len) == Sword(damage)
        with pytest.raises(SchemaMismatch):
            read({"damage": damage}, Sword, strict=True)
    for wrong in ({"damage": "5"}, {"damage": [5]}, [], "null"):
        with pytest.raises(SchemaMismatch):
            read(wrong, Sword)
    with pytest.raises(SchemaMismatch, match="equal once loaded"):
        read({"1": 1, "1.0": 2}, dict[float, int])


def test_encodings_damage_and_limits():
    for raw in ('["é"]'.encode("utf-8-sig"), '["é"]'.encode("utf-16"), gzip.compress('["é"]'.encode())):
        assert imported(raw, list[str], kind="json") == ["é"]
    for raw in (b"", b'{"a": 1', b"[1] [2]", '["é"]'.encode("cp1252"), b"[" + b"1" * 5000 + b"]"):
        with pytest.raises(CorruptData):
            imported(raw, Any, kind="json")
    for text in ("[" * 100_000, "[" * 300 + "]" * 300, json.dumps([[]] * 50_000)):
        with pytest.raises(TooLarge):
            read(text, Any, limits=Limits(max_memory=1 << 20))


def test_a_tuple_key_keeps_its_quotes_brackets_and_escapes():
    keys = [("it's", 1), ("a\\b\n\x00é", 2), ("a, b", 3), ("'\"", 4), (" ", 5)]
    assert list(read({str(key): 0 for key in keys}, dict[tuple[str, int], int])) == keys
    assert read({"(a) b,'c'": 0, "d,": 1}, dict[tuple[str, str], int]) == {("(a) b", "'c'"): 0, ("d", ""): 1}


def test_hexadecimal_is_not_taken_for_base64():
    with pytest.raises(SchemaMismatch, match="hexadecimal or Base64"):
        read(["deadbeef"], list[bytes])
    assert read(["deadbeef"], step(list[bytes], lambda old: [*map(bytes.fromhex, old)])) == [b"\xde\xad\xbe\xef"]
    assert read(["AAAAAAAA"], list[bytes]) == [bytes(6)]


Hex = Annotated[
    bytes,
    pydantic.PlainSerializer(lambda raw: raw.hex()),
    pydantic.BeforeValidator(lambda given: bytes.fromhex(given) if isinstance(given, str) else given),
]


class Cell(pydantic.BaseModel):
    x: int
    y: int

    @pydantic.model_serializer
    def _write(self):
        return f"{self.x}:{self.y}"

    @pydantic.model_validator(mode="before")
    @classmethod
    def _read(cls, given):
        return dict(zip("xy", given.split(":"), strict=True)) if isinstance(given, str) else given


class Shop(pydantic.BaseModel):
    price: float = pydantic.Field(alias="Price")
    logo: pydantic.Base64Bytes
    motto: pydantic.Base64Str
    stock: dict[int, Hex]
    cells: list[Cell]

    @pydantic.field_serializer("price")
    def _in_cents(self, price):
        return price * 100

    @pydantic.field_validator("price", mode="before")
    @classmethod
    def _from_cents(cls, price, info):
        return price / 100 if info.mode == "json" else price


@pytest.mark.parametrize("by_alias", [False, True])
def test_what_a_models_own_serializers_wrote_is_read_by_its_validators(by_alias):
    shop = Shop(Price=5, logo=b"aGk=", motto="aGk=", stock={1: b"hi"}, cells=[Cell(x=1, y=2)])
    text = shop.model_dump_json(by_alias=by_alias)
    assert read(text, Shop, strict=True) == read(text, step(Shop), strict=True) == shop
    with pytest.raises(SchemaMismatch, match="its validators do not read"):
        read(text.replace("6869", "zz"), Shop)
