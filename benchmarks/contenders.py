"""longsave and its peers, each as a pair of functions that save to a folder and load from it."""

import dataclasses
import gc
import json
import os
import pickle
import typing
import warnings
from enum import Enum
from functools import cache, partial

import msgspec

from longsave import Binary, Json, SaveManager, Zstd

BINARY, COMPACT, PICKLE = "longsave Binary + Zstd", "longsave JSON, compact", "pickle"


def flush_folder(folder):
    if os.name != "nt":
        descriptor = os.open(folder, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def write_flushed(path, data):
    with open(path, "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def replace_durably(path, data):
    write_flushed(path.with_suffix(".tmp"), data)
    os.replace(path.with_suffix(".tmp"), path)
    flush_folder(path.parent)


class Peer:
    """One file, written as durably as a save: flushed, renamed into place, and its folder flushed."""

    def __init__(self, codec, workload, folder):
        self._dumps, self._loads = codec(workload.root)
        self._path = folder / "save"

    def save(self, state):
        replace_durably(self._path, self._dumps(state))

    def load(self):
        return self._loads(self._path.read_bytes())

    def size(self):
        return self._path.stat().st_size


class Ours:
    """A manager with its defaults: a folder store, checksums and two backups."""

    def __init__(self, options, workload, folder):
        self._folder, self._saves = folder, SaveManager(folder, **options)
        self._cell = self._saves.track("state", workload.schema)

    def save(self, state):
        self._cell.value = state
        self._saves.save("slot")
        self._cell.value = None

    def load(self):
        self._saves.load("slot")
        state, self._cell.value = self._cell.value, None
        return state

    def size(self):
        return sum(file.stat().st_size for file in (self._folder / "slot").iterdir())


def _pickle(root):
    return partial(pickle.dumps, protocol=pickle.HIGHEST_PROTOCOL), pickle.loads


@cache
def _builder(hint):
    """The from_dict that a game writes by hand for what asdict gives."""
    if dataclasses.is_dataclass(hint):
        builders = {field.name: _builder(field.type) for field in dataclasses.fields(hint)}
        inner = {name: build for name, build in builders.items() if build}
        if not inner:
            return lambda data: hint(**data)
        return lambda data: hint(**{**data, **{name: build(data[name]) for name, build in inner.items()}})
    if typing.get_origin(hint) is list:
        build = _builder(typing.get_args(hint)[0])
        return lambda data: [build(item) for item in data]
    return hint if isinstance(hint, type) and issubclass(hint, Enum) else None


def _json(root):
    def dumps(state):
        return json.dumps(dataclasses.asdict(state), separators=(",", ":"), default=lambda item: item.value).encode()

    return dumps, lambda raw: _builder(root)(json.loads(raw))


def _jsonpickle(root):
    import jsonpickle

    warnings.filterwarnings("ignore", category=DeprecationWarning)
    return lambda state: jsonpickle.encode(state).encode(), lambda raw: jsonpickle.decode(raw.decode())


def _pydantic(root):
    import pydantic

    adapter = pydantic.TypeAdapter(root)
    return adapter.dump_json, adapter.validate_json


def _cattrs(root):
    from cattrs.preconf.json import make_converter

    converter = make_converter()
    return lambda state: converter.dumps(state, separators=(",", ":")).encode(), lambda raw: converter.loads(raw, root)


def _msgspec(protocol, root):
    return protocol.Encoder().encode, protocol.Decoder(root).decode


def _paused(function):
    def call(argument):
        gc.disable()
        try:
            return function(argument)
        finally:
            gc.enable()

    return call


CONTENDERS = {
    BINARY: partial(Ours, {"serializer": Binary(), "transforms": [Zstd()]}),
    COMPACT: partial(Ours, {"serializer": Json(indent=None)}),
    "longsave JSON, indented": partial(Ours, {}),
    PICKLE: partial(Peer, _pickle),
    "pickle, collector paused": partial(Peer, lambda root: map(_paused, _pickle(root))),
    "json + asdict": partial(Peer, _json),
    "jsonpickle": partial(Peer, _jsonpickle),
    "pydantic": partial(Peer, _pydantic),
    "cattrs": partial(Peer, _cattrs),
    "msgspec JSON": partial(Peer, partial(_msgspec, msgspec.json)),
    "msgspec MessagePack": partial(Peer, partial(_msgspec, msgspec.msgpack)),
}
