"""numpy's arrays, scalars and generators."""

from typing import Annotated, Any

import pytest
from annotated_types import Ge
from support.roundtrip import comes_back, copies, format_of, refused

from longsave import SaveError, TooLarge, durable, parse, to_data

np = pytest.importorskip("numpy")
NDArray = pytest.importorskip("numpy.typing").NDArray

GRAPHIC = np.dtype([("ch", np.int32), ("fg", "3B")])
TILE = np.dtype([("walkable", bool), ("dark", GRAPHIC), ("lights", GRAPHIC, (2,))])
DTYPES = [*"?bBhHiIlLqQefdgFDG", ">i4", "U3", "S3", "V5", "M8[ms]", "m8[3D]", "M8", TILE]
DTYPES += [np.dtype("u1,f8", align=True), np.dtype([(("a title", "name"), "u1")]), np.dtype([])]
DTYPES += [np.dtype({"names": ["a", "b"], "formats": ["u4", "u1"], "offsets": [2, 0], "itemsize": 9})]


def noise(shape, dtype, order):
    """Every bit is set at random, padding and the payload of NaNs included."""
    array = np.zeros(shape, dtype, order)
    if array.nbytes:
        raw = array.reshape(-1, order="A").view(np.uint8)
        raw[:] = np.random.default_rng(1).integers(0, 2 if array.dtype.kind in "bU" else 256, raw.size)
    return array


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_an_array_comes_back_bit_for_bit(dtype):
    arrays = [noise(shape, dtype, order) for shape in [(), (0, 3), (5,), (2, 3, 4)] for order in "CF"]
    comes_back(arrays, list[np.ndarray])


def test_an_array_reached_twice_is_one_and_a_read_only_one_stays_so():
    array = np.arange(3)
    array.flags.writeable = False
    comes_back((array, array.copy(), array), tuple[NDArray[np.int64], np.ndarray, Any])


def test_a_dtype_with_metadata_is_refused():
    array = np.zeros(1, np.dtype("f4", metadata={"unit": "m"}))
    assert refused([array], list[np.ndarray], match="Converter").path == "[0]"


class Tile:
    def __init__(self, grid):
        self.grid = grid


@pytest.mark.parametrize("order", "CF")
def test_an_array_of_objects_keeps_its_items_as_they_are(order):
    grid = np.empty((2, 3), object, order)
    bag = [1, 2]
    grid[0, 0], grid[0, 1], grid[0, 2], grid[1, 0], grid[1, 1] = Tile(grid), bag, (3, 4), np.arange(2), float("nan")
    assert format_of(grid, Any, types=[Tile]) == 2
    for copy, its_bag in copies([grid, bag], Any, types=[Tile]):
        assert (copy.shape, copy.dtype, copy.flags.f_contiguous) == ((2, 3), object, order == "F")
        assert (copy[0, 0].grid is copy, copy[0, 1] is its_bag) == (True, True)
        assert repr(copy.tolist()[1]) + repr(copy[0, 2]) == "[array([0, 1]), nan, None](3, 4)"


def test_other_arrays_that_hold_pointers_come_back():
    table = np.zeros(2, [("hp", "u1"), ("bag", object), ("worn", [("slots", object, (2,))])])
    table["hp"], table["bag"][1], table["worn"]["slots"][0, 1] = 7, ["rope"], "helm"
    arrays = [table, table[1], np.array(None), np.empty((0, 2), object)]
    if hasattr(np.dtypes, "StringDType"):
        arrays += [np.array(["a", "é" * 40], "T"), np.array(["a", np.nan], np.dtypes.StringDType(na_object=np.nan))]
    for copy in copies(arrays, Any):
        assert (repr(copy), [each.dtype for each in copy]) == (repr(arrays), [each.dtype for each in arrays])


def test_dtypes_and_scalar_classes_are_values():
    values = [*map(np.dtype, DTYPES), np.dtype(object), np.dtype(("u1", (3,))), np.float32]
    for copy in copies((values, {TILE: 1}, TILE), tuple[Any, Any, np.dtype]):
        assert (repr(copy[0]), copy[1:]) == (repr(values), ({TILE: 1}, TILE))


class Heights(np.ndarray):
    """As numpy's manual and its pickling recipe have it."""

    def __new__(cls, values, unit):
        array = np.asarray(values).view(cls)
        array.unit = unit
        return array

    def __array_finalize__(self, source):
        self.unit = getattr(source, "unit", None)

    def __reduce__(self):
        make, arguments, state = super().__reduce__()
        return make, arguments, (*state, self.unit)

    def __setstate__(self, state):
        self.unit = state[-1]
        super().__setstate__(state[:-1])


class Fog(np.ma.MaskedArray):
    pass


def test_a_subclass_of_the_games_keeps_its_attributes_and_its_views():
    heights = Heights([[1.5, 2], [3, 4]], ["m"])
    heights.itself = heights
    for copy, row in copies((heights, heights[1]), tuple[Heights, np.ndarray]):
        row[0] = 9
        assert (type(copy), type(row), copy.tolist()) == (Heights, Heights, [[1.5, 2], [9, 4]])
        assert (copy.unit, row.unit is copy.unit, copy.itself is copy) == (["m"], True, True)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_numpys_own_subclasses_need_no_listing():
    records = np.rec.array([(1, 2.5), (3, 4.5)], [("x", "i2"), ("y", "f4")])
    hidden = np.ma.array([1, 2, 3], mask=[0, 1, 0], fill_value=-1, hard_mask=True)
    values = [np.matrix([[1, 2], [3, 4]]), records, records[1], hidden, np.ma.array([1.5]), np.ma.masked]
    values += [np.ma.array(records.copy(), mask=[(0, 1), (0, 0)]), np.ma.array(np.matrix([[1]]))]
    for copy in copies(values, Any):
        assert (repr(copy), list(map(type, copy))) == (repr(values), list(map(type, values)))
        assert ((copy[0] * copy[0])[0, 0], copy[1].y[0], copy[2].x) == (7, 2.5, 3)
        assert (copy[3].hardmask, copy[4].mask is np.ma.nomask, copy[5] is np.ma.masked) == (True, True, True)


def test_a_slice_of_a_masked_array_still_shares_its_data_and_its_mask():
    fog = Fog([1, 2, 3], mask=[0, 1, 0])
    fog.turn = 4
    for whole, part in copies([fog, fog[1:]], list[Fog]):
        part[0] = 7
        assert (whole.tolist(), whole.turn) == ([1, 7, 3], 4)


def test_a_save_cannot_reach_numpys_own_constructor_through_a_subclass():
    data = to_data(Heights([1], "m"), Heights)
    pointers = [
        {"$type": "tuple", "$value": [1]},
        {"$type": "numpy.dtype", "$value": "|O"},
        {"$type": "bytes", "$value": "QUFBQUFBQUE="},
    ]
    for change in ({"$args": pointers}, {"$pickled": "call", "$args": pointers}, {"$pickled": "state", "$state": []}):
        with pytest.raises(SaveError):
            parse({**data, **change}, Heights)


def test_scalars_come_back_under_any():
    scalars = [np.dtype(code).type(1) for code in "?bBhHiIlLqQefdFD"]
    scalars += [np.float32("nan"), np.float16(0.1), np.uint64(2**64 - 1), np.str_("a"), np.str_(""), np.bytes_(b"a")]
    scalars += [np.datetime64("2030-01-01"), np.timedelta64(3, "s"), noise((1,), TILE, "C")[0]]
    comes_back(scalars, Any, allow_nan=True)
    comes_back({np.int32(1): 1, (np.int64(1), np.int64(2)): 2}, Any)
    comes_back([np.float32(0.1)], list[np.float32])
    assert copies(np.longdouble(1) / 3, Any) == [np.longdouble(1) / 3] * 9


@pytest.mark.parametrize("name", ["intc", "uintc", "long", "ulong", "longlong", "ulonglong", "int32", "int64"])
def test_an_integer_loads_under_the_name_that_any_system_gives_it(name):
    assert parse({"$type": f"numpy.{name}", "$value": 3}, Any) == 3


def test_a_scalar_in_a_number_field_is_stored_as_that_type():
    value = (np.int8(-3), np.float32(0.5), np.float64("inf"), np.True_, np.uint8(2), {np.int64(1): 1, 2: 2})
    for copy in copies(value, tuple[int, float, float, bool, float, dict[int, int]]):
        assert repr(copy) == "(-3, 0.5, inf, True, 2, {1: 1, 2: 2})"
    refused(np.float64(1), int)
    refused(np.True_, int)
    refused(np.float32("nan"), float, match="NaN")
    refused(np.int8(-1), Annotated[int, Ge(0)], match="contract")


@pytest.mark.parametrize("source", ["PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64"])
def test_a_generator_goes_on_as_it_would_have(source):
    def rolls(dice):
        return dice.integers(9, size=5, dtype=np.uint32).tolist(), dice.normal(), dice.spawn(1)[0].random()

    dice = np.random.Generator(getattr(np.random, source)([1, 2]))
    rolls(dice)
    found = copies(dice, np.random.Generator)
    assert [rolls(copy) for copy in found] == [rolls(dice)] * 9


def test_generators_on_one_bit_generator_go_on_taking_turns():
    source = np.random.PCG64(1)
    dice = [np.random.Generator(source), np.random.Generator(source), np.random.RandomState(source), source]
    assert (format_of(dice[:1], Any), format_of(dice[:2], Any)) == (1, 2)
    assert durable.digest(dice[:2], Any) == durable.digest([np.random.default_rng(1), np.random.default_rng(1)], Any)
    pairs, found = copies(dice[:2], list[np.random.Generator]), copies(dice, Any)
    rolls = [each.random() for each in dice[:3]]
    assert [[each.random() for each in copy] for copy in pairs] == [rolls[:2]] * 9
    assert [[each.random() for each in copy[:3]] for copy in found] == [rolls] * 9
    assert all(copy[0].bit_generator is copy[3] for copy in found)


def test_a_seed_that_the_game_holds_too_spawns_no_child_twice():
    seed = np.random.SeedSequence(7)
    for its_seed, dice in copies([seed, np.random.default_rng(seed)], Any):
        assert dice.bit_generator.seed_seq is its_seed


def test_a_seed_that_numpy_would_never_get_through_is_refused():
    data = to_data(np.random.SeedSequence(np.arange(3)), np.random.SeedSequence)
    assert parse(data, np.random.SeedSequence).entropy.tolist() == [0, 1, 2]
    for endless in (range(10**12), [range(10**12)], np.fromiter([range(10**12)], object)):
        with pytest.raises(SaveError, match="not a seed"):
            parse({**data, "entropy": to_data(endless, Any)}, np.random.SeedSequence)


def test_a_random_state_goes_on_as_it_would_have():
    dice = np.random.RandomState(1)
    dice.normal()  # It keeps the second of a pair.
    durable.verify_roundtrip(dice, np.random.RandomState)
    found = copies(dice, np.random.RandomState)
    assert [copy.normal(size=3).tolist() for copy in found] == [dice.normal(size=3).tolist()] * 9


@pytest.mark.parametrize(
    "change",
    [
        {"dtype": "O"},
        {"dtype": "|O"},
        {"dtype": "|O8"},
        {"dtype": {"names": ["a"], "formats": ["|O"]}},
        {"dtype": {"coerce": True}},
        {"items": [1]},
        {"dtype": {"names": ["a"], "formats": ["O"]}},
        {"dtype": {"base": "O", "shape": [1]}},
        {"dtype": None},
        {"shape": [3]},
        {"shape": [-1]},
        {"order": "K"},
        {"data": "!"},
    ],
    ids=str,
)
def test_data_that_is_no_array_is_refused(change):
    with pytest.raises(SaveError):
        parse({**to_data(np.zeros(1), np.ndarray), **change}, np.ndarray)


def test_a_huge_shape_is_refused_before_anything_is_allocated():
    with pytest.raises(TooLarge):
        parse({**to_data(np.zeros(1), np.ndarray), "shape": [10**6] * 2}, np.ndarray)
