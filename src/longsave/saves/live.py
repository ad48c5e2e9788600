"""The game in progress: its providers' state, its playthrough, and what it knows of each slot."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from longsave.data.document import Document
from longsave.errors import InvalidRequest, NotFound, SaveError, Warn, as_save_error, restated
from longsave.saves.chunks.mapping import world_of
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
from longsave.saves.state.encoding import copy_states, write_states
from longsave.saves.state.provider import UNMADE, Provider
from longsave.saves.state.registry import Registration
from longsave.saves.state.restoring import restore_all
from longsave.saves.state.upgrading import Carried, Part
from longsave.types.records.singletons import singletons_copied, singletons_restored


class _Game(Struct, kw_only=True):
    """What belongs to the playthrough besides the providers' states. A load or a new game replaces all of it.

    `loaded_keys` are the providers that the loaded save has. `saved_to` is None unless this is a new game,
    whose first save to a slot is never refused.
    """

    playthrough: Playthrough
    carried: Carried = Carried()
    loaded_keys: frozenset[str] = frozenset()
    saved_to: set[str] | None = None


class LiveState:
    def __init__(self, parts: Parts) -> None:
        self._parts, self._registry, self._warn = parts, parts.registry, parts.config.warn
        self._game = _Game(playthrough=Playthrough())
        self._is_lenient = parts.config.is_lenient
        self._is_restoring = False
        self.last_reads: dict[str, LastRead] = {}

    def register(self, provider: Provider[Any], persist: bool) -> Registration:
        entry, game = self._registry.add(provider, persist), self._game
        if persist and entry.key in game.carried.parts:
            game.loaded_keys |= {entry.key}
            if game.carried.parts[entry.key].source is not provider:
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
                game.carried = self._carrying(entry)
            except SaveError as error:
                self._warn(f"the state of {entry.label} will not be in the next save: {error}")
        return entry is not None

    def _carrying(self, leaving: Registration) -> Carried:
        """The others are written too, to find the objects that they share with it."""
        carried, states = self._game.carried, {leaving: leaving.call("capture")}
        try:
            others = {entry: entry.call("capture") for entry in self._registry.in_order()}
            written = write_states(states | others, carried, lenient=self._is_lenient)
        except SaveError:
            written = write_states(states, carried, lenient=self._is_lenient)
        part = Part(leaving.schema.version, Document.of_plain(None), leaving.name, leaving.provider)
        if leaving not in written:
            return replace(
                carried, parts={**carried.parts, leaving.key: replace(part, world=world_of(states[leaving]).fork())}
            )
        parts = {**carried.parts, leaving.key: replace(part, document=written[leaving].document)}
        return replace(carried, parts=parts, linked={**carried.linked, **written[leaving].links})

    def try_out(self, entries: list[Registration]) -> None:
        states = {entry: entry.call("capture") for entry in entries}
        written = write_states(states, Carried(), lenient=False)
        self._parts.encoder.encode({entry: each for entry, each in written.items() if entry.persist}, self._warn, [])

    def capture(self) -> Callable[..., SaveInfo]:
        """Encode the state now. The function that is returned commits it to a slot, from any thread."""
        if self._is_restoring:
            raise InvalidRequest("a save cannot start while providers are being restored. Save after the load returns.")
        self._registry.check()
        self._registry.make_cells()
        game = self._game
        draft = self._parts.encoder.capture(game.carried, self._warn, lenient=self._is_lenient)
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

    def unreadable_slots(self) -> set[str]:
        return {slot for slot, last in list(self.last_reads.items()) if last.failure or last.keep is Reason.UNREADABLE}

    def pulled(self, slot: str) -> None:
        """A new game that began because this slot was empty must not replace what sync puts there."""
        if slot in self.last_reads and (saved_to := self._game.saved_to) is not None:
            saved_to.add(slot)

    def renamed(self, source: str, target: str, old_token: str, new_token: str) -> None:
        last = self.last_reads.pop(source, None)
        self.last_reads.pop(target, None)
        if last is not None:
            self.last_reads[target] = replace(last, token=new_token) if last.token == old_token else last

    @contextmanager
    def noting_failure(self, load: Load) -> Iterator[None]:
        """A load that failed, for whatever reason, must not be followed by a save over the evidence."""
        try:
            with singletons_restored(on_success=False):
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
        upgraded = load.build_to_play()
        self._parts.background.wait()
        states = {entry: upgraded.states.get(entry.key, UNMADE) for entry in self._registry.in_order()}
        manifest = load.fetched.head.manifest
        game = _Game(
            playthrough=Playthrough.after(manifest),
            carried=upgraded.carried,
            loaded_keys=frozenset(upgraded.states),
        )
        self._restore({**states, **self._menu_state(upgraded.menu)}, game, load.warn)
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
        states = dict.fromkeys(self._registry.in_order(memory_too=True), UNMADE)
        self._restore({**states, **self._menu_state([])}, _Game(playthrough=Playthrough(), saved_to=set()), None)

    def snapshot(self) -> Snapshot:
        self._registry.check()
        self._registry.make_cells()
        states, menu = {}, self._registry.menu
        for entry in self._registry.in_order(memory_too=True):
            entry.call("before_save")
            states[entry] = entry.call("capture")
        with singletons_copied():
            copies, carried = copy_states(states, self._game.carried, lenient=self._is_lenient)
            snapshot = Snapshot({entry.key: state for entry, state in copies.items()})
            if menu is not None:
                snapshot.menu = self._copied(menu, menu.call("capture"))
        origin = origin_of(snapshot)
        origin.priorities = {entry.key: entry.priority for entry in states}
        origin.playthrough, origin.carried = copy(self._game.playthrough), carried
        return snapshot

    def _copied(self, entry: Registration, state: Any) -> Any:
        return copy_states({entry: state}, Carried(), lenient=self._is_lenient)[0][entry]

    def restore(self, snapshot: Snapshot) -> None:
        entries, origin = entries_of(snapshot, self._registry), origin_of(snapshot)
        order = sorted(entries, key=lambda entry: origin.priorities.get(entry.key, entry.priority))
        given = {entry: entries[entry] for entry in order}
        states, carried = copy_states(given, origin.carried or Carried(), lenient=self._is_lenient)
        lacking = [entry for entry in self._registry.in_order() if entry not in states]
        menu, game = self._registry.menu, copy(self._game)
        if origin.carried is not None:
            game.carried = replace(carried, menu=game.carried.menu)
        if origin.playthrough is not None and all(entry.key in origin.absent for entry in lacking):
            # It is a whole state, so the game goes on from wherever that came from.
            states |= dict.fromkeys(lacking, UNMADE)
            game.playthrough, game.carried = copy(origin.playthrough), replace(game.carried, menu=carried.menu)
        if menu is not None and snapshot.menu is not None:
            states |= self._menu_state([self._copied(menu, snapshot.menu)])
        self._restore(states, game, self._warn)
        self.last_reads.update((slot, copy(last)) for slot, last in origin.last_reads.items() if last.keep is not None)

    def _menu_state(self, loaded: list[Any]) -> dict[Registration, Any]:
        menu = self._registry.menu
        if menu is None or menu.provider.restore is None or not (loaded or menu.first is not None):
            return {}
        return {menu: loaded[0] if loaded else menu.first_state()}

    def _restore(self, states: dict[Registration, Any], game: _Game, warn: Warn | None) -> None:
        self._parts.encoder.forget_revisions()
        was_game, was_restoring = self._game, self._is_restoring
        try:
            self._game, self._is_restoring = game, True  # A hook may take a snapshot, which belongs to the new game.
            restore_all(states, warn)
        except BaseException:
            self._game = was_game
            raise
        finally:
            self._is_restoring = was_restoring
