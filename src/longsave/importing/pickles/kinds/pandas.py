"""Frames and series with the everyday kinds of column and index, as pandas 1.3 and later pickle them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from longsave.importing.pickles.graph import Call, Entries, Global, Unsupported, attributes_in
from longsave.importing.pickles.kinds.numpy import Array, array_in
from longsave.importing.walk import tagged

if TYPE_CHECKING:
    from longsave.importing.pickles.translation import Translation

_NULLABLE = ("IntegerArray", "FloatingArray", "BooleanArray")
_INDEXES = ("Index", "Int64Index", "Float64Index", "CategoricalIndex", "DatetimeIndex", "TimedeltaIndex")


def translate(into: Translation, call: Call) -> Any:
    if call.function.library != "pandas":
        return None
    name, state = call.function.name, attributes_in(call.state) or {}
    match name, call.arguments, state.get("_mgr"):
        case "DataFrame", (), Call(Global(name="BlockManager"), (tuple(blocks), [columns, labels])):
            stored = _table(into, state, {"labels": labels, "columns": columns})
            stored["values"] = _columns(into, blocks)
            return tagged("pandas.DataFrame", stored)
        case "Series", (), Call(state=([labels], [values], *_)):
            stored = _table(into, state, {"labels": labels, "name": state.get("_name", state.get("name"))})
            stored["values"] = _column(into, values)
            return tagged("pandas.Series", stored)
        case "_new_Index" | "_new_DatetimeIndex", (Global(name=kind), Entries() as given), _:
            return _index(into, kind, given.by_name() or {})
    return None


def _table(into: Translation, state: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    flags = attributes_in(state.get("_flags")) or {"allows_duplicate_labels": True}
    return into.named({**own, **flags, "attrs": state.get("attrs", Entries([])), "attributes": Entries([])})


def _columns(into: Translation, blocks: tuple[Any, ...]) -> list[Any]:
    """pandas keeps the columns of one dtype together in a block, which says where each belongs."""
    placed: list[tuple[int, Any]] = []
    for block in blocks:
        if type(block) is not Call or len(block.arguments) != 3:
            raise Unsupported("a frame from a pandas before 1.3")
        values, places, _ = block.arguments
        array = _numpy_in(values)
        is_many = array is not None and len(array.shape) == 2
        nodes = [_counted(into, row) for row in array.rows()] if array and is_many else [_column(into, values)]
        placed += zip(_places(places), nodes, strict=True)
    if sorted(place for place, _ in placed) != list(range(len(placed))):
        raise ValueError("its blocks do not cover its columns")
    return [node for _, node in sorted(placed, key=lambda each: each[0])]


def _counted(into: Translation, array: Array) -> Any:
    into.budget.spend(1024)
    return array.node(into)


def _places(places: Any) -> Any:
    match places, array_in(places):
        case Call(Global("builtins.slice"), (int(start), int() | None as stop, int(step))), _:
            return range(start, -1 if stop is None else stop, step)
        case _, Array(shape=(count,), data=bytes(data)):
            size = len(data) // count
            return [int.from_bytes(data[start : start + size], "little") for start in range(0, len(data), size)]
    raise ValueError("a block does not say where its columns are")


def _numpy_in(values: Any) -> Array | None:
    """Times with no zone are a numpy array too."""
    match values:
        case Call(Global(name="__pyx_unpickle_NDArrayBacked"), state=(Call(Global("numpy.dtype")), array, *_)):
            return array_in(array)
    return array_in(values)


def _column(into: Translation, values: Any) -> Any:
    if (array := _numpy_in(values)) is not None:
        return array.node(into)
    match values:
        case Call(Global(name=name)) if name in _NULLABLE:
            state = attributes_in(values.state) or {}
            return tagged(f"pandas.{name}", into.named({"values": state["_data"], "mask": state["_mask"]}))
        case Call(state=(Call(Global(name="CategoricalDtype"), state=Entries() as dtype), codes, *_)):
            state = dtype.by_name() or {}
            stored = {"codes": codes, "categories": state["categories"], "ordered": state["ordered"]}
            return tagged("pandas.Categorical", into.named(stored))
        case Call(state=(Call(Global(name="StringDtype"), arguments), texts, *_)) if array := array_in(texts):
            name = "str" if arguments and type(arguments[-1]) is float else "string"  # By its missing value.
            found = into.listed(text if type(text) is str else None for text in list.copy(array.data))
            return tagged("pandas.StringArray", {"values": found, "dtype": name})
    raise Unsupported("a pandas column of times with a zone, periods, intervals, or a sparse or Arrow array")


def _index(into: Translation, kind: str, given: dict[str, Any]) -> Any:
    match kind, given:
        case "RangeIndex", {"start": int(start), "stop": int(stop), "step": int(step), "name": name}:
            stored = into.listed([None, name])
            stored[0] = tagged("range", [start, stop, step])
            return tagged("pandas.RangeIndex", stored)
        case _, {"data": values, "name": name} if kind in _INDEXES and _frequency(values, given) is None:
            index = into.named({"name": name})
            index["values"] = _column(into, values)
            return tagged("pandas.Index" if "64" in kind else f"pandas.{kind}", index)
    raise Unsupported(f"a pandas {kind}, or its frequency")


def _frequency(values: Any, given: dict[str, Any]) -> Any:
    match values:
        case Call(state=(_, _, Entries() as attributes)):
            return given.get("freq") or (attributes.by_name() or {}).get("_freq")
    return given.get("freq")
