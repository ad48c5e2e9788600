"""Putting live state aside and taking it up again as it is, with no migration and no hook."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar, overload

from msgspec.structs import replace

from longsave.codec.reading.post_load import Options
from longsave.data.collector import collector_paused
from longsave.data.document import Document
from longsave.durable.blobs import as_bytes, take_apart
from longsave.errors import IdentityRefused, InvalidRequest, SchemaMismatch
from longsave.formats.blob import read_blob, write_blob
from longsave.limits import Budget, Limits
from longsave.schema.schema import Schema, as_schema, log_warning, model_of
from longsave.shapes.changes import Change
from longsave.shapes.data import field_named, readers, visit
from longsave.shapes.diff import compare
from longsave.shapes.extract import ShapeReader, import_classes_of
from longsave.shapes.shape import BASE_TYPE, Definition, Shape, label, shape_from_data, shape_to_data
from longsave.types.records.record import Record

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")

_DEFAULT_LIMITS = Limits()
_WAY_OUT = "To carry it across the change, add a Migration and give the blob to decode."


def suspend(value: Any, schema: Any = None, *, limits: Limits = _DEFAULT_LIMITS) -> bytes:
    """The blob of a value, with the shape of every class that it holds, for `revive`."""
    with collector_paused():
        known, document = take_apart(value, schema)
        shape = _held_by(document, ShapeReader(model_of(known)).shape)
        return write_blob(document, known.version, limits, {"shape": shape_to_data(shape)})


@overload
def revive(blob: bytes, schema: Schema[T], *, limits: Limits = ...) -> T: ...
@overload
def revive(blob: bytes, schema: TypeForm[T], *, limits: Limits = ...) -> T: ...
def revive(blob: bytes, schema: Any, *, limits: Limits = _DEFAULT_LIMITS) -> Any:
    """The value that `suspend` put aside. No migration or hook runs, and the schema's version does not count.

    A record may have gained fields that are optional or have a constant default. Any other change to a class
    that the value holds raises `IdentityRefused`.
    """
    known = as_schema(schema)
    with collector_paused():
        unpacked = read_blob(as_bytes(blob), limits)
        if type(unpacked.note) is not dict or "shape" not in unpacked.note:
            raise InvalidRequest("the blob has no shape, so suspend did not make it. Use decode.")
        old, document = shape_from_data(unpacked.note["shape"]), unpacked.document
        import_classes_of(old, model_of(known))
        today = ShapeReader(model_of(known))
        old = old.with_extras_of(today.shape)
        for change in compare(old, today.shape, strict=True):
            raise _refusal(change, old, today.shape)
        if any(_gained(old, key, today) for key in old.classes):
            document = Document.of_plain(_filled(document.plain(), old, today), document.traits)
        try:
            return model_of(known).read(document, Options(budget=Budget(limits), warn=log_warning, runs_hooks=False))
        except SchemaMismatch as error:  # Such as an enum member that is gone.
            raise IdentityRefused(
                f"it cannot be revived: {error}",
                code=error.code,
                name=error.name,
                path=error.path,
                record=error.record,
                field=error.field,
                value=error.value,
            ) from error.__cause__


def _held_by(document: Document, shape: Shape) -> Shape:
    """Classes of which the value has no instance are free to change, so only their names are kept."""
    held: set[str] = set()
    for _, member, _, _ in visit(shape, [document.plain()]) if shape.classes else ():
        held.add(member.name)
        if held >= shape.classes.keys():
            break
    classes = {
        key: Definition("absent", known.name, subclasses=known.subclasses)
        for key, known in shape.classes.items()
        if key not in held and known.kind not in ("alias", BASE_TYPE)
    }
    return replace(shape, classes={**shape.classes, **classes}, loose=())


def _gained(old: Shape, key: str, today: ShapeReader) -> list[tuple[Record, str]]:
    """The fields that a record's namesakes have and it had not. There are several if it is generic."""
    if old.classes[key].kind != "record":
        return []
    kinds = {new: kind for new, kind in today.codecs.items() if label(new) == label(key) and isinstance(kind, Record)}
    if not kinds:
        return []
    new = key if key in kinds else next(iter(kinds))
    homes = {field_named(today.shape, new, name) for name in old.classes[key].fields}
    return [(kinds[new], f.name) for f in kinds[new].fields.saved.values() if f.key not in homes and not f.optional]


def _filled(data: Any, old: Shape, today: ShapeReader) -> Any:
    """With every field there, a record is not outdated, so its `__migrate__` has no cause to run."""
    gained = {key: _gained(old, key, today) for key in old.classes}
    for _, member, spot, _ in list(visit(old, [data])):
        for kind, name in gained.get(member.name, ()):
            field = kind.fields.saved[name]
            record = readers(old, spot)[1].value
            record.setdefault(field.key, None if field.default is None else field.default.make(None))
    return data


def _refusal(change: Change, old: Shape, new: Shape) -> IdentityRefused:
    where, lists = change.where, ""
    name = None if where.owner is None else label(where.owner)
    if where.owner in new.classes and (before := old.classes.get(where.owner or "") or old.classes.get(name or "")):
        now = new.classes[where.owner]
        lists = f" It was suspended as {name}({_fields(old, before)}), and is now {name}({_fields(new, now)})."
    return IdentityRefused(
        f"it cannot be revived: {where} {change.text}{lists} {_WAY_OUT}",
        path=where.path.removeprefix("."),
        record=name,
        field=where.field,
    )


def _fields(shape: Shape, known: Definition) -> str:
    return ", ".join(f"{name}: {shape.spell(field.type)}" for name, field in known.fields.items())
