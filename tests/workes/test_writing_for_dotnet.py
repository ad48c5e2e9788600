"""What we write is spelled as Workes.SaveSystem reads it. These check bytes: .NET itself is not run."""

import enum
import gzip
import json
import math
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import pytest

from longsave import Conflict, Gzip, Json, SaveManager, Schema


class School(enum.Enum):
    FROST = 0
    DARK_ARTS = 4


class Gait(enum.Flag):
    WALK = 1
    WALL_RUN = 2


@dataclass
class Wand:
    max_charge: int = 3
    is_cursed: bool = False


@dataclass
class Wizard:
    name: str = "Ysolde"
    familiar: str | None = None
    wands: list[Wand] = field(default_factory=lambda: [Wand()])


def for_dotnet(annotation, version=1):
    return Schema(annotation, version=version, naming="pascal", allow_nan=True)


def manager(root, **options):
    saves = SaveManager(root, **options)
    saves.track("wizard", for_dotnet(Wizard, version=3))
    return saves


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


SPELLINGS = [
    (int, 2**64 - 1, "18446744073709551615"),
    (int, -(2**63), "-9223372036854775808"),
    (bool, True, "true"),
    (int | None, None, "null"),
    (float, 0.1 + 0.2, "0.30000000000000004"),
    (float, 7.0, "7.0"),
    (float, -0.0, "-0.0"),
    (float, math.inf, '"Infinity"'),
    (float, -math.inf, '"-Infinity"'),
    (float, math.nan, '"NaN"'),
    (Decimal, Decimal("2.50"), '"2.50"'),  # As text, which is how its own migrations hand a decimal to its reader.
    (Decimal, Decimal("7922816251426433759.354395033"), '"7922816251426433759.354395033"'),
    (School, School.FROST, '"Frost"'),
    (School, School.DARK_ARTS, '"DarkArts"'),
    (list[School | None], [School.DARK_ARTS, None], '["DarkArts",null]'),
    (Gait, Gait.WALK | Gait.WALL_RUN, '"Walk, WallRun"'),
    (Gait, Gait(0), '"0"'),
    (datetime, datetime(1999, 12, 31, 23, 59, 58), '"1999-12-31T23:59:58"'),
    (datetime, datetime(1999, 12, 31, 23, 59, 58, 123456, UTC), '"1999-12-31T23:59:58.123456+00:00"'),
    (datetime, datetime(2001, 2, 3, tzinfo=timezone(timedelta(hours=-3.5))), '"2001-02-03T00:00:00-03:30"'),
    (datetime, datetime.min, '"0001-01-01T00:00:00"'),
    (timedelta, timedelta(seconds=61), '"00:01:01"'),
    (timedelta, timedelta(days=12, hours=3, milliseconds=250), '"12.03:00:00.2500000"'),
    (timedelta, timedelta(minutes=-45), '"-00:45:00"'),
    (UUID, UUID(int=0xABCDEF), '"00000000-0000-0000-0000-000000abcdef"'),
    (bytes, b"\xff\xfe\xfd\xfc", '"//79/A=="'),
    (bytes, b"", '""'),
    (str, 'né "竜"\n\x02', '"né \\"竜\\"\\n\\u0002"'),
    (list[int], [1, 2], "[1,2]"),
    (dict[str, int], {"snake_case": 1}, '{"snake_case":1}'),
    (dict[int, str], {-7: "a"}, '{"-7":"a"}'),
    (dict[School, int], {School.DARK_ARTS: 2}, '{"DarkArts":2}'),
    (tuple[int, str], (5, "b"), '{"Item1":5,"Item2":"b"}'),
    (Wizard, Wizard(), '{"Name":"Ysolde","Familiar":null,"Wands":[{"MaxCharge":3,"IsCursed":false}]}'),
]


@pytest.mark.parametrize(("annotation", "value", "text"), SPELLINGS, ids=[ascii(text) for *_, text in SPELLINGS])
def test_a_value_is_spelled_as_dotnet_reads_it(annotation, value, text, tmp_path):
    saves = SaveManager(tmp_path, serializer=Json(indent=None))
    cell = saves.track("value", for_dotnet(annotation), default=lambda: value)
    saves.save("slot")
    assert (tmp_path / "slot" / "value.json").read_bytes().decode() == f'{{"SchemaVersion":1,"Data":{text}}}'
    saves.load("slot")
    assert repr(cell.value) == repr(value)


@pytest.mark.parametrize("indent", [2, None])
def test_files_are_utf8_without_a_mark_and_laid_out_like_theirs(indent, tmp_path):
    manager(tmp_path, serializer=Json(indent)).save("slot")
    for name in ("wizard.json", "metadata.json"):
        raw = (tmp_path / "slot" / name).read_bytes()
        separators = (",", ": ") if indent else (",", ":")
        assert raw == json.dumps(json.loads(raw), indent=indent, separators=separators, ensure_ascii=False).encode()


def test_the_metadata_has_every_member_that_dotnet_needs(tmp_path):
    saves = manager(tmp_path, version=5, file_name=lambda key: f"my-{key}")
    saves.register_menu(for_dotnet(Wand, version=2), Wand)
    saves.save("slot")
    envelope = read_json(tmp_path / "slot" / "metadata.json")
    data = envelope["Data"]
    assert envelope["SchemaVersion"] == 1
    assert data["SaveId"] == str(UUID(data["SaveId"]))
    for name in ("CreatedAtUtc", "LastWrittenAtUtc"):
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,7})?\+00:00", data[name])
    notes = data["SerializerMetadata"]
    assert notes["Global"] == {} and {type(text) for each in notes["Providers"].values() for text in each.values()} == {
        str
    }
    assert data["ApplicationMetadata"] == {"SchemaVersion": 2, "Data": {"MaxCharge": 3, "IsCursed": False}}
    (entry,) = data["ProviderManifest"]
    assert (entry["SaveKey"], entry["SchemaVersion"], entry["FileName"]) == ("wizard", 3, "my-wizard.json")
    assert read_json(tmp_path / "slot" / entry["FileName"])["SchemaVersion"] == 3


def test_gzip_wraps_every_file_in_a_plain_stream(tmp_path):
    manager(tmp_path, transforms=[Gzip()]).save("slot")
    files = {path.name: json.loads(gzip.decompress(path.read_bytes())) for path in (tmp_path / "slot").iterdir()}
    assert sorted(files) == ["metadata.json.gz", "wizard.json.gz"]
    assert files["metadata.json.gz"]["Data"]["ProviderManifest"][0]["FileName"] == "wizard.json.gz"
    assert files["wizard.json.gz"]["Data"]["Name"] == "Ysolde"


def test_slots_and_backups_are_where_dotnet_looks(tmp_path):
    saves = manager(tmp_path, backups=2)
    for _ in range(4):
        saves.save("profile/slot")
    generations = {
        path.parent.relative_to(tmp_path).as_posix(): read_json(path)["Data"]["Generation"]
        for path in tmp_path.rglob("metadata.json")
    }
    assert generations == {"profile/slot": 4, "_backup/profile/slot_0001": 3, "_backup/profile/slot_0002": 2}


def test_a_kept_save_is_not_where_dotnet_would_list_it_as_a_slot(tmp_path):
    saves = manager(tmp_path)
    saves.save("slot")
    saves.save("slot", force=True)
    assert saves.kept("slot")
    assert {path.relative_to(tmp_path).parts[0] for path in tmp_path.rglob("metadata.json")} == {"slot", "_backup"}


def resave_as_dotnet(folder, **changes):
    """It writes the members that it knows, and drops the rest."""
    theirs = ["SaveId", "CreatedAtUtc", "LastWrittenAtUtc", "SerializerMetadata", "ApplicationMetadata"]
    data, wizard = read_json(folder / "metadata.json")["Data"], read_json(folder / "wizard.json")
    manifest = [{k: entry[k] for k in ("SaveKey", "SchemaVersion", "FileName")} for entry in data["ProviderManifest"]]
    metadata = {**{name: data[name] for name in theirs}, "ProviderManifest": manifest}
    wizard["Data"].update(changes)
    (folder / "metadata.json").write_text(json.dumps({"SchemaVersion": 1, "Data": metadata}), encoding="utf-8")
    (folder / "wizard.json").write_text(json.dumps(wizard), encoding="utf-8")


def test_a_save_that_dotnet_wrote_over_ours_is_a_conflict_until_it_is_loaded(tmp_path):
    saves = manager(tmp_path)
    first = saves.save("slot")
    resave_as_dotnet(tmp_path / "slot", Name="Maud")
    with pytest.raises(Conflict):
        saves.save("slot")
    saves.load("slot")
    assert saves.save("slot").save_id == first.save_id
    assert saves.read("slot")["wizard"].name == "Maud"


def test_a_whole_save_version_that_dotnet_dropped_must_be_assumed(tmp_path):
    manager(tmp_path, version=2).save("slot")
    resave_as_dotnet(tmp_path / "slot")
    refused = manager(tmp_path, version=2).try_load("slot")
    assert not refused.ok
    assert "assume_version" in refused.message
    assert manager(tmp_path, version=2, assume_version=2).try_load("slot").ok
