"""Lists, tuples, sets and deques."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Hashable, Sequence
from itertools import repeat
from operator import attrgetter, itemgetter
from typing import TYPE_CHECKING, Any

from longsave.data.columns import Block, Form, Marks, consume, cut, joined
from longsave.data.plain import ITEMS, MAXLEN
from longsave.errors import Code
from longsave.types.base import Composite, Invalid, Leaf, Stages
from longsave.types.kinds.hashing import check_keys, hashing_failed

if TYPE_CHECKING:
    from longsave.types.declared import DeclaredType


def _listed(rows: list[Any], marks: Marks = ()) -> Block:
    return Block(Form.LIST, len(rows), [joined(rows)], marks=marks, lengths=list(map(len, rows)))


def _dotnet_keys(count: int) -> tuple[str, ...]:
    return tuple(f"Item{number + 1}" for number in range(count))


class ListCodec(Composite):
    name = "list"
    cls: type = list
    native: type | None = list
    writes: frozenset[type] = frozenset({list})

    def __init__(self, item: DeclaredType) -> None:
        self.item = item

    def __str__(self) -> str:
        return f"{self.name}[{self.item}]"

    @property
    def held_types(self) -> Sequence[DeclaredType]:
        return (self.item,)

    def split(self, values: list[Any]) -> tuple[Block, Sequence[DeclaredType]] | None:
        return _listed(values), self.held_types

    def unpack(self, nodes: list[Any]) -> Block | None:
        if type(nodes[0]) is dict:
            return self._unpack_object(nodes[0]) if len(nodes) == 1 else None
        return _listed(nodes)

    def _unpack_object(self, node: dict[str, Any]) -> Block:
        raise self.wrong_layout(node)

    def open(self, block: Block) -> Sequence[DeclaredType | None]:
        if block.form is not Form.LIST or block.marks:
            raise self.wrong_layout(block.form)
        return self.held_types

    def allocate(self, count: int) -> list[Any]:
        return list(map(self.cls, repeat((), count)))

    def fill(self, instances: list[Any], block: Block, columns: Sequence[list[Any]]) -> None:
        consume(map(list.extend, instances, cut(columns[0], block.lengths)))

    def build(self, block: Block, columns: Sequence[list[Any]]) -> list[Any]:
        return cut(columns[0], block.lengths)


class TupleCodec(ListCodec):
    """A tuple of any length."""

    name, cls, native = "tuple", tuple, None
    also_reads = frozenset({dict})
    identity = False
    usual_stages = Stages(creation=(0,), fills=False)

    def __str__(self) -> str:
        return f"tuple[{self.item}, ...]"

    def _unpack_object(self, node: dict[str, Any]) -> Block:
        return _listed([_dotnet_items(self, node)])

    def build(self, block: Block, columns: Sequence[list[Any]]) -> list[Any]:
        return list(map(tuple, cut(columns[0], block.lengths)))


def _dotnet_items(codec: Composite, node: dict[str, Any]) -> list[Any]:
    keys = _dotnet_keys(len(node))
    if not node or node.keys() != set(keys):
        raise codec.wrong_layout(node)
    return [node[key] for key in keys]


class SetCodec(ListCodec):
    name, native = "set", None
    cls: type = set
    usual_stages = Stages(inspected=(0,), hashes=True)
    value_size, cell_size = 216, 48

    def split(self, values: list[Any]) -> tuple[Block, Sequence[DeclaredType]]:
        block = _listed(values)
        if not self.item.has_steady_hashes:
            check_keys(self.item, values, block.columns[0])
        return block, self.held_types

    def fill(self, instances: list[Any], block: Block, columns: Sequence[list[Any]]) -> None:
        try:
            consume(map(set.update, instances, cut(columns[0], block.lengths)))
        except Exception as error:
            raise hashing_failed(error) from error
        self._check_none_lost(instances, columns[0])

    def build(self, block: Block, columns: Sequence[list[Any]]) -> list[Any]:
        try:
            sets = list(map(self.cls, cut(columns[0], block.lengths)))
        except Exception as error:
            raise hashing_failed(error) from error
        self._check_none_lost(sets, columns[0])
        return sets

    def _check_none_lost(self, sets: list[Any], members: list[Any]) -> None:
        # Equal scalars are one member by any measure, as when a migration maps two ids to one.
        if sum(map(len, sets)) != len(members):
            if not all(isinstance(self.item.dispatch(cls).codec, Leaf) for cls in set(map(type, members))):
                if len(sets) > 1 or len(sets[0]) != len(set(map(id, members))):
                    raise Invalid("two members of this set are equal once loaded, so one would be lost.")


class FrozenSetCodec(SetCodec):
    name, cls = "frozenset", frozenset
    identity = False
    usual_stages = Stages(creation=(0,), inspected=(0,), fills=False, hashes=True)


class DequeCodec(ListCodec):
    name, cls, native = "collections.deque", deque, None
    writes = frozenset({list, dict})
    value_size = 760

    def split(self, values: list[Any]) -> tuple[Block, Sequence[DeclaredType]] | None:
        bound, *others = set(map(attrgetter("maxlen"), values))
        return None if others else (_listed(values, () if bound is None else ((MAXLEN, bound),)), self.held_types)

    def layout_of(self, value: deque[Any]) -> Hashable:
        return value.maxlen

    def _unpack_object(self, node: dict[str, Any]) -> Block:
        if node.keys() != {MAXLEN, ITEMS} or type(node[ITEMS]) is not list:
            raise self.wrong_layout(node)
        return _listed([node[ITEMS]], ((MAXLEN, node[MAXLEN]),))

    def open(self, block: Block) -> Sequence[DeclaredType | None]:
        if block.form is not Form.LIST or any(key != MAXLEN for key, _ in block.marks):
            raise self.wrong_layout(block.form)
        for _, bound in block.marks:
            if type(bound) is not int or not max(block.lengths, default=0) <= bound <= sys.maxsize:
                raise Invalid(f"{MAXLEN} must be a whole number, no less than the number of items.")
        return self.held_types

    def fill(self, instances: list[Any], block: Block, columns: Sequence[list[Any]]) -> None:
        bound = dict(block.marks).get(MAXLEN)
        consume(map(deque.__init__, instances, cut(columns[0], block.lengths), repeat(bound)))

    def build(self, block: Block, columns: Sequence[list[Any]]) -> list[Any]:
        return Composite.build(self, block, columns)


class FixedTupleCodec(Composite):
    """A tuple with a declared type for each position. For .NET it is an object: Item1, Item2 and so on."""

    name, cls = "tuple", tuple
    also_reads = frozenset({list, dict})
    identity = False

    def __init__(self, items: Sequence[DeclaredType], for_dotnet: bool) -> None:
        self._items = items
        self._keys = _dotnet_keys(len(items)) if for_dotnet else ()
        self._form = Form.OBJECT if self._keys else Form.ROW
        self.writes = frozenset({dict if self._keys else list})
        self.usual_stages = Stages(creation=tuple(range(len(items))), fills=False)

    def accepts(self, value: Any) -> bool:
        return len(value) == len(self._items)

    def __str__(self) -> str:
        return f"tuple[{', '.join(map(str, self._items)) or '()'}]"

    @property
    def held_types(self) -> Sequence[DeclaredType]:
        return self._items

    def split(self, values: list[Any]) -> tuple[Block, Sequence[DeclaredType]]:
        return self._block(values), self._items

    def unpack(self, nodes: list[Any]) -> Block:
        return self._block([_dotnet_items(self, node) for node in nodes] if type(nodes[0]) is dict else nodes)

    def _block(self, rows: list[Any]) -> Block:
        if set(map(len, rows)) != {len(self._items)}:
            problem = f"expected the {len(self._items)} items of a {self}, got {len(rows[0])}."
            raise Invalid(problem, code=Code.WRONG_TYPE)
        columns = [list(map(itemgetter(index), rows)) for index in range(len(self._items))]
        return Block(self._form, len(rows), columns, self._keys)

    def open(self, block: Block) -> Sequence[DeclaredType | None]:
        if (block.form, block.keys, block.marks, len(block.columns)) != (
            self._form,
            self._keys,
            (),
            len(self._items),
        ):
            raise self.wrong_layout(block.form)
        return self._items

    def build(self, block: Block, columns: Sequence[list[Any]]) -> list[Any]:
        return list(zip(*columns, strict=True)) if columns else [()] * block.size


SEQUENCE_CODECS: dict[type, type[ListCodec]] = {
    codec.cls: codec for codec in (ListCodec, TupleCodec, SetCodec, FrozenSetCodec, DequeCodec)
}
