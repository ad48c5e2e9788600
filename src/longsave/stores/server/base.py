"""What the two server stores share: trying again, and finding out what became of a lost answer."""

from __future__ import annotations

import hashlib
import math
import random
import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias, TypeVar

from longsave.errors import InvalidRequest, SaveError, StoreFailed
from longsave.stores.names import check_name, check_slot
from longsave.stores.protocol import Copy, Leftover, Store, Stored, changed_meanwhile
from longsave.stores.server.commit_ids import Writers, new_id, reaches_back
from longsave.stores.server.packing import Packed, pack

T = TypeVar("T")

Place: TypeAlias = int | str | None
"""A `Copy` that a server can have: a commit is one step, so there are no leftovers."""

_DOUBTS_REMEMBERED = 100_000  # An outage leaves one for every player who is online. Each is under 200 bytes.
_jitter = random.SystemRandom()  # The game may have seeded the shared generator.


class Failure(Exception):
    """A request that did not work, described without secrets. It never leaves the store."""


class Refused(Failure):
    """Asking again will not help."""


class Interrupted(Failure):
    """No usable answer came. The server may have acted all the same."""


class Overtaken(Failure):
    """Another writer got in between two steps. Nothing was changed."""


@dataclass
class Commit:
    slot: str
    id: str
    packed: Packed
    expected: str | None
    backups: int
    keep_as: str | None


class ServerStore(Store):
    """A store behind a network. A subclass makes single attempts, each of which is safe to repeat."""

    is_remote = True

    def __init__(self, address: str, timeout: float, secrets: Iterable[str | None]) -> None:
        if not 0 < timeout < math.inf:
            raise InvalidRequest(f"timeout={timeout!r} cannot be used. Give a number of seconds above 0.")
        self._address = address
        self._timeout = timeout
        self._secrets = sorted(filter(None, secrets), key=len, reverse=True)
        self._closed = False
        self._writers = Writers()
        self._doubts: dict[bytes, str] = {}
        self._doubts_mutex = threading.Lock()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._address!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let go of the store's own connections. It cannot be used afterwards."""
        self._closed = True

    @abstractmethod
    def _slots(self, prefix: str) -> list[str]: ...

    @abstractmethod
    def _read(self, slot: str, place: Place, max_bytes: int, metadata_only: bool) -> Stored | None: ...

    @abstractmethod
    def _ids(self, slot: str) -> dict[Place, str]:
        """Each copy that the slot has, with the id of the commit that made it."""

    @abstractmethod
    def _commit(self, commit: Commit) -> Sequence[str]:
        """Apply it, unless it is applied already or the token differs. Return the slot's recent commits."""

    @abstractmethod
    def _remove(self, slot: str, place: Place, id: str) -> bool:
        """Delete a copy if it is still the one with that id."""

    @abstractmethod
    def _keep(self, slot: str, label: str, id: str, packed: Packed) -> str:
        """Add a kept save unless the label is taken. Return the id that the label has now."""

    @abstractmethod
    def _vacated(self, prefix: str) -> dict[str, list[int | str]]: ...

    @abstractmethod
    def _next_order(self, at_least: int) -> int: ...

    def slots(self, prefix: str = "") -> list[str]:
        return self._persist("list the slots", lambda: self._slots(prefix))[0] if is_text(prefix) else []

    def vacated(self, prefix: str = "") -> dict[str, list[int | str]]:
        return self._persist("list the slots", lambda: self._vacated(prefix))[0] if is_text(prefix) else {}

    def next_order(self, at_least: int) -> int:
        return self._persist("number a save", lambda: self._next_order(at_least))[0]

    def keep(self, slot: str, label: str, files: Mapping[str, bytes]) -> bool:
        check_slot(slot)
        check_name(label, "label")
        packed, sent = pack(files), []

        def attempt() -> str:
            sent.append(new_id(0, None))  # On S3, an earlier attempt's object may be about to be swept.
            return self._keep(slot, label, sent[-1], packed)

        if self._persist(f"write slot {slot!r}", attempt)[0] not in sent:
            raise changed_meanwhile(slot)
        return True

    def read(self, slot: str, copy: Copy = None, *, max_bytes: int, metadata_only: bool = False) -> Stored | None:
        check_slot(slot)
        if isinstance(copy, Leftover):
            return None
        action = f"read slot {slot!r}"
        return self._persist(action, lambda: self._read(slot, copy, max_bytes, metadata_only))[0]

    def history(self, slot: str) -> list[int | str]:
        check_slot(slot)
        ids, _ = self._persist(f"read slot {slot!r}", lambda: self._ids(slot))
        return [place for place in ids if place is not None]

    def commit(
        self,
        slot: str,
        files: Mapping[str, bytes],
        *,
        expected: str | None,
        backups: int,
        keep_as: str | None = None,
    ) -> str:
        check_slot(slot)
        if keep_as is not None:
            check_name(keep_as, "label")
        writer = self._writers.take()
        commit = Commit(slot, new_id(writer, expected), pack(files), expected, backups, keep_as)
        repeated = self._resume(commit)
        try:
            recent, interrupted = self._persist(f"write slot {slot!r}", lambda: self._commit(commit))
        except StoreFailed:
            self._doubt(commit)
            raise
        except SaveError:  # A refusal, which leaves nothing to ask about.
            self._writers.release(writer)
            raise
        is_applied = commit.id in recent
        if not is_applied and (repeated or interrupted) and not reaches_back(recent, expected):
            # A conflict would tell the game to make its change again, and that may be the second time.
            self._doubt(commit)
            raise StoreFailed(
                f"the answer to a write of slot {slot!r} in {self._address} was lost, and the slot has "
                "changed too much since to tell whether it was applied. Read the slot to find out."
            )
        self._writers.release(writer)
        if not is_applied:
            raise changed_meanwhile(slot)
        return commit.id

    def remove(self, slot: str, copy: Copy = None) -> bool:
        check_slot(slot)
        if isinstance(copy, Leftover):
            return False
        action = f"delete from slot {slot!r}"
        # By id, so that a request sent twice cannot take a newer save with it.
        while id := self._persist(action, lambda: self._ids(slot))[0].get(copy):
            removed, interrupted = self._persist(action, lambda: self._remove(slot, copy, id))
            if removed or interrupted:
                return True
        return False

    def remove_if(self, slot: str, expected: str, *, lease: str | None = None) -> None:
        check_slot(slot)
        action = f"delete from slot {slot!r}"
        removed, interrupted = self._persist(action, lambda: self._remove(slot, None, expected))
        if removed:
            return
        if interrupted and expected not in (ids := self._persist(action, lambda: self._ids(slot))[0]).values():
            if None not in ids:
                return
            raise StoreFailed(
                f"the answer to a delete of slot {slot!r} in {self._address} was lost, and the slot has been "
                "saved since. Read it to find out what it holds."
            )
        raise changed_meanwhile(slot)

    def _persist(self, action: str, attempt: Callable[[], T]) -> tuple[T, bool]:
        """The result of the first attempt that works, and whether an earlier one was interrupted."""
        deadline = time.monotonic() + self._timeout
        interrupted = False
        tries = 0
        while not self._closed:
            tries += 1
            try:
                return attempt(), interrupted
            except Failure as failure:
                reason, lasting = str(failure), isinstance(failure, Refused)
                interrupted |= isinstance(failure, Interrupted)
            # A connection that died in silence uses up all the time, and a fresh one deserves its turn.
            if lasting or (tries > 1 and time.monotonic() >= deadline):
                # Raised outside the handler, so that it carries no driver's error: those hold passwords.
                raise StoreFailed(
                    f"could not {action} in {self._address}: {self._without_secrets(reason)}. Check the "
                    "server, the network and the credentials, then try again."
                )
            pause = _jitter.uniform(0, 0.002 * 2 ** min(tries, 8))
            time.sleep(max(0, min(pause, deadline - time.monotonic())))
        raise InvalidRequest(f"{self!r} is closed. Make a new store.")

    def _without_secrets(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(text.split()).rstrip(".")

    def _doubt(self, commit: Commit) -> None:
        mark = _fingerprint(commit)
        with self._doubts_mutex:
            self._doubts[mark] = commit.id
            if len(self._doubts) > _DOUBTS_REMEMBERED:
                del self._doubts[next(iter(self._doubts))]

    def _resume(self, commit: Commit) -> bool:
        """If the caller is repeating a commit that failed here, give it the id that it had then."""
        if not self._doubts:
            return False
        mark = _fingerprint(commit)
        with self._doubts_mutex:
            earlier = self._doubts.pop(mark, None)
        commit.id = earlier or commit.id
        return earlier is not None


def address_of(store: ServerStore) -> str:
    """Its URL, without secrets."""
    return store._address


def is_text(text: str) -> bool:
    """False for what no slot's name has, and no database can be sent."""
    return not any(character == "\0" or "\ud800" <= character <= "\udfff" for character in text)


def _fingerprint(commit: Commit) -> bytes:
    content = hashlib.sha256(ascii((commit.slot, commit.expected, commit.keep_as)).encode())
    content.update(commit.packed.metadata)
    content.update(commit.packed.payload)
    return content.digest()
