"""Contracts, `__check__` and `__after_load__`."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any, NamedTuple

import pytest
from annotated_types import Ge, Gt, Interval, Le, Len, LowerCase, Lt, MaxLen, MinLen, MultipleOf, Predicate, Timezone
from support.roundtrip import comes_back, copies, loaded_as, refused, refused_at_load

from longsave import Migration, ProviderFailed, Schema, SchemaMismatch, Transient, convert, parse, to_data

NAIVE, AWARE = datetime(2030, 1, 1), datetime(2030, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("cls", "contract", "good", "bad"),
    [
        (int, Ge(0), 0, -1),
        (int, Gt(0), 1, 0),
        (float, Le(1), 1, 1.5),
        (Decimal, Lt(1), Decimal("0.9"), Decimal(1)),
        (int, Interval(ge=1, le=3), 3, 4),
        (int, MultipleOf(5), 10, 11),
        (str, MinLen(1), "a", ""),
        (set[int], MaxLen(1), {1}, {1, 2}),
        (dict[str, int], Len(1, 1), {"a": 1}, {}),
        (tuple[int, int], Predicate(lambda pair: pair[0] < pair[1]), (1, 2), (2, 1)),
        (str, LowerCase[str].__metadata__[0], "a", "A"),
        (datetime, Timezone(...), AWARE, NAIVE),
        (datetime, Timezone(None), NAIVE, AWARE),
        (datetime, Timezone("UTC"), AWARE, NAIVE),
        (int | None, Ge(0), None, -1),
        (Any, MinLen(1), (1,), 5),
    ],
)
def test_a_contract_holds_on_save_and_on_load(cls, contract, good, bad):
    bound = list[Annotated[cls, contract]]
    comes_back([good], bound)
    for error in (refused([good, bad], bound), refused_at_load([good, bad], list[cls], bound)):
        assert (error.path, error.value) == ("[1]", bad)


def test_a_contract_on_keys_or_on_one_member_of_a_union_holds():
    refused_at_load({-1: 1}, dict[int, int], dict[Annotated[int, Ge(0)], int])
    either = list[Annotated[int, Lt(0)] | Annotated[int, Gt(9)] | str]
    comes_back([-1, 10, "5"], either)
    refused([5], either)


@dataclass
class Hero:
    hp: Annotated[int, Ge(0)] = 1
    max_hp: int = 9

    def __check__(self):
        if self.hp > self.max_hp:
            raise ValueError("healed past the maximum")


@dataclass
class World:
    entities: list[Hero]


def world_with(**last):
    return {"entities": [{}, {}, {}, last]}


def test_a_failure_says_where_it_is():
    on_save = refused(World([Hero(), Hero(), Hero(), Hero(-2)]), World)
    for error in (on_save, refused_at_load(world_with(hp=-2), Any, World)):
        assert (error.path, error.record, error.field, error.value) == ("entities[3].hp", "Hero", "hp", -2)
        assert "entities[3].hp" in str(error)


def test_a_records_own_check_runs_on_save_and_on_load():
    on_save = refused(World([Hero(), Hero(), Hero(), Hero(10)]), World, match="healed past")
    for error in (on_save, refused_at_load(world_with(hp=10), Any, World, match="healed past")):
        assert (error.path, error.record, error.field, error.value) == ("entities[3]", "Hero", None, Hero(10))


def test_contracts_run_after_migrations():
    mended = Schema(World, version=2, migrations=[Migration(1, convert("entities[*].hp", abs))])
    assert loaded_as({"entities": [{"hp": -2}]}, Any, mended) == [World([Hero(2)])] * 4
    broken = Schema(World, version=2, migrations=[Migration(1, convert("entities[*].hp", lambda hp: -hp))])
    assert refused_at_load(World([Hero(2)]), World, broken).path == "entities[0].hp"


@pytest.mark.parametrize("hero", [Hero(-1), Hero(10), Hero("1")], ids=repr)
def test_parse_checks_ready_records_too(hero):
    with pytest.raises(SchemaMismatch) as caught:
        parse({"entities": [{}, hero]}, World)
    assert caught.value.path.startswith("entities[1]")


@dataclass(eq=False)
class Node:
    weight: int
    links: "Annotated[set[Node], MinLen(1)]" = field(default_factory=set)
    total: Transient[int] = 0
    loads: Transient[int] = 0

    def __after_load__(self):
        self.total = sum(far.weight for near in self.links for far in near.links)
        self.loads += 1


def test_after_load_runs_once_when_the_whole_graph_is_built():
    ring = [Node(weight) for weight in range(30)]
    for number, node in enumerate(ring):
        node.links.add(ring[number - 1])
    for copy in copies(ring * 2, list[Node]):
        assert [(node.total, node.loads) for node in copy[:30]] == [((n - 2) % 30, 1) for n in range(30)]
    assert ring[0].loads == 0


def test_check_sees_what_after_load_rebuilt():
    @dataclass
    class Index:
        names: list[str]
        lookup: Transient[set[str]]

        def __after_load__(self):
            self.lookup = set(self.names)

        def __check__(self):
            if self.lookup != set(self.names):
                raise ValueError("stale")

    comes_back(Index(["a"], {"a"}), Index)


def test_a_named_tuple_has_hooks_too():
    class Span(NamedTuple):
        low: int
        high: int

        def __check__(self):
            if self.low > self.high:
                raise ValueError("backwards")

    refused([Span(2, 1)], list[Span], match="backwards")
    refused_at_load([{"low": 2, "high": 1}], Any, list[Span], match="backwards")


def test_a_hook_or_a_default_that_crashes_is_reported_with_its_cause():
    @dataclass
    class Loads:
        def __after_load__(self):
            return 1 / 0

    @dataclass
    class Checks:
        def __check__(self):
            return 1 / 0

    @dataclass
    class Defaults:
        ratio: float = field(default_factory=lambda: 1 / 0)

    attempts = [lambda: to_data([Checks()], list[Checks])]
    attempts += [lambda cls=cls: parse([{}], list[cls]) for cls in (Loads, Checks, Defaults)]
    for attempt in attempts:
        with pytest.raises(ProviderFailed) as caught:
            attempt()
        assert isinstance(caught.value.__cause__, ZeroDivisionError)
