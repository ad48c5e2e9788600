"""Hooks and methods that a class gains after a save was made, and objects that a load shares with the running game."""

from functools import partial

import pytest

from longsave import Binary, Json, MemoryStore, SaveManager, Schema, Status, parse, to_data


def test_a_setstate_that_was_added_upgrades_an_old_save():
    class Hero:
        def __init__(self):
            self.gold = 5

    class Later(Hero):
        __save_name__ = "Hero"

        def __setstate__(self, state):
            vars(self).update(state, gold=state["gold"] * 100)

    old, new = (SaveManager(store) for store in [MemoryStore()] * 2)
    old.track("hero", Hero), new.track("hero", Later), old.save("slot")
    assert new.read("slot")["hero"].gold == 500


class Monster:
    def attack(self):
        return "bite"


def test_a_bound_method_follows_an_override_that_was_added_unless_it_went_past_one():
    class Rat(Monster):
        def __init__(self):
            self.on_turn, self.on_panic = self.attack, super().attack

    schema = partial(Schema, Rat, functions=[Rat])
    before = to_data(Rat(), schema())
    Rat.attack = lambda self: "gnaw"
    assert parse(before, schema()).on_turn() == "gnaw"
    del Rat.attack

    class Wolf(Rat):
        def attack(self):
            return "maul"

        def __init__(self):
            self.on_turn, self.on_panic = self.attack, super().attack

    wolves = Schema(Wolf, functions=[Wolf])
    wolf = parse(to_data(Wolf(), wolves), wolves)
    assert (wolf.on_turn(), wolf.on_panic()) == ("maul", "bite")


class World:
    only = None

    def __new__(cls):
        cls.only = cls.only or super().__new__(cls)
        return cls.only


@pytest.mark.parametrize("serializer", [Json(), Binary()])
def test_only_a_load_that_succeeds_changes_a_singleton(serializer):
    saves, broken = (SaveManager(store, serializer=serializer) for store in [MemoryStore()] * 2)
    saves.track("a", World), saves.track("b", int), broken.track("a", World), broken.track("b", list[str])
    World().gold = 1
    saves.save("slot")
    World().gold = 999
    assert saves.validate("slot") and saves.upgrade("slot")
    assert (broken.try_load("slot").status, World().gold) == (Status.SCHEMA_MISMATCH, 999)
    assert saves.load("slot") and World().gold == 1
