"""The bytes of an old file, from wherever it is and however it was compressed."""

from __future__ import annotations

import io
import os
import zlib
from typing import IO, Any

from longsave.errors import CorruptData, InvalidRequest, NotFound, StoreFailed, describe
from longsave.formats.transforms import Gzip, Zstd, inflate
from longsave.limits import Limits, too_many_bytes

Source = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]

_ZLIB_HEADERS = (b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")
_STEP = 1 << 22


def read_source(source: Source, limits: Limits) -> bytes:
    raw = _stored(source, limits.max_bytes)
    if len(raw) > limits.max_bytes:
        raise too_many_bytes(limits.max_bytes)
    return _decompressed(raw, limits.max_bytes)


def _stored(source: Any, max_bytes: int) -> bytes:
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    try:
        if isinstance(source, str | os.PathLike):
            with open(source, "rb") as file:
                return _read(file, max_bytes)
        if hasattr(source, "read") and not isinstance(source, io.TextIOBase):
            return _read(source, max_bytes)
    except FileNotFoundError:
        raise NotFound("there is no such file.") from None
    except OSError as error:
        raise StoreFailed(f"it cannot be read ({describe(error)}).") from error
    except (EOFError, zlib.error) as error:  # From a file object that decompresses.
        raise CorruptData(f"it cannot be read ({describe(error)}).") from error
    except ValueError as error:
        raise InvalidRequest(f"it cannot be read ({describe(error)}).") from error
    raise InvalidRequest(f'the source is a path, bytes, or a file opened with "rb", not a {type(source).__name__}.')


def _read(file: IO[bytes], max_bytes: int) -> bytes:
    pieces, size = [], 0
    while size <= max_bytes and (piece := file.read(_STEP)):
        pieces.append(piece)
        size += len(piece)
    return b"".join(pieces)


def _decompressed(raw: bytes, max_bytes: int) -> bytes:
    """No pickle and no JSON text starts as one of these formats does."""
    if raw.startswith(b"\x1f\x8b"):
        return Gzip().decode(raw, max_bytes)
    if raw.startswith(b"\x28\xb5\x2f\xfd"):
        return Zstd().decode(raw, max_bytes)
    if raw.startswith((b"\xfd7zXZ\x00", b"\x5d\x00\x00")):
        import lzma

        return inflate(lzma.LZMAFile(io.BytesIO(raw)), max_bytes, "lzma", (lzma.LZMAError,))
    if raw.startswith(b"BZh") and raw[4:10] == b"1AY&SY":
        import bz2

        return inflate(bz2.BZ2File(io.BytesIO(raw)), max_bytes, "bz2", (OSError,))
    return _from_zlib(raw, max_bytes) if raw.startswith(_ZLIB_HEADERS) else raw


def _from_zlib(raw: bytes, max_bytes: int) -> bytes:
    stream = zlib.decompressobj()
    try:
        data = stream.decompress(raw, max_bytes + 1)
    except zlib.error as error:
        raise CorruptData(f"it is not a whole zlib stream ({error}).") from None
    if len(data) > max_bytes:
        raise too_many_bytes(max_bytes)
    if not stream.eof or stream.unused_data:
        raise CorruptData("it is not one whole zlib stream.")
    return data
