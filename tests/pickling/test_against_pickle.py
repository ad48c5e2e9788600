"""Classes that Hypothesis makes up, with every mix of pickle's hooks, come back as they do from pickle."""

import os
import pickle

import pytest
from hypothesis import HealthCheck, assume, given, settings
from support.hooked import everything, graphs, made_up
from support.roundtrip import copies
from support.sameness import assert_same


@pytest.mark.filterwarnings("ignore")
@settings(
    max_examples=int(os.environ.get("LONGSAVE_TEST_EXAMPLES", "30")),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(graphs())
def test_any_graph_of_them_comes_back_as_from_pickle(value):
    try:
        expected = pickle.loads(pickle.dumps(value))
    except (TypeError, ValueError, RecursionError):  # Pickle itself fails on a state that is still empty in a cycle.
        assume(False)
    for copy in copies(value, object, types=[made_up], functions=[made_up]):
        assert_same([expected, everything(expected)], [copy, everything(copy)])
