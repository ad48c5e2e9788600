"""Steps that rename, split and merge providers."""

import json

import pytest
from support.games import FORMATS, Player, game, refused, write_save

from longsave import Migration, SaveManager, SaveMigration, Schema, Status, convert, remove, rename


def at_version_2(root, *actions, needs=None, **options):
    return SaveManager(root, version=2, migrations=[SaveMigration(1, *actions, needs=needs)], **options)


def counting(version):
    """An int that gains the digit n in the step from version n."""
    steps = [Migration(n, convert("", lambda value, n=n: value * 10 + n)) for n in range(1, version)]
    return Schema(int, version=version, migrations=steps)


@FORMATS
def test_rename_a_provider(tmp_path, serializer):
    write_save(tmp_path, "slot", {"hero": (Player, Player("Kit"))}, serializer=serializer)
    warnings = []
    saves = at_version_2(tmp_path, rename("hero", "player"), serializer=serializer, on_warning=warnings.append)
    player = saves.track("player", Player)
    assert saves.load("slot").info.version == 1
    assert player.value.name == "Kit"
    info = saves.save("slot")
    assert (info.version, info.providers, warnings) == (2, {"player": 1}, [])
    assert saves.info(saves.kept("slot")[0]).providers == {"hero": 1}


@FORMATS
def test_split_a_provider(tmp_path, serializer):
    def split(save):
        save["bag"] = {"version": 1, "data": save["player"]["data"].pop("items")}

    write_save(tmp_path, "slot", {"player": (Player, Player(items=["map"]))}, serializer=serializer)
    saves = at_version_2(tmp_path, split)
    player, bag = saves.track("player", Player), saves.track("bag", list[str])
    saves.load("slot")
    assert (player.value.items, bag.value) == ([], ["map"])


@FORMATS
def test_merge_a_provider_that_is_gone_after_its_own_steps(tmp_path, serializer):
    def merge(save):
        save["player"]["data"]["level"] = save.pop("rank")["data"]

    write_save(tmp_path, "slot", {"player": (Player, Player()), "rank": (int, 7)}, serializer=serializer)
    saves = at_version_2(tmp_path, merge, needs={"rank": counting(3)})
    player = saves.track("player", Player)
    saves.load("slot")
    assert player.value.level == 712
    assert saves.save("slot").providers == {"player": 1}


@pytest.mark.parametrize(("saved", "seen_value", "value"), [(1, 912, 9123), (2, 92, 923), (3, 9, 93)])
def test_needs_brings_a_provider_that_far_and_the_rest_follows(tmp_path, saved, seen_value, value):
    write_save(tmp_path, "slot", {"n": (Schema(int, version=saved), 9)})
    seen = []
    saves = at_version_2(tmp_path, lambda save: seen.append(dict(save["n"])), needs={"n": 3, "absent": 2})
    cell = saves.track("n", counting(4))
    assert saves.load("slot").migrated == {"n": (saved, 4)}
    assert (seen, cell.value) == ([{"version": 3, "data": seen_value}], value)


def test_data_given_to_two_providers_is_migrated_apart(tmp_path):
    def twin(save):
        save["b"] = dict(save["a"])

    write_save(tmp_path, "slot", {"a": (list[int], [1])})
    saves = SaveManager(tmp_path, version=3, migrations=[SaveMigration(1, twin), SaveMigration(2, needs={"a": 2})])
    a = saves.track("a", Schema(list[int], version=2, migrations=[Migration(1, lambda data: data.append(2))]))
    b = saves.track("b", list[int])
    saves.load("slot")
    assert (a.value, b.value) == ([1, 2], [1])


def test_a_step_can_drop_the_data_of_a_provider_that_would_be_carried(tmp_path):
    write_save(tmp_path, "slot", {"dropped": (int, 1), "mod": (int, 2)})
    saves = at_version_2(tmp_path, remove("dropped"))
    saves.load("slot")
    assert saves.save("slot").providers == {"mod": 1}


def test_a_key_may_be_reused_by_a_provider_at_a_lower_version(tmp_path):
    write_save(tmp_path, "slot", {"player": (Schema(int, version=5), 3)})
    saves = at_version_2(tmp_path, rename("player", "score"))
    score, player = saves.track("score", Schema(int, version=5)), saves.track("player", Player)
    saves.load("slot")
    assert (score.value, player.value) == (3, Player())


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ([], "Add SaveMigration(1"),
        ([SaveMigration(1, lambda save: save["absent"])], "KeyError"),
        ([SaveMigration(1, lambda save: save.update(bag=[]))], '{"version": n, "data": ...}'),
        ([SaveMigration(1, lambda save: [])], '{"version": n, "data": ...}'),
        ([SaveMigration(1, needs={"gone": 3})], "give its old Schema"),
        ([SaveMigration(1, needs={"gone": 1})], "from version 2"),
        ([SaveMigration(1, needs={"player": 2})], "Add Migration(1"),
    ],
)
def test_a_step_that_fails_changes_nothing(tmp_path, steps, words):
    write_save(tmp_path, "slot", {"player": (Player, Player("Kit")), "gone": (Schema(int, version=2), 1)})
    saves, player = game(tmp_path, version=2, migrations=steps)
    with refused(Status.MIGRATION_FAILED, "the whole save", words, root=tmp_path):
        saves.load("slot")
    assert player.value == Player()


def test_a_newer_save_is_neither_loaded_nor_replaced(tmp_path):
    write_save(tmp_path, "slot", {}, version=3)
    with refused(Status.VERSION_TOO_NEW, "version 3", "version 2", root=tmp_path):
        at_version_2(tmp_path).load("slot")
    with refused(Status.VERSION_TOO_NEW, "force=True", root=tmp_path):
        at_version_2(tmp_path).save("slot")


def test_a_save_that_does_not_say_its_version_needs_assume_version(tmp_path):
    (tmp_path / "slot").mkdir()
    metadata = {"SaveId": "id", "ProviderManifest": [{"SaveKey": "n", "SchemaVersion": 1, "FileName": "n.json"}]}
    for name, data in [("metadata", metadata), ("n", 4)]:
        (tmp_path / f"slot/{name}.json").write_text(json.dumps({"SchemaVersion": 1, "Data": data}), encoding="utf-8")

    def read(**options):
        saves = at_version_2(tmp_path, convert("n.data", lambda n: n + 1), **options)
        saves.track("n", int)
        return saves.read("slot")["n"]

    with refused(Status.MIGRATION_FAILED, "assume_version=", root=tmp_path):
        read()
    assert (read(assume_version=1), read(assume_version=2)) == (5, 4)
    assert SaveManager(tmp_path).load("slot").info.version is None


@pytest.mark.parametrize(
    "declare",
    [
        lambda: SaveMigration(1, needs={"player": 0}),
        lambda: SaveMigration(1, needs=["player"]),
        lambda: SaveManager("saves", version=0),
        lambda: SaveManager("saves", migrations=[SaveMigration(1)]),
        lambda: SaveManager("saves", version=2, migrations=[Migration(1)]),
        lambda: SaveManager("saves", version=2, migrations=[SaveMigration(1), SaveMigration(1)]),
    ],
)
def test_a_wrong_declaration_fails_at_once(declare):
    with refused(Status.REGISTRATIONS_INVALID):
        declare()
