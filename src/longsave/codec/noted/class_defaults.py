"""Catching the rename of an attribute that has only a class-level default, such as `gold = 0`.

It is no field, so an instance's own value is saved as an extra, which a load would accept under any name.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from types import FunctionType
from typing import Any, NamedTuple

from longsave.codec.noted.note import Note, entry_named
from longsave.data.plain import EXTRA, TYPE, UNSET, nodes
from longsave.errors import Code, SchemaMismatch
from longsave.types.base import Codec
from longsave.types.declared import DeclaredType
from longsave.types.records.access import is_hidden_by_descriptor
from longsave.types.records.origin import is_standard
from longsave.types.records.pickled import PickledRecord
from longsave.types.records.record import Record

_AFTER_THE_BODY = ("__dict__", "__static_attributes__")


def class_defaults(records: Iterable[Codec]) -> dict[str, list[str]]:
    return {each.name: names for each in records if (names := _defaults_of(each))}


def _defaults_of(record: Codec) -> list[str]:
    if not _takes_extras_as_they_are(record):
        return []
    assert isinstance(record, Record)
    values = {name for base in record.cls.__mro__ if not is_standard(base) for name in _values_in_body(base)}
    names = values.difference(record.fields.saved, record.fields.transient)
    return sorted(name for name in names if type(name) is str and not name.isupper() and not name.startswith("__"))


def _values_in_body(cls: type) -> list[str]:
    """Without those that the game or a mod has set since, which differ from run to run.

    A class keeps its attributes in order, so those come after its last method, and after what Python adds to a body.
    """
    items = list(vars(cls).items())
    ends = [
        index
        for index, (name, held) in enumerate(items)
        if name in _AFTER_THE_BODY
        or (name == "__doc__" and held is None)
        or (isinstance(held, FunctionType) and held.__qualname__ == f"{cls.__qualname__}.{name}")
    ]
    return [name for name, held in items[: max(ends, default=0)] if not hasattr(type(held), "__get__")]


def _takes_extras_as_they_are(record: Codec) -> bool:
    """A class with one of these hooks can deal with an old name itself."""
    has_hook = isinstance(record, PickledRecord) and (record.hooks.sets_state or record.hooks.reduces)
    return isinstance(record, Record) and not has_hook and record.migrate is None


class Lost(NamedTuple):
    """The defaults that a class had when it was saved and now lacks, and today's keys that may be their new names."""

    names: set[str]
    heirs: set[str]


def lost_defaults(note: Note, anything: DeclaredType) -> dict[str, Lost]:
    lost = {}
    for name, defaults in note.defaults.items():
        entry = entry_named(anything, name)
        if entry is not None and isinstance(record := entry.codec, Record) and _takes_extras_as_they_are(record):
            fields = record.fields
            present = (each for each in dir(record.cls) if not is_hidden_by_descriptor(record.cls, each))
            if gone := set(defaults).difference(fields.saved, fields.transient, present):
                keys = [field.key for field in fields.saved.values() if field.name not in defaults]
                lost[name] = Lost(gone, {*keys, *set(_defaults_of(record)).difference(defaults)})
    return lost


def check_not_renamed(data: Any, lost: Mapping[str, Lost], unnamed: set[str]) -> None:
    """`data` is migrated. `unnamed` are the classes of the records that carry no `$type`.

    A default that is gone with nothing in its place does no harm: the object keeps its value.
    """
    for node in nodes(data):
        if type(node) is dict and type(extras := node.get(EXTRA)) is list:
            for name in [each for each in lost if each == node.get(TYPE) or (TYPE not in node and each in unnamed)]:
                olds = [key for key in lost[name].names if key in extras and key in node]
                if olds and (news := lost[name].heirs.difference(node, _unset_in(node))):
                    raise _renamed(name, min(olds), sorted(news), TYPE in node)


def _unset_in(node: dict[str, Any]) -> list[str]:
    return [key for key in unset if type(key) is str] if type(unset := node.get(UNSET)) is list else []


def _renamed(name: str, old: str, news: list[str], is_tagged: bool) -> SchemaMismatch:
    step = f"each({name!r}, rename({old!r}, ...))" if is_tagged else f"rename(<path to {old}>, ...)"
    return SchemaMismatch(
        f"the save has a value for {name}.{old}, which the class no longer keeps, and none for {', '.join(news)}.",
        hint=f"Raise the Schema's version and add a Migration with {step} if it was renamed, or else with remove.",
        code=Code.UNKNOWN_FIELD,
    )
