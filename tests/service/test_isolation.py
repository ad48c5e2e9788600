"""A player can neither see nor touch what is another's."""

import logging
import random

import pytest
from support.service import post, raw_save, request
from support.stored import copies, failing, files, read, save
from support.worlds import Game

from longsave import Conflict, CorruptData, InvalidRequest, MemoryStore, SqliteStore, StoreFailed
from longsave.errors import Code
from longsave.service import Tokens
from longsave.stores.chunks.protocol import Blob, Root, roots_in
from longsave.stores.http import HttpStore

KEPT = "0001-forced"
OPERATIONS = ["limit", "slots", "vacated", "history", "ids", "read", "commit", "keep", "remove", "order"]
OPERATIONS += [f"chunks/{each}" for each in ("read", "missing", "add", "pin", "unpin")]


def everything(store, prefix=""):
    slots = [*store.slots(prefix), *store.vacated(prefix)]
    return {(slot, copy): read(store, slot, copy) for slot in slots for copy in (None, *store.history(slot))}


def test_no_operation_works_without_a_good_token(site):
    assert {route.path for route in site.app.routes} == {"/health", *(f"/v1/{each}" for each in OPERATIONS)}
    for operation in OPERATIONS:
        for header in ({}, *({"Authorization": text} for text in ("", "Bearer", "Bearer x", "Bearer of-", "of-ann"))):
            assert request(site.url, "POST", f"/v1/{operation}", b"\x80", header)[0] == 401
    with HttpStore(site.url, "wrong-7c1e") as store, pytest.raises(StoreFailed) as caught:
        save(store, "a", 1)
    assert caught.value.code is Code.BAD_TOKEN
    assert "7c1e" not in f"{caught.value} {store!r}"
    assert everything(site.store) == {}


def test_players_with_like_ids_have_the_same_slots_apart(start, backing):
    site = start(backing)
    names = ["ann", "Ann", "ann/", "ann/saves", "../ann", "ann/../ann", "%", "CON", "x" * 2000]
    for name in names:
        save(site.player(name), "a", "old", name, keep_as=KEPT)
    for name in names:
        assert (site.player(name).slots(), copies(site.player(name), "a")) == (["a"], {None: name, KEPT: "old"})


@pytest.mark.slow_unless(backing=["folder"])
def test_no_name_in_a_request_leads_to_another_player(start, backing):
    site = start(backing)
    save(site.player("ann"), "a", "secret", "secret", keep_as=KEPT)
    token = save(site.player("ann"), "a", "secret")
    (path,) = (slot for slot in backing.slots() if slot.endswith("/a"))
    folder, before = path.split("/")[1], everything(backing, path.removesuffix("saves/a"))
    save(site.player("bob"), "a", "own")
    names = [path, f"/{path}", f"../../{folder}/saves/a", f"..\\..\\{folder}\\saves\\a", "../account", "", ".", "a\0"]
    names += [f"%2e%2e/%2e%2e/{folder}/saves/a", f"{KEPT}/../../../../{folder}/saves/a/{KEPT}", "%", "a"]
    for name in names:
        answers = [site.post("bob", each, prefix=name) for each in ("slots", "vacated")]
        for slot, copy in ((name, None), (name, 1), (name, KEPT), ("a", name), ("a", -1), ("a", 1 << 63)):
            answers += [site.post("bob", each, slot=slot, copy=copy) for each in ("read", "history", "ids")]
            answers += [site.post("bob", "remove", slot=slot, copy=copy, id=token)]
            change = {"slot": slot, "save": raw_save(), "expected": token, "backups": 0}
            answers += [site.post("bob", "commit", changes=[change])]
        answers += [site.post("bob", "keep", slot="a", label=name, save=raw_save())]
        assert {status for status, _ in answers} <= {200, 400}
        assert "secret" not in repr(answers) and token not in repr(answers)
    assert everything(backing, path.removesuffix("saves/a")) == before


def test_a_files_name_never_reaches_the_disk(start, new_address, opened, tmp_path):
    ann = start(opened(new_address("folder"))).player("ann")
    odd = {"../../x": b"1", str(tmp_path / "x"): b"2", "metadata.record": b"3", "metadata.chunks": b"4", "": b"5"}
    ann.commit("a", odd, expected=None, backups=0)
    assert (read(ann, "a").files, list(tmp_path.iterdir())) == (odd, [])


def test_a_worlds_id_hashes_and_pins_are_no_use_to_another_player(site):
    ann, bob = site.player("ann"), site.player("bob")
    game = Game(ann)
    game.world[0, 0].gold = 7
    game.saves.save("a")
    stored = read(ann, "a")
    (root,) = roots_in(stored.files)
    (inner,) = roots_in(read(site.store, next(slot for slot in site.store.slots() if slot.endswith("/a"))).files)
    for world in (root.world, inner.world):
        address = (b"", root.id)
        assert (bob.chunks.read(world, [address]), bob.chunks.missing(world, [address])) == ([None], [address])
        assert bob.chunks.pin("mine", Root(world, root.id)) is False
        with pytest.raises(Conflict):
            bob.chunks.add(world, ann.chunks.read(root.world, [address]))
        with pytest.raises(CorruptData):
            bob.commit("a", {"metadata.chunks": f"{Root(world, root.id)}\n".encode()}, expected=None, backups=0)

    # In the store, a copy holds its chunks under its token, and a pin under its name.
    assert ann.chunks.pin("pin", root)
    owners = site.store.chunks.transaction(lambda t: t._db.execute("SELECT * FROM roots").fetchall(), write=False)
    bob.chunks.unpin(["pin", "uploading", *(owner for _, owner, *_ in owners)])
    assert (
        site.store.chunks.transaction(lambda t: t._db.execute("SELECT * FROM roots").fetchall(), write=False) == owners
    )
    again = Game(ann)
    again.saves.load("a")
    assert again.world[0, 0].gold == 7


@pytest.mark.parametrize(
    "blob",
    [
        Blob(b"abc", bytes(32), b"", b"forged"),
        Blob.of(b"", {b"long": bytes(32)}, b""),
        Blob.of(b"abc", {b"d": bytes(32)}, b""),
        Blob.of(b"x" * 5000, None, b""),
    ],
)
def test_a_forged_or_misshapen_blob_is_refused(site, blob):
    with pytest.raises(CorruptData):
        site.player("ann").chunks.add("w", [blob])
    assert site.player("ann").chunks.missing("w", [(blob.path[:100], blob.id)])


def test_one_players_order_leaves_anothers_alone(site):
    site.player("ann").next_order((1 << 62) - 1)
    assert (site.player("bob").next_order(5), site.store.next_order(5)) == (5, 5)


def test_a_refusal_does_not_show_how_the_store_is_laid_out(site):
    save(ann := site.player("ann"), "a", 1)
    with pytest.raises(InvalidRequest, match=r"^slot 'A' collides with 'a':"):
        save(ann, "A", 1)


def test_a_body_that_makes_no_sense_is_refused(site):
    noise = random.Random(1).randbytes
    bodies = [b"", b"\x81\xa1x" + b"\x91" * 100_000, b"\x81\xa4slot\xa1\xff", b"\xdd\xff\xff\xff\xff", noise(99)]
    for operation in ("read", "commit", "keep", "chunks/add"):
        for body in bodies:
            assert request(site.url, "POST", f"/v1/{operation}", body, {"Authorization": "Bearer of-a"})[0] == 400


def test_tokens_are_stored_hashed_and_can_be_revoked(start, tmp_path):
    with SqliteStore(tmp_path) as store:
        tokens = Tokens(store)
        site = start(store, authenticate=tokens.authenticate)
        phone, desk, bobs = tokens.issue("ann"), tokens.issue("ann"), tokens.issue("bob")
        with HttpStore(site.url, phone) as one, HttpStore(site.url, desk) as other:
            save(one, "a", 1)
            assert copies(other, "a") == {None: "1"}
        assert post(site.url, phone[:-64] + bobs[-64:], "slots")[0] == 401
        assert tokens.revoke("ann") == 2
        assert [post(site.url, token, "slots")[0] for token in (phone, desk, bobs)] == [401, 401, 200]
        assert post(site.url, tokens.issue("ann"), "slots")[1]["result"] == ["a"]
    on_disk = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"bob" in on_disk and bobs[-64:].encode() not in on_disk


def test_authenticate_may_be_async_and_may_give_a_number(start):
    async def authenticate(token):
        return 0 if token == "of-zero" else None

    site = start(authenticate=authenticate)
    assert [site.post(name, "slots")[0] for name in ("zero", "one")] == [200, 401]


@pytest.mark.parametrize("authenticate", [lambda token: {}[token], lambda token: True, lambda token: object()])
def test_a_faulty_authenticate_lets_nobody_in_and_logs_no_token(start, caplog, authenticate):
    caplog.set_level(logging.INFO)
    status, answer = start(authenticate=authenticate).post("ann-7c1e", "slots")
    assert status == 503 and "authenticate failed" in caplog.text
    assert "7c1e" not in f"{caplog.text} {answer}"


@pytest.mark.parametrize("kind", [StoreFailed, CorruptData])
def test_a_failing_store_is_an_outage_whose_details_stay_in_the_log(start, caplog, kind):
    class Failing(MemoryStore):
        def history(self, slot):
            raise kind("/srv/private is unreadable.")

    site = start(Failing())
    error = failing(lambda: site.player("ann", timeout=0.2).history("a"), "store failed")
    assert "private" not in str(error) and "/srv/private" in caplog.text
    assert request(site.url, "GET", "/health")[0] == 503


def test_only_the_given_origins_may_call_from_a_page(start):
    def allowed(site, origin):
        asking = {
            "Access-Control-Request-Method": "POST",
            "Access-Control-Request-Headers": "authorization,content-type",
        }
        status, headers, _ = request(site.url, "OPTIONS", "/v1/read", None, {"Origin": origin} | asking)
        return status == 200 and headers["Access-Control-Allow-Origin"] == origin

    site = start(origins=["https://game.example"])
    assert allowed(site, "https://game.example") and not allowed(site, "https://game.example.test")
    assert not allowed(start(), "https://game.example")
    with pytest.raises(InvalidRequest, match="no path"):
        start(origins=["https://game.example/"])


def test_the_service_takes_no_leases(site):
    with pytest.raises(InvalidRequest, match="no leases"):
        site.player("ann").acquire_lease("a", "id", holder="me", seconds=5)
    assert site.player("ann").commit("a", files(1), expected=None, backups=0)
