"""The real longsave 1.0.0, taken from this repository's history."""

import compileall
import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FIRST_RELEASE = "7486b7e"


def first_release(folder):
    """A function that runs Python with those arguments, where `import longsave` gives 1.0.0."""
    try:
        archive = subprocess.run(["git", "archive", FIRST_RELEASE, "src"], cwd=ROOT, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("1.0.0 comes from the git history, which is not here.")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    compileall.compile_dir(folder / "src", quiet=2)

    def run(*arguments, cwd=None):
        paths = os.pathsep.join([str(folder / "src"), str(ROOT / "tests")])
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, cwd=cwd, env={**os.environ, "PYTHONPATH": paths}, capture_output=True, text=True)

    return run
