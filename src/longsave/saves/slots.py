"""The half of `SaveManager` that looks after slots, and never touches the game's live state."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Generic, Literal

from longsave.archive.archive import Archive, Head, Opened
from longsave.archive.format import Format
from longsave.errors import BackupsDisabled, InvalidRequest, RegistrationsInvalid, SaveError, StoreFailed
from longsave.formats.json import Json
from longsave.formats.serializer import Serializer
from longsave.formats.transforms import Transform
from longsave.limits import Limits
from longsave.saves.encoding import Encoder
from longsave.saves.memory import Memory
from longsave.saves.names import Names, check_backup_number, copy_name, kept_name
from longsave.saves.reading import SlotReader
from longsave.saves.recovery import is_damage
from longsave.saves.registry import Registry
from longsave.saves.results import SaveInfo, SlotName, SlotOverview, info_of
from longsave.saves.upgrading import Part, SaveMigration, Upgrader
from longsave.saves.writing import Draft, Signer, SlotWriter
from longsave.schema.schema import log_warning
from longsave.signing import Verifier
from longsave.stores.local.folder import FolderStore
from longsave.stores.names import MAX_BACKUPS
from longsave.stores.protocol import Store

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    from longsave.saves.background import BackgroundWriter

    S = TypeVar("S", default=str)
else:
    from typing import TypeVar

    S = TypeVar("S")


class SlotOperations(Generic[S]):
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
        signer: Signer | None = None,
        verifier: Verifier | None = None,
        limits: Limits = Limits(),  # noqa: B008
        on_warning: Callable[[str], object] | None = None,
    ) -> None:
        if type(backups) is not int or not 0 <= backups <= MAX_BACKUPS:
            raise InvalidRequest(f"backups must be from 0 to {MAX_BACKUPS}, not {backups!r}.")
        _check_functions(slot_path=slot_path, file_name=file_name, signer=signer, on_warning=on_warning)
        if not isinstance(limits, Limits) or not isinstance(verifier, Verifier | None):
            raise InvalidRequest("limits takes a Limits(...), and verifier a Verifier(...) or None.")
        self._store, self._backups = _store_for(store_or_path), backups
        self._on_warning = log_warning if on_warning is None else on_warning
        self._names, self._registry, self._memory = Names(slot_path), Registry(file_name), Memory()
        self._format = _format_of((serializer, transforms))
        formats = [self._format, *map(_format_of, also_read if isinstance(also_read, Iterable) else [also_read])]
        archive = Archive(formats, limits, editable=editable, keys_by_name=self._registry.keys_by_name)
        self._upgrader = Upgrader(self._registry, limits, version, migrations, assume_version, missing_file)
        self._encoder = Encoder(self._registry, self._format, limits, version)
        self._reader = SlotReader(self._store, archive, backups, verifier)
        self._writer = SlotWriter(self._reader, backups, signer, verifier, self._upgrader.is_older)
        self._carried: dict[str, Part] = {}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._store!r})"

    @property
    def store(self) -> Store:
        """Where the slots are kept."""
        return self._store

    def slots(self, prefix: str = "") -> list[SlotName]:
        """The slots whose names start with `prefix`, sorted. Damaged ones are listed too."""
        if not isinstance(prefix, str):
            raise InvalidRequest(f"a prefix is the start of the slots' paths, as text, not {prefix!r}.")
        self._wait()
        return sorted(map(SlotName, self._store.slots(prefix)))

    def exists(self, slot: S | SlotName, *, backup: int | None = None) -> bool:
        """Whether a save is there, loadable or not."""
        name, copy = self._names.copy(slot, backup)
        self._wait()
        with self._store.lock(name, write=False):
            stored = self._reader.stored(name, copy, metadata_only=True)
            if stored is not None and not stored.files and not stored.problem:  # It has no metadata.
                return copy is None and name in self._store.slots(name)
            return stored is not None or (copy is None and bool(self._store.leftovers(name)))

    def info(self, slot: S | SlotName, *, backup: int | None = None) -> SaveInfo | None:
        """What a save says of itself, or None if there is none. Only its metadata is read."""
        head = self._head(slot, backup)
        return None if head is None else info_of(head.manifest)

    def read_menu(self, slot: S | SlotName, *, backup: int | None = None) -> Any:
        """A save's menu data, migrated and checked, or None if it has none. Only its metadata is read."""
        if self._registry.menu is None:
            raise RegistrationsInvalid("read_menu needs the menu data's schema. Call register_menu first.")
        head = self._head(slot, backup)
        try:
            return None if head is None else self._menu_of(head)
        except SaveError as error:
            raise error.within(copy_name(*self._names.copy(slot, backup))) from error.__cause__

    def latest(self, prefix: str = "") -> SlotName | None:
        """The slot that was written last, for a Continue button.

        Where the metadata is damaged, the newest backup gives the time. A slot with no time is passed over.
        """
        times = {}
        for slot in self.slots(prefix):
            try:
                if (head := self._reader.head(slot)) is not None:
                    times[slot] = head.manifest.written_at
            except StoreFailed:
                raise
            except SaveError as error:
                if is_damage(error) and (earlier := self._reader.earlier(slot)):
                    times[slot] = earlier[0][1].manifest.written_at
                else:
                    self._warn(f"latest() passed over a save whose time cannot be read: {error}")
        return max(times, key=times.__getitem__, default=None)

    def overview(self, prefix: str = "", limit: int | None = None) -> list[SlotOverview]:
        """Each slot's info and menu data, or its error, by name. Only metadata is read: see also `validate`."""
        if limit is not None and (type(limit) is not int or limit < 0):
            raise InvalidRequest(f"limit must be 0 or more, not {limit!r}.")
        lines = []
        for slot in self.slots(prefix)[:limit]:
            info = menu = problem = None
            try:
                if (head := self._reader.head(slot)) is None:
                    continue
                info = info_of(head.manifest)
                menu = self._menu_of(head)
                self._upgrader.is_older(head.manifest)
            except SaveError as error:
                problem = error
            lines.append(SlotOverview(slot, info, menu, problem))
        return lines

    def backups(self, slot: S | SlotName) -> list[int]:
        """The numbers of the backups that this slot has, newest first."""
        name = self._names.slot(slot)
        self._wait()
        return sorted(copy for copy in self._store.history(name) if isinstance(copy, int))

    def kept(self, slot: S | SlotName) -> list[SlotName]:
        """The names of the saves that were moved aside from this slot, newest first. `load` and `copy` take them."""
        name = self._names.slot(slot)
        self._wait()
        return [kept_name(name, label) for label in self._reader.keeper.labels(name)]

    def delete(self, slot: S | SlotName, *, history: bool = False) -> bool:
        """Delete a save, or a kept one, and with `history` its backups and kept saves. False if nothing was there."""
        name, copy = self._names.copy(slot)
        self._wait()
        if copy is not None:
            return self._store.remove(name, copy)
        with self._store.lock(name, write=False):
            # Settled first, and the save last, so that a crash cannot bring an older copy back.
            leftovers = self._store.leftovers(name)
            with suppress(SaveError):
                self._reader.recovery.recover(name, lambda _: None)
            copies = [*self._store.leftovers(name), *(self._store.history(name) if history else ()), None]
            removed = [self._store.remove(name, each) for each in copies]
        self._memory.slots.pop(name, None)
        return any(removed) or bool(leftovers)

    def delete_backup(self, slot: S | SlotName, n: int) -> bool:
        """Delete one backup. False if it was not there."""
        name, copy = self._names.copy(slot, n)
        check_backup_number(n)
        self._wait()
        return self._store.remove(name, copy)

    def delete_backups(self, slot: S | SlotName) -> int:
        """Delete all of a slot's backups, and return how many there were. Kept saves stay."""
        name = self._names.slot(slot)
        self._wait()
        with self._store.lock(name, write=False):
            return sum(self._store.remove(name, n) for n in self.backups(SlotName(name)))

    def copy(self, a: S | SlotName, b: S | SlotName, *, backup: int | None = None, force: bool = False) -> SaveInfo:
        """Copy save `a`, or one of its backups, to slot `b` as it is. What `b` held is treated as by `save`."""
        (name, copy), target = self._names.copy(a, backup), self._names.slot(b)
        self._wait()
        check = partial(_checked_for_copying, limits=self._reader.archive.limits)
        opened = self._reader.fetch(name, copy, check, self._warn).parsed
        head, seen = opened.head, self._memory.slots.get(target)
        contents = list(opened.contents.values())
        draft = Draft(
            format=head.format,
            contents=contents,
            version=head.manifest.version,
            menu=head.manifest.menu,
            source=head,
        )
        written = self._writer.write(target, draft, seen, self._warn, force=force)
        if seen is not None:
            self._memory.slots[target] = written
        assert written.head is not None
        return info_of(written.head.manifest)

    def recover(self, slot: S | SlotName) -> bool:
        """Settle an interrupted save now, as a load or a save would. False if there was nothing to settle."""
        name = self._names.slot(slot)
        self._wait()
        try:
            return self._reader.recovery.recover(name, self._warn)
        except SaveError as error:
            raise error.within(copy_name(name, None)) from error.__cause__

    def _head(self, slot: S | SlotName, backup: int | None) -> Head | None:
        name, copy = self._names.copy(slot, backup)
        self._wait()
        return self._reader.head(name, copy)

    def _menu_of(self, head: Head) -> Any:
        return next(iter(self._upgrader.menu(head.manifest.menu, self._warn)), None)

    def _loadable(self, slot: S | SlotName, backup: int | None) -> tuple[str, int | str | None]:
        if backup is not None:
            if not self._backups:
                raise BackupsDisabled("this manager keeps no backups. Make it with SaveManager(backups=2).")
            check_backup_number(backup, self._backups)
        located = self._names.copy(slot, backup)
        self._registry.check()
        return located

    def _warn(self, message: str) -> None:
        try:
            self._on_warning(message)
        except Exception:  # The save or load has happened, and must not seem to have failed.
            log_warning(f"{message} (on_warning raised when it was told.)")

    @cached_property
    def _background(self) -> BackgroundWriter:
        from longsave.saves.background import BackgroundWriter

        return BackgroundWriter()

    def _wait(self) -> None:
        if "_background" in vars(self):
            self._background.wait()


def _check_functions(**options: object) -> None:
    for name, given in options.items():
        if given is not None and not callable(given):
            raise InvalidRequest(f"{name} must be a function, not {given!r}.")


def _format_of(pair: Any) -> Format:
    if not isinstance(pair, tuple | list) or len(pair) != 2 or not isinstance(pair[1], Iterable):
        raise InvalidRequest(
            "a format is a serializer and a list of transforms. Write transforms=[Gzip()], or "
            "also_read=[(Json(), [Gzip()])]."
        )
    return Format(*pair)


def _checked_for_copying(opened: Opened, limits: Limits) -> Opened:
    """The copy gets checksums, which must not vouch for files that nothing has looked at."""
    if not opened.head.manifest.has_checksums:
        for content in opened.contents.values():
            content.document(limits)
    return opened


def _store_for(given: Store | str | os.PathLike[str]) -> Store:
    if isinstance(given, str) and "://" in given:
        raise InvalidRequest("a URL is not a folder. Pass PostgresStore(url) or S3Store(url), from longsave.stores.")
    if isinstance(given, str | os.PathLike):
        return FolderStore(given)
    if isinstance(given, type) or not hasattr(given, "commit"):
        raise InvalidRequest(f"{given!r} is neither a folder nor a store.")
    return given
