"""Sharing, cycles, depth, and records that hash themselves."""

import random
import subprocess
import sys
from collections import defaultdict, deque
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple, TypedDict

import pytest
from support.roundtrip import comes_back, loaded, refused, saved
from support.sameness import assert_same

from longsave import Binary, Json, Migration, Schema, Transient, each, parse, rename, to_data


@dataclass(eq=False)
class Room:
    name: int
    exits: "list[Room]" = field(default_factory=list, repr=False)


MUTABLE = [
    (lambda: [1], list[int]),
    (lambda: {"a": 1}, dict[str, int]),
    (lambda: {(1,): 1}, dict[tuple[int], int]),
    (lambda: {1}, set[int]),
    (lambda: deque([1], 2), deque[int]),
    (lambda: defaultdict(list, {1: [Decimal(1)]}), defaultdict[int, list[Decimal]]),
    (lambda: bytearray(b"a"), bytearray),
    (lambda: random.Random(1), random.Random),
    (lambda: Room(1), Room),
]


@pytest.mark.parametrize(("make", "declared"), MUTABLE, ids=[str(declared) for _, declared in MUTABLE])
def test_one_object_stays_one_and_two_equal_ones_stay_two(make, declared):
    one = make()
    comes_back([one, make(), one], list[declared])
    comes_back([one, make(), (one,)], Any, types=[Room])
    comes_back((one, make(), one), tuple[declared, declared, Any])
    comes_back((one, make(), one), tuple[Any, declared, declared | str | None])


def test_the_comparer_notices_what_equality_does_not():
    one = [1]
    unlike = [([one, one], [[1], [1]]), ([[1], [1]], [one, one]), ([1], [1.0]), ([0.0], [-0.0]), (one, one)]
    unlike += [({"a": 1, "b": 2}, {"b": 2, "a": 1}), (deque([1]), deque([1], 2)), (Room(1), Room(True))]
    for before, after in unlike:
        with pytest.raises(AssertionError):
            assert_same(before, after)


class Stats(TypedDict):
    hit_points: Decimal


@pytest.mark.parametrize("naming", [None, "pascal"])
@pytest.mark.parametrize(
    ("value", "first", "second"),
    [
        ([Decimal(1)], list[Decimal], list[Decimal | str]),
        ([float("inf"), 1], list[float], list[Any]),
        ([Room(1)], list[Room], list[Room | None]),
        ([(1, 2)], list[tuple[int, int]], list[tuple[int, ...]]),
        ([[{1}]], list[list[set[int]]], list[list[Any]]),
        ({1: "a"}, dict[int, str], dict[int | str, str]),
        ({"hit_points": Decimal(1)}, Stats, dict[str, Decimal]),
    ],
    ids=str,
)
def test_a_container_may_be_held_under_two_declared_types(value, first, second, naming):
    comes_back((value, value), tuple[first, second], naming=naming)
    comes_back((value, value), tuple[second, first], naming=naming)


def test_a_shared_container_must_fit_both_of_its_types():
    numbers = [1]
    assert refused((numbers, numbers), tuple[list[int], list[str]]).path == "[1][0]"
    stats = {"hit_points": Decimal(1), "bonus": 2}
    assert refused((stats, stats), tuple[Stats, Any], match="must declare").path == "[0].bonus"


class Slot(NamedTuple):
    held: list


def test_a_cycle_may_pass_through_any_container():
    items, entries, queue, tupled, named = [], {}, deque(maxlen=3), ([],), Slot([])
    items.append(items)
    entries["me"] = entries[1,] = entries
    queue.append(queue)
    tupled[0].append((((tupled,),),))
    named.held.append(named)
    room = Room(1)
    room.seen = frozenset({room, (room, frozenset({room}))})
    for value in (items, entries, queue, tupled, named, room.seen):
        comes_back(value, Any, types=[Slot, Room])


@pytest.mark.parametrize("wrap", [lambda x: [x], lambda x: (x,), lambda x: {"a": x}, lambda x: frozenset({x})])
def test_deep_nesting_meets_no_recursion_limit(wrap):
    value = 0
    for _ in range(sys.getrecursionlimit() + 100):
        value = wrap(value)
    comes_back(value, Any)


def test_the_path_through_a_very_long_chain_is_freed_without_a_crash():
    script = (
        "import threading, typing, longsave\n"
        "def run():\n"
        "    chain = len\n"
        "    for _ in range(30_000): chain = [chain]\n"
        "    try: longsave.to_data(chain, typing.Any)\n"
        "    except longsave.SchemaMismatch as error: print(len(error.path))\n"
        "threading.stack_size(1 << 20)\n"
        "threading.Thread(target=run).start()"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "90000"


def test_tuples_that_share_their_halves_are_not_unfolded():
    value = (1,)
    for _ in range(60):
        value = (value, value)
    for serializer in (Json(), Binary()):
        copy = loaded(saved(value, Any, serializer), Any, serializer)
        for _ in range(60):
            copy = copy[1]
        assert copy == (1,)


def test_a_key_may_be_a_whole_board():
    board = tuple((x, y) for x in range(110) for y in range(100))
    schema = Schema(dict[tuple[tuple[int, int], ...], int], version=2, migrations=[Migration(1)])
    shared = [{board: 1}] * 2
    assert parse(to_data(shared, list[schema.type]), list[schema.type]) == shared


class Cell:
    def __init__(self, number):
        self.number = number
        self.north = self.south = self.east = self.west = None


class RenamedCell:
    __save_name__ = "Cell"

    def __init__(self, index):
        self.index = index
        self.north = self.south = self.east = self.west = None


@pytest.mark.slow
@pytest.mark.parametrize("serializer", [Json(indent=None), Binary()], ids=repr)
def test_a_300_by_300_grid_of_linked_rooms_saves_migrates_and_loads(serializer):
    side = 300
    cells = [Cell(number) for number in range(side * side)]
    for number, cell in enumerate(cells):
        if number % side:
            cell.west, cells[number - 1].east = cells[number - 1], cell
        if number >= side:
            cell.north, cells[number - side].south = cells[number - side], cell
    assert sys.getrecursionlimit() <= 3000
    later = Schema(RenamedCell, version=2, migrations=[Migration(1, each("Cell", rename("number", "index")))])
    first, found = loaded(saved(cells[0], Cell, serializer), later, serializer), []
    while first is not None:
        cell = first
        while cell is not None:
            found.append(cell)
            assert cell.north is (found[-side - 1] if len(found) > side else None)
            assert cell.west is (None if cell is first else found[-2])
            cell = cell.east
        first = first.south
    assert [cell.index for cell in found] == list(range(side * side))


class Person:
    def __init__(self, name):
        self.friends, self.debts, self.circle = set(), {}, frozenset()
        self.name = name

    def __hash__(self):
        return hash(self.name)

    def __eq__(self, other):
        return isinstance(other, Person) and self.name == other.name


@dataclass(frozen=True)
class Bond:
    ends: tuple[Person, Person]


@dataclass(frozen=True)
class Team:
    members: frozenset[Person]


class Guild:
    def __init__(self, members):
        self.members = members

    def __hash__(self):
        return hash(frozenset(self.members))

    def __eq__(self, other):
        return isinstance(other, Guild) and self.members == other.members


@pytest.mark.parametrize(
    "join",
    [
        lambda a, b: a,
        lambda a, b: (a, b),
        lambda a, b: Bond((a, b)),
        lambda a, b: Team(frozenset({a, b})),
        lambda a, b: Guild({a, b}),
    ],
    ids=["record", "tuple", "hashed by a tuple", "hashed by a frozenset", "hashed by a set"],
)
@pytest.mark.parametrize("frozen", [False, True])
def test_records_that_hash_themselves_lose_no_member_inside_cycles(join, frozen):
    people = [Person(name) for name in "abc"]
    keys = [join(people[n], people[n - 1]) for n in range(3)]
    for person in people:
        person.friends.update(keys)
        person.debts.update(dict.fromkeys(keys, person))
        person.circle = frozenset(keys if frozen else ())
    for root in (keys[0], people[0], people[0].friends, people[0].debts, people[0].circle, keys):
        comes_back(root, Any, types=[Person, Bond, Team, Guild])


def test_a_hash_may_read_a_set_that_is_in_the_same_cycle():
    person = Person("a")
    guild = Guild({person})
    person.friends.add(guild)
    comes_back(guild, Any, types=[Person, Guild])
    comes_back(person, Any, types=[Person, Guild])

    @dataclass(eq=False)
    class Knight:
        orders: "set[Order]"

    @dataclass(frozen=True)
    class Order:
        knights: set[Knight]

        def __hash__(self):
            return len(self.knights)

    knight = Knight(set())
    knight.orders.add(Order({knight}))
    for serializer in (Json(), Binary()):
        schema = Schema(Knight)
        (order,) = orders = loaded(saved(knight, schema, serializer), schema, serializer).orders
        assert order in orders


def test_members_that_have_become_equal_are_refused_on_save():
    one, other = Person("a"), Person("b")
    holders = [{one, other}, frozenset({one, other}), {one: 1, other: 2}, {(one, 1), (other, 1)}]
    other.name = "a"
    for holder in holders:
        assert refused([holder], Any, types=[Person], match="equal").path == "[0]"


def test_a_hash_that_needs_a_transient_field_is_refused_on_save():
    @dataclass(frozen=True)
    class Token:
        kind: str
        handle: Transient[int]

    @dataclass(frozen=True)
    class Marker:
        kind: str
        handle: Transient[int] = 0

    refused({Token("a", 1)}, set[Token], match="saved fields")
    refused({(Token("a", 1),): 1}, dict[tuple[Token], int], match="saved fields")
    refused({Marker("a", 1), Marker("a", 2)}, set[Marker], match="equal")
    comes_back({Marker("a"), Marker("b")}, set[Marker])
