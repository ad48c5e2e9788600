"""What plain data is expected to look like, so that a parser can make columns of it without making dicts.

An outline is only a guess. Data that departs from it is parsed the ordinary way.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias

from msgspec import Struct


class Values(Struct, frozen=True):
    """Scalars of these types. If there are `words`, all text is one of them."""

    types: frozenset[type]
    words: tuple[str, ...] = ()


class Lists(Struct, frozen=True):
    item: Outline
    may_be_none: bool


class Maps(Struct, frozen=True):
    """Objects whose keys are the game's data."""

    value: Outline
    may_be_none: bool


class Records(Struct, frozen=True, eq=False):
    """Objects with some of these keys, and always the `required` ones. Each may have one of the `names` as `$type`."""

    names: tuple[str, ...]
    keys: Mapping[str, Outline]
    required: frozenset[str]
    may_be_none: bool


Outline: TypeAlias = Values | Lists | Maps | Records | None
"""None is for data that could be anything."""
