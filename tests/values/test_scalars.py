"""Scalars, enums and flags."""

import decimal
import enum
import math
import random
import re
import uuid
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import pytest
from support.roundtrip import comes_back, copies, loaded_as, refused, refused_at_load

from longsave import AllowNaN, Schema, SchemaMismatch, TooLarge, parse, to_data

OSLO = ZoneInfo("Europe/Oslo")


def used_dice():
    dice = random.Random(7)
    dice.gauss()
    return dice


SCALARS = {
    "None": [None],
    "bool": [True, False],
    "int": [0, -1, 2**53 + 1, 2**63, -(2**63) - 1, 2**64, 10**4299, -(10**4299), 10**5000, -(7**20_000)],
    "float": [0.0, -0.0, 0.1, 1e-5, 1e16, 5e-324, 1.7976931348623157e308, math.inf, -math.inf],
    "complex": [0j, complex(-0.0, -0.0), complex(0.0, -0.0), complex(math.inf, 1e-7), 1.5 - 2j],
    "str": ["", "Infinity", "$type", 'a\x00\n\\"', "é🗡", "\ud800", "\udc00\ud800", "\ud83d\udde1", "\ufeff"],
    "bytes": [b"", bytes(range(256))],
    "bytearray": [bytearray(), bytearray(b"\x00\xff")],
    "Decimal": [Decimal(text) for text in ("1.50", "-0", "0E-7", "1E+999999999", "Infinity", "0." + "3" * 90)],
    "Fraction": [Fraction(0), Fraction(-1, 3), Fraction(10**300, 7)],
    "datetime": [
        datetime.min,
        datetime.max,
        datetime(2030, 1, 2, fold=1),
        datetime(2030, 1, 2, tzinfo=UTC),
        datetime(2030, 1, 2, tzinfo=timezone(-timedelta(hours=3, seconds=1, microseconds=5))),
        datetime(2024, 10, 27, 2, 30, tzinfo=OSLO),
        datetime(2024, 10, 27, 2, 30, tzinfo=OSLO, fold=1),
        datetime(2024, 3, 31, 2, 30, tzinfo=OSLO),
        datetime(1800, 1, 1, tzinfo=ZoneInfo("Etc/GMT+5")),
    ],
    "date": [date.min, date.max],
    "time": [time.min, time.max, time(1, tzinfo=UTC), time(1, tzinfo=OSLO, fold=1)],
    "timedelta": [timedelta.min, timedelta.max, timedelta(0), -timedelta.resolution, timedelta(hours=36)],
    "UUID": [uuid.UUID(int=0), uuid.UUID(int=2**128 - 1)],
    "PurePosixPath": [PurePosixPath(), PurePosixPath("//a/b\\c"), PurePosixPath("\udcff")],
    "PureWindowsPath": [PureWindowsPath("C:/a/b"), PureWindowsPath("//host/share/a"), PureWindowsPath("C:a")],
    "Path": [Path("maps/one.txt")],
    "Pattern": [re.compile(""), re.compile("(?i)a+", re.MULTILINE | re.ASCII), re.compile(b"\xff.", re.DOTALL)],
    "Random": [random.Random(1), used_dice()],
}


@pytest.mark.parametrize("name", SCALARS)
def test_a_scalar_comes_back_declared_under_any_and_as_a_key(name):
    values = SCALARS[name]
    cls = type(values[0])
    comes_back(values, list[cls])
    comes_back(values, Any)
    for value in values:
        comes_back(value, cls)
    if cls is not bytearray:
        comes_back([{value: 1} for value in values], list[dict[cls, int]])


def test_every_scalar_keeps_its_kind_in_one_union():
    values = [value for each in SCALARS.values() for value in each]
    union = type(None)
    for cls in dict.fromkeys(map(type, values)):
        union |= cls
    comes_back(values, list[union])


def test_paths_may_be_declared_by_their_base():
    comes_back([Path("a"), PurePosixPath("a"), PureWindowsPath("a")], list[PurePath])
    assert to_data(Path("a/b"), Path) == "a/b"


def test_dice_go_on_as_they_would_have():
    dice = used_dice()
    found = copies(dice, random.Random)
    rolls = [dice.gauss(), dice.random()]
    assert [[copy.gauss(), copy.random()] for copy in found] == [rolls] * len(found)


def test_an_int_in_a_float_field_stays_an_int():
    comes_back([1, 1.0, 10**400], list[float])
    comes_back([1, 1.0, math.inf, 1j], list[complex])


@pytest.mark.parametrize(
    ("value", "declared"),
    [(True, int), (True, float), (1, bool), (1.0, int), ("1", int), (None, str), (datetime(2030, 1, 1), date)],
)
def test_a_value_of_another_type_is_refused(value, declared):
    assert refused([value], list[declared], match="expected").path == "[0]"


@pytest.mark.parametrize("base", [int, str, float, bytes, Decimal, list, dict, set, tuple, random.Random])
def test_a_subclass_of_a_built_in_comes_back_as_itself_with_its_attributes(base):
    special = type("Special", (base,), {})
    value = special()
    value.note = [1]
    for copy in copies(value, base, types=[special]):
        assert (type(copy), copy.note) == (special, [1])
        assert copy.getstate() == value.getstate() if base is random.Random else copy == value


NANS = [math.nan, complex(0, math.nan), Decimal("NaN"), Decimal("-sNaN12")]


@pytest.mark.parametrize("nan", NANS, ids=str)
def test_nan_is_refused_unless_it_is_allowed(nan):
    assert refused([nan], list[type(nan)], match="AllowNaN").path == "[0]"
    refused({"a": [nan]}, Any, match="AllowNaN")
    comes_back([nan], list[Annotated[type(nan), AllowNaN]])
    comes_back([nan], Annotated[list[type(nan)], AllowNaN])
    comes_back({"a": [nan]}, Any, allow_nan=True)
    refused_at_load([nan], Schema(list[type(nan)], allow_nan=True), list[type(nan)], match="AllowNaN")


def test_allowing_nan_in_one_field_does_not_allow_it_in_the_next():
    @dataclass
    class Reading:
        raw: Annotated[float, AllowNaN]
        mean: float

    comes_back(Reading(math.nan, 1.0), Reading)
    assert refused(Reading(1.0, math.nan), Reading).path == "mean"


def test_several_nans_stay_several_members():
    nans = [float("nan"), float("nan")]
    comes_back((set(nans), dict.fromkeys(nans, 1)), tuple[set[float], dict[float, int]], allow_nan=True)


def test_the_games_decimal_context_changes_nothing():
    with decimal.localcontext(prec=2, capitals=0, traps=[]):
        comes_back([Decimal("1.23456"), Decimal("1E+9")], list[Decimal])
        with pytest.raises(SchemaMismatch):
            parse("twelve", Schema(Decimal, allow_nan=True))


def test_a_number_too_long_to_read_back_is_refused_on_save():
    for value in (Fraction(10**5000, 3), Decimal("1" * 200_000)):
        with pytest.raises(TooLarge):
            to_data(value, type(value))


def test_a_time_zone_with_rules_of_its_own_is_refused():
    class Elvish(tzinfo):
        def utcoffset(self, moment):
            return timedelta(hours=moment.month)

    for zone in (Elvish(), timezone(timedelta(microseconds=5))):
        refused([datetime(2030, 1, 1, tzinfo=zone)], list[datetime], match="ZoneInfo")


def test_a_fixed_offset_keeps_its_offset_and_its_name():
    for copy in copies(datetime(2030, 1, 1, tzinfo=timezone(timedelta(hours=1), "CET")), datetime):
        assert (copy.utcoffset(), copy.tzname()) == (timedelta(hours=1), "CET")


class Element(enum.Enum):
    FIRE = 1
    ICE = 2
    FLAME = FIRE
    SLOW = 0.00001
    ODD = (1, [2])


class Access(enum.Flag):
    NONE = 0
    READ = 1
    WRITE = 2
    BOTH = 3
    HIGH = 12
    HIGHER = 48


class Bits(enum.IntFlag):
    LOW = 1
    TOP = 8


def test_enums_and_flags_come_back():
    comes_back(list(Element), list[Element])
    comes_back(dict.fromkeys(Element, 1), dict[Element, int])
    flags = [Access(0), Access.BOTH, Access.READ | Access.HIGH, Access.HIGH | Access.HIGHER | Access.WRITE]
    comes_back(flags, list[Access])
    comes_back(dict.fromkeys(flags, 1), dict[Access, int])
    comes_back([Bits(0), Bits(9), Bits(6), Bits(2**70 + 1), Bits(-1), ~Bits.LOW, Bits(2**5000)], list[Bits])
    comes_back([Element.ICE, Bits(9), "ICE", 9], Any, types=[Element, Bits])


def test_members_with_odd_names_come_back():
    odd = enum.Enum("Odd", {"2": 1, "1": 2, "$type": 3, "a, b": 4})
    comes_back(dict.fromkeys(odd, 1), dict[odd, int])
    flags = enum.IntFlag("Flags", {"2": 1, "a, b": 4, "a": 8, "b": 16})
    comes_back([flags(number) for number in range(32)], list[flags])


def test_names_for_dotnet_are_in_its_style_unless_two_would_be_one():
    school = enum.Flag("School", "DARK_ARTS frost HolyLight A_1 A1")
    stored = to_data([*school, school(3)], Schema(list[school], naming="pascal"))
    assert stored == ["DarkArts", "Frost", "HolyLight", "A_1", "A1", "DarkArts, Frost"]
    comes_back(list(school), list[school], naming="pascal")
    assert parse("DARK_ARTS", Schema(school, naming="pascal")) is school.DARK_ARTS


def test_reordering_members_is_harmless():
    old, new = enum.Enum("Job", "MAGE THIEF"), enum.Enum("Job", "KNIGHT THIEF MAGE")
    assert loaded_as([old.MAGE, old.THIEF], list[old], list[new]) == [[new.MAGE, new.THIEF]] * 4
    old, new = enum.Flag("Can", "FLY SWIM DIG"), enum.Flag("Can", "DIG RUN SWIM FLY")
    assert loaded_as(old.FLY | old.DIG, old, new) == [new.FLY | new.DIG] * 4


def test_a_stored_number_is_read_by_value():
    assert loaded_as([2, 1, 0.00001], list[float], list[Element]) == [[Element.ICE, Element.FIRE, Element.SLOW]] * 4
    assert loaded_as({3: 1}, dict[int, int], dict[Access, int]) == [{Access.BOTH: 1}] * 4


def test_a_member_that_is_gone_is_refused_with_the_way_out():
    old = enum.Enum("Element", "FIRE WIND")
    assert refused_at_load([old.FIRE, old.WIND], list[old], list[Element], match="remap").path == "[1]"


def test_an_int_enum_in_an_int_field_stays_a_member():
    level = enum.IntEnum("Level", "EASY HARD")
    comes_back({level.EASY: level.HARD, 5: 5}, dict[int, int], types=[level])
    refused([level.EASY], list[int], match="types=")
