"""The outline of what a declared type usually writes."""

from __future__ import annotations

from contextlib import suppress
from types import NoneType

from longsave.data.columns import Tag
from longsave.data.outline import Lists, Maps, Outline, Records, Values
from longsave.types.base import Codec, Leaf
from longsave.types.declared import DeclaredType
from longsave.types.kinds.mappings import DictCodec
from longsave.types.kinds.sequences import FixedTupleCodec, ListCodec
from longsave.types.listing.classes import descendants
from longsave.types.records.record import Record

_JSON_SCALARS = frozenset({NoneType, bool, int, float, str})
_DEEPEST = 24
_MOST_RELATIVES = 100
_MOST_KEYS_TO_SPARE = 24  # Each row has room for the fields of all its relatives.


def outline_of(root: DeclaredType) -> Outline:
    return _Outlining().declared(root, 0)


class _Outlining:
    def __init__(self) -> None:
        self._known: dict[DeclaredType, Outline] = {}

    def declared(self, declared: DeclaredType, depth: int) -> Outline:
        if declared not in self._known and depth < _DEEPEST:
            self._known[declared] = None  # Which ends a type that holds itself.
            with suppress(Exception):  # A subclass that cannot be saved is in no save, and must not stop a load.
                self._known[declared] = self._outline(declared, depth + 1)
        return self._known.get(declared)

    def _outline(self, declared: DeclaredType, depth: int) -> Outline:
        entries = [entry for cls, entry in declared.members.items() if cls is not NoneType]
        codecs, may_be_none = [entry.codec for entry in entries], NoneType in declared.members
        if declared.is_open or any(entry.tag is Tag.WRAPPED for entry in entries):
            return None
        if all(isinstance(codec, Leaf) for codec in codecs) and not declared.allowed.bases:
            types = declared.writes & _JSON_SCALARS
            types |= {int} if float in types else set()  # Or the parser would make a float of an int.
            return Values(types, tuple(declared.only_enum.members) if declared.only_enum else ())
        match codecs:
            case [ListCodec(item=item)]:
                return Lists(self.declared(item, depth), may_be_none)
            case [DictCodec(value=value, text_key=Leaf())]:
                return Maps(self.declared(value, depth), may_be_none)
            case [FixedTupleCodec(held_types=held_types) as codec] if list in codec.writes:
                items = [self.declared(item, depth) for item in held_types]
                each = [item.types for item in items if isinstance(item, Values)]
                return Lists(Values(frozenset().union(*each)), may_be_none) if 0 < len(each) == len(items) else None
        relatives = list(descendants([*declared.allowed.bases, *(codec.cls for codec in codecs)]))
        if len(relatives) > _MOST_RELATIVES:
            return None
        return self._records([*codecs, *filter(None, map(declared.codec_of, relatives))], may_be_none, depth)

    def _records(self, codecs: list[Codec], may_be_none: bool, depth: int) -> Outline:
        records = [codec for codec in codecs if isinstance(codec, Record) and _has_steady_keys(codec)]
        if not 0 < len(records) == len(codecs):
            return None
        keys: dict[str, Outline] = {}
        layouts = [[field.key for field in record.fields.saved.values()] for record in records]
        for record in records:
            for field in record.fields.saved.values():
                outline = self.declared(field.declared, depth)
                keys[field.key] = outline if keys.get(field.key, outline) == outline else None
        is_in_order = all(layout == [key for key in keys if key in layout] for layout in layouts)
        if not is_in_order or len(keys) > max(map(len, layouts)) + _MOST_KEYS_TO_SPARE:
            return None
        is_tagged = len(records) > 1 or records[0].always_tagged
        names = tuple(dict.fromkeys(record.name for record in records)) if is_tagged else ()
        return Records(names, keys, frozenset(keys).intersection(*layouts), may_be_none)


def _has_steady_keys(record: Record) -> bool:
    return not record.access.keeps_order and not any(field.optional for field in record.fields.saved.values())
