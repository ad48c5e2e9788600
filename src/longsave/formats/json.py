"""JSON files, in the envelope that Workes.SaveSystem uses."""

from __future__ import annotations

import codecs
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

import msgspec

from longsave.data.columns import Columnar, row_count
from longsave.data.document import Document
from longsave.data.expand import IrregularTables, Later, expand, expand_flat, make_dicts
from longsave.data.flat import flatten, is_flattened, link
from longsave.data.outline import Outline
from longsave.data.plain import MAX_DIGITS, ROOT, SHARED, Exact, number, too_many_digits
from longsave.data.unfolding import CONTAINER, allowance
from longsave.errors import CorruptData, InvalidRequest, TooLarge, out_of_memory
from longsave.formats.json_columns import Departs, parser_for
from longsave.formats.serializer import FileCodec, NoData, SerializerContext
from longsave.limits import MAX_VERSION, Limits, too_deep, too_many_bytes

_DEEPEST_WRITTEN = 80  # Flat data and shallow trees both stay under this.
_WORTH_A_STRUCT = 4
_WORTH_AN_OUTLINE = 1 << 16
_LARGE_GRAPH = 2048
_ESCAPE = re.compile(rb"\$(?:int|text)")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_NOT_OPENING = bytes(set(range(256)) - set(b"[{"))
_AS_BRACKETS = bytes.maketrans(b"{}", b"[]")


def _text_of(value: Any) -> msgspec.Raw:
    if type(value) is Later:
        return msgspec.Raw(memoryview(_encoder.encode(value.make()))[1:-1])
    if type(value) is not Exact:
        raise TypeError(f"a {type(value).__name__} is not plain data")
    return msgspec.Raw(value.text)


_encoder = msgspec.json.Encoder(enc_hook=_text_of)
_quick_decoder = msgspec.json.Decoder()
_exact_decoder = msgspec.json.Decoder(float_hook=number)


class Json:
    """Saves that people can read and diff, and that .NET games can share. `indent=None` is compact."""

    extension = ".json"

    def __init__(self, indent: int | None = 2) -> None:
        if indent is not None and (type(indent) is not int or indent < 1):
            raise InvalidRequest(f"indent is a number of spaces, or None for compact JSON, not {indent!r}.")
        self.indent = indent

    def __repr__(self) -> str:
        return f"Json(indent={self.indent})"

    def dumps(self, data: Any, context: SerializerContext, /) -> bytes:
        """The bytes of one file."""
        codec = JsonCodec(self.indent)
        return codec.laid_out(codec.write_tree(data, context))

    def loads(self, raw: bytes, context: SerializerContext, /) -> Any:
        """The data of one file."""
        return _parse(raw, _exact_decoder, context.limits)[1]


class JsonCodec(FileCodec):
    extension = Json.extension

    def __init__(self, indent: int | None) -> None:
        self._indent = indent

    def write(self, document: Document, context: SerializerContext) -> bytes:
        columns = document.columns
        # Python's bound on digits is what stops msgspec from writing an int that it could not read.
        if columns is not None and not columns.repeats_text and 0 < sys.get_int_max_str_digits() <= MAX_DIGITS:
            with suppress(ValueError, IrregularTables):  # The first is for a lone surrogate, or such an int.
                if (tree := _straight_from(columns)) is not None:
                    raw = self.write_tree(tree[0], context)
                    if not _may_have_long_int(raw):
                        return raw
        return self.write_tree(flatten(document.plain(), shares_text=document.format > 1), context)

    def write_tree(self, tree: Any, context: SerializerContext) -> bytes:
        raw = _encoder.encode({"SchemaVersion": context.version, "Data": tree})
        if not _is_surely_within(raw, _DEEPEST_WRITTEN, context.limits):
            check_nesting(raw, context.limits)
        return raw

    def read(self, raw: bytes, context: SerializerContext) -> tuple[int, Document]:
        limits = context.limits

        def plain() -> Any:
            return link(_parse(raw, _exact_decoder, limits)[1], limits)

        version, tree = _parse(raw, _quick_decoder, limits)
        size = len(raw.translate(None, _NOT_OPENING)) * CONTAINER
        if not is_flattened(tree):
            return version, Document(plain, draft=[tree], size=size)
        if len(raw) >= _WORTH_AN_OUTLINE and type(tree.get(SHARED)) is list and not _ESCAPE.search(raw):
            return version, Document(plain, draft=[tree[ROOT]], shared=tree[SHARED], size=size)
        link(tree, limits)  # Now, to notice damage.
        return version, Document(plain)

    def read_expecting(
        self, raw: bytes, context: SerializerContext, outline: Callable[[], Outline]
    ) -> tuple[int, Document]:
        limits = context.limits
        if len(raw) >= _WORTH_AN_OUTLINE and (parser := parser_for(outline())) is not None:
            if not _is_surely_within(raw, parser.depth, limits):
                check_nesting(raw, limits)
            with suppress(Departs):
                version, draft = parser.parse(raw)
                if 1 <= version <= MAX_VERSION:
                    return version, Document(lambda: _parse(raw, _exact_decoder, limits)[1], draft=draft, size=len(raw))
        return self.read(raw, context)

    def read_tree(self, raw: bytes, context: SerializerContext) -> tuple[int, Any]:
        return _parse(raw, _exact_decoder, context.limits)

    def laid_out(self, canonical: bytes) -> bytes:
        return canonical if self._indent is None else msgspec.json.format(canonical, indent=self._indent)

    def may_be_canonical(self, raw: bytes) -> bool:
        return raw.startswith(b'{"')

    def canonical(self, raw: bytes, limits: Limits) -> bytes:
        with _parsing(raw, limits) as text:
            return msgspec.json.format(text, indent=-1)


def _straight_from(columns: Columnar) -> tuple[Any] | None:
    """A tree for the encoder. None for a small graph, which reads better with only its shared objects set apart."""
    if columns.shallow_tree:
        return (expand(columns, objects=_make_structs, lazily=not columns.tables),)
    return (expand_flat(columns, _make_structs),) if sum(map(row_count, columns.tables)) >= _LARGE_GRAPH else None


def member(node: dict[str, Any], name: str, default: Any = None) -> Any:
    """A member of the envelope or the metadata, whose names .NET matches in any case."""
    if name in node:
        return node[name]
    return next((value for key, value in node.items() if key.lower() == name.lower()), default)


def compact(tree: Any) -> bytes:
    return _encoder.encode(tree)


def parse_envelope(raw: bytes, limits: Limits) -> Any:
    with _parsing(raw, limits) as text:
        return _exact_decoder.decode(text)


def _parse(raw: bytes, decoder: msgspec.json.Decoder[Any], limits: Limits) -> tuple[int, Any]:
    with _parsing(raw, limits) as text:
        envelope = decoder.decode(text)
    version = member(envelope, "SchemaVersion") if type(envelope) is dict else None
    if type(version) is not int or not 1 <= version <= MAX_VERSION:
        raise CorruptData('it is not an object with a "SchemaVersion" of 1 or more.')
    data = member(envelope, "Data", envelope)
    if data is envelope:
        error = NoData('it has no "Data".')
        error.version = version
        raise error
    return version, data


@contextmanager
def _parsing(raw: bytes, limits: Limits) -> Iterator[bytes]:
    text = raw.removeprefix(codecs.BOM_UTF8)
    check_nesting(text, limits)
    try:
        yield text
    except RecursionError:
        raise too_deep(limits.max_depth) from None
    except MemoryError:
        raise out_of_memory() from None
    except (TooLarge, msgspec.DecodeError, ValueError) as error:
        if "out of range" not in str(error) and "digits" not in str(error):
            raise _malformed(text, error) from None
        try:  # Text that lost its opening quote, such as 2e4567 in an id, reads as a number.
            msgspec.json.format(text, indent=-1)
        except msgspec.DecodeError as cause:
            raise _malformed(text, cause) from None
        raise too_many_digits() from None


def _malformed(text: bytes, error: Exception) -> CorruptData:
    found = re.search(r"\(byte ([0-9]+)\)", str(error))
    at = int(found[1]) if found else len(text)
    line, cause = text.count(b"\n", 0, at) + 1, str(error)
    if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        cause = "it was saved as UTF-16"
    elif text.startswith((b"//", b"/*"), at):
        cause = "JSON has no comments"
    return CorruptData(f"it is not valid UTF-8 JSON, at line {line}: {cause}.")


def _is_surely_within(text: bytes, deepest: float, limits: Limits) -> bool:
    """Whether `_check_nesting` would pass, for text that is known to be no deeper than `deepest`."""
    most = allowance(len(text), limits) // CONTAINER
    return deepest <= limits.max_depth and (len(text) // 2 <= most or len(text.translate(None, _NOT_OPENING)) <= most)


def check_nesting(text: bytes, limits: Limits) -> None:
    """How deep and how many the lists and objects are, from the bytes, before a parser makes any."""
    if len(text) <= limits.max_depth:
        return
    size = len(text)
    if b"\\" in text:
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = text.translate(_AS_BRACKETS, _NOT_STRUCTURE)
    quotes = marks.count(b'"')
    if marks.count(b'""') * 2 == quotes:
        brackets = marks.translate(None, b'"')
    else:
        brackets = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    try:
        _check_brackets(brackets, size, limits)
    except TooLarge:
        if quotes % 2:  # The brackets that were counted may be inside text.
            raise CorruptData("it is not valid UTF-8 JSON: a quotation mark is missing.") from None
        raise


def _check_brackets(brackets: bytes, size: int, limits: Limits) -> None:
    if len(brackets) // 2 * CONTAINER > allowance(size, limits):
        raise too_many_bytes(limits.max_bytes)
    # Each pass takes off the innermost level. What is left unclosed, in a cut file, is nesting too.
    levels = 0
    while b"[]" in brackets and levels <= limits.max_depth:
        if b"[" * (limits.max_depth - levels + 2) in brackets:
            raise too_deep(limits.max_depth)
        brackets, levels = brackets.replace(b"[]", b""), levels + 1
    if max(levels, brackets.count(b"[")) > limits.max_depth:
        raise too_deep(limits.max_depth)


def _may_have_long_int(raw: bytes) -> bool:
    """msgspec counts the sign as a digit when it reads, and not when it writes. Samples find any such run."""
    step = MAX_DIGITS // 2
    return any(raw[at : at + 16].isdigit() and raw[at : at + step].isdigit() for at in range(0, len(raw), step))


def _make_structs(keys: tuple[str, ...], columns: Sequence[list[Any]], size: int) -> list[Any]:
    """Rows that encode as objects, and cost a quarter of what dicts do."""
    row = _struct_with(keys) if size >= _WORTH_A_STRUCT else None
    return make_dicts(keys, columns, size) if row is None else list(map(row, *columns))


@lru_cache(maxsize=1024)
def _struct_with(keys: tuple[str, ...]) -> Any:
    if not keys or not all(re.fullmatch(r"[\w$]+", key, re.ASCII) for key in keys):
        return None
    names = {f"f{index}": key for index, key in enumerate(keys)}
    return msgspec.defstruct("Row", list(names), rename=names, gc=False)
