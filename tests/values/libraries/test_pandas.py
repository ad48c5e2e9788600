"""pandas' frames, series, indexes and scalars."""

import datetime
from decimal import Decimal
from typing import Any

import pytest
from support.roundtrip import copies, format_of, refused

from longsave import Converter, SaveError, Schema, TooLarge, durable, parse, to_data

pd = pytest.importorskip("pandas")
np = pytest.importorskip("numpy")

ODD_NAN = np.uint64(0xFFF8000000000123).view("f8")
AUTUMN = pd.date_range("2030-10-27 00:30", periods=3, freq="h", tz="UTC").tz_convert("Europe/Oslo")  # 02:30 twice.
COLUMNS = {
    "int8": np.int8([1, -2, 3]),
    "float": np.array([-0.0, ODD_NAN, np.inf]),
    "complex": np.array([1j, 2, 3]),
    "bool": np.array([True, False, True]),
    "text": pd.Series(["a", None, "é"]),
    "text as objects": pd.Series(["a", "b", "c"], dtype=object),
    "objects": pd.Series([Decimal("1.50"), (1, 2), float("nan")], dtype=object),
    "times as objects": pd.Series([datetime.datetime(2030, 1, 1)] * 3, dtype=object),
    "string": pd.array(["a", None, ""], "string"),
    "Int64": pd.array([2**62 + 1, None, 3], "Int64"),
    "Float32": pd.array([0.1, None, 3], "Float32"),
    "boolean": pd.array([True, None, False], "boolean"),
    "category": pd.Categorical(["b", None, "a"], ["c", "b", "a"], ordered=True),
    "bins": pd.cut([1, 5, 9], [0, 3, 10]),
    "seconds": np.array(["1500-01-01", "NaT", "2030-01-01"], "M8[s]"),
    "zoned": AUTUMN,
    "offset": AUTUMN.tz_convert(datetime.timezone(datetime.timedelta(hours=-3))),
    "spans": pd.to_timedelta([1, None, 3]),
    "periods": pd.period_range("2030-01", periods=3, freq="M"),
    "intervals": pd.interval_range(0, 3, closed="left"),
    "sparse": pd.arrays.SparseArray([0, 7, 0]),
}


def assert_same_frame(copy, frame):
    pd.testing.assert_frame_equal(copy, frame, check_exact=True, check_index_type=True, check_column_type=True)


def test_a_frame_keeps_every_dtype_and_every_bit():
    frame = pd.DataFrame(COLUMNS)
    frame.attrs["season"], frame.note = [3], "mine"
    assert format_of(frame, Any) == 2
    durable.verify_roundtrip(frame, pd.DataFrame)
    for copy in copies(frame, pd.DataFrame):
        assert_same_frame(copy, frame)
        assert copy["float"].to_numpy().tobytes() == COLUMNS["float"].tobytes()
        assert (copy.attrs, copy.note) == ({"season": [3]}, "mine")
        copy.iloc[0, 0] = 9


def test_series_and_indexes_of_every_dtype_come_back():
    series = [pd.Series(values, name=(name, 1)) for name, values in COLUMNS.items()]
    indexes = [pd.Index(each, each.dtype, name="n", tupleize_cols=False) for each in series]
    indexes += [
        pd.RangeIndex(9, 0, -3, name=1),
        pd.MultiIndex.from_product([["b", None], [2, 1]], names=["x", None])[1:],
    ]
    indexes += [pd.timedelta_range("1D", periods=2, freq="2h"), pd.Index([(1, 2), (3,)], tupleize_cols=False)]
    offsets = ["W-TUE", pd.DateOffset(months=2), pd.offsets.CustomBusinessDay(holidays=["2030-01-02"]), "bh"]
    indexes += [pd.date_range("2030-01-01", periods=3, freq=offset) for offset in offsets]
    for its_series, its_indexes in copies((series, indexes), tuple[list[pd.Series], list[pd.Index]]):
        for copy, original in zip(its_series, series, strict=True):
            pd.testing.assert_series_equal(copy, original, check_exact=True)
        for copy, original in zip(its_indexes, indexes, strict=True):
            pd.testing.assert_index_equal(copy, original, exact=True)
            assert getattr(copy, "freq", None) == getattr(original, "freq", None)


def test_frames_with_odd_labels_or_no_cells_come_back():
    twice = pd.DataFrame([[1, 2.5], [3, 4.5]], ["r", "r"], ["c", "c"])
    nested = pd.DataFrame(np.eye(2), AUTUMN[:2], pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]))
    frames = [twice, nested, pd.DataFrame(), twice.iloc[:0], twice.iloc[:, :0]]
    frames.append(nested.set_flags(allows_duplicate_labels=False))
    for copy in copies(frames, Any):
        for pair in zip(copy, frames, strict=True):
            assert_same_frame(*pair)


def test_scalars_come_back():
    values = [*AUTUMN, pd.Timestamp(1), pd.Timestamp("1500-01-01").as_unit("s"), pd.Timedelta(1), pd.NA, pd.NaT]
    values += [pd.Period("2030Q1"), pd.Interval(0, 1.5), pd.offsets.MonthEnd(2), pd.CategoricalDtype(["a"], True)]
    for copy in copies(values, Any):
        assert repr(copy) == repr(values)
        assert (copy[4].unit, copy[6] is pd.NA, copy[7] is pd.NaT) == ("s", True, True)


def test_a_column_that_the_game_holds_too_stays_apart_from_its_frame():
    frame = pd.DataFrame({"won": [1, 2], "kit": pd.Categorical(["a", "b"])})
    for copy, won, kit in copies([frame, frame["won"], frame["kit"]], Any):
        won.iloc[0], kit.iloc[0] = 9, "b"
        assert_same_frame(copy, frame)


class Team:
    def __init__(self, table):
        self.table = table


class League(pd.DataFrame):
    _metadata = ["season"]


def test_a_cell_may_hold_an_object_that_holds_the_frame():
    team = Team(None)
    team.table = pd.DataFrame({"team": [team]})
    assert all(copy.table.team[0] is copy for copy in copies(team, Team))


def test_a_subclass_keeps_its_class_and_attributes():
    league = League({"won": [1, 2]})
    league.season = 3
    for copy in copies(league, pd.DataFrame):
        assert_same_frame(copy, league)
        assert (type(copy), copy.season) == (League, 3)


def test_a_games_own_converter_is_still_used():
    own = Converter(pd.DataFrame, dict[str, list[int]], lambda frame: frame.to_dict("list"), pd.DataFrame)
    frame = pd.DataFrame({"won": [1]})
    assert to_data(frame, Schema(pd.DataFrame, converters=[own])) == {"won": [1]}
    assert format_of(frame, pd.DataFrame, converters=[own]) == 1


def test_an_arrow_column_is_refused_with_a_way_out():
    pytest.importorskip("pyarrow")
    refused(pd.Series([1], dtype="int64[pyarrow]"), Any, match="nullable dtypes")


def test_data_that_is_no_frame_is_refused():
    data = to_data(pd.DataFrame({"kit": pd.Categorical(["a"])}), pd.DataFrame)
    endless = {"$type": "pandas.RangeIndex", "$value": [[0, 10**12, 1], None]}
    with pytest.raises(TooLarge):
        parse({**data, "labels": endless}, pd.DataFrame)
    wrong_code = {**data["values"][0]["$value"], "codes": to_data(np.int8([5]), Any)}
    changes = [{"values": [7]}, {"values": [{"$type": "pandas.Categorical", "$value": wrong_code}]}, {"values": []}]
    changes += [{"labels": to_data(pd.RangeIndex(2), Any)}, {"attributes": {"_mgr": 1}}]
    for change in changes:
        with pytest.raises(SaveError):
            parse({**data, **change}, pd.DataFrame)
    with pytest.raises(SaveError, match="time zone"):
        parse({"ticks": 0, "unit": "s", "zone": "dateutil/UTC"}, pd.Timestamp)
