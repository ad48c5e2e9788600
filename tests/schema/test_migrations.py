"""Old saves load in a newer game, alike in every format."""

import enum
from collections import OrderedDict, defaultdict, deque
from dataclasses import dataclass, field, make_dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any

import pytest
from annotated_types import Ge
from support.games import FORMATS, Player, files_in, game, refused, updated, write_save

from longsave import (
    Binary,
    Gzip,
    Json,
    Migration,
    Schema,
    Status,
    Zstd,
    add_default,
    convert,
    each,
    move,
    remap,
    remove,
    rename,
    set_value,
    to_data,
)


def version_2(annotation, *actions, **options):
    return Schema(annotation, version=2, migrations=[Migration(1, *actions)], **options)


@dataclass
class OldOptions:
    nick: str = "Ash"
    loudness: float = 0.25
    cheats: bool = False


@dataclass
class Options:
    title: str
    music: float
    effects: float
    lives: Annotated[int, Ge(0)]


def split_loudness(data):
    data["music"] = data["effects"] = data.pop("loudness")


OPTIONS = Schema(
    Options,
    version=4,
    migrations=[
        Migration(2, split_loudness, to=4),
        Migration(1, rename("nick", "title"), add_default("lives", 3), remove("cheats")),
    ],
)


@pytest.mark.parametrize(
    "options",
    [{}, {"serializer": Json(indent=None), "transforms": [Gzip()]}, {"serializer": Binary(), "transforms": [Zstd()]}],
)
def test_steps_chain_and_loading_leaves_the_files_alone(tmp_path, options):
    write_save(tmp_path, "slot", {"player": (OldOptions, OldOptions())}, **options)
    before = files_in(tmp_path)
    saves, cell = game(tmp_path, OPTIONS, **options)
    result = saves.load("slot")
    assert cell.value == Options("Ash", 0.25, 0.25, 3)
    assert result.migrated == {"player": (1, 4)}
    assert files_in(tmp_path) == before
    assert saves.save("slot").providers == {"player": 4}
    assert saves.load("slot").migrated == {}


@FORMATS
def test_only_the_steps_after_the_saved_version_run(serializer):
    steps = [Migration(n, convert("", lambda text, n=n: f"{text}{n}")) for n in (1, 2, 3)]
    new = Schema(str, version=4, migrations=steps)
    loaded = [updated("", Schema(str, version=n), new, serializer) for n in (1, 2, 3, 4)]
    assert loaded == ["123", "23", "3", ""]


def explode(data):
    data["level"] = 99
    raise LookupError("no such class")


@pytest.mark.parametrize(
    ("saved", "schema", "status", "words"),
    [
        (1, Schema(Player, version=2), Status.MIGRATION_FAILED, ["from version 1", "Add Migration(1"]),
        (
            1,
            Schema(Player, version=4, migrations=[Migration(1), Migration(3)]),
            Status.MIGRATION_FAILED,
            ["from version 2", "Add Migration(2"],
        ),
        (2, Schema(Player, version=3, migrations=[Migration(1, to=3)]), Status.MIGRATION_FAILED, ["from version 2"]),
        (1, version_2(Player, explode), Status.MIGRATION_FAILED, ["version 1 to 2", "explode", "no such class"]),
        (3, Schema(Player, version=2), Status.VERSION_TOO_NEW, ["version 3", "version 2", "Update the game"]),
        (
            1,
            version_2(Player, set_value("level", "high")),
            Status.SCHEMA_MISMATCH,
            ["after migrating from version 1", "level"],
        ),
        (1, version_2(Player, set_value("", None)), Status.SCHEMA_MISMATCH, ["the root"]),
    ],
)
def test_a_failed_migration_changes_nothing_and_protects_the_save(tmp_path, saved, schema, status, words):
    write_save(tmp_path, "slot", {"player": (Schema(Player, version=saved), Player(level=5))})
    saves, player = game(tmp_path, schema)
    playing = player.value
    with refused(status, "slot 'slot'", "provider 'player'", *words, root=tmp_path):
        saves.load("slot", fallback=True)
    with refused(status, "force=True", root=tmp_path):
        saves.save("slot")
    assert player.value is playing
    assert playing == Player()


@FORMATS
def test_the_exception_of_a_step_is_the_cause(serializer):
    with refused(Status.MIGRATION_FAILED) as caught:
        updated(Player(), Player, version_2(Player, explode), serializer)
    assert isinstance(caught.value.__cause__, LookupError)


def test_an_old_file_without_data_is_a_migration_failure(tmp_path):
    write_save(tmp_path, "slot", {"player": (Player, Player())})
    (tmp_path / "slot/player.json").write_text('{"SchemaVersion": 1}', encoding="utf-8")
    assert game(tmp_path, version_2(Player), editable=True)[0].try_load("slot").status is Status.MIGRATION_FAILED
    assert game(tmp_path, editable=True)[0].try_load("slot").status is Status.CORRUPT_DATA


@FORMATS
def test_contracts_are_checked_after_the_last_step_only(serializer):
    value, old = Options("Ash", 1.0, 1.0, 1), Schema(Options)
    steps = [Migration(1, set_value("lives", -80)), Migration(2, convert("lives", abs))]
    assert updated(value, old, Schema(Options, version=3, migrations=steps), serializer).lives == 80
    with refused(Status.SCHEMA_MISMATCH) as caught:
        updated(value, old, Schema(Options, version=2, migrations=steps[:1]), serializer)
    assert (caught.value.record, caught.value.field, caught.value.value) == ("Options", "lives", -80)


@FORMATS
@pytest.mark.parametrize(
    ("old", "value", "new", "action", "expected"),
    [
        (int, 3, str, convert("", "floor {}".format), "floor 3"),
        (int, 3, int | None, set_value("", None), None),
        (int | None, None, list[int], lambda _: [], []),
        (list[str], ["a"], list[str], lambda items: items.append("b"), ["a", "b"]),
        (list[dict[str, int]], [{}, {"n": 2}], list[dict[str, int]], add_default("[*].n", 1), [{"n": 1}, {"n": 2}]),
        (dict[str, int], {"a": 1}, dict[str, int], rename("a", "b"), {"b": 1}),
        (list[str], ["map"], Player, move("", "items"), Player(items=["map"])),
    ],
)
def test_any_root_can_be_migrated(serializer, old, value, new, action, expected):
    assert updated(value, old, version_2(new, action), serializer) == expected


class Mood(enum.Flag):
    CALM = 1
    WET = 2


AWKWARD = [
    (Decimal, Decimal("1234567890.1234567890123456780")),
    (list[int], [2**31, 2**64 - 1, -(2**200)]),
    (list[float], [0.1, -0.0, float("inf"), 5e-324, 3]),
    (tuple[bytes, str, str], (b"\x00\xff", "2020-01-01T00:00:00", "Infinity")),
    (datetime, datetime(2031, 2, 3, 4, 5, 6, 7, UTC)),
    (dict[Mood, deque[int]], {Mood.CALM | Mood.WET: deque([1], 4)}),
    (dict[int, Player], {7: Player()}),
    (dict[str, int], {"$type": 1, "$$": 2, "$ref": 3}),
    (Any, {1: (Decimal("1.0"), b"x"), "k": {2}, (0, 1): OrderedDict(a=defaultdict(list, b=[1]))}),
    (list[str | Decimal], ["1.0", Decimal("1.0")]),
]


@FORMATS
@pytest.mark.parametrize(("annotation", "value"), AWKWARD)
def test_a_step_sees_what_to_data_gives_and_passing_through_loses_nothing(serializer, annotation, value):
    seen = []
    loaded = updated(value, annotation, version_2(annotation, seen.append), serializer)
    assert repr(loaded) == repr(value)
    assert repr(seen) == repr([to_data(value, annotation)])


@FORMATS
@pytest.mark.parametrize(
    "value", [9_000_000_000, 4.5, Decimal("12.50"), "text", True, b"\x01", datetime(2030, 1, 2), None, Mood.WET]
)
def test_a_default_may_be_a_ready_value(serializer, value):
    new = make_dataclass("New", [("added", type(value))])
    assert repr(updated({}, dict[str, int], version_2(new, add_default("added", value)), serializer).added) == repr(
        value
    )


@FORMATS
@pytest.mark.parametrize("annotation", [bytes, Decimal, datetime])
def test_text_that_a_step_leaves_must_be_what_the_field_is(serializer, annotation):
    with refused(Status.SCHEMA_MISMATCH, "after migrating"):
        updated("not at all!", str, version_2(annotation), serializer)


OldJob = enum.Enum("Job", "WIZARD THIEF")
Job = enum.Enum("Job", "THIEF MAGE")


@FORMATS
@pytest.mark.parametrize(
    "shape",
    [
        lambda job: (job, job(1)),
        lambda job: (list[job], [job(1)]),
        lambda job: (set[job], {job(1)}),
        lambda job: (deque[job], deque([job(1)], 2)),
        lambda job: (dict[job, int], {job(1): 1}),
        lambda job: (dict[job | int, int], {job(1): 1, 2: 3}),
        lambda job: (job | str, job(1)),
        lambda job: (Any, (job(1),)),
        lambda job: (Any, {job(1): 1}),
    ],
)
def test_remap_finds_an_enum_member_however_it_is_held(serializer, shape):
    old, value = shape(OldJob)
    new, expected = shape(enum.Enum("Job", "MAGE THIEF"))
    jobs = [type(member) for member in _members(expected)]
    schema = version_2(new, remap("", {"WIZARD": "MAGE"}), types=jobs)
    assert updated(value, Schema(old, types=[OldJob]), schema, serializer) == expected


def _members(value):
    return [value] if isinstance(value, enum.Enum) else [each for each in value if isinstance(each, enum.Enum)]


@FORMATS
def test_a_renamed_member_without_a_step_shows_the_fix(serializer):
    assert updated(OldJob.THIEF, OldJob, Job, serializer) is Job.THIEF
    with refused(Status.SCHEMA_MISMATCH, "WIZARD", "remap("):
        updated(OldJob.WIZARD, OldJob, Job, serializer)


class OldRoom:
    __save_name__ = "Room"
    gold: int
    exits: "list[OldRoom]"
    note: str

    def __init__(self, gold):
        self.gold, self.exits = gold, []


class Room:
    coins: int
    exits: "list[Room]"
    hint: str


def ring(size):
    rooms = [OldRoom(number) for number in range(size)]
    for number, room in enumerate(rooms):
        room.exits += [rooms[(number + 1) % size], rooms[number - 1]]
    return rooms[0]


def rebuilt(old):
    return {"$unset": ["hint"], "coins": old["gold"] * 10, "exits": old["exits"]}


@FORMATS
@pytest.mark.parametrize("size", [1, 2, 3000])
@pytest.mark.parametrize(
    "actions",
    [[rename("gold", "coins"), rename("note", "hint"), convert("coins", lambda gold: gold * 10)], [rebuilt]],
    ids=["in place", "replaced"],
)
def test_each_migrates_every_record_of_a_deep_cycle_once(serializer, size, actions):
    first = room = updated(ring(size), OldRoom, version_2(Room, each("Room", *actions)), serializer)
    for number in range(size):
        assert (room.coins, hasattr(room, "hint")) == (number * 10, False)
        assert room.exits[0].exits[1] is room
        room = room.exits[0]
    assert room is first


@FORMATS
def test_an_attribute_that_is_no_field_can_be_renamed_or_become_one(serializer):
    room = OldRoom(1)
    room.scent, room.clue = ("tar", 2), "look up"
    actions = [rename("gold", "coins"), rename("scent", "smell"), remove("note"), rename("clue", "hint")]
    loaded = updated(room, OldRoom, version_2(Room, *actions), serializer)
    assert vars(loaded) == {"coins": 1, "exits": [], "hint": "look up", "smell": ("tar", 2)}


@dataclass
class Party:
    leader: Player
    members: list[Player] = field(default_factory=list)


@FORMATS
def test_a_record_reached_by_two_paths_is_changed_once_and_stays_one(serializer):
    hero = Player(level=1)
    schema = version_2(Party, convert("members[*].level", lambda level: level + 1))
    party = updated(Party(hero, [hero, hero]), Party, schema, serializer)
    assert party.leader is party.members[0] is party.members[1]
    assert party.leader.level == 2


@FORMATS
def test_a_class_can_be_renamed_by_a_step(serializer):
    @dataclass
    class Item:
        weight: int

    old, new = (make_dataclass(name, [], bases=(Item,)) for name in ("Blade", "Sword"))
    schema = version_2(list[Item], each("Blade", set_value("$type", "Sword")))
    assert updated([old(3), Item(1)], list[Item], schema, serializer) == [new(3), Item(1)]


@FORMATS
def test_paths_use_the_stored_names(serializer):
    old = make_dataclass("Old", [("max_hp", int)])
    new = make_dataclass("New", [("max_life", int)])
    schema = version_2(new, rename("MaxHp", "MaxLife"), naming="pascal")
    assert updated(old(4), Schema(old, naming="pascal"), schema, serializer) == new(4)
