"""Pyodide in a real Chromium, on pages from localhost."""

import functools
import json
import runpy
import shutil
import textwrap
import threading
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from support.docs import ROOT

EXAMPLE = ROOT / "examples/browser"
builder = runpy.run_path(str(EXAMPLE / "serve.py"))

# With `fcntl` taken away, as some builds for the browser lack it.
START = """
export async function start(base) {
  const { loadPyodide } = await import(base + "pyodide/pyodide.mjs");
  const pyodide = await loadPyodide();
  pyodide.unpackArchive(await (await fetch(base + "game.zip")).arrayBuffer(), "zip", { extractDir: "/game" });
  pyodide.runPython("import sys; sys.path.insert(0, '/game'); sys.modules['fcntl'] = None");
  return pyodide;
}
"""
PAGE = """<!doctype html><link rel="icon" href="data:,">
<script>ready = import("/start.mjs").then(({ start }) => start("/"))</script>
"""

# A result is the last expression, as JSON. As in a game's event handler, the code runs within one task.
RUN = """code => {
  window.outcome = ready.then(async pyodide => {
    await new Promise(resolve => setTimeout(resolve));
    const result = code.includes("await ") ? await pyodide.runPythonAsync(code) : pyodide.runPython(code);
    return pyodide.pyimport("json").dumps(result);
  });
}"""

PRELUDE = """
import os, sys, time
from typing import Any

import js
from longsave import *

def manager(root=None, **options):
    saves = SaveManager(root or ROOT, **options)
    return saves, saves.track("state", dict[str, Any], default=dict)

def status(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except SaveError as error:
        return error.status.name
    return "OK"

def stored():
    keys = js.Object.keys(js.localStorage)
    return {key: js.localStorage.getItem(key) for key in keys if key.startswith("longsave:/")}

def fill_storage():
    js.eval("for (let n = 22; n >= 0; n--) try { localStorage['filler' + n] = 'x'.repeat(2 ** n) } catch {}")
    js.eval("try { for (;;) localStorage.spare += 'x' } catch {}")

def meet():
    # Waits for the other tab, without letting this one's event loop turn.
    request = js.XMLHttpRequest.new()
    request.open("POST", "/meet", False)
    request.send()
"""
REFUSED = """
from longsave import SaveError, SaveManager
saves = SaveManager("saves")
saves.track("gold", int)
try:
    saves.save("slot-1")
except SaveError as error:
    outcome = [saves.try_load("slot-1").status.name, error.status.name, str(error)]
"""


class Tab:
    def __init__(self, context, site):
        self.page = context.new_page()
        self.page.goto(f"{site.url}python.html")

    def start(self, code):
        self.page.evaluate(RUN, textwrap.dedent(code))

    def result(self):
        return json.loads(self.page.evaluate("outcome"))

    def run(self, code):
        self.start(code)
        return self.result()


class Site(ThreadingHTTPServer):
    """The example as it is built for users, and beside it a page that runs any code."""

    def __init__(self, folder):
        builder["build"](folder)
        (folder / "start.mjs").write_text(START)
        (folder / "python.html").write_text(PAGE)
        super().__init__(("127.0.0.1", 0), functools.partial(_Handler, directory=folder))
        self.folder, self.url = folder, f"http://localhost:{self.server_port}/"
        self.barrier = threading.Barrier(2, timeout=30)
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(SimpleHTTPRequestHandler):
    def do_POST(self):
        self.server.barrier.wait()
        self.send_response(204)
        self.end_headers()

    def log_message(self, *arguments):
        pass


def find_chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser")


@contextmanager
def browser(playwright, profile):
    """Chromium on a profile on the disk, as a player has."""
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    context = playwright.chromium.launch_persistent_context(profile, executable_path=find_chromium(), args=flags)
    try:
        context.set_default_timeout(120_000)
        yield context
    finally:
        context.close()
