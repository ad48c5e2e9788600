"""What the stores behind a network share: trying again, and finding out what became of a lost answer."""

from __future__ import annotations

import hashlib
import math
import random
import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, Self, TypeAlias, TypeVar

from longsave.errors import InvalidRequest, LeaseConflict, SaveError, StoreFailed
from longsave.stores.leases import check_lease
from longsave.stores.names import check_commits, check_name, check_slot, is_text
from longsave.stores.protocol import BatchingStore, Commit, Copy, Leftover, Stored, changed_meanwhile
from longsave.stores.server.commit_ids import Writers, new_id, reaches_back
from longsave.stores.server.packing import Packed, pack

T = TypeVar("T")

Place: TypeAlias = int | str | None
"""A `Copy` that a server can have. A commit there is one step, so it cannot be left half done."""

_DOUBTS_REMEMBERED = 100_000  # An outage leaves one for every player who is online. Each is about 300 bytes.
_jitter = random.SystemRandom()  # The game may have seeded the shared generator.


class Failure(Exception):
    """A request that did not work, described without secrets. It never leaves the store.

    Unless a subclass says otherwise, nothing was changed and it is worth asking again.
    """


class Refused(Failure):
    """Asking again will not help."""


class Interrupted(Failure):
    """No usable answer came. The server may have acted all the same."""


class Overtaken(Failure):
    """Another writer got in between two steps. Nothing was changed."""


class Write(NamedTuple):
    commit: Commit
    id: str
    packed: Packed


class NotApplied(NamedTuple):
    """Why an attempt changed nothing, and the slots' recent commits, which show whether an earlier one did."""

    reason: SaveError
    recent: Mapping[str, Sequence[str]]


class ServerStore(BatchingStore):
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
        self._doubts: dict[bytes, list[str]] = {}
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
    def _write(self, writes: Sequence[Write]) -> NotApplied | None:
        """Apply them all, unless one is applied already or is refused."""

    @abstractmethod
    def _remove(self, slot: str, place: Place, id: str, lease: str | None) -> bool | LeaseConflict:
        """Delete a copy if it is still the one with that id. Only the current save is fenced."""

    @abstractmethod
    def _acquire(self, slot: str, lease: str, holder: str, seconds: float, steal: bool) -> None: ...

    @abstractmethod
    def _renew(self, slot: str, lease: str, seconds: float) -> bool: ...

    @abstractmethod
    def _release(self, slot: str, lease: str) -> None: ...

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

    def commit_all(self, commits: Sequence[Commit]) -> list[str]:
        check_commits(commits)
        if not commits:
            return []
        writer = self._writers.take()
        writes = [Write(commit, new_id(writer, commit.expected), pack(commit.files)) for commit in commits]
        if earlier := self._earlier_ids(writes):
            writes = [write._replace(id=id) for write, id in zip(writes, earlier, strict=True)]
        what = f"slot {commits[0].slot!r}" + (f" and {len(commits) - 1} more" if len(commits) > 1 else "")
        try:
            refused, interrupted = self._persist(f"write {what}", lambda: self._write(writes))
        except StoreFailed:
            self._doubt(writes)
            raise
        except SaveError:  # A refusal, which leaves nothing to ask about.
            self._writers.release(writer)
            raise
        if refused is None or any(id in refused.recent.get(commit.slot, ()) for commit, id, _ in writes):
            self._writers.release(writer)
            return [write.id for write in writes]
        if (earlier or interrupted) and not _were_never_applied(commits, refused.recent):
            # A conflict would tell the game to make its change again, and that may be the second time.
            self._doubt(writes)
            raise StoreFailed(
                f"the answer to a write of {what} in {self._address} was lost, and the slot has "
                "changed too much since to tell whether it was applied. Read the slot to find out."
            )
        if (earlier or interrupted) and _may_still_arrive(commits, refused):
            self._doubt(writes)
            raise StoreFailed(
                f"a write of {what} in {self._address} was cut off, and may still arrive once another's lease has "
                f"ended: {refused.reason}"
            )
        self._writers.release(writer)
        raise refused.reason

    def remove(self, slot: str, copy: Copy = None) -> bool:
        check_slot(slot)
        if isinstance(copy, Leftover):
            return False
        action = f"delete from slot {slot!r}"
        # By id, so that a request sent twice cannot take a newer save with it.
        while id := self._persist(action, lambda: self._ids(slot))[0].get(copy):
            outcome, interrupted = self._persist(action, lambda: self._remove(slot, copy, id, None))
            if not isinstance(outcome, LeaseConflict):
                if outcome or interrupted:
                    return True
            elif interrupted and self._persist(action, lambda: self._ids(slot))[0].get(copy) != id:
                return True
            else:
                raise outcome
        return False

    def remove_if(self, slot: str, expected: str, *, lease: str | None = None) -> None:
        check_slot(slot)
        action = f"delete from slot {slot!r}"
        outcome, interrupted = self._persist(action, lambda: self._remove(slot, None, expected, lease))
        if outcome is True:
            return
        if interrupted and expected not in (ids := self._persist(action, lambda: self._ids(slot))[0]).values():
            if None not in ids:
                return
            raise StoreFailed(
                f"the answer to a delete of slot {slot!r} in {self._address} was lost, and the slot has been "
                "saved since. Read it to find out what it holds."
            )
        raise outcome or changed_meanwhile(slot)

    def acquire_lease(self, slot: str, lease: str, *, holder: str, seconds: float, steal: bool = False) -> None:
        check_lease(slot, lease, holder, seconds)
        self._persist(f"lease slot {slot!r}", lambda: self._acquire(slot, lease, holder, seconds, steal))

    def renew_lease(self, slot: str, lease: str, *, seconds: float) -> bool:
        check_lease(slot, lease, seconds=seconds)
        return self._persist(f"lease slot {slot!r}", lambda: self._renew(slot, lease, seconds))[0]

    def release_lease(self, slot: str, lease: str) -> None:
        check_lease(slot, lease)
        self._persist(f"release slot {slot!r}", lambda: self._release(slot, lease))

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

    def _doubt(self, writes: Sequence[Write]) -> None:
        key = _fingerprint(writes)
        with self._doubts_mutex:
            self._doubts[key] = [write.id for write in writes]
            if len(self._doubts) > _DOUBTS_REMEMBERED:
                del self._doubts[next(iter(self._doubts))]

    def _earlier_ids(self, writes: Sequence[Write]) -> list[str] | None:
        """If the caller is repeating commits that failed here, the ids that they had then."""
        if not self._doubts:
            return None
        key = _fingerprint(writes)
        with self._doubts_mutex:
            return self._doubts.pop(key, None)


def address_of(store: ServerStore) -> str:
    """Its URL, without secrets."""
    return store._address


def _were_never_applied(commits: Sequence[Commit], recent: Mapping[str, Sequence[str]]) -> bool:
    """One slot that would still list its commit proves it. A new slot is weaker proof: it may have been erased."""
    listing = [commit for commit in commits if reaches_back(recent.get(commit.slot, ()), commit.expected)]
    return len(listing) == len(commits) or any(commit.expected is not None for commit in listing)


def _may_still_arrive(commits: Sequence[Commit], refused: NotApplied) -> bool:
    """A changed token refuses a delayed request for good. Another's lease does so only while it lasts."""
    return (
        isinstance(refused.reason, LeaseConflict)
        and any(commit.lease is None for commit in commits)
        and all(commit.expected in (None, *refused.recent.get(commit.slot, ())[:1]) for commit in commits)
    )


def _fingerprint(writes: Sequence[Write]) -> bytes:
    content = hashlib.sha256()
    for commit, _, packed in writes:
        content.update(ascii((commit.slot, commit.expected, commit.keep_as, len(packed.payload))).encode())
        content.update(packed.metadata)
        content.update(packed.payload)
    return content.digest()
