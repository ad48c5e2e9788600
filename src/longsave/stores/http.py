"""One player's saves on the service that `longsave.service` makes."""

from __future__ import annotations

import ipaddress
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import msgspec

from longsave.errors import Code, InvalidRequest, SaveError, Status, TooLarge
from longsave.limits import too_many_bytes
from longsave.stores.chunks.protocol import roots_in
from longsave.stores.names import check_commits, check_slot
from longsave.stores.protocol import Commit, Stored, changed_meanwhile, no_leases
from longsave.stores.server.base import Failure, Interrupted, NotApplied, Place, Refused, ServerStore, Write
from longsave.stores.server.http import messages
from longsave.stores.server.http.chunks import HttpChunks
from longsave.stores.server.packing import Packed, damaged, unpack

if sys.platform == "emscripten":
    from longsave.stores.browser.http_link import Link
else:
    from longsave.stores.server.http.link import Link

__all__ = ["HttpStore"]

_ASK_FIRST_BYTES = 1 << 20  # A larger upload is not worth sending only to have it refused.
_encode = msgspec.msgpack.Encoder(enc_hook=str.__str__).encode  # A slot's name may be of a subclass of str.
_ERRORS = {kind.status.value: kind for kind in messages.ERRORS}


class _CannotKeep(Exception):
    pass


class HttpStore(ServerStore):
    """The saves of the player whose `token` this is, on the service at `url`. Nothing connects until the first call.

    `url` starts with `https://`, or with `http://` on loopback. `timeout` is how many seconds the service may stay
    silent, and for how long a failed call is repeated.
    """

    def __init__(self, url: str, token: str, *, timeout: float = 10.0) -> None:
        if not isinstance(token, str) or not re.fullmatch(messages.TOKEN, token):
            raise InvalidRequest("the token is not printable ASCII text without spaces. Pass it just as it was issued.")
        super().__init__(_checked(url), timeout, [token])
        headers = {"Authorization": f"Bearer {token}", "Content-Type": messages.MEDIA_TYPE}
        self._link = Link(self._address, headers, timeout)
        self._chunks = HttpChunks(self._ask)
        # A game must start offline too, so this is assumed until the service's first answer.
        self.chunks = self._chunks

    def close(self) -> None:
        """Let go of the store's own connections. It cannot be used afterwards."""
        super().close()
        self._link.close()

    def history(self, slot: str) -> list[int | str]:
        check_slot(slot)
        return list(self._ask(f"read slot {slot!r}", messages.History(slot)))

    def commit_all(self, commits: Sequence[Commit]) -> list[str]:
        check_commits(commits)
        if any(commit.lease is not None for commit in commits):
            raise no_leases(self)
        for upload in (upload for commit in commits for upload in commit.uploads):
            self._chunks.upload(upload)
        tokens = super().commit_all(commits)
        if unpins := [name for commit in commits for name in commit.unpins]:
            with suppress(SaveError):  # The save is written, and pins expire in the end.
                self._chunks.unpin(unpins)
        return tokens

    def keep(self, slot: str, label: str, files: Mapping[str, bytes]) -> bool:
        try:
            return super().keep(slot, label, files)
        except _CannotKeep:
            return False

    def _slots(self, prefix: str) -> list[str]:
        return list(self._call(messages.Slots(prefix)))

    def _vacated(self, prefix: str) -> dict[str, list[int | str]]:
        return dict(self._call(messages.Vacated(prefix)))

    def _read(self, slot: str, place: Place, max_bytes: int, metadata_only: bool) -> Stored | None:
        found = self._call(messages.Read(slot, place, min(max_bytes, 1 << 62), metadata_only))
        if found is None:
            return None
        if found.problem == Status.TOO_LARGE.value:
            return Stored({}, found.id, too_many_bytes(max_bytes))
        return damaged(found.id) if found.problem else unpack(found.id, found.metadata, found.payload)

    def _ids(self, slot: str) -> dict[Place, str]:
        return dict(self._call(messages.Ids(slot)))

    def _write(self, writes: Sequence[Write]) -> NotApplied | None:
        changes = [
            messages.Change(commit.slot, _save(id, packed), commit.expected, commit.backups, commit.keep_as)
            for commit, id, packed in writes
        ]
        rejected = self._call(messages.CommitAll(changes))
        return None if rejected is None else NotApplied(changed_meanwhile(rejected.slot), rejected.recent)

    def _remove(self, slot: str, place: Place, id: str, lease: str | None) -> bool:
        if lease is not None:
            raise no_leases(self)
        return bool(self._call(messages.Remove(slot, place, id)))

    def _keep(self, slot: str, label: str, id: str, packed: Packed) -> str:
        if (labelled := self._call(messages.Keep(slot, label, _save(id, packed)))) is None:
            raise _CannotKeep
        return str(labelled)

    def _next_order(self, at_least: int) -> int:
        return int(self._call(messages.Order(at_least)))

    def _acquire(self, slot: str, lease: str, holder: str, seconds: float, steal: bool) -> None:
        raise no_leases(self)

    def _renew(self, slot: str, lease: str, seconds: float) -> bool:
        raise no_leases(self)

    def _release(self, slot: str, lease: str) -> None:
        raise no_leases(self)

    def _ask(self, action: str, request: messages.Request) -> Any:
        return self._persist(action, lambda: self._call(request))[0]

    def _call(self, request: messages.Request) -> Any:
        """One attempt."""
        body = _encode(request)
        if len(body) > _ASK_FIRST_BYTES and len(body) > (limit := self._call(messages.UploadLimit())):
            raise messages.upload_too_large(limit)
        status, media_type, answer = self._link.post(f"/v1/{request.path}", body)
        if media_type != messages.MEDIA_TYPE:
            raise _from_another_server(status)
        try:
            if status == 200:
                decoded = _decoder(request.result).decode(answer)
                self.chunks = self._chunks if decoded.chunks else None
                return decoded.result
            refusal = msgspec.msgpack.decode(answer, type=messages.Refusal)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise Interrupted("the answer is damaged") from None
        if status == 401:
            raise messages.bad_token().within(self._address)
        if kind := _ERRORS.get(refusal.error):
            code = next((each for each in Code if each.value == refusal.code), Code.OTHER)
            raise kind(f"{self._without_secrets(refusal.message)}.", code=code)
        raise (Failure if status == 429 else Interrupted)(refusal.message)


@cache
def _decoder(result: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(messages.Answer[result])


def _save(id: str, packed: Packed) -> messages.Save:
    roots = roots_in(unpack(id, packed.metadata).files)
    return messages.Save(id, *packed, [(root.world, root.id) for root in roots])


def _from_another_server(status: int) -> Exception:
    """A proxy has answered, or whatever else is at that address."""
    if status == 413:
        return TooLarge("a proxy in front of the service refuses so large an upload. Raise its limit.")
    if 300 <= status < 400:
        return Refused("the answer is a redirect, which is not followed. Give HttpStore the service's final URL")
    if status >= 500 or status in (408, 429):
        return Interrupted(f"the answer is HTTP {status}")
    return Refused(f"the answer (HTTP {status}) is not from a longsave service")


def _checked(url: str) -> str:
    """No message repeats the URL, as a token may have been put there."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.port != 0 and (parts.hostname or "").encode("idna")
    except ValueError:
        is_valid = False
    if not is_valid or not re.fullmatch(r"[!-~]+", url) or re.search(r"[@?#\\]", url):
        raise InvalidRequest(
            "the service's URL cannot be used. Write it as https://host/path, with no user, query or fragment."
        )
    if parts.scheme == "http" and not _is_loopback(parts.hostname or ""):
        raise InvalidRequest(
            f"plain HTTP would show the token to the network between here and {parts.hostname}. Use https://."
        )
    return parts.geturl().rstrip("/")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
