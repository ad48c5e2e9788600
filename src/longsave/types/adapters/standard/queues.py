"""The queues of `queue` and `asyncio`, as records. Their locks and waiters are made anew."""

from __future__ import annotations

from typing import Any

from longsave.types.adapters.catalog import Known
from longsave.types.context import current
from longsave.types.records.access import Access
from longsave.types.records.origin import is_standard

KNOWN: dict[str, Known] = {
    f"{module}.{kind}Queue": Known() for module in ("queue", "asyncio") for kind in ("", "Lifo", "Priority")
}

_STATE = {"maxsize", "queue", "unfinished_tasks", "is_shutdown"}


def access(cls: type) -> Access | None:
    for base in cls.__mro__:
        if base.__name__ == "Queue" and base.__module__ in ("queue", "asyncio.queues") and is_standard(base):
            return _QueueAccess(cls, base)
    return None


class _QueueAccess(Access):
    def __init__(self, cls: type, base: type) -> None:
        super().__init__(cls)
        self._base = base
        self.ignored = self.ignored | {"_loop"} | {name for name in vars(base()) if name.lstrip("_") not in _STATE}

    def allocate(self, count: int) -> list[Any]:
        return list(map(self.prepared, super().allocate(count)))

    def prepared(self, instance: Any) -> Any:
        made = vars(self._base()).items()
        fresh = {name: held for name, held in made if name in self.ignored or name.lstrip("_") == "is_shutdown"}
        vars(instance).update(fresh | vars(instance))
        return instance

    def with_own_fields(self, value: Any, attributes: dict[str, Any]) -> dict[str, Any]:
        current().require_format_2()
        # Only Python 3.13 and later have this, so a queue that is still open is stored alike by all.
        return {name: held for name, held in attributes.items() if name.lstrip("_") != "is_shutdown" or held}

    def link(self, value: Any) -> None:
        if self._base.__module__ != "queue" and vars(value).get("_unfinished_tasks"):
            value._finished.clear()  # Or `join` would not wait.
