"""Values that are saved by name or by id: classes, functions, bound methods and content."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from longsave.errors import Code
from longsave.types.base import Invalid, Leaf, brief
from longsave.types.context import current
from longsave.types.kinds.converters import BuiltInConverter
from longsave.types.listing.content import ContentTable
from longsave.types.listing.functions import Functions
from longsave.types.listing.packages import Packages

if TYPE_CHECKING:
    from longsave.types.declared import DeclaredType
from longsave.types.records.access import class_attribute


class _ByName(Leaf):
    """Always tagged, so that `each` reaches every one in a migration."""

    stores: type = str
    writes: frozenset[type] = frozenset({str})
    always_tagged = True
    format = 2

    def _each(self, function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
        done = {item: function(item) for item in dict.fromkeys(items)}
        return list(map(done.__getitem__, items))


class ClassCodec(_ByName):
    """`instances` is the `T` of `type[T]`."""

    name, cls = "type", type

    def __init__(self, instances: DeclaredType) -> None:
        self._instances = instances

    @property
    def held_types(self) -> Sequence[DeclaredType]:
        return (self._instances,)

    def dump(self, values: list[Any]) -> list[Any]:
        return self._each(lambda cls: self._instances.name_of_class(self._checked(cls)), values)

    def load(self, data: list[Any]) -> list[Any]:
        return self._each(lambda name: self._checked(self._instances.class_named(name)), data)

    def accepts(self, value: Any) -> bool:
        return self._instances.admits(value)

    def _checked(self, cls: type) -> type:
        if not self.accepts(cls):
            raise Invalid(f"expected type[{self._instances}], got the class {cls.__name__}.", code=Code.WRONG_TYPE)
        return cls


class FunctionCodec(_ByName):
    name, cls = "function", FunctionType

    def __init__(self, functions: Functions) -> None:
        self._functions = functions

    def dump(self, values: list[Any]) -> list[Any]:
        return self._each(self._functions.name_of, values)

    def load(self, data: list[Any]) -> list[Any]:
        return self._each(self._functions.named, data)


class ContentCodec(_ByName):
    cls = stores = object
    writes = frozenset({str, int})

    def __init__(self, table: ContentTable, declared: DeclaredType) -> None:
        self.name, self.table, self._declared = table.tag, table, declared

    def dump(self, values: list[Any]) -> list[Any]:
        return list(map(self.table.ids().__getitem__, map(id, values)))

    def load(self, data: list[Any]) -> list[Any]:
        return self._each(lambda key: self.checked(self.table.find(key)), data)

    def checked(self, value: Any) -> Any:
        if not self._declared.admits(type(value)):
            raise self._declared.wrong_type(type(value))
        return value


class StoredMethod(NamedTuple):
    """`exact` is for one that was reached past an override, as through `super()`. Any other follows a new override."""

    self: Any
    function: FunctionType
    exact: bool = False


def _method_for(owner: Any, function: Any) -> Any:
    found = class_attribute(owner if isinstance(owner, type) else type(owner), function.__name__)
    return found.__func__ if isinstance(found, classmethod) else None if isinstance(owner, type) else found


def _stored_method(bound: MethodType) -> StoredMethod:
    owner, function = bound.__self__, cast(FunctionType, bound.__func__)
    return StoredMethod(owner, function, _method_for(owner, function) is not function)


def _method_from(stored: StoredMethod) -> MethodType:
    owner, function, is_exact = stored
    classes = [*type(owner).__mro__, *(owner.__mro__ if isinstance(owner, type) else ())]
    held = (getattr(item, "__func__", item) for cls in classes for item in vars(cls).values())
    is_method = "." in function.__qualname__.rpartition("<locals>.")[2]
    if is_method and not any(item is function for item in held):
        raise Invalid(f"{function.__qualname__} is not a method of {brief(owner)}.")
    override = _method_for(owner, function) if is_method and not is_exact else None
    return MethodType(override if type(override) is type(function) else function, owner)


METHOD = BuiltInConverter[Any](MethodType, StoredMethod, _stored_method, _method_from, is_shallow=True)


def sentinel_converter(packages: Packages) -> BuiltInConverter[Any]:
    """For a bare `object()`. One that a listed module holds comes back as that very one, and any other as a new one."""

    def held() -> dict[str, Any]:
        modules = packages.imported()
        return {f"{m.__name__}:{name}": v for m in modules for name, v in list(vars(m).items()) if type(v) is object}

    def to_data(value: Any) -> str | None:
        return current().once(held, lambda: {id(each): name for name, each in held().items()}).get(id(value))

    def from_data(stored: str | None) -> Any:
        if stored is None:
            return object()
        name = stored.rpartition(":")[2]
        for _ in chain([None], packages.import_for(name)):
            known = held()
            alike = {id(each): each for key, each in known.items() if key.rpartition(":")[2] == name}
            if stored in known or len(alike) == 1:
                return known[stored] if stored in known else alike.popitem()[1]
        hint = 'If it was renamed, add a Migration with each("object", remap("$value", ...)).'
        raise Invalid(f"no listed module has the sentinel {brief(stored)}.", hint, Code.UNKNOWN_MEMBER, name=stored)

    return BuiltInConverter(object, str | None, to_data, from_data, size=16)
