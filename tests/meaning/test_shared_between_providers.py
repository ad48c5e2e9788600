"""An object that two providers hold loads as one."""

from dataclasses import dataclass, field
from typing import Any

import pytest
from support.roundtrip import FORMATS

from longsave import MemoryStore, Migration, Provider, SaveManager, SaveMigration, Schema, convert, rename


@dataclass(eq=False)
class Hero:
    hp: int = 10
    bag: list[str] = field(default_factory=list)
    loads = 0

    def __after_load__(self):
        Hero.loads += 1


@pytest.fixture(params=FORMATS)
def start(request):
    store = MemoryStore()

    def start(*, options=(), **schemas):
        saves = SaveManager(store, serializer=request.param, on_warning=pytest.fail, **dict(options))
        return saves, *(saves.track(key, schema) for key, schema in schemas.items())

    return start


def test_it_is_one_object_after_a_load_a_read_and_a_snapshot(start):
    saves, bags, hero, party = start(bags=dict[str, Any], hero=Hero, party=list[Hero])
    party.value, bags.value = [Hero(1), hero.value], {"hero": hero.value.bag}
    saves.save("slot")
    Hero.loads = 0
    saves.load("slot")
    assert Hero.loads == 2
    snapshot = saves.snapshot()
    saves.restore(snapshot)
    live = {"hero": hero.value, "party": party.value, "bags": bags.value}
    for state in (live, snapshot, saves.read("slot")):
        assert state["party"][1] is state["hero"]
        assert state["bags"]["hero"] is state["hero"].bag
    assert snapshot["hero"] is not hero.value


def test_each_provider_keeps_its_own_migrations_and_the_migrated_copy_wins(start):
    saves, party, hero = start(party=list[Hero], hero=Hero)
    party.value = [hero.value, Hero(1)]
    saves.save("slot")
    tenfold = Schema(Hero, version=2, migrations=[Migration(1, convert("hp", lambda hp: hp * 10))])
    saves, party, hero = start(party=list[Hero], hero=tenfold)
    saves.load("slot")
    assert party.value[0] is hero.value
    assert [each.hp for each in party.value] == [100, 1]


def test_it_survives_a_migration_of_the_whole_save(start):
    saves, party, hero = start(party=list[Hero], hero=Hero)
    party.value = [hero.value]
    saves.save("slot")
    step = SaveMigration(1, rename("party", "team"), needs={"hero": 2})
    later = Schema(Hero, version=2, migrations=[Migration(1)])
    saves, team, hero = start(team=list[Hero], hero=later, options={"version": 2, "migrations": [step]})
    saves.load("slot")
    assert team.value[0] is hero.value


@pytest.mark.parametrize("is_unregistered", [False, True])
def test_a_mod_that_comes_back_holds_todays_object_and_not_its_old_copy(start, is_unregistered):
    saves, mod, party = start(mod=list[Hero], party=list[Hero])
    party.value = [Hero(1), Hero(2)]
    mod.value = list(party.value)
    saves.save("slot")
    if is_unregistered:
        saves.load("slot")
        saves.unregister(mod)
    for number in range(2):
        if number or not is_unregistered:
            saves, party = start(party=list[Hero])
            saves.load("slot")
        saves.restore(saves.snapshot())
        party.value[0].hp += 10
        party.value[1:] = [Hero(7)]
        saves.save("slot")
    saves, mod, party = start(mod=list[Hero], party=list[Hero])
    saves.load("slot")
    assert mod.value[0] is party.value[0]
    assert ([each.hp for each in mod.value], [each.hp for each in party.value]) == ([21, 2], [21, 7])


def test_a_provider_that_says_it_is_unchanged_still_shares(start):
    class Roster(Provider):
        key, schema = "roster", list[Hero]

        def __init__(self):
            self.heroes = [Hero()]

        def capture(self):
            return self.heroes

        def restore(self, state):
            self.heroes = state

        def revision(self):
            return 1

    saves, chosen = start(chosen=list[Hero])
    saves.register(roster := Roster())
    saves.save("slot")
    chosen.value = [roster.heroes[0]]
    for hp in (5, 6):
        chosen.value[0].hp = hp
        saves.save("slot")
    saves.load("slot")
    assert (chosen.value[0], chosen.value[0].hp) == (roster.heroes[0], 6)


@pytest.mark.parametrize("path", ["first.data[*].hp", "second.data[*].hp"])
def test_a_whole_save_step_may_edit_either_copy(path):
    def game(**options):
        saves = SaveManager(store, **options)
        return saves, [saves.track(key, list[dict[str, int]]) for key in ("first", "second")]

    store, unit = MemoryStore(), {"hp": 5}
    saves, (first, second) = game()
    first.value, second.value = [unit], [unit]
    saves.save("slot")
    saves, (first, second) = game(version=2, migrations=[SaveMigration(1, convert(path, lambda hp: hp * 10))])
    saves.load("slot")
    assert first.value == [{"hp": 50}] and first.value[0] is second.value[0]


@pytest.mark.parametrize("order", [("guild", "player"), ("player", "guild")])
def test_of_two_new_versions_the_one_that_changes_the_shared_object_decides(order):
    store, purse, holder = MemoryStore(), {"gold": 5}, dict[str, dict[str, int]]
    saves = SaveManager(store)
    for key in order:
        saves.track(key, holder).value = {"purse": purse, "own": {"gold": 1}}
    saves.save("slot")
    saves = SaveManager(store)
    for key in order:
        step = Migration(1, convert("purse.gold" if key == "player" else "own.gold", lambda gold: gold * 100))
        saves.track(key, Schema(holder, version=2, migrations=[step]))
    state = saves.read("slot")
    assert state["guild"] == {"purse": {"gold": 500}, "own": {"gold": 100}}
    assert state["guild"]["purse"] is state["player"]["purse"]
