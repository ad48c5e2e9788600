"""Ed25519 signatures, and seals with which a server vouches for a save that the player holds.

The secret key belongs on the server. One that ships inside a game lets any player sign anything.
"""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any

from longsave._extras import needs_extra
from longsave.data.flat import is_utf8
from longsave.errors import BadSignature, InvalidRequest

__all__ = ["KeyPair", "Seal", "Verifier", "keypair", "seal", "sign", "verify"]


@dataclass(frozen=True)
class KeyPair:
    """Two keys of 32 bytes. The repr leaves out the secret."""

    secret: bytes = field(repr=False)
    public: bytes


@dataclass(frozen=True)
class Seal:
    """A signature over a save's digest, the player (`subject`) that it is for, and its `sequence` number."""

    sequence: int
    subject: str
    signature: bytes

    def __post_init__(self) -> None:
        _check_claims(self.sequence, self.subject)
        if not isinstance(self.signature, bytes):
            raise InvalidRequest(f"a seal's signature is bytes, not {type(self.signature).__name__}.")


def keypair(seed: bytes | None = None) -> KeyPair:
    """A new pair, or the one that 32 unpredictable bytes stand for."""
    secret = os.urandom(32) if seed is None else _key(seed, "seed")
    return KeyPair(secret, _ed25519().Ed25519PrivateKey.from_private_bytes(secret).public_key().public_bytes_raw())


def sign(message: bytes, secret: bytes) -> bytes:
    """The signature of `message`: 64 bytes."""
    key = _ed25519().Ed25519PrivateKey.from_private_bytes(_key(secret, "secret key"))
    signature: bytes = key.sign(_bytes(message, "message"))
    return signature


def verify(message: bytes, signature: bytes, public: bytes) -> bool:
    """Whether the holder of the matching secret signed exactly this message."""
    key = _ed25519().Ed25519PublicKey.from_public_bytes(_key(public, "public key"))
    from cryptography.exceptions import InvalidSignature

    try:
        key.verify(_bytes(signature, "signature"), _bytes(message, "message"))
    except InvalidSignature:
        return False
    return True


def seal(digest: bytes, secret: bytes, *, sequence: int, subject: str) -> Seal:
    """Vouch for the digest that a manager's `signer` is given. Give each of a player's saves a higher `sequence`."""
    _check_claims(sequence, subject)
    return Seal(sequence, subject, sign(_statement(digest, sequence, subject), secret))


@dataclass
class Verifier:
    """Refuses a save that is changed, unsigned, not `subject`'s, or sealed before `min_sequence`.

    Raise `min_sequence` only once the save with that sequence is committed, or a crash strands the player.
    """

    public: bytes
    subject: str = field(kw_only=True)
    min_sequence: int = field(default=0, kw_only=True)

    def __post_init__(self) -> None:
        _ed25519()
        _key(self.public, "public key")
        _check_claims(self.min_sequence, self.subject)

    def check(self, digest: bytes, seal: Seal | None) -> None:
        """Raise `BadSignature` unless `seal` vouches for `digest`."""
        if seal is None:
            problem = "it is not sealed"
        elif not verify(_statement(digest, seal.sequence, seal.subject), seal.signature, self.public):
            problem = "it was changed after it was sealed, or sealed with another key"
        elif seal.subject != self.subject:
            problem = f"it is sealed for {seal.subject!r}, not for {self.subject!r}"
        elif seal.sequence < self.min_sequence:
            problem = f"it is rolled back: its sequence is {seal.sequence}, and {self.min_sequence} is required"
        else:
            return
        raise BadSignature(f"{problem}. Only the latest save that the server sealed for this player loads.")


def _check_claims(sequence: int, subject: str) -> None:
    if type(sequence) is not int or not 0 <= sequence < 1 << 63:
        raise InvalidRequest("a sequence is a whole number from 0 up to 2**63 - 1.")
    if not isinstance(subject, str) or not is_utf8(subject):
        raise InvalidRequest("a subject is valid text. For a numeric player id, pass str(player_id).")


def _statement(digest: bytes, sequence: int, subject: str) -> bytes:
    if len(digest := _bytes(digest, "digest")) != 32:
        raise InvalidRequest(f"a digest is 32 bytes, not {len(digest)}.")
    return b"longsave seal 1\0" + digest + sequence.to_bytes(8, "big") + subject.encode()


def _bytes(given: bytes, what: str) -> bytes:
    if not isinstance(given, bytes | bytearray | memoryview):
        raise InvalidRequest(f"a {what} is bytes, not {type(given).__name__}.")
    return bytes(given)


def _key(key: bytes, what: str) -> bytes:
    if not isinstance(key, bytes | bytearray) or len(key) != 32:
        raise InvalidRequest(f"the {what} must be 32 bytes.")
    return bytes(key)


def _ed25519() -> Any:
    with needs_extra("crypto", "Signing"):
        from cryptography.hazmat.primitives.asymmetric import ed25519
    return ed25519
