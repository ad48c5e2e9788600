"""Declaring a schema, `parse` and `to_data`, and the changes that need no version."""

import copy
import enum
from dataclasses import dataclass, field, make_dataclass
from decimal import Decimal
from typing import Annotated

import pytest
from annotated_types import Ge
from support.games import FORMATS, Player, refused, updated

from longsave import Converter, Migration, SaveMigration, Schema, Status, parse, rename, to_data


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (lambda: Schema(int, version=0), "from 1 up"),
        (lambda: Schema(int, version="2"), "from 1 up"),
        (lambda: Schema(int, version=True), "from 1 up"),
        (lambda: Schema(int, version=3, migrations=[Migration(1), Migration(1, to=3)]), "two steps"),
        (lambda: Schema(int, migrations=[Migration(1)]), "Raise the version"),
        (lambda: Schema(int, version=2, migrations=[None]), "lists Migration objects"),
        (lambda: Schema(int, version=2, migrations=[SaveMigration(1)]), "lists Migration objects"),
        (lambda: Schema(int, version=2, migrations=Migration(1)), "migrations=[...]"),
        (lambda: Schema(int, types=Player), "types=[...]"),
        (lambda: Schema(int, converters=Converter(range, int, len, range)), "converters=[...]"),
        (lambda: Schema(int, converters=[Converter(range, int, len, range)] * 2), "one for each class"),
        (lambda: Schema(int, extra="allow"), "extra"),
        (lambda: Schema(int, naming="camel"), "naming"),
        (lambda: Migration(2, to=2), "forward"),
        (lambda: Migration(2, to=1), "forward"),
        (lambda: Migration(0), "from 1 up"),
        (lambda: Migration(1, 2, rename("a", "b")), "functions of the data"),
        (lambda: parse(1, int, version=0), "from 1 up"),
    ],
)
def test_a_wrong_declaration_fails_at_once(declare, words):
    with refused(Status.REGISTRATIONS_INVALID, words):
        declare()


def test_a_schema_is_immutable():
    steps = [Migration(1)]
    schema = Schema(Player, version=2, migrations=steps)
    step = steps.pop()
    assert (schema.type, schema.version, schema.migrations) == (Player, 2, (step,))
    for target, name in [(schema, "version"), (schema, "type"), (schema, "other"), (step, "to")]:
        with pytest.raises(AttributeError):
            setattr(target, name, 3)


def test_a_name_in_quotes_means_what_it_means_to_each_caller():
    def with_node_of(cls, data):
        Node = make_dataclass("Node", [("value", cls)])
        return parse([{"value": data}], list["Node"]) == [Node(data)]

    assert with_node_of(int, 1)
    assert with_node_of(str, "one")


class Element(enum.Enum):
    FIRE = 1


@dataclass
class Spell:
    element: Element
    cost: Annotated[Decimal, Ge(0)] = Decimal("1.50")
    runes: list[str] = field(default_factory=list)

    def __after_load__(self):
        self.runes.append("woken")


def test_to_data_is_what_the_json_file_would_hold_with_shared_values_shared():
    spell = Spell(Element.FIRE)
    one, other = to_data([spell, spell], list[Spell])
    assert one is other
    assert one == {"element": "FIRE", "cost": "1.50", "runes": []}
    assert one["runes"] is not spell.runes


def test_to_data_checks_deeply():
    with refused(Status.SCHEMA_MISMATCH) as caught:
        to_data({"a": [Spell(Element.FIRE, Decimal(-1))]}, dict[str, list[Spell]])
    assert (caught.value.record, caught.value.field, caught.value.value) == ("Spell", "cost", -1)


def test_parse_fills_defaults_runs_hooks_and_leaves_the_data_alone():
    data = [{"element": "FIRE"}, {"element": "FIRE", "runes": ["a"]}]
    before = copy.deepcopy(data)
    assert parse(data, list[Spell]) == [Spell(Element.FIRE, runes=["woken"]), Spell(Element.FIRE, runes=["a", "woken"])]
    assert data == before


def test_parse_keeps_what_is_shared_shared():
    data = {"name": "Kit"}
    one, other = parse([data, data], list[Player])
    assert one is other


def test_parse_takes_ready_values_anywhere_and_checks_them():
    assert parse({"element": Element.FIRE, "cost": Decimal("2.00")}, Spell).cost.as_tuple().exponent == -2
    assert parse({"a": [Player("Kit")]}, dict[str, list[Player]]) == {"a": [Player("Kit")]}
    with refused(Status.SCHEMA_MISMATCH, "[0].level"):
        parse([Player(level="high")], list[Player])


def test_a_users_keys_that_look_reserved_are_escaped():
    data = to_data({"$type": 1}, dict[str, int])
    assert data == {"$$type": 1}
    assert parse(data, dict[str, int]) == {"$type": 1}


def test_pascal_naming():
    weapon = make_dataclass("Weapon", [("is_magic", bool)])
    schema = Schema(weapon, naming="pascal")
    assert to_data(weapon(True), schema) == {"IsMagic": True}
    assert parse({"IsMagic": True}, schema) == weapon(True)


@FORMATS
def test_a_new_field_with_a_default_needs_nothing(serializer):
    old = make_dataclass("Old", [("name", str)])
    one, other = updated([old("a"), old("b")], list[old], list[Player], serializer)
    assert (one, other) == (Player("a"), Player("b"))
    assert one.items is not other.items


@FORMATS
def test_a_new_field_without_a_default_shows_the_fix(serializer):
    with refused(Status.SCHEMA_MISMATCH, "'element'", "add_default("):
        updated({}, dict[str, int], Spell, serializer)


@FORMATS
def test_a_field_that_is_gone_shows_the_fix_or_is_dropped_with_a_warning(serializer, caplog):
    new = make_dataclass("New", [("name", str), ("level", int)])
    with refused(Status.SCHEMA_MISMATCH, "'items'", "remove(", 'extra="ignore"'):
        updated(Player(), Player, new, serializer)
    assert updated([Player(), Player()], list[Player], Schema(list[new], extra="ignore"), serializer) == [
        new("Rook", 1),
        new("Rook", 1),
    ]
    (warning,) = caplog.messages
    assert "'items'" in warning


@dataclass
class OldPurse:
    pounds: int
    pence: int


@dataclass
class Purse:
    total: Annotated[int, Ge(0)]
    owner: str = "nobody"

    @staticmethod
    def __migrate__(old):
        total = old["total"] if "total" in old else old["pounds"] * 100 + old["pence"]
        return {"total": total, "owner": "migrated"}


@FORMATS
def test_the_migrate_hook_runs_wherever_the_record_is_and_keeps_it_shared(serializer):
    purse = OldPurse(5, 20)
    value = {"a": [purse, OldPurse(0, 1)], "b": [purse]}
    loaded = updated(value, dict[str, list[OldPurse]], dict[str, list[Purse]], serializer)
    assert loaded["a"] == [Purse(520, "migrated"), Purse(1, "migrated")]
    assert loaded["a"][0] is loaded["b"][0]


@FORMATS
def test_the_migrate_hook_runs_only_when_the_field_names_differ(serializer):
    assert updated(Purse(1, "Kit"), Purse, Purse, serializer).owner == "Kit"
    assert parse({"owner": "Kit", "total": 1}, Purse).owner == "Kit"
    assert parse({"total": 1}, Purse).owner == "migrated"


@FORMATS
def test_the_migrate_hook_comes_after_the_steps(serializer):
    schema = Schema(Purse, version=2, migrations=[Migration(1, rename("quid", "pounds"))])
    assert updated({"quid": 1, "pence": 2}, dict[str, int], schema, serializer).total == 102


def test_what_the_migrate_hook_returns_is_checked():
    with refused(Status.SCHEMA_MISMATCH) as caught:
        parse([{"pounds": -1, "pence": 0}], list[Purse])
    error = caught.value
    assert (error.path, error.record, error.field, error.value) == ("[0].total", "Purse", "total", -100)


@pytest.mark.parametrize(
    ("hook", "status", "words"),
    [
        (lambda old: {"total": 1}, Status.SCHEMA_MISMATCH, "defaults are not applied"),
        (lambda old: None, Status.MIGRATION_FAILED, "dict of every field"),
        (lambda old: old["missing"], Status.MIGRATION_FAILED, "KeyError"),
    ],
)
def test_a_faulty_migrate_hook_is_named(hook, status, words):
    faulty = type("Faulty", (Purse,), {"__migrate__": staticmethod(hook)})
    with refused(status, "Faulty.__migrate__", words):
        parse({"pounds": 1}, dataclass(faulty))
