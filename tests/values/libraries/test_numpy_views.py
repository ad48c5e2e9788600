"""Arrays that share memory."""

import random
import tracemalloc
from typing import Any

import pytest
from support.roundtrip import copies, format_of, refused

from longsave import MemoryStore, Provider, SaveError, SaveManager, Schema, TooLarge, durable, parse, to_data

np = pytest.importorskip("numpy")


def view_of(grid):
    return to_data([grid, grid[1:]], list[np.ndarray])[1]["$value"]


def random_view(dice, array):
    for _ in range(dice.randrange(3)):
        cuts = [sorted(dice.sample(range(length + 1), 2)) for length in array.shape]
        array = array[tuple(slice(start, stop, dice.choice([1, 1, 2])) for start, stop in cuts)]
        array = dice.choice([array, array.T, array[::-1]])
    if array.dtype.names and dice.random() < 0.5:
        return array[dice.choice(array.dtype.names)]
    return array.view("i2") if array.dtype == "i8" and array.flags.c_contiguous and dice.random() < 0.3 else array[...]


@pytest.mark.parametrize("dtype", ["i8", object, np.dtype("u1,f8", align=True)], ids=str)
def test_a_write_through_any_view_shows_in_the_same_places_as_before(dtype):
    dice = random.Random(1)
    for _ in range(12):
        grid = np.arange(30).reshape(5, 6).astype(dtype, order=dice.choice("CF"))
        arrays = [random_view(dice, grid) for _ in range(dice.randint(2, 4))] + dice.choice([[], [grid]])
        dice.shuffle(arrays)
        overlap = any(np.shares_memory(a, b) for a in arrays for b in arrays if a is not b)
        assert format_of(arrays, Any) == (2 if overlap or dtype is object else 1)
        found = copies(arrays, list[np.ndarray])
        for number in range(len(arrays)):
            assert all([each.tolist() for each in copy] == [each.tolist() for each in arrays] for copy in found)
            for copy in (arrays, *found):
                copy[number][...] = 100 + number


def test_arrays_that_do_not_overlap_are_stored_as_ever():
    grid, table = np.arange(12).reshape(3, 4), np.zeros(3, "i4,f4")
    arrays = [grid[:, 0], grid[:, 1], grid[:0], table["f0"], table["f1"], np.broadcast_to(np.arange(2), (9, 2))]
    alone = [to_data(each, np.ndarray) for each in arrays]
    assert (format_of(arrays, Any), to_data(arrays, list[np.ndarray])) == (1, alone)


def test_sharing_is_no_part_of_a_digest():
    grid = np.arange(12)
    assert durable.digest([grid, grid[2:]], Any) == durable.digest([grid, grid[2:].copy()], Any)


def test_each_array_stays_as_writeable_as_it_was():
    grid = np.arange(4)
    view = grid[1:]
    grid.flags.writeable = False
    for whole, part, repeated in copies([grid, view, np.broadcast_to(grid, (3, 4))], Any):
        part[0] = 9
        assert (whole[1], repeated[2, 1], whole.flags.writeable, repeated.flags.writeable) == (9, 9, False, False)


def test_memory_between_the_views_is_not_saved():
    secret = np.frombuffer(b"ab-password-cd", "u1").reshape(7, 2).copy()
    for ends, firsts in copies([secret[::6], secret[::6, :1]], Any):
        assert (ends.tobytes(), firsts.tobytes(), ends.base.tobytes()) == (b"abcd", b"ac", b"ab" + bytes(10) + b"cd")


def test_many_views_of_a_large_array_are_not_each_copied():
    grid = np.zeros(1 << 20, "u1")
    views = [grid[start:] for start in range(200)]
    tracemalloc.start()
    try:
        copy = durable.decode(durable.encode(views, Any), Any)
        assert tracemalloc.get_traced_memory()[1] < 30 << 20
    finally:
        tracemalloc.stop()
    copy[199][0] = 1
    assert copy[0][199] == 1


def test_a_view_into_a_structure_with_objects_is_refused():
    table = np.zeros(2, [("hp", "i8"), ("bag", object)])
    refused([table, table["hp"]], Any, match="shares memory")


@pytest.mark.parametrize("keys", ["ab", "ba"])
@pytest.mark.parametrize("has_whole", [True, False])
def test_two_providers_share_memory_and_a_bit_generator(keys, has_whole):
    store, grid, source = MemoryStore(), np.zeros((4, 4), int), np.random.PCG64(1)
    values = {"a": grid if has_whole else grid[:3], "b": grid[1:, 1:]}
    saves = SaveManager(store)
    for key in keys:
        saves.track(key, Any, default=list).value = [values[key], np.random.Generator(source)]
    saves.save("slot")
    loaded = saves.read("slot")
    loaded["b"][0][0, 0] = 9
    assert (loaded["a"][0][1, 1], loaded["a"][1].bit_generator) == (9, loaded["b"][1].bit_generator)
    alone = SaveManager(store)
    alone.track("b", Any, default=list)
    assert alone.read("slot")["b"][0].tolist() == [[0] * 3] * 3


def test_a_new_view_of_an_unchanged_providers_array_is_shared():
    class Terrain(Provider):
        key, schema, grid = "terrain", Schema(np.ndarray), np.zeros(4)

        def capture(self):
            return self.grid

        def restore(self, state):
            self.grid = state

        def revision(self):
            return 1

    saves = SaveManager(MemoryStore())
    saves.register(terrain := Terrain())
    room = saves.track("room", np.ndarray | None, default=lambda: None)
    saves.save("slot")
    room.value = terrain.grid[1:]
    saves.save("slot")
    saves.load("slot")
    room.value[0] = 9
    assert terrain.grid.tolist() == [0, 9, 0, 0]


@pytest.mark.parametrize("dtype", ["i8", object])
@pytest.mark.parametrize(
    "change",
    [
        {"offset": -1},
        {"offset": 25},
        {"offset": 1 << 64},
        {"strides": [1 << 62]},
        {"strides": [-16]},
        {"strides": []},
        {"shape": [4]},
        {"shape": [0]},
        {"base": {"$type": "bytes", "$value": "A" * 64}},
        {"dtype": {"names": ["a"], "formats": ["|O"]}},
    ],
    ids=str,
)
def test_a_view_that_reaches_outside_its_base_is_refused(dtype, change):
    grid = np.zeros(4, dtype)
    view = view_of(grid)
    assert len(parse(view, np.ndarray)) == 3
    with pytest.raises(SaveError):
        parse({**view, **change}, np.ndarray)


@pytest.mark.parametrize(("dtype", "other"), [("i8", "|O"), (object, "<i8")])
def test_numbers_are_never_viewed_as_pointers_nor_pointers_as_numbers(dtype, other):
    grid = np.ones(4, dtype)
    with pytest.raises(SaveError, match="cannot be a view"):
        parse({**view_of(grid), "dtype": other}, np.ndarray)


def test_a_view_that_repeats_one_item_without_end_is_too_large():
    grid = np.zeros(4)
    with pytest.raises(TooLarge):
        parse({**view_of(grid), "shape": [10**12], "strides": [0]}, np.ndarray)
