"""Save folders as players, their systems and their other programs leave them."""

import os
import shutil
import sys
import types
import zipfile
from pathlib import Path
from unicodedata import normalize

import pytest
from support.counting_game import STORES, Game, tree_of
from support.local_stores import LOCAL_STORES
from support.simulated_disk import SimulatedDisk

from longsave import Binary, Encrypt, Gzip, InvalidRequest, Status, ZipStore, user_dir
from longsave.stores import location

APPLE_DOUBLE = b"\0\5\26\7\0\2\0\0Mac OS X        ".ljust(4096, b"\0")

both_stores = pytest.mark.parametrize("kind", STORES)
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links, or names that Windows refuses")


def place(root, kind, name="slot"):
    return root / (name + ".save" * (kind == "zip"))


@pytest.mark.parametrize("kind", LOCAL_STORES)
def test_delete_removes_only_saves(kind, tmp_path):
    game = Game(LOCAL_STORES[kind](tmp_path)).save(1)
    for name in (
        "screenshots/a.png",
        "shots_tmp/a.png",
        "levels/1.json",
        "levels/2.bin",
        "levels/3.json.gz",
        "keys.ini",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"mine")
    before = tree_of(tmp_path)
    for name in ("screenshots", "shots", "levels", "keys.ini"):
        assert not game.saves.exists(name) and not game.saves.delete(name, history=True)
    assert (tree_of(tmp_path), game.saves.slots()) == (before, ["slot"])


def test_a_save_does_not_take_the_place_of_the_games_own_folder(tmp_path):
    (tmp_path / "screenshots").mkdir()
    (tmp_path / "screenshots/a.png").write_bytes(b"mine")
    with pytest.raises(InvalidRequest, match="is not a save"):
        Game(tmp_path, "screenshots").save(1, force=True)
    assert tree_of(tmp_path) == {"screenshots/a.png": b"mine"}


@pytest.mark.parametrize("call", [Game.load, lambda game: game.save(5), lambda game: game.saves.delete("slot")])
def test_a_players_copy_named_like_an_interrupted_save_is_kept(call, tmp_path):
    game = Game(tmp_path).save(1)
    shutil.copytree(tmp_path / "slot", tmp_path / "mine")
    game.save(2, 3, 4)
    (tmp_path / "mine").rename(tmp_path / "slot_tmp")
    call(game)
    assert game.kept() == [1]


@pytest.mark.parametrize("lost", ["metadata.json", "*", "the folder"])
def test_an_emptied_slot_whose_backups_remain_is_listed_as_damaged(lost, tmp_path):
    Game(tmp_path).save(1, 2, 3)
    for file in (tmp_path / "slot").glob(lost):
        file.unlink()
    if lost == "the folder":
        shutil.rmtree(tmp_path / "slot")
    game = Game(tmp_path)
    (line,) = game.saves.overview()
    assert (line.slot, line.error.status, game.saves.exists("slot")) == ("slot", Status.CORRUPT_DATA, True)
    assert (game.saves.resume().backup, game.level, game.save(4).load()) == (1, 2, 4)


@pytest.mark.parametrize(
    "options", [{}, {"serializer": Binary()}, {"transforms": [Gzip()]}, {"transforms": [Encrypt(bytes(32))]}]
)
def test_a_save_with_no_metadata_and_no_backups_is_known_by_its_files(options, tmp_path):
    Game(tmp_path, **options).save(1)
    max((tmp_path / "slot").glob("metadata.*")).unlink()  # An encrypted save has metadata.ancestry too.
    game = Game(tmp_path, **options)
    assert (game.saves.slots(), game.load()) == (["slot"], Status.CORRUPT_DATA)
    assert (game.save(2, force=True).load(), len(game.saves.kept("slot"))) == (2, 1)


class DecomposingDisk(SimulatedDisk):
    """As on HFS+: either form finds a name, and the decomposed one is listed."""

    def _find(self, path):
        return super()._find(normalize("NFD", path))

    def _place(self, path):
        return super()._place(normalize("NFD", path))


@both_stores
@pytest.mark.parametrize("name", ["Zoë", "세이브", "Zoë/セーブ"])
def test_a_name_that_the_file_system_decomposes(kind, name):
    disk = DecomposingDisk()
    for level in (1, 2, 3, 4):
        game = Game(disk.store(STORES[kind]), name)
        game.saves.track("héros", int, default=int)
        game.load()
        assert (game.save(level).saves.slots(), game.load(), game.warnings) == ([name], level, [])
    assert (game.backups(), game.saves.delete(name, history=True), game.saves.slots()) == ([3, 2], True, [])


@both_stores
def test_a_name_that_was_decomposed_on_its_way_from_a_mac(kind, tmp_path):
    Game(STORES[kind](tmp_path), "Zoë").save(1)
    place(tmp_path, kind, "Zoë").rename(place(tmp_path, kind, normalize("NFD", "Zoë")))
    game = Game(STORES[kind](tmp_path), "Zoë")
    assert (game.load(), game.save(2).backups(), len(game.saves.slots())) == (1, [1], 1)


@both_stores
def test_what_macos_leaves_is_no_save(kind, tmp_path, monkeypatch):
    game = Game(STORES[kind](tmp_path)).save(1, 2, 3)
    for path in [each for each in tmp_path.rglob("*") if ".longsave" not in each.parts]:
        path.with_name("._" + path.name).write_bytes(APPLE_DOUBLE)
    (tmp_path / "__MACOSX/slot").mkdir(parents=True)
    for name in ("._slot.save", "slot/._metadata.json"):
        (tmp_path / "__MACOSX" / name).write_bytes(APPLE_DOUBLE)
    unlink = os.unlink

    def unlink_both(path):
        unlink(path)
        if os.path.exists(companion := Path(path).with_name("._" + Path(path).name)):
            unlink(companion)

    monkeypatch.setattr(os, "unlink", unlink_both)
    assert (game.saves.slots(), game.save(4, 5, 6).backups(), game.warnings) == (["slot"], [5, 4], [])
    assert game.saves.delete("slot", history=True) and game.saves.slots() == []


@pytest.mark.parametrize("folder", ["slot/", "Desktop/slot copy/", "slot\\"])
def test_a_save_that_was_zipped_again_with_its_folder_inside(folder, tmp_path):
    Game(ZipStore(tmp_path)).save(1)
    with zipfile.ZipFile(tmp_path / "slot.save") as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(tmp_path / "slot.save", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, raw in files.items():
            archive.writestr(folder + name, raw)
            archive.writestr(f"__MACOSX/{folder}._{name}", APPLE_DOUBLE)
    game = Game(ZipStore(tmp_path))
    assert (game.saves.read_menu("slot"), game.load(), game.save(2).backups()) == (1, 1, [1])


@posix_only
@both_stores
@pytest.mark.parametrize(("name", "shown"), [("Boss: 2", "Boss%3A 2"), ("why?.", "why%3F%2E"), ("con", "%63on")])
def test_a_slot_that_the_player_gave_an_unsafe_name_is_listed_and_works(kind, name, shown, tmp_path):
    Game(STORES[kind](tmp_path)).save(1)
    place(tmp_path, kind).rename(place(tmp_path, kind, name))
    game = Game(STORES[kind](tmp_path), shown)
    assert (game.saves.slots(), game.load(), game.save(2, 3).backups()) == ([shown], 1, [2, 1])
    assert place(tmp_path, kind, name).exists() and game.saves.slots() == [shown]
    assert game.saves.delete(shown, history=True) and tree_of(tmp_path) == {}


@posix_only
@both_stores
@pytest.mark.parametrize("saved_by", LOCAL_STORES)
def test_a_slot_that_is_a_link_is_saved_where_it_leads(kind, saved_by, tmp_path):
    root, synced = tmp_path / "saves", tmp_path / "synced"
    Game(STORES[kind](root)).save(1)
    synced.mkdir()
    place(root, kind).rename(place(synced, kind))
    place(root, kind).symlink_to(place(synced, kind))
    game = Game(LOCAL_STORES[saved_by](root))
    assert (game.load(), game.save(2, 3, 4).backups()) == (1, [3, 2])
    assert place(root, kind).is_symlink() and os.listdir(synced) == [place(synced, kind).name]
    assert Game(STORES[kind](synced)).load() == 4
    assert game.saves.delete("slot") and Game(STORES[kind](synced)).load() == 4


@posix_only
@both_stores
def test_a_link_to_a_drive_that_is_not_plugged_in_is_no_empty_slot(kind, tmp_path):
    place(tmp_path, kind).symlink_to(place(tmp_path / "drive", kind))
    assert Game(STORES[kind](tmp_path)).load() is Status.STORE_FAILED


@posix_only
def test_on_macos_xdg_data_home_counts_only_where_it_has_the_games_files(tmp_path, monkeypatch):
    from platformdirs.macos import MacOS

    monkeypatch.setattr("platformdirs.PlatformDirs", MacOS)
    monkeypatch.setattr(location, "sys", types.SimpleNamespace(**{**vars(sys), "platform": "darwin"}))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "xdg"))
    assert user_dir("Game", "Studio") == tmp_path / "Library/Application Support/Game"
    used_before = MacOS("Game").user_data_path
    Game(used_before).save(1)
    assert Game(user_dir("Game", "Studio")).load() == 1
