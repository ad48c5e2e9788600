"""What the command line makes of playthroughs, ancestry and deleted saves."""

import shutil
from pathlib import Path

from support.cli import run


def relations(saves):
    return {each["copy"]: each["relation"] for each in run("inspect", saves.path(), "--json").json["history"]}


def test_inspect_says_how_each_copy_stands_to_the_save(saves):
    saves.play(levels=(1, 2, 3))
    assert relations(saves) == {"backup 1": "earlier", "backup 2": "earlier"}

    run("restore", saves.path(), "--backup", 2)
    assert relations(saves) == {"backup 1": "other branch", "backup 2": "earlier", "kept (restored)": "other branch"}

    saves.play(levels=(9,))
    assert set(relations(saves).values()) == {"other playthrough"}
    report = run("inspect", saves.path(), "--json").json
    assert report["saves"] == 1 and report["save_id"] != report["history"][0]["save_id"]
    assert report["save_id"][:8] in run("inspect", "saves").out


def test_a_backup_with_more_progress_is_pointed_out(folder):
    folder.play(levels=(1, 2, 3))
    shutil.rmtree(folder.path())
    shutil.copytree("saves/_backup/slot-1_0002", folder.path())  # As cloud sync may.
    assert relations(folder) == {"backup 1": "further", "backup 2": "same"}


def test_a_tombstone_is_no_save(saves):
    saves.play(levels=(1, 2))
    saves.game().delete("slot-1")
    saves.play("slot-2", levels=(1,))

    assert [each["slot"] for each in run("inspect", "saves", "--json").json["slots"]] == ["slot-2"]
    assert relations(saves) == {"backup 1": "deleted"}
    assert "deleted by the game" in run("inspect", saves.path()).out
    assert "has no data" in run("show", saves.path("_backup/_kept/slot-1/0001-deleted"), exits=1).err

    saves.play(levels=(5,))
    assert run("inspect", "saves", "--json").json["slots"][0]["kept"] == 0
    run("verify", "saves", "--backups")


def test_a_slot_whose_files_are_gone_is_damaged_and_can_be_restored(saves):
    saves.play(levels=(1, 2))
    (shutil.rmtree if saves.kind == "folder" else Path.unlink)(Path(saves.path()))

    assert [each["status"] for each in run("inspect", "saves", "--json").json["slots"]] == ["corrupt_data"]
    run("verify", "saves", exits=1)
    run("restore", saves.path())
    assert saves.load().level == 1
