"""A hash of what a value is, whatever the order of its dicts, sets and fields, and whatever it shares."""

from __future__ import annotations

import hashlib
from typing import Any

from longsave.data.columns import Columnar
from longsave.data.expand import expand
from longsave.data.plain import NAME_LISTS, NODES, PAIRS, TYPE, VALUE, children
from longsave.errors import SchemaMismatch

_UNORDERED = ("set", "frozenset")
_ORDERED = "collections.OrderedDict"


def digest_of(columns: Columnar) -> bytes:
    top = [expand(columns, tagged=True)]
    hashes: dict[int, list[bytes] | None] = {id(top): None}  # None marks the nodes that are under way.
    done: dict[int, bytes] = {}
    stack = [(top, children(top))]
    while stack:
        node, rest = stack[-1]
        for child in rest:
            if type(child) in NODES and id(child) not in done:
                if id(child) in hashes:
                    raise SchemaMismatch("a value with a cycle has no digest. Hash its encoded bytes instead.")
                hashes[id(child)] = None
                stack.append((child, children(child)))
                break
        else:
            stack.pop()
            parts = [done[id(child)] if type(child) in NODES else _of_scalar(child) for child in children(node)]
            hashes[id(node)] = parts
            done[id(node)] = _hash(b"L", parts) if type(node) is list else _of_object(node, parts, hashes)
    return done[id(top)]


def _hash(kind: bytes, parts: list[bytes]) -> bytes:
    return hashlib.sha256(b"".join([kind, *parts])).digest()


def _of_scalar(value: Any) -> bytes:
    if isinstance(value, str):
        return _hash(b"S", [value.encode("utf-8", "surrogatepass")])
    if isinstance(value, float):
        return _hash(b"F", [value.hex().encode()])
    return _hash(b"I", [b"%x" % value]) if type(value) is int else _hash(b"C", [repr(value).encode()])


def _of_object(node: Any, parts: list[bytes], hashes: dict[int, Any]) -> bytes:
    if node.keys() == {VALUE}:
        return parts[0]
    entries = dict(zip(node, parts, strict=True))
    name, inner = node.get(TYPE), node.get(VALUE)
    for mark in (PAIRS, *NAME_LISTS):
        if type(node.get(mark)) is list:
            entries[mark] = _hash(b"U", sorted(hashes[id(node[mark])]))
    if name in _UNORDERED and type(inner) is list:
        entries[VALUE] = _hash(b"U", sorted(hashes[id(inner)]))
    elif name == _ORDERED and type(inner) is dict:
        in_order = hashes[id(inner[PAIRS])] if PAIRS in inner else [*map(_of_scalar, inner), *hashes[id(inner)]]
        entries[VALUE] = _hash(b"L", in_order)
    return _hash(b"O", sorted(_of_scalar(key) + part for key, part in entries.items()))
