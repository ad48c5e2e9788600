"""Reading a JSON file as a player left it, so that one slip costs one value.

No JSON library goes on past a bad value, or says where a key is repeated. Those that take comments also take a
backslash before any letter, and so would misread a Windows path.
"""

from __future__ import annotations

import json
import re

import msgspec

from longsave.errors import CorruptData
from longsave.formats.json import compact
from longsave.limits import Limits, too_deep

UNREADABLE = "$unreadable"
"""The only key of an object that stands in for text which is no JSON value."""

MAX_BYTES = 1 << 20
"""This reader is slow, so a larger file must be strict JSON."""

_DEEPEST = 200  # It recurses.
_BLANK = re.compile(r"(?:\s+|(?://|#)[^\n]*|/\*.*?\*/)*+", re.DOTALL)
_KEY = re.compile(r"""("(?:[^"\\\n]|\\.)*+"|[^\n:=,{}\[\]]+)\s*[:=]""")
# A value runs to the next comma, bracket, comment or line. In an object, the comma of 0,5 is part of it.
_PIECE = r""""(?:[^"\\\n]|\\.)*+"|"[^"\n]*\\"|(?<!\s)\#|/(?![/*])|[^,\]}\n/\#]"""
_ITEM = re.compile(f"(?:{_PIECE})*+")
_MEMBER = re.compile(f"(?:{_PIECE}|(?<=[0-9]),(?=[0-9]))*+")
_WINDOWS_PATH = re.compile(r'"[A-Za-z]:\\[bfnrt]')  # "C:\new" is good JSON, with a line break in it.
_WHOLE = re.compile(rb'"?([1-9][0-9]{0,9})(?:\.0+)?"?')
_ENVELOPE = ("schemaversion", "data")


def read_by_hand(file: bytes, limits: Limits) -> tuple[bytes, list[str]]:
    """The file as canonical JSON, and a sentence for the player on each thing in it that is passed over."""
    text = file.decode(json.detect_encoding(file), "replace")
    reader = _Reader(re.sub(r"\r\n?", "\n", text), min(limits.max_depth, _DEEPEST))
    return reader.whole(), reader.remarks


class _Reader:
    def __init__(self, text: str, max_depth: int) -> None:
        self._text, self._at, self._max_depth = text, 0, max_depth
        self.remarks: list[str] = []

    def whole(self) -> bytes:
        if self._next() != "{":
            raise self._broken("the file must begin with {" if self._next() else "the file is empty")
        raw = self._object(1)
        if self._next():
            raise self._broken("there is more after the last }. Perhaps there is a } too many above")
        return raw

    def _next(self) -> str:
        """The next character that is no space and in no comment."""
        self._take(_BLANK)
        if self._text.startswith("/*", self._at):
            raise self._broken("a comment that begins with /* has no */")
        return self._text[self._at : self._at + 1]

    def _take(self, pattern: re.Pattern[str]) -> str:
        found = pattern.match(self._text, self._at)
        assert found is not None
        self._at = found.end()
        return found[0]

    def _line(self, at: int) -> int:
        return self._text.count("\n", 0, at) + 1

    def _broken(self, problem: str) -> CorruptData:
        return CorruptData(f"at line {self._line(self._at)}, {problem}.")

    def _has_more(self, start: int, closing: str) -> bool:
        """Whether another entry follows. A comma too many or too few changes no meaning."""
        while (character := self._next()) == ",":
            self._at += 1
        if character == closing:
            self._at += 1
        elif character in "]}":
            raise self._broken(f"the {self._text[start]} of line {self._line(start)} has no {closing}")
        return character != closing

    def _value(self, scalar: re.Pattern[str], depth: int) -> bytes:
        before = self._at
        if (character := self._next()) in ("{", "["):
            if depth >= self._max_depth:
                raise too_deep(self._max_depth)
            return self._object(depth + 1) if character == "{" else self._list(depth + 1)
        if self._text.find("\n", before, self._at) >= 0 and _KEY.match(self._text, self._at):
            return _scalar("")  # The value was deleted, and this is the next line's key.
        return _scalar(self._take(scalar).strip())

    def _list(self, depth: int) -> bytes:
        start, items = self._at, []
        self._at += 1
        while self._has_more(start, "]"):
            if self._text[self._at] == '"' and _KEY.match(self._text, self._at):
                raise self._broken(f"the [ of line {self._line(start)} has no ]")
            items.append(self._value(_ITEM, depth))
        return b"[%b]" % b",".join(items)

    def _object(self, depth: int) -> bytes:
        start, members = self._at, dict[str, bytes]()
        self._at += 1
        while self._has_more(start, "}"):
            at, found = self._at, _KEY.match(self._text, self._at)
            if found is None:
                if not (stray := self._take(_MEMBER)) or "{" in stray or "[" in stray:
                    raise self._broken('a name and a colon are needed, as in "name": value')
                self._remark(at, f"{stray.strip():.80} is not a name, a colon and a value, so it is ignored")
                continue
            self._at, key = found.end(), _key(found[1].strip())
            value = self._value(_MEMBER, depth)
            if "\ufffd" in key:
                self._remark(at, f'"{key:.80}" is not UTF-8, so it is ignored. Save the file as UTF-8')
                continue
            if depth == 1 and key.lower() == "schemaversion" and (whole := _WHOLE.fullmatch(value)):
                value = whole[1]
            if depth == 1 and key.lower() not in (*_ENVELOPE, "longsave"):
                self._remark(at, f'"{key:.80}" is outside "Data", so it is ignored. Move it inside')
            elif members.get(key, value) != value:
                self._remark(at, f'"{key:.80}" is given again. This last one is used')
            members[key] = value
        return b"{%b}" % b",".join(b"%b:%b" % (compact(key), value) for key, value in members.items())

    def _remark(self, at: int, text: str) -> None:
        if len(self.remarks) >= 100:
            raise self._broken("there are too many mistakes to read the rest")
        self.remarks.append(f"at line {self._line(at)}, {text}.")


def _key(text: str) -> str:
    try:
        return msgspec.json.decode(text, type=str)
    except msgspec.DecodeError:
        return text.strip("\"'\u201c\u201d")


def _scalar(text: str) -> bytes:
    raw = (text.lower() if text.lower() in ("true", "false", "null") else text).encode()
    try:
        msgspec.json.decode(raw)
    except (msgspec.DecodeError, ValueError):
        return compact({UNREADABLE: text})
    return compact({UNREADABLE: text}) if "\ufffd" in text or _WINDOWS_PATH.match(text) else raw
