"""Columns as MessagePack structures. docs/formats.md specifies them."""

from __future__ import annotations

import enum
import struct
import sys
from array import array
from collections.abc import Sequence
from typing import Any

import msgspec

from longsave.data.columns import Block, Column, Columnar, Form, Mixed, Named, Scalars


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


def pack(columnar: Columnar) -> Any:
    root = _column(columnar.root)
    if not columnar.tables:
        return root
    sizes = [table.size if isinstance(table, Block) else len(table.selectors) for table in columnar.tables]
    return [Code.TABLES, root, sizes, list(map(_column, columnar.tables))]


def little_endian(numbers: array[Any]) -> array[Any]:
    if sys.byteorder == "big":
        numbers.byteswap()
    return numbers


def _column(column: Column) -> Any:
    if isinstance(column, Scalars):
        return _scalars(column.values, column.type)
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


def _scalars(values: list[Any], cls: type | None) -> Any:
    if len(values) == 1:
        return _float(values[0]) if cls is float else values[0]
    if cls is int:
        return _ints(values)
    if cls is type(None):
        return None
    if cls is float and values:
        return _floats(values)
    if cls is str and len(values) >= _WORTH_PACKING and _repeats(values):
        numbers = {text: number for number, text in enumerate(dict.fromkeys(values))}
        return [Code.CODED, list(numbers), _ints(list(map(numbers.__getitem__, values)))]
    return [Code.VALUES, values]


def _repeats(texts: list[str]) -> bool:
    sample = texts[:: len(texts) // _SAMPLE + 1]
    return len(set(sample)) * 8 <= len(sample) * 7


def _float(value: float) -> Any:
    single = array("f", [value])[0]
    return msgspec.Raw(struct.pack(">Bf", 0xCA, value)) if single == value else value


def _floats(values: list[float]) -> Any:
    doubles = array("d", values)
    if array("f", doubles[:_WORTH_PACKING]).tolist() == values[:_WORTH_PACKING]:
        singles = array("f", values)
        if singles.tolist() == values:
            return [Code.PACKED, "f", little_endian(singles).tobytes()]
    return [Code.PACKED, "d", little_endian(doubles).tobytes()]


def _ints(values: Sequence[int]) -> Any:
    if len(values) == 1:
        return values[0]
    if len(values) >= _WORTH_PACKING:
        first = values[0]
        if values[-1] == first + len(values) - 1 and list(values) == list(range(first, first + len(values))):
            return [Code.RUN, first]
        if values[-1] == first and values.count(first) == len(values):
            return first
        for code in INT_TYPES:
            try:
                packed = bytes(values) if code == "B" else little_endian(array(code, values)).tobytes()
            except (OverflowError, ValueError):
                continue
            return [Code.PACKED, code, packed]
    return [Code.VALUES, list(values)]
