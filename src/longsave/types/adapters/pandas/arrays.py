"""Extension arrays and indexes.

Their numpy arrays are saved as copies. pandas shares memory only until one holder writes, and would not know to copy
memory that came back shared.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib.util import find_spec
from typing import Annotated, Any, Literal, NamedTuple

from longsave.types.adapters.bounds import copying
from longsave.types.adapters.catalog import Known, converted
from longsave.types.adapters.pandas.scalars import Closed, Zone, zone_from_data, zone_to_data
from longsave.types.base import Invalid, brief
from longsave.types.context import current
from longsave.types.markers import AllowNaN

Label = Annotated[Any, AllowNaN]

_ARRAYS = "pandas.arrays"


class StoredNullable(NamedTuple):
    values: Any
    mask: Any


class StoredStrings(NamedTuple):
    """None is a missing value, which is NaN if the dtype is `str`, and NA if it is `string`."""

    values: list[str | None]
    dtype: Literal["str", "string"]


class StoredCategorical(NamedTuple):
    codes: Any
    categories: Any
    ordered: bool | None


class StoredTimes(NamedTuple):
    """The `values` are in UTC if there is a `zone`."""

    values: Any
    zone: Zone


class StoredSparse(NamedTuple):
    values: Any
    fill_value: Label
    kind: Literal["integer", "block"]


class StoredIndex(NamedTuple):
    values: Any
    name: Label
    freq: Any = None


class StoredMultiIndex(NamedTuple):
    levels: tuple[Any, ...]
    codes: tuple[Any, ...]
    names: tuple[Label, ...]


def values_of(holder: Any) -> Any:
    """A copy of the array in a series or an index."""
    if isinstance(holder.dtype, sys.modules["numpy"].dtype):
        return sys.modules["numpy"].array(holder.to_numpy())
    return holder.array.copy()


def loaded(part: Any, *classes: type) -> Any:
    """`part`, which pandas may go through and copy, if it has one dimension and is of one of the classes."""
    if not isinstance(part, classes) or getattr(part, "ndim", None) != 1:
        raise Invalid(f"expected {' or '.join(cls.__name__ for cls in classes)}, got {brief(part)}.")
    sized: Any = part
    copying(sized, sized.nbytes)
    return sized


def loaded_array(part: Any) -> Any:
    return loaded(part, sys.modules["numpy"].ndarray, sys.modules["pandas"].api.extensions.ExtensionArray)


def loaded_index(part: Any) -> Any:
    if not isinstance(part, sys.modules["pandas"].Index):
        raise Invalid(f"expected Index, got {brief(part)}.")
    return part


def _plain(part: Any) -> Any:
    return loaded(part, sys.modules["numpy"].ndarray).copy()


def _strings_to_data(array: Any) -> StoredStrings:
    is_nullable = array.dtype.na_value is sys.modules["pandas"].NA
    return StoredStrings(array.to_numpy(object, na_value=None).tolist(), "string" if is_nullable else "str")


def _strings_from_data(storage: str, stored: StoredStrings) -> Any:
    pandas = sys.modules["pandas"]
    copying(stored.values, sum(8 + len(text or "") for text in stored.values))
    missing = {"na_value": float("nan")} if stored.dtype == "str" else {}
    return pandas.array(stored.values, pandas.StringDtype(storage, **missing))


def _arrow_strings_from_data(cls: Any, stored: StoredStrings) -> Any:
    return _strings_from_data("pyarrow" if find_spec("pyarrow") else "python", stored)


def _times_to_data(array: Any) -> StoredTimes:
    zone = getattr(array, "tz", None)
    return StoredTimes((array if zone is None else array.tz_convert(None)).to_numpy().copy(), zone_to_data(zone))


def _times_from_data(cls: Any, stored: StoredTimes) -> Any:
    if (values := _plain(stored.values)).dtype.kind not in "Mm":
        raise Invalid(f"an array of times cannot have the dtype {values.dtype}.")
    array = sys.modules["pandas"].array(values)
    return array if stored.zone is None else array.tz_localize("UTC").tz_convert(zone_from_data(stored.zone))


def _sparse_from_data(cls: Any, stored: StoredSparse) -> Any:
    values = _plain(stored.values)
    return cls(values, kind=stored.kind, dtype=sys.modules["pandas"].SparseDtype(values.dtype, stored.fill_value))


def _index_to_data(index: Any) -> StoredIndex:
    has_freq = isinstance(index, sys.modules["pandas"].DatetimeIndex | sys.modules["pandas"].TimedeltaIndex)
    return StoredIndex(values_of(index), index.name, index.freq if has_freq else None)


def _index_from_data(cls: Any, stored: StoredIndex) -> Any:
    values = loaded_array(stored.values)
    index = sys.modules["pandas"].Index(values, values.dtype, copy=True, name=stored.name, tupleize_cols=False)
    return index if stored.freq is None else cls(index, freq=stored.freq)


def _range_index_to_data(index: Any) -> tuple[range, Any]:
    current().spend(8 * len(index))  # pandas may write it out at any time.
    return range(index.start, index.stop, index.step), index.name


def _range_index_from_data(cls: Any, stored: tuple[range, Any]) -> Any:
    current().spend(8 * len(stored[0]))
    return cls.from_range(*stored)


def _multi_index_to_data(index: Any) -> StoredMultiIndex:
    levels, codes = (level.copy() for level in index.levels), (each.copy() for each in index.codes)
    return StoredMultiIndex(tuple(levels), tuple(codes), tuple(index.names))


def _multi_index_from_data(cls: Any, stored: StoredMultiIndex) -> Any:
    return cls(list(map(loaded_index, stored.levels)), list(map(_plain, stored.codes)), names=stored.names)


def _known(stored_as: Any, to_data: Callable[[Any], Any], from_data: Callable[..., Any], **options: Any) -> Known:
    return converted(stored_as, to_data, from_data, reaches_further=True, size=1000, **options)


KNOWN: dict[str, Known] = {
    **dict.fromkeys(
        ("pandas.IntegerArray", "pandas.FloatingArray", "pandas.BooleanArray"),
        _known(
            StoredNullable,
            lambda array: StoredNullable(array._data.copy(), array._mask.copy()),
            lambda cls, stored: cls(*map(_plain, stored)),
            module=_ARRAYS,
        ),
    ),
    "pandas.StringArray": _known(
        StoredStrings, _strings_to_data, lambda _, stored: _strings_from_data("python", stored), module=_ARRAYS
    ),
    # Without pyarrow, the name stands for the class above.
    "pandas.ArrowStringArray": _known(
        StoredStrings,
        _strings_to_data,
        _arrow_strings_from_data,
        module=_ARRAYS,
        find=lambda arrays: arrays.ArrowStringArray if find_spec("pyarrow") else arrays.StringArray,
    ),
    "pandas.Categorical": _known(
        StoredCategorical,
        lambda array: StoredCategorical(array.codes.copy(), array.categories, array.ordered),
        lambda cls, stored: cls.from_codes(_plain(stored.codes), loaded_index(stored.categories), stored.ordered),
    ),
    "pandas.CategoricalDtype": _known(
        tuple[Any, bool | None],
        lambda dtype: (dtype.categories, dtype.ordered),
        lambda cls, stored: cls(None if stored[0] is None else loaded_index(stored[0]), stored[1]),
    ),
    **dict.fromkeys(
        ("pandas.DatetimeArray", "pandas.TimedeltaArray"),
        _known(StoredTimes, _times_to_data, _times_from_data, module=_ARRAYS),
    ),
    "pandas.PeriodArray": _known(
        tuple[Any, str],
        lambda array: (array.asi8.copy(), array.dtype.name),
        lambda cls, stored: cls(_plain(stored[0]), sys.modules["pandas"].PeriodDtype(stored[1])),
        module=_ARRAYS,
    ),
    "pandas.IntervalArray": _known(
        tuple[Any, Any, Closed],
        lambda array: (values_of(array.left), values_of(array.right), array.closed),
        lambda cls, stored: cls.from_arrays(*map(loaded_array, stored[:2]), stored[2], copy=True),
        module=_ARRAYS,
    ),
    "pandas.SparseArray": _known(
        StoredSparse,
        lambda array: StoredSparse(array.to_dense().copy(), array.fill_value, array.kind),
        _sparse_from_data,
        module=_ARRAYS,
    ),
    "pandas.NumpyExtensionArray": _known(
        tuple[Any], lambda array: (array.to_numpy().copy(),), lambda cls, stored: cls(_plain(*stored)), module=_ARRAYS
    ),
    **dict.fromkeys(
        (f"pandas.{kind}Index" for kind in ("", "Categorical", "Datetime", "Timedelta", "Period", "Interval")),
        _known(StoredIndex, _index_to_data, _index_from_data),
    ),
    "pandas.RangeIndex": _known(tuple[range, Label], _range_index_to_data, _range_index_from_data),
    "pandas.MultiIndex": _known(StoredMultiIndex, _multi_index_to_data, _multi_index_from_data),
}
