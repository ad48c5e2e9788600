"""Cut the power after every step of every operation, and try every state that the disk could then be in.

`pytest tests/crash/test_power_cuts.py -s` prints how many states that is.
"""

import itertools
import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field

import pytest
from support.counting_game import STORES, Game, dotnet_files
from support.simulated_disk import HOME, ROOT, Killed, SimulatedDisk

from longsave import SaveError, Status

NOTHING, DAMAGED = Status.NOT_FOUND, Status.CORRUPT_DATA
NEW = 9


@dataclass
class Case:
    """`spared` are the backups that must survive, newest first. With `is_backed_up`, the old save becomes one.

    `kept` are the kept saves that there must be once the new save is in place, and the only ones before that.
    """

    prepare: Callable
    act: Callable
    old: object
    new: object = NEW
    spared: list = field(default_factory=list)
    is_backed_up: bool = False
    kept: list = field(default_factory=list)
    backups: int = 2
    slot: str = "slot"


def saved(*levels):
    return lambda game: game.save(*levels)


def save(game):
    game.load()
    game.save(NEW)


def with_gaps(game):
    Game(game.saves.store, backups=5).save(1, 2, 3, 4, 5, 6)
    for number in (1, 2, 3):
        game.saves.delete_backup("slot", number)


def damaged(game):
    game.save(1, 2, 3)
    replace_files(game, lambda files: {**files, "hero.json": files["hero.json"].replace(b"Rook", b"Book")})


def with_a_screenshot(game):
    game.save(1)
    replace_files(game, lambda files: {**files, "shots/last.png": b"picture"})


def replace_files(game, change):
    stored = game.saves.store.read("slot", max_bytes=1 << 20)
    game.saves.store.commit("slot", change(stored.files), expected=stored.token, backups=0)


def fall_back_and_save(game):
    assert game.load(fallback=True) == 2
    game.save(NEW)


def new_game(game):
    game.save(NEW)


def reset(game):
    game.load()
    game.saves.reset()
    game.save(NEW)


def keep(game):
    assert game.saves.store.keep("slot", "0001-edited", game.saves.store.read("slot", 2, max_bytes=1 << 20).files)


def force(game):
    game.save(NEW, force=True)


def delete(game):
    game.saves.delete("slot")


CASES = {
    "first save": Case(saved(), save, NOTHING),
    "first save, nested": Case(saved(), save, NOTHING, slot="eu/ann/slot"),
    "first backup": Case(saved(1), save, 1, is_backed_up=True),
    "backups rotating": Case(saved(1, 2, 3), save, 3, spared=[2], is_backed_up=True),
    "backups with gaps": Case(with_gaps, save, 6, spared=[2, 1], is_backed_up=True, backups=5),
    "backups off": Case(saved(1), save, 1, backups=0),
    "with an attachment": Case(with_a_screenshot, save, 1, is_backed_up=True),
    "a new game": Case(saved(1, 2, 3), new_game, 3, spared=[2], is_backed_up=True, kept=[3]),
    "a new game after a reset": Case(saved(1, 2, 3), reset, 3, spared=[2, 1], kept=[3]),
    "keeping a copy": Case(saved(1, 2, 3), keep, 3, 3, spared=[2, 1], kept=[1]),
    "forced save": Case(saved(1, 2, 3), force, 3, spared=[2, 1], kept=[3]),
    "forced over damage": Case(damaged, force, DAMAGED, spared=[2, 1], kept=[DAMAGED, 2]),
    "save after fallback": Case(damaged, fall_back_and_save, DAMAGED, spared=[2, 1], kept=[DAMAGED]),
    "delete": Case(saved(1, 2, 3), delete, 3, NOTHING, spared=[2, 1]),
}


def game_on(disk, kind, case):
    return Game(disk.store(STORES[kind]), case.slot, backups=case.backups)


def prepared(kind, case):
    disk = SimulatedDisk()
    case.prepare(game_on(disk, kind, case))
    return SimulatedDisk(disk.tree())


def states(disk, act):
    """Each distinct state that a power cut during or after `act` could leave, and whether `act` had returned."""
    found = {}

    def cut(has_returned=False):
        for tree in disk.after_a_power_cut():
            found[repr(tree)] = (tree, has_returned)

    cut()
    disk.after_each_step = cut
    act()
    cut(has_returned=True)
    return list(found.values())


def check(kind, case, tree, has_returned, *, play_on=True):
    game = game_on(SimulatedDisk(tree), kind, case)
    saves, slot = game.saves, case.slot
    if has_returned:
        assert saves.store.leftovers(slot) == []
    foretold, listed, menu = saves.validate(slot).status, saves.slots(), saves.read_menu(slot)
    loaded = game.load()
    assert loaded == case.new or (loaded == case.old and not has_returned)
    assert foretold == (loaded if isinstance(loaded, Status) else Status.OK)
    assert listed == ([] if loaded is NOTHING else [slot])
    assert menu == loaded or isinstance(loaded, Status)

    backups = game.backups()
    assert [level for level in backups if level in case.spared] == case.spared
    if loaded == case.new and case.is_backed_up:
        assert backups[0] == case.old
    if has_returned or loaded != case.old:
        assert set(game.kept()) == set(case.kept)
    assert set(game.kept()) <= set(case.kept)
    for label in saves.store.history(slot):
        if str(label).endswith("-deleted"):
            assert json.loads(saves.store.read(slot, label, max_bytes=1 << 20).files["metadata.deleted"])
    if loaded == case.new and case.old is DAMAGED:
        kept = saves.store.read(slot, saves.kept(slot)[0].rpartition("/")[2], max_bytes=1 << 20)
        assert kept.problem is None and b"Book" in kept.files["hero.json"]
    if case.prepare is with_a_screenshot:
        assert saves.store.read(slot, max_bytes=1 << 20).files["shots/last.png"] == b"picture"

    if play_on:
        if loaded is DAMAGED:
            assert game.load(fallback=True) == 2
        game.save(10)
        assert game.load() == 10
        backups = game.backups()
        assert len(set(backups)) == len(backups) and all(type(level) is int for level in backups[: case.backups])


def visible(found):
    """One of each set of states that differ only in scratch files, which no reader looks at."""

    def key(tree, has_returned):
        saves = tree["home"].get("saves", {})
        return repr([each for each in saves.items() if each[0] != ".longsave"]), has_returned

    return list({key(*state): state for state in found}.values())


def is_caught(kind, case, found):
    try:
        for tree, has_returned in reversed(visible(found)):
            check(kind, case, tree, has_returned, play_on=False)
    except (AssertionError, SaveError, LookupError, ValueError):
        return True
    return False


def run(kind, case, skipped_flush=None):
    disk = prepared(kind, case)
    disk.skipped_flush = skipped_flush
    return disk, states(disk, lambda: case.act(game_on(disk, kind, case)))


@pytest.mark.slow_unless(name=["first save", "backups rotating", "a new game", "forced save", "delete"])
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("kind", STORES)
def test_every_state_is_the_old_save_or_the_new(kind, name):
    disk, found = run(kind, CASES[name])
    for tree, has_returned in found:
        check(kind, CASES[name], tree, has_returned)
    assert {has_returned for _, has_returned in found} == {False, True}
    print(f"\n{kind}, {name}: {len(found)} states, {disk.flushes} flushes")


# Flushes that a later one would stand in for in that one case. The same line of the store is needed in another:
# before the old save leaves (which making _backup also flushes), and after closing a gap (here, the last gap).
# The rest are those of a copy that is kept just before the commit. "keeping a copy" needs each of them.
DOUBLED = {
    ("folder", "first backup"): [5],
    ("folder", "with an attachment"): [7],
    ("folder", "backups with gaps"): [7],
    ("zip", "backups with gaps"): [3],
    ("folder", "a new game"): [7],
    ("folder", "forced over damage"): [7],
    ("zip", "a new game"): [2, 4],
    ("zip", "forced over damage"): [4],
}


@pytest.mark.slow_unless(name=["backups rotating"])
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("kind", STORES)
def test_without_any_one_flush_some_state_is_wrong(kind, name):
    case = CASES[name]
    disk, found = run(kind, case)
    assert disk.flushes and not is_caught(kind, case, found)
    needless = [n for n in range(1, disk.flushes + 1) if not is_caught(kind, case, run(kind, case, n)[1])]
    assert needless == DOUBLED.get((kind, name), [])


def killed(kind, case, steps):
    """A disk on which a process died that many steps in, with nothing flushed for it. None if it finished."""
    disk = prepared(kind, case)
    disk.steps_to_live = steps
    try:
        case.act(game_on(disk, kind, case))
    except Killed:
        disk.steps_to_live, disk.flushes = None, 0
        return disk
    return None


def interrupted_at(case):
    """The steps after which a killed save leaves something to recover."""
    for steps in itertools.count():
        if (disk := killed("folder", case, steps)) is None:
            return
        if game_on(disk, "folder", case).saves.store.leftovers(case.slot):
            yield steps


def recovery(case, steps, skipped_flush=None):
    disk = killed("folder", case, steps)
    disk.skipped_flush = skipped_flush
    return disk, states(disk, game_on(disk, "folder", case).load)


RECOVERED = [
    "first backup",
    "backups rotating",
    "backups off",
    "forced save",
    "forced over damage",
    "save after fallback",
]


@pytest.mark.slow_unless(name=["backups rotating"])
@pytest.mark.parametrize("name", RECOVERED)
def test_a_power_cut_during_recovery_loses_nothing_either(name):
    case, count = CASES[name], 0
    for steps in interrupted_at(case):
        for tree, has_returned in recovery(case, steps)[1]:
            check("folder", case, tree, has_returned)
            count += 1
    assert count
    print(f"\nfolder, recovery of {name}: {count} states")


@pytest.mark.parametrize("name", ["backups rotating", "backups off"])
def test_recovery_needs_each_of_its_flushes(name):
    case = CASES[name]
    first, *_, last = interrupted_at(case)
    for steps, flushes in ((first, 2), (last, 1)):
        assert recovery(case, steps)[0].flushes == flushes
        for flush in range(1, flushes + 1):
            assert is_caught("folder", case, recovery(case, steps, flush)[1])


@pytest.mark.slow_unless(name=["backups rotating"])
@pytest.mark.parametrize(
    ("kind", "name"), [("zip", "backups rotating"), *((kind, "first save, nested") for kind in STORES)]
)
def test_a_save_is_durable_whatever_a_killed_one_left_unflushed(kind, name):
    """A zip has no recovery of its own: the next save tidies up."""
    case, count = CASES[name], 0
    for steps in itertools.count():
        if (disk := killed(kind, case, steps)) is None:
            break
        game = game_on(disk, kind, case)
        if game.load() == case.old:
            found = states(disk, lambda game=game: game.save(NEW))
            for tree, has_returned in visible(found):
                check(kind, case, tree, has_returned, play_on=False)
                count += 1
    assert count
    print(f"\n{kind}, {name} after a killed one: {count} states")


TORN = {"hero.json": b"{"}
LEFT_BY_DOTNET = {
    "main and tmp": ({"slot": dotnet_files(1), "slot_tmp": dotnet_files(2)}, 2),
    "main and torn tmp": ({"slot": dotnet_files(1), "slot_tmp": TORN}, 1),
    "tmp and toDelete": ({"slot_toDelete": dotnet_files(1), "slot_tmp": dotnet_files(2)}, 2),
    "torn tmp and toDelete": ({"slot_toDelete": dotnet_files(1), "slot_tmp": TORN}, 1),
    "main and toDelete": ({"slot_toDelete": dotnet_files(1), "slot": dotnet_files(2)}, 2),
}


@pytest.mark.parametrize("name", LEFT_BY_DOTNET)
def test_recovering_what_dotnet_left_can_be_cut_short_too(name):
    folders, level = LEFT_BY_DOTNET[name]
    disk = SimulatedDisk({"home": {"saves": folders}})
    found = states(disk, Game(disk.store(STORES["folder"])).load)
    for tree, has_returned in found:
        game = Game(SimulatedDisk(tree).store(STORES["folder"]))
        assert not (has_returned and game.saves.store.leftovers("slot"))
        assert game.load() == level
    print(f"\nfolder, recovery of .NET's {name}: {len(found)} states")


def test_the_simulator_loses_reorders_and_tears_only_what_is_not_flushed():
    disk = SimulatedDisk({"home": {"a": b"old", "b": b"other"}})
    a, b, c, d = (os.path.join(HOME, name) for name in "abcd")
    disk.rename(a, c)
    disk.rename(b, d)
    assert sorted("".join(tree["home"]) for tree in disk.after_a_power_cut()) == ["ab", "ad", "bc", "cd"]
    disk.flush_folder(HOME)
    disk.skipped_flush = disk.flushes + 1
    disk.write(a, b"1234")
    left = {tree["home"].get("a") for tree in disk.after_a_power_cut()}
    assert left == {None, b"", b"12", b"12\0\0", b"\0\x0034", b"1234"}
    assert all({"c", "d"} <= tree["home"].keys() for tree in disk.after_a_power_cut())


@pytest.mark.parametrize("kind", STORES)
def test_the_simulated_disk_ends_up_like_a_real_one(kind, tmp_path):
    def names(tree, within=""):
        for name, inner in tree.items():
            yield within + name
            yield from names(inner, f"{within}{name}/") if isinstance(inner, dict) else ()

    disk = SimulatedDisk()
    for store in (disk.store(STORES[kind]), STORES[kind](tmp_path)):
        Game(store, "a/b").save(1, 2, 3, 4).save(5, force=True).saves.delete_backup("a/b", 1)
    real = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*") if path.suffix != ".lock"}
    assert set(names(disk.tree()["home"][os.path.basename(ROOT)])) == real
