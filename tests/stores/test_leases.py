"""Leases, on the stores that have them and on those that refuse them."""

import time

import pytest
from support.stored import at_once, copies, files, read, save

from longsave import Conflict, InvalidRequest, LeaseConflict, MemoryStore, StoreFailed
from longsave.stores import Commit

LONG, INSTANT = 600, 0.001
KEPT = "0001-forced"


@pytest.fixture(params=["memory", "sqlite", "postgres", "s3"])
def store(request, new_address, opened):
    return MemoryStore() if request.param == "memory" else opened(new_address(request.param))


def write(store, slot, value, lease):
    stored = read(store, slot)
    return store.commit_all([Commit(slot, files(value), stored and stored.token, 2, lease=lease)])[0]


def take(store, lease, slot="a", seconds=LONG, **options):
    store.acquire_lease(slot, lease, holder=f"server '{lease}' é", seconds=seconds, **options)
    if seconds == INSTANT:
        time.sleep(0.02)


def assert_is_shut_out(store, lease, match):
    token, before = read(store, "a").token, copies(store, "a")
    for expected in (token, "stale"):  # The lease is named even where the token is wrong too.
        with pytest.raises(LeaseConflict, match=match):
            store.commit_all([Commit("a", files(9), expected, 2, lease=lease)])
        with pytest.raises(LeaseConflict, match=match):
            store.remove_if("a", expected, lease=lease)
    assert copies(store, "a") == before


@pytest.mark.parametrize("kind", ["folder", "zip"])
def test_a_store_without_leases_names_those_that_have_them(new_address, opened, kind):
    store = opened(new_address(kind))
    token = save(store, "a", 1)
    for call in (
        lambda: take(store, "one"),
        lambda: store.renew_lease("a", "one", seconds=1),
        lambda: store.release_lease("a", "one"),
        lambda: write(store, "a", 2, "one"),
        lambda: store.remove_if("a", token, lease="one"),
    ):
        with pytest.raises(InvalidRequest, match="PostgresStore, S3Store, SqliteStore or MemoryStore"):
            call()
    assert copies(store, "a") == {None: "1"}


@pytest.mark.parametrize("earlier", [(1,), (1, 2, 3)])
def test_only_the_holder_writes_until_it_lets_go(store, earlier):
    token = save(store, "a", *earlier)
    take(store, "one")
    assert read(store, "a").token == token
    for lease in (None, "other"):
        assert_is_shut_out(store, lease, r"""leased to "server 'one' é" for another (59\d|600)\.\d seconds""")
    for call in (lambda: save(store, "a", 9), lambda: store.remove("a"), lambda: take(store, "two")):
        with pytest.raises(LeaseConflict, match="server 'one'"):
            call()
    write(store, "a", 4, "one")
    save(store, "b", 1)
    store.release_lease("a", "other")
    assert_is_shut_out(store, None, "server 'one'")
    store.release_lease("a", "one")
    assert_is_shut_out(store, "one", "has ended")
    assert store.renew_lease("a", "one", seconds=LONG) is False
    save(store, "a", 5)
    assert copies(store, "a") == {None: "5", 1: "4", 2: str(earlier[-1])}


def test_the_holders_stale_token_is_a_plain_conflict(store):
    save(store, "a", 1)
    take(store, "one")
    with pytest.raises(Conflict) as caught:
        store.commit_all([Commit("a", files(2), "stale", 2, lease="one")])
    assert type(caught.value) is Conflict


def test_a_lease_that_has_expired_is_gone_for_good(store):
    save(store, "a", 1, 2, 3)
    take(store, "one", seconds=INSTANT)
    assert store.renew_lease("a", "one", seconds=LONG) is False
    assert_is_shut_out(store, "one", "has ended")
    save(store, "a", 4)
    take(store, "two", seconds=INSTANT)
    take(store, "three")


def test_renewing_sets_the_time_left(store):
    save(store, "a", 1)
    take(store, "one")
    assert store.renew_lease("a", "other", seconds=1) is False
    assert store.renew_lease("a", "one", seconds=9000) is True
    assert_is_shut_out(store, None, r"server 'one'.* another (899\d|9000)\.")


def test_a_robbed_holder_cannot_write_even_once_the_thief_has_gone(store):
    save(store, "a", 1, 2, 3)
    take(store, "one")
    take(store, "one")  # As after a lost answer.
    take(store, "two", steal=True)
    assert store.renew_lease("a", "one", seconds=LONG) is False
    store.release_lease("a", "one")
    assert_is_shut_out(store, "one", "server 'two'")
    store.release_lease("a", "two")
    assert_is_shut_out(store, "one", "has ended")


@pytest.mark.parametrize("slot", ["a", "Players/Ann"])
def test_a_lease_needs_no_save_and_outlasts_a_delete(store, slot):
    take(store, "one", slot)
    for _ in range(2):
        assert (list(store.slots()), store.vacated(), store.history(slot), read(store, slot)) == ([], {}, [], None)
        assert store.remove(slot) is False
        with pytest.raises(LeaseConflict):
            save(store, slot, 1)
        store.remove_if(slot, write(store, slot, 1, "one"), lease="one")
    store.release_lease(slot, "one")
    save(store, slot, 2)


def test_history_can_be_tidied_under_a_lease(store):
    save(store, "a", 1, 2)
    take(store, "one")
    assert store.keep("a", KEPT, files(0)) and store.remove("a", 1) and store.remove("a", KEPT)
    assert_is_shut_out(store, None, "server 'one'")


def test_of_servers_that_ask_at_once_exactly_one_gets_it(store):
    outcomes = at_once(lambda lease: take(store, lease), "1234")
    assert sorted(type(outcome).__name__ for outcome in outcomes) == ["LeaseConflict"] * 3 + ["NoneType"]
    write(store, "a", 1, "1234"[outcomes.index(None)])


def test_a_lease_that_cannot_be_kept_is_refused(store):
    good = {"slot": "a", "lease": "one", "holder": "me", "seconds": 1}
    bad = [{"seconds": seconds} for seconds in (0, -1, float("inf"), float("nan"))]
    for change in [*bad, {"slot": "../a"}, {"lease": ""}, {"holder": "\0"}, {"holder": "x" * 501}]:
        with pytest.raises(InvalidRequest):
            store.acquire_lease(**good | change)


@pytest.mark.parametrize("error", [-800, 800])
def test_a_server_with_a_wrong_clock_goes_by_the_stores(server_store, server_address, opened, monkeypatch, error):
    save(server_store, "a", 1)
    take(server_store, "one")
    now = time.time
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: now() + error)
        wrong = opened(server_address)
        assert_is_shut_out(wrong, None, r"another (59\d|60[01])\.")
        take(wrong, "two", steal=True)
    assert_is_shut_out(server_store, None, r"another (59\d|60[01])\.")


def test_a_commit_whose_answer_was_lost_is_known_after_its_lease_is_stolen(server_store, server_address, proxy, opened):
    far = opened(server_address.through(proxy))
    take(far, "one")
    proxy.lose_answer(rb"\.longsave_write|PUT /\S*/slots/", then=lambda: take(server_store, "two", steal=True))
    assert write(far, "a", 1, "one") == read(server_store, "a").token
    assert proxy.sprung == 1
    assert_is_shut_out(far, "one", "server 'two'")


def test_a_lease_whose_answer_was_lost_is_held(server_store, server_address, proxy, opened):
    save(server_store, "a", 1)
    proxy.lose_answer(rb"\.longsave_acquire|PUT /\S*/slots/")
    take(opened(server_address.through(proxy)), "one")
    assert proxy.sprung == 1
    assert_is_shut_out(server_store, None, "server 'one'")


def test_a_write_that_could_arrive_after_anothers_lease_is_not_called_refused(
    server_store, server_address, proxy, opened
):
    far = opened(server_address.through(proxy))
    commits = [Commit("a", files(2), save(server_store, "a", 1), 2)]
    proxy.lose_request(rb"\.longsave_write|PUT /\S*/slots/", then=lambda: take(server_store, "one"))
    with pytest.raises(StoreFailed, match="may still arrive"):
        far.commit_all(commits)
    write(server_store, "a", 3, "one")
    with pytest.raises(LeaseConflict):
        far.commit_all(commits)


def test_on_s3_a_refusal_for_an_expired_lease_fails_any_put_that_is_on_its_way(s3_server, opened):
    address = s3_server.new_address()
    store, bucket = opened(address), s3_server.client(address)
    take(store, "one", seconds=INSTANT)
    condition = bucket.head("slots/a.save")["e_tag"]
    with pytest.raises(LeaseConflict):
        write(store, "a", 1, "one")
    assert bucket.head("slots/a.save")["e_tag"] != condition
