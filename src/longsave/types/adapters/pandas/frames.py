"""Frames and series, and the game's subclasses of them."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple, NoReturn

from longsave.errors import Code
from longsave.types.adapters.catalog import Known, converted
from longsave.types.adapters.pandas.arrays import Label, loaded_array, loaded_index, values_of
from longsave.types.base import Invalid
from longsave.types.records.native import NativeBase


class StoredSeries(NamedTuple):
    values: Any
    labels: Any
    name: Label
    attrs: dict[Any, Label]
    allows_duplicate_labels: bool
    attributes: dict[str, Any]


class StoredFrame(NamedTuple):
    """`values` has an array for each of the `columns`."""

    values: tuple[Any, ...]
    labels: Any
    columns: Any
    attrs: dict[Any, Label]
    allows_duplicate_labels: bool
    attributes: dict[str, Any]


def _is_internal(base: Any, name: str) -> bool:
    """pandas also caches accessors such as `str` on the instance."""
    return name in base._internal_names_set or name in ("_attrs", "_name") or hasattr(base, name)


def _extras(table: Any) -> tuple[dict[Any, Any], bool, dict[str, Any]]:
    attributes = {name: held for name, held in vars(table).items() if not _is_internal(type(table), name)}
    return dict(table.attrs), table.flags.allows_duplicate_labels, attributes


def _with_extras(table: Any, stored: StoredSeries | StoredFrame) -> Any:
    if any(_is_internal(type(table), name) for name in stored.attributes):
        raise Invalid(f"the attributes of a {type(table).__name__} cannot be pandas' own.")
    table.attrs, table.flags.allows_duplicate_labels = stored.attrs, stored.allows_duplicate_labels
    vars(table).update(stored.attributes)
    return table


def _series(values: Any, labels: Any) -> Any:
    """With its dtype given, or pandas would make strings and times out of objects."""
    if len(loaded_array(values)) != len(labels):
        raise Invalid(f"a column has {len(values):,} values, and its index has {len(labels):,}.")
    return sys.modules["pandas"].Series(values, labels, values.dtype, copy=True)


def _series_to_data(series: Any) -> StoredSeries:
    return StoredSeries(values_of(series), series.index, series.name, *_extras(series))


def _series_from_data(cls: Any, stored: StoredSeries) -> Any:
    series = _series(stored.values, loaded_index(stored.labels))
    series.name = stored.name
    return _with_extras(series, stored)


def _frame_to_data(frame: Any) -> StoredFrame:
    values = tuple(values_of(frame.iloc[:, number]) for number in range(frame.shape[1]))
    return StoredFrame(values, frame.index, frame.columns, *_extras(frame))


def _frame_from_data(cls: Any, stored: StoredFrame) -> Any:
    rows = sys.modules["pandas"].RangeIndex(len(loaded_index(stored.labels)))  # Labels may repeat, and these do not.
    frame = cls({number: _series(values, rows) for number, values in enumerate(stored.values)}, rows)
    frame.index, frame.columns = stored.labels, loaded_index(stored.columns)
    return _with_extras(frame, stored)


KNOWN: dict[str, Known] = {
    "pandas.DataFrame": converted(StoredFrame, _frame_to_data, _frame_from_data, reaches_further=True, size=3000),
    "pandas.Series": converted(StoredSeries, _series_to_data, _series_from_data, reaches_further=True, size=1500),
}


def is_pandas(cls: type) -> bool:
    return str(cls.__module__).partition(".")[0] == "pandas"


def native_base(base: Any) -> NativeBase | None:
    """pandas' own pickling hooks are never used, as they trust what they are given."""
    pandas = sys.modules.get("pandas")
    if pandas is None or not is_pandas(base):
        return None
    if base in (pandas.Index, pandas.arrays.ArrowExtensionArray):
        return NativeBase(tuple, _refuse, create=_refuse, replaces_hooks=True)
    if base not in (pandas.DataFrame, pandas.Series):
        return None

    def made_from(cls: type, table: Any) -> Any:
        made: Any = object.__new__(cls)
        base.__init__(made, table)
        made.attrs, made.flags.allows_duplicate_labels = table.attrs, table.flags.allows_duplicate_labels
        return made

    return NativeBase(
        base,
        lambda table: made_from(base, table),
        create=made_from,
        is_internal=lambda name: _is_internal(base, name),
        replaces_hooks=True,
    )


def _refuse(*_: Any) -> NoReturn:
    hint = "Change it to one of pandas' numpy or nullable dtypes, or give the Schema a Converter."
    raise Invalid("an Arrow array, or an index of a class of its own, cannot be saved.", hint, Code.UNSAVABLE)
