"""Saves move both ways between pygame and pygame-ce. `.ci/matrix pygame` provides the Python that has the other."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

OTHER = os.environ.get("LONGSAVE_TEST_OTHER_PYGAME")


@pytest.mark.skipif(not OTHER, reason="LONGSAVE_TEST_OTHER_PYGAME names no Python with the other pygame")
@pytest.mark.parametrize("pythons", [(sys.executable, OTHER), (OTHER, sys.executable)], ids=["there", "back"])
def test_a_level_plays_on_in_the_other_pygame(pythons, tmp_path):
    game, quiet = Path(__file__).with_name("either_pygame.py"), {**os.environ, "PYGAME_HIDE_SUPPORT_PROMPT": "1"}
    before, after = (
        subprocess.check_output([python, game, action, tmp_path], env=quiet, encoding="utf-8")
        for python, action in zip(pythons, ("save", "load"), strict=True)
    )
    assert after == before
    assert before.count("[1, 2, 0]") == 5
