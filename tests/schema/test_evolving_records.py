"""Records that change between releases with no `Migration`: by defaults, hooks and contracts."""

import enum
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Annotated

import pytest
from annotated_types import Ge
from support.games import refused

from longsave import Migration, SaveManager, Schema, SchemaMismatch, Status, durable, parse, rename, signing


@dataclass
class Audio:
    level: int
    is_muted: bool = False


@dataclass
class Knight:
    title: str
    pence: Annotated[int, Ge(0)]
    hearts: int

    @staticmethod
    def __migrate__(old):
        pence = int(old["pence"]) if "pence" in old else old["crowns"] + old["groats"]
        return {"title": old.get("name", old.get("title")), "pence": pence, "hearts": old.get("hearts", 3)}


@dataclass
class League:
    year: int
    knights: list[Knight] = field(default_factory=list)


OLD_KNIGHT = {"name": "Bors", "crowns": 70, "groats": 4}
LEAGUE = League(3, [Knight("Kay", 12, 1)])


def test_a_new_field_takes_its_default():
    assert parse({"level": 4}, Audio) == Audio(4, False)


def test_the_hook_renames_merges_and_fills():
    assert parse(OLD_KNIGHT, Knight) == Knight("Bors", 74, 3)


def test_the_hook_runs_when_only_a_type_changed():
    assert parse({"title": "Kay", "pence": "12", "hearts": 1}, Knight) == Knight("Kay", 12, 1)


def test_current_data_passes_the_hook_by(monkeypatch):
    monkeypatch.setattr(Knight, "__migrate__", lambda old: 1 / 0)
    assert parse({"title": "Kay", "pence": 12, "hearts": 1}, Schema(Knight)) == Knight("Kay", 12, 1)


def test_what_the_hook_returns_is_held_to_the_contracts():
    with pytest.raises(SchemaMismatch) as caught:
        parse({**OLD_KNIGHT, "crowns": -9}, Knight)
    assert (caught.value.record, caught.value.field, caught.value.value) == ("Knight", "pence", -5)


@pytest.mark.parametrize("written_as", [None, League])
@pytest.mark.parametrize("version", [0, 1, 2, 300])
def test_a_stamped_blob_is_read_with_a_bare_type(version, written_as):
    blob = durable.encode(LEAGUE, written_as, version=version)
    assert durable.version(blob) == version
    assert durable.decode(blob, League) == LEAGUE
    assert durable.decode(blob) == {"year": 3, "knights": [{"title": "Kay", "pence": 12, "hearts": 1}]}


def test_a_bare_type_still_refuses_the_blob_of_a_later_schema():
    with refused(Status.VERSION_TOO_NEW):
        durable.decode(durable.encode(LEAGUE, Schema(League, version=2)), League)
    with refused(Status.VERSION_TOO_NEW):
        durable.decode(durable.encode(LEAGUE, version=2), Schema(League))


def test_version_0_is_the_first_version():
    schema = Schema(Audio, version=2, migrations=[Migration(1, rename("volume", "level"))])
    assert durable.decode(durable.encode({"volume": 4}, version=0), schema) == Audio(4)


@pytest.mark.parametrize(
    "schema",
    [League, Schema(League, version=4), Schema(League, version=4, migrations=[Migration(2, rename("era", "year"))])],
    ids=["bare", "no steps", "after the last step"],
)
def test_a_nested_hook_is_enough_to_cross_versions(schema):
    blob = durable.encode({"year": 3, "knights": [OLD_KNIGHT]}, version=2)
    assert durable.decode(blob, schema) == League(3, [Knight("Bors", 74, 3)])


def test_a_save_crosses_a_version_by_a_hook_and_is_kept(tmp_path):
    old, new = SaveManager(tmp_path), SaveManager(tmp_path)
    old.track("knight", dict, default=lambda: OLD_KNIGHT)
    old.save("slot")
    knight = new.track("knight", Schema(Knight, version=2))
    assert (new.load("slot").migrated, knight.value) == ({"knight": (1, 2)}, Knight("Bors", 74, 3))
    new.save("slot")
    assert new.kept("slot") == ["_kept/slot/0001-migrated"]


def test_no_hook_stands_in_for_a_step_before_another_or_for_a_schema_without_hooks():
    with refused(Status.MIGRATION_FAILED, "from version 1"):
        parse(OLD_KNIGHT, Schema(Knight, version=3, migrations=[Migration(2)]), version=1)
    with refused(Status.MIGRATION_FAILED, "from version 1"):
        parse({"level": 4}, Schema(Audio, version=2), version=1)


def test_a_bad_nested_value_is_named_by_encode_and_by_decode():
    with refused(Status.SCHEMA_MISMATCH, "knights[0].pence"):
        durable.encode(League(1, [Knight("Kay", -1, 1)]), League, version=2)
    blob = durable.encode({"year": 1, "knights": [{"title": "Kay", "pence": -1, "hearts": 1}]}, version=2)
    with refused(Status.SCHEMA_MISMATCH, "knights[0].pence"):
        durable.decode(blob, League)


def test_a_program_can_ask_a_blob_its_format_first():
    assert durable.format(durable.encode({"notes": []}, version=1)) <= durable.current_format()


def test_reordering_an_enum_changes_no_blob():
    before, after = enum.Enum("Hue", "TEAL PLUM"), enum.Enum("Hue", "PLUM TEAL")
    assert durable.decode(durable.encode(before.PLUM, version=1), after) is after.PLUM


def test_a_signed_digest_holds_for_the_decoded_value_and_for_no_other():
    keys = signing.keypair(bytes(range(32)))
    durable.verify_roundtrip(LEAGUE)
    signature = signing.sign(durable.digest(LEAGUE), keys.secret)
    loaded = durable.decode(durable.encode(LEAGUE, version=2), League)
    assert signing.verify(durable.digest(loaded), signature, keys.public)
    loaded.year += 1
    assert not signing.verify(durable.digest(loaded), signature, keys.public)
    assert len({durable.digest(each) for each in (1, 1.0, Decimal("1.0"), Decimal("1.00"))}) == 4


def test_a_field_from_a_later_release_is_called_that():
    with refused(Status.SCHEMA_MISMATCH, "later release"):
        parse({"level": 4, "balance": 0.5}, Audio)
