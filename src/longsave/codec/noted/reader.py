"""Reading data that was written under narrower annotations than today's, so that each value keeps its class."""

from __future__ import annotations

from typing import Any

from longsave.codec.noted.note import (
    ITEM,
    KEY,
    STORED_AS,
    TEXT_KEY,
    UNNAMED,
    StoredClass,
    StoredType,
    entry_named,
    form_of,
    usual_entry,
)
from longsave.codec.noted.origins import Origins
from longsave.codec.reading.post_load import Findings
from longsave.codec.reading.reader import Reader
from longsave.data.columns import Form
from longsave.data.plain import FACTORY, VALUE, escape
from longsave.errors import Code
from longsave.types.base import Invalid, brief
from longsave.types.declared import DeclaredType, Dispatch
from longsave.types.kinds.mappings import DefaultDictCodec, DictCodec
from longsave.types.kinds.scalars import INT_KEY
from longsave.types.kinds.sequences import ListCodec
from longsave.types.paths import PathStep


class NotedReader(Reader):
    """A record or a scalar that a migration has put in a value's place gets that value's class only if it fits."""

    def __init__(self, findings: Findings, origins: Origins) -> None:
        super().__init__(findings)
        self._origins, self._note = origins, origins.note
        self._holders: dict[PathStep | None, StoredClass] = {}
        self._in_mismatch: set[PathStep | None] = set()

    def _verbatim(self, declared: DeclaredType) -> frozenset[type]:
        return declared.verbatim & {type(None)}

    def _flagged(self, node: Any, declared: DeclaredType, at: PathStep | None) -> Any:
        self._in_mismatch.add(at)
        return super()._flagged(node, declared, at)

    def _entry(self, node: Any, declared: DeclaredType, at: PathStep | None) -> tuple[Dispatch | None, Any]:
        is_content = at is not None and at.block.form is Form.SAME and at.parent in self._holders
        known = self._origins.of(node)
        known = None if is_content and at and known is self._holders[at.parent] else known
        was = known or self._note.class_of(self._type_at(at), node)
        is_sure = type(node) is not str and known is not None
        is_sure |= not (self._options.was_migrated or self._findings.has_migrated)
        entry = None if was is None else self._as_it_was(node, declared, was.name, is_sure)
        if entry is None:
            entry, node = super()._entry(node, declared, at)
        elif entry.codec.cls is int:  # The key of an object.
            (node,) = INT_KEY.load([node])
        if entry is not None and known is None and (was is None or was.name != entry.codec.name):
            was = self._origins.by_name.get(entry.codec.name, was)
        if entry is not None and was is not None:
            self._holders[at] = was
            if was.factory is not None and isinstance(entry.codec, DefaultDictCodec):
                _keep_factory(node, entry.codec, was.factory)
        return entry, node

    def _type_at(self, at: PathStep | None) -> StoredType:
        """The holder may have been another kind of container then."""
        if at in self._in_mismatch or (at is not None and at.parent not in self._holders):
            return {}
        if at is None:
            return self._note.types[0]
        form = at.block.form
        if form is Form.OBJECT:
            slots = [at.block.keys[at.column]]
        elif form not in (Form.MAP, Form.PAIRS):
            slots = [STORED_AS] if form is Form.SAME else [ITEM, str(at.index if form is Form.LIST else at.column)]
        elif at.column == 0:
            slots = [TEXT_KEY if form is Form.MAP else KEY]
        else:
            slots = [VALUE, *([escape(at.block.columns[0][at.index])] if form is Form.MAP else [])]
        return self._note.held_by(self._holders[at.parent], *slots)

    def _as_it_was(self, node: Any, declared: DeclaredType, name: str, is_sure: bool) -> Dispatch | None:
        """None where the data is to be read as usual."""
        form = form_of(node)
        if form not in UNNAMED or ((usual := usual_entry(declared, form)) is not None and usual.codec.name == name):
            return None
        entry = entry_named(declared, name)
        if entry is None and declared.is_open:
            raise Invalid(
                f"this was saved as a {brief(name)}, which the schema does not have now.",
                "List its package in Schema(types=[...]). If the class is gone, annotate this with its new type.",
                Code.UNKNOWN_CLASS,
                name=name,
            )
        if entry is None:
            return None
        codec = INT_KEY if entry.codec.cls is int else entry.codec
        if type(node) not in codec.writes | codec.also_reads:
            return None
        if is_sure or form == VALUE:
            return entry
        is_container = isinstance(codec, ListCodec | DictCodec)
        return entry if not is_container and codec.could_be(node) else None


def _keep_factory(node: Any, codec: DefaultDictCodec, name: str) -> None:
    """Where the values have changed to another type, the factory follows them."""
    if type(node) is dict and FACTORY not in node and codec.usual_factory is not float:
        if entry_named(codec.value, name) is not None or codec.value.is_open:
            node[FACTORY] = name
