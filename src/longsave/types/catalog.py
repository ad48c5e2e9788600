"""The classes that a save may name. Nothing here imports anything that a save says."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from types import ModuleType
from typing import Any

from longsave.errors import RegistrationsInvalid
from longsave.types.base import brief
from longsave.types.declared import two_named
from longsave.types.naming import save_name
from longsave.types.records.access import STAND_IN
from longsave.types.records.fields import is_standard


def check_listing(types: Sequence[Any]) -> None:
    for item in types:
        if not isinstance(item, type | ModuleType):
            raise RegistrationsInvalid(f"types lists classes, modules and packages, not {brief(item)}.")


def _modules_in(types: Sequence[type | ModuleType]) -> list[ModuleType]:
    given = [item for item in types if isinstance(item, ModuleType)]
    packages = tuple(module.__name__ + "." for module in given if hasattr(module, "__path__"))
    inner = [module for name, module in sys.modules.copy().items() if name.startswith(packages) and module]
    return given + inner


def listed_classes(types: Sequence[type | ModuleType]) -> list[type]:
    """Looked up afresh each time, as the game may have imported more of a package since."""
    modules = _modules_in(types)
    names = {module.__name__ for module in modules}
    holders: list[Any] = list(modules)
    found = dict.fromkeys(item for item in types if isinstance(item, type))
    for holder in holders:
        for item in list(vars(holder).values()):
            if isinstance(item, type) and item.__module__ in names and item not in found:
                found[item] = None
                holders.append(item)
    return list(found)


def listed_names(types: Sequence[type | ModuleType]) -> dict[str, Any]:
    """What an annotation that was imported under TYPE_CHECKING may mean."""
    modules = _modules_in(types)
    names: dict[str, Any] = {}
    for module in modules:
        names.update((name, value) for name, value in vars(module).items() if not name.startswith("__"))
    names.update((module.__name__.rpartition(".")[2], module) for module in modules)
    names.update((cls.__name__, cls) for cls in listed_classes(types))
    return names


def descendants(bases: Iterable[type]) -> Iterator[type]:
    """The subclasses of the game's own classes: those of `object` or `Enum` would be the whole process."""
    waiting = [base for base in bases if not is_standard(base)]
    seen = set(waiting)
    for base in waiting:
        children: list[type] = type.__subclasses__(base)
        for cls in children:
            if cls not in seen and STAND_IN not in vars(cls):
                seen.add(cls)
                waiting.append(cls)
                yield cls


def first_named(name: str, *choices: Iterable[type]) -> type | None:
    """The class with that stored name, from the first of `choices` that has one."""
    for classes in choices:
        # A later definition replaces an earlier one, as a reload or dataclass(slots=True) leaves behind.
        found = list({(cls.__module__, cls.__qualname__): cls for cls in classes if save_name(cls) == name}.values())
        if len(found) > 1:
            raise two_named(name, found)
        if found:
            return found[0]
    return None
