"""A blob: magic, format, version, checksum, and a MessagePack body."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from longsave.data.columns import Block, Columnar, Form, descend
from longsave.data.document import Document, Traits
from longsave.data.expand import expand
from longsave.data.flat import check_tree, flatten, is_utf8, link
from longsave.data.plain import VALUE, Exact, number
from longsave.data.unfolding import OWN_LISTS, check_repeats
from longsave.errors import CorruptData, SaveError, VersionTooNew, out_of_memory
from longsave.formats.packing import Code, pack
from longsave.formats.unpacking import malformed, surely_fits, unpack
from longsave.limits import Limits, too_deep, too_many_bytes

FORMAT = 2
"""The newest that is read. A blob is written in the lowest that can hold it."""

_MAGIC = b"\xc1LS"  # The first byte starts neither UTF-8 nor MessagePack.
_MAX_VERSION_BYTES = 5
_BIG_INT, _SURROGATES, _EXACT = 1, 2, 3
_PLAIN_NUMBER = r"-?(0|[1-9][0-9]*)(\.[0-9]+|(\.[0-9]+)?E[-+]?[0-9]+)"


class Header(msgspec.Struct, frozen=True):
    format: int
    version: int
    size: int


class Unpacked(msgspec.Struct, frozen=True):
    """`note` is plain data that was stored beside the value, or None."""

    version: int
    document: Document
    note: Any = None


def write_blob(document: Document, version: int, limits: Limits, note: Any = None) -> bytes:
    if document.columns is None:
        body = [Code.PLAIN, flatten(document.plain(), shares_text=document.format > 1)]
    else:
        body = pack(document.columns)
    blob = _frame(body if note is None else [Code.NOTED, flatten(note), body], version, document.format)
    if len(blob) > limits.max_bytes:
        raise too_many_bytes(limits.max_bytes)
    if document.columns is None or not surely_fits(document.columns, body, len(blob), limits):
        read_blob(blob, limits)  # What is written must load.
    return blob


def write_tree_blob(tree: Any, version: int) -> bytes:
    return _frame([Code.PLAIN, tree], version, 1)


def read_header(blob: bytes) -> Header:
    """The header of a blob that is whole. Every format has this header, so damage is told from novelty."""
    if not blob:
        raise CorruptData("it is empty, so it is not a longsave blob.")
    if not _MAGIC.startswith(blob[: len(_MAGIC)]):
        raise CorruptData("it is not a longsave blob: it does not start with the magic bytes.")
    version, end = 0, len(_MAGIC) + 1
    for index, byte in enumerate(blob[end : end + _MAX_VERSION_BYTES]):
        version, end = version | (byte & 0x7F) << 7 * index, end + 1
        if byte < 0x80:
            break
    view = memoryview(blob)
    if len(blob) <= end + 4 or view[end : end + 4] != _checksum(view[:end], view[end + 4 :]):
        raise CorruptData("the blob is damaged or cut short: its checksum does not match.")
    return Header(blob[len(_MAGIC)], version, end + 4)


def read_blob(blob: bytes, limits: Limits) -> Unpacked:
    header, body = _read_body(blob, limits)
    version, traits, note = header.version, Traits(header.format), None
    with _decoding(limits):
        match body:
            case [Code.NOTED, noted, inner]:
                note, body = link(check_tree(noted, limits), limits), inner
        match body:
            case [Code.PLAIN, tree]:
                return Unpacked(version, Document.of_plain(link(check_tree(tree, limits), limits), traits), note)
        columns, size = unpack(body, len(blob), limits, header.format > 1)

    def plain() -> Any:
        return check_repeats([expand(columns)], limits)[0] if _may_repeat(columns) else expand(columns)

    return Unpacked(version, Document(plain, columns, size=size, traits=traits), note)


def _may_repeat(columns: Columnar) -> bool:
    """Whether a reference could lead to a tagged scalar or a mark's list. In most saves none can."""
    blocks = [c for c in descend(columns.root, *columns.tables) if isinstance(c, Block)] if columns.tables else []
    return any(b.form is Form.SAME or {VALUE, *OWN_LISTS} & {*b.keys} or VALUE in dict(b.marks) for b in blocks)


def read_tree_blob(blob: bytes, limits: Limits) -> tuple[int, Any]:
    match _read_body(blob, limits):
        case header, [Code.PLAIN, tree]:
            return header.version, check_tree(tree, limits)
    unpacked = read_blob(blob, limits)
    return unpacked.version, flatten(unpacked.document.plain())


def _checksum(head: bytes | memoryview, body: bytes | memoryview) -> bytes:
    return zlib.crc32(body, zlib.crc32(head)).to_bytes(4, "little")


def _frame(body: Any, version: int, format: int) -> bytes:
    try:
        raw = _encoder.encode(body)
    except (OverflowError, UnicodeEncodeError):
        raw = _encoder.encode(_escaped(body))
    head = bytearray([*_MAGIC, format])
    while version >= 0x80:
        head.append(version & 0x7F | 0x80)
        version >>= 7
    head.append(version)
    return b"".join([head, _checksum(bytes(head), raw), raw])


def _read_body(blob: bytes, limits: Limits) -> tuple[Header, Any]:
    if len(blob) > limits.max_bytes:
        raise too_many_bytes(limits.max_bytes)
    header = read_header(blob)
    if header.format > FORMAT:
        raise VersionTooNew(
            f"the blob is format {header.format}, from a newer longsave; this one reads up to format {FORMAT}. "
            "Update the game to load it."
        )
    if header.format < 1:
        raise malformed("there is no format 0")
    raw = memoryview(blob)[header.size :]
    with _decoding(limits):
        _skimmer.decode(raw)  # Finds a declared length with nothing behind it, before anything is allocated.
        return header, _decoder.decode(raw)


@contextmanager
def _decoding(limits: Limits) -> Iterator[None]:
    try:
        yield
    except SaveError:
        raise
    except RecursionError:
        raise too_deep(limits.max_depth) from None
    except MemoryError:
        raise out_of_memory() from None
    except (msgspec.MsgspecError, ValueError, TypeError, OverflowError) as error:
        raise malformed(str(error)) from None


def _escaped(node: Any) -> Any:
    """The body, with extension types for what MessagePack cannot hold."""
    if type(node) in (list, tuple):
        return list(map(_escaped, node))
    if type(node) is dict:
        return {_escaped(key): _escaped(value) for key, value in node.items()} if _keys_fit(node) else _keyed(node)
    if type(node) is int and not -(1 << 63) <= node < 1 << 64:
        return msgspec.msgpack.Ext(_BIG_INT, node.to_bytes(node.bit_length() // 8 + 1, "little", signed=True))
    if type(node) is str and not is_utf8(node):
        return msgspec.msgpack.Ext(_SURROGATES, node.encode("utf-8", "surrogatepass"))
    return node


def _keys_fit(node: dict[str, Any]) -> bool:
    return all(map(is_utf8, node))


def _keyed(node: dict[str, Any]) -> Any:
    # Flat data escapes its own keys, so this map is a block of objects.
    return _escaped([Code.BLOCK, 0, list(node), list(node.values())])


def _to_extension(value: Any) -> msgspec.msgpack.Ext:
    if type(value) is not Exact:
        raise TypeError(f"a {type(value).__name__} is not plain data")
    return msgspec.msgpack.Ext(_EXACT, value.text.encode())


def _from_extension(code: int, data: memoryview) -> Any:
    if code == _BIG_INT:
        return int.from_bytes(data, "little", signed=True)
    if code == _SURROGATES:
        return str(data, "utf-8", "surrogatepass")
    if code == _EXACT and re.fullmatch(_PLAIN_NUMBER, text := str(data, "ascii")):
        return number(text)
    raise malformed(f"extension type {code} is unknown, or has the wrong content")


_encoder = msgspec.msgpack.Encoder(enc_hook=_to_extension)
_decoder = msgspec.msgpack.Decoder(ext_hook=_from_extension)
_skimmer = msgspec.msgpack.Decoder(msgspec.Raw)
