"""Telling the folders that Pyodide holds in memory from those that last."""

from __future__ import annotations

import importlib
import os
import sys

from longsave.errors import InvalidRequest


def is_lost_at_exit(folder: str | os.PathLike[str]) -> bool:
    """Whether the folder would look like a place for saves, and vanish with the page.

    A folder that the game has mounted has storage behind it. Nobody expects one from `tempfile` to last.
    """
    if sys.platform != "emscripten":
        return False
    import tempfile

    path = os.path.realpath(folder)
    if path.startswith(os.path.join(tempfile.gettempdir(), tempfile.gettempprefix())):
        return False
    while not os.path.exists(path):
        path = os.path.dirname(path)
    try:
        files = importlib.import_module("pyodide_js").FS
    except (ImportError, AttributeError):
        raise InvalidRequest(
            f"saves in {os.fspath(folder)!r} could vanish with the page: longsave can reach the browser's storage "
            "only under Pyodide, which this Python is not. Run the game on Pyodide, or pass a Store of your own."
        ) from None
    return bool(files.lookupPath(path).node.mount.type == files.filesystems.MEMFS)


def check_lasts(folder: str | os.PathLike[str]) -> None:
    if is_lost_at_exit(folder):
        path = os.fspath(folder)
        raise InvalidRequest(
            f"a store in {path!r} would lose its saves: under Pyodide that folder exists only in memory. In a "
            f"browser, pass the path itself, as in SaveManager({path!r}), to use the browser's storage. "
            "Elsewhere, mount a real folder there first."
        )
