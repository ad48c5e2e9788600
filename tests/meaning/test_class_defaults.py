"""An attribute that has only a class-level default, as in `class Player: gold = 0`."""

from dataclasses import dataclass

import pytest

from longsave import (
    Binary,
    Json,
    MemoryStore,
    Migration,
    SaveManager,
    SaveMigration,
    Schema,
    SchemaMismatch,
    each,
    remove,
    rename,
)


def player_class(declare=lambda cls: cls, **defaults):
    return declare(type("Player", (), defaults))


@pytest.fixture(params=[Json(), Binary()], ids=["json", "binary"])
def after_update(request):
    def load(old, attributes, new, *actions, **options):
        saves = SaveManager(store := MemoryStore(), serializer=request.param)
        vars(saves.track("player", old).value).update(attributes)
        saves.save("slot")
        later = SaveManager(store)
        later.track("player", Schema(new, version=2, migrations=[Migration(1, *actions)], **options))
        return later.read("slot")["player"]

    return load


@pytest.mark.parametrize("declare", [lambda cls: cls, dataclass], ids=["plain", "dataclass"])
def test_a_rename_is_refused_until_it_has_its_migration(after_update, declare):
    old, new = player_class(declare, gold=0), player_class(declare, coins=0)
    with pytest.raises(SchemaMismatch, match=r"Player\.gold.*rename"):
        after_update(old, {"gold": 50}, new)
    assert after_update(old, {"gold": 50}, new, rename("gold", "coins")).coins == 50
    assert vars(after_update(old, {"gold": 50}, new, remove("gold"))) == {}


def test_other_changes_need_no_migration(after_update):
    old, new = player_class(gold=0), player_class(coins=0)
    assert vars(after_update(old, {"lit": True}, new)) == {"lit": True}
    assert after_update(old, {"gold": 50}, player_class(gold=5, coins=0)).gold == 50
    assert after_update(old, {"gold": 50}, player_class(__annotations__={"gold": int})).gold == 50
    assert after_update(old, {"gold": 50}, new, extra="ignore").coins == 0


def test_a_rename_to_a_field_is_refused_too(after_update):
    with pytest.raises(SchemaMismatch, match=r"Player\.gold.*none for coins"):
        after_update(player_class(gold=0), {"gold": 50}, player_class(coins=0, __annotations__={"coins": int}))


def test_a_class_attribute_that_the_game_has_not_set_yet_is_no_rename(after_update):
    old, new = player_class(lives=3), player_class(lives=3)
    old.skin, new.portrait = "red", "hero.png"
    assert after_update(old, {"skin": "blue"}, new).skin == "blue"


def test_a_subclass_with_a_docstring_whose_default_became_a_property(after_update):
    def release(is_new):
        class Player(type("Actor", (), {})):
            """The hero."""

            if is_new:
                _gold = 0
                gold = property(lambda self: self._gold)
            else:
                gold = 0

            def earn(self):
                self.gold += 50

        return Player

    with pytest.raises(SchemaMismatch, match=r"Player\.gold.*none for _gold"):
        after_update(release(False), {"gold": 50}, release(True))


def test_it_holds_in_chunks():
    saves = SaveManager(store := MemoryStore())
    world = saves.track_chunks("world", int, old := player_class(gold=0), generate=lambda _: old())
    world[0].gold = 50
    saves.save("slot")
    later = SaveManager(store)
    world = later.track_chunks("world", int, player_class(coins=0))
    later.load("slot")
    with pytest.raises(SchemaMismatch, match=r"chunk 0.*Player\.gold"):
        world[0]


def test_a_whole_save_migration_can_rename_it():
    saves = SaveManager(store := MemoryStore())
    saves.track("player", player_class(gold=0)).value.gold = 50
    saves.save("slot")
    later = SaveManager(store, version=2, migrations=[SaveMigration(1, each("Player", rename("gold", "coins")))])
    later.track("player", player_class(coins=0))
    assert later.read("slot")["player"].coins == 50
