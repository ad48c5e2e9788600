"""The game's manager, with its schemas, formats and keys, put to work on a store of our choosing."""

from __future__ import annotations

from typing import Any

from longsave.errors import NotFound
from longsave.saves.manager import SaveManager, parts_of, reconfigured
from longsave.signing import Seal
from longsave.stores.memory import MemoryStore
from longsave.stores.protocol import Copy, Store


def on_store(manager: SaveManager[Any], store: Store) -> SaveManager[Any]:
    """It keeps at least one backup, so that nothing it replaces is lost. Warnings go into results only."""
    backups = max(parts_of(manager).config.backups, 1)
    return reconfigured(manager, store=store, backups=backups, on_warning=lambda _: None)


def in_memory(manager: SaveManager[Any], slot: str, which: Copy = None) -> SaveManager[Any]:
    """A manager for a dry run, whose store is in memory and has that one copy as the save in `slot`."""
    parts = parts_of(manager)
    stored = parts.reader.peek(slot, which)
    if stored is None:
        raise NotFound("there is no such save.")
    if stored.problem is not None:
        raise stored.problem
    store = MemoryStore()
    store.commit(slot, stored.files, expected=None, backups=0)
    if parts.config.signer is None:
        return on_store(manager, store)
    # The real signer may ask a server, which counts each seal. The stand-in's seal would not verify.
    if parts.config.verifier is not None:
        parts.reader.open(stored)
    return reconfigured(on_store(manager, store), signer=lambda _: Seal(0, "", b""), verifier=None)
