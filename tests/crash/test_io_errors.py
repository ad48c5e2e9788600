"""An error at each disk operation in turn costs neither the save nor a backup, however often the game retries."""

import errno
import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.counting_game import STORES, Game, damage, tree_of
from support.simulated_disk import SimulatedDisk
from support.watched_disk import CHANGES, WatchedDisk

from longsave import Status, StoreFailed

pytestmark = pytest.mark.parametrize("kind", STORES)

RETRIES = 4  # More than there are backups.


def after(kind, *levels, backups=2):
    disk = SimulatedDisk()
    Game(disk.store(STORES[kind]), backups=backups).save(*levels)
    return disk.tree()


def playing(kind, tree, **options):
    """A game that has loaded, the watch on its disk, and a way to look at that disk without changing it."""
    disk = SimulatedDisk(tree)
    store = disk.store(STORES[kind])
    watched, game = WatchedDisk(store), Game(store, **options)
    game.load()
    return game, watched, lambda: Game(SimulatedDisk(disk.tree()).store(STORES[kind]), **options)


def once(at):
    return lambda number, *_: number == at


def from_then_on(at):
    return lambda number, *_: number >= at


@pytest.mark.slow_unless(case=["rotating"], fault=["once", "though it happened"])
@pytest.mark.parametrize("fault", ["once", "from then on", "though it happened"])
@pytest.mark.parametrize("case", ["first", "rotating", "backups off", "forced"])
def test_a_save_that_meets_an_error(kind, case, fault):
    backups, force = 0 if case == "backups off" else 2, case == "forced"
    tree = after(kind, *([] if case == "first" else [1, 2, 3]), backups=backups)
    old, history = (Status.NOT_FOUND, []) if case == "first" else (3, [2, 1][:backups])
    for at in itertools.count():
        game, disk, look = playing(kind, tree, backups=backups)
        disk.happens_anyway = fault == "though it happened"
        saves = [old, *history]  # Newest first, with those that landed in spite of an error.
        for attempt in range(10, 10 + RETRIES):
            disk.start(from_then_on(at) if fault == "from then on" else once(at))
            try:
                game.save(attempt, force=force)
            except StoreFailed as error:
                assert error.status is Status.STORE_FAILED and error.__cause__.errno == errno.EIO
            else:  # Only tidying up failed.
                assert look().load() == attempt
                break
            other = look()
            in_place = other.saves.store.read("slot", max_bytes=1 << 20) is not None
            is_pending = in_place and other.saves.store.leftovers("slot")
            if is_pending:
                assert look().load() in range(10, attempt + 1)
                other.saves.store.remove("slot", is_pending[0])
            if (loaded := other.load()) != saves[0]:
                assert loaded in range(10, attempt + 1) and (fault != "once" or (kind, backups) == ("zip", 0))
                saves.insert(0, loaded)
            if force:
                assert other.backups() == history and 3 in (loaded, *other.kept())
            else:
                spared = [level for level in saves[1 : backups + 1] if level is not Status.NOT_FOUND]
                assert [level for level in other.backups() if level != loaded][:backups] == spared
        if attempt == 10 and not disk.failures:
            break
        disk.start()
        game.save(20, force=force)
        assert look().load() == 20
        assert game.saves.store.leftovers("slot") == []
    assert at > 10


@pytest.mark.parametrize("has_loaded", [True, False])
@pytest.mark.parametrize("held", ["the save", "the new save", "a backup"])
def test_a_file_that_a_scanner_holds_for_good(kind, held, has_loaded):
    """The same rename fails at every try, and so does undoing the one before it."""
    game, disk, look = playing(kind, after(kind, 1, 2, 3))
    game = game if has_loaded else Game(game.saves.store)
    ending = {"the save": "slot", "the new save": "slot_tmp" if kind == "folder" else ".new", "a backup": "_0001"}[held]

    def is_held(_, operation, arguments):
        touched = arguments if kind == "zip" and held == "the save" else arguments[:1]
        return operation == "rename" and any(path.removesuffix(".save").endswith(ending) for path in touched)

    disk.start(is_held)
    for attempt in range(10, 10 + RETRIES):
        with pytest.raises(StoreFailed):
            game.save(attempt)
        assert look().backups() == [2, 1]
    disk.start()
    game.save(20)
    assert (look().load(), look().backups()) == (20, [3, 2])


def test_retries_cost_no_backup_when_the_new_save_is_free_again_by_the_next_try(kind):
    game, disk, look = playing(kind, after(kind, 1, 2, 3))
    for attempt in range(10, 10 + RETRIES):

        def is_held(_, operation, arguments):
            return (
                operation == "rename" and disk.count("write") and arguments[0].endswith(("_tmp", ".new")[kind == "zip"])
            )

        disk.start(is_held)
        with pytest.raises(StoreFailed):
            game.save(attempt)
        assert look().backups() == [2, 1]


def test_a_load_that_meets_an_error_is_not_taken_for_damage_or_for_no_save(kind):
    tree = after(kind, 1, 2, 3)
    for at in itertools.count():
        game, disk, look = playing(kind, tree)
        game.play(7)
        disk.start(once(at))
        outcome = game.load(fallback=True)
        if not disk.failures:
            break
        assert outcome in (3, Status.STORE_FAILED)
        disk.start()
        if outcome != 3:
            assert game.level == 7
            with pytest.raises(StoreFailed, match="last load here failed"):
                game.save(8)
        assert (game.load(), look().backups()) == (3, [2, 1])
    assert at > 5


def test_a_delete_that_meets_an_error_leaves_the_save_whole_or_gone(kind):
    tree = after(kind, 1, 2, 3)
    for at in itertools.count():
        game, disk, look = playing(kind, tree)
        disk.start(once(at))
        try:
            assert game.saves.delete("slot")
            expected = Status.NOT_FOUND
        except StoreFailed:
            expected = 3
        assert (look().load(), look().backups()) == (expected, [2, 1])
        if not disk.failures:
            break
    assert at > 5


def test_a_save_after_ctrl_c_is_no_conflict_with_itself(kind):
    tree = after(kind, 1, 2, 3)
    for at in itertools.count():
        game, disk, look = playing(kind, tree)
        disk.error, disk.happens_anyway = KeyboardInterrupt, True
        disk.start(lambda _, operation, __, at=at, disk=disk: operation in CHANGES and disk.count(*CHANGES) == at + 1)
        try:
            game.save(4)
            break
        except KeyboardInterrupt:
            disk.start()
        game.save(5)
        assert look().load() == 5
        assert look().backups()[:2] in ([3, 2], [4, 3])
    assert at > 3


def test_a_backup_loads_when_the_save_has_a_bad_sector(kind):
    game, disk, _ = playing(kind, after(kind, 1, 2, 3))
    disk.start(lambda _, operation, arguments: operation == "read" and "_backup" not in arguments[0])
    assert (game.load(), game.load(backup=1)) == (Status.STORE_FAILED, 2)
    with pytest.raises(StoreFailed):
        game.save(4)
    game.saves.save("another")


def test_a_save_after_a_fallback_can_be_retried(kind, tmp_path):
    Game(STORES[kind](tmp_path)).save(1, 2, 3)
    damage(tmp_path / ("slot/hero.json" if kind == "folder" else "slot.save"))
    tree = {}
    for name, raw in tree_of(tmp_path).items():
        folder = tree
        for part in name.split("/")[:-1]:
            folder = folder.setdefault(part, {})
        folder[name.rpartition("/")[2]] = raw
    for at in itertools.count(step=2):
        game, disk, look = playing(kind, {"home": {"saves": tree}})
        assert game.load(fallback=True) == 2
        disk.start(from_then_on(at))
        try:
            game.save(4)
            break
        except StoreFailed:
            disk.start()
        game.save(5)
        assert look().load() == 5
        assert Status.CORRUPT_DATA in look().kept() and 2 in look().backups()
    assert at > 10


@pytest.mark.parametrize(("unreadable", "loaded"), [(2, 2), (1, Status.STORE_FAILED)])
def test_a_fallback_needs_no_backup_older_than_the_one_it_takes(kind, tmp_path, unreadable, loaded):
    store = STORES[kind](tmp_path)
    Game(store).save(1, 2, 3)
    damage(tmp_path / ("slot/hero.json" if kind == "folder" else "slot.save"))
    disk = WatchedDisk(store)
    disk.start(lambda _, operation, arguments: operation != "entries" and f"slot_000{unreadable}" in str(arguments[0]))
    assert Game(store).load(fallback=True) == loaded
    assert disk.failures


FILL_THE_DISK = """
import errno, os, sys
from support.counting_game import STORES, Game
from longsave import StoreFailed

kind, root = sys.argv[1:]
game = Game(STORES[kind](root + "/saves")).save(1, 2, 3)
with open(root + "/filler", "wb", buffering=0) as filler:
    try:
        while True:
            filler.write(bytes(4096))
    except OSError:
        pass
    failures = 0
    while True:
        try:
            game.save(4)
            break
        except StoreFailed as error:
            assert error.__cause__.errno == errno.ENOSPC, error
        failures += 1
        other = Game(STORES[kind](root + "/saves"))
        assert (other.load(), other.backups()) == (3, [2, 1])
        if failures % 3 == 0:
            filler.truncate(os.fstat(filler.fileno()).st_size - 4096)
assert (game.load(), game.backups()) == (4, [3, 2])
print(failures)
"""


def test_a_really_full_disk(kind, tmp_path):
    """On a small tmpfs that only the child sees, with a page freed after every third failure."""
    mounting = ["unshare", "--mount", "--map-root-user", "sh", "-c", 'mount -t tmpfs -o size=256k tmpfs "$0" && "$@"']
    if not shutil.which("unshare") or subprocess.run([*mounting, tmp_path, "true"], capture_output=True).returncode:
        pytest.skip("this machine does not let a test mount a tmpfs")
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
    command = [*mounting, tmp_path, sys.executable, "-c", FILL_THE_DISK, kind, tmp_path]
    done = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) >= 6
