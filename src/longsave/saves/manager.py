"""`SaveManager`: the calls that save and restore the game's live state."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

from longsave.data.collector import collector_paused
from longsave.data.document import Document
from longsave.errors import InvalidRequest, NotFound, SaveError, Warn
from longsave.saves.autosave import Autosave, write_to_oldest
from longsave.saves.detached import DetachedOperations, Reading, as_save_error
from longsave.saves.memory import Seen
from longsave.saves.provider import Cell, Provider
from longsave.saves.registry import Registration
from longsave.saves.restoring import restore_all
from longsave.saves.results import LoadResult, SaveInfo, SlotName, failed, info_of
from longsave.saves.slots import S
from longsave.saves.snapshot import Snapshot, origin_of
from longsave.saves.upgrading import Part
from longsave.saves.writing import Draft
from longsave.schema.schema import Schema, as_schema, copy_value, model_of

if TYPE_CHECKING:
    from concurrent.futures import Future

    from typing_extensions import TypeForm

T = TypeVar("T")


class SaveManager(DetachedOperations[S]):
    """Saves the game's providers to slots in a folder or another store, and loads them back.

    - `serializer` and `transforms` are the format that is written. Built-in formats without a key are always
      read, unless this one encrypts; `also_read` lists others, as `(serializer, transforms)`.
    - `backups` is how many earlier saves each slot keeps.
    - `version` and `migrations` version the whole save; `assume_version` is for saves that do not say theirs.
    - `slot_path` turns the game's own slot identities into relative paths, and `file_name` a provider's key
      into its file's base name.
    - `missing_file="skip"` loads a save that has no manifest even if a provider's file is absent.
    - `editable` accepts edits by hand, as a settings file should.
    - `signer` seals each save, and `verifier` refuses any that is not properly sealed.
    - `on_warning` is given each warning. By default they go to the `longsave` logger.

    A manager is cheap, and many can share a store. Use one from a single thread, except for `read` and `write`.
    """

    _is_restoring = False
    _loaded_keys: frozenset[str] = frozenset()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @overload
    def track(
        self, key: str, schema: Schema[T], *, default: Callable[[], T] | None = None, priority: int = 0
    ) -> Cell[T]: ...
    @overload
    def track(
        self, key: str, schema: TypeForm[T], *, default: Callable[[], T] | None = None, priority: int = 0
    ) -> Cell[T]: ...
    def track(self, key: str, schema: Any, *, default: Callable[[], Any] | None = None, priority: int = 0) -> Cell[Any]:
        """Register a value, and return the `Cell` that holds it.

        `default` makes its first value, when that is needed. Without one, the type itself is called.
        """
        cell = Cell(key, as_schema(schema), default, priority)
        self.register(cell)
        return cell

    def register(self, p: Provider[Any], *, persist: bool = True) -> None:
        """Add a provider. Without `persist` it is in snapshots only, and never in a save."""
        self._wait()
        entry = self._registry.add(p, persist)
        if persist and entry.key in self._carried:
            self._loaded_keys |= {entry.key}
            if self._carried[entry.key].source is not p:
                self._memory.keep_saves_with(entry.key)
                self._warn(
                    f"{entry.label} was registered after the load, so it lacks the data that the save has for it. "
                    "The next save replaces that, and keeps the old save. Register it before loading, or load again."
                )

    def try_register(self, p: Provider[Any], *, persist: bool = True) -> SaveError | None:
        """Add a provider, such as a mod's, only if it can be captured and encoded. Returns the error, or None."""
        try:
            self.register(p, persist=persist)
        except SaveError as error:
            return error
        try:
            self._try_out([self._registry.entries[p.key]])
        except SaveError as error:
            self._registry.remove(p)
            return error
        return None

    def unregister(self, p: Provider[Any] | str, /) -> bool:
        """Remove a provider, given itself or its key. False if it was not registered.

        If it was in the loaded save, its state as it is now is carried into the next ones, like a missing mod's.
        """
        self._wait()
        entry = self._registry.remove(p)
        if entry is not None and entry.persist and entry.key in self._loaded_keys:
            try:
                document = Document.of_columns(model_of(entry.schema).write(entry.call("capture")).columns)
                part = Part(entry.schema.version, document, entry.name, entry.provider)
                self._carried = {**self._carried, entry.key: part}
            except SaveError as error:
                self._warn(f"the state of {entry.label} will not be in the next save: {error}")
        return entry is not None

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
        """Store the game's own menu data in each save's metadata, where `read_menu` gets it without the rest."""
        self._wait()
        self._registry.set_menu(schema, capture, restore)

    def validate_registrations(self) -> None:
        """Capture and encode everything once, so that a mistake shows at start-up, not at the first save."""
        self._wait()
        self._registry.check()
        self._try_out(self._registry.in_order(memory_too=True))
        if (menu := self._registry.menu) is not None:
            self._encoder.menu(menu.call("capture"))

    def save(self, slot: S | SlotName, *, force: bool = False) -> SaveInfo:
        """Save every provider, and return once the save is durable.

        A save that is damaged, newer, or changed by someone else is not replaced. With `force` it is kept
        aside (see `kept`), and the new save starts a new playthrough.
        """
        name = self._names.slot(slot)
        self._wait()
        return self._commit(name, self._capture(), force)

    def save_in_background(self, slot: S | SlotName, *, force: bool = False) -> Future[SaveInfo]:
        """Capture and encode now, and leave compressing, hashing and writing to another thread."""
        return self._background.submit(partial(self._commit, self._names.slot(slot), self._capture(), force))

    async def asave(self, slot: S | SlotName, *, force: bool = False) -> SaveInfo:
        """`save` for asyncio. Providers are called on the loop's thread, before the first wait."""
        import asyncio

        return await asyncio.wrap_future(self.save_in_background(slot, force=force))

    def autosave(self, name: S | SlotName, *, every: float | timedelta, keep: int = 3) -> Autosave:
        """Save in the background every so many seconds, to the oldest of the slots `name-1` to `name-<keep>`."""
        return Autosave(self._names.slot(name), every, keep, self._save_to_oldest, self._background.raise_unseen)

    def flush(self) -> None:
        """Wait for the saves under way, and raise a failure of one that nobody has seen."""
        self._wait()
        self._background.raise_unseen()

    def close(self) -> None:
        """`flush`, for when the game ends. The store stays open, as other managers may share it."""
        self.flush()

    def load(
        self,
        slot: S | SlotName,
        *,
        backup: int | None = None,
        fallback: bool = False,
        missing_ok: bool = False,
    ) -> LoadResult:
        """Restore every provider from a save, or raise and change none.

        `fallback` takes the newest good backup if the save is damaged. With `missing_ok`, an empty slot is a
        `NOT_FOUND` result and no error.
        """
        reading = Reading(self, *self._loadable(slot, backup))
        try:
            return self._load(reading, fallback)
        except NotFound as error:
            if not missing_ok:
                raise
            return failed(error, reading.warnings)

    def try_load(
        self,
        slot: S | SlotName,
        *,
        backup: int | None = None,
        fallback: bool = False,
        missing_ok: bool = False,
    ) -> LoadResult:
        """`load`, with any failure in the result, never raised. `missing_ok` makes no difference here."""
        reading = None
        try:
            reading = Reading(self, *self._loadable(slot, backup))
            return self._load(reading, fallback)
        except Exception as error:
            return failed(as_save_error(error), [] if reading is None else reading.warnings)

    async def aload(
        self,
        slot: S | SlotName,
        *,
        backup: int | None = None,
        fallback: bool = False,
        missing_ok: bool = False,
    ) -> LoadResult:
        """`load` for asyncio. The store is read on another thread; providers and hooks run on the loop's."""
        import asyncio

        reading = Reading(self, *self._loadable(slot, backup))
        try:
            with self._remembering(reading):
                await asyncio.to_thread(reading.fetch, fallback=fallback)
                return self._apply(reading)
        except NotFound as error:
            if not missing_ok:
                raise
            return failed(error, reading.warnings)

    def snapshot(self) -> Snapshot:
        """An independent copy of every provider's state, as a save and a load would make it."""
        self._wait()
        self._registry.check()
        snapshot = Snapshot()
        origin = origin_of(snapshot)
        for entry in self._registry.in_order(memory_too=True):
            entry.call("before_save")
            snapshot[entry.key] = _copied(entry, entry.call("capture"))
            origin.priorities[entry.key] = entry.priority
        if (menu := self._registry.menu) is not None:
            snapshot.menu = _copied(menu, menu.call("capture"))
        origin.carried = self._carried
        return snapshot

    def restore(self, snapshot: Snapshot) -> None:
        """Give each provider in the snapshot a copy of its state there, or raise and change none."""
        self._wait()
        entries, origin = self._entries_of(snapshot), origin_of(snapshot)
        order = sorted(entries, key=lambda entry: origin.priorities.get(entry.key, entry.priority))
        states = {entry: _copied(entry, entries[entry]) for entry in order}
        menu = self._registry.menu
        if menu is not None and menu.provider.restore is not None and snapshot.menu is not None:
            states[menu] = _copied(menu, snapshot.menu)
        self._restore(states, self._carried if origin.carried is None else origin.carried)
        self._memory.slots.update((slot, copy(seen)) for slot, seen in origin.seen.items() if seen.keep is not None)

    def reset(self) -> None:
        """Start a new game: default states, and nothing carried over. Its first save to a slot acts as forced."""
        self._wait()
        self._registry.check()
        entries = self._registry.in_order(memory_too=True)
        self._restore(self._filled({}, entries, self._warn, "has no default state"), {})
        self._loaded_keys = frozenset()
        self._memory.start_afresh()

    def _try_out(self, entries: list[Registration]) -> None:
        states = {entry: entry.call("capture") for entry in entries}
        self._encoder.encode({entry: state for entry, state in states.items() if entry.persist}, self._warn, [])
        for entry, state in states.items():
            if not entry.persist:
                with entry.named_in_errors():
                    model_of(entry.schema).write(state)

    def _capture(self) -> Draft:
        if self._is_restoring:
            raise InvalidRequest("a save cannot start while providers are being restored. Save after the load returns.")
        self._registry.check()
        return self._encoder.capture(self._carried, self._warn)

    def _commit(self, slot: str, draft: Draft, force: bool = False) -> SaveInfo:
        force = force or self._memory.is_first_save_of_new_game(slot)
        seen = self._writer.write(slot, draft, self._memory.slots.get(slot), self._warn, force=force)
        self._memory.saved(slot, seen)
        assert seen.head is not None
        return info_of(seen.head.manifest)

    def _save_to_oldest(self, slots: Sequence[str]) -> Future[SaveInfo]:
        write = partial(self._commit, draft=self._capture())
        return self._background.submit(partial(write_to_oldest, self._reader, slots, write, self._warn))

    def _load(self, reading: Reading, fallback: bool) -> LoadResult:
        with self._remembering(reading), collector_paused():
            reading.fetch(fallback=fallback)
            return self._apply(reading)

    @contextmanager
    def _remembering(self, reading: Reading) -> Iterator[None]:
        """A load that failed, for whatever reason, must not be followed by a save over the evidence."""
        try:
            yield
        except Exception as error:
            known = as_save_error(error)
            if reading.copy is None and isinstance(error, NotFound):
                self._memory.slots[reading.slot] = Seen()
            elif reading.copy is None:
                self._memory.failed(reading.slot, known)
            if known is error:
                raise
            raise known from error

    def _apply(self, reading: Reading) -> LoadResult:
        upgraded = reading.build()
        self._wait()
        why = "is not in the save, and has no default state"
        states = self._filled(upgraded.states, self._registry.in_order(), reading.warn, why)
        menu = self._registry.menu
        if menu is not None and menu.provider.restore is not None and upgraded.menu:
            states[menu] = upgraded.menu[0]
        self._restore(states, upgraded.carried)
        self._loaded_keys = frozenset(upgraded.states)
        self._memory.loaded()
        if (seen := reading.fetched.seen) is not None:
            self._memory.note(reading.slot, seen, from_backup=reading.copy is not None)
        return reading.result(upgraded, "was loaded")

    def _filled(
        self, states: dict[str, Any], entries: list[Registration], warn: Warn, why: str
    ) -> dict[Registration, Any]:
        filled = {}
        for entry in entries:
            if entry.key in states:
                filled[entry] = states[entry.key]
            elif default := entry.default():
                filled[entry] = default[0]
            else:
                warn(f"{entry.label} {why}, so it stays as it is.")
        return filled

    def _restore(self, states: dict[Registration, Any], carried: dict[str, Part]) -> None:
        self._encoder.forget_revisions()
        was_carried, was_restoring = self._carried, self._is_restoring
        self._carried, self._is_restoring = carried, True  # A hook may take a snapshot, which must carry the new data.
        try:
            restore_all(states)
        except BaseException:
            self._carried = was_carried
            raise
        finally:
            self._is_restoring = was_restoring


def _copied(entry: Registration, state: Any) -> Any:
    with entry.named_in_errors():
        return copy_value(entry.schema, state)
