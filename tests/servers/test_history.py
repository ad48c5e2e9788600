"""Backups, kept saves, fallback, menus and formats, as on a disk."""

import pytest
from support.players import OldPlayer, Player, earn, game, gold, gold_in_every_copy, old_game

from longsave import (
    Binary,
    Conflict,
    CorruptData,
    Encrypt,
    Json,
    NotFound,
    SaveManager,
    Snapshot,
    Status,
    VersionTooNew,
    WrongKey,
    Zstd,
)


@pytest.fixture
def damaged(saves, server, server_address):
    """A player who was saved three times. Another program then changed the newest save on the server."""
    snapshot = Snapshot({"player": Player()})
    for amount in (1111, 2222, 333333333):
        snapshot["player"].gold = amount
        saves.write("rook", snapshot)
    if server_address.kind == "postgres":
        with server.connect(server_address) as sql:
            at = "position('333333333' IN payload)"
            sql.execute(f"UPDATE longsave_copies SET payload = overlay(payload PLACING '9' FROM {at}) WHERE {at} > 0")
    else:
        bucket = server.client(server_address)
        raw = bytes(bucket.get("slots/rook.save").bytes())
        bucket.put("slots/rook.save", raw.replace(b"333333333", b"933333333"))


def test_a_backup_can_be_put_back(saves):
    for _ in range(4):
        earn(saves, "rook")
    assert gold_in_every_copy(saves, "rook") == [4, 3, 2]
    saves.write("rook", saves.read("rook", backup=2))
    assert gold_in_every_copy(saves, "rook") == [2, 4, 3]


def test_putting_a_backup_back_does_not_undo_a_write_made_meanwhile(saves, far):
    earn(saves, "rook")
    earn(saves, "rook")
    backup = saves.read("rook", backup=1)
    earn(far, "rook")
    with pytest.raises(Conflict):
        saves.write("rook", backup)
    assert gold(saves, "rook") == 3


def test_damage_is_noticed_and_not_written_over(far, damaged):
    with pytest.raises(CorruptData, match="checksum"):
        far.read("rook")
    with pytest.raises(CorruptData, match="not written"):
        far.write("rook", Snapshot({"player": Player()}))
    assert far.validate("rook").status is Status.CORRUPT_DATA
    assert gold(far, "rook", backup=1) == 2222


def test_a_fallback_takes_the_newest_backup_and_the_damaged_save_is_kept(server_store, damaged):
    warnings = []
    saves = game(server_store, on_warning=warnings.append)
    snapshot, rival = saves.read("rook", fallback=True), saves.read("rook", fallback=True)
    assert snapshot["player"].gold == 2222 and "backup 1" in warnings[0]
    snapshot["player"].gold += 1
    saves.write("rook", snapshot)
    with pytest.raises(Conflict):
        saves.write("rook", rival)
    assert gold_in_every_copy(saves, "rook") == [2223, 2222, 1111]
    (kept,) = saves.kept("rook")
    assert gold(game(server_store, editable=True), kept) == 933333333


def test_a_forced_write_keeps_the_save_that_it_replaces(saves):
    earn(saves, "rook")
    first = saves.info("rook")
    assert saves.write("rook", Snapshot({"player": Player(50)}), force=True).save_id != first.save_id
    for _ in range(3):
        earn(saves, "rook")
    (kept,) = saves.kept("rook")
    saves.copy(kept, "rescued")
    assert (gold(saves, "rook"), gold(saves, "rescued")) == (53, 1)
    assert saves.slots() == ["rescued", "rook"]


def test_only_the_newest_five_replaced_saves_and_five_more_are_kept(saves):
    for amount in range(13):
        saves.write("rook", Snapshot({"player": Player(amount)}), force=True)
    assert [gold(saves, kept) for kept in saves.kept("rook")] == [11, 10, 9, 8, 7, 4, 3, 2, 1, 0]


def test_a_server_that_is_not_updated_yet_cannot_write_over_a_migrated_player(saves, server_store):
    old = old_game(server_store)
    held = Snapshot({"player": OldPlayer(5)})
    old.write("rook", held)
    earn(saves, "rook")
    for call in (lambda: old.read("rook"), lambda: old.write("rook", held)):
        with pytest.raises(VersionTooNew):
            call()
    (kept,) = saves.kept("rook")
    assert (gold(saves, "rook"), old.read(kept)["player"]) == (6, OldPlayer(5))


def test_a_service_that_knows_one_provider_leaves_the_others_as_they_are(saves, server_store):
    whole = game(server_store)
    whole.track("mail", list[str])
    whole.write("rook", Snapshot({"player": Player(), "mail": ["Welcome"]}))
    earn(saves, "rook")
    assert dict(whole.read("rook")) == {"player": Player(1), "mail": ["Welcome"]}


def test_erasing_a_player_leaves_no_copy(saves):
    for force in (False, True):
        saves.write("rook", Snapshot({"player": Player()}), force=force)
        earn(saves, "rook")
    assert saves.delete("rook", history=True)
    assert (saves.slots(), saves.kept("rook"), saves.exists("rook", backup=1)) == ([], [], False)
    with pytest.raises(NotFound):
        saves.read("rook", fallback=True)


def test_menus_are_listed_without_fetching_the_saves(far, proxy):
    far.register_menu(str, lambda: "")
    for name in ("realm/rook", "realm/wren", "other/pike"):
        far.write(name, Snapshot({"player": Player(orders=["x" * 300_000])}, menu=name.upper()))
    proxy.reset_counts()
    assert [line.menu for line in far.overview("realm/")] == ["REALM/ROOK", "REALM/WREN"]
    assert proxy.received < 30_000


def test_the_format_can_change_while_players_are_stored(server_store):
    pytest.importorskip("cryptography")
    earn(game(server_store), "rook")
    earn(game(server_store, serializer=Binary(), transforms=[Zstd()]), "rook")
    earlier = [(Binary(), [Zstd()]), (Json(), [])]
    secret = game(server_store, transforms=[Encrypt(bytes(32))], also_read=earlier)
    earn(secret, "rook")
    assert gold_in_every_copy(secret, "rook") == [3, 2, 1]
    with pytest.raises(WrongKey):
        SaveManager(server_store).read("rook")


def test_a_routine_write_is_one_request(far, server_address, proxy):
    for _ in range(4):
        earn(far, "rook")
    snapshot = far.read("rook")
    proxy.reset_counts()
    far.write("rook", snapshot)
    sync = b"S\0\0\0\4"  # Ends each exchange with PostgreSQL.
    assert proxy.sent.count(sync if server_address.kind == "postgres" else b" HTTP/1.1\r\n") == 1
