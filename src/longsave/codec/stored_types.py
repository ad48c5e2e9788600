"""A note of the classes that data stands for where it does not name them. docs/formats.md specifies it.

Data is written without `$type` wherever the annotation tells the class. If the annotation is loosened later, as from
`Item` to `Any`, only this note can tell that an object was an `Item`, and not a dict.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from longsave.data.columns import Block, Form, Tag
from longsave.data.plain import VALUE, escape
from longsave.errors import CorruptData
from longsave.types.base import Codec, Composite, Invalid
from longsave.types.declared import DeclaredType, Dispatch
from longsave.types.kinds.converters import Converted
from longsave.types.kinds.mappings import DictCodec
from longsave.types.kinds.sequences import FixedTupleCodec
from longsave.types.records.pickled import PickledRecord
from longsave.types.records.record import Record

_LONGEST = 1 << 20
_ITEM, _KEY, _TEXT_KEY = "$item", "$key", "$text"

FORMS: dict[type, str] = {dict: "$object", list: "$list", str: "$text", int: "$int", float: "$float", bool: "$bool"}
"""What the note calls each type of plain data."""

_PLAIN = frozenset(FORMS.values())

StoredType = dict[str, int]
"""The number of a class, for each form of data and each `$type`."""


class StoredClass(Struct, frozen=True, array_like=True):
    """`held` has the number of a type for each field, or for a container's items, keys or values."""

    name: str
    held: dict[str, int] = {}


class StoredTypes(Struct, frozen=True, array_like=True):
    """The first type is the root's."""

    types: list[StoredType]
    classes: list[StoredClass]

    @classmethod
    def parse(cls, text: str, renames: Iterable[tuple[str, str]]) -> StoredTypes:
        """`renames` has the old and the new name of each field that a migration renames, in order."""
        if len(text) > _LONGEST:
            raise CorruptData(f"its note of types is longer than {_LONGEST:,} characters.")
        try:
            stored = msgspec.json.decode(text, type=cls)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise CorruptData(f"its note of types is malformed ({error}).") from None
        numbers = [(each, stored.classes) for each in stored.types] + [(c.held, stored.types) for c in stored.classes]
        if not stored.types or not all(0 <= n < len(table) for each, table in numbers for n in each.values()):
            raise CorruptData("its note of types refers to an entry that it does not have.")
        for old, new in renames:
            for each in stored.classes:
                if old in each.held:
                    each.held.setdefault(new, each.held[old])
        return stored

    def records(self) -> dict[str, StoredClass]:
        """By name, for the records that no stored type leads to. A generic one has several entries, and is left out."""
        named: dict[str, list[StoredClass]] = {}
        for each in self.classes:
            named.setdefault(each.name, []).append(each)
        return {name: found[0] for name, found in named.items() if len(found) == 1}

    def unnamed(self) -> set[str]:
        """The classes of the objects that carry no `$type`."""
        return {self.classes[each[FORMS[dict]]].name for each in self.types if FORMS[dict] in each} - {"dict"}

    def held_at(self, holder: StoredClass, block: Block, column: int, index: int) -> StoredType:
        """The type of one value in a block. Its holder may have been another kind of container then."""
        if block.form is Form.OBJECT:
            slots = [block.keys[column]]
        elif block.form not in (Form.MAP, Form.PAIRS):
            slots = [_ITEM, str(index if block.form is Form.LIST else column)]
        elif column == 0:
            slots = [_TEXT_KEY if block.form is Form.MAP else _KEY]
        else:
            slots = [VALUE, *([escape(block.columns[0][index])] if block.form is Form.MAP else [])]
        return next((self.types[holder.held[slot]] for slot in slots if slot in holder.held), {})

    def is_loosened(self, root: DeclaredType) -> bool:
        """Whether today's types might read some of the data as another class than it was."""
        pairs, reached = [(0, root)], set()
        seen = set(pairs)

        def follow(number: int, codec: Codec) -> None:
            reached.add(number)
            today = _slots(codec)
            for slot, held in self.classes[number].held.items():
                unmatched = () if isinstance(codec, Record) and not slot.startswith("$") else today.values()
                fresh = {(held, each) for each in ([today[slot]] if slot in today else unmatched)} - seen
                pairs.extend(fresh)
                seen.update(fresh)

        others = iter(enumerate(self.classes))
        while pairs:
            number, declared = pairs.pop()
            for form, member in self.types[number].items():
                name, usual = self.classes[member].name, usual_entry(declared, form)
                if (usual is None or usual.codec.name != name) and (declared.is_open or entry_named(declared, name)):
                    return True
                if usual is not None:
                    follow(member, usual.codec)
            while not pairs and (other := next(others, None)):
                if other[0] not in reached and other[1].held and (entry := entry_named(root.anything, other[1].name)):
                    follow(other[0], entry.codec)
        return False


def entry_named(declared: DeclaredType, name: str) -> Dispatch | None:
    """None if the declared type does not admit such a class."""
    try:
        return declared.named(name)
    except Invalid:
        return None


def usual_entry(declared: DeclaredType, form: str) -> Dispatch | None:
    """How data of that form or `$type` is read when there is no note."""
    if form not in _PLAIN:
        return declared.converted if form == VALUE else entry_named(declared, form)
    return _untagged(declared).get(form)


def _untagged(declared: DeclaredType) -> dict[str, Dispatch]:
    entries = {FORMS[plain]: entry for plain, entry in declared.natural.items() if plain in FORMS}
    if float in declared.members and declared.infinity_tag is Tag.HIDDEN:
        entries[FORMS[str]] = declared.members[float]
    return entries


def _slots(codec: Codec) -> dict[str, DeclaredType]:
    if isinstance(codec, Record):
        return {field.key: field.declared for field in codec.fields.saved.values()}
    if isinstance(codec, DictCodec):
        return {_KEY: codec.key, _TEXT_KEY: codec.text_type, VALUE: codec.value}
    if isinstance(codec, FixedTupleCodec):
        return {str(index): each for index, each in enumerate(codec.held_types)}
    is_fixed = isinstance(codec, Converted) and codec.built_in
    return {} if is_fixed or len(codec.held_types) != 1 else {_ITEM: codec.held_types[0]}


def _written_slots(codec: Codec) -> dict[str, DeclaredType]:
    """A state that the class's own hooks take is written as under `Any`, whatever its annotations say."""
    is_raw = isinstance(codec, PickledRecord) and (codec.hooks.sets_state or codec.hooks.reduces)
    return {} if is_raw else _slots(codec)


def _members(declared: DeclaredType, used: Collection[Codec]) -> Iterator[tuple[str, Codec]]:
    entries = _untagged(declared) | {e.codec.name: e for e in declared.members.values() if e.tag is not Tag.HIDDEN}
    for form, entry in (entries | ({VALUE: declared.converted} if declared.converted else {})).items():
        # A subclass of dict is written with the key and value types of the declared dict.
        if entry.codec in used or isinstance(entry.codec, DictCodec) or not isinstance(entry.codec, Composite):
            yield form, entry.codec


def describe(root: DeclaredType, used: Collection[Codec]) -> str | None:
    """The note for a value that was written with those codecs. None if it has nothing to say.

    A value with a record of the game's always has one, which tells its data from longsave 1's.
    """
    records = [codec for codec in used if not codec.built_in]
    graph: dict[Any, dict[str, Any]] = {}
    waiting: list[DeclaredType | Codec] = [root, *records]
    for node in waiting:
        if node not in graph:
            graph[node] = dict(_members(node, used)) if isinstance(node, DeclaredType) else _written_slots(node)
            waiting += graph[node].values()

    def is_needed(holder: Any, key: str, held: Any) -> bool:
        is_unnamed = isinstance(holder, DeclaredType) and (key in _PLAIN or key == VALUE)
        return held in needed or (is_unnamed and FORMS.get(held.native) != key)

    needed: set[Any] = set()
    while more := [n for n in graph if n not in needed and any(is_needed(n, *each) for each in graph[n].items())]:
        needed.update(more)
    if not needed and not records:
        return None
    types, classes = {root: 0}, {codec: number for number, codec in enumerate(filter(needed.__contains__, records))}
    entries: dict[Any, dict[str, int]] = {}
    waiting = [root, *classes]
    for node in waiting:
        if node not in entries:
            numbers: dict[Any, int] = classes if isinstance(node, DeclaredType) else types
            kept = {key: held for key, held in graph[node].items() if is_needed(node, key, held)}
            entries[node] = {key: numbers.setdefault(held, len(numbers)) for key, held in kept.items()}
            waiting += kept.values()
    stored = StoredTypes([entries[each] for each in types], [StoredClass(each.name, entries[each]) for each in classes])
    return json.dumps(msgspec.to_builtins(stored), separators=(",", ":"))
