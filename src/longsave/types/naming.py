"""The names under which classes, fields and enum members are stored."""

from __future__ import annotations

from longsave.errors import RegistrationsInvalid


def save_name(cls: type) -> str:
    """Never the module's name, so that moving code is free. A subclass does not inherit a pinned name."""
    name = vars(cls).get("__save_name__", cls.__name__)
    if not isinstance(name, str) or not name:
        raise RegistrationsInvalid(f"{cls.__name__}.__save_name__ must be a string that is not empty.")
    return name


def pascal(name: str) -> str:
    words = name.lstrip("_")
    return name[: len(name) - len(words)] + "".join(word[:1].upper() + word[1:] for word in words.split("_"))


def loosely(name: str) -> str:
    """The form in which `xp`, `Xp` and `XP` are one name, as they are to .NET's reader."""
    return name.replace("_", "").lower()
