"""A provider's data as Workes.SaveSystem reads it: a tree with no reserved keys, in which `$` is a character.

Where that tree says less than our own form does, the file has both. .NET passes over ours, and drops it when it saves:
`{"SchemaVersion": 1, "Data": tree, "Longsave": {"Of": the tree's SHA-256, "Data": our form}}`.
"""

from __future__ import annotations

import hashlib
import re
from typing import Any

import msgspec

from longsave.data.document import Document
from longsave.data.flat import flatten, is_utf8, link
from longsave.data.links import split_links
from longsave.data.plain import (
    FACTORY,
    ITEMS,
    MAXLEN,
    MISMATCH,
    NAME_LISTS,
    NODES,
    PAIRS,
    ROOT,
    SHARED,
    TYPE,
    VALUE,
    escape,
    is_mark,
    unescape,
)
from longsave.errors import Code, SchemaMismatch
from longsave.formats.hand_edited import UNREADABLE
from longsave.formats.json import JsonCodec, compact, parse_envelope
from longsave.formats.serializer import SerializerContext
from longsave.limits import Limits, too_many_bytes

OURS = "Longsave"

_DEEPEST = 60  # Newtonsoft reads 64 levels, and the metadata has three around the menu data.
_LONGEST_INT = 4000
_NEEDLESS = (TYPE, FACTORY, *NAME_LISTS)
_NEWTONSOFTS = ("$id", "$ref", "$type", "$values")
_ZONED = re.compile(r"((?:\d{4}-\d\d-\d\dT)?\d\d:\d\d:\d\d(?:\.\d+)?(?:[+-]\d\d:\d\d(:[\d.]+)?)?)(?:\[[^\[\]]+\])+")


def may_need_changes(raw: bytes) -> bool:
    """Most files are as .NET reads them already, and this spares those a second look."""
    return b'"$' in raw or b']"' in raw or b'"Item8"' in raw


def refusal(path: str, problem: str, hint: str) -> SchemaMismatch:
    error = SchemaMismatch(
        f"this save is shared with .NET, which would misread {problem}.",
        hint=f"{hint} To stop sharing, write a format that .NET does not read, such as Binary().",
        code=Code.UNSAVABLE,
        path=path.removeprefix("."),
    )
    return error.within(f"at {error.path or 'the root'}")


def write_shared(document: Document, context: SerializerContext, *, trusts_names: bool) -> bytes:
    data = document.plain()
    theirs, ours = compact(tree_for_dotnet(data, context.limits, trusts_names=trusts_names)), compact(flatten(data))
    envelope = {"SchemaVersion": context.version, "Data": msgspec.Raw(theirs)}
    if theirs != ours:
        envelope[OURS] = {"Of": hashlib.sha256(theirs).hexdigest(), "Data": msgspec.Raw(ours)}
    return compact(envelope)


def has_our_form(raw: bytes) -> bool:
    return b',"%b":{"Of":' % OURS.encode() in raw


def read_shared(raw: bytes, context: SerializerContext) -> tuple[int, Document] | None:
    """None if the file means the same under our own rules."""
    if not has_our_form(raw) and b'"$' not in raw and b"\\u0024" not in raw:
        return None
    limits = context.limits
    version, theirs = JsonCodec(None).read_tree(raw, context)
    ours = parse_envelope(raw, limits).get(OURS)
    # After an edit by hand, our form is out of date.
    if type(ours) is dict and ours.get("Of") == hashlib.sha256(compact(theirs)).hexdigest():
        return version, Document.of_plain(link(ours.get("Data"), limits))
    return version, Document.of_plain(link(tree_from_dotnet(theirs), limits))


def tree_from_dotnet(node: Any) -> Any:
    """Flat data. What only we could have written is left as it is, as in a save that was put together by hand."""
    if type(node) is dict and not (TYPE in node or node.keys() in ({ROOT, SHARED}, {UNREADABLE})):
        return {escape(key): tree_from_dotnet(child) for key, child in node.items()}
    return list(map(tree_from_dotnet, node)) if type(node) is list else node


def tree_for_dotnet(data: Any, limits: Limits, *, trusts_names: bool = True) -> Any:
    """`trusts_names` says that each value with a `$type` is known to be exactly of its declared class."""
    return _Unsharing(limits, trusts_names).value(split_links(data)[0], "")


class _Unsharing:
    def __init__(self, limits: Limits, trusts_names: bool) -> None:
        self._limits, self._trusts_names = limits, trusts_names
        self._around: set[int] = set()
        self._bytes_left = limits.max_bytes

    def value(self, node: Any, path: str) -> Any:
        self._bytes_left -= len(node) if type(node) is str else 64  # Copies of copies can double at each level.
        if self._bytes_left < 0:
            raise too_many_bytes(self._limits.max_bytes)
        if type(node) not in NODES:
            return _scalar(node, path)
        if id(node) in self._around:
            raise refusal(path, "a link back to an object that holds it", "Store an id in its place.")
        if len(self._around) >= _DEEPEST:
            raise refusal(path, f"data that is more than {_DEEPEST} levels deep", "Keep the objects in a list.")
        self._around.add(id(node))
        if type(node) is list:
            tree: Any = [self.value(child, f"{path}[{index}]") for index, child in enumerate(node)]
        else:
            tree = self._object(node, path)
        self._around.remove(id(node))
        return tree

    def _object(self, node: dict[str, Any], path: str) -> Any:
        if ", " in str(node.get(TYPE)):  # Newtonsoft's own "Namespace.Class, Assembly", in data that is carried.
            return node
        marks = set(filter(is_mark, node))
        if node.get(TYPE) == MISMATCH:
            raise refusal(path, "a value that does not match its annotation", "Fix the value.")
        if TYPE in marks and (type(node.get(VALUE)) in NODES or not self._trusts_names):
            hint = 'Declare exactly that type, in a Schema with naming="pascal".'
            raise refusal(path, f"a {node[TYPE]} that is stored with the name of its class", hint)
        if marks in ({VALUE}, {TYPE, VALUE}, {MAXLEN, ITEMS}, {FACTORY, ITEMS}):
            return self.value(node[VALUE if VALUE in node else ITEMS], path)
        if PAIRS in marks:
            raise refusal(path, "the keys of this dict", "Use text, ints or the members of one enum as its keys.")
        if marks.difference(_NEEDLESS):
            raise refusal(path, "an object that is saved through pickling hooks", "Give the Schema a Converter.")
        if list(node)[:8] == [f"Item{number}" for number in range(1, 9)]:
            raise refusal(path, "a tuple of more than seven items", "Use a list or a record.")
        tree = {}
        for key, child in node.items():
            if key not in marks:
                if (name := _scalar(unescape(key), path)) in _NEWTONSOFTS or name in tree:
                    raise refusal(path, f"the key {name!r}", "Choose another key.")
                tree[name] = self.value(child, f"{path}.{name}" if name.isidentifier() else f"{path}[{name!r}]")
        return tree


def _scalar(value: Any, path: str) -> Any:
    if type(value) is int and value.bit_length() > _LONGEST_INT:
        raise refusal(path, "so long a number", "Store it as text.")
    if type(value) is not str:
        return value
    if not is_utf8(value):
        raise refusal(path, "text with a lone surrogate", "Store it as bytes.")
    if value.endswith("]") and (zoned := _ZONED.fullmatch(value)):
        if zoned[2]:
            raise refusal(path, "an offset from UTC that has seconds", "Convert it to UTC.")
        return zoned[1]
    return value
