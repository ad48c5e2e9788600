"""What only PostgresStore has: tables, pools and libpq's URLs."""

import os
import time
import traceback

import pytest
from support import servers
from support.proxy import Proxy
from support.stored import at_once, copies, files, read, save

from longsave.errors import CorruptData, InvalidRequest, StoreFailed, TooLarge, VersionTooNew


@pytest.fixture
def address(postgres_server):
    return postgres_server.new_address()


@pytest.fixture
def store(address, opened):
    return opened(address)


@pytest.fixture
def sql(postgres_server, address):
    with postgres_server.connect(address) as connection:
        yield connection.execute


@pytest.fixture
def postgres(postgres_server):
    from longsave.stores import postgres

    return postgres


def test_the_rows_are_as_documented(store, sql):
    first = store.commit("Hero", {"metadata.json": b"{}", "p": b"abc"}, expected=None, backups=2)
    second = store.commit("Hero", files(2), expected=first, backups=2)
    third = store.commit("Hero", files(3), expected=second, backups=2, keep_as="0001-forced")
    assert sql("TABLE longsave_version").fetchall() == [(1, 1)]
    assert sql("TABLE longsave_slots").fetchall() == [
        ("Hero", "hero", third, [first], {"0001-forced": second}, [third, first], None, None, None)
    ]
    metadata, payload = b"\0\0\0\x0d\0\0\0\0\0\0\0\2metadata.json{}", b"\0\0\0\1\0\0\0\0\0\0\0\3pabc"
    row = sql("SELECT * FROM longsave_copies WHERE id = %s", [first]).fetchone()
    assert row == ("Hero", first, 2, 3, metadata, payload)


def test_no_row_outlives_its_copy(store, sql):
    save(store, "a", 1, 2, 3, 4, 5)
    save(store, "a", 6, backups=0)
    save(store, "a", 7, keep_as="0001-forced")
    assert sql("SELECT count(*) FROM longsave_copies").fetchone() == (4,)
    for copy in copies(store, "a"):
        store.remove("a", copy)
    assert sql("SELECT slot FROM longsave_slots UNION SELECT slot FROM longsave_copies").fetchall() == []


def test_newer_tables_are_refused_and_left_alone(store, sql, address, opened):
    token = save(store, "a", 1)
    sql("UPDATE longsave_version SET version = 2")
    with pytest.raises(VersionTooNew, match=r"version 2.*version 1"):
        opened(address).commit("a", files(2), expected=token, backups=2)
    assert copies(store, "a") == {None: "1"}


def test_a_role_that_cannot_create_tables_uses_those_that_are_there(store, sql, address, postgres):
    (schema,) = sql("SELECT current_schema()").fetchone()
    sql(f"CREATE ROLE {schema} LOGIN PASSWORD '{servers.PASSWORD}'")
    sql(f"GRANT USAGE ON SCHEMA {schema} TO {schema}")
    with postgres.PostgresStore(address.location.replace("tester:", f"{schema}:"), timeout=600) as humble:
        with pytest.raises(StoreFailed, match="permission denied"):
            humble.slots()
        store.slots()
        sql(f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {schema} TO {schema}")
        save(humble, "a", 1, 2)
    assert copies(store, "a") == {None: "2", 1: "1"}


def test_a_damaged_row_is_a_problem_that_can_be_kept(store, sql):
    save(store, "a", 1, 2)
    sql("UPDATE longsave_copies SET payload = substr(payload, 1, 15) WHERE id = %s", [read(store, "a").token])
    assert isinstance(read(store, "a").problem, CorruptData)
    assert read(store, "a", 1).problem is None
    save(store, "a", 3, keep_as="0001-damaged")
    assert isinstance(read(store, "a", "0001-damaged").problem, CorruptData)


@pytest.mark.parametrize("backups", [0, 1, 30, 31, 32])
def test_backups_rotate_however_many_there_are_beside_the_commits_remembered(store, sql, backups):
    save(store, "a", *range(40), backups=backups)
    assert copies(store, "a") == {number or None: str(39 - number) for number in range(backups + 1)}
    assert sql("SELECT count(*) FROM longsave_copies").fetchone() == (backups + 1,)


def test_a_backup_whose_row_is_gone_does_not_cost_the_next_save(store, sql):
    save(store, "a", 1, 2, 3)
    sql("DELETE FROM longsave_copies WHERE id = %s", [read(store, "a", 2).token])
    save(store, "a", 4)
    assert copies(store, "a") == {None: "4", 1: "3", 2: "2"}


@pytest.mark.parametrize("backups", [2, 3])
def test_a_commit_that_fails_at_its_last_step_rotates_nothing(store, sql, backups):
    save(store, "a", 1, 2, 3)
    sql("CREATE FUNCTION no() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'not today'; END $$")
    sql(
        "CREATE CONSTRAINT TRIGGER no AFTER INSERT OR UPDATE ON longsave_copies INITIALLY DEFERRED "
        "FOR EACH ROW EXECUTE FUNCTION no()"
    )
    with pytest.raises(StoreFailed, match="not today"):
        save(store, "a", 4, backups=backups)
    assert copies(store, "a") == {None: "3", 1: "2", 2: "1"}


def test_a_commit_is_flushed_even_where_the_default_is_not_to(store, sql, address, postgres):
    store.slots()
    sql("ALTER TABLE longsave_copies ADD flush text DEFAULT current_setting('synchronous_commit')")
    with postgres.PostgresStore(address.location + "%20-csynchronous_commit%3Doff") as hasty:
        save(hasty, "a", 1)
    assert sql("SELECT flush FROM longsave_copies").fetchall() == [("on",)]


@pytest.mark.parametrize("backups", [0, 2])
def test_a_row_that_stays_locked_fails_the_commit(store, sql, address, opened, backups):
    token = save(store, "a", 1)
    sql("BEGIN")
    sql("SELECT FROM longsave_slots FOR UPDATE")
    with pytest.raises(StoreFailed):
        opened(address, timeout=0.5).commit("a", files(2), expected=token, backups=backups)
    # On a busy machine, the client may give up on a statement before the server does.
    running = "SELECT FROM pg_stat_activity WHERE application_name = 'longsave' AND state = 'active'"
    while sql("SELECT pg_stat_clear_snapshot()") and sql(running).rowcount:
        time.sleep(0.01)
    sql("COMMIT")
    assert copies(store, "a") == {None: "1"}


def test_listing_goes_on_past_a_page(store, sql):
    store.slots()
    sql("INSERT INTO longsave_slots SELECT n, n, 'x', '{}', '{}', '{}' FROM generate_series(1, 10000) n")
    assert sorted(map(int, store.slots())) == list(range(1, 10_001))


def test_a_save_too_large_for_a_row_is_refused(store, postgres, monkeypatch):
    monkeypatch.setattr(postgres, "_MAX_SAVE_BYTES", 1000)
    with pytest.raises(TooLarge, match="PostgreSQL"):
        save(store, "a", "x" * 1000)


def test_threads_share_no_more_connections_than_allowed(postgres_server, address, opened):
    with Proxy(postgres_server.port) as proxy:
        store = opened(address.through(proxy), max_connections=2)
        assert {type(token) for token in at_once(lambda slot: save(store, slot, 1, 2), "abcdefgh")} == {str}
        assert proxy.sent.count(b"application_name\0longsave") <= 2


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_leaves_its_parents_connection_alone(store, sql):
    save(store, "a", 1)
    sql("ALTER TABLE longsave_copies ADD backend integer DEFAULT pg_backend_pid()")
    if (child := os.fork()) == 0:
        try:
            save(store, "b", 2)
            store.close()
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    save(store, "c", 3)
    backends = dict(sql("SELECT slot, backend FROM longsave_copies").fetchall())
    assert backends["b"] != backends["c"]


def test_the_callers_pool_is_used_as_it_is_and_left_open(address, store, postgres):
    from psycopg.rows import dict_row
    from psycopg_pool import ConnectionPool

    url = address.location + "%20-cdefault_transaction_isolation%3Dserializable"
    with ConnectionPool(url, kwargs={"row_factory": dict_row}, min_size=3, open=True) as pool:
        with postgres.PostgresStore(pool) as borrowed:
            assert {type(token) for token in at_once(lambda slot: save(borrowed, slot, 1, 2), "abc")} == {str}
            assert servers.PASSWORD not in repr(borrowed)
        assert copies(store, "a") == {None: "2", 1: "1"}
        with pool.connection() as connection:
            assert not connection.autocommit
            assert connection.execute("SHOW lock_timeout").fetchone() == {"lock_timeout": "0"}
    with pytest.raises(StoreFailed, match="closed"):
        postgres.PostgresStore(pool, timeout=600).slots()


def test_the_callers_pool_cannot_hang_the_store(postgres_server, address, postgres):
    from psycopg_pool import ConnectionPool

    with (
        Proxy(postgres_server.port) as proxy,
        ConnectionPool(address.through(proxy).location, open=True) as pool,
    ):
        save(postgres.PostgresStore(pool), "a", 1)
        proxy.go_silent()
        with pytest.raises(StoreFailed):
            save(postgres.PostgresStore(pool, timeout=0.3), "a", 2)
        proxy.mend()
        proxy.cut()
        assert copies(postgres.PostgresStore(pool), "a") == {None: "1"}


def test_a_pool_that_cannot_serve_is_refused(address, postgres):
    from psycopg_pool import AsyncConnectionPool, ConnectionPool

    with pytest.raises(InvalidRequest, match="AsyncConnectionPool"):
        postgres.PostgresStore(AsyncConnectionPool(address.location, open=False))
    with (
        ConnectionPool(address.location + "&client_encoding=LATIN1", min_size=1, open=True) as pool,
        pytest.raises(InvalidRequest, match="UTF-8"),
    ):
        postgres.PostgresStore(pool).slots()


@pytest.mark.parametrize("password", ["hun@ter2", "hun/ter2", "hun%ter2", "hun/?ter2", "h?un@ter2", "hun\ud800ter2"])
def test_a_url_that_cannot_be_read_is_not_quoted(postgres, password):
    url = f"postgresql://me:{password}@127.0.0.1/game"
    with pytest.raises(InvalidRequest, match="percent-encoded") as caught:
        postgres.PostgresStore(url)
    assert caught.value.__context__ is None
    assert "ter2" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "url",
    [
        "postgres://me:hun%40ter2@127.0.0.1:1/game",
        "postgresql://127.0.0.1:1/game?user=me&password=hunter2",
        "host=127.0.0.1 port=1 user=me dbname=game password='hun ter2'",
    ],
)
def test_the_repr_has_no_password(postgres, url):
    assert repr(postgres.PostgresStore(url)) == "PostgresStore('postgresql://me@127.0.0.1:1/game')"
