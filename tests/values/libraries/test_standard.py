"""The standard library's values, iterators and queues. None needs listing."""

import argparse
import array
import asyncio
import calendar
import datetime
import enum
import functools
import http
import io
import ipaddress
import itertools
import logging
import operator
import queue
import re
import statistics
import string
import subprocess
import sys
import time
import types
import zoneinfo
from collections import ChainMap, UserDict, UserList, UserString
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any, Generic, TypeVar

import pytest
from support.roundtrip import copies, format_of, refused

from longsave import SaveError, Schema, durable, parse, to_data

T = TypeVar("T")

VALUES = [
    range(1, 9, 2),
    slice(1, None, "a"),
    Ellipsis,
    NotImplemented,
    datetime.UTC,
    datetime.timezone(datetime.timedelta(hours=-1), "Azores"),
    zoneinfo.ZoneInfo("Europe/Oslo"),
    time.gmtime(1e9),
    statistics.NormalDist(1, 0.1),
    logging.getLogger("game.combat"),
    logging.getLogger(),
    operator.itemgetter("hp", 0),
    ipaddress.ip_address("10.0.0.1"),
    ipaddress.ip_address("fe80::1%eth0"),
    ipaddress.ip_network("10.0.0.0/8"),
    ipaddress.ip_interface("::1/64"),
    http.HTTPStatus.OK,
    re.IGNORECASE | re.DOTALL,
    types.SimpleNamespace(a=[1]),
    argparse.Namespace(easy=True),
    UserDict(a=1),
    UserList([1]),
    UserString("a"),
    ChainMap({"a": 1}, {"a": 2}),
    dict[str, tuple[int, ...]],
    int | list[str] | None,
    *(array.array(code, [1, 127]) for code in "bBhHiIlLqQfd"),
    array.array("w" if sys.version_info >= (3, 13) else "u", "é🙂"),
]


@pytest.mark.parametrize("value", VALUES, ids=repr)
def test_a_value_comes_back_under_any_and_under_its_own_class(value):
    assert format_of(value, Any) == 2
    for copy in [*copies(value, Any), *copies(value, type(value))]:
        assert (type(copy), repr(copy)) == (type(value), repr(value))


def test_a_process_that_has_not_imported_a_module_still_loads_its_values():
    blob = durable.encode(
        [ipaddress.ip_address("::1"), http.HTTPMethod.GET, asyncio.Queue(3), string.Template("a")], Any
    )
    code = (
        "import sys, typing; from longsave import durable; print(durable.decode(sys.stdin.buffer.read(), typing.Any))"
    )
    printed = subprocess.run([sys.executable, "-c", code], input=blob, capture_output=True, check=True).stdout.decode()
    assert re.search(r"::1.*GET.*maxsize=3.*Template", printed)


def test_a_standard_enum_keeps_its_bare_name_where_it_is_listed():
    class HTTPStatus(enum.Enum):
        OK = 1

    assert to_data(http.HTTPStatus.OK, Schema(Any, types=[http.HTTPStatus]))["$type"] == "HTTPStatus"
    assert format_of(http.HTTPStatus.OK, Any, types=[http.HTTPStatus]) == 1
    values = [http.HTTPStatus.OK, HTTPStatus.OK, calendar.weekday(2030, 1, 1)]
    assert {repr(copy) for copy in copies(values, Any, types=[HTTPStatus])} == {repr(values)}


def test_a_union_stores_its_older_members_as_it_did_when_the_others_were_refused():
    @dataclass
    class Hero:
        hp: int

    declared = list[Hero | array.array | bytes | ipaddress.IPv4Address]
    assert (to_data([Hero(1), b"a"], declared), format_of([Hero(1)], declared)) == ([{"hp": 1}, "YQ=="], 1)
    value = [Hero(1), array.array("b"), b"a", ipaddress.ip_address(1)]
    assert copies(value, declared) == [value] * 9


def test_a_struct_time_keeps_its_zone():
    assert {(copy.tm_zone, copy.tm_gmtoff) for copy in copies(time.gmtime(0), Any)} == {(time.gmtime(0).tm_zone, 0)}


def test_an_array_from_a_system_with_other_sizes_loads_by_value():
    assert parse({"typecode": "q", "itemsize": 4, "data": "/v///wEAAAA="}, array.array).tolist() == [-2, 1]


def test_a_read_only_view_still_shows_the_games_dict():
    stats = {"hp": 1}
    stats["view"] = types.MappingProxyType(stats)
    for view, copy in copies([stats["view"], stats], Any):
        copy["hp"] = 2
        assert (view["hp"], view["view"] is view) == (2, True)


def test_files_in_memory_go_on_where_they_were():
    text, binary = io.StringIO("a\r\nb", newline=""), io.BytesIO(b"abc")
    text.readline(), binary.read(1)
    binary.name = "map"
    assert {(a.read(), a.getvalue(), b.read(), b.name) for a, b in copies([text, binary], Any)} == {
        ("b", "a\r\nb", b"bc", "map")
    }
    text.close()
    refused(text, Any, match="closed")


class Slot(Generic[T]):
    pass


def test_annotations_are_keys():
    components = {list[int]: 1, Slot[int]: 2, Slot[list[Slot[str]]]: 3, int | None: 4, (str, list[Slot]): 5}
    assert copies(components, Any, types=[Slot]) == [components] * 9
    refused(list["Hero"], Any, match="made of classes")  # noqa: F821


def test_a_save_cannot_make_an_annotation_or_a_chain_without_end():
    def nested(name, depth, parts):
        data = None
        for _ in range(depth):
            data = {"$type": name, "$value": parts(data)}
        return data

    with pytest.raises(SaveError, match="parts"):
        parse(nested("types.GenericAlias", 60, lambda inner: [to_data(dict, Any), inner, inner]), Any)
    with pytest.raises(SaveError, match="directly in each other"):
        parse(nested("slice", 2100, lambda inner: [inner, None, None]), Any)


@pytest.mark.parametrize("value", [operator.attrgetter("a"), operator.methodcaller("a"), queue.SimpleQueue()], ids=type)
def test_what_is_not_safe_or_cannot_be_read_is_refused(value):
    refused(value, Any, match="cannot be saved")


ITERATORS = {
    "count": lambda: itertools.count(-3),
    "count by two": lambda: itertools.count(3, 2),
    "huge count": lambda: itertools.count(10**30),
    "float count": lambda: itertools.count(0.1, 1.0),
    "exact count": lambda: itertools.count(Fraction(1, 3), Fraction(1, 2)),
    "decimal count": lambda: itertools.count(Decimal("1.0")),
    "repeat": lambda: itertools.repeat([1]),
    "repeat twice": lambda: itertools.repeat(None, 2),
    "cycle": lambda: itertools.cycle([[1], [2], [3]]),
    "cycle of text": lambda: itertools.cycle("abc"),
    "cycle of keys": lambda: itertools.cycle({"a": 1, "b": 2}),
    "cycle of a range": lambda: itertools.cycle(range(3)),
    "empty cycle": lambda: itertools.cycle(()),
    "list": lambda: iter([1, 2, 3]),
    "tuple": lambda: iter((1, 2, 3)),
    "range": lambda: iter(range(9, 0, -3)),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("make", ITERATORS.values(), ids=ITERATORS)
def test_an_iterator_goes_on_as_it_would_have_and_a_save_does_not_move_it(make):
    def after(count):
        iterator = make()
        list(itertools.islice(iterator, count))
        return iterator

    live = [after(count) for count in range(6)]
    expected = repr([list(itertools.islice(after(count), 7)) for count in range(6)])
    for iterators in [*copies(live, Any), live]:
        assert repr([list(itertools.islice(each, 7)) for each in iterators]) == expected


def test_iterators_stay_shared_and_keep_their_objects():
    ids, players = itertools.count(), [["ann"], ["bob"]]
    for first, second, its_players, turns, rest in copies(
        [ids, ids, players, itertools.cycle(players), iter(players)], Any
    ):
        its_players.append("cy")
        assert (first is second, next(turns) is its_players[0], list(rest)[-1]) == (True, True, "cy")


def test_a_cycle_that_is_still_reading_a_generator_is_refused():
    turns = itertools.cycle(each for each in "ab")
    refused(turns, Any, match="first round")
    assert [next(turns) for _ in range(3)] == ["a", "b", "a"]
    assert {next(copy) for copy in copies(turns, Any)} == {"b"}


class Events(queue.PriorityQueue):
    def __init__(self, owner):
        super().__init__()
        self.owner = owner


class Unique(queue.Queue):
    def _init(self, maxsize):
        self.queue = set()

    def _put(self, item):
        self.queue.add(item)

    def _get(self):
        return self.queue.pop()


@pytest.mark.parametrize("module", [queue, asyncio])
@pytest.mark.parametrize(("kind", "order"), [("", [2, 3, 1]), ("Lifo", [1, 3, 2]), ("Priority", [1, 2, 3])])
def test_a_queue_keeps_its_order_its_bound_and_its_unfinished_tasks(module, kind, order):
    waiting = getattr(module, f"{kind}Queue")(3)
    for item in (2, 3, 1):
        waiting.put_nowait(item)
    durable.verify_roundtrip(waiting, Any)
    for copy in [*copies(waiting, Any), waiting]:
        assert (type(copy), copy.full(), [copy.get_nowait() for _ in order]) == (type(waiting), True, order)
        for _ in order:
            copy.task_done()
        with pytest.raises(ValueError, match="too many"):
            copy.task_done()


def test_a_queue_that_a_loop_has_used_works_in_another():
    async def fill():
        waiting = asyncio.Queue()
        asyncio.get_running_loop().call_soon(waiting.put_nowait, 1)
        await waiting.get()
        return waiting

    async def finish(waiting):
        joined = asyncio.ensure_future(waiting.join())
        await asyncio.sleep(0)
        assert not joined.done()
        waiting.task_done()
        await asyncio.wait_for(joined, 5)

    for copy in copies(asyncio.run(fill()), asyncio.Queue):
        asyncio.run(finish(copy))


def test_a_games_own_queues_come_back():
    events, unique = Events("me"), Unique()
    events.put((1, events)), unique.put("a"), unique.put("a")
    assert format_of(unique, Unique) == 2
    for copy, other in copies((events, unique), tuple[Events, Unique]):
        assert (copy.owner, copy.get()[1] is copy, other.qsize(), other.get()) == ("me", True, 1, "a")


class Options(types.SimpleNamespace):
    def __init__(self, volume):
        super().__init__(volume=volume)


class Row(array.array):
    def __new__(cls, name):
        row = super().__new__(cls, "h", [1, 2])
        row.name = name
        return row


class Died(Exception):
    def __init__(self, who, *, turn):
        super().__init__(f"{who} died")
        self.turn = turn


class Loot(UserDict):
    def __init__(self, owner):
        super().__init__(gold=1)
        self.owner = owner


def heal(amount, *, times):
    return amount * times


@pytest.mark.parametrize("value", [Options(3), Row("top"), Died("Ann", turn=3), Loot("me")], ids=type)
def test_a_subclass_comes_back_whatever_its_constructor_takes(value):
    for copy in copies(value, type(value)):
        assert (type(copy), repr(copy), vars(copy)) == (type(value), repr(value), vars(value))


ERRORS = [
    KeyError("a"),
    FileNotFoundError(2, "gone", "a.txt"),
    StopIteration(3),
    SystemExit(2),
    ImportError("no", name="mod", path="p"),
    AttributeError("no", name="hp"),
    UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad"),
    SyntaxError("bad", ("f.py", 1, 2, "x y")),
    ExceptionGroup("both", [ValueError(1), KeyError(2)]),
]


@pytest.mark.parametrize("error", ERRORS, ids=type)
def test_an_exception_keeps_its_arguments_its_own_fields_and_its_notes(error):
    def facts(each):
        names = (
            "args",
            "filename",
            "errno",
            "value",
            "code",
            "name",
            "path",
            "start",
            "lineno",
            "exceptions",
            "__notes__",
        )
        return type(each), str(each), repr([getattr(each, name, None) for name in names])

    error.add_note("in turn 3")
    assert {facts(copy) for copy in copies(error, Any)} == {facts(error)}


def test_a_chain_of_maps_still_writes_to_the_games_dict():
    buffs = {}
    for chain, copy in copies([ChainMap(buffs, {"hp": 1}), buffs], Any):
        chain["hp"] = 2
        assert copy == {"hp": 2}


def test_a_partial_keeps_its_arguments_and_attributes():
    bag = [1]
    call = functools.partial(heal, bag, times=2)
    call.label = "potion"
    for copy, its_bag in copies([call, bag], Any, functions=[heal]):
        assert (copy(), copy.args[0] is its_bag, copy.label) == ([1, 1], True, "potion")


def test_a_value_that_could_only_be_made_from_itself_is_refused_when_it_is_saved():
    call, error = functools.partial(heal, 1), ValueError()
    call.again, error.args = call, (error,)
    for value in (call, error):
        refused(value, Any, functions=[heal], match="part of that content")
