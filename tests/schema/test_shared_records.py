"""A record that lies on two paths of one step."""

from dataclasses import dataclass

import pytest

from longsave import Migration, Schema, convert, each, parse, remap


@dataclass
class Item:
    price: int
    tier: str


@dataclass
class Hero:
    bag: list[Item]
    hand: Item


def migrated(*steps):
    held = {"$type": "Item", "price": 5, "tier": "a"}
    migrations = [Migration(number, *actions) for number, actions in enumerate(steps, 1)]
    schema = Schema(Hero, version=len(steps) + 1, migrations=migrations)
    hero = parse({"bag": [held, {"price": 1, "tier": "b"}], "hand": held}, schema, version=1)
    assert hero.hand is hero.bag[0]
    return [(item.price, item.tier) for item in hero.bag]


def pence(pounds):
    return pounds * 100


def in_place(item):
    item["price"] *= 100
    return item


def as_a_copy(item):
    return {**item, "price": item["price"] * 100}


@pytest.mark.parametrize(
    "actions",
    [
        [convert("bag[*].price", pence), convert("hand.price", pence)],
        [convert("bag[*].price", lambda old: old * 100), convert("hand.price", lambda price: price * 100)],
        [each("Item", convert("price", pence)), convert("bag[*].price", pence)],
        [convert("bag[*]", in_place), convert("hand", in_place)],
        [convert("bag[*]", as_a_copy), convert("hand", as_a_copy)],
    ],
)
def test_the_same_conversion_is_made_once(actions):
    assert migrated(actions) == [(500, "a"), (100, "b")]


def test_the_same_remap_is_made_once():
    swap = {"a": "b", "b": "a"}
    assert migrated([remap("bag[*].tier", swap), remap("hand.tier", swap)]) == [(5, "b"), (1, "a")]


def times(factor):
    return lambda price: price * factor


@pytest.mark.parametrize(
    ("steps", "price"),
    [
        ([[convert("bag[*].price", lambda old: old * 100), convert("hand.price", lambda old: old * 2)]], 1000),
        ([[convert("bag[*].price", times(100)), convert("hand.price", times(2))]], 1000),
        ([[convert("hand.price", pence)] * 2], 50000),
        ([[convert("bag[*].price", pence)], [convert("hand.price", pence)]], 50000),
    ],
)
def test_another_function_the_same_path_or_another_step_converts_again(steps, price):
    assert migrated(*steps)[0] == (price, "a")
