import pytest

from longsave import MemoryStore


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def store(request, new_address, opened):
    """Each store that can hold chunks."""
    return MemoryStore() if request.param == "memory" else opened(new_address(request.param))
