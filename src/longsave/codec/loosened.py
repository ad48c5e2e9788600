"""Reading data that was written under narrower annotations than today's, so that each value keeps its class."""

from __future__ import annotations

from typing import Any

from longsave.codec.post_load import Findings
from longsave.codec.reader import Reader
from longsave.codec.stored_types import FORMS, StoredClass, StoredType, StoredTypes, entry_named, usual_entry
from longsave.data.plain import TYPE, VALUE, Exact
from longsave.errors import Code
from longsave.types.base import Invalid, brief
from longsave.types.declared import DeclaredType, Dispatch
from longsave.types.kinds.mappings import DictCodec
from longsave.types.kinds.scalars import INT_KEY
from longsave.types.paths import PathStep
from longsave.types.records.record import Record


class LoosenedReader(Reader):
    """After a migration, data that no longer fits the class that it had is read as any other data is."""

    def __init__(self, findings: Findings, stored: StoredTypes) -> None:
        super().__init__(findings)
        self._stored, self._records = stored, stored.records()
        self._classes: dict[PathStep | None, StoredClass] = {}
        self._in_mismatch: set[PathStep | None] = set()

    def _verbatim(self, declared: DeclaredType) -> frozenset[type]:
        return declared.verbatim & {type(None)}

    def _flagged(self, node: Any, declared: DeclaredType, at: PathStep | None) -> Any:
        self._in_mismatch.add(at)
        return super()._flagged(node, declared, at)

    def _entry(self, node: Any, declared: DeclaredType, at: PathStep | None) -> tuple[Dispatch | None, Any]:
        is_tagged, stored_type = type(node) is dict and TYPE in node, self._type_at(at)
        form = str(node[TYPE]) if is_tagged else FORMS.get(float if type(node) is Exact else type(node), "")
        if type(node) is dict and node.keys() == {VALUE}:
            form = VALUE
        was = self._stored.classes[stored_type[form]] if form in stored_type else None
        entry = None if was is None or is_tagged else self._as_it_was(node, declared, form, was.name)
        if entry is None:
            entry, node = super()._entry(node, declared, at)
        elif entry.codec.cls is int:  # The key of an object.
            (node,) = INT_KEY.load([node])
        if entry is not None and (was is None or was.name != entry.codec.name):
            was = self._class_by_other_means(entry, stored_type) or was
        if was is not None and was.held:
            self._classes[at] = was
        return entry, node

    def _type_at(self, at: PathStep | None) -> StoredType:
        if at in self._in_mismatch or (at is not None and at.parent not in self._classes):
            return {}
        if at is None:
            return self._stored.types[0]
        return self._stored.held_at(self._classes[at.parent], at.block, at.column, at.index)

    def _class_by_other_means(self, entry: Dispatch, stored_type: StoredType) -> StoredClass | None:
        if isinstance(entry.codec, DictCodec) and FORMS[dict] in stored_type:
            declared_as = self._stored.classes[stored_type[FORMS[dict]]]
            return declared_as if VALUE in declared_as.held else None
        return None if entry.codec.built_in else self._records.get(entry.codec.name)

    def _as_it_was(self, node: Any, declared: DeclaredType, form: str, name: str) -> Dispatch | None:
        """None where the data is to be read as usual."""
        usual = usual_entry(declared, form)
        if usual is not None and usual.codec.name == name:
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
        # A record that does not fit is an error to report. As a dict it would load without one.
        is_record = isinstance(codec, Record) and (codec.migrate is not None or declared.admits(dict))
        was_migrated = self._options.was_migrated or self._findings.has_migrated
        return entry if not was_migrated or is_record or form == VALUE or codec.could_be(node) else None
