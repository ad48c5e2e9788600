"""A huge world, beside SQLite with pickle and zlib at the same durability: `python -m benchmarks.chunks [count]`."""

import pickle
import random
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import memory, report
from benchmarks.frames import FRAME
from longsave import SaveManager, SqliteStore

SMALL, LOADED, CHANGED = 1000, 25, 10
_WIDTH = 400


@dataclass
class Mob:
    kind: str
    x: float
    y: float
    hp: int


@dataclass
class Chunk:
    blocks: np.ndarray
    mobs: list[Mob]


def make_chunk(key):
    """Ground of uneven height, with ore in it."""
    dice = np.random.default_rng(key)
    is_ground = np.arange(64)[:, None] > 24 + dice.integers(-1, 2, 64).cumsum()
    blocks = is_ground * dice.choice(np.arange(1, 5, dtype=np.uint16), (64, 64), p=[0.85, 0.09, 0.04, 0.02])
    return Chunk(blocks, [Mob("slime", x, y, 20) for x, y in (64 * dice.random((10, 2))).tolist()])


def key_at(number):
    return divmod(number, _WIDTH)


class Ours:
    def __init__(self, folder):
        self.folder, self.saves = folder, SaveManager(SqliteStore(folder))
        self.world = self.saves.track_chunks("world", tuple[int, int], Chunk, generate=make_chunk)
        self.saves.track("player", Mob, default=lambda: Mob("hero", 0.0, 0.0, 100))
        self.autosave = self.saves.autosave("auto", every=0)
        self.unload = self.world.unload

    def fill(self, count):
        for key in map(key_at, range(count)):
            self.visit(key)
            self.unload(key)
        self.save()
        return self

    def visit(self, key):
        return self.world[key]

    def save(self, changed=()):
        self.saves.save("slot")

    def start_save(self, changed):
        return self.autosave.save_now()


class Bare:
    """It is told which chunks have changed. It too leaves an autosave's commit to another thread."""

    def __init__(self, folder):
        self.loaded, self.writer = {}, ThreadPoolExecutor(1)
        self.db = sqlite3.connect(folder / "bare.sqlite", check_same_thread=False)
        self.db.executescript(
            "PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; CREATE TABLE chunks (x, y, data, PRIMARY KEY (x, y))"
        )

    def fill(self, count):
        self._commit((*key, pickle.dumps(make_chunk(key))) for key in map(key_at, range(count)))
        return self

    def visit(self, key):
        if key not in self.loaded:
            ((data,),) = self.db.execute("SELECT data FROM chunks WHERE x = ? AND y = ?", key).fetchall()
            self.loaded[key] = pickle.loads(zlib.decompress(data))
        return self.loaded[key]

    def unload(self, key):
        self.loaded.pop(key, None)

    def save(self, changed):
        self._commit(self._pickled(changed))

    def start_save(self, changed):
        return self.writer.submit(self._commit, self._pickled(changed))

    def _pickled(self, changed):
        return [(*key, pickle.dumps(self.loaded[key])) for key in changed]

    def _commit(self, rows):
        with self.db:
            self.db.executemany("REPLACE INTO chunks VALUES (?, ?, ?)", ((x, y, zlib.compress(d)) for x, y, d in rows))


class Play:
    """Each method is one round, and gives its seconds."""

    def __init__(self, game, count):
        self.game, self.count, self.dice, self.near = game, count, random.Random(1), []

    def change(self):
        """Go somewhere else, and change some of the chunks there."""
        self._leave()
        self.near = [key_at(each) for each in self.dice.sample(range(self.count), LOADED)]
        for chunk in [*map(self.game.visit, self.near)][:CHANGED]:
            chunk.blocks[self.dice.randrange(64), self.dice.randrange(64)] += 1
            chunk.mobs[0].x += 1
        return self.near[:CHANGED]

    def _leave(self):
        for key in self.near:
            self.game.unload(key)

    def save(self):
        return _seconds(self.game.save, self.change())

    def load(self):
        return _seconds(self.game.saves.load, "slot")

    def hold(self):
        changed, start = self.change(), time.perf_counter()
        future = self.game.start_save(changed)
        held = time.perf_counter() - start
        future.result()
        return held

    def visit(self):
        self._leave()
        self.near = [key_at(each) for each in self.dice.sample(range(self.count), LOADED)]
        return sum(_seconds(self.game.visit, key) for key in self.near) / LOADED

    def longest_frame(self, *, walks):
        """Of a 60 Hz loop that moves every mob, until an autosave is done. If it `walks`, each frame reads a chunk."""
        changed, future, longest = self.change(), None, 0
        while future is None or not future.done():
            start = time.perf_counter()
            for mob in [mob for key in changed for mob in self.game.visit(key).mobs]:
                mob.y += 0.5
            if walks:
                self.near.append(key_at(self.dice.randrange(self.count)))
                self.game.visit(self.near[-1])
            future = future or self.game.start_save(changed)
            longest = max(longest, spent := time.perf_counter() - start)
            time.sleep(max(0, FRAME - spent))
        future.result()
        return longest


def _seconds(action, argument):
    start = time.perf_counter()
    action(argument)
    return time.perf_counter() - start


def _row(what, ours, against, theirs, rounds=41):
    """The two take turns. The first rounds fill the backups."""
    times = [(ours(), theirs()) for _ in range(rounds + 4)][4:]
    first, second = (report.milliseconds(statistics.median(each)) for each in zip(*times, strict=True))
    return [what, first, f"{against}: {second}", f"{statistics.median(a / b for a, b in times):.2f}"]


def _disk_row(play):
    file = play.game.folder / "longsave.sqlite"
    before = file.stat().st_size
    for _ in range(100):
        play.hold()
    after = file.stat().st_size
    what = "Disk after 100 autosaves over three slots"
    return [what, report.size(after), f"one save: {report.size(before)}", f"{after / before:.2f}"]


def _memory_row(folder):
    command = [sys.executable, "-c", f"from benchmarks.chunks import walk; walk({str(folder)!r})"]
    peak = int(subprocess.run(command, capture_output=True, check=True).stdout)
    return ["Peak memory of a process that changes and unloads every chunk, then saves", report.size(peak), "", ""]


def walk(folder):
    game = Ours(folder)
    game.saves.resume("slot")
    for key in game.world:
        game.world[key].mobs[0].hp -= 1
        game.unload(key)
    game.save()
    print(memory.figure("VmHWM"))


def table(folder, count=100_000):
    huge, small = (Play(Ours(folder / f"chunks-{name}").fill(n), n) for name, n in [("huge", count), ("small", SMALL)])
    bare, few, peer = Play(Bare(folder).fill(count), count), f"{SMALL:,} chunks", "SQLite with pickle"
    rows = [_disk_row(huge)]
    _disk_row(small)  # So that both have the same slots and backups.
    rows += [
        _row("A save", huge.save, few, small.save),
        _row("A load of the slot", huge.load, few, small.load),
        _row("The game thread's share of an autosave", huge.hold, few, small.hold),
        _row("A save", huge.save, peer, bare.save),
        _row("Visiting a chunk", huge.visit, peer, bare.visit),
    ]
    for what, walks in [("", False), (", reading a chunk in each", True)]:
        ours, theirs = (partial(each.longest_frame, walks=walks) for each in (huge, bare))
        rows.append(_row(f"Longest frame during an autosave{what}", ours, peer, theirs))
    if memory.STATUS.exists():
        rows.append(_memory_row(huge.game.folder))
    return f"### A world of {count:,} chunks\n\n" + report.table(["", "Result", "Against", "Ratio"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        print(table(Path(temporary), *map(int, sys.argv[1:])))
