"""Where real deployments differ from a plain server: poolers, failovers, encodings, forks and look-alikes of S3."""

import http.server
import os
import subprocess
import sys
import threading
import uuid
from contextlib import ExitStack

import pytest
from support import servers
from support.players import Player, environment, game, gold
from support.proxy import Proxy
from support.stored import at_once, copies, failing, read, save

from longsave import InvalidRequest, Snapshot, StoreFailed


@pytest.fixture
def started(postgres_server):
    with ExitStack() as stack:

        def start(kind, *settings):
            try:
                return stack.enter_context(kind(postgres_server, *settings))
            except servers.Unavailable as reason:
                servers.skip_or_fail(reason)

        yield start


@pytest.fixture
def postgres(opened):
    return lambda url, **options: opened(servers.Address("postgres", url), **options)


@pytest.fixture
def sql(postgres_server):
    with postgres_server.connect() as connection:
        yield connection.execute


def new_name():
    return f"test_{uuid.uuid4().hex}"


@pytest.mark.slow
def test_two_games_keep_apart_behind_pgbouncer(started, postgres):
    url = started(servers.PgBouncer).url
    games = [game(postgres(url, schema=f'{new_name()} "{name}"; é')) for name in ("chess", "go")]

    def pay(payer, payee):
        payer["player"].gold -= 1
        payee["player"].gold += 1

    def play(number):
        saves = games[number % 2]
        with saves.lease(f"own-{number}"):
            for _ in range(5 + number % 2):
                saves.update(["bank", f"own-{number}"], pay, create=lambda: Snapshot({"player": Player()}))

    assert at_once(play, range(6)) == [None] * 6
    assert [{slot: gold(saves, slot) for slot in saves.slots()} for saves in games] == [
        {"bank": -15, "own-0": 5, "own-2": 5, "own-4": 5},
        {"bank": -18, "own-1": 6, "own-3": 6, "own-5": 6},
    ]


@pytest.mark.parametrize(
    ("settings", "error"), [([], StoreFailed), (["ignore_startup_parameters = options"], InvalidRequest)]
)
def test_a_search_path_that_pgbouncer_refuses_or_drops_points_to_schema(started, postgres, sql, settings, error):
    sql(f"CREATE SCHEMA {(schema := new_name())}")
    store = postgres(f"{started(servers.PgBouncer, *settings).url}&options=-csearch_path%3D{schema}", timeout=5)
    with pytest.raises(error, match="schema="):
        save(store, "a", 1)
    assert sql("SELECT to_regclass('public.longsave_slots')").fetchone() == (None,)


def test_a_search_path_does_not_lead_into_another_games_tables(postgres_server, postgres, sql):
    ours, theirs = new_name(), new_name()
    save(postgres(f"{postgres_server.url}&schema={theirs}"), "a", 1)
    url = f"{postgres_server.url}&options=-csearch_path%3D{ours},{theirs}"
    for statement in ("SELECT", f"CREATE SCHEMA {ours}"):
        sql(statement)
        with pytest.raises(InvalidRequest, match=f"schema='{theirs}' if .* schema='{ours}'"):
            postgres(url).slots()
    assert (postgres(url, schema=ours).slots(), postgres(url, schema=theirs).slots()) == ([], ["a"])
    assert postgres(url).slots() == []


@pytest.mark.parametrize("schema", ["", "x" * 64, "pg_temp", "a\0", 5])
def test_a_schema_that_postgres_would_change_or_refuse_is_refused(postgres_server, postgres, schema):
    with pytest.raises(InvalidRequest, match="schema="):
        postgres(postgres_server.url, schema=schema)


@pytest.mark.slow
def test_after_a_failover_writes_find_the_new_primary(postgres_server, started, postgres, opened):
    address = postgres_server.new_address()
    save(opened(address), "a", 1)
    demoted = started(servers.Standby)
    with Proxy(postgres_server.port) as name:
        url, name.target = address.through(name).location, demoted.port
        store = postgres(url)
        assert at_once(lambda _: copies(store, "a"), range(4)) == [{None: "1"}] * 4
        failing(lambda: save(postgres(url, timeout=0.3), "a", 9), "read-only")
        name.target = postgres_server.port  # The connections that are open stay with the demoted server.
        save(store, "a", 2)
    save(postgres(address.location.replace("@", f"@{servers.HOST}:{demoted.port},")), "a", 3)
    assert copies(opened(address), "a") == {None: "3", 1: "2", 2: "1"}


@pytest.mark.parametrize(("encoding", "name"), [("LATIN1", "Zoë"), ("EUC_JP", "勇者"), ("SQL_ASCII", "Zoë")])
def test_a_database_that_is_not_utf8_lists_its_slots(postgres_server, postgres, sql, encoding, name):
    sql(f"CREATE DATABASE {(database := new_name())} ENCODING '{encoding}' TEMPLATE template0")
    store = postgres(postgres_server.url.replace("/postgres?", f"/{database}?"))
    for slot in ("a_b", "axb", f"p/{name}"):
        save(store, slot, "🐉")
    assert (store.slots(), store.slots("a_")) == (["a_b", "axb", f"p/{name}"], ["a_b"])
    assert (store.slots(f"p/{name}"), store.slots("🐉"), copies(store, "axb")) == ([f"p/{name}"], [], {None: "🐉"})
    if encoding != "SQL_ASCII":
        with pytest.raises(InvalidRequest, match="UTF-8"):
            save(store, "🐉", 1)


FORK = """
import os, signal, sys
from longsave import InvalidRequest
from support.players import app, earn, gold

def earn_in_a_child():
    if os.fork() == 0:
        signal.alarm(30)
        try:
            earn(saves, "rook")
        except InvalidRequest as error:
            print(error, flush=True)
        os._exit(0)
    assert os.wait()[1] == 0

saves = app()
earn_in_a_child()
earn(saves, "rook")
earn_in_a_child()
print(gold(saves, "rook"))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="This system cannot fork.")
def test_s3_works_in_a_forked_child_unless_the_parent_has_used_it(s3_server):
    command = [sys.executable, "-c", FORK]
    done = subprocess.run(command, env=environment(s3_server.new_address()), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    refusal, total = done.stdout.splitlines()
    assert "'spawn'" in refusal and total == "2"


@pytest.mark.parametrize("ignored", ["If-Match", "If-None-Match"])
def test_a_server_that_ignores_a_condition_gets_no_save(s3_server, opened, ignored):
    stored = set()

    class Careless(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

        def do_PUT(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            failed = {"If-Match", *["If-None-Match"] * (self.path in stored)} - {ignored}
            if any(header in self.headers for header in failed):
                return self.send_error(412)
            stored.add(self.path)
            self.send_response(200)
            self.send_header("ETag", '"1"')
            return self.end_headers()

    with http.server.HTTPServer((servers.HOST, 0), Careless) as careless:
        threading.Thread(target=careless.serve_forever, args=(0.01,), daemon=True).start()
        store = opened(s3_server.new_address(), endpoint=f"http://{servers.HOST}:{careless.server_port}")
        try:
            for _ in range(2):
                with pytest.raises(StoreFailed, match="ignores If-Match or If-None-Match"):
                    save(store, "a", 1)
        finally:
            careless.shutdown()
    assert [path.rpartition("/")[2] for path in stored] == ["server.probe"]


@pytest.mark.parametrize("error", [ConnectionError, RuntimeError, FileNotFoundError])
def test_a_credential_provider_that_fails_for_a_moment_is_asked_again(s3_server, opened, error):
    address, failures = s3_server.new_address(), [1, 2]
    save(opened(address), "a", 1)

    def credentials():
        if failures and failures.pop():
            raise error("the token service is busy")
        return {"access_key_id": servers.ACCESS_KEY, "secret_access_key": servers.SECRET_KEY, "expires_at": None}

    assert read(opened(address, credential_provider=credentials), "a") is not None
    assert not failures
