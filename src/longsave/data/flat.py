"""Plain data as a shallow tree that any encoder can write, and back.

Data with shared or very deep values, or scalars that encoders choke on, becomes
`{"$root": ..., "$shared": [...]}`. Other data is its own flat form.
"""

from __future__ import annotations

import math
import re
from typing import Any

from longsave.data.plain import NODES, REF, ROOT, SCALARS, SHARED, TYPE, VALUE, children, nodes
from longsave.data.unfolding import LONG_TEXT, OWN_LISTS, check_repeats
from longsave.errors import CorruptData, SchemaMismatch
from longsave.limits import Limits, too_deep

BIG_INT, TEXT = "$int", "$text"

_SHARABLE = NODES | {str}
_TEXT_KEY = "$text:"
_DEFAULT_LIMITS = Limits()
_MAX_NESTING = 48
_MAX_INT_BITS = 13_000  # Just under 4,000 digits. Longer ones go in hexadecimal, which parses in linear time.
_SURROGATE = re.compile("[\ud800-\udfff]")


def flatten(root: Any, *, shares_text: bool = False) -> Any:
    """The flat form. `root` is left as it is. `shares_text` stores long text once, which needs format 2."""
    return _Flattening(root, shares_text).run()


def is_flattened(tree: Any) -> bool:
    return type(tree) is dict and ROOT in tree


def link(tree: Any, limits: Limits = _DEFAULT_LIMITS) -> Any:
    """The plain data of a flat form, which is used up."""
    if not is_flattened(tree):
        return tree
    shared = tree.get(SHARED)
    if type(shared) is not list or not all(type(node) in _SHARABLE and not _is_stand_in(node) for node in shared):
        raise CorruptData(f"{SHARED} is not a list of lists, objects and texts.")
    top = [tree[ROOT]]
    waiting = [top, *(node for node in shared if type(node) is not str)]
    may_repeat = any(type(node) is dict and VALUE in node for node in shared)
    try:
        while waiting:
            node = waiting.pop()
            if type(node) is dict and _TEXT_KEY in "".join(node):
                entries = list(node.items())
                node.clear()
                node.update((_unspell_key(key), child) for key, child in entries)
            for key, child in node.items() if type(node) is dict else enumerate(node):
                if type(child) in NODES:
                    if _is_stand_in(child):
                        node[key] = _resolve(child, shared)
                        may_repeat = may_repeat or key in OWN_LISTS
                    else:
                        waiting.append(child)
    except (TypeError, ValueError, AttributeError) as error:
        raise CorruptData(f"an escaped value is malformed ({error}).") from None
    return (check_repeats(top, limits) if may_repeat else top)[0]


def check_tree(tree: Any, limits: Limits) -> Any:
    """Refuse what is not plain data, or is too deep, in what a foreign parser made."""
    level, depth = [tree], 0
    while level:
        if not set(map(type, level)) <= SCALARS | NODES:
            raise CorruptData("it holds something that is not plain data.")
        holders = list({id(node): node for node in level if type(node) in NODES}.values())
        if holders and (depth := depth + 1) > limits.max_depth:
            raise too_deep(limits.max_depth)
        if not all(type(key) is str for node in holders if type(node) is dict for key in node):
            raise CorruptData("it has a key that is not text.")
        level = [child for node in holders for child in children(node)]
    return tree


def _is_stand_in(node: Any) -> bool:
    return type(node) is dict and len(node) == 1 and (REF in node or BIG_INT in node or TEXT in node)


def _resolve(stand_in: dict[str, Any], shared: list[Any]) -> Any:
    ((mark, content),) = stand_in.items()
    if mark == BIG_INT:
        return int(content, 16)
    if mark == TEXT:
        return _unspell(content)
    if type(content) is not int or not 0 <= content < len(shared):
        raise CorruptData(f"a {REF} points outside {SHARED}.")
    return shared[content]


def _spell(text: str) -> str:
    return text.encode("unicode_escape").decode("ascii")


def _unspell(text: str) -> str:
    return text.encode("ascii").decode("unicode_escape")


def _unspell_key(key: str) -> str:
    if not key.startswith(_TEXT_KEY):
        return key
    if is_utf8(text := _unspell(key.removeprefix(_TEXT_KEY))):
        raise ValueError(f"a {_TEXT_KEY} key needs no escaping")
    return text


class _Flattening:
    def __init__(self, root: Any, shares_text: bool) -> None:
        self._root = root
        self._numbers: dict[int, int] = {}
        self._table: list[Any] = []
        self._escaped = False
        self._shared: set[int] = set()
        self._texts: dict[str, int | None] = {}
        seen = {id(root)}
        texts: set[str] = set()
        for node in nodes(root):
            for child in children(node):
                if type(child) in NODES:
                    (self._shared if id(child) in seen else seen).add(id(child))
                elif shares_text and type(child) is str and len(child) >= LONG_TEXT:
                    if child in texts:
                        self._texts[child] = None
                    texts.add(child)

    def run(self) -> Any:
        top = self._value(self._root, 0)
        # The table grows meanwhile.
        shared = [node if type(node) is str else self._content(node, 1) for node in self._table]
        return {ROOT: top, SHARED: shared} if shared or self._escaped else top

    def _value(self, value: Any, depth: int) -> Any:
        cls = type(value)
        if cls in NODES:
            if depth < _MAX_NESTING and id(value) not in self._shared:
                return self._content(value, depth + 1)
            number = self._numbers.setdefault(id(value), len(self._table))
            if number == len(self._table):
                self._table.append(value)
            return {REF: number}
        if cls is str:
            if not value.isascii() and _SURROGATE.search(value):
                self._escaped = True
                return {TEXT: _spell(value)}
            if value in self._texts:
                if self._texts[value] is None:
                    self._texts[value] = len(self._table)
                    self._table.append(value)
                return {REF: self._texts[value]}
        elif cls is int:
            if value.bit_length() > _MAX_INT_BITS:
                self._escaped = True
                return {BIG_INT: format(value, "x")}
        elif cls is float:
            if not math.isfinite(value):
                return {TYPE: "float", VALUE: spell_float(value)}
        elif cls not in SCALARS:
            raise SchemaMismatch(f"a {cls.__name__} is not plain data. Use to_data() to make it so.", value=value)
        return value

    def _content(self, node: Any, depth: int) -> Any:
        if type(node) is list:
            return [self._value(child, depth) for child in node]
        return {self._key(key): self._value(child, depth) for key, child in node.items()}

    def _key(self, key: Any) -> str:
        if type(key) is not str:
            raise SchemaMismatch(f"the key {key!r} is not text, as keys in plain data are.", value=key)
        if is_utf8(key):
            return key
        self._escaped = True
        return _TEXT_KEY + _spell(key)


def is_utf8(text: str) -> bool:
    return text.isascii() or not _SURROGATE.search(text)


def spell_float(value: float) -> str:
    """The text for an infinity or NaN, as .NET spells it."""
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
