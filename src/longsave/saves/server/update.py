"""Read, change and write, again and again until nobody else has come between."""

from __future__ import annotations

import copy
import inspect
import random
import time
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

from longsave.errors import Conflict, InvalidRequest, LeaseConflict, NotFound, SaveError, StoreFailed
from longsave.saves.detached import SnapshotWrite, read_snapshot
from longsave.saves.loading import Load
from longsave.saves.parts import Parts
from longsave.saves.snapshot import Snapshot, entries_of
from longsave.saves.state.encoding import copy_states
from longsave.saves.state.upgrading import Carried

T = TypeVar("T")

_NOT_PLAIN = "change and create must be plain functions, not coroutines, generators or values."
_TRIES = 100
_LONGEST_PAUSE = 0.1
_jitter = random.SystemRandom()  # The game may have seeded the shared generator.


class Update(Generic[T]):
    """`_fetch` and `_commit` wait for the store. `_changed` runs the game's code."""

    def __init__(
        self, parts: Parts, slots: Any, change: Callable[..., T], create: Callable[[], Snapshot] | None
    ) -> None:
        is_lazy = inspect.isgeneratorfunction(change) or inspect.isasyncgenfunction(change)
        if is_lazy or not callable(change) or not (create is None or callable(create)):
            raise InvalidRequest(_NOT_PLAIN)
        parts.registry.check()
        self._slots = parts.names.distinct(slots if isinstance(slots, list) else [slots])
        self._parts, self._change, self._create = parts, change, create

    def run(self) -> T:
        for pause in _pauses():
            result, write = self._changed(self._fetch())
            if self._commit(write):
                return result
            time.sleep(pause)
        raise self._too_busy()

    async def run_async(self) -> T:
        import asyncio

        for pause in _pauses():
            result, write = self._changed(await asyncio.to_thread(self._fetch))
            if await asyncio.to_thread(self._commit, write):
                return result
            await asyncio.sleep(pause)
        raise self._too_busy()

    def _fetch(self) -> list[Load | None]:
        loads: list[Load | None] = []
        for slot in self._slots:
            load = Load(self._parts, slot, None)
            try:
                load.fetch()
                loads.append(load)
            except NotFound:
                if self._create is None:
                    raise
                loads.append(None)
        return loads

    def _changed(self, loads: list[Load | None]) -> tuple[T, SnapshotWrite]:
        snapshots = [self._created() if load is None else read_snapshot(self._parts, load) for load in loads]
        changing = self._parts.changing
        outer, changing.slots = getattr(changing, "slots", None), self._slots
        try:
            result = self._change(*snapshots)
        finally:
            changing.slots = outer
        if inspect.iscoroutine(result):
            result.close()
            raise InvalidRequest(_NOT_PLAIN)
        if isinstance(result, Snapshot) and not any(result is each for each in snapshots):
            raise InvalidRequest("change returned a new Snapshot, which would be lost. Change the one it is given.")
        return result, SnapshotWrite(self._parts, dict(zip(self._slots, snapshots, strict=True)), False)

    def _created(self) -> Snapshot:
        """A copy, as `create` may return one template each time, and `change` may run more than once."""
        assert self._create is not None
        template = self._create()
        states = entries_of(template, self._parts.registry)
        copies, _ = copy_states(states, Carried(), lenient=False)
        return Snapshot({entry.key: state for entry, state in copies.items()}, menu=copy.deepcopy(template.menu))

    def _commit(self, write: SnapshotWrite) -> bool:
        """False if someone else came between."""
        try:
            write.commit()
        except LeaseConflict:
            raise
        except Conflict:
            return False
        except StoreFailed as error:
            if not self._was_written(write):
                error.args = (f"{error} {self._what_became_of(write)}",)
                raise
        return True

    def _was_written(self, write: SnapshotWrite) -> bool:
        """After a lost reply. One slot can tell, as all were written or none."""
        for request in write.requests:
            if (sent := request.intent.in_doubt) is not None:
                try:
                    head = self._parts.reader.head(request.slot)
                except SaveError:
                    return False
                if head is not None and head.manifest.lineage.descends_from(sent.head.manifest.lineage):
                    return True
        return False

    def _what_became_of(self, write: SnapshotWrite) -> str:
        if any(each.intent.in_doubt for each in write.requests):
            return "It is not known whether the change was applied, so read the slot before repeating it."
        return "The change was not applied."

    def _too_busy(self) -> Conflict:
        slots = ", ".join(map(repr, self._slots))
        return Conflict(f"others wrote {slots} first, {_TRIES} times in a row. The change was not applied.")


def _pauses() -> Iterator[float]:
    return (_jitter.uniform(0, min(0.001 * 2**tries, _LONGEST_PAUSE)) for tries in range(_TRIES))
