"""Whatever a save can hold is imported as `pickle.loads` would give it, from old and new protocols."""

import array
import bz2
import collections
import dataclasses
import datetime
import enum
import functools
import gzip
import http
import io
import ipaddress
import itertools
import logging
import lzma
import operator
import os
import pathlib
import pickle
import random
import re
import statistics
import sys
import time
import types
import zlib
import zoneinfo
from typing import Any, Generic, TypeVar

import attrs
import msgspec
import numpy as np
import pandas as pd
import pydantic
import pygame
import pytest
from fixtures import specimens
from fixtures.pickles import make
from hypothesis import HealthCheck, Phase, assume, given, settings
from hypothesis import strategies as st
from support import libraries, roguelike
from support.hooked import everything, graphs, made_up
from support.imports import imported
from support.sameness import assert_same
from support.typed import typed_values

from longsave import Binary, Migration, Schema, SchemaMismatch, Zstd, to_data

HERE = sys.modules[__name__]
PROTOCOLS = range(6)
seeded = settings(
    max_examples=int(os.environ.get("LONGSAVE_TEST_EXAMPLES", "25")),
    derandomize=True,
    phases=[Phase.generate],
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


def both_ways(raw, annotation, **options):
    """As it is, and through a migration that does nothing."""
    later = Schema(annotation, version=2, migrations=[Migration(1)], **options)
    schemas = (Schema(annotation, **options), later)
    return [imported(raw, schema, strict=True, serializer=Binary()) for schema in schemas]


def same_as_pickle(value, annotation=Any, protocols=PROTOCOLS, **options):
    options = {"types": [HERE], "functions": [HERE], **options}
    schema = Schema(annotation, **options)
    for protocol in protocols:
        raw = pickle.dumps(value, protocol)
        expected = pickle.loads(raw)
        for copy in both_ways(raw, annotation, **options):
            assert_same(to_data(expected, schema), to_data(copy, schema))


class Rights(enum.Flag):
    READ, WRITE = 1, 2


@dataclasses.dataclass(frozen=True)
class Stats:
    speed: int


class Facing(enum.Enum):
    N, S = (0, -1), (0, 1)
    WORD, OTHER, NOTHING = "OTHER", "WORD", None
    SLOW, FAST = Stats(1), Stats(2)


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    a: int
    b: tuple[int, int]


@dataclasses.dataclass(slots=True)
class Slotted:
    a: int


@attrs.define
class Attrs:
    a: int
    _b: str = "b"


class Model(pydantic.BaseModel, extra="allow"):
    a: int = 1
    b: int = 2
    _own: int = 3


class Packed(msgspec.Struct):
    a: int


class Named(msgspec.Struct, kw_only=True):
    a: int


class Bag(list): ...


class Word(str): ...


class Count(int): ...


class Pair(tuple): ...


class Tags(set): ...


class Ordered(collections.OrderedDict): ...


class Table(collections.defaultdict): ...


class Tally(collections.Counter): ...


class Line(collections.deque): ...


class Dice(random.Random): ...


class Defeat(Exception): ...


class Options(dict):
    def __init__(self):
        self.__dict__ = self


class Nobody:
    def __reduce__(self):
        return "NOBODY"


class Spell:
    class Effect: ...

    def cast(self): ...

    @classmethod
    def learn(cls): ...

    @staticmethod
    def cost(): ...


class Quick(Spell): ...


def heal(*arguments, **keywords): ...


def forge(weight):
    return Forged(weight)


class Forged:
    def __init__(self, weight):
        self.weight = weight

    def __reduce__(self):
        return forge, (self.weight,)


class Ship(pygame.sprite.Sprite):
    def __init__(self, *groups):
        super().__init__(*groups)
        self.rect, self.fuel = pygame.Rect(1, 2, 3, 4), 5


class Velocity(pygame.Vector2): ...


class Grid(np.ndarray): ...


class Samples(array.array): ...


class Bundle(types.SimpleNamespace): ...


class Slot(Generic[TypeVar("T")]): ...


def advanced(iterator, steps):
    return [next(iterator) for _ in range(steps)] and iterator


def labelled(value):
    value.label = "mine"
    return value


NOBODY = Nobody()
Spot = collections.namedtuple("Spot", "x y")
OSLO = zoneinfo.ZoneInfo("Europe/Oslo")
VALUES = [
    *[None, -(2**80), float("inf"), "\ud800", b"", b"\xff", bytearray(), (), {}, set(), {"$type": 1, "$$": 2}, 1j],
    *[{(1, 2): 3, None: 4}, range(1, 9, 2), slice(1, None), object(), int, type(None), pathlib.Path("a/b")],
    *[pathlib.PureWindowsPath("C:/a"), datetime.datetime(2030, 1, 2, tzinfo=OSLO)],
    datetime.time(1, tzinfo=datetime.UTC),
    datetime.datetime(2030, 10, 27, 2, fold=1, tzinfo=datetime.timezone(datetime.timedelta(hours=1), "Home")),
    *[collections.defaultdict(None, a=1), collections.defaultdict(heal), collections.defaultdict(Spell, {1: Spell()})],
    *[collections.ChainMap({1: 2}), collections.UserDict(a=1), collections.UserList([1]), types.SimpleNamespace(a=1)],
    *[KeyError("a"), labelled(Defeat(1, 2)), Rights(3), Rights(0), *Facing, Spot(1, (2,)), Frozen(1, (2, 3))],
    *[Attrs(1), Model(a=5, more=6), Packed(1), Named(a=1), labelled(Bag([1])), labelled(Word("a")), Count(3), NOBODY],
    *[Pair([1]), labelled(Tags([1])), labelled(Ordered(a=1)), Table(list, a=[]), Tally("aa"), Line([1], 2), Dice(1)],
    *[heal, Spell.Effect(), Spell.cast, Quick().cast, Quick.learn, Spell.cost, Forged(3), Options()],
    labelled(functools.partial(heal, 1, amount=(2,))),
    *[np.zeros((2, 0)), np.arange(6, dtype="i2").reshape(2, 3).T, np.array(["ab"]), np.zeros(2, "M8[2s]")],
    *[np.ones(2, np.dtype([("a", "i1"), ("b", "f4", 2)], align=True)), np.float16(1.5), np.int64(-3), np.bool_(1)],
    *[np.uint8(3), np.complex64(1j), np.str_("ab"), np.datetime64("2030-01-02"), np.zeros(1, "i1,f4")[0]],
    *[np.random.Generator(source(1)) for source in (np.random.PCG64, np.random.MT19937, np.random.Philox)],
    *[pygame.Vector2(1, 2), pygame.Vector3(1, 2, 3), pygame.Rect(1, 2, 3, 4), pygame.FRect(1, 2, 3, 4)],
    *[pygame.Color(1, 2, 3), Ship(pygame.sprite.Group(Ship()), pygame.sprite.GroupSingle())],
    pygame.sprite.LayeredUpdates(Ship(), Ship(), layer=3),
    *[array.array(code, [1, 2]) for code in "bHlqfd"],
    *[array.array("u", "é"), labelled(Samples("i", [1])), io.StringIO("a"), io.BytesIO(b"a"), ..., NotImplemented],
    *[advanced(iter(items), 1) for items in ([1, 2], (1, 2), range(3))],
    *[datetime.UTC, OSLO, time.gmtime(0), list[int], int | None, Slot[int], http.HTTPStatus.OK, re.I | re.M],
    *[operator.itemgetter(1), statistics.NormalDist(), logging.getLogger("game"), logging.root, Bundle(a=1)],
    *[ipaddress.ip_address("10.0.0.1"), ipaddress.ip_network("::/8"), labelled(collections.OrderedDict(a=1))],
    *[
        ImportError("a", name="b"),
        Velocity(1, 2),
        np.ones(2).view(Grid),
        np.ma.array([1, 2], mask=[1, 0], fill_value=9),
    ],
    *[np.array([[1, None, "a"], [3, 4, 5]], object).T, np.dtype("f4"), np.random.SeedSequence(1), np.random.PCG64(1)],
    np.random.RandomState(1),
]


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
@pytest.mark.parametrize("age", ["newest protocol", pytest.param("older protocols", marks=pytest.mark.slow)])
def test_each_kind_of_value(value, age):
    older = [2] if isinstance(value, Options | io.IOBase) else [0, 2, 4]
    same_as_pickle([value, value], protocols=[5] if age == "newest protocol" else older)


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="Later versions do not pickle them.")
def test_the_iterators_of_itertools():
    cycles = [advanced(itertools.cycle(items), steps) for items in ("abc", [1, 2, 3]) for steps in (1, 3, 4)]
    same_as_pickle([itertools.count(3), itertools.count(0.5, 2), itertools.repeat(1), itertools.repeat(1, 2), *cycles])


def test_an_array_whose_axes_are_in_another_order():
    tiles = np.arange(24).reshape(2, 3, 4).transpose(2, 0, 1)
    assert (imported(pickle.dumps(tiles, 5), Any) == tiles).all()


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_frames_and_series(protocol):
    columns = {"won": [1, 2], "coach": ["Rook", None], "lost": [3, 4], "kit": pd.Categorical(["red", "blue"])}
    columns |= {"goals": pd.array([3, None], "Int16"), "day": pd.to_datetime(["2030-01-02"] * 2), "drawn": [5, 6]}
    columns |= {"any": [(1,), None], "form": [0.5, None]}
    for frame in (pd.DataFrame(columns, index=["a", "b"]), pd.DataFrame(np.arange(6).reshape(2, 3)), pd.DataFrame()):
        for copy in both_ways(pickle.dumps(frame, protocol), pd.DataFrame):
            pd.testing.assert_frame_equal(copy, frame, check_exact=True)
    for series in (pd.DataFrame(columns).set_index("day")[name] for name in ("won", "coach", "kit")):
        pd.testing.assert_series_equal(imported(pickle.dumps(series, protocol), Any), series)
    for unusual in (pd.Series(pd.period_range("2030", periods=2)), pd.Series(1, pd.date_range("2030", periods=2))):
        with pytest.raises(SchemaMismatch, match=r"a pandas .*, which cannot be imported"):
            imported(pickle.dumps(unusual, protocol), Any)


def test_slots_with_no_hooks():
    same_as_pickle(Slotted(1), Slotted, protocols=range(2, 6))


def test_the_specimens_under_their_annotations():
    for value in [specimens.kinds(), specimens.columns(), specimens.arrays(), specimens.geometry()]:
        for copy in both_ways(pickle.dumps(value, 5), Any, types=[specimens], allow_nan=True):
            assert_same(value, copy)
    for copy in both_ways(pickle.dumps(hero := specimens.hero()), specimens.Hero, converters=specimens.CONVERTERS):
        assert_same(pickle.loads(pickle.dumps(hero)), copy)


def test_a_tutorial_roguelike():
    engine = roguelike.Engine()
    engine.play(4)
    raw = lzma.compress(pickle.dumps(engine))
    for copy in both_ways(raw, roguelike.Engine, types=[roguelike]):
        assert_same(engine, copy)


def test_cycles_through_tuples_and_sets():
    spell = Spell()
    ring = ([spell], frozenset([spell]), {spell})
    ring[0].append(ring)
    spell.ring = ring
    for protocol in PROTOCOLS:
        for copy in both_ways(pickle.dumps(ring, protocol), Any, types=[Spell]):
            assert copy[0][1][0] is copy[0] and copy[1] == copy[2] == {copy[0][0]} and copy[0][0].ring[2] is copy[2]


def test_a_chain_that_is_too_long_for_recursion():
    raw = b"]" * 3000 + b"a" * 2999 + b"."
    node, length = imported(raw, Any), 1
    while node:
        node, length = node[0], length + 1
    assert length == 3000


@pytest.mark.parametrize(
    "file", sorted(pathlib.Path(make.__file__).parent.glob("*.pickle")), ids=lambda file: file.stem
)
def test_what_other_versions_of_python_wrote(file):
    expected, found = make.values(), imported(file, Schema(Any, types=[make]))
    assert_same(expected, found)
    assert found[-3].args == ("no",)


@pytest.mark.parametrize(
    "compress",
    [gzip.compress, bz2.compress, lzma.compress, functools.partial(lzma.compress, format=lzma.FORMAT_ALONE)]
    + [functools.partial(zlib.compress, level=level) for level in (1, 3, 6, 9)]
    + [Zstd().encode],
)
def test_compressed_files(compress):
    assert imported(io.BytesIO(compress(pickle.dumps([1, 2]))), list[int]) == [1, 2]


@pytest.mark.parametrize("name", libraries.GAMES)
def test_other_libraries_play_on(name, tmp_path):
    make, play, _ = libraries.GAMES[name]
    raw = pickle.dumps(make())
    saves = libraries.manager(tmp_path, name)
    saves.import_pickle(raw, "slot", "state")
    assert play(saves.read("slot")["state"]) == play(pickle.loads(raw))


@pytest.mark.filterwarnings("ignore")
@seeded
@given(graphs(), st.integers(2, 5))
def test_any_graph_of_classes_with_hooks(value, protocol):
    try:
        expected = pickle.loads(raw := pickle.dumps(value, protocol))
    except (TypeError, ValueError, RecursionError):  # Pickle itself fails on a state that is still empty in a cycle.
        assume(False)
    # The import runs the hooks once, and loading its save runs them again.
    expected = pickle.loads(pickle.dumps(expected))
    for copy in both_ways(raw, object, types=[made_up], functions=[made_up]):
        assert_same([expected, everything(expected)], [copy, everything(copy)])


@seeded
@given(typed_values(), st.sampled_from(PROTOCOLS), st.sampled_from([None, "pascal"]))
def test_any_value_of_any_type(example, protocol, naming):
    value, annotation, classes = example
    assume("$unset" not in repr(to_data(value, Schema(annotation, types=classes))))  # A deleted field looks new.
    module = sys.modules["generated"] = types.ModuleType("generated")
    for cls in classes:
        cls.__module__, cls.__qualname__ = "generated", cls.__name__
        setattr(module, cls.__name__, cls)
    try:
        expected = pickle.loads(raw := pickle.dumps(value, protocol))
    except (pickle.PicklingError, TypeError, AttributeError):
        assume(False)
    finally:
        del sys.modules["generated"]
    for copy in both_ways(raw, annotation, types=classes, naming=naming):
        assert_same(expected, copy)
