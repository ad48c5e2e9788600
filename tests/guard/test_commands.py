"""`longsave freeze` and `longsave check`, as real processes."""

import json
import os
import subprocess
import sys

import pytest
from support.cli import process

GAME = """\
from dataclasses import dataclass, field
from longsave import *

@dataclass
class Enemy:
    {name}: int

@dataclass
class World:
    enemies: list[Enemy] = field(default_factory=list)

def noisy(data):
    print("migrating")

saves = SaveManager({store}("real"))
saves.track("world", Schema(World, {options}))
"""


@pytest.fixture
def longsave(tmp_path):
    def run(*arguments, name="hp", options="", store="FolderStore"):
        (tmp_path / "game.py").write_text(GAME.format(name=name, options=options, store=store), "utf-8")
        environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}
        command = [sys.executable, "-m", "longsave", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8")

    (tmp_path / "pyproject.toml").write_text('[tool.longsave]\napp = "game:saves"\n', "utf-8")
    return run


@pytest.mark.parametrize("store", ["FolderStore", "ZipStore"])
def test_a_rename_fails_until_it_has_its_migration(store, longsave, tmp_path):
    assert longsave("freeze", "1.0", store=store).returncode == 0

    broken = longsave("check", name="health", store=store)
    assert (broken.returncode, broken.stderr) == (1, "")
    assert "FAIL world: Enemy.hp is gone" in broken.stdout
    assert 'rename("enemies[*].hp", "health"),' in broken.stdout

    options = 'version=2, migrations=[Migration(1, noisy, rename("enemies[*].hp", "health"))]'
    fixed = longsave("check", "--json", name="health", options=options, store=store)
    assert fixed.returncode == 0
    assert [(each["name"], each["ok"], each["findings"]) for each in json.loads(fixed.stdout)["releases"]] == [
        ("1.0", True, [])
    ]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["game.py", "pyproject.toml", "save-history"]


def test_strict_fails_on_what_could_not_be_checked(longsave):
    elsewhere = ("--history", "old", "--app", "game:saves")
    longsave("freeze", "1.0", *elsewhere)
    options = 'version=2, migrations=[Migration(1, convert("enemies[*].hp", lambda hp: {10: 1}[hp]))]'
    lenient, strict = (longsave("check", *elsewhere, *flag, options=options) for flag in ([], ["--strict"]))
    assert (lenient.returncode, strict.returncode) == (0, 1)
    assert "NOT CHECKED world: an example does not suit" in lenient.stdout


def test_mistakes_get_a_message_and_no_traceback(longsave):
    nothing = longsave("check")
    longsave("freeze", "1.0")
    twice = longsave("freeze", "1.0")
    assert (nothing.returncode, twice.returncode) == (1, 1)
    assert "no release is frozen" in nothing.stderr and "--force" in twice.stderr
    assert "Traceback" not in nothing.stderr + twice.stderr
    assert longsave("freeze", "1.0", "--force").returncode == 0


def test_the_verdict_does_not_depend_on_what_was_imported(tmp_path, monkeypatch):
    files = {
        "lazy/__init__.py": "",
        "lazy/__main__.py": "raise SystemExit('the game was started')",
        "lazy/items.py": "class Sword:\n    edge: int = 1\n",
        "lazy/bosses.py": "class Dragon:\n    heads: int = 1\n",
        "site-packages/library/__init__.py": "",
        "site-packages/library/demo.py": "raise SystemExit('the demo was started')",
        "app.py": "import sys\nsys.path.append('site-packages')\nimport lazy, library\nfrom longsave import *\n"
        "def start():\n    from lazy.items import Sword\n    return [Sword()]\n"
        "saves = SaveManager(MemoryStore())\nsaves.track('bag', Schema(list, types=[lazy, library]), default=start)\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, "utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    process("freeze", "1.0", "--app", "app:saves")
    process("check", "--strict", "--app", "app:saves")

    (tmp_path / "lazy/bosses.py").write_text(files["lazy/bosses.py"].replace("heads", "necks"), "utf-8")
    assert "renamed-field:bag:Dragon.heads" in process("check", "--app", "app:saves", exits=1).out
