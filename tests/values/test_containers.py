"""Containers, and the typing forms that declare them."""

import collections.abc as abc
import enum
import numbers
import typing
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, Final, Generic, Literal, NewType, Protocol, Self, TypedDict, TypeVar

import pytest
from support.roundtrip import comes_back, copies, refused
from typing_extensions import TypeAliasType

from longsave import RegistrationsInvalid, Schema, parse, to_data

T = TypeVar("T")


class Side(enum.Enum):
    LEFT = 1
    RIGHT = 2


@dataclass(frozen=True)
class Spot:
    x: int = 0
    y: int = 0


@dataclass
class Coin:
    worth: int = 1


def reordered():
    entries = OrderedDict(a=1, b=2, c=3)
    entries.move_to_end("a")
    return entries


CONTAINERS = [
    ([], list[int]),
    ([[1], [], [2, 3]], list[list[int]]),
    ((), tuple[()]),
    ((1, "a", (2.5,)), tuple[int, str, tuple[float]]),
    ((1, 2, 3), tuple[int, ...]),
    ({1, 2}, set[int]),
    ({frozenset({1}), frozenset()}, set[frozenset[int]]),
    ({"b": 1, "a": 2, "": 3}, dict[str, int]),
    ({"$type": 1, "$$": 2, "$": 3, "$ref": 4, "$text:a": 5, "\ud800": 6, "$\ud800": 7}, dict[str, int]),
    ({"$root": 1, "$shared": 2}, dict[str, int]),
    ([{"$ref": 0}, {"$value": 1}, {"$int": "f"}, {"$pairs": 1}], list[dict[str, int | str]]),
    ({2: "a", -1: "b"}, dict[int, str]),
    ([{1: "a"}, {2**70: "b"}, {}], list[dict[int, str]]),
    ([{"1": "a"}, {1: "b", "1": "c"}], list[dict[int | str, str]]),
    ({True: 1, None: 2, 1.5: 3}, dict[bool | float | None, int]),
    ({(1, 2): "wall", (0, 0): "door"}, dict[tuple[int, int], str]),
    ({Spot(1, 2): [Spot()]}, dict[Spot, list[Spot]]),
    ({Side.RIGHT: date(2030, 1, 1)}, dict[Side, date]),
    ([deque([1, 2]), deque([1], 3), deque(maxlen=0)], list[deque[int]]),
    (Counter("abracadabra") - Counter("cd"), Counter[str]),
    (Counter({(1, 2): -0.5}), Counter[tuple[int, int]]),
    (reordered(), OrderedDict[str, int]),
    (defaultdict(list, a=[1]), defaultdict[str, list[int]]),
    (defaultdict(Coin, a=Coin(2)), defaultdict[str, Coin]),
    ([defaultdict(int), defaultdict(float), defaultdict(None)], list[defaultdict[int, float]]),
    (defaultdict(set, {(1, 2): {3}}), defaultdict[tuple[int, int], set[int]]),
    ([{"a": 1}, Counter(a=1), reordered(), defaultdict(int, a=1)], list[dict[str, int]]),
]


@pytest.mark.parametrize(("value", "declared"), CONTAINERS, ids=[str(declared) for _, declared in CONTAINERS])
def test_a_container_comes_back_declared_and_under_any(value, declared):
    comes_back(value, declared)
    comes_back(value, declared, naming="pascal")
    comes_back(value, Any, types=[Spot, Side, Coin])
    comes_back(value, type(value), types=[Spot, Side, Coin])


@pytest.mark.parametrize(
    ("value", "declared", "path"),
    [
        ([1, "2"], list[int], "[1]"),
        ((1, 2), list[int], ""),
        ([(1, 2), (1, 2, 3)], list[tuple[int, int]], "[1]"),
        ({"a": {"b": None}}, dict[str, dict[str, int]], "['a']['b']"),
        ({1: 1}, dict[str, int], "[key 1]"),
        ({"a": defaultdict(lambda: 1)}, dict[str, defaultdict[str, int]], "['a'].default_factory"),
        ({"a": OrderedDict(b="1")}, dict[str, dict[str, int]], "['a']['b']"),
        (OrderedDict(b="1"), abc.Mapping[str, int], "['b']"),
        ([{1}], list[frozenset[int]], "[0]"),
    ],
)
def test_wrong_content_is_refused_with_its_path(value, declared, path):
    assert refused(value, declared).path == path


def test_the_attributes_of_an_ordered_dict_or_a_counter_come_back():
    for value in (reordered(), Counter("ab")):
        value.owner, value.itself = ["me"], value
        for copy, owner, bare in comes_back([value, value.owner, type(value)(value)], Any):
            assert (copy.owner is owner, copy.itself is copy, vars(bare)) == (True, True, {})
        assert [copy.owner for copy in copies(value, dict[Any, Any])] == [["me"]] * 9
        value.clear = 1
        refused([value], Any, match="hide a method")


Health = NewType("Health", int)
Pair = TypeAliasType("Pair", tuple[T, T], type_params=(T,))
Tree = TypeAliasType("Tree", "Coin | list[Tree] | dict[str, Tree]")
Heap = TypeAliasType("Heap", "list[Heap] | list[int]")
Nested = int | list["Nested"]


class Drawable(Protocol):
    def draw(self): ...


class Door(TypedDict):
    side: Side


class Chest(TypedDict):
    coins: list[Coin]


FORMS = [
    ([1, None], list[typing.Optional[int]]),  # noqa: UP045
    ({"a": (1,)}, typing.Dict[str, typing.Tuple[int, ...]]),  # noqa: UP006
    (["1.0", Decimal("1.0"), Side.LEFT, "LEFT", b"a"], list[str | Decimal | Side | bytes]),
    ([float("inf"), "Infinity"], list[float | str]),
    ([[1], (1,), {1}, deque([1], 2), {"a": 1}], list[list[int] | tuple[int] | set[int] | deque[int] | dict[str, int]]),
    ([Spot(), Coin(), {"worth": 1}], list[Spot | Coin | dict[str, int]]),
    ([[Coin()], [Side.LEFT], []], list[list[Coin] | list[Side]]),
    ([(1, 2), (Spot(), 2, 3)], list[tuple[int, int] | tuple[Spot, int, int]]),
    ([{"side": Side.LEFT}, {"coins": [Coin()]}], list[Door | Chest]),
    (["a", 1, True, None, Side.LEFT, b"a"], list[Literal["a", 1, True, Side.LEFT, b"a"] | None]),
    ([Health(3)], list[Health]),
    ((Side.LEFT, Side.RIGHT), Pair[Side]),
    ([Coin(), {"a": [Coin(), []]}], Tree),
    ([Decimal(1)], list[Annotated[Decimal, "a note for another library"]]),
    ([[1], (2,), deque([3])], list[abc.Sequence[int]]),
    ([{1}, frozenset({2})], list[abc.Set[int]]),
    ([{"a": Coin()}, OrderedDict(a=Coin())], list[abc.Mapping[str, Coin]]),
    ([1, (2,), "a"], list[object]),
    ([1, 1.5, float("inf"), Decimal(1)], list[numbers.Number]),
    ([1, (2,)], list[Drawable]),
    ([None], list[abc.Callable[[], int] | type[Coin] | None]),
]


@pytest.mark.parametrize(("value", "declared"), FORMS, ids=[str(declared) for _, declared in FORMS])
def test_a_typing_form_is_understood(value, declared):
    comes_back(value, declared)


@pytest.mark.parametrize(
    ("value", "declared"),
    [
        ("c", Literal["a", "b"]),
        (True, Literal[1]),
        (Side.RIGHT, Literal[Side.LEFT]),
        ("3", Health),
        ((Side.LEFT, 1), Pair[Side]),
        ([[1]], Tree),
        ([1, "a"], list[int] | list[str]),
        ({"side": 1}, Door | Chest),
    ],
)
def test_a_typing_form_is_enforced(value, declared):
    refused(value, declared)


def test_only_members_of_a_union_that_look_alike_carry_their_kind():
    assert to_data([1, Decimal(1)], list[int | Decimal]) == [1, "1"]
    assert to_data(["1", Decimal(1)], list[str | Decimal]) == ["1", {"$type": "decimal.Decimal", "$value": "1"}]


@dataclass
class Box(Generic[T]):
    content: T
    more: "list[Box[T]]" = field(default_factory=list)


@dataclass
class Purse(Box[Decimal]):
    limit: Final[int] = 3


@dataclass
class Link:
    numbers: Nested
    next: Self | None = None


def test_type_variables_are_bound():
    box = Box(Side.LEFT, [Box(Side.RIGHT)])
    comes_back(box, Box[Side])
    assert to_data(box, Box[Side]) == {"content": "LEFT", "more": [{"content": "RIGHT", "more": []}]}
    assert refused(Box(1, [Box("a")]), Box[int]).path == "more[0].content"
    comes_back([Box((1,)), Purse(Decimal(1))], list[Box])
    comes_back([Box(Coin()), Box(Side.LEFT)], list[Box[Coin] | Box[Side]])
    assert refused(Purse(1), Purse).path == "content"
    assert parse(to_data(Box[int](1), Box[int]), Box[int]) == Box(1)


def test_a_type_may_refer_to_itself():
    comes_back(Link([1, [2, []]], Link(3)), Link)
    assert refused(Link(1, Link([1, ["2"]])), Link).path == "next.numbers[1][0]"


def test_a_generic_may_hold_a_deeper_version_of_itself():
    @dataclass
    class Ladder(Generic[T]):
        held: T
        up: "Ladder[list[T]] | None" = None

    comes_back(Ladder(1, Ladder([1])), Ladder[int])
    assert refused(Ladder(1, Ladder(1)), Ladder[int]).path == "up.held"


def test_a_union_of_like_containers_may_be_part_of_a_cycle():
    @dataclass(eq=False)
    class Town:
        roads: "list[Town] | list[str]" = field(repr=False)

    towns = [Town(["nowhere"]) for _ in range(600)]
    for number, town in enumerate(towns[1:]):
        town.roads = [towns[number], towns[-1]]
    comes_back(towns[-1], Town)
    towns[0].roads.append(towns[1])
    assert refused(towns[0], Town, match=r"list\[Town\] \| list\[str\]").path == "roads"
    loop = []
    loop.append(loop)
    comes_back([loop, [1]], Heap)


def test_classes_local_to_a_function_may_name_each_other():
    @dataclass
    class Owner:
        pet: "Pet"

    @dataclass
    class Pet:
        owner: "Owner | None" = None

    assert parse({"pet": {}}, Schema(Owner)) == Owner(Pet())


@pytest.mark.parametrize("declared", [3, [int], "list[", "Nowhere", len, dict[int], list[int, str]], ids=repr)
def test_what_is_no_type_is_refused_when_it_is_first_used(declared):
    with pytest.raises(RegistrationsInvalid):
        to_data([], declared)
