"""The outline of what a declared type usually writes."""

from __future__ import annotations

from contextlib import suppress
from types import NoneType

from longsave.data.columns import Tag
from longsave.data.outline import Lists, Maps, Outline, Records, Values
from longsave.model.catalog import descendants
from longsave.model.kinds import Kind, Leaf
from longsave.model.mappings import DictKind
from longsave.model.place import Place
from longsave.model.records import Record
from longsave.model.sequences import FixedTupleKind, ListKind

_JSON_SCALARS = frozenset({NoneType, bool, int, float, str})
_DEEPEST = 24
_MOST_RELATIVES = 100
_MOST_KEYS_TO_SPARE = 24  # Each row has room for the fields of all its relatives.


def outline_of(root: Place) -> Outline:
    return _Outlining().place(root, 0)


class _Outlining:
    def __init__(self) -> None:
        self._known: dict[Place, Outline] = {}

    def place(self, place: Place, depth: int) -> Outline:
        if place not in self._known and depth < _DEEPEST:
            self._known[place] = None  # Which ends a type that holds itself.
            with suppress(Exception):  # A subclass that cannot be saved is in no save, and must not stop a load.
                self._known[place] = self._outline(place, depth + 1)
        return self._known.get(place)

    def _outline(self, place: Place, depth: int) -> Outline:
        routes = [route for cls, route in place.members.items() if cls is not NoneType]
        kinds, may_be_none = [route.kind for route in routes], NoneType in place.members
        if place.is_open or any(route.tag is Tag.WRAPPED for route in routes):
            return None
        if all(isinstance(kind, Leaf) for kind in kinds) and not place.declared.families:
            types = place.writes & _JSON_SCALARS
            types |= {int} if float in types else set()  # Or the parser would make a float of an int.
            return Values(types, tuple(place.only_enum.members) if place.only_enum else ())
        match kinds:
            case [ListKind(item=item)]:
                return Lists(self.place(item, depth), may_be_none)
            case [DictKind(value=value, text_key=Leaf())]:
                return Maps(self.place(value, depth), may_be_none)
            case [FixedTupleKind(places=places) as kind] if list in kind.writes:
                items = [self.place(item, depth) for item in places]
                each = [item.types for item in items if isinstance(item, Values)]
                return Lists(Values(frozenset().union(*each)), may_be_none) if 0 < len(each) == len(items) else None
        relatives = list(descendants([*place.declared.families, *(kind.cls for kind in kinds)]))
        if len(relatives) > _MOST_RELATIVES:
            return None
        return self._records([*kinds, *filter(None, map(place.kind_of, relatives))], may_be_none, depth)

    def _records(self, kinds: list[Kind], may_be_none: bool, depth: int) -> Outline:
        records = [kind for kind in kinds if isinstance(kind, Record) and _has_steady_keys(kind)]
        if not 0 < len(records) == len(kinds):
            return None
        keys: dict[str, Outline] = {}
        layouts = [[field.key for field in record.fields.saved.values()] for record in records]
        for record in records:
            for field in record.fields.saved.values():
                outline = self.place(field.place, depth)
                keys[field.key] = outline if keys.get(field.key, outline) == outline else None
        is_in_order = all(layout == [key for key in keys if key in layout] for layout in layouts)
        if not is_in_order or len(keys) > max(map(len, layouts)) + _MOST_KEYS_TO_SPARE:
            return None
        is_tagged = len(records) > 1 or records[0].always_tagged
        names = tuple(dict.fromkeys(record.name for record in records)) if is_tagged else ()
        return Records(names, keys, frozenset(keys).intersection(*layouts), may_be_none)


def _has_steady_keys(record: Record) -> bool:
    return not record.access.keeps_order and not any(field.optional for field in record.fields.saved.values())
