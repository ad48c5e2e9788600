"""Carrying an object whose class is gone: its plain data is kept as it was, and written back as it is."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from longsave.data.columns import Block, Form
from longsave.data.plain import NODES, SCALARS, TYPE, VALUE, Exact, children, nodes
from longsave.types.base import Codec, Composite, Invalid
from longsave.types.kinds.scalars import Native
from longsave.types.kinds.sequences import ListCodec
from longsave.types.markers import Unknown

if TYPE_CHECKING:
    from longsave.types.declared import DeclaredType


class RawDict(dict[str, Any]):
    """Plain data, as opposed to a dict of the game's."""


class RawList(list[Any]):
    """Plain data, as opposed to a list of the game's."""


class RawDictCodec(Composite):
    """Only ever written: what it stores loads as whatever it says it is."""

    name = "dict"
    cls: type = RawDict
    writes = frozenset()

    def __init__(self, raw: Callable[[], DeclaredType]) -> None:
        self._raw = raw

    def layout_of(self, value: Any) -> Hashable:
        return tuple(value)

    def split(self, values: list[Any]) -> tuple[Block, Sequence[DeclaredType]] | None:
        if len(set(map(self.layout_of, values))) > 1:
            return None
        return self._block(values)

    def _block(self, rows: list[Any]) -> tuple[Block, Sequence[DeclaredType]]:
        keys = tuple(rows[0])
        if not all(type(key) is str for key in keys):
            raise Invalid("the data of an Unknown has a key that is not text.")
        block = Block(Form.OBJECT, len(rows), [[row[key] for row in rows] for key in keys], keys)
        return block, [self._raw()] * len(keys)

    def unpack(self, nodes: list[Any]) -> Block | None:
        raise self.wrong_layout(nodes[0])

    def open(self, block: Block) -> Sequence[DeclaredType | None]:
        raise self.wrong_layout(block.form)

    def step(self, block: Block, column: int, index: int) -> str:
        return "." + block.keys[column]


class UnknownCodec(RawDictCodec):
    name, cls = "longsave.Unknown", Unknown

    def layout_of(self, value: Unknown) -> Hashable:
        if type(value.name) is not str or not isinstance(value.data, dict) or TYPE in value.data:
            raise Invalid(f"the name of an Unknown must be text, and its data a dict without {TYPE}.")
        return value.name, tuple(value.data)

    def _block(self, rows: list[Any]) -> tuple[Block, Sequence[DeclaredType]]:
        block, held_types = super()._block([unknown.data for unknown in rows])
        block.marks = ((TYPE, rows[0].name),)
        return block, held_types


def raw_codecs(raw: Callable[[], DeclaredType]) -> list[Codec]:
    """What the data of an Unknown may hold, besides anything that `Any` may."""
    items, number = ListCodec(raw()), Native(Exact)
    items.cls, items.writes, number.writes = RawList, frozenset(), frozenset()
    return [RawDictCodec(raw), items, number, UnknownCodec(raw)]


def is_plain(data: Any) -> bool:
    """False only for what was given to `parse`, as no file can hold anything else."""
    everything = nodes(data)
    keys = {type(key) for node in everything if type(node) is dict for key in node}
    return keys <= {str} and {type(child) for node in everything for child in children(node)} <= SCALARS | NODES


def fill_unknowns(unknowns: Sequence[tuple[Unknown, dict[str, Any]]], loaded: Mapping[int, Any]) -> None:
    """Copy each one's data. `loaded` has the objects that were made elsewhere, by the id of their data."""
    copies: dict[int, Any] = {}
    waiting: list[tuple[Any, Any]] = []

    def carried(node: Any) -> Any:
        if type(node) not in NODES:
            return node
        if id(node) in loaded:
            return loaded[id(node)]
        if type(node) is dict and node.keys() == {TYPE, VALUE} and id(node[VALUE]) in loaded:
            return loaded[id(node[VALUE])]
        if id(node) not in copies:
            copies[id(node)] = RawDict() if type(node) is dict else RawList()
            waiting.append((copies[id(node)], node))
        return copies[id(node)]

    for unknown, node in unknowns:
        unknown.data.update((key, carried(child)) for key, child in node.items() if key != TYPE)
    while waiting:
        copy, node = waiting.pop()
        if type(node) is dict:
            copy.update((key, carried(child)) for key, child in node.items())
        else:
            copy.extend(map(carried, node))
