"""The game's manager, with its schemas, formats and keys, put to work on a store of our choosing."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from longsave.cli.chunks.worlds import chunks_held
from longsave.cli.storage.places import Save
from longsave.cli.storage.slots import Found
from longsave.errors import NotFound
from longsave.saves.chunks.trying import scratch_store
from longsave.saves.manager import SaveManager, parts_of, reconfigured
from longsave.signing import Seal
from longsave.stores.chunks.protocol import roots_in
from longsave.stores.protocol import Store


def on_store(manager: SaveManager[Any], store: Store) -> SaveManager[Any]:
    """It keeps at least one backup, so that nothing it replaces is lost. Warnings go into results only."""
    backups = max(parts_of(manager).config.backups, 1)
    return reconfigured(manager, store=store, backups=backups, on_warning=lambda _: None)


@contextmanager
def in_memory(manager: SaveManager[Any], save: Save) -> Iterator[SaveManager[Any]]:
    """A manager for a dry run, whose store is in memory and has that one copy as the save in its slot."""
    parts = parts_of(on_store(manager, save.store))
    stored = parts.reader.peek(save.slot, save.copy)
    if stored is None:
        raise NotFound("there is no such save.")
    if stored.problem is not None:
        raise stored.problem
    with chunks_held(Found(save, stored)) if roots_in(stored.files) else nullcontext() as chunks:
        manager = on_store(manager, scratch_store(save.slot, stored.files, chunks))
        if parts.config.signer is not None:
            # The real signer may ask a server, which counts each seal. The stand-in's seal would not verify.
            if parts.config.verifier is not None:
                parts.reader.open(stored)
            manager = reconfigured(manager, signer=lambda _: Seal(0, "", b""), verifier=None)
        yield manager
