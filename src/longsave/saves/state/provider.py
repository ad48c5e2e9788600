"""How a game hands over its state: a `Provider` of its own, or a `Cell`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from longsave.errors import RegistrationsInvalid, describe
from longsave.schema.schema import Schema, model_of

T = TypeVar("T")

UNMADE: Any = object()


class NoDefault(RegistrationsInvalid):
    """A cell was given no default, and its type cannot be called without arguments."""


class Provider(ABC, Generic[T]):
    """One part of the game's state, saved under `key` in its own file.

    `schema` is a `Schema` or a bare type. A lower `priority` is captured and restored first, and ties go by order of
    registration. The methods are called on the thread that called the manager, except `merge`, which runs where the
    sync does.

    If a `restore` or an `after_load` raises, every provider gets back what it held, and the `after_load` hooks that had
    run are run again.
    """

    __slots__ = ()

    key: str
    schema: Any
    priority: int = 0

    @abstractmethod
    def capture(self) -> T:
        """The state to save. It need not be a copy. Also called before a restore, to be able to undo that."""

    @abstractmethod
    def restore(self, state: T) -> None:
        """Take over the loaded state. It is called only after the whole save is decoded and checked."""

    def before_save(self) -> None:
        """Called just before this provider is captured for a save or a snapshot."""

    def after_load(self) -> None:
        """Called once every provider is restored, so link providers to each other here. It cannot start a save."""

    def default_state(self) -> T:
        """The state for a new game, and for a save from before this provider existed.

        Optional. Without it, the provider gets the state that it had when it was registered. If that state could not
        be saved, the new game or the load is refused.
        """
        raise NotImplementedError

    def revision(self) -> object:
        """A value that changes whenever the state does, such as a counter. Optional.

        While it equals that of the last save, the provider is not captured or encoded again. With None it always is,
        and so it is after a load, a restore or a reset.
        """
        return None

    def merge(self, ours: T, theirs: T) -> T:
        """Join two devices' states, so that sync need not ask. Optional.

        Both are copies, migrated to today's version. Return the result, and leave the live state alone.
        """
        raise NotImplementedError


class Cell(Provider[T]):
    """A provider that simply holds its state, in `value`. `SaveManager.track` makes one."""

    # So that `cell.gold = 5`, with `.value` forgotten, is an error.
    __slots__ = ("__weakref__", "_default", "_value", "key", "merger", "priority", "schema")

    schema: Schema[T]

    def __init__(
        self,
        key: str,
        schema: Schema[T],
        default: Callable[[], T] | None,
        priority: int,
        merge: Callable[[T, T], T] | None = None,
    ) -> None:
        if merge is not None and not callable(merge):
            raise RegistrationsInvalid(f"the merge of {key!r} must be a function of two states, not {merge!r}.")
        self.merger = merge
        if default is not None and not callable(default):
            raise RegistrationsInvalid(f"the default of {key!r} must be a function, such as lambda: {default!r}.")
        self.key, self.schema, self.priority, self._default = key, schema, priority, default
        self._value: T = UNMADE

    def __repr__(self) -> str:
        return f"Cell({self.key!r}, {self.schema!r})"

    if not TYPE_CHECKING:  # A type checker would take this to mean that a cell has every attribute.

        def __getattr__(self, name):
            if hasattr(type(self), name):  # The game's default raised an AttributeError, which Python has dropped.
                return object.__getattribute__(self, name)
            raise AttributeError(f"a cell has no {name!r}. The state is in its value, so write .value.{name}")

    @property
    def value(self) -> T:
        """The state. A load puts a new object here, so read it again afterwards."""
        if self._value is UNMADE:
            self._value = self.default_state()
        return self._value

    @value.setter
    def value(self, state: T) -> None:
        self._value = state

    def capture(self) -> T:
        """The value itself."""
        return self.value

    def restore(self, state: T) -> None:
        """Replace the value."""
        self._value = state

    def merge(self, ours: T, theirs: T) -> T:
        """What the `merge` that `track` was given makes of them."""
        return super().merge(ours, theirs) if self.merger is None else self.merger(ours, theirs)

    def default_state(self) -> T:
        """A new value, from the `default` that `track` was given, or else from calling the type."""
        if self._default is not None:
            return self._default()
        try:
            made: T = self.schema.type()
        except (TypeError, ValueError) as error:  # pydantic raises the second for a missing field.
            if not callable(self.schema.type):
                _ = model_of(self.schema).root  # It says so if a value was given in place of a type.
            raise NoDefault(
                f"{self.key!r} needs a value, and calling its type gave {describe(error)}. Set the cell's value "
                "first, or give track() a default=."
            ) from error
        return made


def held_by(cell: Cell[T]) -> T:
    """What `restore` would have to be given to leave the cell as it is, even if its value is not made yet."""
    return cell._value
