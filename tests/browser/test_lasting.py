"""A save that returned is there next time, and one that cannot be is never reported as made."""

import json
import re
import subprocess
import tomllib

import pytest
from packaging.requirements import Requirement
from support.browser import REFUSED, Tab, browser, builder
from support.docs import ROOT

README = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1]
IN_USER_DIR = "from longsave import user_dir\n" + README.replace('SaveManager("saves")', 'SaveManager(user_dir("G"))')
PLAY = f"""
levels = []
for code in {[README, IN_USER_DIR]!r}:
    exec(code)
    levels.append(player.value.level)
"""


def block_site_data(profile, is_blocked):
    path = profile / "Default/Preferences"
    preferences = json.loads(path.read_text(encoding="utf-8"))
    preferences["profile"]["default_content_setting_values"] = {"cookies": 2 if is_blocked else 1}
    path.write_text(json.dumps(preferences), encoding="utf-8")


@pytest.mark.slow
def test_the_readme_survives_a_reload_a_closed_tab_blocked_storage_and_a_restart(playwright, site, tmp_path):
    with browser(playwright, tmp_path) as context:
        tab = Tab(context, site)
        with tab.page.expect_navigation():
            tab.start(PLAY + "import js; js.location.reload()")
        assert tab.run(PLAY + "levels") == [3, 3]
        tab.page.close()
    block_site_data(tmp_path, True)
    with browser(playwright, tmp_path) as context:
        *statuses, message = Tab(context, site).run(REFUSED + "outcome")
        assert statuses == ["STORE_FAILED"] * 2 and "Allow this site to store data" in message
    block_site_data(tmp_path, False)
    with browser(playwright, tmp_path) as context:
        assert Tab(context, site).run(PLAY + "levels, saves.backups('slot-1')") == [[4, 4], [1, 2]]


@pytest.mark.slow
def test_under_node_a_mounted_folder_is_a_folder_and_any_other_fails(site, tmp_path):
    code = REFUSED + "import os; os.chdir('/real')\n" + README + "print(outcome[:2])"
    script = f"""
        const pyodide = await (await import("./pyodide/pyodide.mjs")).loadPyodide();
        pyodide.unpackArchive(new Uint8Array((await import("fs")).readFileSync("game.zip")), "zip");
        pyodide.mountNodeFS("/real", {json.dumps(str(tmp_path))});
        pyodide.runPython({json.dumps(code)});
    """
    done = subprocess.run(
        ["node", "--input-type=module", "-e", script], cwd=site.folder, capture_output=True, text=True
    )
    assert "['STORE_FAILED', 'STORE_FAILED']" in done.stdout, done.stderr[-2000:]
    assert json.loads((tmp_path / "saves/slot-1/player.json").read_bytes())["Data"]["level"] == 2


def test_the_pages_get_just_the_dependencies_that_an_installer_would_choose():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    for version in ("3.13", "3.14"):
        pyodide = {"sys_platform": "emscripten", "python_version": version}
        needed = [Requirement(line) for line in project["dependencies"]]
        names = [each.name for each in needed if not each.marker or each.marker.evaluate(pyodide)]
        assert names == builder["DEPENDENCIES"]
