"""What the migrations that are about to run say of the old classes, which are no longer there to be asked."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from longsave.data.plain import SCALARS, TYPE
from longsave.schema.migration import Step
from longsave.schema.paths import parse_path
from longsave.schema.running import Action, ReadyAction
from longsave.types.naming import loosely


class Changes:
    """Only the ready actions can be looked into."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.has_steps = bool(steps)
        self._actions = [each for step in steps for each in _ready(step.actions)]
        self.fields = {step for each in self._actions if each.verb != "each" for step in parse_path(each.path or "")}
        """The names in any path."""
        self.classes = {name for each in self._actions for name in each.names}
        """The names that an `each` looks for."""
        self._old_fields: dict[tuple[tuple[str, ...], int], dict[str, str]] = {}
        self._reached_twice = {name for step in steps for name in _reached_twice(step.actions)}
        tables = (each.argument for each in self._actions if each.verb == "remap")
        self._remapped = {loosely(old): old for table in tables for old in table if type(old) is str}
        self._remapped_exactly = {old for each in self._actions if each.verb == "remap" for old in each.argument}
        news = (new for each in self._actions if each.verb == "remap" for new in each.argument.values())
        self._passed_on = self._remapped_exactly.intersection(new for new in news if type(new) is str)

    def needs_tag(self, name: str) -> bool:
        """Whether a record should have its `$type` even where an ordinary save would leave that out."""
        return name in self.classes and name not in self._reached_twice

    def remaps(self, value: Any) -> bool:
        return type(value) in SCALARS and value in self._remapped_exactly

    def old_member(self, value: str) -> str:
        """The name that a `remap` expects for an enum's value that is gone, as `WIZARD` is for "wizard"."""
        return value if self.remaps(value) else self._remapped.get(loosely(value), value)

    def member_then(self, name: Any, value: Any) -> Any:
        """What the migrations are to see of the member that has this name and this value today.

        A name that a `remap` both takes and gives may have belonged to another member, so then only the value can tell.
        """
        if self._passed_on.isdisjoint(str(name).split(", ")):  # A flag may have several.
            return name
        if self.remaps(old := self.old_member(value) if type(value) is str else value):
            return old
        shown = repr(value) if type(value) in SCALARS else "an object"
        return f"a member whose value was {shown}"

    def class_today(self, name: str) -> str:
        """The name after each `each(name, set_value("$type", ...))`."""
        for outer in self._actions:
            for action in _ready(outer.inner) if name in outer.names else ():
                if action.path == TYPE and action.verb in ("set_value", "remap"):
                    new = action.apply({TYPE: name})[TYPE]
                    name = new if type(new) is str else name
        return name

    def old_fields(self, names: Sequence[str], count: int) -> dict[str, str]:
        """For `count` values that were pickled by position: the name that each had, and the one that it has today."""
        key = (tuple(names), count)
        if key not in self._old_fields:
            self._old_fields[key] = self._find_old_fields(names, count)
        return self._old_fields[key]

    def _find_old_fields(self, names: Sequence[str], count: int) -> dict[str, str]:
        old, added = {name: name for name in names}, []
        for action in reversed(self._actions):
            field = _field(action)
            if action.verb == "rename" and action.argument in old and field not in old:
                old = {field if name == action.argument else name: today for name, today in old.items()}
            elif action.verb in ("add_default", "set_value") and field in old:
                added.append(old[field])
        absent = list(dict.fromkeys(added))[: max(len(names) - count, 0)]
        return {name: today for name, today in old.items() if today not in absent}


def _ready(actions: Iterable[Action]) -> Iterator[ReadyAction]:
    for action in actions:
        if isinstance(action, ReadyAction):
            yield action
            yield from _ready(action.inner)


def _field(action: ReadyAction) -> str:
    steps = [] if action.verb == "each" else parse_path(action.path or "")
    return next((step for step in reversed(steps) if isinstance(step, str)), "")


def _reached_twice(actions: Sequence[Action]) -> Iterator[str]:
    """The classes of which one step changes a field by `each` where they are tagged, and by a path where not."""
    ready = [action for action in actions if isinstance(action, ReadyAction)]
    by_path = {_field(action) for action in ready if action.verb in ("convert", "remap")}
    for action in ready:
        if not by_path.isdisjoint(map(_field, _ready(action.inner))):
            yield from action.names
