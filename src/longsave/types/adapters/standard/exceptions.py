"""The built-in exceptions. A few have fields in C that their arguments do not give."""

from __future__ import annotations

import builtins
from typing import Any

from longsave.types.adapters.catalog import Known
from longsave.types.records.access import Access

KNOWN: dict[str, Known] = {
    f"builtins.{each.__name__}": Known()
    for each in vars(builtins).values()
    if isinstance(each, type) and issubclass(each, BaseException)
}

_FIELDS: dict[type, tuple[str, ...]] = {ImportError: ("name", "path"), AttributeError: ("name",), NameError: ("name",)}


def access(cls: type) -> Access | None:
    return _WithFields(cls) if issubclass(cls, tuple(_FIELDS)) else None


class _WithFields(Access):
    def __init__(self, cls: type) -> None:
        super().__init__(cls)
        self._in_c = {name: vars(base)[name] for base in cls.__mro__ for name in _FIELDS.get(base, ())}
        self._slots |= self._in_c

    def with_own_fields(self, value: Any, attributes: dict[str, Any]) -> dict[str, Any]:
        return {name: held for name, held in attributes.items() if held is not None or name not in self._in_c}
