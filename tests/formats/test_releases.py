"""What 2.0 and later stored opens today, and what the real 1.0.0 makes of today's saves and of its own manual."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from fixtures import format_two, make, on_servers
from support.counting_game import tree_of
from support.docs import ROOT, check_page
from support.history import FIRST_RELEASE, first_release

import longsave

LATER = sorted(path.parent for path in Path(make.__file__).parent.glob("*/postgres.sql"))
each_release = pytest.mark.parametrize("release", LATER, ids=lambda path: path.name)


def test_this_release_has_its_fixtures_and_its_changelog():
    assert longsave.__version__ in [path.name for path in LATER]
    assert f"## {longsave.__version__}\n" in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")


@each_release
@pytest.mark.parametrize("layout", format_two.LAYOUTS)
def test_format_two_and_chunks_load(release, layout, tmp_path):
    shutil.copytree(release / layout, tmp_path / layout)
    format_two.on(tmp_path, layout, format_two.Game.check)


@each_release
def test_what_was_left_on_a_server_loads(release, server, opened):
    format_two.Game(opened(on_servers.restored(release, server))).check()


READ_EVERY_LAYOUT = """
import numpy, pygame
from pathlib import Path
from fixtures.make import LAYOUTS, manager, names_in
from fixtures.specimens import SPECIMENS, hero
from longsave import durable
for layout in LAYOUTS:
    saves = manager(Path(layout), layout)
    turn = saves.track("turn", int)
    cells = {name: saves.track(name, SPECIMENS[name][1]) for name in names_in(layout)}
    assert saves.load("wren/slot").warnings == [] and cells["hero"].value == hero()
    print(turn.value)
"""
TOUCH_FORMAT_TWO = """
from longsave import SaveError, SaveManager
saves = SaveManager("format-2-folder-json")
saves.track("party", dict)
for call in (lambda: saves.load("wren/slot", fallback=True), lambda: saves.save("wren/slot")):
    try:
        call()
    except SaveError as error:
        print(error.status.name)
"""


def test_the_first_release_reads_format_one_and_leaves_format_two_alone(tmp_path):
    run, files = first_release(tmp_path / "release"), tmp_path / "files"
    make.main(files)
    done = run("-c", READ_EVERY_LAYOUT, cwd=files)
    assert done.stdout.split()[-len(make.LAYOUTS) :] == ["3"] * len(make.LAYOUTS), done.stderr
    before = tree_of(files / "format-2-folder-json")
    assert run("-c", TOUCH_FORMAT_TWO, cwd=files).stdout.split() == ["VERSION_TOO_NEW"] * 2
    assert tree_of(files / "format-2-folder-json") == before


# What 1.0.0's manual prints differently today: its text, today's, and the words in the changelog that say so.
CHANGED = {
    "docs/cli.md": [
        ("Slot    Saved ", "Slot Playthrough Saved ", "`inspect` has more columns"),
        ("Save id", "Playthrough", "calls the save id `Playthrough`"),
        ("Copy      Saved ", "Copy Playthrough Relation Saved ", "`inspect` has more columns"),
    ],
    "docs/extending.md": [("'gold.json.xz', ", "'gold.json.xz', 'metadata.ancestry', ", "`metadata.ancestry`")],
    "docs/formats.md": [
        ('"Generation": 1,', '"Generation": 1, "Ancestry": ... "Order": ...', "`Ancestry`"),
        ('"Providers": {}', '"Providers": { "longsave.types": ... }', "a note of the classes"),
    ],
    "docs/guide.md": [("captured\n[1", "captured\ncaptured\n[1", "prints one more line")],
}
PAGES = (
    "architecture cli durability errors extending formats from-pickle from-workes guard guide migrations shipping types"
)


@pytest.mark.skipif(
    "LONGSAVE_TEST_OLD_MANUAL" not in os.environ, reason="It takes a minute. `.ci/matrix manual` runs it."
)
@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES.split())])
def test_the_first_releases_manual_still_runs(page, tmp_path):
    text = subprocess.check_output(["git", "show", f"{FIRST_RELEASE}:{page}"], cwd=ROOT, encoding="utf-8")
    for old, new, words in CHANGED.get(page, ()):
        assert old in text and words in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8"), words
        text = text.replace(old, new)
    (tmp_path / "page.md").write_text(text, encoding="utf-8")
    check_page(tmp_path / "page.md", tmp_path)
