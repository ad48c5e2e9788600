"""A call does no more on the disk than it needs, however many slots there are. Counted, not timed."""

import io
import os

import pytest
from support.counting_game import STORES, Game
from support.simulated_disk import ROOT, SimulatedDisk
from support.watched_disk import CHANGES, WatchedDisk

from longsave import InvalidRequest

pytestmark = pytest.mark.parametrize("kind", STORES)


def among(kind, slots, within=""):
    """A game that has just loaded one of that many slots, each with two backups."""
    disk = SimulatedDisk()
    Game(disk.store(STORES[kind]), "slot-0").save(1, 2, 3)
    tree = disk.tree()
    root = tree["home"]["saves"]
    for folder in (root, root["_backup"]):
        first = {name: folder.pop(name) for name in list(folder) if name.startswith("slot-0")}
        crowd = {name.replace("-0", f"-{n}", 1): held for n in range(slots) for name, held in first.items()}
        folder.update({within.rstrip("/"): crowd} if within else crowd)
    store = SimulatedDisk(tree).store(STORES[kind])
    watched, game = WatchedDisk(store), Game(store, f"{within}slot-0")
    assert game.load() == 3
    watched.start()
    return game, watched


def test_a_save_takes_few_locks_and_flushes(kind):
    game, disk = among(kind, 1)
    game.save(4)
    # In a folder: its three files, itself, and the root before and after the swap.
    # As a zip: the new file and the backup, and the folder of each.
    assert disk.count("write", "flush_folder") == {"folder": 6, "zip": 4}[kind]
    assert disk.count("lock") == 2  # The slot, and the store's counter.
    # The old save, to be sure that it is still the one that was loaded; the backup that is due; and the counter.
    assert disk.count("read") <= 8
    assert disk.count("entries") <= 8 and ("entries", ROOT) not in disk.log


def test_a_load_reads_each_file_once_and_changes_nothing(kind):
    game, disk = among(kind, 1)
    game.load()
    assert disk.count("read") == {"folder": 4, "zip": 2}[kind]  # With the metadata of backup 1.
    assert (disk.count("lock"), disk.count("flush_folder", *CHANGES)) == (2, 0)


def test_a_menu_reads_the_metadata_alone(kind):
    game, disk = among(kind, 1)
    game.saves.track("map", str, default=lambda: "#" * 1_000_000)
    game.save(4)
    disk.start()
    assert [line.menu for line in game.saves.overview()] == [4]
    assert disk.bytes_read < max(100_000, io.DEFAULT_BUFFER_SIZE + 10_000)  # Python 3.14 reads 128 KiB ahead.


@pytest.mark.parametrize("within", ["", "players/"])
def test_ten_thousand_neighbours_cost_a_slot_no_more_than_a_few_hundred_do(kind, within):
    def costs(slots):
        game, disk = among(kind, slots, within)
        for call in (lambda: game.save(4), game.load, lambda: game.save(5, force=True), game.kept):
            disk.start()
            call()
            yield len(disk.log), disk.entries_listed
        assert game.backups() == [3, 2]

    assert list(costs(10_000)) == list(costs(300))


@pytest.mark.parametrize("within", ["", "players/"])
def test_a_new_slot_costs_no_more_among_ten_thousand(kind, within):
    def costs(slots):
        game, disk = among(kind, slots, within)
        game.saves.save(within + "first")  # This one indexes the folder, which longsave did not fill.
        for slot in ("new", "slot-0", "new", "another"):
            game = Game(game.saves.store, within + slot)
            game.load()
            disk.start()
            game.save(4)
            yield len(disk.log), disk.entries_listed

    assert list(costs(10_000)) == list(costs(300))


def test_a_crowded_folder_still_refuses_a_twin_of_a_slot_that_a_player_put_there(kind):
    game, disk = among(kind, 300)
    game.saves.save("first")
    suffix = ".save" * (kind == "zip")
    disk.rename(os.path.join(ROOT, "slot-1" + suffix), os.path.join(ROOT, "Boss" + suffix))
    for twin in ("boss", "FIRST", "Slot-2"):
        with pytest.raises(InvalidRequest, match="collides"):
            game.saves.save(twin)
    game.saves.delete("first")
    game.saves.save("FIRST")


def test_a_menu_costs_the_same_for_each_slot(kind):
    def cost(slots):
        game, disk = among(kind, slots)
        assert len(game.saves.overview()) == slots
        return len(disk.log) + disk.entries_listed

    assert cost(300) - cost(200) == cost(200) - cost(100)


def test_in_a_crowded_folder_gaps_close_and_backups_past_the_limit_go(kind):
    game, _ = among(kind, 300)
    roomy = Game(game.saves.store, game.slot, backups=20).save(*range(4, 22))
    for number in (1, 3, *range(5, 18)):
        roomy.saves.delete_backup(game.slot, number)
    assert roomy.save(22).backups() == [21, 19, 17, 3, 2, 1]
    assert roomy.saves.store.history(game.slot)[:3] == [1, 2, 3]
    assert Game(game.saves.store, game.slot).save(23).backups() == [22, 21]
    assert roomy.saves.delete_backups(game.slot) == 2
