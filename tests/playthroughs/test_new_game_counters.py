"""A default state may take ids from a counter that another provider holds."""

import pytest

from longsave import MemoryStore, Provider, ProviderFailed, SaveManager


class Counter(Provider):
    key, schema = "ids", int

    def __init__(self):
        self.last = 0

    def take(self):
        self.last += 1
        return self.last

    def capture(self):
        return self.last

    def restore(self, state):
        self.last = state


class Party(Provider):
    key, schema = "party", int

    def __init__(self, ids):
        self.default_state, self.value = ids.take, 0

    def capture(self):
        return self.value

    def restore(self, state):
        self.value = state


def game(store, kind, is_counter_first=False):
    saves, ids = SaveManager(store), Counter()

    def track_counter():
        saves.register(ids) if kind == "provider" else saves.track_attributes("ids", ids, "last")

    if is_counter_first:
        track_counter()
    hero = saves.track("hero", int, default=ids.take)
    if not is_counter_first:
        track_counter()
    return saves, ids, hero


@pytest.mark.parametrize("is_counter_first", [False, True])
@pytest.mark.parametrize("kind", ["provider", "attributes"])
def test_a_new_game_gives_out_no_id_twice(kind, is_counter_first):
    saves, ids, hero = game(MemoryStore(), kind, is_counter_first)
    for start in (saves.resume, saves.reset):
        start()
        assert (ids.last, hero.value, ids.take()) == (1, 1, 2)


@pytest.mark.parametrize("kind", ["provider", "attributes"])
def test_a_provider_that_the_save_lacks_takes_the_saves_next_id(kind):
    saves, _, _ = game(store := MemoryStore(), kind)
    saves.reset(), saves.save("slot")
    saves, ids, hero = game(store, kind)
    saves.register(party := Party(ids))
    pet = saves.track("pet", int, default=ids.take, priority=-1)
    saves.load("slot")
    assert (hero.value, party.value, pet.value, ids.take()) == (1, 2, 3, 4)


def test_a_first_save_makes_the_defaults_before_it_takes_the_counter():
    saves, ids, hero = game(MemoryStore(), "attributes", is_counter_first=True)
    saves.save("slot"), saves.load("slot")
    assert (hero.value, ids.take()) == (1, 2)


def test_a_default_can_read_the_value_that_it_replaces():
    saves = SaveManager(MemoryStore())
    runs = saves.track("runs", int, default=lambda: runs.value + 1)
    runs.value = 1
    saves.reset()
    assert runs.value == 2


def test_a_default_that_raises_changes_nothing():
    saves, ids, hero = game(MemoryStore(), "attributes")
    saves.track("broken", int, default=lambda: 1 // 0).value = 5
    hero.value, ids.last = 7, 9
    with pytest.raises(ProviderFailed, match="ZeroDivisionError"):
        saves.reset()
    assert (hero.value, ids.last, saves.snapshot()["broken"]) == (7, 9, 5)
