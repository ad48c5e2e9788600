"""What the importer needs of each kind of old file."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from msgspec import Struct

from longsave.codec.reading.post_load import Options
from longsave.importing.changes import Changes
from longsave.schema.schema import Schema


class Target(Struct, frozen=True):
    """Where a value is going. `schema` is None under a key that only a migration of the whole save knows."""

    schema: Schema[Any] | None
    others: Sequence[Schema[Any]]
    changes: Changes


class OldFile(Protocol):
    """Links are names for lists and dicts. They last when a migration of the whole save copies the data."""

    root: Any

    def entries(self) -> dict[str, Any] | None:
        """None unless the root is a dict with text keys."""

    def plain(self, value: Any, target: Target) -> tuple[Any, dict[str, Any]]:
        """The root or one entry, as migrations should see it, and its links."""

    def load(self, schema: Schema[Any], data: Any, links: dict[str, Any], options: Options, is_migrated: bool) -> Any:
        """Today's objects, from data that is at today's version."""
