"""The server is killed, or the line is cut, while players are being written."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import servers
from support.players import Player, earn, game, gold_in_every_copy
from support.stored import at_once, persistently

from longsave import Snapshot, Status, StoreFailed

BOUND = 15  # Far above what the timeouts allow, and far below a hang.


@pytest.mark.slow_unless(server=["postgres"])
@pytest.mark.parametrize("fault", ["kill", "cut"])
def test_every_acknowledged_write_survives(server, server_address, saves, proxy, opened, fault):
    if fault == "kill" and not server.survives_a_kill:
        servers.skip_or_fail("moto keeps nothing across a restart: install SeaweedFS")
    victim = game(opened(server_address.through(proxy), timeout=0.5))
    slots = ["a", "b", "c"]
    under_way, struck = threading.Barrier(len(slots) + 1, timeout=60), threading.Event()

    def write_until_the_fault(slot):
        snapshot = Snapshot({"player": Player()})
        while True:
            snapshot["player"].gold += 1
            if snapshot["player"].gold == 5:
                under_way.wait()
            while True:
                try:
                    victim.write(slot, snapshot)
                    break
                except StoreFailed as error:
                    if struck.is_set():
                        return snapshot, error

    with ThreadPoolExecutor(len(slots)) as threads:
        writers = [threads.submit(write_until_the_fault, slot) for slot in slots]
        try:
            under_way.wait()
            time.sleep(0.05)
        finally:
            struck.set()
            server.kill() if fault == "kill" else proxy.refuse()
        failures = [writer.result(timeout=BOUND) for writer in writers]
    server.start()
    proxy.mend()
    for slot, (snapshot, error) in zip(slots, failures, strict=True):
        assert error.status is Status.STORE_FAILED
        failed = snapshot["player"].gold
        found = gold_in_every_copy(saves, slot)
        assert found in ([failed - 1, failed - 2, failed - 3], [failed, failed - 1, failed - 2])
        persistently(lambda slot=slot, snapshot=snapshot: victim.write(slot, snapshot))
        assert gold_in_every_copy(saves, slot) == [failed, failed - 1, failed - 2]


def test_an_outage_never_looks_like_a_missing_or_damaged_player(impatient, saves, proxy):
    earn(saves, "rook")
    earn(saves, "rook")
    proxy.refuse()
    calls = [
        lambda: impatient.read("rook"),
        lambda: impatient.read("rook", fallback=True),
        lambda: impatient.load("rook", missing_ok=True),
        lambda: impatient.write("rook", Snapshot({"player": Player()}), force=True),
        lambda: impatient.exists("rook"),
        lambda: impatient.info("rook"),
        lambda: impatient.upgrade("rook"),
        lambda: impatient.delete("rook"),
        lambda: impatient.validate("rook"),
        impatient.latest,
        impatient.overview,
    ]
    assert [outcome.status for outcome in at_once(lambda call: call(), calls)] == [Status.STORE_FAILED] * len(calls)
    proxy.mend()
    assert persistently(lambda: gold_in_every_copy(impatient, "rook")) == [2, 1]


def test_a_game_that_could_not_load_does_not_save_its_defaults_over_the_player(impatient, saves, proxy):
    earn(saves, "rook")
    proxy.refuse()
    assert impatient.try_load("rook").status is Status.STORE_FAILED
    proxy.mend()
    with pytest.raises(StoreFailed, match="last load"):
        impatient.save("rook")
    assert gold_in_every_copy(saves, "rook") == [1]
