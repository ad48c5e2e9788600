"""The commands on PostgreSQL and S3."""

import os
from functools import partial

import pytest
from support import cli_game, servers
from support.cli import install_game, process, replacing, run


@pytest.fixture
def url(server_address, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in server_address.environment().items():
        if name.startswith("AWS_"):
            monkeypatch.setenv(name, value)
    return server_address.location


def discreetly(runner, *arguments, **options):
    ran = runner(*arguments, **options)
    assert servers.PASSWORD not in ran.out + ran.err and servers.SECRET_KEY not in ran.out + ran.err
    return ran


@pytest.mark.slow
def test_every_command_works_on_a_server(url, server_store):
    call, slot = partial(discreetly, run), "eu/p1@example.com"
    game, save = cli_game.play(cli_game.first_release(server_store, backups=4), slot, range(1, 6)), f"{url}#{slot}"
    install_game()
    assert [each["backups"] for each in call("inspect", url, "--json").json["slots"]] == [4]
    assert f"#_backup/{slot}_0004" in call("inspect", save).out
    assert call("show", f"{url}#_backup/{slot}_0004", "-p", "player").json["level"] == 1
    assert "5 ok" in call("verify", f"{url}#eu/", "--backups").out
    assert "player.level: 4 -> 5" in call("diff", save, exits=1).out
    call("restore", save, "--backup", 2)
    call("convert", url, "--format", "bin.zst")
    discreetly(process, "edit", save, env=replacing("Rook", "Wren"))
    assert "nothing to accept" in call("accept", save).out
    assert "no such save" in call("show", f"{url}#nobody", exits=1).err
    assert "1 upgraded" in discreetly(process, "upgrade", url, "--app", "game:second_release").out
    later = cli_game.second_release(server_store, backups=4)
    later.load(slot)
    cli_game.check_world(later.world.value)
    assert (later.player.value.title, later.player.value.level) == ("Wren", 3)
    assert [name.rpartition("-")[2] for name in game.kept(slot)] == ["migrated", "edited", "converted", "restored"]
    assert game.read(slot, backup=4)["player"].level == 1


def test_a_store_moves_to_a_server_and_back(url, server_store, folder):
    for slot in ("b", "p/a"):
        folder.play(slot, [7])
    assert discreetly(run, "convert", "saves", url, "--json").json["converted"] == 2
    assert cli_game.first_release(server_store).latest() == "p/a"
    discreetly(run, "convert", url, "back", "--store", "zip")
    run("diff", "back/p/a.save", "saves/p/a")


def test_a_damaged_save_on_a_server_is_accepted_or_restored(url, server_store):
    game = cli_game.play(cli_game.first_release(server_store))
    for old, new, name, player in ((b"Rook", b"Wren", "accept", ("Wren", 3)), (b"{", b"?", "restore", ("Rook", 2))):
        stored = server_store.read("slot-1", max_bytes=1 << 20)
        files = {**stored.files, "player.json": stored.files["player.json"].replace(old, new)}
        server_store.commit("slot-1", files, expected=stored.token, backups=0)
        discreetly(run, "verify", url, exits=1)
        discreetly(run, name, f"{url}#slot-1")
        loaded = game.read("slot-1")["player"]
        assert (loaded.name, loaded.level) == player
    assert len(game.kept("slot-1")) == 2


def test_a_wrong_password_is_reported_and_not_printed(postgres_server):
    url = postgres_server.new_address().location.replace(servers.PASSWORD, "not-the-word")
    error = run("inspect", url, exits=1).err
    assert "authentication failed" in error and "not-the-word" not in error
