"""With partitions, lost replies and wrong clocks, devices converge and lose nothing.

`LONGSAVE_TEST_HISTORIES=2000` is a long run.
"""

import os

import pytest
from support import three_devices

from longsave import MemoryStore

HISTORIES = int(os.environ.get("LONGSAVE_TEST_HISTORIES", "20"))


def test_in_memory():
    three_devices.run(MemoryStore, MemoryStore, HISTORIES)


@pytest.mark.slow_unless(kind=["folder", "postgres"])
@pytest.mark.parametrize("kind", ["folder", "zip", "sqlite", "postgres", "s3"])
def test_through_every_store(kind, new_address, opened):
    new_address(kind)  # Skips here if there is no server.
    three_devices.run(MemoryStore, lambda: opened(new_address(kind)), max(2, HISTORIES // 20))
