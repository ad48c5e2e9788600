"""The store that a plain path stands for."""

from __future__ import annotations

import os

from longsave.stores.browser.mounts import is_lost_at_exit
from longsave.stores.local.folder import FolderStore
from longsave.stores.protocol import Store


def store_at(path: str | os.PathLike[str]) -> Store:
    """A folder, or the browser's storage where the folder would exist only in Pyodide's memory."""
    if is_lost_at_exit(path):
        from longsave.stores.browser.store import BrowserStore

        return BrowserStore(path)
    return FolderStore(path)
