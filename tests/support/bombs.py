"""Small files that stand for far more. `python -m support.bombs FOLDER` loads each, with memory capped at 512 MB.

It prints a line of JSON for each: its name, its size, the status, the CPU time taken and the message. A load that
hangs is interrupted, and so has no status of ours.
"""

import json
import sys
import time
import zlib
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any

import msgpack
import numpy  # noqa: F401  Arrays load only once it is imported.

from longsave import Binary, Encrypt, Gzip, Json, Limits, SaveError, SaveManager, ZipStore, Zstd, durable
from support.blobs import (
    BLOCK,
    CODED,
    HIDDEN,
    INLINE,
    LIST,
    MAP,
    MIXED,
    NAMED,
    OBJECT,
    PLAIN,
    REFS,
    RUN,
    SAME,
    TABLES,
    WRAPPED,
    blob_of,
    framed,
    listed,
)

CAP, LIMITS = 512 << 20, Limits(max_bytes=64 << 20)
MEGABYTE, LONG = 1 << 20, "QUFB" * 25_000


def nested(wrap, inner, times):
    for _ in range(times):
        inner = wrap(inner)
    return inner


def array(shape, dtype="<f8"):
    return {"$type": "numpy.ndarray", "$value": {"dtype": dtype, "shape": shape, "order": "C", "data": ""}}


def sharing(root, *shared):
    return {"$root": root, "$shared": shared}


def doubling(make, times, last):
    """Shared values that each hold the next one twice."""
    return [*(make({"$ref": number + 1}) for number in range(times)), last]


REF = {"$ref": 0}
TAGGED_TEXT = {"$type": "bytes", "$value": LONG}

BODIES = {
    "constant column": listed(2**40, 0),
    "constant column of empty dicts": listed(5_000_000, {}),
    "constant column of empty lists": listed(5_000_000, listed(0, None)),
    "constant lengths": listed(60_000, listed(60_000, 0)),
    "run of numbers": listed(7_000_000, [RUN, 1000]),
    "run of long numbers": listed(100_000, [RUN, msgpack.ExtType(1, b"\1" * 100_000)]),
    "constant long bytes": listed(100_000, [NAMED, "bytes", HIDDEN, LONG.encode()]),
    "constant long key": listed(100_000, [BLOCK, MAP, 1, [LONG, 0]]),
    "coded long text": listed(100_000, [BLOCK, MAP, 1, [[CODED, ["a", LONG], 1], 0]]),
    "long field name": listed(100_000, {LONG: 0}),
    "long class name": listed(100_000, [NAMED, LONG, INLINE, {}]),
    "long mark": listed(100_000, [BLOCK, OBJECT, [], [], {"$type": "bytes", "$value": LONG}]),
    "many marked names": listed(100_000, [BLOCK, OBJECT, [], [], {"$unset": ["a"] * 50_000}]),
    "names within names": listed(100_000, nested(lambda inner: [NAMED, "a", WRAPPED, inner], 0, 150)),
    "mixes within mixes": listed(1_000_000, nested(lambda inner: [MIXED, 0, [inner]], 0, 150)),
    "huge table": [TABLES, [REFS, 0, 0], [2**50], [{}]],
    "references to one tagged text": [TABLES, listed(100_000, [REFS, 0, 0]), [1], [TAGGED_TEXT]],
    "references to one converted text": [
        TABLES,
        listed(100_000, [NAMED, "bytes", INLINE, [REFS, 0, 0]]),
        [1],
        [[BLOCK, SAME, [], [LONG]]],
    ],
    "references to one list of pairs": [
        TABLES,
        listed(20_000, {"$pairs": [REFS, 0, 0]}),
        [1],
        [[BLOCK, LIST, 20_000, [listed(2, [RUN, 0])]]],
    ],
    "deep blocks": nested(lambda inner: {"a": inner}, 0, 300),
}

RAW_BODIES = {
    "declared array": b"\xdd\xff\xff\xff\xff",
    "declared map": b"\xdf\xff\xff\xff\xff",
    "declared text": b"\xdb\xff\xff\xff\xff",
    "declared arrays within arrays": b"\xdd\x00\x01\x00\x00" * 900 + bytes(70_000),
    "deep arrays": b"\x91" * 200_000 + b"\0",
}

TREES = {
    "array shape": array([2**20, 2**20]),
    "array length past any index": array([2**63]),
    "array dtype": array([1], "|V2000000000"),
    "array subarray dtype": array([100], {"base": "<f8", "shape": [10_000, 10_000]}),
    "shared tagged text": sharing([REF] * 20_000, TAGGED_TEXT),
    "shared pairs": sharing([{"$pairs": REF}] * 10_000, [[n, n] for n in range(10_000)]),
    "shared items": sharing(
        [{"$type": "collections.deque", "$value": {"$maxlen": 10**6, "$items": REF}}] * 3_000, [0] * 50_000
    ),
    "deep lists": nested(lambda inner: [inner], 0, 300),
}

# These take little room, and would take for ever to hash or to build.
ENDLESS_TREES = {
    "doubling tuples in a set": sharing(
        {"$type": "set", "$value": [REF]},
        *doubling(lambda ref: {"$type": "tuple", "$value": [ref, ref]}, 80, {"$type": "tuple", "$value": []}),
    ),
    "doubling dtype": sharing(
        array([0], REF),
        *doubling(
            lambda ref: {"names": ["a", "b"], "formats": [ref, ref], "offsets": [0, 0], "itemsize": 1},
            60,
            {"base": "|u1", "shape": [1]},
        ),
    ),
    "doubling seed": sharing(
        {
            "$type": "numpy.Generator",
            "$value": {"bit_generator": "PCG64", "state": {}, "seed": {"entropy": REF, "pool_size": 4}},
        },
        *doubling(lambda ref: [ref, ref], 60, [1]),
    ),
}

TEXTS = {
    "deep brackets": (b"[" * 500_000 + b"]" * 500_000, Any),
    "unclosed brackets": (b'{"a":' * 200_000, Any),
    "long int": (b"9" * 5_000_000, int),
    "long fraction digits": (b"0." + b"9" * 5_000_000, Decimal),
    "long Decimal": (b'"' + b"9" * 5_000_000 + b'"', Decimal),
    "long Fraction": (b'"1/' + b"9" * 5_000_000 + b'"', Fraction),
    "huge exponent": (b"1e999999999", float),
}


def json_save(folder, data, schema):
    """A function that loads a save with this "Data", and the size of its file when compressed."""
    options = {"limits": LIMITS, "editable": True, "strict": True, "transforms": [Gzip()]}
    saves = SaveManager(folder, **options)
    saves.track("state", int)
    saves.save("slot")
    raw = zlib.compress(b'{"SchemaVersion":1,"Data":' + data + b"}", 1, 31)
    (folder / "slot/state.json.gz").write_bytes(raw)
    saves = SaveManager(folder, **options)
    saves.track("state", schema)
    return len(raw), lambda: saves.load("slot")


def compressed_save(folder, serializer, transforms, name):
    """A gigabyte of zeros, as many streams one after another."""
    saves = SaveManager(folder, serializer=serializer, transforms=transforms, limits=LIMITS)
    saves.track("state", int)
    saves.save("slot")
    raw = transforms[0].encode(bytes(8 * MEGABYTE)) * 128
    for transform in transforms[1:]:
        raw = transform.encode(raw)
    (path,) = (folder / "slot").glob(name + ".*")
    path.write_bytes(raw)
    return len(raw), lambda: saves.load("slot")


def zipped_save(folder):
    import zipfile

    saves = SaveManager(ZipStore(folder), limits=LIMITS)
    saves.track("state", int)
    saves.save("slot")
    with zipfile.ZipFile(folder / "slot.save", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("shot.png", bytes(70 * MEGABYTE))
    return (folder / "slot.save").stat().st_size, lambda: saves.load("slot")


def decoding(blob, schema):
    return len(blob), lambda: durable.decode(blob, schema, limits=LIMITS)


def as_blob(tree):
    return blob_of([PLAIN, tree])


def cases():
    """Each name, with a function from an empty folder to a size and a function that loads."""
    found = {}
    for schema, how in [(None, "without a schema"), (Any, "as Any")]:
        blobs = [(blob_of, BODIES), (framed, RAW_BODIES), (as_blob, TREES), (as_blob, ENDLESS_TREES)]
        for make, contents in blobs:
            for name, content in contents.items():
                found[f"{name}, blob {how}"] = lambda _, m=make, c=content, s=schema: decoding(m(c), s)
    texts = TEXTS | {name: (json.dumps(tree).encode(), Any) for name, tree in (TREES | ENDLESS_TREES).items()}
    for name, (data, schema) in texts.items():
        found[f"{name}, JSON"] = lambda folder, d=data, s=schema: json_save(folder, d, s)
    found["empty lists within max_bytes, JSON"] = lambda folder: json_save(folder, b"[%b0]" % (b"[]," * 10**7), Any)
    found["empty lists within max_bytes, blob"] = lambda _: decoding(
        framed(b"\x92\x09\xdd" + (10**7).to_bytes(4, "big") + b"\x90" * 10**7), Any
    )
    for serializer, transforms, file in [
        (Json(), [Gzip()], "state"),
        (Json(), [Gzip()], "metadata"),
        (Binary(), [Zstd()], "state"),
        (Binary(), [Zstd(), Gzip()], "metadata"),
        (Binary(), [Zstd(), Encrypt(bytes(32))], "state"),
    ]:
        arguments = (serializer, transforms, file)
        found[f"zeros in {file}, {transforms}"] = lambda folder, a=arguments: compressed_save(folder, *a)
    found["zeros in a zip file"] = zipped_save
    return found


def main(folder):
    import resource
    import signal

    def give_up(*_):
        raise KeyboardInterrupt

    resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))
    signal.signal(signal.SIGVTALRM, give_up)
    for number, (name, prepare) in enumerate(cases().items()):
        size, load = prepare(folder / str(number))
        start, message = time.process_time(), ""
        signal.setitimer(signal.ITIMER_VIRTUAL, 5)
        try:
            load()
            status = "OK"
        except (Exception, KeyboardInterrupt) as error:
            status, message = error.status.name if isinstance(error, SaveError) else repr(type(error)), str(error)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        seconds = round(time.process_time() - start, 3)
        print(json.dumps([name, size, status, seconds, message[:300]]), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
