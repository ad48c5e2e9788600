"""`commit_all`, on the stores that have transactions and on those that refuse them."""

import contextlib
import random

import pytest
from support.proxy import Proxy
from support.stored import at_once, copies, failing, files, persistently, read, save, value_in

from longsave import Conflict, InvalidRequest, LeaseConflict, MemoryStore, StoreFailed
from longsave.stores import Commit
from longsave.stores.server.commit_ids import RECENT_COMMITS

KEPT = "0001-forced"
MARKER = rb"\.longsave_write_all"


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def store(request, new_address, opened):
    return MemoryStore() if request.param == "memory" else opened(new_address(request.param))


def change(store, slot, value, **options):
    stored = read(store, slot)
    return Commit(slot, files(value), stored and stored.token, 2, **options)


def test_one_commit_or_none_works_on_every_store(any_store):
    assert any_store.commit_all([]) == []
    save(any_store, "a", 1)
    assert any_store.commit_all([change(any_store, "a", 2, keep_as=KEPT)]) == [read(any_store, "a").token]
    assert copies(any_store, "a") == {None: "2", KEPT: "1"}


@pytest.mark.parametrize("kind", ["folder", "zip", "s3"])
def test_a_store_without_transactions_refuses_before_writing(new_address, opened, kind):
    store = opened(new_address(kind))
    with pytest.raises(InvalidRequest, match="PostgresStore, SqliteStore or MemoryStore"):
        store.commit_all([change(store, "a", 1), change(store, "b", 1)])
    assert list(store.slots()) == []


def test_each_slot_is_rotated_kept_or_made_as_in_a_commit_of_its_own(store):
    save(store, "z", 1, 2, 3)
    save(store, "m", 1)
    tokens = store.commit_all([change(store, "z", 4), change(store, "w/new", 1), change(store, "m", 2, keep_as=KEPT)])
    assert tokens == [read(store, slot).token for slot in ("z", "w/new", "m")]
    assert copies(store, "z") == {None: "4", 1: "3", 2: "2"}
    assert (copies(store, "w/new"), copies(store, "m")) == ({None: "1"}, {None: "2", KEPT: "1"})


@pytest.mark.parametrize("bad", ["a", "z"])
@pytest.mark.parametrize("fault", ["token", "label", "lease", "twin", "twice", "unsafe"])
def test_one_refusal_undoes_them_all(store, bad, fault):
    save(store, "m", 1, 2, 3)
    save(store, bad, 1, 2, keep_as=KEPT)
    commit, error = {
        "token": (Commit(bad, files(9), "stale", 2), Conflict),
        "label": (change(store, bad, 9, keep_as=KEPT), Conflict),
        "lease": (change(store, bad, 9, lease="ended"), LeaseConflict),
        "twin": (Commit(bad.upper(), files(9), None, 2), InvalidRequest),
        "twice": (change(store, "m", 9), InvalidRequest),
        "unsafe": (Commit("../a", files(9), None, 2), InvalidRequest),
    }[fault]
    with pytest.raises(error, match=repr(commit.slot)) as caught:
        store.commit_all([change(store, "m", 4), change(store, "new", 1), commit])
    assert type(caught.value) is error
    assert sorted(store.slots()) == sorted([bad, "m"])
    assert (copies(store, "m"), copies(store, bad)) == ({None: "3", 1: "2", 2: "1"}, {None: "2", KEPT: "1"})


@pytest.mark.parametrize("names", [("a", "A"), ("a/b", "a"), ("W/a", "w/b")])
def test_new_slots_may_not_collide_with_each_other(store, names):
    with pytest.raises(InvalidRequest, match="collides"):
        store.commit_all([Commit(name, files(1), None, 2) for name in names])
    assert list(store.slots()) == []


def test_trades_in_any_order_keep_the_total(store):
    slots = [f"{folder}/{name}" for folder in ("eu", "Us") for name in "aB"]

    def trade(seed):
        dice, done = random.Random(seed), 0
        while done < 15:
            held = {slot: read(store, slot) for slot in dice.sample(slots, 3)}
            commits = [
                Commit(slot, files((int(value_in(old)) if old else 0) + gain), old and old.token, 2)
                for (slot, old), gain in zip(held.items(), (-3, 1, 2), strict=True)
            ]
            try:
                done += bool(store.commit_all(commits))
            except Conflict:
                continue

    assert at_once(trade, range(4)) == [None] * 4
    assert sum(int(value_in(read(store, slot))) for slot in slots) == 0


class TestOnPostgres:
    @pytest.fixture
    def address(self, postgres_server):
        return postgres_server.new_address()

    @pytest.fixture
    def store(self, address, opened):
        return opened(address)

    @pytest.fixture
    def proxy(self, postgres_server):
        with Proxy(postgres_server.port) as proxy:
            yield proxy

    @pytest.fixture
    def trade(self, store):
        save(store, "a", 1)
        return [change(store, "a", 2), change(store, "b", 2)]

    def test_no_order_of_old_and_new_slots_deadlocks(self, store, postgres_server):
        def write(seed):
            dice = random.Random(seed)
            for turn in range(15):
                slots = ["a", "b", f"x{turn}/a", f"x{turn}-y/a", f"x{turn}/b/c", f"z{turn}"]
                with contextlib.suppress(Conflict):
                    store.commit_all([change(store, slot, turn) for slot in dice.sample(slots, 4)])

        log = postgres_server.folder / "server.log"
        before = log.read_bytes().count(b"deadlock detected")
        assert at_once(write, range(6)) == [None] * 6
        assert log.read_bytes().count(b"deadlock detected") == before

    @pytest.mark.parametrize("lost", ["lose_answer", "lose_request"])
    def test_a_transaction_that_is_cut_off_is_applied_once(self, store, address, proxy, opened, trade, lost):
        getattr(proxy, lost)(MARKER)
        assert opened(address.through(proxy)).commit_all(trade) == [read(store, slot).token for slot in "ab"]
        assert (proxy.sprung, copies(store, "a"), copies(store, "b")) == (1, {None: "2", 1: "1"}, {None: "2"})

    def test_it_is_not_applied_again_to_a_slot_that_was_erased_since(self, store, address, proxy, opened, trade):
        proxy.lose_answer(MARKER, then=lambda: store.remove("b"))
        opened(address.through(proxy)).commit_all(trade)
        assert store.slots() == ["a"]

    @pytest.mark.parametrize("lost", ["lose_answer", "lose_request"])
    def test_repeating_it_after_a_failure_finds_out(self, store, address, proxy, opened, trade, lost):
        impatient = opened(address.through(proxy), timeout=0.3)
        persistently(impatient.slots)
        proxy.outage_at(MARKER, lost, lambda: failing(lambda: impatient.commit_all(trade)))
        save(store, "a", 3, 4, 5)
        if lost == "lose_answer":
            assert persistently(lambda: impatient.commit_all(trade))[1] == read(store, "b").token
        else:
            with pytest.raises(Conflict):
                persistently(lambda: impatient.commit_all(trade))
        assert value_in(read(store, "a")) == "5"

    @pytest.mark.slow_unless(overrun=["a"])
    @pytest.mark.parametrize("overrun", ["a", "ab"])
    def test_any_one_slot_can_tell_and_otherwise_it_is_no_conflict(self, address, proxy, opened, trade, overrun):
        def many_writers():
            for value in range(RECENT_COMMITS):
                with address.open() as other:
                    other.commit_all([change(other, slot, value) for slot in overrun])

        proxy.lose_answer(MARKER, then=many_writers)
        far = opened(address.through(proxy))
        if overrun == "a":
            assert len(far.commit_all(trade)) == 2
        else:
            with pytest.raises(StoreFailed, match="whether it was applied"):
                far.commit_all(trade)
