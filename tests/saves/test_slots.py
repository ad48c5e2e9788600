"""Naming slots and files, deleting, copying and upgrading."""

import enum
import json
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
from support.games import Player, Recorder, damage, files_in, game, level_in, refused, registered, save_levels

from longsave import (
    Binary,
    Gzip,
    Json,
    MemoryStore,
    Migration,
    SaveManager,
    Schema,
    Status,
    ZipStore,
    Zstd,
    convert,
)

UNSAFE = ["", " ", "..", "../a", "a/../b", "./a", "/a", "a/", "a//b", "a\\b", "a:b", "CON", "nul.txt", "a.", "a\0"]
UNSAFE += ["_backup", "_backup/a", "a_tmp", "a_toDelete", "x" * 300, None, 7]


@pytest.mark.parametrize("slot", UNSAFE, ids=lambda slot: ascii(slot)[:20])
def test_an_unsafe_slot_name_is_refused_by_every_call(tmp_path, slot):
    saves, _ = save_levels(tmp_path / "saves", "good", 1)
    snapshot = saves.snapshot()
    calls = [saves.save, saves.save_in_background, saves.load, saves.read, saves.exists, saves.info, saves.kept]
    calls += [saves.delete, saves.delete_backups, saves.recover, saves.upgrade, lambda s: saves.delete_backup(s, 1)]
    calls += [lambda s: saves.copy("good", s), lambda s: saves.copy(s, "good"), lambda s: saves.write(s, snapshot)]
    for call in [*calls, lambda s: saves.autosave(s, every=1)]:
        with refused(Status.INVALID_REQUEST, "cannot name a slot", root=tmp_path):
            call(slot)
    assert saves.try_load(slot).status is saves.validate(slot).status is Status.INVALID_REQUEST


@pytest.mark.parametrize("slot", ["Team/one", "team/ONE", "team", "team/one/inner"])
def test_a_slot_cannot_be_anothers_case_twin_or_lie_inside_or_around_it(tmp_path, slot):
    saves, _ = save_levels(tmp_path, "team/one", 1)
    with refused(Status.INVALID_REQUEST, "collides", root=tmp_path):
        saves.save(slot, force=True)


@pytest.mark.parametrize(
    "options",
    [
        {"store_or_path": ""},
        {"store_or_path": None},
        {"store_or_path": MemoryStore},
        {"store_or_path": "postgresql://localhost/saves"},
        {"serializer": Json},
        {"transforms": Gzip()},
        {"transforms": [Gzip]},
        {"also_read": Json()},
        {"also_read": [Json()]},
        {"also_read": [(Json(), Gzip())]},
        {"backups": -1},
        {"backups": True},
        {"backups": 10_000},
        {"missing_file": "ignore"},
        {"assume_version": 2},
        {"slot_path": "{}"},
        {"file_name": "{}"},
        {"on_warning": []},
        {"signer": b"secret"},
        {"verifier": b"public"},
        {"limits": 1000},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_wrong_option_is_refused_at_once(options):
    with refused(Status.INVALID_REQUEST):
        SaveManager(**{"store_or_path": MemoryStore(), **options})


def test_a_wrong_prefix_or_limit_is_refused():
    saves = SaveManager(MemoryStore())
    for call in (lambda: saves.slots(None), lambda: saves.overview(limit=-1), lambda: saves.overview(limit="all")):
        with refused(Status.INVALID_REQUEST):
            call()


class Seat(NamedTuple):
    profile: str
    number: int


@pytest.mark.parametrize("join", [lambda *parts: "/".join(parts), Path])
def test_the_games_own_identities_and_returned_names_both_name_slots(tmp_path, join):
    saves = SaveManager[Seat](tmp_path, slot_path=lambda seat: join(seat.profile, f"slot-{seat.number}"))
    saves.track("player", Player)
    for force in (False, True):
        saves.save(Seat("kit", 1), force=force)
    assert saves.slots() == ["kit/slot-1"]
    assert all(saves.load(name) for name in (Seat("kit", 1), saves.latest(), *saves.kept(Seat("kit", 1))))
    for identity in (Seat("..", 1), "kit/slot-1", None):
        with refused(Status.INVALID_REQUEST, root=tmp_path):
            saves.save(identity)


def test_slot_path_is_not_applied_twice_to_a_returned_name():
    saves, _ = game(MemoryStore(), slot_path="kit/{}".format)
    saves.save("one")
    saves.save(saves.latest())
    assert saves.slots() == ["kit/one"]


def test_a_string_enum_names_a_slot_by_its_value():
    saves, _ = game(MemoryStore())
    saves.save(enum.Enum("Slot", {"QUICK": "quick"}, type=str).QUICK)
    assert saves.slots() == ["quick"]


def test_the_stored_file_name_beats_todays_rule(tmp_path):
    save_levels(tmp_path, "slot", 5, file_name="old-{}".format)
    saves, player = game(tmp_path, file_name=str.upper)
    saves.load("slot")
    saves.save("slot")
    assert (player.value.level, set(files_in(tmp_path / "slot"))) == (5, {"PLAYER.json", "metadata.json"})


def test_file_name_lets_a_key_be_what_a_file_cannot(tmp_path):
    saves = registered(tmp_path, Recorder("mod:pets", 3), file_name=lambda key: key.replace(":", "-"))
    saves.save("slot")
    assert dict(saves.read("slot")) == {"mod:pets": 3}


@pytest.mark.parametrize("name", [lambda: "a", lambda: "A", lambda: "metadata", lambda: "../b", list, lambda: 1 / 0])
def test_a_bad_file_name_is_refused_at_registration(name):
    saves = registered(MemoryStore(), Recorder("a"), file_name=lambda key: key if key == "a" else name())
    with refused(Status.INVALID_REQUEST):
        saves.register(Recorder("b"))


def test_delete_leaves_the_history_unless_told(tmp_path):
    saves, _ = save_levels(tmp_path, "team/slot", 1, 2)
    saves.save("team/slot", force=True)
    assert (saves.delete("team/slot"), saves.delete("team/slot"), saves.slots()) == (True, False, [])
    assert (saves.exists("team/slot", backup=1), len(saves.kept("team/slot"))) == (True, 1)
    assert saves.delete("team/slot", history=True)
    assert files_in(tmp_path) == {}
    assert saves.save("team/slot").generation == 1


@pytest.mark.parametrize("suffix", ["_tmp", "_toDelete"])
@pytest.mark.parametrize("whole", [True, False])
def test_delete_removes_what_an_interrupted_save_left(tmp_path, suffix, whole):
    saves, _ = save_levels(tmp_path, "slot", 1)
    if not whole:
        damage(tmp_path / "slot/player.json")
    (tmp_path / "slot").rename(tmp_path / f"slot{suffix}")
    assert (saves.delete("slot"), saves.slots(), saves.exists("slot")) == (True, [], False)
    assert saves.kept("slot") == ([] if whole else ["_kept/slot/0001-stray"])
    assert (saves.delete("slot", history=True), files_in(tmp_path)) == (not whole, {})


def test_deleting_an_unreadable_save_frees_the_slot(tmp_path):
    saves, _ = save_levels(tmp_path, "slot", 1)
    damage(tmp_path / "slot/metadata.json")
    assert not saves.try_load("slot")
    assert saves.delete("slot")
    assert saves.save("slot").generation == 1


def test_copy_takes_a_save_as_it_is_and_treats_the_target_as_save_does(tmp_path):
    save_levels(tmp_path, "a", 1, serializer=Binary())
    save_levels(tmp_path, "b", 2)
    (tmp_path / "a/screenshot.png").write_bytes(b"picture")
    tool = SaveManager(tmp_path)
    assert tool.copy("a", "b").save_id == tool.info("a").save_id
    assert (level_in(tmp_path, "b"), level_in(tmp_path, "b", backup=1)) == (1, 2)
    assert set(files_in(tmp_path / "b")) == {"metadata.bin", "player.bin", "screenshot.png"}


def test_copy_makes_a_backup_or_a_kept_save_current_again(tmp_path):
    saves, player = save_levels(tmp_path, "slot", 1, 2)
    saves.copy("slot", "slot", backup=1)
    assert (level_in(tmp_path, "slot"), level_in(tmp_path, "slot", backup=1)) == (1, 2)
    player.value.level = 3
    saves.save("slot", force=True)
    saves.copy(saves.kept("slot")[0], "slot")
    assert level_in(tmp_path, "slot") == 1


def test_copy_neither_spreads_nor_replaces_damage(tmp_path):
    for slot in ("good", "bad"):
        save_levels(tmp_path, slot, 1)
    damage(tmp_path / "bad/player.json")
    saves = SaveManager(tmp_path)
    for source, target, status in [
        ("bad", "good", Status.CORRUPT_DATA),
        ("good", "bad", Status.CORRUPT_DATA),
        ("absent", "good", Status.NOT_FOUND),
    ]:
        with refused(status, root=tmp_path):
            saves.copy(source, target)
    saves.copy("good", "bad", force=True)
    assert (saves.validate("bad").ok, len(saves.kept("bad"))) == (True, 1)


def test_copy_gives_no_checksum_to_a_cut_file_that_had_none(tmp_path):
    (tmp_path / "old").mkdir()
    metadata = {"SaveId": "id", "ProviderManifest": [{"SaveKey": "n", "SchemaVersion": 1, "FileName": "n.json"}]}
    (tmp_path / "old/metadata.json").write_text(json.dumps({"SchemaVersion": 1, "Data": metadata}), encoding="utf-8")
    (tmp_path / "old/n.json").write_text('{"SchemaVersion": 1, "Data": [1, ', encoding="utf-8")
    with refused(Status.CORRUPT_DATA, "n.json", root=tmp_path):
        SaveManager(tmp_path).copy("old", "new")


DOUBLED = Schema(Player, version=2, migrations=[Migration(1, convert("level", lambda level: level * 2))])


def test_upgrade_rewrites_without_providers_and_does_not_become_the_latest(tmp_path):
    old, _ = save_levels(tmp_path, "slot", 4)
    old.save("played-since")
    saves = registered(tmp_path, provider := Recorder("player", schema=DOUBLED), serializer=Binary())
    saves.track("added", int)
    result = saves.upgrade("slot")
    assert (result.migrated, result.info.providers, provider.log) == ({"player": (1, 2)}, {"player": 2}, [])
    assert (saves.read("slot")["player"].level, level_in(tmp_path, saves.kept("slot")[0])) == (8, 4)
    assert (saves.latest(), result.info.save_id) == ("played-since", old.info("slot").save_id)
    before = files_in(tmp_path)
    assert (saves.upgrade("slot").migrated, files_in(tmp_path)) == ({}, before)


def test_upgrade_changes_the_format_and_keeps_mods_and_menu(tmp_path):
    old, _ = game(tmp_path)
    old.track("mod", int)
    old.register_menu(str, lambda: "Docks")
    old.save("slot")
    game(tmp_path, serializer=Binary(), transforms=[Zstd()])[0].upgrade("slot")
    assert set(files_in(tmp_path / "slot")) == {"metadata.bin.zst", "player.bin.zst", "mod.bin.zst"}
    assert old.read_menu("slot") == "Docks"


def test_upgrading_the_loaded_slot_is_no_conflict_with_oneself(tmp_path):
    save_levels(tmp_path, "slot", 4)
    saves, _ = game(tmp_path, DOUBLED)
    saves.load("slot")
    saves.upgrade("slot")
    assert saves.save("slot").generation == 3


def test_an_upgrade_that_fails_changes_nothing(tmp_path):
    save_levels(tmp_path, "slot", 4)
    saves, _ = game(tmp_path, Schema(Player, version=2))
    for slot, status in [("slot", Status.MIGRATION_FAILED), ("absent", Status.NOT_FOUND)]:
        with refused(status, root=tmp_path):
            saves.upgrade(slot)


@pytest.mark.parametrize("store_at", [Path, ZipStore])
def test_a_folder_of_saves_can_be_moved(tmp_path, store_at):
    save_levels(store_at(tmp_path / "here"), "slot", 1, 2)
    shutil.move(tmp_path / "here", tmp_path / "there")
    assert [level_in(store_at(tmp_path / "there"), "slot", backup=n) for n in (None, 1)] == [2, 1]
