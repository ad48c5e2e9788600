"""Other people's classes save, load in a new process, and play on as they do after pickle."""

import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from support import libraries

from longsave import Binary, Json


@pytest.mark.parametrize("name", libraries.GAMES)
def test_it_plays_on_as_after_pickle(name, tmp_path):
    make, play, _ = libraries.GAMES[name]
    state = make()
    for serializer in (Json(), Binary()):
        saves = libraries.manager(tmp_path, name, serializer=serializer)
        saves.write(serializer.extension[1:], libraries.Snapshot({"state": state}))
    command = [sys.executable, "-c", f"from support.libraries import play_on; play_on({str(tmp_path)!r}, {name!r})"]
    played = subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True).splitlines()
    assert played == [repr(play(pickle.loads(pickle.dumps(state))))] * 2


def test_the_package_names_none_of_them():
    source = "".join(path.read_text(encoding="utf-8") for path in (Path(__file__).parents[2] / "src").rglob("*.py"))
    assert [name for name in ("tcod", "esper", "pymunk", "sortedcontainers", "networkx") if name in source] == []
