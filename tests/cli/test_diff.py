from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import pytest
from support import cli_game
from support.cli import run

from longsave import Binary, Zstd, durable


def changes(old, new):
    Path("old.bin").write_bytes(durable.encode(old))
    Path("new.bin").write_bytes(durable.encode(new))
    return run("diff", "old.bin", "new.bin", exits=1).out.splitlines()[2:-1]


def world_with(change):
    world = cli_game.new_world()
    change(world)
    return changes(cli_game.new_world(), world)


ONE = [1]


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ({"a": 1}, {"a": 1.0}, ["~ a: 1 -> 1.0"]),
        ({"a": 1}, {"a": True}, ["~ a: 1 -> true"]),
        ([0.0], [-0.0], ["~ [0]: 0.0 -> -0.0"]),
        ([2**80], [2**80 + 1], [f"~ [0]: {2**80} -> {2**80 + 1}"]),
        ([Decimal("1.50")], [Decimal("1.5")], ['~ [0].$value: "1.50" -> "1.5"']),
        ({"a b": 1, "c": 2}, {"c": 2, "d": [3]}, ['- ["a b"]: 1', "+ d: [3]"]),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, ["~ (root): the keys are in another order"]),
        ({"a": []}, {"a": {}}, ["~ a: [] -> {}"]),
        ([1, 2, 3, 4], [0, 1, 2, 3, 4], ["+ [0]: 0"]),
        (
            [{"n": 1}, {"n": 2}, {"n": 3}, {"n": 4}],
            [{"n": 2}, {"n": 3}, {"n": 5}],
            ['- [0]: {"n": 1}', "~ [2].n: 4 -> 5"],
        ),
        ([ONE, ONE], [[1], [1]], ["~ [1]: (link to [0]) -> [1]"]),
        ([[1], [1]], [ONE, ONE], ["~ [1]: [1] -> (link to [0])"]),
    ],
)
def test_differences_are_exact(old, new, lines):
    assert changes(old, new) == lines


def test_a_change_in_a_cycle_is_reported_once_at_its_shortest_path():
    assert world_with(lambda world: setattr(world.here, "name", "lobby")) == ['~ here.name: "hall" -> "lobby"']


def test_a_link_that_moved_is_not_a_changed_record():
    moved = world_with(lambda world: setattr(world, "here", world.rooms[1]))
    assert moved == ["~ here: (link to rooms[0]) -> (link to rooms[1])"]


def test_a_new_record_does_not_drag_the_world_along():
    added = world_with(lambda world: world.rooms.append(cli_game.Room("attic", [world.here])))
    assert added == ['+ rooms[2]: {"name": "attic", "exits": [{"$at": "here"}]}']


@dataclass
class Link:
    value: int
    next: "Link | None"


def test_a_long_chain_meets_no_recursion_limit():
    def chain(last):
        link = Link(last, None)
        for _ in range(3000):
            link = Link(0, link)
        return link

    (line,) = changes(chain(1), chain(2))
    assert line.startswith("~ next.next") and "more)" in line and line.endswith("next.value: 1 -> 2")


def test_the_same_data_in_two_formats_does_not_differ(saves):
    saves.play("a", [1])
    saves.play("b", [1], serializer=Binary(), transforms=[Zstd()])
    assert "hold the same data" in run("diff", saves.path("a"), saves.path("b")).out
    assert run("diff", saves.path("a"), saves.path("b"), "--json").json["changes"] == []


def test_long_decimals_differ_in_their_last_digit():
    for name, digit in (("a", 1), ("b", 2)):
        Path(f"{name}.json").write_text(f'{{"SchemaVersion": 1, "Data": [0.1234567890123456789012345{digit}]}}')
    assert (
        "0.12345678901234567890123451 -> 0.12345678901234567890123452" in run("diff", "a.json", "b.json", exits=1).out
    )
    assert '"new": 0.12345678901234567890123452' in run("diff", "a.json", "b.json", "--json", exits=1).out


def test_one_path_is_compared_with_what_it_replaced(saves):
    def found(*arguments):
        report = run("diff", *arguments, "--json", exits=1).json
        return [(each["path"], each["old"], each["new"]) for each in report["changes"]]

    saves.play()
    assert found(saves.path()) == found(f"{saves.path()}/player.json") == [("player.level", 2, 3)]
    assert found(saves.path(), "--backup", 2) == found(saves.path("_backup/slot-1_0002")) == [("player.level", 1, 3)]
    run("diff", saves.path(), "-p", "world")
    assert "needs the path of a slot" in run("diff", saves.path("_backup/slot-1_0002"), "--backup", 1, exits=2).err
    run("restore", saves.path(), "--backup", 2)
    assert found(saves.path()) == [("player.level", 3, 1)]


def test_versions_providers_and_attachments_are_compared(saves):
    saves.play("a", [1])
    later = cli_game.second_release(saves.store)
    later.unregister("world")
    later.save("b")
    saves.set_file("shot.png", b"png", "b")
    report = run("diff", saves.path("a"), saves.path("b"), "--json", exits=1).json
    found = {(each["kind"], each["path"]) for each in report["changes"]}
    assert found >= {("changed", "player.$version"), ("removed", "world"), ("added", '$attachments["shot.png"]')}


def test_a_hand_edit_can_be_seen_before_it_is_accepted(saves):
    saves.play(levels=[1, 1])
    saves.hand_edit()
    ran = run("diff", saves.path(), exits=1)
    assert '"Rook" -> "Wren"' in ran.out and "does not match its checksum" in ran.err
