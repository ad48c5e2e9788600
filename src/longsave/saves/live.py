"""The game in progress: its providers' state, its playthrough, and what it knows of each slot."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from longsave.archive.manifest import Menu
from longsave.data.document import Document
from longsave.errors import InvalidRequest, NotFound, SaveError, Warn, as_save_error, restated
from longsave.saves.detached import info_after
from longsave.saves.loading import Load
from longsave.saves.parts import Parts
from longsave.saves.results import LoadResult, SaveInfo
from longsave.saves.slots.history import Reason
from longsave.saves.slots.last_read import LastRead
from longsave.saves.slots.plan import Intent
from longsave.saves.slots.playthrough import Playthrough
from longsave.saves.slots.writing import Draft
from longsave.saves.snapshot import Snapshot, entries_of, origin_of
from longsave.saves.state.provider import Provider
from longsave.saves.state.registry import Registration
from longsave.saves.state.restoring import restore_all
from longsave.saves.state.upgrading import Part
from longsave.schema.schema import copy_value, model_of


class _Game(Struct, kw_only=True):
    """What belongs to the playthrough besides the providers' states. A load or a new game replaces all of it.

    `carried` and `carried_menu` are the data that nothing registered takes. `loaded_keys` are the providers that
    the loaded save has. `saved_to` is None unless this is a new game, whose first save to a slot is never refused.
    """

    playthrough: Playthrough
    carried: dict[str, Part] = {}
    carried_menu: Menu | None = None
    loaded_keys: frozenset[str] = frozenset()
    saved_to: set[str] | None = None


class LiveState:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._registry, self._warn = parts, parts.registry, parts.config.warn
        self._game = _Game(playthrough=Playthrough())
        self._is_restoring = False
        self.last_reads: dict[str, LastRead] = {}

    def register(self, provider: Provider[Any], persist: bool) -> Registration:
        entry, game = self._registry.add(provider, persist), self._game
        if persist and entry.key in game.carried:
            game.loaded_keys |= {entry.key}
            if game.carried[entry.key].source is not provider:
                self._keep_saves_with(entry.key)
                self._warn(
                    f"{entry.label} was registered after the load, so it lacks the data that the save has for it. "
                    "The next save replaces that, and keeps the old save. Register it before loading, or load again."
                )
        return entry

    def _keep_saves_with(self, key: str) -> None:
        for last in self.last_reads.values():
            if last.head is not None and any(entry.key == key for entry in last.head.manifest.entries or ()):
                last.keep = last.keep or Reason.DROPPED

    def unregister(self, provider_or_key: Provider[Any] | str) -> bool:
        entry, game = self._registry.remove(provider_or_key), self._game
        if entry is not None and entry.persist and entry.key in game.loaded_keys:
            try:
                document = Document.of_columns(model_of(entry.schema).write(entry.call("capture")).columns)
                part = Part(entry.schema.version, document, entry.name, entry.provider)
                game.carried = {**game.carried, entry.key: part}
            except SaveError as error:
                self._warn(f"the state of {entry.label} will not be in the next save: {error}")
        return entry is not None

    def try_out(self, entries: list[Registration]) -> None:
        states = {entry: entry.call("capture") for entry in entries}
        self._parts.encoder.encode({entry: state for entry, state in states.items() if entry.persist}, self._warn, [])
        for entry, state in states.items():
            if not entry.persist:
                with entry.named_in_errors():
                    model_of(entry.schema).write(state)

    def capture(self) -> Callable[..., SaveInfo]:
        """Encode the state now. The function that is returned commits it to a slot, from any thread."""
        if self._is_restoring:
            raise InvalidRequest("a save cannot start while providers are being restored. Save after the load returns.")
        self._registry.check()
        game = self._game
        draft = self._parts.encoder.capture(game.carried, game.carried_menu, self._warn)
        draft = replace(draft, playthrough=game.playthrough)

        def commit(slot: str, *, force: bool = False, overrides_conflict: bool = False) -> SaveInfo:
            intent = Intent(
                last_read=self.last_reads.get(slot),
                force=force,
                overrides_refusal=game.saved_to is not None and slot not in game.saved_to,
                overrides_conflict=overrides_conflict,
            )
            written = self.last_reads[slot] = self._parts.writer.write(slot, draft, intent, self._warn)
            if game.saved_to is not None:
                game.saved_to.add(slot)
            return info_after(written)

        return commit

    def write_copy(self, slot: str, draft: Draft, force: bool) -> SaveInfo:
        last_read = self.last_reads.get(slot)
        written = self._parts.writer.write(slot, draft, Intent(last_read=last_read, force=force), self._warn)
        if last_read is not None:
            self.last_reads[slot] = written
        return info_after(written)

    def renamed(self, source: str, target: str, old_token: str, new_token: str) -> None:
        last = self.last_reads.pop(source, None)
        self.last_reads.pop(target, None)
        if last is not None:
            self.last_reads[target] = replace(last, token=new_token) if last.token == old_token else last

    @contextmanager
    def noting_failure(self, load: Load) -> Iterator[None]:
        """A load that failed, for whatever reason, must not be followed by a save over the evidence."""
        try:
            yield
        except Exception as error:
            known = as_save_error(error)
            if load.copy is None:
                failure = None if isinstance(error, NotFound) else restated(known, str(known))
                self.last_reads[load.slot] = LastRead(failure=failure)
            if known is error:
                raise
            raise known from error

    def apply(self, load: Load) -> LoadResult:
        """Restore the providers from a load that has been fetched."""
        upgraded = load.build()
        self._parts.background.wait()
        states = self._filled(upgraded.states, self._registry.in_order(), load.warn)
        manifest = load.fetched.head.manifest
        game = _Game(
            playthrough=Playthrough.after(manifest),
            carried=upgraded.carried,
            carried_menu=manifest.menu,
            loaded_keys=frozenset(upgraded.states),
        )
        self._restore({**states, **self._menu_state(upgraded.menu)}, game)
        if (last_read := load.fetched.last_read) is not None:
            before = self.last_reads.get(load.slot)
            if load.copy is not None and before is not None:  # Loading a backup says nothing new of the save in place.
                if before.failure is not None:
                    last_read.keep = Reason.UNREADABLE
                elif before.token == last_read.token:
                    last_read.keep = last_read.keep or before.keep
            self.last_reads[load.slot] = last_read
        return load.result(upgraded, "was loaded")

    def reset(self) -> None:
        self._registry.check()
        states = self._filled({}, self._registry.in_order(memory_too=True), None)
        self._restore({**states, **self._menu_state([])}, _Game(playthrough=Playthrough(), saved_to=set()))

    def snapshot(self) -> Snapshot:
        self._registry.check()
        snapshot, game = Snapshot(), self._game
        origin = origin_of(snapshot)
        for entry in self._registry.in_order(memory_too=True):
            entry.call("before_save")
            snapshot[entry.key] = _copied(entry, entry.call("capture"))
            origin.priorities[entry.key] = entry.priority
        if (menu := self._registry.menu) is not None:
            snapshot.menu = _copied(menu, menu.call("capture"))
        origin.playthrough, origin.carried, origin.stored_menu = copy(game.playthrough), game.carried, game.carried_menu
        return snapshot

    def restore(self, snapshot: Snapshot) -> None:
        entries, origin = entries_of(snapshot, self._registry), origin_of(snapshot)
        order = sorted(entries, key=lambda entry: origin.priorities.get(entry.key, entry.priority))
        states = {entry: _copied(entry, entries[entry]) for entry in order}
        lacking = [entry for entry in self._registry.in_order() if entry not in states]
        menu, game = self._registry.menu, copy(self._game)
        if origin.playthrough is not None and all(entry.key in origin.absent for entry in lacking):
            # It is a whole state, so the game goes on from wherever that came from.
            states |= self._filled({}, lacking, self._warn)
            game.playthrough, game.carried_menu = copy(origin.playthrough), origin.stored_menu
        if origin.carried is not None:
            game.carried = origin.carried
        if menu is not None and snapshot.menu is not None:
            states |= self._menu_state([_copied(menu, snapshot.menu)])
        self._restore(states, game)
        self.last_reads.update((slot, copy(last)) for slot, last in origin.last_reads.items() if last.keep is not None)

    def _filled(
        self, states: dict[str, Any], entries: Sequence[Registration], warn: Warn | None
    ) -> dict[Registration, Any]:
        filled = {}
        for entry in entries:
            if entry.key in states:
                filled[entry] = states[entry.key]
            elif default := entry.default():
                filled[entry] = default[0]
            else:
                filled[entry] = entry.first_state()
                if warn is not None:
                    warn(f"{entry.label} is not in the save and has no default state, so it is as it was registered.")
        return filled

    def _menu_state(self, loaded: list[Any]) -> dict[Registration, Any]:
        menu = self._registry.menu
        if menu is None or menu.provider.restore is None or not (loaded or menu.first is not None):
            return {}
        return {menu: loaded[0] if loaded else menu.first_state()}

    def _restore(self, states: dict[Registration, Any], game: _Game) -> None:
        self._parts.encoder.forget_revisions()
        was_game, was_restoring = self._game, self._is_restoring
        try:
            self._game, self._is_restoring = game, True  # A hook may take a snapshot, which belongs to the new game.
            restore_all(states)
        except BaseException:
            self._game = was_game
            raise
        finally:
            self._is_restoring = was_restoring


def _copied(entry: Registration, state: Any) -> Any:
    with entry.named_in_errors():
        return copy_value(entry.schema, state)
