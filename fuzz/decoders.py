"""Coverage-guided fuzzing of the decoders, which may raise nothing but SaveError.

    pip install atheris msgpack numpy pandas pygame-ce cryptography
    python fuzz/decoders.py CPU_SECONDS FOLDER [libFuzzer options]

FOLDER keeps the corpus between runs, and any input that fails. To run one again, give its path as an option.
ONLY=pickle_file,hand_made_json in the environment keeps to those decoders.
An input's first byte picks the decoder and its second the schema. Checksums are recomputed around the rest,
so that it gets past them. Most mutations change a node of the parsed input, as few changed bytes would parse.
"""

import contextlib
import copy
import hashlib
import json
import logging
import os
import random
import sys
import time
import warnings
import zlib
from dataclasses import astuple
from pathlib import Path
from typing import Any

import atheris
import msgpack
import numpy  # noqa: F401  Its kinds load only once it is imported.
import pandas  # noqa: F401
import pygame  # noqa: F401

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

with atheris.instrument_imports(include=["longsave"]):
    import pickles
    from fixtures import specimens

    import longsave.importing.json_file
    import longsave.importing.pickles.file  # noqa: F401  The manager imports these two only when it needs them.
    from longsave import (
        Binary,
        Gzip,
        Json,
        Limits,
        MemoryStore,
        Migration,
        ProviderFailed,
        SaveError,
        SaveManager,
        Schema,
        SerializerContext,
        Unknown,
        Zstd,
        durable,
        signing,
    )

sys.modules[Json.__module__]._WORTH_AN_OUTLINE = 0  # Inputs are small, and would never meet the other parser.

LIMITS = Limits(max_bytes=1 << 18)
MIGRATING = Schema(
    specimens.Hero,
    version=2,
    migrations=[Migration(1, lambda data: None)],
    converters=specimens.CONVERTERS,
    extra="ignore",
)
SCHEMAS = [None, specimens.HERO, MIGRATING, Schema(Any), Schema(specimens.Room), Schema(list[specimens.Item | Unknown])]
LISTING = Schema(Any, version=2, migrations=[Migration(1)], types=[specimens], functions=[specimens])
SECRET = bytes(32)


def framed(body):
    head = b"\xc1LS\x01\x01"
    return head + zlib.crc32(head + body).to_bytes(4, "little") + body


def manager(store, schema, **options):
    saves = SaveManager(store, limits=LIMITS, **options)
    if schema is not None:
        saves.track("state", schema)
    return saves


def files_of(value, schema, **options):
    store = MemoryStore()
    saves = SaveManager(store, **options)
    saves.track("state", schema).value = value
    saves.register_menu(Any, lambda: {"level": 3, "name": "Wren"})
    saves.save("slot")
    return dict(store.read("slot", max_bytes=1 << 30).files)


def sealer(digest):
    return signing.seal(digest, SECRET, sequence=1, subject="wren")


SMALL = {
    extension: files_of([specimens.Item()], list[specimens.Item], serializer=serializer, signer=sealer)
    for extension, serializer in [(".json", Json(None)), (".bin", Binary())]
}


def with_checksum(metadata):
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        envelope = json.loads(metadata)
        del envelope["Data"]["Checksum"]
        compact = json.dumps(envelope["Data"], separators=(",", ":"))
        envelope["Data"]["Checksum"] = hashlib.sha256(compact.encode()).hexdigest()
        return json.dumps(envelope).encode()
    return metadata


def with_provider(extension, raw, types=None):
    envelope = json.loads(SMALL[".json"]["metadata.json"])
    envelope["Data"]["SerializerMetadata"]["Providers"] = {"longsave.types": {"state": types}} if types else {}
    envelope["Data"]["ProviderManifest"][0].update(FileName="state" + extension, Sha256=hashlib.sha256(raw).hexdigest())
    metadata = with_checksum(json.dumps(envelope).encode())
    if extension == ".bin":
        metadata = Binary().dumps(json.loads(metadata)["Data"], METADATA_CONTEXT)
    return {"metadata" + extension: metadata, "state" + extension: raw}


def read_save(files, schema, **options):
    """Without a schema the data is carried, so it is written again too."""
    store = MemoryStore()
    store.commit("slot", files, expected=None, backups=0)
    saves = manager(store, schema, **options)
    saves.register_menu(Any, dict)
    snapshot = saves.read("slot")
    if schema is None:
        saves.write("slot", snapshot)


def blob(data, schema):
    durable.decode(framed(data), schema, limits=LIMITS)


def json_file(data, schema):
    read_save(with_provider(".json", data), schema, editable=True)


def json_with_types(data, schema):
    """The input is a file's envelope, with its note of types in it."""
    try:
        envelope = json.loads(data)
        types, raw = json.dumps(envelope.pop("Types")), json.dumps(envelope).encode()
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return
    read_save(with_provider(".json", raw, types), schema or LISTING)


def binary_file(data, schema):
    read_save(with_provider(".bin", framed(data)), schema)


def json_metadata(data, schema):
    verifier = VERIFIER if schema is MIGRATING else None
    read_save({**SMALL[".json"], "metadata.json": with_checksum(data)}, schema and SCHEMAS[-1], verifier=verifier)


def binary_metadata(data, schema):
    read_save({**SMALL[".bin"], "metadata.bin": framed(data)}, schema and SCHEMAS[-1], editable=True)


def compressed(data, schema):
    (Gzip() if schema is None else Zstd()).decode(data, LIMITS.max_bytes)


def pickle_file(data, schema):
    manager(MemoryStore(), schema or LISTING).import_pickle(data, "slot", "state")


def hand_made_json(data, schema):
    manager(MemoryStore(), schema or LISTING).import_json(data, "slot", "state")


TARGETS = [blob, json_file, binary_file, json_metadata, binary_metadata, compressed, pickle_file, hand_made_json]
TARGETS += [json_with_types]
TARGETS = [each for each in TARGETS if each.__name__ in os.environ.get("ONLY", each.__name__).split(",")]
VERIFIER = signing.Verifier(signing.keypair(SECRET).public, subject="wren")
METADATA_CONTEXT = SerializerContext("metadata", 1)


def attempt(data):
    try:
        TARGETS[data[0] % len(TARGETS)](data[2:], SCHEMAS[data[1] % len(SCHEMAS)])
    except ProviderFailed:
        raise  # No code of a game's runs here, so this is a stray exception in disguise.
    except SaveError:
        pass


def seeds():
    hero, anything, room, items = SCHEMAS[1], *SCHEMAS[3:]
    kinds = specimens.kinds() | {"ints": [-1, 2**64]}
    gone = Unknown("Wand", {"charges": [1, 2]})
    samples = [(specimens.hero(), hero), (specimens.rooms(4), room), ([specimens.Sword(), gone, gone], items)]
    tiles = [list(column) for column in zip(*map(astuple, specimens.columns()), strict=True)]
    del tiles[-2]  # Its enum is in no schema here.
    small = [*kinds.values(), *tiles, *specimens.arrays(), specimens.geometry()]
    for value, schema in [*samples, *((value, anything) for value in small)]:
        body = durable.encode(value, schema)[9:]
        text = files_of(value, schema, serializer=Json(None))["state.json"]
        plain = Binary().dumps(json.loads(text)["Data"], METADATA_CONTEXT)[9:]
        for reader in [None, schema, *([MIGRATING] if schema is hero else [])]:
            yield from [(blob, reader, body), (blob, reader, plain), (json_file, reader, text)]
        yield binary_file, None, body
        yield hand_made_json, schema, json.dumps(json.loads(text)["Data"]).encode()
    typed = [(specimens.hero(), hero), (specimens.hero(), MIGRATING), (specimens.rooms(3), room)]
    for value, schema in [*typed, ([specimens.Sword()], items), *((value, None) for value in pickles.values())]:
        yield from ((pickle_file, schema, raw) for raw in pickles.dumps(value))
    for value, schema in typed[::2]:
        files = files_of(value, schema, serializer=Json(None))
        types = json.loads(files["metadata.json"])["Data"]["SerializerMetadata"]["Providers"]["longsave.types"]["state"]
        text = json.dumps({**json.loads(files["state.json"]), "Types": json.loads(types)}).encode()
        yield from ((json_with_types, reader, text) for reader in (None, schema, MIGRATING))
    for reader in SCHEMAS[:3]:
        yield json_metadata, reader, SMALL[".json"]["metadata.json"]
        yield binary_metadata, reader, SMALL[".bin"]["metadata.bin"][9:]
    yield from [(compressed, None, Gzip().encode(b"rope" * 9)), (compressed, hero, Zstd().encode(b"rope" * 9))]


MARKS = ["$type", "$value", "$items", "$pairs", "$maxlen", "$factory", "$unset", "$extra", "$defaulted", "$ref"]
MARKS += ["$root", "$shared", "$int", "$text"]
ODD = [None, True, "", "NaN", -1, 0.5, 1e308, 2**31, 2**63, *range(11), [], {}, [[]], {"$ref": 0}, [6, 0, 0], *MARKS]
ODD += ["tuple", "set", "frozenset", "bytearray", "collections.OrderedDict", "Sword", "Room", "Colour"]
GRAFTS = []


def mutate(data, max_size, seed):
    dice = random.Random(seed)
    if len(data) > 2 and dice.random() < 0.7:
        target = TARGETS[data[0] % len(TARGETS)]
        codec = json if target in (json_file, json_metadata, hand_made_json, json_with_types) else msgpack
        with contextlib.suppress(ValueError, TypeError, OverflowError, RecursionError):
            if target is pickle_file:
                return (data[:2] + pickles.change_an_opcode(data[2:], dice))[:max_size]
            top = [codec.loads(data[2:])]
            change_a_node(top, dice)
            raw = codec.dumps(top[0])
            return (data[:2] + (raw.encode() if codec is json else raw))[:max_size]
    return atheris.Mutate(data, max_size)


def change_a_node(top, dice):
    spots, holders = [], [top]
    for holder in holders:
        keys = list(holder) if type(holder) is dict else range(len(holder))
        spots += [(holder, key) for key in keys]
        holders += [holder[key] for key in keys if type(holder[key]) in (list, dict)]
    (holder, key), (donor, its_key) = dice.choice(spots), dice.choice(spots)
    GRAFTS[:] = [*GRAFTS[-200:], copy.deepcopy(donor[its_key])]
    old, new = holder[key], copy.deepcopy(dice.choice(dice.choice([ODD, ODD, GRAFTS, GRAFTS[-1:]])))
    match dice.randrange(8):
        case 0 if holder is not top:
            del holder[key]
        case 1 if type(holder) is dict:
            holder[dice.choice(MARKS)] = holder.pop(key) if dice.random() < 0.5 else new
        case 1:
            holder.insert(key, new)
        case 2:
            tag, shared = dice.randrange(3), {"$root": {"$ref": 0}, "$shared": [old, new]}
            holder[key] = dice.choice(
                [[old], {"$type": new, "$value": old}, [5, new, tag, old], [3, 5, [], [old]], shared]
            )
        case _:
            holder[key] = new


def main():
    seconds, folder, options = float(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]
    corpus = folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, (target, schema, data) in enumerate(seed for seed in seeds() if seed[0] in TARGETS):
        (corpus / f"seed-{number}").write_bytes(bytes([TARGETS.index(target), SCHEMAS.index(schema)]) + data)
    logging.disable()
    warnings.simplefilter("ignore")
    end, runs = time.process_time() + seconds, 0

    def run(data):
        nonlocal runs
        if time.process_time() > end:  # libFuzzer's own limit is by the clock, which a busy machine would cheat.
            print(f"{runs:,} inputs in {seconds:g} s of CPU time, and none failed.", flush=True)
            os._exit(0)
        runs += 1
        if len(data) > 2:
            attempt(data)

    defaults = [f"-artifact_prefix={folder}/", "-max_len=2048", "-timeout=60", "-rss_limit_mb=1024"]
    is_replay = any(not option.startswith("-") for option in options)
    atheris.Setup([sys.argv[0], *defaults, *options, *([] if is_replay else [str(corpus)])], run, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
