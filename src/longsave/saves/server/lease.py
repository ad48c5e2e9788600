"""One owner for a slot. The store does the fencing; this keeps the lease alive and hands its id to each commit."""

from __future__ import annotations

import math
import os
import threading
from contextlib import suppress
from typing import Self

from longsave.errors import InvalidRequest, LeaseConflict, SaveError, StoreFailed
from longsave.saves.parts import Parts

_RENEWALS_PER_TERM = 3
_RETRIES_PER_TERM = 30

# By manager and slot, from before the store is asked. A second lease would hand the first one's writers its id.
_entered: dict[tuple[object, str], str] = {}


class Lease:
    """What `SaveManager.lease` returns. Enter it with `with` or `async with`."""

    def __init__(self, parts: Parts, slot: str, seconds: float, steal: bool) -> None:
        if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 < seconds < math.inf:
            raise InvalidRequest(f"a lease lasts a number of seconds above 0, not {seconds!r}.")
        self._parts, self._store = parts, parts.config.store
        self._slot, self._seconds, self._steal = slot, seconds, steal
        self._id: str | None = None

    def __repr__(self) -> str:
        return f"Lease({self._slot!r})"

    @property
    def held(self) -> bool:
        """Whether it still holds. This asks the store. Once it is false, this manager's writes are refused."""
        lease = self._id
        return lease is not None and self._store.renew_lease(self._slot, lease, seconds=self._seconds)

    def __enter__(self) -> Self:
        import socket

        lease, key = os.urandom(16).hex(), (self._parts.writer, self._slot)
        if _entered.setdefault(key, lease) != lease:
            raise LeaseConflict(f"this manager has a lease on slot {self._slot!r} already. Leave that one first.")
        self._id, self._process, self._ended = lease, os.getpid(), threading.Event()
        try:
            holder = f"process {self._process} on {socket.gethostname()}"
            self._store.acquire_lease(self._slot, lease, holder=holder, seconds=self._seconds, steal=self._steal)
            threading.Thread(target=self._renew, args=[self._ended], name="longsave lease", daemon=True).start()
            self._parts.writer.leases[self._slot] = lease
        except BaseException:
            self._forget()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        if self._id is None:
            return
        try:
            self._parts.background.wait()  # A save that began under the lease must be fenced by it.
            if self._process == os.getpid():
                with suppress(SaveError):  # It will expire.
                    self._store.release_lease(self._slot, self._id)
        finally:
            self._forget()

    async def __aenter__(self) -> Self:
        import asyncio

        entering = asyncio.get_running_loop().run_in_executor(None, self.__enter__)

        async def undo() -> None:
            with suppress(SaveError):
                await entering
                await self.__aexit__()

        try:
            return await asyncio.shield(entering)
        except asyncio.CancelledError:  # The thread goes on, and nobody would ever end what it acquires.
            await asyncio.shield(undo())
            raise

    async def __aexit__(self, *exception: object) -> None:
        import asyncio

        # Cancelled while it waited for a thread, this would never run, and the lease would be renewed for ever.
        await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, self.__exit__))

    def _forget(self) -> None:
        self._id = None
        self._ended.set()
        self._parts.writer.leases.pop(self._slot, None)
        del _entered[self._parts.writer, self._slot]

    def _renew(self, ended: threading.Event) -> None:
        pause = self._seconds / _RENEWALS_PER_TERM
        while not ended.wait(pause):
            try:
                if not self.held:
                    return
                pause = self._seconds / _RENEWALS_PER_TERM
            except StoreFailed:  # The lease is running out, so the store's return must not be missed.
                pause = self._seconds / _RETRIES_PER_TERM
            except SaveError:  # The store was closed.
                return
