"""Encoding, decoding and hashing values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar, overload

from longsave.codec.compare import check_same
from longsave.codec.reading.post_load import Options
from longsave.codec.writing.together import write
from longsave.data.collector import collector_paused
from longsave.data.document import Document
from longsave.data.expand import expand
from longsave.data.unfolding import check_repeats
from longsave.durable.classless import without_classes
from longsave.durable.digests import digest_of
from longsave.errors import Code, InvalidRequest, SchemaMismatch, out_of_memory
from longsave.formats.blob import FORMAT, read_blob, read_header, write_blob
from longsave.limits import MAX_VERSION, Budget, Limits
from longsave.schema.schema import Schema, as_schema, load, log_warning, model_of

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")

_DEFAULT_LIMITS = Limits()
_ANYTHING: Schema[Any] = Schema(Any, allow_nan=True)
_STAMP = "stamp"
"""A blob's note that no `Schema` stands behind its version, so that a bare type may read it."""


def take_apart(value: Any, schema: Any, *, for_digest: bool = False) -> tuple[Schema[Any], Document]:
    """Without a schema, a record or an enum member is taken by its own class, and anything else as Any."""
    as_any = schema is None and model_of(_ANYTHING).compiler.built_ins.name_of(type(value)) is not None
    known = as_schema(Any if as_any else type(value) if schema is None else schema)
    while True:
        try:
            return known, write(model_of(known), value, for_digest=for_digest).document
        except SchemaMismatch as error:  # Without a schema, the game has nowhere to list its classes.
            unlisted = {type(each.value) for each in error.problems if each.code is Code.UNLISTED} - {*known.types}
            if not as_any or not unlisted:
                raise
            known = Schema(Any, types=[*known.types, *unlisted])


def as_bytes(blob: bytes) -> bytes:
    if not isinstance(blob, bytes | bytearray | memoryview):
        raise InvalidRequest(f"a blob is bytes, not {type(blob).__name__}.")
    return bytes(blob)


def encode(value: Any, schema: Any = None, *, version: int | None = None, limits: Limits = _DEFAULT_LIMITS) -> bytes:
    """The blob of a value, deeply checked, and stamped with `version`, by default the schema's.

    Without a schema, a record is encoded as its own class, and anything else as `Any`.
    """
    if version is not None and (type(version) is not int or not 0 <= version <= MAX_VERSION):
        raise InvalidRequest(f"a blob's version is a whole number from 0 up, not {version!r}.")
    with collector_paused():
        known, document = take_apart(value, schema)
        is_stamp = version is not None and version > 1 and not isinstance(schema, Schema)
        return write_blob(document, known.version if version is None else version, limits, _STAMP if is_stamp else None)


@overload
def decode(blob: bytes, schema: None = None, *, limits: Limits = ...) -> Any: ...
@overload
def decode(blob: bytes, schema: Schema[T], *, limits: Limits = ...) -> T: ...
@overload
def decode(blob: bytes, schema: TypeForm[T], *, limits: Limits = ...) -> T: ...
def decode(blob: bytes, schema: Any = None, *, limits: Limits = _DEFAULT_LIMITS) -> Any:
    """The value in a blob, migrated and deeply checked.

    Without a schema, built-in types come back as themselves, records as dicts, enum members as names, and a set of
    records as a list.

    A bare type reads a blob whatever `version=` stamped on it, using its defaults and `__migrate__` hooks. If `encode`
    or `decode` is given a `Schema`, the versions are compared, and a newer blob raises `VersionTooNew`. Version 0 is
    read as version 1.
    """
    try:
        with collector_paused():
            unpacked = read_blob(as_bytes(blob), limits)
            if schema is None:
                return _without_schema(unpacked.document, limits)
            is_stamp = unpacked.note == _STAMP and not isinstance(schema, Schema)
            stored = 1 if is_stamp else max(unpacked.version, 1)
            return load(as_schema(schema), unpacked.document, stored, limits, log_warning)
    except MemoryError:
        pass  # Raised below, once the traceback has let go of what was built.
    raise out_of_memory()


def _without_schema(document: Document, limits: Limits) -> Any:
    model, columns = model_of(_ANYTHING), document.columns
    data = document.plain() if columns is None else expand(columns, tagged=True)
    data = without_classes(data, model.compiler.built_ins.is_value_name)
    if columns is None or columns.tables:
        check_repeats([data], limits)
    return model.parse(data, Options(budget=Budget(limits), warn=log_warning))


def version(blob: bytes) -> int:
    """The version that a blob is stamped with."""
    return read_header(as_bytes(blob)).version


def format(blob: bytes) -> int:
    """The number of the format that a blob is written in, which may be newer than `current_format()`."""
    return read_header(as_bytes(blob)).format


def current_format() -> int:
    """The newest format that this release writes. Every later release reads it."""
    return FORMAT


def digest(value: Any, schema: Any = None) -> bytes:
    """A SHA-256 hash of the value, which is the same in every process and release.

    The order of dicts, sets and fields does not change it. `1` differs from `1.0`, and a Decimal's scale counts.
    """
    with collector_paused():
        columns = take_apart(value, schema, for_digest=True)[1].columns
        assert columns is not None
        return digest_of(columns)


def verify_roundtrip(value: Any, schema: Any = None) -> None:
    """Encode and decode a value, and raise `SchemaMismatch` naming the first part that came back different.

    A part that cannot be compared is named in a warning.
    """
    known, _ = take_apart(value, schema)
    check_same(model_of(known).root, value, decode(encode(value, known), known), log_warning)
