"""What a serializer is, and what the built-in ones can do beyond that."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from longsave.data.document import Document
from longsave.data.outline import Outline
from longsave.errors import CorruptData
from longsave.limits import Limits


@dataclass(frozen=True)
class SerializerContext:
    """What a serializer is told about one file. For the metadata file itself, `key` is "metadata".

    `schema` is the provider's `Schema`, or None if it is not registered. `version` is that of the data,
    which on a load may be older than the schema's. What `dumps` or `write_metadata` puts into `metadata`
    (this provider's) and `global_metadata` (the whole save's) is stored, and is there again for `loads`.
    Both hold strings only, and both are always empty for the metadata file.
    """

    key: str
    version: int
    schema: Any = None
    metadata: dict[str, str] = field(default_factory=dict)
    global_metadata: dict[str, str] = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)


class Serializer(Protocol):
    """Turns plain data into a file's bytes and back. The data is always a tree of modest depth.

    It may also have `write_metadata(context)`, called before each `dumps` of a provider, and
    `validate_metadata(context)`, called before each `loads`, which raises to refuse the save.
    """

    @property
    def extension(self) -> str:
        """The end of the file names, such as ".json"."""

    def dumps(self, data: Any, context: SerializerContext, /) -> bytes:
        """The bytes of one file."""

    def loads(self, raw: bytes, context: SerializerContext, /) -> Any:
        """The data that `dumps` was given."""


class NoData(CorruptData):
    """A file that has its version, and no data."""

    version: int


class FileCodec(ABC):
    """A serializer as the archive uses it. "Canonical" bytes are those that the checksum is taken of."""

    extension: str

    @abstractmethod
    def write(self, document: Document, context: SerializerContext) -> bytes:
        """Canonical bytes."""

    @abstractmethod
    def read(self, raw: bytes, context: SerializerContext) -> tuple[int, Document]:
        """The version that the file claims, and its content."""

    def read_expecting(
        self, raw: bytes, context: SerializerContext, outline: Callable[[], Outline]
    ) -> tuple[int, Document]:
        """`read`, for a codec that is quicker with a guess at the content."""
        return self.read(raw, context)

    @abstractmethod
    def write_tree(self, tree: Any, context: SerializerContext) -> bytes:
        """Canonical bytes for data that is flat already."""

    @abstractmethod
    def read_tree(self, raw: bytes, context: SerializerContext) -> tuple[int, Any]: ...

    def laid_out(self, canonical: bytes) -> bytes:
        """The bytes as they go into the file."""
        return canonical

    def may_be_canonical(self, raw: bytes) -> bool:
        return True

    def canonical(self, raw: bytes, limits: Limits) -> bytes:
        return raw
