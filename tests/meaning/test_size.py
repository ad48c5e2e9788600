"""What is reached many times is stored once, and a whole load stays within its memory."""

import subprocess
import sys
from typing import Any

import pytest
from support.roundtrip import FORMATS, comes_back, loaded, saved

from longsave import Binary, Limits, MemoryStore, SaveManager, Status, TooLarge, Zstd


@pytest.mark.parametrize("serializer", FORMATS)
@pytest.mark.parametrize(
    "large",
    ["x" * 10_000, tuple(tuple(range(n, n + 50)) for n in range(50)), frozenset(range(2000))],
    ids=["text", "nested tuples", "frozenset"],
)
def test_a_large_immutable_value_is_stored_once(large, serializer):
    sizes = []
    for count in (1, 1000):
        store = saved([{"map": large} for _ in range(count)], Any, serializer)
        sizes.append(sum(map(len, store.read("slot", max_bytes=1 << 30).files.values())))
    assert sizes[1] < sizes[0] + 200 * 1000
    copy = loaded(store, Any, serializer)
    assert copy[0]["map"] == large
    assert copy[0]["map"] is copy[-1]["map"]


def test_long_text_among_other_values_comes_back():
    comes_back([None, 1, True, 1.0, *["a" * 5000, b"b" * 5000] * 20], Any)


def test_the_limit_on_memory_is_for_the_whole_save_and_holds_on_save_too():
    def manager(store, **options):
        saves = SaveManager(store, serializer=Binary(), **options)
        for key in "abcd":
            saves.track(key, list[set[int]]).value = [set() for _ in range(1000)]
        return saves

    limits, store = Limits(max_memory=500_000), MemoryStore()
    with pytest.raises(TooLarge, match="max_memory"):
        manager(store, limits=limits).save("slot")
    manager(store).save("slot")
    small = manager(store, limits=limits)
    assert small.try_load("slot").status is Status.TOO_LARGE
    small.unregister("a"), small.unregister("b")
    small.load("slot")


CAPPED = """
import resource, sys
from longsave import *
resource.setrlimit(resource.RLIMIT_AS, (700 << 20, 700 << 20))
saves = SaveManager(sys.argv[1], serializer=Binary(), transforms=[Zstd()])
saves.track("player", list[set[int]])
result = saves.try_load("slot")
print(result.status.name, "fit in memory" in result.message)
if result.ok:
    saves.save("slot")
"""


def under_a_cap(folder):
    return subprocess.check_output([sys.executable, "-c", CAPPED, folder], text=True).split()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_a_tiny_save_of_millions_of_objects_is_refused_before_they_are_made(tmp_path):
    saves = SaveManager(tmp_path, serializer=Binary(), transforms=[Zstd()], limits=Limits(max_memory=1 << 40))
    saves.track("player", list[tuple[int, ...]]).value = [()] * 8_000_000
    saves.save("slot")
    assert under_a_cap(tmp_path) == ["TOO_LARGE", "False"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_carried_data_is_passed_on_without_being_unfolded(tmp_path):
    saves = SaveManager(tmp_path, serializer=Binary(), transforms=[Zstd()])
    for number in range(8):
        saves.track(f"mod{number}", bytes).value = bytes(100_000_000)
    saves.save("slot")
    before = (tmp_path / "slot/mod0.bin.zst").read_bytes()
    assert under_a_cap(tmp_path) == ["OK", "False"]
    assert (tmp_path / "slot/mod0.bin.zst").read_bytes() == before
