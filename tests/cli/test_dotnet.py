"""Saves that Workes.SaveSystem wrote."""

import pytest
from support.cli import run
from support.dotnet import CASES, writable_copy

WHOLE = ["pretty", "compact", "gzip", "scalars", "app_metadata", "null_root", "nested", "backups"]

pytestmark = pytest.mark.skipif(not CASES.is_dir(), reason="needs the saves that .NET wrote")


@pytest.mark.parametrize("name", [*WHOLE, "interrupted_tmp_and_todelete", "interrupted_torn_tmp"])
def test_they_go_to_binary_and_back_unchanged(name):
    writable_copy(name, "saves")
    slots = [each["slot"] for each in run("inspect", "saves", "--json").json["slots"]]
    run("verify", "saves", "--backups")
    run("convert", "saves", "binary", "--store", "zip", "--format", "bin")
    run("convert", "binary", "back", "--store", "folder", "--format", "json")
    assert slots
    for slot in slots:
        run("diff", f"saves/{slot}", f"binary/{slot}.save")
        assert run("show", f"back/{slot}").out == run("show", f"saves/{slot}").out


def test_a_nested_slot_finds_its_backups_without_our_work_folder():
    writable_copy("nested", "saves")
    report = run("inspect", "saves/profile-a/slot-1", "--json").json
    assert [each["path"] for each in report["history"]] == ["saves/_backup/profile-a/slot-1_0001"]
    assert run("inspect", "saves/profile-b/slot-1", "--json").json["slot"] == "profile-b/slot-1"
    run("restore", "saves/profile-a/slot-1")
    run("diff", "saves/profile-a/slot-1", "saves/_backup/profile-a/slot-1_0001")
