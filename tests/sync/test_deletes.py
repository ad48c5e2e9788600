"""A delete travels, and takes nothing with it that the deleting device had not seen."""

import shutil
from contextlib import suppress

import pytest
from support.devices import Device, Link

from longsave import Conflict, FolderStore, MemoryStore, StoreFailed

NOTHING, PUSHED, PULLED = ([], [], []), (["slot"], [], []), ([], ["slot"], [])


def in_sync(remote, store=None):
    desk, deck = Device(store).play(1), Device()
    desk.sync(remote), deck.sync(remote), desk.play(2).sync(remote), deck.sync(remote)
    return desk, deck


@pytest.mark.parametrize("history", [False, True])
def test_permadeath_holds_on_every_device(any_store, history):
    desk, deck = in_sync(any_store)
    desk.play(3).saves.delete("slot", history=history)
    assert (desk.sync(any_store), deck.sync(any_store), deck.sync(any_store)) == (PUSHED, PULLED, NOTHING)
    for device in (desk, deck, Device(any_store)):
        assert not device.saves.resume() and not device.saves.resume("slot")
        assert (device.saves.playthroughs(), device.kept(), bool(device.saves.backups("slot"))) == ([], [], not history)


@pytest.mark.parametrize("history", [False, True])
@pytest.mark.parametrize("deleter_goes_first", [False, True])
def test_progress_that_the_deleter_had_not_seen_survives(deleter_goes_first, history):
    remote = MemoryStore()
    desk, deck = in_sync(remote)
    desk.saves.delete("slot", history=history), deck.play(3)
    for device in [desk, deck, desk] if deleter_goes_first else [deck, desk]:
        assert device.sync(remote)[2] == []
    assert desk.held() == deck.held() == {"slot": 3}


def test_a_new_game_after_a_death_is_no_conflict():
    remote = MemoryStore()
    desk, deck = in_sync(remote)
    desk.saves.delete("slot", history=True)
    assert (desk.play(7).sync(remote), deck.sync(remote), deck.held(), deck.kept()) == (PUSHED, PULLED, {"slot": 7}, [])


def test_a_deleted_slot_that_is_in_play_refuses_the_next_save():
    remote = MemoryStore()
    desk, deck = in_sync(remote)
    deck.play(), desk.saves.delete("slot"), desk.sync(remote), deck.sync(remote)
    assert deck.result.deleted == ["slot"]
    with pytest.raises(Conflict):
        deck.saves.save("slot")


def test_an_emptied_remote_deletes_nothing(tmp_path):
    desk, _ = in_sync(tmp_path / "stick")
    shutil.rmtree(tmp_path / "stick")
    assert (desk.sync(tmp_path / "stick"), desk.held()) == (PUSHED, {"slot": 2})


@pytest.mark.parametrize("lost", ["slot", "."])
def test_files_that_vanish_from_a_device_come_back(lost, tmp_path):
    remote = MemoryStore()
    in_sync(remote, FolderStore(tmp_path / "saves"))
    shutil.rmtree(tmp_path / "saves" / lost)
    desk = Device(tmp_path / "saves")
    assert (desk.sync(remote), desk.held()) == (PULLED, {"slot": 2})


@pytest.mark.slow_unless(any_store=["memory", "folder"])
@pytest.mark.parametrize("names", [["hero"], ["Slot"], ["hero", "slot"], ["Slot", "slot"], ["slot/one"]])
@pytest.mark.parametrize("syncs_between", [False, True])
def test_a_rename_travels(any_store, names, syncs_between, tmp_path):
    desk, deck = in_sync(any_store, FolderStore(tmp_path / "desk"))
    for old, new in zip(["slot", *names], names, strict=False):
        desk.saves.rename(old, new)
        if syncs_between:
            desk.sync(any_store)
    desk.sync(any_store), deck.sync(any_store)
    assert desk.held() == deck.held() == {names[-1]: 2}
    assert (desk.sync(any_store), desk.result.skipped, deck.result.skipped) == (NOTHING, {}, {})


def test_a_save_that_is_put_back_by_hand_is_not_destroyed(tmp_path):
    remote, desk = MemoryStore(), Device(tmp_path / "saves").play(1)
    desk.sync(remote), shutil.copytree(tmp_path / "saves/slot", tmp_path / "bin")
    desk.saves.delete("slot"), desk.sync(remote), shutil.move(tmp_path / "bin", tmp_path / "saves/slot")
    assert (desk.sync(remote), desk.held(), desk.kept()) == (PULLED, {}, [1])


def test_a_save_that_is_copied_back_stays():
    remote = MemoryStore()
    desk, deck = in_sync(remote)
    desk.saves.delete("slot"), desk.sync(remote)
    desk.saves.copy("slot", "slot", backup=1)
    assert (desk.sync(remote), deck.sync(remote), deck.held()) == (PUSHED, PULLED, {"slot": 1})


@pytest.mark.parametrize("loses_reply", [False, True])
@pytest.mark.parametrize("history", [False, True])
def test_it_can_be_cut_at_any_request(history, loses_reply):
    for cut_at in range(30):
        remote = MemoryStore()
        desk, deck = in_sync(remote)
        desk.saves.delete("slot", history=history)
        with suppress(StoreFailed):
            desk.sync(Link(remote, cut_at, loses_reply))
        desk.sync(remote), deck.sync(remote)
        assert desk.held() == deck.held() == Device(remote).held() == {}
        assert bool(Device(remote).saves.backups("slot")) is not history


def test_a_damaged_record_of_a_delete_deletes_nothing():
    remote = MemoryStore()
    desk, deck = in_sync(remote)
    desk.saves.delete("slot"), desk.sync(remote), deck.play(3)
    (label,) = [copy for copy in remote.history("slot") if str(copy).endswith("synced")]
    run = deck.store.read("slot", max_bytes=1 << 20).files["metadata.json"].split(b'"Ancestry": "')[1].split(b'"')[0]
    raw = remote.read("slot", label, max_bytes=1 << 20).files["metadata.sync"]
    altered = raw.replace(run.rpartition(b" ")[0], run)
    assert altered != raw and remote.remove("slot", label) and remote.keep("slot", label, {"metadata.sync": altered})
    assert (deck.sync(remote), deck.held()) == (PUSHED, {"slot": 3})
