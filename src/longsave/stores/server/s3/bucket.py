"""Single requests to a bucket: settings, ranges, conditions and errors."""

from __future__ import annotations

import os
import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any, cast

from longsave._extras import needs_extra
from longsave.errors import InvalidRequest, TooLarge
from longsave.stores.server.base import Failure, Interrupted, Overtaken, Refused
from longsave.stores.server.s3.object import Entry, Fetched, Index, assemble, parse

with needs_extra("s3", "S3Store"):
    from obstore import exceptions, store

if TYPE_CHECKING:
    from obstore import PutMode
    from obstore.store import ClientConfig, S3Config, S3CredentialProvider

_MAX_OBJECT_BYTES = 5 << 30  # The most that S3 takes in one put.
_WHOLE_IF_SMALL = 128 << 10
_INDEX_AND_METADATA = 4 << 10
_REMEMBERED_OBJECTS, _REMEMBERED_BYTES = 256, 4 << 20
_STATUS = re.compile(r"status code: (\d{3})")
_CODE = re.compile(r"<Code>(\w+)</Code>")
_PASSING_STATUSES = ("5", "408", "429")
_ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
_PROBE = "server.probe"
_CLOCK_CHECKED_EVERY = 600

_runtime_owner: int | None = None  # The process in which obstore has started its threads.


def check_not_forked() -> None:
    """Call this before any request. In a forked child obstore would wait for ever, and could hang the parent too."""
    global _runtime_owner
    _runtime_owner = _runtime_owner or os.getpid()
    if _runtime_owner != os.getpid():
        raise InvalidRequest(
            "S3Store cannot work in this process, which was forked from one that had already used S3: its client, "
            "obstore, does not survive a fork. Make the first call after forking (a store may be created before), "
            "or start processes with multiprocessing's 'spawn' method."
        )


@dataclass
class _View:
    brief: bool
    found: Fetched | None = None


class _Views(threading.local):
    def __init__(self) -> None:
        self.of_key: dict[str, _View] = {}


class Bucket:
    def __init__(
        self,
        name: str,
        prefix: str,
        settings: Mapping[str, Any],
        client_options: Mapping[str, Any],
        credential_provider: S3CredentialProvider | None,
        timeout: float,
    ) -> None:
        settings = dict(settings)
        if "endpoint" in settings and _ENDPOINT_VARIABLES[0] in os.environ:
            settings["aws_endpoint_url_s3"] = settings["endpoint"]  # Or the variable would win.
        endpoint = settings.get("endpoint") or next(filter(None, map(os.getenv, _ENDPOINT_VARIABLES)), None)
        if endpoint is not None and not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./~%-]*)?", endpoint, re.A):
            raise InvalidRequest("the S3 endpoint cannot be used. Write it as https://host:port, no more.")
        limit = timedelta(seconds=timeout)
        options = {"timeout": limit, "connect_timeout": limit}
        plain = {"allow_http": True} if endpoint and endpoint.startswith("http://") else {}
        try:
            self._client = store.S3Store(
                name,
                prefix=prefix or None,
                config=cast("S3Config", settings),
                client_options=cast("ClientConfig", {**options, **plain, **client_options}),
                retry_config={"max_retries": 0},  # The store must know when a put was sent twice.
                credential_provider=credential_provider,
            )
        except (exceptions.BaseError, ValueError, TypeError) as error:
            raise Refused(_reason(error)) from None
        self._latest: dict[str, Fetched] = {}
        self._latest_bytes = 0
        self._putting: set[str] = set()
        self._mutex = threading.Condition()
        self._timeout = timeout
        self._views = _Views()
        self._counter: tuple[int, str] | None = None
        self._honours_conditions = False
        self._clock: tuple[float, float, float] | None = None

    def now(self) -> float:
        """The server's time, to within about a second, so that machines whose clocks differ agree on leases."""
        if self._clock is not None:
            wall, steady, offset = self._clock
            passed = time.monotonic() - steady
            if passed < _CLOCK_CHECKED_EVERY and abs(time.time() - wall - passed) < 0.5:
                return time.time() + offset
        before = time.time()
        self._put(_PROBE, b"probe", "overwrite")
        try:
            with _translated():
                stamp = self._client.head(_PROBE)["last_modified"].timestamp()
        except FileNotFoundError:
            raise Overtaken("the probe was deleted") from None
        least, most = stamp - time.time(), stamp + 1 - before  # The server drops the fraction of a second.
        offset = 0 if least <= 0 <= most else (least + most) / 2
        self._clock = time.time(), time.monotonic(), offset
        return time.time() + offset

    @contextmanager
    def view(self, key: str, *, brief: bool) -> Iterator[None]:
        """Within this, the thread fetches the object once, and again only after it has tried to change it."""
        views = self._views.of_key
        if key in views:
            yield
            return
        views[key] = _View(brief)
        try:
            yield
        finally:
            del views[key]

    def look(self, key: str, *, brief: bool) -> Fetched:
        """Like `fetch`, but from the thread's view if it has one."""
        if (view := self._views.of_key.get(key)) is None:
            return self.fetch(key, brief=brief)
        if view.found is None:
            view.found = self.fetch(key, brief=brief and view.brief)
        return view.found

    def refresh(self, key: str) -> None:
        """Make the next `look` ask the server."""
        if view := self._views.of_key.get(key):
            view.found = None

    def count(self, key: str, at_least: int) -> int:
        """Raise the number in an object by one, or to `at_least`."""
        with self._mutex:
            guess, self._counter = self._counter, None
        if guess is not None:
            with suppress(Overtaken):
                return self._raise_count(key, at_least, *guess)
        try:
            with _translated():
                answer = self._client.get(key)
                etag, raw = _etag(answer.meta["e_tag"]), bytes(answer.bytes())
        except FileNotFoundError:
            return self._raise_count(key, at_least, 0, None)
        last = int(raw) if raw.isdigit() and len(raw) < 20 and int(raw) < 1 << 62 else 0
        return self._raise_count(key, at_least, last, etag)

    def _raise_count(self, key: str, at_least: int, last: int, etag: str | None) -> int:
        number = max(last + 1, at_least)
        self._counter = number, self._put(key, b"%d" % number, "create" if etag is None else {"e_tag": etag})
        return number

    def fetch(self, key: str, *, brief: bool = False) -> Fetched:
        """An object's index and first bytes. With `brief`, only enough of them for the usual metadata."""
        length = _INDEX_AND_METADATA if brief else _WHOLE_IF_SMALL
        try:
            with _translated():
                try:
                    answer = self._client.get(key, options={"range": (0, length)})
                    meta, start = answer.meta, bytes(answer.bytes())
                except exceptions.GenericError as error:
                    # An empty object has no range to give.
                    if _status_of(error) != "416" or (meta := self._client.head(key))["size"]:
                        raise
                    start = b""
        except FileNotFoundError:
            return Fetched(key)
        etag = _etag(meta["e_tag"])
        found = parse(key, etag, meta["size"], start, lambda begin, end: self._range(key, etag, begin, end))
        if not brief:
            self._remember(found)
        return found

    def recall(self, key: str) -> Fetched | None:
        """The object as it was lately seen here, which saves a commit from fetching it again.

        It may be out of date: use it only for a put, whose condition then fails.
        """
        with self._mutex:
            return self._forget(key)

    def content(self, found: Fetched, entry: Entry, length: int | None = None) -> bytes:
        """An entry's bytes, or the first `length` of them. Fewer if the object is cut short."""
        begin = found.offset(entry)
        end = min(begin + (entry.length if length is None else length), found.size)
        if end <= max(begin, len(found.start)):
            return found.start[begin:end]
        rest = self._range(found.key, _etag(found.etag), max(begin, len(found.start)), end)
        return found.start[begin:] + rest

    def replace(self, old: Fetched, index: Index, new: bytes = b"") -> None:
        """Put an object in place of `old`, or raise `Overtaken`. `new` is the entry that `old` lacks."""
        had = {entry.id for entry in old.index.entries()}
        bodies = [self._full_content(old, entry) if entry.id in had else new for entry in index.entries()]
        raw, body_at = assemble(index, bodies)
        etag = self._put(old.key, raw, "create" if old.etag is None else {"e_tag": old.etag})
        self._remember(Fetched(old.key, etag, len(raw), raw, index, body_at))

    def copy_out(self, found: Fetched, entry: Entry, key: str) -> None:
        """Store one of an object's saves as an object of its own."""
        self.put_alone(key, entry, self._full_content(found, entry))

    def put_alone(self, key: str, entry: Entry, content: bytes) -> None:
        raw, _ = assemble(Index(current=entry), [content])
        self._put(key, raw, "overwrite")

    def delete(self, key: str) -> None:
        with suppress(FileNotFoundError), _translated():
            self._client.delete(key)

    def listing(self, folder: str) -> Iterator[tuple[str, int, str | None]]:
        """The key, size and ETag of everything under `folder`, fetched a page at a time."""
        try:
            with _translated():
                for page in self._client.list(folder, chunk_size=1000):
                    yield from ((each["path"], each["size"], each["e_tag"]) for each in page)
        except FileNotFoundError as error:
            raise Refused(_reason(error)) from None

    def _full_content(self, found: Fetched, entry: Entry) -> bytes:
        """Filling out an entry that was cut short keeps the others where the index says."""
        return self.content(found, entry).ljust(entry.length, b"\xff")

    def _range(self, key: str, etag: str, begin: int, end: int) -> bytes:
        try:
            with _translated():
                answer = self._client.get(key, options={"range": (begin, end), "if_match": etag})
                return bytes(answer.bytes())
        except (FileNotFoundError, Overtaken):
            self.refresh(key)
            raise Overtaken("other writers kept changing the slot while it was being read") from None

    def _put(self, key: str, raw: bytes, mode: PutMode) -> str:
        self.refresh(key)
        if len(raw) > _MAX_OBJECT_BYTES:
            raise TooLarge(
                f"{key!r} would be more than the {_MAX_OBJECT_BYTES:,} bytes that S3 takes at once, with its "
                "backups. Compress the save, or keep fewer backups."
            )
        if not self._honours_conditions:
            self._probe()
        try:
            with self._turn(key), _translated():
                return _etag(self._client.put(key, raw, mode=mode, use_multipart=False)["e_tag"])
        except FileNotFoundError:
            raise Overtaken("the object was deleted while it was being replaced") from None

    def _probe(self) -> None:
        """Some servers accept a put whose condition fails. There, a stale write would erase a save and its backups."""

        def is_accepted(mode: PutMode) -> bool:
            with suppress(Overtaken, FileNotFoundError), _translated():
                self._client.put(_PROBE, b"probe", mode=mode, use_multipart=False)
                return True
            return False

        with self._turn(_PROBE):
            if self._honours_conditions:
                return
            if (is_accepted("create") and is_accepted("create")) or is_accepted({"e_tag": f'"{"0" * 32}"'}):
                raise Refused(
                    "the server ignores If-Match or If-None-Match on a put, so writers would erase each other's "
                    "saves. Nothing was written. Use a server that honours both, or PostgresStore"
                )
            self._honours_conditions = True

    @contextmanager
    def _turn(self, key: str) -> Iterator[None]:
        """Puts that overlap on one key are safe, but Amazon refuses them and SeaweedFS stalls a second."""
        with self._mutex:
            if not self._mutex.wait_for(lambda: key not in self._putting, self._timeout):
                raise Overtaken("an earlier write to the slot has had no answer")
            self._putting.add(key)
        try:
            yield
        finally:
            with self._mutex:
                self._putting.remove(key)
                self._mutex.notify_all()

    def _remember(self, found: Fetched) -> None:
        with self._mutex:
            self._forget(found.key)
            if len(found.start) <= _REMEMBERED_BYTES:
                self._latest[found.key] = found
                self._latest_bytes += len(found.start)
            while len(self._latest) > _REMEMBERED_OBJECTS or self._latest_bytes > _REMEMBERED_BYTES:
                self._forget(next(iter(self._latest)))

    def _forget(self, key: str) -> Fetched | None:
        found = self._latest.pop(key, None)
        if found is not None:
            self._latest_bytes -= len(found.start)
        return found


def _etag(etag: str | None) -> str:
    if not etag:
        raise Refused("the server gives no ETags, and safe writes need them")
    return etag


@contextmanager
def _translated() -> Iterator[None]:
    """Turn obstore's errors into failures, except FileNotFoundError for a key that is not there."""
    try:
        yield
    except (exceptions.PreconditionError, exceptions.AlreadyExistsError):
        raise Overtaken("other writers kept changing the slot") from None
    except FileNotFoundError as error:
        if "<Code>NoSuchBucket<" in str(error):  # Taken for an empty slot, this would start a new game.
            raise Refused("there is no such bucket") from None
        raise
    except (exceptions.GenericError, exceptions.JoinError) as error:
        status = _status_of(error)
        passing = status is None or status.startswith(_PASSING_STATUSES) or "RequestTimeout" in str(error)
        raise (Interrupted if passing and status != "501" else Refused)(_reason(error)) from None
    except (exceptions.BaseError, OSError, ValueError) as error:
        # A provider's own exception may well be a network's, and the request was never sent.
        raise (Failure if "credential provider" in str(error) else Refused)(_reason(error)) from None


def _status_of(error: Exception) -> str | None:
    """The HTTP status, which obstore gives only in its message."""
    found = _STATUS.search(str(error))
    return found[1] if found else None


def _reason(error: Exception) -> str:
    text = str(error)
    # The body of a refusal can repeat the request's headers, the session token among them.
    if status := _status_of(error):
        code = _CODE.search(text)
        return f"the server answered {status}" + (f" ({code[1]})" if code else "")
    return re.sub(r"\?\S+", "", text.partition("\n")[0])  # A query can hold a web identity token.
