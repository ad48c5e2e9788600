import shutil
import subprocess

import pytest
from support.browser import PRELUDE, Site, Tab, browser, find_chromium
from support.servers import skip_or_fail


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    if not (find_chromium() and shutil.which("npm")):
        skip_or_fail("chromium or npm is not installed")
    try:
        site = Site(tmp_path_factory.mktemp("site"))
    except subprocess.CalledProcessError as error:
        skip_or_fail(f"Pyodide or a wheel could not be fetched: {error}")
    with site:
        yield site
        site.shutdown()


@pytest.fixture(scope="module")
def playwright(site):
    """Not for the session: while it runs, this thread has an event loop, and `asyncio.run` fails in other tests."""
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        skip_or_fail("playwright is not installed")
    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="module")
def context(playwright, tmp_path_factory):
    with browser(playwright, tmp_path_factory.mktemp("profile")) as context:
        yield context


@pytest.fixture(scope="module")
def open_tabs(context, site):
    """Starting Pyodide takes seconds, so the tests of a module share two tabs."""
    tabs = [Tab(context, site), Tab(context, site)]
    for tab in tabs:
        tab.start(PRELUDE)
    for tab in tabs:
        tab.result()
    return tabs


@pytest.fixture
def tabs(open_tabs, request):
    """Two tabs whose `manager()` shares one empty root."""
    for tab in open_tabs:
        tab.run(f"ROOT = {request.node.name!r}")
    yield open_tabs
    open_tabs[0].page.evaluate("localStorage.clear()")
    open_tabs[1].page.wait_for_function("!localStorage.length")


@pytest.fixture
def tab(tabs):
    return tabs[0]
