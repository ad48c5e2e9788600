"""Where each operating system wants a game's saves."""

from __future__ import annotations

import sys
from pathlib import Path

from longsave.stores.names import check_name


def user_dir(game: str, studio: str | None = None) -> Path:
    """The current user's data folder for `game`. It is not created until something is saved.

    `%LOCALAPPDATA%\\[studio\\]game` on Windows, `~/Library/Application Support/game` on macOS and
    `~/.local/share/game` on Linux. On macOS, longsave 1 could save under `$XDG_DATA_HOME`, and that folder is still
    used if the game has files there.
    """
    import platformdirs

    check_name(game, "game name")
    if studio is not None:
        check_name(studio, "studio name")
    folder = platformdirs.user_data_path(game, studio or False)
    # Newer releases of platformdirs follow XDG_DATA_HOME on macOS, where only a start from a terminal has it.
    # A player who has saves there already keeps them.
    if sys.platform == "darwin" and not (folder.is_dir() and any(folder.iterdir())):
        return Path.home() / "Library" / "Application Support" / game
    return folder
