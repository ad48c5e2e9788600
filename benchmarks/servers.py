"""`write` on PostgreSQL and S3 against a bare upsert or put of the same bytes, and a trade against a bare transaction.

    python benchmarks/servers.py [--players 10000] [--only postgres|s3]

It starts its own servers on loopback, as the tests do, and prints its table of docs/speed.md.

Every player is saved three times first, so that each timed write also rotates two backups and drops one.
Each row then takes its share of the players in random order, a batch at a time. A batch is read and written
each way in turn, so that whatever else the machine is doing slows all alike.
"""

import argparse
import multiprocessing
import pickle
import platform
import random
import resource
import statistics
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import Enum
from pathlib import Path

from longsave import Binary, Json, SaveManager, Snapshot

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support import servers

BATCH = 100
THREADS = (1, 8)
# With the number of items that makes a save of 5 KB.
FORMATS = {"compact JSON": (Json(indent=None), 37), "Binary": (Binary(), 132)}


class Rarity(Enum):
    COMMON = 1
    RARE = 2
    EPIC = 3


@dataclass
class Item:
    id: int
    kind: str
    count: int
    wear: float
    rarity: Rarity


@dataclass
class Quest:
    name: str
    stage: int
    done: bool


@dataclass
class Player:
    name: str
    level: int
    gold: int
    position: tuple[float, float]
    last_seen: datetime
    skills: dict[str, int]
    friends: list[str]
    inventory: list[Item]
    quests: list[Quest]


def new_player(number, items):
    dice = random.Random(number)
    return Player(
        f"player-{number}",
        dice.randrange(100),
        dice.randrange(10**6),
        (dice.uniform(0, 1000), dice.uniform(0, 1000)),
        datetime.now(UTC),
        {f"skill-{n}": dice.randrange(100) for n in range(12)},
        [f"player-{dice.randrange(10_000)}" for _ in range(10)],
        [
            Item(dice.getrandbits(40), f"item-{dice.randrange(900)}", dice.randrange(99), dice.random(), rarity)
            for rarity in dice.choices(list(Rarity), k=items)
        ],
        [Quest(f"quest-{dice.randrange(500)}", dice.randrange(9), dice.random() < 0.5) for _ in range(items // 3)],
    )


class BareUpsert:
    """One prepared statement on a connection for each thread, with the store's compression and durability."""

    def __init__(self, server, address):
        self._connect = lambda: server.connect(address)
        self._own, self._connections = threading.local(), ExitStack()
        with self._connect() as connection:
            connection.execute("CREATE TABLE bare (slot text PRIMARY KEY, save bytea COMPRESSION lz4 NOT NULL)")

    def _cursor(self):
        if not hasattr(self._own, "cursor"):
            self._own.cursor = self._connections.enter_context(self._connect()).cursor()
        return self._own.cursor

    def write(self, slot, raw):
        upsert = "INSERT INTO bare VALUES (%s, %b) ON CONFLICT (slot) DO UPDATE SET save = excluded.save"
        self._cursor().execute(upsert, (slot, raw), prepare=True)

    def trade(self, slots, change=lambda raw: raw):
        """Lock and read two rows, write both, and commit."""
        cursor = self._cursor()
        with cursor.connection.transaction():
            select = "SELECT slot, save FROM bare WHERE slot IN (%s, %s) ORDER BY slot FOR UPDATE"
            rows = cursor.execute(select, slots, prepare=True, binary=True).fetchall()
            for slot, raw in rows:
                cursor.execute("UPDATE bare SET save = %b WHERE slot = %s", (change(raw), slot), prepare=True)

    def close(self):
        self._connections.close()


class BarePut:
    """One unconditional put, through the library that the store uses."""

    def __init__(self, server, address):
        self._client = server.client(address)

    def write(self, slot, raw):
        self._client.put(f"bare/{slot}", raw, use_multipart=False)

    def close(self):
        pass


@dataclass
class Timings:
    elapsed: float = 0
    each: list[float] = field(default_factory=list)

    def measure(self, run, write, batch):
        def timed(job):
            started = time.perf_counter()
            write(*job)
            return time.perf_counter() - started

        started = time.perf_counter()
        self.each += run(timed, batch)
        self.elapsed += time.perf_counter() - started

    @property
    def rate(self):
        return len(self.each) / self.elapsed

    def share_of(self, bare):
        return f"{self.rate:,.0f} ({self.rate / bare.rate:.2f})"

    @property
    def p99(self):
        return f"{statistics.quantiles(self.each, n=100)[-1] * 1000:.1f} ms"


class Race:
    """One row of the table: a format and a number of writers, with players of its own."""

    def __init__(self, store, bare, format, threads):
        self.format, self.threads, self._bare = format, threads, bare
        serializer, self._items = FORMATS[format]
        self._saves = SaveManager(store, serializer=serializer)
        self._saves.track("player", Player)

    def add_player(self, number):
        slot, snapshot = f"player-{number}", Snapshot({"player": new_player(number, self._items)})
        for _ in range(3):
            self._saves.write(slot, snapshot)
        self._bare.write(slot, random.randbytes(5000))

    def run(self, numbers):
        sides = [
            (self._changed_snapshot, self._saves.write),
            (self._stored, self._commit),
            (self._player_and_bytes, self._pickle_and_write),
            (self._bytes, self._bare.write),
        ]
        timings = [Timings() for _ in sides]
        random.Random(0).shuffle(numbers)
        with ThreadPoolExecutor(self.threads) as pool, ThreadPoolExecutor(8) as untimed:
            run = map if self.threads == 1 else pool.map
            for turn, start in enumerate(range(0, len(numbers), BATCH)):
                slots = [f"player-{number}" for number in numbers[start : start + BATCH]]
                if not turn:  # Every thread connects before the clock runs.
                    size = statistics.mean(len(self._bytes(slot)) for slot in slots)
                    list(run(lambda slot: self._bare.write(slot, self._bytes(slot)), slots))
                for side in random.Random(turn).sample(range(len(sides)), len(sides)):
                    prepare, write = sides[side]
                    timings[side].measure(run, write, list(zip(slots, untimed.map(prepare, slots), strict=True)))
        *others, bare = timings
        rates = [each.share_of(bare) for each in others]
        return [
            f"{self.format}, {size / 1000:.1f} KB",
            self.threads,
            *rates,
            f"{bare.rate:,.0f}",
            others[0].p99,
            bare.p99,
        ]

    def run_trades(self, numbers):
        """Each side reads two players and writes both. The bare rows hold saves by now, so pickles get new ones."""
        slots = [f"player-{number}" for number in numbers]
        for slot in slots:
            self._bare.write(f"pickled-{slot}", pickle.dumps(self._saves.read(slot)["player"]))
        sides = [self._trade, self._trade_pickles, self._bare.trade]
        timings, dice = [Timings() for _ in sides], random.Random(0)
        with ThreadPoolExecutor(self.threads) as pool:
            run = map if self.threads == 1 else pool.map
            list(run(self._bare.trade, [dice.sample(slots, 2) for _ in range(BATCH)]))  # Every thread connects.
            for _ in range(0, len(slots), BATCH):
                pairs = [(dice.sample(slots, 2),) for _ in range(BATCH)]
                for side in dice.sample(range(len(sides)), len(sides)):
                    timings[side].measure(run, sides[side], pairs)
        *others, bare = timings
        return [self.format, self.threads, *(each.share_of(bare) for each in others), f"{bare.rate:,.0f}"]

    def _trade(self, slots):
        def pay(payer, payee):
            payer["player"].gold -= 1
            payee["player"].gold += 1

        self._saves.update(slots, pay)

    def _trade_pickles(self, slots):
        self._bare.trade([f"pickled-{slot}" for slot in slots], lambda raw: pickle.dumps(pickle.loads(raw)))

    def _changed_snapshot(self, slot):
        snapshot = self._saves.read(slot)
        snapshot["player"].gold += 1
        return snapshot

    def _stored(self, slot):
        return self._saves.store.read(slot, max_bytes=1 << 20)

    def _bytes(self, slot):
        return b"".join(self._stored(slot).files.values())

    def _player_and_bytes(self, slot):
        return self._saves.read(slot)["player"], self._bytes(slot)

    def _commit(self, slot, stored):
        self._saves.store.commit(slot, stored.files, expected=stored.token, backups=2)

    def _pickle_and_write(self, slot, job):
        player, raw = job
        pickle.dumps(player, pickle.HIGHEST_PROTOCOL)
        self._bare.write(slot, raw)


def peak_memory():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return f"{peak / (1e6 if sys.platform == 'darwin' else 1e6 / 1024):.1f} MB"


def measure(kind, players):
    """The rows for writes and for trades, and the row for memory."""
    make_server, make_bare = (servers.Postgres, BareUpsert) if kind == "postgres" else (servers.s3_server, BarePut)
    with make_server() as server:
        name, address = (
            {"Postgres": "PostgreSQL"}.get(type(server).__name__, type(server).__name__),
            server.new_address(),
        )
        with address.open() as store, closing(make_bare(server, address)) as bare:
            races = [Race(store, bare, format, threads) for format in FORMATS for threads in THREADS]
            memory = [name]
            with ThreadPoolExecutor(8) as pool:
                for start in range(0, players, BATCH):
                    list(pool.map(lambda n: races[n % len(races)].add_player(n), range(start, start + BATCH)))
                    if start + BATCH in (players // 10, players):
                        memory.append(peak_memory())
            shares = [list(range(first, players, len(races))) for first in range(len(races))]
            pairs = list(zip(races, shares, strict=True))
            writes = [[name, *race.run(share)] for race, share in pairs]
            return writes, [race.run_trades(share) for race, share in pairs if kind == "postgres"], memory


def print_table(heading, rows):
    for row in (heading, ["---"] * len(heading), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--players", type=int, default=10_000, help="a multiple of 1,000")
    parser.add_argument("--only", choices=["postgres", "s3"])
    options = parser.parse_args()
    if options.players < 1 or options.players % 1000:
        parser.error("--players must be a multiple of 1,000")
    speed, trades, memory = [], [], []
    for kind in [options.only] if options.only else ["postgres", "s3"]:
        print(f"Measuring {kind} ...", file=sys.stderr)
        # A process for each, so that its peak memory is its own.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            try:
                rows, traded, peaks = process.submit(measure, kind, options.players).result()
            except servers.Unavailable as reason:
                sys.exit(f"{reason}.")
        speed += rows
        trades += traded
        memory.append(peaks)
    print(f"{options.players:,} players, Python {platform.python_version()}\n")
    rates = ["`write`", "The store alone", "pickle, then bare", "Bare"]
    print_table(["Server", "Save", "Threads", *rates, "`write` p99", "Bare p99"], speed)
    print_table(["Save", "Threads", "`update` of two", "pickle, in the bare transaction", "Bare"], trades)
    print_table(["Server", *(f"Peak memory, {n:,} players" for n in (options.players // 10, options.players))], memory)


if __name__ == "__main__":
    main()
