import pytest
from support.players import game


@pytest.fixture
def saves(server_store):
    return game(server_store)


@pytest.fixture
def far(server_address, proxy, opened):
    """Another game server with the same slots as `saves`, behind the proxy."""
    return game(opened(server_address.through(proxy)))


@pytest.fixture
def impatient(server_address, proxy, opened, server_store):
    """Like `far`, and quick to give up."""
    server_store.slots()
    return game(opened(server_address.through(proxy), timeout=0.25))


@pytest.fixture
def commit_marker(server_address):
    return rb"\.longsave_write" if server_address.kind == "postgres" else rb"PUT /\S*/slots/"
