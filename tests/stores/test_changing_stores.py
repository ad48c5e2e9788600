"""A game that changes its kind of store keeps its players' saves."""

import itertools
import os
import shutil

import pytest
from support.counting_game import STORES, Game, damage, tree_of
from support.local_stores import LOCAL_STORES
from support.stored import at_once

from longsave import (
    Conflict,
    FolderStore,
    InvalidRequest,
    SaveManager,
    SaveMigration,
    SqliteStore,
    Status,
    ZipStore,
    rename,
)

each_change = pytest.mark.parametrize(("old", "new"), list(itertools.permutations(LOCAL_STORES.values(), 2)))


def kinds_in(root):
    names = [name for name in tree_of(root) if "slot" in name]
    kinds = {ZipStore if name.endswith(".save") else FolderStore for name in names}
    if (root / "longsave.sqlite").exists():
        with SqliteStore(
            shutil.copytree(root, root.with_name("probe"), ignore=shutil.ignore_patterns("slot*", "_*"))
        ) as db:
            kinds |= {SqliteStore} if db.slots() or db.vacated() else set()
    return kinds


@pytest.fixture
def root(tmp_path):
    return tmp_path / "saves"


@each_change
def test_the_old_saves_load_untouched_and_move_whole_at_their_next_save(old, new, root):
    Game(old(root), "eu/slot").save(5)
    Game(old(root)).save(7)
    Game(old(root)).save(1, 2, 3)
    before, game = tree_of(root), Game(new(root))
    assert (game.saves.slots(), game.saves.latest()) == (["eu/slot", "slot"], "slot")
    assert (game.load(), game.backups(), game.kept(), len(game.saves.playthroughs())) == (3, [2, 1], [7], 3)
    assert tree_of(root) == before
    assert (game.save(4).load(), game.backups(), game.kept(), game.warnings) == (4, [3, 2], [7], [])
    other = Game(new(root), "eu/slot")
    assert (other.load(), other.save(6).backups(), kinds_in(root)) == (5, [5], {new})


@each_change
def test_settings_in_another_kind_of_store_on_the_same_root_are_not_among_the_saves(old, new, root):
    Game(new(root)).save(1)
    settings = SaveManager(old(root), editable=True)
    settings.track("volume", int, default=lambda: 3)
    settings.save("settings")
    game = Game(new(root))
    assert (game.saves.slots(), settings.slots()) == (["slot"], ["settings"])
    assert (game.saves.resume().slot, game.level, len(game.saves.playthroughs())) == ("slot", 1, 1)
    renamed = SaveManager(new(root), version=2, migrations=[SaveMigration(1, rename("volume", "sound"))])
    sound = renamed.track("sound", int)
    assert (renamed.resume().slot, sound.value) == ("settings", 3)


@each_change
def test_a_deleted_slot_stays_deleted(old, new, root):
    Game(old(root)).save(1, 2, 3)
    game = Game(new(root))
    assert game.saves.delete("slot")
    assert (game.saves.slots(), game.load(), Game(old(root)).load()) == ([], Status.NOT_FOUND, Status.NOT_FOUND)
    assert (game.save(4).backups(), game.kept(), kinds_in(root)) == ([2, 1], [], {new})


@each_change
def test_a_window_of_the_old_release_meets_a_conflict(old, new, root):
    earlier, later = Game(old(root)).save(1), Game(new(root))
    later.load()
    later.save(2)
    with pytest.raises(Conflict):
        earlier.save(3)
    assert (earlier.load(), earlier.save(3).backups(), later.load()) == (2, [2, 1], 3)


@each_change
def test_two_kinds_at_once_lose_no_update(old, new, root, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)
    Game(old(root)).save(0)

    def add_one(snapshot):
        snapshot["hero"].level += 1
        snapshot["world"][0] += 1

    def play(game):
        for _ in range(8):
            game.saves.update("slot", add_one)

    assert at_once(play, [Game(kind(root)) for kind in (old, new, old, new)]) == [None] * 4
    assert (Game(new(root)).load(), Game(new(root)).kept()) == (32, [])


@each_change
def test_a_new_slot_cannot_collide_with_one_of_the_old_kind(old, new, root):
    Game(old(root), "Hero").save(1)
    for name in ("hero", "Hero/inner"):
        with pytest.raises(InvalidRequest, match="collides"):
            Game(new(root), name).save(2)


@pytest.mark.parametrize(("old", "new"), [(old, new) for old in STORES for new in LOCAL_STORES if old != new])
def test_a_damaged_save_falls_back_and_is_kept(old, new, root):
    Game(STORES[old](root)).save(1, 2, 3)
    damage(root / ("slot/hero.json" if old == "folder" else "slot.save"))
    game = Game(LOCAL_STORES[new](root))
    assert (game.load(), game.load(fallback=True), game.save(4).load()) == (Status.CORRUPT_DATA, 2, 4)
    (label,) = (copy for copy in game.saves.store.history("slot") if str(copy).endswith("unreadable"))
    assert any(b"Book" in raw for raw in game.saves.store.read("slot", label, max_bytes=1 << 20).files.values())


def test_a_save_that_only_its_backups_give_away_moves_too(root):
    Game(FolderStore(root)).save(1, 2, 3)
    (root / "slot/metadata.json").write_bytes(bytes(100))
    game = Game(ZipStore(root))
    assert (game.load(), game.load(fallback=True), game.save(4).load()) == (Status.CORRUPT_DATA, 2, 4)
    assert (kinds_in(root), game.kept()) == ({ZipStore}, [Status.CORRUPT_DATA])


def test_where_both_kinds_have_the_slot_the_games_own_loads_and_the_other_is_kept(root, tmp_path):
    Game(FolderStore(tmp_path / "elsewhere")).save(8)
    Game(ZipStore(root)).save(1)
    shutil.copytree(tmp_path / "elsewhere/slot", root / "slot")
    game = Game(ZipStore(root))
    assert (game.load(), game.save(2).kept(), kinds_in(root)) == (1, [8], {ZipStore})


@pytest.mark.parametrize("kind", [ZipStore, SqliteStore])
def test_a_mods_folder_and_an_old_pickle_are_no_slots_of_another_kind(kind, root):
    (root / "mod").mkdir(parents=True)
    (root / "mod/metadata.json").write_text('{"author": "Ann"}')
    (root / "old.save").write_bytes(b"\x80\x04.")
    assert (Game(kind(root)).saves.slots(), Game(kind(root)).saves.delete("mod")) == (
        ["old"] * (kind is ZipStore),
        False,
    )


@pytest.mark.parametrize("kind", [FolderStore, ZipStore])
def test_continue_passes_over_the_settings_even_with_a_migration_of_the_whole_save(tmp_path, kind):
    old = SaveManager(kind(tmp_path))
    old.track("hero", int).value = 9
    old.save("slot-1")
    settings = SaveManager(tmp_path)
    settings.track("volume", int), settings.save("settings")
    game = SaveManager(kind(tmp_path), version=2, migrations=[SaveMigration(1, rename("hero", "player"))])
    player = game.track("player", int)
    assert (game.resume().slot, player.value) == ("slot-1", 9)
