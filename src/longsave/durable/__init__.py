"""One value to one blob of bytes, and back. Nothing here touches a disk."""

from longsave.durable.blobs import current_format, decode, digest, encode, format, verify_roundtrip, version

__all__ = ["current_format", "decode", "digest", "encode", "format", "verify_roundtrip", "version"]
