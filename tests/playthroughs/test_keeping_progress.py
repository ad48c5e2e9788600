"""What is kept, how much of it, and what a load says about it."""

import shutil
import time

import pytest
from support.counting_game import STORES, Game, dotnet_files
from support.games import FiveMethodStore, refused
from support.history import first_release

from longsave import CorruptData, FolderStore, MemoryStore, Status


def everything(game):
    return {game.load(), *game.backups(), *game.kept()}


def put_in_place(store, files, slot="slot"):
    """As cloud sync does: no backup moves."""
    store.commit(slot, files, expected=store.read(slot, max_bytes=1 << 20).token, backups=0)


def files_of(store, slot="slot"):
    return store.read(slot, max_bytes=1 << 20).files


def test_a_playthrough_has_one_id_in_every_slot_and_takes_no_other():
    store = MemoryStore()
    alice, bob = Game(store, "a").save(1), Game(store, "b").save(50)
    ids = [alice.saves.info(slot).save_id for slot in "ab"]
    assert alice.saves.save("b").save_id == alice.saves.save("c", force=True).save_id == ids[0] != ids[1]
    assert bob.kept() == [50]


def test_ordinary_play_keeps_nothing_over_many_restarts_slots_and_autosaves():
    store = MemoryStore()
    for session in range(150):
        game = Game(store, f"manual-{session % 3}")
        game.saves.resume()
        game.saves.autosave("auto", every=0).save_now().result()
        game.save(session)
    assert [game.saves.kept(slot) for slot in game.saves.slots()] == [[]] * 6
    assert len(files_of(store, game.slot)["metadata.json"]) < 2200


@pytest.mark.parametrize("store", [MemoryStore, FiveMethodStore])
@pytest.mark.parametrize("how", ["reset", "restart", "reload"])
@pytest.mark.parametrize("count", [60, pytest.param(1000, marks=pytest.mark.slow)])
def test_many_new_games_or_reloads_leave_the_newest_five_and_the_longest(count, how, store):
    store = store()
    game = Game(store)
    game.saves.save("start")
    game.save(*range(-30, 0))
    for level in range(1, count + 1):
        if how == "restart":
            game = Game(store)
        else:
            game.saves.reset() if how == "reset" else game.saves.load("start")
        game.save(level)
    assert len(store.history("slot")) + 1 <= 13
    assert {-1, *range(count - 5, count + 1)} <= everything(game)


def test_rerolling_cannot_push_out_a_game_that_was_saved_only_once():
    game = Game(MemoryStore()).save(99)
    for _ in range(30):
        game.saves.reset()
        game.save(1)
    assert 99 in game.kept()


@pytest.mark.parametrize("copy", ["older", "blank"])
def test_backups_ahead_of_what_cloud_sync_put_in_place_are_named_and_kept(any_store, copy):
    older = files_of(Game(any_store).save(1).saves.store)
    game = Game(any_store)
    game.load()
    game.save(2, 3, 4)
    put_in_place(any_store, older if copy == "older" else files_of(Game(MemoryStore()).save(0).saves.store))

    game = Game(any_store)
    result = game.saves.load("slot")
    assert game.saves.read(result.further)["hero"].level == 3 and result.further in result.warnings[0]
    assert game.saves.validate("slot").further == result.further
    game.save(10, 11, 12)
    assert (game.kept(), game.saves.load("slot").further) == ([3], None)


def test_going_back_to_an_earlier_save_on_purpose_is_not_reported_as_cloud_sync():
    game = Game(MemoryStore()).save(1, 2, 3)
    game.load(backup=2)
    game.save(4)
    result = game.saves.load("slot")
    assert (result.further, result.warnings, game.kept()) == (None, [], [3])


@pytest.mark.parametrize("harm", ["gone", "emptied"])
def test_a_slot_that_lost_its_files_is_damaged_and_a_new_game_keeps_its_backup(tmp_path, harm):
    Game(tmp_path).save(1, 2, 3)
    shutil.rmtree(tmp_path / "slot")
    if harm == "emptied":
        (tmp_path / "slot").mkdir()
    game = Game(tmp_path)
    assert (game.saves.slots(), game.saves.exists("slot"), game.saves.latest()) == (["slot"], True, "slot")
    assert game.load(missing_ok=True) is game.saves.overview()[0].status is Status.CORRUPT_DATA
    assert (game.saves.resume().backup, game.level) == (1, 2)
    game.saves.reset()
    assert 2 in game.save(7, 8, 9, 10).kept()


def test_a_deleted_save_stays_deleted_and_its_backups_rotate_away(any_store):
    game = Game(any_store).save(1, 2, 3)
    assert game.saves.delete("slot")
    game = Game(any_store)
    assert (game.saves.slots(), game.saves.exists("slot"), game.saves.playthroughs()) == ([], False, [])
    assert (game.backups(), game.saves.resume().status) == ([2, 1], Status.NOT_FOUND)
    assert (game.save(7, 8, 9).kept(), game.backups()) == ([], [8, 7])
    any_store.remove("slot")
    assert game.load(fallback=True) == 8


def test_a_lost_slot_can_be_deleted(tmp_path):
    game = Game(tmp_path).save(1, 2)
    shutil.rmtree(tmp_path / "slot")
    assert (game.saves.delete("slot"), game.saves.slots(), game.saves.delete("slot")) == (True, [], False)


def test_a_second_window_that_autosaves_keeps_the_first_ones_progress_and_neither_gets_stuck():
    store = MemoryStore()
    Game(store).save(1)
    busy, idle = Game(store), Game(store)
    autosaves = [each.load() and each.saves.autosave("auto", every=0) for each in (busy, idle)]
    busy.play(40)
    for autosave in [autosaves[0]] * 3 + [autosaves[1]] * 12:
        autosave.save_now().result()
    assert [Game(store, slot).kept() for slot in autosaves[0].slots] == [[40]] * 3
    autosaves[0].save_now().result()
    assert Game(store, busy.saves.latest()).load() == 40


def test_a_players_own_copy_named_like_an_interrupted_save_is_kept(tmp_path):
    game = Game(tmp_path).save(1)
    shutil.copytree(tmp_path / "slot", tmp_path / "slot_tmp")
    assert game.save(2, 3, 4, 5).kept() == [1]


def test_saves_of_unknown_ancestry_are_kept_and_a_slot_deleted_without_a_record_is_absent():
    store, token = MemoryStore(), None
    for level in (1, 2, 3):
        token = store.commit("slot", dotnet_files(level), expected=token, backups=2)
    game = Game(store)
    game.load()
    assert game.save(4, 5, 6, 7).kept() == [2, 1]
    for level in (1, 2):
        token = store.commit("other", dotnet_files(level), expected=token if level > 1 else None, backups=2)
    store.remove("other")
    assert game.saves.slots() == ["slot"]


@pytest.mark.parametrize("kind", STORES)
def test_the_first_release_plays_on_from_our_saves_and_we_from_its(kind, tmp_path):
    game = Game(STORES[kind](tmp_path / "saves")).save(1, 2)
    program = f"from support.counting_game import *; game = Game(STORES[{kind!r}]('saves')); print(game.load()); "
    assert first_release(tmp_path)("-c", program + "game.save(3, 4)", cwd=tmp_path).stdout == "2\n"
    with refused(Status.CONFLICT):
        game.save(9)
    result = game.saves.load("slot")
    assert (game.level, result.warnings, game.save(5).backups()) == (4, [], [4, 3])


def test_continue_names_progress_that_cloud_sync_hid_in_another_slot():
    game = Game(MemoryStore()).save(1)
    older = files_of(game.saves.store)
    game.saves.save("quick")
    put_in_place(game.save(20, 30).saves.store, older)
    result = game.saves.resume()
    assert (result.slot, game.saves.read(result.further)["hero"].level) == ("quick", 20)


def test_continue_gives_no_other_character_when_the_latest_save_cannot_say_what_it_was(tmp_path):
    Game(FolderStore(tmp_path)).saves.save("old")
    time.sleep(0.002)
    game = Game(FolderStore(tmp_path)).save(5)
    (tmp_path / "slot/metadata.json").write_bytes(b"")
    with pytest.raises(CorruptData, match="The latest that can be read is 'old'"):
        game.saves.resume()
    game.saves.load("old"), game.saves.save("old")
    assert [game.saves.resume().slot for _ in range(3)] == ["old"] * 3
