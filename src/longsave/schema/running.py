"""What an action is, and running some in turn."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from longsave.errors import MigrationFailed, RegistrationsInvalid, describe

Action: TypeAlias = Callable[[Any], Any]
"""A function of plain data that edits it in place and returns None, or returns the new root."""


class ReadyAction:
    """An action that can say what it is, and, unlike a function, can make None the new root.

    `path` is what it aims at, as it was given; for `each` that is the first of its class `names`, and
    `inner` its actions. `argument` is the new name of a `rename`, the value of an `add_default`, and the
    table of a `remap`.
    """

    def __init__(
        self,
        text: str,
        apply: Callable[[Any], Any],
        path: str | None = None,
        inner: tuple[Action, ...] = (),
        names: tuple[str, ...] = (),
        argument: Any = None,
    ) -> None:
        self.argument = argument
        self._text, self.apply, self.path, self.inner, self.names = text, apply, path, inner, names
        self.verb = text.partition("(")[0]

    def __repr__(self) -> str:
        return self._text

    def __call__(self, data: Any) -> Any:
        new = self.apply(data)
        return None if new is data else new


def check_actions(actions: tuple[Action, ...], owner: str) -> None:
    for action in actions:
        if not callable(action):
            raise RegistrationsInvalid(f"{owner} takes functions of the data, such as rename(...), not {action!r}.")


def _call(action: Action, data: Any) -> Any:
    """`lambda data: data.pop("old")` is meant as an edit, and would make the popped value the new root."""
    before = dict(data) if type(data) is dict and getattr(action, "__name__", "") == "<lambda>" else None
    new = action(data)
    if before is not None and new is not None and new is not data and (others := before.keys() & data.keys()):
        if any((before | data)[key] is new for key in (before | data).keys() - others):
            raise MigrationFailed(
                "it returns a value that it took out of the data or put in, which would replace all the rest.",
                hint="Use remove(...) or add_default(...), or a def that returns nothing.",
            )
    return new


def run_actions(actions: Iterable[Action], data: Any) -> Any:
    for action in actions:
        try:
            if isinstance(action, ReadyAction):
                data = action.apply(data)
            elif (new := _call(action, data)) is not None:
                data = new
        except Exception as error:
            name = getattr(action, "__qualname__", None) or repr(action)
            if isinstance(error, MigrationFailed):
                raise error.within(name) from error.__cause__
            raise MigrationFailed(f"{name} raised {describe(error)}") from error
    return data
