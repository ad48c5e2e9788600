"""Encryption that tells a wrong key from a damaged file."""

from __future__ import annotations

import hmac
import os
import zlib

from longsave._extras import needs_extra
from longsave.errors import CorruptData, InvalidRequest, WrongKey
from longsave.limits import too_many_bytes

_MAGIC = b"LSE1"
_NONCE, _KEY_CHECK, _CRC, _TAG = 12, 8, 4, 16
_HEADER = len(_MAGIC) + _NONCE + _KEY_CHECK + _CRC


class Encrypt:
    """AES-256-GCM with a key of 32 random bytes. Put it last: what is encrypted does not compress.

    A key that ships inside a game keeps out the curious, not the determined.
    """

    suffix = ".enc"

    def __init__(self, key: bytes) -> None:
        if not isinstance(key, bytes | bytearray) or len(key) != 32:
            raise InvalidRequest("the key must be 32 bytes. Make one with secrets.token_bytes(32), and keep it.")
        with needs_extra("crypto", "Encrypt"):
            from cryptography.exceptions import InvalidTag
            from cryptography.hazmat.primitives.ciphers.aead import AESGCM
        self._key, self._cipher, self._invalid = bytes(key), AESGCM(bytes(key)), InvalidTag

    def __repr__(self) -> str:
        return "Encrypt(<key>)"

    def encode(self, data: bytes, /) -> bytes:
        """A header with a fresh nonce, then the ciphertext."""
        nonce = os.urandom(_NONCE)
        header = _MAGIC + nonce + self._key_check(nonce)
        header += zlib.crc32(header).to_bytes(_CRC, "little")
        return header + self._cipher.encrypt(nonce, data, header)

    def decode(self, data: bytes, max_bytes: int, /) -> bytes:
        """The original bytes. Raises `WrongKey` only if the header is whole and was made with another key."""
        header, checked = data[:_HEADER], data[: _HEADER - _CRC]
        if not data.startswith(_MAGIC) or header != checked + zlib.crc32(checked).to_bytes(_CRC, "little"):
            raise CorruptData("its encryption header is damaged.")
        nonce = checked[len(_MAGIC) : -_KEY_CHECK]
        if not hmac.compare_digest(checked[-_KEY_CHECK:], self._key_check(nonce)):
            raise WrongKey(
                "it is encrypted with another key.",
                hint="Use that key, or list it: also_read=[(serializer, [Encrypt(old_key)])].",
            )
        if len(data) - _HEADER - _TAG > max_bytes:
            raise too_many_bytes(max_bytes)
        try:
            return self._cipher.decrypt(nonce, data[_HEADER:], header)
        except self._invalid:
            raise CorruptData("the key is right, but the encrypted content is damaged or changed.") from None

    def _key_check(self, nonce: bytes) -> bytes:
        return hmac.digest(self._key, b"longsave key check" + nonce, "sha256")[:_KEY_CHECK]
