"""Both server stores when the line is cut or an answer never comes."""

import logging
import time
import traceback
from functools import partial

import pytest
from support import servers
from support.stored import at_once, copies, failing, files, persistently, read, save

from longsave.errors import Conflict, InvalidRequest, StoreFailed
from longsave.stores.server.commit_ids import RECENT_COMMITS

pytestmark = pytest.mark.slow_unless(server=["postgres"])

SHORT = 0.5
BOUND = 15  # Far above what SHORT allows, and far below a hang.
KEPT = "0001-damaged"


@pytest.fixture
def far(server_address, proxy, opened):
    """The same slots as `server_store`, behind the proxy."""
    store = opened(server_address.through(proxy))
    store.slots()
    return store


@pytest.fixture
def impatient(server_address, proxy, opened, server_store):
    server_store.slots()
    return opened(server_address.through(proxy), timeout=SHORT)


@pytest.fixture
def commit_marker(server_address):
    return rb"\.longsave_write" if server_address.kind == "postgres" else rb"PUT /\S*/slots/"


@pytest.fixture
def remove_marker(server_address):
    return rb"\.longsave_delete" if server_address.kind == "postgres" else rb"PUT /\S*/slots/"


def everything_in(error):
    assert error.__cause__ is None and error.__context__ is None
    return repr(error) + "".join(traceback.format_exception(error))


@pytest.mark.parametrize("lost", ["lose_answer", "lose_request"])
@pytest.mark.parametrize(
    ("before", "backups", "after"),
    [((), 5, {None: "3"}), ((1, 2), 5, {None: "3", 1: "2", 2: "1"}), ((0, 1, 2), 2, {None: "3", 1: "2", 2: "1"})],
)
def test_a_commit_that_is_cut_off_is_applied_once(
    far, server_store, proxy, commit_marker, lost, before, backups, after
):
    token = save(far, "a", *before)
    getattr(proxy, lost)(commit_marker)
    token = far.commit("a", files(3), expected=token, backups=backups)
    assert proxy.sprung == 1
    assert read(server_store, "a").token == token
    assert copies(server_store, "a") == after


@pytest.mark.parametrize("before", [(), (1,)])
def test_a_lost_answer_is_no_conflict_when_others_built_on_it(far, server_store, proxy, commit_marker, before):
    token = save(far, "a", *before)
    proxy.lose_answer(commit_marker, then=lambda: save(server_store, "a", 3, 4, 5, 6))
    token = far.commit("a", files(2), expected=token, backups=2)
    assert copies(server_store, "a") == {None: "6", 1: "5", 2: "4"}
    with pytest.raises(Conflict):
        far.commit("a", files(7), expected=token, backups=2)


@pytest.mark.parametrize("before", [(), (1,)])
def test_a_lost_request_conflicts_when_another_got_in_first(far, server_store, proxy, commit_marker, before):
    token = save(far, "a", *before)
    proxy.lose_request(commit_marker, then=lambda: save(server_store, "a", 3, backups=0))
    with pytest.raises(Conflict):
        far.commit("a", files(2), expected=token, backups=2)
    assert copies(server_store, "a") == {None: "3"}


def save_as_new_writers(address, count):
    for value in range(count):
        with address.open() as store:
            save(store, "a", value)


@pytest.mark.slow_unless(earlier_writers=[1])
@pytest.mark.parametrize("earlier_writers", [0, 1, RECENT_COMMITS + 1])
@pytest.mark.parametrize("loss", ["lose_answer", "lose_request"])
def test_the_outcome_is_known_however_often_a_few_others_write(
    far, server_store, server_address, opened, proxy, commit_marker, loss, earlier_writers
):
    def take_turns():
        for value, store in enumerate([server_store, opened(server_address)] * RECENT_COMMITS):
            save(store, "a", value)

    save_as_new_writers(server_address, earlier_writers)
    token = save(server_store, "a", 0, 1) if earlier_writers else None
    getattr(proxy, loss)(commit_marker, then=take_turns)
    if loss == "lose_answer":
        assert far.commit("a", files(2), expected=token, backups=2) != token
    else:
        with pytest.raises(Conflict):
            far.commit("a", files(2), expected=token, backups=2)
    assert proxy.sprung == 1
    assert copies(server_store, "a") == {None: "63", 1: "62", 2: "61"}


def test_refused_commits_do_not_make_a_store_count_as_many_writers(far, server_store, proxy, commit_marker):
    def write_between_refusals():
        for value in range(RECENT_COMMITS + 1):
            save(server_store, "a", value)
            with pytest.raises(InvalidRequest, match="collides"):
                server_store.commit("A", files(0), expected=None, backups=2)

    token = save(server_store, "a", 1)
    proxy.lose_answer(commit_marker, then=write_between_refusals)
    assert far.commit("a", files(2), expected=token, backups=2) != token


def test_a_commit_in_doubt_is_still_known_after_its_own_store_writes_on(impatient, server_store, proxy, commit_marker):
    token, saved = save(server_store, "a", 1), files(2)
    persistently(lambda: read(impatient, "a"))
    commit = partial(impatient.commit, "a", saved, expected=token, backups=2)
    proxy.outage_at(commit_marker, "lose_answer", lambda: failing(commit))
    applied = read(server_store, "a").token
    persistently(lambda: save(impatient, "a", 3, 4, 5))
    assert persistently(commit) == applied
    assert copies(server_store, "a") == {None: "5", 1: "4", 2: "3"}


@pytest.mark.slow_unless(clock_change=[0])
@pytest.mark.parametrize("clock_change", [0, -3600])
def test_an_outcome_that_cannot_be_known_is_not_called_a_conflict(
    far, server_store, server_address, proxy, commit_marker, monkeypatch, clock_change
):
    token, now = save(far, "a", 1), time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: now() + clock_change * 10**9)
    proxy.lose_answer(commit_marker, then=lambda: save_as_new_writers(server_address, RECENT_COMMITS))
    saved = files(2)
    for _ in range(3):  # However often it is repeated.
        with pytest.raises(StoreFailed, match="whether it was applied"):
            far.commit("a", saved, expected=token, backups=2)
    with pytest.raises(Conflict):  # With no answer lost, a token as old as this is simply stale.
        server_store.commit("a", files(2), expected=token, backups=2)


def test_repeating_a_commit_that_failed_but_was_applied_succeeds(impatient, server_store, proxy, commit_marker):
    token, saved = save(server_store, "a", 1), files(2)
    persistently(lambda: read(impatient, "a"))
    commit = partial(impatient.commit, "a", saved, expected=token, backups=2)
    proxy.outage_at(commit_marker, "lose_answer", lambda: failing(commit))
    token = persistently(commit)
    assert read(server_store, "a").token == token
    assert copies(server_store, "a") == {None: "2", 1: "1"}


@pytest.mark.parametrize(("copy", "left"), [(None, {None: "4", 1: "2", 2: "1"}), (1, {None: "4", 1: "3", 2: "1"})])
def test_a_delete_sent_twice_spares_what_came_since(far, server_store, proxy, remove_marker, copy, left):
    save(far, "a", 1, 2, 3)
    proxy.lose_answer(remove_marker, then=lambda: save(server_store, "a", 4))
    assert far.remove("a", copy) is True
    assert copies(server_store, "a") == left


@pytest.mark.parametrize("lost", ["lose_answer", "lose_request"])
def test_a_keep_and_a_guarded_delete_that_are_cut_off_happen_once(far, server_address, proxy, remove_marker, lost):
    token = save(far, "a", 1, 2)
    getattr(proxy, lost)(rb"\.longsave_keep" if server_address.kind == "postgres" else rb"PUT /\S*/slots/")
    far.keep("a", KEPT, files(3))
    getattr(proxy, lost)(remove_marker)
    far.remove_if("a", token)
    assert (proxy.sprung, copies(far, "a")) == (2, {1: "1", KEPT: "3"})


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["refuse", "go_silent"])
def test_a_dead_line_fails_in_time_and_the_store_recovers(impatient, proxy, fault):
    token = persistently(lambda: save(impatient, "a", 1, backups=0))
    getattr(proxy, fault)()
    started = time.monotonic()
    calls = [
        lambda: impatient.commit("a", files(2), expected=token, backups=2),
        lambda: read(impatient, "a"),
        lambda: impatient.history("a"),
        lambda: impatient.remove("a"),
        impatient.slots,
    ]
    errors = at_once(lambda call: call(), calls)
    assert time.monotonic() - started < BOUND
    assert [type(error) for error in errors] == [StoreFailed] * len(calls)
    proxy.mend()
    persistently(lambda: impatient.commit("a", files(3), expected=token, backups=2))
    assert persistently(lambda: copies(impatient, "a")) == {None: "3", 1: "1"}


def test_connections_that_were_closed_while_idle_are_not_noticed(far, proxy):
    at_once(lambda slot: save(far, slot, 1), "abcd")
    proxy.cut()
    save(far, "a", 2)
    assert copies(far, "a") == {None: "2", 1: "1"}


def test_servers_can_start_at_once(server_address, opened):
    stores = [opened(server_address) for _ in range(6)]
    outcomes = at_once(lambda number: save(stores[number], f"s{number}", number), range(6))
    assert {type(outcome) for outcome in outcomes} == {str}
    assert sorted(stores[0].slots()) == [f"s{number}" for number in range(6)]


def test_stores_on_one_server_are_separate(server, server_store, opened):
    save(server_store, "a", 1)
    other = opened(server.new_address())
    assert (other.slots(), read(other, "a")) == ([], None)


def test_a_metadata_read_leaves_the_payload_on_the_server(far, proxy):
    token = None
    for keep_as in (None, KEPT, None):
        saved = files(1) | {"world.bin": bytes(500_000)}
        token = far.commit("a", saved, expected=token, backups=2, keep_as=keep_as)
    proxy.reset_counts()
    for copy in (None, 1, KEPT):
        assert list(read(far, "a", copy, metadata_only=True).files) == ["metadata.json"]
    assert proxy.received < 30_000
    assert read(far, "a", max_bytes=1000).problem is not None
    assert proxy.received < 200_000


def test_a_commit_is_one_request(far, server_store, server_address, proxy):
    save(server_store, "old", 1, 2, 3)
    save(far, "first", 1)  # A store's first write also checks the server.
    token = read(far, "old").token
    proxy.reset_counts()
    far.commit("old", files(4), expected=token, backups=2)
    far.commit("new", files(1), expected=None, backups=2)
    sync = b"S\0\0\0\4"  # Ends each exchange with PostgreSQL.
    assert proxy.sent.count(sync if server_address.kind == "postgres" else b" HTTP/1.1\r\n") == 2


def test_a_closed_store_says_so(server_address):
    with server_address.open() as store:
        save(store, "a", 1)
    store.close()
    with pytest.raises(InvalidRequest, match="closed"):
        read(store, "a")


@pytest.mark.parametrize("timeout", [0, -1, float("inf"), float("nan")])
def test_a_timeout_must_bound_something(server_address, timeout):
    with pytest.raises(InvalidRequest, match="timeout"):
        server_address.open(timeout=timeout)


def test_an_outage_shows_no_secret(impatient, proxy, caplog):
    caplog.set_level(logging.DEBUG)
    proxy.refuse()
    with pytest.raises(StoreFailed) as caught:
        save(impatient, "a", 1)
    shown = everything_in(caught.value) + repr(impatient) + caplog.text
    assert "slot 'a'" in shown
    assert servers.PASSWORD not in shown and servers.SECRET_KEY not in shown


def test_wrong_credentials_are_named_but_not_shown(server, server_address, opened):
    if not getattr(server, "checks_credentials", True):
        servers.skip_or_fail("moto takes any credentials: install SeaweedFS")
    wrong = server_address.dumps().replace("-for-tests", "-mistyped")
    store = opened(servers.Address.loads(wrong), timeout=600)  # A refusal must not be waited out.
    with pytest.raises(StoreFailed, match=r"password authentication failed|403") as caught:
        read(store, "a")
    assert "mistyped" not in everything_in(caught.value) + repr(store)
