"""Note which of the standard library's names are the game's own modules. In the finished build they look alike."""

import sys
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from PyInstaller.config import CONF  # type: ignore[import-not-found, import-untyped, unused-ignore]

from longsave.types.records.origin import SHADOWED_NAMES, is_games_file


def hook(api: Any) -> None:
    names = sorted(sys.stdlib_module_names - set(sys.builtin_module_names))
    specs = filter(None, (PathFinder.find_spec(name, api.module_graph.path) for name in names))
    file = Path(CONF["workpath"], SHADOWED_NAMES)
    file.write_text("\n".join(spec.name for spec in specs if is_games_file(spec.origin or "")), encoding="utf-8")
    api.add_datas([(str(file), ".")])
