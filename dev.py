"""Run longsave from a checkout. Needs only Python 3.11 or later, and makes its own .venv.

python dev.py demo     a short story on real files
python dev.py test     the tests, and with `-m slow` the slow ones; further arguments go to pytest
python dev.py lint     ruff, mypy and import-linter
python dev.py docs     the manual as a web site, in build/site
python dev.py bench    the benchmark; rewrites the table and the plot in docs/
python dev.py play     the example game
python dev.py endless  the example with an endless map
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
SCRIPTS = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = SCRIPTS / ("python.exe" if os.name == "nt" else "python")
EXTRAS = "[crypto,postgres,s3,service]"

# For each command: the extras and the dependency group that it needs, and what it runs.
COMMANDS = {
    "demo": ("", None, [[PYTHON, "examples/demo.py"]]),
    "test": (EXTRAS, "test", [[PYTHON, "-m", "pytest", "-n", "auto", "--dist", "worksteal"]]),
    "lint": (
        EXTRAS,
        "lint",
        [
            [PYTHON, "-m", "ruff", "check"],
            [PYTHON, "-m", "ruff", "format", "--check"],
            [PYTHON, "-m", "mypy"],
            [SCRIPTS / "lint-imports"],
        ],
    ),
    "docs": ("", "docs", [[PYTHON, "-m", "mkdocs", "build"]]),
    "bench": ("", "bench", [[PYTHON, "-m", "benchmarks"]]),
    "play": ("", "play", [[PYTHON, "examples/dungeon/play.py"]]),
    "endless": ("", "play", [[PYTHON, "examples/endless/endless.py"]]),
}


def run(command):
    code = subprocess.call([str(part) for part in command], cwd=ROOT)
    if code:
        sys.exit(code)


def install(name, extras, group):
    import tomllib

    project = (ROOT / "pyproject.toml").read_text(encoding="utf-8")
    stamp = VENV / f"{name}.installed"
    if stamp.exists() and stamp.read_text(encoding="utf-8") == f"{ROOT}\n{project}":
        return
    if not PYTHON.exists():
        venv.create(VENV, with_pip=True)
    print(f"Installing what `{name}` needs into .venv ...", flush=True)
    packages = tomllib.loads(project)["dependency-groups"].get(group, [])
    run([PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-e", f".{extras}", *packages])
    stamp.write_text(f"{ROOT}\n{project}", encoding="utf-8")


def main():
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("longsave needs Python 3.11 or later.")
    name, *arguments = sys.argv[1:] or [""]
    if name not in COMMANDS:
        print(__doc__)
        sys.exit(0 if name in ("-h", "--help") else 2)
    extras, group, commands = COMMANDS[name]
    install(name, extras, group)
    for command in commands:
        run([*command, *arguments])


if __name__ == "__main__":
    main()
