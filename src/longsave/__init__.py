"""Game saves that survive crashes, refactors and years of updates."""

from longsave import durable, signing
from longsave.errors import (
    BackupsDisabled,
    BadSignature,
    Conflict,
    CorruptData,
    IdentityRefused,
    InvalidRequest,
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
from longsave.formats.binary import Binary
from longsave.formats.encryption import Encrypt
from longsave.formats.json import Json
from longsave.formats.serializer import Serializer, SerializerContext
from longsave.formats.transforms import Gzip, Transform, Zstd
from longsave.limits import Limits
from longsave.model.converters import Converter
from longsave.model.markers import AllowNaN, Transient, Unknown
from longsave.saves.autosave import Autosave
from longsave.saves.manager import SaveManager
from longsave.saves.provider import Cell, Provider
from longsave.saves.results import LoadResult, SaveInfo, SlotName, SlotOverview
from longsave.saves.snapshot import Snapshot
from longsave.saves.upgrading import SaveMigration
from longsave.schema.actions import add_default, convert, each, move, remap, remove, rename, set_value
from longsave.schema.migration import Migration
from longsave.schema.schema import Schema, parse, to_data
from longsave.signing import Seal, Verifier
from longsave.stores import FolderStore, MemoryStore, Store, ZipStore, user_dir

__all__ = [
    "AllowNaN",
    "Autosave",
    "BackupsDisabled",
    "BadSignature",
    "Binary",
    "Cell",
    "Conflict",
    "Converter",
    "CorruptData",
    "Encrypt",
    "FolderStore",
    "Gzip",
    "IdentityRefused",
    "InvalidRequest",
    "Json",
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
    "Status",
    "Store",
    "StoreFailed",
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
