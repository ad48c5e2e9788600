"""From what a pickle describes to the plain data that a save under `Any` would hold."""

from __future__ import annotations

import enum
import struct
from collections.abc import Iterable
from typing import Any

from longsave.data.plain import NODES, PAIRS, PICKLED, SCALARS, TYPE, VALUE, escape
from longsave.data.unfolding import CELL
from longsave.errors import CorruptData, describe
from longsave.importing.changes import Changes
from longsave.importing.pickles import instances
from longsave.importing.pickles.graph import Call, Entries, Global, Members, Unsupported
from longsave.importing.pickles.kinds import numpy, pandas, pygame, standard, uncommon
from longsave.importing.pickles.names import Names
from longsave.importing.walk import is_wrapper, tagged
from longsave.limits import Budget
from longsave.types.base import Invalid
from longsave.types.records.access import class_attribute
from longsave.types.records.origin import is_standard_module
from longsave.types.records.protocol import BY_NAME, GLOBAL

_NODE_SIZE, _CELL_SIZE = 320, 96  # With what is noted of each while the import runs.
_MALFORMED = (TypeError, ValueError, AttributeError, LookupError, ArithmeticError, struct.error)


class Translation:
    """A node is given out at once, and what it holds is translated later, so that depth and cycles are no trouble.

    `links` has every list and dict that stands for a value. One that is a mutable object has the same name in every
    translation of one file. `foreign` has the path of each class or function that no schema allows, by its `$type`.
    `guessed_keys` has today's name for each attribute that was given the name that old migrations would know.
    """

    def __init__(self, names: Names, changes: Changes, budget: Budget, is_pascal: bool) -> None:
        self.names, self.changes, self.budget, self.is_pascal = names, changes, budget, is_pascal
        self.links: dict[str, Any] = {}
        self.foreign: dict[str, str] = {}
        self.guessed_keys: dict[tuple[type, str], str] = {}
        self.members: dict[type, list[tuple[Any, Any]]] = {}  # Each member of an enum, with its value as pickled.
        self._made: dict[int, tuple[Any, Any]] = {}
        self._references: dict[str, Any] = {}
        self._waiting: list[tuple[Any, Any, Any]] = []

    def run(self, root: Any) -> Any:
        top = self.listed([root])
        while self._waiting:
            holder, key, value = self._waiting.pop()
            holder[key] = self.node(value)
        return top[0]

    def put(self, holder: Any, key: Any, value: Any) -> None:
        """Have `holder[key]` be the node for `value`."""
        self.budget.spend(_CELL_SIZE)
        holder[key] = value
        if type(value) not in SCALARS:
            self._waiting.append((holder, key, value))

    def listed(self, values: Iterable[Any]) -> list[Any]:
        node = list(values)
        self.budget.spend(len(node) * _CELL_SIZE)
        self._waiting += [(node, index, value) for index, value in enumerate(node) if type(value) not in SCALARS]
        return node

    def mapping(self, pairs: list[tuple[Any, Any]]) -> dict[str, Any]:
        if not all(type(key) is str for key, _ in pairs):
            return {PAIRS: list(map(self.listed, pairs))}
        self.budget.spend(len(pairs) * _CELL_SIZE // 2)
        return self.named({escape(key): value for key, value in pairs})

    def named(self, values: dict[str, Any]) -> dict[str, Any]:
        node: dict[str, Any] = {}
        for key, value in values.items():
            self.put(node, key, value)
        return node

    def node(self, value: Any) -> Any:
        if id(value) in self._made:
            return self._made[id(value)][1]
        self.budget.spend(_NODE_SIZE + (value.width * CELL if type(value) is Call else 0))
        try:
            node = self._translated(value)
        except Unsupported as what:
            node = self.refused(str(what))
        except (Invalid, *_MALFORMED) as error:
            name = value.function if type(value) is Call else value
            problem = error.problem if isinstance(error, Invalid) else f"{describe(error)[:200]}."
            raise CorruptData(
                f"a {name if type(name) is Global else 'value'} in it cannot be read: {problem}"
            ) from None
        inner = node[VALUE] if is_wrapper(node) else node
        if type(inner) in NODES:
            # A save gives each holder its own copy of an immutable value, which a migration may then edit in place.
            if self._is_immutable(value):
                self.links[f"{id(self)}-{len(self.links)}"] = inner
            else:
                self.links[str(id(value))], self._made[id(value)] = inner, (value, node)
        return node

    def _is_immutable(self, value: Any) -> bool:
        if type(value) is Call and type(value.function) is Global and value.state is None and value.is_new:
            known = self.names.class_of(value.function)
            return known is not None and issubclass(known.cls, tuple) and hasattr(known.cls, "_fields")
        return type(value) is tuple or (type(value) is Members and value.is_frozen)

    def _translated(self, value: Any) -> Any:
        match value:
            case list():
                return self.listed(value)
            case tuple():
                return tagged("tuple", self.listed(value))
            case Entries(pairs):
                return self.mapping(pairs)
            case Members(items, is_frozen):
                return tagged("frozenset" if is_frozen else "set", self.listed(items))
            case bytes():
                return tagged("bytes", standard.base64(self, value))
            case bytearray():
                return tagged("bytearray", {VALUE: standard.base64(self, value)})
            case Global():
                return self._reference(value)
            case Call():
                for known in (standard, uncommon, numpy, pygame, pandas) if type(value.function) is Global else ():
                    if (node := known.translate(self, value)) is not None:
                        return node
                return instances.translate(self, value)
        return value

    def _reference(self, name: Global) -> Any:
        """A class, a function or an object that was pickled by its name."""
        if (known := self.names.class_of(name)) is not None:
            return tagged("type", known.tag)
        if name.path in uncommon.CONSTANTS:
            return tagged(uncommon.CONSTANTS[name.path], None)
        if is_standard_module(name.module):
            return self.refused(name.path)
        owner, short = self.names.owner_of(name), name.name.rpartition(".")[2]
        if owner is not None and issubclass(owner.cls, enum.Enum) and not callable(getattr(owner.cls, short, None)):
            return tagged(owner.tag, short)
        if owner is not None and isinstance(method := class_attribute(owner.cls, short), classmethod):
            function = self.names.stored_function(method.__func__) or name.name
            return tagged("method", {"self": tagged("type", owner.tag), "function": tagged("function", function)})
        if name.path not in self._references:
            self._references[name.path] = self.names.function(name.module, name.name) or self.names.singleton(name)
        found = self._references[name.path]
        if isinstance(found, str):
            return tagged("function", found)
        if found is not None:
            return {TYPE: found.tag, PICKLED: BY_NAME, GLOBAL: name.name}
        return tagged("type", short) if short.lstrip("_")[:1].isupper() else tagged("function", name.name)

    def refused(self, what: str) -> dict[str, Any]:
        """A node that the loader refuses, unless a migration removes it or its attribute is transient."""
        tag = f"pickle:{what}"
        self.foreign[tag] = what
        return {TYPE: tag}
