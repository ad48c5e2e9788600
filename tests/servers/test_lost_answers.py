"""A write that may or may not have reached the server, and each way in which a game can go on from there."""

import asyncio

import pytest
from support.players import earn, game, gold, gold_in_every_copy, read_or_new
from support.stored import failing, persistently

from longsave import Conflict, StoreFailed
from longsave.stores.server.commit_ids import RECENT_COMMITS

LOSSES = ["lose_answer", "lose_request"]


@pytest.fixture
def failed_write(impatient, proxy, commit_marker):
    """Add 100 gold for an order, in a write that fails. Gives the snapshot, with the network working again."""

    def write(loss):
        snapshot = persistently(lambda: read_or_new(impatient, "rook"))
        snapshot["player"].gold += 100
        snapshot["player"].orders.append("order-1")
        proxy.outage_at(commit_marker, loss, lambda: failing(lambda: impatient.write("rook", snapshot)))
        return snapshot

    return write


@pytest.mark.parametrize("loss", LOSSES)
def test_a_short_break_is_not_noticed_and_applies_the_write_once(far, saves, proxy, commit_marker, loss):
    earn(saves, "rook")
    getattr(proxy, loss)(commit_marker)
    assert earn(far, "rook") == 0
    assert proxy.sprung == 1
    assert gold_in_every_copy(saves, "rook") == [2, 1]


def test_a_lost_answer_is_no_conflict_when_another_server_built_on_the_write(far, saves, proxy, commit_marker):
    proxy.lose_answer(commit_marker, then=lambda: earn(saves, "rook"))
    assert earn(far, "rook") == 0
    assert gold_in_every_copy(saves, "rook") == [2, 1]


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("is_new", [True, False])
def test_the_same_snapshot_written_again_is_applied_once(impatient, saves, failed_write, loss, is_new):
    if not is_new:
        earn(saves, "rook")
    snapshot = failed_write(loss)
    info = persistently(lambda: impatient.write("rook", snapshot))
    assert gold_in_every_copy(saves, "rook") == ([100] if is_new else [101, 1])
    assert info == snapshot.info == saves.info("rook")
    snapshot["player"].gold = 7
    persistently(lambda: impatient.write("rook", snapshot))
    assert gold(saves, "rook") == 7


@pytest.mark.parametrize("asynchronous", [False, True])
def test_writing_it_again_succeeds_after_others_built_on_it(impatient, saves, failed_write, asynchronous):
    earn(saves, "rook")
    snapshot = failed_write("lose_answer")
    earn(saves, "rook")
    if asynchronous:
        persistently(lambda: asyncio.run(impatient.awrite("rook", snapshot)))
    else:
        persistently(lambda: impatient.write("rook", snapshot))
    assert gold_in_every_copy(saves, "rook") == [102, 101, 1]
    snapshot["player"].gold += 1
    with pytest.raises(Conflict):
        persistently(lambda: impatient.write("rook", snapshot))


def test_writing_it_again_conflicts_only_if_it_was_never_applied(impatient, saves, failed_write):
    earn(saves, "rook")
    snapshot = failed_write("lose_request")
    earn(saves, "rook")
    with pytest.raises(Conflict):
        persistently(lambda: impatient.write("rook", snapshot))
    assert gold_in_every_copy(saves, "rook") == [2, 1]


@pytest.mark.parametrize("loss", LOSSES)
def test_a_snapshot_that_has_changed_since_is_written_if_nobody_else_wrote(impatient, saves, failed_write, loss):
    earn(saves, "rook")
    snapshot = failed_write(loss)
    snapshot["player"].gold += 10
    persistently(lambda: impatient.write("rook", snapshot))
    assert gold(saves, "rook") == 111


@pytest.mark.slow
def test_an_outcome_that_cannot_be_known_is_never_called_a_conflict(impatient, saves, server_address, failed_write):
    earn(saves, "rook")
    snapshot = failed_write("lose_answer")
    for _ in range(RECENT_COMMITS):
        with server_address.open() as store:
            earn(game(store), "rook")
    messages = []
    while sum("whether it was applied" in message for message in messages) < 3:
        assert len(messages) < 50, messages
        with pytest.raises(StoreFailed) as caught:
            impatient.write("rook", snapshot)
        messages.append(str(caught.value))
    assert gold(saves, "rook") == 101 + RECENT_COMMITS


@pytest.mark.parametrize("loss", LOSSES)
def test_reading_again_is_safe_for_a_change_that_records_its_own_id(saves, failed_write, loss):
    earn(saves, "rook")
    failed_write(loss)
    again = saves.read("rook")
    assert ("order-1" in again["player"].orders) == (loss == "lose_answer")
    if "order-1" not in again["player"].orders:
        again["player"].gold += 100
        saves.write("rook", again)
    assert gold_in_every_copy(saves, "rook") == [101, 1]
