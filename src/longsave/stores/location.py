"""Where each operating system wants a game's saves."""

from __future__ import annotations

from pathlib import Path

from longsave.stores.names import check_name


def user_dir(game: str, studio: str | None = None) -> Path:
    """The current user's data folder for `game`. It is not created until something is saved.

    `%LOCALAPPDATA%\\[studio\\]game` on Windows, `~/Library/Application Support/game` on macOS and
    `~/.local/share/game` on Linux.
    """
    import platformdirs

    check_name(game, "game name")
    if studio is not None:
        check_name(studio, "studio name")
    return platformdirs.user_data_path(game, studio or False)
