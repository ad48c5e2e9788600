"""A value that breaks only its annotation never stops a player from saving."""

import enum
import json
from dataclasses import dataclass, field, make_dataclass
from decimal import Decimal
from typing import Annotated, Any, Literal, TypedDict

import pytest
from annotated_types import Ge
from support.roundtrip import FORMATS, as_if_large, loaded, saved
from support.sameness import assert_same

from longsave import (
    Code,
    MemoryStore,
    Migration,
    SaveManager,
    Schema,
    SchemaMismatch,
    Unknown,
    convert,
    durable,
    parse,
    to_data,
)


class Mood(enum.Enum):
    CALM = 1


class Stats(TypedDict):
    strength: int


@dataclass
class Hero:
    hp: Annotated[int, Ge(0)] = 10
    name: str = "Rook"
    notes: list[Any] = field(default_factory=list)


@pytest.mark.parametrize(
    ("value", "annotation"),
    [
        (2.5, int),
        (True, int),
        (None, str),
        (None, Mood),
        ("CALM", Mood),
        ("1.5", Decimal),
        ([1, 2], tuple[int, int]),
        ((1, 2, 3), tuple[int, int]),
        ({"a": 1, 2: 2}, dict[int, int]),
        ({"a": 1, "b": 2}, dict[Literal["a"], int]),
        ([1, "a"], list[int] | list[str]),
        ("c", Literal["a", "b"]),
        ({"luck": 1}, Stats),
        ({"hp": 1}, Hero),
        (Hero(), list[int]),
        (float("inf"), int),
    ],
)
def test_it_comes_back_as_it_was_and_is_refused_where_the_types_are_strict(value, annotation):
    holder = make_dataclass("Holder", [("held", annotation)])
    state = [holder(value), holder(value)]
    schema, later = (Schema(list[holder], types=[Hero], version=n, migrations=[Migration(1)][: n - 1]) for n in (1, 2))
    for serializer in FORMATS:
        store = saved(state, schema, serializer, strict=False)
        with as_if_large():
            assert_same(state, loaded(store, schema, serializer))
        for each in (schema, later):
            assert_same(state, loaded(store, each, serializer))
            with pytest.raises(SchemaMismatch) as caught:
                loaded(store, each, serializer, strict=True)
            assert caught.value.path.startswith("[0].held")
    for strictly in (to_data, durable.encode, lambda *given: saved(*given, FORMATS[0], strict=True)):
        with pytest.raises(SchemaMismatch):
            strictly(state, schema)


def game(store, schema=Hero, **options):
    warnings = []
    saves = SaveManager(store, on_warning=warnings.append, **options)
    return saves, saves.track("hero", schema), warnings


def test_each_path_is_warned_of_once_and_the_last_save_without_any_is_kept():
    saves, hero, warnings = game(MemoryStore())
    saves.save("slot")
    hero.value.hp /= 4
    for _ in range(4):
        saves.save("slot")
    hero.value.name = None
    saves.save_in_background("slot").result()
    assert [("at hp" in each, "at name" in each) for each in warnings] == [(True, False), (False, True)]
    (kept,) = saves.kept("slot")
    assert (saves.read(kept)["hero"], saves.read("slot")["hero"]) == (Hero(), Hero(2.5, None))
    for strictly in (saves.validate_registrations, lambda: saves.write("other", saves.read("slot"))):
        with pytest.raises(SchemaMismatch):
            strictly()


def test_contracts_and_nan_are_still_refused():
    saves, hero, _ = game(MemoryStore())
    for hp, code in [(-0.5, Code.CONTRACT), (float("nan"), Code.NAN)]:
        hero.value.hp = hp
        with pytest.raises(SchemaMismatch) as caught:
            saves.save("slot")
        assert (caught.value.path, caught.value.code) == ("hp", code)


def test_a_migration_can_compute_with_a_number_that_drifted():
    saves, hero, _ = game(store := MemoryStore())
    hero.value.hp = 2.5
    saves.save("slot")
    saves, hero, _ = game(store, Schema(Hero, version=2, migrations=[Migration(1, convert("hp", lambda hp: hp * 3))]))
    saves.load("slot")
    assert hero.value.hp == 7.5


def test_a_mismatch_that_the_file_does_not_flag_is_refused():
    old = make_dataclass("Hero", [("hp", int), ("name", Any)])
    saves, hero, _ = game(store := MemoryStore(), old)
    hero.value = old(2.5, 7)
    saves.save("slot")
    assert game(store)[0].try_load("slot").error.path == "name"


def test_the_flag_is_in_the_file_and_needs_format_2(tmp_path):
    saves, hero, _ = game(tmp_path)
    formats = []
    for hero.value.hp in (1, 2.5):
        saves.save("slot")
        formats.append(json.loads((tmp_path / "slot/metadata.json").read_bytes())["Data"]["Format"])
    assert formats == [1, 2]
    assert json.loads((tmp_path / "slot/hero.json").read_bytes())["Data"]["hp"] == {
        "$type": "longsave.Mismatch",
        "$value": 2.5,
    }


def test_a_refusal_lists_every_path_that_cannot_be_saved():
    saves, hero, _ = game(MemoryStore())
    hero.value = Hero(hp=2.5, notes=[map(str, []), {"k": lambda: 1}, json.JSONDecoder, map(str, [])])
    with pytest.raises(SchemaMismatch) as caught:
        saves.save("slot")
    assert {each.path for each in caught.value.problems} == {"notes[0]", "notes[1]['k']", "notes[2]", "notes[3]"}
    assert all(words in str(caught.value) for words in ("notes[0]", "1 more like it", "notes[1]['k']", "types=[json]"))


def test_a_removed_mods_enum_member_is_held_until_it_is_back():
    modded = enum.Enum("Mood", "CALM FERAL")
    annotation = dict[Mood | Unknown, list[Mood | Unknown]]
    for serializer in FORMATS:
        store = saved({modded.FERAL: [modded.CALM, modded.FERAL]}, dict[modded, list[modded]], serializer)
        without = loaded(store, annotation, serializer)
        ((key, (calm, feral)),) = without.items()
        assert (calm, feral, feral.name, feral.data) == (Mood.CALM, key, "Mood", {"$value": "FERAL"})
        back = loaded(
            saved(without, annotation, serializer), dict[modded | Unknown, list[modded | Unknown]], serializer
        )
        assert back == {modded.FERAL: [modded.CALM, modded.FERAL]}
    with pytest.raises(SchemaMismatch, match="no member"):
        parse("FERAL", Mood)
