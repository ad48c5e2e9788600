"""One value to one blob of bytes, and back. Nothing here touches a disk."""

from longsave.durable.blobs import current_format, decode, digest, encode, format, verify_roundtrip, version
from longsave.durable.suspension import revive, suspend

__all__ = ["current_format", "decode", "digest", "encode", "format", "revive", "suspend", "verify_roundtrip", "version"]
