import sys
import tempfile

import pytest
from support.cli import Saves


@pytest.fixture(autouse=True)
def clean_surroundings(tmp_path, monkeypatch):
    """An empty current folder, and none of the user's settings."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in ("LONGSAVE_KEY", "LONGSAVE_KEY_FILE", "NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE", "VISUAL", "EDITOR"):
        monkeypatch.delenv(name, raising=False)
    others = sys.modules.pop("game", None)
    yield
    sys.modules.pop("game", None)
    if others is not None:
        sys.modules["game"] = others


@pytest.fixture
def temp(tmp_path, monkeypatch):
    """Temporary files go to the folder `temp`. Not for tests that start a server, which keeps its data there."""
    (tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temp"))


@pytest.fixture(params=["folder", "zip"])
def saves(request):
    return Saves(request.param)


@pytest.fixture
def folder():
    return Saves("folder")
