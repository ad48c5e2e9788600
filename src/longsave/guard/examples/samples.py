"""Values for examples: those that a release's real saves hold, and else invented ones."""

from __future__ import annotations

import base64
import json
import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from longsave.data.plain import NAME_LISTS, NODES, TYPE, VALUE, nodes
from longsave.guard.examples.links import Links
from longsave.shapes.data import open_member, visit, writes
from longsave.shapes.rules import keeps, near_edges
from longsave.shapes.shape import MAPPINGS, SEQUENCES, Member, Shape, Type

INVENTED_TEXT = "example"

_MOST_VALUES, _MOST_KEYS, _MOST_NODES = 4, 16, 50
_LONGEST = 10_000
_ARRAY = {"dtype": "|u1", "shape": [1, 1], "order": "C", "data": "AQ=="}
_INVENTED: dict[str, list[Any]] = {
    "int": [1, 0],
    "float": [1.5, 0.5, 0.0],
    "str": [INVENTED_TEXT],
    "bytes": ["ZXhhbXBsZQ=="],
    "bytearray": ["ZXhhbXBsZQ=="],
    "complex": ["(1+2j)"],
    "decimal.Decimal": ["1.50"],
    "fractions.Fraction": ["3/2"],
    "uuid.UUID": ["12345678-1234-4234-8234-123456789abc"],
    "datetime.datetime": ["2020-02-03T04:05:06"],
    "datetime.date": ["2020-02-03"],
    "datetime.time": ["04:05:06"],
    "datetime.timedelta": ["04:05:06"],
    "re.Pattern": [{"pattern": INVENTED_TEXT, "flags": 32}],
    "random.Random": [{"state": base64.b64encode(struct.pack("<625I", *range(625))).decode(), "gauss": None}],
    "pygame.Vector2": [[1.5, 2.5]],
    "pygame.Vector3": [[1.5, 2.5, 3.5]],
    "pygame.Rect": [[1, 2, 3, 4]],
    "pygame.FRect": [[1.5, 2.5, 3.5, 4.5]],
    "pygame.Color": [[1, 2, 3, 255]],
    "numpy.Generator": [
        {"bit_generator": "PCG64", "state": {"state": 1, "inc": 1}, "has_uint32": 0, "uinteger": 0, "seed": None}
    ],
}
_BY_PLAIN_TYPE: dict[type, Any] = {bool: True, int: 1, float: 1.5, str: INVENTED_TEXT, dict: _ARRAY, list: []}


class Samples:
    """What was seen at each site.

    A record's home is the nearest collection that holds it, or else its nearest place. `links` are the sites that
    are no record's home. A `plentiful` class is one that is linked to, and of which some save has several.
    """

    def __init__(self, shape: Shape, saves: list[Any]) -> None:
        self.shape, self._cycles = shape, Links(shape)
        self._records = [shape.stored_name(key) for key, known in shape.classes.items() if known.kind == "record"]
        self.values: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
        self.members: dict[str, dict[Member, None]] = defaultdict(dict)
        self.states: dict[str, list[str]] = {}
        """The keys that were stored for each class with pickling hooks."""
        self.homes: set[str] = set()
        self.plentiful: set[str] = set()
        record_sites: dict[str, set[str]] = defaultdict(set)
        for data in saves:
            firsts: dict[int, str] = {}
            met: set[str] = set()
            for site, member, spot, is_new in visit(shape, [data]):
                if _is_shapeless(shape, member, spot.value):
                    continue
                value, is_open = spot.value, open_member(shape, spot.type) is not None
                value = value.get(VALUE, value) if type(value) is dict else value
                if is_open:
                    self.members[site][member] = None
                if shape.codec_of(member) == "record":
                    record_sites[site].add(member.name)
                    if shape.classes[member.name].hooks:
                        self.states.setdefault(member.name, [key for key in value if key not in (TYPE, *NAME_LISTS)])
                    if is_new or (site.endswith("]") and firsts[id(value)][-1:] not in ("]", "")):
                        firsts[id(value)] = site
                    if is_new and member.name in met:
                        self.plentiful.add(member.name)
                    met.add(member.name)
                elif member.name not in shape.classes and (is_open or not is_container(member)):
                    is_number_as_text = spot.is_key and member.name == "int"
                    self._keep(site, member, int(value) if is_number_as_text else value)
            self.homes.update(firsts.values())
        self.links = record_sites.keys() - self.homes
        self.plentiful &= {key for site in self.links for key in record_sites[site]}
        self.links |= {twin for site in self.links for twin in _in_relatives(shape, site)} - self.homes

    def may_be_link(self, site: str, type: Type, around: tuple[str, ...]) -> bool:
        return site not in self.homes and self._cycles.may_be_link(site, type, around)

    def _keep(self, site: str, member: Member, value: Any) -> None:
        kept = self.values[site, member.name]
        if len(kept) >= (_MOST_KEYS if site.endswith("[key]") else _MOST_VALUES):
            return
        if type(value) not in NODES:
            kept.setdefault(hex(value) if type(value) is int else repr(value), value)
        elif value and len(value) <= _MOST_NODES:
            inner = nodes(value)
            if len(inner) <= _MOST_NODES and not any(
                type(node) is dict and node.get(TYPE) in self._records for node in inner
            ):
                try:
                    kept.setdefault(json.dumps(value), value)
                except ValueError:  # It holds itself.
                    return


def _is_shapeless(shape: Shape, member: Member, data: Any) -> bool:
    """pygame's own groups and sprites are records, but a shape has them only where an annotation names them."""
    is_record = type(data) is dict and VALUE not in data
    return is_record and member.name.startswith("pygame.") and member.name not in shape.classes


def _in_relatives(shape: Shape, site: str) -> Iterator[str]:
    """The same field, in the other classes that have it from the same base."""
    owner, _, steps = site.rpartition(".")
    for base, known in shape.classes.items():
        if owner in (base, *known.subclasses) and steps.partition("[")[0] in known.fields:
            yield from (f"{key}.{steps}" for key in (base, *known.subclasses))


def is_container(member: Member) -> bool:
    return member.name in SEQUENCES or member.name in MAPPINGS


def every_value(shape: Shape, member: Member) -> list[Any] | None:
    """All that a scalar can be, if that is few."""
    kind = shape.codec_of(member)
    if member.literals is not None and kind != "bytes":
        return list(member.literals)
    if kind in ("enum", "flag"):
        return list(shape.classes[member.name].members)
    return [None] if kind == "None" else [True, False] if kind == "bool" else None


def invented(shape: Shape, member: Member) -> Any:
    """A value that keeps the member's rules, as far as they can be known."""
    usual = (
        _INVENTED.get(member.name)
        or list(shape.names.get(member.name, ())[:1])
        or [_BY_PLAIN_TYPE.get(min(writes(shape, member), key=str))]
    )
    return next((value for value in [*usual, *_near(member, member)] if _allows(member, value)), usual[0])


def length_for(member: Member, wish: int) -> int:
    lengths = sorted([wish, *near_edges(member.rules, lengths=True)], key=lambda length: abs(length - wish))
    return next((length for length in lengths if length <= _LONGEST and _allows(member, [None] * length)), wish)


def witnesses(member: Member, tighter: Member) -> list[Any]:
    """For each of the tighter rules, a value, or a container's length, that breaks it and was allowed before."""
    if is_container(member):
        values = [[None] * length for length in near_edges(tighter.rules, lengths=True) if length <= _LONGEST]
    else:
        values = [*_near(member, tighter), *_near(member, member), *_INVENTED.get(member.name, ())]
    allowed = [value for value in values if _allows(member, value) and not member.fixed]
    found = [next((value for value in allowed if keeps(rule, value) is False), None) for rule in tighter.rules]
    return [] if None in found else [len(value) if type(value) is list else value for value in found]


def _near(member: Member, ruled: Member) -> list[Any]:
    if member.name == "str":
        lengths = [length for length in near_edges(ruled.rules, lengths=True) if length <= _LONGEST]
        return [(INVENTED_TEXT * length)[:length] for length in lengths]
    numbers = near_edges(ruled.rules)
    if member.name == "int":
        return [int(number) for number in numbers if number == int(number)]
    if member.name == "float":
        return list(map(float, numbers))
    return list(map(str, numbers)) if member.name == "decimal.Decimal" else []


def _allows(member: Member, value: Any) -> bool:
    return all(keeps(rule, value) is not False for rule in member.rules)
