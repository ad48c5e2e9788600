"""`sync` with the service on PostgreSQL, against the same `sync` straight to that `PostgresStore`.

    python benchmarks/service.py [--players 10000] [--threads 4]

It starts PostgreSQL and one `longsave serve` on loopback, as the tests do, and prints its table of docs/speed.md.

Each player has a token and one save of 5 KB. All of them sync once, and then a tenth sync after saving again, and a
tenth with nothing changed. A batch of players goes each way in turn, so that a busy machine slows both alike.
"""

import argparse
import os
import platform
import random
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

from longsave import MemoryStore, SaveManager
from longsave.service import Tokens
from longsave.stores.http import HttpStore

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support import servers
from support.service import Service

BATCH = 100


class Way:
    """One way to the database, and each player's device on it."""

    def __init__(self, connect):
        self._connect, self._devices = connect, {}
        self.seconds, self.latencies = 0.0, []

    def run(self, pool, players, *, plays):
        games = [self._game(player, plays) for player in players]
        start = time.perf_counter()
        self.latencies += pool.map(self._sync, players, games, [plays] * len(players))
        self.seconds += time.perf_counter() - start

    def take_figures(self):
        cuts = statistics.quantiles(self.latencies, n=100)
        figures = [f"{len(self.latencies) / self.seconds:,.0f}", f"{cuts[98] * 1000:,.0f} ms"]
        self.seconds, self.latencies = 0.0, []
        return figures

    def _game(self, player, plays):
        saves = SaveManager(self._devices.setdefault(player, MemoryStore()))
        state = saves.track("state", str, default=str)
        if plays:
            saves.resume(f"{player}/slot-1")
            state.value = os.urandom(2500).hex()
            saves.save(f"{player}/slot-1")
        return saves

    def _sync(self, player, saves, plays):
        start = time.perf_counter()
        with self._connect(player) as remote:
            result = saves.sync(remote, prefix=f"{player}/")
        assert (len(result.pushed), result.pulled, result.conflicts) == (plays, [], [])
        return time.perf_counter() - start


def measure(players, threads):
    with servers.Postgres() as postgres:
        backing = postgres.new_address()
        with Service(backing) as service, backing.open() as store, ThreadPoolExecutor(threads) as pool:
            tokens = list(pool.map(Tokens(store).issue, range(players)))
            ways = Way(lambda player: HttpStore(service.url, tokens[player])), Way(lambda _: nullcontext(store))
            for name, count, plays in (
                ("The first", players, True),
                ("After a save", players // 10, True),
                ("Nothing changed", players // 10, False),
            ):
                chosen = random.Random(name).sample(range(players), count)
                for start in range(0, count, BATCH):
                    for way in ways:
                        way.run(pool, chosen[start : start + BATCH], plays=plays)
                yield [name, f"{count:,}", *(figure for way in ways for figure in way.take_figures())]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--players", type=int, default=10_000, help="100 or more")
    parser.add_argument("--threads", type=int, default=4, help="how many sync at once")
    options = parser.parse_args()
    if options.players < 100 or options.threads < 1:
        parser.error("--players must be 100 or more, and --threads 1 or more")
    print(f"{options.players:,} players, {options.threads} at once, Python {platform.python_version()}\n")
    print("| Sync | Players | Service: syncs a second | p99 | Bare store: syncs a second | p99 |\n" + "|---" * 6 + "|")
    try:
        for row in measure(options.players, options.threads):
            print(f"| {' | '.join(row)} |", flush=True)
    except servers.Unavailable as reason:
        sys.exit(f"{reason}.")


if __name__ == "__main__":
    main()
