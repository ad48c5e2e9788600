"""One difference between two shapes: what it is, where it is, and what a lost name has probably become."""

from __future__ import annotations

import difflib
import enum
import itertools
from typing import Any, NamedTuple

from msgspec import Struct

from longsave.shapes.data import field_step
from longsave.shapes.shape import label


class What(enum.StrEnum):
    RENAMED_FIELD = "renamed-field"
    LOST_FIELD = "lost-field"
    NEW_FIELD = "new-field"
    RETYPED = "retyped"
    WIDENED = "widened"
    LOST_MEMBER = "lost-member"
    LOST_CLASS = "lost-class"
    LOST_NAME = "lost-name"
    LOST_TABLE = "lost-table"
    CONTRACT = "contract"
    CONVERTER = "converter"
    HOOK = "hook"


class Where(NamedTuple):
    """`owner` is the key of the nearest record in the new shape, and `steps` lead from there, through `field`."""

    path: str = ""
    owner: str | None = None
    field: str | None = None
    steps: str = ""
    is_anywhere: bool = False
    """Whether `path` starts at a class that only Any holds, and not at the root."""

    def __str__(self) -> str:
        return label(self.owner) + self.steps if self.owner else f"the root{self.steps}"

    def then(self, step: str) -> Where:
        return self._replace(path=self.path + step, steps=self.steps + step)

    def at(self, owner: str, field: str | None = None) -> Where:
        step = "" if field is None else field_step(field)
        return Where(self.path + step, owner, field, step, self.is_anywhere)


class Change(Struct, frozen=True):
    """`old` and `new` are what a migration would map from and to. One that is not `certain` may be harmless."""

    what: What
    where: Where
    text: str
    old: Any = None
    new: Any = None
    certain: bool = True


def likely_renames(lost: dict[str, str], gained: dict[str, str]) -> dict[str, str]:
    """Pairs fields, which are given with their types: first those with like names, then the rest of each type."""

    def likeness(pair: tuple[str, str]) -> float:
        return difflib.SequenceMatcher(None, *pair).ratio()

    guesses: dict[str, str] = {}
    for by_name in (True, False):
        for old, new in sorted(itertools.product(lost, gained), key=likeness, reverse=True):
            if old not in guesses and new not in guesses.values():
                if likeness((old, new)) >= 0.6 if by_name else lost[old] == gained[new]:
                    guesses[old] = new
    return guesses


def likeliest(name: str, names: list[str]) -> str | None:
    """What something was probably renamed to. The only candidate will do, however unlike."""
    alike = difflib.get_close_matches(name, names, 1)
    return alike[0] if alike else names[0] if len(names) == 1 else None
