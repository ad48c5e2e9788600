"""Builds the example into a folder of static files, and serves that on localhost. Needs Python and npm."""

import functools
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "longsave"
PYODIDE = "pyodide@314.0.8"
TARGET = ["--python-version=3.14", "--platform=pyemscripten_2026_0_wasm32", "--only-binary=:all:"]
DEPENDENCIES = ["annotated-types", "msgspec", "platformdirs", "typing-extensions", "tzdata"]


def cached(*command):
    """The folder that an install command fills. It runs only the first time."""
    folder = CACHE / hashlib.sha256(repr(command).encode()).hexdigest()[:16]
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            (work := Path(scratch, "work")).mkdir()
            subprocess.run(command, cwd=work, check=True)
            try:
                work.rename(folder)
            except OSError:
                if not folder.exists():  # Otherwise another build got there first.
                    raise
    return folder


def pyodide():
    npm = shutil.which("npm") or "npm"
    return cached(npm, "install", "--silent", "--ignore-scripts", "--prefix=.", PYODIDE) / "node_modules/pyodide"


def packages(*names):
    return cached(sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target=.", *TARGET, *names)


def build(site):
    shutil.copytree(pyodide(), site / "pyodide")
    shutil.copy(HERE / "index.html", site)
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(packages(*DEPENDENCIES), folder, dirs_exist_ok=True)
        source = HERE.parents[1] / "src/longsave"
        shutil.copytree(source, Path(folder, "longsave"), ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(HERE / "game.py", folder)
        shutil.make_archive(site / "game", "zip", folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as site:
        build(Path(site))
        # Saves belong to an address, so the port must be the same each time.
        server = ThreadingHTTPServer(("127.0.0.1", 8000), functools.partial(SimpleHTTPRequestHandler, directory=site))
        print(f"Serving {site} at http://localhost:8000/", flush=True)
        server.serve_forever()
