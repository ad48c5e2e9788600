"""Columns as MessagePack structures. docs/formats.md specifies them."""

from __future__ import annotations

import enum
import struct
import sys
from array import array
from collections.abc import Sequence, Set
from contextlib import suppress
from typing import Any

import msgspec

from longsave.data.columns import Block, Column, Columnar, Form, Mixed, Named, Scalars, looked_up, row_count


class Code(enum.IntEnum):
    """The first item of every array that stands for a column, or for a whole body."""

    VALUES = 0
    PACKED = 1
    CODED = 2
    BLOCK = 3
    MIXED = 4
    NAMED = 5
    REFS = 6
    RUN = 7
    TABLES = 8
    PLAIN = 9
    NOTED = 10


INT_TYPES = "BHhiq"
FLOAT_TYPES = "fd"

_WORTH_PACKING = 8
_SAMPLE = 512
_CHUNK = 1024  # Few enough numbers to stay in the processor's cache while they are packed.
_CODED_TYPES = {str, int, type(None)}  # No two of these are ever equal, as 1 and True are.


def pack(columnar: Columnar) -> Any:
    root = _column(columnar.root)
    if not columnar.tables:
        return root
    return [Code.TABLES, root, list(map(row_count, columnar.tables)), list(map(_column, columnar.tables))]


def little_endian(numbers: array[Any]) -> array[Any]:
    if sys.byteorder == "big":
        numbers.byteswap()
    return numbers


def _column(column: Column) -> Any:
    if isinstance(column, Scalars):
        if column.codes is not None and column.size > len(column.values) and column.type in (str, bytes, None):
            return [Code.CODED, column.values, _ints(column.codes)]
        return _scalars(column.rows(), column.type, column.types)
    if isinstance(column, Block):
        columns = list(map(_column, column.columns))
        if column.form is Form.OBJECT and not column.marks:
            return dict(zip(column.keys, columns, strict=True))
        shape = column.keys if column.form in (Form.OBJECT, Form.ROW, Form.SAME) else _ints(column.lengths)
        return [Code.BLOCK, column.form, shape, columns, *([dict(column.marks)] if column.marks else [])]
    if isinstance(column, Mixed):
        return [Code.MIXED, _ints(column.selectors), list(map(_column, column.parts))]
    if isinstance(column, Named):
        return [Code.NAMED, column.name, column.tag, _column(column.inner)]
    return [Code.REFS, column.table, _ints(column.rows)]


def _scalars(values: list[Any], cls: type | None, types: Set[type] | None) -> Any:
    if len(values) == 1:
        return _float(values[0]) if type(values[0]) is float else values[0]
    if cls is int:
        return _ints(values)
    if cls is type(None):
        return None
    if cls is float and values:
        return _floats(values)
    is_codable = cls is str or (types is not None and types <= _CODED_TYPES)
    coded = _coded(values) if is_codable and len(values) >= _WORTH_PACKING else None
    return coded or [Code.VALUES, values]


def _coded(values: list[Any]) -> Any:
    """Values that repeat, as a table and a number for each row."""
    sample = values[:: len(values) // _SAMPLE + 1]
    table = dict.fromkeys(sample)
    is_short = int in map(type, table)  # A number takes little more room than its code.
    if len(table) * 8 > len(sample) * (2 if is_short else 7):
        return None
    try:
        return _coded_with(table, values)
    except KeyError:  # The sample missed some.
        return _coded_with(dict.fromkeys(values), values)


def _coded_with(table: dict[Any, None], values: list[Any]) -> Any:
    numbers = {value: number for number, value in enumerate(table)}
    return [Code.CODED, list(table), _ints(looked_up(numbers, values))]


def _float(value: float) -> Any:
    single = array("f", [value])[0]
    return msgspec.Raw(struct.pack(">Bf", 0xCA, value)) if single == value else value


def _floats(values: list[float]) -> Any:
    if array("f", values[:_SAMPLE]).tolist() == values[:_SAMPLE] and array("f", values).tolist() == values:
        return _packed("f", values)
    return _packed("d", values)


def _packed(code: str, values: Sequence[float]) -> Any:
    chunks = (values[start : start + _CHUNK] for start in range(0, len(values), _CHUNK))
    return [Code.PACKED, code, b"".join(struct.Struct(f"<{len(chunk)}{code}").pack(*chunk) for chunk in chunks)]


def _ints(values: Sequence[int]) -> Any:
    if len(values) == 1:
        return values[0]
    if len(values) >= _WORTH_PACKING:
        first = values[0]
        run = range(first, first + len(values))
        if values[-1] == run[-1] and first.bit_length() < 63 and (values == run or list(values) == list(run)):
            return [Code.RUN, first]
        if values[-1] == values[1] == first and values.count(first) == len(values):
            return first
        sample = values[:: len(values) // _SAMPLE + 1]
        for code in INT_TYPES:
            with suppress(struct.error, ValueError):
                _packed(code, sample)  # A width that is too small fails here, at less cost.
                return [Code.PACKED, code, bytearray(values)] if code == "B" else _packed(code, values)
    return [Code.VALUES, list(values)]
