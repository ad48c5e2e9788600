"""Where slots are kept. A store holds files; it never looks inside them."""

from longsave.stores.local.folder import FolderStore
from longsave.stores.local.zip import ZipStore
from longsave.stores.location import user_dir
from longsave.stores.memory import MemoryStore
from longsave.stores.protocol import Copy, Leftover, Store, Stored

__all__ = ["Copy", "FolderStore", "Leftover", "MemoryStore", "Store", "Stored", "ZipStore", "user_dir"]
