"""A round-trip check sees what a converter loses, even where the class has no `==`, and says what it cannot see."""

import hashlib
import io
import threading
from dataclasses import dataclass
from operator import itemgetter

import pytest
from support.sameness import assert_same

from longsave import Converter, MemoryStore, SaveManager, Schema, SchemaMismatch, Transient, durable
from longsave.testing import assert_roundtrip


@dataclass
class Item:
    name: str
    icon: Transient[str] = ""


class Bag:
    def __init__(self, items, gold=0.0):
        self.items, self.gold, self.itself = items, gold, self


class Door:
    def __init__(self, name):
        self.name, self.lock = name, threading.Lock()


def bag_without_gold():
    return Schema(list[Bag], converters=[Converter(Bag, list[Item], lambda bag: bag.items, Bag)])


def test_state_in_c_that_a_converter_drops_is_found():
    schema = Schema(io.StringIO, converters=[Converter(io.StringIO, str, io.StringIO.getvalue, io.StringIO)])
    durable.verify_roundtrip(log := io.StringIO("abc"), schema)
    log.read(2)
    with pytest.raises(SchemaMismatch, match="2 came back as 0"):
        durable.verify_roundtrip(log, schema)


def test_an_attribute_that_a_converter_drops_is_found():
    with pytest.raises(SchemaMismatch, match=r"5 came back as 0\.0, in its gold") as caught:
        durable.verify_roundtrip([Bag([]), Bag([], 5)], bag_without_gold())
    assert caught.value.path == "[1]"
    saves = SaveManager(MemoryStore())
    saves.track("bags", bag_without_gold(), default=lambda: [Bag([], 5)])
    with pytest.raises(AssertionError, match="in its gold"):
        assert_roundtrip(saves)


def test_a_set_that_a_converter_drops_is_found():
    with pytest.raises(SchemaMismatch, match="in its gold"):
        durable.verify_roundtrip(
            Bag([], {1}), Schema(Bag, converters=[Converter(Bag, int, lambda _: 0, lambda _: Bag([], {2}))])
        )


def test_equal_numbers_and_transient_fields_inside_a_converted_value_pass(caplog):
    durable.verify_roundtrip([Bag([Item("rope", "rope.png")], 0)], bag_without_gold())
    assert not caplog.messages


def test_what_cannot_be_compared_is_named_once(caplog):
    schema = Schema(list[Door], converters=[Converter(Door, str, lambda door: door.name, Door)])
    durable.verify_roundtrip(doors := [Door("a"), Door("b")], schema)
    saves = SaveManager(MemoryStore(), on_warning=(warnings := []).append)
    saves.track("doors", schema, default=lambda: doors)
    assert_roundtrip(saves)
    for (message,) in (caplog.messages, warnings):
        assert "Door" in message and "lock" in message and "not compared" in message


@pytest.mark.parametrize("make", [io.BytesIO, itemgetter, memoryview, iter, lambda raw: range(len(raw))])
def test_the_tests_own_comparison_sees_state_in_c(make):
    assert_same(make(b"a"), make(b"a"))
    with pytest.raises(AssertionError):
        assert_same(make(b"a"), make(b"bc"))


@pytest.mark.parametrize("make", [hashlib.sha256, threading.Lock])
def test_the_tests_own_comparison_refuses_what_it_cannot_see(make):
    with pytest.raises(AssertionError, match="cannot be compared"):
        assert_same(make(), make())
