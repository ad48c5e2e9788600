"""`HttpStore` in a real browser, which has no sockets, against a service at another origin."""

import json

import pytest
from support import service
from support.stored import read

from longsave import SaveManager

responses = pytest.importorskip("starlette.responses")

pytestmark = pytest.mark.slow

EVERY_BYTE = """
from longsave.stores.http import HttpStore
store, saved = HttpStore({url!r}, "of-ann"), {{"metadata.bin": b"\\xfe\\xff", "all.bin": bytes(range(256)) * 8000}}
token = store.commit({slot!r}, saved, expected=None, backups=1)
[store.read({slot!r}, max_bytes=1 << 30).files == saved, token]
"""
WORKER = """async ([base, code]) => {
  const source = `const { start } = await import("${base}start.mjs");
    try { postMessage((await start("${base}")).runPython(${JSON.stringify(code)}).toJs()) }
    catch (error) { postMessage(String(error)) }`;
  const worker = new Worker(URL.createObjectURL(new Blob([source], { type: "text/javascript" })), { type: "module" });
  try { return await new Promise(resolve => worker.onmessage = event => resolve(event.data)) }
  finally { worker.terminate() }
}"""


@pytest.fixture
def remote(site):
    with service.Site(origins=[site.url.rstrip("/")], upload_bytes=3_000_000) as remote:
        yield remote


def test_every_byte_travels_from_a_page_and_from_a_worker(tab, site, remote):
    from_page = tab.run(EVERY_BYTE.format(url=remote.url, slot="page"))
    from_worker = tab.page.evaluate(WORKER, [site.url, EVERY_BYTE.format(url=remote.url, slot="worker")])
    for slot, outcome in (("page", from_page), ("worker", from_worker)):
        stored = read(remote.player("ann"), slot)
        assert (outcome, stored.files["all.bin"]) == ([True, stored.token], bytes(range(256)) * 8000)


def test_a_page_goes_on_from_a_desktops_save(tab, remote):
    desk = SaveManager(remote.player("ann"))
    desk.track("state", dict).value = {"gold": 1}
    desk.save("a")
    tab.run(f"""
        from longsave.stores.http import HttpStore
        saves, state = manager(HttpStore({remote.url!r}, "of-ann"))
        saves.load("a")
        state.value["gold"] += 1
        saves.save("a") and None
    """)
    assert desk.read("a")["state"] == {"gold": 2}


def test_refusals_reach_a_page_with_their_causes(tab, remote):
    async def redirecting(scope, receive, send):
        headers = {"Access-Control-Allow-Origin": "*", "Access-Control-Allow-Headers": "authorization,content-type"}
        is_moved = scope["method"] == "POST"
        location = {"Location": f"{elsewhere}/v1/slots"} if is_moved else {}
        await responses.Response(None, 307 if is_moved else 200, headers | location)(scope, receive, send)

    async def recording(scope, receive, send):
        seen.append(dict(scope["headers"]))
        headers = {"Access-Control-Allow-Origin": "*", "Access-Control-Allow-Headers": "authorization,content-type"}
        await responses.Response(None, 200, headers)(scope, receive, send)

    seen = []
    with service.Site() as closed, service.serving(recording) as elsewhere, service.serving(redirecting) as moved:
        cases = [(remote.url, "wrong", 1), (remote.url, "of-ann", 4_000_000), (closed.url, "of-ann", 1)]
        messages = tab.run(f"""
            from longsave.stores.http import HttpStore
            messages = []
            for url, token, size in {json.dumps([*cases, (moved, "of-ann", 1)])}:
                try:
                    HttpStore(url, token, timeout=0.2).commit("a", {{"x": bytes(size)}}, expected=None, backups=0)
                except SaveError as error:
                    messages.append(str(error))
            messages
        """)
    for message, words in zip(messages, ["the token", "3,000,000 bytes", "origin", "redirect"], strict=True):
        assert words in message
    assert "of-ann" not in repr(seen)


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_within_the_origin_does_not_get_the_token(tab, status):
    """The first call is answered, as the redirect may begin at any time."""

    async def moving(scope, receive, send):
        headers = {"Access-Control-Allow-Origin": "*", "Access-Control-Allow-Headers": "authorization,content-type"}
        is_moved = scope["method"] == "POST" and scope["path"] != "/elsewhere" and bool(with_token)
        if b"authorization" in dict(scope["headers"]):
            with_token.append(scope["path"])
        location = {"Location": "/elsewhere"} if is_moved else {}
        await responses.Response(None, status if is_moved else 200, headers | location)(scope, receive, send)

    with_token = []
    with service.serving(moving) as url:
        first, second = tab.run(f"""
            from longsave.stores.http import HttpStore
            store, messages = HttpStore({url!r}, "of-ann", timeout=0.2), []
            for _ in range(2):
                try:
                    store.slots()
                except StoreFailed as error:
                    messages.append(str(error))
            messages
        """)
    assert "not from a longsave service" in first and "redirect" in second
    assert with_token == ["/v1/slots"]
