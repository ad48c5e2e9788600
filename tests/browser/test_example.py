"""The example page, as a player uses it."""

import runpy

import pytest
from support.browser import EXAMPLE

from longsave import ZipStore


@pytest.mark.slow
def test_the_example_moves_a_save_between_the_page_and_a_desktop(context, site, tmp_path):
    from playwright.sync_api import expect

    page, fetched = context.new_page(), []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(site.url)
    for _ in range(4):
        page.click("#dig")
    with page.expect_download() as download:
        page.click("#download")
    download.value.save_as(file := tmp_path / download.value.suggested_filename)

    desktop, miner = runpy.run_path(str(EXAMPLE / "game.py"))["open_saves"](ZipStore(tmp_path))
    desktop.load("slot-1")
    assert (miner.value.depth, miner.value.bag) == (4, ["a lamp"])
    miner.value.depth, miner.value.bag = 50, ["<b>a pick</b>"]
    desktop.save("slot-1")

    before = page.evaluate("({...localStorage})")
    for content in (b"no zip", file.read_bytes().replace(b'"depth": 50', b'"depth": 99')):
        page.click("#download")
        page.set_input_files("#file", {"name": "bad.save", "mimeType": "application/zip", "buffer": content})
        expect(page.locator("#message")).to_contain_text("Nothing changed")
    assert page.evaluate("({...localStorage})") == before

    page.set_input_files("#file", file)
    expect(page.locator("dd")).to_have_text(["50 m", "30", "<b>a pick</b>"])
    for _ in range(4):  # More saves than there are backups.
        page.click("#dig")
    page.click("#back")
    expect(page.locator("dd")).to_have_text(["4 m", "30", "a lamp"])
    assert all(url.startswith((site.url, "blob:", "data:")) for url in fetched)
