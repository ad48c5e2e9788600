"""Game saves that survive crashes, refactors and years of updates."""

import sys as _sys
import typing as _typing

from longsave.errors import (
    BackupsDisabled,
    BadSignature,
    Code,
    Conflict,
    CorruptData,
    IdentityRefused,
    InvalidRequest,
    LeaseConflict,
    MigrationFailed,
    MissingProviderFile,
    NotFound,
    ProviderFailed,
    RecoveryFailed,
    RegistrationsInvalid,
    SaveError,
    SchemaMismatch,
    Status,
    StoreFailed,
    TooLarge,
    VersionTooNew,
    WrongKey,
)

# These never run. Packagers must follow them, and Nuitka drops a branch that depends on TYPE_CHECKING alone.
if _typing.TYPE_CHECKING or __name__ not in _sys.modules:
    from longsave import durable, signing
    from longsave.formats.binary import Binary
    from longsave.formats.encryption import Encrypt
    from longsave.formats.json import Json
    from longsave.formats.serializer import Serializer, SerializerContext
    from longsave.formats.transforms import Gzip, Transform, Zstd
    from longsave.limits import Limits
    from longsave.saves.autosave import Autosave
    from longsave.saves.chunks.mapping import Chunks
    from longsave.saves.manager import SaveManager
    from longsave.saves.results import LoadResult, SaveInfo, SlotName, SlotOverview
    from longsave.saves.snapshot import Snapshot
    from longsave.saves.state.provider import Cell, Provider
    from longsave.saves.state.upgrading import SaveMigration
    from longsave.saves.sync.results import SyncConflict, SyncProgress, SyncResult
    from longsave.schema.actions import add_default, convert, each, move, remap, remove, rename, set_value
    from longsave.schema.migration import Migration
    from longsave.schema.schema import Schema, parse, to_data
    from longsave.signing import Seal, Verifier
    from longsave.stores import FolderStore, MemoryStore, Store, ZipStore, user_dir
    from longsave.stores.sqlite import SqliteStore
    from longsave.types.kinds.converters import Converter
    from longsave.types.listing.content import Content
    from longsave.types.markers import AllowNaN, Transient, Unknown

__version__ = "2.0.0"

__all__ = [
    "AllowNaN",
    "Autosave",
    "BackupsDisabled",
    "BadSignature",
    "Binary",
    "Cell",
    "Chunks",
    "Code",
    "Conflict",
    "Content",
    "Converter",
    "CorruptData",
    "Encrypt",
    "FolderStore",
    "Gzip",
    "IdentityRefused",
    "InvalidRequest",
    "Json",
    "LeaseConflict",
    "Limits",
    "LoadResult",
    "MemoryStore",
    "Migration",
    "MigrationFailed",
    "MissingProviderFile",
    "NotFound",
    "Provider",
    "ProviderFailed",
    "RecoveryFailed",
    "RegistrationsInvalid",
    "SaveError",
    "SaveInfo",
    "SaveManager",
    "SaveMigration",
    "Schema",
    "SchemaMismatch",
    "Seal",
    "Serializer",
    "SerializerContext",
    "SlotName",
    "SlotOverview",
    "Snapshot",
    "SqliteStore",
    "Status",
    "Store",
    "StoreFailed",
    "SyncConflict",
    "SyncProgress",
    "SyncResult",
    "TooLarge",
    "Transform",
    "Transient",
    "Unknown",
    "Verifier",
    "VersionTooNew",
    "WrongKey",
    "ZipStore",
    "Zstd",
    "add_default",
    "convert",
    "durable",
    "each",
    "move",
    "parse",
    "remap",
    "remove",
    "rename",
    "set_value",
    "signing",
    "to_data",
    "user_dir",
]

# Each is imported when it is first used, so that a tool or a launcher pays only for what it needs.
_HOMES = {
    "formats.binary": ("Binary",),
    "formats.encryption": ("Encrypt",),
    "formats.json": ("Json",),
    "formats.serializer": ("Serializer", "SerializerContext"),
    "formats.transforms": ("Gzip", "Transform", "Zstd"),
    "limits": ("Limits",),
    "saves.chunks.mapping": ("Chunks",),
    "types.listing.content": ("Content",),
    "types.kinds.converters": ("Converter",),
    "types.markers": ("AllowNaN", "Transient", "Unknown"),
    "saves.autosave": ("Autosave",),
    "saves.manager": ("SaveManager",),
    "saves.state.provider": ("Cell", "Provider"),
    "saves.results": ("LoadResult", "SaveInfo", "SlotName", "SlotOverview"),
    "saves.snapshot": ("Snapshot",),
    "saves.sync.results": ("SyncConflict", "SyncProgress", "SyncResult"),
    "saves.state.upgrading": ("SaveMigration",),
    "schema.actions": ("add_default", "convert", "each", "move", "remap", "remove", "rename", "set_value"),
    "schema.migration": ("Migration",),
    "schema.schema": ("Schema", "parse", "to_data"),
    "signing": ("Seal", "Verifier"),
    "stores": ("FolderStore", "MemoryStore", "Store", "ZipStore", "user_dir"),
    "stores.sqlite": ("SqliteStore",),
}


def __dir__() -> list[str]:
    return __all__


if not _typing.TYPE_CHECKING:  # A type checker would take any name to exist.

    def __getattr__(name):
        from importlib import import_module

        if name in ("durable", "signing", "stores"):
            return import_module(f"longsave.{name}")
        for home, names in _HOMES.items():
            if name in names:
                return globals().setdefault(name, getattr(import_module(f"longsave.{home}"), name))
        raise AttributeError(f"module 'longsave' has no attribute {name!r}")
