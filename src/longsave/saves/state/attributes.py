"""A provider for attributes that live on something else: a module's globals, or a class's id counter."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any, NotRequired, TypedDict

from longsave.codec.writing.together import write
from longsave.errors import RegistrationsInvalid, SaveError
from longsave.saves.state.provider import Provider
from longsave.schema.schema import Schema, model_of, rebuild


class Attributes(Provider[dict[str, Any]]):
    def __init__(self, key: str, owner: Any, names: tuple[str, ...], schema: Schema[Any] | None) -> None:
        if not names or not all(isinstance(name, str) for name in names):
            raise RegistrationsInvalid(
                f'track_attributes takes names, as in track_attributes({key!r}, Unit, "next_id").'
            )
        for name in names:
            if not hasattr(owner, name):
                raise RegistrationsInvalid(
                    f"{owner!r} has no attribute {name!r}. Give it its first value before this call."
                )
        self.key, self.schema = key, schema or _schema_for(owner, names)
        self._owner, self._names = owner, names
        try:
            self._first = write(model_of(self.schema), self.capture(), lenient=True).document
        except SaveError as error:
            raise error.within(f"provider {key!r}") from error.__cause__

    def capture(self) -> dict[str, Any]:
        return {name: getattr(self._owner, name) for name in self._names}

    def restore(self, state: dict[str, Any]) -> None:
        """An attribute that the save lacks gets what it held when it was first tracked."""
        first = {} if all(name in state for name in self._names) else self.default_state()
        for name in self._names:
            setattr(self._owner, name, state[name] if name in state else first[name])

    def default_state(self) -> dict[str, Any]:
        state: dict[str, Any] = rebuild(self.schema, self._first)
        return state


def _schema_for(owner: Any, names: tuple[str, ...]) -> Schema[Any]:
    """The values may be of any class in the owner's own package. A stored name that is no longer tracked is refused."""
    module = owner.__name__ if isinstance(owner, ModuleType) else getattr(owner, "__module__", "")
    package = sys.modules.get(module.partition(".")[0], owner if isinstance(owner, ModuleType) else None)
    declare: Any = TypedDict
    return Schema(declare("Attributes", dict.fromkeys(names, NotRequired[Any])), types=[package] if package else [])
