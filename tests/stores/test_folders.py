"""What the stores under a folder do beyond what every store must."""

import subprocess
import sys

import pytest
from support.stored import at_once, copies, files, read, save
from support.watched_disk import WatchedDisk

from longsave import FolderStore, ZipStore
from longsave.errors import Conflict, InvalidRequest

KEPT = "0001-deleted"


@pytest.fixture(params=[FolderStore, ZipStore])
def store(request, tmp_path):
    return request.param(tmp_path / "saves")


def vacated(store, prefix=""):
    return {slot: set(history) for slot, history in store.vacated(prefix).items()}


def test_keep_leaves_the_rest_alone_and_refuses_a_taken_label(store):
    token = save(store, "a", 1, 2)
    assert store.keep("a", KEPT, files(9))
    for call in (
        lambda: store.keep("a", KEPT, files(8)),
        lambda: store.commit("a", files(8), expected=token, backups=2, keep_as=KEPT),
    ):
        with pytest.raises(Conflict):
            call()
    with pytest.raises(InvalidRequest):
        store.keep("a", "../../b", files(8))
    assert copies(store, "a") == {None: "2", 1: "1", KEPT: "9"}
    assert read(store, "a").token == token


def test_vacated_lists_the_slots_that_have_only_history(store):
    assert vacated(store) == {}
    for slot in ("here", "gone", "gone_0001x", "eu/here", "eu/gone", "b_0001/gone"):
        save(store, slot, 1, 2, 3)
        if "gone" in slot:
            store.remove(slot)
    for slot in ("here", "gone", "us/only"):
        store.keep(slot, KEPT, {"metadata.deleted": b""})
    assert vacated(store) == {
        "gone": {1, 2, KEPT},
        "gone_0001x": {1, 2},
        "eu/gone": {1, 2},
        "b_0001/gone": {1, 2},
        "us/only": {KEPT},
    }
    assert list(vacated(store, "eu/g")) == ["eu/gone"]
    assert read(store, "us/only", KEPT).files == {"metadata.deleted": b""}


def test_remove_if_needs_the_current_token(store):
    stale, token = save(store, "a", 1), save(store, "a", 2)
    with pytest.raises(Conflict):
        store.remove_if("a", stale)
    store.remove_if("a", token)
    assert copies(store, "a") == {1: "1"}
    with pytest.raises(Conflict):
        store.remove_if("a", token)


def test_orders_rise_across_threads_and_killed_processes_without_a_flush(store):
    assert store.next_order(100) == 100
    disk = WatchedDisk(store)
    assert sorted(at_once(store.next_order, [5] * 6)) == list(range(101, 107))
    assert disk.count("write", "flush_folder") == 0
    program = "import longsave, os, sys; longsave.FolderStore(sys.argv[1]).next_order(500); os._exit(0)"
    subprocess.run([sys.executable, "-c", program, store.root], check=True)
    assert store.next_order(0) == 501


@pytest.mark.parametrize("damage", [lambda raw: b"", lambda raw: b"1" + raw[1:], lambda raw: b"\xff" * 100])
def test_a_damaged_order_counts_as_zero(store, damage):
    store.next_order(100)
    counter = store.root / ".longsave" / "order"
    counter.write_bytes(damage(counter.read_bytes()))
    assert [store.next_order(0), store.next_order(0)] == [1, 2]
