"""Which copy becomes the save when an interrupted commit has left several, or none in place."""

import json
import shutil

import pytest
from support.counting_game import Game, Hero, damage, dotnet_files, tree_of

from longsave import Migration, RecoveryFailed, Schema, Status, set_value

TORN = "torn"


def put(folder, files):
    folder.mkdir(parents=True)
    for name, raw in files.items():
        (folder / name).write_bytes(raw)


@pytest.fixture(params=["ours", "dotnet"])
def arrange(request, tmp_path):
    """Lays out the saves of levels 1, 2 and 3 of one game, and 7 of another, as a crash would have."""
    saves = {level: dotnet_files(level) for level in (1, 2, 3)} | {7: dotnet_files(7, save_id="two")}
    if request.param == "ours":
        game = Game(tmp_path / "elsewhere")
        for level in saves:
            game = Game(tmp_path / "elsewhere", "other") if level == 7 else game
            game.save(level)
            saves[level] = tree_of(tmp_path / "elsewhere" / game.slot)
    saves[TORN] = {**saves[2], "hero.json": saves[2]["hero.json"][:20]}
    saves["incomplete"] = {name: raw for name, raw in saves[2].items() if name != "world.json"}
    saves["no metadata"] = {"hero.json": saves[2]["hero.json"]}
    saves["empty"] = {}

    def arrange(**levels):
        for name, level in levels.items():
            put(tmp_path / "saves" / ("slot" if name == "main" else f"slot_{name}"), saves[level])
        return tmp_path / "saves"

    return arrange


def interruptions(game):
    return [warning for warning in game.warnings if "interrupted" in warning]


RECOVERABLE = [
    ({"tmp": 2}, 2, 0),
    ({"toDelete": 1}, 1, 0),
    ({"main": 1, "tmp": 2}, 2, 0),
    ({"main": 1, "tmp": TORN}, 1, 1),
    ({"main": 1, "tmp": "incomplete"}, 1, 1),
    ({"main": 1, "tmp": "no metadata"}, 1, 1),
    ({"main": 1, "tmp": "empty"}, 1, 1),
    ({"main": 2, "tmp": 1}, 2, 1),
    ({"main": 2, "toDelete": 1}, 2, 0),
    ({"main": 2, "toDelete": TORN}, 2, 0),
    ({"tmp": 2, "toDelete": 1}, 2, 0),
    ({"tmp": 7, "toDelete": 1}, 7, 0),
    ({"tmp": TORN, "toDelete": 1}, 1, 1),
    ({"main": 2, "tmp": 3, "toDelete": 1}, 3, 0),
]


@pytest.mark.parametrize(("folders", "level", "warnings"), RECOVERABLE, ids=str)
def test_queries_foretell_what_a_load_recovers(arrange, folders, level, warnings):
    root = arrange(**folders)
    game, before = Game(root, backups=0), tree_of(root)
    saves, info = game.saves, game.saves.info("slot")
    assert (saves.slots(), saves.latest(), saves.exists("slot")) == (["slot"], "slot", True)
    assert saves.validate("slot").info == info == saves.overview()[0].info
    assert tree_of(root) == before and not (root / ".longsave").exists()
    assert game.load() == level and saves.info("slot") == info
    assert len(interruptions(game)) == warnings
    assert saves.store.leftovers("slot") == []
    # Nothing that lay there is gone, but for a save that its own child has replaced.
    replaced = {raw for name, raw in before.items() if name.startswith("slot/") and folders["main"] != level}
    assert set(before.values()) - replaced <= set(tree_of(root).values())
    assert saves.recover("slot") is False


@pytest.mark.parametrize(("folders", "level"), [case[:2] for case in RECOVERABLE], ids=str)
def test_a_save_recovers_first_without_any_load(arrange, folders, level):
    game = Game(arrange(**folders)).save(9)
    assert (game.load(), game.backups()[0], game.saves.store.leftovers("slot")) == (9, level, [])


@pytest.mark.parametrize(
    "folders", [{"tmp": TORN}, {"tmp": TORN, "toDelete": "incomplete"}, {"main": 1, "tmp": 7}], ids=str
)
def test_what_cannot_be_settled_is_left_alone_and_kept_by_force(arrange, folders):
    root = arrange(**folders)
    game, before = Game(root), tree_of(root)
    assert game.load() is game.saves.validate("slot").status is Status.RECOVERY_FAILED
    for call in (lambda: game.saves.recover("slot"), lambda: game.save(9), lambda: Game(root).save(9)):
        with pytest.raises(RecoveryFailed):
            call()
    assert tree_of(root) == before
    game.save(9, force=True)
    assert game.load() == 9 and len(game.kept()) == len(folders)
    assert sorted(tree_of(root / "_backup").values()) == sorted(before.values())


@pytest.mark.parametrize("folders", [{"tmp": 2}, {"tmp": TORN}, {"main": 1, "tmp": 2}, {"toDelete": 1}], ids=str)
def test_a_delete_takes_the_leftovers_too(arrange, folders):
    game = Game(arrange(**folders))
    assert [game.saves.delete("slot"), game.saves.delete("slot")] == [True, False]
    assert game.load() is Status.NOT_FOUND


@pytest.mark.parametrize("folders", [{"tmp": 2, "toDelete": 1}, {"main": 1, "tmp": 2}], ids=str)
def test_recovery_works_after_the_game_was_updated(arrange, folders):
    game = Game(arrange(**folders), hero=Schema(Hero, version=2, migrations=[Migration(1, set_value("name", "Rook"))]))
    assert game.saves.load("slot").migrated == {"hero": (1, 2)}
    assert game.level == 2


def test_an_older_game_recovers_a_newer_save_and_does_not_destroy_it(tmp_path):
    newer = Schema(Hero, version=2)
    Game(tmp_path, hero=newer).save(1, 2)
    (tmp_path / "slot").rename(tmp_path / "slot_tmp")
    (tmp_path / "_backup/slot_0001").rename(tmp_path / "slot")
    assert Game(tmp_path).load() is Status.VERSION_TOO_NEW
    assert Game(tmp_path, hero=newer).load() == 2


def test_a_leftover_that_is_later_and_no_child_does_not_replace_the_save(tmp_path):
    game = Game(tmp_path).save(1, 2, 3)
    (tmp_path / "slot").rename(tmp_path / "slot_tmp")
    shutil.copytree(tmp_path / "_backup/slot_0002", tmp_path / "slot")
    assert game.load() == 1 and len(interruptions(game)) == 1


def test_the_child_of_a_damaged_save_replaces_it_and_the_damaged_one_is_kept(tmp_path):
    game = Game(tmp_path).save(1, 2)
    (tmp_path / "slot").rename(tmp_path / "slot_tmp")
    (tmp_path / "_backup/slot_0001").rename(tmp_path / "slot")
    damage(tmp_path / "slot/hero.json")
    assert (game.load(), game.kept()) == (2, [Status.CORRUPT_DATA])


def test_fallback_works_when_all_that_is_left_is_torn(tmp_path):
    game = Game(tmp_path).save(1, 2)
    (tmp_path / "slot").rename(tmp_path / "slot_tmp")
    damage(tmp_path / "slot_tmp/hero.json")
    assert (game.load(), game.load(fallback=True)) == (Status.RECOVERY_FAILED, 1)
    game.save(3)
    assert (game.load(), game.kept(), game.backups()) == (3, [Status.CORRUPT_DATA], [1])


class Picky:
    """A serializer that refuses metadata from another edition."""

    extension = ".txt"

    def __init__(self, edition):
        self.edition = edition

    def dumps(self, data, context):
        return json.dumps(data).encode()

    def loads(self, raw, context):
        return json.loads(raw)

    def write_metadata(self, context):
        context.metadata["edition"] = self.edition

    def validate_metadata(self, context):
        if self.edition != "any" and context.metadata.get("edition") != self.edition:
            raise ValueError("another edition")


def test_a_leftover_whose_serializer_metadata_is_refused_gives_way_to_the_save(tmp_path):
    Game(tmp_path, serializer=Picky("gold")).save(1)
    Game(tmp_path, serializer=Picky("any")).save(2)
    (tmp_path / "slot").rename(tmp_path / "slot_tmp")
    (tmp_path / "_backup/slot_0001").rename(tmp_path / "slot")
    game = Game(tmp_path, serializer=Picky("gold"))
    assert (game.load(), game.saves.store.leftovers("slot"), len(interruptions(game))) == (1, [], 1)
