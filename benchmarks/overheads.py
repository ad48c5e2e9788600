"""Costs that must stay small or flat. Each function gives a pair of seconds a round: ours, and the other."""

import os
import shutil
import subprocess
import sys
import time

from benchmarks.contenders import flush_folder, write_flushed
from benchmarks.workloads import World, world
from longsave import Binary, SaveManager


def _in_turn(rounds, *actions):
    def seconds(action):
        start = time.perf_counter()
        action()
        return time.perf_counter() - start

    return [[seconds(action) for action in actions] for _ in range(rounds)]


def small_save(folder):
    """Against the flushes of a folder save: two files, their folder, and the root before and after the swap."""
    saves, bare = SaveManager(folder / "small"), folder / "bare"
    saves.track("world", World).value = world(5)
    numbers = iter(range(10**6))

    def flushes():
        staged = bare / str(next(numbers))
        staged.mkdir(parents=True)
        write_flushed(staged / "world", b"x" * 2000)
        write_flushed(staged / "metadata", b"x" * 800)
        flush_folder(staged)
        for suffix in ("-incoming", "-current"):
            os.rename(staged, staged := staged.with_name(staged.name + suffix))
            flush_folder(bare)

    return _in_turn(301, lambda: saves.save("slot"), flushes)


def new_slot_by_crowd(folder):
    """Making a slot among 10,000 against making one among 300."""
    managers, numbers = [], iter(range(10**6))
    for count in (10_000, 300):
        saves = SaveManager(folder / f"crowd-{count}")
        saves.track("world", World).value = world(5)
        saves.save("first")
        for slot in range(count):
            shutil.copytree(saves.store.root / "first", saves.store.root / f"slot-{slot}")
        managers.append(saves)
    return _in_turn(101, *(lambda saves=saves: saves.save(f"new-{next(numbers)}") for saves in managers))


def overview_by_size(folder):
    """Five saves of 100,000 entities against five of one."""
    managers = []
    for count in (100_000, 1):
        saves = SaveManager(folder / f"menus-{count}", serializer=Binary())
        saves.track("world", World).value = world(count)
        saves.register_menu(str, lambda: "The Sunken Crypt")
        for slot in range(5):
            saves.save(f"slot-{slot}")
        managers.append(saves)
    return _in_turn(201, *(lambda saves=saves: (saves.overview(), saves.read_menu("slot-0")) for saves in managers))


def import_time(statement, folder):
    """Against `import msgspec`, each in a new process, with bytecode cached as it is in an installed package."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}

    def seconds(statement):
        code = f"import time; start = time.perf_counter(); {statement}; print(time.perf_counter() - start)"
        return float(subprocess.check_output([sys.executable, "-c", code], env=environment))

    seconds(statement), seconds("import msgspec")
    return [(seconds(statement), seconds("import msgspec")) for _ in range(15)]
