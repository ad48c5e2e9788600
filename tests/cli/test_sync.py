import pytest
from support.cli import KEY, run
from support.devices import Device

from longsave import Encrypt, FolderStore, SqliteStore, ZipStore


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("kind", "left"), [(FolderStore, "slot"), (ZipStore, "slot.save"), (SqliteStore, None)])
def test_encrypted_saves_sync_without_the_key_and_stay_in_their_kind_of_store(kind, left, tmp_path):
    desk = Device(kind("desk"), transforms=[Encrypt(KEY)]).play(1)
    assert run("sync", "desk", "stick").out == "Pushed slot\n"
    Device("stick", transforms=[Encrypt(KEY)]).play(2)
    assert run("sync", "desk", "stick", "--json").json["pulled"] == ["slot"]
    assert (desk.held(), run("sync", "desk", "stick").out) == ({"slot": 2}, "Both are up to date.\n")
    assert [each.name for each in (tmp_path / "desk").glob("slot*")] == [left] * bool(left)
    getattr(desk.store, "close", list)()


def test_a_conflict_waits_for_a_choice():
    desk, stick = Device("desk").play(1, slot="[red]"), Device("stick").play(2, slot="[red]")
    assert "Conflict in [red]: ours is from" in run("sync", "desk", "stick", exits=1).out
    assert "theirs is [red] (conflict)" in run("sync", "desk", "stick", "--resolve", "both").out
    assert desk.held() == stick.held() == {"[red]": 1, "[red] (conflict)": 2}


def test_a_damaged_save_is_named(tmp_path):
    Device("desk").play(1)
    (tmp_path / "desk/slot/level.json").write_text("{")
    assert "Skipped slot 'slot': the save here: level.json" in run("sync", "desk", "stick", exits=1).out


def test_a_mistyped_path_makes_nothing(tmp_path):
    assert "neither" in run("sync", "dsek", "stcik", exits=1).err and not list(tmp_path.iterdir())
    Device("desk").play(1)
    assert "not a whole store" in run("sync", "desk/slot", "stick", exits=2).err
