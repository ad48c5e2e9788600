import os
import subprocess
import sys
from collections import Counter, OrderedDict, deque
from dataclasses import dataclass, make_dataclass
from decimal import Decimal
from typing import Any

import pytest
from fixtures import specimens
from fixtures.specimens import Item, Room, Sword

from longsave import Schema, SchemaMismatch
from longsave.durable import decode, digest, encode

SCRIPT = """
import random, sys
from longsave.durable import digest
words = [f"word {n}" for n in range(50)]
random.Random(sys.argv[1]).shuffle(words)
print(digest([set(words), {word: len(word) for word in words}, {frozenset([word, 1]): None for word in words}]).hex())
"""


def test_a_digest_is_the_same_across_processes_hash_seeds_and_insertion_orders():
    printed = {
        subprocess.check_output([sys.executable, "-c", SCRIPT, seed], env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in ("1", "2", "3")
    }
    (only,) = printed
    assert len(bytes.fromhex(only.decode())) == 32


def test_a_digest_is_blind_to_the_order_of_fields():
    one = make_dataclass("Pair", [("a", int), ("b", str)])
    other = make_dataclass("Pair", [("b", str), ("a", int)])
    assert digest(one(1, "x")) == digest(other("x", 1))
    first, second = Room("a"), Room("a")
    first.lit, first.wet = True, False
    second.wet, second.lit = False, True
    assert digest(first) == digest(second)


@pytest.mark.parametrize("keys", [["a", "$b"], [1, 2], [(1, 2), None], ["a", 1]], ids=repr)
def test_a_digest_is_blind_to_the_order_of_a_dict_but_not_of_an_ordered_dict(keys):
    pairs = list(zip(keys, [1, 2], strict=True))
    assert digest(dict(pairs)) == digest(dict(pairs[::-1]))
    assert digest(Counter(dict(pairs))) == digest(Counter(dict(pairs[::-1])))
    assert digest(OrderedDict(pairs)) != digest(OrderedDict(pairs[::-1]))


def test_a_digest_is_blind_to_sharing_and_to_how_a_dict_is_declared():
    row, buffer = [1], bytearray(b"a")
    assert digest([row, row, buffer, buffer]) == digest([[1], [1], bytearray(b"a"), bytearray(b"a")])
    value = [{}, {1: 2}]
    assert digest(value, list[dict[int, int]]) == digest(value, Any)
    assert digest({"$a": 1}, dict[str | None, int]) == digest({"$a": 1}, dict[str, int])


def test_different_values_have_different_digests():
    values = [
        *(
            None,
            False,
            0,
            0.0,
            -0.0,
            1,
            1.0,
            True,
            "1",
            b"1",
            bytearray(b"1"),
            "MQ==",
            "None",
            float("inf"),
            "Infinity",
        ),
        *(Decimal("1"), Decimal("1.0"), Decimal("1.00"), 10**5000, "\ud800", ""),
        *([], (), {}, set(), frozenset(), deque(), deque(maxlen=1), OrderedDict(), Counter(), [[]], [None]),
        *([1, 2], [2, 1], [[1], 2], [1, [2]], ["ab", "c"], ["a", "bc"], {1, 2}, {1: 2}, {2: 1}, {"1": 2}, [[1, 2]]),
        *({"$value": 1}, {"$type": "tuple", "$value": []}, {"$pairs": [[1, 2]]}, [Item()], [Sword()]),
        [{"name": "rope", "count": 1}],
    ]
    assert len(set(map(digest, values))) == len(values)


def test_a_digest_survives_a_round_trip():
    hero = specimens.hero()
    assert digest(decode(encode(hero, specimens.HERO), specimens.HERO), specimens.HERO) == digest(hero, specimens.HERO)


def test_a_cycle_has_no_digest():
    with pytest.raises(SchemaMismatch, match="cycle"):
        digest(specimens.rooms(3))


@dataclass
class Fork:
    ways: list[Any]


def test_long_chains_and_heavy_sharing_have_digests():
    def chain(end):
        for _ in range(3000):
            end = Fork([end, end])
        return digest(end, Schema(Fork))

    assert chain(1) == chain(1) != chain(2)
