"""The edits of plain data that the ready actions are made of. They keep the marks of a record true."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Any

from longsave.data.plain import (
    MISMATCH,
    NAME_LISTS,
    NODES,
    PAIRS,
    SCALARS,
    TYPE,
    UNSET,
    VALUE,
    Exact,
    copy_plain,
    escape,
    is_mark,
    nodes,
    unescape,
)
from longsave.errors import MigrationFailed
from longsave.schema.paths import Step, check_shape, content, drop, find, holders, put, spots
from longsave.schema.visits import Visits


def unflag_numbers(data: Any) -> tuple[Any, frozenset[type]]:
    """Take the flag off each number and None that broke its annotation, so that migrations can compute with it.

    Also gives their types, which the load must then tolerate.
    """
    top, found = [data], set()
    for node in nodes(top):
        for key, child in node.items() if type(node) is dict else enumerate(node):
            if type(child) is dict and child.get(TYPE) == MISMATCH and type(child.get(VALUE, "")) in SCALARS - {str}:
                node[key] = child[VALUE]
                found.add(type(child[VALUE]))
    return top[0], frozenset(found | {float} if Exact in found else found)


def own_copy(value: Any) -> Any:
    return value if type(value) in SCALARS else copy.deepcopy(value)


def set_field(record: dict[str, Any], name: str, value: Any) -> None:
    put(record, name, value)
    unlist(record, name, (UNSET,))


def erase_field(record: dict[str, Any], name: str) -> None:
    drop(record, name)
    unlist(record, name)


def unlist(record: dict[str, Any], name: str, marks: Iterable[str] = NAME_LISTS) -> list[str]:
    """Take a field's name out of the marks that list it, and say which did."""
    listing = [mark for mark in marks if mark in record and name in record[mark]]
    for mark in listing:
        record[mark] = [other for other in record[mark] if other != name]
        if not record[mark]:
            del record[mark]
    return listing


def enlist(record: dict[str, Any], name: str, marks: list[str]) -> None:
    for mark in marks:
        if mark != UNSET or name not in record:
            record[mark] = [*record.get(mark, ()), name]


def deliver(moves: list[tuple[Any, Any]], steps: list[Step], overwrite: bool = False) -> None:
    """Put each value at `steps` from its base. Records that share the target may each bring the same value."""
    name, filled = str(steps[-1]), set()
    for base, value in moves:
        for record in _made_way(base, steps):
            if (spot := find(record, name)) is None or (overwrite and id(record) not in filled):
                set_field(record, name, copy_plain(value) if None in steps else value)
                filled.add(id(record))
            elif id(record) not in filled:
                raise MigrationFailed(f"{name!r} is there already. Pass overwrite=True to replace it.")
            elif not _is_same(spot[0][spot[1]], value):
                raise MigrationFailed(f"records that share one object have different values for its {name!r}.")


def _made_way(base: Any, steps: list[Step]) -> list[dict[str, Any]]:
    targets = holders(base, [])
    for step, following in zip(steps, steps[1:], strict=False):  # noqa: RUF007
        for node in targets:
            if isinstance(step, str) and isinstance(following, str) and type(node) is dict and not find(node, step):
                set_field(node, step, {})
        targets = [inner for node in targets for inner in holders(node, [step])]
    if (not targets and None not in steps) or any(type(node) is not dict for node in targets):
        raise MigrationFailed("the new path does not lead into an object.")
    return targets


def _is_same(one: Any, other: Any) -> bool:
    return one is other or (type(one) in SCALARS and repr(one) == repr(other))


def unwrapped(node: Any, steps: list[Step]) -> Any:
    """The value at `steps`, to stand in place of all that is around it."""
    for holder, key in spots(node, steps):
        for around in (each for depth in range(len(steps)) for each in holders(node, steps[:depth])):
            entries = (
                around if type(around) is list else [*around.get(PAIRS, ()), *(k for k in around if not is_mark(k))]
            )
            if len(entries) > 1:
                raise MigrationFailed("the values beside it would be lost. Remove them first.")
        return holder[key]
    return node


class Remapping:
    """One run of `remap`, which visits each list and dict once, or `{"A": "B", "B": "A"}` would undo itself."""

    def __init__(self, table: dict[tuple[type, Any], Any], visits: Visits) -> None:
        self._table, self._visits = table, visits
        self._numbers = {str(old): new for (cls, old), new in table.items() if cls is int}

    def run(self, root: Any, steps: list[Step]) -> Any:
        check_shape(root, steps)
        top = [root]
        for holder, key in spots(root, steps) if steps else [(top, 0)]:
            inner = content(holder[key])
            if type(inner) not in NODES:
                self._replace_at(holder, key)
            elif self._is_new(inner):
                self._members(inner)
        return top[0]

    def _replace_at(self, holder: Any, key: Any) -> None:
        if self._visits.is_first_at(holder, key):
            holder[key] = self._value(holder[key])

    def _is_new(self, node: Any) -> bool:
        is_new = id(node) not in self._visits.nodes
        self._visits.nodes[id(node)] = (node, node)
        return is_new

    def _members(self, node: Any) -> None:
        if type(node) is list:
            for index in range(len(node)):
                self._replace_at(node, index)
            return
        for pair in node.get(PAIRS, ()):
            pair[0] = self._value(pair[0])
        entries = {key if is_mark(key) else self._key(key): item for key, item in node.items()}
        if len(entries) < len(node):
            raise MigrationFailed("two keys would become one. Merge them in a function of your own.")
        node.clear()
        node.update(entries)

    def _key(self, key: Any) -> str:
        new = self._numbers[key] if key in self._numbers else self._value(unescape(str(key)))
        if type(new) not in (str, int):
            raise MigrationFailed(f"the key {key!r} cannot become {new!r}. Use a name or a number, or remove it.")
        return escape(str(new))

    def _value(self, value: Any) -> Any:
        if type(value) is dict and VALUE in value:
            if self._is_new(value):
                value[VALUE] = self._value(value[VALUE])
        elif type(value) in SCALARS and (type(value), value) in self._table:
            return own_copy(self._table[type(value), value])
        elif type(value) is str and ", " in value and all(map(str.isalnum, value.replace("_", "").split(", "))):
            return ", ".join(str(self._value(flag)) for flag in value.split(", "))
        return value
