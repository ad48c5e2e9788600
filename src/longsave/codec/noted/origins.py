"""The class that each piece of data had when it was saved, found by its identity, since a migration may move it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from longsave.codec.noted.note import ITEM, KEY, STORED_AS, Note, StoredClass, StoredType, form_of
from longsave.data.plain import ITEMS, NODES, PAIRS, TYPE, VALUE, is_mark

_Spot = tuple[Any, Any, StoredType]


class Origins:
    """Make it before any migration runs. Noted text is replaced by equal text that is an object of its own.

    Numbers and single characters have no identity, so only their place tells their class.
    """

    def __init__(self, note: Note, data: Any) -> None:
        self.note, self.by_name = note, note.by_name()
        self._found: dict[int, tuple[Any, StoredClass]] = {}
        self._copies: dict[tuple[str, str], str] = {}
        top = [data]
        waiting: list[_Spot] = [(top, 0, note.types[0])]
        seen: set[tuple[int, int]] = set()
        while waiting:
            holder, key, stored_type = waiting.pop()
            node = holder[key]
            if type(node) is str and stored_type:
                self._note_text(holder, key, note.class_of(stored_type, node))
            elif type(node) in NODES:
                # Of a shared node's holders, only some may tell its class.
                stored = note.class_of(stored_type, node) or self.by_name.get(form_of(node))
                if (id(node), id(stored)) not in seen:
                    seen.add((id(node), id(stored)))
                    waiting += self._enter(node, stored)

    def of(self, node: Any) -> StoredClass | None:
        found = self._found.get(id(node))
        return None if found is None else found[1]

    def _note_text(self, holder: Any, key: Any, stored: StoredClass | None) -> None:
        if stored is not None and len(text := holder[key]) > 1:
            if (text, stored.name) not in self._copies:
                self._copies[text, stored.name] = copy = text[:1] + text[1:]
                self._found[id(copy)] = copy, stored
            holder[key] = self._copies[text, stored.name]

    def _enter(self, node: Any, stored: StoredClass | None) -> Iterator[_Spot]:
        if stored is not None:
            self._found.setdefault(id(node), (node, stored))
        if type(node) is dict and VALUE in node and node.keys() <= {TYPE, VALUE}:
            if stored is None or STORED_AS in stored.held or type(node[VALUE]) not in NODES:
                yield node, VALUE, self._held(stored, STORED_AS)
                return
            node = node[VALUE]
        elif stored is not None and STORED_AS in stored.held:  # A converted value and its content have one node.
            stored = self.note.class_of(self._held(stored, STORED_AS), node)
        yield from self._content(node, stored)

    def _content(self, node: Any, stored: StoredClass | None) -> Iterator[_Spot]:
        if type(node) is dict and type(node.get(ITEMS)) in NODES and TYPE not in node:
            node = node[ITEMS]
        if type(node) is list:
            yield from ((node, index, self._held(stored, ITEM, str(index))) for index in range(len(node)))
            return
        for key, child in node.items():
            if key == PAIRS and type(child) is list:
                for pair in (pair for pair in child if type(pair) is list and len(pair) == 2):
                    yield from [(pair, 0, self._held(stored, KEY)), (pair, 1, self._held(stored, VALUE))]
            else:
                yield node, key, {} if is_mark(key) else self._held(stored, key, VALUE)

    def _held(self, stored: StoredClass | None, *slots: str) -> StoredType:
        return {} if stored is None else self.note.held_by(stored, *slots)
