"""What only S3Store has: its objects, its claims on names, and commits of more than one request."""

import http.server
import json
import os
import struct
import threading
import traceback
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from support import servers
from support.proxy import Proxy
from support.stored import copies, failing, files, read, save, value_in

from longsave.errors import Conflict, CorruptData, InvalidRequest, StoreFailed, VersionTooNew
from longsave.stores.urls import open_store

KEPT, ALSO_KEPT = "0001-migrated", "0002-damaged"


@pytest.fixture
def server(s3_server):
    return s3_server


@pytest.fixture
def store(server_store):
    return server_store


@pytest.fixture
def bucket(server, server_address):
    return server.client(server_address)


@pytest.fixture
def far(server_address, proxy, opened):
    return opened(server_address.through(proxy))


def keys(bucket):
    return sorted(each["path"] for each in bucket.list().collect() if each["path"] != "server.probe")


def content(bucket, key):
    return bytes(bucket.get(key).bytes())


def before_request(monkeypatch, store, method, key, action):
    """Run `action` once, just before the store's next such request."""
    request, waiting = getattr(store._bucket, method), [action]

    def delayed(asked, *arguments):
        if asked == key and waiting:
            waiting.pop()()
        return request(asked, *arguments)

    monkeypatch.setattr(store._bucket, method, delayed)


def test_an_object_written_from_the_documentation_is_read_and_continued(store, bucket):
    metadata, payload = (
        b"\0\0\0\x0d\0\0\0\0\0\0\0\3metadata.json7|x",
        b"\0\0\0\x0b\0\0\0\0\0\0\0\1player.json7",
    )
    entry = {"metadata": len(metadata), "payload": len(payload), "longest_metadata": 3, "longest": 3}
    index = {"current": entry | {"id": "b" * 32}, "backups": [None, entry | {"id": "a" * 32}]}
    raw = json.dumps(index).encode()
    header = b"longsave" + struct.pack(">III", 1, len(raw), zlib.crc32(raw))
    bucket.put("slots/w/a.save", header + raw + metadata + payload + (metadata + payload).replace(b"7", b"6"))
    assert copies(store, "w/a") == {None: "7", 2: "6"}

    token = store.commit("w/a", files(8), expected="b" * 32, backups=1)
    written = content(bucket, "slots/w/a.save")
    magic, number, length, checksum = struct.unpack_from(">8sIII", written)
    assert (magic, number, checksum) == (b"longsave", 1, zlib.crc32(written[20 : 20 + length]))
    now = json.loads(written[20 : 20 + length])
    assert (now["current"]["id"], now["backups"], now["recent"]) == (token, [index["current"]], [token])
    assert written.endswith(metadata + payload)


def test_no_size_of_save_is_taken_for_a_deleted_one():
    from longsave.stores.server.s3.object import Entry, Index, assemble, has_current_save

    for size in range(2100):
        entry = Entry("a" * 32, 0, size)
        assert has_current_save(len(assemble(Index(current=entry), [bytes(size)])[0]))
        assert not has_current_save(len(assemble(Index(backups=(entry,)), [bytes(size)])[0]))


@pytest.mark.slow
def test_listing_goes_on_past_a_page_and_skips_other_objects(store, bucket):
    names = [f"p{number:04}" for number in range(1010)]
    others = ["slots/readme.txt", "slots/_backup/a.save", "a.save"]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda key: bucket.put(key, b"x"), [*others, *(f"slots/{n}.save" for n in names)]))
    assert sorted(store.slots()) == names


def test_a_newer_object_is_neither_read_nor_replaced(store, bucket):
    bucket.put("slots/a.save", newer := b"longsave\0\0\0\3" + bytes(30))
    for call in (read, type(store).remove, lambda *_: store.commit("a", files(1), expected=None, backups=2)):
        with pytest.raises(VersionTooNew, match="format 3"):
            call(store, "a")
    assert content(bucket, "slots/a.save") == newer


@pytest.mark.parametrize(
    "harm",
    [
        lambda raw: b"",
        lambda raw: b"junk",
        lambda raw: raw[:40],
        lambda raw: raw.replace(b"recent", b"recenu"),
    ],
    ids=["empty", "foreign", "cut", "flipped"],
)
def test_an_unreadable_object_can_be_kept_and_costs_no_kept_save(store, bucket, harm):
    save(store, "a", 1, 2, keep_as=KEPT)
    bucket.put("slots/a.save", harmed := harm(content(bucket, "slots/a.save")))
    assert store.slots() == ["a"]
    assert isinstance(read(store, "a", metadata_only=True).problem, CorruptData)
    assert store.remove("a", 1) is False
    save(store, "a", 3, keep_as=ALSO_KEPT)
    assert [value_in(read(store, "a", copy)) for copy in (None, KEPT)] == ["3", "1"]
    assert isinstance(read(store, "a", ALSO_KEPT).problem, CorruptData)
    (key,) = (key for key in keys(bucket) if ALSO_KEPT in key)
    assert harmed in content(bucket, key)


def test_a_backup_that_is_cut_short_stays_damaged_and_harms_no_other(store, bucket):
    save(store, "a", 1, 2)
    bucket.put("slots/a.save", content(bucket, "slots/a.save")[:-20])
    assert isinstance(read(store, "a", 1).problem, CorruptData)
    save(store, "a", 3)
    assert [value_in(read(store, "a", copy)) for copy in (None, 1)] == ["3", "2"]
    assert isinstance(read(store, "a", 2).problem, CorruptData)


def test_an_index_longer_than_the_first_range_is_read(store):
    save(store, "a", *range(60), backups=100)
    assert read(store, "a", 59, metadata_only=True).files["metadata.json"].startswith(b"0|")


def test_erasing_a_slot_leaves_none_of_its_bytes(store, bucket):
    save(store, "a", "private", "private", keep_as=KEPT)
    save(store, "a", "private")
    for copy in copies(store, "a"):
        store.remove("a", copy)
    assert keys(bucket) == ["slots/a.save"]
    assert b"private" not in content(bucket, "slots/a.save")


def test_a_save_that_was_about_to_be_kept_does_not_show_and_is_swept(far, store, bucket, proxy):
    token = save(far, "a", 1)
    proxy.lose_answer(b"/kept/", then=lambda: save(store, "a", 2))
    with pytest.raises(Conflict):
        far.commit("a", files(3), expected=token, backups=2, keep_as=KEPT)
    assert copies(store, "a") == {None: "2", 1: "1"}
    assert len(keys(bucket)) == 2
    store.remove("a", 1)
    assert keys(bucket) == ["slots/a.save"]


def test_a_sweep_spares_a_save_that_is_being_kept(far, store, monkeypatch):
    token = save(far, "a", 1)
    before_request(monkeypatch, far, "_put", "slots/a.save", lambda: store.remove("a", 1))
    far.commit("a", files(2), expected=token, backups=2, keep_as=KEPT)
    assert copies(store, "a") == {None: "2", KEPT: "1"}


def test_a_sweep_does_not_cost_a_save_that_is_being_added(far, store, monkeypatch):
    before_request(monkeypatch, far, "_put", "slots/a.save", lambda: store.remove("a", 1))
    far.keep("a", KEPT, files(1))
    assert copies(store, "a") == {KEPT: "1"}


def test_the_reads_before_a_commit_share_one_request(far, store, proxy):
    token = save(store, "a", 1, 2, 3)
    save(far, "first", 1)
    proxy.reset_counts()
    with far.lock("a", write=True):
        assert sorted(far.history("a")) == [1, 2]
        assert read(far, "a", 2, metadata_only=True).files["metadata.json"].startswith(b"1|")
        far.commit("a", files(4), expected=token, backups=2)
        assert proxy.sent.count(b" HTTP/1.1\r\n") == 2
        assert value_in(read(far, "a")) == "4"


def test_a_backup_removed_elsewhere_does_not_come_back(far, store):
    token = save(far, "a", 1, 2)
    store.remove("a", 1)
    far.commit("a", files(3), expected=token, backups=2)
    assert copies(store, "a") == {None: "3", 1: "2"}


def test_a_read_of_two_ranges_does_not_mix_saves(far, store, monkeypatch):
    save(store, "a", "1" * 100_000)
    before_request(monkeypatch, far, "_range", "slots/a.save", lambda: save(store, "a", "2" * 100_000))
    assert value_in(read(far, "a")) == "2" * 100_000


@pytest.mark.parametrize(("slow", "quick"), [("Bob", "bob"), ("Bob", "BOB"), ("a/b", "a"), ("A/b", "a/c")])
def test_a_claim_that_was_taken_over_cannot_be_used(far, store, monkeypatch, slow, quick):
    before_request(monkeypatch, far, "_put", f"slots/{slow}.save", lambda: save(store, quick, 1))
    with pytest.raises(InvalidRequest, match="collides"):
        save(far, slow, 2)
    assert store.slots() == [quick]


def test_a_new_slot_costs_no_listing(far, store, proxy):
    save(store, "Players/Ann", 1)
    far.commit("Players/Bob", files(1), expected=None, backups=2)
    assert b"list-type" not in proxy.sent
    far.slots()
    assert b"list-type" in proxy.sent


def test_a_missing_bucket_is_not_an_empty_slot(server_address, opened):
    store = opened(replace(server_address, location="s3://no-such-bucket"), timeout=600)
    for call in (store.slots, lambda: read(store, "a")):
        with pytest.raises(StoreFailed, match=r"NoSuchBucket|no such bucket"):
            call()


def test_settings_come_from_the_environment_unless_given(server, server_address, store, opened, monkeypatch):
    save(store, "a", 1)
    environment = server_address.environment()
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with open_store(server_address.location + "/") as from_environment:
        assert from_environment.slots() == ["a"]
    with Proxy(server.port) as elsewhere:
        for name in ("AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
            monkeypatch.setenv(name, f"http://{servers.HOST}:{elsewhere.port}")
        assert opened(server_address).slots() == ["a"]
        assert not elsewhere.sent


@pytest.mark.parametrize(("status", "requests"), [(400, "one"), (403, "one"), (503, "several")])
def test_an_error_that_repeats_the_request_shows_no_token(server_address, opened, status, requests):
    seen = []

    class Echo(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(str(self.headers))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(f"<Error><Code>Nope</Code><Request>{self.headers}</Request></Error>".encode())

    def credentials():
        return {"access_key_id": "id", "secret_access_key": "key", "token": "t0k3n", "expires_at": None}

    with http.server.HTTPServer((servers.HOST, 0), Echo) as echo:
        threading.Thread(target=echo.serve_forever, args=(0.01,), daemon=True).start()
        endpoint = f"http://{servers.HOST}:{echo.server_port}"
        timeout = 60 if requests == "one" else 0.5
        store = opened(server_address, endpoint=endpoint, credential_provider=credentials, timeout=timeout)
        error = failing(lambda: read(store, "a"), f"{status} (Nope)")
        echo.shutdown()
    assert "t0k3n" in seen[0]
    assert requests == ("one" if len(seen) == 1 else "several")
    assert "t0k3n" not in "".join(traceback.format_exception(error))


@pytest.mark.parametrize(
    ("location", "options"),
    [
        ("s3://id:hunter2@saves/game", {}),
        ("s3://saves/game?secret=hunter2", {}),
        ("saves/hunter2", {}),
        ("s3://saves/a//b", {}),
        ("s3://saves", {"endpoint": "http://id:hunter2@127.0.0.1:1"}),
        ("s3://saves", {"endpoint": "127.0.0.1:1"}),
        ("s3://saves", {"config": {"no_such_secret": "hunter2"}}),
    ],
)
def test_bad_settings_are_refused_without_their_secrets(server_address, location, options):
    with pytest.raises(InvalidRequest) as caught:
        replace(server_address, location=location).open(**options)
    assert caught.value.__context__ is None
    assert "hunter2" not in str(caught.value)
