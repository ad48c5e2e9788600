"""Reading and replacing a save without the game's classes, under the same locks and recovery as the game."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from longsave.archive.archive import Head, Opened, open_whole
from longsave.archive.chunks.copying import copy_world
from longsave.archive.content import Content
from longsave.archive.format import Format
from longsave.archive.manifest import Altered
from longsave.cli.chunks.worlds import chunks_held, roots_of
from longsave.cli.output import say, warn
from longsave.cli.storage.access import Access
from longsave.cli.storage.places import Save, reader_of
from longsave.errors import BadSignature, CorruptData, InvalidRequest, NotFound, RecoveryFailed, SaveError, StoreFailed
from longsave.formats.json import Json
from longsave.saves.slots.history import Reason, labels_in, next_label
from longsave.saves.slots.last_read import LastRead
from longsave.saves.slots.moving import played_in_place
from longsave.saves.slots.plan import Intent
from longsave.saves.slots.playthrough import Playthrough
from longsave.saves.slots.writing import Draft, SlotWriter
from longsave.stores.chunks.protocol import PACK_FILE, ChunkStorage, Upload
from longsave.stores.names import MAX_BACKUPS
from longsave.stores.protocol import Commit, Stored
from longsave.stores.sqlite import SqliteSlots


@dataclass(frozen=True)
class Found:
    """A copy as it is. `opened` is there unless it is past reading, and `head` unless its metadata is too."""

    save: Save
    stored: Stored | None
    head: Head | None = None
    opened: Opened | None = None
    problem: SaveError | None = None

    def whole(self) -> Opened:
        if self.problem is not None:
            raise self.problem
        assert self.opened is not None
        return self.opened

    def legible(self) -> Opened:
        """Even if a checksum differs."""
        return self.opened or self.whole()

    @property
    def is_packed(self) -> bool:
        """Whether it carries its chunks, as an exported file does."""
        return self.stored is not None and PACK_FILE in self.stored.files

    @property
    def is_sealed(self) -> bool:
        return self.head is not None and self.head.manifest.seal is not None


def find(save: Save, access: Access) -> Found:
    """What a load would find. Nothing is changed."""
    reader = reader_of(save.store, access.strict)
    try:
        stored = reader.peek(save.slot, save.copy)
        if stored is None and save.copy is None and reader.is_lost(save.slot):
            return Found(save, None, problem=CorruptData("its files are gone, and the game did not delete it."))
        return _opened(save, stored, access)
    except (StoreFailed, InvalidRequest):
        raise
    except SaveError as error:
        found = _opened(save, reader.stored(save.slot, save.copy), access)
        return Found(save, found.stored, found.head, found.opened, error)


def find_to_replace(save: Save, access: Access) -> Found:
    """The save in place, once an interrupted one is recovered."""
    if save.copy is not None:
        raise InvalidRequest("backups and kept saves are never changed. `longsave restore` makes one the current save.")
    with save.store.lock(save.slot, write=False):
        with suppress(RecoveryFailed):  # `find` meets it again.
            reader_of(save.store, access.strict).recovery.recover(save.slot, warn)
        return find(save, access)


def _opened(save: Save, stored: Stored | None, access: Access) -> Found:
    if stored is None:
        return Found(save, None, problem=NotFound("there is no such save."))
    try:
        opened = open_whole(access.strict, stored)
        return Found(save, stored, opened.head, opened)
    except SaveError as error:
        problem = error
    if isinstance(problem, Altered):
        try:
            opened = open_whole(access.lenient, stored)
            return Found(save, stored, opened.head, opened, problem)
        except SaveError as error:
            problem = error
    with suppress(SaveError):
        return Found(save, stored, access.lenient.head(stored.files), None, problem)
    return Found(save, stored, problem=problem)


def check_rewritable(found: Found) -> None:
    if found.is_sealed:
        raise BadSignature("it is sealed, and a change would break the seal. Only the game's signer can rewrite it.")
    if found.head is not None and found.head.is_legacy:
        raise InvalidRequest(
            "it has no manifest, so only the game knows which provider each file belongs to. Run `longsave upgrade` "
            "on it first."
        )


def format_as_written(found: Found, access: Access) -> Format:
    """With the indent that the save has."""
    assert found.head is not None and found.stored is not None
    format = found.head.format
    if not isinstance(format.serializer, Json):
        return format
    raw = format.unwrap(found.stored.files[format.metadata_name], access.strict.max_file_bytes)
    indent = re.match(rb"[^{]*\{\r?\n( +|\t)", raw)
    return Format(Json(None if indent is None else len(indent[1].expandtabs(2))), format.transforms)


def in_format(content: Content, format: Format, access: Access) -> Content:
    """It is encoded again only if the serializer differs."""
    key, version, name = content.key, content.version, content.name
    if format.codec.extension == content.format.codec.extension:
        return Content(key, version, name, content.raw, format, content.notes, content.global_notes, content.traits)
    return Content.encode(key, version, name, content.document(access.limits), format, access.limits)


def draft_of(source: Found, access: Access, format: Format | None = None) -> Draft:
    """A copy of a save, with its id, seal, menu data and attachments."""
    opened, format = source.legible(), format or format_as_written(source, access)
    contents: Sequence[Content] = [in_format(content, format, access) for content in opened.contents.values()]
    manifest = opened.head.manifest
    return Draft(
        format=format,
        contents=contents,
        version=manifest.version,
        menu=manifest.menu,
        source=opened.head,
    )


def put(draft: Draft, source: Found, target: Found, reason: Reason, access: Access) -> Save | None:
    """Commit a draft of `source` in place of `target`, and return where that is kept. No backup moves."""
    assert source.head is not None and source.stored is not None
    save, token = target.save, None if target.stored is None else target.stored.token
    if target.is_sealed and not source.is_sealed:
        raise BadSignature("it is sealed, and the save that would replace it is not.")
    if source.head.is_legacy:  # A manifest of guessed keys would hide its files from the game.
        return put_as_it_is(source, target, reason)
    if reason is not Reason.CONVERTED:  # It differs from its source, so sync must see it as new progress.
        draft = replace(draft, playthrough=Playthrough.after(source.head.manifest))
    if str(source.save.at(None)) == str(save):
        replaced = None if target.head is None else target.head.manifest
        draft = replace(draft, played=played_in_place(source.head.manifest, replaced))
    else:
        draft = replace(draft, played=source.head.manifest.played.copied(), is_copy=True)
    bring_chunks(source, save)
    keep = Reason.UNREADABLE if target.problem else None
    intent = Intent(last_read=LastRead(token=token, head=target.head, keep=keep), keep=reason)
    with save.store.lock(save.slot, write=True):
        before = save.store.history(save.slot)
        SlotWriter(reader_of(save.store, access.strict), None, lambda _: False).write(save.slot, draft, intent, warn)
        return next((save.at(label) for label in labels_in(save.store.history(save.slot)) if label not in before), None)


def put_as_it_is(source: Found, target: Found, reason: Reason, uploads: Sequence[Upload] = ()) -> Save | None:
    """Like `put`, for files that cannot be read or written anew here. `uploads` stand in for its chunks."""
    assert source.stored is not None
    save, token = target.save, None if target.stored is None else target.stored.token
    if not uploads:
        bring_chunks(source, save)
    files = {name: raw for name, raw in source.stored.files.items() if name != PACK_FILE}
    with save.store.lock(save.slot, write=True):
        reason = Reason.UNREADABLE if target.problem else reason
        label = None if token is None else next_label(save.store.history(save.slot), reason)
        if uploads:
            save.store.commit_all([Commit(save.slot, files, token, MAX_BACKUPS, label, uploads=uploads)])
        else:
            save.store.commit(save.slot, files, expected=token, backups=MAX_BACKUPS, keep_as=label)
    return None if label is None else save.at(label)


def storage_for(save: Save) -> ChunkStorage:
    if save.store.chunks is None:
        raise InvalidRequest(
            f"a save with chunks cannot be written to {save}, as only a database can hold them. `longsave export` "
            "makes one file of it, `longsave import` puts that into a store, and convert takes --store sqlite."
        )
    return save.store.chunks


def bring_chunks(source: Found, target: Save) -> None:
    """For a commit that is still to come. It also mends what the target's store has of them."""
    if not (roots := roots_of(source)):
        return
    storage, here, there = storage_for(target), source.save.store, target.store
    is_same_store = here is there or (isinstance(here, SqliteSlots) and here.root == getattr(there, "root", None))
    if not (is_same_store or (here.is_remote and source.save.base == target.base)) or source.is_packed:
        with chunks_held(source) as chunks:
            for root in roots:
                copy_world(chunks, storage, root, lambda _: None, mends=True)


def say_where_kept(kept: object) -> None:
    if kept is not None:
        say((f"What it replaced is kept as {kept}", "dim"))
