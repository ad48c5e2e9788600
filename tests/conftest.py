"""Stores and servers for any test.

`any_store` is each of the seven stores in turn, empty. `server_store` is each of the two on a server, with
`server` (to kill and start), `server_address` (to open it again, in any process) and `proxy` beside it.
`shared_address` is each of the five that processes can share.
"""

import compileall
import gc
from contextlib import AbstractContextManager, ExitStack, suppress

import pytest
from support import servers
from support.proxy import Proxy
from support.service import Service

pytest.register_assert_rewrite("support.stored")


def pytest_configure(config):
    # Under PYTHONDONTWRITEBYTECODE, as in many containers, each process that a test starts would compile these anew.
    if not hasattr(config, "workerinput"):
        for folder in ("src", "tests/support"):
            compileall.compile_dir(config.rootpath / folder, quiet=2)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        given = item.callspec.params if hasattr(item, "callspec") else {}
        for quick in item.iter_markers("slow_unless"):
            if any(name in given and given[name] not in values for name, values in quick.kwargs.items()):
                item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="module", autouse=True)
def small_heap():
    """Or each full collection would go through every test, every library, and all that earlier tests have left."""
    gc.collect()
    gc.freeze()


def _running(make):
    try:
        server = make()
    except servers.Unavailable as reason:
        servers.skip_or_fail(reason)
    with server:
        yield server


@pytest.fixture(scope="session")
def postgres_server():
    yield from _running(servers.Postgres)


@pytest.fixture(scope="session", autouse=True)
def launched_s3_server(request):
    """SeaweedFS idles for 15 seconds before it takes writes, so it is launched while other tests run."""
    server = None
    if any("s3" in item.name for item in request.session.items):
        with suppress(servers.Unavailable):
            server = servers.s3_server()
    if server is None:
        yield None
        return
    try:
        yield server.launch()
    finally:
        server.close()


@pytest.fixture(scope="session")
def s3_server(launched_s3_server):
    yield from _running(lambda: launched_s3_server or servers.s3_server())


@pytest.fixture(scope="session")
def http_server():
    yield from _running(lambda: Service(None, "--requests-per-minute=1000000"))


@pytest.fixture
def new_address(request, tmp_path_factory):
    """Makes the address of an empty store: "folder", "zip", "sqlite", "postgres", "s3" or "http"."""

    def make(kind):
        if kind in ("folder", "zip", "sqlite"):
            return servers.Address(kind, str(tmp_path_factory.mktemp(kind) / "saves"))
        return request.getfixturevalue(f"{kind}_server").new_address()

    return make


@pytest.fixture
def opened():
    """Opens an address, and closes the store when the test ends."""
    with ExitStack() as stack:

        def open_store(address, **options):
            store = address.open(**options)
            return stack.enter_context(store) if isinstance(store, AbstractContextManager) else store

        yield open_store


@pytest.fixture(params=["memory", "folder", "zip", "sqlite", "postgres", "s3", "http"])
def any_store(request, new_address, opened):
    from longsave.stores import MemoryStore

    return MemoryStore() if request.param == "memory" else opened(new_address(request.param))


@pytest.fixture(params=["folder", "zip", "sqlite", "postgres", "s3"])
def shared_address(request, new_address):
    return new_address(request.param)


@pytest.fixture(params=["postgres", "s3"])
def server(request):
    server = request.getfixturevalue(f"{request.param}_server")
    yield server
    server.start()  # In case the test killed it.


@pytest.fixture
def server_address(server):
    return server.new_address()


@pytest.fixture
def server_store(server_address, opened):
    return opened(server_address)


@pytest.fixture
def proxy(server):
    """A network that can be made to fail. Open `server_address.through(proxy)` to be behind it."""
    with Proxy(server.port) as proxy:
        yield proxy
