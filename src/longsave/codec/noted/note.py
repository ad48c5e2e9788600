"""A note as it is stored, and the words in which it speaks of a schema's types."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct

from longsave.data.columns import Tag
from longsave.data.plain import TYPE, VALUE, Exact
from longsave.errors import CorruptData
from longsave.types.base import Codec, Invalid
from longsave.types.declared import DeclaredType, Dispatch
from longsave.types.kinds.converters import Converted
from longsave.types.kinds.mappings import DefaultDictCodec, DictCodec
from longsave.types.kinds.sequences import FixedTupleCodec
from longsave.types.records.record import Record

ITEM, KEY, TEXT_KEY, STORED_AS = "$item", "$key", "$text", "$stored"

FORMS: dict[Any, str] = {dict: "$object", list: "$list", str: "$text", int: "$int", float: "$float", bool: "$bool"}
"""What a note calls each type of plain data."""

UNNAMED = frozenset({*FORMS.values(), VALUE})

_LONGEST = 1 << 20

StoredType = dict[str, int]
"""The number of a class, for each form of unnamed data and each `$type`."""


class StoredClass(Struct, frozen=True, array_like=True):
    """`held` has the number of a type for each field, or for a container's items, keys or values.

    `factory` names the class that a defaultdict has as its factory where its data names none.
    """

    name: str
    held: dict[str, int]
    factory: str | None = None


class Note(Struct, frozen=True, array_like=True):
    """The first type is the root's. `defaults` has, by class, its class-level values that are no fields."""

    types: list[StoredType]
    classes: list[StoredClass]
    defaults: dict[str, list[str]] = {}

    @classmethod
    def parse(cls, text: str, renames: Iterable[tuple[str, str]] = ()) -> Note:
        """`renames` has the old and the new name of each field that a migration renames, in order."""
        if len(text) > _LONGEST:
            raise CorruptData(f"its note of types is longer than {_LONGEST:,} characters.")
        try:
            note = msgspec.json.decode(text, type=cls)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise CorruptData(f"its note of types is malformed ({error}).") from None
        numbers = [(each, note.classes) for each in note.types] + [(each.held, note.types) for each in note.classes]
        if not note.types or not all(0 <= n < len(table) for each, table in numbers for n in each.values()):
            raise CorruptData("its note of types refers to an entry that it does not have.")
        for old, new in renames:
            for each in note.classes:
                if old in each.held:
                    each.held.setdefault(new, each.held[old])
        return note

    def __str__(self) -> str:
        parts = msgspec.to_builtins(self)
        return json.dumps(parts if self.defaults else parts[:2], separators=(",", ":"))

    def of_values(self) -> Note:
        """The note for one value of the dict that this one describes."""
        whole = self.class_of(self.types[0], {})
        root = self.held_by(whole, VALUE) if whole else {}
        moved = [StoredClass(c.name, {slot: n + 1 for slot, n in c.held.items()}, c.factory) for c in self.classes]
        return Note([root, *self.types], moved, self.defaults)

    def by_name(self) -> dict[str, StoredClass]:
        """For the records that no type leads to. A generic one has several entries, and is left out."""
        named: dict[str, list[StoredClass]] = {}
        for each in self.classes:
            named.setdefault(each.name, []).append(each)
        return {name: found[0] for name, found in named.items() if len(found) == 1 and not _is_container(found[0])}

    def unnamed_records(self) -> set[str]:
        return {self.classes[each[FORMS[dict]]].name for each in self.types if FORMS[dict] in each} - {"dict"}

    def class_of(self, stored_type: StoredType, node: Any) -> StoredClass | None:
        number = stored_type.get(form := form_of(node))
        if number is None and form in _DICTS:  # It was written with the key and value types of the declared dict.
            number = stored_type.get(FORMS[dict], stored_type.get("dict"))
            return self.classes[number] if number is not None and _is_container(self.classes[number]) else None
        return None if number is None else self.classes[number]

    def held_by(self, holder: StoredClass, *slots: str) -> StoredType:
        """The type in the first of those slots that the class has."""
        return next((self.types[holder.held[slot]] for slot in slots if slot in holder.held), {})


_DICTS = ("collections.OrderedDict", "collections.Counter", "collections.defaultdict")


def _is_container(stored: StoredClass) -> bool:
    return stored.name in ("list", "tuple", "set", "frozenset", "dict") or stored.name.startswith("collections.")


def form_of(node: Any) -> str:
    if type(node) is dict and (TYPE in node or node.keys() == {VALUE}):
        return str(node.get(TYPE, VALUE))
    return FORMS.get(float if type(node) is Exact else type(node), "")


def entry_named(declared: DeclaredType, name: str) -> Dispatch | None:
    """None if the declared type does not admit such a class."""
    try:
        return declared.named(name)
    except Invalid:
        return None


def usual_entry(declared: DeclaredType, form: str) -> Dispatch | None:
    """How data of that form or `$type` is read when there is no note."""
    return unnamed_entries(declared).get(form) if form in UNNAMED else entry_named(declared, form)


def unnamed_entries(declared: DeclaredType) -> dict[str, Dispatch]:
    entries = {FORMS[plain]: entry for plain, entry in declared.natural.items() if plain in FORMS}
    if float in declared.members and declared.infinity_tag is Tag.HIDDEN:
        entries[FORMS[str]] = declared.members[float]
    return entries if declared.converted is None else entries | {VALUE: declared.converted}


def slots_of(codec: Codec) -> dict[str, DeclaredType]:
    if isinstance(codec, Record):
        return {field.key: field.declared for field in codec.fields.saved.values()}
    if isinstance(codec, DictCodec):
        return {KEY: codec.key, TEXT_KEY: codec.text_type, VALUE: codec.value}
    if isinstance(codec, FixedTupleCodec):
        return {str(index): each for index, each in enumerate(codec.held_types)}
    if isinstance(codec, Converted):
        return {} if codec.built_in else {STORED_AS: codec.stored}
    return {ITEM: codec.held_types[0]} if len(codec.held_types) == 1 else {}


def factory_of(codec: Codec) -> str | None:
    if not isinstance(codec, DefaultDictCodec) or codec.usual_factory is None:
        return None
    return codec.value.members[codec.usual_factory].codec.name
