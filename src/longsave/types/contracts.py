"""Conditions on a value, from `Annotated` and `Literal`."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from longsave.errors import Code, describe
from longsave.types.base import Invalid, brief
from longsave.types.context import Restart


class Contract:
    """A test, and the `source` that it was made from. Contracts from equal sources are equal.

    One that `is_type` only says what a type checker would: a `Literal`, or a union of two lists.
    """

    __slots__ = ("is_type", "source", "test", "text")

    def __init__(self, text: str, test: Callable[[Any], object], source: object, is_type: bool = False) -> None:
        self.text, self.test, self.source, self.is_type = text, test, source, is_type

    def __hash__(self) -> int:
        return hash(self.text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Contract) and (self.text, self.source) == (other.text, other.source)


def enforce(contracts: Sequence[Contract], values: list[Any]) -> None:
    for contract in contracts:
        try:
            kept = all(map(contract.test, values))
        except Restart:
            raise
        except Exception as error:
            problem = f"{brief(values[0])} cannot be tested by {contract.text} ({describe(error)})."
            raise Invalid(problem, code=Code.CONTRACT) from error
        if not kept:
            problem = f"{brief(values[0])} breaks the contract {contract.text}."
            code = Code.WRONG_TYPE if contract.is_type else Code.CONTRACT
            raise Invalid(problem, "Fix the value, or the contract.", code)


def one_of(values: Sequence[Any]) -> Contract:
    return Contract(
        f"Literal[{', '.join(map(brief, values))}]", frozenset(values).__contains__, frozenset(values), True
    )


def any_of(choices: Sequence[Sequence[Contract]]) -> Contract:
    def test(value: Any) -> bool:
        return any(all(contract.test(value) for contract in choice) for choice in choices)

    text = " or ".join(" and ".join(contract.text for contract in choice) for choice in choices)
    return Contract(text, test, tuple(map(tuple, choices)), all(c.is_type for each in choices for c in each))


def contracts_in(metadata: Iterable[object]) -> Iterator[Contract]:
    """The constraints of annotated-types among `metadata`. The rest is for other libraries."""
    known = sys.modules.get("annotated_types")
    if known is None:
        return
    for item in metadata:
        if isinstance(item, known.GroupedMetadata):
            yield from contracts_in(item)
        elif isinstance(item, known.Predicate):
            name = getattr(item.func, "__qualname__", type(item.func).__name__)
            yield Contract(f"Predicate({name})", item.func, item)
        elif (test := _test_of(item, known)) is not None:
            yield Contract(repr(item), test, item)


def _test_of(item: Any, known: Any) -> Callable[[Any], object] | None:
    # The bound comes first in a partial, so each comparison is mirrored.
    for name, mirrored in (
        ("gt", operator.lt),
        ("ge", operator.le),
        ("lt", operator.gt),
        ("le", operator.ge),
    ):
        if isinstance(item, getattr(known, name.title())):
            return partial(mirrored, getattr(item, name))
    if isinstance(item, known.MultipleOf):
        return lambda value: value % item.multiple_of == 0
    if isinstance(item, known.MinLen):
        return lambda value: len(value) >= item.min_length
    if isinstance(item, known.MaxLen):
        return lambda value: len(value) <= item.max_length
    if isinstance(item, known.Timezone):
        if item.tz is ...:
            return lambda value: value.tzinfo is not None
        return lambda value: value.tzinfo == item.tz or (isinstance(item.tz, str) and str(value.tzinfo) == item.tz)
    return None
