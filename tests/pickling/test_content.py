"""The game's fixed objects are saved by id, and globals by name."""

import enum
import threading
import types
from dataclasses import dataclass
from typing import Any

import pytest
from support.roundtrip import copies, loaded_as, refused, refused_at_load

from longsave import Code, Content, MemoryStore, Migration, SaveManager, Schema, Status, Unknown, each, remap, to_data


@dataclass(eq=False)
class Weapon:
    damage: int


@dataclass
class Hero:
    weapon: Weapon
    anything: Any = None


def schema(table, annotation=Hero, **options):
    return Schema(annotation, content={"items": table}, **options)


def test_a_rebalance_reaches_old_saves_and_a_copy_stays_a_copy():
    old, new = {"sword": Weapon(4)}, {"sword": Weapon(9)}
    hero = Hero(old["sword"], {old["sword"]: [Weapon(4)]})
    assert to_data(hero, schema(old))["weapon"] == {"$type": "content:items", "$value": "sword"}
    for copy in loaded_as(hero, schema(old), schema(new)):
        assert copy.weapon is new["sword"]
        assert copy.anything[new["sword"]][0].damage == 4
    assert {copy.weapon.damage for copy in loaded_as(hero, Hero, schema(new))} == {4}


def test_every_kind_of_table_works_and_its_objects_need_not_be_savable():
    lock, kind = threading.Lock(), enum.Enum("Kind", "DOOR")
    module = types.ModuleType("assets")
    vars(module).update(door=lock, MAX_HP=10, ORIGIN=(0, 0), threading=threading)
    tables = [
        {"door": lock},
        {7: lock},
        {kind.DOOR: lock},
        lambda: {"door": lock},
        module,
        type("A", (), {"door": lock}),
    ]
    for table in tables:
        assert copies([lock, 10, module.ORIGIN], Any, content={"assets": table}) == [[lock, 10, (0, 0)]] * 9
    assert to_data(10, Schema(Any, content={"assets": module})) == 10


def test_an_id_that_is_gone_is_refused_remapped_replaced_or_held():
    old, new, stick = {"axe": Weapon(5)}, {"hatchet": Weapon(6)}, Weapon(0)
    hero = Hero(old["axe"])
    error = refused_at_load(hero, schema(old), schema(new))
    assert (error.code, error.name, error.path) == (Code.UNKNOWN_CONTENT, "axe", "weapon")
    for action in (remap("weapon", {"axe": "hatchet"}), each("content:items", remap("$value", {"axe": "hatchet"}))):
        later = schema(new, version=2, migrations=[Migration(1, action)])
        assert {copy.weapon for copy in loaded_as(hero, schema(old), later)} == {new["hatchet"]}
    assert {copy.weapon for copy in loaded_as(hero, schema(old), schema(Content(new, {"axe": stick}.get)))} == {stick}
    for held in loaded_as(old["axe"], schema(old, Weapon), schema(new, Weapon | Unknown)):
        assert loaded_as(held, schema(new, Weapon | Unknown), schema(old, Weapon))[0] is old["axe"]


def test_content_is_held_to_the_annotation():
    table = {"sword": [1]}
    assert refused(Hero(table["sword"]), Hero, content={"items": table}).code is Code.WRONG_TYPE
    old = {"sword": Weapon(1)}
    assert refused_at_load(Hero(old["sword"]), schema(old), schema(table)).path == "weapon"


def test_attributes_are_restored_on_their_owner_and_reset_to_their_first_values():
    class Unit:
        next_id = 0

    state = types.ModuleType("state")
    state.flags, state.hero = [], None
    saves = SaveManager(store := MemoryStore())
    saves.track_attributes("ids", Unit, "next_id")
    saves.track_attributes("state", state, "flags", "hero", schema=Schema(dict[str, Any], types=[Weapon]))
    weapon = saves.track("weapon", Weapon, default=lambda: Weapon(1))
    Unit.next_id, state.hero = 5, weapon.value
    state.flags.append("met the king")
    saves.save("slot")
    saves.reset()
    assert (Unit.next_id, state.flags, state.hero) == (0, [], None)
    saves.load("slot")
    assert (Unit.next_id, state.flags, state.hero) == (5, ["met the king"], weapon.value)

    Unit.next_id, Unit.deaths = 0, 0
    later = SaveManager(store)
    later.track_attributes("ids", Unit, "next_id", "deaths")
    Unit.deaths = 3
    later.load("slot")
    assert (Unit.next_id, Unit.deaths) == (5, 0)
    renamed = SaveManager(store)
    renamed.track_attributes("ids", Unit, "deaths")
    assert renamed.try_load("slot").status is Status.SCHEMA_MISMATCH
    with pytest.raises(ValueError, match="'nothing'"):
        renamed.track_attributes("other", Unit, "nothing")
