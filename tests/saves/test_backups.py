"""Backups, falling back to them, and the saves that are kept outside their rotation."""

import shutil
from dataclasses import dataclass, make_dataclass

import pytest
from support.games import Player, Recorder, damage, files_in, game, level_in, refused, save_levels, write_save

from longsave import Binary, Gzip, MemoryStore, Migration, Schema, Status


def backups_in(root):
    return sorted(path.name for path in (root / "_backup").iterdir())


def test_backup_1_is_the_newest_and_the_oldest_goes(tmp_path):
    saves, player = save_levels(tmp_path, "slot", 1, 2, 3, 4)
    assert backups_in(tmp_path) == ["slot_0001", "slot_0002"]
    for number, level in [(1, 3), (2, 2)]:
        assert saves.validate("slot", backup=number).ok
        assert (saves.load("slot", backup=number).backup, player.value.level) == (number, level)
    saves.save("slot")
    assert [level_in(tmp_path, "slot", backup=n) for n in (None, 1, 2)] == [2, 4, 3]


def test_gaps_are_closed_in_order_and_backups_past_the_limit_go(tmp_path):
    saves, _ = save_levels(tmp_path, "slot", 1, 2, 3, 4, 5, backups=4)
    assert [saves.delete_backup("slot", n) for n in (1, 3, 3)] == [True, True, False]
    save_levels(tmp_path, "slot", 6, backups=4)
    assert [level_in(tmp_path, "slot", backup=n, backups=4) for n in (1, 2, 3)] == [5, 3, 1]
    save_levels(tmp_path, "slot", 7, backups=1)
    assert backups_in(tmp_path) == ["slot_0001"]


def test_look_alikes_and_other_slots_backups_are_left_alone(tmp_path):
    others = ["slot_001", "slot_00001", "slot_0001x", "slot_abcd", "slot_0001_0001", "slot-2_0001"]
    for name in others[:4]:
        (tmp_path / "_backup" / name).mkdir(parents=True)
    for slot in ("slot_0001", "slot-2"):
        save_levels(tmp_path, slot, 1, 2)
    saves, _ = save_levels(tmp_path, "slot", 1, 2, 3, 4)
    assert [saves.delete_backups("slot") for _ in range(2)] == [2, 0]
    assert (backups_in(tmp_path), saves.exists("slot")) == (sorted(others), True)


def test_a_nested_slot_is_nested_among_the_backups(tmp_path):
    save_levels(tmp_path, "kit/slot", 1, 2)
    assert "_backup/kit/slot_0001/player.json" in files_in(tmp_path)


@pytest.mark.parametrize("number", [0, -1, True, "1", 1.0])
def test_a_backup_number_starts_at_1(tmp_path, number):
    saves, _ = save_levels(tmp_path, "slot", 1, 2)
    saves.register_menu(int, int)
    calls = [saves.exists, saves.info, saves.read_menu, saves.load, saves.read]
    for call in [*calls, lambda slot, backup: saves.delete_backup(slot, backup)]:
        with refused(Status.INVALID_REQUEST, "numbered from 1", root=tmp_path):
            call("slot", backup=number)


def test_a_backup_past_the_limit_is_a_wrong_request_and_an_absent_one_is_not_found():
    saves, _ = save_levels(MemoryStore(), "slot", 1, 2)
    statuses = [saves.validate("slot", backup=n).status for n in (1, 2, 3)]
    assert statuses == [Status.OK, Status.NOT_FOUND, Status.INVALID_REQUEST]
    assert saves.try_load("slot", backup=2).error is None
    assert saves.save("slot").generation == 3


def test_with_backups_off_that_is_reported_first_and_old_ones_can_still_be_managed(tmp_path):
    save_levels(tmp_path, "slot", 1, 2, 3)
    saves, _ = save_levels(tmp_path, "slot", 4, backups=0)
    saves.register(Recorder("broken", schema="Nowhere"))
    for result in (saves.try_load("..", backup=0), saves.validate("slot", backup=9)):
        assert (result.status, result.error) == (Status.BACKUPS_DISABLED, None)
    with refused(Status.BACKUPS_DISABLED, "backups=2"):
        saves.load("slot", backup=1)
    assert (saves.exists("slot", backup=1), saves.info("slot", backup=1).generation) == (True, 2)
    assert (saves.delete_backup("slot", 1), saves.delete_backups("slot")) == (True, 1)


def test_fallback_takes_the_newest_good_backup_and_the_next_save_keeps_the_damage(tmp_path):
    save_levels(tmp_path, "slot", 1, 2, 3)
    damage(tmp_path / "slot/player.json")
    damage(tmp_path / "_backup/slot_0001/player.json")
    saves, player = game(tmp_path)
    with refused(Status.CORRUPT_DATA, "player.json", "fallback=True", root=tmp_path):
        saves.load("slot")
    before = files_in(tmp_path)
    assert (saves.validate("slot", fallback=True).backup, files_in(tmp_path)) == (2, before)
    result = saves.load("slot", fallback=True)
    assert (result.backup, player.value.level, len(result.warnings)) == (2, 1, 1)
    saves.save("slot")
    assert saves.validate(saves.kept("slot")[0]).status is Status.CORRUPT_DATA
    assert (level_in(tmp_path, "slot"), level_in(tmp_path, "slot", backup=2)) == (1, 1)


def test_fallback_brings_back_neither_a_deleted_save_nor_another_playthrough(tmp_path):
    saves, _ = save_levels(tmp_path, "slot", 1, 2)
    saves.delete("slot")
    assert saves.try_load("slot", fallback=True).status is Status.NOT_FOUND
    saves.reset()
    saves.save("slot")
    damage(tmp_path / "slot/player.json")
    assert saves.try_load("slot", fallback=True).status is Status.CORRUPT_DATA


def test_a_forced_save_starts_afresh_keeps_the_old_one_and_leaves_the_backups(tmp_path):
    old, _ = save_levels(tmp_path, "slot", 1, 2)
    before, backup = old.info("slot"), files_in(tmp_path / "_backup/slot_0001")
    (tmp_path / "slot/stray.xml").write_bytes(b"")
    saves, _ = game(tmp_path, serializer=Binary())
    info = saves.save("slot", force=True)
    assert (info.generation, info.save_id != before.save_id, info.created_at > before.created_at) == (1, True, True)
    assert set(files_in(tmp_path / "slot")) == {"metadata.bin", "player.bin"}
    assert (files_in(tmp_path / "_backup/slot_0001"), saves.exists("slot", backup=2)) == (backup, False)
    assert [saves.info(name) for name in saves.kept("slot")] == [before]


def test_the_newest_5_replaced_saves_are_kept_with_5_more_and_all_that_are_unreadable(tmp_path):
    saves, player = save_levels(tmp_path, "slot", 0)
    for _ in range(6):
        damage(tmp_path / "slot/player.json")
        saves.save("slot", force=True)
    for level in range(1, 14):
        player.value.level = level
        saves.save("slot", force=True)
    kept = saves.kept("slot")
    assert [level_in(tmp_path, name) for name in kept[:5]] == [12, 11, 10, 9, 8]
    assert [saves.validate(name).status for name in kept[10:]] == [Status.CORRUPT_DATA] * 6
    assert (saves.delete(kept[-1]), saves.kept("slot"), saves.exists("slot")) == (True, kept[:-1], True)


@dataclass
class Ranked:
    rank: int

    @staticmethod
    def __migrate__(old):
        return {"rank": old["level"]}


def test_upgrade_rewrites_a_save_that_only_a_migrate_hook_changes():
    store = MemoryStore()
    save_levels(store, "slot", 4)
    saves, _ = game(store, Ranked)
    assert [saves.upgrade("slot").info.generation for _ in range(2)] == [2, 2]
    assert game(store, dict[str, int])[0].read("slot")["player"] == {"rank": 4}
    assert level_in(store, saves.kept("slot")[0]) == 4


@pytest.mark.parametrize("backups", [0, 2])
@pytest.mark.parametrize(
    "schema",
    [
        Schema(Player, version=2, migrations=[Migration(1)]),
        Schema(make_dataclass("Slim", [("level", int)]), extra="ignore"),
        Ranked,
    ],
    ids=["migrated", "dropped", "hook"],
)
def test_the_last_save_before_a_migration_or_dropped_fields_outlives_the_rotation(schema, backups):
    store = MemoryStore()
    write_save(store, "slot", {"player": (Player, Player("Kit"))})
    saves, _ = game(store, schema, backups=backups)
    saves.load("slot")
    for _ in range(4):
        saves.save("slot")
    (kept,) = saves.kept("slot")
    assert game(store)[0].read(kept)["player"].name == "Kit"


def test_a_kept_save_can_be_loaded_but_not_saved_to():
    saves, player = save_levels(MemoryStore(), "slot", 1)
    player.value.level = 2
    saves.save("slot", force=True)
    (kept,) = saves.kept("slot")
    assert (saves.load(str(kept)).ok, player.value.level) == (True, 1)
    with refused(Status.INVALID_REQUEST):
        saves.save(kept)
    assert saves.save("slot").generation == 2


def test_reset_starts_a_new_game_whose_first_save_to_each_slot_is_forced():
    store = MemoryStore()
    old = {slot: write_save(store, slot, {"player": (Player, Player(level=9)), "mod": (int, 1)}) for slot in "ab"}
    saves, player = game(store)
    saves.load("a")
    saves.reset()
    assert player.value == Player()
    for slot in "ab":
        first, second = saves.save(slot), saves.save(slot)
        assert old[slot].save_id != first.save_id == second.save_id
        assert second.providers == {"player": 1}
        assert [level_in(store, name) for name in saves.kept(slot)] == [9]


def test_a_load_after_a_reset_continues_the_loaded_game():
    saves, _ = save_levels(MemoryStore(), "slot", 1)
    saves.reset()
    assert saves.load("slot").info.save_id == saves.save("slot").save_id


def test_a_backup_without_metadata_is_corrupt_not_absent(tmp_path):
    saves, _ = save_levels(tmp_path, "slot", 1, 2)
    (tmp_path / "_backup/slot_0001/metadata.json").unlink()
    assert saves.try_load("slot", backup=1).status is Status.CORRUPT_DATA
    shutil.rmtree(tmp_path / "_backup")
    assert saves.try_load("slot", backup=1).status is Status.NOT_FOUND


def test_backups_lists_the_numbers_that_are_there(tmp_path):
    saves, _ = game(tmp_path, backups=3)
    assert saves.backups("slot") == []
    for _ in range(5):
        saves.save("slot")
    saves.delete_backup("slot", 2)
    assert saves.backups("slot") == [1, 3]


def test_upgrade_says_whether_it_rewrote_the_save(tmp_path):
    game(tmp_path)[0].save("slot")
    saves, _ = game(tmp_path, transforms=[Gzip()])
    assert [saves.upgrade("slot").rewritten for _ in range(2)] == [True, False]
