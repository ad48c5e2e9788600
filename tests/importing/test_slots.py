"""An import makes one new save, and changes nothing else."""

import io
import json
import pickle
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from support import cli

from longsave import (
    Conflict,
    FolderStore,
    InvalidRequest,
    Migration,
    NotFound,
    SaveError,
    SaveManager,
    SaveMigration,
    Schema,
    SchemaMismatch,
    SqliteStore,
    ZipStore,
    convert,
    remove,
)

DUMPS = {"pickle": pickle.dumps, "json": lambda value: json.dumps(value).encode()}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=DUMPS)
def kind(request):
    return request.param


def manager(store="saves", **options):
    saves = SaveManager(store, **options)
    return saves, saves.track("bag", list[int])


def bring(saves, kind, source, *arguments, **options):
    return getattr(saves, f"import_{kind}")(source, *arguments, **options)


def test_it_takes_a_path_bytes_or_a_file_and_leaves_the_source_and_the_game_alone(kind):
    saves, bag = manager()
    Path("old").write_bytes(raw := DUMPS[kind]([1, 2]))
    for number, source in enumerate(["old", Path("old"), raw, bytearray(raw), io.BytesIO(raw)]):
        assert bring(saves, kind, source, f"slot-{number}", "bag") == saves.info(f"slot-{number}")
        assert saves.read(f"slot-{number}")["bag"] == [1, 2]
    assert Path("old").read_bytes() == raw and bag.value == []
    saves.load("slot-0")
    saves.save("slot-0")
    assert (saves.backups("slot-0"), saves.kept("slot-0")) == ([1], [])


def test_mistakes_are_named_and_write_nothing(kind):
    saves, _ = manager()
    raw = DUMPS[kind]([1])
    for error, match, arguments, options in [
        (NotFound, r"importing 'absent'", ("absent", "a", "bag"), {}),
        (InvalidRequest, '"rb"', (io.StringIO("[]"), "a", "bag"), {}),
        (InvalidRequest, r"no provider has the key 'bog'. The keys are \['bag'\]", (raw, "a", "bog"), {}),
        (InvalidRequest, "'more'", (DUMPS[kind]({"bag": [], "more": 1}), "a", None), {}),
        (InvalidRequest, "whole number", (raw, "a", "bag"), {"version": 0}),
        (SchemaMismatch, "an entry for each provider", (raw, "a", None), {}),
    ]:
        with pytest.raises(error, match=match):
            bring(saves, kind, *arguments, **options)
    assert saves.slots() == []


def test_it_never_replaces_a_save_even_a_damaged_one(kind):
    saves, _ = manager()
    saves.save("good")
    saves.save("damaged")
    Path("saves/damaged/metadata.json").write_text("{")
    before = cli.everything()
    for slot in ("good", "damaged"):
        with pytest.raises(Conflict, match="never replaces"):
            bring(saves, kind, DUMPS[kind]([1]), slot, "bag")
    assert cli.everything() == before


def test_a_save_that_arrives_meanwhile_stays(kind):
    saves = SaveManager("saves")
    saves.track(
        "bag", Schema(list[int], version=2, migrations=[Migration(1, lambda _: manager()[0].save("a") and None)])
    )
    with pytest.raises(Conflict, match="never replaces"):
        bring(saves, kind, DUMPS[kind]([1]), "a", "bag")
    assert saves.read("a")["bag"] == []


@pytest.mark.parametrize("store", [FolderStore, ZipStore, SqliteStore])
@pytest.mark.parametrize("path", ["saves/a", "saves/a.save", "saves/a/bag.json", "saves/a/old.dat", "saves/a.json"])
def test_a_source_where_the_slot_would_go_is_not_touched(store, path, kind):
    Path(path).parent.mkdir(parents=True)
    Path(path).write_bytes(raw := DUMPS[kind]([1]))
    saves, _ = manager(store("saves"))
    try:
        bring(saves, kind, path, "a", "bag")
    except SaveError:
        bring(saves, kind, path, "b", "bag")
    else:
        assert saves.read("a")["bag"] == [1]
    assert Path(path).read_bytes() == raw


@dataclass
class Hero:
    level: int


def test_entries_that_shared_an_object_still_do():
    for whole in ({}, {"version": 2, "migrations": [SaveMigration(1, remove("format"))]}):
        saves = SaveManager(f"saves-{len(whole)}", **whole)
        saves.track("party", list[Hero], priority=-1)
        saves.track("hero", Schema(Hero, version=2, migrations=[Migration(1, convert("level", lambda n: n + 1))]))
        saves.track("rest", Any, default=dict)
        saves.track("new", list[int])
        hero, scratch = Hero(1), bytearray(b"a")
        old = {"hero": hero, "party": [hero], "rest": [scratch, scratch], **({"format": 3} if whole else {})}
        saves.import_pickle(pickle.dumps(old), "a", None)
        state = saves.read("a")
        assert state["hero"] is state["party"][0] and state["hero"].level == 2
        assert state["rest"][0] is state["rest"][1] and state["new"] == []


def test_each_entry_may_have_its_own_version(kind):
    saves, doubling = SaveManager("saves"), Schema(int, version=2, migrations=[Migration(1, lambda n: n * 2)])
    saves.track("a", doubling), saves.track("b", doubling)
    bring(saves, kind, DUMPS[kind]({"a": 1, "b": 1}), "slot", None, version={"b": 2})
    assert dict(saves.read("slot")) == {"a": 2, "b": 1}


def test_a_provider_that_was_split_since(kind):
    def split(save):
        data = save.pop("game")["data"]
        save.update({key: {"version": 1, "data": data[key]} for key in ("bag", "home")})

    saves, _ = manager(version=2, migrations=[SaveMigration(1, split)])
    saves.track("home", tuple[int, int])
    bring(saves, kind, DUMPS[kind]({"bag": [1], "home": (2, 3)}), "a", "game")
    assert dict(saves.read("a")) == {"bag": [1], "home": (2, 3)}


def test_the_command(kind, monkeypatch):
    Path("importing_game.py").write_text(
        "import longsave\nsaves = longsave.SaveManager('s')\nsaves.track('bag', list[int])"
    )
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.delitem(sys.modules, "importing_game", raising=False)
    Path("one").write_bytes(DUMPS[kind]([1.5]))
    Path("all").write_bytes(DUMPS[kind]({"bag": [2]}))
    command = [f"import-{kind}", "--app", "importing_game:saves"]
    assert "--provider bag" in cli.run(*command, "one", "a", exits=1).err
    ran = cli.run(*command, "one", "a", "-p", "bag")
    assert "Imported one as a, with bag." in ran.out and "does not match the annotation" in ran.err
    assert "never replaces" in cli.run(*command, "all", "a", exits=1).err
    assert cli.run(*command, "all", "b", "--json").json == {"slot": "b", "providers": {"bag": 1}, "warnings": []}
    assert "version 2" in cli.run(*command, "all", "c", "--version", "2", exits=1).err
    assert manager("s")[0].read("b")["bag"] == [2]


def test_a_version_under_a_misspelt_key_is_refused(kind):
    saves, _ = manager()
    with pytest.raises(InvalidRequest, match="'bga'"):
        bring(saves, kind, DUMPS[kind]({"bag": [1]}), "slot", None, version={"bga": 2})


@dataclass(frozen=True)
class Tile:
    gold: int


@pytest.mark.parametrize(("version", "gold"), [(1, 300), (2, 3)])
def test_a_dict_becomes_a_world_whose_chunks_are_each_migrated(kind, version, gold):
    saves = SaveManager(SqliteStore("saves"))
    schema = Schema(Tile, version=2, migrations=[Migration(1, convert("gold", lambda gold: gold * 100))])
    saves.track_chunks("world", tuple[int, int], schema)
    old = {(1, 2): Tile(3), (0, 0): Tile(0)} if kind == "pickle" else {"1,2": {"gold": 3}, "0,0": {"gold": 0}}
    bring(saves, kind, DUMPS[kind](old), "slot", "world", version=version)
    assert dict(saves.read("slot")["world"]) == {(1, 2): Tile(gold), (0, 0): Tile(0)}
    with pytest.raises(SchemaMismatch, match=r"values at .*1, 2.* and .*0, 0.* share .*gold"):
        saves.import_pickle(pickle.dumps(dict.fromkeys([(1, 2), (0, 0)], Tile(3))), "shared", "world")
