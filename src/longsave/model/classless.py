"""Plain data with the game's classes taken out of it, so that it can be read as Any by whoever lacks them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from longsave.data.plain import FACTORY, NAME_LISTS, NODES, PAIRS, TYPE, VALUE, escape, is_mark, nodes


def without_classes(data: Any, is_built_in: Callable[[Any], bool]) -> Any:
    """Records become dicts, enums their names, and converted values their data. `data` is used up."""
    top = [data]
    everything = nodes(top)
    for node in everything:
        if type(node) is dict and VALUE not in node:
            is_record = TYPE in node
            for mark in (TYPE, *NAME_LISTS):
                node.pop(mark, None)
            if is_record:
                node.update([(escape(key), node.pop(key)) for key in list(node) if is_mark(key)])
            if node.get(FACTORY) is not None and not is_built_in(node[FACTORY]):
                node[FACTORY] = None
    for node in everything:
        for key, child in node.items() if type(node) is dict else enumerate(node):
            if key != VALUE or not is_built_in(node.get(TYPE)):  # A built-in's own box gives it its identity.
                node[key] = _unwrapped(child, is_built_in)
    for node in everything:
        for key, child in node.items() if type(node) is dict else enumerate(node):
            if type(child) is dict:
                node[key] = _hashable(child)
    return top[0]


def _unwrapped(node: Any, is_built_in: Callable[[Any], bool]) -> Any:
    seen = set()
    while type(node) is dict and VALUE in node and not is_built_in(node.get(TYPE)) and id(node) not in seen:
        seen.add(id(node))
        node = node[VALUE]
    return node


def _hashable(node: dict[str, Any]) -> Any:
    """A dict cannot be in a set, so a set of records becomes a list, and a dict keyed by them its pairs."""
    inner = node.get(VALUE, node)
    if node.get(TYPE) in ("set", "frozenset") and type(inner) is list:
        return inner if _holds_mutable(inner) else node
    pairs = inner.get(PAIRS) if type(inner) is dict else None
    if type(pairs) is list and _holds_mutable([pair[0] for pair in pairs if type(pair) is list and pair]):
        return pairs
    return node


def _holds_mutable(members: list[Any]) -> bool:
    seen = set()
    members = list(members)
    for member in members:
        if type(member) in NODES and id(member) not in seen:
            seen.add(id(member))
            if type(member) is list or TYPE not in member:
                return True
            if member[TYPE] in ("tuple", "frozenset") and type(member.get(VALUE)) is list:
                members += member[VALUE]
    return False
