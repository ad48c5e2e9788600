"""The ready actions give on columns what they give on plain data."""

import os
from typing import Any

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.roundtrip import OwnJson, loaded, saved
from support.sameness import assert_same

from longsave import Binary, Migration, SaveError, Schema, add_default, each, remove, rename


class Node:
    """Any attributes fit, as its own code deals with them."""

    def __setstate__(self, state):
        vars(self).update(state)


NAMES = st.sampled_from("abc")
PATHS = st.tuples(st.lists(st.sampled_from(["a.", "b.", "[*].", "[0]."]), max_size=2).map("".join), NAMES).map(
    lambda parts: "".join(parts).replace(".[", "[")
)
SIMPLE = st.one_of(
    st.builds(rename, PATHS, NAMES),
    st.builds(add_default, PATHS, st.sampled_from([1, [], {}, [1]])),
    st.builds(remove, PATHS),
)


@st.composite
def graphs(draw):
    nodes = [Node() for _ in range(draw(st.integers(1, 5)))]
    for number, node in enumerate(nodes):
        node.own = number
        others = st.sampled_from(nodes if draw(st.booleans()) else nodes[number + 1 :] or [None])
        held = st.one_of(st.integers(0, 3), others, st.lists(others, max_size=2), st.dictionaries(NAMES, others))
        vars(node).update(draw(st.dictionaries(NAMES, held)))
    return draw(st.sampled_from([nodes, nodes[0]]))


@settings(
    max_examples=int(os.environ.get("LONGSAVE_TEST_EXAMPLES", "150")),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(graphs(), st.lists(SIMPLE | SIMPLE.map(lambda action: each("Node", action)), min_size=1, max_size=3))
def test_both_forms_of_data_migrate_alike(value, actions):
    old, new = Schema(Any, types=[Node]), Schema(Any, types=[Node], version=2, migrations=[Migration(1, *actions)])
    outcomes = []
    for serializer in (Binary(), OwnJson()):
        try:
            outcomes.append([loaded(saved(value, old, serializer), new, serializer)])
        except SaveError as error:
            outcomes.append(error.status)
    assert_same(*outcomes)
