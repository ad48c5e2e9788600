"""Snapshots of the live game, and `read` and `write` without it."""

import copy
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from support.games import Player, Recorder, damage, game, level_in, refused, registered, save_levels, write_save

from longsave import Conflict, MemoryStore, Migration, Schema, Snapshot, Status, set_value


def test_a_snapshot_is_independent_and_can_be_restored_again():
    saves, player = game(MemoryStore())
    snapshot = saves.snapshot()
    for _ in range(2):
        player.value.items.append("cursed ring")
        saves.restore(snapshot)
        assert player.value == snapshot[player] == Player()


def test_a_snapshot_is_a_mapping_by_key_or_by_cell():
    saves, player = game(MemoryStore())
    snapshot = saves.snapshot()
    assert snapshot["player"] is snapshot[player]
    assert (player in snapshot, "other" in snapshot, len(snapshot)) == (True, False, 1)
    snapshot[player] = Player("Edited")
    saves.restore(snapshot)
    assert player.value.name == "Edited"
    del snapshot[player]
    assert dict(snapshot) == {}


def test_providers_that_a_snapshot_lacks_are_left_alone():
    saves = registered(MemoryStore(), first := Recorder("a"), second := Recorder("b"))
    saves.restore(Snapshot({"a": 5}))
    assert (first.state, first.log[-1], second.log) == (5, "a.after_load", [])


def test_the_order_of_a_restore_is_that_of_when_the_snapshot_was_taken():
    log = []
    saves = registered(MemoryStore(), Recorder("a", priority=1, log=log), second := Recorder("b", log=log))
    snapshot = saves.snapshot()
    second.priority = 2
    saves.restore(snapshot)
    assert [call for call in log if call.endswith("restore")] == ["b.restore", "a.restore"]


@pytest.mark.parametrize(
    ("snapshot", "status", "words"),
    [
        (Snapshot({"a": 1, "stranger": 1}), Status.INVALID_REQUEST, "'stranger'"),
        (Snapshot({"memory": 1, "a": map(str, [])}), Status.SCHEMA_MISMATCH, "provider 'a'"),
        (Snapshot({"a": 1, "memory": map(str, [])}), Status.SCHEMA_MISMATCH, "provider 'memory'"),
        ({"a": 1}, Status.INVALID_REQUEST, "Snapshot("),
    ],
)
def test_a_rejected_snapshot_calls_no_provider(snapshot, status, words):
    log = []
    saves = registered(MemoryStore(), Recorder("a", log=log))
    saves.register(Recorder("memory", log=log), persist=False)
    log.clear()
    with refused(status, words):
        saves.restore(snapshot)
    assert log == []


@pytest.mark.parametrize("key", ["", " ", None, 1])
def test_a_snapshot_needs_real_keys(key):
    with refused(Status.INVALID_REQUEST):
        Snapshot({key: 1})


def test_a_restore_that_raises_is_undone():
    saves = registered(MemoryStore(), first := Recorder("a"), second := Recorder("b"))
    second.failing = {"restore"}
    with refused(Status.PROVIDER_FAILED):
        saves.restore(Snapshot({"a": 1, "b": 1}))
    assert first.state == 0


def test_read_and_write_leave_the_live_state_alone(tmp_path):
    write_save(tmp_path, "slot", {"a": (int, 5), "mod": (str, "kept")})
    saves = registered(tmp_path, provider := Recorder("a"))
    snapshot = saves.read("slot")
    for generation in (2, 3):
        snapshot["a"] += 1
        assert saves.write("slot", snapshot) == snapshot.info
        assert (snapshot.info.generation, snapshot.info.providers) == (generation, {"a": 1, "mod": 1})
    assert (dict(saves.read("slot")), provider.log) == ({"a": 7}, [])


def test_write_conflicts_if_the_slot_changed_since_that_read(tmp_path):
    saves, _ = save_levels(tmp_path, "slot", 1)
    one, other = saves.read("slot"), saves.read("slot")
    saves.write("slot", one)
    with refused(Status.CONFLICT, "read it again", root=tmp_path):
        saves.write("slot", other)
    saves.delete("slot")
    with refused(Status.CONFLICT, root=tmp_path):
        saves.write("slot", one)


@pytest.mark.parametrize("copied", [copy.copy, copy.deepcopy])
def test_a_copy_of_a_snapshot_is_a_second_read(copied):
    saves, _ = save_levels(MemoryStore(), "slot", 1)
    original = saves.read("slot")
    twin = copied(original)
    twin["player"] = Player(level=2)
    saves.write("slot", twin)
    assert original["player"].level == 1
    with refused(Status.CONFLICT):
        saves.write("slot", original)


def test_a_new_snapshot_needs_an_empty_slot_or_force(tmp_path):
    saves, _ = save_levels(tmp_path, "taken", 1)
    snapshot = Snapshot({"player": Player(level=2)})
    with refused(Status.CONFLICT, "was not read from", "force=True", root=tmp_path):
        saves.write("taken", snapshot)
    assert [saves.write("empty", snapshot).generation for _ in range(2)] == [1, 2]
    saves.write("taken", snapshot, force=True)
    assert (level_in(tmp_path, "taken"), level_in(tmp_path, saves.kept("taken")[0])) == (2, 1)


def test_a_wrong_value_is_not_written(tmp_path):
    saves, _ = save_levels(tmp_path, "slot", 1)
    snapshot = saves.read("slot")
    snapshot["player"].level = None
    with refused(Status.SCHEMA_MISMATCH, "level", root=tmp_path):
        saves.write("slot", snapshot)


def test_read_migrates_and_write_keeps_the_save_from_before(tmp_path):
    save_levels(tmp_path, "slot", 1)
    saves, _ = game(tmp_path, Schema(Player, version=2, migrations=[Migration(1, set_value("level", 50))]))
    snapshot = saves.read("slot")
    assert snapshot["player"].level == 50
    assert saves.write("slot", snapshot).providers == {"player": 2}
    assert level_in(tmp_path, saves.kept("slot")[0]) == 1


def test_read_can_fall_back_and_write_then_keeps_the_damaged_save(tmp_path):
    saves, _ = save_levels(tmp_path, "slot", 1, 2)
    damage(tmp_path / "slot/player.json")
    saves.write("slot", saves.read("slot", fallback=True))
    assert level_in(tmp_path, "slot") == 1
    assert saves.validate(saves.kept("slot")[0]).status is Status.CORRUPT_DATA


def test_reading_an_empty_slot_is_not_found():
    with refused(Status.NOT_FOUND, "'slot'"):
        game(MemoryStore())[0].read("slot")


@pytest.mark.parametrize("on_disk", [False, True])
def test_threads_that_share_a_manager_lose_no_update(tmp_path, on_disk):
    store = tmp_path if on_disk else MemoryStore()
    save_levels(store, "slot", 0)
    saves, player = game(store, Schema(Player))

    def level_up(_):
        while True:
            with suppress(Conflict):
                snapshot = saves.read("slot")
                snapshot[player].level += 1
                return saves.write("slot", snapshot).generation

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(level_up, range(24))) == list(range(2, 26))
    assert level_in(store, "slot") == 24
