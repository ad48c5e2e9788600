"""What an encrypted or custom save says of itself in the clear, so that it can be synced without its key."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping

import msgspec
from msgspec import Struct

from longsave.archive.ancestry import Lineage
from longsave.errors import CorruptData
from longsave.stores.names import is_metadata

SUMMARY_FILE = "metadata.ancestry"


class Summary(Struct, frozen=True):
    """`files` has the SHA-256 of each file as it is stored, attachments aside. `metadata` names one of them."""

    lineage: Lineage
    metadata: str
    files: dict[str, str]
    checksum: str = ""

    def is_true_of(self, files: Mapping[str, bytes]) -> bool:
        return all(name in files and _hash(files[name]) == digest for name, digest in self.files.items())


def summary_file(lineage: Lineage, metadata: str, files: Mapping[str, bytes]) -> bytes:
    summary = Summary(lineage, metadata, {name: _hash(raw) for name, raw in files.items()})
    return msgspec.json.encode(msgspec.structs.replace(summary, checksum=_checksum(summary)))


def summary_in(files: Mapping[str, bytes]) -> Summary | None:
    """From the metadata files alone. None if there is none, or it is damaged, or longsave 1 passed on an old one."""
    try:
        summary = msgspec.json.decode(files.get(SUMMARY_FILE, b""), type=Summary)
    except (msgspec.DecodeError, CorruptData, UnicodeDecodeError):
        return None
    is_current = summary.metadata in files and _hash(files[summary.metadata]) == summary.files.get(summary.metadata)
    return summary if is_current and summary.checksum == _checksum(summary) else None


def lineage_without_key(files: Mapping[str, bytes]) -> Lineage:
    """Raises `CorruptData` if its summary does not fit it. A save that never had one is named after its metadata."""
    if (summary := summary_in(files)) is not None:
        return summary.lineage
    if SUMMARY_FILE in files:
        raise CorruptData(f"{SUMMARY_FILE} is damaged, or is that of another save.")
    return Lineage.unrecorded("", repr(sorted(item for item in files.items() if is_metadata(item[0]))).encode(), 0, 0)


def _checksum(summary: Summary) -> str:
    return _hash(msgspec.json.encode([summary.lineage, summary.metadata, summary.files]))


def _hash(raw: bytes) -> str:
    return hashlib.sha256(raw).hexdigest()
