"""A small online game for the server tests, and a game server that can run as a process of its own."""

import os
import random
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from longsave import Conflict, Migration, NotFound, SaveManager, Schema, Snapshot, rename
from support.servers import Address


@dataclass
class Player:
    gold: int = 0
    orders: list[str] = field(default_factory=list)


@dataclass
class OldPlayer:
    coins: int = 0


PLAYER = Schema(Player, version=2, migrations=[Migration(1, rename("coins", "gold"))])


def game(store, **options):
    saves = SaveManager(store, **options)
    saves.track("player", PLAYER)
    return saves


def old_game(store):
    saves = SaveManager(store)
    saves.track("player", OldPlayer)
    return saves


def app():
    """For `longsave --app`."""
    return game(Address.loads(os.environ["PLAYERS_ADDRESS"]).open())


def read_or_new(saves, slot):
    try:
        return saves.read(slot)
    except NotFound:
        return Snapshot({"player": Player()})


def earn(saves, slot):
    """Add 1 to the player's gold, and return the number of conflicts that it took."""
    conflicts = 0
    while True:
        snapshot = read_or_new(saves, slot)
        snapshot["player"].gold += 1
        try:
            saves.write(slot, snapshot)
            return conflicts
        except Conflict:
            conflicts += 1
            time.sleep(random.uniform(0, 0.002 * 2 ** min(conflicts, 6)))


def gold(saves, slot, **which):
    return saves.read(slot, **which)["player"].gold


def gold_in_every_copy(saves, slot):
    """In the save, and then in each backup."""
    backups = sorted(copy for copy in saves.store.history(slot) if isinstance(copy, int))
    return [gold(saves, slot, backup=backup) for backup in (None, *backups)]


def environment(address):
    paths = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    return address.environment() | {"PYTHONPATH": paths, "PLAYERS_ADDRESS": address.dumps()}


def earn_in_processes(address, slot, *, processes, times):
    """`earn` so many times in each of several processes that start together. Returns their conflicts."""
    command = [sys.executable, "-m", "support.players", slot, str(times)]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": environment(address)}
    with ExitStack() as stack:
        started = [stack.enter_context(subprocess.Popen(command, **options)) for _ in range(processes)]
        for process in started:
            process.stdout.readline()
        for process in started:
            process.stdin.close()
        return sum(int(process.stdout.read()) for process in started)


if __name__ == "__main__":
    shared = app()
    print("ready", flush=True)
    sys.stdin.read()
    print(sum(earn(shared, sys.argv[1]) for _ in range(int(sys.argv[2]))))
