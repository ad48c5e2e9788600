"""What the interpreter makes of a compiled build's saves. `.ci/matrix nuitka` runs the real thing."""

import functools

import pytest
from support.games import refused

from longsave import Schema, Status, parse, to_data


class compiled_function(functools.partial):
    """As Nuitka's class of that name: callable, with no bytecode to read."""


class Purse:
    gold: int
    gems: int = 2

    def __init__(self, is_lucky=False):
        self.gold = 0
        if is_lucky:
            self.charm = True


def test_only_an_attribute_with_no_annotation_may_be_one_that_the_build_did_not_know():
    assert vars(parse({"gold": 1, "$unset": ["*"]}, Purse)) == {"gold": 1, "gems": 2}
    with refused(Status.SCHEMA_MISMATCH, "no 'gold'"):
        parse({"$unset": ["*"]}, Purse)


@pytest.mark.parametrize(("body", "naming"), [({"__migrate__": staticmethod(dict)}, None), ({}, "pascal")])
def test_what_needs_the_fields_of_a_compiled_class_asks_for_annotations(body, naming):
    cls = type("Compiled", (), {"__init__": compiled_function(print), **body})
    with refused(Status.REGISTRATIONS_INVALID, "Annotate"):
        to_data(object.__new__(cls), Schema(cls, naming=naming))
