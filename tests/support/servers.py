"""Real servers on loopback, for tests and benchmarks, and a way to name a store to another process."""

import contextlib
import glob
import http.client
import importlib.util
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

HOST = "127.0.0.1"
PASSWORD = "pw-7c1e-for-tests"
ACCESS_KEY = "test-access-key"
SECRET_KEY = "secret-5d0b-for-tests"
BUCKET = "saves"


class Unavailable(Exception):
    """This machine lacks the server or its client."""


@dataclass(frozen=True)
class Address:
    """Where a store is. It pickles, and `dumps` and `loads` carry it through a command line."""

    kind: str
    location: str
    options: dict = field(default_factory=dict)

    def open(self, **options):
        from longsave import stores

        if self.kind == "postgres":
            from longsave.stores.postgres import PostgresStore

            return PostgresStore(self.location, **options)
        if self.kind == "s3":
            from longsave.stores.s3 import S3Store

            return S3Store(self.location, **(self.options | options))
        if self.kind == "http":
            from longsave.stores.http import HttpStore

            return HttpStore(self.location, self.options["token"], **options)
        return getattr(stores, f"{self.kind.title()}Store")(self.location)

    def environment(self):
        """The whole environment for a process that is given only `location`, such as the CLI."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        if self.kind == "http":
            return inherited | {"LONGSAVE_TOKEN": self.options["token"]}
        return inherited | {f"AWS_{name.upper()}": value for name, value in self.options.items()}

    def through(self, proxy):
        old, new = f"{HOST}:{proxy.target}", f"{HOST}:{proxy.port}"
        options = {name: value.replace(old, new) for name, value in self.options.items()}
        return replace(self, location=self.location.replace(old, new), options=options)

    def dumps(self):
        return json.dumps(asdict(self))

    @classmethod
    def loads(cls, text):
        return cls(**json.loads(text))


def _ports_of_this_worker():
    """A port looks free while its server starts or is down, so no two workers share one and none is given twice."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    # Below the range that outgoing connections draw from, so that a restarted server finds its port free.
    ports = range(10_000 + worker % workers, 32_000, workers)
    yield from random.SystemRandom().sample(ports, len(ports))


_unused_ports = _ports_of_this_worker()


def free_ports(count):
    ports = []
    while len(ports) < count:
        port = next(_unused_ports)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind((HOST, port))
            ports.append(port)
    return ports


class Server:
    """A context manager. After `kill`, `start` brings it back on the same port with the same files."""

    survives_a_kill = True
    folder = _process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def launch(self):
        """Start the server's process, and do not wait for it."""
        if self.folder is None:
            # Not pytest's temporary folder, which another user cannot enter.
            self.folder = Path(tempfile.mkdtemp(prefix="longsave-"))
            self._set_up()
        with (self.folder / "server.log").open("ab") as output:
            self._process = self._launch(stdout=output, stderr=output, cwd=self.folder)
        return self

    def start(self):
        """Start the server unless it is running, and wait until it works."""
        deadline = time.monotonic() + 90
        launches = 0
        while time.monotonic() < deadline:
            if self._process is None or self._process.poll() is not None:
                # Just after a kill, the old processes may still hold the port or the shared memory.
                if (launches := launches + 1) > 10:
                    break
                self.launch()
            if self._works():
                return
            time.sleep(0.1)
        log = (self.folder / "server.log").read_text(errors="replace")
        raise RuntimeError(f"{type(self).__name__} did not start:\n{log[-3000:]}")

    def kill(self):
        """End the server with no chance to tidy up."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None

    def _stop(self):
        self.kill()


class Postgres(Server):
    def __init__(self):
        if importlib.util.find_spec("psycopg") is None:
            raise Unavailable("psycopg is not installed")
        found = [*sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"), reverse=True), shutil.which("initdb")]
        if sys.platform == "win32" or found[0] is None:
            raise Unavailable("no PostgreSQL server: install Debian's postgresql, or put initdb on PATH")
        self._programs = Path(found[0]).resolve().parent
        (self.port,) = free_ports(1)
        self.url = f"postgresql://tester:{PASSWORD}@{HOST}:{self.port}/postgres?sslmode=disable"
        self._user = {}

    def new_address(self):
        """An empty store: a schema of its own."""
        schema = f"test_{uuid.uuid4().hex}"
        with self.connect() as connection:
            connection.execute(f"CREATE SCHEMA {schema}")
        return Address("postgres", f"{self.url}&options=-csearch_path%3D{schema}")

    def program(self, name):
        return self._programs / name

    def connect(self, address=None):
        import psycopg

        return psycopg.connect(address.location if address else self.url, autocommit=True, connect_timeout=5)

    def kill(self):
        if self._process is not None:
            # Each backend is a process of its own. Stopped first, the parent can make no more of them.
            self._process.send_signal(signal.SIGSTOP)
            for child in _children(self._process.pid):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(child, signal.SIGKILL)
        super().kill()

    def _stop(self):
        if self._process is not None:
            self._process.send_signal(signal.SIGQUIT)  # Unlike a kill, this frees its shared memory.
            self._process.wait()

    def _set_up(self):
        self._user = _unprivileged_owner(self.folder)
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "password").chmod(0o644)
        options = "-D data -U tester --pwfile=password -A scram-sha-256 -E UTF8 --no-locale --no-sync"
        command = [self._programs / "initdb", *options.split()]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **self._user)

    def _launch(self, **how):
        options = f"-D data -h {HOST} -p {self.port} -c unix_socket_directories="
        options += " -c dynamic_shared_memory_type=mmap"  # So that a kill leaves nothing outside the folder.
        return subprocess.Popen([self._programs / "postgres", *options.split()], **how, **self._user)

    def _works(self):
        import psycopg

        try:
            self.connect().close()
        except psycopg.OperationalError:
            return False
        return True


class Standby(Postgres):
    """A read-only copy of another server as it is now, which is what a demoted primary comes back as."""

    def __init__(self, primary):
        super().__init__()
        self._primary = primary

    def _set_up(self):
        self._user = _unprivileged_owner(self.folder)
        options = "-D data -R -c fast --no-sync"
        command = [self._programs / "pg_basebackup", "-d", self._primary.url, *options.split()]
        subprocess.run(command, cwd=self.folder, check=True, **self._user)


class PgBouncer(Server):
    """In transaction mode, with so few server connections that clients must share them."""

    def __init__(self, postgres, *settings):
        self._program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
        if self._program is None:
            raise Unavailable("no PgBouncer: install Debian's pgbouncer")
        self._postgres, self._settings = postgres, settings
        (self.port,) = free_ports(1)
        self.url = postgres.url.replace(f":{postgres.port}/", f":{self.port}/")

    connect, _works = Postgres.connect, Postgres._works

    def _set_up(self):
        self._user = _unprivileged_owner(self.folder)
        lines = ["[databases]", f"* = host={HOST} port={self._postgres.port}", "[pgbouncer]", f"listen_addr = {HOST}"]
        lines += [f"listen_port = {self.port}", "unix_socket_dir =", "auth_type = scram-sha-256", "auth_file = users"]
        lines += ["pool_mode = transaction", "default_pool_size = 2", *self._settings]
        for name, text in (("pgbouncer.ini", "\n".join(lines)), ("users", f'"tester" "{PASSWORD}"')):
            (self.folder / name).write_text(text + "\n")
            (self.folder / name).chmod(0o644)

    def _launch(self, **how):
        return subprocess.Popen([self._program, "pgbouncer.ini"], **how, **self._user)


def _unprivileged_owner(folder):
    """Popen's options for a server that refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    import pwd

    nobody = pwd.getpwnam("nobody")
    os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _children(parent):
    if listing := glob.glob(f"/proc/{parent}/task/*/children"):
        return [int(child) for path in listing for child in Path(path).read_text().split()]
    found = subprocess.run(["pgrep", "-P", str(parent)], capture_output=True, text=True)
    return [int(child) for child in found.stdout.split()]


class S3(Server):
    def new_address(self):
        """An empty store: a prefix of its own."""
        return Address("s3", f"s3://{BUCKET}/{uuid.uuid4().hex}", self._settings())

    def client(self, address=None):
        """obstore's own view of the bucket, or of one store's prefix."""
        from obstore.store import S3Store

        return S3Store.from_url(
            address.location if address else f"s3://{BUCKET}",
            config=self._settings(),
            client_options={"allow_http": True, "timeout": "5s"},
            retry_config={"max_retries": 0},
        )

    def _settings(self):
        return {
            "endpoint": f"http://{HOST}:{self.port}",
            "region": "us-east-1",
            "access_key_id": ACCESS_KEY,
            "secret_access_key": SECRET_KEY,
        }

    def _works(self):
        from obstore.exceptions import BaseError

        try:
            self._make_bucket()
            probe = os.urandom(5000)
            for _ in range(2):  # A new SeaweedFS takes one write, and then stalls.
                self.client().put("probe", probe)
            return self.client().get("probe").bytes() == probe
        except (BaseError, OSError, http.client.HTTPException):
            return False

    def _request(self, port, method, path):
        with contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=5)) as connection:
            connection.request(method, path)
            connection.getresponse().read()


class SeaweedFS(S3):
    """Takes writes only about 17 seconds after each start, and stalls overlapping puts for a second."""

    checks_credentials = True

    def __init__(self, program):
        self._program = program
        names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
        self._ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.port = self._ports["s3.port"]

    def _set_up(self):
        keys = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
        tester = {"name": "tester", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [tester]}))

    def _stop(self):
        super()._stop()
        for part in ("master", "volume", "filer", "s3"):  # No option moves these sockets.
            Path(f"/tmp/seaweedfs-{part}-grpc-{self._ports[f'{part}.port.grpc']}.sock").unlink(missing_ok=True)

    def _launch(self, **how):
        options = {
            "dir": self.folder,
            "ip": HOST,
            "ip.bind": HOST,
            "master.telemetry": "false",
            "master.peers": "none",  # No election to wait for.
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 32,
            "volume.minFreeSpace": "0",
            "filer.localSocket": self.folder / "filer.sock",
            "s3": "true",
            "s3.config": self.folder / "s3.json",
            "s3.localSocket": self.folder / "s3.sock",
            "s3.port.iceberg": 0,
            **self._ports,
        }
        flags = [f"-{name}={value}" for name, value in options.items()]
        return subprocess.Popen([self._program, "-logtostderr", "server", *flags], **how)

    def _make_bucket(self):
        self._request(self._ports["filer.port"], "POST", f"/buckets/{BUCKET}/")


# moto checks a put's condition and stores the object in two steps, so it is given one request at a time.
_MOTO = """
import sys, threading
from moto.server import create_backend_app
from werkzeug.serving import run_simple

app, turn = create_backend_app("s3"), threading.Lock()

def one_at_a_time(environ, start_response):
    with turn:
        return list(app(environ, start_response))

run_simple(sys.argv[1], int(sys.argv[2]), one_at_a_time, threaded=True)
"""


class Moto(S3):
    checks_credentials = False
    survives_a_kill = False

    def _set_up(self):
        (self.port,) = free_ports(1)

    def _launch(self, **how):
        keys = {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
        environment = os.environ | keys | {"AWS_EC2_METADATA_DISABLED": "true"}
        return subprocess.Popen([sys.executable, "-c", _MOTO, HOST, str(self.port)], env=environment, **how)

    def _make_bucket(self):
        self._request(self.port, "PUT", f"/{BUCKET}")


def s3_server():
    """SeaweedFS if `weed` is on PATH or named by LONGSAVE_TEST_WEED, and otherwise moto."""
    if importlib.util.find_spec("obstore") is None:
        raise Unavailable("obstore is not installed")
    if program := os.environ.get("LONGSAVE_TEST_WEED") or shutil.which("weed"):
        return SeaweedFS(program)
    if importlib.util.find_spec("moto") and importlib.util.find_spec("flask"):
        return Moto()
    raise Unavailable("no S3 server: put SeaweedFS's weed on PATH, or install moto[server]")


def skip_or_fail(reason):
    import pytest

    if os.environ.get("LONGSAVE_TEST_REQUIRE_SERVERS") == "1":
        pytest.fail(f"{reason} (and LONGSAVE_TEST_REQUIRE_SERVERS is set)", pytrace=False)
    pytest.skip(str(reason))
