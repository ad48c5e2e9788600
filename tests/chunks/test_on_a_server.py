"""Chunks on PostgreSQL, with a bad network, a pooler and many writers."""

import gc
import random

import pytest
from support import servers
from support.proxy import Proxy
from support.stored import at_once, failing, persistently
from support.worlds import Game, query, resumed, stored_chunks

from longsave import Encrypt, SaveManager
from longsave.stores.postgres import PostgresStore


@pytest.fixture
def address(postgres_server):
    return postgres_server.new_address()


@pytest.fixture
def proxy(postgres_server):
    with Proxy(postgres_server.port) as proxy:
        yield proxy


@pytest.mark.parametrize("marker", [rb"\.longsave_write", rb"INSERT INTO \S+longsave_blobs", rb"COMMIT\0"])
@pytest.mark.parametrize("loss", ["lose_answer", "lose_request"])
def test_a_break_at_any_step_applies_the_save_once(address, proxy, opened, loss, marker):
    game = Game(opened(address.through(proxy))).fill(3)
    game.saves.save("slot")
    game.world[0, 0].gold = 7
    getattr(proxy, loss)(marker)
    game.saves.save("slot")
    assert (proxy.sprung, game.saves.store.history("slot")) == (1, [1])
    assert resumed(opened(address)).gold() == {(0, 0): 7, (1, 0): 1, (2, 0): 2}


def test_round_trips_do_not_grow_with_the_chunks_and_other_saves_take_one(address, proxy, opened):
    def round_trips(action):
        proxy.reset_counts()
        action()
        return proxy.sent.count(b"S\0\0\0\4")

    store = opened(address.through(proxy))
    game = Game(store).fill(100)
    for turn in range(5):
        for x in range(60):
            game.world[x, 0].gold += 1
        assert round_trips(lambda: game.saves.save("slot")) <= 25 or not turn
    token = store.read("slot", max_bytes=1 << 20).token
    assert round_trips(lambda: store.commit("slot", {"a": b"1"}, expected=token, backups=1)) == 1


def test_a_save_without_chunks_lets_go_of_those_that_it_pushes_out(address, opened):
    game = Game(store := opened(address)).fill(3)
    game.saves.save("slot")
    game.saves.reset()
    game.saves.close()
    token, left = store.read("slot", max_bytes=1 << 20).token, []
    for _ in range(2):
        token = store.commit("slot", {"a": b"1"}, expected=token, backups=1)
        left.append(stored_chunks(store))
    assert left == [3, 0]


@pytest.mark.slow
def test_writers_behind_a_pooler_share_a_world_and_neither_lose_nor_leak(postgres_server):
    def play(number):
        dice, game = random.Random(number), resumed(store, "first", backups=number % 2)
        expected = game.gold()
        for _ in range(8):
            key = dice.randrange(6), 0
            expected[key] = game.world[key].gold = dice.randrange(2)
            game.saves.save(f"slot-{number}")
            assert resumed(store, f"slot-{number}").gold() == expected
        game.saves.reset()
        game.saves.delete(f"slot-{number}", history=True)

    try:
        pooler = servers.PgBouncer(postgres_server)
    except servers.Unavailable as reason:
        servers.skip_or_fail(reason)
    with pooler, PostgresStore(pooler.url, schema='Odd "roots" ? longsave_') as store:
        game = Game(store).fill(6)
        game.saves.save("first")
        assert at_once(play, range(4)) == [None] * 4
        game.saves.reset()
        gc.collect()
        SaveManager(store).delete("first", history=True)
        assert (stored_chunks(store), query(store, "SELECT count(*) FROM blobs")) == (0, [(0,)])


@pytest.mark.parametrize("transforms", [[], [Encrypt(bytes(32))]], ids=["plain", "encrypted"])
def test_a_snapshot_written_again_after_an_outage_is_applied_once(address, proxy, opened, transforms):
    def add_gold(snapshot):
        snapshot["world"][0, 0].gold += 1

    near = Game(opened(address), transforms=transforms).fill(1).saves
    near.save("slot")
    far = Game(opened(address.through(proxy), timeout=0.25), transforms=transforms).saves
    add_gold(snapshot := persistently(lambda: far.read("slot")))
    proxy.outage_at(rb"COMMIT\0", "lose_answer", lambda: failing(lambda: far.write("slot", snapshot)))
    near.update("slot", add_gold)
    persistently(lambda: far.write("slot", snapshot))
    assert near.read("slot")["world"][0, 0].gold == 2


@pytest.mark.slow
def test_a_standby_loads_without_trying_to_pin_again_and_again(address, postgres_server, proxy, opened):
    Game(opened(address)).fill(2).saves.save("slot")
    with servers.Standby(postgres_server) as standby:
        store, proxy.target = opened(address.through(proxy)), standby.port
        for _ in range(3):
            assert resumed(store).gold() == {(0, 0): 0, (1, 0): 1}
        assert proxy.sent.count(b"BEGIN ISOLATION") == 1
