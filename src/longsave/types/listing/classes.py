"""The classes that a save may name."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from types import ModuleType
from typing import Any

from longsave.errors import Code, RegistrationsInvalid
from longsave.types.base import Invalid, brief
from longsave.types.listing.packages import Packages
from longsave.types.naming import save_name
from longsave.types.records.access import STAND_IN
from longsave.types.records.origin import is_standard


def check_listing(types: Sequence[Any]) -> None:
    for item in types:
        if not isinstance(item, type | ModuleType):
            raise RegistrationsInvalid(f"types lists classes, modules and packages, not {brief(item)}.")


def listed_classes(types: Sequence[Any]) -> list[type]:
    """Those that are imported by now."""
    modules = Packages(types).imported()
    names = {module.__name__ for module in modules}
    holders: list[Any] = list(modules)
    found = dict.fromkeys(item for item in types if isinstance(item, type))
    for holder in holders:
        for item in list(vars(holder).values()):
            if issubclass(type(item), type) and item.__module__ in names and item not in found:
                found[item] = None
                holders.append(item)
    return list(found)


class AnnotationNames(dict[str, Any]):
    """What a name in an annotation may mean, if it was imported only under TYPE_CHECKING."""

    def __init__(self, known: dict[str, Any], types: Sequence[Any], packages: Packages) -> None:
        super().__init__(known)
        self._types, self._packages = types, packages
        self._refresh()

    def search(self, name: str) -> bool:
        """Import the listed module that has this name or defines it. Says whether the name is known now."""
        self._packages.import_submodule(name)
        self._refresh()
        for _ in () if name in self else self._packages.import_for(name):
            self._refresh()
            if name in self:
                break
        return name in self

    def _refresh(self) -> None:
        modules = self._packages.imported()
        for module in modules:
            self.update((name, value) for name, value in vars(module).items() if not name.startswith("__"))
        self.update((module.__name__.rpartition(".")[2], module) for module in modules)
        self.update((cls.__name__, cls) for cls in listed_classes(self._types))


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


def two_named(name: str, classes: Sequence[type]) -> Invalid:
    both = " and ".join(f"{cls.__module__}.{cls.__qualname__}" for cls in classes)
    return Invalid(
        f"{both} are both stored as {name!r}.", "Give one of them another __save_name__.", Code.AMBIGUOUS, name=name
    )


def how_to_list(things: Iterable[Any]) -> str:
    """The text for inside `types=[...]`. A whole package also covers the classes that the game gains later."""

    def spelled(thing: Any) -> str:
        module = str(thing.__module__)
        if "<locals>" in thing.__qualname__:
            return str(thing.__name__)
        return "sys.modules[__name__]" if module == "__main__" else module.partition(".")[0]

    return ", ".join(dict.fromkeys(map(spelled, things)))
