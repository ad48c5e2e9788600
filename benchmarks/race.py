"""Timing whole saves and loads of one workload, the contenders taking turns."""

import gc
import os
import statistics
import tempfile
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from benchmarks.contenders import CONTENDERS
from benchmarks.workloads import WORKLOADS

_BY_NAME = {workload.name: workload for workload in WORKLOADS}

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

    def against(self, other):
        """How many times as fast it saves and loads. Round by round, as a machine's speed drifts."""
        pairs = [(self.saves, other.saves), (self.loads, other.loads)]
        return [statistics.median(b / a for a, b in zip(ours, theirs, strict=True)) for ours, theirs in pairs]


def race(workload_name, names=tuple(CONTENDERS)):
    workload = _BY_NAME[workload_name]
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


def growth(name, small_name, large_name, rounds=9):
    """How many times as long the large workload takes to save and to load as the small, the two taking turns."""
    small, large = _BY_NAME[small_name], _BY_NAME[large_name]
    results = Result(), Result()
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        contenders = [CONTENDERS[name](small, Path(one)), CONTENDERS[name](large, Path(other))]
        states = [small.make(), large.make()]
        for contender, state in zip(contenders, states, strict=True):
            contender.save(state)
        for _ in range(rounds):
            for contender, state, result in zip(contenders, states, results, strict=True):
                result.saves.append(timed(partial(contender.save, state))[0])
        del state, states
        for _ in range(rounds):
            for contender, result in zip(contenders, results, strict=True):
                result.loads.append(timed(contender.load)[0])
    return results[0].against(results[1])


def _same(workload, state, loaded):
    try:
        return workload.facts(state) == workload.facts(loaded)
    except AttributeError:
        return False
