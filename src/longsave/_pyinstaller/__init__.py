"""PyInstaller finds the hook in this folder by itself, through an entry point. A running game never imports it."""

from pathlib import Path


def hook_folders() -> list[str]:
    return [str(Path(__file__).parent)]
