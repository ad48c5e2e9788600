"""Where slots are kept. A store holds files; it never looks inside them."""

from typing import TYPE_CHECKING

from longsave.stores.local.folder import FolderStore
from longsave.stores.local.zip import ZipStore
from longsave.stores.location import user_dir
from longsave.stores.memory import MemoryStore
from longsave.stores.protocol import Commit, Copy, Leftover, Store, Stored

if TYPE_CHECKING:
    from longsave.stores.sqlite import SqliteStore

__all__ = [
    "Commit",
    "Copy",
    "FolderStore",
    "Leftover",
    "MemoryStore",
    "SqliteStore",
    "Store",
    "Stored",
    "ZipStore",
    "user_dir",
]

if not TYPE_CHECKING:

    def __getattr__(name):
        if name != "SqliteStore":
            raise AttributeError(f"module 'longsave.stores' has no attribute {name!r}")
        # Most games never need sqlite3, and some builds of Python leave it out.
        from longsave.stores.sqlite import SqliteStore

        return SqliteStore
