"""Saving every so often, to a few slots in turn."""

import time
from datetime import timedelta

import pytest
from support.games import GatedStore, damage, files_in, game, level_in, refused

from longsave import MemoryStore, Status


def autosave_levels(store, *levels, **options):
    """One run of the game."""
    saves, player = game(store, **options)
    autosave = saves.autosave("auto", every=0)
    for level in levels:
        player.value.level = level
        autosave.tick().result()
    return saves


def levels(store):
    return [level_in(store, f"auto-{number}") for number in (1, 2, 3)]


@pytest.mark.parametrize("every", [60, timedelta(minutes=1)])
def test_tick_saves_when_the_time_has_passed(monkeypatch, every):
    now = 1000
    monkeypatch.setattr(time, "monotonic", lambda: now)
    saves, _ = game(MemoryStore())
    autosave, saved_at = saves.autosave("auto", every=every), []
    for now in range(1000, 1230, 10):
        if now == 1150:
            autosave.save_now()
        if autosave.tick():
            saved_at.append(now)
        saves.flush()
    assert saved_at == [1060, 1120, 1210]
    assert saves.slots() == list(autosave.slots) == ["auto-1", "auto-2", "auto-3"]


def test_slots_rotate_by_age_across_restarts(tmp_path):
    autosave_levels(tmp_path, 1, 2)
    autosave_levels(tmp_path, 3, 4)
    assert levels(tmp_path) == [4, 2, 3]
    saves = autosave_levels(tmp_path, 5)
    assert (levels(tmp_path), saves.latest()) == ([4, 5, 3], "auto-2")


def test_saves_do_not_pile_up_behind_a_slow_disk():
    store = GatedStore()
    saves, _ = game(store)
    autosave = saves.autosave("auto", every=0)
    store.gate.clear()
    started = [autosave.tick() is not None for _ in range(3)]
    store.gate.set()
    assert (started, saves.slots()) == ([True, False, False], ["auto-1"])


@pytest.mark.parametrize("file", ["player.json", "metadata.json"])
def test_a_damaged_slot_is_passed_over_with_a_warning(tmp_path, file):
    autosave_levels(tmp_path, 1, 2, 3)
    damage(tmp_path / "auto-1" / file)
    before, warnings = files_in(tmp_path / "auto-1"), []
    autosave_levels(tmp_path, 4, 5, on_warning=warnings.append)
    assert [level_in(tmp_path, slot) for slot in ("auto-2", "auto-3")] == [4, 5]
    assert files_in(tmp_path / "auto-1") == before
    assert "'auto-1'" in warnings[0]


def test_when_every_slot_is_damaged_one_is_replaced_and_kept(tmp_path):
    saves, _ = game(tmp_path)
    autosave = saves.autosave("auto", every=0, keep=1)
    autosave.tick().result()
    damage(tmp_path / "auto-1/player.json")
    autosave.tick().result()
    assert saves.validate("auto-1").ok and saves.kept("auto-1") == ["_kept/auto-1/0001-unreadable"]


def test_when_no_slot_can_be_written_tick_says_so(tmp_path):
    game(tmp_path, version=2)[0].save("auto-1")
    saves, _ = game(tmp_path)
    autosave = saves.autosave("auto", every=0, keep=1)
    autosave.tick()
    assert saves.slots() == ["auto-1"]
    with refused(Status.VERSION_TOO_NEW, "'auto-1'", root=tmp_path):
        autosave.tick()


def test_a_new_game_keeps_the_autosaves_of_the_one_before():
    store = MemoryStore()
    saves = autosave_levels(store, 7, 8, 9)
    saves.reset()
    autosave = saves.autosave("auto", every=0)
    for _ in range(12):
        autosave.tick().result()
    assert [level_in(store, name) for slot in autosave.slots for name in saves.kept(slot)] == [7, 8, 9]


def test_the_name_goes_through_slot_path():
    saves, _ = game(MemoryStore(), slot_path="kit/{}".format)
    saves.autosave("auto", every=0).tick()
    assert saves.slots() == ["kit/auto-1"]


@pytest.mark.parametrize("options", [{"every": -1}, {"every": "5m"}, {"every": float("nan")}, {"every": 1, "keep": 0}])
def test_a_wrong_interval_or_count_is_refused(options):
    with refused(Status.INVALID_REQUEST):
        game(MemoryStore())[0].autosave("auto", **options)


def test_the_interval_can_be_changed_and_the_clock_restarted(monkeypatch):
    now = 0
    monkeypatch.setattr(time, "monotonic", lambda: now)
    saves, _ = game(MemoryStore())
    autosave = saves.autosave("auto", every=60)
    autosave.every, now = timedelta(seconds=10), 9
    autosave.restart()
    now = 18
    assert (autosave.every, autosave.tick()) == (10, None)
    now = 19
    assert autosave.tick().result().generation == 1
    with pytest.raises(ValueError, match="in seconds"):
        autosave.every = -1
