"""`python dev.py demo` tells its story with the base dependencies alone."""

import os
import subprocess
import sys

from support.docs import ROOT

WITHOUT_EXTRAS = """
import runpy, sys
sys.modules.update(dict.fromkeys("attr attrs cryptography numpy obstore psycopg pydantic pygame".split()))
runpy.run_path(sys.argv[1], run_name="__main__")
"""


def test_the_demo_tells_its_story_and_leaves_nothing_behind(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_EXTRAS, ROOT / "examples/demo.py"],
        cwd=tmp_path,
        env={**os.environ, "TMPDIR": str(tmp_path)},
        capture_output=True,
        encoding="utf-8",
    )
    assert (done.returncode, done.stderr, list(tmp_path.iterdir())) == (0, "", [])
    rest = " ".join(done.stdout.split())
    for words in [
        '"xp": 120',
        "{'player': (1, 2)}",
        "experience=120, coppers=700, bag=[]",
        "SCHEMA_MISMATCH",
        "CORRUPT_DATA",
        "from backup 1: Player(name='Rook', experience=120, coppers=700, bag=['lantern'])",
        "-unreadable",
        "VERSION_TOO_NEW",
    ]:
        assert words in rest
        rest = rest.partition(words)[2]
