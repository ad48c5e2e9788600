"""What a pickle describes. Lists, tuples and scalars stand for themselves, and nothing here is ever hashed by value."""

from __future__ import annotations

from typing import Any


class Unsupported(Exception):
    """Its argument names what cannot be imported. That is an error only if today's classes still hold the value."""


class Global:
    """A class or a function, by the name that the file gives it."""

    __slots__ = ("module", "name")

    def __init__(self, module: str, name: str) -> None:
        self.module, self.name = module, name

    def __repr__(self) -> str:
        return self.path

    __match_args__ = ("path",)

    @property
    def path(self) -> str:
        return f"{self.module}.{self.name}"

    @property
    def library(self) -> str:
        return self.module.partition(".")[0]


class Entries:
    """A dict."""

    __slots__ = __match_args__ = ("pairs",)

    def __init__(self, pairs: list[tuple[Any, Any]]) -> None:
        self.pairs = pairs

    def by_name(self) -> dict[str, Any] | None:
        """None unless every key is text."""
        return dict(self.pairs) if all(type(key) is str for key, _ in self.pairs) else None


class Members:
    """A set or a frozenset."""

    __slots__ = __match_args__ = ("items", "is_frozen")

    def __init__(self, items: list[Any], is_frozen: bool) -> None:
        self.items, self.is_frozen = items, is_frozen


class Call:
    """What calling `function` would give, or with `is_new` its `__new__`, and what the file then adds to that.

    `base` is the built-in part of an instance, where protocols 0 and 1 store it whole.
    """

    __slots__ = ("arguments", "base", "entries", "function", "is_new", "items", "keywords", "state")
    __match_args__ = ("function", "arguments")

    def __init__(self, function: Any, arguments: tuple[Any, ...], *, is_new: bool = False) -> None:
        self.function, self.arguments, self.is_new = function, arguments, is_new
        self.keywords: Entries | None = None
        self.items: list[Any] = []
        self.entries: list[tuple[Any, Any]] = []
        self.base: Any = None
        self.state: Any = None

    @property
    def width(self) -> int:
        """How many arguments and attributes there are to go through. Many calls may share them."""
        parts = [*self.arguments[:2], *(self.state[:2] if type(self.state) is tuple else [self.state])]
        sizes = (len(part.pairs if type(part) is Entries else part.items) for part in parts if type(part) in _HOLDERS)
        return len(self.arguments) + sum(sizes)


_HOLDERS = (Entries, Members)


def attributes_in(state: Any) -> dict[str, Any] | None:
    """What pickle assigns where there is no `__setstate__`: a dict, or a dict and the slots. None for other states."""
    found: dict[str, Any] = {}
    for part in state if type(state) is tuple and len(state) == 2 else (state,):
        named = {} if part is None else part.by_name() if type(part) is Entries else None
        if named is None:
            return None
        found |= named
    return found


def as_bytes(value: Any) -> bytes:
    """Python 2 had one type for bytes and text, which `opcodes` reads as text where it can."""
    if type(value) not in (bytes, bytearray, str):
        raise TypeError(f"expected bytes, got {type(value).__name__}")
    return value.encode() if type(value) is str else bytes(value)
