"""Functions, methods and classes are saved by name, and a save can name only what the game has listed."""

import functools
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from shutil import copyfile
from typing import Any

import pytest
from support.roundtrip import copies, loaded_as, refused

from longsave import Code, Migration, RegistrationsInvalid, SaveError, Schema, each, parse, remap, to_data

HERE = sys.modules[__name__]
LISTED = {"types": [HERE], "functions": [HERE]}


def heal(amount=1, *, times=1):
    return amount * times


@functools.cache
def cached():
    return 0


class Machine:
    borrowed = staticmethod(os.mkdir)

    def __init__(self, marker=None):
        self.state, self.queue = self.idle, []
        self.queue.append(functools.partial(self.add, self.queue))
        if marker:
            Path(marker).touch()

    def idle(self):
        return self

    def add(self, queue):
        return queue

    @classmethod
    def make(cls):
        return cls

    @staticmethod
    def helper():
        return 1


class Robot(Machine): ...


class Reducing:
    def __reduce__(self):
        return heal, (3,)


@dataclass
class Spell:
    cast: Callable[..., int]
    summons: type[Machine] = Robot


def test_functions_methods_partials_and_factories_come_back():
    robot = Robot()
    value = [
        Spell(heal),
        Spell(functools.partial(heal, 2, times=3)),
        [cached, Machine.helper, Machine.idle, Robot.make, int, Machine],
        defaultdict(heal, a=5),
        defaultdict(functools.partial(defaultdict, list)),
        robot,
    ]
    for plain, partial, by_name, counts, nested, copy in copies(value, Any, **LISTED):
        assert (plain, partial.cast(), by_name) == (value[0], 6, value[2])
        assert (counts["a"], counts["b"], nested[1][2]) == (5, 1, [])
        assert copy.state() is copy
        assert copy.queue[0]() is copy.queue


def test_a_function_may_move_and_a_rename_is_migrated():
    def cure(): ...

    moved = type(heal)(heal.__code__, {}, "heal")
    moved.__module__, moved.__qualname__ = "elsewhere", "heal"
    old = Schema(Any, functions=[heal])
    assert loaded_as([heal], old, Schema(Any, functions=[moved])) == [[moved]] * 4
    step = Migration(1, each("function", remap("$value", {"heal": "cure"})))
    assert loaded_as([heal], old, Schema(Any, functions=[cure], version=2, migrations=[step])) == [[cure]] * 4
    both = Schema(Any, functions=[heal, moved])
    assert loaded_as([heal, moved], both, both) == [[heal, moved]] * 4
    with pytest.raises(SaveError, match="several listed modules"):
        parse(to_data(heal, old), both)


def test_a_refusal_says_what_to_list_or_where_the_lambda_is():
    assert refused([heal], Any, types=[HERE], match=r"functions=\[tests\]").code is Code.UNLISTED
    refused(Reducing(), Reducing, match=r"function heal.*functions=")
    line = sys._getframe().f_lineno + 1
    error = refused([lambda: 1], Any, **LISTED)
    assert f"{__file__}, line {line}" in str(error)
    for value in (print, os.path.join, [].append, Machine().__init__):
        refused([value], Any, **LISTED)


@pytest.mark.parametrize(
    "item", [os, os.system, os.path.join, subprocess.Popen, eval, lambda: 1, "heal", Machine.__init__]
)
def test_the_standard_library_and_nameless_functions_cannot_be_listed(item):
    with pytest.raises(RegistrationsInvalid):
        Schema(Any, functions=[item])


def function(name):
    return {"$type": "function", "$value": name}


def hand_built(marker):
    assert copyfile
    names = ["copyfile", "shutil:copyfile", "os.mkdir", "Path.touch", "Machine.borrowed", "mkdir", "Machine.__init__"]
    names += ["heal.__globals__", "subprocess.call", "Machine.idle.__call__"]
    calls = [*map(function, names), {"$type": "type", "$value": "Machine"}, {"$type": "type", "$value": "pathlib.Path"}]
    calls.append({"$type": "functools.partial", "$value": {"function": calls[-2], "arguments": []}})
    yield from ({"$type": "Reducing", "$pickled": "call", "$call": call, "$args": [marker]} for call in calls)
    yield from map(function, names)
    for how in ("call", "fields", "state", "name"):
        yield {"$type": "Machine", "$pickled": how, "$args": [marker]}
    yield {"$type": "OSError", "$pickled": "call", "$call": function("heal")}
    yield {"$type": "builtins.OSError", "$pickled": "call", "$call": function("heal")}
    yield from ({"$type": "Reducing", "$pickled": "name", "$global": name} for name in ("os", "os.environ", "heal"))
    yield {"$type": "method", "$value": {"self": marker, "function": function("Machine.idle")}}


def test_a_hand_built_save_can_call_nothing_else(tmp_path):
    marker = tmp_path / "marker"
    for data in hand_built(str(marker)):
        with pytest.raises(SaveError):
            parse(data, Schema(Any, **LISTED))
    assert not marker.exists()


def test_types_alone_exposes_no_function():
    for data in (function("heal"), function("Machine.idle"), to_data(Reducing(), Schema(Any, **LISTED))):
        with pytest.raises(SaveError) as caught:
            parse(data, Schema(Any, types=[HERE]))
        assert caught.value.code is Code.UNKNOWN_FUNCTION
