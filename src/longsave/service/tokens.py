"""Tokens for a game that has no accounts of its own."""

from __future__ import annotations

import hashlib
import re
import secrets

from longsave.service.layout import key_of
from longsave.stores.protocol import Store

_TOKEN = re.compile(r"ls_[0-9a-f]{32}_[0-9a-f]{64}")
_PLAYER = "metadata.player"


class Tokens:
    """Keeps each token's hash in `store`, which may be the one that holds the saves."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def issue(self, player: str | int) -> str:
        """A new token, which cannot be looked up later. The player's other tokens stay good."""
        token = f"ls_{key_of(player)}_{secrets.token_hex(32)}"
        files = {_PLAYER: str(player).encode(errors="surrogatepass")}
        self._store.commit(_slot_of(token), files, expected=None, backups=0)
        return token

    def revoke(self, player: str | int) -> int:
        """End all of the player's tokens, and say how many there were. The saves stay."""
        return sum(self._store.remove(slot) for slot in list(self._store.slots(f"tokens/{key_of(player)}/")))

    def authenticate(self, token: str) -> str | None:
        """The id of the player whose token this is, or None. Pass this method to `create_app`."""
        if not _TOKEN.fullmatch(token):
            return None
        stored = self._store.read(_slot_of(token), max_bytes=1 << 20, metadata_only=True)
        player = "" if stored is None else stored.files.get(_PLAYER, b"").decode(errors="surrogatepass")
        # A damaged id must not become another player's.
        return player if player and key_of(player) == token.split("_")[1] else None


def _slot_of(token: str) -> str:
    """A token has 256 random bits, so a fast hash is enough."""
    return f"tokens/{token.split('_')[1]}/{hashlib.sha256(token.encode()).hexdigest()}"
