"""Seeds and mutations for the pickle reader. A changed byte rarely leaves a pickle whole, so opcodes are moved."""

import array
import collections
import contextlib
import datetime
import functools
import io
import ipaddress
import itertools
import pickle
import pickletools
import time
import types
import zoneinfo

import numpy
import pandas
import pygame
from fixtures import specimens

ODD = [b"N", b"\x88", b"K\x00", b"J\xff\xff\xff\x7f", b"J\xff\xff\xff\xff", b")", b"]", b"}", b"\x8f", b"C\x00", b"V\n"]
ODD += [b"G\x7f\xf8" + bytes(6), b"\x8a\x09" + b"\x7f" * 9, b"V$type\n", b"V$value\n", b"V$pairs\n", b"V$extra\n"]
ODD += [b"2", b"0", b"(", b"R", b"\x81", b"b", b"\x85", b"\x86", b"t", b"a", b"s", b"h\x00", b"h\x01", b"h\x03"]
GRAFTS = []


def values():
    """Each is small enough for the fuzzer's inputs."""
    group = pygame.sprite.LayeredUpdates(pygame.sprite.Sprite())
    hero = specimens.hero()
    return [
        *specimens.kinds().values(),
        *vars(hero).values(),
        *specimens.arrays(),
        *[specimens.geometry(), specimens.rooms(3), specimens.columns()[:2], group, numpy.random.default_rng(1)],
        *[
            numpy.float32(1),
            numpy.str_("a"),
            collections.defaultdict(specimens.Item),
            types.SimpleNamespace(a=1),
        ],
        *[functools.partial(specimens.Item, 1), ValueError(object()), specimens.Item().__eq__, specimens.Point(1, 2)],
        *[array.array("i", [1]), array.array("u", "a"), itertools.cycle([1]), itertools.count(), io.StringIO("a")],
        *[list[int], int | None, time.gmtime(0), ipaddress.ip_address("10.0.0.1"), datetime.UTC, numpy.ma.array([1])],
        *[numpy.array([[1, None], [2, 3]]).T, numpy.zeros((2, 1, 2), "i1").transpose(2, 0, 1), pandas.Series([1])],
        pandas.DataFrame({"a": [1], "b": pandas.Categorical(["x"]), "c": [2]}),
        datetime.datetime(2030, 1, 2, tzinfo=zoneinfo.ZoneInfo("UTC")),
    ]


def dumps(value):
    for protocol in (0, 2, 5):
        with contextlib.suppress(ValueError, TypeError):
            yield pickle.dumps(value, protocol)


def change_an_opcode(raw, dice):
    starts = [position for _, _, position in pickletools.genops(raw)]
    opcodes = [raw[start:end] for start, end in zip(starts, [*starts[1:], len(raw)], strict=True)]
    at, donor = dice.randrange(len(opcodes)), dice.randrange(len(opcodes))
    GRAFTS[:] = [*GRAFTS[-500:], b"".join(opcodes[donor : donor + dice.choice([1, 1, 2, 5])])]
    new = dice.choice(dice.choice([ODD, GRAFTS, GRAFTS[-1:]]))
    # The last form replaces the value that the opcode leaves on the stack, and so keeps the pickle whole.
    opcodes[at] = dice.choice([b"", new, new + opcodes[at], *[opcodes[at] + b"0" + new] * 3])
    return b"".join(opcodes)
