import json
import os
import subprocess
import sys
from typing import Any

import pytest
from support import bombs
from support.docs import ROOT

from longsave import Binary, Gzip, InvalidRequest, Json, Limits, SaveManager, Status, TooLarge, Zstd, durable

NAMES = list(bombs.cases())


def expected_status(name):
    if name.startswith("declared"):  # The bytes that it declares are not there.
        return "CORRUPT_DATA"
    return "SCHEMA_MISMATCH" if name.startswith("doubling") else "TOO_LARGE"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_small_files_that_stand_for_much_are_refused_under_a_memory_cap(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "support.bombs", tmp_path],
        cwd=ROOT / "tests",
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stderr
    results = {name: rest for name, *rest in map(json.loads, done.stdout.splitlines())}
    assert {name: result[1] for name, result in results.items()} == {name: expected_status(name) for name in NAMES}
    past_limits = {name: result for name, result in results.items() if "within max_bytes" not in name}
    for name, (size, _, _, message) in past_limits.items():
        assert size < 2 << 20, name
        assert "fit in memory" not in message, name


@pytest.mark.parametrize("transforms", [[], [Gzip()], [Zstd(), Gzip()]], ids=repr)
@pytest.mark.parametrize("serializer", [Json(), Json(None), Binary()], ids=repr)
def test_max_bytes_is_the_same_bound_on_save_and_on_load(serializer, transforms, tmp_path):
    def manager(folder, max_bytes, transforms=transforms):
        saves = SaveManager(tmp_path / folder, serializer=serializer, transforms=transforms, limits=Limits(max_bytes))
        saves.track("text", list[str]).value = ["x" * 5000]
        return saves

    manager("bare", 1 << 20, []).save("slot")
    size = (tmp_path / f"bare/slot/text{serializer.extension}").stat().st_size
    manager("saves", size).save("slot")
    assert manager("saves", size).load("slot").ok
    assert manager("saves", size - 1).try_load("slot").status is Status.TOO_LARGE
    with pytest.raises(TooLarge, match=r"Limits\(max_bytes"):
        manager("saves", size - 1).save("other")
    assert manager("saves", size).slots() == ["slot"]


@pytest.mark.parametrize("serializer", [Json(), Binary()], ids=repr)
def test_whatever_depth_saves_also_loads(serializer, tmp_path):
    saves = SaveManager(tmp_path, serializer=serializer, limits=Limits(max_depth=6))
    cell, outcomes = saves.track("nest", Any), set()
    for depth in range(1, 12):
        value = cell.value = bombs.nested(lambda inner: (inner,), 0, depth)
        try:
            saves.save("slot")
        except TooLarge as error:
            outcomes.add("refused" if "max_depth" in str(error) else str(error))
        else:
            saves.load("slot")
            outcomes.add("loaded" if cell.value == value else "changed")
    assert outcomes == {"loaded", "refused"}


@pytest.mark.parametrize(
    "make",
    [
        lambda rows: [0] * rows,
        lambda rows: list(range(rows)),
        lambda rows: [10**500] * rows,
        lambda rows: [{} for _ in range(rows)],
        lambda rows: [()] * rows,
        lambda rows: [b"a", *[b"b" * 1000] * rows],
    ],
    ids=["constant", "run", "long int", "dicts", "tuples", "coded bytes"],
)
def test_a_blob_that_would_unfold_past_the_limit_is_not_written(make):
    limits, outcomes = Limits(max_bytes=50_000), set()
    for rows in [10 * 2**power for power in range(12)]:
        value = make(rows)
        try:
            blob = durable.encode(value, limits=limits)
        except TooLarge:
            outcomes.add("refused")
            with pytest.raises(TooLarge):
                durable.decode(durable.encode(value), limits=limits)
        else:
            outcomes.add("loaded" if durable.decode(blob, limits=limits) == value else "changed")
    assert outcomes == {"loaded", "refused"}


def test_a_modest_blob_of_records_fits_a_limit_of_its_own_size():
    value = [{"x": n * 7 % 1000, "y": n / 7, "name": f"rat {n}"} for n in range(2000)]
    blob = durable.encode(value)
    assert durable.decode(blob, limits=Limits(len(blob))) == value


def test_a_shared_buffer_counts_once(tmp_path):
    saves = SaveManager(tmp_path, limits=Limits(max_bytes=200_000))
    cell = saves.track("buffers", Any)
    cell.value = [bytearray(50_000)] * 100
    saves.save("slot")
    saves.load("slot")
    assert len(cell.value) == 100
    assert cell.value[0] is cell.value[99]
    assert len(durable.decode(durable.encode(cell.value), limits=Limits(200_000))[99]) == 50_000


@pytest.mark.parametrize("limits", [{"max_bytes": 0}, {"max_depth": -1}, {"max_bytes": None}, {"max_bytes": 1e6}])
def test_limits_are_whole_numbers_from_one_up(limits):
    with pytest.raises(InvalidRequest, match="whole numbers"):
        Limits(**limits)
