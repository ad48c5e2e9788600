"""Large JSON is written in pieces and parsed against an outline. Neither may change what a file means."""

import enum
import json
import random
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Annotated, Any

import pytest
from annotated_types import Ge
from support.roundtrip import as_if_large
from support.sameness import assert_same

from longsave import Json, Limits, SaveError, SaveManager, Status, to_data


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
    saves = SaveManager(folder, serializer=Json(indent=None), editable=True, **settings)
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
    monkeypatch.delattr("longsave.model.model.Model.parse")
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
