"""A save's files as two runs of bytes, so that a server can hand out the metadata without the rest.

This is a stored format. `metadata` holds the files named `metadata.*` and `payload` the others. Each is
its files one after another, and each file is:

    4 bytes   the length of its name, big-endian
    8 bytes   the length of its content, big-endian
    its name in UTF-8, then its content
"""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import NamedTuple

from longsave.errors import CorruptData
from longsave.stores.names import is_metadata
from longsave.stores.protocol import Stored

_LENGTHS = struct.Struct(">IQ")


class Packed(NamedTuple):
    """The longest files' lengths are stored too, so that a limit applies before anything is fetched."""

    metadata: bytes
    payload: bytes
    longest_metadata: int
    longest: int


def pack(files: Mapping[str, bytes]) -> Packed:
    metadata: list[bytes] = []
    payload: list[bytes] = []
    longest_metadata = longest = 0
    for name, raw in files.items():
        encoded = name.encode(errors="surrogatepass")
        parts = (_LENGTHS.pack(len(encoded), len(raw)), encoded, raw)
        longest = max(longest, len(raw))
        if is_metadata(name):
            longest_metadata = max(longest_metadata, len(raw))
            metadata += parts
        else:
            payload += parts
    return Packed(b"".join(metadata), b"".join(payload), longest_metadata, longest)


def unpack(token: str, *runs: bytes) -> Stored:
    files = {}
    for run in runs:
        end = 0
        while end < len(run):
            try:
                name_length, length = _LENGTHS.unpack_from(run, end)
                start = end + _LENGTHS.size + name_length
                name = run[start - name_length : start].decode(errors="surrogatepass")
            except (struct.error, UnicodeDecodeError):
                return damaged(token)
            end = start + length
            if end > len(run):
                return damaged(token)
            files[name] = run[start:end]
    return Stored(files, token)


def damaged(token: str) -> Stored:
    problem = CorruptData("the save on the server is cut short, or was changed by another program.")
    return Stored({}, token, problem)
