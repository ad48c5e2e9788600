"""Every promise about saves holds for their chunks."""

import gc
import random
import secrets
import time

import pytest
from support.worlds import Chunk, Game, Mob, query, resumed, stored_chunks

from longsave import Conflict, CorruptData, Encrypt, Json, Limits, SaveManager, Status, StoreFailed, TooLarge, signing


def test_backups_and_kept_saves_keep_their_chunks_and_the_rest_is_reclaimed(store):
    game = Game(store).fill(10)
    for turn in range(20):
        game.world[0, 0].gold = turn
        game.saves.save("slot")
    assert [game.saves.read("slot", backup=n)["world"][0, 0].gold for n in (None, 1, 2)] == [19, 18, 17]
    game.saves.close()
    assert stored_chunks(store) == 12
    game.saves.reset()
    for _ in range(4):
        game.fill(2).saves.save("slot")
    assert game.saves.read(game.saves.playthroughs()[1].slot)["world"][0, 0].gold == 19
    game.saves.rename("slot", "moved")
    assert game.saves.read(game.saves.kept("moved")[0])["world"][9, 0].gold == 9
    game.saves.reset()
    game.saves.delete("moved", history=True)
    assert stored_chunks(store) == 0
    assert query(store, "SELECT count(*) FROM blobs") == [(0,)]


def test_another_window_keeps_its_world_whatever_is_deleted_and_gets_a_conflict(store):
    first = Game(store, backups=0).fill(10)
    first.saves.save("slot")
    second = resumed(store)
    for x in range(10):
        first.world[x, 0].gold = -1
    for _ in range(3):
        first.saves.save("slot")
    with pytest.raises(Conflict):
        second.saves.save("slot")
    first.saves.delete("slot", history=True)
    stored_chunks(store)
    second.saves.save("other")
    assert second.gold() == resumed(store, "other").gold() == {(x, 0): x for x in range(10)}


def test_the_pin_of_a_process_that_died_expires(store, monkeypatch):
    game = Game(store).fill(3)
    game.saves.save("slot")
    game.saves.delete("slot")
    assert stored_chunks(store) == 3
    later = time.time() + 8 * 24 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert stored_chunks(store) == 0
    with pytest.raises(CorruptData, match="not in the store"):
        game.saves.save("slot")


def test_reclaiming_takes_bounded_steps(store):
    saves = SaveManager(store)
    saves.track_chunks("world", int, int).update({n: n for n in range(2000)})
    saves.save("slot")
    saves.reset()
    saves.delete("slot")
    assert query(store, "SELECT count(*) FROM blobs")[0][0] > 2000
    assert stored_chunks(store) == 0


def test_random_play_in_several_windows_never_loses_or_leaks_a_chunk(store):
    dice, games = random.Random(1), [Game(store, backups=1) for _ in range(2)]
    states, slots = [{}, {}], {}
    for _ in range(400):
        number, slot, key = dice.randrange(2), dice.choice("ab"), (dice.randrange(12), 0)
        game, state = games[number], states[number]
        match dice.choice(["change"] * 4 + ["unload", "remove", "save", "save", "load", "delete"]):
            case "change":
                state[key] = game.world[key].gold = dice.randrange(3)
            case "unload":
                game.world.unload(key)
            case "remove":
                state.pop(key, None), game.world.pop(key, None)
            case "save":
                game.saves.save(slot, force=True)
                slots[slot] = dict(state)
            case "load":
                game.saves.resume(slot)
                states[number] = dict(slots.get(slot, {}))
            case "delete":
                game.saves.delete(slot, history=True), slots.pop(slot, None)
        assert len(game.world) == len(states[number])
    assert [game.gold() for game in games] == states
    assert {slot: resumed(store, slot).gold() for slot in slots} == slots
    for game in games:
        game.saves.reset()
    gc.collect()
    for slot in "ab":
        games[0].saves.delete(slot, history=True)
    assert stored_chunks(store) == 0


def damage(store, depth):
    """The one blob at that depth that only the current save has."""
    (path, id), *_ = query(store, "SELECT path, id FROM blobs WHERE length(path) = ? ORDER BY path", depth)
    query(store, "UPDATE blobs SET data = ? WHERE path = ? AND id = ?", b"damaged", path, id)


@pytest.mark.parametrize("depth", [1, 2, 14], ids=["upper index", "lower index", "chunk"])
def test_a_damaged_chunk_is_an_error_that_names_its_key_and_the_rest_plays_on(store, depth):
    Game(store).fill(20).saves.save("slot")
    damage(store, depth)
    game, failed = resumed(store), []
    for x in range(20):
        try:
            game.world[x, 0].gold += 1
        except CorruptData as error:
            assert f"chunk ({x}, 0)" in str(error)
            failed.append(x)
    assert (1 <= len(failed) < 6, game.generated) == (True, [])
    for _ in range(4):
        game.saves.save("slot")
    stored_chunks(store)
    again = resumed(store).world
    assert all(again[x, 0].gold == x + 1 for x in range(20) if x not in failed)


def test_a_save_whose_root_is_damaged_falls_back(store):
    game = Game(store).fill(2)
    game.saves.save("slot")
    (first,) = query(store, "SELECT id FROM blobs WHERE length(path) = 0")
    game.world[0, 0].gold = 5
    game.saves.save("slot")
    query(store, "UPDATE blobs SET refs = ? WHERE length(path) = 0 AND id != ?", b"damaged", *first)
    later = Game(store)
    assert (later.saves.try_load("slot").status, later.saves.resume().backup) == (Status.CORRUPT_DATA, 1)
    assert later.gold() == {(0, 0): 0, (1, 0): 1}


@pytest.mark.parametrize("was_written", [False, True])
def test_a_failed_save_loses_no_change(store, monkeypatch, was_written):
    game = Game(store).fill(3)
    game.saves.save("slot")
    game.world[0, 0].gold = 9
    game.world.unload((0, 0))
    commit_all = store.commit_all

    def failing(commits):
        if was_written:
            commit_all(commits)
        raise StoreFailed("the disk is full.")

    with monkeypatch.context() as patch, pytest.raises(StoreFailed):
        patch.setattr(store, "commit_all", failing)
        game.saves.save("slot")
    game.saves.save("slot")
    assert resumed(store).world[0, 0].gold == 9


def test_chunks_are_encrypted_and_outlive_a_change_of_key(store):
    old, new = ([Encrypt(secrets.token_bytes(32))] for _ in range(2))
    game = Game(store, transforms=old)
    game.world[123456, 0].mobs = [Mob("the secret boss")]
    game.saves.save("slot")
    stored = b"".join(data for (data,) in query(store, "SELECT data FROM blobs"))
    assert b"secret" not in stored
    assert b"123456" not in stored
    assert Game(store, transforms=new).saves.try_load("slot").status is Status.WRONG_KEY
    resumed(store, transforms=new, also_read=[(Json(), old)]).saves.save("slot")
    assert resumed(store, transforms=new).world[123456, 0].mobs[0].name == "the secret boss"


def test_an_upgrade_encrypts_the_chunks_from_before_encryption(store):
    game = Game(store, backups=0)
    game.world[0, 0].mobs = [Mob("the secret boss")]
    game.saves.save("slot")
    game.saves.reset()
    later = Game(store, backups=0, transforms=[Encrypt(bytes(32))], also_read=[(Json(), [])]).saves
    later.upgrade("slot")
    later.close()
    assert stored_chunks(store) == 1
    assert b"secret" not in b"".join(data for (data,) in query(store, "SELECT data FROM blobs"))


def test_a_seal_covers_the_chunks(store):
    keys = signing.keypair()
    options = {
        "signer": lambda digest: signing.seal(digest, keys.secret, sequence=1, subject="me"),
        "verifier": signing.Verifier(keys.public, subject="me"),
    }
    for slot, gold in (("slot", 1), ("rich", 1000)):
        game = Game(store, **options)
        game.world[0, 0].gold = gold
        game.saves.save(slot)
    rows = query(store, "SELECT id, data FROM blobs WHERE length(path) > 2")
    for (id, _), (_, data) in zip(rows, rows[::-1], strict=True):
        query(store, "UPDATE blobs SET data = ? WHERE id = ?", data, id)
    with pytest.raises(CorruptData):
        resumed(store, **options).world[0, 0]


def test_limits_hold_for_each_chunk(store):
    game = Game(store)
    game.world[0, 0] = Chunk(other="x" * 100_000)
    game.saves.save("slot")
    small = resumed(store, limits=Limits(max_bytes=50_000))
    with pytest.raises(TooLarge, match=r"chunk \(0, 0\)"):
        small.world[0, 0]
    small.world[1, 0].other = "x" * 100_000
    with pytest.raises(TooLarge, match=r"chunk \(1, 0\)"):
        small.saves.save("slot")


def test_a_save_that_is_refused_leaves_no_pin_behind(store):
    Game(store).fill(1).saves.save("slot")
    loser, winner = resumed(store), resumed(store)
    winner.saves.save("slot")
    with pytest.raises(Conflict):
        loser.saves.save("slot")
    loser.saves.reset(), winner.saves.reset()
    gc.collect()
    winner.saves.delete("slot", history=True)
    assert stored_chunks(store) == 0


def test_a_world_from_another_managers_snapshot_follows_this_ones_rules(store):
    plain, game = Game(store).fill(1), Game(store, transforms=[Encrypt(bytes(32))])
    game.saves.restore(plain.saves.snapshot())
    game.world[1, 0].mobs = [Mob("the secret boss")]
    game.saves.save("slot")
    assert b"secret" not in b"".join(data for (data,) in query(store, "SELECT data FROM blobs"))
    assert (game.generated, game.saves.read("slot")["world"][0, 0].gold) == ([(1, 0)], 0)
