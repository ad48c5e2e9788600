"""examples/server, with real server and client processes on loopback."""

import base64
import json
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest
from support.docs import ROOT
from support.servers import HOST
from support.stored import at_once

pytest.importorskip("cryptography")

EXAMPLE = ROOT / "examples" / "server"


@contextmanager
def game_server(address, *options):
    settings = {"GAME_STORE": address.location, "GAME_SEAL_KEY": "5a" * 32, "PYTHONDONTWRITEBYTECODE": "1"}
    command = [sys.executable, EXAMPLE / "server.py", "--port", "0", *options]
    with subprocess.Popen(command, env=address.environment() | settings, stdout=subprocess.PIPE) as process:
        try:
            yield int(process.stdout.readline().split()[-1])
        finally:
            process.kill()


@pytest.fixture(scope="module")
def port(postgres_server):
    """One game server for the tests that do not depend on the kind of store. Each has players of its own."""
    with game_server(postgres_server.new_address()) as port:
        yield port


@pytest.fixture
def connect():
    with ExitStack() as stack:

        def connect(port):
            link = stack.enter_context(socket.create_connection((HOST, port), timeout=60))
            lines = stack.enter_context(link.makefile("rwb"))

            def ask(type, **fields):
                lines.write(json.dumps({"type": type, **fields}).encode() + b"\n")
                lines.flush()
                return json.loads(lines.readline())

            return ask

        yield connect


def checkpoint(ask, hunt, *, confirm=True):
    ask("Hunt", id=hunt)
    save = ask("Checkpoint")["save"]
    if confirm:
        ask("Confirm")
    return save


@pytest.mark.slow
def test_a_player_moves_between_servers_and_cannot_roll_back(server_address, tmp_path, connect):
    def play(port):
        command = [sys.executable, "-B", EXAMPLE / "client.py", "rook", "--port", str(port)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
        return done.stdout + done.stderr

    hero = tmp_path / "heroes" / "rook.save"
    with game_server(server_address) as one, game_server(server_address) as other:
        assert play(one) == "rook has 30 gold and 3 kills.\n"
        shutil.copy(hero, tmp_path / "earlier")
        assert play(other) == "rook has 60 gold and 6 kills.\n"
        shutil.copy(tmp_path / "earlier", hero)
        refusal = play(one)
        assert "BAD_SIGNATURE" in refusal and "rolled back" in refusal

        here, there = connect(one), connect(other)
        assert here("Join", name="wren") == {}
        for ask in (there, connect(one)):
            assert ask("Join", name="wren") == {"error": "CONFLICT: this hero is being played elsewhere."}
        here("Leave")
        assert there("Join", name="wren") == {}


def test_players_on_two_servers_pay_each_other(postgres_server, connect, tmp_path):
    address = postgres_server.new_address()
    with game_server(address) as one, game_server(address) as other:
        players = {"rook": connect(one), "wren": connect(other)}
        for name, ask in players.items():
            ask("Join", name=name)
            ask("Hunt", id="first")

        def pay_twice_and_repeat_each(order):
            payer, payee, gold = order
            return [players[payer]("Give", id=id, to=payee, gold=gold) for id in "aabb"]

        assert "error" not in str(at_once(pay_twice_and_repeat_each, [("rook", "wren", 3), ("wren", "rook", 4)]))
        for gift in ({"to": "wren", "gold": 99}, {"to": "wren", "gold": -1}, {"to": "rook"}, {"to": "nobody"}):
            assert "error" in players["rook"]("Give", **{"id": "bad", "gold": 1} | gift)
        command = [sys.executable, "-B", EXAMPLE / "client.py", "pike", "--port", str(one), "--tip", "wren"]
        assert subprocess.check_output(command, cwd=tmp_path, text=True) == "pike has 25 gold and 3 kills.\n"
        assert [ask("Hunt", id="first")["gold"] for ask in players.values()] == [12, 13]


def test_an_edited_borrowed_or_missing_hero_is_refused(port, connect):
    ask = connect(port)
    ask("Join", name="pike")
    save = checkpoint(ask, "first")
    ask("Leave")
    edited = base64.b64decode(save["hero.json"]).replace(b'"kills": 1', b'"kills": 9')
    for name, shown, reason in [
        ("pike", save | {"hero.json": base64.b64encode(edited).decode()}, "changed"),
        ("perch", save, "sealed for 'pike'"),
        ("pike", None, "has a hero"),
    ]:
        error = connect(port)("Join", name=name, save=shown)["error"]
        assert error.startswith("BAD_SIGNATURE") and reason in error
    assert connect(port)("Join", name="pike", save=save) == {"gold": 10, "kills": 1}


def test_a_client_that_crashes_before_it_confirms_is_not_stranded(port, connect):
    ask = connect(port)
    ask("Join", name="tern")
    old, new = checkpoint(ask, "first"), checkpoint(ask, "second", confirm=False)
    for save, kills in ((old, 1), (new, 2)):
        ask("Leave")
        assert ask("Join", name="tern", save=save)["kills"] == kills
    ask("Leave")
    assert "rolled back" in connect(port)("Join", name="tern", save=old)["error"]


def test_bad_requests_get_an_error_and_the_session_goes_on(port, connect):
    ask = connect(port)
    replies = [ask("Hunt", id="early"), ask("Dance"), ask("Join", name="../rook"), ask("Join", name="con")]
    assert [reply["error"].partition(":")[0] for reply in replies] == ["INVALID_REQUEST"] * 4
    for save in ({}, {"metadata.json": "AAAA"}):
        assert ask("Join", name="lark", save=save)["error"].startswith("CORRUPT_DATA")
    assert ask("Join", name="lark") == {}


@pytest.mark.slow
def test_a_hunt_whose_write_failed_pays_once_when_it_is_sent_again(server_address, proxy, commit_marker, connect):
    with game_server(server_address.through(proxy), "--timeout", "0.5") as port:
        ask = connect(port)

        def insist(type, **fields):  # The timeout is short, and the machine may be busy.
            return next(reply for _ in range(50) if "error" not in (reply := ask(type, **fields)))

        def hunt_in_vain():
            assert ask("Hunt", id="second") == {"error": "STORE_FAILED: try again."}

        insist("Join", name="rook")
        insist("Hunt", id="first")
        proxy.outage_at(commit_marker, "lose_answer", hunt_in_vain)
        assert insist("Hunt", id="second") == {"gold": 20, "kills": 2}
