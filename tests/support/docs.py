import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def check_page(page, folder, environment=None):
    """Run a page's code blocks in a new process, whose home and user data folders are `folder`."""
    homes = dict.fromkeys(
        ["HOME", "XDG_DATA_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA", "WIN_PD_OVERRIDE_APPDATA"], str(folder)
    )
    settings = {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONUTF8": "1", "COLUMNS": "120"}
    pygame = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy", "PYGAME_HIDE_SUPPORT_PROMPT": "1"}
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("pages.py"), page],
        cwd=folder,
        env={**os.environ, **homes, **settings, **pygame, **(environment or {})},
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stderr
