"""The guard on a game with `track_chunks`, and on one with `track_attributes`."""

import json
from contextlib import closing

import pytest
from support.cli import run
from support.releases import edited, load_module

from longsave import MemoryStore, SqliteStore, guard
from longsave.stores.names import DATABASE_FILE
from longsave.testing import assert_roundtrip

GAME = """
class Layer(Enum):
    SURFACE = 1
    CAVE = 2

@dataclass(frozen=True)
class At:
    x: int
    layer: Layer

@dataclass
class Mob:
    hp: int

@dataclass
class Chunk:
    gold: int = 0
    mobs: list[Mob] = field(default_factory=list)

CHUNK = Schema(Chunk)

def start(store):
    saves = SaveManager(store)
    saves.track("day", int, default=lambda: 1)
    return saves, saves.track_chunks("world", tuple[int, int], CHUNK, generate=lambda key: Chunk(7))

saves, world = start(MemoryStore())
"""
HEALTH = ("hp: int", "health: int")
AT = ("tuple[int, int]", "At")
WITH_Z = ("layer: Layer", "layer: Layer\n    z: int = 0")
AS_A_DICT = (
    'track_chunks("world", tuple[int, int], CHUNK, generate=lambda key: Chunk(7))',
    'track("world", dict[tuple[int, int], Chunk])',
)
RENAMED = ('"world"', '"map"')


def steps(*actions, first=1):
    listed = ", ".join(f"Migration({number}, {each})" for number, each in enumerate(actions, first))
    return "Schema(Chunk)", f"Schema(Chunk, version={first + len(actions)}, migrations=[{listed}])"


def whole_save(actions):
    return "SaveManager(store)", f"SaveManager(store, version=2, migrations=[SaveMigration(1, {actions})])"


TO_HEALTH = steps('rename("mobs[*].hp", "health")')


@pytest.fixture
def release(tmp_path):
    return lambda *edits, source=GAME: load_module(tmp_path, edited(source, *edits))


@pytest.fixture
def history(tmp_path):
    return tmp_path / "history"


def failures(game, history):
    return sorted(each.id for each in guard.check(game.saves, history).failures)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ((), (), []),
        ((), HEALTH, ["renamed-field:world:Mob.hp"]),
        ((), (*HEALTH, *TO_HEALTH), []),
        ((), ("gold: int", "coins: int"), ["renamed-field:world:Chunk.gold", "save:golden"]),
        ((), ("tuple[int, int]", "tuple[int, int, int]"), ["key-type:world", "save:golden"]),
        ((), ("tuple[int, int]", "str"), ["key-type:world", "save:golden"]),
        (AT, (*AT, "CAVE = 2", "CAVE = 2\n    SKY = 3"), []),
        (AT, (*AT, "CAVE = 2", "DEEP = 2"), ["key-type:world", "save:golden"]),
        (AT, (*AT, *WITH_Z), ["key-type:world", "save:golden"]),
        (AT, (*AT, "CAVE = 2", "DEEP = 2\n    CAVE = 2"), ["key-type:world", "save:golden"]),
        ((*AT, *WITH_Z), (*AT, *WITH_Z, "CAVE = 2", "CAVE = 2\n    SKY = 3"), []),
        (TO_HEALTH + HEALTH, (*HEALTH, *steps(first=2)), ["gap:world:1"]),
        ((), RENAMED, ["key:world"]),
        ((), (*RENAMED, *whole_save('rename("world", "map")')), []),
        ((), (*RENAMED, *whole_save('rename("world", "map")'), *HEALTH, *TO_HEALTH), []),
        ((), (*RENAMED, *whole_save('rename("world", "map")'), *HEALTH), ["renamed-field:map:Mob.hp"]),
        ((), (*RENAMED, *whole_save('rename("world", "map")'), *AT), ["key-type:map", "save:golden"]),
        (AS_A_DICT, (), []),
        (AS_A_DICT, HEALTH, ["renamed-field:world:Mob.hp"]),
        (AS_A_DICT, (*HEALTH, *TO_HEALTH), []),
        (AS_A_DICT, (*RENAMED, *whole_save('rename("world", "map")'), *HEALTH, *TO_HEALTH), []),
    ],
)
def test_verdicts(release, history, before, after, expected):
    guard.freeze(release(*before).saves, "1.0", history)
    report = guard.check(release(*after).saves, history)
    assert sorted(each.id for each in report.failures) == expected, report
    assert not report.unchecked, report


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ((), AS_A_DICT, "chunks:world"),
        (AS_A_DICT, ("tuple[int, int]", "int"), "retyped:world"),
        ((), (*HEALTH, *whole_save('rename("world.data.mobs[*].hp", "health")')), "renamed-field:world:Mob.hp"),
    ],
)
def test_what_no_step_can_do_for_chunks_fails(release, history, before, after, expected):
    guard.freeze(release(*before).saves, "1.0", history)
    assert any(id.startswith(expected) for id in failures(release(*after), history))


@pytest.mark.parametrize("becomes_chunks", [False, True])
def test_a_real_saves_int_keys_pass_with_a_migration(release, history, becomes_chunks):
    as_a_dict = (AS_A_DICT[0], 'track("world", Schema(dict[int, Chunk]), default=lambda: {0: Chunk(), -3: Chunk()})')
    guard.freeze(release(*as_a_dict).saves, "1.0", history)
    step = 'Chunk], version=2, migrations=[Migration(1, rename("[*].mobs[*].hp", "health"))])'
    after = ("tuple[int, int]", "int", *TO_HEALTH) if becomes_chunks else (*as_a_dict, "Chunk])", step)
    assert failures(release(*after, *HEALTH), history) == []


def test_the_draft_for_a_dict_that_became_chunks_is_for_one_chunk(release, history):
    guard.freeze(release(*AS_A_DICT).saves, "1.0", history)
    assert 'rename("mobs[*].hp", "health")' in str(guard.check(release(*HEALTH).saves, history))


def golden_chunks(history):
    return run("show", history / "1.0" / "golden", "-p", "world").json["chunks"]


def test_the_golden_save_has_a_few_chunks_and_the_live_world_is_left_alone(release, history):
    game = release()
    guard.freeze(game.saves, "1.0", history)
    assert golden_chunks(history) == 1 and len(game.world) == 0
    for x in range(40):
        game.world[x, 0].gold = x
        game.world.unload((x, 0))
        if x == 20:
            game.saves.save("slot")
    held = game.world[5, 0]
    guard.freeze(game.saves, "1.0", history, force=True)
    assert_roundtrip(game.saves)
    assert_roundtrip(game.saves, into=game.start(MemoryStore())[0])
    assert golden_chunks(history) == 8
    assert list(game.world.loaded) == [(5, 0)] and game.world[5, 0] is held
    game.saves.save("slot")
    saves, world = game.start(game.saves.store)
    saves.load("slot")
    assert {key: world[key].gold for key in world} == {(x, 0): x for x in range(40)}
    assert json.loads((history / "1.0" / "shapes.json").read_text())["providers"]["world"]["earlier"] == []


def test_a_round_trip_names_the_chunk_that_differs(release):
    game = release("CHUNK =", "Chunk.__after_load__ = lambda self: setattr(self, 'gold', min(self.gold, 99))\nCHUNK =")
    for x in range(20):
        game.world[x, 0].gold = 100 if x == 19 else 0
    with pytest.raises(AssertionError, match=r"chunk \(19, 0\)"):
        assert_roundtrip(game.saves)


def test_every_chunk_of_an_exported_slot_is_loaded_even_those_older_than_its_release(release, history, tmp_path):
    first, second = release(), release(*HEALTH, *TO_HEALTH)
    with closing(SqliteStore(tmp_path / "saves")) as store:
        saves, world = first.start(store)
        for x in range(50):
            world[x, 0].mobs.append(first.Mob(x))
        saves.save("slot")
        saves, world = second.start(store)
        saves.load("slot")
        world[0, 0].gold = 1
        saves.save("slot")
    folder = guard.freeze(second.saves, "2.0", history)
    run("export", tmp_path / "saves" / "slot", folder / "veteran.save")
    assert guard.check(second.saves, history).releases[0].saves == 2
    assert failures(second, history) == []
    picky = steps('rename("mobs[*].hp", "health"), convert("mobs[*].health", lambda hp: 1 // (hp - 33))')
    (failure,) = guard.check(release(*HEALTH, *picky).saves, history).failures
    assert failure.id == "save:veteran.save" and "chunk (33, 0)" in failure.message
    lossy = release(*HEALTH, *steps('add_default("mobs[*].health", 1)'))
    assert failures(lossy, history) == failures(lossy, history) == ["save:veteran.save"]
    (tmp_path / "saves" / DATABASE_FILE).rename(folder / DATABASE_FILE)
    assert "longsave export" in guard.check(second.saves, history).unchecked[0].message


ATTRIBUTES = """
import sys

@dataclass
class Quest:
    name: str

class Unit:
    next_id = 5

quest, turn = Quest("rats"), 3
saves = SaveManager(MemoryStore())
saves.track_attributes("ids", Unit, "next_id")
saves.track_attributes("globals", sys.modules[__name__], "quest", "turn")
"""


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ((), None),
        (('"quest", "turn"', '"quest", "turn", "score"', "saves = ", "score = 0\nsaves = "), None),
        (('"quest", "turn"', '"quest"'), "lost-field:globals"),
        (("next_id = 5", "last_id = 5", '"next_id"', '"last_id"'), "renamed-field:ids"),
        (("name: str", "title: str"), "renamed-field:globals:Quest.name"),
    ],
)
def test_tracked_attributes(release, history, edits, expected):
    game = release(source=ATTRIBUTES)
    guard.freeze(game.saves, "1.0", history)
    assert_roundtrip(game.saves)
    report = guard.check(release(*edits, source=ATTRIBUTES).saves, history)
    assert report.ok == (expected is None) and not report.unchecked, report
    assert expected is None or report.failures[0].id.startswith(expected), report
