"""Each file as a blob."""

from __future__ import annotations

from typing import Any

from longsave.data.document import Document
from longsave.formats.blob import read_blob, read_tree_blob, write_blob, write_tree_blob
from longsave.formats.serializer import FileCodec, SerializerContext


class Binary:
    """The smallest and fastest saves. Each file is a blob that `longsave.durable` reads."""

    extension = ".bin"

    def __repr__(self) -> str:
        return "Binary()"

    def dumps(self, data: Any, context: SerializerContext, /) -> bytes:
        """The bytes of one file."""
        return write_tree_blob(data, context.version)

    def loads(self, raw: bytes, context: SerializerContext, /) -> Any:
        """The data of one file."""
        return read_tree_blob(raw, context.limits)[1]


class BinaryCodec(FileCodec):
    extension = Binary.extension

    def write(self, document: Document, context: SerializerContext) -> bytes:
        return write_blob(document, context.version, context.limits)

    def read(self, raw: bytes, context: SerializerContext) -> tuple[int, Document]:
        unpacked = read_blob(raw, context.limits)
        return unpacked.version, unpacked.document

    def write_tree(self, tree: Any, context: SerializerContext) -> bytes:
        return write_tree_blob(tree, context.version)

    def read_tree(self, raw: bytes, context: SerializerContext) -> tuple[int, Any]:
        return read_tree_blob(raw, context.limits)
