"""The content of one file, in whichever form it is at hand."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from longsave.data.columns import Columnar, DraftColumn
from longsave.data.expand import expand
from longsave.data.plain import copy_plain


class Traits(Struct, frozen=True):
    """What the manifest says of one provider's data.

    `format` is the lowest that can hold it. `has_links` says that it shares objects with another provider's data.
    `is_carried` says that its provider was absent when the save was made, so its copies of those may be out of date.
    `for_dotnet` says that the file is as .NET reads it, and `in_dotnet` that a .NET game has written this provider.
    `chunks` is the root of the world that it describes. `types` is the note of the classes that it does not name.
    """

    format: int = 1
    has_mismatches: bool = False
    has_links: bool = False
    is_carried: bool = False
    for_dotnet: bool = False
    in_dotnet: bool = False
    chunks: str | None = None
    types: str | None = None


class Document(Struct, frozen=True, eq=False):
    """`plain()` always works, and gives exact data that the caller may edit.

    `columns` and `draft` are shortcuts. A draft is a column of one row, parsed quickly, whose numbers may have lost
    digits. Any column in it may be a bare list of trees, in which a `$ref` stands for an item of `shared`. Nobody may
    edit it. `size` estimates the memory that parsing took. `traits` is None for data that a tool has put together.
    """

    plain: Callable[[], Any]
    columns: Columnar | None = None
    draft: DraftColumn | None = None
    shared: list[Any] | None = None
    size: int = 0
    traits: Traits | None = None

    @classmethod
    def of_columns(cls, columns: Columnar, traits: Traits | None = None) -> Document:
        return cls(lambda: expand(columns), columns, traits=traits)

    @classmethod
    def of_plain(cls, data: Any, traits: Traits | None = None) -> Document:
        return cls(lambda: copy_plain(data), traits=traits)

    @property
    def format(self) -> int:
        return 1 if self.traits is None else self.traits.format
