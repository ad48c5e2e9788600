"""A table of one library's classes, which names them without importing them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any

from msgspec import Struct

from longsave.types.kinds.converters import BuiltInConverter
from longsave.types.records.origin import is_standard_module


class Known(Struct, frozen=True):
    """`convert(cls)` says how a class is saved. One without it is a record.

    The stored name is the class's `module.Name`, unless `module` and `find(module)` say where it is. An entry that
    `takes_subclasses` also stands for the library's classes that derive from it.
    """

    convert: Callable[[Any], BuiltInConverter[Any]] | None = None
    module: str = ""
    find: Callable[[Any], Any] | None = None
    takes_subclasses: bool = False


def converted(stored_as: Any, to_data: Callable[[Any], Any], from_data: Callable[..., Any], **options: Any) -> Known:
    """An entry whose `from_data` takes the class and the stored value. `options` are for `Known` or the converter."""
    place = {name: options.pop(name) for name in Known.__struct_fields__ if name in options}
    return Known(
        lambda cls: BuiltInConverter(cls, stored_as, to_data, lambda stored: from_data(cls, stored), **options), **place
    )


class Catalog:
    """A load may import a module that is in the table: any of the standard library, or else of a `library` in use."""

    def __init__(self, entries: Mapping[str, Known], library: str | None = None) -> None:
        self._entries, self._library = entries, library

    def named(self, name: str) -> type | None:
        if name not in self._entries or not self._is_in_use():
            return None
        if (module := self._module(name)) not in sys.modules:
            with suppress(ImportError):
                import_module(module)
        return self._imported(name) if self._is_genuine(name) else None

    def name_of(self, cls: type) -> str | None:
        package = str(cls.__module__).partition(".")[0]
        may_be_here = package in ((self._library, "longsave") if self._library else sys.stdlib_module_names)
        for name, entry in self._entries.items() if may_be_here and self._is_in_use() else ():
            known = self._imported(name)
            if (known is cls or (entry.takes_subclasses and known in cls.__mro__)) and self._is_genuine(name):
                return name
        return None

    def converter(self, name: str) -> BuiltInConverter[Any] | None:
        convert = self._entries[name].convert if name in self._entries else None
        return convert(self.named(name)) if convert else None

    def _is_in_use(self) -> bool:
        return self._library is None or sys.modules.get(self._library) is not None

    def _is_genuine(self, name: str) -> bool:
        """A game may have a queue.py of its own."""
        return self._library is not None or is_standard_module(self._module(name))

    def _module(self, name: str) -> str:
        return self._entries[name].module or name.rpartition(".")[0] or "builtins"

    def _imported(self, name: str) -> type | None:
        """None if its module is not imported, or if this release lacks the class."""
        module, find = sys.modules.get(self._module(name)), self._entries[name].find
        if module is None:
            return None
        try:
            cls = find(module) if find else vars(module).get(name.rpartition(".")[2])
        except AttributeError:
            return None
        return cls if isinstance(cls, type) else None
