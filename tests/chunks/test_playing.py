"""A world loads what is visited, writes what changed, and commits with the player."""

import enum
import threading
import weakref
from collections import namedtuple
from dataclasses import dataclass, make_dataclass
from typing import Any

import numpy as np
import pytest
from support.worlds import Chunk, Game, Mob, resumed, stored_chunks

from longsave import (
    Code,
    InvalidRequest,
    MemoryStore,
    Migration,
    RegistrationsInvalid,
    SaveManager,
    SaveMigration,
    Schema,
    SchemaMismatch,
    Snapshot,
    Status,
    convert,
    each,
    rename,
)


def test_it_is_a_mapping_that_generates_only_on_indexing(store):
    game = Game(store).fill(3)
    world = game.world
    assert ((7, 7) in world, world.get((7, 7)), world.pop((7, 7), 1), len(game.generated)) == (False, None, 1, 3)
    game.saves.save("slot")
    world[5, 5] = Chunk(5)
    del world[0, 0]
    assert world.pop((1, 0)).gold == 1
    assert (len(world), game.gold()) == (2, {(2, 0): 2, (5, 5): 5})
    game.saves.save("slot")
    assert resumed(store).gold() == {(2, 0): 2, (5, 5): 5}
    world.clear()
    game.saves.save("slot")
    assert len(resumed(store).world) == 0
    with pytest.raises(KeyError):
        SaveManager(store).track_chunks("other", str, int)["absent"]


def test_a_load_reads_no_chunk_and_a_save_writes_only_those_that_changed(store):
    Game(store).fill(50).saves.save("slot")
    game = resumed(store)
    assert (len(game.world), list(game.world.loaded)) == (50, [])
    for x in range(10):
        game.world[x, 0].gold += x < 3
    for slot in ("slot", "slot", "other"):
        game.saves.save(slot)
    game.saves.copy("other", "third")
    assert (stored_chunks(store), game.generated) == (53, [])
    assert resumed(store, "third").gold() == {(x, 0): x + (x < 3) for x in range(50)}


def test_quitting_without_saving_leaves_the_slot_as_it_was(store):
    game = Game(store).fill(3)
    game.saves.save("slot")
    game.world[1, 0].gold = 99
    freed = weakref.ref(game.world[1, 0])
    game.world.unload((1, 0))
    assert (freed(), game.world[1, 0].gold, resumed(store).world[1, 0].gold) == (None, 99, 1)
    game.saves.load("slot")
    assert game.world[1, 0].gold == 1
    game.saves.reset()
    assert len(game.world) == 0


def test_a_chunk_with_cycles_and_arrays_is_freed_by_unload(store):
    game = Game(store)
    chunk = game.world[0, 0]
    chunk.mobs.append(Mob("rat", chunk))
    chunk.other = {"tiles": np.zeros(4), "first": (chunk.mobs[0],)}
    del chunk
    game.world.unload((0, 0))
    assert not game.world._world.leaving
    assert game.world[0, 0].mobs[0].home is game.world[0, 0]


def test_what_the_game_does_to_a_chunk_after_unloading_it_is_not_lost(store):
    game = Game(store)
    chunk, mobs = game.world[0, 0], game.world[1, 0].mobs
    freed = weakref.ref(chunk)
    for key in game.world.loaded:
        game.world.unload(key)
    chunk.gold = 5
    mobs.append(Mob("rat"))
    del chunk
    game.world.unload((9, 9))
    assert (freed(), list(game.world.loaded)) == (None, [])
    game.saves.save("slot")
    again = resumed(store).world
    assert (again[0, 0].gold, len(again[1, 0].mobs)) == (5, 1)


@pytest.mark.parametrize("unloads_first", [False, True])
def test_an_entity_that_moves_is_never_duplicated_or_lost(store, unloads_first):
    game = Game(store)
    world = game.world
    world[0, 0].mobs.append(mob := Mob("rat"))
    if unloads_first:
        world.unload((0, 0))
    world[1, 0].mobs.append(mob)
    del mob
    world.unload((1, 0)), world.unload((0, 0))
    with pytest.raises(SchemaMismatch) as caught:
        game.saves.save("slot")
    assert caught.value.code is Code.SHARED
    assert all(words in str(caught.value) for words in ("mobs[0] of", "chunk (0, 0)", "chunk (1, 0)"))
    world[0, 0].mobs.remove(world[1, 0].mobs[0])
    game.saves.save("slot")
    assert [len(resumed(store).world[x, 0].mobs) for x in (0, 1)] == [0, 1]


def test_only_immutable_objects_and_content_may_be_shared_with_a_chunk(store):
    stone, bag = (make_dataclass(name, [("held", object)], frozen=True) for name in ("Stone", "Bag"))
    table, shared = {"boss": Mob("boss")}, stone((1, stone(2)))
    game = Game(store, Schema(Chunk, types=[stone, bag], content={"mobs": table}))
    for x in range(2):
        game.world[x, 0].other, game.world[x, 0].mobs = shared, [table["boss"]]
    game.world.unload((0, 0))
    assert not game.world._world.leaving
    game.saves.save("slot")
    game.saves.load("slot")
    assert (game.world[0, 0].other, game.world[1, 0].mobs[0]) == (shared, table["boss"])
    game.world[0, 0].other = game.world[1, 0].other = bag([])
    with pytest.raises(SchemaMismatch, match="one Bag"):
        game.saves.save("slot")
    game.world[0, 0].other = game.player.value["pet"] = Mob("dog")
    with pytest.raises(
        SchemaMismatch, match=r"other of provider 'world', chunk \(0, 0\).*\['pet'\] of provider 'player'"
    ):
        game.saves.save("slot")


def test_a_chunk_that_cannot_be_saved_stays_loaded_and_is_named(store):
    game = Game(store)
    game.world[3, 4].other = map(str, [])
    for attempt in (lambda: game.world.unload((3, 4)), lambda: game.saves.save("slot")):
        with pytest.raises(SchemaMismatch, match=r"chunk \(3, 4\): at other"):
            attempt()
    game.world[3, 4].other, game.world[3, 4].gold = None, 2.5
    game.saves.save("slot")
    assert (resumed(store).world[3, 4].gold, len(game.warnings)) == (2.5, 1)


def test_background_saves_each_hold_their_own_moment(store):
    game = Game(store).fill(20)
    futures = []
    for turn in range(12):
        game.world[turn % 5, 0].gold += 100
        game.player.value["turn"] = turn
        futures.append(game.saves.save_in_background(f"auto-{turn}"))
        game.world.unload((turn % 3, 0))
    game.saves.flush()
    assert [sum(resumed(store, f"auto-{turn}").gold().values()) for turn in range(12)] == [
        290 + 100 * n for n in range(12)
    ]


def test_snapshots_are_independent_and_can_be_written(store):
    game = Game(store).fill(3)
    game.world[0, 0].gold = 7
    snapshot = game.saves.snapshot()
    game.world[0, 0].gold = 8
    del game.world[1, 0]
    game.saves.save("slot")
    game.saves.restore(snapshot)
    game.world[2, 0].gold = 9
    assert (game.gold(), snapshot["world"][2, 0].gold) == ({(0, 0): 7, (1, 0): 1, (2, 0): 9}, 2)

    game.saves.update("slot", lambda read: setattr(read["world"][2, 0], "gold", 20))
    assert resumed(store).gold() == {(0, 0): 8, (2, 0): 20}
    other = Game(MemoryStore())
    other.saves.write("slot", game.saves.read("slot"), force=True)
    other.saves.write("made", Snapshot({"world": {(1, 1): Chunk(4)}}))
    assert [resumed(other.saves.store, slot).gold() for slot in ("slot", "made")] == [
        {(0, 0): 8, (2, 0): 20},
        {(1, 1): 4},
    ]


def test_a_failed_load_leaves_the_world_as_it_was(store):
    Game(store).fill(2).saves.save("slot")
    game = Game(store)
    game.saves.register_menu(int, int, lambda _: 1 / 0)
    chunk = game.world[5, 5]
    assert game.saves.try_load("slot").status is Status.PROVIDER_FAILED
    assert (list(game.world), game.world[5, 5]) == ([(5, 5)], chunk)


TENFOLD = Schema(Chunk, version=2, migrations=[Migration(1, convert("gold", lambda gold: gold * 10))])


def test_each_chunk_is_migrated_once_when_it_is_visited(store):
    Game(store).fill(4).saves.save("slot")
    for visited in (1, 2):
        game = resumed(store, schema=TENFOLD)
        assert game.world[visited, 0].gold == visited * 10
        game.saves.save("slot")
    assert resumed(store, schema=TENFOLD).gold() == {(x, 0): x * 10 for x in range(4)}
    assert Game(store).saves.try_load("slot").status is Status.VERSION_TOO_NEW
    assert resumed(store, game.saves.kept("slot")[0]).gold() == {(x, 0): x for x in range(4)}


def test_an_upgrade_in_batches_leaves_the_backups(store, monkeypatch):
    monkeypatch.setattr("longsave.saves.upgrade._CHUNKS_A_COMMIT", 4)
    game = Game(store)
    for count in (1, 2, 14):
        game.fill(count).saves.save("slot")
    Game(store, TENFOLD).saves.upgrade("slot")
    assert [len(game.saves.read("slot", backup=n)["world"]) for n in (1, 2)] == [2, 1]


def test_an_upgrade_that_is_interrupted_goes_on_where_it_stopped(store, monkeypatch):
    monkeypatch.setattr("longsave.saves.upgrade._CHUNKS_A_COMMIT", 4)
    Game(store).fill(10).saves.save("slot")
    saves, progress = Game(store, TENFOLD).saves, []

    def interrupt(done, total):
        if done == 6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        saves.upgrade("slot", on_progress=interrupt)
    assert saves.upgrade("slot", on_progress=lambda *counts: progress.append(counts)).rewritten
    assert (progress[-1], saves.upgrade("slot").rewritten) == ((6, 6), False)
    assert resumed(store, schema=Schema(Chunk, version=2)).gold() == {(x, 0): x * 10 for x in range(10)}


@pytest.mark.parametrize("is_unregistered", [False, True])
def test_a_missing_mods_world_is_carried(store, is_unregistered):
    Game(store).fill(3).saves.save("slot")
    saves = resumed(store, backups=0).saves if is_unregistered else SaveManager(store, backups=0)
    saves.unregister("world") if is_unregistered else saves.load("slot")
    SaveManager(store).delete("slot", history=True)
    assert stored_chunks(store) == 3
    saves.save("other")
    renamed = SaveManager(store, version=2, migrations=[SaveMigration(1, rename("world", "map"))])
    world = renamed.track_chunks("map", tuple[int, int], Chunk)
    renamed.load("other")
    assert world[2, 0].gold == 2


def test_a_world_that_was_one_dict_in_a_folder_becomes_chunks(tmp_path):
    from longsave import SqliteStore

    old = SaveManager(tmp_path)
    old.track("world", dict[tuple[int, int], Chunk]).value = {(0, 1): Chunk(3), (2, 2): Chunk(4)}
    old.save("slot")
    with SqliteStore(tmp_path) as store:
        resumed(store, schema=TENFOLD).saves.save("slot")
        assert resumed(store, schema=TENFOLD).gold() == {(0, 1): 30, (2, 2): 40}
        assert old.try_load("slot").status is not Status.OK
        assert resumed(store, schema=TENFOLD).world[0, 1].gold == 30


def test_a_dict_whose_values_share_an_object_becomes_chunks_once_that_is_content(store):
    old, mob = SaveManager(store), Mob("slime")
    old.track("world", Schema(dict[int, list[Any]], types=[Mob])).value = {0: [mob], 1: [mob]}
    old.save("slot")

    def world(*steps):
        saves = SaveManager(store, version=1 + len(steps), migrations=steps)
        saves.track_chunks("world", int, Schema(list[Any], content={"mobs": {"slime": mob}}))
        return saves.read("slot")["world"]

    with pytest.raises(SchemaMismatch, match="values at '0' and '1' share"):
        world()
    step = SaveMigration(1, each("Mob", lambda old: {"$type": "content:mobs", "$value": old["name"]}))
    assert dict(world(step)) == {0: [mob], 1: [mob]}


def test_keys_of_any_simple_type_work_and_others_are_refused(store):
    @dataclass(frozen=True)
    class Spot:
        layer: enum.Enum("Layer", "SKY")
        x: float

    saves, sky = SaveManager(store), Spot.__annotations__["layer"].SKY
    spots, names = saves.track_chunks("spots", Spot, int), saves.track_chunks("names", str, int)
    spots[Spot(sky, 2.0)], names["$\ud800'"] = 1, 2
    saves.save("slot")
    saves.load("slot")
    assert (spots[Spot(sky, 2)], list(spots), dict(names)) == (1, [Spot(sky, 2)], {"$\ud800'": 2})
    with pytest.raises(SchemaMismatch, match="the key 1"):
        names[1] = 1
    for key_type in (object, list[int], frozenset[int], Mob):
        with pytest.raises(RegistrationsInvalid, match="key"):
            saves.track_chunks("other", key_type, int)


def test_other_stores_refuse_at_once(tmp_path):
    with pytest.raises(InvalidRequest, match="SqliteStore"):
        Game(tmp_path)


def test_a_chunk_that_is_removed_again_while_saves_are_under_way_stays_removed(store, monkeypatch):
    game, gate, commit_all = Game(store).fill(2), threading.Event(), store.commit_all
    game.saves.save("slot")
    monkeypatch.setattr(store, "commit_all", lambda commits: gate.wait() and commit_all(commits))
    del game.world[0, 0]
    game.saves.save_in_background("slot")
    game.world[0, 0] = Chunk(50)
    game.saves.save_in_background("slot")
    del game.world[0, 0]
    gate.set()
    game.saves.save("slot")
    assert game.gold() == resumed(store).gold() == {(1, 0): 1}


@pytest.mark.parametrize(
    "key", [(1.0, 0.0), (np.int64(1), 0), (True, False), namedtuple("Spot", "x y")(1, 0)], ids=repr
)
def test_equal_keys_are_one_key_whether_or_not_the_chunk_is_loaded(key):
    game = Game(MemoryStore()).fill(2)
    game.saves.save("slot")
    assert game.world[key].gold == 1
    del game.world[key]
    assert game.gold() == {(0, 0): 0}
    with pytest.raises(SchemaMismatch, match=r"\(1.5, 0\)"):
        game.world[1.5, 0]


@dataclass(eq=False)
class Tracked(Chunk):
    __transient__ = ("everyone",)


@pytest.mark.parametrize("way", ["tuple", "vars", "transient list"])
def test_a_part_that_is_held_by_way_of_something_else_still_counts(way):
    game = Game(MemoryStore(), Tracked)
    chunk = game.world[0, 0] = Tracked(other=([],))
    chunk.everyone = [chunk.other[0]]
    held = {"tuple": chunk.other, "transient list": chunk.everyone}.get(way) or vars(chunk)
    freed = weakref.ref(chunk)
    del chunk
    game.world.unload((0, 0))
    if way == "vars":
        held["other"] = ([1],)
    else:
        held[0].append(1)
    del held
    game.world.unload((9, 9))
    assert (freed(), game.world[0, 0].other) == (None, ([1],))


def test_going_through_the_items_generates_nothing():
    game = Game(MemoryStore()).fill(4)
    for key, _ in game.world.items():
        for other in set(game.world) - {key}:
            del game.world[other]
    assert ((9, 9), None) not in game.world.items()
    assert (len(game.world), len(list(game.world.values())), len(game.generated)) == (1, 1, 4)
