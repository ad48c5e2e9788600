"""Each limit refuses at once and says why, loses nothing, and is one player's alone."""

import contextlib
import gc
import os
import select
import socket

import pytest
from support.service import raw_save, request
from support.stored import at_once, copies, failing, read, save
from support.worlds import Game

from longsave import CorruptData, InvalidRequest, MemoryStore, SaveManager, TooLarge
from longsave.errors import Code
from longsave.service import PlayerLimits
from longsave.stores.chunks.protocol import Blob, Root

BIG = {"metadata.json": b"{}", "world.bin": bytes(100_000)}


@contextlib.contextmanager
def over_quota(words):
    with pytest.raises(TooLarge, match=words) as caught:
        yield
    assert caught.value.code is Code.QUOTA


def put(store, slot, saved=BIG, backups=0, keep_as=None):
    stored = read(store, slot)
    return store.commit(slot, saved, expected=stored and stored.token, backups=backups, keep_as=keep_as)


def announce(site, length):
    """A connection that has sent the head of a request and none of its body."""
    line = socket.create_connection(("127.0.0.1", site.port), timeout=30)
    line.sendall(b"POST /v1/commit HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer of-ann\r\n")
    line.sendall(b"Content-Length: %d\r\n\r\n" % length)
    return line


@pytest.mark.parametrize("size", [60_000, 20_000_000])
def test_an_upload_past_the_limit_is_refused(start, size):
    ann = start(upload_bytes=50_000).player("ann")
    save(ann, "a", 1)
    with pytest.raises(TooLarge, match="at most 50,000 bytes"):
        put(ann, "a", {"world.bin": bytes(size)})
    assert copies(ann, "a") == {None: "1"}


def test_an_upload_is_refused_before_it_arrives_or_as_it_passes_the_limit(start):
    site = start(upload_bytes=50_000)
    with announce(site, 1 << 40) as line:
        assert line.recv(12) == b"HTTP/1.1 413"
    unannounced = (bytes(10_000) for _ in range(6))
    assert request(site.url, "POST", "/v1/commit", unannounced, {"Authorization": "Bearer of-ann"})[0] == 413


def test_slots_are_limited_and_a_deleted_one_makes_room(start):
    site = start(slots=2)
    ann = site.player("ann")
    outcomes = at_once(lambda slot: save(ann, slot, 1, 2), "abcde")
    assert sorted(type(each).__name__ for each in outcomes) == ["TooLarge"] * 3 + ["str"] * 2
    with over_quota("at most 2 slots"):
        save(ann, "z", 1)
    save(site.player("bob"), "z", 1)
    save(ann, ann.slots()[0], 3)
    ann.remove(ann.slots()[0])
    save(ann, "z", 1)


def test_bytes_count_across_copies_of_the_service_and_every_kind_of_copy(start, backing):
    one, other = (start(backing, total_bytes=450_000).player("ann") for _ in range(2))
    for store in (one, other) * 5:  # What is rotated out is free again.
        put(store, "a", backups=1)
    put(one, "a", keep_as="0001-forced")
    other.keep("gone", "0001-forced", BIG)
    for write in (lambda: put(one, "b"), lambda: put(other, "a", backups=2), lambda: one.keep("a", "0002-x", BIG)):
        with over_quota("of 450,000 bytes"):
            write()
    put(other, "a", backups=1)
    put(start(backing, total_bytes=450_000).player("bob"), "b")
    one.remove("gone", "0001-forced")
    put(other, "b")


def test_uploads_at_once_do_not_pass_the_quota_together(start):
    ann = start(total_bytes=250_000).player("ann")
    at_once(lambda slot: put(ann, slot), "abcdef")
    assert len(ann.slots()) == 2


def test_empty_saves_are_not_free(start):
    ann = start(total_bytes=50_000).player("ann")
    with over_quota("bytes"):
        for _ in range(20):
            put(ann, "a", {}, backups=100)


def test_a_player_who_is_full_can_delete(start):
    saves = SaveManager(start(total_bytes=40_000).player("ann"))
    saves.track("gold", int).value = 1
    with over_quota("Delete some saves"):
        for number in range(20):
            saves.save(f"slot-{number}")
    for each in range(number):
        saves.delete(f"slot-{each}", history=True)
    assert saves.slots() == []


def test_chunks_count_once_while_a_save_or_a_pin_needs_them(start):
    site = start(total_bytes=500_000, upload_bytes=100_000)
    game = Game(site.player("ann"), backups=0)
    for x in range(6):
        game.world[x, 0].other = os.urandom(50_000)
    for slot in "abc" * 4:
        game.world[0, 0].other = os.urandom(20_000)
        game.saves.save(slot)
    ann = site.player("ann")
    put(ann, "d", {"x": bytes(90_000)})
    for slot in "abc":
        game.saves.delete(slot, history=True)
    put(ann, "e", {"x": bytes(90_000)})
    with over_quota("500,000"):  # The game in progress still has its pin.
        put(ann, "f", {"x": bytes(90_000)})
    game.saves.reset()
    gc.collect()
    game.saves.close()
    put(ann, "f", {"x": bytes(90_000)})


def test_a_player_past_a_lowered_limit_can_still_save_over_a_slot(start):
    put((roomy := start()).player("ann"), "a")
    put(start(roomy.store, total_bytes=1000).player("ann"), "a")


def test_chunks_that_no_save_claims_count_too(start):
    ann = start(total_bytes=250_000).player("ann")
    with over_quota("250,000"):
        for world in "abc":
            ann.chunks.add(world, [Blob.of(b"abc", None, bytes(100_000))])
    assert world == "c"


def test_a_kept_save_whose_root_is_missing_does_not_stop_reclaiming(site):
    ann, junk, root = site.player("ann"), Blob.of(b"abc", None, b"junk"), Blob.of(b"", {}, b"")
    assert site.post("ann", "keep", slot="a", label="0001-x", save=raw_save(roots=[("w", bytes(32))]))[0] == 200
    ann.chunks.add("w", [junk, root])
    put(ann, "b", {"metadata.chunks": f"{Root('w', root.id)}\n".encode()})
    assert ann.chunks.read("w", [(junk.path, junk.id), (b"", root.id)]) == [None, root]


def test_a_store_without_chunks_says_so(start, new_address, opened):
    ann = start(opened(new_address("folder"))).player("ann")
    game = Game(ann)
    game.world[0, 0].gold = 1
    with pytest.raises(InvalidRequest, match="cannot hold chunks"):
        game.saves.save("a")
    assert (ann.slots(), ann.chunks) == ([], None)


def test_a_save_cannot_name_chunks_that_are_not_there(site):
    with pytest.raises(CorruptData, match="not on the service"):
        put(site.player("ann"), "a", {"metadata.chunks": b"w:" + b"0" * 64})


def test_requests_are_paced_for_each_player(start):
    site = start(requests_per_minute=3)
    assert [site.post("ann", "slots")[0] for _ in range(4)] == [200, 200, 200, 429]
    _, headers, _ = request(site.url, "POST", "/v1/slots", b"\x80", {"Authorization": "Bearer of-ann"})
    assert 1 <= int(headers["Retry-After"]) <= 20
    failing(site.player("ann", timeout=0.2).slots, "3 requests a minute")
    assert site.player("bob").slots() == []


@pytest.mark.slow
def test_the_client_waits_out_a_short_refusal(start):
    ann = start(requests_per_minute=120).player("ann")
    assert [ann.slots() for _ in range(124)] == [[]] * 124


def test_stalled_uploads_hold_up_nobody_else(site):
    with contextlib.ExitStack() as lines:
        stalled = [lines.enter_context(announce(site, 1000)) for _ in range(17)]
        # Sixteen are admitted, in any order. The refusal of the other shows that they all have been.
        (refused,), _, _ = select.select(stalled, [], [], 30)
        assert refused.recv(12) == b"HTTP/1.1 429"
        assert site.post("ann", "slots")[0] == 429
        save(site.player("bob"), "a", 1)
    save(site.player("ann"), "a", 1)


@pytest.mark.parametrize("value", [0, -1, 1.5, None, "5"])
def test_a_limit_must_be_a_positive_whole_number(value):
    with pytest.raises(InvalidRequest):
        PlayerLimits(slots=value)


def test_more_blobs_than_one_request_takes_go_in_several(site):
    ann, blobs = site.player("ann"), [Blob.of(b"ab%d" % number, None, b"") for number in range(5000)]
    assert site.post("ann", "chunks/add", world="w", blobs=blobs)[0] == 400
    ann.chunks.add("w", blobs)
    assert ann.chunks.read("w", [(blob.path, blob.id) for blob in blobs * 2]) == blobs * 2


def test_a_sync_makes_room_with_a_delete_and_then_sends_what_was_refused(start):
    ann, saves = start(total_bytes=300_000).player("ann"), SaveManager(MemoryStore(), on_warning=lambda _: None)
    saves.track("text", str).value = "x" * 100_000
    for slot in "aab":
        saves.save(slot)
        result = saves.sync(ann)
    assert result.skipped["b"].code is Code.QUOTA
    saves.delete("a", history=True)
    assert (saves.sync(ann).skipped, ann.slots()) == ({}, ["b"])
