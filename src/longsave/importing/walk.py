"""Going through plain data beside its declared types, so as to edit it in place."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from longsave.data.plain import ITEMS, MISMATCH, NAME_LISTS, NODES, PAIRS, PICKLED, SCALARS, TYPE, VALUE, is_mark
from longsave.types.base import Codec, Invalid, Leaf
from longsave.types.declared import DeclaredType
from longsave.types.kinds.converters import Converted
from longsave.types.kinds.mappings import DictCodec
from longsave.types.kinds.sequences import FixedTupleCodec, ListCodec
from longsave.types.records.protocol import BY_CALL, BY_NAME, BY_STATE
from longsave.types.records.record import Field, Record

Spot = tuple[Any, Any, DeclaredType | None]
"""A list or dict, an index or key of it, and the type that is declared there, if any is today."""


def tagged(name: str, data: Any) -> dict[str, Any]:
    return {TYPE: name, VALUE: data}


def flagged(node: Any) -> dict[str, Any]:
    return tagged(MISMATCH, node)


def tag_of(node: Any) -> str | None:
    name = node.get(TYPE) if type(node) is dict else None
    return name if type(name) is str else None


def is_wrapper(node: Any) -> bool:
    return type(node) is dict and len(node) == 2 and TYPE in node and VALUE in node


def is_gone(holder: Any, key: Any) -> bool:
    """A shared dict may have been reshaped, by way of another holder, since its spots were noted."""
    return type(holder) is dict and key not in holder


def distinct(text: str) -> str:
    """An equal text that is an object of its own, even if it is one character long, so that its `id` can be noted."""
    return "".join([text, ""])


def codec_for(node: Any, declared: DeclaredType) -> Codec | None:
    """What the loader would read the node as. None if it would refuse it, or if the node is a ready value."""
    try:
        if (name := tag_of(node)) is not None:
            entry = declared.named(name)
        elif type(node) in SCALARS or type(node) in NODES:
            entry = declared.natural.get(type(node)) or declared.untagged(node)
        else:
            entry = None
    except Invalid:
        return None
    return None if entry is None else entry.codec


class Walk:
    """Visits what each node holds once for each codec that reads it. It has no recursion, as data may be any depth."""

    def __init__(self) -> None:
        self._entered: dict[tuple[int, Codec | None], Any] = {}
        self._fields: dict[Record, dict[str, Field]] = {}

    def enter(self, node: Any, codec: Codec | None) -> bool:
        """Whether the node holds anything, and is met for the first time."""
        inner = node[VALUE] if is_wrapper(node) else node
        if type(inner) not in NODES or isinstance(codec, Leaf) or (id(inner), codec) in self._entered:
            return False
        self._entered[id(inner), codec] = inner
        return True

    def fields_of(self, record: Record) -> dict[str, Field]:
        """By their stored names."""
        if record not in self._fields:
            self._fields[record] = {field.key: field for field in record.fields.saved.values()}
        return self._fields[record]

    def inside(self, node: Any, codec: Codec | None, anything: DeclaredType | None) -> Iterator[Spot]:
        """`anything` is the type for what the codec says nothing of. A field that a record lacks has None."""
        if is_wrapper(node):
            node = node[VALUE]
        if isinstance(codec, Converted):
            codec = None
        if isinstance(codec, DictCodec | ListCodec) and type(node) is dict and type(node.get(ITEMS)) in NODES:
            yield from ((node, key, anything) for key in node if key != ITEMS)
            node = node[ITEMS]
        if type(node) is list:
            held = codec.held_types if isinstance(codec, ListCodec | FixedTupleCodec) else [anything]
            if isinstance(codec, FixedTupleCodec):
                yield from ((node, index, held[index] if index < len(held) else None) for index in range(len(node)))
            else:
                yield from ((node, index, held[0]) for index in range(len(node)))
        elif isinstance(codec, Record):
            yield from self._in_record(node, codec, anything)
        else:
            key_type, value_type = codec.held_types if isinstance(codec, DictCodec) else (anything, anything)
            for key, child in list(node.items()):
                if key == PAIRS and type(child) is list:
                    for pair in child:
                        if type(pair) is list and len(pair) == 2:
                            yield from ((pair, 0, key_type), (pair, 1, value_type))
                elif key != TYPE and key not in NAME_LISTS:
                    yield node, key, anything if is_mark(key) else value_type

    def _in_record(self, node: dict[str, Any], record: Record, anything: DeclaredType | None) -> Iterator[Spot]:
        fields = {} if is_raw(node) else self.fields_of(record)
        for key in list(node):
            if key in fields:
                yield node, key, fields[key].declared
            elif key != TYPE and key not in NAME_LISTS:
                yield node, key, record.fields.extras if is_mark(key) or is_raw(node) else None


def is_raw(node: dict[str, Any]) -> bool:
    """Whether the class's own code gets these attributes, so that its annotations say nothing of them."""
    return node.get(PICKLED) in (BY_STATE, BY_CALL, BY_NAME)
