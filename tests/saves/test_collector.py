"""What saving and loading do to Python's cyclic collector."""

import asyncio
import gc
import weakref
from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest
from support.games import Player, game, refused

from longsave import Binary, Json, MemoryStore, Migration, SaveManager, Schema, Status


@pytest.mark.parametrize("enabled", [True, False])
def test_the_collector_is_left_as_the_game_had_it(enabled):
    store = MemoryStore()
    saves, player = game(store)
    broken, _ = game(store, Schema(Player, version=2, migrations=[Migration(1, lambda _: 1 / 0)]))

    def save_nonsense():
        player.value.level = map(str, [])
        with refused(Status.SCHEMA_MISMATCH):
            saves.save("slot")

    calls = [saves.save, saves.load, saves.read, saves.validate, broken.try_load, lambda _: save_nonsense()]
    (gc.enable if enabled else gc.disable)()
    try:
        for call in calls:
            call("slot")
            assert gc.isenabled() is enabled
    finally:
        gc.enable()


@dataclass
class Branch:
    twigs: "list[Branch]" = field(default_factory=list)


@pytest.mark.parametrize("serializer", [Json(), Binary()], ids=repr)
@pytest.mark.parametrize("call", ["save", "save_in_background", "load"])
def test_with_the_collector_off_nothing_piles_up_and_dropped_state_is_freed(serializer, call):
    saves = SaveManager(MemoryStore(), serializer=serializer)
    tree = saves.track("tree", Branch, default=lambda: Branch([Branch([Branch()]), Branch()]))
    saves.save("slot")
    getattr(saves, call)("slot")
    saves.flush()
    # What earlier tests left may take several passes. Python 3.14 finds some msgspec classes anew in every one.
    unfreeable = [gc.collect() for _ in range(6)][-1]
    gc.disable()
    try:
        getattr(saves, call)("slot")
        saves.flush()
        twig = weakref.ref(tree.value.twigs.pop())
        assert twig() is None
        assert gc.collect() == unfreeable
    finally:
        gc.enable()


def forest():
    return Branch([Branch([Branch()]) for _ in range(10_000)])


def collections_during(call, threshold=700):
    """The generation of each."""
    collected, before = [], gc.get_threshold()
    gc.collect()
    gc.set_threshold(threshold, 10)
    gc.callbacks.append(lambda phase, info: phase == "start" and collected.append(info["generation"]))
    try:
        call()
    finally:
        gc.callbacks.pop()
        gc.set_threshold(*before)
    return collected


@pytest.mark.parametrize(("threshold", "generations"), [(700, [1]), (0, []), (1_000_000, [])])
def test_a_large_load_is_scanned_once_unless_the_game_has_put_collections_off(threshold, generations):
    saves = SaveManager(MemoryStore())
    tree = saves.track("tree", Branch, default=forest)
    saves.save("slot")
    saves.load("slot")
    tree.value = Branch()
    assert collections_during(lambda: saves.load("slot"), threshold) == generations


@pytest.mark.parametrize("serializer", [Json(), Binary()], ids=repr)
def test_a_large_state_that_a_provider_only_copies_from_is_never_scanned(serializer):
    counts = []
    saves = SaveManager(MemoryStore(), serializer=serializer)
    saves.register(
        SimpleNamespace(
            key="tree", schema=Schema(Branch), capture=forest, restore=lambda tree: counts.append(len(tree.twigs))
        )
    )
    saves.save("slot")
    saves.load("slot")
    assert collections_during(lambda: saves.load("slot")) == []
    assert counts == [10_000] * 2


@pytest.mark.parametrize("serializer", [Json(), Binary()], ids=repr)
def test_once_a_large_load_is_over_only_the_game_holds_its_objects(serializer):
    saves = SaveManager(MemoryStore(), serializer=serializer)
    tree = saves.track("tree", Branch, default=forest)
    saves.save("slot")
    saves.load("slot")
    twig = weakref.ref(tree.value.twigs.pop())
    assert twig() is None


def test_a_timer_set_during_a_load_does_not_hold_what_was_loaded():
    trees = []

    def restore(tree):
        trees.append(tree)
        asyncio.get_running_loop().call_later(3600, print)

    async def play():
        saves.load("slot")
        twig = weakref.ref(trees.pop().twigs[0])
        assert twig() is None

    saves = SaveManager(MemoryStore(), serializer=Binary())
    saves.register(SimpleNamespace(key="tree", schema=Schema(Branch), capture=forest, restore=restore))
    saves.save("slot")
    asyncio.run(play())
