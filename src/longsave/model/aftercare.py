"""What is left to do once a loaded graph has all its fields."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from longsave.errors import SaveError
from longsave.model.contracts import enforce
from longsave.model.hashing import rehash
from longsave.model.kinds import Composite, Misfit
from longsave.model.place import Contracts, Place
from longsave.model.records import Record
from longsave.model.walker import check, hook_failed, trail_to


class Aftercare:
    def __init__(self) -> None:
        self.contracts: list[tuple[Contracts, list[Any]]] = []
        self.needs_full_check = False
        """Set when some value was not built for the place that holds it."""
        self.ready: list[tuple[Place, Any]] = []
        """The game's own objects that stood in the data."""
        self.filled_late: list[Any] = []
        """Sets and dicts that had to wait for the rest of their cycle."""
        self._records: list[tuple[Record, list[Any]]] = []

    def note(self, kind: Composite, values: list[Any]) -> None:
        if isinstance(kind, Record) and (kind.after_load or kind.check or kind.access.link):
            self._records.append((kind, values))

    def run(self, root: Place, value: Any, *, hooks: bool) -> None:
        rehash(self.filled_late)
        self._call("linking", lambda kind: kind.access.link, root, value)
        if self.needs_full_check or self.ready:
            check(root, value, hooks=False)
        for contracts, values in self.contracts:
            try:
                enforce(contracts, values)
            except Misfit:
                check(root, value, hooks=False)  # It raises the same, with the path.
                raise
        if hooks:
            self._call("__after_load__", lambda kind: kind.after_load, root, value)
            self._call("__check__", lambda kind: kind.check, root, value)
            for place, held in self.ready:
                try:
                    check(place, held)
                except SaveError:
                    check(root, value)  # It raises the same, with the whole path.
                    raise

    def _call(self, name: str, hook_of: Callable[[Record], Any], root: Place, value: Any) -> None:
        for kind, records in self._records:
            if (hook := hook_of(kind)) is not None:
                for record in records:
                    try:
                        hook(record)
                    except Exception as error:
                        raise hook_failed(kind, name, error, trail_to(root, value, record), record) from error
