"""The game's manager, with its schemas, formats and keys, put to work on a store of our choosing."""

from __future__ import annotations

import copy
from typing import Any

from longsave.errors import NotFound
from longsave.saves.manager import SaveManager
from longsave.saves.memory import Memory
from longsave.saves.reading import SlotReader
from longsave.saves.writing import SlotWriter
from longsave.signing import Seal
from longsave.stores.memory import MemoryStore
from longsave.stores.protocol import Copy, Store


def on_store(manager: SaveManager[Any], store: Store, *, rehearsing: bool = False) -> SaveManager[Any]:
    """It keeps at least one backup, so that nothing it replaces is lost. Warnings go into results only."""
    other, backups = copy.copy(manager), max(manager._backups, 1)
    signer, verifier = manager._writer._signer, manager._reader._verifier
    other._store, other._backups, other._memory, other._on_warning = store, backups, Memory(), lambda _: None
    other._reader = SlotReader(store, manager._reader.archive, backups, verifier)
    if rehearsing and signer is not None:  # The real one may ask a server, which counts each seal.
        signer, verifier = lambda _: Seal(0, "", b""), None
    other._writer = SlotWriter(other._reader, backups, signer, verifier, manager._upgrader.is_older)
    return other


def rehearsal(manager: SaveManager[Any], slot: str, which: Copy = None) -> SaveManager[Any]:
    """A manager whose store is in memory, and has that one copy as the save in `slot`."""
    stored = manager._reader.peek(slot, which)
    if stored is None:
        raise NotFound("there is no such save.")
    if stored.problem is not None:
        raise stored.problem
    store = MemoryStore()
    store.commit(slot, stored.files, expected=None, backups=0)
    return on_store(manager, store, rehearsing=True)
