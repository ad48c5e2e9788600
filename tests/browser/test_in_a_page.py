"""The browser's store, through two tabs of one real browser."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest
from support.browser import REFUSED, builder
from support.docs import ROOT

pytestmark = pytest.mark.slow

SUITES = ["stores/test_conformance.py", "playthroughs/test_continue.py", "playthroughs/test_keeping_progress.py"]

# A page has no threads, so the cases that start writers at once get them in turn.
CONFTEST = """
import js, pytest
from longsave import SaveError, SaveManager
from support import stored

def in_turn(function, arguments):
    outcomes = []
    for argument in arguments:
        try:
            outcomes.append(function(argument))
        except SaveError as error:
            outcomes.append(error)
    return outcomes

stored.at_once = in_turn

@pytest.fixture
def any_store():
    js.localStorage.clear()
    return SaveManager("saves").store

def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if "any_store" in item.fixturenames]
"""


def test_the_suites_for_any_store_and_for_playthroughs_pass(tab, site):
    path = shutil.make_archive(site.folder / "suite", "zip", builder["packages"]("pytest"))
    with zipfile.ZipFile(path, "a") as suite:
        suite.writestr("cases/conftest.py", CONFTEST)
        for name in SUITES:
            suite.write(ROOT / "tests" / name, f"cases/{Path(name).name}")
        for helper in (ROOT / "tests/support").glob("*.py"):
            suite.write(helper, f"support/{helper.name}")
    code, printed = tab.run("""
        import contextlib, io, sys
        from pyodide.http import pyfetch

        await (await pyfetch("/suite.zip")).unpack_archive(extract_dir="/suite")
        sys.path.insert(0, "/suite")
        import pytest

        with contextlib.redirect_stdout(io.StringIO()) as printed:
            code = pytest.main(["/suite/cases", "-q", "--tb=short", "--assert=plain", "-s", "-pno:faulthandler"])
        code, printed.getvalue()
    """)
    assert code == 0, printed


def test_all_that_a_game_can_import_is_there(tab):
    assert (
        tab.run("""
        import importlib, pkgutil, longsave

        lacking = set()
        for module in pkgutil.walk_packages(longsave.__path__, "longsave.", onerror=lambda _: None):
            try:
                importlib.import_module(module.name)
            except ImportError as error:
                lacking.add((error.name or error.__cause__.name).partition(".")[0])
        sorted(lacking & {*sys.stdlib_module_names, "longsave"})
    """)
        == []
    )


def test_a_python_that_only_imitates_pyodide_is_refused(tab):
    assert (
        tab.run("""
        from unittest import mock

        outcomes = []
        for imitation in (None, object()):
            with mock.patch.dict(sys.modules, pyodide_js=imitation):
                outcomes.append(status(SaveManager, "saves"))
        outcomes
    """)
        == ["INVALID_REQUEST"] * 2
    )


def test_a_full_quota_changes_nothing_wherever_it_strikes(tab):
    outcomes = tab.run("""
        saves, state = manager()
        for force in (False, False, True, False):
            state.value["n"] = "old"
            saves.save("a", force=force)
        js.localStorage.spare = "x" * 2000
        fill_storage()
        state.value["n"], before, outcomes = "new", stored(), []
        for _ in range(50):
            outcomes.append(status(saves.save, "a", force=True))
            if outcomes[-1] == "OK":
                break
            assert stored() == before
            js.localStorage.spare = js.localStorage.spare[:-20]
        assert saves.read("a")["state"] == {"n": "new"}
        outcomes
    """)
    assert len(outcomes) > 10 and set(outcomes[:-1]) == {"STORE_FAILED"}


def test_deleting_works_when_the_storage_is_full_and_leaves_nothing(tab):
    assert tab.run("""
        import random
        saves, state = manager(serializer=Binary())
        state.value["noise"] = random.Random(1).randbytes(1_000_000)
        count = 0
        while status(saves.save, f"slot-{count}") == "OK":
            count += 1
        fill_storage()
        deleted = [saves.delete(slot, history=True) for slot in saves.slots()]
        count >= 5, all(deleted), [key for key in js.Object.keys(js.localStorage) if "slot-" in key]
    """) == [True, True, []]


def test_a_tab_that_dies_at_any_step_leaves_the_old_save_or_the_new(tab):
    found = tab.run("""
        saves, state = manager()
        for n in range(3):
            state.value["n"] = n
            saves.save("a")
        js.eval('''
            moments = [];
            for (const name of ["setItem", "removeItem"]) {
                const real = Storage.prototype[name];
                Storage.prototype[name] = function (...given) { real.apply(this, given); moments.push({...this}) };
                Storage.prototype[name].real = real;
            }''')
        state.value["n"] = 3
        saves.save("a")
        js.eval("for (const name of ['setItem', 'removeItem']) Storage.prototype[name] = Storage.prototype[name].real")
        found = []
        for moment in js.moments:
            js.localStorage.clear()
            js.Object.assign(js.localStorage, moment)
            saves, state = manager()
            found.append([saves.read("a", backup=n)["state"]["n"] for n in (None, 1, 2)])
            saves.save("a")
        found
    """)
    assert sorted(set(map(tuple, found))) == [(2, 1, 0), (3, 2, 1)]


@pytest.mark.parametrize("item", ["body", "head", "index"])
def test_a_damaged_item_costs_no_more_than_its_own_save(tab, item):
    assert tab.run(f"""
        saves, state = manager()
        for n in range(2):
            state.value["n"] = n
            saves.save("a")
        key = max(key for key in js.Object.keys(js.localStorage) if key.endswith({item!r}))
        js.localStorage.setItem(key, js.localStorage.getItem(key)[:-9])
        saves, state = manager()
        plain = saves.try_load("a").status.name
        saves.load("a", fallback=True)
        saves.save("a")
        plain, state.value["n"], len(saves.kept("a"))
    """) == (["OK", 1, 1] if item == "index" else ["CORRUPT_DATA", 0, 1])


def test_autosave_and_the_asyncio_calls_need_no_threads(tab):
    assert tab.run("""
        import random
        saves, state = manager(transforms=[Zstd()])
        state.value["large enough to hash on a thread"] = random.Random(1).randbytes(600_000).hex()
        await saves.asave("a")
        await saves.aload("a")
        state.value = {"n": 1}
        autosave = saves.autosave("auto", every=0, keep=2)
        is_done = [autosave.tick().done() for _ in range(3)]
        saves.flush()
        snapshot = await saves.aread("auto-2")
        snapshot["state"]["n"] += 1
        await saves.awrite("auto-2", snapshot)
        await saves.aupdate("auto-2", lambda snapshot: snapshot["state"].update(m=3))
        await saves.aload("auto-2")
        is_done, saves.slots(), state.value
    """) == [[True] * 3, ["a", "auto-1", "auto-2"], {"n": 2, "m": 3}]


def test_an_autosave_that_finds_no_room_is_raised_by_the_next_tick(tab):
    assert tab.run("""
        saves, state = manager()
        autosave = saves.autosave("auto", every=0, keep=1)
        autosave.tick()
        fill_storage()
        state.value["n"] = 1
        [status(autosave.tick), status(autosave.tick), saves.resume().slot, state.value]
    """) == ["OK", "STORE_FAILED", "auto-1", {}]


def test_a_disk_store_in_memory_is_refused_with_the_way_out(tab):
    messages = tab.run("""
        messages = []
        for kind in (FolderStore, ZipStore, SqliteStore):
            for root in ("saves", "/tmp/saves", user_dir("My Game")):
                try:
                    messages.append(repr(kind(root)))
                except InvalidRequest as error:
                    messages.append(str(error))
        messages
    """)
    assert len(messages) == 9 and all("as in SaveManager(" in message for message in messages)


LOADED = "saves, state = manager(); saves.load('a')"
FIRST = "meet(); state.value['by'] = 'first'; outcome = status(saves.save, 'a'); meet(); outcome"


def load_in_both(tabs):
    tabs[0].run("manager()[0].save('a'); None")
    wait_until_alike(tabs)
    for tab in tabs:
        tab.run(f"{LOADED}; None")


def wait_until_alike(tabs):
    assert any(tabs[0].run("stored()") == tabs[1].run("stored()") for _ in range(500))


def test_a_tab_conflicts_with_a_save_that_its_cache_has_not_got_yet(tabs):
    load_in_both(tabs)
    tabs[0].start(FIRST)
    tabs[1].start("""
        token = saves.store.read("a", max_bytes=10**6).token
        meet(), meet()
        saves.read("a")["state"], status(saves.save, "a"), status(saves.store.remove_if, "a", token)
    """)
    assert [tab.result() for tab in tabs] == ["OK", [{}, "CONFLICT", "CONFLICT"]]
    wait_until_alike(tabs)
    assert tabs[1].run("status(saves.save, 'a')") == "CONFLICT"
    assert tabs[1].run(f"{LOADED}; state.value, status(saves.save, 'a')") == [{"by": "first"}, "OK"]


def test_of_two_tabs_that_save_at_the_same_moment_exactly_one_wins(tabs):
    for tab in tabs:
        tab.start("""
            store, outcomes = manager()[0].store, []
            for n in range(40):
                meet()
                outcomes.append(status(store.commit, f"s{n}", {"metadata.json": b"{}"}, expected=None, backups=2))
            outcomes
        """)
    rounds = zip(*(tab.result() for tab in tabs), strict=True)
    assert [sorted(outcomes) for outcomes in rounds] == [["CONFLICT", "OK"]] * 40
    assert len(tabs[0].page.context.cookies()) <= 16


def test_without_cookies_a_race_keeps_both_saves(tabs):
    load_in_both(tabs)
    for tab in tabs:
        tab.page.evaluate(
            "void Object.defineProperty(document, 'cookie', {get: () => '', set() {}, configurable: true})"
        )
    try:
        tabs[0].start(FIRST)
        tabs[1].start("meet(), meet(); state.value['by'] = 'second'; status(saves.save, 'a')")
        assert [tab.result() for tab in tabs] == ["OK", "OK"]
        wait_until_alike(tabs)
        assert tabs[0].run("status(saves.save, 'a')") == "CONFLICT"
        both = "saves.save('a'); [saves.read(slot)['state']['by'] for slot in ['a', *saves.kept('a')]]"
        assert tabs[1].run(both) == ["second", "first"]
    finally:
        for tab in tabs:
            tab.page.evaluate("delete document.cookie")


def test_a_save_that_the_browser_drops_afterwards_for_want_of_room_falls_back(tabs, context, site):
    load_in_both(tabs)
    witness = context.new_page()
    witness.goto(f"{site.url}start.mjs")
    tabs[0].start("meet(), meet(); state.value['noise'] = os.urandom(2_000_000).hex(); status(saves.save, 'a')")
    site.barrier.wait()
    tabs[1].run("js.localStorage.other = '\\u4e00' * 5_000_000")
    witness.wait_for_function("'other' in localStorage", polling=10)  # The browser has taken it.
    site.barrier.wait()
    witness.close()
    assert tabs[0].result() == "OK"
    wait_until_alike(tabs)
    assert tabs[0].run("saves.resume('a').backup, state.value, status(saves.save, 'a')") == [1, {}, "OK"]


def test_a_slot_that_another_tab_deleted_can_be_used_at_once(tabs):
    load_in_both(tabs)
    tabs[0].run("saves.delete('a', history=True)")
    wait_until_alike(tabs)
    assert tabs[1].run("status(manager()[0].save, 'a')") == "OK"


def test_a_web_worker_fails_and_says_why(context, site):
    (site.folder / "worker.mjs").write_text(
        f"""import {{ start }} from "/start.mjs";
        start("/").then(pyodide => pyodide.runPython({json.dumps(REFUSED + "outcome")}).toJs()).catch(String)
            .then(postMessage);"""
    )
    page = context.new_page()
    page.goto(f"{site.url}worker.mjs")
    *statuses, message = page.evaluate("new Promise(r => new Worker('', {type: 'module'}).onmessage = e => r(e.data))")
    assert statuses == ["STORE_FAILED"] * 2 and "main thread" in message
