"""The example game, played by its keys."""

import json

import pytest
from support.dungeon import Player, damage, play_in_a_new_process, pygame, save_with_a_newer_release, state_of, w

SAVE_TO_SLOT_1 = ("f5", "return")
LOAD_MENU = ("down", "down", "return")  # From a title screen that has Continue.


@pytest.fixture
def player(tmp_path):
    player = Player(tmp_path, seed=2)
    player.press("return")
    yield player
    player.saves.manager.close()


def save_twice(player):
    """Returns the state of the first save, which is now the backup."""
    player.play(5)
    player.press(*SAVE_TO_SLOT_1)
    first = state_of(player.world)
    player.play(5)
    player.press(*SAVE_TO_SLOT_1)
    assert "Replace this save?" in player.reads()
    player.press("return")
    assert state_of(player.world) != first
    return first


def edit_settings(folder, **changes):
    path = folder / "settings" / "settings.json"
    envelope = json.loads(path.read_text(encoding="utf-8"))
    envelope["Data"].update(changes)
    path.write_text(json.dumps(envelope), encoding="utf-8")
    return path


def test_a_first_start_has_nothing_to_continue_or_load(tmp_path):
    player = Player(tmp_path)
    assert "Continue" not in player.reads()
    player.press("down", "return", "return")
    assert player.reads().count("Empty") == 6


def test_a_game_continued_in_a_new_process_goes_on_as_if_it_had_never_stopped(player, tmp_path):
    keys = []
    for _ in range(60):
        keys.append(player.best_key())
        player.press(keys[-1])
    assert player.saves.journal.value.kills.total() > 1

    folder, leave = tmp_path / "elsewhere", ("escape", "up", "return")
    play_in_a_new_process(folder, "return", *keys[:20], *SAVE_TO_SLOT_1, *leave)
    play_in_a_new_process(folder, "return", *keys[20:], *leave)
    resumed = Player(folder)
    resumed.press("return")
    assert state_of(resumed.world) == state_of(player.world)
    assert resumed.saves.journal.value.kills == player.saves.journal.value.kills
    assert resumed.saves.manager.slots() == ["auto-1", "auto-2", "slot-1"]


def test_references_come_back_as_references(player):
    player.play_until(lambda world: any(isinstance(each, w.Monster) and each.target for each in world.entities))
    before = player.world
    player.press(*SAVE_TO_SLOT_1, "f9", "return")
    world, hero = player.world, player.world.hero
    assert world is not before
    assert [type(each) for each in world.entities] == [type(each) for each in before.entities]
    assert any(hero is each for each in world.entities)
    assert any(hero.weapon is item for item in hero.pack)
    assert any(getattr(each, "target", None) is hero for each in world.entities)
    (master,) = (each for each in world.entities if isinstance(each, w.Necromancer))
    assert master.minions[0].master is master
    assert master.minions[0] in world.entities


def test_the_load_menu_shows_the_thumbnail_and_the_play_time(player):
    player.press(seconds=45)
    player.press("f5", "down", "return")
    player.press("f9")
    assert "Slot 2\nRook, level 1\nDepth 1  ·  0:00:45 played" in player.reads()
    thumbnail, empty = (player.game.window.subsurface(40, y, 170, 30) for y in (330, 460))
    assert pygame.transform.average_color(thumbnail)[0] > 3 * pygame.transform.average_color(empty)[0]


@pytest.mark.parametrize("file", ["world.json", "metadata.json"])
def test_a_damaged_slot_offers_its_backup_and_is_not_destroyed(player, tmp_path, file):
    backup = save_twice(player)
    path = tmp_path / "saves" / "slot-1" / file
    damage(path)
    damaged = path.read_bytes()

    player.press("f9")
    assert "Slot 1\nDamaged\nIts backup can be loaded:" in player.reads()
    player.press("return")
    assert "Go back to its backup?" in player.reads()
    player.press("return")
    assert "Loaded the backup of Slot 1" in player.reads()
    assert state_of(player.world) == backup

    player.press(*SAVE_TO_SLOT_1)
    assert "Set this unreadable save aside" in player.reads()
    player.press("return")
    assert player.saves.manager.validate("slot-1").ok
    assert damaged in [each.read_bytes() for each in tmp_path.rglob(file)]


def test_continue_does_not_take_a_backup_unasked(player, tmp_path):
    save_twice(player)
    damage(tmp_path / "saves" / "slot-1" / "world.json")
    later = Player(tmp_path)
    later.press("return")
    assert "Slot 1\nDamaged" in later.reads()
    later.press("return", "escape")
    assert not later.game.is_playing


def test_a_damaged_slot_without_a_backup_leaves_the_game_in_progress_alone(player, tmp_path):
    player.press(*SAVE_TO_SLOT_1)
    (tmp_path / "saves" / "slot-1" / "world.json").unlink()
    world = player.world
    player.press("f9", "return", "return")
    assert "Damaged\nIt has no good backup." in player.reads()
    assert player.world is world


def test_a_slot_from_a_newer_release_offers_the_last_save_of_this_one(player, tmp_path):
    save_twice(player)
    last = state_of(player.world)
    for _ in range(3):  # Enough to push everything older out of the backups.
        save_with_a_newer_release(tmp_path, "slot-1")
    later = Player(tmp_path)
    later.press(*LOAD_MENU)
    assert "Slot 1\nFrom a newer version\nIts backup can be loaded:" in later.reads()
    later.press("return", "return")
    assert state_of(later.world) == last
    assert later.saves.manager.info("slot-1").providers["world"] == 4


def test_a_slot_that_another_window_wrote_can_be_replaced_and_is_kept(player, tmp_path):
    save_twice(player)
    other = Player(tmp_path)
    other.press("return", *SAVE_TO_SLOT_1, "return")
    player.play(3)
    player.press(*SAVE_TO_SLOT_1, "return")
    manager = player.saves.manager
    assert state_of(manager.read("slot-1")["world"]) == state_of(player.world)
    assert state_of(manager.read(manager.kept("slot-1")[0])["world"]) == state_of(other.world)


def test_a_save_that_fails_is_reported_and_the_game_goes_on(player, tmp_path):
    player.press("f5")
    (tmp_path / "saves").write_text("a file where the folder should be", encoding="utf-8")
    player.press("return")
    assert "Not saved" in player.reads()
    player.press("escape")
    assert "Depth 1 of 5" in player.reads()


def test_settings_edited_by_hand_are_used(player, tmp_path):
    edit_settings(tmp_path, hero_name="Zoë", show_map=False)
    later = Player(tmp_path)
    later.press("return")
    assert later.reads().startswith("Zoë\n")
    assert "Depth 1 of 5" not in later.reads()


def test_a_bad_setting_is_named_and_its_file_is_left_to_be_mended(player, tmp_path):
    path = edit_settings(tmp_path, brightness=11)
    edited = path.read_bytes()
    later = Player(tmp_path)
    assert "brightness" in later.reads()
    assert later.game.settings.value.brightness == 3
    assert path.read_bytes() == edited
    later.press("down", "down", "return", "return")
    assert Player(tmp_path).game.settings.value.hero_name == "Wren"


def test_deleting_the_settings_file_brings_back_the_defaults(player, tmp_path):
    path = edit_settings(tmp_path, brightness=5)
    path.unlink()
    assert Player(tmp_path).game.settings.problem is None
    assert json.loads(path.read_text(encoding="utf-8"))["Data"]["brightness"] == 3


def test_settings_changed_in_the_menu_last(player, tmp_path):
    player.press("escape", "down", "down", "down", "return", "down", "return", "down", "return")
    settings = Player(tmp_path).game.settings.value
    assert (settings.autosave_seconds, settings.brightness) == (300, 4)


def test_autosave_rotates_through_three_slots_across_restarts(player, tmp_path):
    edit_settings(tmp_path, autosave_seconds=1e-9)
    played = []
    for _ in range(5):
        later = Player(tmp_path)
        later.press("return", seconds=1)
        while not later.saves.manager.slots() or later.saves.latest().copy.summary.seconds_played == len(played):
            later.press(seconds=0)  # Some clocks are too coarse for the first frame to be due.
        played.append(later.saves.manager.latest())
    assert played == ["auto-1", "auto-2", "auto-3", "auto-1", "auto-2"]
    assert [line.menu.seconds_played for line in later.saves.manager.overview()] == [4, 5, 3]


@pytest.mark.slow
def test_the_game_can_be_won_and_each_descent_is_autosaved(player):
    player.play_until(lambda world: world.is_won)
    assert "The Ember is yours" in player.reads()
    assert sorted(line.menu.depth for line in player.saves.manager.overview()) == [3, 4, 5]


def test_a_death_is_never_saved(player):
    player.play_until(lambda world: any(isinstance(each, w.Monster) and each.target for each in world.entities))
    player.press(*["space"] * 300)
    assert "You have fallen" in player.reads()
    pygame.event.post(pygame.Event(pygame.QUIT))
    player.press()
    assert not player.game.is_running
    assert player.saves.manager.slots() == []
