"""Which save stands, when neither side has to be asked."""

import asyncio
import hashlib
import json
import os
import shutil
import threading
from pathlib import Path

import pytest
from support.clock import Clock
from support.devices import Device, Link, change_files
from support.games import FiveMethodStore

from longsave import (
    Binary,
    Conflict,
    Encrypt,
    FolderStore,
    InvalidRequest,
    MemoryStore,
    SaveManager,
    Status,
    StoreFailed,
    Zstd,
)

NOTHING, PUSHED, PULLED = ([], [], []), (["slot"], [], []), ([], ["slot"], [])
KEY = bytes(range(32))


def files_of(store, slot="slot"):
    return store.read(slot, max_bytes=1 << 24).files


def test_a_save_goes_there_and_back_as_it_is(any_store):
    desk, deck = Device().play(1), Device()
    assert (desk.sync(any_store), deck.sync(any_store), deck.sync(any_store)) == (PUSHED, PULLED, NOTHING)
    assert (deck.play(2, 3).sync(any_store), desk.sync(any_store)) == (PUSHED, PULLED)
    assert files_of(desk.store) == files_of(deck.store)
    assert (desk.held(), desk.kept(), desk.saves.read("slot", backup=1)["level"]) == ({"slot": 3}, [], 1)


def test_any_store_can_be_the_devices_own(any_store, tmp_path):
    desk, deck = Device(any_store).play(1), Device()
    assert (desk.sync(tmp_path), deck.sync(tmp_path), deck.play(2).sync(tmp_path)) == (PUSHED, PULLED, PUSHED)
    assert (desk.sync(tmp_path), desk.held()) == (PULLED, {"slot": 2})


def test_a_store_of_five_methods_syncs():
    remote, desk, deck = FiveMethodStore(), Device().play(1), Device(FiveMethodStore())
    assert (desk.sync(remote), deck.sync(remote), deck.play(2).sync(remote)) == (PUSHED, PULLED, PUSHED)
    assert (desk.sync(remote), desk.held()) == (PULLED, {"slot": 2})


def test_clocks_decide_nothing_and_continue_follows_the_player():
    remote, desk, deck = MemoryStore(), Device(), Device()
    with Clock() as clock:
        clock.set(365)
        desk.play(1).sync(remote)
        clock.set(-400)
        deck.sync(remote)
        assert (deck.play(2).sync(remote), desk.sync(remote), desk.held()) == (PUSHED, PULLED, {"slot": 2})
        assert Device(deck.store).play(7, slot="other").saves.latest() == "other"


def test_with_nothing_changed_no_content_is_read_and_nothing_is_written():
    remote, desk = Link(MemoryStore()), Device(Link(MemoryStore())).play(1)
    desk.sync(remote)
    remote.calls.clear(), desk.store.calls.clear()
    assert desk.sync(remote) == NOTHING
    for name, arguments, options in remote.calls + desk.store.calls:
        assert name in ("slots", "vacated", "leftovers", "history", "read")
        assert name != "read" or options.get("metadata_only") or arguments[1].endswith("-synced")


def test_a_prefix_leaves_the_rest_alone():
    desk = Device().play(1, slot="games/a").play(2, slot="settings")
    assert desk.sync(MemoryStore(), prefix="games/") == (["games/a"], [], [])
    with pytest.raises(InvalidRequest, match="neither a folder nor a store"):
        desk.saves.sync(None)


def test_a_pulled_slot_that_is_in_play_stays_so_and_refuses_the_next_save():
    remote, desk, deck = MemoryStore(), Device().play(1), Device()
    desk.sync(remote), deck.sync(remote), deck.play(2).sync(remote)
    assert (desk.sync(remote), desk.level.value) == (PULLED, 1)
    with pytest.raises(Conflict):
        desk.saves.save("slot")
    assert desk.play(3).held() == {"slot": 3}


def test_a_game_that_began_in_an_empty_slot_does_not_replace_what_is_pulled():
    remote, new = MemoryStore(), Device().play()
    Device().play(50).sync(remote), new.sync(remote)
    with pytest.raises(Conflict):
        new.saves.save("slot")


def test_a_push_does_not_disturb_the_game():
    desk = Device().play(1)
    desk.sync(MemoryStore())
    desk.saves.save("slot")
    assert desk.kept() == []


HARMS = {
    "content cut short": lambda files: files | {name: files[name][:9] for name in files if name.startswith("level")},
    "content missing": lambda files: {name: raw for name, raw in files.items() if not name.startswith("level")},
    "metadata zeroed": lambda files: files | {name: bytes(40) for name in files if name.startswith("metadata")},
}
FORMATS = {
    "json": {},
    "binary": {"serializer": Binary(), "transforms": [Zstd()]},
    "key": {"transforms": [Encrypt(KEY)]},
}


@pytest.mark.parametrize("has_key", [True, False])
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("harm", HARMS)
def test_a_damaged_save_never_replaces_a_good_one_and_is_mended(harm, format, has_key):
    remote, desk, deck = MemoryStore(), Device(**FORMATS[format]).play(1), Device(**FORMATS[format])
    desk.sync(remote), deck.sync(remote), desk.play(2).sync(remote), desk.play(3).sync(remote)
    change_files(remote, "slot", HARMS[harm])
    result = (deck.saves if has_key else SaveManager(deck.store, on_warning=list)).sync(remote)
    assert (result.pushed, result.pulled, list(result.skipped), deck.held()) == ([], [], ["slot"], {"slot": 1})
    assert "on the remote" in str(result.skipped["slot"])
    assert (desk.play(4).sync(remote), deck.sync(remote), deck.held()) == (PUSHED, PULLED, {"slot": 4})


@pytest.mark.parametrize("harm", HARMS)
def test_a_save_that_failed_to_load_is_mended_from_the_remote(harm):
    remote, desk = MemoryStore(), Device().play(1, 2)
    desk.sync(remote)
    change_files(desk.store, "slot", HARMS[harm])
    assert desk.saves.try_load("slot").status is not Status.OK
    assert (desk.sync(remote), desk.held()) == (PULLED, {"slot": 2})
    assert desk.saves.kept("slot")[0].endswith("unreadable")


@pytest.mark.parametrize("harm", HARMS)
def test_an_old_remote_save_does_not_hide_the_backups_of_a_damaged_one(harm):
    remote, desk = MemoryStore(), Device().play(1)
    desk.sync(remote), desk.play(2, 3)
    change_files(desk.store, "slot", HARMS[harm])
    assert (desk.sync(remote), Device(remote).held()) == (NOTHING, {"slot": 1})
    assert desk.saves.resume("slot") and desk.level.value == 2


def test_a_device_mends_the_remote_once_another_has_found_it_damaged():
    remote, desk, deck = MemoryStore(), Device().play(1), Device()
    desk.sync(remote)
    change_files(remote, "slot", HARMS["content cut short"])
    assert [each.sync(remote) for each in (deck, desk, deck, desk)] == [NOTHING, PUSHED, PULLED, NOTHING]


def test_a_folder_that_overlaps_or_is_unplugged_is_refused(tmp_path):
    desk = Device(tmp_path / "saves").play(1)
    for remote in (tmp_path, tmp_path / "saves", tmp_path / "saves/cloud"):
        with pytest.raises(InvalidRequest, match="overlap"):
            desk.sync(remote)
    with pytest.raises(StoreFailed, match="plug that in"):
        desk.saves.sync_in_background(tmp_path / "stick/saves").result()


def test_encrypted_and_newer_saves_sync_without_the_key_or_the_classes(tmp_path):
    desk, deck = (Device(transforms=[Encrypt(KEY)], version=7) for _ in range(2))
    for level in (1, 2):
        desk.play(level)
        assert (
            SaveManager(desk.store).sync(tmp_path).pushed == SaveManager(deck.store).sync(tmp_path).pulled == ["slot"]
        )
    assert (deck.held(), deck.kept()) == ({"slot": 2}, [])
    (
        SaveManager(desk.store).delete("slot"),
        SaveManager(desk.store).sync(tmp_path),
        SaveManager(deck.store).sync(tmp_path),
    )
    assert deck.held() == {}


def test_a_save_in_a_later_format_is_pulled():
    def as_format_nine(files):
        envelope = json.loads(files["metadata.json"])
        tree = {key: value for key, value in envelope["Data"].items() if key != "Checksum"} | {"Format": 9}
        checksum = hashlib.sha256(json.dumps(tree, separators=(",", ":")).encode()).hexdigest()
        return files | {"metadata.json": json.dumps(envelope | {"Data": tree | {"Checksum": checksum}}).encode()}

    remote, desk = MemoryStore(), Device().play(1)
    desk.sync(remote), Device(remote).play(2)
    change_files(remote, "slot", as_format_nine)
    assert (desk.sync(remote), desk.saves.try_load("slot").status) == (PULLED, Status.VERSION_TOO_NEW)


@pytest.mark.parametrize("name", ["folder-json", "folder-json-encrypted", "zip-binary-zstd-encrypted-sealed"])
def test_saves_of_the_first_release_sync(name, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/1.0.0" / name, tmp_path / "saves")
    saves, remote = SaveManager(tmp_path / "saves"), MemoryStore()
    assert saves.sync(remote).pushed == saves.slots() != []
    assert all(files_of(remote, slot) == files_of(saves.store, slot) for slot in saves.slots())
    assert saves.sync(remote).pushed == []


def test_an_edit_by_hand_is_kept_when_a_later_save_arrives():
    remote, desk, deck = MemoryStore(), Device(editable=True).play(1), Device(editable=True)
    desk.sync(remote), deck.sync(remote), deck.play(2).sync(remote)
    change_files(desk.store, "slot", lambda files: files | {"level.json": b'{"SchemaVersion": 1, "Data": 77}'})
    assert (desk.sync(remote), desk.kept()) == (PULLED, [77])


def test_names_that_cannot_be_together_stop_no_other_slot():
    remote = MemoryStore()
    Device().play(1, slot="Rook").sync(remote)
    deck = Device().play(2, slot="rook").play(3, slot="wren")
    assert (deck.sync(remote), sorted(deck.result.skipped)) == ((["wren"], [], []), ["Rook", "rook"])


def test_a_pull_that_was_killed_in_a_folder_leaves_a_slot_that_loads(tmp_path):
    desk = Device(FolderStore(tmp_path / "desk")).play(1)
    desk.sync(MemoryStore()), Device(FolderStore(tmp_path / "other")).play(9)
    os.rename(tmp_path / "other/slot", tmp_path / "desk/slot_tmp")
    assert desk.saves.load("slot") and desk.level.value == 1


def test_the_game_saves_while_a_sync_waits_for_the_network():
    desk, reached, may_go_on, seen = Device().play(1), threading.Event(), threading.Event(), []

    def on_progress(progress):
        seen.append((progress.slot, progress.done, progress.total, progress.bytes > 0))
        reached.set(), may_go_on.wait(30)

    remote = MemoryStore()
    future = desk.saves.sync_in_background(remote, on_progress=on_progress)
    assert reached.wait(30) and desk.play(2).held() == {"slot": 2}
    may_go_on.set()
    assert (future.result().pushed, Device(remote).held()) == (["slot"], {"slot": 2})
    assert (seen[0], seen[-1]) == (("slot", 0, 1, False), ("slot", 1, 1, True))


def test_with_asyncio_progress_comes_on_the_loop():
    threads = set()
    call = Device().play(1).saves.async_sync(MemoryStore(), on_progress=lambda _: threads.add(threading.get_ident()))
    assert (asyncio.run(call).pushed, threads) == (["slot"], {threading.get_ident()})


def test_what_a_failed_sync_pulled_is_reported_by_the_next():
    remote, deck = MemoryStore(), Device()
    Device().play(1, slot="a").play(2, slot="b").sync(remote)
    with pytest.raises(ZeroDivisionError):
        deck.sync(remote, on_progress=lambda now: 1 / (now.slot != "b"))
    assert (deck.held(), deck.sync(remote), deck.sync(remote)) == ({"a": 1}, ([], ["a", "b"], []), NOTHING)


def test_an_unreachable_remote_raises_and_changes_nothing():
    desk = Device().play(1)
    with pytest.raises(StoreFailed):
        desk.sync(Link(MemoryStore(), cut_at=0))
    assert desk.held() == {"slot": 1}
