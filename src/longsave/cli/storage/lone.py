"""A file on its own: a blob, or one file taken out of a save."""

from __future__ import annotations

import itertools
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from longsave.archive.format import Format, with_overhead
from longsave.cli.storage.access import Access
from longsave.data.differences import differences
from longsave.data.document import Document
from longsave.data.expand import expand
from longsave.errors import Conflict, CorruptData, InvalidRequest, WrongKey
from longsave.formats.binary import Binary
from longsave.formats.blob import read_blob, write_blob
from longsave.formats.encryption import Encrypt
from longsave.formats.json import Json
from longsave.formats.serializer import SerializerContext
from longsave.formats.transforms import Gzip, Transform, Zstd
from longsave.limits import too_many_bytes
from longsave.stores.local.disk import Disk

COMPRESSIONS: dict[str, Transform] = {"gz": Gzip(), "zst": Zstd()}


@dataclass(frozen=True)
class Lone:
    """`note` is what a blob has beside its value, such as the shape that `durable.suspend` stores."""

    raw: bytes
    format: Format
    version: int
    document: Document
    note: Any = None

    @property
    def is_suspended(self) -> bool:
        return type(self.note) is dict and "shape" in self.note

    @property
    def knows_hidden_kinds(self) -> bool:
        """Whether the blob says more than its plain data does: that a text is a Decimal, say."""
        columns = self.document.columns
        return columns is not None and bool(differences(expand(columns, tagged=True), self.document.plain()))

    def encoded(self, format: Format, access: Access, document: Document | None = None) -> bytes:
        document, limits = document or self.document, access.limits
        if isinstance(format.serializer, Binary):
            return format.wrap(write_blob(document, self.version, limits, self.note), limits.max_bytes)
        if self.is_suspended or self.version < 1:
            lacks = "the shape that durable.revive needs" if self.is_suspended else "version 0"
            raise InvalidRequest(f"a JSON file cannot hold {lacks}. To read the blob, use `longsave show`.")
        context = SerializerContext("data", self.version, limits=limits)
        return format.wrap(format.codec.write(document, context), limits.max_bytes)


def read_lone(path: Path, access: Access) -> Lone:
    if not path.is_file():
        raise InvalidRequest("it is not an ordinary file.")
    if path.stat().st_size > with_overhead(access.limits.max_bytes):
        raise too_many_bytes(access.limits.max_bytes)
    return decode_lone(path.name, path.read_bytes(), access)


def decode_lone(name: str, raw: bytes, access: Access) -> Lone:
    """The name tells the transforms, and the content tells JSON from a blob."""
    if raw.startswith(b"PK\x03\x04"):
        raise InvalidRequest("it is a zip file. If it is a save, give it a name that ends in .save.")
    transforms, inner = _unwrapped(name, raw, access)
    if inner.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{") or Json.extension in Path(name).suffixes:
        format = Format(Json(2 if b"\n" in inner.strip() else None), transforms)
        return Lone(raw, format, *format.codec.read(inner, SerializerContext("data", 1, limits=access.limits)))
    unpacked = read_blob(inner, access.limits)
    return Lone(raw, Format(Binary(), transforms), unpacked.version, unpacked.document, unpacked.note)


def _unwrapped(name: str, raw: bytes, access: Access) -> tuple[Sequence[Transform], bytes]:
    is_transform = {*COMPRESSIONS, Encrypt.suffix[1:]}.__contains__
    suffixes = list(itertools.takewhile(is_transform, reversed(name.split(".")[1:])))[::-1]
    choices = [[COMPRESSIONS[suffix]] if suffix in COMPRESSIONS else access.keys for suffix in suffixes]
    for transforms in itertools.product(*choices):
        with suppress(WrongKey):
            return transforms, Format(Binary(), transforms).unwrap(raw, access.limits.max_bytes)
    raise WrongKey("it is encrypted, and no key that was given fits. Give its key with --key-file, or in LONGSAVE_KEY.")


def write_lone(path: Path, raw: bytes, *, expected: bytes | None, access: Access) -> Path | None:
    """Replace the file in one step, and return where the old one is kept."""
    try:
        decode_lone(path.name, raw, access).document.plain()
    except CorruptData as error:
        raise error.within("the new file would not load") from None
    return replace_file(path, raw, expected)


def replace_file(path: Path, raw: bytes, expected: bytes | None) -> Path | None:
    if (path.read_bytes() if path.exists() else None) != expected:
        raise Conflict("someone else changed it meanwhile. Nothing was changed. Run the command again.")
    disk, kept, staged = Disk(), None, path.with_name(f".{path.name}.{os.getpid()}.new")
    try:
        disk.write(str(staged), raw)
        if expected is not None:
            # The number goes first, as the end of the name tells the format.
            names = (path.with_name(f"kept-{number}-{path.name}") for number in itertools.count(1))
            kept = next(each for each in names if not os.path.lexists(each))
            disk.write(str(kept), expected)
            for each in (kept, staged):
                shutil.copymode(path, each)
            disk.flush_folder(str(path.parent))
        disk.rename(str(staged), str(path))
        disk.flush_folder(str(path.parent))
    finally:
        staged.unlink(missing_ok=True)
    return kept
