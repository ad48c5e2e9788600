"""numpy's arrays, scalars and generators."""

from typing import Annotated, Any

import pytest
from annotated_types import Ge
from support.roundtrip import comes_back, copies, refused

from longsave import SaveError, TooLarge, parse, to_data

np = pytest.importorskip("numpy")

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
    comes_back((array, array.copy(), array), tuple[np.typing.NDArray[np.int64], np.ndarray, Any])


def test_a_view_loads_as_an_array_of_its_own():
    grid = np.arange(12).reshape(3, 4)
    for whole, part in copies([grid, grid[::2, 1:]], list[np.ndarray]):
        assert part.tolist() == [[1, 2, 3], [9, 10, 11]]
        assert not np.shares_memory(whole, part)


def test_what_cannot_come_back_as_it_is_is_refused():
    arrays = [np.array([None]), np.zeros(1, [("a", object)])]
    arrays.append(np.zeros(1, np.dtype("f4", metadata={"unit": "m"})))
    for array in arrays:
        assert refused([array], list[np.ndarray], match="Converter").path == "[0]"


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


@pytest.mark.parametrize(
    "change",
    [
        {"dtype": "O"},
        {"dtype": "|O8"},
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
