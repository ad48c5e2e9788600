"""A player's slip in a settings file costs one setting, is explained, and leaves the file to be found."""

import enum
import random
from dataclasses import dataclass, field, replace
from datetime import time
from typing import Annotated, Any, Literal

import pytest
from annotated_types import Interval

from longsave import Conflict, Migration, SaveManager, Schema, SchemaMismatch, Status, parse, rename


class Quality(enum.Enum):
    LOW = 1
    HIGH = 2
    VERY_HIGH = 3


class Action(enum.Enum):
    JUMP = 1
    FIRE = 2


@dataclass
class Video:
    size: tuple[int, int] = (1280, 720)
    quality: Quality = Quality.LOW
    fullscreen: bool = False


@dataclass
class Settings:
    name: str = "Rook"
    volume: Annotated[float, Interval(ge=0, le=1)] = 0.8
    video: Video = field(default_factory=Video)
    keys: dict[Action, str] = field(default_factory=lambda: {Action.JUMP: "space", Action.FIRE: "x"})
    alarm: time = time(7)
    language: Literal["en", "de"] = "en"
    mods: list[str] = field(default_factory=list)
    folder: str = ""
    colour: list[int] = field(default_factory=lambda: [1, 2, 3])
    notes: dict[str, Any] = field(default_factory=dict)
    fewest: int = 1
    most: int = 5

    def __check__(self):
        if self.fewest > self.most:
            raise ValueError("the range is empty")


VIDEO = Video((1920, 1080), Quality.HIGH, True)
KEYS = {Action.JUMP: "z", Action.FIRE: "c"}
MINE = Settings("Zoë", 0.3, VIDEO, KEYS, time(3, 4), "de", ["a", "b"], "x // y", [9, 8, 7], {"n": 6}, 2, 9)


def game(root, schema=Settings, default=None, **options):
    saves = SaveManager(root, editable=True, backups=0, **options)
    return saves, saves.track("settings", schema, default=default)


def edited(root, old="", new="", encoding="utf-8", schema=Settings):
    saves, settings = game(root, schema)
    settings.value = MINE
    saves.save("config")
    path = root / "config/settings.json"
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_bytes(text.replace(old, new, 1).encode(encoding))
    return path


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"HIGH"', '"high"'),
        ("1920", "1920.0"),
        ('"SchemaVersion": 1', '"SchemaVersion": 1.0'),
        ('"de"', '"DE"'),
        ('"JUMP"', '"jump"'),
        ('"volume"', '"Volume"'),
        ('"volume"', "volume"),
        ("true", "True"),
        ("0.3,", "0.3"),
        ("0.3,", '0.3, // a "quiet" [one'),
        ("0.3,", "0.3 # quiet"),
        ("0.3,", "/* was\n0.5 */ 0.3,"),
        ("1080", "1080,"),
        ('"most": 9', '"most": 9,'),
        ('"most": 9', '"most": 9, "most": 9'),
    ],
)
def test_what_has_one_meaning_loads_as_the_clean_file_does(old, new, tmp_path):
    edited(tmp_path, old, new)
    saves, settings = game(tmp_path)
    assert saves.load("config").warnings == []
    assert repr(settings.value) == repr(MINE)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_any_unicode_encoding_loads(encoding, tmp_path):
    edited(tmp_path, encoding=encoding)
    saves, settings = game(tmp_path)
    assert (saves.load("config").warnings, settings.value) == ([], MINE)


@pytest.mark.parametrize(
    ("new", "encoding", "cause"),
    [("0.3", "utf-16", "UTF-16"), ("0.3 // mine", "utf-8", "no comments"), ("[1,]", "utf-8", "trailing comma")],
)
def test_a_strict_manager_names_what_is_not_json(new, encoding, cause, tmp_path):
    edited(tmp_path, "0.3", new, encoding)
    assert cause in game(tmp_path, strict=True)[0].try_load("config").message


MISTAKES = [
    ("0.3", '"loud"', {"volume": 0.8}, '"volume" is "loud", but must be a number that is at least 0 and at most 1.'),
    ("0.3", "30", {"volume": 0.8}, "is 30, but must be a number that is at least 0 and at most 1. The game uses 0.8."),
    ("0.3", "0,3", {"volume": 0.8}, '"volume" is 0,3,'),
    ("0.3,", "", {"volume": 0.8}, '"volume" is empty'),
    (
        '"volume"',
        '"volme"',
        {"volume": 0.8},
        '"volme" is not a setting, so its value 0.3 is ignored. Did you mean "vol',
    ),
    ('"volume":', '"volume"', {"volume": 0.8}, 'at line 5, "volume" 0.3 is not a name, a colon and a value'),
    ("0.3,", '0.3, "volume": 0.4,', {"volume": 0.4}, 'at line 5, "volume" is given again'),
    ("0.3,", '0.3, "VOLUME": 0.4,', {}, '"VOLUME" is ignored, as "volume" is given too'),
    ('"Data"', '"volume": 1, "Data"', {}, 'at line 3, "volume" is outside "Data"'),
    ('"HIGH"', '"ultra"', {"video": replace(VIDEO, quality=Quality.LOW)}, 'one of "LOW", "HIGH", "VERY_HIGH"'),
    ('"HIGH"', '"HIGH', {"video": replace(VIDEO, quality=Quality.LOW)}, '"video.quality" is "HIGH,'),
    ("true", "1", {"video": replace(VIDEO, fullscreen=False)}, "must be true or false"),
    ("1920", "1920.5", {"video": replace(VIDEO, size=(1280, 720))}, "2 items in [ ], each a whole number"),
    ('"JUMP"', '"JMUP"', {"keys": KEYS | {Action.JUMP: "space"}}, 'Did you mean "JUMP"?'),
    ('"z"', "5", {"keys": KEYS | {Action.JUMP: "space"}}, '"keys.JUMP" is 5, but must be text in double quotes'),
    ("03:04:00", "T03.04", {"alarm": time(7)}, '"alarm" is "T03.04", but must be a time such as'),
    ('"de"', '"fr"', {"language": "en"}, 'one of "de", "en"'),
    ('"a"', "a", {"mods": ["b"]}, '"mods[0]" is a,'),
    ("x // y", "D:\\Games", {"folder": ""}, "Write each \\ as \\\\."),
    ("x // y", "D:\\new", {"folder": ""}, "Write each \\ as \\\\."),
    (" 8,", ' "green",', {"colour": [1, 2, 3]}, '"colour" is [9, "green", 7]'),
    ('"n": 6', '"n": six', {"notes": {}}, '"notes.n" is six'),
    ('"fewest": 2', '"fewest": 20', {"fewest": 1}, '"fewest" is 20, which the game does not accept with the other'),
]


@pytest.mark.parametrize(("old", "new", "lost", "words"), MISTAKES, ids=[each[1] for each in MISTAKES])
def test_a_mistake_costs_one_setting_and_the_file_is_kept(old, new, lost, words, tmp_path):
    typed = edited(tmp_path, old, new).read_bytes()
    saves, settings = game(tmp_path)
    (warning,) = saves.load("config").warnings
    assert warning.startswith("settings.json: ") and words in warning
    assert settings.value == replace(MINE, **lost)
    saves.save("config")
    assert (tmp_path / "_backup/_kept/config/0001-edited/settings.json").read_bytes() == typed
    assert (saves.load("config").warnings, settings.value) == ([], replace(MINE, **lost))


def test_text_in_a_legacy_encoding_costs_only_that_text(tmp_path):
    edited(tmp_path, encoding="cp1252")
    saves, settings = game(tmp_path)
    assert "Save the file as UTF-8." in saves.load("config").warnings[0]
    assert settings.value == replace(MINE, name="Rook")


@pytest.mark.parametrize(("new", "kept"), [("0.4", []), ("0.4 /* mine */", ["_kept/config/0001-edited"])])
def test_a_good_edit_is_kept_only_for_its_comments(new, kept, tmp_path):
    edited(tmp_path, "0.3", new)
    saves, settings = game(tmp_path)
    saves.load("config")
    saves.save("config")
    assert (settings.value.volume, saves.kept("config")) == (0.4, kept)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"keys": {', '"keys": [', "the [ of line 14 has no ]"),
        ('"video": {', '"video": ', "more after the last }"),
        ("0.3", "/* 0.3", "at line 5, a comment"),
        ('"name"', '"$type": "Other", "name"', "Other"),
    ],
)
def test_a_file_whose_structure_is_broken_is_refused_and_not_overwritten(old, new, words, tmp_path):
    path = edited(tmp_path, old, new)
    saves, _ = game(tmp_path)
    result = saves.try_load("config")
    assert not result.ok and words in result.message
    with pytest.raises(type(result.error)):
        saves.save("config")
    assert new in path.read_text(encoding="utf-8")


def test_the_providers_own_default_stands_in(tmp_path):
    edited(tmp_path, "0.3", "null")
    saves, settings = game(tmp_path, default=lambda: Settings(volume=0.1))
    saves.load("config")
    assert settings.value == replace(MINE, volume=0.1)


def test_a_mistake_from_before_an_update_is_mended_after_the_migration(tmp_path):
    edited(tmp_path, '"volume": 0.3', '"loudness": 0.3, "vsync": yes')
    saves, settings = game(
        tmp_path, Schema(Settings, version=2, migrations=[Migration(1, rename("loudness", "volume"))])
    )
    (warning,) = saves.load("config").warnings
    assert ("vsync" in warning, settings.value) == (True, MINE)


def test_settings_with_pascal_names_are_mended_too(tmp_path):
    schema = Schema(Settings, naming="pascal")
    edited(tmp_path, '"n": 6', '"n": six', schema=schema)
    saves, settings = game(tmp_path, schema)
    assert len(saves.load("config").warnings) == 1
    assert settings.value == replace(MINE, notes={})


def test_a_copy_has_the_file_as_the_player_left_it(tmp_path):
    typed = edited(tmp_path, "0.3", "0.3, // mine").read_bytes()
    saves, settings = game(tmp_path)
    saves.copy("config", "spare")
    saves.load("spare")
    assert ((tmp_path / "spare/settings.json").read_bytes(), settings.value) == (typed, MINE)


def test_an_edit_made_while_the_game_runs_is_not_overwritten(tmp_path):
    path = edited(tmp_path)
    saves, _ = game(tmp_path)
    saves.load("config")
    path.write_bytes(path.read_bytes().replace(b"0.3", b"0.4 // mine"))
    with pytest.raises(Conflict):
        saves.save("config")


def test_a_comment_added_while_the_game_runs_is_kept(tmp_path):
    path = edited(tmp_path)
    saves, _ = game(tmp_path)
    saves.load("config")
    path.write_bytes(path.read_bytes().replace(b"0.3,", b"0.3, // mine"))
    saves.save("config")
    assert saves.kept("config") == ["_kept/config/0001-edited"]


@dataclass
class Room:
    exits: "list[Room]" = field(default_factory=list)
    size: int = 1


def test_a_mistake_in_a_cycle_is_mended_or_refused_and_cuts_no_link(tmp_path):
    saves, room = game(tmp_path, Room)
    room.value.exits.append(Room([room.value], 77))
    saves.save("config")
    path = tmp_path / "config/settings.json"
    path.write_bytes(path.read_bytes().replace(b"77", b'"big"'))
    saves.load("config")
    assert room.value.exits[0].exits[0] is room.value
    path.write_bytes(path.read_bytes().replace(b'"size": 1', b'"size": null'))
    assert saves.try_load("config").status is Status.SCHEMA_MISMATCH


def test_a_value_that_doubles_at_each_level_is_quoted_briefly(tmp_path):
    saves, cell = game(tmp_path, dict[str, Any])
    doubling = []
    for _ in range(100):
        doubling = [doubling, doubling]
    cell.value = {"volume": doubling}
    saves.save("config")
    (warning,) = game(tmp_path)[0].load("config").warnings
    assert len(warning) < 250


def test_no_stray_key_press_crashes_or_silently_changes_another_line(tmp_path):
    path, dice = edited(tmp_path), random.Random(1)
    text, (saves, settings), loaded = path.read_text(encoding="utf-8"), game(tmp_path), 0
    for _ in range(300):
        at = dice.randrange(len(text))
        typed = dice.choice(["", *"\"',:{}[]\\/#x1 \n"])
        path.write_text(text[:at] + typed + text[at + dice.randrange(2) :], encoding="utf-8")
        result = saves.try_load("config")
        assert result.status in (Status.OK, Status.CORRUPT_DATA)
        if result.ok:
            loaded += 1
            changed = [name for name, value in vars(MINE).items() if value != vars(settings.value)[name]]
            assert len(changed) <= 1 or result.warnings
    assert loaded > 200


@pytest.mark.parametrize("text", ["T03.04", "03.04", "03:04.5", "0304,5"])
def test_a_fraction_of_an_hour_or_a_minute_is_no_time(text):
    with pytest.raises(SchemaMismatch):
        parse(text, time)
