"""The stores that can share a root. The first release runs other helpers, and has no SqliteStore."""

from longsave import FolderStore, SqliteStore, ZipStore

LOCAL_STORES = {"folder": FolderStore, "zip": ZipStore, "sqlite": SqliteStore}
