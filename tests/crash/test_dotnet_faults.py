"""The ways in which Workes.SaveSystem loses saves or loads wrong data. None of them is ours.

Its lack of locks, flushes and checksums is answered in test_processes, test_power_cuts and test_damage.
"""

import json
import shutil
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from decimal import Decimal

import pytest
from support.counting_game import STORES, Game, Hero, damage, dotnet_files, tree_of

from longsave import (
    CorruptData,
    Gzip,
    InvalidRequest,
    Migration,
    Provider,
    SaveManager,
    Schema,
    Status,
    VersionTooNew,
    convert,
)

both_stores = pytest.mark.parametrize("kind", STORES)
UPDATED = Schema(Hero, version=2, migrations=[Migration(1, lambda data: None)])


def mid_swap(root, main=None):
    """Save 2 is complete beside the slot, and save 1 is in it or has just left."""
    Game(root).save(1, 2)
    (root / "slot").rename(root / "slot_tmp")
    (root / "_backup/slot_0001").rename(root / (main or "slot_toDelete"))


def test_a_save_after_a_crash_that_left_the_old_folder(tmp_path):
    mid_swap(tmp_path)
    (tmp_path / "slot_tmp").rename(tmp_path / "slot")
    game = Game(tmp_path, backups=0).save(3)
    assert game.load() == 3 and not (tmp_path / "slot_toDelete").exists()


@both_stores
@pytest.mark.parametrize("force", [False, True])
def test_saving_to_a_folder_of_slots_does_not_delete_them(kind, force, tmp_path):
    store = STORES[kind](tmp_path)
    Game(store, "profile").save(9).saves.delete("profile")
    inner = [Game(store, f"profile/{name}").save(1) for name in ("one", "two")]
    outer = Game(store, "profile", backups=0)
    for call in (lambda: outer.save(2, force=force), lambda: outer.saves.delete("profile")):
        with pytest.raises(InvalidRequest, match="collides"):
            call()
    assert [game.load() for game in inner] == [1, 1]


@both_stores
def test_saving_again_keeps_a_missing_mods_data(kind, tmp_path):
    def modded():
        game = Game(STORES[kind](tmp_path))
        return game, game.saves.track("mod", str)

    game, mod = modded()
    mod.value = "dragons"
    game.save(1)
    plain = Game(STORES[kind](tmp_path))
    plain.load()
    plain.save(2, 3, 4)
    game, mod = modded()
    assert (game.load(), mod.value) == (4, "dragons")


def test_saving_again_keeps_other_files_in_the_slot(tmp_path):
    Game(tmp_path).save(1)
    (tmp_path / "slot/shots").mkdir()
    (tmp_path / "slot/shots/last.png").write_bytes(b"picture")
    Game(tmp_path, backups=0).save(2, 3)
    assert (tmp_path / "slot/shots/last.png").read_bytes() == b"picture"


@pytest.mark.parametrize("main", [None, "slot"])
def test_a_crash_and_then_an_update_loses_no_save(tmp_path, main):
    mid_swap(tmp_path, main)
    assert Game(tmp_path, hero=UPDATED).load() == 2


@both_stores
def test_a_damaged_save_does_not_push_out_the_good_backup(kind, tmp_path):
    game = Game(STORES[kind](tmp_path), backups=1).save(1, 2)
    damage(tmp_path / ("slot/hero.json" if kind == "folder" else "slot.save"))
    with pytest.raises(CorruptData):
        game.save(3)
    assert game.load(fallback=True) == 1
    game.save(3)
    assert (game.backups(), game.kept()) == ([1], [Status.CORRUPT_DATA])


@pytest.mark.parametrize(("left", "level"), [("slot_tmp", 2), ("slot_toDelete", 1)])
def test_a_slot_in_mid_swap_is_listed(tmp_path, left, level):
    mid_swap(tmp_path)
    shutil.rmtree(tmp_path / ({"slot_tmp", "slot_toDelete"} - {left}).pop())
    game = Game(tmp_path)
    assert game.saves.slots() == ["slot"] and game.saves.exists("slot") and game.saves.validate("slot").ok
    assert game.load() == level


@both_stores
def test_an_older_game_neither_misnames_nor_overwrites_a_newer_save(kind, tmp_path):
    Game(STORES[kind](tmp_path), hero=UPDATED).save(1)
    before = tree_of(tmp_path)
    with pytest.raises(VersionTooNew):
        Game(STORES[kind](tmp_path)).save(2)
    assert Game(STORES[kind](tmp_path)).load(fallback=True) is Status.VERSION_TOO_NEW
    assert tree_of(tmp_path) == before


@both_stores
def test_a_change_of_format_strands_no_save(kind, tmp_path):
    Game(STORES[kind](tmp_path)).save(1)
    game = Game(STORES[kind](tmp_path), transforms=[Gzip()])
    assert (game.saves.slots(), game.load()) == (["slot"], 1)
    assert game.save(2).backups() == [1]


def test_a_file_with_no_data_does_not_load_as_zero(tmp_path):
    (tmp_path / "slot").mkdir()
    for name, raw in {**dotnet_files(1), "world.json": b'{"SchemaVersion": 1}'}.items():
        (tmp_path / "slot" / name).write_bytes(raw)
    saves = SaveManager(tmp_path)
    saves.track("world", int)
    assert saves.try_load("slot").status is Status.CORRUPT_DATA


@dataclass
class Purse:
    coins: Decimal = Decimal("1234567890.123456789012345678")
    seed: int = 2**64 - 1
    found: datetime = datetime(2024, 5, 6, 7, 8, 9, tzinfo=timezone(timedelta(hours=5, minutes=30)))
    note: str = "2024-05-06T07:08:09.000Z"
    items: list[str] = field(default_factory=lambda: ["rope"])


def exactly(purse):
    return str(purse.coins), purse.seed, purse.found.isoformat(), purse.note, purse.items


@pytest.mark.parametrize("action", [lambda data: None, convert("coins", Decimal)])
def test_a_migration_loses_no_digit(tmp_path, action):
    old = SaveManager(tmp_path)
    old.track("purse", Purse)
    old.save("slot")
    new = SaveManager(tmp_path)
    new.track("purse", Schema(Purse, version=2, migrations=[Migration(1, action)]))
    assert exactly(new.read("slot")["purse"]) == exactly(Purse())


def test_menu_data_comes_back_as_it_was(tmp_path):
    saves = SaveManager(tmp_path)
    saves.register_menu(Purse, Purse)
    saves.save("slot")
    assert exactly(saves.read_menu("slot")) == exactly(Purse())


def test_a_list_with_a_default_item_does_not_grow(tmp_path):
    saves = SaveManager(tmp_path)
    purse = saves.track("purse", Purse)
    for _ in range(3):
        saves.save("slot")
        saves.load("slot")
    assert purse.value.items == ["rope"]


def test_a_snapshot_shares_nothing_with_the_game(tmp_path):
    saves = SaveManager(tmp_path)
    purse = saves.track("purse", Purse)
    snapshot = saves.snapshot()
    for _ in range(2):
        purse.value.items.append("torch")
        saves.restore(snapshot)
        assert purse.value.items == ["rope"]


class Fragile(Provider[int]):
    key, schema, priority = "fragile", Schema(int), 10

    def capture(self):
        return 1

    def restore(self, state):
        raise RuntimeError("no")


def test_a_restore_that_raises_puts_the_others_back(tmp_path):
    game = Game(tmp_path)
    game.saves.register(Fragile())
    game.save(1).play(2)
    assert (game.load(), game.level) == (Status.PROVIDER_FAILED, 2)


@both_stores
def test_names_that_are_unsafe_elsewhere_are_refused_here(kind, tmp_path):
    for slot in ("CON", "a:b?", "a//b", "../a"):
        game = Game(STORES[kind](tmp_path), slot)
        assert game.load() is Status.INVALID_REQUEST
        with pytest.raises(InvalidRequest):
            game.save(1)
    with pytest.raises(InvalidRequest):
        game.saves.track("Hero", int)


def test_a_byte_order_mark_is_no_damage(tmp_path):
    game = Game(tmp_path).save(1)
    (tmp_path / "slot/hero.json").write_bytes(b"\xef\xbb\xbf" + (tmp_path / "slot/hero.json").read_bytes())
    assert game.load() == 1


def test_a_load_parses_each_file_once_and_writes_nothing(tmp_path):
    calls = []

    class Counted:
        extension = ".txt"

        def dumps(self, data, context):
            calls.append("dumps")
            return json.dumps(data).encode()

        def loads(self, raw, context):
            calls.append(context.key)
            return json.loads(raw)

    game = Game(tmp_path, serializer=Counted()).save(1)
    calls.clear()
    assert game.load() == 1
    assert sorted(calls) == ["hero", "metadata", "world"]
