"""Taking a value through a save and a load, in each way that has code of its own."""

import json
from contextlib import ExitStack
from unittest import mock

import pytest

from longsave import (
    Binary,
    Json,
    MemoryStore,
    Migration,
    SaveManager,
    Schema,
    SchemaMismatch,
    Zstd,
    durable,
    parse,
    to_data,
)
from longsave.codec.reading.column_reader import NeedsReference
from support.sameness import assert_same


class OwnJson:
    """A game's own serializer."""

    extension = ".own"

    def dumps(self, data, context):
        return json.dumps(data).encode()

    def loads(self, raw, context):
        return json.loads(raw)


FORMATS = (Json(), Binary(), OwnJson())
THRESHOLDS = {
    "types.records.access._WORTH_A_LOOP": 1,
    "data.expand._PIECE": 2,
    "data.expand._ROWS_A_COLUMN": 0,
    "formats.json._WORTH_AN_OUTLINE": 0,
    "formats.json_columns._ROWS_A_CLASS": 1,
    "formats.json_columns._WORTH_CUTTING": 1,
    "formats.json._LARGE_GRAPH": 0,
    "codec.reading.builder._WORTH_A_RUN": 1,
}


def saved(value, schema, serializer, strict=True, transforms=()):
    """A store whose slot "slot" holds the value."""
    store = MemoryStore()
    saves = SaveManager(store, serializer=serializer, transforms=transforms, strict=strict)
    saves.track("state", schema, default=lambda: value).value = value
    try:
        saves.save("slot")
    except SchemaMismatch as error:
        if "shared with .NET" not in error.problem:
            raise
        return saved(value, schema, serializer, strict, [Zstd()])  # .NET does not read this, so its rules are off.
    return store


def as_if_large():
    """Small values take the paths that are otherwise for large states, large files and long lists."""
    stack = ExitStack()
    for name, size in THRESHOLDS.items():
        stack.enter_context(mock.patch(f"longsave.{name}", size))
    return stack


def loaded(store, schema, serializer, **settings):
    saves = SaveManager(store, serializer=serializer, **settings)
    saves.track("state", schema, default=lambda: None)
    return saves.read("slot")["state"]


def by_reference(data, schema):
    """What the reference reader alone makes of plain data."""
    with mock.patch("longsave.codec.model.ColumnReader.read", side_effect=NeedsReference):
        return parse(data, schema)


def copies(value, annotation, **settings):
    """The value from `parse`, and from each format: plainly, through a migration that does nothing, and as if large."""
    schema = Schema(annotation, **settings)
    later = Schema(annotation, version=2, migrations=[Migration(1)], **settings)
    found = [parse(to_data(value, schema), schema), by_reference(to_data(value, schema), schema)]
    for serializer in FORMATS:
        store = saved(value, schema, serializer)
        found += [
            loaded(store, each, serializer) for each in ([schema] if serializer is FORMATS[2] else [schema, later])
        ]
    with as_if_large():
        found += [loaded(saved(value, schema, each), schema, each) for each in (Json(), Binary())]
    return found


def comes_back(value, annotation, **settings):
    found = copies(value, annotation, **settings)
    for copy in found:
        assert_same(value, copy)
    return found


def format_of(value, annotation, **settings):
    return durable.format(durable.encode(value, Schema(annotation, **settings)))


def loaded_as(value, old, new):
    """What a save made with the schema `old` gives under `new`, from each format."""
    found = [loaded(saved(value, old, serializer), new, serializer) for serializer in FORMATS]
    with as_if_large():
        return [*found, loaded(saved(value, old, Json()), new, Json())]


def refused(value, annotation, *, match=None, **settings):
    """The error with which each format refuses to save the value."""
    schema = Schema(annotation, **settings)
    return _one_error(lambda serializer: saved(value, schema, serializer), match)


def refused_at_load(value, old, new, *, match=None):
    stores = {serializer: saved(value, old, serializer) for serializer in FORMATS}
    return _one_error(lambda serializer: loaded(stores[serializer], new, serializer), match)


def _one_error(attempt, match):
    errors = []
    for serializer in FORMATS:
        with pytest.raises(SchemaMismatch, match=match) as caught:
            attempt(serializer)
        errors.append(caught.value)
    with as_if_large(), pytest.raises(SchemaMismatch, match=match) as caught:
        attempt(FORMATS[0])
    errors.append(caught.value)
    assert len({(error.path, error.record, error.field) for error in errors}) == 1
    return errors[0]
