"""The changes between two versions of a save's part, as `diff` and `edit` find and print them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from rich.text import Text

from longsave.cli.output import Piece, json_text, print_lines, styled
from longsave.data.differences import ABSENT, AT, Change, differences, step_text
from longsave.data.flat import flatten

Part = tuple[int | None, Any]
"""A version, and plain data."""

VERSION = "$version"

_LONGEST_VALUE = 120
_SIGNS = {"added": ("+", "green"), "removed": ("-", "red"), "changed": ("~", "yellow"), "reordered": ("~", "yellow")}


def print_changes(changes: Sequence[Change]) -> None:
    print_lines(map(_line, changes))


def compare_part(key: str, before: Part | None, after: Part | None) -> Iterator[Change]:
    name = step_text(key).removeprefix(".") if key else ""
    if before is not None and after is not None and before[0] != after[0]:
        yield Change("changed", f"{name}.{VERSION}".removeprefix("."), before[0], after[0])
    yield from differences(ABSENT if before is None else before[1], ABSENT if after is None else after[1], name)


def _line(change: Change) -> Text:
    start: list[Piece] = [_SIGNS[change.kind], " ", (change.path or "(root)", "bold"), ": "]
    if change.kind == "reordered":
        return styled(*start, "the keys are in another order")
    old = [] if change.old is ABSENT else [(_brief(change.old), "red")]
    new = [] if change.new is ABSENT else [(_brief(change.new), "green")]
    return styled(*start, *old, " -> " if old and new else "", *new)


def _brief(value: Any) -> str:
    if type(value) is dict and value.keys() == {AT}:
        return f"(link to {value[AT] or 'the root'})"
    text = json_text(flatten(value), indent=0)
    # Both ends, as two long values may differ in either.
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 25]} ... {text[-20:]}"
