"""The ways in which `json.dump` and pydantic spell single values, where a save spells them otherwise."""

from __future__ import annotations

import json
import re
from base64 import b64encode, urlsafe_b64decode
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from itertools import cycle
from typing import Any

from longsave.data.plain import SCALARS, Exact
from longsave.errors import SchemaMismatch
from longsave.importing.walk import tagged
from longsave.types.base import Leaf, brief
from longsave.types.declared import DeclaredType
from longsave.types.kinds.enums import EnumCodec, FlagCodec

_NUMBER = r"([0-9]+(?:\.[0-9]+)?)"
_ISO_SPAN = rf"(-)?P(?:{_NUMBER}Y)?(?:{_NUMBER}D)?(?:T(?:{_NUMBER}H)?(?:{_NUMBER}M)?(?:{_NUMBER}S)?)?"
_PRINTED_SPAN = rf"(?:(-?[0-9]+) days?, )?([0-9]{{1,2}}):([0-9]{{2}}):{_NUMBER}"
_QUOTED = "|".join(rf"{quote}(?:[^{quote}\\]|\\.)*+{quote}" for quote in "'\"")
_WORDS = {"True": True, "False": False, "None": None}


def by_value(node: Any, declared: DeclaredType) -> list[tuple[EnumCodec, Any]]:
    """The members of the declared enums that have this value."""
    codecs = [entry.codec for entry in declared.members.values() if isinstance(entry.codec, EnumCodec)]
    return [
        (codec, member)
        for codec in codecs
        for member in dict.fromkeys(codec.members.values())
        if _is(member.value, node)
    ]


def _is(value: Any, node: Any) -> bool:
    if isinstance(value, tuple | list):
        return type(node) is list and len(node) == len(value) and all(map(_is, value, node))
    if isinstance(value, dict):
        return type(node) is dict and node.keys() == value.keys() and all(_is(value[key], node[key]) for key in node)
    return type(node) in SCALARS and isinstance(value, bool) is isinstance(node, bool) and bool(value == node)


def respelled(node: Any, declared: DeclaredType, bytes_as: str) -> Any:
    """A value from the file, as a save would have it. `bytes_as` is pydantic's name for how bytes are stored."""
    members, cls = declared.members, float if type(node) is Exact else type(node)
    if cls in members and (cls not in SCALARS or not declared.looks_at_values or declared.accepts(node)):
        return node
    if len(found := by_value(node, declared)) == 1:
        codec, member = found[0]
        return tagged(codec.name, codec.dump([member])[0])
    if cls is float and int in members and node.is_integer() and (exact := Decimal(repr(node))) == int(exact):
        return int(exact)
    if cls is int and bool in members and node in (0, 1):
        return bool(node)
    if bytes in members and cls is str and not bytes_as and re.fullmatch("(?:[0-9a-f]{4})+", node):
        raise SchemaMismatch(
            f"{brief(node)} stands for bytes, and may be hexadecimal or Base64.",
            hint="Have a Migration decode it, and return the bytes.",
        )
    with suppress(ValueError, OverflowError):
        if timedelta in members and cls in (str, int, float) and (span := _span(node)) is not None:
            leaf = members[timedelta].codec
            assert isinstance(leaf, Leaf)
            return tagged(leaf.name, leaf.dump([span])[0])
        if bytes in members and cls is str:
            read = {"utf8": str.encode, "hex": bytes.fromhex}.get(bytes_as, urlsafe_b64decode)
            return tagged("bytes", b64encode(read(node)).decode()) if bytes_as else node
    if re.Pattern in members and cls is str:
        return tagged("re.Pattern", {"pattern": node, "flags": 0})
    return node


def _span(node: Any) -> timedelta | None:
    if type(node) is not str:
        return timedelta(seconds=node)
    if parts := re.fullmatch(_ISO_SPAN, node):
        years, days, hours, minutes, seconds = (float(part or 0) for part in parts.groups()[1:])
        size = timedelta(years * 365 + days, seconds, hours=hours, minutes=minutes)
        return -size if parts[1] else size
    if parts := re.fullmatch(_PRINTED_SPAN, node):
        days, hours, minutes, seconds = (float(part or 0) for part in parts.groups())
        return timedelta(days, seconds, hours=hours, minutes=minutes)
    return None


def key_from(text: str, declared: DeclaredType, may_split: bool = True) -> Any:
    """What a key was before it was made text. It stays text if that is what its type reads."""
    members = declared.members
    if by_value(text, declared) or (str in members and declared.accepts(text) and (may_split or not declared.is_open)):
        return text
    for entry in (entry for cls, entry in members.items() if issubclass(cls, tuple) and may_split):
        parts, held = _parts_of(text), entry.codec.held_types
        return [key_from(part, each, False) for part, each in zip(parts, cycle(held), strict=False)] if held else parts
    value = _literal(text)
    is_flag = type(value) is int and any(isinstance(entry.codec, FlagCodec) for entry in members.values())
    is_declared = type(value) in members or (type(value) is float and int in members)
    return value if is_declared or is_flag or by_value(value, declared) else text


def _parts_of(text: str) -> list[str]:
    """The items of a tuple that was joined with commas, or printed with its brackets and quotes."""
    if text[:1] + text[-1:] not in ("()", "[]"):
        return [part.strip() for part in text.split(",")] if text else []
    parts = [part.strip() for part in re.findall(rf"\s*+(?:{_QUOTED})|[^,]+", text[1:-1])]
    return [_unquoted(part) if re.fullmatch(_QUOTED, part) else part for part in parts if part]


def _unquoted(text: str) -> str:
    escape = r"\\(?:x[0-9a-f]{2}|u[0-9a-f]{4}|U00(?:0[0-9a-f]|10)[0-9a-f]{4}|[nrt\\'\"])"
    return re.sub(escape, lambda found: found[0].encode().decode("unicode_escape"), text[1:-1])


def _literal(text: str) -> Any:
    with suppress(ValueError):
        if not text.lstrip().startswith(("[", "{")):
            return json.loads(text.replace("inf", "Infinity") if text.lstrip("-") == "inf" else text)
    return _WORDS.get(text, text)
