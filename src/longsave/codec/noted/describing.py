"""Making the note for a value that has been written."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

from longsave.codec.noted.class_defaults import class_defaults
from longsave.codec.noted.note import FORMS, UNNAMED, Note, StoredClass, factory_of, slots_of, unnamed_entries
from longsave.data.columns import Tag
from longsave.types.base import Codec, Composite
from longsave.types.declared import DeclaredType
from longsave.types.kinds.mappings import DictCodec
from longsave.types.records.pickled import PickledRecord

_Graph = dict[Any, dict[str, Any]]
"""From each declared type to its codecs, and from each codec to the declared types that it holds."""


def describe(root: DeclaredType, used: Collection[Codec]) -> str | None:
    """The note for a value that was written with those codecs. None if it has nothing to say.

    A value with a record of the game's always has one, which tells its data from longsave 1's.
    """
    records = [codec for codec in used if not codec.built_in]
    graph: _Graph = {}
    waiting: list[Any] = [root, *records]
    for node in waiting:
        if node not in graph:
            graph[node] = dict(_members(node, used)) if isinstance(node, DeclaredType) else _written_slots(node)
            waiting += graph[node].values()
    graph = _without_the_obvious(graph)
    if not graph and not records:
        return None
    types, classes = {root: 0}, {codec: number for number, codec in enumerate(filter(graph.__contains__, records))}
    entries: dict[Any, dict[str, int]] = {}
    waiting = [root, *classes]
    for node in waiting:
        if node not in entries:
            numbers: dict[Any, int] = classes if isinstance(node, DeclaredType) else types
            entries[node] = {key: numbers.setdefault(held, len(numbers)) for key, held in graph.get(node, {}).items()}
            waiting += graph.get(node, {}).values()
    stored = [StoredClass(codec.name, entries[codec], factory_of(codec)) for codec in classes]
    return str(Note([entries[each] for each in types], stored, class_defaults(records)))


def _members(declared: DeclaredType, used: Collection[Codec]) -> Iterator[tuple[str, Codec]]:
    named = {entry.codec.name: entry for entry in declared.members.values() if entry.tag is not Tag.HIDDEN}
    for form, entry in (unnamed_entries(declared) | named).items():
        # A subclass of dict is written with the key and value types of the declared dict.
        if entry.codec in used or isinstance(entry.codec, DictCodec) or not isinstance(entry.codec, Composite):
            yield form, entry.codec


def _written_slots(codec: Codec) -> dict[str, DeclaredType]:
    """A state that the class's own hooks take is written as under `Any`, whatever its annotations say."""
    is_raw = isinstance(codec, PickledRecord) and (codec.hooks.sets_state or codec.hooks.reduces)
    return {} if is_raw else slots_of(codec)


def _without_the_obvious(graph: _Graph) -> _Graph:
    """Leave out what would mean the same under `Any`."""
    needed = {node for node in graph if isinstance(node, Codec) and factory_of(node)}

    def is_needed(holder: Any, key: str, held: Any) -> bool:
        return held in needed or (isinstance(holder, DeclaredType) and key in UNNAMED and FORMS.get(held.native) != key)

    while more := [n for n in graph if n not in needed and any(is_needed(n, *each) for each in graph[n].items())]:
        needed.update(more)
    return {n: {key: held for key, held in graph[n].items() if is_needed(n, key, held)} for n in graph if n in needed}
