"""A value keeps its class when the annotation that told it is loosened in a later release."""

import enum
import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import pygame
import pytest
from support.cli import run
from support.roundtrip import loaded_as, refused_at_load

from longsave import (
    Migration,
    MigrationFailed,
    SaveManager,
    SaveMigration,
    Schema,
    SchemaMismatch,
    SqliteStore,
    Status,
    Verifier,
    add_default,
    convert,
    each,
    move,
    rename,
    set_value,
    signing,
)


class Job(enum.Enum):
    MAGE = 1


@dataclass
class Item:
    job: Job = Job.MAGE


@dataclass
class Wand(Item):
    pass


class Usable(Protocol):
    job: Job


def comes_back_under(value, old, new, **settings):
    for copy in loaded_as(value, Schema(old), Schema(new, types=[Job, Item], **settings)):
        assert repr(copy) == repr(value)


@pytest.mark.parametrize(
    ("value", "old", "new"),
    [
        ([Item()], list[Item], list[Any]),
        ([Item()], list[Item], list[Usable]),
        ([Wand()], list[Wand], list[Item]),
        (Job.MAGE, Job, Job | str),
        ((1, Job.MAGE), tuple[int, Job], Sequence[Any]),
        ({7: (1, 2)}, dict[int, tuple[int, int]], dict[int | str, Any]),
        ({Job.MAGE: b"ab"}, dict[Job, bytes], dict),
        ([math.inf], list[float], list[float | str]),
        (pygame.Vector2(1, 2), pygame.Vector2, Any),
        (defaultdict(int, a=1), defaultdict[str, int], Any),
        (defaultdict(int, a=1), defaultdict[str, int], defaultdict[str, int | None]),
        (defaultdict(Wand), defaultdict[str, Wand], defaultdict[str, Item]),
    ],
)
def test_a_value_keeps_its_class(value, old, new):
    comes_back_under(value, old, new)


def test_a_dataclass_becomes_a_plain_class():
    @dataclass
    class Hero:
        item: Item = field(default_factory=Item)
        at: tuple[int, int] = (1, 2)

    class Later:
        __save_name__ = "Hero"

        def __init__(self, item, at):
            self.item, self.at = item, at

    for hero in loaded_as(Hero(), Schema(Hero), Schema(Later, types=[Item])):
        assert vars(hero) == {"item": Item(), "at": (1, 2)}


def test_a_change_to_another_type_still_reads_the_data_as_that():
    assert loaded_as([Job.MAGE], Schema(list[Job]), Schema(tuple[str, ...]))[0] == ("MAGE",)
    assert loaded_as(Item(), Schema(Item), Schema(dict[str, str]))[0] == {"job": "MAGE"}


def test_a_class_that_is_not_listed_is_refused_and_does_not_load_as_a_dict():
    for new in (Schema(list[Any]), Schema(list[Any], version=2, migrations=[Migration(1)])):
        assert refused_at_load([Item()], Schema(list[Item]), new, match="saved as a 'Item'.*types=").path == "[0]"


def test_what_a_migration_has_converted_stays_as_it_left_it():
    for annotation, types in [(Any, [Job]), (str, [])]:
        new = Schema(list[annotation], types=types, version=2, migrations=[Migration(1, convert("[*]", str.lower))])
        assert loaded_as([Job.MAGE], Schema(list[Job]), new) == [["mage"]] * 4


def test_a_field_that_is_renamed_too():
    @dataclass
    class Hero:
        bag: list[Item]

    @dataclass
    class Later:
        pack: Any

    new = Schema(Later, types=[Item], version=2, migrations=[Migration(1, rename("bag", "pack"))])
    assert loaded_as(Hero([Item()]), Schema(Hero), new) == [Later([Item()])] * 4


def test_a_record_that_a_migration_has_moved():
    @dataclass
    class Later:
        __save_name__ = "Item"
        job: Job | str

    new = Schema(Later, version=2, migrations=[Migration(1, lambda data: data[0])])
    assert loaded_as([Item()], Schema(list[Item]), new) == [Later(Job.MAGE)] * 4


@dataclass
class Hero:
    bag: list[Item]
    job: Job
    rooms: dict[int, tuple[int, int]]


def pack_up(data):
    return {"all": {name: data[name] for name in ("bag", "job", "rooms")}}


@dataclass
class Packed:
    all: dict[str, Any]


class Repacking(Packed):
    __save_name__ = "Hero"
    __migrate__ = staticmethod(pack_up)


@pytest.mark.parametrize(
    ("cls", "actions"),
    [(Packed, [move(name, f"all.{name}") for name in ("bag", "job", "rooms")]), (Packed, [pack_up]), (Repacking, None)],
)
def test_values_keep_their_classes_wherever_a_migration_moves_them(cls, actions):
    hero = Hero([Item()], Job.MAGE, {7: (1, 2)})
    steps = {} if actions is None else {"version": 2, "migrations": [Migration(1, *actions)]}
    for copy in loaded_as(hero, Schema(Hero), Schema(cls, types=[Item, Job], **steps)):
        assert copy.all == vars(hero)


def test_a_value_that_a_migration_has_replaced_is_not_forced_into_the_old_class():
    steps = [Migration(1, set_value("[0]", {"id": "rope"}), set_value("[1]", [1, 1]))]
    new = Schema(list[Any], types=[Item], version=2, migrations=steps)
    assert loaded_as((Item(), {1}), Schema(tuple[Item, set[int]]), new) == [[{"id": "rope"}, [1, 1]]] * 4


def test_each_is_refused_where_it_would_pass_records_by():
    @dataclass
    class Coin:
        worth: int

    old, value = Schema(tuple[Coin, Any]), (Coin(1), Coin(2))
    steps = [each("Coin", convert("worth", lambda worth: worth * 10))]
    with pytest.raises(MigrationFailed, match="Coin records that carry none"):
        loaded_as(value, old, Schema(old.type, version=2, migrations=[Migration(1, *steps)]))
    steps.append(convert("[0].worth", lambda worth: worth * 10))
    assert loaded_as(value, old, Schema(old.type, version=2, migrations=[Migration(1, *steps)]))[0] == (
        Coin(10),
        Coin(20),
    )


@pytest.mark.parametrize("action", [lambda item: item.update(id="rope"), add_default("is_cursed", True)])
def test_each_is_refused_for_a_function_or_a_new_field_too(action):
    new = Schema(list[Item], version=2, migrations=[Migration(1, each("Item", action))])
    with pytest.raises(MigrationFailed, match="Item records that carry none"):
        loaded_as([Item()], Schema(list[Item]), new)


def game(root, annotation, key="bag", **options):
    saves = SaveManager(root, **options)
    return saves, saves.track(key, Schema(annotation, types=[Item, Wand]), default=lambda: [Wand()])


def test_it_holds_through_a_copy_a_conversion_a_missing_mod_and_a_renamed_provider(tmp_path):
    saves, _ = game(tmp_path, list[Wand])
    saves.track("gold", int)
    saves.save("a")
    saves.copy("a", "b")
    run("convert", str(tmp_path / "b"), "--format", "bin")
    without = SaveManager(tmp_path)
    without.track("gold", int)
    without.load("b"), without.save("c")
    later, bag = game(tmp_path, Any, "pack", version=2, migrations=[SaveMigration(1, rename("bag", "pack"))])
    bag.value = None
    assert later.load("c") and bag.value == [Wand()]


def test_menu_data(tmp_path):
    old, new = SaveManager(tmp_path), SaveManager(tmp_path)
    old.register_menu(tuple[int, int], lambda: (1, 2)), new.register_menu(Any, lambda: None)
    old.track("gold", int), old.save("a")
    assert new.read_menu("a") == (1, 2)


def test_each_chunk_keeps_the_types_that_it_was_written_under(tmp_path):
    def world_of(annotation):
        saves = SaveManager(SqliteStore(tmp_path))
        world = saves.track_chunks("world", int, Schema(annotation, types=[Item]))
        saves.resume("a")
        return saves, world

    saves, world = world_of(Item)
    world[1] = Item()
    saves.save("a")
    saves, world = world_of(Any)
    world[2] = {"job": "MAGE"}
    saves.save("a")
    assert dict(world_of(Any)[1]) == {1: Item(), 2: {"job": "MAGE"}}


def test_a_dict_that_becomes_chunks(tmp_path):
    old, new = SaveManager(SqliteStore(tmp_path)), SaveManager(SqliteStore(tmp_path))
    old.track("world", dict[int, dict[str, Item]]).value = {1: {"2": Item()}}
    old.save("a")
    world = new.track_chunks("world", int, Schema(Any, types=[Item]))
    assert new.load("a") and dict(world) == {1: {"2": Item()}}


def test_a_loosened_key_that_would_not_find_its_chunk_is_refused(tmp_path):
    old, new = SaveManager(SqliteStore(tmp_path)), SaveManager(SqliteStore(tmp_path))
    old.track_chunks("world", Job, str)[Job.MAGE] = "built"
    old.save("a")
    new.track_chunks("world", Job | str, str)
    with pytest.raises(SchemaMismatch, match="would not find"):
        new.load("a")


def with_note(path, change):
    metadata = json.loads(Path(path, "metadata.json").read_text())
    notes = metadata["Data"]["SerializerMetadata"]["Providers"]["longsave.types"]
    notes["bag"] = change(notes["bag"])
    Path(path, "metadata.json").write_text(json.dumps(metadata))


def test_a_seal_covers_the_note(tmp_path):
    keys = signing.keypair()
    saves, bag = game(
        tmp_path, list[Item], signer=lambda digest: signing.seal(digest, keys.secret, sequence=1, subject="a")
    )
    bag.value = [Item()]
    saves.save("a")
    reader, _ = game(tmp_path, list[Item], verifier=Verifier(keys.public, subject="a"), editable=True)
    assert reader.try_load("a")
    with_note(tmp_path / "a", lambda note: note.replace("Item", "Wand"))
    assert "seal" in reader.try_load("a").message


@pytest.mark.parametrize(
    "note", ["{}", "[[],[]]", '[[{"$list":3}],[]]', '[[{}],[["A",{"b":-1}]]]', pytest.param("[" * 2_000_000, id="long")]
)
def test_a_malformed_note_is_damage(tmp_path, note):
    saves, _ = game(tmp_path, list[Wand], editable=True)
    saves.save("a")
    with_note(tmp_path / "a", lambda _: note)
    result = saves.try_load("a")
    assert result.status is Status.CORRUPT_DATA and "note of types" in result.message
