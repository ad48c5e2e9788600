"""Continue and autosave follow the order of play, whatever has been done to the saves since."""

import json
import os
import pickle

import pytest
from support.cli import run
from support.clock import Clock
from support.devices import Device

from longsave import Binary, CorruptData, Json, MemoryStore, SaveManager


def continued(store, **options):
    device = Device(store, **options)
    return device.saves.resume().slot, device.level.value


def two_games(store):
    return Device(store).play(1, 2, slot="old").play(49, 50, slot="main")


@pytest.mark.parametrize("source", ["old", "main"])
@pytest.mark.parametrize("name", ["archive", "zoo"])
def test_a_copy_is_not_continued(any_store, source, name):
    saves = two_games(any_store).saves
    assert saves.copy(source, name).written_at == saves.info(source).written_at
    assert continued(any_store) == ("main", 50)
    assert [line.slot for line in saves.playthroughs()] == ["main", "old"]


def test_a_copy_stands_in_for_its_deleted_original():
    saves = two_games(MemoryStore()).saves
    saves.copy("main", "spare")
    saves.copy("old", "archive")
    saves.delete("main")
    assert continued(saves.store) == ("spare", 50)


def test_a_copy_is_continued_once_it_is_played():
    device = two_games(MemoryStore())
    device.saves.copy("old", "archive")
    assert continued(device.play(3, slot="archive").store) == ("archive", 3)


def test_a_copy_of_an_old_save_is_not_its_playthroughs_newest():
    saves = two_games(MemoryStore()).saves
    saves.copy("main", "archive", backup=1)
    assert [line.menu.level for line in saves.playthroughs()] == [50, 2]


@pytest.mark.parametrize("by_command", [False, True])
@pytest.mark.parametrize(("slot", "level"), [("old", 50), ("main", 49)])
def test_a_slot_that_goes_back_to_its_backup_keeps_its_turn(tmp_path, by_command, slot, level):
    device = Device(tmp_path).play(1, 2, slot="old").play(49, slot="main").play(7, slot="between").play(50, slot="main")
    if by_command:
        run("restore", tmp_path / slot, "--backup", 1)
    else:
        device.saves.copy(slot, slot, backup=1)
    assert continued(tmp_path) == ("main", level)


@pytest.mark.parametrize("source", ["old", "main"])
def test_copies_from_the_command_line_are_not_continued(tmp_path, source):
    root = tmp_path / "saves"
    two_games(root)
    run("restore", root / source, "--to", root / "a-restored")
    run("convert", root / source, root / "a-converted", "--format", "json")
    run("export", root / source, tmp_path / "sent.save")
    run("import", tmp_path / "sent.save", root / "a-imported")
    assert continued(root) == ("main", 50)
    run("convert", root, tmp_path / "moved", "--format", "json")
    assert continued(tmp_path / "moved") == ("main", 50)


def test_rewrites_do_not_overtake_the_next_save_when_the_clock_was_set_back():
    store, formats = MemoryStore(), [Binary(), Json()]
    with Clock() as clock:
        clock.set(days=365)
        Device(store).play(1, slot="old")
    saves = Device(store).play(50, slot="main").saves
    saves.copy("main", "archive")
    for slot in ("old", "main", "old"):
        for serializer, other in (formats, formats[::-1]):
            assert Device(store, serializer=serializer, also_read=[(other, ())]).saves.upgrade(slot).rewritten
    assert continued(store) == ("main", 50)


def test_old_files_are_imported_before_every_save_and_in_the_order_of_their_times(tmp_path):
    saves = Device().saves
    for level in (2, 3, 1):
        (file := tmp_path / f"{level}.old").write_bytes(pickle.dumps(level))
        os.utime(file, (level * 1e8, level * 1e8))
        saves.import_pickle(file, f"old-{level}", "level")
    assert continued(saves.store) == ("old-3", 3)
    Device(saves.store).play(50, slot="main")
    (tmp_path / "downloaded.json").write_text(json.dumps(4))
    saves.import_json(tmp_path / "downloaded.json", "downloaded", "level")
    saves.import_json(b"5", "pasted", "level")
    assert continued(saves.store) == ("main", 50)


def test_what_a_sync_pulls_or_merges_keeps_its_place():
    remote, managers = MemoryStore(), [SaveManager(MemoryStore()) for _ in range(2)]
    for level, saves in enumerate(managers):
        saves.track("level", int, merge=max).value = level
        saves.save("old")
    desk, deck = managers
    deck.save("main")
    desk.copy("old", "archive")
    desk.sync(remote)
    assert deck.sync(remote).pulled == ["archive", "old"]
    desk.sync(remote)
    assert (deck.latest(), desk.latest()) == ("main", "main")


def test_an_imported_save_that_was_once_deleted_survives_a_sync(tmp_path):
    device, remote = Device(tmp_path / "saves").play(5), MemoryStore()
    device.sync(remote)
    run("export", tmp_path / "saves/slot", tmp_path / "sent.save")
    device.saves.delete("slot")
    device.sync(remote)
    run("import", tmp_path / "sent.save", tmp_path / "saves/slot")
    device.sync(remote)
    assert device.held() == Device(remote).held() == {"slot": 5}


def test_autosave_replaces_a_copy_of_an_old_save_before_newer_play():
    device = Device().play(1, slot="old")
    autosave = device.saves.autosave("auto", every=0, keep=2)
    device.level.value = 2
    autosave.save_now().result()
    device.saves.copy("old", "auto-2")
    device.level.value = 3
    autosave.save_now().result()
    assert device.held() == {"auto-1": 2, "auto-2": 3, "old": 1}


def test_an_old_save_copied_into_a_deleted_slot_is_still_missed_and_still_stands_in():
    saves = two_games(store := MemoryStore()).saves
    saves.delete("main")
    for _ in range(2):
        saves.copy("old", "main")
    store.remove("main", None)
    with pytest.raises(CorruptData):
        saves.read("main")
    assert saves.read("main", fallback=True)["level"] == 2
