"""The content ids, functions and classes that a release's saves may hold by name, which may be anywhere in them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from longsave.data.plain import TYPE, VALUE
from longsave.errors import Code, SaveError
from longsave.guard.game import Part
from longsave.shapes.changes import Change, What, Where
from longsave.shapes.shape import CLASS, CONTENT, FUNCTION, Shape
from longsave.types.base import brief
from longsave.types.renames import likeliest

_NOUNS = {FUNCTION: "the function", CLASS: "the class"}


def lost_names(frozen: Shape, today: Part, migrate: Callable[[Any], Any]) -> Iterator[Change]:
    """Each goes through the steps that reach it wherever it is, and then to the loader."""
    for tag, names in frozen.names.items():
        for name in names:
            error = today.refusal_anywhere(data := migrate({TYPE: tag, VALUE: name}))
            if error is None:
                continue
            where = Where(is_anywhere=True).at(tag)
            if error.code is Code.UNKNOWN_CONTENT and getattr(error, "name", None) == tag:
                yield Change(What.LOST_TABLE, where, "is a content table that the schema no longer has.")
                break
            noun = "the id" if tag.startswith(CONTENT) else _NOUNS[tag]
            if data == {TYPE: tag, VALUE: name}:
                text = f"may be stored as {noun} {brief(name)}, and {error.problem}"
                yield Change(What.LOST_NAME, where, text, name, _heir(name, tag, frozen, today))
            else:
                text = f"may be stored as {noun} {brief(name)}, and after the migrations {error.problem}"
                yield Change(What.LOST_NAME, where, text, name)


def _heir(name: str | int, tag: str, frozen: Shape, today: Part) -> str | None:
    """The name that it was probably changed to."""
    with suppress(SaveError):
        fresh = [new for new in today.reader.names().get(tag, ()) if new not in frozen.names[tag]]
        return likeliest(str(name), [new for new in fresh if type(new) is str])
    return None
