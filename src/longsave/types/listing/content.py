"""The game's fixed objects, which are saved by their ids."""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import ModuleType, NoneType
from typing import Any

from longsave.errors import Code, ProviderFailed, RegistrationsInvalid, describe
from longsave.types.base import Invalid, brief
from longsave.types.context import current
from longsave.types.listing.functions import is_function_class

PREFIX = "content:"

# Equal values of these are often one object by chance, so identity cannot say that one came from a table.
_VALUES = (NoneType, bool, int, float, complex, str, bytes, tuple, frozenset)


@dataclass(frozen=True)
class Content:
    """A table for `Schema(content=...)`, where `missing(id)` gives the object for an id that the table has lost."""

    table: Any
    missing: Callable[[Any], Any] | None = None


class ContentTable:
    def __init__(self, name: object, given: Any) -> None:
        content = given if isinstance(given, Content) else Content(given)
        if not isinstance(name, str) or not name:
            raise RegistrationsInvalid(f"content is a dict such as {{'items': ITEMS}}, and {name!r} is not a name.")
        if not isinstance(content.table, Mapping | ModuleType) and not callable(content.table):
            raise RegistrationsInvalid(
                f"the content table {name!r} is a {type(content.table).__name__}.",
                hint="Give a mapping from ids to objects, a function that returns one, a module or a class.",
            )
        if content.missing is not None and not callable(content.missing):
            raise RegistrationsInvalid(f"`missing` of the content table {name!r} must be a function of the id.")
        self.name, self.tag, self._content = name, PREFIX + name, content

    @property
    def has_fallback(self) -> bool:
        return self._content.missing is not None

    def entries(self) -> dict[str | int, Any]:
        """By stored id, as they are at the start of this save or load."""
        return current().once(self, self._read)

    def ids(self) -> dict[int, str | int]:
        """The stored id for each object's `id`."""

        def index() -> dict[int, str | int]:
            entries = reversed(self.entries().items())
            return {id(v): key for key, v in entries if type(v) not in _VALUES and not isinstance(v, enum.Enum)}

        return current().once((self, "ids"), index)

    def find(self, key: str | int) -> Any:
        entries = self.entries()
        if key not in entries:
            raise Invalid(
                f"the content table {self.name!r} has no {brief(key)}.",
                f'Put it back, or add a Migration with each({self.tag!r}, remap("$value", {{{brief(key)}: ...}})), '
                "or give the table as Content(table, missing=...).",
                Code.UNKNOWN_CONTENT,
                name=key,
            )
        return entries[key]

    def fallback(self, key: str | int) -> Any:
        return current().once((self, "missing", key), lambda: self._call(self._content.missing, key))

    def _read(self) -> dict[str | int, Any]:
        table = self._content.table
        if isinstance(table, ModuleType | type):
            holders = reversed(table.__mro__) if isinstance(table, type) else [table]
            found = {name: value for holder in holders for name, value in vars(holder).items()}
            return {name: value for name, value in found.items() if not name.startswith("_") and _is_object(value)}
        if not isinstance(table, Mapping):
            table = self._call(table)
            if not isinstance(table, Mapping):
                raise RegistrationsInvalid(f"the function for the content table {self.name!r} must return a mapping.")
        return {self._stored(key): value for key, value in table.items()}

    def _stored(self, key: Any) -> str | int:
        if isinstance(key, enum.Enum):
            return key.name
        if type(key) not in (str, int):
            raise RegistrationsInvalid(
                f"the content table {self.name!r} has the id {brief(key)}. An id is text, an int or an enum member."
            )
        return key  # type: ignore[no-any-return]

    def _call(self, function: Any, *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception as error:
            raise ProviderFailed(f"the content table {self.name!r} raised {describe(error)}") from error


def _is_object(value: Any) -> bool:
    """As opposed to the code and the imports that a module or a class has beside its objects."""
    cls = type(value)
    is_code = issubclass(cls, ModuleType | type) or is_function_class(cls) or hasattr(cls, "__get__")
    return not is_code and cls.__module__ not in ("typing", "__future__", "logging")


def tables_of(content: object) -> dict[str, ContentTable]:
    """By the name that `$type` gives them."""
    if not isinstance(content, Mapping):
        raise RegistrationsInvalid(f"content is a dict such as {{'items': ITEMS}}, not {brief(content)}.")
    tables = [ContentTable(name, given) for name, given in content.items()]
    return {table.tag: table for table in tables}
