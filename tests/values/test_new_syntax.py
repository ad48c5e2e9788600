"""What only later Pythons can spell. The sources are text, so that earlier ones can read this file."""

import sys
import textwrap
import types
from decimal import Decimal

import pytest
from support.roundtrip import comes_back, refused

from longsave import Schema, parse, to_data

needs_312 = pytest.mark.skipif(sys.version_info < (3, 12), reason="type parameters came in Python 3.12")
needs_313 = pytest.mark.skipif(sys.version_info < (3, 13), reason="ReadOnly came in Python 3.13")
needs_314 = pytest.mark.skipif(sys.version_info < (3, 14), reason="lazy annotations came in Python 3.14")

IMPORTS = """
import enum, attrs, msgspec, pydantic
from dataclasses import dataclass, field
from decimal import Decimal
from typing import *
from annotated_types import Ge
from longsave import Schema, Transient
"""


@pytest.fixture(params=["", "from __future__ import annotations"], ids=["objects", "text"])
def define(request, monkeypatch):
    def module_of(source, name="game"):
        module = types.ModuleType(name)
        monkeypatch.setitem(sys.modules, name, module)
        exec(request.param + IMPORTS + textwrap.dedent(source), vars(module))
        return module

    return module_of


@needs_312
def test_aliases_and_generics(define):
    game = define("""
        type Tree[T] = T | list[Tree[T]]
        type Gold = Annotated[Decimal, Ge(0)]
        type Cached[T] = Transient[T]

        @dataclass
        class Box[T, N: (int, str)]:
            content: Tree[T]
            label: N
            next: "Box[T, N] | None" = None
            image: Cached[Any] = None

        class Chest[T](Box[tuple[T], int]):
            spare: T

        class Entry[T](TypedDict):
            held: T

        class Row[T](NamedTuple):
            held: T

        class Long[T](Entry[list[T]]):
            more: T
        """)
    box = game.Box([Decimal(1), [Decimal(2)]], "a", game.Box(Decimal(3), "b"))
    comes_back(box, game.Box[game.Gold, str])
    box.next.content, box.image = [[Decimal(-1)]], len
    assert refused(box, game.Box[game.Gold, str]).path == "next.content[0][0]"
    assert refused(game.Box(1, 1.5), game.Box).path == "label"
    assert to_data(game.Chest([], 1, game.Box((Decimal(1),), 2)), game.Chest[Decimal])["next"]["content"] == {
        "$type": "tuple",
        "$value": ["1"],
    }
    assert to_data({"held": game.Row(Decimal(1))}, game.Entry[game.Row[Decimal]]) == {"held": {"held": "1"}}
    assert to_data({"held": [Decimal(1)], "more": Decimal(2)}, game.Long[Decimal]) == {"held": ["1"], "more": "2"}


@needs_313
def test_read_only_keys(define):
    game = define("""
        class Entry(TypedDict):
            held: ReadOnly[NotRequired[Decimal]]
        """)
    comes_back([{}, {"held": Decimal(1)}], list[game.Entry])


@needs_314
def test_an_alias_may_name_what_was_imported_under_type_checking(define):
    items = define("class Gem: pass", "items")
    game = define("type Bag = list[Gem | None]")
    comes_back([items.Gem(), None], game.Bag, types=[items])
    refused([items.Gem()], game.Bag, match="does not list the class Gem")


RECORDS = [
    "@dataclass\nclass Hero:",
    "@dataclass(slots=True)\nclass Hero:",
    "@attrs.define\nclass Hero:",
    "class Hero(NamedTuple):",
    "class Hero(TypedDict):",
    "class Hero(msgspec.Struct):",
    "class Hero:\n def __init__(self, **given): vars(self).update(given)",
]


@needs_314
@pytest.mark.parametrize("header", RECORDS)
def test_lazy_annotations_may_name_what_is_defined_later_or_elsewhere(define, header):
    items = define("class Gem: pass\nclass Bag[T]:\n held: T", "items")
    game = define(f"""{header}
 gem: Gem | None
 gems: Annotated[dict[Later, list[items.Gem]], "note"]
 bag: Bag[Decimal] | Literal["none"] | list[int]
 friend: Optional[Hero]
class Later(enum.Enum):
 A = 1
""")
    bag = items.Bag()
    bag.held = Decimal(1)
    hero = game.Hero(gem=items.Gem(), gems={game.Later.A: [items.Gem()]}, bag=bag, friend=None)
    comes_back(hero, game.Hero, types=[items])
    assert to_data(hero, Schema(game.Hero, types=[items]))["bag"] == {"$type": "Bag", "held": "1"}
    wrong = game.Hero(gem=None, gems={game.Later.A: [1]}, bag="none", friend=None)
    assert refused(wrong, game.Hero, types=[items]).field == "gems"


@needs_314
def test_a_transient_or_class_level_annotation_need_not_resolve(define):
    game = define("""
        @dataclass
        class Level:
            count: ClassVar[Missing] = 0
            depth: int = 1
            screen: Transient[pygame.Surface | None] = None

        def local():
            @dataclass
            class Owner:
                pet: Pet
            @dataclass
            class Pet:
                age: Decimal
            return Schema(Owner)
        """)
    assert to_data(game.Level(screen=len), game.Level) == {"depth": 1}
    assert parse({"pet": {"age": "1"}}, game.local()).pet.age == Decimal(1)
