"""Parts of values that format 1 stored by value, and that must be one object where two values have the same."""

from __future__ import annotations

from typing import Any

from longsave.types.context import Restart, current


class _Owners:
    def __init__(self) -> None:
        self.by_part: dict[int, tuple[Any, dict[int, Any]]] = {}
        self.shared: set[int] = set()
        current().review_after_gathering(self._review)

    def _review(self) -> None:
        shared = {key for key, (_, owners) in self.by_part.items() if len(owners) > 1}
        if shared != self.shared:
            self.shared = shared
            raise Restart


def is_shared(part: Any, owner: Any) -> bool:
    """Whether another `owner` in the save has the part too. A part that is saved for its own sake is its own owner."""
    context = current()
    if context.for_digest:
        return False
    owners = context.once(_Owners, _Owners)
    owners.by_part.setdefault(id(part), (part, {}))[1][id(owner)] = owner
    context.behind[id(part)] = part
    if id(part) not in owners.shared:
        return False
    context.stop_counting_references()
    return True
