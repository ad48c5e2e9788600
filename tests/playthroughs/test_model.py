"""No sequence of play and mishaps loses or mixes a playthrough. `LONGSAVE_TEST_HISTORIES=2000` is a long run."""

import os

import pytest
from support import windows
from support.games import FiveMethodStore
from support.history import first_release

from longsave import MemoryStore

HISTORIES = int(os.environ.get("LONGSAVE_TEST_HISTORIES", "20"))


@pytest.mark.slow
def test_the_promises_hold_in_memory():
    windows.run(MemoryStore, HISTORIES)


def test_the_promises_hold_on_a_store_of_five_methods():
    windows.run(FiveMethodStore, HISTORIES // 2, has_counter=False)


@pytest.mark.parametrize("kind", ["folder", "zip", "sqlite", "postgres", "s3"])
def test_the_promises_hold_on_every_store(kind, new_address, opened):
    new_address(kind)  # Skips here if there is no server.
    windows.run(lambda: opened(new_address(kind)), max(2, HISTORIES // 20))


@pytest.mark.slow
@pytest.mark.parametrize("promise", ["keeping", "fallback", "order"])
def test_the_first_release_breaks_them(promise, tmp_path):
    done = first_release(tmp_path)("-m", "support.windows", promise, cwd=tmp_path)
    assert f"broken: {promise}" in done.stderr
