"""What each ready action does to plain data."""

import copy
import enum
import threading
from typing import Any

import pytest
from support.games import refused

from longsave import (
    Migration,
    MigrationFailed,
    Schema,
    Status,
    add_default,
    convert,
    durable,
    each,
    move,
    parse,
    remap,
    remove,
    rename,
    set_value,
)


class Job(enum.Enum):
    MAGE = 1
    THIEF = 2


def after(data, *actions):
    """The plain data that the actions leave."""
    left = []
    parse(data, Schema(Any, version=2, migrations=[Migration(1, *actions, left.append, set_value("", 0))]), version=1)
    return left[0]


def pairs(*entries):
    return {"$pairs": [list(entry) for entry in entries]}


def tagged(name, value):
    return {"$type": name, "$value": value}


CASES = [
    (rename("a", "z"), {"a": 1, "b": 2}, {"z": 1, "b": 2}),
    (rename("a", "a"), {"a": 1}, {"a": 1}),
    (rename("a", "b", overwrite=True), {"a": 1, "c": 3, "b": 2}, {"b": 1, "c": 3}),
    (rename("a", "b"), {"b": 2}, {"b": 2}),
    (rename("[*].a", "z"), [{"a": 1}, None, 5, {"a": 2}], [{"z": 1}, None, 5, {"z": 2}]),
    (rename("m[*].a", "z"), {"m": {"k": {"a": 1}}}, {"m": {"k": {"z": 1}}}),
    (rename('["mod.x"]', "mod.y"), {"mod.x": 1}, {"mod.y": 1}),
    (rename("a", "z"), pairs((1, 0), ("a", 2)), pairs((1, 0), ("z", 2))),
    (rename("1", "7"), pairs((1, "x")), pairs((7, "x"))),
    (rename("A", "B"), pairs((tagged("E", "A"), 1)), pairs((tagged("E", "B"), 1))),
    (rename("a", "z"), {"$unset": ["a"]}, {"$unset": ["z"]}),
    (rename("a", "z"), {"$extra": ["a"], "a": 1}, {"z": 1, "$extra": ["z"]}),
    (rename("a", "z"), {"$unset": ["z"], "a": 1}, {"z": 1}),
    (move("hp", "stats.life.hp"), {"hp": 3}, {"stats": {"life": {"hp": 3}}}),
    (move("stats.hp", "hp"), {"stats": {"hp": 3, "mp": 1}}, {"stats": {"mp": 1}, "hp": 3}),
    (move("[*].x", "[*].pos.x"), [{"x": 1}, {"x": 2}], [{"pos": {"x": 1}}, {"pos": {"x": 2}}]),
    (move("side", "units[*].side"), {"side": 1, "units": [{}, {}]}, {"units": [{"side": 1}, {"side": 1}]}),
    (move("hp", "hp.now"), {"hp": 3}, {"hp": {"now": 3}}),
    (move("hp.now", "hp"), {"hp": {"now": 3}}, {"hp": 3}),
    (move("", "items"), [1], {"items": [1]}),
    (move("items", ""), {"items": [1]}, [1]),
    (move("a", "b.c"), {}, {}),
    (move("a", "m.a", overwrite=True), {"a": 1, "m": {"a": 2}}, {"m": {"a": 1}}),
    (move("a", "b", overwrite=True), {"b": 2}, {"b": 2}),
    (rename("pet.a", "z"), {"pet": "none"}, {"pet": "none"}),
    (add_default("a", 1), None, None),
    (remove("a"), [1], [1]),
    (move("a", "a"), {"a": 1}, {"a": 1}),
    (move("a", "z"), {"$unset": ["a"]}, {"$unset": ["z"]}),
    (move("a", "z"), {"$extra": ["a"], "a": 1}, {"$extra": ["z"], "z": 1}),
    (move("a", "m.a"), {"a": 1, "m": pairs((0, 0), ("b", 0))}, {"m": pairs((0, 0), ("b", 0), ("a", 1))}),
    (add_default("a", 1), {}, {"a": 1}),
    (add_default("a", 1), {"a": None}, {"a": None}),
    (add_default("a", None), {}, {"a": None}),
    (add_default("a", 1), {"$unset": ["a", "b"]}, {"$unset": ["b"], "a": 1}),
    (add_default("pet.name", ""), {"pet": None}, {"pet": None}),
    (add_default("a", 1), pairs((0, 0), ("a", 2)), pairs((0, 0), ("a", 2))),
    (add_default("2", "x"), pairs((1, "y")), pairs((1, "y"), (2, "x"))),
    (set_value("a", 2), {"a": 1}, {"a": 2}),
    (set_value("a", 2), {}, {"a": 2}),
    (set_value("[*]", 0), [1, 2], [0, 0]),
    (set_value("[-1]", 0), [1, 2], [1, 0]),
    (set_value("[5]", 0), [1, 2], [1, 2]),
    (set_value("[*]", 0), {"$factory": "int", "a": 1}, {"$factory": "int", "a": 0}),
    (set_value("a", 5), pairs((0, 0), ("a", 2)), pairs((0, 0), ("a", 5))),
    (set_value("", None), {"a": 1}, None),
    (set_value("$maxlen", 9), {"$maxlen": 3, "$items": [1]}, {"$maxlen": 9, "$items": [1]}),
    (remove("a"), {"a": 1, "b": 2}, {"b": 2}),
    (remove("a"), {"b": 2}, {"b": 2}),
    (remove("a"), {"$extra": ["a"], "a": 1}, {}),
    (remove("a"), pairs((0, 0), ("a", 2)), pairs((0, 0))),
    (remove("$$a"), {"$$a": 1}, {}),
    (convert("", str), 7, "7"),
    (convert("", lambda _: None), 7, None),
    (convert("[*][*]", abs), [[-1], [-2]], [[1], [2]]),
    (convert("[*]", abs), tagged("tuple", [-1]), tagged("tuple", [1])),
    (convert("[*]", abs), {"$maxlen": 3, "$items": [-1]}, {"$maxlen": 3, "$items": [1]}),
    (convert("[*]", abs), pairs(([0, -1], -1)), pairs(([0, -1], 1))),
    (convert("[3]", abs), {"3": -1}, {"3": 1}),
    (convert("[3]", abs), pairs(("3", -1), (3, -2)), pairs(("3", -1), (3, 2))),
    (remap("j", {"A": "B"}), {"j": "A"}, {"j": "B"}),
    (remap("j", {"A": "B"}), {"j": "C"}, {"j": "C"}),
    (remap("", {"A": "B", "B": "A"}), ["A", "B", "C"], ["B", "A", "C"]),
    (remap("", {"A": "B", "B": "A"}), {"A": 1, "B": 2}, {"B": 1, "A": 2}),
    (remap("[*]", {"A": "B"}), {"A": "A"}, {"A": "B"}),
    (remap("", {1: 2}), [1, True, 1.0, "1"], [2, True, 1.0, "1"]),
    (remap("", {1: 2}), {"1": 0}, {"2": 0}),
    (remap("", {1: 2}), pairs((1, 1)), pairs((2, 1))),
    (remap("", {"$a": "$b"}), {"$$a": 0}, {"$$b": 0}),
    (remap("", {"A": "B"}), tagged("E", "A"), tagged("E", "B")),
    (remap("", {"A": "B"}), tagged("set", [tagged("E", "A")]), tagged("set", [tagged("E", "B")])),
    (remap("", {"WET": "SOAKED"}), "COLD, WET", "COLD, SOAKED"),
    (remap("", {"WET": "SOAKED"}), {"COLD, WET": 1}, {"COLD, SOAKED": 1}),
    (remap("", {"WIZARD": Job.MAGE, Job.MAGE: Job.THIEF}), {"WIZARD": 1, "MAGE": 2}, {"MAGE": 1, "THIEF": 2}),
    (remap("", {"gone": None}), ["gone"], [None]),
    (each("A", remove("x")), [{"$type": "A", "x": 1}, {"x": 1}], [{"$type": "A"}, {"x": 1}]),
    (each("A", lambda a: {"y": a["x"]}), {"$type": "A", "x": 1}, {"$type": "A", "y": 1}),
    (each("A", lambda a: a["x"]), [{"$type": "A", "x": 1}], [1]),
    (each("A", lambda a: a["x"]), [{"$type": "A", "x": {"k": 1}}], [{"k": 1}]),
    (each("A", set_value("$type", "B")), [{"$type": "A"}, tagged("A", "x")], [{"$type": "B"}, tagged("B", "x")]),
    (each("E", remap("", {"A": "B"})), [tagged("E", "A"), "A"], [tagged("E", "B"), "A"]),
    (
        each("A", lambda a: {"$type": "Box", "held": [a]}),
        [{"$type": "A"}],
        [{"$type": "Box", "held": [{"$type": "A"}]}],
    ),
]


@pytest.mark.parametrize(("action", "data", "expected"), CASES, ids=[repr(case[0]) for case in CASES])
def test_action(action, data, expected):
    given = copy.deepcopy(data)
    assert repr(after(given, action)) == repr(expected)
    assert given == data


def test_actions_run_in_the_order_given():
    assert after({"a": 1}, rename("a", "b"), add_default("a", 2), convert("b", str)) == {"b": "1", "a": 2}


def test_a_function_edits_in_place_or_returns_the_new_root():
    assert after([1], lambda data: data.append(2), lambda data: {"items": data}) == {"items": [1, 2]}
    assert after([1], lambda _: 0) == 0


def test_a_ready_action_can_be_called_from_a_function():
    def only_for_bosses(data):
        if data["boss"]:
            rename("hp", "life")(data)

    assert after({"boss": True, "hp": 1}, only_for_bosses) == {"boss": True, "life": 1}


@pytest.mark.parametrize(
    ("action", "data", "words"),
    [
        (rename("a", "b"), {"a": 1, "b": 2}, "overwrite=True"),
        (rename("a", "b"), pairs((0, 0), ("a", 1), ("b", 2)), "overwrite=True"),
        (move("a", "m.a"), {"a": 1, "m": {"a": 1}}, "there already"),
        (move("a", "m.a"), {"a": 1, "m": None}, "does not lead into an object"),
        (move("a", "m.a"), {"a": 1, "m": []}, "does not lead into an object"),
        (move("a", ""), {"a": 1, "b": 2}, "would be lost"),
        (move("hp.now", "hp"), {"hp": {"now": 1, "most": 2}}, "would be lost"),
        (remap("", {"a": "b"}), {"a": 1, "b": 2}, "two keys would become one"),
        (remap("", {"a": None}), {"a": 1}, "cannot become None"),
        (convert("a", int), {"a": "many"}, "ValueError"),
        (each("A", lambda a: a["x"]), {"$type": "A"}, "KeyError"),
    ],
)
def test_an_action_that_would_lose_something_fails_and_is_named(action, data, words):
    with refused(Status.MIGRATION_FAILED, "version 1 to 2", repr(action), words):
        after(data, action)


@pytest.mark.parametrize(("data", "path"), [([{"a": 1}], "a"), ([], "a"), (5, "a"), ({"units": [{"a": 1}]}, "units.a")])
@pytest.mark.parametrize(
    ("make", "argument"),
    [(rename, "z"), (move, "z"), (add_default, 1), (set_value, 1), (convert, str), (remap, {1: 2})],
)
def test_a_path_that_was_written_for_another_shape_fails(make, argument, data, path):
    schema = Schema(Any, version=2, migrations=[Migration(1, make(path, argument))])
    words = "single value 5" if data == 5 else "has a list"
    with refused(Status.MIGRATION_FAILED, words):
        parse(data, schema, version=1)
    with refused(Status.MIGRATION_FAILED, words):
        durable.decode(durable.encode(data), schema)


@pytest.mark.parametrize(
    "declare",
    [
        lambda: rename("", "a"),
        lambda: rename(" ", "a"),
        lambda: rename("a", " "),
        lambda: rename("a[*]", "b"),
        lambda: rename("stats.hp", "stats.life"),
        lambda: remove("a..b"),
        lambda: remove("a[x]"),
        lambda: remove(None),
        lambda: add_default("", 1),
        lambda: add_default("a", threading.Lock()),
        lambda: move("a[*].x", "x"),
        lambda: convert("a", 5),
        lambda: remap("a", [("A", "B")]),
        lambda: remap("a", {("A",): "B"}),
        lambda: each("A"),
        lambda: each(Job, remove("a")),
    ],
)
def test_a_mistake_in_an_action_shows_when_it_is_made(declare):
    with refused(Status.REGISTRATIONS_INVALID):
        declare()


@pytest.mark.parametrize("make", [add_default, set_value])
def test_each_target_gets_its_own_copy_of_a_value(make):
    value = {"tags": []}
    action = make("[*].extra", value)
    value["tags"].append("added later")
    one, other = after([{}, {}], action)
    assert one == other == {"extra": {"tags": []}}
    assert one["extra"]["tags"] is not other["extra"]["tags"]


def test_a_value_moved_to_many_places_is_copied():
    one, other = after({"tags": [], "units": [{}, {}]}, move("tags", "units[*].tags"))["units"]
    assert one["tags"] is not other["tags"]


def test_a_shared_record_is_visited_once():
    unit = {"$type": "Unit", "hp": 1}
    double = lambda hp: hp * 2  # noqa: E731
    one, other = after([unit, unit], convert("[*].hp", double), each("Unit", convert("hp", lambda hp: hp + 1)))
    assert one is other
    assert one["hp"] == 3


def test_a_shared_value_that_is_converted_stays_shared():
    position = [1, 2]
    one, other = after([position, position], convert("[*]", lambda p: {"x": p[0], "y": p[1]}))
    assert one is other


def test_a_swap_is_not_undone_where_one_list_is_behind_two_wrappers():
    names = ["A"]
    assert after([names, tagged("set", names)], remap("[*]", {"A": "B", "B": "A"}))[0] == ["B"]


def test_remap_keeps_a_shared_box_shared():
    box = {"$value": "A"}
    one, other = after([box, box], remap("", {"A": "B", "B": "A"}))
    assert one is other
    assert one == {"$value": "B"}


def test_move_out_of_a_shared_object_serves_all_who_share_it():
    stats = {"hp": 5}
    assert after([{"s": stats}, {"s": stats}], move("[*].s.hp", "[*].hp")) == [{"s": {}, "hp": 5}] * 2


def test_move_into_a_shared_object_needs_the_values_to_agree():
    team = {}
    action = move("[*].score", "[*].team.score")
    assert after([{"team": team, "score": float("1.5")} for _ in "ab"], action) == [{"team": {"score": 1.5}}] * 2
    with refused(Status.MIGRATION_FAILED, "different values"):
        after([{"team": team, "score": score} for score in (1, 2)], action)


def test_a_record_that_each_replaces_is_replaced_in_its_own_links_too():
    node = {"$type": "Node"}
    node.update(parent=node, friends=[node])
    new = after(node, each("Node", lambda old: {"up": old["parent"], "friends": list(old["friends"])}))
    assert new["up"] is new
    assert new["friends"][0] is new


@pytest.mark.parametrize("edit", [lambda data: data.pop("old"), lambda data: data.setdefault("bag", {})])
def test_a_lambda_that_edits_and_returns_the_part_does_not_replace_the_whole(edit):
    def loaded(action):
        return durable.decode(blob, Schema(dict[str, Any], version=2, migrations=[Migration(1, action)]))

    blob = durable.encode({"hp": 3, "old": {"hp": 9}}, dict[str, Any])
    with pytest.raises(MigrationFailed, match="would replace all the rest"):
        loaded(edit)
    assert loaded(lambda data: data["old"]) == {"hp": 9}
