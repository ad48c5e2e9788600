"""Bad input gives its status, says the cause and the way out, and changes neither the game nor the disk."""

import json
import shutil

import pytest
from support.games import (
    GatedStore,
    Player,
    Recorder,
    damage,
    files_in,
    game,
    level_in,
    refused,
    registered,
    save_levels,
    write_save,
)

from longsave import Encrypt, Limits, MemoryStore, Schema, Status, StoreFailed, Verifier, signing


def edit(path, change):
    envelope = json.loads(path.read_text(encoding="utf-8"))
    change(envelope["Data"])
    path.write_text(json.dumps(envelope), encoding="utf-8")


def resaved(schema, value, **options):
    def spoil(slot):
        shutil.rmtree(slot)
        write_save(slot.parent, slot.name, {"player": (schema, value)}, **options)

    return spoil


def leave_only_a_torn_copy(slot):
    damage(slot / "player.json")
    slot.rename(slot.with_name("slot_tmp"))


SPOILED = {
    "cut file": (lambda slot: damage(slot / "player.json"), {}, Status.CORRUPT_DATA, ["player.json", "fallback=True"]),
    "cut metadata": (lambda slot: damage(slot / "metadata.json"), {}, Status.CORRUPT_DATA, ["metadata.json"]),
    "no metadata": (lambda slot: (slot / "metadata.json").unlink(), {}, Status.CORRUPT_DATA, ["metadata.json"]),
    "hand edit": (
        lambda slot: edit(slot / "player.json", lambda data: data.update(level=99)),
        {},
        Status.CORRUPT_DATA,
        ["edited by hand", "editable=True"],
    ),
    "no file": (
        lambda slot: (slot / "player.json").unlink(),
        {"missing_file": "skip"},
        Status.MISSING_PROVIDER_FILE,
        ["player.json", "fallback=True"],
    ),
    "wrong type": (resaved(dict[str, str], {"level": "high"}), {}, Status.SCHEMA_MISMATCH, ["level", "int", "'high'"]),
    "no step": (resaved(Player, Player()), {"version": 2}, Status.MIGRATION_FAILED, ["Add SaveMigration(1"]),
    "newer": (resaved(Schema(Player, version=2), Player()), {}, Status.VERSION_TOO_NEW, ["Update the game"]),
    "torn": (leave_only_a_torn_copy, {}, Status.RECOVERY_FAILED, ["interrupted", "force=True"]),
    "too large": (
        resaved(Player, Player("x" * 5000)),
        {"limits": Limits(max_bytes=1000)},
        Status.TOO_LARGE,
        ["max_bytes"],
    ),
    "other key": (
        lambda slot: resaved(Player, Player(), transforms=[Encrypt(bytes(32))])(slot),
        {},
        Status.WRONG_KEY,
        ["also_read"],
    ),
}


@pytest.mark.parametrize(("spoil", "options", "status", "words"), SPOILED.values(), ids=SPOILED)
def test_a_save_that_cannot_be_loaded(tmp_path, spoil, options, status, words):
    write_save(tmp_path, "slot", {"first": (int, 5), "player": (Player, Player(level=5))})
    spoil(tmp_path / "slot")
    saves = registered(tmp_path, first := Recorder("first"), **options)
    player, before = saves.track("player", Player), files_in(tmp_path)
    for result in (saves.validate("slot"), saves.try_load("slot")):
        assert (result.ok, result.status, result.error.status) == (False, status, status)
        assert result.message == str(result.error)
    for call in (saves.read, saves.upgrade, lambda slot: saves.load(slot, missing_ok=True)):
        with refused(status, "slot 'slot'", *words):
            call("slot")
    assert (first.log, player.value) == ([], Player())
    with refused(status, "force=True"):
        saves.save("slot")
    assert files_in(tmp_path) == before
    saves.save("slot", force=True)
    assert (saves.load("slot").ok, len(saves.kept("slot"))) == (True, 1)


def test_a_damaged_save_is_not_replaced_even_if_it_was_never_loaded(tmp_path):
    save_levels(tmp_path, "slot", 1)
    damage(tmp_path / "slot/metadata.json")
    with refused(Status.CORRUPT_DATA, "force=True", root=tmp_path):
        game(tmp_path)[0].save("slot")


def test_an_unsigned_save_is_refused_by_a_verifier(tmp_path):
    save_levels(tmp_path, "slot", 1)
    saves, _ = game(tmp_path, verifier=Verifier(signing.keypair().public, subject="kit"))
    with refused(Status.BAD_SIGNATURE, root=tmp_path):
        saves.load("slot")


def test_a_store_that_fails_can_be_tried_again():
    store = GatedStore()
    saves, _ = save_levels(store, "slot", 1)
    store.failure = StoreFailed("the disk is full.")
    with refused(Status.STORE_FAILED, "disk is full"):
        saves.save("slot")
    store.failure = None
    assert saves.save("slot").generation == 2


def test_try_load_and_validate_raise_nothing_whatever_the_games_own_store_does():
    store = MemoryStore()
    store.read = lambda *arguments, **options: 1 / 0
    saves, _ = game(store)
    for result in (saves.validate("slot"), saves.try_load("slot")):
        assert (result.status, type(result.error.__cause__)) == (Status.PROVIDER_FAILED, ZeroDivisionError)


def test_a_file_in_place_of_the_folder_is_a_store_failure(tmp_path):
    (tmp_path / "saves").write_bytes(b"")
    with refused(Status.STORE_FAILED, "try again", root=tmp_path):
        game(tmp_path / "saves")[0].save("slot")


def test_a_state_past_the_limit_is_not_saved(tmp_path):
    saves, player = save_levels(tmp_path, "slot", 1, limits=Limits(max_bytes=1000))
    player.value.name = "x" * 5000
    with refused(Status.TOO_LARGE, "max_bytes", root=tmp_path):
        saves.save("slot")


@pytest.mark.parametrize("meet", ["load", "save", "miss"])
def test_a_slot_that_someone_else_changed_is_a_conflict(tmp_path, meet):
    saves, _ = game(tmp_path)
    if meet != "miss":
        save_levels(tmp_path, "slot", 1)
    saves.save("slot") if meet == "save" else saves.load("slot", missing_ok=True)
    save_levels(tmp_path, "slot", 2)
    with refused(Status.CONFLICT, "someone else", "force=True", root=tmp_path):
        saves.save("slot")
    saves.load("slot")
    saves.save("slot")
    assert level_in(tmp_path, "slot") == 2


def test_a_slot_that_was_never_met_is_overwritten_with_a_backup():
    store = MemoryStore()
    for level in (1, 2):
        save_levels(store, "slot", level)
    assert [level_in(store, "slot", backup=n) for n in (None, 1)] == [2, 1]


def test_a_strict_editable_save_accepts_a_hand_edit_and_still_checks_it(tmp_path):
    saves, player = save_levels(tmp_path, "slot", 1, editable=True, strict=True)
    edit(tmp_path / "slot/player.json", lambda data: data.update(level=99))
    assert (saves.load("slot").ok, player.value.level) == (True, 99)
    edit(tmp_path / "slot/player.json", lambda data: data.update(level="high"))
    assert saves.try_load("slot").status is Status.SCHEMA_MISMATCH


def foreign_save(root, manifest):
    """As another program would write it: no checksums, no serializer section, and an id that is no GUID."""
    (root / "slot").mkdir()
    metadata = {"SaveId": "first", "CreatedAtUtc": "2020-01-01T00:00:00Z", "LastWrittenAtUtc": "2020-01-01T00:00:00Z"}
    if manifest is not None:
        metadata["ProviderManifest"] = [{"SaveKey": k, "SchemaVersion": 1, "FileName": name} for k, name in manifest]
    for name, data in [("metadata", metadata), ("player", {"level": 5})]:
        (root / f"slot/{name}.json").write_text(json.dumps({"SchemaVersion": 1, "Data": data}), encoding="utf-8")


@pytest.mark.parametrize("manifest", [None, [("player", "player.json")]])
def test_a_save_without_checksums_loads_with_a_warning_and_can_be_saved_over(tmp_path, manifest):
    foreign_save(tmp_path, manifest)
    saves, player = game(tmp_path)
    (warning,) = saves.load("slot").warnings
    assert ("no checksums" in warning, player.value.level) == (True, 5)
    info = saves.save("slot")
    assert (info.save_id, info.created_at.year, saves.load("slot").warnings) == ("first", 2020, [])


@pytest.mark.parametrize(
    "manifest", [[("player", "player.json"), ("player", "b.json")], [("player", "../player.json")]]
)
def test_a_repeated_key_or_an_unsafe_name_in_the_manifest_is_corruption(tmp_path, manifest):
    foreign_save(tmp_path, manifest)
    with refused(Status.CORRUPT_DATA, "manifest", root=tmp_path):
        game(tmp_path)[0].load("slot")


def test_without_a_manifest_a_missing_file_is_an_error_unless_skipped(tmp_path):
    foreign_save(tmp_path, None)
    with refused(Status.MISSING_PROVIDER_FILE, "'quests'", 'missing_file="skip"', root=tmp_path):
        registered(tmp_path, Recorder("quests")).load("slot")
    saves = registered(tmp_path, quests := Recorder("quests", 3), missing_file="skip")
    player = saves.track("player", Player)
    saves.load("slot")
    assert (player.value.level, quests.state) == (5, 3)


class Text:
    """A serializer whose stored metadata counts the saves, and that can be made to read back something else."""

    extension = ".txt"

    def __init__(self):
        self.count, self.validated, self.spoil = 0, [], lambda data: data

    def write_metadata(self, context):
        self.count += 1
        context.metadata["count"] = str(self.count)

    def validate_metadata(self, context):
        self.validated.append(context.metadata["count"])

    def dumps(self, data, context):
        return json.dumps(data).encode()

    def loads(self, raw, context):
        return self.spoil(json.loads(raw))


def test_a_backup_is_read_with_its_own_serializer_metadata(tmp_path):
    saves, _ = save_levels(tmp_path, "slot", 1, 2, serializer=(text := Text()))
    saves.load("slot", backup=1)
    assert text.validated[-1] == "1"


def test_a_serializer_that_does_not_read_back_what_it_wrote_cancels_the_save(tmp_path):
    saves, _ = save_levels(tmp_path, "slot", 1, serializer=(text := Text()))
    text.spoil = str
    with refused(Status.PROVIDER_FAILED, "Text", root=tmp_path):
        saves.save("slot")


class Reversed:
    suffix = ".rev"

    def encode(self, data):
        return data[::-1]

    def decode(self, data, max_bytes):
        return data[::-1]


def test_a_transform_covers_the_metadata_and_its_error_fails_the_load(tmp_path):
    saves, _ = save_levels(tmp_path, "slot", 1, transforms=[transform := Reversed()])
    assert json.loads((tmp_path / "slot/metadata.json.rev").read_bytes()[::-1])["SchemaVersion"] == 1
    transform.decode = lambda data, max_bytes: 1 / 0
    with refused(Status.CORRUPT_DATA, ".rev", root=tmp_path):
        saves.load("slot")
    transform.suffix = "rev"
    with refused(Status.INVALID_REQUEST, "a dot"):
        game(tmp_path, transforms=[transform])


def test_a_transform_that_does_not_read_back_what_it_wrote_cancels_the_save(tmp_path):
    saves, _ = save_levels(tmp_path, "slot", 1, transforms=[transform := Reversed()])
    transform.encode = lambda data: data[:-1]
    with refused(Status.PROVIDER_FAILED, ".rev", root=tmp_path):
        saves.save("slot")
