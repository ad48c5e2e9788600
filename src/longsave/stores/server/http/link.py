"""One POST to the service, over a socket."""

from __future__ import annotations

import http.client
import os
import ssl
import time
import weakref
from collections import deque
from functools import cached_property
from urllib.parse import urlsplit

from longsave.errors import describe
from longsave.stores.server.base import Failure, Interrupted, Refused

_IDLE_SECONDS = 4  # uvicorn closes a connection after 5.
_PIECE = 1 << 16

_Idle = deque[tuple[http.client.HTTPConnection, float, int]]


class Link:
    """Keeps connections open between requests. `http.client` follows no redirects."""

    def __init__(self, url: str, headers: dict[str, str], timeout: float) -> None:
        self._url, self._headers, self._timeout = urlsplit(url), headers, timeout
        self._idle: _Idle = deque()
        # Not at exit, when pins are still to be removed.
        weakref.finalize(self, _close_all, self._idle).atexit = False

    def close(self) -> None:
        _close_all(self._idle)

    def post(self, path: str, body: bytes) -> tuple[int, str, bytes]:
        """The answer's status, media type and body."""
        connection = self._reused() or self._connected()
        # A socket's timeout covers one whole send, and a large save on a slow line is no silence.
        pieces = (body[start : start + _PIECE] for start in range(0, len(body), _PIECE))
        try:
            connection.request(
                "POST", self._url.path + path, pieces, self._headers | {"Content-Length": f"{len(body)}"}
            )
            response = connection.getresponse()
            answer = response.status, response.getheader("Content-Type", ""), response.read()
        except BaseException as error:
            connection.close()
            if isinstance(error, OSError | http.client.HTTPException):
                raise Interrupted(describe(error)) from None
            raise
        if not response.will_close:
            self._idle.append((connection, time.monotonic(), os.getpid()))
        return answer

    def _reused(self) -> http.client.HTTPConnection | None:
        while True:
            try:
                connection, since, process = self._idle.pop()
            except IndexError:
                return None
            if process == os.getpid() and time.monotonic() - since < _IDLE_SECONDS:
                return connection
            connection.close()

    def _connected(self) -> http.client.HTTPConnection:
        connection = (
            http.client.HTTPSConnection(self._url.netloc, timeout=self._timeout, context=self._tls)
            if self._url.scheme == "https"
            else http.client.HTTPConnection(self._url.netloc, timeout=self._timeout)
        )
        try:
            connection.connect()
        except OSError as error:
            connection.close()
            raise (Refused if isinstance(error, ssl.SSLCertVerificationError) else Failure)(describe(error)) from None
        return connection

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()


def _close_all(idle: _Idle) -> None:
    while True:
        try:
            idle.pop()[0].close()
        except IndexError:
            return
