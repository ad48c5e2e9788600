"""What `HttpStore` and the service say to each other. docs/service.md specifies it.

Each request is a MessagePack map, sent by POST to its `path`. The answer is a map with a `result` or an `error`.
"""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, Generic, TypeVar

from msgspec import Meta, Struct

from longsave.errors import Code, Conflict, CorruptData, InvalidRequest, SaveError, StoreFailed, TooLarge
from longsave.stores.chunks.protocol import Blob
from longsave.stores.names import MAX_BACKUPS

T = TypeVar("T")

MEDIA_TYPE = "application/vnd.longsave+msgpack"
TOKEN = r"[!-~]{1,8000}"
MAX_ADDRESSES = 1024
MAX_BLOBS = 4096  # One transaction must not keep other players waiting.

Id = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
Name = Annotated[str, Meta(max_length=1000)]
Size = Annotated[int, Meta(ge=0)]
World = Annotated[str, Meta(pattern=r"\A[!-9;-~]{1,200}\Z")]
Hash = Annotated[bytes, Meta(min_length=32, max_length=32)]
Addresses = Annotated[list[tuple[Annotated[bytes, Meta(max_length=100)], Hash]], Meta(max_length=MAX_ADDRESSES)]


class Save(Struct, frozen=True):
    """A save's files as `packing` has them, and the trees that they need. The service never looks inside."""

    id: Id
    metadata: bytes
    payload: bytes
    longest_metadata: Size
    longest: Size
    roots: Annotated[list[tuple[World, Hash]], Meta(max_length=256)] = []


class Change(Struct, frozen=True):
    slot: Name
    save: Save
    expected: Name | None
    backups: Annotated[int, Meta(ge=0, le=MAX_BACKUPS)]
    keep_as: Name | None = None


class Found(Struct, frozen=True):
    id: str
    metadata: bytes = b""
    payload: bytes = b""
    problem: str | None = None


class Rejected(Struct, frozen=True):
    """The slot that stopped a commit, and each slot's recent commits, which show whether it is a repeat."""

    slot: str
    recent: dict[str, list[str]]


class Answer(Struct, Generic[T], frozen=True):
    """`chunks` says whether the service's store can hold them."""

    result: T
    chunks: bool


class Refusal(Struct, frozen=True):
    error: str
    message: str
    code: str = Code.OTHER.value


ERRORS: dict[type[SaveError], int] = {InvalidRequest: 400, Conflict: 409, TooLarge: 413, CorruptData: 422}
"""The errors that the service passes on, with their HTTP statuses."""


class Request(Struct, frozen=True):
    path: ClassVar[str]
    result: ClassVar[Any] = None
    writes: ClassVar[bool] = False


class UploadLimit(Request, frozen=True):
    path, result = "limit", int


class Slots(Request, frozen=True):
    path, result = "slots", list[str]
    prefix: str = ""


class Vacated(Request, frozen=True):
    path, result = "vacated", dict[str, list[int | str]]
    prefix: str = ""


class History(Request, frozen=True):
    path, result = "history", list[int | str]
    slot: Name


class Ids(Request, frozen=True):
    path, result = "ids", list[tuple[int | str | None, str]]
    slot: Name


class Read(Request, frozen=True):
    path, result = "read", Found | None
    slot: Name
    copy: int | Name | None = None
    max_bytes: int | None = None
    metadata_only: bool = False


class CommitAll(Request, frozen=True):
    path, result, writes = "commit", Rejected | None, True
    changes: Annotated[list[Change], Meta(min_length=1, max_length=100)]


class Keep(Request, frozen=True):
    path, result, writes = "keep", str | None, True
    slot: Name
    label: Name
    save: Save


class Remove(Request, frozen=True):
    path, result, writes = "remove", bool, True
    slot: Name
    copy: int | Name | None
    id: Name


class Order(Request, frozen=True):
    path, result, writes = "order", int, True
    at_least: Annotated[int, Meta(lt=1 << 62)]


class ReadChunks(Request, frozen=True):
    path, result = "chunks/read", list[Blob | None]
    world: World
    addresses: Addresses


class MissingChunks(Request, frozen=True):
    path, result = "chunks/missing", list[tuple[bytes, bytes]]
    world: World
    addresses: Addresses


class AddChunks(Request, frozen=True):
    path, writes = "chunks/add", True
    world: World
    blobs: Annotated[list[Blob], Meta(max_length=MAX_BLOBS)]


class PinChunks(Request, frozen=True):
    path, result, writes = "chunks/pin", bool, True
    name: Name
    world: World
    id: Hash
    instead_of: list[Name] = []


class UnpinChunks(Request, frozen=True):
    path, writes = "chunks/unpin", True
    names: list[Name]


def upload_too_large(limit: int) -> TooLarge:
    return TooLarge(
        f"the service takes at most {limit:,} bytes at once, so nothing was written.",
        hint="Compress the save, or raise the service's PlayerLimits(upload_bytes=...).",
    )


def bad_token() -> StoreFailed:
    return StoreFailed(
        "the service does not accept the token.", hint="Sign in again, or ask for a new one.", code=Code.BAD_TOKEN
    )
