"""Sorting records by class and taking them apart, in one pass. For a mix of classes that is the quickest way."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, TypeAlias

from msgspec import Struct

from longsave.codec.leaf_columns import NO_CODE, Repeats, code_of_none
from longsave.data.columns import Block, Tag
from longsave.types.declared import DeclaredType
from longsave.types.records.record import Record

Parts: TypeAlias = tuple[Block, Sequence[DeclaredType]]

_MOST_CLASSES = 12  # Each record is tried against them in turn.
_MOST_ATTRIBUTES = 400
_SAMPLE = 512

# How an attribute is taken: the loop's arguments for it, what it appends, and its column. # stands for its number.
_Way: TypeAlias = tuple[str, str, str]
_AS_IT_IS: _Way = ("name#", "state[name#]", "column#")
_AS_A_MEMBER: _Way = (
    "name#, cls#, none#",
    f"held._sort_order_ if type(held := state[name#]) is cls# else none# if held is None else {NO_CODE}",
    "bytearray(column#)",
)
_AS_A_REPEAT: _Way = (
    "name#, cls#, numbers#",
    "0 if (held := state[name#]) is None else numbers#[held] if type(held) is cls# else refuse()",
    "column#",
)


class Expected(Struct, frozen=True, eq=False):
    """One class with its attributes. `repeats` has, by key, the fields that the sorter numbers for them."""

    record: Record
    tag: Tag
    names: tuple[str, ...]
    repeats: dict[str, Repeats]

    def way_of(self, name: str) -> tuple[_Way, list[Any]]:
        field = self.record.fields.saved.get(name)
        if field and field.declared.only_enum:
            return _AS_A_MEMBER, [name, field.declared.only_enum.cls, code_of_none(field.declared)]
        if field and (repeats := self.repeats.get(field.key)):
            return _AS_A_REPEAT, [name, repeats.cls, repeats.numbers]
        return _AS_IT_IS, [name]


class Sorter:
    def __init__(self, expected: list[Expected]) -> None:
        self.expected = expected
        ways = [list(map(each.way_of, each.names)) for each in expected]
        self._loop = _loop(tuple(tuple(way for way, _ in own) for own in ways))
        self._arguments = [each.record.cls for each in expected]
        self._arguments += [argument for own in ways for _, arguments in own for argument in arguments]

    @classmethod
    def like(cls, values: list[Any], declared: DeclaredType) -> Sorter | None:
        """From one value of each class. None unless all keep their state in `__dict__` and have no checks."""
        expected: list[Expected] = []
        for sample in dict(zip(map(type, values), values, strict=True)).values():
            entry = declared.dispatch(type(sample))
            codec = entry.codec
            if not isinstance(codec, Record) or not codec.access.dict_is_state or codec.check or entry.contracts:
                return None
            if len(expected) == _MOST_CLASSES:
                return None
            states = [vars(value) for value in values[:_SAMPLE] if type(value) is type(sample)]
            fields = [field for field in codec.fields.saved.values() if field.name in vars(sample)]
            found = {f.key: Repeats.like((state.get(f.name) for state in states), f.declared) for f in fields}
            repeats = {key: each for key, each in found.items() if each}
            expected.append(Expected(codec, entry.tag, tuple(vars(sample)), repeats))
        return cls(expected) if sum(len(each.names) for each in expected) <= _MOST_ATTRIBUTES else None

    def sort(self, values: list[Any]) -> tuple[bytearray, list[Parts]] | None:
        """The number of each value's class, and the content of each class. None if any value is not as expected.

        The columns for `Members` and `Repeats` have their codes already.
        """
        try:
            numbers, *tables = self._loop(values, *self._arguments)
        except (KeyError, AttributeError, ValueError):
            return None
        return numbers, [
            each.record.block_of(
                dict(zip(each.names, table, strict=True)), len(table[0]) if table else numbers.count(number)
            )
            for number, (each, table) in enumerate(zip(self.expected, tables, strict=True))
        ]


def _refuse() -> None:
    raise ValueError


@lru_cache(maxsize=256)
def _loop(ways: tuple[tuple[_Way, ...], ...]) -> Any:
    # Only numbers go into the text. The classes and the names are arguments.
    arguments, start, body, results = [f"cls{number}" for number in range(len(ways))], [], [], []
    for number, own in enumerate(ways):
        body += [f"{'el' if number else ''}if cls is cls{number}:"]
        body += [f" if len(state) != {len(own)}: refuse()", f" numbers.append({number})"]
        columns = []
        for index, way in enumerate(own):
            n = f"{number}_{index}"
            needs, taken, column = (text.replace("#", n) for text in way)
            arguments += [needs]
            start += [f"column{n} = []"]
            body += [f" column{n}.append({taken})"]
            columns += [column]
        results += [f"[{', '.join(columns)}]"]
    body = ["cls = type(value)", "state = value.__dict__", *body, "else: refuse()"]
    lines = ["numbers = []", *start, "for value in values:", *(f" {line}" for line in body)]
    lines += [f"return bytearray(numbers), {', '.join(results)}"]
    namespace: dict[str, Any] = {"refuse": _refuse}
    exec("\n ".join([f"def loop(values, {', '.join(arguments)}):", *lines]), namespace)
    return namespace["loop"]
