"""Cutting a column into shorter ones."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

from msgspec.structs import replace

from longsave.data.columns import Block, Column, Form, Mixed, Named, Refs


def pieces(column: Column, sizes: Sequence[int]) -> Iterator[Column]:
    """Columns of these many rows each, made as they are asked for."""
    if isinstance(column, Named):
        return (replace(column, inner=inner) for inner in pieces(column.inner, sizes))
    if isinstance(column, Refs):
        return (replace(column, rows=rows) for rows in _slices(column.rows, sizes))
    if isinstance(column, Mixed):
        return _of_mixed(column, sizes)
    if isinstance(column, Block):
        return _of_block(column, sizes)
    if column.codes is not None:
        return (replace(column, codes=codes) for codes in _slices(column.codes, sizes))
    return (replace(column, values=values) for values in _slices(column.values, sizes))


def _slices(items: Sequence[Any], sizes: Sequence[int]) -> Iterator[Any]:
    return (items[start:stop] for start, stop in pairwise(accumulate(sizes, initial=0)))


def _of_mixed(mixed: Mixed, sizes: Sequence[int]) -> Iterator[Column]:
    selectors = list(_slices(mixed.selectors, sizes))
    counts = [each.count if isinstance(each, bytearray) else Counter(each).__getitem__ for each in selectors]
    parts = [pieces(part, [count(number) for count in counts]) for number, part in enumerate(mixed.parts)]
    return (Mixed(each, list(map(next, parts))) for each in selectors)


def _of_block(block: Block, sizes: Sequence[int]) -> Iterator[Column]:
    has_lengths = block.form in (Form.LIST, Form.MAP, Form.PAIRS)
    inner = list(map(sum, _slices(block.lengths, sizes))) if has_lengths else sizes
    columns = [pieces(column, inner) for column in block.columns]
    for size, lengths in zip(sizes, _slices(block.lengths, sizes), strict=True):
        yield replace(block, size=size, columns=list(map(next, columns)), lengths=lengths)
