"""Plain data: dicts with string keys, lists, str, int, float, bool and None, with shared values shared."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Self

from longsave.errors import TooLarge

TYPE = "$type"
VALUE = "$value"
ITEMS = "$items"
PAIRS = "$pairs"
MAXLEN = "$maxlen"
FACTORY = "$factory"
UNSET = "$unset"
EXTRA = "$extra"
DEFAULTED = "$defaulted"
PICKLED = "$pickled"
LINKS = "$links"

ROOT, SHARED, REF = "$root", "$shared", "$ref"

MISMATCH = "longsave.Mismatch"
"""The `$type` around a value that was saved although it breaks its annotation."""

NAME_LISTS = (UNSET, EXTRA, DEFAULTED)
"""The reserved keys that list some of their record's field names."""

MAX_DIGITS = 4300  # Python's own bound: turning text into an int takes quadratic time.


class Exact(float):
    """A number with more digits than a float keeps, as .NET writes decimals. `str` gives them all."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> Self:
        self = super().__new__(cls, text)
        self.text = text
        return self

    def __repr__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.text,)


SCALARS = frozenset({type(None), bool, int, float, str, Exact})
NODES = frozenset({list, dict})


def too_many_digits(limit: int = MAX_DIGITS) -> TooLarge:
    return TooLarge(f"a number is out of range, or is written with more than {limit:,} digits.")


def number(text: str) -> float:
    """A JSON number with a fraction or an exponent, keeping its text if the float would lose any."""
    value = float(text)
    if len(text) > MAX_DIGITS or value - value != 0:
        raise too_many_digits()
    return value if repr(value) == text or "e" in text else Exact(text)


def escape(key: str) -> str:
    return "$" + key if key.startswith("$") else key


def unescape(key: str) -> str:
    return key[1:] if key.startswith("$$") else key


def is_mark(key: object) -> bool:
    return isinstance(key, str) and key.startswith("$") and not key.startswith("$$")


def children(node: list[Any] | dict[Any, Any]) -> Iterator[Any]:
    return iter(node.values() if isinstance(node, dict) else node)


def nodes(root: Any) -> list[Any]:
    """Every list and dict that `root` reaches, once each, nearest first."""
    found = [root] if type(root) in NODES else []
    seen = {id(root)}
    for node in found:
        for child in children(node):
            if type(child) in NODES and id(child) not in seen:
                seen.add(id(child))
                found.append(child)
    return found


def copy_plain(root: Any) -> Any:
    """A copy with the same sharing, at any depth."""
    copies = {id(node): node.copy() for node in nodes(root)}
    for copy in copies.values():
        for key, child in copy.items() if isinstance(copy, dict) else enumerate(copy):
            if type(child) in NODES:
                copy[key] = copies[id(child)]
    return copies.get(id(root), root)
