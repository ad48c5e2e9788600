"""Honest mistakes with a world of chunks, none of which may lose a chunk in silence."""

import copy
import datetime
import enum
import gc
import weakref
from dataclasses import field, make_dataclass
from decimal import Decimal

import pytest
from support.worlds import Chunk, Game, Mob, query, resumed

from longsave import Encrypt, InvalidRequest, MemoryStore, RegistrationsInvalid, SaveError, SaveManager, SchemaMismatch


def world_with(generate, key_type=int, store=None, **options):
    saves = SaveManager(store or MemoryStore(), **options)
    return saves, saves.track_chunks("world", key_type, list[str], generate=generate)


@pytest.mark.parametrize("unloads", [False, True])
@pytest.mark.parametrize("assigns", [False, True])
def test_what_a_neighbour_wrote_while_a_chunk_was_generated_stays(assigns, unloads):
    begun, warnings = set(), []

    def generate(key):
        if key not in begun:
            begun.add(key)
            if key == 0:
                world[1]
            elif assigns:
                world[0] = ["ground", "branch"]
            else:
                world[0].append("branch")
            if unloads:
                world.unload(0)
        return ["ground"]

    saves, world = world_with(generate, on_warning=warnings.append)
    world[0].append("house")
    saves.save("slot")
    assert dict(saves.read("slot")["world"]) == {0: ["ground", "branch", "house"], 1: ["ground"]}
    assert ["assign its chunk before" in each for each in warnings] == [True]


def test_a_chunk_that_is_assigned_first_gets_its_own_changes_and_its_neighbours():
    def generate(key):
        chunk = world[key] = ["ground"]
        world[1 - key].append(f"branch from {key}")
        chunk.append("tree")
        return chunk

    _, world = world_with(generate, on_warning=pytest.fail)
    assert (world[0], world[1]) == (["ground", "branch from 1", "tree"], ["ground", "tree", "branch from 0"])


def test_generate_may_not_assign_one_chunk_and_return_another():
    def generate(key):
        world[key] = []
        return ["ground"]

    _, world = world_with(generate)
    with pytest.raises(InvalidRequest, match="returned another"):
        world[0]
    assert (len(world), 0 in world) == (0, False)


def spot(*more):
    return make_dataclass("Spot", [("x", int), *more], frozen=True)


def realm(names):
    return enum.Enum("Realm", names)


OLD_SPOT, OLD_REALM = spot(), realm("SKY CAVE1 CAVE2")
IN_EACH_REALM = [(each, x) for each in OLD_REALM for x in range(-3, 3)]


@pytest.mark.parametrize(
    ("old", "keys", "new"),
    [
        (int, [1], str),
        (tuple[int, int], [(1, 2)], tuple[int, int, int]),
        (tuple[int, str], [(1, "a")], tuple[str, int]),
        (OLD_SPOT, [OLD_SPOT(1)], spot(("z", int, 0))),
        (tuple[OLD_REALM, int], IN_EACH_REALM, tuple[realm("SKY CAVE1 HELL"), int]),
        (tuple[OLD_REALM, int], IN_EACH_REALM, tuple[realm("SKY HELL CAVE2"), int]),
    ],
)
def test_a_key_type_that_would_not_find_the_chunks_is_refused(old, keys, new):
    saves, world = world_with(None, old)
    world.update({key: ["house"] for key in keys})
    unsaved = saves.snapshot()
    saves.save("slot")
    later, _ = world_with(lambda _: [], new, saves.store)
    with pytest.raises(SchemaMismatch, match=r"'world'.*would not find"):
        later.load("slot")
    with pytest.raises(SaveError, match="would not find"):
        later.restore(unsaved)


def test_a_key_type_that_still_finds_the_chunks_loads_and_is_checked_once(monkeypatch):
    saves, world = world_with(None, tuple[OLD_REALM, int])
    world.update({(OLD_REALM.SKY, x): ["house"] for x in range(50)})
    saves.save("slot")
    new = realm("SEA SKY")
    later, world = world_with(None, tuple[new, int], saves.store)
    later.load("slot")
    assert world[new.SKY, 7] == ["house"]
    later.save("slot")
    reads, read = [], saves.store.chunks.read
    monkeypatch.setattr(saves.store.chunks, "read", lambda *given: reads.append(given) or read(*given))
    later.load("slot")
    assert len(reads) == 1


@pytest.mark.parametrize("key_type", [spot(("label", str, field(compare=False))), Decimal, datetime.datetime])
def test_a_key_type_whose_equal_keys_are_saved_differently_is_refused(key_type):
    with pytest.raises(RegistrationsInvalid, match="key"):
        world_with(None, key_type)


def test_a_weak_index_does_not_reach_into_a_chunk_that_was_freed():
    game, by_name = Game(MemoryStore()), weakref.WeakValueDictionary()
    chunk = game.world[0, 0]
    chunk.mobs.append(Mob("rat", home=chunk))
    by_name["rat"] = chunk.mobs[0]
    del chunk
    gc.collect()  # It is old now, as in a game, so no young collection frees it by chance.
    game.world.unload((0, 0))
    assert ("rat" in by_name, game.world[0, 0].mobs[0].name) == (False, "rat")


@pytest.mark.parametrize("copied", [copy.copy, copy.deepcopy])
def test_a_world_is_not_copied(copied):
    with pytest.raises(InvalidRequest, match="snapshot"):
        copied(Game(MemoryStore()).world)


@pytest.mark.parametrize("restores", [False, True])
def test_a_snapshot_from_a_plain_manager_is_encrypted_whole(store, restores):
    plain, options = Game(MemoryStore()), {"transforms": [Encrypt(bytes(32))]}
    plain.world.update({(123456, y): Chunk(y, other="the secret boss") for y in range(3)})
    plain.saves.save("slot")
    plain.saves.load("slot")
    plain.world[123456, 1].gold = 10
    del plain.world[123456, 2]
    snapshot, saves = plain.saves.snapshot(), Game(store, **options).saves
    snapshot["world"][123456, 3] = Chunk(3, other="another secret")
    if restores:
        saves.restore(snapshot)
        saves.save("slot")
    else:
        saves.write("slot", snapshot)
    assert {data[:1] for (data,) in query(store, "SELECT data FROM blobs WHERE length(path) >= 2")} == {b"\x01"}
    assert resumed(store, **options).gold() == {(123456, 0): 0, (123456, 1): 10, (123456, 3): 3}
