"""Telling the standard library's classes and modules from a game's."""

from __future__ import annotations

import sys
from functools import cache
from pathlib import PurePath


def is_standard(cls: type) -> bool:
    name = str(cls.__module__)
    if name == "builtins":  # Where `function` and the like claim to be. A class made by exec claims it too.
        return not cls.__flags__ & HEAP_TYPE or getattr(sys.modules[name], cls.__name__, None) is cls
    return is_standard_module(name) and getattr(sys.modules.get(name), cls.__name__, None) is cls


HEAP_TYPE = 1 << 9


def is_standard_module(name: str) -> bool:
    """A game's own wave.py or chunk.py has a standard name too."""
    top = name.partition(".")[0]
    if top not in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    return not file.endswith(".py") or PurePath(file).is_relative_to(_standard_folder())


@cache
def _standard_folder() -> PurePath:
    import copy

    return PurePath(getattr(copy, "__file__", "")).parent
