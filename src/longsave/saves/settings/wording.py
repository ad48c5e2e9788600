"""Values and declared types, in words for a player who has the JSON file open."""

from __future__ import annotations

import difflib
import enum
import json
from collections.abc import Iterable
from itertools import islice
from typing import Any

from longsave.formats.hand_edited import UNREADABLE
from longsave.types.base import Codec
from longsave.types.contracts import Contract
from longsave.types.declared import DeclaredType
from longsave.types.kinds.converters import Converted
from longsave.types.kinds.enums import EnumCodec, FlagCodec
from longsave.types.kinds.sequences import FixedTupleCodec, ListCodec

_LONGEST = 80
_MOST_CHOICES = 12
_pieces = json.JSONEncoder(ensure_ascii=False, check_circular=False, default=str).iterencode
_KINDS = {
    "None": "null",
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "decimal.Decimal": "a number",
    "str": "text in double quotes",
    "pathlib.Path": "a path in double quotes",
    "datetime.time": 'a time such as "18:30:00"',
    "datetime.date": 'a date such as "2030-12-31"',
    "datetime.datetime": 'a date and time such as "2030-12-31T18:30:00"',
    "datetime.timedelta": 'a length of time such as "01:30:00"',
}
_BOUNDS = {
    "ge": "at least {}",
    "gt": "more than {}",
    "le": "at most {}",
    "lt": "less than {}",
    "multiple_of": "a multiple of {}",
    "min_length": "of length {} or more",
    "max_length": "of length {} or less",
}


def typed_text(node: Any) -> str | None:
    """What the player typed, if it was no JSON value."""
    return str(node[UNREADABLE]) if type(node) is dict and UNREADABLE in node else None


def spelled(node: Any) -> str:
    text = typed_text(node)
    if text is None:
        text = "".join(islice(_pieces(node), _LONGEST))
    return text[:_LONGEST] + "..." if len(text) > _LONGEST else text or "empty"


def objection(node: Any, declared: DeclaredType) -> str:
    """The end of a sentence that begins with the setting's name."""
    text, advice = typed_text(node) or "", ""
    if "\ufffd" in text:
        advice = " Save the file as UTF-8."
    elif "\\" in text:
        advice = " Write each \\ as \\\\."
    return f"is {spelled(node)}, but must be {allowed(declared)}.{advice}"


def allowed(declared: DeclaredType, depth: int = 0) -> str:
    members = {cls: entry for cls, entry in declared.members.items() if cls is not int or float not in declared.members}
    if declared.is_open or not members or depth > 2:
        return "a JSON value"
    return ", or ".join(_member(entry.codec, entry.contracts, depth) for entry in members.values())


def _member(codec: Codec, contracts: Iterable[Contract], depth: int) -> str:
    conditions = []
    for source in (contract.source for contract in contracts):
        if isinstance(source, frozenset):
            return choices(sorted((each.name if isinstance(each, enum.Enum) else each for each in source), key=str))
        bounds = [text.format(getattr(source, name)) for name, text in _BOUNDS.items() if hasattr(source, name)]
        conditions += bounds or ["accepted by the game"]
    return _kind(codec, depth) + (" that is " + " and ".join(conditions) if conditions else "")


def _kind(codec: Codec, depth: int) -> str:
    if isinstance(codec, EnumCodec):
        return choices(codec.members) + (", or several with commas between" if isinstance(codec, FlagCodec) else "")
    if isinstance(codec, ListCodec):
        return f"a list in [ ], with each item {allowed(codec.item, depth + 1)}"
    if isinstance(codec, FixedTupleCodec) and list in codec.writes:
        items = [allowed(each, depth + 1) for each in codec.held_types]
        items = items[:1] if len(set(items)) == 1 else items
        return f"a list of {len(codec.held_types)} items in [ ], {'each ' * (len(items) == 1)}{', then '.join(items)}"
    if isinstance(codec, Converted):
        return f"a valid {codec.name.rpartition('.')[2]}"
    return _KINDS.get(codec.name) or ("a group of settings in { }" if dict in codec.writes else f"a valid {codec}")


def choices(values: Iterable[Any]) -> str:
    texts = list(map(spelled, values))
    more = f" and {len(texts) - _MOST_CHOICES} more" if len(texts) > _MOST_CHOICES else ""
    return texts[0] if len(texts) == 1 else f"one of {', '.join(texts[:_MOST_CHOICES])}{more}"


def suggestion(key: str, known: Iterable[str]) -> str:
    by_lower = {name.lower(): name for name in known}
    near = difflib.get_close_matches(key.lower(), by_lower, n=1)
    if near:
        return f" Did you mean {spelled(by_lower[near[0]])}?"
    return f" The name must be {choices(by_lower.values())}." if by_lower else ""
