"""`SaveManager`: every public call, each handing over to the part that does the work."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, overload

from longsave.archive.archive import Head
from longsave.archive.chunks.pins import remove_dropped
from longsave.data.collector import collector_paused
from longsave.errors import InvalidRequest, NotFound, RegistrationsInvalid, SaveError, as_save_error
from longsave.formats.json import Json
from longsave.formats.serializer import Serializer
from longsave.formats.transforms import Transform
from longsave.limits import Limits
from longsave.saves import detached
from longsave.saves.autosave import Autosave, write_to_oldest
from longsave.saves.chunks.keys import Keys
from longsave.saves.chunks.mapping import ChunkProvider, Chunks
from longsave.saves.chunks.world import Spec
from longsave.saves.config import Config, formats_of, store_for
from longsave.saves.live import LiveState
from longsave.saves.loading import Load, load_latest
from longsave.saves.names import check_backup_number, in_words, name_of
from longsave.saves.parts import Parts
from longsave.saves.results import LoadResult, SaveInfo, SlotName, SlotOverview, failed, info_of
from longsave.saves.server.lease import Lease
from longsave.saves.server.update import Update
from longsave.saves.slots import listing, moving
from longsave.saves.slots.history import backups_in, is_tombstone, labels_in
from longsave.saves.slots.writing import Signer
from longsave.saves.snapshot import Snapshot
from longsave.saves.state.attributes import Attributes
from longsave.saves.state.provider import Cell, Provider
from longsave.saves.state.registry import Registry
from longsave.saves.state.upgrading import SaveMigration
from longsave.saves.upgrade import upgrade
from longsave.schema.migration import Chain
from longsave.schema.schema import Schema, as_schema
from longsave.signing import Verifier
from longsave.stores.chunks.protocol import no_chunks
from longsave.stores.protocol import Store
from longsave.types.records.singletons import singletons_restored

if TYPE_CHECKING:
    from concurrent.futures import Future

    from typing_extensions import TypeForm, TypeVar

    from longsave.importing.source import Source
    from longsave.saves.sync.pair import OnProgress
    from longsave.saves.sync.results import SyncResult

    Remote = Store | str | os.PathLike[str]
    S = TypeVar("S", default=str)
else:
    from typing import TypeVar

    S = TypeVar("S")

K = TypeVar("K")
T = TypeVar("T")


class SaveManager(Generic[S]):
    """Saves the game's providers to slots in a folder or another store, and loads them back.

    - `serializer` and `transforms` are the format that is written. Built-in formats without a key are always
      read, unless this one encrypts; `also_read` lists others, as `(serializer, transforms)`.
    - `backups` is how many earlier saves each slot keeps.
    - `version` and `migrations` version the whole save; `assume_version` is for saves that record no version.
    - `slot_path` turns the game's own slot identities into relative paths, and `file_name` a provider's key
      into its file's base name.
    - `missing_file="skip"` loads a save that has no manifest even if a provider's file is absent.
    - `editable` accepts edits by hand, as a settings file should.
    - `strict` refuses a value that does not match its annotation, which is otherwise saved as it is, with a warning.
    - `limits` bounds the size of a save, when it is written and when it is read.
    - `signer` seals each save, and `verifier` refuses any that is not properly sealed.
    - `on_warning` is given each warning. By default they go to the `longsave` logger.

    A manager is cheap, and many can share a store. Use one from a single thread, except for the calls that say
    they are thread-safe.
    """

    def __init__(
        self,
        store_or_path: Store | str | os.PathLike[str],
        *,
        serializer: Serializer = Json(),  # noqa: B008
        transforms: Iterable[Transform] = (),
        also_read: Iterable[tuple[Serializer, Sequence[Transform]]] = (),
        backups: int = 2,
        version: int = 1,
        migrations: Iterable[SaveMigration] = (),
        assume_version: int | None = None,
        slot_path: Callable[[S], str | os.PathLike[str]] | None = None,
        file_name: Callable[[str], str] | None = None,
        missing_file: Literal["error", "skip"] = "error",
        editable: bool = False,
        strict: bool = False,
        signer: Signer | None = None,
        verifier: Verifier | None = None,
        limits: Limits = Limits(),  # noqa: B008
        on_warning: Callable[[str], object] | None = None,
    ) -> None:
        config = Config(
            store=store_for(store_or_path),
            formats=formats_of((serializer, transforms), also_read),
            backups=backups,
            chain=Chain(version, migrations, SaveMigration),
            assume_version=assume_version,
            slot_path=slot_path,
            file_name=file_name,
            missing_file=missing_file,
            editable=editable,
            strict=strict,
            signer=signer,
            verifier=verifier,
            limits=limits,
            on_warning=on_warning,
        )
        self._assemble(config, Registry(file_name))

    def _assemble(self, config: Config, registry: Registry) -> None:
        self._parts = Parts(config, registry)
        self._live = LiveState(self._parts)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.store!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def store(self) -> Store:
        """Where the slots are kept."""
        return self._parts.config.store

    # Providers

    @overload
    def track(
        self,
        key: str,
        schema: Schema[T],
        *,
        default: Callable[[], T] | None = None,
        priority: int = 0,
        merge: Callable[[T, T], T] | None = None,
    ) -> Cell[T]: ...
    @overload
    def track(
        self,
        key: str,
        schema: TypeForm[T],
        *,
        default: Callable[[], T] | None = None,
        priority: int = 0,
        merge: Callable[[T, T], T] | None = None,
    ) -> Cell[T]: ...
    def track(
        self,
        key: str,
        schema: Any,
        *,
        default: Callable[[], Any] | None = None,
        priority: int = 0,
        merge: Callable[[Any, Any], Any] | None = None,
    ) -> Cell[Any]:
        """Register a value, and return the `Cell` that holds it.

        `schema` is its class, an annotation or a `Schema`, and not the value itself.
        `default` makes its first value, when that is needed. Without one, the type itself is called. If that
        needs arguments, set the value yourself in each new game.
        `merge(ours, theirs)` joins two devices' values, so that `sync` need not ask.
        """
        cell = Cell(key, as_schema(schema), default, priority, merge)
        self.register(cell)
        return cell

    @overload
    def track_chunks(
        self, key: str, key_type: TypeForm[K], schema: Schema[T], *, generate: Callable[[K], T] | None = None
    ) -> Chunks[K, T]: ...
    @overload
    def track_chunks(
        self, key: str, key_type: TypeForm[K], schema: TypeForm[T], *, generate: Callable[[K], T] | None = None
    ) -> Chunks[K, T]: ...
    def track_chunks(
        self, key: str, key_type: Any, schema: Any, *, generate: Callable[[Any], Any] | None = None
    ) -> Chunks[Any, Any]:
        """Register a mapping whose values are loaded when they are used, and saved if they have changed.

        `schema` is that of one value, and `generate(key)` makes one that is absent. It needs a `SqliteStore`, a
        `PostgresStore` or a `MemoryStore`.
        """
        if self.store.chunks is None:
            raise no_chunks(type(self.store).__name__)
        if generate is not None and not callable(generate):
            raise RegistrationsInvalid(f"generate must be a function of the key, not {generate!r}.")
        spec = Spec(f"provider {key!r}", Keys(key_type), as_schema(schema), generate)
        provider = ChunkProvider(key, key_type, spec, self._parts.worlds)
        self.register(provider)
        return provider.live

    def track_attributes(
        self, key: str, owner: object, *names: str, schema: Schema[Any] | None = None
    ) -> Provider[dict[str, Any]]:
        """Save attributes of `owner`, such as a module's globals or a class's id counter, and set them again at a load.

        A new game puts back what they hold now. Their values may be of any class in the owner's own package. For
        anything more, such as migrations, give the `schema` of a dict with these names as its keys.
        """
        provider = Attributes(key, owner, names, schema)
        self.register(provider)
        return provider

    def register(self, p: Provider[Any], *, persist: bool = True) -> None:
        """Add a provider. Without `persist` it is in snapshots only, and never in a save.

        One that has no `default_state` is captured now, and gets that state back in a new game.

        Register before loading. A provider that is registered later replaces its carried data at the next save, with a
        warning, and the old save is kept.
        """
        self._idle()
        self._live.register(p, persist)

    def try_register(self, p: Provider[Any], *, persist: bool = True) -> SaveError | None:
        """Add a provider, such as a mod's, only if it can be captured and encoded. Returns the error, or None."""
        registry = self._idle().registry
        try:
            entry = self._live.register(p, persist)
        except SaveError as error:
            return error
        try:
            self._live.try_out([entry])
        except SaveError as error:
            registry.remove(p)
            return error
        return None

    def unregister(self, p: Provider[Any] | str, /) -> bool:
        """Remove a provider, given itself or its key. False if it was not registered.

        If it was in the loaded save, its state as it is now is carried into the next ones, like a missing mod's.
        """
        self._idle()
        return self._live.unregister(p)

    @overload
    def register_menu(
        self, schema: Schema[T], capture: Callable[[], T], restore: Callable[[T], object] | None = None
    ) -> None: ...
    @overload
    def register_menu(
        self, schema: TypeForm[T], capture: Callable[[], T], restore: Callable[[T], object] | None = None
    ) -> None: ...
    def register_menu(
        self, schema: Any, capture: Callable[[], Any], restore: Callable[[Any], object] | None = None
    ) -> None:
        """Store the game's own menu data in each save's metadata, where `read_menu` gets it without the rest.

        Its schema can have a version and migrations. `restore` is given the data on a load. A manager that registers
        no menu data carries the loaded save's into the next.
        """
        self._idle().registry.set_menu(schema, capture, restore)

    def validate_registrations(self) -> None:
        """Capture and encode everything once, so that a mistake shows at start-up, not at the first save."""
        parts = self._idle()
        parts.registry.check()
        self._live.try_out(parts.registry.in_order(memory_too=True))
        if (menu := parts.registry.menu) is not None:
            parts.encoder.menu(menu.call("capture"), parts.config.warn, lenient=False)

    # Saving

    def save(self, slot: S | SlotName, *, force: bool = False) -> SaveInfo:
        """Save every provider, and return once the save is durable.

        A save that this one does not descend from is kept aside (see `kept`). One that is damaged, newer, or
        changed by someone else is replaced only with `force`, and is then kept too.
        """
        name = self._parts.names.slot(slot)
        self._idle()
        return self._live.capture()(name, force=force)

    def save_in_background(self, slot: S | SlotName, *, force: bool = False) -> Future[SaveInfo]:
        """Capture and encode now, and leave compressing, hashing and writing to another thread.

        The `signer` and `on_warning` may be called on that thread. Other calls on the manager wait for the save, and so
        does the interpreter's exit. It cannot be cancelled.
        """
        name = self._parts.names.slot(slot)
        return self._parts.background.submit(partial(self._live.capture(), name, force=force))

    async def asave(self, slot: S | SlotName, *, force: bool = False) -> SaveInfo:
        """`save` for asyncio. Providers are called on the loop's thread. Cancelling does not stop the write."""
        import asyncio

        return await asyncio.wrap_future(self.save_in_background(slot, force=force))

    def autosave(self, name: S | SlotName, *, every: float | timedelta, keep: int = 3) -> Autosave:
        """Save in the background every so many seconds, to the oldest of the slots `name-1` to `name-<keep>`.

        Nothing is saved unless the game loop calls `tick()` on the result.
        """
        parts = self._parts

        def start(slots: Sequence[str]) -> Future[SaveInfo]:
            write = partial(write_to_oldest, parts.reader, slots, self._live.capture(), parts.config.warn)
            return parts.background.submit(write)

        return Autosave(parts.names.slot(name), every, keep, start, parts.background.raise_unseen)

    def flush(self) -> None:
        """Wait for the saves under way, and raise any failure that was not taken from its future."""
        self._idle().background.raise_unseen()

    def close(self) -> None:
        """`flush`, and wait for a sync under way. The store stays open, as other managers may share it."""
        self._parts.syncs.wait()
        self.flush()
        remove_dropped(self.store.chunks)

    # Loading

    def resume(self, slot: S | SlotName | None = None) -> LoadResult:
        """The Continue button: load `slot`, or else the latest save, with fallback.

        Where there is no save it starts a new game, as `reset` does, and returns `NOT_FOUND`. Any other failure
        raises, and changes nothing.
        """
        if slot is None:
            result = load_latest(self._idle(), self._load)
        else:
            result = self.load(slot, fallback=True, missing_ok=True)
        if not result.ok:
            self.reset()
        return result

    def load(
        self, slot: S | SlotName, *, backup: int | None = None, fallback: bool = False, missing_ok: bool = False
    ) -> LoadResult:
        """Restore every provider from a save, or raise and change none.

        `fallback` takes the newest good backup of the same playthrough if the save is damaged. With `missing_ok`,
        an empty slot is a `NOT_FOUND` result and no error, and the game in progress stays: see `resume`.
        """
        load = Load(self._parts, *self._parts.loadable(slot, backup))
        try:
            return self._load(load, fallback)
        except NotFound as error:
            if not missing_ok:
                raise
            return failed(error, load.warnings)

    def try_load(
        self, slot: S | SlotName, *, backup: int | None = None, fallback: bool = False, missing_ok: bool = False
    ) -> LoadResult:
        """`load`, with any failure in the result, never raised. `missing_ok` makes no difference here."""
        return self._as_result(slot, backup, partial(self._load, fallback=fallback))

    async def aload(
        self, slot: S | SlotName, *, backup: int | None = None, fallback: bool = False, missing_ok: bool = False
    ) -> LoadResult:
        """`load` for asyncio. The store is read on another thread; providers and hooks run on the loop's."""
        import asyncio

        load = Load(self._parts, *self._parts.loadable(slot, backup))
        try:
            with self._live.noting_failure(load):
                await asyncio.to_thread(load.fetch, fallback=fallback, looks_for_further=True)
                return self._live.apply(load)
        except NotFound as error:
            if not missing_ok:
                raise
            return failed(error, load.warnings)

    def validate(self, slot: S | SlotName, *, backup: int | None = None, fallback: bool = False) -> LoadResult:
        """What `try_load` would say, without calling a provider or changing the store."""

        def dry_run(load: Load) -> LoadResult:
            load.fetch(fallback=fallback, repair=False, looks_for_further=True)
            with singletons_restored(on_success=True):
                return load.result(load.build_to_play(), "would load")

        return self._as_result(slot, backup, dry_run)

    def reset(self) -> None:
        """Start a new playthrough: default states, and nothing carried over. No slot refuses its first save."""
        self._idle()
        self._live.reset()

    # Snapshots

    def snapshot(self) -> Snapshot:
        """An independent copy of every provider's state, as a save and a load would make it.

        `Transient` fields therefore take their defaults.
        """
        self._idle()
        return self._live.snapshot()

    def restore(self, snapshot: Snapshot) -> None:
        """Give each provider in the snapshot a copy of its state there, or raise and change none."""
        self._idle()
        self._live.restore(snapshot)

    def read(self, slot: S | SlotName, *, backup: int | None = None, fallback: bool = False) -> Snapshot:
        """A save as a `Snapshot`, leaving the live state alone. Thread-safe."""
        load = Load(self._parts, *self._parts.loadable(slot, backup))
        load.fetch(fallback=fallback)
        return detached.read_snapshot(self._parts, load)

    def write(self, slot: S | SlotName, snapshot: Snapshot, *, force: bool = False) -> SaveInfo:
        """Save a snapshot, leaving the live state alone. Thread-safe.

        Raises `Conflict` if the slot changed since the snapshot was read from it. Any other snapshot needs
        an empty slot, or `force`.
        """
        return detached.SnapshotWrite(self._parts, {self._parts.names.slot(slot): snapshot}, force).commit()[0]

    async def aread(self, slot: S | SlotName, *, backup: int | None = None, fallback: bool = False) -> Snapshot:
        """`read`, waiting for the store on another thread."""
        import asyncio

        load = Load(self._parts, *self._parts.loadable(slot, backup))
        await asyncio.to_thread(load.fetch, fallback=fallback)
        return detached.read_snapshot(self._parts, load)

    async def awrite(self, slot: S | SlotName, snapshot: Snapshot, *, force: bool = False) -> SaveInfo:
        """`write`, waiting for the store on another thread. The snapshot is encoded before the first wait."""
        import asyncio

        write = detached.SnapshotWrite(self._parts, {self._parts.names.slot(slot): snapshot}, force)
        return (await asyncio.to_thread(write.commit))[0]

    # Players' old files

    def import_pickle(
        self, source: Source, slot: S | SlotName, key: str | None, *, version: int | Mapping[str, int] = 1
    ) -> SaveInfo:
        """Make a save in the empty `slot` from a pickle: a path, bytes or a binary file, compressed or not.

        The pickle holds the state of the provider `key`, at `version` of its schema. With `key=None` it is a dict with
        an entry for each provider. Nothing that it names is imported or called, beyond what a save could name.
        """
        from longsave.importing.pickles.file import PickleFile
        from longsave.saves.importing import import_file

        return import_file(self._idle(), PickleFile, source, self._parts.names.slot(slot), key, version)

    def import_json(
        self, source: Source, slot: S | SlotName, key: str | None, *, version: int | Mapping[str, int] = 1
    ) -> SaveInfo:
        """`import_pickle`, for JSON that the game wrote itself, with `json.dump` or pydantic."""
        from longsave.importing.json_file import JsonFile
        from longsave.saves.importing import import_file

        return import_file(self._idle(), JsonFile, source, self._parts.names.slot(slot), key, version)

    # Game servers

    def write_all(self, snapshots: Mapping[Any, Snapshot]) -> dict[Any, SaveInfo]:
        """`write` each snapshot to its slot in one transaction: all are written, or none. Thread-safe."""
        names = self._parts.names.distinct(list(snapshots))
        write = detached.SnapshotWrite(self._parts, dict(zip(names, snapshots.values(), strict=True)), False)
        return dict(zip(snapshots, write.commit(), strict=True))

    def update(
        self, slot: S | SlotName | list[Any], change: Callable[..., T], *, create: Callable[[], Snapshot] | None = None
    ) -> T:
        """Read a slot, call `change(snapshot)`, and write it. On a conflict it starts again. Thread-safe.

        Given a list of slots, `change` gets a snapshot for each, and all are written in one transaction. `create()`
        makes the snapshot for a slot that is empty. Returns the result of the last call of `change`.
        """
        return Update(self._parts, slot, change, create).run()

    async def aupdate(
        self, slot: S | SlotName | list[Any], change: Callable[..., T], *, create: Callable[[], Snapshot] | None = None
    ) -> T:
        """`update`, waiting for the store on another thread. `change` is a plain function, run on the loop's."""
        return await Update(self._parts, slot, change, create).run_async()

    def lease(self, slot: S | SlotName, *, seconds: float = 30, steal: bool = False) -> Lease:
        """A context manager, for `with` or `async with`. While it is held, only this manager can write the slot.

        It renews itself, and ends `seconds` after this process stops. If another holds one, entering raises
        `Conflict`, unless `steal` is true.
        """
        return Lease(self._parts, self._parts.names.slot(slot), seconds, steal)

    # Other devices

    def sync(self, remote: Remote, *, prefix: str = "", on_progress: OnProgress | None = None) -> SyncResult:
        """Bring the slots that start with `prefix` up to date, here and in another store or folder. Thread-safe.

        A save replaces one that it descends from. Saves that have diverged are merged, or else are returned as
        conflicts. The live state is left alone, so load a pulled slot again. Raises `StoreFailed` if the remote
        cannot be reached, and goes on from there the next time.
        """
        from longsave.saves.sync.syncing import Options, Sync

        live = self._live
        options = Options(
            prefix=prefix, on_progress=on_progress, suspects=live.unreadable_slots(), on_pulled=live.pulled
        )
        return Sync(self._parts, remote, options).run()

    def sync_in_background(
        self, remote: Remote, *, prefix: str = "", on_progress: OnProgress | None = None
    ) -> Future[SyncResult]:
        """`sync` on another thread, where `on_progress` and `merge` are called too. The game can save meanwhile."""
        return self._parts.syncs.submit(partial(self.sync, remote, prefix=prefix, on_progress=on_progress))

    async def async_sync(
        self, remote: Remote, *, prefix: str = "", on_progress: OnProgress | None = None
    ) -> SyncResult:
        """`sync` for asyncio. It runs on another thread, and `on_progress` is called on the loop's."""
        import asyncio

        call_soon: Callable[..., object] = asyncio.get_running_loop().call_soon_threadsafe
        on_loop = partial(call_soon, on_progress) if callable(on_progress) else on_progress
        return await asyncio.wrap_future(self.sync_in_background(remote, prefix=prefix, on_progress=on_loop))

    # Load menus

    def slots(self, prefix: str = "") -> list[SlotName]:
        """The slots whose names start with `prefix`, sorted. Damaged ones are listed too."""
        if not isinstance(prefix, str):
            raise InvalidRequest(f"a prefix is the start of the slots' paths, as text, not {prefix!r}.")
        return list(map(SlotName, listing.slots_in(self._idle().reader, prefix)))

    def exists(self, slot: S | SlotName, *, backup: int | None = None) -> bool:
        """Whether a save is there, loadable or not."""
        return listing.exists(self._idle().reader, *self._parts.names.copy(slot, backup))

    def info(self, slot: S | SlotName, *, backup: int | None = None) -> SaveInfo | None:
        """A save's times and versions, or None if there is no save. Only its metadata is read."""
        head = self._head(slot, backup)
        return None if head is None else info_of(head.manifest)

    def read_menu(self, slot: S | SlotName, *, backup: int | None = None) -> Any:
        """A save's menu data, migrated and checked, or None if it has none. Only its metadata is read."""
        if self._parts.registry.menu is None:
            raise RegistrationsInvalid("read_menu needs the menu data's schema. Call register_menu first.")
        head = self._head(slot, backup)
        try:
            return None if head is None else detached.menu_of(self._parts, head)
        except SaveError as error:
            raise error.within(in_words(*self._parts.names.copy(slot, backup))) from error.__cause__

    def latest(self, prefix: str = "") -> SlotName | None:
        """The slot that was played last, whatever the clock said at the time.

        Where the metadata is damaged, the newest backup counts. A slot with neither is skipped, with a warning.
        """
        slot = listing.latest(self._parts.reader, self.slots(prefix), self._parts.config.warn)
        return None if slot is None else SlotName(slot)

    def overview(self, prefix: str = "", limit: int | None = None) -> list[SlotOverview]:
        """Each slot's info and menu data, or its error, by name. Only metadata is read: see also `validate`."""
        if limit is not None and (type(limit) is not int or limit < 0):
            raise InvalidRequest(f"limit must be 0 or more, not {limit!r}.")
        return self._overviews(self.slots(prefix)[:limit])

    def playthroughs(self) -> list[SlotOverview]:
        """The newest good save of each playthrough, the last played first.

        It may be in a slot, a backup or a kept save. `load` and `read` take its `slot` in each case.
        """
        newest = listing.newest_good_saves(self._idle().reader).values()
        return self._overviews([name_of(slot, entry.copy) for slot, entry in newest])

    # Looking after slots

    def backups(self, slot: S | SlotName) -> list[int]:
        """The numbers of the backups that this slot has, newest first."""
        return backups_in(self.store.history(self._idle().names.slot(slot)))

    def kept(self, slot: S | SlotName) -> list[SlotName]:
        """The names of the saves that were moved aside from this slot, newest first. `load` and `copy` take them."""
        name = self._idle().names.slot(slot)
        labels = labels_in(self.store.history(name))
        return [name_of(name, label) for label in labels if not is_tombstone(label)]

    def delete(self, slot: S | SlotName, *, history: bool = False) -> bool:
        """Delete a save, or a kept one, and with `history` its backups and kept saves. False if nothing was there."""
        name, copy = self._parts.names.copy(slot)
        parts = self._idle()
        remove_dropped(self.store.chunks)
        was_there = moving.delete(parts.reader, name, copy, history=history, lease=parts.writer.leases.get(name))
        if copy is None:
            self._live.last_reads.pop(name, None)
        return was_there

    def delete_backup(self, slot: S | SlotName, n: int) -> bool:
        """Delete one backup. False if it was not there."""
        check_backup_number(n)
        return self.store.remove(self._idle().names.slot(slot), n)

    def delete_backups(self, slot: S | SlotName) -> int:
        """Delete all of a slot's backups, and return how many there were. Kept saves stay."""
        name = self._idle().names.slot(slot)
        with self.store.lock(name, write=False):
            return sum(self.store.remove(name, n) for n in backups_in(self.store.history(name)))

    def copy(self, a: S | SlotName, b: S | SlotName, *, backup: int | None = None, force: bool = False) -> SaveInfo:
        """Copy save `a`, or one of its backups, to slot `b` as it is, with any other files in its folder.

        What `b` held becomes a backup or is kept, as with `save`.
        The copy has the time of its original, and does not take that one's place as the `latest`.
        """
        parts = self._idle()
        source, target = parts.names.copy(a, backup), parts.names.slot(b)
        draft = moving.draft_of_copy(parts.reader, *source, target, parts.config.warn)
        return self._live.write_copy(target, draft, force)

    def rename(self, a: S | SlotName, b: S | SlotName) -> None:
        """Move slot `a`, with its backups and kept saves, to the empty slot `b`. The names may differ only in case.

        After a crash, the save is whole under one of the names or under both.
        """
        parts = self._idle()
        source, target = parts.names.slot(a), parts.names.slot(b)
        self._live.renamed(source, target, *moving.rename(parts.reader, source, target, parts.config.warn))

    def upgrade(self, slot: S | SlotName, *, on_progress: Callable[[int, int], object] | None = None) -> LoadResult:
        """Rewrite a save at today's versions and in today's format, unless it is so already.

        No provider is called, the old save is kept if it was migrated, and the save's time stays. If someone
        else writes the slot meanwhile, it starts again from their save. Chunks are migrated and committed a batch at a
        time, so an interrupted upgrade goes on where it stopped. `on_progress(done, total)` counts them.
        """
        return upgrade(self._parts, self._parts.names.slot(slot), self._live.last_reads, on_progress)

    def recover(self, slot: S | SlotName) -> bool:
        """Finish or undo an interrupted save now, as a load or a save would. False if there was none."""
        name = self._idle().names.slot(slot)
        try:
            return self._parts.reader.recovery.recover(name, self._parts.config.warn)
        except SaveError as error:
            raise error.within(in_words(name, None)) from error.__cause__

    def _idle(self) -> Parts:
        """The parts, once the saves under way have finished."""
        self._parts.background.wait()
        return self._parts

    def _head(self, slot: S | SlotName, backup: int | None) -> Head | None:
        return self._idle().reader.head(*self._parts.names.copy(slot, backup))

    def _overviews(self, names: list[SlotName]) -> list[SlotOverview]:
        return [
            line for name in names if (line := detached.overview_of(self._parts, name, self._parts.reader)) is not None
        ]

    def _load(self, load: Load, fallback: bool) -> LoadResult:
        with self._live.noting_failure(load), collector_paused():
            load.fetch(fallback=fallback, looks_for_further=True)
            return self._live.apply(load)

    def _as_result(self, slot: S | SlotName, backup: int | None, run: Callable[[Load], LoadResult]) -> LoadResult:
        load = None
        try:
            load = Load(self._parts, *self._parts.loadable(slot, backup))
            return run(load)
        except Exception as error:
            return failed(as_save_error(error), [] if load is None else load.warnings)


def parts_of(manager: SaveManager[Any]) -> Parts:
    """For the tools: a manager's config, its providers, and the parts that those make."""
    return manager._parts


def reconfigured(manager: SaveManager[Any], **changes: Any) -> SaveManager[Any]:
    """For the tools: a new manager with the same providers, and these fields of its `Config` changed."""
    other: SaveManager[Any] = object.__new__(SaveManager)
    other._assemble(dataclasses.replace(manager._parts.config, **changes), manager._parts.registry)
    return other
