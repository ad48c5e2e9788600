"""Where the service puts things in its store. This is a stored format.

A player's `key` is the first 32 hexadecimal digits of the SHA-256 of their id, so no id can spell another's folder.

`players/<key>/saves/<slot>`, with the backups and kept saves of the player's slot. Each copy has:
    `metadata.record`   a `Record`, as MessagePack
    `metadata.files`, `payload.files`   the player's files, as `longsave.stores.server.packing` describes
    `metadata.chunks`   its roots, if it has any, under the service's names for their worlds
`players/<key>/account`
    `metadata.account`  an `Account`, as MessagePack
`tokens/<key>/<the token's SHA-256>`
    `metadata.player`   the player's id

A world or a pin is named `<key>-` and then the first 32 digits of the SHA-256 of the player's name for it.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from longsave.errors import InvalidRequest
from longsave.stores.chunks.protocol import ROOTS_FILE, Root
from longsave.stores.protocol import Leftover, Store, Stored
from longsave.stores.server.http.messages import Save

RECORD, METADATA, PAYLOAD = "metadata.record", "metadata.files", "payload.files"

_COPY_OVERHEAD = 4096  # Otherwise empty saves would not count toward the quota.


class Record(Struct, frozen=True):
    """`id` is what the player knows as the copy's token. `longsave.stores.server.commit_ids` describes `recent`."""

    id: str
    recent: tuple[str, ...]
    size: int
    longest_metadata: int
    longest: int


_decode_record = msgspec.msgpack.Decoder(Record).decode


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


def key_of(player: str | int) -> str:
    """True is refused, since an `authenticate` that answers yes or no would put everyone in one folder."""
    if not isinstance(player, str | int) or isinstance(player, bool) or player == "":
        raise InvalidRequest(f"a player's id must be a non-empty str or an int, and this is a {type(player).__name__}.")
    return digest(str(player))


def private_name(key: str, name: str) -> str:
    return f"{key}-{digest(name)}"


def size_of(save: Save) -> int:
    return len(save.metadata) + len(save.payload) + 128 * len(save.roots) + _COPY_OVERHEAD


def files_of(save: Save, recent: tuple[str, ...], roots: Sequence[Root]) -> dict[str, bytes]:
    record = Record(save.id, recent, size_of(save), save.longest_metadata, save.longest)
    files = {RECORD: msgspec.msgpack.encode(record), METADATA: save.metadata, PAYLOAD: save.payload}
    return files | ({ROOTS_FILE: "".join(f"{root}\n" for root in roots).encode()} if roots else {})


def record_in(stored: Stored | None) -> Record | None:
    """None if it is missing or damaged."""
    try:
        return None if stored is None else _decode_record(stored.files.get(RECORD, b""))
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


def recover(store: Store, slot: str) -> bool:
    """Finish or undo a commit that a crash interrupted in a folder. False if there was none.

    The incoming copy is whole, and nobody was told that it was written, so either way is right.
    """
    if not store.leftovers(slot):
        return False
    with store.lock(slot, write=True):
        if Leftover.INCOMING in store.leftovers(slot):
            if store.read(slot, max_bytes=0, metadata_only=True) is None:
                store.promote(slot, Leftover.INCOMING, backups=0)
            else:
                store.remove(slot, Leftover.INCOMING)
    return True
