"""The functions that a save may name."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from longsave.errors import Code, RegistrationsInvalid
from longsave.types.base import Invalid, brief
from longsave.types.listing.classes import how_to_list, listed_classes
from longsave.types.listing.packages import Packages
from longsave.types.records.access import class_attribute
from longsave.types.records.origin import is_standard, is_standard_module

# What Nuitka, Cython and functools.cache make of a function.
_OTHER_FUNCTION_CLASSES = ("compiled_function", "cython_function_or_method", "_lru_cache_wrapper")


def is_function_class(cls: type) -> bool:
    return cls in (FunctionType, BuiltinFunctionType) or cls.__name__ in _OTHER_FUNCTION_CLASSES


def is_method_class(cls: type) -> bool:
    return cls is MethodType or cls.__name__ == "compiled_method"


def check_functions(listing: Sequence[Any]) -> None:
    for item in listing:
        if not isinstance(item, ModuleType | type) and not is_function_class(type(item)):
            raise RegistrationsInvalid(f"functions lists functions, classes, modules and packages, not {brief(item)}.")
        if _is_standard(item):
            raise RegistrationsInvalid(
                f"functions cannot list {item.__name__}, as a save could then call the standard library.",
                hint="Wrap what you need in a function of your own.",
            )
        if not isinstance(item, ModuleType | type) and not _has_usable_name(item):
            raise RegistrationsInvalid(f"functions cannot list {item.__name__}. Use def, and an ordinary name.")


def _is_standard(item: Any) -> bool:
    if isinstance(item, type):
        return is_standard(item)
    module = item.__name__ if isinstance(item, ModuleType) else item.__module__
    return module is None or is_standard_module(module)


def _has_usable_name(function: Any) -> bool:
    name = function.__name__
    return bool(name.isidentifier()) and not (name.startswith("__") and name.endswith("__"))


def _short_name(function: Any) -> str:
    """Without the module, so that the function can move."""
    name: str = getattr(function, "__save_name__", None) or function.__qualname__.rpartition("<locals>.")[2]
    return name


class Functions:
    """A function is stored under its qualified name, with `module:` in front if another listed one has that too."""

    def __init__(self, listing: Sequence[Any]) -> None:
        self._listing, self._packages = listing, Packages(listing)
        self._by_name: dict[str, dict[str, Any]] = {}
        self._names: dict[Any, str] = {}
        self._modules = 0

    def all(self) -> dict[str, Any]:
        """Every listed function by its stored name, whatever was imported before."""
        self._packages.import_all()
        self._refresh()
        return {self._stored_name(each): each for alike in self._by_name.values() for each in alike.values()}

    def allows(self, function: Any) -> bool:
        function = function.__func__ if is_method_class(type(function)) else function
        if not is_function_class(type(function)):
            return False
        if not self._has(function):
            self._refresh()
        return self._has(function)

    def name_of(self, function: Any) -> str:
        if function not in self._names:
            if not self.allows(function):
                raise _refusal(function)
            if self._modules != len(sys.modules):  # One that was imported since may have the same name.
                self._refresh()
            self._names[function] = self._stored_name(function)
        return self._names[function]

    def _stored_name(self, function: Any) -> str:
        name = _short_name(function)
        is_alone = len(self._by_name[name]) == 1 and not self._packages.defining(name.partition(".")[0])
        return name if is_alone else f"{function.__module__}:{name}"

    def named(self, stored: str) -> Any:
        module, _, name = stored.rpartition(":")
        if (found := self._find(module, name)) is None:
            self._refresh()
            found = self._find(module, name)
        for _ in () if found is not None else self._packages.import_for(name.partition(".")[0]):
            self._refresh()
            if (found := self._find(module, name)) is not None:
                break
        if found is None:
            raise Invalid(
                f"the save names the function {brief(stored)}, which the schema does not have.",
                "If it exists, list it in Schema(functions=[...]). If it was renamed, add a Migration with "
                f'each("function", remap("$value", {{{brief(stored)}: ...}})).',
                Code.UNKNOWN_FUNCTION,
                name=stored,
            )
        return found

    def _has(self, function: Any) -> bool:
        return self._by_name.get(_short_name(function), {}).get(function.__module__) is function

    def _find(self, module: str, name: str) -> Any:
        alike = self._by_name.get(name, {})
        if module:
            return alike.get(module)
        if len(alike) > 1:
            choices = " or ".join(repr(f"{each}:{name}") for each in alike)
            raise Invalid(
                f"the save names the function {name!r}, and several listed modules have one now.",
                f'Add a Migration with each("function", remap("$value", {{{name!r}: ...}})), giving {choices}.',
                Code.AMBIGUOUS,
                name=name,
            )
        return next(iter(alike.values()), None)

    def _refresh(self) -> None:
        by_name: dict[str, dict[str, Any]] = {}
        for function in self._listed():
            by_name.setdefault(_short_name(function), {})[function.__module__] = function
        for cls in listed_classes(self._listing):  # A method that has moved to a base class keeps its old name too.
            for name, function in _methods(cls):
                by_name.setdefault(f"{cls.__name__}.{name}", {function.__module__: function})
        self._by_name, self._modules = by_name, len(sys.modules)

    def _listed(self) -> Iterator[Any]:
        yield from (item for item in self._listing if is_function_class(type(item)))
        for module in self._packages.imported():
            for item in list(vars(module).values()):
                if is_function_class(type(item)) and item.__module__ == module.__name__ and _has_usable_name(item):
                    if "<locals>" not in item.__qualname__:  # Closures from one factory would share a name.
                        yield item
        for cls in listed_classes(self._listing):
            for base in cls.__mro__:
                yield from (function for _, function in _methods(base))


def _methods(cls: type) -> Iterator[tuple[str, Any]]:
    """Those that the class or a base class of the game's defines, and not what was merely assigned in its body."""
    bases = [base for base in cls.__mro__ if not is_standard(base)]
    for name in dict.fromkeys(name for base in bases for name in vars(base)):
        item = class_attribute(cls, name)
        function = item.__func__ if isinstance(item, staticmethod | classmethod) else item
        if is_function_class(type(function)) and _has_usable_name(function) and not _is_standard(function):
            if function.__qualname__.rpartition(".")[0] in [base.__qualname__ for base in bases]:
                yield name, function


def _refusal(function: Any) -> Invalid:
    name, code = function.__qualname__, getattr(function, "__code__", None)
    where = f" at {code.co_filename}, line {code.co_firstlineno}," if code is not None else ""
    if _is_standard(function):
        hint = "Wrap it in a function of your own, and list that in Schema(functions=[...])."
        return Invalid(f"{name} belongs to the standard library, which a save may not name.", hint, Code.UNSAVABLE)
    if function.__name__ == "<lambda>" or (function.__closure__ if hasattr(function, "__closure__") else None):
        if "<" in name:
            what = "lambda" if function.__name__ == "<lambda>" else f"closure {function.__name__}"
            hint = "Use a function that is defined at the top of a module, with functools.partial for its arguments."
            return Invalid(f"the {what}{where} has no name to be saved under.", hint, Code.UNSAVABLE)
    if not _has_usable_name(function):
        return Invalid(f"a save may not name {name}.", "Call it from a method with an ordinary name.", Code.UNSAVABLE)
    listing = function.__name__ if function.__module__ not in sys.modules else how_to_list([function])
    return Invalid(
        f"the schema does not list the function {name}.",
        f"List it, or all of its package: Schema(..., functions=[{listing}]).",
        Code.UNLISTED,
        name=name,
    )
