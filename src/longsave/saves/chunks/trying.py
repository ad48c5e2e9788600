"""For the tools: trying a save's chunks with the game's loader, while its real store stays as it is."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from longsave.archive.chunks.copying import Packed, Source
from longsave.errors import CorruptData, SaveError, SchemaMismatch, StoreFailed, as_save_error
from longsave.saves.chunks.mapping import Chunks, world_of
from longsave.stores.chunks.in_memory import MemoryChunks
from longsave.stores.chunks.protocol import PACK_FILE, Address, Blob, Root, Upload, roots_in
from longsave.stores.memory import MemoryStore
from longsave.stores.protocol import Commit


def source_of(files: Mapping[str, bytes], storage: Source | None) -> Source:
    """Where a save's chunks are: in its own pack, if it was exported, and otherwise in its store."""
    if PACK_FILE in files:
        return Packed(files[PACK_FILE])
    if storage is None:
        raise CorruptData(
            "its chunks are not with it, as when a save's files are copied out of their store.",
            hint="`longsave export` makes a file that has them.",
        )
    return storage


class _Overlay(MemoryChunks):
    """It writes to memory, and reads from `source` what is not there."""

    source: Source

    def read(self, world: str, addresses: Sequence[Address]) -> list[Blob | None]:
        own = super().read(world, addresses)
        return [blob or self.source.read(world, [at])[0] for at, blob in zip(addresses, own, strict=True)]


def scratch_store(slot: str, files: Mapping[str, bytes], storage: Source | None = None) -> MemoryStore:
    """A store in memory that has this one save. No chunk is copied."""
    store, uploads = MemoryStore(), []
    if roots := roots_in(files):
        store.chunks = overlay = _Overlay(store._mutex)
        overlay.source = source_of(files, storage)
        uploads = [_only_the_root(overlay.source, root) for root in roots]
    store.commit_all([Commit(slot, files, None, 0, None, uploads=uploads)])
    return store


def _only_the_root(source: Source, root: Root) -> Upload:
    (blob,) = source.read(root.world, [(b"", root.id)])
    if blob is None:
        raise CorruptData("the index of its chunks is missing.")
    return Upload(root, None, lambda: [blob], str(root))


def load_each(chunks: Chunks[Any, Any]) -> Iterator[tuple[str | None, Any, SaveError | None]]:
    """Of a world that was just loaded: each chunk's key as text, and its value or why it has none. None stays loaded.

    A part of the index that cannot be read has no key.
    """
    world, damage = world_of(chunks), list[SaveError]()
    keys, world.spec = world.spec.keys, replace(world.spec, warned=set())  # Or only the first save would warn.
    # A world that was saved as one dict has no tree yet.
    texts = (each.key for each in world.tree.entries(damage.append)) if world.tree.pin else map(keys.text_of, chunks)
    for text in texts:
        try:
            with world.naming(text):
                if keys.text_of(key := keys.key_of(text)) != text:
                    raise SchemaMismatch("today's key type spells that key differently, so it would not be found.")
            value = chunks.get(key)
            world.loaded.pop(key, None)
        except StoreFailed:
            raise
        except Exception as error:  # The game's own code may raise anything.
            yield text, None, error if isinstance(error, SaveError) else as_save_error(error)
        else:
            yield text, value, None
    yield from ((None, None, error.within(world.spec.label)) for error in damage)
