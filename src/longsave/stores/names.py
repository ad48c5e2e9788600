"""Names that are safe, and distinct, on Windows, macOS and Linux alike."""

from __future__ import annotations

import re
import unicodedata
import zlib
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from longsave.errors import InvalidRequest
from longsave.stores.protocol import Commit, Leftover

BACKUP_FOLDER = "_backup"
DATABASE_FILE = "longsave.sqlite"
KEPT_FOLDER = "_kept"
KEPT_LABEL = r"[0-9]{4,}-[a-z]+"
WORK_FOLDER = ".longsave"
MAX_BACKUPS = 9998  # Four digits, and one number spare for the backup that is due to go.

_MAX_NAME_BYTES = 200  # File systems allow 255; the rest is for suffixes.
_MAX_SLOT_BYTES = 800
_UNSAFE_CHARACTER = re.compile(r'[<>:"/\\|?*\x00-\x1f\x7f\ud800-\udfff]')
_TO_ESCAPE = re.compile(rf"{_UNSAFE_CHARACTER.pattern}|%|[. ]\Z")
_DEVICE = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[1-9¹²³]) *(\..*)?", re.IGNORECASE)
_LEFTOVER_SUFFIXES = tuple(leftover.value.casefold() for leftover in Leftover)


def fold(name: str) -> str:
    """The form in which two names are equal if some file system takes them for one."""
    if name.isascii():
        return name.lower()
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", name).upper().casefold())


def is_metadata(file_name: str) -> bool:
    return file_name.startswith("metadata.") and "/" not in file_name


def is_text(text: str) -> bool:
    """False for what no slot's name has, and no database can be sent."""
    return not any(character == "\0" or "\ud800" <= character <= "\udfff" for character in text)


class Files(dict[str, bytes]):
    """A save's files, as read from a disk. A Mac may have decomposed their names, so either form finds them."""

    def __missing__(self, name: str) -> bytes:
        composed = unicodedata.normalize("NFC", name)
        for other, raw in self.items() if not name.isascii() else ():
            if unicodedata.normalize("NFC", other) == composed:
                return raw
        raise KeyError(name)

    def __contains__(self, name: object) -> bool:
        return self.get(name) is not None if isinstance(name, str) else False

    def get(self, name: str, default: Any = None) -> Any:
        try:
            return self[name]
        except KeyError:
            return default


def name_problem(name: str) -> str | None:
    """Why `name` cannot be a file or folder everywhere, or None if it can."""
    if not name.strip():
        return "is blank"
    if unsafe := _UNSAFE_CHARACTER.search(name):
        return f"contains {unsafe.group()!r}"
    if name.endswith((".", " ")):
        return "ends in a dot or a space"
    if _DEVICE.fullmatch(name):
        return "is a device on Windows"
    if len(name.encode()) > _MAX_NAME_BYTES:
        return f"is longer than {_MAX_NAME_BYTES} bytes"
    return None


def is_reserved(segment: str) -> bool:
    folded = fold(segment)
    return folded in (BACKUP_FOLDER, KEPT_FOLDER, WORK_FOLDER) or folded.endswith(_LEFTOVER_SUFFIXES)


def segment_problem(segment: str) -> str | None:
    """Like `name_problem`, for one part of a slot's path."""
    return "is reserved for backups and saves under way" if is_reserved(segment) else name_problem(segment)


def escaped(name: str) -> str:
    """A safe name for a file that a player has named: "Boss: 2" is "Boss%3A 2". A safe name stays as it is."""
    if not name_problem(name):
        return name
    safe = _TO_ESCAPE.sub(_percent_encoded, name)
    if not safe.strip() or _DEVICE.fullmatch(safe):
        safe = re.sub("^.", _percent_encoded, safe)
    if len(raw := safe.encode()) > _MAX_NAME_BYTES:
        return f"{raw[: _MAX_NAME_BYTES - 10].decode(errors='ignore')}%~{zlib.crc32(raw):08x}"
    return safe


def unescaped(name: str) -> str:
    """The name that `escaped` turns into this one. It is this one, if there is no other."""
    raw = re.sub(rb"%([0-9A-F]{2})", lambda found: bytes([int(found[1], 16)]), name.encode())
    original = raw.decode(errors="surrogateescape")
    return original if escaped(original) == name else name


def is_shortened(name: str) -> bool:
    return re.search(r"%~[0-9a-f]{8}$", name) is not None


def _percent_encoded(found: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in found[0].encode(errors="surrogateescape"))


def check_name(name: str, what: str) -> None:
    if problem := name_problem(name):
        raise InvalidRequest(f"the {what} {name!r} {problem}. Use letters, digits, spaces, '-' and '_'.")


@lru_cache(maxsize=64)  # Each call of a store checks, and a save makes several.
def check_slot(slot: str) -> None:
    for segment in slot.split("/"):
        if problem := segment_problem(segment):
            raise InvalidRequest(
                f"{slot!r} cannot name a slot: {segment!r} {problem}. Use a relative name of letters, "
                "digits, spaces, '-' and '_', with '/' between its parts."
            )
    if len(slot.encode()) > _MAX_SLOT_BYTES:
        raise InvalidRequest(f"the slot name {slot[:40]!r}... is longer than {_MAX_SLOT_BYTES} bytes.")


def check_commits(commits: Sequence[Commit]) -> None:
    seen = set()
    for commit in commits:
        check_slot(commit.slot)
        if commit.keep_as is not None:
            check_name(commit.keep_as, "label")
        if commit.slot in seen:
            raise InvalidRequest(f"slot {commit.slot!r} is in one transaction twice. Name each slot once.")
        seen.add(commit.slot)


def collides(slot: str, other: str) -> bool:
    """Whether two different slots could not share one folder tree on every system."""
    for ours, theirs in zip(slot.split("/"), other.split("/"), strict=False):
        if ours != theirs:
            return fold(ours) == fold(theirs)
    return slot != other


def collision(slot: str, other: str) -> InvalidRequest:
    return InvalidRequest(
        f"slot {slot!r} collides with {other!r}: names may not differ only in case, and one slot may not "
        "lie inside another. Choose another name."
    )


def check_no_collision(slot: str, others: Iterable[str]) -> None:
    for other in others:
        if collides(slot, other):
            raise collision(slot, other)
