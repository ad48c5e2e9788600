"""`longsave freeze` and `longsave check`, as real processes."""

import json
import os
import subprocess
import sys

import pytest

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
