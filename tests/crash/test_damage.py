"""No damage to a save loads as wrong data.

Each byte of each file has one of its bits flipped. With LONGSAVE_TEST_ALL_FLIPS=1 it has all eight in turn, as
it always does for compact JSON.
"""

import itertools
import os
from collections import Counter

import pytest
from support.counting_game import STORES, Game, damage, tree_of
from support.simulated_disk import ROOT, SimulatedDisk

from longsave import Binary, Encrypt, Gzip, Json, SaveManager, Status, Zstd

ALL_FLIPS = bool(os.environ.get("LONGSAVE_TEST_ALL_FLIPS"))
FORMATS = {
    "compact": lambda: {"serializer": Json(indent=None)},
    "indented": dict,
    "binary": lambda: {"serializer": Binary()},
    "gzip": lambda: {"transforms": [Gzip()]},
    "zstd": lambda: {"transforms": [Zstd()]},
    "encrypted": lambda: {"transforms": [Encrypt(bytes(32))]},
}
DAMAGE = {Status.CORRUPT_DATA, Status.MISSING_PROVIDER_FILE}


def flips(disk, every_bit, stride=1):
    """Flips one bit of the save at a time, and yields while it is flipped."""
    folder = os.path.join(ROOT, "slot")
    for path in [os.path.join(folder, name) for name in disk.entries(folder) or ()] or [folder + ".save"]:
        whole = disk.read(path)
        for at in range(0, len(whole), stride):
            for bit in range(8) if every_bit else [at % 8]:
                disk.decay(path, whole[:at] + bytes([whole[at] ^ 1 << bit]) + whole[at + 1 :])
                yield os.path.basename(path), at, bit
        disk.decay(path, whole)


@pytest.mark.slow_unless(format=["indented", "binary"])
@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("kind", STORES)
def test_no_flipped_bit_loads_as_wrong_data(kind, format):
    if format == "encrypted":
        pytest.importorskip("cryptography")
    disk, outcomes = SimulatedDisk(), Counter()
    game = Game(disk.store(STORES[kind]), **FORMATS[format]()).save(5)
    info = game.saves.info("slot")
    for flip in flips(disk, ALL_FLIPS or format == "compact"):
        game.play(0)
        result = game.saves.try_load("slot")
        outcomes[result.status.name] += 1
        if result.ok:
            assert (game.level, result.info, game.saves.read_menu("slot"), result.warnings) == (5, info, 5, []), flip
        else:
            assert game.level == 0
            assert result.status in DAMAGE, flip
    assert outcomes["CORRUPT_DATA"] > outcomes.total() / 2
    print(f"\n{kind}, {format}: {outcomes.total()} flips, {dict(outcomes)}")


@pytest.mark.slow_unless(kind=["folder"])
@pytest.mark.parametrize("kind", STORES)
def test_after_a_flipped_bit_fallback_takes_a_backup_of_this_game_and_of_no_other(kind):
    for is_new_game in (False, True):
        disk = SimulatedDisk()
        game = Game(disk.store(STORES[kind]), serializer=Json(indent=None)).save(1, 2)
        if is_new_game:
            game.saves.reset()
        game.save(5)
        for flip in flips(disk, ALL_FLIPS, stride=1 if ALL_FLIPS else 3):
            outcome = game.load(fallback=True)
            assert outcome in (5, *(DAMAGE if is_new_game else [2])), flip


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "text", ["e4567 is no exponent", "9" * 5000, "[" * 500], ids=["exponent", "digits", "brackets"]
)
@pytest.mark.parametrize("file", ["metadata.json", "note.json"])
def test_text_that_lost_its_opening_quote_is_damage_however_large_it_looks(tmp_path, file, text, indent):
    saves = SaveManager(tmp_path, serializer=Json(indent))
    note = saves.track("note", str)
    for note.value in ("older", text):
        saves.save("slot")
    path = tmp_path / "slot" / file
    opening = b'"' + text.encode() if file == "note.json" else b'"' + str(saves.info("slot").save_id).encode()
    path.write_bytes(path.read_bytes().replace(opening, b"2" + text.encode()))
    assert saves.try_load("slot").status is Status.CORRUPT_DATA
    assert saves.load("slot", fallback=True).ok
    assert note.value == "older"


@pytest.mark.parametrize("kind", STORES)
def test_a_file_cut_short_at_any_length_is_damage(kind):
    disk = SimulatedDisk()
    game = Game(disk.store(STORES[kind]), serializer=Json(indent=None)).save(5)
    for name in ("slot/hero.json", "slot/metadata.json") if kind == "folder" else ["slot.save"]:
        path = os.path.join(ROOT, *name.split("/"))
        whole = disk.read(path)
        for length in range(len(whole.rstrip(b"\n"))):
            disk.decay(path, whole[:length])
            assert game.load() is Status.CORRUPT_DATA
        disk.decay(path, whole)


@pytest.mark.parametrize("format", FORMATS)
def test_a_folder_that_mixes_two_saves_is_noticed(tmp_path, format):
    if format == "encrypted":
        pytest.importorskip("cryptography")
    game = Game(tmp_path, **FORMATS[format]()).save(1, 2)
    old, new = tree_of(tmp_path / "_backup/slot_0001"), tree_of(tmp_path / "slot")
    new.pop("metadata.ancestry", None)  # Only sync reads it, and checks it against the rest.
    outcomes = []
    for sources in itertools.product((old, new), repeat=len(new)):
        for name, source in zip(new, sources, strict=True):
            (tmp_path / "slot" / name).write_bytes(source[name])
        outcomes.append(game.load())
        assert game.load(fallback=True) in (1, 2)
    assert outcomes == [1, *[Status.CORRUPT_DATA] * 6, 2]


def test_files_that_changed_places_are_noticed(tmp_path):
    game = Game(tmp_path)
    game.saves.track("other", list[int], default=lambda: [7])
    game.save(1)
    files = tree_of(tmp_path / "slot")
    (tmp_path / "slot/world.json").write_bytes(files["other.json"])
    (tmp_path / "slot/other.json").write_bytes(files["world.json"])
    assert game.load() is Status.CORRUPT_DATA


def test_what_editors_and_version_control_do_is_no_damage(tmp_path):
    game = Game(tmp_path).save(1)
    for path in (tmp_path / "slot").iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n").replace(b"  ", b"\t"))
    (tmp_path / "slot/steam_autocloud.vdf").write_bytes(b"steam")
    assert Game(tmp_path).load() == 1
    game.save(2)
    assert (game.backups(), game.kept(), game.warnings) == ([1], [], [])
    assert (tmp_path / "slot/steam_autocloud.vdf").read_bytes() == b"steam"


def test_an_edit_by_hand_is_damage_unless_the_save_is_editable(tmp_path):
    Game(tmp_path).save(1)
    damage(tmp_path / "slot/hero.json")
    result = Game(tmp_path).saves.try_load("slot")
    assert result.status is Status.CORRUPT_DATA and "longsave accept" in result.message
    settings = Game(tmp_path, editable=True)
    assert settings.saves.load("slot").ok and settings.hero.value.name == "Book"


@pytest.mark.parametrize("kind", STORES)
@pytest.mark.parametrize("harm", ["a letter", "the second half"])
def test_fallback_does_not_bring_back_a_deleted_game(kind, harm, tmp_path):
    game = Game(STORES[kind](tmp_path)).save(1, 2)
    game.saves.delete("slot")
    game.saves.reset()
    game.save(5)
    path = tmp_path / (
        "slot.save" if kind == "zip" else "slot/hero.json" if harm == "a letter" else "slot/metadata.json"
    )
    if harm == "a letter":
        damage(path)
    else:
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert game.load(fallback=True) is Status.CORRUPT_DATA
    assert game.load(backup=1) == 1


@pytest.mark.parametrize("kind", STORES)
def test_when_nothing_is_legible_fallback_goes_by_the_history_or_lists_the_candidates(kind, tmp_path):
    game = Game(STORES[kind](tmp_path)).save(1, 2)
    path = tmp_path / ("slot.save" if kind == "zip" else "slot/metadata.json")
    path.write_bytes(bytes(1000))
    assert game.load(fallback=True) == 1
    game.save(3)
    Game(STORES[kind](tmp_path)).save(4)
    path.write_bytes(bytes(1000))
    result = game.saves.try_load("slot", fallback=True)
    assert result.status is Status.CORRUPT_DATA and "'_backup/slot/0001'" in result.message
    assert Game(STORES[kind](tmp_path), "_backup/slot/0001").load() == 3
