"""Trades and leases while things go wrong. Set LONGSAVE_TEST_TRADES=10000 for the full run."""

import itertools
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack

import pytest
from support.players import earn, environment, game, gold_in_every_copy
from support.proxy import Proxy
from support.traders import SLOTS, Trader, market

from longsave import LeaseConflict, MemoryStore, Snapshot
from longsave.stores.server.packing import unpack

TRADES = int(os.environ.get("LONGSAVE_TEST_TRADES", "200"))
TRADES_BETWEEN_FAULTS = 25
GOLD, ITEMS = 1000, 5
COMMIT = rb"\.longsave_write_all"


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def audit(server, address):
    """Check the totals at one instant, which only a single statement can see. Returns each trade's count."""
    with server.connect(address) as connection:
        query = "SELECT slot, metadata, payload FROM longsave_slots JOIN longsave_copies USING (slot) WHERE id = token"
        rows = connection.execute(query).fetchall()
    copy = market(MemoryStore())
    for slot, *packed in rows:
        copy.store.commit(slot, unpack("", *packed).files, expected=None, backups=0)
    traders = [copy.read(slot)["trader"] for slot in SLOTS]
    assert sum(each.gold for each in traders) == GOLD * len(SLOTS)
    assert sorted(item for each in traders for item in each.items) == list(range(ITEMS * len(SLOTS)))
    counts = Counter(id for each in traders for id in each.trades)
    assert set(counts.values()) <= {2}
    return counts


@pytest.mark.slow
def test_gold_and_items_are_conserved_and_each_trade_counts_once(postgres_server, opened, tmp_path):
    address, journal = postgres_server.new_address(), tmp_path / "journal"
    saves, dice, seeds, faults = market(opened(address)), random.Random(0), itertools.count(), Counter()
    items = iter(range(ITEMS * len(SLOTS)))
    saves.write_all({slot: Snapshot({"trader": Trader(GOLD, [*itertools.islice(items, ITEMS)])}) for slot in SLOTS})
    journal.touch()

    def start():
        command = [sys.executable, "-m", "support.traders", str(next(seeds)), journal]
        process = stack.enter_context(subprocess.Popen(command, env=environment(address.through(proxy))))
        stack.callback(process.kill)
        return process

    def applied():
        assert [process.poll() for process in processes] == [None] * 8
        return journal.read_bytes().count(b"applied")

    def lose(what, then=None):
        sprung = proxy.sprung
        what(COMMIT, then=then)
        wait_until(lambda: proxy.sprung > sprung)

    def lose_answer():
        lose(proxy.lose_answer)

    def lose_request():
        lose(proxy.lose_request)

    def kill_process():
        victim = processes.pop(dice.randrange(8))
        victim.kill()
        processes.append(start())

    def kill_server():
        try:
            lose(proxy.lose_answer, then=postgres_server.kill)
        finally:
            postgres_server.start()

    def cut_off_past_the_timeout():
        unknown = journal.read_bytes().count(b"unknown")
        lose(proxy.lose_answer, then=proxy.refuse)
        wait_until(lambda: journal.read_bytes().count(b"unknown") > unknown)
        proxy.mend()

    plan = itertools.cycle([kill_server, cut_off_past_the_timeout, *[lose_answer, kill_process, lose_request] * 6])
    with Proxy(postgres_server.port) as proxy, ExitStack() as stack:
        processes = [start() for _ in range(8)]
        while (done := applied()) < TRADES or len(faults) < 5:
            wait_until(lambda: applied() >= done + TRADES_BETWEEN_FAULTS)
            (fault := next(plan))()
            faults[fault.__name__] += 1
            audit(postgres_server, address)
    told = dict(line.split()[::-1] for line in journal.read_text().splitlines())
    counts = audit(postgres_server, address)
    print(dict(faults), dict(Counter((outcome, id in counts) for id, outcome in told.items())))
    assert all((id in counts) == (outcome == "applied") for id, outcome in told.items() if outcome != "unknown")
    assert sum(saves.read(slot)["trader"].gold for slot in SLOTS) == GOLD * len(SLOTS)
    assert all(saves.backups(slot) == [1, 2][: saves.info(slot).generation - 1] for slot in SLOTS)


HOLDER = """
from longsave import LeaseConflict
from support.players import app

saves = app()
with saves.lease("rook", seconds=1) as lease:
    snapshot = saves.read("rook")
    snapshot["player"].gold = 999
    input("holding\\n")
    for call in (
        lambda: saves.write("rook", snapshot),
        lambda: saves.write("rook", snapshot, force=True),
        lambda: saves.update("rook", lambda snapshot: None),
        lambda: saves.delete("rook"),
    ):
        try:
            call()
        except LeaseConflict:
            print("refused")
    print(lease.held)
"""


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="This system cannot stop a process.")
@pytest.mark.parametrize("kind", ["postgres", "s3", "sqlite"])
def test_a_holder_that_was_stopped_past_its_lease_cannot_write(new_address, opened, kind):
    """The slot is as the holder read it and nobody has it now, so only the lease can refuse the write."""
    address = new_address(kind)
    saves = game(opened(address))
    earn(saves, "rook")

    def is_free():
        try:
            with saves.lease("rook"):
                return True
        except LeaseConflict as refusal:
            assert f"process {holder.pid} on" in str(refusal)
            return False

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", HOLDER], env=environment(address), **pipes) as holder:
        try:
            assert holder.stdout.readline() == "holding\n"
            holder.send_signal(signal.SIGSTOP)
            wait_until(is_free)
        finally:
            holder.send_signal(signal.SIGCONT)
        assert holder.communicate("\n")[0].split() == ["refused"] * 4 + ["False"]
    assert gold_in_every_copy(saves, "rook") == [1]
