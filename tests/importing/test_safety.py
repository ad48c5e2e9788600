"""A pickle never chooses what is imported or called, and cannot use more than the limits allow."""

import contextlib
import gzip
import lzma
import pickle
import random
import struct
import sys
import tracemalloc
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from fixtures import specimens
from support.imports import imported, release

from longsave import CorruptData, Limits, ProviderFailed, SaveError, Schema, SchemaMismatch, TooLarge

GAME = """
import os
from os import system
from pathlib import Path

def mark(*arguments):
    Path("marker").touch()

def harmless(*arguments): ...

class Plain:
    def __init__(self, *arguments):
        mark()
    def method(self):
        mark()
    @classmethod
    def make(cls):
        mark()

class Reduced:
    def __reduce__(self):
        return harmless, ()
"""
TOUCH = b"(Vtouch marker\ntR"
PAYLOADS = {
    "system": b"cos\nsystem\n" + TOUCH,
    "by the stack": b"\x80\x04\x8c\x02os\x8c\x06system\x93" + TOUCH,
    "as an old-style instance": b"(Vtouch marker\nios\nsystem\n",
    "as an old-style object": b"(cos\nsystem\nVtouch marker\no",
    "eval": b"c__builtin__\neval\n(Vopen('marker', 'w')\ntR",
    "open": b"cbuiltins\nopen\n(Vmarker\nVw\ntR",
    "a new file": b"c_io\nFileIO\n(Vmarker\nVw\nt\x81",
    "a module that is not imported": b"ctrap\nanything\n",
    "a name imported into a listed module": b"cgame\nsystem\n" + TOUCH,
    "a path through a listed module": b"\x80\x04\x8c\x04game\x8c\x09os.system\x93" + TOUCH,
    "a function of a module that only types lists": b"cgame\nmark\n)R",
    "that function for a class that reduces": b"cgame\nmark\n(cgame\nReduced\ntR",
    "the standard library for a class that reduces": b"cos\nmkdir\n(cgame\nReduced\ntR",
    "a constructor": b"cgame\nPlain\n)R",
    "a class method": b"cbuiltins\ngetattr\n(cgame\nPlain\nVmake\ntR)R",
    "a bound method": b"cbuiltins\ngetattr\n(cgame\nPlain\n)\x81Vmethod\ntR)R",
    "a dunder": b"cbuiltins\ngetattr\n(cgame\nPlain\n)\x81V__init__\ntR",
    "globals": b"cbuiltins\ngetattr\n(cgame\nharmless\nV__globals__\ntR",
    "a partial": b"cfunctools\npartial\n(cos\nsystem\ntR(cos\nsystem\n(Vtouch marker\nt}Ntb",
    "a called partial": b"cfunctools\npartial\n(cgame\nmark\ntR)R",
    "a factory": b"ccollections\ndefaultdict\n(cgame\nmark\ntR",
    "a reconstructor": b"ccopyreg\n_reconstructor\n(c_io\nFileIO\nc_io\nFileIO\nVmarker\ntR",
    "a codec": b"c_codecs\nencode\n(Va\nVtrap\ntR",
    "a state on a class": b"cgame\nPlain\n}V__setstate__\ncgame\nmark\nsb",
    "a result that is dropped": b"cos\nsystem\n" + TOUCH + b"0N",
    "a nested pickle": b"cpickle\nloads\n(C\x1fcos\nsystem\n(Vtouch marker\ntR.  tR",
    "numpy's loader": b"cnumpy\nload\n(Vmarker\ntR",
    "a persistent id": b"Pmarker\n",
    "an extension": b"\x82\x01",
}


@pytest.fixture
def schema(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("trap.py").write_text("open('marker', 'w').close()\nanything = 1")
    with release(GAME, "game") as game:
        yield Schema(Any, types=[game], functions=[game.harmless])
    sys.modules.pop("trap", None)


@pytest.mark.parametrize("name", PAYLOADS)
def test_a_payload_is_refused_and_does_not_run(name, schema):
    for raw in (PAYLOADS[name] + b".", b"]" + PAYLOADS[name] + b"a."):
        with pytest.raises((SchemaMismatch, CorruptData)):
            imported(raw, schema)
    assert not Path("marker").exists() and "trap" not in sys.modules


@pytest.mark.parametrize("name", ["open", "a module that is not imported", "a constructor", "a class method"])
def test_pickle_itself_does_run_them(name, schema):
    with contextlib.suppress(AttributeError):
        pickle.loads(PAYLOADS[name] + b".").close()
    assert Path("marker").exists()


def test_the_refusal_names_the_place_and_the_function(schema):
    with pytest.raises(SchemaMismatch, match=r"at \[0\]: the pickle has os.system, which cannot be imported"):
        imported(b"]" + PAYLOADS["system"] + b"a.", schema)


def test_an_arrays_bytes_are_never_taken_for_pointers():
    raw = pickle.dumps(np.ones(2, "i8"), 3)
    with pytest.raises(SaveError):
        imported(raw.replace(b"i8", b"O8"), Any)


def doubling(level, first=b"K\x01\x85"):
    return b"\x80\x04" + first + level * 60 + b"."


LONG = b"X" + struct.pack("<I", 20_000) + b"a" * 20_000
BOMBS = {
    "tuples that double": doubling(b"2\x86"),
    "as a key": b"}" + doubling(b"2\x86")[2:-1] + b"Ns.",
    "frozensets that double": doubling(b"q\x000(h\x00h\x00\x85\x91"),
    "namedtuples that double": doubling(b"q\x000cgone\nPoint\nh\x00h\x00\x86\x81"),
    "one text encoded often": b"(c_codecs\nencode\nq\x00"
    + LONG
    + b"Vlatin1\n\x86q\x01"
    + b"h\x00h\x01R" * 5000
    + b"l.",
    "one bytes held often": b"(B" + LONG[1:] + b"2" * 5000 + b"l.",
    "one list copied often": b"(ccollections\ndeque\nq\x000("
    + b"N" * 9000
    + b"l\x85q\x010"
    + b"h\x00h\x01R" * 9000
    + b"l.",
    "one state read often": b"(cuuid\nUUID\nq\x000(Vint\nK\x01"
    + b"Va\nN" * 4000
    + b"dq\x010"
    + b"h\x00)\x81h\x01b" * 900
    + b"l.",
    "nested tuples": b")" + b"\x85" * 50_000 + b".",
    "marks": b"(" * 900_000,
    "gzip": gzip.compress(bytes(1 << 22)),
    "lzma": lzma.compress(bytes(1 << 22), preset=0),
    "zlib": zlib.compress(bytes(1 << 22)),
    "a long file": bytes(1 << 21),
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_small_file_cannot_expand_past_the_limits(name):
    tracemalloc.start()
    try:
        with pytest.raises(TooLarge):
            imported(BOMBS[name], Any, limits=Limits(max_bytes=1 << 20, max_memory=1 << 22))
        assert tracemalloc.get_traced_memory()[1] < 1 << 24
    finally:
        tracemalloc.stop()


def test_lists_that_double_stay_shared():
    top = imported(doubling(b"q\x000(h\x00h\x00l", b"]"), Any)
    assert top[0] is top[1]


@pytest.mark.parametrize("opcode", [b"\x8e", b"\x8d", b"\x96", b"\x95", b"\x8b", b"B", b"r"])
def test_a_declared_length_is_not_believed(opcode):
    with pytest.raises(CorruptData):
        imported(b"\x80\x05" + opcode + struct.pack("<Q", (1 << 62) + (1 << 31) - 1) + b"abc.", Any)


def test_a_file_that_is_cut_anywhere_or_goes_on_is_refused():
    raw = pickle.dumps({"name": "Wren", "bag": [1.5, (2,)]})
    for damaged in [*(raw[:length] for length in range(len(raw))), raw + raw, gzip.compress(raw)[:-3], b"{}"]:
        with pytest.raises(CorruptData):
            imported(damaged, Any)


def test_damage_gives_a_value_or_one_of_our_errors():
    dice, schema = random.Random(1), Schema(Any, types=[specimens])
    files = [pickle.dumps(value, protocol) for value in specimens.kinds().values() for protocol in (2, 5)]
    outcomes = set()
    for _ in range(500):
        raw = bytearray(dice.choice(files))
        raw[dice.randrange(len(raw))] = dice.choice([dice.randrange(256), *b"N)]}K\x85R"])
        try:
            outcomes.add(bool([imported(raw, schema, on_warning=len)]))
        except SaveError as error:
            outcomes.add(type(error))
    assert {True, CorruptData, SchemaMismatch} <= outcomes and ProviderFailed not in outcomes
