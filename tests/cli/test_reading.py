"""inspect, show and verify, and the paths and keys that every command takes."""

import base64
import json
import re
import shutil
from pathlib import Path

import pytest
from rich.console import detect_legacy_windows
from support import cli_game
from support.cli import KEY, everything, install_game, run

from longsave import Binary, Encrypt, Gzip, Json, SaveManager, Zstd, durable, signing

FORMATS = [(Json(), []), (Json(None), [Gzip()]), (Binary(), [Zstd()]), (Binary(), [Gzip(), Encrypt(KEY)])]


def level(*arguments, **options):
    return run("show", *arguments, "-p", "player", **options).json["level"]


def test_every_format_shows_as_the_same_json(saves):
    shown = set()
    for number, (serializer, transforms) in enumerate(FORMATS):
        saves.play(f"s{number}", [1], serializer=serializer, transforms=transforms)
        shown.add(run("show", saves.path(f"s{number}"), env={"LONGSAVE_KEY": KEY.hex()}).out)
    (text,) = shown
    view = json.loads(text)
    assert view["$menu"] == {"version": 1, "data": "Chapter 2"}
    assert view["world"]["data"]["$root"]["seeds"] == [cli_game.BIG, {"$int": format(cli_game.HUGE, "x")}]


@pytest.mark.parametrize("slot", ["slot-1", "profile/deep/one"])
def test_the_ways_to_name_a_copy(saves, slot, monkeypatch):
    game = saves.play(slot)
    game.player.value.level = 4
    game.save(slot, force=True)
    (kept,) = game.kept(slot)
    assert level(saves.path(slot)) == level(f"saves/{slot}") == level(Path(saves.path(slot)).resolve()) == 4
    assert level(saves.path(f"_backup/{slot}_0002")) == level(saves.path(slot), "--backup", 2) == 1
    assert level(saves.path(f"_backup/{kept}")) == level(saves.path(kept)) == 3
    assert run("show", f"{saves.path(f'_backup/{slot}_0001')}/player.json").json["level"] == 2
    monkeypatch.chdir(Path(saves.path(slot)).parent)
    report = run("inspect", Path(saves.path(slot)).name, "--json").json
    assert report["slot"] == slot
    assert [level(each["path"]) for each in report["history"]] == [2, 1, 3]


def test_a_store_under_a_folder_called_backup_is_not_mistaken(folder):
    folder.play()
    shutil.copytree("saves/slot-1", "_backup/old/slot-1")
    assert run("inspect", "_backup/old/slot-1", "--json").json["copy"] == "current"


def test_inspect_lists_both_kinds_of_slot_in_natural_order(saves, folder):
    for name in ("slot-10", "slot-2"):
        saves.play(name, [1])
    folder.play("p/a", [1, 2])
    slots = run("inspect", "saves", "--json").json["slots"]
    assert [(each["slot"], each["backups"]) for each in slots] == [("p/a", 1), ("slot-2", 0), ("slot-10", 0)]
    assert [each["slot"] for each in run("inspect", "saves/p", "--json").json["slots"]] == ["p/a"]


def test_inspect_describes_a_save(saves):
    info = saves.play().info("slot-1")
    saves.set_file("world.json", None)
    report = run("inspect", saves.path(), "--json").json
    assert (report["status"], report["save_id"], report["generation"]) == ("missing_provider_file", info.save_id, 3)
    assert report["files"]["player.json"] == len(saves.file("player.json"))
    text = run("inspect", saves.path()).out
    assert re.search(r"Health +damaged", text) and re.search(r"world.json +missing +world +1", text)
    assert re.search(r"backup 2 +\w{8} +earlier +just now .* ok +" + saves.path("_backup/slot-1_0002"), text)


@pytest.mark.parametrize(
    ("file", "raw", "status"),
    [
        ("player.json", b'{"Schema', "corrupt_data"),
        ("player.json", None, "missing_provider_file"),
        ("metadata.json", b"", "corrupt_data"),
        ("metadata.json", None, "corrupt_data"),
        ("metadata.json", b'{"SchemaVersion": 1, "Data": {"Format": 3}}', "version_too_new"),
    ],
)
def test_verify_finds_what_is_wrong(saves, file, raw, status):
    saves.play()
    saves.set_file(file, raw)
    for path in ("saves", saves.path()):
        assert [each["status"] for each in run("verify", path, "--json", exits=1).json["saves"]] == [status]
        run("inspect", path)


def test_verify_checks_backups_when_asked(saves):
    saves.play()
    saves.hand_edit(name="_backup/slot-1_0002")
    run("verify", "saves")
    assert run("verify", "saves", "--backups", exits=1).out.endswith("3 saves: 2 ok, 1 failed.\n")


def test_a_backup_that_lost_its_metadata_is_damaged(saves):
    saves.play()
    saves.set_file("metadata.json", None, "_backup/slot-1_0001")
    assert "incomplete" in run("verify", saves.path("_backup/slot-1_0001"), exits=1).out


def test_a_narrow_terminal_cuts_only_the_versions(folder):
    folder.play()
    printed = run("inspect", "saves", env={"FORCE_COLOR": "1", "TERM": "xterm", "NO_COLOR": "1", "COLUMNS": "82"}).out
    heading, line = printed.splitlines()[:2]
    assert len(heading) == (81 if detect_legacy_windows() else 82)  # There rich leaves the last column free.
    assert "player v1" in line and "…" in line and line.endswith("ok")


def test_verify_parses_a_save_that_has_no_checksums(saves):
    saves.play()
    saves.as_dotnet_wrote_it(manifest=False)
    assert "has no checksums" in run("verify", "saves").err
    saves.set_file("player.json", b"{")
    assert "player.json" in run("verify", "saves", exits=1).out


def test_verify_with_the_app_finds_what_checksums_cannot(saves):
    install_game()
    saves.play()
    run("edit", saves.path(), "-p", "player", "--from", "-", input='{"name": "Rook", "level": "high"}')
    run("verify", "saves")
    report = run("verify", "saves", "--app", "game:second_release", "--backups", "--json", exits=1).json
    assert [each["status"] for each in report["saves"]] == ["schema_mismatch", "ok", "ok"]


def test_verify_checks_seals(saves):
    pair = signing.keypair(KEY)
    saves.play(signer=lambda digest: signing.seal(digest, pair.secret, sequence=5, subject="p1"))
    saves.play("unsealed", [1])
    Path("public").write_text(pair.public.hex())
    Path("other").write_bytes(signing.keypair(bytes(32)).public)
    assert "not checked" in run("verify", saves.path()).out
    sealed = ["verify", saves.path(), "--public-key-file"]
    assert "sealed for p1, sequence 5\n" in run(*sealed, "public", "--subject", "p1").out
    assert "another key" in run(*sealed, "other", exits=1).out
    assert "not for 'p2'" in run(*sealed, "public", "--subject", "p2", exits=1).out
    assert "rolled back" in run(*sealed, "public", "--min-sequence", 6, exits=1).out
    assert "not sealed" in run("verify", saves.path("unsealed"), "--public-key-file", "public", exits=1).out


def test_show_gives_what_is_legible_of_a_damaged_save(saves):
    saves.play()
    saves.hand_edit()
    assert run("show", saves.path(), exits=1).json["player"]["data"]["name"] == "Wren"
    saves.set_file("world.json", b"\0")
    ran = run("show", saves.path(), "-p", "player", exits=1)
    assert ran.json["name"] == "Wren" and "world.json" in ran.err
    assert run("show", saves.path(), "--metadata", exits=1).json["Generation"] == 3


def test_reading_reports_what_recovery_would_choose_and_changes_nothing(folder):
    folder.play()
    Path("saves/slot-1").rename("saves/slot-1_tmp")
    before = everything()
    assert level("saves/slot-1") == level("saves/slot-1_tmp") == 3
    assert "interrupted" in run("verify", "saves").err
    assert "leftover" in run("inspect", "saves/slot-1").out
    run("diff", "saves/slot-1", exits=1)
    assert everything() == before


def test_reading_leaves_no_trace_beside_a_save_that_a_player_sent(saves):
    saves.play()
    Path("inbox").mkdir()
    sent = shutil.move(saves.path(), "inbox")
    for name in ("inspect", "show", "verify"):
        run(name, sent)
    assert list(Path("inbox").iterdir()) == [Path(sent)]


def test_a_file_on_its_own(folder):
    Path("hero.blob").write_bytes(durable.encode(cli_game.Player(), version=7))
    assert run("show", "hero.blob").json["gold"] == str(cli_game.GOLD)
    assert run("inspect", "hero.blob", "--json").json["version"] == 7
    folder.play(transforms=[Zstd(), Encrypt(KEY)])
    shutil.copy("saves/slot-1/player.json.zst.enc", ".")
    assert "--key-file" in run("show", "player.json.zst.enc", exits=1).err
    assert run("show", "player.json.zst.enc", env={"LONGSAVE_KEY": KEY.hex()}).json["level"] == 3
    Path("cut.blob").write_bytes(Path("hero.blob").read_bytes()[:-1])
    assert run("verify", "hero.blob", "cut.blob", exits=1).out.endswith("1 ok, 1 failed.\n")


@pytest.mark.parametrize(
    "content",
    [KEY, KEY.hex().encode() + b"\r\n", base64.b64encode(KEY), base64.urlsafe_b64encode(KEY).rstrip(b"=")],
    ids=["raw", "hex", "base64", "unpadded"],
)
def test_keys_come_from_files(folder, content):
    folder.play(transforms=[Encrypt(KEY)])
    Path("key").write_bytes(content)
    Path("other").write_bytes(bytes(32))
    assert level("saves/slot-1", "--key-file", "other", "--key-file", "key") == 3
    assert level("saves/slot-1", env={"LONGSAVE_KEY_FILE": "key"}) == 3


def test_a_missing_wrong_or_malformed_key_is_explained_and_never_printed(saves):
    saves.play(transforms=[Encrypt(KEY)])
    for env in ({}, {"LONGSAVE_KEY": "ab" * 32}):
        error = run("show", saves.path(), env=env, exits=1).err
        assert "--key-file" in error and "SaveManager" not in error and "also_read" not in error
    assert "needs its key" in run("inspect", "saves").out
    error = run("show", saves.path(), env={"LONGSAVE_KEY": "hunter2"}, exits=2).err
    assert "32 bytes" in error and "hunter2" not in error


def test_limits_can_be_changed(folder):
    folder.play()
    assert "--max-bytes" in run("show", "saves/slot-1", "--max-bytes", 50, exits=1).err


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ("show nowhere", 1, "no such file"),
        ("show saves", 2, "such as saves/once"),
        ("convert saves/_backup --format bin", 2, "not a store"),
        ("show empty", 1, "no saves in empty"),
        ("verify empty", 1, "no saves in empty"),
        ("show notes.txt", 1, "not a longsave blob"),
        ("show renamed.zip", 1, "ends in .save"),
        ("show broken.save", 1, "not a whole zip"),
        ("show saves/slot-1 -p nobody", 1, "It has: player, world"),
        ("show saves/slot-1/nobody.json", 1, "player.json, world.json"),
        ("show saves/slot-1 --backup 3", 1, "no such save"),
        ("show saves --backup 1", 2, "path of a slot"),
        ("show saves/slot-1 --key-file nowhere", 2, "does not exist"),
        ("show mysql://me:secret@localhost/db", 2, "not a kind of store"),
        ("show saves/slot-1 postgresql://me:secret@localhost/db", 2, "me:***@localhost"),
        ("show postgresql://me:x#secret@localhost/db#slot", 2, "%23"),
        ("show postgresql://localhost/db?password=x#secret", 2, "%23"),
        ("show password=secret", 1, "no such file"),
        ("verify saves --subject p1", 2, "--public-key-file"),
        ("diff saves/slot-1 nowhere", 2, "no such file"),
        ("diff saves/slot-1 broken.save", 2, "not a whole zip"),
        ("diff saves/once", 2, "no backup"),
        ("accept notes.txt", 2, "needs a save"),
        ("edit saves/_backup/slot-1_0001", 1, "never changed"),
        ("restore saves/once", 1, "no good backup"),
        ("restore saves/slot-1/player.json", 2, "restored whole"),
        ("restore saves/slot-1 --to empty", 2, "path of a slot"),
        ("restore saves/slot-1 --to saves/SLOT-1/inner", 1, "collides"),
        ("convert saves", 2, "--format"),
        ("convert saves --format xml", 2, "json or bin"),
        ("convert saves --store zip", 2, "DESTINATION"),
        ("convert saves one.save", 2, "is a store"),
        ("convert saves saves/inner", 2, "is inside"),
        ("convert saves/slot-1 notes.txt", 2, "neither a slot nor a store"),
        ("convert saves/slot-1 --format json.enc", 1, "needs a key"),
        ("convert saves/slot-1 one.save --store folder", 2, "not a folder slot"),
    ],
)
def test_a_mistake_gets_a_message_and_changes_nothing(folder, arguments, code, words):
    folder.play()
    folder.play("once", [1])
    Path("empty").mkdir()
    for name, raw in {"notes.txt": b"hello", "renamed.zip": b"PK\x03\x04", "broken.save": b"PK"}.items():
        Path(name).write_bytes(raw)
    before = everything()
    ran = run(*arguments.split(), exits=code)
    assert words in ran.err + ran.out and "secret" not in ran.err + ran.out
    assert everything() == before


@pytest.mark.parametrize("env", [{}, {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "300"}], ids=["pipe", "terminal"])
def test_text_from_a_save_is_never_markup_or_terminal_codes(env):
    text = "[red]x[/oops] :smile: \x1b]0;title\x07\x9b2J\u202e\r\x7f"
    game, slot = SaveManager("saves", file_name=lambda key: "data"), "[bold]\x9b"
    cell = game.track(text, dict[str, str])
    game.register_menu(str, lambda: text)
    game.save(slot)
    cell.value = {text: text}
    game.save(slot)
    path = f"saves/{slot}"
    runs = [run("inspect", "saves", env=env), run("inspect", path, env=env), run("show", path, env=env)]
    runs += [run("diff", path, exits=1, env=env), run("diff", path, "--json", exits=1, env=env)]
    runs += [run("inspect", path, "--json", env=env), run("show", path, "-p", "nobody", exits=1, env=env)]
    for ran in runs:
        printed = re.sub(r"\x1b\[[0-9;]*m", "", ran.out + ran.err)
        assert "[red]x[/oops] :smile:" in printed
        assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", printed.replace("\r\n", "\n"))
    assert run("show", path, "-p", text).json == {text: text}
