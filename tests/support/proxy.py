"""A loopback proxy that stands for a bad network between a store and its test server."""

import contextlib
import re
import socket
import threading
import time
from dataclasses import dataclass

from support.servers import HOST


@dataclass
class _Trap:
    marker: bytes
    skip: int
    delivered: bool
    then: object
    starts_outage: bool = False


class Proxy:
    """Passes everything on until told otherwise. `sent` is what clients sent, `received` a count of bytes."""

    def __init__(self, target):
        self.target = target
        self.sent = bytearray()
        self.received = 0
        self.sprung = 0
        self._listener = socket.create_server((HOST, 0))
        self.port = self._listener.getsockname()[1]
        self._links = set()
        self._trap = None
        self._mode = "pass"
        self._mutex = threading.Lock()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)

    def __enter__(self):
        self._acceptor.start()
        return self

    def __exit__(self, *_):
        self._mode = "closed"
        socket.create_connection((HOST, self.port)).close()  # Wakes the accepting thread.
        self._acceptor.join()
        self._listener.close()
        self.cut()

    def cut(self):
        """Close every connection."""
        for link in self._links.copy():
            link.close()

    def refuse(self):
        """Close every connection, and each new one."""
        self._mode = "refuse"
        self.cut()

    def go_silent(self):
        """Swallow everything, closing nothing. The connections stay dead even after `mend`."""
        self._mode = "silent"
        for link in self._links.copy():
            link.silent = True

    def mend(self):
        self._mode = "pass"

    def lose_answer(self, marker, *, skip=0, then=None):
        """Let the server act on the next request that matches the pattern `marker`, call `then`, and cut the line."""
        self._trap = _Trap(marker, skip, True, then)

    def lose_request(self, marker, *, skip=0, then=None):
        """Like `lose_answer`, but the server never sees the request."""
        self._trap = _Trap(marker, skip, False, then)

    def outage_at(self, marker, loss, call):
        """Run `call`, which must fail, with the network down from the request that matches `marker` until it ends.

        `loss` is "lose_answer" or "lose_request". On a busy machine, a call with a short timeout may give up before
        it has sent that request, so it is repeated, or before the server has acted on it, so that is waited for.
        """
        sprung, deadline = self.sprung, time.monotonic() + 60
        self._trap = _Trap(marker, 0, loss == "lose_answer", None, starts_outage=True)
        while self.sprung == sprung:
            assert time.monotonic() < deadline, f"no request matched {marker}, or it got no answer"
            call() if self._trap else time.sleep(0.01)
        self.mend()

    def reset_counts(self):
        self.sent, self.received = bytearray(), 0

    def _accept(self):
        while True:
            client, _ = self._listener.accept()
            if self._mode == "closed":
                client.close()
                return
            threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with client, contextlib.suppress(OSError), socket.create_connection((HOST, self.target)) as server:
            link = _Link(client, server)
            self._links.add(link)
            link.silent = self._mode == "silent"
            if self._mode in ("pass", "silent"):
                answers = threading.Thread(target=self._answers, args=(link,), daemon=True)
                answers.start()
                self._requests(link)
                answers.join()
            self._links.discard(link)

    def _requests(self, link):
        with contextlib.suppress(OSError):
            while data := link.client.recv(1 << 16):
                self.sent += data
                if trap := self._caught_by(data):
                    if trap.starts_outage:
                        self._mode = "refuse"
                        for other in self._links - {link}:
                            other.close()
                    if not trap.delivered:
                        self._spring(trap)
                        break
                    link.trap = trap
                if not link.silent:
                    link.server.sendall(data)
        if not link.trap:  # Otherwise the server's answer is awaited, even if the client has given up.
            link.close()

    def _answers(self, link):
        with contextlib.suppress(OSError):
            while data := link.server.recv(1 << 16):
                if link.trap:
                    self._spring(link.trap)
                    break
                self.received += len(data)
                if not link.silent:
                    link.client.sendall(data)
        if not link.silent:
            link.close()

    def _caught_by(self, data):
        with self._mutex:
            trap = self._trap
            if trap is None or not re.search(trap.marker, data):
                return None
            trap.skip -= 1
            if trap.skip >= 0:
                return None
            self._trap = None
            return trap

    def _spring(self, trap):
        if trap.then:
            trap.then()
        self.sprung += 1


class _Link:
    def __init__(self, client, server):
        self.client, self.server = client, server
        self.silent = False
        self.trap = None
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def close(self):
        for end in (self.client, self.server):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
