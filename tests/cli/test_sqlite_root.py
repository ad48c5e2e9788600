"""The commands on a SqliteStore's folder."""

from support import cli_game
from support.cli import install_game, run

from longsave import SqliteStore


def test_slots_in_a_database_have_the_paths_of_folders(tmp_path):
    root = tmp_path / "db"
    with SqliteStore(root) as store:
        game = cli_game.play(cli_game.first_release(store, backups=4), "eu/p1", range(1, 6))
        install_game()
        for place in (root, root / "longsave.sqlite", root / "eu"):
            assert [each["backups"] for each in run("inspect", place, "--json").json["slots"]] == [4]
        assert run("show", root / "_backup/eu/p1_0004", "-p", "player").json["level"] == 1
        assert "5 ok" in run("verify", root, "--backups").out
        run("restore", root / "eu/p1", "--backup", 2)
        assert game.read("eu/p1")["player"].level == 3
        assert "no such save" in run("show", root / "nobody", exits=1).err
        run("convert", root, tmp_path / "out", "--store", "zip")
        run("diff", tmp_path / "out/eu/p1.save", root / "eu/p1")
        run("convert", tmp_path / "out/eu/p1.save", root / "p2")
        assert "database" in run("convert", tmp_path / "out", root, "--store", "zip", exits=2).err
        assert sorted(store.slots()) == ["eu/p1", "p2"]
