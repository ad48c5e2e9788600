"""The service on loopback: as `longsave serve` in a process of its own, or on a thread of this one."""

import contextlib
import http.client
import importlib.util
import socket
import subprocess
import sys
import threading
import uuid

import msgspec

from support.servers import HOST, Address, Server, Unavailable, free_ports


class Service(Server):
    """`backing` is the address of a PostgreSQL store, or None for a SQLite database of its own."""

    def __init__(self, backing=None, *options):
        if not all(map(importlib.util.find_spec, ["starlette", "uvicorn"])):
            raise Unavailable("starlette or uvicorn is not installed")
        self._backing, self._options = backing, options
        (self.port,) = free_ports(1)
        self.url = f"http://{HOST}:{self.port}"

    def new_address(self):
        """An empty store: a player of its own."""
        from longsave.service import Tokens

        with self._backing.open() as store:
            return Address("http", self.url, {"token": Tokens(store).issue(uuid.uuid4().hex)})

    def _set_up(self):
        self._backing = self._backing or Address("sqlite", str(self.folder / "store"))

    def _launch(self, **how):
        command = [sys.executable, "-m", "longsave", "serve", self._backing.location, f"--port={self.port}"]
        return subprocess.Popen([*command, *self._options], **how)

    def _works(self):
        try:
            return request(self.url, "GET", "/health")[0] == 200
        except (OSError, http.client.HTTPException):
            return False


class Site(contextlib.ExitStack):
    """On a thread. Unless `authenticate` is given, the token "of-ann" is the player ann's."""

    def __init__(self, store=None, *, authenticate=None, origins=(), **limits):
        from longsave import MemoryStore
        from longsave.service import PlayerLimits, create_app

        super().__init__()
        self.store = store or MemoryStore()
        authenticate = authenticate or (lambda token: token[3:] if token.startswith("of-") else None)
        self.app = create_app(self.store, authenticate, limits=PlayerLimits(**limits), origins=origins)
        self.url = self.enter_context(serving(self.app))
        self.port = int(self.url.rpartition(":")[2])

    def player(self, name, *, through=None, **options):
        from longsave.stores.http import HttpStore

        url = f"http://{HOST}:{through.port}" if through else self.url
        return self.enter_context(HttpStore(url, f"of-{name}", **options))

    def post(self, player, operation, /, **fields):
        return post(self.url, f"of-{player}", operation, **fields)


@contextlib.contextmanager
def serving(app, **options):
    """Gives the URL of an ASGI app."""
    import uvicorn

    with socket.create_server((HOST, 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none", **options))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://{HOST}:{listener.getsockname()[1]}"
        finally:
            server.should_exit = server.force_exit = True
            thread.join()


def request(url, method, path, body=None, headers=None):
    """The status, the headers and the body."""
    with contextlib.closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)) as connection:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.headers, response.read()


def post(url, token, operation, /, **fields):
    """As a client would that was written from the manual, and checks nothing. Gives the status and the answer."""
    headers = {"Authorization": f"Bearer {token}"}
    status, _, body = request(url, "POST", f"/v1/{operation}", msgspec.msgpack.encode(fields), headers)
    return status, msgspec.msgpack.decode(body)


def raw_save(payload=b"", roots=()):
    sizes = {"longest_metadata": 0, "longest": len(payload)}
    return {"id": uuid.uuid4().hex, "metadata": b"", "payload": payload, "roots": list(roots), **sizes}
