"""A slot that moves from one kind of store to another is whole wherever the move stops."""

import errno
import itertools
import os
import shutil

import pytest
from support.counting_game import STORES, Game, tree_of
from support.local_stores import LOCAL_STORES
from support.simulated_disk import Killed, SimulatedDisk
from support.watched_disk import CHANGES, WatchedDisk

from longsave import StoreFailed

NEW = 9


class CoarseDisk(SimulatedDisk):
    """Deletions in a row last together or not at all. They are of scratch files, and would multiply the states."""

    def remove(self, path):
        super().remove(path)
        if len(self._pending) > 1 and set(self._pending[-2].values()) == {None}:
            self._pending[-2:] = [self._pending[-2] | self._pending[-1]]


def play_two_games(store):
    """The slot ends with the save 4, the backups 3 and 2, and an earlier playthrough's 7 as a kept save."""
    Game(store).save(7)
    Game(store).save(1, 2, 3, 4)


def check(store, *, has_returned):
    game = Game(store)
    loaded = game.load()
    assert loaded == NEW or (loaded == 4 and not has_returned)
    backups = list(dict.fromkeys(level for level in game.backups() if level != loaded))
    assert backups[:1] == [3] if loaded == 4 else backups[:2] == [4, 3]
    assert (game.kept(), game.saves.slots()) == ([7], ["slot"])
    assert (game.save(10).load(), game.backups()[0]) == (10, loaded)
    assert game.kept() in ([7], [2, 7])  # An old backup that could not be removed before it rotated out is kept.


def files_in(tree):
    return [name for name in [*tree, *tree.get("_backup", ())] if name.startswith("slot")]


@pytest.mark.parametrize(("old", "new"), list(itertools.permutations(STORES)))
def test_a_power_cut_during_a_takeover(old, new):
    disk = SimulatedDisk()
    play_two_games(disk.store(STORES[old]))
    disk, found = CoarseDisk(disk.tree()), {}

    def cut(has_returned=False):
        for tree in disk.after_a_power_cut():
            visible = {name: inner for name, inner in tree["home"]["saves"].items() if name != ".longsave"}
            found[repr(visible)] = tree, has_returned

    game = Game(disk.store(STORES[new]))
    game.load()
    disk.after_each_step = cut
    game.save(NEW)
    cut(has_returned=True)
    for tree, has_returned in found.values():
        after = SimulatedDisk(tree)
        check(after.store(STORES[new]), has_returned=has_returned)
        assert {name.endswith(".save") for name in files_in(after.tree()["home"]["saves"])} == {new == "zip"}
    assert len(found) > 10
    print(f"\n{old} to {new}: {len(found)} states")


@pytest.mark.slow_unless(old=["zip"], new=["sqlite"])
@pytest.mark.parametrize("fault", [Killed, lambda: OSError(errno.EIO, "I/O error")], ids=["killed", "an error"])
@pytest.mark.parametrize(("old", "new"), list(itertools.permutations(LOCAL_STORES, 2)))
def test_a_takeover_that_stops_at_any_change(old, new, fault, tmp_path, monkeypatch):
    """On real files, as SQLite cannot use the simulated disk. A kill rolls its transaction back, as `Killed` does."""
    monkeypatch.setattr(os, "fsync", lambda _: None)
    play_two_games(LOCAL_STORES[old](tmp_path / "before"))
    for at in itertools.count(1):
        root = shutil.copytree(tmp_path / "before", tmp_path / str(at))
        game = Game(LOCAL_STORES[new](root))
        game.load()
        disk = WatchedDisk(game.saves.store)
        disk.error = fault

        def fails(_, operation, __, disk=disk, at=at):
            if operation not in CHANGES:
                return fault is Killed and disk.failures
            return disk.count(*CHANGES) >= at if fault is Killed else disk.count(*CHANGES) == at

        disk.start(fails)
        try:
            has_returned = bool(game.save(NEW))
        except Killed:
            has_returned = False
        except StoreFailed:
            has_returned = bool(game.save(NEW))  # The same window tries again, and meets no conflict.
        check(LOCAL_STORES[new](root), has_returned=has_returned)
        if not disk.failures:
            break
        assert {name.endswith(".save") for name in tree_of(root) if "slot" in name} == {
            "folder": {False},
            "zip": {True},
            "sqlite": set(),
        }[new]
    assert at > 5
