"""Hooks and methods that a class gains after a save was made, and objects that a load shares with the running game."""

from functools import partial

import pytest
from support.roundtrip import copies, loaded_as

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


class Purse:
    def __init__(self):
        self.gold, self.gems = 5, 2


def test_both_hooks_are_added_and_tell_an_old_save_by_what_it_lacks():
    class Later(Purse):
        __save_name__ = "Purse"

        def __getstate__(self):
            return {**vars(self), "version": 2}

        def __setstate__(self, state):
            self.gold, self.gems = state["gold"] * (1 if "version" in state else 100), state["gems"]

    for purse in loaded_as(Purse(), Schema(Purse), Schema(Later)):
        assert vars(purse) == {"gold": 500, "gems": 2}


def test_hooks_that_are_added_for_a_state_of_another_form_are_not_given_attributes():
    class Later(Purse):
        __save_name__ = "Purse"

        def __getstate__(self):
            return self.gold, self.gems

        def __setstate__(self, state):
            self.gold, self.gems = state

    for purses in loaded_as([Purse(), Purse()], Schema(list[Purse]), Schema(list[Later])):
        assert [vars(purse) for purse in purses] == [{"gold": 5, "gems": 2}] * 2


def test_hooks_that_are_added_to_pack_a_field_are_not_given_it_unpacked():
    class Later(Purse):
        __save_name__ = "Purse"

        def __getstate__(self):
            return {"gold": hex(self.gold), "gems": self.gems}

        def __setstate__(self, state):
            self.gold, self.gems = int(state["gold"], 16), state["gems"]

    assert vars(loaded_as(Purse(), Schema(Purse), Schema(Later))[0]) == {"gold": 5, "gems": 2}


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


@pytest.mark.parametrize("serializer", [Json(), Binary()])
def test_reading_a_save_or_taking_a_snapshot_leaves_a_singleton_alone(serializer):
    saves = SaveManager(MemoryStore(), serializer=serializer)
    world = saves.track("world", World)
    World().gold = 1
    saves.save("slot")
    World().gold = 2
    assert (saves.read("slot")["world"].gold, World().gold) == (1, 2)
    snapshot = saves.snapshot()
    World().gold = 3
    saves.restore(snapshot)
    assert world.value is World() and World().gold == 2


class Tile:
    __transient__ = ("cached",)
    cached = 0

    def __init__(self, number):
        self.number = number
        self.__after_load__()

    def __after_load__(self):
        self.cached = hash(self.number)

    def __hash__(self):
        return self.cached


def test_keys_whose_hash_is_set_after_the_load_are_found():
    for keys, members in copies(({Tile(5): 1, Tile(6): 2}, {Tile(7)}), tuple[dict[Tile, int], set[Tile]]):
        assert [keys[key] for key in keys] == [1, 2] and next(iter(members)) in members
