"""A record that lies on two paths of one step."""

from dataclasses import dataclass
from functools import partial
from operator import add, mul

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


def times(factor):
    return lambda price: price * factor


class Rules:
    def pence(self, pounds):
        return pounds * 100


RULES = Rules()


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
        [convert("bag[*].price", times(100)), convert("hand.price", times(100))],
        [convert("bag[*].price", partial(mul, 100)), convert("hand.price", partial(mul, 100))],
        [convert("bag[*].price", RULES.pence), convert("hand.price", RULES.pence)],
        [convert(path, times(factor)) for path in ("hand.price", "bag[*].price") for factor in (4, 25)],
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


def test_a_shared_list_is_remapped_once():
    step = Migration(1, remap("one", table := {"a": "b", "b": "c"}), remap("other[*]", table))
    data = dict.fromkeys(["one", "other"], ["a", "b"])  # noqa: RUF024
    assert parse(data, Schema(dict[str, list[str]], version=2, migrations=[step]), version=1)["one"] == ["b", "c"]


def two_partials(data):
    convert("bag[*].price", partial(mul, 10))(data)
    convert("hand.price", partial(add, 1))(data)


def one_lambda_in_a_loop(data):
    for path, factor in [("bag[*].price", 10), ("hand.price", 2)]:
        convert(path, lambda price: price * factor)(data)  # noqa: B023


@pytest.mark.parametrize(
    ("steps", "price"),
    [
        ([[convert("bag[*].price", lambda old: old * 100), convert("hand.price", lambda old: old * 2)]], 1000),
        ([[convert("bag[*].price", times(100)), convert("hand.price", times(2))]], 1000),
        ([[convert("hand.price", pence)] * 2], 50000),
        ([[convert("bag[*].price", pence), convert("bag[0].price", pence)]], 50000),
        ([[two_partials]], 51),
        ([[one_lambda_in_a_loop]], 100),
        ([[convert("bag[*].price", pence)], [convert("hand.price", pence)]], 50000),
    ],
)
def test_another_function_the_same_path_or_another_step_converts_again(steps, price):
    assert migrated(*steps)[0] == (price, "a")
