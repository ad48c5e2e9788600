"""Lost requests and answers, outages, and addresses where something else answers."""

import datetime
import ipaddress
import os
import shutil

import pytest
from starlette.responses import Response
from support.proxy import Proxy
from support.service import serving
from support.stored import copies, files, persistently, read, save
from support.worlds import Game

from longsave import Conflict, CorruptData, InvalidRequest, SaveManager, StoreFailed, TooLarge
from longsave.stores import Commit
from longsave.stores.http import HttpStore

COMMIT = rb"/v1/commit"


@pytest.fixture
def proxy(site):
    with Proxy(site.port) as proxy:
        yield proxy


@pytest.mark.slow_unless(backing=["postgres"])
@pytest.mark.parametrize("lose", ["lose_answer", "lose_request"])
@pytest.mark.parametrize("before", [(), (1,)])
def test_a_commit_is_applied_once_when_its_repeat_reaches_another_copy(start, backing, lose, before):
    one, other = start(backing), start(backing)
    token = save(one.player("ann"), "a", *before)
    with Proxy(one.port) as proxy:
        getattr(proxy, lose)(COMMIT, then=lambda: setattr(proxy, "target", other.port))
        token = one.player("ann", through=proxy).commit("a", files(2), expected=token, backups=5)
        assert proxy.sprung == 1
    assert copies(other.player("ann"), "a") == {None: "2"} | ({1: "1"} if before else {})
    assert read(other.player("ann"), "a").token == token


def test_a_commit_that_another_device_has_built_on_is_no_conflict(site, proxy):
    token = save(desk := site.player("ann"), "a", 1)
    proxy.lose_answer(COMMIT, then=lambda: save(desk, "a", *range(3, 50)))
    site.player("ann", through=proxy).commit("a", files(2), expected=token, backups=2)
    assert (proxy.sprung, copies(desk, "a")[None]) == (1, "49")


def test_a_commit_that_never_arrived_is_a_conflict_once_another_has(site, proxy):
    token = save(desk := site.player("ann"), "a", 1)
    proxy.lose_request(COMMIT, then=lambda: save(desk, "a", 3))
    with pytest.raises(Conflict):
        site.player("ann", through=proxy).commit("a", files(2), expected=token, backups=2)
    assert copies(desk, "a") == {None: "3", 1: "1"}


def test_a_repeat_does_not_bring_back_a_slot_that_was_played_and_deleted(site, proxy):
    desk = site.player("ann")
    proxy.lose_answer(COMMIT, then=lambda: (save(desk, "a", 2), desk.remove("a")))
    site.player("ann", through=proxy).commit("a", files(1), expected=None, backups=2)
    assert copies(desk, "a") == {1: "1"}


def test_a_repeat_is_not_refused_for_the_room_that_it_took_itself(start):
    site = start(slots=2, total_bytes=10_000)
    with Proxy(site.port) as proxy:
        proxy.lose_answer(COMMIT)
        site.player("ann", through=proxy).commit_all([Commit(slot, files(1), None, 2) for slot in "ab"])
        assert (proxy.sprung, sorted(site.player("ann").slots())) == (1, ["a", "b"])


def test_a_repeated_delete_or_keep_happens_once(site, proxy):
    ann, desk = site.player("ann", through=proxy), site.player("ann")
    save(desk, "a", 1, 2)
    proxy.lose_answer(rb"/v1/remove", then=lambda: save(desk, "a", 3))
    assert ann.remove("a", 1)
    proxy.lose_answer(rb"/v1/keep")
    assert ann.keep("a", "0001-forced", files(9))
    assert (proxy.sprung, copies(desk, "a")) == (2, {None: "3", 1: "2", "0001-forced": "9"})


@pytest.mark.parametrize("operation", ["chunks/add", "chunks/pin", "commit"])
def test_a_world_is_saved_whichever_answer_is_lost(site, proxy, operation):
    game = Game(site.player("ann", through=proxy))
    game.world[0, 0].gold = 7
    proxy.lose_answer(f"/v1/{operation}".encode())
    game.saves.save("a")
    again = Game(site.player("ann"))
    again.saves.load("a")
    assert (proxy.sprung, again.world[0, 0].gold, again.saves.backups("a")) == (1, 7, [])
    game.saves.close()


@pytest.mark.slow
@pytest.mark.parametrize("outage", ["refuse", "go_silent"])
def test_a_game_starts_in_an_outage_which_never_looks_like_an_empty_store(site, proxy, outage):
    getattr(proxy, outage)()
    saves = SaveManager(site.player("ann", through=proxy, timeout=0.3))
    saves.track("gold", int).value = 5
    for call in (saves.slots, saves.resume, lambda: saves.save("a")):
        with pytest.raises(StoreFailed):
            call()
    proxy.mend()
    persistently(lambda: saves.save("a"))
    assert persistently(lambda: saves.read("a"))["gold"] == 5


@pytest.mark.parametrize(
    ("status", "error", "words"),
    [(200, StoreFailed, "not from a longsave"), (404, StoreFailed, "404"), (413, TooLarge, "proxy")],
)
def test_another_servers_answer_is_an_error(status, error, words):
    with serving(Response("<html>", status)) as url, HttpStore(url, "x") as store, pytest.raises(error, match=words):
        read(store, "a")


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirect_is_not_followed(proxy, status):
    redirect = Response(None, status, {"Location": f"http://127.0.0.1:{proxy.port}/v1/slots"})
    with serving(redirect) as url, HttpStore(url, "of-ann") as store, pytest.raises(StoreFailed, match="redirect"):
        store.slots()
    assert proxy.sent == b""


@pytest.mark.parametrize(
    "url",
    [
        *("http://saves.example", "http://localhost.example", "http://127.0.0.1.example", "http://192.0.2.1"),
        *("http://127.0.0.1@saves.example", "https://ann:7c1e@saves.example", "https://saves.example/?token=7c1e"),
        *("saves.example", "ftp://localhost", "https://", "https://a b", "https://x:7c1e", "https://a..b", "https://["),
    ],
)
def test_an_unsafe_url_is_refused_before_anything_connects(url):
    with pytest.raises(InvalidRequest) as caught:
        HttpStore(url, "x")
    assert "7c1e" not in str(caught.value)


@pytest.mark.parametrize("token", ["", None, b"7c1e", "7c1e\n", "7c1e\r\nX: y", "7c1e é"])
def test_a_token_that_cannot_be_sent_is_refused_without_being_shown(token):
    with pytest.raises(InvalidRequest) as caught:
        HttpStore("http://localhost", token)
    assert "7c1e" not in str(caught.value)


def test_https_needs_a_certificate_that_is_trusted(site, tmp_path, monkeypatch):
    x509 = pytest.importorskip("cryptography.x509")
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    host = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day).add_extension(host, False)
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (file := tmp_path / "test.pem").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem) + secret)
    with serving(site.app, ssl_certfile=file) as url:
        url = url.replace("http:", "https:")
        with HttpStore(url, "of-ann") as store, pytest.raises(StoreFailed, match="certificate"):
            store.slots()
        monkeypatch.setenv("SSL_CERT_FILE", str(file))
        with HttpStore(url, "of-ann") as store:
            save(store, "a", 1)
    assert copies(site.player("ann"), "a") == {None: "1"}


@pytest.mark.parametrize("moved_aside", [False, True])
def test_a_crash_in_the_middle_of_a_folders_commit_loses_no_save(start, new_address, opened, moved_aside):
    store = opened(new_address("folder"))
    save(ann := start(store).player("ann"), "a", 1)
    for slot in store.slots():
        (os.rename if moved_aside else shutil.copytree)(store.root / slot, store.root / f"{slot}_tmp")
    assert copies(ann, "a") == {None: "1"}
    save(ann, "a", 2)
    assert copies(ann, "a") == {None: "2", 1: "1"}


@pytest.mark.parametrize("lost", ["metadata.record", "payload.files", "metadata.account"])
def test_damage_on_the_server_is_reported_and_can_be_saved_over(start, new_address, opened, lost):
    store = opened(new_address("folder"))
    save(ann := start(store).player("ann"), "a", 1, 2)
    (file,) = (store.root / "players").rglob(lost)
    file.unlink() if lost == "payload.files" else file.write_bytes(b"\xc1")
    assert lost == "metadata.account" or isinstance(read(ann, "a").problem, CorruptData)
    save(ann, "a", 3, backups=0)
    assert copies(ann, "a") == {None: "3", 1: "1"}
