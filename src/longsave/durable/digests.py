"""A hash of what a value is, whatever the order of its dicts, sets and fields, and whatever it shares."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from longsave.data.columns import Columnar
from longsave.data.expand import expand
from longsave.data.plain import NAME_LISTS, NODES, PAIRS, TYPE, VALUE, children, escape
from longsave.errors import SchemaMismatch

_HashOf = Callable[[Any], bytes]

_UNORDERED = ("set", "frozenset")
_ORDERED = "collections.OrderedDict"


def digest_of(columns: Columnar) -> bytes:
    """docs/formats.md specifies it. It can never change, as games store and sign digests."""
    top = [expand(columns, tagged=True)]
    done: dict[int, bytes] = {}
    entered = {id(top)}

    def hash_of(value: Any) -> bytes:
        return done[id(value)] if type(value) in NODES else _of_scalar(value)

    stack = [(top, children(top))]
    while stack:
        node, rest = stack[-1]
        for child in rest:
            if type(child) in NODES and id(child) not in done:
                if id(child) in entered:
                    raise SchemaMismatch("a value with a cycle has no digest. Hash its encoded bytes instead.")
                entered.add(id(child))
                stack.append((child, children(child)))
                break
        else:
            stack.pop()
            done[id(node)] = _hash(b"L", map(hash_of, node)) if type(node) is list else _of_object(node, hash_of)
    return hash_of(top[0])


def _hash(kind: bytes, parts: Iterable[bytes]) -> bytes:
    return hashlib.sha256(b"".join([kind, *parts])).digest()


def _of_scalar(value: Any) -> bytes:
    if isinstance(value, str):
        return _hash(b"S", [value.encode("utf-8", "surrogatepass")])
    if isinstance(value, float):
        return _hash(b"F", [value.hex().encode()])
    return _hash(b"I", [b"%x" % value]) if type(value) is int else _hash(b"C", [repr(value).encode()])


def _of_object(node: Any, hash_of: _HashOf) -> bytes:
    if node.keys() == {VALUE}:  # A box, which only says that a value is shared.
        return hash_of(node[VALUE])
    name, inner = node.get(TYPE), node.get(VALUE)
    if name in _UNORDERED and type(inner) is list:
        return _hash(b"U", [hash_of(name), *sorted(map(hash_of, inner))])
    if name == _ORDERED and type(inner) is dict:
        return _hash(b"P", _entries(inner, hash_of))
    return _hash(b"O", sorted(_entries(node, hash_of)))


def _entries(node: dict[str, Any], hash_of: _HashOf) -> Iterator[bytes]:
    """The same whether a dict was written as an object or as pairs."""
    for key, value in node.items():
        if key == PAIRS and type(value) is list and all(type(pair) is list and len(pair) == 2 for pair in value):
            yield from (hash_of(escape(k) if type(k) is str else k) + hash_of(v) for k, v in value)
        elif key in NAME_LISTS and type(value) is list:
            yield hash_of(key) + _hash(b"U", sorted(map(hash_of, value)))
        else:
            yield hash_of(key) + hash_of(value)
