"""Run everything, and write the results into docs/speed.md."""

import multiprocessing
import os
import platform
import statistics
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import changes, chunks, frames, memory, overheads, report
from benchmarks.contenders import BINARY, COMPACT, PICKLE
from benchmarks.race import growth, race
from benchmarks.workloads import WORKLOADS

LARGE, HUGE = "100,000 entities", "1,000,000 entities"
PLOTTED = [LARGE, "100,000 with enums, optionals, subclasses"]
IMPORTS = ["import longsave", "from longsave import SaveManager"]  # The first defers most of its work to the second.
PAIRS = [
    ("Longest frame while autosaving 10,000 entities", "the same loop with pickle", frames.longest_frames),
    ("Hold with 1 of 20 providers changed", "all 20 changed", frames.hold_with_one_of_twenty_changed),
    ("`overview` and `read_menu`, 100,000 entities a save", "1 entity a save", overheads.overview_by_size),
    ("A small save", "its bare flushes", overheads.small_save),
    ("A new slot among 10,000", "among 300", overheads.new_slot_by_crowd),
    *((f"`{statement}`", "`import msgspec`", partial(overheads.import_time, statement)) for statement in IMPORTS),
    *changes.PAIRS,
]


def in_a_new_process(function, *arguments):
    """A heap that has held a million entities is not the one that the next workload should start with."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def pairs_table(folder):
    rows = []
    for what, against, measure in PAIRS:
        rounds = measure(folder)
        ours, theirs = (report.milliseconds(statistics.median(times)) for times in zip(*rounds, strict=True))
        rows.append([what, ours, f"{against}: {theirs}", f"{statistics.median(a / b for a, b in rounds):.2f}"])
    return "### Frames and fixed costs\n\n" + report.table(["", "Time", "Against", "Ratio"], rows)


def growth_table(folder):
    rows = []
    for number, name in enumerate([BINARY, COMPACT, PICKLE]):
        peaks = (
            map(report.size, memory.peaks(name, 1_000_000, folder / str(number))) if memory.STATUS.exists() else "--"
        )
        rows.append([name, *(f"{factor:.1f}x" for factor in in_a_new_process(growth, name, LARGE, HUGE)), *peaks])
    header = ["", "Save time grows", "Load time grows", "Peak memory, save", "Peak memory, load"]
    return "### From 100,000 to 1,000,000 entities\n\n" + report.table(header, rows)


def main():
    sections = [
        f"Python {platform.python_version()} on {platform.system()}, {platform.machine()}, {os.cpu_count()} cores."
    ]

    def add(section):
        sections.append(section)
        print(section, end="\n\n", flush=True)

    races = {}
    with tempfile.TemporaryDirectory() as folder:
        add(pairs_table(Path(folder)))
        for workload in WORKLOADS:
            races[workload.name] = in_a_new_process(race, workload.name)
            add(report.race_table(workload.name, races[workload.name]))
        add(growth_table(Path(folder)))
        add(in_a_new_process(chunks.table, Path(folder)))
    report.publish("\n\n".join(sections))
    report.plot({name: races[name] for name in PLOTTED})


if __name__ == "__main__":
    main()
