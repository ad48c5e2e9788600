"""The days after a release that migrates: its first saves, damage to them, and the usual slips."""

from dataclasses import dataclass
from typing import Annotated

import pytest
from annotated_types import Le
from support.games import Player, damage, game, save_levels, write_save

from longsave import Migration, RegistrationsInvalid, Schema, SchemaMismatch, add_default, convert, each, parse, to_data

UPDATED = Schema(Player, version=2, migrations=[Migration(1)])


@pytest.mark.parametrize("levels", [(10, 20, 30), (30,)])
def test_fallback_takes_the_save_that_was_kept_before_the_migration(tmp_path, levels):
    save_levels(tmp_path, "slot", *levels)
    saves, player = game(tmp_path, UPDATED)
    saves.load("slot")
    player.value.level = 40
    saves.save("slot")
    damage(tmp_path / "slot" / "player.json")

    result = saves.load("slot", fallback=True)

    assert (player.value.level, result.backup, [result.kept]) == (30, None, saves.kept("slot"))
    saves.save("slot")
    assert [name.rpartition("-")[2] for name in saves.kept("slot")] == ["unreadable", "migrated"]


def test_a_newer_backup_comes_before_the_kept_save(tmp_path):
    save_levels(tmp_path, "slot", 10)
    saves, player = game(tmp_path, UPDATED)
    saves.load("slot")
    for player.value.level in (20, 30):
        saves.save("slot")
    damage(tmp_path / "slot" / "player.json")
    assert (saves.load("slot", fallback=True).backup, player.value.level) == (1, 20)


@pytest.mark.parametrize("spoil", [lambda file: file.write_bytes(b""), lambda file: file.unlink()])
def test_continue_finds_a_slot_whose_metadata_is_damaged_or_gone(tmp_path, spoil):
    save_levels(tmp_path, "old", 1)
    save_levels(tmp_path, "new", 2, 3)
    spoil(tmp_path / "new" / "metadata.json")
    saves, player = game(tmp_path)
    assert (saves.exists("new"), saves.slots()) == (True, ["new", "old"])
    saves.load(saves.latest(), fallback=True)
    assert player.value.level == 2


@dataclass
class Capped:
    name: str = "Rook"
    level: Annotated[int, Le(2)] = 1


def test_a_save_that_would_not_load_is_kept_however_often_its_backup_is_loaded(tmp_path):
    write_save(tmp_path, "slot", {"player": (Capped, Capped())})
    write_save(tmp_path, "slot", {"player": (dict, {"level": 3})})
    saves, _ = game(tmp_path, Capped)
    assert not saves.try_load("slot")
    for _ in range(2):
        saves.load("slot", backup=1)
    saves.save("slot")
    assert saves.kept("slot") == ["_kept/slot/0002-unreadable", "_kept/slot/0001-replaced"]


def test_fields_dropped_by_a_read_are_kept_when_its_snapshot_is_restored_and_saved(tmp_path):
    write_save(tmp_path, "slot", {"player": (dict, {"level": 2, "title": "Sir"})})
    saves, _ = game(tmp_path, Schema(Player, extra="ignore"), backups=0)
    saves.restore(saves.read("slot"))
    saves.save("slot")
    assert saves.kept("slot") == ["_kept/slot/0001-dropped"]


@pytest.mark.parametrize("was_registered", [False, True])
def test_a_mod_that_is_registered_after_the_load_costs_no_data(tmp_path, was_registered):
    write_save(tmp_path, "slot", {"player": (Player, Player()), "mod": (int, 50)})
    warnings = []
    saves, _ = game(tmp_path, on_warning=warnings.append)
    if was_registered:
        saves.track("mod", int)
    saves.load("slot")
    saves.unregister("mod")
    saves.track("mod", int).value = 60
    saves.save("slot")
    assert (len(warnings), saves.read(*saves.kept("slot"))["mod"]) == (1, 50)

    saves.unregister("mod")
    saves.save("slot")
    saves.track("mod", int)
    assert saves.read("slot")["mod"] == 60


def test_a_save_with_none_of_the_providers_is_warned_of(tmp_path):
    write_save(tmp_path, "slot", {"hero": (Player, Player())})
    (warning,) = game(tmp_path)[0].load("slot").warnings
    assert "rename('hero', 'player')" in warning


def test_a_cell_refuses_what_was_meant_for_its_value(tmp_path):
    with pytest.raises(AttributeError):
        game(tmp_path)[1].level = 5
    with pytest.raises(AttributeError, match=r"write \.value\.level"):
        game(tmp_path)[1].level += 1


def test_a_cell_does_not_hide_an_attribute_error_in_its_default(tmp_path):
    cell = game(tmp_path)[0].track("pet", int, default=lambda: Player().levle)
    with pytest.raises(AttributeError, match="levle"):
        _ = cell.value


def test_a_draft_must_be_filled_in():
    with pytest.raises(RegistrationsInvalid, match="draft"):
        add_default("mana", ...)


class Monster:
    def __init__(self):
        self.reset()

    def reset(self):
        self.hp = 1


class Orc(Monster):
    pass


def test_each_takes_several_names():
    step = Migration(1, each(("Monster", "Orc"), convert("hp", lambda hp: hp * 10)))
    data = to_data([Monster(), Orc()], list[Monster])
    monsters = parse(data, Schema(list[Monster], version=2, migrations=[step]), version=1)
    assert [(type(monster), monster.hp) for monster in monsters] == [(Monster, 10), (Orc, 10)]


def test_renaming_what_a_helper_of_init_assigns_is_caught_at_load():
    class Renamed:
        __save_name__ = "Monster"

        def __init__(self):
            self.reset()

        def reset(self):
            self.health = 1

    with pytest.raises(SchemaMismatch) as refusal:
        parse(to_data(Monster(), Monster), Renamed)
    assert "each('Monster', rename('hp', 'health'))" in str(refusal.value)
