"""The game's own converters."""

import random
import threading
import weakref
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

import pytest
from support.roundtrip import comes_back, copies, refused, refused_at_load

from longsave import Converter, RegistrationsInvalid, Schema, to_data


class Box:
    def __init__(self, content):
        self.content = content


class Crate(Box):
    pass


@dataclass(eq=False)
class Actor:
    name: str
    held: Any = None


@dataclass(frozen=True)
class Money:
    cents: int


def boxes(stored_as):
    return [Converter(Box, stored_as, lambda box: box.content, Box)]


CONTENT = [
    (lambda: None, None),
    (lambda: None, int | None),
    (lambda: 5, int),
    (lambda: float("inf"), float),
    (lambda: "5", str),
    (lambda: Decimal(5), str | Decimal),
    (lambda: (1, "a"), tuple[int, str]),
    (lambda: [1], list[int]),
    (lambda: {"$value": 1}, dict[str, int]),
    (lambda: {(1,): 1}, dict[tuple[int], int]),
    (lambda: Actor("a"), Actor),
    (lambda: bytearray(b"a"), bytearray),
    (lambda: Box(Box(1)), Box | int),
    (lambda: Box([Box({1})]), Any),
]


@pytest.mark.parametrize(("make", "stored_as"), CONTENT, ids=[str(stored_as) for _, stored_as in CONTENT])
def test_a_class_may_be_stored_as_any_type_and_keeps_its_identity(make, stored_as):
    one, other, converters = Box(make()), Box(make()), boxes(stored_as)
    comes_back(one, Box, converters=converters)
    comes_back([one, other, one], list[Box], converters=converters)
    comes_back([one, other, one], Any, converters=converters)
    comes_back((one, one, other), tuple[Box, Any, Box], converters=converters)
    for rival in (None, 5, "5", [1], {"a": 1}, Actor("b")):
        comes_back([one, rival, other, one], list[Box | type(rival)], converters=converters)


def test_the_data_is_what_to_data_returns():
    money = Converter(Money, Decimal, lambda money: Decimal(money.cents) / 100, lambda units: Money(int(units * 100)))
    price = Money(150)
    assert to_data([price, price], Schema(list[Money], converters=[money])) == ["1.5", "1.5"]
    assert copies({price: {price}}, dict[Money, set[Money]], converters=[money]) == [{price: {price}}] * 9


def test_a_converter_overrides_a_built_in_kind():
    as_cents = Converter(Decimal, int, lambda units: int(units * 100), lambda cents: Decimal(cents).scaleb(-2))
    assert to_data([Decimal("1.50")], Schema(list[Decimal], converters=[as_cents])) == [150]
    comes_back([Decimal("1.50"), 150], Any, converters=[as_cents])
    in_parts = Converter(Path, list[str], lambda path: list(path.parts), lambda parts: Path(*parts))
    assert to_data(Path("a/b"), Schema(Path, converters=[in_parts])) == ["a", "b"]
    comes_back([Path("a/b")], Any, converters=[in_parts])


def test_a_live_resource_and_a_class_may_be_converted():
    lock = Converter(type(threading.Lock()), None, lambda _: None, lambda _: threading.Lock())
    classes = Converter(type, str, lambda cls: cls.__name__, {"Actor": Actor}.__getitem__)
    for copy in copies([threading.Lock(), Actor], Any, converters=[lock, classes]):
        assert copy[0].acquire(blocking=False)
        assert copy[1] is Actor


def test_a_record_that_a_converter_returns_stays_one_object():
    actor = Actor("a")
    comes_back((Box(actor), actor, Box(actor)), tuple[Box, Actor, Box], converters=boxes(Actor))
    comes_back([Box(actor), actor, Box(actor)], Any, converters=boxes(Any), types=[Actor])
    comes_back([Box(actor), Box(actor)], list[Box], converters=boxes(Actor))
    dice = random.Random(1)
    comes_back([Box(dice), Box(dice)], list[Box], converters=boxes(random.Random))


def test_a_weak_link_back_to_a_parent_comes_back():
    @dataclass(eq=False)
    class Limb:
        parent: Any = None
        limbs: list[Any] = field(default_factory=list)

    trunk = Limb()
    trunk.limbs = [Limb(weakref.ref(trunk)) for _ in range(2)]
    for copy in copies(trunk, Limb, converters=[Converter(weakref.ref, Limb, lambda link: link(), weakref.ref)]):
        assert [limb.parent() for limb in copy.limbs] == [copy, copy]


def test_a_cycle_may_pass_through_a_converter_and_a_record():
    actor = Actor("a")
    actor.held = Box([actor])
    for root in (actor, actor.held):
        comes_back(root, Any, converters=boxes(list[Actor]))


def test_a_converted_value_inside_its_own_data_is_refused_on_save():
    box = Box([])
    box.content.append(box)
    refused(box, Box, converters=boxes(list[Box]), match="link back")
    box.content = box
    refused(box, Box, converters=boxes(Box | None), match="link back")


def test_a_subclass_that_would_be_sliced_is_refused():
    assert refused([Box(1), Crate(1)], list[Box], converters=boxes(int), match="Converter for Crate").path == "[1]"
    both = [*boxes(int), Converter(Crate, str, lambda crate: crate.content, Crate)]
    comes_back([Box(1), Crate("a")], list[Box], converters=both)


def test_a_converter_that_fails_is_reported_with_the_path():
    assert refused([Box("1")], list[Box], converters=boxes(int), match="expected int").path == "[0]"
    refused([Box(1)], list[Box], converters=[Converter(Box, int, lambda box: 1 / 0, Box)], match="to_data.*ZeroDiv")
    inverse = Schema(list[Box], converters=[Converter(Box, float, lambda box: 1 / box.content, lambda n: Box(1 / n))])
    assert refused_at_load([1.0, 0.0], list[float], inverse, match="from_data.*ZeroDiv").path == "[1]"


def test_a_converter_that_is_declared_wrongly_is_refused():
    with pytest.raises(RegistrationsInvalid):
        Converter(Box, int, Box, None)
    with pytest.raises(RegistrationsInvalid):
        Schema(Box, converters=boxes(int) + boxes(str))
