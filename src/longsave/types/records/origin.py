"""Telling the standard library's classes and modules from a game's."""

from __future__ import annotations

import sys
from functools import cache
from pathlib import Path

HEAP_TYPE = 1 << 9

SHADOWED_NAMES = "longsave-shadowed-modules.txt"
"""The file in which our PyInstaller hook lists the game's modules that have standard names."""


def is_standard(cls: type) -> bool:
    name = str(cls.__module__)
    if name == "builtins":  # Where `function` and the like claim to be. A class made by exec claims it too.
        return not cls.__flags__ & HEAP_TYPE or getattr(sys.modules[name], cls.__name__, None) is cls
    return is_standard_module(name) and getattr(sys.modules.get(name), cls.__name__, None) is cls


def is_standard_module(name: str) -> bool:
    """A game's own wave.py or chunk.py has a standard name too."""
    top = name.partition(".")[0]
    if top not in sys.stdlib_module_names:
        return False
    if hasattr(sys, "_MEIPASS"):
        return top not in _shadowed_in_bundle()
    module = sys.modules.get(name)
    if getattr(getattr(module, "__spec__", None), "origin", None) == "frozen":
        return True
    # Nuitka compiles the game's modules, and leaves the standard library's as bytecode.
    return not hasattr(module, "__compiled__") and not is_games_file(getattr(module, "__file__", None) or "")


def is_games_file(file: str) -> bool:
    return file.endswith((".py", ".pyc")) and not Path(file).is_relative_to(_standard_folder())


@cache
def _standard_folder() -> Path:
    import copy

    return Path(getattr(copy, "__file__", "")).parent


@cache
def _shadowed_in_bundle() -> list[str]:
    file = Path(vars(sys)["_MEIPASS"], SHADOWED_NAMES)
    return file.read_text(encoding="utf-8").split() if file.exists() else []
