"""Parsing JSON that fits an outline into columns, by way of rows that cost far less than dicts.

The rows are plain Structs of our own. They take no key and no type but those in the outline, and convert nothing.
"""

from __future__ import annotations

import math
from functools import lru_cache
from itertools import repeat
from operator import is_
from typing import Any, Literal, Union

import msgspec
from msgspec import UNSET
from msgspec.structs import astuple

from longsave.data.columns import Block, Cells, Column, DraftColumn, Form, Mixed, Named, Pieces, Tag, joined, parted
from longsave.data.outline import Lists, Maps, Outline, Records, Values
from longsave.data.plain import TYPE

_ROWS_A_CLASS = 1024  # In one piece, which should stay in the processor's cache.
_WORTH_CUTTING = 4 * _ROWS_A_CLASS


class Departs(Exception):
    """The data does not fit the outline, or is no JSON at all."""


class ColumnParser:
    """`depth` is how deep the lists and objects of a file that fits can be."""

    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._rows: dict[Records, tuple[Any, float]] = {}
        data, depth = self._type(outline)
        envelope = _row_type({"SchemaVersion": int, "Data": data}, {})
        self._decode, self.depth = msgspec.json.Decoder(envelope).decode, depth + 1

    def parse(self, raw: bytes) -> tuple[int, DraftColumn]:
        """The version, and a column of one row."""
        try:
            version, data = astuple(self._decode(raw))
        except (msgspec.MsgspecError, ValueError, RecursionError, MemoryError):
            raise Departs from None
        return version, _column([data], self._outline)

    def _type(self, outline: Outline) -> tuple[Any, float]:
        if outline is None:
            return Any, math.inf
        if isinstance(outline, Values):
            return Union[tuple(_one_of(outline.words) if t is str and outline.words else t for t in outline.types)], 0  # noqa: UP007
        if isinstance(outline, Lists):
            held, depth = self._type(outline.item)
            holder: Any = list[held]  # type: ignore[valid-type]
        elif isinstance(outline, Maps):
            held, depth = self._type(outline.value)
            holder = dict[str, held]  # type: ignore[valid-type]
        else:
            holder, depth = self._rows.get(outline) or self._rows.setdefault(outline, self._row(outline))
        return holder | None if outline.may_be_none else holder, depth + 1

    def _row(self, outline: Records) -> tuple[Any, float]:
        fields = {key: self._type(each) for key, each in outline.keys.items()}
        types = {TYPE: _one_of(outline.names)} if outline.names else {}
        types |= {key: held for key, (held, _) in fields.items()}
        defaults = dict.fromkeys(types.keys() - outline.required, UNSET)
        return _row_type(types, defaults), max((depth for _, depth in fields.values()), default=0)


@lru_cache(maxsize=64)
def parser_for(outline: Outline) -> ColumnParser | None:
    """None where there are no records, as nothing is gained then."""
    try:
        return ColumnParser(outline) if _has_records(outline) else None
    except (ValueError, TypeError):  # A key with a quotation mark, say, which a Struct cannot have.
        return None


def _has_records(outline: Outline) -> bool:
    while isinstance(outline, Lists | Maps):
        outline = outline.item if isinstance(outline, Lists) else outline.value
    return isinstance(outline, Records)


def _one_of(words: tuple[str, ...]) -> Any:
    return Literal[words]


def _row_type(types: dict[str, Any], defaults: dict[str, Any]) -> Any:
    keys = {"name" if key == TYPE else f"f{index}": key for index, key in enumerate(types, -(TYPE in types))}
    fields: Any = [(name, types[key], defaults.get(key, msgspec.NODEFAULT)) for name, key in keys.items()]
    return msgspec.defstruct("Row", fields, rename=keys, kw_only=True, forbid_unknown_fields=True, gc=False)


def _column(nodes: list[Any], outline: Outline) -> DraftColumn:
    if not nodes or outline is None or isinstance(outline, Values) or not _has_records(outline):
        return nodes
    if outline.may_be_none and any(absent := bytes(map(is_, nodes, repeat(None)))):
        present, nones = parted(nodes, absent, 2)
        parts: list[Any] = [_holders(present, outline) if present else [], nones]
        return Mixed(absent, parts)
    return _holders(nodes, outline)


def _holders(nodes: list[Any], outline: Lists | Maps | Records) -> Column | Pieces:
    if isinstance(outline, Lists):
        items, lengths = joined(nodes) if len(nodes) > 1 else nodes[0], list(map(len, nodes))
        return Block(Form.LIST, len(nodes), [_column(items, outline.item)], lengths=lengths)
    if isinstance(outline, Maps):
        keys = joined(nodes)
        if "$" in "".join(keys):
            raise Departs
        columns = [keys, _column(joined(map(dict.values, nodes)), outline.value)]
        return Block(Form.MAP, len(nodes), columns, lengths=list(map(len, nodes)))
    if not outline.names and len(nodes) <= _WORTH_CUTTING:
        return _block(nodes, outline, nodes)
    step = _ROWS_A_CLASS * (len(outline.names) + 1)
    return Pieces([_by_class(nodes[start : start + step], outline) for start in range(0, len(nodes), step)])


def _by_class(nodes: list[Any], outline: Records) -> Column:
    if not outline.names:
        return _block(nodes, outline, nodes)
    numbers: dict[Any, int] = {name: number for number, name in enumerate([UNSET, *outline.names])}
    selectors: list[int] = []
    groups: list[list[Any]] = [[] for _ in numbers]
    for node in nodes:
        selectors.append(number := numbers[node.name])
        groups[number].append(node)
    parts: list[Any] = [_block(rows, outline, nodes) if rows else [] for rows in groups]
    for number, name in enumerate(outline.names, 1):
        if groups[number]:
            parts[number] = Named(name, Tag.INLINE, parts[number])
    return parts[selectors[0]] if len(groups[selectors[0]]) == len(nodes) else Mixed(selectors, parts)


def _block(rows: list[Any], outline: Records, among: list[Any]) -> Block:
    """All the rows must have the keys that the first has."""
    every = {f"f{index}": item for index, item in enumerate(outline.keys.items())}
    present = {name: item for name, item in every.items() if getattr(rows[0], name) is not UNSET}
    optional = tuple((name, name in present) for name, (key, _) in every.items() if key not in outline.required)
    # The other scalars are likely to be used as they are, and can stay in their rows until then.
    wanted = tuple(
        name for name, (_, inner) in present.items() if not isinstance(inner, Values) or float in inner.types
    )
    taken = dict(zip(wanted, _taker(outline, optional, wanted)(rows), strict=True)) if optional or wanted else {}
    columns = [
        Cells(rows, name, inner, among)
        if name not in taken and isinstance(inner, Values)
        else _column(taken[name], inner)
        for name, (_, inner) in present.items()
    ]
    return Block(Form.OBJECT, len(rows), columns, tuple(key for key, _ in present.values()))


@lru_cache(maxsize=1024)
def _taker(outline: Records, optional: tuple[tuple[str, bool], ...], wanted: tuple[str, ...]) -> Any:
    """A function from rows to the wanted columns. Spelled out, and one for each outline, it is twice as fast."""
    differs = " or ".join(f"row.{name} is {'' if is_present else 'not'} unset" for name, is_present in optional)
    lines = ["def take(rows, unset=UNSET):", *(f" {name} = []" for name in wanted), " for row in rows:"]
    lines += [f"  if {differs or False}: raise Departs", *(f"  {name}.append(row.{name})" for name in wanted)]
    lines += [f" return [{', '.join(wanted)}]"]
    namespace: dict[str, Any] = {"UNSET": UNSET, "Departs": Departs}
    exec("\n".join(lines), namespace)
    return namespace["take"]
