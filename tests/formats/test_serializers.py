import json
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import pytest
from fixtures.specimens import SPECIMENS, Numbered

from longsave import (
    Binary,
    CorruptData,
    Gzip,
    Json,
    Migration,
    Provider,
    ProviderFailed,
    SaveManager,
    Schema,
    Status,
    VersionTooNew,
    add_default,
    convert,
    durable,
    remove,
    rename,
    to_data,
)


class NumberedGlobally(Numbered):
    def names_in(self, context):
        return context.global_metadata


class Plain:
    extension = ".txt"

    def dumps(self, data, context):
        return json.dumps(data).encode()

    def loads(self, raw, context):
        return json.loads(raw)


@dataclass
class OldPurse:
    coins: Decimal
    marks: dict[int, bytes]
    legacy: bool
    spare: "OldPurse | None" = None


@dataclass
class Purse:
    gold: Decimal
    marks: dict[int, bytes]
    level: int
    spare: "Purse | None"


@pytest.mark.parametrize(
    "serializer", [Json(), Binary(), Numbered(), NumberedGlobally()], ids=lambda s: type(s).__name__
)
def test_one_migration_sees_the_same_data_and_gives_the_same_result_in_every_format(serializer, tmp_path):
    old = OldPurse(Decimal("1.50"), {7: b"\xff"}, True)
    old.spare = old
    saves = SaveManager(tmp_path, serializer=serializer)
    saves.track("purse", OldPurse).value = old
    saves.register_menu(dict[str, str], lambda: {"place": "cellar"})
    saves.save("slot")

    seen = []
    actions = [rename("coins", "gold"), convert("gold", lambda text: text + "0"), remove("legacy")]
    step = Migration(1, lambda data: seen.append(repr(data)), *actions, add_default("level", 4))
    saves = SaveManager(tmp_path, serializer=serializer)
    cell = saves.track("purse", Schema(Purse, version=2, migrations=[step]))
    saves.register_menu(Schema(dict[str, str], version=2, migrations=[Migration(1, rename("place", "room"))]), dict)
    assert saves.load("slot").migrated["purse"] == (1, 2)
    assert seen == ["{'coins': '1.50', 'marks': {'7': '/w=='}, 'legacy': True, 'spare': {...}}"]
    purse = cell.value
    assert (str(purse.gold), purse.marks, purse.level) == ("1.500", {7: b"\xff"}, 4)
    assert purse.spare is purse
    assert saves.read_menu("slot") == {"room": "cellar"}


@pytest.mark.parametrize("name", SPECIMENS)
def test_a_serializer_of_plain_data_carries_every_kind(name, tmp_path):
    make, schema = SPECIMENS[name]
    saves = SaveManager(tmp_path, serializer=Numbered(), transforms=[Gzip()])
    cell = saves.track(name, schema, default=make)
    saves.save("slot")
    cell.value = None
    saves.load("slot")
    assert durable.encode(cell.value, schema) == durable.encode(make(), schema)


def test_the_field_map_is_in_the_metadata_and_not_in_the_file(tmp_path):
    saves = SaveManager(tmp_path, serializer=Numbered())
    saves.track("bag", dict[str, int]).value = {"rope": 2}
    saves.save("slot")
    assert (tmp_path / "slot/bag.num").read_bytes() == b'{"0": 2}'
    stored = json.loads((tmp_path / "slot/metadata.num").read_bytes())["SerializerMetadata"]
    assert stored == {"Global": {}, "Providers": {"bag": {"fields": '["rope"]'}}}


class Witness(Plain):
    def __init__(self):
        self.contexts = []

    def write_metadata(self, context):
        context.metadata["layout"] = f"v{context.version}"
        context.global_metadata["tool"] = "witness"

    def validate_metadata(self, context):
        self.contexts.append(context)


def test_the_context_has_the_key_the_stored_version_the_schema_and_the_metadata(tmp_path):
    saves = SaveManager(tmp_path, serializer=Witness())
    saves.track("gold", Schema(int, version=2))
    saves.track("mod", int)
    saves.save("slot")
    witness, schema = Witness(), Schema(int, version=3, migrations=[Migration(2, lambda data: None)])
    saves = SaveManager(tmp_path, serializer=witness)
    saves.track("gold", schema)
    saves.load("slot")
    assert {c.key: (c.version, c.schema, c.metadata, c.global_metadata) for c in witness.contexts} == {
        "gold": (2, schema, {"layout": "v2"}, {"tool": "witness"}),
    }


@pytest.mark.parametrize(
    ("error", "status"),
    [(ValueError("bad layout"), Status.CORRUPT_DATA), (VersionTooNew("bad layout"), Status.VERSION_TOO_NEW)],
)
def test_validate_metadata_can_refuse_a_save(error, status, tmp_path):
    def refuse(context):
        raise error

    witness = Witness()
    saves = SaveManager(tmp_path, serializer=witness)
    saves.track("gold", int)
    saves.save("slot")
    witness.validate_metadata = refuse
    result = saves.try_load("slot")
    assert result.status is status
    assert "bad layout" in result.message


class Revised(Provider):
    schema = Schema(dict[str, int])

    def __init__(self, key):
        self.key, self.state = key, {key: 0}

    def capture(self):
        return self.state

    def restore(self, state):
        self.state = state

    def revision(self):
        return len(self.state)


def test_a_provider_that_is_not_encoded_again_does_not_bring_back_old_global_metadata(tmp_path):
    saves = SaveManager(tmp_path, serializer=NumberedGlobally())
    providers = [Revised(key) for key in "abc"]
    for provider in providers:
        saves.register(provider)
    saves.save("slot")
    for number, provider in enumerate([*providers, *providers[::-1]]):
        provider.state[f"new {number}"] = number
        saves.save("slot")
        snapshot = saves.read("slot")
        assert [snapshot[each.key] for each in providers] == [each.state for each in providers]


@pytest.mark.parametrize(
    ("method", "function", "words"),
    [
        ("dumps", lambda data, context: json.dumps(data), "returned a str"),
        ("dumps", lambda data, context: 1 / 0, "ZeroDivisionError"),
        ("dumps", lambda data, context: json.dumps(data, sort_keys=True).encode(), "key order"),
        ("loads", lambda raw, context: json.loads(raw, parse_int=float), r"at b\[0\]"),
        ("write_metadata", lambda context: context.metadata.update(count=1), "only strings"),
    ],
)
def test_a_serializer_that_fails_or_loses_something_fails_the_save(method, function, words, tmp_path):
    serializer = Plain()
    setattr(serializer, method, function)
    saves = SaveManager(tmp_path, serializer=serializer)
    saves.track("state", Any).value = {"b": [1], "a": 2}
    with pytest.raises(ProviderFailed, match=words):
        saves.save("slot")
    assert saves.slots() == []


@pytest.mark.parametrize("parsed", [{1: 2}, (1, 2), [print]], ids=["int key", "tuple", "function"])
def test_what_a_serializer_parses_must_be_plain_data(parsed, tmp_path):
    serializer = Plain()
    saves = SaveManager(tmp_path, serializer=serializer)
    saves.track("state", Any).value = 1
    saves.save("slot")
    serializer.loads = lambda raw, context: json.loads(raw) if context.key == "metadata" else parsed
    with pytest.raises(CorruptData, match=r"state\.txt"):
        saves.load("slot")


@pytest.mark.parametrize(
    "formats", [(Numbered(), Binary()), (Binary(), Numbered()), (Json(), Binary())], ids=["1", "2", "3"]
)
@pytest.mark.parametrize("name", ["hero", "kinds", "rooms"])
def test_data_of_an_unregistered_provider_survives_a_change_of_format(name, formats, tmp_path):
    (make, schema), (old, new) = SPECIMENS[name], formats
    saves = SaveManager(tmp_path, serializer=old)
    saves.track("mod", schema, default=make)
    saves.save("slot")
    saves = SaveManager(tmp_path, serializer=new, also_read=[(old, [])])
    saves.load("slot")
    saves.save("slot")
    assert (tmp_path / f"slot/mod{new.extension}").exists()
    saves = SaveManager(tmp_path, serializer=new)
    cell = saves.track("mod", schema)
    saves.load("slot")
    assert durable.encode(cell.value, schema) == durable.encode(make(), schema)


def test_a_built_in_serializer_can_be_wrapped(tmp_path):
    class Signed(Binary):
        extension = ".sav"

    make, schema = SPECIMENS["hero"]
    saves = SaveManager(tmp_path, serializer=Signed())
    cell = saves.track("hero", schema, default=make)
    saves.save("slot")
    saves.load("slot")
    assert to_data(cell.value, schema) == to_data(make(), schema)
    assert durable.decode((tmp_path / "slot/hero.sav").read_bytes(), schema) == make()
