"""Timing whole saves and loads of one workload, the contenders taking turns."""

import gc
import os
import statistics
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.contenders import CONTENDERS

# On a busy machine, LONGSAVE_BENCH_CPU=1 counts processor time instead. It leaves out the waits for the disk.
clock = time.process_time if os.environ.get("LONGSAVE_BENCH_CPU") else time.perf_counter


def timed(action):
    """Seconds, with the work that the collector has put off on whatever `action` made."""
    gc.collect()
    start = clock()
    result = action()
    gc.collect(0)
    gc.collect(1)
    return clock() - start, result


@dataclass
class Result:
    saves: list[float] = field(default_factory=list)
    loads: list[float] = field(default_factory=list)
    size: int = 0
    is_exact: bool = False
    failure: str | None = None

    @property
    def save(self):
        return statistics.median(self.saves)

    @property
    def load(self):
        return statistics.median(self.loads)


def race(workload, names=tuple(CONTENDERS)):
    results = {name: Result() for name in names if name not in workload.skip}
    with tempfile.TemporaryDirectory() as root:
        running = {}
        state = workload.make()
        for number, (name, result) in enumerate(results.items()):
            folder = Path(root, str(number))
            folder.mkdir()
            try:
                contender = CONTENDERS[name](workload, folder)
                contender.save(state)
                loaded = contender.load()
            except Exception as error:
                if name.startswith("longsave"):
                    raise
                result.failure = type(error).__name__
                continue
            running[name], result.size = contender, contender.size()
            result.is_exact = _same(workload, state, loaded)
            del loaded
        for _ in range(workload.rounds):
            for name, contender in running.items():
                results[name].saves.append(timed(lambda: contender.save(state))[0])  # noqa: B023, F821
        del state  # A game loads into an empty heap. A full one would slow the peers' collections.
        for _ in range(workload.rounds):
            for name, contender in running.items():
                results[name].loads.append(timed(contender.load)[0])
    return results


def _same(workload, state, loaded):
    try:
        return workload.facts(state) == workload.facts(loaded)
    except AttributeError:
        return False
