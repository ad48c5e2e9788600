"""Properties that hold for any type, on types that Hypothesis makes up."""

import copy
import os
import warnings
from fractions import Fraction
from typing import Any
from unittest import mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.roundtrip import by_reference, comes_back, loaded, saved
from support.sameness import assert_same
from support.typed import annotations, typed_values

from longsave import Binary, Json, Migration, SaveError, Schema, Unknown, parse, to_data
from longsave.codec.reading.column_reader import NeedsReference

EXAMPLES = int(os.environ.get("LONGSAVE_TEST_EXAMPLES", "30"))
seeded = settings(
    max_examples=EXAMPLES, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


def outcome(attempt):
    """The value, or else what kind of error there was and where."""
    try:
        return [attempt()]
    except SaveError as error:
        return (error.status, getattr(error, "path", None))


@seeded
@given(typed_values(), st.sampled_from([None, "pascal"]))
def test_any_value_of_any_type_comes_back_in_every_format(example, naming):
    value, annotation, classes = example
    comes_back(value, annotation, types=classes, naming=naming)
    schema = Schema(annotation, types=classes, naming=naming)
    assert_same(value, by_reference(to_data(value, schema), schema))


@seeded
@given(typed_values(), st.booleans())
def test_any_value_comes_back_after_its_annotation_is_loosened_to_any(example, migrates):
    value, annotation, classes = example
    later = {"version": 2, "migrations": [Migration(1)]} if migrates else {}
    for serializer in (Json(), Binary()):
        store = saved(value, Schema(annotation, types=classes), serializer)
        assert_same(value, loaded(store, Schema(Any, types=classes, **later), serializer))


@seeded
@given(typed_values())
def test_types_that_have_not_changed_are_read_without_the_note(example):
    value, annotation, classes = example
    store = saved(value, Schema(annotation, types=classes), Binary())
    with mock.patch("longsave.codec.model.NotedReader", side_effect=AssertionError):
        assert_same(value, loaded(store, Schema(annotation, types=classes), Binary()))


@seeded
@given(typed_values(depth=2), st.data())
def test_old_data_under_a_changed_type_loads_alike_from_every_format(example, data):
    value, annotation, classes = example
    old = Schema(annotation, types=classes)
    stores = [(saved(value, old, serializer), serializer) for serializer in (Json(), Binary())]
    for changed, more in [(Any, []), *(data.draw(annotations()) for _ in range(2))]:
        declared = tuple[list[changed], ...]
        new = Schema(declared, types=[*classes, *more][: 2 if more else None], extra="ignore")
        with mock.patch("longsave.codec.model.ColumnReader.read", side_effect=NeedsReference):
            expected = outcome(lambda: loaded(stores[0][0], new, Json(), on_warning=lambda _: None))  # noqa: B023
        for store, serializer in stores:
            found = outcome(lambda: loaded(store, new, serializer, on_warning=lambda _: None))  # noqa: B023
            assert_same(expected, found)


MARKS = [
    "$type",
    "$value",
    "$items",
    "$pairs",
    "$maxlen",
    "$factory",
    "$unset",
    "$extra",
    "$ref",
    "hp",
    "max_hp",
    "link",
    "__class__",
    "__dict__",
]
NAMES = [
    "tuple",
    "frozenset",
    "set",
    "dict",
    "list",
    "float",
    "bytes",
    "None",
    "bytearray",
    "Mood",
    "Skill",
    "Record0",
    "Child1",
    "Gone",
    "re.Pattern",
]
NAMES += ["collections.deque", "collections.defaultdict", "collections.Counter", "decimal.Decimal", "random.Random"]
NAMES += [
    "datetime.datetime",
    "datetime.timedelta",
    "fractions.Fraction",
    "uuid.UUID",
    "pathlib.Path",
    "longsave.Unknown",
]
WORDS = st.sampled_from([*MARKS, *NAMES, "", "1", "1/0", "NaN", "sNaN", "\x00", "2030-01-01T00:00[a/b]", "9" * 5000])
ODD = st.sampled_from([b"a", (), (1, [2]), {1}, 1j, object(), len, 10**400, float("nan"), Unknown("Gone", {})])
GARBAGE = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS | ODD,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from([*MARKS, 1, None, (1,)]), inner, max_size=3)
        | st.fixed_dictionaries({"$type": st.sampled_from(NAMES), "$value": inner})
    ),
    max_leaves=4,
)


def nodes_in(root):
    found, seen = [root], set()
    for node in found:
        for child in node.values() if type(node) is dict else node:
            if type(child) in (dict, list) and id(child) not in seen:
                seen.add(id(child))
                found.append(child)
    return found


@seeded
@given(typed_values(), st.data())
def test_parse_of_damaged_data_raises_only_save_errors_and_gives_only_what_can_be_saved(example, data):
    value, annotation, classes = example
    whole = to_data(value, Schema(annotation, types=classes))
    schemas = [Schema(annotation, types=classes), Schema(list[list[Any | Unknown]], types=classes)]
    for _ in range(4):
        damaged = copy.deepcopy(whole)
        nodes = nodes_in(damaged)
        pick = st.integers(0, len(nodes) - 1).map(nodes[::-1].__getitem__)
        node, garbage = data.draw(pick), data.draw(GARBAGE | pick)
        if type(node) is dict:
            node[data.draw(st.sampled_from([*node, *MARKS]))] = garbage
        else:
            index = data.draw(st.integers(0, len(node)))
            node[index : index + 1] = [garbage]
        for schema in schemas:
            with warnings.catch_warnings(action="ignore"):
                found = outcome(lambda: parse(damaged, schema))  # noqa: B023
            if type(found) is list:
                to_data(found[0], schema)
            else:
                assert found == outcome(lambda: by_reference(damaged, schema))  # noqa: B023


@pytest.mark.parametrize("kind", [frozenset, tuple])
@pytest.mark.parametrize("lengths", [(1, 1, 1, 1, 0), (0, 0, 0, 0, 1), (3, 0, 2, 1, 4)])
def test_runs_of_immutable_containers_of_any_length_come_back(kind, lengths):
    value = [kind(Fraction(n, 7) for n in range(length)) for length in lengths]
    comes_back(value, list[frozenset[Fraction] if kind is frozenset else tuple[Fraction, ...]])
