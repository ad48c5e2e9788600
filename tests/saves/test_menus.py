"""What a load menu needs: the game's own menu data, listings and info."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pytest
from support.games import FORMATS, Recorder, damage, files_in, game, refused, registered, save_levels, write_save

from longsave import Gzip, MemoryStore, Migration, SaveManager, Schema, SlotName, Snapshot, Status, convert


@dataclass
class Card:
    place: str
    minutes: int = 0


def with_menu(store, schema=Card, value=None, restore=None, **options):
    saves, _ = game(store, **options)
    saves.register_menu(schema, lambda: value, restore)
    return saves


def test_menu_data_is_in_the_metadata_and_is_read_without_the_rest(tmp_path):
    saves = with_menu(tmp_path, value=Card("Docks", 9))
    assert saves.save("slot").menu_version == 1
    metadata = json.loads((tmp_path / "slot/metadata.json").read_text(encoding="utf-8"))["Data"]
    assert metadata["ApplicationMetadata"] == {"SchemaVersion": 1, "Data": {"place": "Docks", "minutes": 9}}
    (tmp_path / "slot/player.json").unlink()
    assert saves.read_menu("slot") == saves.overview()[0].menu == Card("Docks", 9)


@FORMATS
@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (list[int], [1]),
        (dict[str, str], {"$day": "2030-01-01T00:00:00"}),
        (int | None, None),
        (bytes, b"\x89PNG"),
        (Decimal, Decimal("0.12345678901234567890")),
        (datetime, datetime(2030, 1, 1, tzinfo=timezone(timedelta(hours=5)))),
        (float, float("inf")),
    ],
)
def test_menu_data_may_be_any_value_and_can_be_migrated(serializer, annotation, value):
    store, restored = MemoryStore(), []
    saves = with_menu(store, annotation, value, restored.append, serializer=serializer, transforms=[Gzip()])
    saves.save("slot")
    saves.load("slot")
    assert repr(restored) == repr([saves.read_menu("slot")]) == repr([value])
    newer = Schema(list[annotation], version=2, migrations=[Migration(1, convert("", lambda old: [old]))])
    assert repr(with_menu(store, newer).read_menu("slot")) == repr([value])


def test_a_backup_has_its_own_menu_data():
    store = MemoryStore()
    for place in ("Docks", "Keep"):
        (saves := with_menu(store, value=Card(place))).save("slot")
    assert [saves.read_menu("slot", backup=n) for n in (None, 1, 2)] == [Card("Keep"), Card("Docks"), None]


def test_menu_data_is_carried_by_a_game_without_a_menu_until_a_new_game():
    store = MemoryStore()
    with_menu(store, value=Card("Docks")).save("slot")
    plain, _ = game(store)
    plain.load("slot")
    plain.save("other")
    plain.write("copied", plain.snapshot())
    plain.reset()
    plain.save("new")
    assert [with_menu(store).read_menu(slot) for slot in ("other", "copied", "new")] == [*[Card("Docks")] * 2, None]


def test_a_save_without_menu_data_restores_the_menu_data_of_the_start():
    store, restored = MemoryStore(), []
    game(store)[0].save("slot")
    saves = with_menu(store, value=Card("Gate"), restore=restored.append)
    assert (saves.load("slot").ok, saves.read_menu("slot"), restored) == (True, None, [Card("Gate")])


@pytest.mark.parametrize(
    ("schema", "status"),
    [
        (Schema(Card, version=3), Status.MIGRATION_FAILED),
        (Schema(Card), Status.VERSION_TOO_NEW),
        (Schema(int, version=2), Status.SCHEMA_MISMATCH),
    ],
)
def test_menu_data_that_does_not_fit_fails_like_a_provider(tmp_path, schema, status):
    with_menu(tmp_path, Schema(Card, version=2), Card("Docks")).save("slot")
    saves = with_menu(tmp_path, schema)
    for call in (saves.read_menu, saves.load):
        with refused(status, "slot 'slot'", "the menu data", root=tmp_path):
            call("slot")
    (line,) = saves.overview()
    assert (line.status, line.info.menu_version, line.menu) == (status, 2, None)


def test_mistakes_with_the_menu_are_named(tmp_path):
    with refused(Status.REGISTRATIONS_INVALID, "register_menu"):
        SaveManager(tmp_path).read_menu("slot")
    with refused(Status.INVALID_REQUEST, "register_menu"):
        SaveManager(tmp_path).write("slot", Snapshot(menu=1))
    saves = with_menu(tmp_path, value=map(str, []))
    with refused(Status.REGISTRATIONS_INVALID, "once"):
        saves.register_menu(int, int)
    for call in (saves.validate_registrations, lambda: saves.save("slot")):
        with refused(Status.SCHEMA_MISMATCH, "the menu data", root=tmp_path):
            call()


def test_menu_data_travels_in_snapshots():
    store, restored = MemoryStore(), []
    saves = with_menu(store, value=Card("Docks"), restore=restored.append)
    saves.restore(saves.snapshot())
    saves.save("slot")
    snapshot = saves.read("slot")
    snapshot.menu.minutes = 5
    saves.write("slot", snapshot)
    tool, _ = game(store)
    tool.write("slot", tool.read("slot"))
    assert (restored, saves.read_menu("slot")) == ([Card("Docks")], Card("Docks", 5))


def test_queries_of_a_folder_that_is_not_there_find_nothing_and_make_nothing(tmp_path):
    saves = with_menu(tmp_path / "absent")
    assert (saves.slots(), saves.overview(), saves.kept("a"), saves.latest()) == ([], [], [], None)
    assert (saves.exists("a"), saves.info("a"), saves.read_menu("a"), saves.recover("a")) == (False, None, None, False)
    assert (saves.delete("a"), saves.delete_backup("a", 1), saves.delete_backups("a")) == (False, False, 0)
    assert saves.try_load("a").status is saves.validate("a").status is Status.NOT_FOUND
    assert list(tmp_path.iterdir()) == []


def test_slots_are_sorted_by_code_point_and_leave_out_what_is_no_save(tmp_path):
    for slot in ("b", "a/2", "a/10", "Z", "ab"):
        saves, _ = save_levels(tmp_path, slot, 1, 2)
    saves.save("b", force=True)
    (tmp_path / "screenshots").mkdir()
    (tmp_path / "notes.txt").write_bytes(b"")
    assert saves.slots() == ["Z", "a/10", "a/2", "ab", "b"]
    assert saves.slots("a/") == [line.slot for line in saves.overview("a", limit=2)] == ["a/10", "a/2"]
    assert {type(name) for name in [*saves.slots(), saves.latest(), *saves.kept("b")]} == {SlotName}


def test_latest_is_the_last_written_that_can_be_read(tmp_path, caplog):
    saves, _ = game(tmp_path)
    for slot in ("a", "c", "b", "a"):
        saves.save(slot)
        assert saves.latest() == slot
    saves.delete_backups("a")
    damage(tmp_path / "a/metadata.json")
    assert saves.latest() == "b"
    assert "slot 'a'" in caplog.text


def test_overview_shows_each_slots_error_and_goes_on(tmp_path):
    for slot in ("damaged", "good"):
        saves, _ = save_levels(tmp_path, slot, 1)
    write_save(tmp_path, "newer", {"player": (Schema(int, version=2), 1)})
    damage(tmp_path / "damaged/metadata.json")
    damaged, good, newer = saves.overview()
    assert (damaged.status, damaged.info, saves.exists("damaged")) == (Status.CORRUPT_DATA, None, True)
    assert (good.error, good.info) == (None, saves.info("good"))
    assert (newer.status, newer.info.providers) == (Status.VERSION_TOO_NEW, {"player": 2})
    with refused(Status.CORRUPT_DATA, "slot 'damaged'"):
        saves.info("damaged")


def test_a_playthrough_keeps_its_id_while_its_time_and_generation_advance():
    store, start = MemoryStore(), datetime.now(UTC)
    infos = [save_levels(store, "slot", level)[0].info("slot") for level in range(3)]
    assert len({(info.save_id, info.created_at) for info in infos}) == 1
    assert start <= infos[0].created_at == infos[0].written_at < infos[1].written_at < infos[2].written_at
    assert [info.generation for info in infos] == [1, 2, 3]
    assert [game(store)[0].info("slot", backup=n) for n in (2, 1, None)] == infos


def test_validate_touches_neither_providers_nor_disk(tmp_path):
    write_save(tmp_path, "slot", {"a": (int, 1)})
    provider = Recorder("a", schema=Schema(int, version=2, migrations=[Migration(1)]))
    before = files_in(tmp_path)
    result = registered(tmp_path, provider).validate("slot")
    assert (result.ok, result.migrated, result.info.providers) == (True, {"a": (1, 2)}, {"a": 1})
    assert (provider.log, files_in(tmp_path)) == ([], before)


def test_a_failed_validation_does_not_stop_a_save(tmp_path):
    write_save(tmp_path, "slot", {"player": (str, "text")})
    saves, _ = game(tmp_path)
    assert saves.validate("slot").status is Status.SCHEMA_MISMATCH
    assert saves.save("slot").generation == 2
