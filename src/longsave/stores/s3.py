"""Slots in S3, or in any server with its conditional puts.

This is a stored format. Under the URL's prefix:

`slots/<slot>.save`
    The current save and its backups together, so that one conditional put commits and rotates them. A folder
    whose name ends in `.save` and any number of `_` gets one more: some servers cannot have a folder and an
    object of one name.
`kept/<slot>/<label>.<id>`
    A kept save, as the current save of an object of its own. It is written before the commit that keeps
    it, and counts only while the slot's index names it.
`order.counter`
    The last number that `next_order` gave, in decimal digits.
`server.probe`
    Written to find out whether the server honours conditions, and what time it has.

A slot's object is:

    8 bytes   `longsave`
    4 bytes   the format: 2 if the index has a lease, and otherwise 1; a later one is refused (numbers are big-endian)
    4 bytes   the length of the index
    4 bytes   the CRC-32 of the index
    the index, a JSON object
    the current save, then each backup: its metadata and its payload, as in `longsave.stores.server.packing`
    zero bytes, so that the object's size is a multiple of 1,024 exactly when it has no current save

In the index, a key is left out when it would be empty, zero or false:

    `nonce`     random, so that no two versions of an object are alike
    `current`   an entry: `id` and the lengths `metadata` and `payload` (always given),
                `longest_metadata` and `longest` (of its files), and `unreadable` where the payload is
                instead the whole of an object that could not be read
    `backups`   entries, backup 1 first, with null for one that was deleted
    `kept`      each kept save's label, with its id
    `recent`    the ids of recent commits, as `longsave.stores.server.commit_ids` describes
    `held_by`   a slot that has claimed this name
    `lease`     its `id`, its `holder`, and when it `ends`, in seconds since 1970 by the server's clock

Names that differ only in case meet at one key. For each folder in a new slot's name, and for its last part
if folding changes that, the object whose last part is the folded one is marked `held_by` that slot. A claim
lapses when nothing is saved under it.

A slot's object is emptied but never deleted, because a delete could take another writer's new save with it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from longsave.errors import InvalidRequest, LeaseConflict, SaveError
from longsave.limits import too_many_bytes
from longsave.stores.leases import LiveLease, fence, refusal
from longsave.stores.names import collision, fold, segment_problem
from longsave.stores.protocol import Commit, Copy, Store, Stored, changed_meanwhile
from longsave.stores.server.base import NotApplied, Overtaken, Place, Refused, ServerStore, Write
from longsave.stores.server.commit_ids import ID, noted
from longsave.stores.server.packing import Packed, damaged, unpack
from longsave.stores.server.s3.bucket import Bucket, check_not_forked
from longsave.stores.server.s3.object import Entry, Fetched, Index, Lease, has_current_save

if TYPE_CHECKING:
    from obstore.store import S3CredentialProvider

__all__ = ["S3Store"]

T = TypeVar("T")

_URL = re.compile(r"s3://([A-Za-z0-9._-]+)(?:/([^?#]*))?")
_SECRET_SETTING = re.compile(r"secret|token$|customer_key", re.IGNORECASE)


class S3Store(ServerStore):
    """Slots under `s3://bucket/prefix`, shared by any number of threads, processes and machines.

    What is not given comes from the `AWS_*` environment variables, then from the machine's role.
    `endpoint` is for servers other than Amazon's. `credential_provider`, `config` and `client_options`
    go to obstore's `S3Store`; its `Boto3CredentialProvider` reads AWS profiles.

    `timeout` is how many seconds one request may take, and for how long a failed call is repeated.
    """

    def __init__(
        self,
        url: str,
        *,
        endpoint: str | None = None,
        region: str | None = None,
        access_key_id: str | None = None,
        secret_access_key: str | None = None,
        session_token: str | None = None,
        timeout: float = 10.0,
        credential_provider: S3CredentialProvider | None = None,
        config: Mapping[str, Any] | None = None,
        client_options: Mapping[str, Any] | None = None,
    ) -> None:
        if not (parts := _URL.fullmatch(url)):
            raise InvalidRequest(
                "the S3 URL cannot be used. Write it as s3://bucket/prefix, and give credentials and the "
                "endpoint as arguments or in the AWS_* environment variables."
            )
        given = {
            "endpoint": endpoint,
            "region": region,
            "access_key_id": access_key_id,
            "secret_access_key": secret_access_key,
            "session_token": session_token,
        }
        settings = {**(config or {}), **{name: value for name, value in given.items() if value is not None}}
        inherited = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
        secrets = [str(value) for name, value in (inherited | settings).items() if _SECRET_SETTING.search(name)]
        super().__init__(url, timeout, secrets)
        self._histories: dict[str, tuple[str | None, list[int | str]]] = {}
        prefix = (parts[2] or "").strip("/")
        try:
            self._bucket = Bucket(parts[1], prefix, settings, client_options or {}, credential_provider, timeout)
            return
        except Refused as refusal:
            reason = self._without_secrets(str(refusal))
        raise InvalidRequest(f"the settings for {url} cannot be used: {reason}.")

    def commit_all(self, commits: Sequence[Commit]) -> list[str]:
        # S3 has no transactions, so several get the default's refusal.
        return super().commit_all(commits) if len(commits) == 1 else Store.commit_all(self, commits)

    def remove(self, slot: str, copy: Copy = None) -> bool:
        removed = super().remove(slot, copy)
        self._persist(f"delete from slot {slot!r}", lambda: self._sweep(slot))
        return removed

    def lock(self, slot: str, *, write: bool) -> AbstractContextManager[object]:
        """Nobody is kept out, but the reads within see one version of the slot, and share one request."""
        return self._bucket.view(_key(slot), brief=not write)

    def _persist(self, action: str, attempt: Callable[[], T]) -> tuple[T, bool]:
        check_not_forked()
        return super()._persist(action, attempt)

    def _slots(self, prefix: str) -> list[str]:
        return [slot for slot, size, _ in self._objects(prefix) if has_current_save(size)]

    def _vacated(self, prefix: str) -> dict[str, list[int | str]]:
        # A listing cannot tell these from claims and erased slots, so each version of each is fetched once.
        etags = {slot: etag for slot, size, etag in self._objects(prefix) if not has_current_save(size)}
        known = self._histories
        unknown = [slot for slot, etag in etags.items() if slot not in known or known[slot][0] != etag]
        with ThreadPoolExecutor(8) as threads:
            for slot, ids in zip(unknown, threads.map(self._ids, unknown), strict=True):
                known[slot] = etags[slot], [place for place in ids if place is not None and None not in ids]
        return {slot: list(known[slot][1]) for slot in etags if known[slot][1]}

    def _next_order(self, at_least: int) -> int:
        return self._bucket.count("order.counter", at_least)

    def _objects(self, prefix: str) -> Iterator[tuple[str, int, str | None]]:
        """The slot, size and ETag of each slot's object."""
        folder = prefix.rpartition("/")[0]
        if folder and any(map(segment_problem, folder.split("/"))):
            return
        for key, size, etag in self._bucket.listing(_key(f"{folder}/" if folder else "").rpartition("/")[0]):
            slot = re.sub(r"(\.save_*)_/", r"\1/", key.removeprefix("slots/").removesuffix(".save"))
            if key == _key(slot) and slot.startswith(prefix) and not any(map(segment_problem, slot.split("/"))):
                yield slot, size, etag

    def _read(self, slot: str, place: Place, max_bytes: int, metadata_only: bool) -> Stored | None:
        found = self._bucket.look(_key(slot), brief=metadata_only or isinstance(place, str))
        if isinstance(place, str):
            if (id := self._kept(slot, found).get(place)) is None:
                return None
            found, place = self._bucket.fetch(_kept_key(slot, place, id), brief=metadata_only), None
        if (entry := _entries(found.index).get(place)) is None:
            return None
        if entry.unreadable:
            return damaged(entry.id)
        if (entry.longest_metadata if metadata_only else entry.longest) > max_bytes:
            return Stored({}, entry.id, too_many_bytes(max_bytes))
        length = entry.metadata if metadata_only else entry.length
        content = self._bucket.content(found, entry, length)
        return unpack(entry.id, content) if len(content) == length else damaged(entry.id)

    def _ids(self, slot: str) -> dict[Place, str]:
        found = self._bucket.look(_key(slot), brief=True)
        ids: dict[Place, str] = {place: entry.id for place, entry in _entries(found.index).items()}
        ids.update(self._kept(slot, found).items())
        return ids

    def _write(self, writes: Sequence[Write]) -> NotApplied | None:
        (write,) = writes
        key = _key(write.commit.slot)
        self._bucket.refresh(key)
        # A right guess makes the commit a single request. A wrong one fails the put's condition.
        guess = self._bucket.recall(key) or Fetched(key)
        if self._objection(write, guess) is None:
            with suppress(Overtaken):
                self._apply(write, guess)
                return None
        found = self._bucket.fetch(key)
        if reason := self._objection(write, found):
            if isinstance(reason, LeaseConflict) and found.index.lease and found.index.lease.id == write.commit.lease:
                self._set_lease(write.commit.slot, found, None)  # So that a put that is delayed cannot follow.
            return NotApplied(reason, {write.commit.slot: found.index.recent})
        self._apply(write, found)
        return None

    def _objection(self, write: Write, found: Fetched) -> SaveError | None:
        """A lease that is taken after this look changes the object, and so fails the put."""
        commit = write.commit
        if fenced := fence(commit.slot, self._live_lease(found), commit.lease):
            return fenced
        is_stale = _token(found.index) != commit.expected or write.id in found.index.recent
        if is_stale or (commit.keep_as is not None and commit.keep_as in self._kept(commit.slot, found)):
            return changed_meanwhile(commit.slot)
        return None

    def _live_lease(self, found: Fetched) -> LiveLease | None:
        lease = found.index.lease
        if lease is None or (left := lease.ends - self._bucket.now()) <= 0:
            return None
        return LiveLease(lease.id, lease.holder, left)

    def _acquire(self, slot: str, lease: str, holder: str, seconds: float, steal: bool) -> None:
        found = self._bucket.fetch(_key(slot))
        if (live := self._live_lease(found)) and live.id != lease and not steal:
            raise refusal(slot, live)
        self._set_lease(slot, found, Lease(lease, holder, self._bucket.now() + seconds))

    def _renew(self, slot: str, lease: str, seconds: float) -> bool:
        found = self._bucket.fetch(_key(slot))
        if (live := self._live_lease(found)) is None or live.id != lease:
            return False
        self._set_lease(slot, found, Lease(lease, live.holder, self._bucket.now() + seconds))
        return True

    def _release(self, slot: str, lease: str) -> None:
        found = self._bucket.fetch(_key(slot))
        if found.index.lease is not None and found.index.lease.id == lease:
            self._set_lease(slot, found, None)

    def _set_lease(self, slot: str, found: Fetched, lease: Lease | None) -> None:
        self._bucket.replace(found, replace(found.index, kept=self._kept(slot, found), lease=lease))

    def _keep(self, slot: str, label: str, id: str, packed: Packed) -> str:
        self._bucket.refresh(_key(slot))
        found = self._bucket.fetch(_key(slot))
        kept = self._kept(slot, found)
        if label in kept:
            return kept[label]
        self._bucket.put_alone(_kept_key(slot, label, id), _entry(id, packed), packed.metadata + packed.payload)
        self._bucket.replace(found, replace(found.index, kept={**kept, label: id}))
        return id

    def _apply(self, write: Write, found: Fetched) -> None:
        commit, id, packed = write
        old, backups, kept = found.index.current, found.index.backups, self._kept(commit.slot, found)
        if old is None:
            self._claim_name(commit.slot, found)
        elif commit.keep_as is not None:
            self._bucket.copy_out(found, old, _kept_key(commit.slot, commit.keep_as, old.id))
            kept = {**kept, commit.keep_as: old.id}
        elif commit.backups:
            backups = tuple(found.index.entries())[: commit.backups]
        index = Index(
            current=_entry(id, packed),
            backups=backups,
            kept=kept,
            recent=noted(id, found.index.recent),
            lease=None if commit.lease is None else found.index.lease,
        )
        self._bucket.replace(found, index, packed.metadata + packed.payload)

    def _remove(self, slot: str, place: Place, id: str, lease: str | None) -> bool | LeaseConflict:
        self._bucket.refresh(_key(slot))
        found = self._bucket.fetch(_key(slot))
        if place is None and (fenced := fence(slot, self._live_lease(found), lease)):
            return fenced
        index = replace(found.index, kept=self._kept(slot, found))
        if isinstance(place, str):
            if index.kept.get(place) != id:
                return False
            index = replace(index, kept={label: each for label, each in index.kept.items() if label != place})
        elif (entry := _entries(index).get(place)) is None or entry.id != id:
            return False
        elif place is None:
            index = replace(index, current=None)
        else:
            index = replace(index, backups=tuple(None if each is entry else each for each in index.backups))
        self._bucket.replace(found, index)
        return True

    def _kept(self, slot: str, found: Fetched) -> dict[str, str]:
        """Each label with its id. Kept saves outlive an index that has become unreadable."""
        return dict(self._kept_objects(slot)) if found.is_unreadable else found.index.kept

    def _kept_objects(self, slot: str) -> list[tuple[str, str]]:
        pattern = re.compile(re.escape(f"kept/{slot}/") + rf"([^/]+)\.({ID.pattern})")
        matches = (pattern.fullmatch(key) for key, _, _ in self._bucket.listing(f"kept/{slot}"))
        return [(match[1], match[2]) for match in matches if match]

    def _sweep(self, slot: str) -> None:
        """Delete kept objects that were removed from the index, or whose commit never happened."""
        # Listed before the index is read. A copy of the current save may still gain a label, and so stays.
        if objects := self._kept_objects(slot):
            found = self._bucket.fetch(_key(slot), brief=True)
            kept = self._kept(slot, found)
            strays = [(label, id) for label, id in objects if id not in (kept.get(label), _token(found.index))]
            if strays:  # A `keep` may be between its two puts. Touching the index makes it start again.
                self._bucket.replace(found, replace(found.index, kept=kept))
            for label, id in strays:
                self._bucket.delete(_kept_key(slot, label, id))

    def _claim_name(self, slot: str, own: Fetched) -> None:
        """Make sure that no other slot collides with this new one, or is about to."""
        parts = slot.split("/")
        for depth, part in enumerate(parts, 1):
            name = "/".join((*parts[: depth - 1], fold(part)))
            if depth == len(parts) and name != slot:
                with suppress(Overtaken):  # Nearly always, nobody has had this name.
                    self._bucket.replace(Fetched(_key(name)), Index(held_by=slot))
                    return
            found = own if name == slot else self._bucket.fetch(_key(name), brief=True)
            if found.index.current is not None:
                raise collision(slot, name)
            holder = found.index.held_by
            if holder is not None and holder != slot:
                theirs = holder.split("/")
                if depth < min(len(parts), len(theirs)) and theirs[depth - 1] == part:
                    continue
                self._end_claim(slot, holder, depth)
            if name != slot:
                # Written even if it is ours already, to fail the put of anyone who is taking it over.
                self._bucket.replace(found, replace(found.index, held_by=slot))

    def _end_claim(self, slot: str, holder: str, depth: int) -> None:
        parts = holder.split("/")
        found = self._bucket.fetch(_key(holder), brief=True)
        if found.index.current is not None:
            raise collision(slot, holder)
        if depth < len(parts):
            for other in self._slots("/".join(parts[:depth]) + "/"):
                raise collision(slot, other)
        # The holder may be between its claim and its put. Touching its object makes that put fail.
        self._bucket.replace(found, found.index)


def _key(slot: str) -> str:
    return "slots/" + re.sub(r"(\.save_*)/", r"\1_/", slot) + ".save"


def _kept_key(slot: str, label: str, id: str) -> str:
    return f"kept/{slot}/{label}.{id}"


def _entry(id: str, packed: Packed) -> Entry:
    return Entry(id, len(packed.metadata), len(packed.payload), packed.longest_metadata, packed.longest)


def _token(index: Index) -> str | None:
    return index.current.id if index.current else None


def _entries(index: Index) -> dict[int | None, Entry]:
    places = ((None, index.current), *enumerate(index.backups, 1))
    return {place: entry for place, entry in places if entry is not None}
