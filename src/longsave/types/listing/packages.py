"""The modules of listed packages. One that is not imported yet is imported only for a name that its code defines."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from types import CodeType, ModuleType
from typing import Any

from longsave.errors import RegistrationsInvalid, describe

_IS_FUNCTION = 0x1  # CO_OPTIMIZED, which the code of a module or of a class body lacks.


class Packages:
    def __init__(self, listing: Sequence[Any]) -> None:
        self._given = [item for item in listing if isinstance(item, ModuleType)]
        self._prefixes = tuple(module.__name__ + "." for module in self._given if hasattr(module, "__path__"))

    def imported(self) -> list[ModuleType]:
        """Looked up afresh each time, as the game may have imported more since."""
        loaded = sys.modules.copy().items() if self._prefixes else ()
        return self._given + [module for name, module in loaded if name.startswith(self._prefixes) and module]

    def defining(self, name: str) -> list[str]:
        """The modules that are not imported yet, and whose code defines `name`."""
        return [each.name for each in self._not_imported() if each.defines(name)]

    def import_for(self, name: str) -> Iterator[None]:
        """Import what may define `name`, pausing after each step so that the caller can look for it."""
        for module in self.defining(name):
            _import(module, name)
        yield
        for each in self._not_imported():
            if each.code is None:  # Compiled to machine code, so only importing it can tell.
                _import(each.name, name)
                yield

    def import_submodule(self, name: str) -> None:
        """`name` is the last part of its name, as an annotation such as `items.Weapon` gives it."""
        for each in self._not_imported():
            if each.name.rpartition(".")[2] == name:
                _import(each.name, name)

    def import_all(self) -> None:
        """Only the game's own modules. An installed library also has tests, examples and optional parts."""
        for each in self._not_imported():
            if {"site-packages", "dist-packages"}.isdisjoint((each.spec.origin or "").split(os.sep)):
                _import(each.name, each.name)

    def _not_imported(self) -> list[_Module]:
        main = getattr(sys.modules.get("__main__"), "__file__", None)
        running = main and os.path.abspath(main)
        return [each for each in self._modules if each.name not in sys.modules and each.spec.origin != running]

    @cached_property
    def _modules(self) -> list[_Module]:
        packages = [module for module in self._given if hasattr(module, "__path__")]
        return [each for package in packages for each in _modules_in(package.__name__, package.__path__)]


class _Module:
    def __init__(self, name: str, spec: Any) -> None:
        self.name, self.spec = name, spec

    @cached_property
    def code(self) -> list[CodeType] | None:
        """That of the module and of its class bodies. Nothing is run."""
        try:
            top = getattr(self.spec.loader, "get_code", lambda _: None)(self.name)
        except (SyntaxError, ImportError, OSError, ValueError):  # It could not be imported either.
            return []
        bodies: list[CodeType] = [] if top is None else [top]
        for body in bodies:
            bodies += [c for c in body.co_consts if isinstance(c, CodeType) and not c.co_flags & _IS_FUNCTION]
        return bodies or None

    def defines(self, name: str) -> bool:
        return any((name in body.co_names or name in body.co_consts) and _binds(body, name) for body in self.code or ())


def _binds(body: CodeType, name: str) -> bool:
    """Whether the code makes something of that name, as opposed to importing or merely using it."""
    import dis

    before, text = "", None
    for step in dis.get_instructions(body):
        if step.opname == "EXTENDED_ARG":
            continue
        if step.opname in ("STORE_NAME", "STORE_ATTR") and step.argval == "__save_name__" and text == name:
            return True
        if step.opname == "STORE_NAME" and step.argval == name and not before.startswith("IMPORT_"):
            if body.co_name == "<module>" or before != "LOAD_CONST":
                return True
        before, text = step.opname, step.argval if step.opname == "LOAD_CONST" else text
    return False


def _modules_in(package: str, path: Iterable[str]) -> Iterator[_Module]:
    import pkgutil

    for folder in path:
        finder: Any = pkgutil.get_importer(folder)
        names = {info.name for info in pkgutil.iter_modules([folder])}
        if os.path.isdir(folder):  # A folder with no __init__.py is a package too.
            names.update(each.name for each in os.scandir(folder) if each.is_dir() and each.name.isidentifier())
        for name in sorted(names - {"__main__", "__pycache__"}):
            if (spec := finder.find_spec(f"{package}.{name}")) is not None:
                if spec.loader is not None:
                    yield _Module(spec.name, spec)
                if (inner := spec.submodule_search_locations) is not None:  # Nuitka leaves the list empty.
                    yield from _modules_in(spec.name, inner or [os.path.join(folder, name)])


def _import(module: str, name: str) -> None:
    try:
        importlib.import_module(module)
    except Exception as error:
        raise RegistrationsInvalid(
            f"the listed module {module} is needed for {name!r}, and importing it raised {describe(error)}"
        ) from error
