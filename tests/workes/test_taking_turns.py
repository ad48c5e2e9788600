"""A .NET game and a Python one share a slot. These check bytes: .NET itself is not run."""

import json
import shutil
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import pytest
from support.dotnet import data_for_dotnet, save_as_dotnet
from support.games import refused
from support.sameness import assert_same

from longsave import Binary, Gzip, Limits, SaveManager, SaveMigration, Schema, Status


class Wand:
    charge: int

    def __init__(self):
        self.charge = 3


class Staff(Wand):
    pass


@dataclass
class Wizard:
    name: str = "Ysolde"
    spells: list[str] = field(default_factory=list)
    master: "Wizard | None" = None


def shared(annotation):
    return Schema(annotation, naming="pascal", types=[Wand])


def own_master():
    wizard = Wizard()
    wizard.master = wizard
    return wizard


def nested(depth):
    return [nested(depth - 1)] if depth else 1


AUTUMN = datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Oslo"))
REWRITTEN = [
    (list[list[int]], [[]] * 2, [[], []]),
    (list[Wand], [Wand()] * 2, [{"Charge": 3}] * 2),
    (datetime, AUTUMN, "2024-10-27T02:30:00+01:00"),
    (dict[datetime, int], {AUTUMN: 1}, {"2024-10-27T02:30:00+01:00": 1}),
    (datetime, datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=2), "Home")), "2024-01-01T00:00:00+02:00"),
    (dict[str, int], {"$gold": 1, "$$gems": 2, "$root": 3}, {"$gold": 1, "$$gems": 2, "$root": 3}),
    (deque[int], deque([1], 5), [1]),
    (defaultdict[str, int], defaultdict(None, a=1), {"a": 1}),
    (tuple[list[Decimal], Sequence[Decimal | None]], ([Decimal(1)],) * 2, {"Item1": ["1"], "Item2": ["1"]}),
    (list[str], ["lore " * 400] * 2, ["lore " * 400] * 2),
    (Any, nested(55), nested(55)),
]


@pytest.mark.parametrize(("annotation", "value", "theirs"), REWRITTEN, ids=range(len(REWRITTEN)))
def test_dotnet_gets_a_plain_tree_and_python_all_that_it_saved(annotation, value, theirs, tmp_path):
    saves = SaveManager(tmp_path)
    saves.track("value", shared(annotation), default=lambda: value)
    saves.register_menu(shared(annotation), lambda: value)
    saves.save("slot")
    assert data_for_dotnet(tmp_path / "slot/value.json") == theirs
    assert data_for_dotnet(tmp_path / "slot/metadata.json")["ApplicationMetadata"]["Data"] == theirs
    assert_same(value, saves.read("slot")["value"])
    assert_same(value, saves.read_menu("slot"))


MISREAD = [
    (Wizard, own_master(), "at Master", "link back"),
    (list[Wand], [Wand(), Staff()], "at [1]", "Staff where Wand is declared"),
    (list[Wand | Wizard], [Wizard()], "at [0]", "Wizard where"),
    (dict[str, Any], {"spot": (1, 2)}, "at spot", "tuple"),
    (list[Decimal | str], [Decimal(1)], "at [0]", "Decimal where"),
    (dict[tuple[int, int], int], {(1, 2): 3}, "at the root", "keys"),
    (list[dict[str, int]], [{"$ref": 1}], "at [0]", "'$ref'"),
    (Wizard, Wizard(name=5), "at Name", "annotation"),
    (list[str], ["\ud800"], "at [0]", "surrogate"),
    (Any, nested(70), "at [0][0]", "60 levels"),
    (tuple[(int,) * 8], (0,) * 8, "at the root", "seven"),
    (datetime, datetime(1800, 1, 1, tzinfo=ZoneInfo("America/New_York")), "at the root", "offset"),
]


@pytest.mark.parametrize(("annotation", "value", "path", "words"), MISREAD, ids=[each[-1] for each in MISREAD])
def test_what_dotnet_would_misread_is_refused_in_its_formats_only(annotation, value, path, words, tmp_path):
    ours, theirs = SaveManager(tmp_path, serializer=Binary()), SaveManager(tmp_path)
    for saves in (ours, theirs):
        saves.track("value", shared(annotation), default=lambda: value)
    with refused(Status.SCHEMA_MISMATCH, ".NET", path, words):
        theirs.save("slot")
    assert not theirs.exists("slot")
    ours.save("slot")
    assert theirs.load("slot").ok


def test_copies_of_copies_stop_at_the_limit(tmp_path):
    doubling = []
    for _ in range(50):
        doubling = [doubling, doubling]
    saves = SaveManager(tmp_path, limits=Limits(1 << 20))
    saves.track("value", shared(Any), default=lambda: doubling)
    with refused(Status.TOO_LARGE):
        saves.save("slot")


def game(root, **options):
    saves = SaveManager(root, **options)
    return saves, saves.track("wizard", shared(Wizard)), saves.track("diary", dict[str, Any])


def test_an_object_that_two_providers_hold_is_whole_for_dotnet_and_one_for_python(tmp_path):
    saves, wizard, diary = game(tmp_path)
    diary.value["spells"] = wizard.value.spells
    saves.save("slot")
    assert data_for_dotnet(tmp_path / "slot/wizard.json") == {"Name": "Ysolde", "Spells": [], "Master": None}
    saves.load("slot")
    assert diary.value["spells"] is wizard.value.spells


def test_an_edit_by_hand_outranks_the_form_that_python_kept(tmp_path):
    saves = SaveManager(tmp_path, editable=True)
    cell = saves.track("value", shared(list[list[int]]), default=lambda: [[1]] * 2)
    saves.save("slot")
    path = tmp_path / "slot/value.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"Data": [[1], [2]]}))
    saves.load("slot")
    assert cell.value == [[1], [2]]


@pytest.mark.parametrize("transforms", [[], [Gzip()]], ids=repr)
def test_a_provider_that_only_python_has_outlives_any_number_of_dotnet_saves(transforms, tmp_path):
    saves, _, diary = game(tmp_path, backups=0, transforms=transforms)
    for day in (1, 2):
        diary.value["day"] = (day, "rain")
        saves.save("slot")
        for _ in range(3):
            save_as_dotnet(tmp_path / "slot", {"wizard": {"Name": f"Maud {day}"}}, gzipped=bool(transforms))
        saves, wizard, diary = game(tmp_path, backups=0)
        assert "saved by .NET without 'diary'" in saves.load("slot").warnings[0]
        assert (wizard.value.name, diary.value) == (f"Maud {day}", {"day": (day, "rain")})
    saves.save("slot")
    spares = data_for_dotnet(next((tmp_path / "slot").glob("metadata.*")))["SerializerMetadata"]["Providers"]
    assert list(spares["longsave.spares"]) == ["diary"]


@pytest.mark.parametrize(("changes", "wanted"), [({}, {"day": 1}), ({"SaveId": "another game"}, {})])
def test_without_a_copy_in_the_metadata_it_comes_from_a_backup_of_that_playthrough(changes, wanted, tmp_path):
    saves, _, diary = game(tmp_path)
    diary.value["day"] = 1
    saves.save("slot")
    shutil.copytree(tmp_path / "slot", tmp_path / "_backup/slot_0001")
    save_as_dotnet(tmp_path / "slot", {"wizard": {}}, SerializerMetadata=None, **changes)
    warnings = saves.load("slot").warnings
    assert diary.value == wanted
    assert any("'diary', which is taken from backup 1" in each for each in warnings) == bool(wanted)


@pytest.mark.parametrize("gzipped", [False, True])
@pytest.mark.parametrize("transforms", [[], [Gzip()]], ids=repr)
def test_a_slot_of_dotnets_keeps_its_format_and_its_keys_under_any_naming(transforms, gzipped, tmp_path):
    save_as_dotnet(tmp_path / "slot", {"bags": {"$a": [1], "$$b": [2]}}, gzipped=gzipped)
    path = tmp_path / ("slot/bags.json" + ".gz" * gzipped)
    saves = SaveManager(tmp_path, transforms=transforms)
    bags = saves.track("bags", dict[str, list[int]])
    assert (saves.upgrade("slot").rewritten, saves.upgrade("slot").rewritten) == (True, False)
    for _ in range(2):
        saves.load("slot")
        bags.value["c"] = bags.value["$a"]
        saves.save("slot")
        assert data_for_dotnet(path) == {"$a": [1], "$$b": [2], "c": [1]}
    saves.reset()
    bags.value = dict.fromkeys("xy", [])  # noqa: RUF024
    saves.save("slot")
    assert data_for_dotnet(path) == {"x": [], "y": []}


@pytest.mark.parametrize("options", [{}, {"version": 2, "assume_version": 1, "migrations": [SaveMigration(1)]}])
def test_dollar_keys_of_a_provider_that_only_dotnet_has_are_carried_and_copied_as_they_are(options, tmp_path):
    bank = {"$gold": 1, "Guard": {"$type": "Game.Orc, Game", "Hp": 3}}
    save_as_dotnet(tmp_path / "slot", {"wizard": {}, "bank": bank}, gzipped=True)
    saves, _, _ = game(tmp_path, **options)
    saves.copy("slot", "copy")
    saves.load("copy")
    saves.save("copy")
    assert data_for_dotnet(tmp_path / "copy/bank.json.gz") == bank


def test_a_forgotten_naming_is_named(tmp_path):
    save_as_dotnet(tmp_path / "slot", {"wizard": {"Name": "Maud", "Spells": []}})
    saves = SaveManager(tmp_path)
    saves.track("wizard", Wizard)
    message = saves.try_load("slot").message
    assert 'naming="pascal"' in message and "Migration" not in message
