"""Steps between a file's bytes and the store: compression, and whatever a game adds."""

from __future__ import annotations

import io
import sys
import zlib
from typing import Any, Protocol

from longsave.errors import CorruptData, InvalidRequest
from longsave.limits import too_many_bytes

_GZIP_WINDOW = 31
_STEP = 1 << 22


class Transform(Protocol):
    """A reversible change of bytes, applied to every file of a save."""

    @property
    def suffix(self) -> str:
        """What it adds to file names, such as ".gz"."""

    def encode(self, data: bytes, /) -> bytes:
        """The bytes to store."""

    def decode(self, data: bytes, max_bytes: int, /) -> bytes:
        """The original bytes. It should raise `TooLarge` before it holds more than `max_bytes`."""


class Gzip:
    """Compression that every tool and Workes.SaveSystem can read. `level` is from 0 to 9."""

    suffix = ".gz"

    def __init__(self, level: int = 6) -> None:
        if type(level) is not int or level not in range(10):
            raise InvalidRequest(f"a gzip level is from 0 to 9, not {level!r}.")
        self.level = level

    def __repr__(self) -> str:
        return f"Gzip(level={self.level})"

    def encode(self, data: bytes, /) -> bytes:
        """A gzip stream with no time and no name in it."""
        return zlib.compress(data, self.level, _GZIP_WINDOW)

    def decode(self, data: bytes, max_bytes: int, /) -> bytes:
        """The original bytes, if there are no more than `max_bytes`."""
        import gzip

        return inflate(gzip.GzipFile(fileobj=io.BytesIO(data)), max_bytes, "gzip", (OSError, zlib.error))


class Zstd:
    """Compression that is several times faster than gzip. `level` is from -7 to 22."""

    suffix = ".zst"

    def __init__(self, level: int = 1) -> None:
        if type(level) is not int or level not in range(-7, 23):
            raise InvalidRequest(f"a zstd level is from -7 to 22, not {level!r}.")
        self.level = level

    def __repr__(self) -> str:
        return f"Zstd(level={self.level})"

    def encode(self, data: bytes, /) -> bytes:
        """One frame, with the checksum without which zstd decodes a flipped bit silently."""
        zstd = _zstd()
        options = {
            zstd.CompressionParameter.compression_level: self.level,
            zstd.CompressionParameter.checksum_flag: 1,
        }
        compressed: bytes = zstd.compress(data, options=options)
        return compressed

    def decode(self, data: bytes, max_bytes: int, /) -> bytes:
        """The original bytes, if there are no more than `max_bytes`."""
        zstd = _zstd()
        return inflate(zstd.ZstdFile(io.BytesIO(data)), max_bytes, "zstd", (zstd.ZstdError,))


def _zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


def inflate(stream: io.BufferedIOBase, max_bytes: int, name: str, errors: tuple[type[Exception], ...]) -> bytes:
    pieces, size, errors = [], 0, (EOFError, *errors)
    try:
        while piece := stream.read1(min(_STEP, max_bytes + 1 - size)):
            pieces.append(piece)
            if (size := size + len(piece)) > max_bytes:
                pieces.clear()  # The traceback would keep them for as long as the error is kept.
                raise too_many_bytes(max_bytes)
    except errors as error:
        raise CorruptData(f"it is not a whole {name} stream ({error}).") from None
    return b"".join(pieces)
