"""Databases and buckets that the real 1.0.0 filled, and that its servers go on using during a rolling update."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from support import servers
from support.history import first_release
from support.players import earn, game, gold, gold_in_every_copy
from support.stored import at_once, read

from longsave import StoreFailed

OPEN = """
import json, os, random, sys, time
from longsave import *
from support.players import *
saves = game(Address.loads(sys.argv[1]).open())
"""
FILL = """
for slot in ("Players/Zoë", "forced", "deleted"):
    for _ in range(4):
        earn(saves, slot)
saves.write("forced", Snapshot({"player": Player(50)}), force=True)
saves.delete("deleted")
old_game(saves.store).write("old", Snapshot({"player": OldPlayer(7)}))
print(json.dumps([
    [slot, copy, {name: raw.decode() for name, raw in stored.files.items()}]
    for slot in [*saves.slots(), "deleted"] for copy in [None, *saves.store.history(slot)]
    if (stored := saves.store.read(slot, copy, max_bytes=1 << 20))
]))
"""
EARN_UNTIL_TOLD = """
earned = 0
while not os.path.exists(sys.argv[2] + ".stop"):
    earn(saves, "rook")
    earned += 1
    time.sleep(random.expovariate(30))
    if earned == 3:
        open(sys.argv[2], "w").close()
print(earned)
"""


@pytest.fixture(scope="module")
def old_server(tmp_path_factory):
    run = first_release(tmp_path_factory.mktemp("release"))

    def serve(address, code, *arguments, fails=False):
        done = run("-c", OPEN + code, address.dumps(), *arguments)
        assert bool(done.returncode) == fails, done.stderr
        return done.stderr if fails else done.stdout

    return serve


def test_every_copy_opens_as_it_was_stored(old_server, server_address, saves):
    filled = json.loads(old_server(server_address, FILL))
    assert len(filled) == 10
    for slot, copy, files in filled:
        assert {name: raw.decode() for name, raw in read(saves.store, slot, copy).files.items()} == files
    assert {slot: gold(saves, slot) for slot in saves.slots()} == {"Players/Zoë": 4, "forced": 50, "old": 7}
    assert [gold(saves, kept) for kept in saves.kept("forced")] == [4]
    with saves.lease("Players/Zoë"):
        for _ in range(3):
            earn(saves, "Players/Zoë")
    assert gold_in_every_copy(saves, "Players/Zoë") == [7, 6, 5]
    assert [gold(saves, kept) for kept in saves.kept("Players/Zoë")] == [3, 2]  # Their ancestry is unknown.


@pytest.mark.slow
def test_new_servers_start_together_while_an_old_one_writes(old_server, server_address, opened, tmp_path):
    def start_and_earn(_):
        saves = game(opened(server_address))
        for _ in range(5):
            earn(saves, "rook")

    with ThreadPoolExecutor(1) as thread:
        old = thread.submit(old_server, server_address, EARN_UNTIL_TOLD, tmp_path / "running")
        try:
            while not (tmp_path / "running").exists():
                with pytest.raises(TimeoutError):
                    old.result(0.02)
            assert at_once(start_and_earn, range(3)) == [None] * 3
        finally:
            (tmp_path / "running.stop").touch()
    total = int(old.result()) + 15
    old_server(server_address, "earn(saves, 'rook')")
    assert gold_in_every_copy(game(opened(server_address)), "rook") == [total + 1, total, total - 1]


@pytest.mark.slow
def test_writes_that_keep_losing_to_an_old_server_do_not_pile_up_kept_saves(old_server, postgres_server, opened):
    address = postgres_server.new_address()
    code = "[earn(saves, str(slot)) for slot in range(15) for _ in range(2)]"
    old_server(address, code)
    store, rival = opened(address), opened(address)
    saves, commit, theirs = game(store), store.commit, [read(rival, str(slot)).files for slot in range(15)]

    def after_the_rival(slot, files, *, expected, **options):
        if theirs:
            rival.commit(slot, theirs.pop(), expected=expected, backups=2)
        else:
            assert len(saves.kept(slot)) <= 12
        return commit(slot, files, expected=expected, **options)

    store.commit = after_the_rival
    assert earn(saves, "0") == 15


@pytest.mark.slow
def test_an_old_server_is_kept_out_of_a_slot_while_it_is_leased(old_server, server_address, saves):
    old_server(server_address, "earn(saves, 'rook')")
    with saves.lease("rook"):
        for code in ("earn(saves, 'rook')", "saves.delete('rook')"):
            refusal = "is leased to" if server_address.kind == "postgres" else "format 2"
            assert refusal in old_server(server_address, code, fails=True)
    old_server(server_address, "earn(saves, 'rook')")
    assert gold_in_every_copy(saves, "rook") == [2, 1]


class TestOnPostgres:
    @pytest.fixture
    def address(self, postgres_server, old_server):
        address = postgres_server.new_address()
        old_server(address, "earn(saves, 'rook')")
        return address

    @pytest.fixture
    def sql(self, postgres_server, address):
        with postgres_server.connect(address) as connection:
            yield connection.execute

    def test_a_role_that_does_not_own_the_tables_reads_them_and_is_told_what_to_do(self, address, sql, opened):
        (schema,) = sql("SELECT current_schema()").fetchone()
        sql(f"CREATE ROLE {schema} LOGIN PASSWORD '{servers.PASSWORD}'")
        sql(f"GRANT USAGE ON SCHEMA {schema} TO {schema}")
        sql(f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {schema} TO {schema}")
        humble = game(opened(replace(address, location=address.location.replace("tester:", f"{schema}:"))))
        assert gold(humble, "rook") == 1
        with pytest.raises(StoreFailed, match="as their owner"):
            earn(humble, "rook")
        opened(address).slots()
        with humble.lease("rook"):
            earn(humble, "rook")
        humble.load("rook")
        humble.save("rook")
        assert gold_in_every_copy(humble, "rook") == [2, 2, 1]

    @pytest.mark.slow
    def test_a_long_transaction_delays_the_migration_but_not_the_old_servers(self, old_server, address, sql, opened):
        sql("BEGIN")
        sql("TABLE longsave_slots")  # As a backup does.
        with ThreadPoolExecutor(1) as thread:
            waiting = thread.submit(opened(address, timeout=120).next_order, 1)
            try:
                old_server(address, "earn(saves, 'rook')")
                assert not waiting.done()
            finally:
                sql("COMMIT")
        assert (waiting.result(), gold_in_every_copy(game(opened(address)), "rook")) == (1, [2, 1])
