"""What the names in a pickle mean today. Modules that are imported already are looked into, and nothing is called."""

from __future__ import annotations

import copyreg
import sys
from collections.abc import Sequence
from contextlib import suppress
from types import ModuleType
from typing import Any

from msgspec import Struct

from longsave.importing.changes import Changes
from longsave.importing.pickles.graph import Global
from longsave.limits import Budget
from longsave.types.adapters import full_name
from longsave.types.base import Codec, Invalid
from longsave.types.compiler import Compiler
from longsave.types.listing.classes import listed_classes
from longsave.types.naming import save_name
from longsave.types.records.origin import is_standard, is_standard_module

_SEARCH_COST = 1 << 16  # Looking for a name takes far more time than it takes room in the file.


class Known(Struct, frozen=True):
    """A class that a schema allows. `tag` is the name that migrations know, and `codec` is None if it has none."""

    cls: type
    tag: str
    codec: Codec | None


def _defined(module: str, name: str) -> Any:
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = vars(found).get(part) if issubclass(type(found), ModuleType | type) else None
    return found


class Names:
    """`compilers` are those of the schemas, the value's own first, without their converters."""

    def __init__(self, compilers: Sequence[Compiler], listing: Sequence[Any], changes: Changes, budget: Budget) -> None:
        self._compilers, self._listing, self._changes, self._budget = compilers, listing, changes, budget
        self._classes: dict[str, Known | None] = {}
        self._makers: dict[str, Known | None] = {}

    def class_of(self, name: Global) -> Known | None:
        if name.path not in self._classes:
            self._budget.spend(_SEARCH_COST)
            self._classes[name.path] = self._find_class(name)
        return self._classes[name.path]

    def _find_class(self, name: Global) -> Known | None:
        there, short = _defined(name.module, name.name), name.name.rpartition(".")[2]
        if there is None:  # A part of the standard library that the game has not needed yet.
            there = self._compilers[0].built_ins.named(name.path)
        exact = self.allowed(there) if issubclass(type(there), type) else None
        if is_standard_module(name.module) or (exact is not None and exact.codec and exact.codec.built_in):
            return exact
        today = self._changes.class_today(short)
        by_name = self._named(today)
        is_namesake = by_name is not None and by_name.cls.__name__ == short and name.module != "__main__"
        if is_namesake and exact is None and issubclass(type(there), type):  # It has not moved, and is not listed.
            return Known(there, name.path, None)
        if by_name is not None and (exact is None or by_name.cls.__name__ != short):
            return Known(by_name.cls, short, by_name.codec)
        if exact is not None:
            return exact
        # It has moved, and has a `__save_name__` that is not its old name.
        moved = [cls for cls in listed_classes(self._listing) if cls.__name__ == short]
        return self.allowed(moved[0]) if len(moved) == 1 else None

    def allowed(self, cls: type) -> Known | None:
        for compiler in self._compilers:
            for tag in filter(None, (compiler.name_of_class(cls), full_name(cls))):
                with suppress(Invalid):
                    if compiler.class_named(tag, [object]) is cls:
                        return Known(cls, tag, compiler.anything(True).codec_of(cls))
        return None

    def _named(self, tag: str) -> Known | None:
        for compiler in self._compilers:
            with suppress(Invalid):
                if (cls := compiler.class_named(tag, [object])) is not None and not is_standard(cls):
                    return Known(cls, tag, compiler.anything(True).codec_of(cls))
        return None

    def owner_of(self, name: Global) -> Known | None:
        """The class that has it as a member or a method."""
        outer = name.name.rpartition(".")[0]
        return self.class_of(Global(name.module, outer)) if outer else None

    def function(self, module: str, name: str) -> str | None:
        """The name under which a listed function is stored."""
        for stored in (f"{module}:{name}", name):
            for compiler in self._compilers:
                with suppress(Invalid):
                    return compiler.functions.name_of(compiler.functions.named(stored))
        return self.stored_function(_defined(module, name))

    def stored_function(self, function: Any) -> str | None:
        allowing = (compiler.functions for compiler in self._compilers if compiler.functions.allows(function))
        return next((functions.name_of(getattr(function, "__func__", function)) for functions in allowing), None)

    def singleton(self, name: Global) -> Known | None:
        """The class of an object that pickles itself as its name."""
        listed = (module for compiler in self._compilers for module in compiler.packages.imported())
        for module in (name.module, *(each.__name__ for each in listed)):
            cls = type(_defined(module, name.name))
            if not is_standard(cls) and not issubclass(cls, type) and (known := self.allowed(cls)) is not None:
                return known
        return None

    def made_by(self, function: Global) -> Known | None:
        """The class whose `__reduce__` names this function. A pickle does not say what a call gives."""
        if function.path not in self._makers:
            beside = vars(sys.modules[function.module]).values() if function.module in sys.modules else ()
            classes = [*listed_classes(self._listing), *(each for each in beside if issubclass(type(each), type))]
            makers = (self.allowed(cls) for cls in classes if reduces_to(cls, function))
            found = sorted(filter(None, makers), key=lambda known: (len(known.cls.__mro__), save_name(known.cls)))
            self._makers[function.path] = next(iter(found), None)
        return self._makers[function.path]


def reduces_to(cls: type, function: Global) -> bool:
    """Whether the code of one of the class's reducers has the function's name in it."""
    reducers = [vars(base).get(name) for base in cls.__mro__ for name in ("__reduce__", "__reduce_ex__")]
    codes = (getattr(each, "__code__", None) for each in (vars(copyreg)["dispatch_table"].get(cls), *reducers))
    return any(function.name.rpartition(".")[2] in code.co_names for code in codes if code is not None)
