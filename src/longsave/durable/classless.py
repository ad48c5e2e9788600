"""Plain data with the game's classes taken out of it, so that it can be read as Any by whoever lacks them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from longsave.data.plain import FACTORY, NAME_LISTS, PAIRS, TYPE, VALUE, escape, is_mark, nodes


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
    # Each pass remembers its answers, or many references to one long chain would take quadratic time.
    contents: dict[int, Any] = {}
    for node in everything:
        for key, child in node.items() if type(node) is dict else enumerate(node):
            if type(child) is dict and (key != VALUE or not is_built_in(node.get(TYPE))):
                node[key] = _unwrapped(child, is_built_in, contents)  # A built-in's own box gives it its identity.
    hashing = _Hashing()
    for node in everything:
        for key, child in node.items() if type(node) is dict else enumerate(node):
            if type(child) is dict:
                node[key] = hashing.loadable(child)
    return top[0]


def _unwrapped(node: Any, is_built_in: Callable[[Any], bool], contents: dict[int, Any]) -> Any:
    passed = set()
    while type(node) is dict and VALUE in node and not is_built_in(node.get(TYPE)) and id(node) not in passed:
        if id(node) in contents:
            node = contents[id(node)]
            break
        passed.add(id(node))
        node = node[VALUE]
    contents.update(dict.fromkeys(passed, node))
    return node


class _Hashing:
    """A dict cannot be in a set, so a set of records becomes a list, and a dict keyed by them its pairs."""

    def __init__(self) -> None:
        self._mutable: dict[int, bool] = {}

    def loadable(self, node: dict[str, Any]) -> Any:
        inner = node.get(VALUE, node)
        if node.get(TYPE) in ("set", "frozenset") and type(inner) is list:
            return inner if self._holds_mutable(inner) else node
        pairs = inner.get(PAIRS) if type(inner) is dict else None
        if type(pairs) is not list:
            return node
        if id(pairs) not in self._mutable:
            keys = (pair[0] for pair in pairs if type(pair) is list and pair)
            self._mutable[id(pairs)] = any(map(self._is_mutable, keys))
        return pairs if self._mutable[id(pairs)] else node

    def _is_mutable(self, member: Any) -> bool:
        inner = _members_of(member)
        return _is_container(member) if inner is None else self._holds_mutable(inner)

    def _holds_mutable(self, members: list[Any]) -> bool:
        known = self._mutable
        stack = [] if id(members) in known else [(members, iter(members))]
        known.setdefault(id(members), False)
        while stack:
            for member in stack[-1][1]:
                inner = _members_of(member)
                if inner is not None and id(inner) not in known:
                    known[id(inner)] = False
                    stack.append((inner, iter(inner)))
                    break
                if _is_container(member) if inner is None else known[id(inner)]:
                    known.update((id(holder), True) for holder, _ in stack)
                    return True
            else:
                stack.pop()
        return known[id(members)]


def _members_of(node: Any) -> list[Any] | None:
    is_frozen = type(node) is dict and node.get(TYPE) in ("tuple", "frozenset") and type(node.get(VALUE)) is list
    return node[VALUE] if is_frozen else None


def _is_container(node: Any) -> bool:
    return type(node) is list or (type(node) is dict and TYPE not in node)
