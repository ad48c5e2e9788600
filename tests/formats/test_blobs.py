import json
import math
import pickle
import random
from dataclasses import asdict, dataclass
from decimal import Decimal
from typing import Any

import msgpack
import pytest
from fixtures import specimens
from fixtures.specimens import SPECIMENS, Colour, Element, Item, Point, Room, Sword
from hypothesis import given, settings
from hypothesis import strategies as st
from support import blobs
from support.blobs import BLOCK, CODED, MAP, MIXED, NAMED, PACKED, PLAIN, REFS, RUN, TABLES, VALUES, blob_of, listed

from longsave import (
    Converter,
    CorruptData,
    InvalidRequest,
    Migration,
    MigrationFailed,
    SaveError,
    Schema,
    SchemaMismatch,
    VersionTooNew,
    durable,
    rename,
)

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=60)


@dataclass
class Monster:
    name: str
    level: int
    hp: int
    speed: float
    awake: bool


@dataclass(frozen=True)
class Badge:
    name: str


def test_a_record_of_five_small_fields_is_smaller_than_compact_json():
    monster = Monster("Rook", 3, 20, 1.5, True)
    assert len(durable.encode(monster)) < len(json.dumps(asdict(monster), separators=(",", ":")))


def test_100_000_records_take_at_most_half_their_pickle():
    dice, kinds = random.Random(1), ["rat", "orc", "troll", "bat"]
    monsters = [
        Monster(dice.choice(kinds), dice.randrange(50), dice.randrange(1000), dice.random(), dice.random() < 0.5)
        for _ in range(100_000)
    ]
    blob = durable.encode(monsters, list[Monster])
    assert len(blob) * 2 <= len(pickle.dumps(monsters, pickle.HIGHEST_PROTOCOL))
    assert durable.decode(blob, list[Monster]) == monsters


@pytest.mark.parametrize("version", [1, 300, 2**31 - 1])
def test_every_flipped_bit_and_every_truncation_is_refused(version):
    blob = durable.encode(specimens.hero(), specimens.HERO, version=version)
    number = int.from_bytes(blob)
    flipped = [(number ^ 1 << bit).to_bytes(len(blob)) for bit in range(len(blob) * 8)]
    for damaged in [*flipped, *(blob[:end] for end in range(len(blob))), blob + b"\0"]:
        for read in (durable.decode, durable.version, durable.format):
            with pytest.raises(CorruptData):
                read(damaged)


@pytest.mark.parametrize(
    ("blob", "error", "words"),
    [
        (b"", CorruptData, "it is empty"),
        (pickle.dumps([1]), CorruptData, "not a longsave blob"),
        (b'{"a": 1}', CorruptData, "not a longsave blob"),
        (blob_of("hello")[:-1] + b"?", CorruptData, "damaged or cut short"),
        (blobs.framed(b"anything", format=3), VersionTooNew, "format 3, from a newer longsave"),
    ],
    ids=["empty", "pickle", "json", "damaged", "newer"],
)
def test_empty_foreign_damaged_and_newer_blobs_are_told_apart(blob, error, words):
    with pytest.raises(error, match=words):
        durable.decode(blob)


def test_a_blob_tells_its_format_and_version():
    assert durable.format(durable.encode(1)) == 1
    assert durable.current_format() == durable.format(durable.encode(range(1))) == 2
    assert durable.format(blobs.framed(b"?", format=9)) == 9
    assert durable.version(durable.encode(1)) == 1
    assert durable.version(durable.encode(1, Schema(int, version=400))) == 400
    assert durable.version(durable.encode(1, Schema(int, version=400), version=0)) == 0


def test_decode_migrates_and_refuses_versions_that_it_cannot_reach():
    schema = Schema(Item, version=3, migrations=[Migration(2, rename("title", "name"))])
    assert durable.decode(durable.encode({"title": "axe"}, version=2), schema) == Item("axe")
    with pytest.raises(MigrationFailed):
        durable.decode(durable.encode({}, version=1), schema)
    with pytest.raises(VersionTooNew):
        durable.decode(durable.encode({}, version=4), schema)


def test_bad_arguments_are_invalid_requests():
    for version in (-1, 2**31, "1", True):
        with pytest.raises(InvalidRequest, match="version"):
            durable.encode(1, version=version)
    with pytest.raises(InvalidRequest, match="bytes, not str"):
        durable.decode("save.bin")
    assert durable.decode(memoryview(bytearray(durable.encode("ok")))) == "ok"


@pytest.mark.parametrize("name", SPECIMENS)
def test_every_kind_comes_back(name):
    make, schema = SPECIMENS[name]
    durable.verify_roundtrip(make(), schema)


def test_without_a_schema_built_in_kinds_come_back_as_themselves():
    value = specimens.kinds()
    again = durable.decode(durable.encode(value))
    assert again == value
    assert repr(again | {"ints": None}) == repr(value | {"ints": None})
    assert again["bytes"][2] is again["bytes"][3]


def test_without_a_schema_records_come_back_as_dicts():
    hero = durable.decode(durable.encode(specimens.hero(), specimens.HERO))
    assert hero["bag"][0] == {"name": "rope", "count": 1}
    assert hero["wielded"] is hero["bag"][1]
    assert hero["wielded"]["element"] == "FROST"
    assert (hero["at"], hero["span"], hero["kills"]) == ({"x": 3, "y": -4}, (7, "days"), {3: 1, -2: 40})
    assert hero["prices"] == ["1.50", Decimal("1.50")]
    assert hero["wards"] == {"FROST": math.inf, "FIRE": 0}
    assert (hero["portrait"], hero["colours"]) == (b"\x00\xff\x10", ["#ff0000", "#00ff00", "#ff0000"])


def test_without_a_schema_unhashable_dicts_turn_sets_into_lists_and_keys_into_pairs():
    value = [{Badge("a")}, {(1, frozenset({Badge("b")})): 2}, {(1, 2)}, Element.FIRE, Sword]
    assert durable.decode(durable.encode(value[:4])) == [
        [{"name": "a"}],
        [[(1, [{"name": "b"}]), 2]],
        {(1, 2)},
        "FIRE",
    ]
    with pytest.raises(SchemaMismatch, match=r"\[4\]"):
        durable.encode(value)


def test_without_a_schema_a_ring_is_still_a_ring():
    first = room = durable.decode(durable.encode(specimens.rooms(3000)))
    for _ in range(3000):
        room = room["exits"]["east"]
    assert room is first


def test_without_a_schema_a_record_is_checked_by_its_own_class():
    with pytest.raises(SchemaMismatch) as caught:
        durable.encode(Item(count=-1))
    assert caught.value.path == "count"


@pytest.mark.parametrize("first", [0, -5, 250, 65_530, 2**31 - 5, 2**63 - 5, 2**64 - 5, -(2**63) - 5, 10**30])
def test_integers_come_back_across_each_boundary_of_width(first):
    run = list(range(first, first + 12))
    for value in (run, run[::-1], [first] * 12, run[:1], run[:3]):
        assert durable.decode(durable.encode(value, list[int]), list[int]) == value


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=3) | st.binary()
ANYTHING = st.recursive(
    SCALARS | st.lists(st.sampled_from([0, 1, True, 1.0, "a", None]), min_size=8),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(SCALARS, inner),
    max_leaves=12,
)


@SEEDED
@given(ANYTHING)
def test_any_value_comes_back_and_its_body_is_stock_messagepack(value):
    blob = durable.encode(value)
    assert repr(durable.decode(blob)) == repr(durable.decode(blob, Any)) == repr(value)
    assert repr(durable.decode(blob_of(msgpack.unpackb(blob[9:], strict_map_key=False)))) == repr(value)


MALFORMED = {
    "no known code": [99, 1],
    "empty array": [],
    "wrong length": listed(3, [VALUES, [1]]),
    "container among scalars": listed(1, [VALUES, [[]]]),
    "packed bytes left over": listed(1, [PACKED, "H", b"abc"]),
    "unknown packed type": listed(1, [PACKED, "O", bytes(8)]),
    "code outside its table": listed(1, [CODED, ["a"], 1]),
    "negative length": listed(-1, 0),
    "negative packed length": listed([PACKED, "h", b"\xff\xff"], 0),
    "fractional length": listed([PACKED, "f", bytes(4)], 0),
    "selector outside its parts": [MIXED, 1, [0]],
    "unknown tag": [NAMED, "a", 3, 0],
    "reference without tables": [REFS, 0, 0],
    "reference past its table": [TABLES, listed(2, [REFS, 0, [RUN, 0]]), [1], [{}]],
    "table of scalars": [TABLES, [REFS, 0, 0], [1], [7]],
    "key twice": [BLOCK, 0, ["a", "a"], [1, 2]],
    "key that is no text": {1: 2},
    "map keyed by floats": [BLOCK, MAP, 1, [0.5, 1]],
    "mark without a dollar": [BLOCK, 0, [], [], {"type": "a"}],
    "unknown extension": msgpack.ExtType(9, b""),
    "timestamp": msgpack.Timestamp(0),
    "exact number that is code": msgpack.ExtType(3, b'1,"a":2'),
    "bytes in plain data": [PLAIN, [b""]],
    "$ref outside $shared": [PLAIN, {"$root": {"$ref": 1}, "$shared": [[]]}],
    "$ref to a $ref": [PLAIN, {"$root": {"$ref": 0}, "$shared": [{"$ref": 0}]}],
    "$int that is no number": [PLAIN, {"$root": {"$int": "g"}, "$shared": []}],
    "mark spelled as $text": [PLAIN, {"$root": {"$text:$value": 1}, "$shared": []}],
}


@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_body_behind_a_right_checksum_is_corrupt(name):
    with pytest.raises(CorruptData):
        durable.decode(blob_of(MALFORMED[name]), Schema(Any, version=2, migrations=[Migration(1, lambda data: None)]))


@pytest.mark.parametrize("name", ["hero", "columns"])
def test_changed_bytes_behind_a_right_checksum_raise_only_save_errors(name):
    make, schema = SPECIMENS[name]
    body, dice, refused = durable.encode(make(), schema)[9:], random.Random(2), 0
    for _ in range(200):
        changed = bytearray(body)
        changed[dice.randrange(len(body))] = dice.choice([*range(11), 0x80, 0x90, 0xA0, 0xC0, 0xC3, 0xFF])
        for reader in (None, schema):
            try:
                durable.decode(blobs.framed(bytes(changed)), reader)
            except SaveError:
                refused += 1
    assert 0 < refused < 400


def test_verify_roundtrip_names_the_first_value_that_came_back_different():
    lossy = Converter(Colour, int, lambda colour: colour.code & 0xFF, Colour)
    schema = Schema(dict[str, list[Colour]], converters=[lossy])
    durable.verify_roundtrip({"walls": [Colour(1)]}, schema)
    with pytest.raises(SchemaMismatch, match="came back as") as caught:
        durable.verify_roundtrip({"walls": [Colour(1), Colour(0x101), Colour(0x102)]}, schema)
    assert caught.value.path == "['walls'][1]"


@dataclass(eq=False)
class Forgetful:
    name: str
    charges: list[int]

    def __after_load__(self):
        self.charges = [min(charge, 9) for charge in self.charges]


def test_verify_roundtrip_pairs_set_members_that_are_hashed_by_identity():
    alike = {Forgetful("wand", [n]) for n in range(10)}
    durable.verify_roundtrip(alike | {Forgetful(str(n), []) for n in range(2000)}, set[Forgetful])
    for odd in (Forgetful("wand", [10]), Forgetful("staff", [10])):
        with pytest.raises(SchemaMismatch, match="came back"):
            durable.verify_roundtrip(alike | {odd}, set[Forgetful])


def test_verify_roundtrip_follows_a_long_chain_of_sets():
    room = Room("last")
    for number in range(1500):
        room, room.exits = Room(str(number)), {room, Point(number, 0)}
    durable.verify_roundtrip(room, Schema(Room, types=[Point]))
