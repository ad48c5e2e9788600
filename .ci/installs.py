"""Installs longsave outside the checkout in each way that a game would, and runs it there."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
EXAMPLE = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1]

# No annotations, and no source once it is frozen: the fields can only come from the bytecode.
GAME = """
import random
import longsave

class Engine:
    def __init__(self):
        self.turn, self.dice, self.actors = 0, random.Random(1), {Actor(self)}

class Actor:
    def __init__(self, engine):
        self.engine = engine

saves = longsave.SaveManager(longsave.ZipStore("saves"), serializer=longsave.Binary(), transforms=[longsave.Zstd()])
game = saves.track("game", longsave.Schema(Engine, types=[Actor]))
saves.resume("slot")
game.value.turn += 1
saves.save_in_background("slot")
is_linked = all(actor.engine is game.value for actor in game.value.actors)
print(game.value.turn, is_linked, *longsave.to_data(game.value, game.schema))
"""


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def expect(printed, wanted):
    if printed != wanted:
        sys.exit(f"expected {wanted!r}, got {printed!r}")


def install(folder, *packages):
    venv.create(folder / "venv", with_pip=True)
    scripts = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
    run(scripts / "python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *packages, cwd=folder)
    return scripts


def git_url(folder):
    """A repository of the files as they are now, committed or not."""
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    identity = ["-c", "user.name=longsave", "-c", "user.email=longsave@example.invalid"]
    for command in (["init", "--quiet"], ["add", "."], [*identity, "commit", "--quiet", "-m", "Snapshot"]):
        run("git", *command, cwd=folder)
    return f"git+{folder.as_uri()}"


def check_example(scripts, folder):
    (folder / "example.py").write_text(EXAMPLE, encoding="utf-8")
    for level in (2, 3):
        expect(run(scripts / "python", "example.py", cwd=folder), f"Player(name='Rook', level={level}, bag=[])")
    run(scripts / "longsave", "verify", "saves/slot-1", cwd=folder)


def check_frozen(scripts, folder):
    (folder / "game.py").write_text(GAME, encoding="utf-8")
    run(scripts / "pyinstaller", "--log-level=ERROR", "game.py", cwd=folder)
    (folder / "game.py").unlink()
    for turn in (1, 2):
        expect(run(folder / "dist/game/game", cwd=folder / "dist"), f"{turn} True $type turn dice actors")


with tempfile.TemporaryDirectory() as temporary:
    wheel, clone = Path(temporary, "wheel"), Path(temporary, "git")
    scripts = install(wheel, "pyinstaller")
    run(scripts / "python", "-m", "pip", "wheel", "--quiet", "--no-deps", ROOT, cwd=wheel)
    run(scripts / "python", "-m", "pip", "install", "--quiet", *wheel.glob("longsave-*.whl"), cwd=wheel)
    check_example(scripts, wheel)
    check_frozen(scripts, wheel)
    check_example(install(clone, git_url(Path(temporary, "repository"))), clone)
    print("longsave runs from a wheel, from a git URL and inside PyInstaller.")
