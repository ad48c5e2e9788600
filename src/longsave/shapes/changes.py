"""One difference between two shapes: what it is, and where it is."""

from __future__ import annotations

import enum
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
