"""More of the standard library than plain data needs. All of these are format 2."""

from __future__ import annotations

from types import SimpleNamespace

from longsave.types.adapters.catalog import Catalog, Known
from longsave.types.adapters.standard import aliases, buffers, exceptions, iterators, queues, values, weak
from longsave.types.records.access import Access
from longsave.types.records.native import NativeBase, standard_base

_RECORDS = (
    "types.SimpleNamespace",
    "argparse.Namespace",
    "string.Template",
    "collections.UserDict",
    "collections.UserList",
    "collections.UserString",
    "collections.ChainMap",
)
_ENUMS = (
    "calendar.Day",
    "calendar.Month",
    "http.HTTPMethod",
    "http.HTTPStatus",
    "re.RegexFlag",
    "signal.Signals",
    "socket.AddressFamily",
    "socket.SocketKind",
    "uuid.SafeUUID",
)

CATALOG = Catalog(
    {
        **dict.fromkeys(_RECORDS, Known()),
        **{
            name: known
            for each in (aliases, buffers, exceptions, iterators, queues, values, weak)
            for name, known in each.KNOWN.items()
        },
    }
)
ENUMS = Catalog(dict.fromkeys(_ENUMS, Known()))

# It has no state but its attributes. As a base, it keeps its `__reduce__` from calling a subclass's `__init__`.
_NAMESPACE = NativeBase(type(None), lambda value: None)


def access(cls: type) -> Access | None:
    return Access(cls) if CATALOG.name_of(cls) in _RECORDS else queues.access(cls) or exceptions.access(cls)


def native_base(base: type) -> NativeBase | None:
    if base is SimpleNamespace:
        return _NAMESPACE
    return standard_base(base) or buffers.native_base(base) or weak.BASES.get(base)
