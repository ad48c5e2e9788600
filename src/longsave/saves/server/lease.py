"""One owner for a slot. The store does the fencing; this keeps the lease alive and hands its id to each commit."""

from __future__ import annotations

import math
import os
import threading
from contextlib import suppress
from typing import Self

from longsave.errors import Conflict, InvalidRequest, SaveError, StoreFailed
from longsave.saves.parts import Parts

_RENEWALS_PER_TERM = 3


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
        return self._id is not None and self._store.renew_lease(self._slot, self._id, seconds=self._seconds)

    def __enter__(self) -> Self:
        import socket

        if self._id is not None or self._slot in self._parts.writer.leases:
            raise Conflict(f"this manager has a lease on slot {self._slot!r} already. Leave that one first.")
        lease, self._process = os.urandom(16).hex(), os.getpid()
        holder = f"process {self._process} on {socket.gethostname()}"
        self._store.acquire_lease(self._slot, lease, holder=holder, seconds=self._seconds, steal=self._steal)
        self._id = self._parts.writer.leases[self._slot] = lease
        self._ended = threading.Event()
        threading.Thread(target=self._renew, args=[self._ended], name="longsave lease", daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._parts.background.wait()  # A save that began under the lease must be fenced by it.
        lease, self._id = self._id, None
        self._ended.set()
        self._parts.writer.leases.pop(self._slot, None)
        if lease is not None and self._process == os.getpid():
            with suppress(StoreFailed):  # It will expire.
                self._store.release_lease(self._slot, lease)

    async def __aenter__(self) -> Self:
        import asyncio

        entering = asyncio.ensure_future(asyncio.to_thread(self.__enter__))
        try:
            return await asyncio.shield(entering)
        except asyncio.CancelledError:  # The thread goes on, and nobody would ever end what it acquires.
            with suppress(SaveError):
                await entering
                await self.__aexit__()
            raise

    async def __aexit__(self, *exception: object) -> None:
        import asyncio

        await asyncio.to_thread(self.__exit__)

    def _renew(self, ended: threading.Event) -> None:
        while not ended.wait(self._seconds / _RENEWALS_PER_TERM):
            try:
                if not self.held:
                    return
            except StoreFailed:
                continue
            except SaveError:  # The store was closed.
                return
