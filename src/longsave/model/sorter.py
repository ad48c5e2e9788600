"""Sorting records by class and taking them apart, in one pass. For a mix of classes that is the quickest way."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeAlias

from msgspec import Struct

from longsave.data.columns import Block, Tag
from longsave.model.leaf_columns import codes_of_others
from longsave.model.place import Place
from longsave.model.records import Record

Parts: TypeAlias = tuple[Block, Sequence[Place]]

_MOST_CLASSES = 12  # Each record is tried against them in turn.
_MOST_ATTRIBUTES = 400


class Expected(Struct, frozen=True, eq=False):
    """One class with its attributes. `enums` has the place of each that is an `only_enum`, and None for the rest."""

    record: Record
    tag: Tag
    names: tuple[str, ...]
    enums: list[Place | None]


class Sorter:
    def __init__(self, expected: list[Expected]) -> None:
        self.expected = expected
        self._loop = _loop(tuple(tuple(place is not None for place in each.enums) for each in expected))
        self._arguments: list[Any] = []
        for each in expected:
            self._arguments.append(each.record.cls)
            for name, place in zip(each.names, each.enums, strict=True):
                self._arguments += (
                    [name, place.only_enum.cls, codes_of_others(place)] if place and place.only_enum else [name]
                )

    @classmethod
    def like(cls, values: list[Any], place: Place) -> Sorter | None:
        """From one value of each class. None unless all keep their state in `__dict__` and have no checks."""
        expected = []
        for sample in dict(zip(map(type, values), values, strict=True)).values():
            route = place.route(type(sample))
            kind = route.kind
            if not isinstance(kind, Record) or not kind.access.dict_is_state or kind.check or route.contracts:
                return None
            names, saved = tuple(vars(sample)), kind.fields.saved
            enums = [saved[name].place if name in saved and saved[name].place.only_enum else None for name in names]
            expected.append(Expected(kind, route.tag, names, enums))
        fits = len(expected) <= _MOST_CLASSES and sum(len(each.names) for each in expected) <= _MOST_ATTRIBUTES
        return cls(expected) if fits else None

    def sort(self, values: list[Any]) -> tuple[bytearray, list[Parts]] | None:
        """The number of each value's class, and the content of each class. None if any value is not as expected.

        An enum's column is a bytearray of the codes that `Members` would give it.
        """
        try:
            numbers, *tables = self._loop(values, *self._arguments)
        except (KeyError, AttributeError):
            return None
        return numbers, [
            each.record.block_of(
                dict(zip(each.names, table, strict=True)), len(table[0]) if table else numbers.count(number)
            )
            for number, (each, table) in enumerate(zip(self.expected, tables, strict=True))
        ]


@lru_cache(maxsize=256)
def _loop(are_enums: tuple[tuple[bool, ...], ...]) -> Any:
    # Only numbers go into the text. The classes and the names are arguments.
    arguments, start, body, results = [], [], [], []
    for number, own in enumerate(are_enums):
        arguments += [f"cls{number}"]
        body += [f"{'el' if number else ''}if cls is cls{number} and len(state) == {len(own)}:"]
        body += [f" numbers.append({number})"]
        columns = []
        for index, is_enum in enumerate(own):
            n = f"{number}_{index}"
            start += [f"column{n} = []"]
            arguments += [f"name{n}", f"enum{n}", f"others{n}"] if is_enum else [f"name{n}"]
            columns += [f"bytearray(column{n})" if is_enum else f"column{n}"]
            code = f"held._sort_order_ if type(held := state[name{n}]) is enum{n} else others{n}[type(held)]"
            body += [f" column{n}.append({code if is_enum else f'state[name{n}]'})"]
        results += [f"[{', '.join(columns)}]"]
    body = ["cls = type(value)", "state = value.__dict__", *body, "else: raise KeyError(cls)"]
    lines = ["numbers = []", *start, "for value in values:", *(f" {line}" for line in body)]
    lines += [f"return bytearray(numbers), {', '.join(results)}"]
    namespace: dict[str, Any] = {}
    exec("\n ".join([f"def loop(values, {', '.join(arguments)}):", *lines]), namespace)
    return namespace["loop"]
