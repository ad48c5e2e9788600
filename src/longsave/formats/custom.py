"""A game's own serializer, held to the promises that the built-in ones keep."""

from __future__ import annotations

from dataclasses import replace
from decimal import Decimal
from typing import Any

from longsave.data.differences import differences
from longsave.data.document import Document
from longsave.data.flat import check_tree, flatten, is_utf8, link
from longsave.data.plain import Exact, copy_plain
from longsave.errors import CorruptData, InvalidRequest, ProviderFailed, SaveError, describe
from longsave.formats.binary import Binary, BinaryCodec
from longsave.formats.json import Json, JsonCodec
from longsave.formats.serializer import FileCodec, Serializer, SerializerContext
from longsave.limits import too_deep


def codec_of(serializer: Serializer) -> FileCodec:
    if type(serializer) is Json:
        return JsonCodec(serializer.indent)
    if type(serializer) is Binary:
        return BinaryCodec()
    if isinstance(serializer, type) or not all(hasattr(serializer, n) for n in ("extension", "dumps", "loads")):
        raise InvalidRequest(f"{serializer!r} is not a serializer. Pass Json(), Binary() or one of your own.")
    return CustomCodec(serializer)


class CustomCodec(FileCodec):
    def __init__(self, serializer: Serializer) -> None:
        self._serializer, self._name = serializer, type(serializer).__name__
        self.extension = serializer.extension

    def write(self, document: Document, context: SerializerContext) -> bytes:
        return self._write(flatten(document.plain(), shares_text=document.format > 1), context, for_provider=True)

    def write_tree(self, tree: Any, context: SerializerContext) -> bytes:
        return self._write(tree, context, for_provider=False)

    def _write(self, tree: Any, context: SerializerContext, for_provider: bool) -> bytes:
        check_tree(tree, context.limits)
        try:
            if for_provider and hasattr(self._serializer, "write_metadata"):
                self._serializer.write_metadata(context)
            raw = self._serializer.dumps(copy_plain(tree), context)
            if not isinstance(raw, bytes):
                raise TypeError(f"dumps returned a {type(raw).__name__}, not bytes")
            notes = [*context.metadata.items(), *context.global_metadata.items()]
            if not all(type(text) is str and is_utf8(text) for note in notes for text in note):
                raise TypeError("its metadata may hold only strings, with no lone surrogates")
            stored = context if for_provider else replace(context, metadata={}, global_metadata={})
            again = self._serializer.loads(raw, stored)
            # Comparing the text is several times quicker, and it differs only if a value, a type or an order does.
            changes = [] if repr(again) == repr(tree) else differences(tree, again)
            paths = [change.path for change in changes if not _is_same_number(change.old, change.new)]
            if not paths:
                check_tree(again, context.limits)
        except Exception as error:
            raise ProviderFailed(f"the serializer {self._name} failed on {context.key!r}: {describe(error)}") from error
        if paths:
            raise ProviderFailed(
                f"the serializer {self._name} does not read back what it wrote for {context.key!r}, at "
                f"{paths[0] or 'the root'}. It must keep every value, type and key order."
            )
        return raw

    def read(self, raw: bytes, context: SerializerContext) -> tuple[int, Document]:
        tree = self._read(raw, context, for_provider=True)
        return context.version, Document.of_plain(link(tree, context.limits))

    def read_tree(self, raw: bytes, context: SerializerContext) -> tuple[int, Any]:
        return context.version, self._read(raw, context, for_provider=False)

    def _read(self, raw: bytes, context: SerializerContext, for_provider: bool) -> Any:
        try:
            if for_provider and hasattr(self._serializer, "validate_metadata"):
                self._serializer.validate_metadata(context)
            tree = self._serializer.loads(raw, context)
        except SaveError:
            raise
        except RecursionError:
            raise too_deep(context.limits.max_depth) from None
        except Exception as error:
            raise CorruptData(f"the serializer {self._name} refused it ({describe(error)}).") from error
        return check_tree(tree, context.limits)


def _is_same_number(old: Any, new: Any) -> bool:
    """A serializer may drop the zeros at the end of a number that .NET wrote, but no other digit."""
    return type(old) is Exact and isinstance(new, float) and Decimal(repr(new)) == Decimal(old.text)
