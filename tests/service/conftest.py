from contextlib import ExitStack

import pytest
from support.service import Site

pytest.importorskip("starlette")
pytest.importorskip("uvicorn")


@pytest.fixture
def start():
    """Starts a copy of the service over a store, a new `MemoryStore` by default."""
    with ExitStack() as stack:
        yield lambda *store, **options: stack.enter_context(Site(*store, **options))


@pytest.fixture
def site(start):
    return start()


@pytest.fixture(params=["folder", "zip", "sqlite", "postgres"])
def backing(request, new_address, opened):
    return opened(new_address(request.param))
