"""Worlds of chunks, between stores that hold them and through stores that do not."""

from contextlib import suppress

import pytest
from support.devices import Link
from support.worlds import Game, query, resumed, stored_chunks

from longsave import Encrypt, InvalidRequest, MemoryStore, SaveManager, SqliteStore, Status, StoreFailed


def world_of(count, **options):
    game = Game(MemoryStore(), **options).fill(count)
    game.saves.save("slot")
    return game


def test_a_world_goes_there_and_back_without_its_key(any_store):
    key = {"transforms": [Encrypt(bytes(32))]}
    desk, deck = world_of(40, **key), MemoryStore()
    SaveManager(desk.saves.store).sync(any_store), SaveManager(deck).sync(any_store)
    played = resumed(deck, **key)
    played.world[3, 0].gold = 99
    played.saves.save("slot"), played.saves.sync(any_store)
    assert desk.saves.sync(any_store).pulled == ["slot"]
    assert desk.gold()[3, 0] == 3
    assert resumed(desk.saves.store, **key).gold() == {(x, 0): 99 if x == 3 else x for x in range(40)}


def added(link):
    return sum(len(arguments[1]) for name, arguments, _ in link.calls if name == "add")


def test_only_missing_chunks_move():
    desk, remote = world_of(500), MemoryStore()
    desk.saves.sync(first := Link(remote))
    desk.world[3, 0].gold = 99
    desk.saves.save("slot"), desk.saves.sync(second := Link(remote))
    assert added(first) > 500 and added(second) <= 4


@pytest.mark.parametrize("loses_reply", [False, True])
def test_it_can_be_cut_at_any_request(loses_reply):
    desk = world_of(5)
    for cut_at in range(25):
        remote = MemoryStore()
        with suppress(StoreFailed):
            desk.saves.sync(Link(remote, cut_at, loses_reply))
        desk.saves.sync(remote)
        assert resumed(remote).gold() == desk.gold()


def test_the_world_that_lost_a_conflict_is_kept_whole():
    desk, remote = world_of(5), MemoryStore()
    world_of(9).saves.sync(remote)
    desk.saves.sync(remote).conflicts[0].resolve("ours")
    assert len(resumed(desk.saves.store, desk.saves.kept("slot")[0]).gold()) == 9
    assert len(resumed(remote).gold()) == 5


def test_a_damaged_pack_replaces_nothing(tmp_path):
    desk, deck = world_of(5), MemoryStore()
    desk.saves.sync(tmp_path), SaveManager(deck).sync(tmp_path)
    desk.fill(9).saves.save("slot"), desk.saves.sync(tmp_path)
    pack = tmp_path / "slot/chunks.pack"
    pack.write_bytes(pack.read_bytes()[:-9])
    assert list(SaveManager(deck).sync(tmp_path).skipped) == ["slot"]
    assert len(resumed(deck).gold()) == 5


def test_a_game_goes_on_from_a_world_that_was_synced_into_its_folder(tmp_path):
    world_of(5).saves.sync(tmp_path)
    for gold in (7, 8):
        with SqliteStore(tmp_path) as store:
            game = resumed(store)
            game.world[0, 0].gold = gold
            game.saves.save("slot")
    with SqliteStore(tmp_path) as store:
        assert resumed(store).gold() == {(x, 0): x or 8 for x in range(5)}
        assert len(SaveManager(store).backups("slot")) == 2
        assert resumed(store, "_backup/slot/0002").gold() == {(x, 0): x for x in range(5)}


@pytest.mark.parametrize("how", ["a save", "a pull", "a rename", "a lost conflict"])
def test_a_synced_world_that_was_never_loaded_moves_into_the_database(how, tmp_path):
    desk, remote = world_of(5), MemoryStore()
    desk.saves.sync(tmp_path)
    with SqliteStore(tmp_path) as store:
        deck, slot, count = Game(store), "slot", 9
        if how == "a save":
            deck.fill(9).saves.save("slot")
        elif how == "a pull":
            desk.fill(9).saves.save("slot"), desk.saves.sync(remote)
            assert deck.saves.sync(remote).pulled == ["slot"]
        elif how == "a rename":
            deck.saves.rename("slot", slot := "other")
            count = 5
        else:
            world_of(9).saves.sync(remote)
            deck.saves.sync(remote).conflicts[0].resolve("ours")
            (slot,) = deck.saves.kept("slot")
        deck.saves.close()
        query(store, "DELETE FROM roots WHERE ends IS NOT NULL")  # As a week later, when no pin or upload is left.
        stored_chunks(store)
        assert resumed(store, slot).gold() == {(x, 0): x for x in range(count)}
        if how == "a save":
            assert len(resumed(store, deck.saves.kept("slot")[0]).gold()) == 5


def test_a_release_without_chunks_cannot_take_a_world_away_from_its_database(tmp_path):
    with SqliteStore(tmp_path) as store:
        Game(store).fill(5).saves.save("slot")
    older = SaveManager(tmp_path, on_warning=lambda _: None)
    for move in (older.rename, older.copy):
        with pytest.raises(InvalidRequest, match="FolderStore cannot hold chunks"):
            move("slot", "other")
    assert "only a SqliteStore can sync" in str(older.sync(MemoryStore()).skipped["slot"])
    with SqliteStore(tmp_path) as store:
        assert (store.slots(), len(resumed(store).gold())) == (["slot"], 5)


@pytest.mark.parametrize("late", [["metadata.chunks"], ["chunks.pack"], ["metadata.chunks", "chunks.pack"]])
@pytest.mark.parametrize("is_missing", [False, True])
def test_a_world_whose_files_arrive_late_waits_and_is_mended(tmp_path, late, is_missing):
    desk, deck = world_of(5), Game(MemoryStore())
    desk.saves.sync(tmp_path), deck.saves.sync(tmp_path)
    old = {path: path.read_bytes() for path in (tmp_path / "slot" / name for name in late)}
    desk.fill(9).saves.save("slot"), desk.saves.sync(tmp_path)
    for path, raw in old.items():
        path.unlink() if is_missing else path.write_bytes(raw)
    assert list(deck.saves.sync(tmp_path).skipped) == ["slot"]
    assert len(resumed(deck.saves.store).gold()) == 5
    assert desk.saves.sync(tmp_path).pushed == deck.saves.sync(tmp_path).pulled == ["slot"]
    assert len(resumed(deck.saves.store).gold()) == 9


def test_a_release_without_chunks_does_not_start_from_a_world_that_it_could_not_save(tmp_path):
    world_of(5).saves.sync(tmp_path)
    older = SaveManager(tmp_path)
    older.track("player", dict)
    assert older.validate("slot").status is older.try_load("slot").status is Status.VERSION_TOO_NEW
    assert older.read("slot")["player"] == {}
