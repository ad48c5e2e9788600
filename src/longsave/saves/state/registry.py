"""The providers of one manager: their keys, their files' names and their order."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from longsave.archive.format import METADATA
from longsave.codec.writing.together import write
from longsave.data.document import Document
from longsave.errors import InvalidRequest, ProviderFailed, RegistrationsInvalid, SaveError, Warn, describe
from longsave.saves.state.provider import UNMADE, Cell, NoDefault, Provider, held_by
from longsave.schema.schema import Schema, as_schema, model_of, rebuild
from longsave.stores.names import check_name, fold, is_metadata

MENU_KEY = "__workes_application_metadata"


class Registration(Struct, frozen=True, eq=False):
    """`name` is that of the provider's file, without its extension.

    `first` is what a provider with no default state held when it was registered, if that could be captured.
    """

    key: str
    schema: Schema[Any]
    provider: Any
    name: str
    persist: bool
    first: Document | None = None

    @property
    def label(self) -> str:
        return "the menu data" if self.key == MENU_KEY else f"provider {self.key!r}"

    def call(self, method: str, *arguments: Any) -> Any:
        """A provider need not inherit from `Provider`, so the optional methods may be absent."""
        try:
            return getattr(self.provider, method)(*arguments) if hasattr(self.provider, method) else None
        except Exception as error:
            if isinstance(error, NoDefault):
                raise
            raise ProviderFailed(f"{self.label}: {method}() raised {describe(error)}") from error

    @property
    def priority(self) -> int:
        return getattr(self.provider, "priority", 0)

    @property
    def _has_default(self) -> bool:
        method = getattr(self.provider, "default_state", None)
        return method is not None and getattr(method, "__func__", None) is not Provider.default_state

    @property
    def has_merge(self) -> bool:
        method = self.provider.merger if isinstance(self.provider, Cell) else getattr(self.provider, "merge", None)
        return callable(method) and getattr(method, "__func__", None) is not Provider.merge

    def default(self) -> list[Any]:
        """A new default state, or nothing if the provider has none."""
        try:
            return [self.call("default_state")] if self._has_default else []
        except NoDefault:
            return []

    def starting_state(self, warn: Warn | None) -> Any:
        """For a new game, or for a save that lacks this provider."""
        if default := self.default():
            return default[0]
        state = self.first_state()
        if warn is not None:
            warn(f"{self.label} is not in the save and has no default state, so its first state is used.")
        return state

    def with_first_state(self) -> Registration:
        if self._has_default:
            return self
        try:
            return replace(self, first=write(model_of(self.schema), self.call("capture"), lenient=True).document)
        except SaveError:  # It may have no state until the game starts. `first_state` says so, if it is ever needed.
            return self

    def first_state(self) -> Any:
        """What it held when it was registered. Leaving it as it is would take one playthrough's state into another."""
        if isinstance(self.provider, Cell):
            return UNMADE
        if self.first is None:
            raise RegistrationsInvalid(
                f"{self.label} needs a state to start from, and had none that could be saved when it was registered. "
                "Give it a default_state() method."
            )
        with self.named_in_errors():
            return rebuild(self.schema, self.first)

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except SaveError as error:
            raise error.within(self.label) from error.__cause__


class _MenuProvider(Struct):
    capture: Callable[[], Any]
    restore: Callable[[Any], object] | None


class Registry:
    def __init__(self, file_name: Callable[[str], str] | None) -> None:
        self._file_name = file_name
        self.entries: dict[str, Registration] = {}
        self.menu: Registration | None = None

    def add(self, provider: Any, persist: bool) -> Registration:
        key = getattr(provider, "key", None)
        has_methods = all(callable(getattr(provider, name, None)) for name in ("capture", "restore"))
        if isinstance(provider, type) or not (isinstance(key, str) and hasattr(provider, "schema") and has_methods):
            raise RegistrationsInvalid(
                f"{provider!r} is not a provider: that is an object with a key, a schema, capture() and restore()."
            )
        if key in self.entries:
            raise RegistrationsInvalid(f"the key {key!r} is registered already. Unregister it, or choose another.")
        if not key.strip() or key == MENU_KEY:
            raise InvalidRequest(f"the key {key!r} is blank or reserved. Choose another.")
        if not isinstance(getattr(provider, "priority", 0), int):
            raise RegistrationsInvalid(f"the priority of {key!r} must be a whole number.")
        name = self._name_for(key) if persist else ""
        self.entries[key] = Registration(key, as_schema(provider.schema), provider, name, persist).with_first_state()
        return self.entries[key]

    def set_menu(self, schema: Any, capture: Callable[[], Any], restore: Callable[[Any], object] | None) -> None:
        if self.menu is not None or not callable(capture) or not (restore is None or callable(restore)):
            raise RegistrationsInvalid("register_menu is called once, with a schema and a function that captures.")
        menu = Registration(MENU_KEY, as_schema(schema), _MenuProvider(capture, restore), "", True)
        self.menu = menu if restore is None else menu.with_first_state()

    def remove(self, provider_or_key: Any) -> Registration | None:
        by_key = isinstance(provider_or_key, str)
        for key, entry in self.entries.items():
            if key == provider_or_key if by_key else entry.provider is provider_or_key:
                return self.entries.pop(key)
        return None

    def _name_for(self, key: str) -> str:
        try:
            name = key if self._file_name is None else self._file_name(key)
        except Exception as error:
            raise InvalidRequest(f"file_name({key!r}) raised {describe(error)}") from error
        if not isinstance(name, str):
            raise InvalidRequest(f"file_name({key!r}) must return text, not {name!r}.")
        check_name(name, "provider key" if self._file_name is None else f"file name for {key!r},")
        if fold(name) == METADATA or is_metadata(fold(name)):
            raise InvalidRequest(f"the name {name!r} is reserved for the save's own metadata. Choose another key.")
        for other in self.entries.values():
            if fold(other.name) == fold(name):
                raise InvalidRequest(f"the keys {key!r} and {other.key!r} would share one file on some systems.")
        return name

    def keys_by_name(self) -> dict[str, str]:
        return {entry.name: key for key, entry in self.entries.items() if entry.persist}

    def saved(self, key: str) -> Registration | None:
        entry = self.entries.get(key)
        return entry if entry is not None and entry.persist else None

    def in_order(self, *, memory_too: bool = False) -> list[Registration]:
        chosen = [entry for entry in self.entries.values() if entry.persist or memory_too]
        return sorted(chosen, key=lambda entry: entry.priority)

    def make_cells(self) -> None:
        """Before anything is captured, as a default may take ids from a counter that another provider holds."""
        for entry in self.in_order(memory_too=True):
            if type(entry.provider) is Cell and held_by(entry.provider) is UNMADE:
                for state in entry.default():
                    entry.call("restore", state)

    def check(self) -> None:
        """The checks that need no capture."""
        for entry in self.entries.values():
            provider = entry.provider
            version = provider.schema.version if isinstance(provider.schema, Schema) else 1
            if (provider.key, version) != (entry.key, entry.schema.version):
                raise RegistrationsInvalid(
                    f"{entry.label} changed its key or its schema's version after it was registered. "
                    "Unregister it, and register it again."
                )
        for entry in [*self.entries.values(), *filter(None, [self.menu])]:
            try:
                _ = model_of(entry.schema).root
            except SaveError as error:
                raise error.within(entry.label) from error.__cause__
