"""Large JSON is written in pieces and parsed against an outline. Neither may change what a file means."""

import enum
import json
import random
from collections import deque
from dataclasses import dataclass, field, make_dataclass
from decimal import Decimal
from typing import Annotated, Any, Literal

import msgspec
import pytest
from annotated_types import Ge
from support.roundtrip import as_if_large, comes_back, loaded, refused_at_load, saved
from support.sameness import assert_same

from longsave import Json, Limits, SaveError, SaveManager, Status, to_data
from longsave.codec.model import Model
from longsave.data import expand


class Mood(enum.Enum):
    CALM = 1
    WILD = 2


@dataclass
class Gem:
    carats: float
    price: Decimal = Decimal(1)


@dataclass
class Beast:
    id: Annotated[int, Ge(0)]
    mood: Mood | None
    name: str | None
    at: tuple[int, int]
    gem: Gem | None
    hoard: dict[str, list[Gem]]


@dataclass
class Dragon(Beast):
    heat: float = 1.0


@dataclass
class Troll(Beast):
    heat: str = "cold"
    bridges: list[Gem] = field(default_factory=list)


@dataclass
class Nest:
    beast: Beast
    inner: "Nest | None" = None
    notes: Any = None


def beasts(count):
    dice = random.Random(count)

    def gems():
        return [Gem(dice.choice([1, 0.5, float("inf"), 10**30])) for _ in range(dice.randrange(3))]

    def beast(number):
        mood, name = dice.choice([None, *Mood]), dice.choice([None, 'a "b" [\\', "é"])
        common = (number, mood, name, (number, 2), next(iter(gems()), None), {k: gems() for k in "ab"[: number % 3]})
        return dice.choice([Beast(*common), Dragon(*common, 2.5), Troll(*common, "warm", gems())])

    return [beast(number) for number in range(count)]


def manager(folder, annotation, **settings):
    saves = SaveManager(folder, serializer=Json(indent=None), editable=True, strict=True, **settings)
    return saves, saves.track("state", annotation, default=lambda: None)


def outcome(saves):
    try:
        return saves.read("slot")["state"]
    except SaveError as error:
        return [error.status, str(error)]


def test_thousands_of_records_are_written_as_their_plain_data_and_read_without_it(tmp_path, monkeypatch):
    saves, cell = manager(tmp_path, list[Beast])
    cell.value = beasts(5000)
    saves.save("slot")
    text = json.dumps({"SchemaVersion": 1, "Data": to_data(cell.value, list[Beast])}, separators=(",", ":"))
    assert json.dumps(json.loads((tmp_path / "slot/state.json").read_bytes()), separators=(",", ":")) == text
    monkeypatch.delattr("longsave.formats.json.JsonCodec.read")
    monkeypatch.delattr("longsave.codec.model.Model._from_plain")
    assert_same(cell.value, saves.read("slot")["state"])


ODD = [None, True, -1, 2, 1.0, 2.5, 10**25, "CALM", "calm", "Dragon", "Gem", "NaN", "1", [], [1, 2], [{}], {}]
KEYS = ["$type", "$unset", "$root", "$$a", "heat", "bridges", "price", "stray"]


@pytest.mark.parametrize("seed", range(8))
def test_an_edited_file_means_the_same_whatever_its_size(tmp_path, seed):
    dice, (saves, cell) = random.Random(seed), manager(tmp_path, list[Nest])
    cell.value = [Nest(beast, Nest(other)) for beast, other in zip(beasts(5), beasts(6), strict=False)]
    saves.save("slot")
    file = tmp_path / "slot/state.json"
    original, refused = file.read_bytes(), 0
    for _ in range(60):
        holders = [envelope := json.loads(original)]
        for node in holders:
            holders += [c for c in (node.values() if type(node) is dict else node) if type(c) in (dict, list)]
        node = dice.choice([each for each in holders if each])
        key = dice.randrange(len(node)) if type(node) is list else dice.choice([*node, *node, dice.choice(KEYS)])
        node[key] = dice.choice(ODD)
        if dice.random() < 0.3:
            del node[key]
        file.write_text(json.dumps(envelope))
        expected = outcome(saves)
        refused += bool(expected) and isinstance(expected[0], Status)
        with as_if_large():
            found = outcome(saves)
        assert repr(found) == repr(expected)
    assert 10 < refused < 55


@pytest.mark.parametrize(
    ("annotation", "value"),
    [(list[Beast], beasts(600)), (list[Nest], [Nest(beast, notes=[[[[[[1]]]]]]) for beast in beasts(600)])],
    ids=["all outlined", "partly"],
)
def test_the_limit_on_depth_holds(tmp_path, annotation, value):
    saves, cell = manager(tmp_path, annotation)
    cell.value = value
    saves.save("slot")
    deepest = 6 if annotation == list[Beast] else 9
    assert manager(tmp_path, annotation, limits=Limits(max_depth=deepest))[0].validate("slot").ok
    assert (
        manager(tmp_path, annotation, limits=Limits(max_depth=deepest - 1))[0].validate("slot").status
        is Status.TOO_LARGE
    )


def test_the_bytes_do_not_depend_on_the_length_of_a_list():
    @dataclass
    class Lair:
        others: list[Beast]
        owner: Beast

    *others, owner = beasts(30)

    def written():
        return saved(Lair(others, owner), Lair, Json()).read("slot", max_bytes=1 << 20).files["state.json"]

    expected = written()
    with as_if_large():
        assert written() == expected


def test_a_list_of_many_layouts_is_not_cut_into_as_many_pieces(monkeypatch):
    """Each piece goes through every layout, which would take quadratic time."""
    gems = [Gem(1.0) for _ in range(4200)]
    for number, gem in enumerate(gems):
        setattr(gem, f"flaw{number % 200}", 1)
    counts, pieces = [], expand.pieces
    monkeypatch.setattr(expand, "pieces", lambda column, sizes: counts.append(len(sizes)) or pieces(column, sizes))
    saved(gems, list[Gem], Json())
    assert counts == [1]


def test_a_subclass_that_cannot_be_saved_does_not_stop_a_load():
    class Base(msgspec.Struct):
        count: int

    class Odd(Base):
        def __init_subclass__(cls, needed):
            pass

        def __post_init__(self):
            pass

    comes_back([Base(1), Base(2)], list[Base])


def test_relatives_keep_their_own_order_of_attributes():
    base = make_dataclass("Base", [("id", int)])
    one, other = (make_dataclass(names, [(name, int) for name in names], bases=(base,)) for names in ("xy", "yx"))
    for copy in comes_back([one(1, 2, 3), other(4, 5, 6)], list[base]):
        assert [list(vars(each)) for each in copy] == [["id", "x", "y"], ["id", "y", "x"]]


def test_an_int_is_not_made_a_float():
    old, new = (make_dataclass("Dial", [("at", kind)]) for kind in (int, Literal[1.0, 2.0]))
    assert refused_at_load([old(1)], list[old], list[new]).path == "[0].at"


@pytest.mark.parametrize(("cls", "annotation"), [(list, list[Gem]), (tuple, tuple[Gem, ...]), (deque, deque[Gem])])
def test_a_long_sequence_is_read_in_pieces_to_its_end(cls, annotation, monkeypatch):
    gems = cls(Gem(number / 2) for number in range(5000))
    store = saved(gems, annotation, Json())
    monkeypatch.delattr(Model, "_from_plain")  # It would cover for pieces that went wrong.
    assert_same(gems, loaded(store, annotation, Json()))
