"""edit, accept, restore and convert, and what all of them promise."""

import json
import re
import shutil
from pathlib import Path

import pytest
from support import cli_game
from support.cli import KEY, editor, everything, replacing, run

from longsave import Binary, Conflict, CorruptData, Encrypt, Json, SaveManager, ZipStore, Zstd, durable, signing

pytestmark = pytest.mark.usefixtures("temp")

WITH_KEY = {"LONGSAVE_KEY": KEY.hex()}
WRITERS = ["edit", "accept", "restore", "convert"]


def edit(path, old, new, *options, exits=0, env=None):
    text = run("show", path, *options, env=env).out
    assert old in text
    return run("edit", path, *options, "--from", "-", input=text.replace(old, new), exits=exits, env=env)


def prepare(name, saves):
    """The arguments with which a command will replace slot-1."""
    if name == "accept":
        saves.hand_edit()
    Path("edited.json").write_text(run("show", saves.path(), exits=name == "accept").out.replace("Rook", "Wren"))
    return [name, saves.path(), *{"edit": ["--from", "edited.json"], "convert": ["--format", "bin"]}.get(name, [])]


def files_of(saves, name):
    return {file: saves.file(file, name) for file in ("metadata.json", "player.json", "world.json")}


@pytest.mark.parametrize("name", WRITERS)
def test_what_is_replaced_is_kept_and_no_backup_moves(saves, name):
    game = saves.play(levels=range(1, 8), backups=5)
    info, arguments = game.info("slot-1"), prepare(name, saves)
    old, backups = files_of(saves, "slot-1"), everything("saves/_backup")
    printed = run(*arguments).out
    (kept,) = game.kept("slot-1")
    assert saves.path(f"_backup/{kept}") in printed
    assert files_of(saves, f"_backup/{kept}") == old
    assert {path: raw for path, raw in everything("saves/_backup").items() if "_kept" not in path} == backups
    after = game.info("slot-1")
    assert (after.save_id, after.created_at, after.generation) == (info.save_id, info.created_at, 8)
    assert saves.game().overview()[0].menu == "Chapter 2"
    with pytest.raises(Conflict):
        game.save("slot-1")


@pytest.mark.parametrize("name", WRITERS)
def test_fallback_still_works_afterwards_even_without_metadata(saves, name):
    saves.play()
    run(*prepare(name, saves))
    saves.set_file("metadata.bin" if name == "convert" else "metadata.json", b"\0" * 99)
    if name == "accept":  # Only a new game or an accepted edit replaces an unreadable save, and they look alike.
        with pytest.raises(CorruptData, match="_backup/slot-1/0001"):
            saves.load(fallback=True)
    else:
        assert saves.load(fallback=True).level == 3


@pytest.mark.parametrize("name", ["edit", "accept", "convert"])
def test_a_sealed_save_is_not_rewritten(saves, name):
    saves.play(signer=lambda digest: signing.seal(digest, KEY, sequence=1, subject="p1"))
    arguments = prepare(name, saves)
    before = everything()
    ran = run(*arguments, exits=1)
    assert "it is sealed" in ran.out + ran.err and everything() == before


def test_a_sealed_save_can_be_copied_and_restored_but_not_replaced_by_an_unsealed_one(saves):
    verifier = signing.Verifier(signing.keypair(KEY).public, subject="p1")
    saves.play(levels=[1])
    saves.play(levels=[2, 3], signer=lambda digest: signing.seal(digest, KEY, sequence=1, subject="p1"))
    assert "sealed" in run("restore", saves.path(), "--backup", 2, exits=1).err
    run("convert", saves.path(), saves.path("copy"), "--format", "json.zst")
    run("convert", saves.path(), saves.path("other"), "--format", "bin", exits=1)
    run("restore", saves.path())
    assert (saves.load("copy", verifier=verifier).level, saves.load(verifier=verifier).level) == (3, 2)


@pytest.mark.parametrize("name", ["edit", "accept", "convert"])
def test_a_rewrite_does_not_become_the_latest_save_and_takes_attachments_along(saves, name):
    saves.play()
    saves.set_file("shot.png", b"png")
    saves.play("later", [1])
    run(*prepare(name, saves))
    assert saves.game().latest() == "later" and saves.file("shot.png") == b"png"


def test_an_interrupted_save_is_finished_first_without_dropping_a_backup(folder):
    folder.play(levels=range(1, 7), backups=5)
    Path("saves/slot-1").rename("saves/slot-1_tmp")
    shutil.copytree("saves/_backup/slot-1_0001", "saves/slot-1")
    edit("saves/slot-1", "Rook", "Wren")
    assert (folder.load().name, folder.load().level, folder.load(backup=6, backups=6).level) == ("Wren", 6, 1)


@pytest.mark.parametrize("name", WRITERS)
def test_the_game_finishes_a_command_that_was_interrupted(folder, name):
    folder.play()
    arguments = prepare(name, folder)
    shutil.copytree("saves", "before")
    run(*arguments)
    expected = folder.load()
    shutil.move("saves/slot-1", "before/slot-1_tmp")
    shutil.rmtree("saves")
    shutil.move("before", "saves")
    assert folder.load() == expected and len(folder.game().kept("slot-1")) == 1


@pytest.mark.parametrize(
    "options", [{}, {"serializer": Json(None)}, {"serializer": Binary(), "transforms": [Zstd(), Encrypt(KEY)]}]
)
def test_an_edit_keeps_the_format_and_every_awkward_value(saves, options):
    saves.play(**options)
    before = run("inspect", saves.path(), "--json", env=WITH_KEY).json["files"]
    edit(saves.path(), "hall", "nave", env=WITH_KEY)
    game = saves.game(**options)
    game.load("slot-1")
    cli_game.check_world(game.world.value)
    assert game.world.value.here.name == "nave"
    after = run("inspect", saves.path(), "--json", env=WITH_KEY).json["files"]
    assert after.keys() == before.keys()
    assert all(after[name] == before[name] for name in before if name.startswith("player"))


def test_a_long_decimal_from_dotnet_survives_edit_and_convert(saves):
    saves.play(levels=[1])
    saves.as_dotnet_wrote_it(manifest=True)
    saves.hand_edit(f'"{cli_game.GOLD}"'.encode(), str(cli_game.GOLD).encode())
    edit(saves.path(), "Rook", "Wren")
    for format in ("bin", "json.gz"):
        run("convert", saves.path(), "--format", format)
        assert f'"gold": {cli_game.GOLD},' in run("show", saves.path()).out
    assert saves.load().name == "Wren"


def test_one_file_providers_and_the_menu_can_be_edited(saves):
    saves.play()
    edit(f"{saves.path()}/player.json", "Rook", "Wren")
    view = run("show", saves.path()).json
    del view["world"]
    view |= {"mod:a/b": {"version": 4, "data": [1]}, "$menu": {"version": 1, "data": "Chapter 9"}}
    run("edit", saves.path(), "--from", "-", input=json.dumps(view))
    assert run("show", saves.path()).json == view
    assert (saves.load().name, saves.game().read_menu("slot-1")) == ("Wren", "Chapter 9")


def test_an_edit_that_changes_nothing_writes_nothing(saves):
    saves.play()
    before = everything("saves")
    assert "Nothing was changed" in run("edit", saves.path(), env=editor("text = '\\ufeff' + text + '  '")).out
    assert everything("saves") == before and not everything("temp")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"Rook"', '"Rook', "line 5, column"),
        ('"level": 3', '"level": 3, "level": 4', "'level' twice"),
        ('"level": 3', '"level": NaN', "NaN is not JSON"),
        ('"level": 3', '"level": 1e999', "out of range"),
        ('"level": 3', '"level": ' + "9" * 5000, "$int"),
        ('"level": 3', '"level": ' + "[" * 300 + "]" * 300, "nested"),
        ('"level": 3', '"level": {"$ref": 0}', "only inside"),
        ('"$ref": 1', '"$ref": 99', "points outside"),
        ('"$shared": [', '"note": 1, "$shared": [', "nothing else"),
        ('"version": 1', '"version": 0', "from 1 up"),
        ('"data"', '"Data"', "nothing else"),
        ('"player"', '"$player"', "cannot be a provider's key"),
    ],
    ids=lambda value: value[:24],
)
def test_an_edit_that_makes_no_sense_is_refused(folder, old, new, words):
    folder.play()
    before = everything()
    error = edit("saves/slot-1", old, new, exits=1).err
    assert words in error
    assert everything() == before


@pytest.mark.parametrize(
    "code",
    [
        "text = text.replace('Rook', 'Wren') + '!'",
        "file.write_text(text.replace('Rook', 'Wren'), encoding='utf-8'); sys.exit(1)",
        "text = text.replace('Rook', 'Wren')\nimport longsave\n"
        "saves = longsave.SaveManager('saves'); saves.copy('slot-1', 'slot-1', backup=1)",
    ],
    ids=["does not parse", "editor fails", "game saves meanwhile"],
)
def test_an_edit_that_is_not_applied_is_not_lost(folder, code):
    folder.play()
    error = run("edit", "saves/slot-1", env=editor(code), exits=1).err
    assert folder.load().name == "Rook" and "force=True" not in error
    kept = Path(re.search("kept in (.*)", error)[1].strip())
    kept.write_text(kept.read_text(encoding="utf-8").rstrip("!"), encoding="utf-8")
    run("edit", "saves/slot-1", "--from", kept)
    assert folder.load().name == "Wren"


def test_an_editor_that_is_not_there(folder):
    folder.play()
    assert "Editing failed" in run("edit", "saves/slot-1", env={"VISUAL": "./no-such-editor"}, exits=1).err
    assert not everything("temp")


def test_a_blob_is_edited_with_its_version_and_a_copy_is_kept():
    blob = durable.encode(cli_game.Player(), version=1)
    Path("hero.bin").write_bytes(blob)
    assert "with its schema" in run("edit", "hero.bin", env=replacing("Rook", "Wren")).err
    edit("hero.bin", "Wren", "Lark")
    assert durable.decode(Path("hero.bin").read_bytes(), cli_game.Player) == cli_game.Player("Lark")
    assert Path("kept-1-hero.bin").read_bytes() == blob and run("show", "kept-2-hero.bin").json["name"] == "Wren"


def test_a_blob_converts_and_keeps_its_kinds():
    value = {"gold": cli_game.GOLD, "pair": (1, cli_game.HUGE)}
    Path("a.bin").write_bytes(durable.encode(value, version=3))
    assert "ends in .json" in run("convert", "a.bin", "--format", "json", exits=1).out
    run("convert", "a.bin", "b.json.gz")
    run("convert", "b.json.gz", "c.bin")
    blob = Path("c.bin").read_bytes()
    assert (durable.decode(blob), durable.version(blob)) == (value, 3)
    assert "--force" in run("convert", "c.bin", "a.bin", exits=1).out


def test_accept_refuses_what_does_not_parse_and_leaves_a_good_save_alone(saves):
    saves.play()
    assert "nothing to accept" in run("accept", saves.path()).out
    saves.hand_edit(b'"Rook"', b"Rook")
    before = everything()
    assert "line 4" in run("accept", saves.path(), exits=1).err
    assert everything() == before and saves.game().kept("slot-1") == []


def test_accept_takes_edited_metadata(saves):
    saves.play()
    saves.hand_edit(b"Chapter 2", b"Chapter 3", "metadata.json")
    assert "changes to metadata.json in" in run("accept", saves.path()).out
    assert saves.game().read_menu("slot-1") == "Chapter 3"


def test_accept_does_not_bless_swapped_encrypted_files(saves):
    saves.play(transforms=[Encrypt(KEY)])
    saves.set_file("player.json.enc", saves.file("player.json.enc", "_backup/slot-1_0001"))
    assert "swapped" in run("accept", saves.path(), env=WITH_KEY, exits=1).err


@pytest.mark.parametrize(("file", "raw"), [("player.json", b"{"), ("metadata.json", b"?"), ("metadata.json", None)])
def test_restore_takes_the_newest_good_backup_and_keeps_the_damaged_save(saves, file, raw):
    saves.play()
    saves.set_file(file, raw)
    saves.hand_edit(name="_backup/slot-1_0001")
    world = saves.file("world.json")
    run("restore", saves.path())
    assert saves.load().level == 1
    assert saves.file("world.json", "_backup/_kept/slot-1/0001-unreadable") == world


@pytest.mark.parametrize("file", ["player.json", "metadata.json"])
def test_restore_takes_the_last_save_before_an_update_as_a_fallback_does(saves, file):
    saves.play()
    later = cli_game.second_release(saves.store)
    later.upgrade("slot-1")
    saves.set_file(file, b"{")
    assert "0001-migrated" in run("restore", saves.path()).out
    assert saves.load().level == 3


def test_the_menu_data_can_be_chosen_like_a_provider(saves):
    saves.play()
    edit(saves.path(), "Chapter 2", "Chapter 9", "-p", "$menu")
    assert run("show", saves.path(), "-p", "$menu").json == saves.game().read_menu("slot-1") == "Chapter 9"
    assert '"Chapter 2" -> "Chapter 9"' in run("diff", saves.path(), "-p", "$menu", exits=1).out


def test_restore_replaces_a_broken_zip_and_keeps_its_bytes():
    cli_game.play(cli_game.first_release(ZipStore("saves")))
    Path("saves/slot-1.save").write_bytes(b"rubble")
    run("restore", "saves/slot-1.save")
    assert run("show", "saves/slot-1.save", "-p", "player").json["level"] == 2
    assert Path("saves/_backup/_kept/slot-1/0001-unreadable.save").read_bytes() == b"rubble"


def test_restore_can_be_undone_and_brings_back_a_deleted_save(saves):
    game = saves.play()
    run("restore", saves.path())
    run("restore", saves.path(game.kept("slot-1")[0]))
    assert saves.load().level == 3
    game.delete("slot-1")
    run("restore", saves.path())
    run("restore", saves.path(), "--backup", 2, "--to", saves.path("look"))
    assert (saves.load().level, saves.load("look").level) == (2, 1)


def test_restore_takes_another_playthrough_only_by_name_and_never_a_damaged_copy(saves):
    game = saves.play()
    game.reset()
    game.save("slot-1")
    assert "same playthrough" in run("restore", saves.path(), exits=1).err
    saves.hand_edit(name="_backup/slot-1_0001")
    run("restore", saves.path(), "--backup", 1, exits=1)
    run("restore", saves.path(), "--backup", 2)
    assert saves.load().level == 1


def test_restore_ends_a_stuck_recovery_and_keeps_every_copy(folder):
    folder.play()
    folder.play("other", [9])
    Path("saves/other").rename("saves/slot-1_tmp")
    assert "recovery is stuck" in run("inspect", "saves").out
    run("restore", "saves/slot-1_tmp")
    assert folder.load().level == 9
    assert 3 in [folder.load(name).level for name in folder.game().kept("slot-1")]


def test_a_save_without_a_manifest_is_copied_as_it_is_and_never_rewritten(saves):
    saves.play(levels=[1])
    saves.as_dotnet_wrote_it(manifest=False)
    assert "longsave upgrade" in edit(saves.path(), "Rook", "Wren", exits=1).err
    assert "longsave upgrade" in run("convert", saves.path(), "--format", "bin", exits=1).out
    run("convert", saves.path(), saves.path("copy"))
    assert files_of(saves, "copy") == files_of(saves, "slot-1")


def test_every_awkward_value_survives_a_tour_of_the_formats(saves):
    saves.play()
    shown = run("show", saves.path()).out
    for format in ("bin", "bin.zst.enc", "json.gz.enc", "binary.gzip", "json"):
        run("convert", saves.path(), "--format", format, env=WITH_KEY)
        assert run("show", saves.path(), env=WITH_KEY).out == shown
    assert saves.load().level == 3
    run("convert", saves.path(), "--indent", 0)
    assert b"\n" not in saves.file("player.json")


def test_convert_changes_the_key(saves):
    saves.play(transforms=[Encrypt(KEY)])
    Path("new").write_bytes(bytes(32))
    arguments = ["convert", "saves", "--new-key-file", "new", "--json"]
    assert [run(*arguments, env=WITH_KEY).json["converted"] for _ in range(2)] == [1, 0]
    assert saves.load(transforms=[Encrypt(bytes(32))]).level == 3


def test_a_store_is_copied_past_a_bad_slot_in_the_same_order_of_age(saves):
    for slot in ("z", "bad", "p/m", "a/x"):
        saves.play(slot, [1])
    saves.play("p/m", [5])
    saves.set_file("player.json", b"", "bad")
    kind, before = "zip" if saves.kind == "folder" else "folder", everything("saves")
    first, second = (run("convert", "saves", "out", "--store", kind, "--json", exits=1).json for _ in range(2))
    assert (first["converted"], first["failed"], second["unchanged"]) == (3, 1, 3)
    copied = SaveManager(ZipStore("out") if kind == "zip" else "out")
    assert (copied.slots(), copied.latest()) == (["a/x", "p/m", "z"], "p/m")
    assert copied.info("z").save_id == saves.game().info("z").save_id
    assert everything("saves") == before


def test_convert_replaces_a_different_save_only_by_force(saves):
    saves.play()
    game = saves.play("other", [9])
    assert "--force" in run("convert", saves.path(), saves.path("other"), exits=1).out
    run("convert", saves.path(), saves.path("other"), "--force")
    assert (saves.load("other").level, saves.load(game.kept("other")[0]).level) == (3, 9)


def test_one_save_is_exported_without_litter(saves):
    saves.play()
    run("convert", saves.path(), "report.save")
    run("convert", "report.save", "unpacked")
    assert sorted(path.name for path in Path().iterdir()) == ["report.save", "saves", "temp", "unpacked"]
    run("diff", "unpacked", saves.path())


@pytest.mark.parametrize("command", ["convert", "import"])
def test_a_new_folder_slot_never_hides_a_zip_slot_of_its_name(command):
    for store in (ZipStore("mine"), ZipStore("friend")):
        saves = SaveManager(store)
        saves.track("gold", int)
        saves.save("a")
    refused = run(command, "friend/a.save", "mine/a", exits=1)
    assert "same slot to a game" in refused.out + refused.err
    assert not Path("mine/a").exists()
    run("convert", "mine/a.save", "mine/a")
