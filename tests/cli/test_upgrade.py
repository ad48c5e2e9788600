"""upgrade, and finding the game's manager."""

from pathlib import Path

import pytest
from support import cli_game
from support.cli import KEY, everything, install_game, run

from longsave import signing

APP = ["--app", "game:second_release"]


def add_to_game(code):
    install_game()
    with open("game.py", "a", encoding="utf-8") as file:
        file.write(f"\nfrom longsave import *\nfrom longsave import signing\n{code}\n")


def counts(report):
    return report["upgraded"], report["up_to_date"], report["failed"]


def test_it_goes_on_past_a_bad_slot_and_a_dry_run_foretells_it(saves):
    install_game()
    for slot in ("a", "b", "c"):
        saves.play(slot, [4])
    cli_game.second_release(saves.store).save("d")
    saves.hand_edit(name="b")
    before = everything("saves")
    planned = run("upgrade", "saves", *APP, "--dry-run", "--json", exits=1).json
    assert everything("saves") == before
    assert run("upgrade", "saves", *APP, "--json", exits=1).json == planned
    assert counts(planned) == (2, 1, 1) and planned["saves"][0]["migrated"] == {"player": [1, 2]}
    game = cli_game.second_release(saves.store)
    assert game.load("c").migrated == {} and game.player.value.title == "Rook"
    assert saves.load(game.kept("c")[0]).level == 4
    after = everything("saves")
    assert run("upgrade", "saves", *APP, exits=1).out.endswith("4 saves: 3 up to date, 1 failed.\n")
    assert everything("saves") == after


def test_it_takes_the_apps_own_store_a_prefix_or_one_save(folder):
    install_game()
    for slot in ("a1", "a2", "b", "c"):
        folder.play(slot, [1])
    assert counts(run("upgrade", *APP, "--prefix", "a", "--json").json) == (2, 0, 0)
    assert counts(run("upgrade", "saves/b", *APP, "--json").json) == (1, 0, 0)
    assert counts(run("upgrade", *APP, "--json").json) == (1, 3, 0)


def test_a_game_without_backups_loses_nothing_to_a_change_of_format(saves):
    add_to_game("app = first_release('nowhere', serializer=Binary(), backups=0, slot_path=lambda n: f'slot-{n + 0}')")
    saves.play(backups=0)
    old = saves.file("player.json")
    run("upgrade", "saves", "--app", "game:app")
    assert saves.file("player.bin") and saves.file("player.json", "_backup/slot-1_0001") == old
    assert not Path("nowhere").exists()


def test_sealed_saves_need_the_signer_which_a_dry_run_does_not_call(folder):
    add_to_game(
        "def signer(digest):\n    print('signing')\n"
        f"    return signing.seal(digest, {KEY!r}, sequence=2, subject='p')\n"
        "print('starting')\napp = second_release(signer=signer)"
    )
    folder.play(signer=lambda digest: signing.seal(digest, KEY, sequence=1, subject="p"))
    assert run("upgrade", *APP, "--dry-run", "--json", exits=1).json["saves"][0]["status"] == "bad_signature"
    assert "signing" not in run("upgrade", "--app", "game:app", "--dry-run").err
    ran = run("upgrade", "--app", "game:app", "--json")
    assert counts(ran.json) == (1, 0, 0) and "signing" in ran.err
    assert folder.game().info("slot-1").seal.sequence == 2


@pytest.mark.parametrize(("is_down", "expected"), [(False, (2, 1, 0)), (True, (1, 1, 1))])
def test_it_stops_early_only_when_the_whole_store_is_down(folder, is_down, expected):
    add_to_game(
        "class Failing(FolderStore):\n"
        "    is_down = False\n"
        "    def commit(self, slot, *arguments, **options):\n"
        "        if slot == 'b':\n"
        f"            self.is_down = {is_down}\n"
        "            raise StoreFailed('no answer.')\n"
        "        return super().commit(slot, *arguments, **options)\n"
        "    def slots(self, prefix=''):\n"
        "        if self.is_down:\n"
        "            raise StoreFailed('no answer.')\n"
        "        return super().slots(prefix)\n"
        "app = second_release(Failing('saves'))"
    )
    for slot in "abc":
        folder.play(slot, [1])
    report = run("upgrade", "--app", "game:app", "--json", exits=1).json
    assert (report["upgraded"], report["failed"], report["not_reached"]) == expected


def test_the_app_can_be_named_in_pyproject_toml_of_a_folder_above(folder, monkeypatch):
    install_game()
    folder.play()
    Path("pyproject.toml").write_text('[tool.longsave]\napp = "game:second_release"\n')
    monkeypatch.chdir("saves")
    assert counts(run("upgrade", ".", "--json").json) == (1, 0, 0)


@pytest.mark.parametrize(
    ("app", "code", "words"),
    [
        (None, "", "[tool.longsave]"),
        ("game", "", "module:name"),
        ("no_such_game:saves", "", "no module 'no_such_game'"),
        ("game:saves", "mine = second_release()", "Did you mean game:mine?"),
        ("game:GOLD", "", "gave a Decimal"),
        ("game:first_release", "", "calling game:first_release() raised TypeError"),
        ("game:saves", "import no_such_library", "game.py, line"),
        ("game:saves", "raise SystemExit(3)", "raised SystemExit"),
    ],
)
def test_an_app_that_cannot_be_had_is_explained(app, code, words):
    add_to_game(code)
    Path("pyproject.toml").write_text("[project]\n")
    assert words in run("upgrade", *(["--app", app] if app else []), exits=2).err
