"""The content of one file, in whichever form it is at hand."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from longsave.data.columns import Columnar, DraftColumn
from longsave.data.expand import expand
from longsave.data.plain import copy_plain


class Document(Struct, frozen=True, eq=False):
    """`plain()` always works, and gives exact data that the caller may edit.

    The other two are shortcuts. `draft` is a column of one row, parsed quickly, whose numbers may have lost
    digits. Any column in it may be a bare list of trees. Nobody may edit it, and a second reading may fail.
    """

    plain: Callable[[], Any]
    columns: Columnar | None = None
    draft: DraftColumn | None = None

    @classmethod
    def of_columns(cls, columns: Columnar) -> Document:
        return cls(lambda: expand(columns), columns)

    @classmethod
    def of_plain(cls, data: Any) -> Document:
        return cls(lambda: copy_plain(data))
