"""Saves that need format 2 come through every command whole."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from support.cli import editor, replacing, run

from longsave import SaveManager, SaveMigration, Schema, durable

STORY = "Once upon a time. " * 500


@dataclass
class Pet:
    name: str = "Rex"


@dataclass
class Hero:
    pet: Pet = field(default_factory=Pet)
    hp: int = 10
    turns: range = range(3)
    books: list[str] = field(default_factory=lambda: [STORY] * 200)


def game(folder="saves", **options):
    saves = SaveManager(folder, on_warning=lambda _: None, **options)
    saves.hero, saves.town = saves.track("hero", Hero), saves.track("town", list[Pet])
    return saves


@pytest.fixture(autouse=True)
def played():
    saves = game()
    saves.town.value.append(saves.hero.value.pet)
    saves.save("slot")
    saves.hero.value.hp /= 4
    saves.save("slot")


def check_whole(folder="saves", hp=2.5, name="Rex", **options):
    saves = game(folder, **options)
    saves.load("slot")
    hero = saves.hero.value
    assert (hero.hp, hero.turns, hero.books[-1], hero.pet.name) == (hp, range(3), STORY, name)
    assert hero.pet is saves.town.value[0]
    assert run("show", f"{folder}/slot", "--metadata").json["Format"] == 2


def test_show_prints_long_text_once():
    assert len(run("show", "saves/slot").out) < 3 * len(STORY)


def test_diff_sees_through_the_table_of_links():
    changes = run("diff", "saves/slot", "--json", exits=1).json["changes"]
    assert [change["path"] for change in changes] == ["hero.hp"]


@pytest.mark.parametrize("format", ["bin", "json.gz"])
def test_convert(format):
    run("convert", "saves", "there", "--format", format)
    check_whole("there")
    run("convert", "there", "--format", "json")
    check_whole("there")
    run("diff", "saves/slot", "there/slot")


def test_edit_accept_and_restore():
    run("edit", "saves/slot", env=replacing("2.5", "7.5"))
    check_whole(hp=7.5)
    file = Path("saves/slot/hero.json")
    file.write_text(file.read_text("utf-8").replace("7.5", "8.5"), "utf-8")
    run("accept", "saves/slot")
    check_whole(hp=8.5)
    run("restore", "saves/_backup/_kept/slot/0002-edited")
    check_whole()


def test_an_object_that_providers_share_is_edited_in_both_or_not_at_all(temp):
    refused = run("edit", "saves/slot", env=editor("text = text.replace('Rex', 'Fang', 1)"), exits=1)
    assert "same change in both" in refused.err
    check_whole()
    run("edit", "saves/slot", env=replacing("Rex", "Fang"))
    check_whole(name="Fang")


def test_upgrade():
    Path("game.py").write_text(
        f"from longsave import *\nfrom {__name__} import game\n"
        "saves = game(serializer=Binary(), version=2, migrations=[SaveMigration(1)])\n",
        "utf-8",
    )
    assert "1 upgraded" in run("upgrade", "--app", "game:saves").out
    check_whole(version=2, migrations=[SaveMigration(1)])


def test_a_blob_keeps_its_format_when_it_is_edited():
    schema = Schema(tuple[range, str])
    Path("hero.bin").write_bytes(durable.encode((range(3), "Rex"), schema))
    run("edit", "hero.bin", "--from", "-", input=json.dumps(run("show", "hero.bin").json).replace("Rex", "Fang"))
    blob = Path("hero.bin").read_bytes()
    assert (durable.format(blob), durable.decode(blob, schema)) == (2, (range(3), "Fang"))
