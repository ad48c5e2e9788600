"""What is left to do once a loaded graph has all its fields."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from longsave.errors import SaveError
from longsave.types.base import Composite, Invalid
from longsave.types.contracts import enforce
from longsave.types.declared import Contracts, DeclaredType
from longsave.types.kinds.hashing import rehash
from longsave.types.records.record import Record
from longsave.types.walker import check, hook_failed, steps_to


class PostLoad:
    def __init__(self) -> None:
        self.contracts: list[tuple[Contracts, list[Any]]] = []
        self.needs_full_check = False
        """Set when some value was not built for the place that holds it."""
        self.ready: list[tuple[DeclaredType, Any]] = []
        """The game's own objects that stood in the data."""
        self.filled_late: list[Any] = []
        """Sets and dicts that had to wait for the rest of their cycle."""
        self._records: list[tuple[Record, list[Any]]] = []

    def note(self, codec: Composite, values: list[Any]) -> None:
        if isinstance(codec, Record) and (codec.after_load or codec.check or codec.access.link):
            self._records.append((codec, values))

    def run(self, root: DeclaredType, value: Any, *, hooks: bool) -> None:
        rehash(self.filled_late)
        self._call("linking", lambda codec: codec.access.link, root, value)
        if self.needs_full_check or self.ready:
            check(root, value, hooks=False)
        for contracts, values in self.contracts:
            try:
                enforce(contracts, values)
            except Invalid:
                check(root, value, hooks=False)  # It raises the same, with the path.
                raise
        if hooks:
            self._call("__after_load__", lambda codec: codec.after_load, root, value)
            self._call("__check__", lambda codec: codec.check, root, value)
            for declared, held in self.ready:
                try:
                    check(declared, held)
                except SaveError:
                    check(root, value)  # It raises the same, with the whole path.
                    raise

    def _call(self, name: str, hook_of: Callable[[Record], Any], root: DeclaredType, value: Any) -> None:
        for codec, records in self._records:
            if (hook := hook_of(codec)) is not None:
                for record in records:
                    try:
                        hook(record)
                    except Exception as error:
                        raise hook_failed(codec, name, error, steps_to(root, value, record), record) from error
