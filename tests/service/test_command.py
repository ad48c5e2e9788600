import socket

from support.cli import process, run
from support.service import post

from longsave import SaveManager
from longsave.stores.http import HttpStore


def test_a_token_from_the_command_works_until_it_is_revoked_and_is_never_logged(http_server):
    store = http_server.folder / "store"
    token = run("serve", store, "--issue", "ann").out.strip()
    with HttpStore(http_server.url, token) as remote:
        saves = SaveManager(remote)
        saves.track("gold", int).value = 12345
        saves.save("slot-1")
    assert "slot-1" in run("inspect", http_server.url, env={"LONGSAVE_TOKEN": token}).out
    assert "12345" in run("show", f"{http_server.url}#slot-1", env={"LONGSAVE_TOKEN": token}).out
    assert "LONGSAVE_TOKEN" in run("inspect", http_server.url, env={"LONGSAVE_TOKEN": None}, exits=1).err

    assert run("serve", store, "--revoke", "ann").out == "Revoked 1 token.\n"
    assert "no tokens" in run("serve", store, "--revoke", "ann", exits=1).err
    refused = run("inspect", http_server.url, env={"LONGSAVE_TOKEN": token}, exits=1).err
    assert "does not accept the token" in refused
    assert post(http_server.url, token, f"slots?token={token}")[0] == 401
    assert token[-64:] not in refused + (http_server.folder / "server.log").read_text()


def test_a_port_in_use_and_a_url_that_is_no_store_are_explained(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --port" in process("serve", tmp_path, "--port", taken.getsockname()[1], exits=1).err
    assert "must be a folder" in run("serve", "http://localhost", exits=2).err
