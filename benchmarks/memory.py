"""Peak memory of one save and of one load, each in a process of its own. Needs Linux's /proc."""

import re
import subprocess
import sys
from pathlib import Path

from benchmarks.contenders import CONTENDERS
from benchmarks.workloads import entities

STATUS = Path("/proc/self/status")


def peaks(name, count, folder):
    """Bytes above what the process held before: for the save, the state is there already."""
    folder.mkdir()
    command = [sys.executable, "-m", "benchmarks.memory", name, str(count), str(folder)]
    return [int(subprocess.run([*command, step], capture_output=True, check=True).stdout) for step in ("save", "load")]


def figure(name):
    return int(re.search(rf"{name}:\s*(\d+) kB", STATUS.read_text())[1]) * 1024


def _measure(name, count, folder, step):
    workload = entities(int(count), 1)
    contender = CONTENDERS[name](workload, Path(folder))
    state = workload.make() if step == "save" else None
    before = figure("VmRSS")
    if step == "save":
        contender.save(state)
    else:
        contender.load()
    print(figure("VmHWM") - before)


if __name__ == "__main__":
    _measure(*sys.argv[1:])
