"""Pickle's hooks, where they meet migrations, old saves and longsave's own hooks."""

import sys
from typing import Any

import pygame
import pytest
from support.history import first_release
from support.roundtrip import copies, loaded_as, refused, refused_at_load

from longsave import Code, Converter, Migration, SaveManager, Schema, durable, each, parse, rename, to_data

HERE = sys.modules[__name__]


class Account:
    def __init__(self):
        self.name, self.token = "kit", "SECRET"

    def __getstate__(self):
        return {"name": self.name}

    def __setstate__(self, state):
        self.name, self.token = state["name"], None


class Nothing:
    def __reduce__(self):
        return "NOTHING"


class Only:
    instance = None

    def __new__(cls):
        cls.instance = cls.instance or super().__new__(cls)
        return cls.instance


NOTHING, MISSING = Nothing(), object()


def test_what_getstate_leaves_out_is_not_in_the_file():
    assert to_data(Account(), Account) == {"$type": "Account", "$pickled": "state", "name": "kit"}
    assert [vars(copy) for copy in copies(Account(), Account)] == [{"name": "kit", "token": None}] * 9


def test_singletons_and_sentinels_come_back_as_themselves():
    anonymous = object()
    for copy in copies([NOTHING, MISSING, Only(), anonymous, anonymous], Any, types=[HERE]):
        assert copy[:3] == [NOTHING, MISSING, Only.instance]
        assert copy[3] is copy[4] is not anonymous
    refused(Nothing(), Nothing, match="NOTHING")


def test_a_dict_state_is_a_record_to_migrations():
    old = type("Account", (), {"__getstate__": lambda self: {"nick": "kit"}, "__setstate__": Account.__setstate__})
    new = Schema(list[Account], version=2, migrations=[Migration(1, each("Account", rename("nick", "name")))])
    assert {copy.name for (copy,) in loaded_as([old()], list[old], new)} == {"kit"}


def test_a_setstate_that_is_added_later_patches_older_saves():
    class Old:
        __save_name__ = "Hero"

        def __init__(self):
            self.hp = 7

    class Hero:
        def __init__(self):
            self.health = 10

        def __setstate__(self, state):
            self.health = state.get("health", state.get("hp"))

    assert [vars(copy) for copy in loaded_as(Old(), Old, Hero)] == [{"health": 7}] * 4


def test_a_class_with_only_getstate_is_still_checked_against_its_fields():
    class Old:
        __save_name__ = "Hero"

    class Hero:
        def __init__(self):
            self.hp, self.screen = 1, map(str, [])

        def __getstate__(self):
            return {"hp": self.hp}

    assert durable.format(durable.encode(Hero())) == 1
    assert [vars(copy) for copy in copies(Hero(), Hero)] == [{"hp": 1}] * 9
    assert refused_at_load(Old(), Old, Hero).code is Code.MISSING_FIELD


def test_a_converter_wins_over_the_hooks():
    assert to_data(Account(), Schema(Account, converters=[Converter(Account, str, lambda a: a.token, str)])) == "SECRET"


def test_transient_and_after_load_work_beside_the_hooks():
    class Level:
        __transient__ = ("screen",)

        def __init__(self):
            self.depth, self.screen = 3, map(str, [])

        def __setstate__(self, state):
            vars(self).update(state)

        def __after_load__(self):
            self.screen = self.depth

    assert [vars(copy) for copy in copies(Level(), Level)] == [{"depth": 3, "screen": 3}] * 9


def test_setstate_finds_its_containers_and_groups_whole_inside_a_cycle():
    class Scene:
        def __setstate__(self, state):
            vars(self).update(state, count=(len(state["group"]), len(state["names"])))

    scene, sprite = Scene(), pygame.sprite.Sprite()
    sprite.scene, scene.group, scene.names = scene, pygame.sprite.Group(sprite), {(1, scene)}
    assert {copy.count for copy in copies(scene, Scene)} == {(1, 1)}
    assert {copy[0].scene.count[1] for copy in copies([sprite], Any, types=[Scene])} == {1}


def test_a_hook_that_fails_is_reported_with_its_path():
    class Brittle:
        def __getstate__(self):
            raise TypeError("not today")

    assert refused({"k": [Brittle()]}, Any, types=[Brittle], match="not today").path == "['k'][0]"
    with pytest.raises(Exception, match=r"at \[1\].*KeyError"):
        parse([to_data(Account(), Account), {"$type": "Account", "$pickled": "state"}], list[Account])


def test_a_setstate_that_the_first_release_ignored_does_not_get_its_saves(tmp_path):
    class Counter:
        def __init__(self):
            self.loads = 0

        def __setstate__(self, state):
            self.loads = state["loads"] + 1

    code = """
from longsave import *
class Counter:
    def __init__(self): self.loads = 0
saves = SaveManager("saves"); saves.track("counter", Counter); saves.save("slot")
"""
    first_release(tmp_path / "release")("-c", code, cwd=tmp_path)
    saves = SaveManager(tmp_path / "saves")
    saves.track("counter", Counter)
    assert saves.read("slot")["counter"].loads == 0


def test_what_the_first_release_stored_for_such_a_class_loads_as_it_did(tmp_path):
    code = """
from longsave import *
class Account:
    def __init__(self): self.name, self.token = "kit", "SECRET"
    def __getstate__(self): return {"name": self.name}
saves = SaveManager("saves"); saves.track("account", Account); saves.save("slot")
print(durable.digest(Account()).hex())
"""
    done = first_release(tmp_path / "release")("-c", "from longsave import durable" + code, cwd=tmp_path)
    saves = SaveManager(tmp_path / "saves")
    saves.track("account", Account)
    assert vars(saves.read("slot")["account"]) == {"name": "kit", "token": "SECRET"}
    assert done.stdout.strip() == durable.digest(Account()).hex()
