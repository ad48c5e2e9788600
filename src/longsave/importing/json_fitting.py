"""Adapting hand-made JSON to the annotations, so that the loader reads it as it would a save."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from longsave.data.plain import EXTRA, NODES, PAIRS, SCALARS, TYPE, VALUE, is_mark, unescape
from longsave.importing.attributes import mark_attributes
from longsave.importing.changes import Changes
from longsave.importing.json_models import specially_written, validated, validated_fields, writes_itself
from longsave.importing.json_values import by_value, key_from, respelled
from longsave.importing.walk import Walk, codec_for, flagged, is_gone, is_wrapper, tag_of
from longsave.types.base import Invalid, Leaf
from longsave.types.declared import DeclaredType
from longsave.types.kinds.converters import Converted
from longsave.types.kinds.enums import EnumCodec
from longsave.types.kinds.mappings import DictCodec
from longsave.types.listing.classes import descendants
from longsave.types.records.fields import is_declared
from longsave.types.records.record import NamedTupleRecord, Record

_NUMBERS = SCALARS - {str, type(None)}


class _JsonWalk(Walk):
    """`texts` has the file's own texts, by their ids."""

    def __init__(self, texts: Mapping[int, str]) -> None:
        super().__init__()
        self._texts = texts
        self._records: dict[DeclaredType, list[Record]] = {}
        self._aliases: dict[Record, dict[str, str]] = {}

    def _record_for(self, node: Any, declared: DeclaredType) -> Record | None:
        """A `Literal` field tells a union's members and a class's subclasses apart. Field names tell only the first."""
        if type(node) is not dict or TYPE in node or dict in declared.members:
            return None
        verdicts = {record: self._literals_agree(node, record) for record in self._records_of(declared)}
        members = [record for record in verdicts if record.cls in declared.members]
        agreeing = [record for record, verdict in verdicts.items() if verdict]
        possible = agreeing or [record for record in members if verdicts[record] is None] or members
        if len(possible) > 1:
            possible = [record for record in possible if self._has_fields_of(node, record)] or possible
        if len(possible) > 1:  # A subclass that merely inherits the Literal.
            possible = [one for one in possible if all(issubclass(each.cls, one.cls) for each in possible) and agreeing]
        return possible[0] if len(possible) == 1 else None

    def _records_of(self, declared: DeclaredType) -> list[Record]:
        if declared not in self._records:
            codecs = [entry.codec for entry in declared.members.values()]
            for cls in descendants([*declared.members, *declared.allowed.bases]):
                try:
                    codecs.append(declared.dispatch(cls).codec)
                except Invalid:
                    continue
            self._records[declared] = [codec for codec in dict.fromkeys(codecs) if isinstance(codec, Record)]
        return self._records[declared]

    def _literals_agree(self, node: dict[str, Any], record: Record) -> bool | None:
        """None if the node has no `Literal` field of this class."""
        verdicts, fields = [], self.fields_of(record)
        for key, name in self._keys(node, record).items():
            if name in fields and fields[name].declared.looks_at_values and type(value := node[key]) in SCALARS:
                declared = fields[name].declared
                verdicts.append(any(map(declared.accepts, [value, *(each for _, each in by_value(value, declared))])))
        return all(verdicts) if verdicts else None

    def _has_fields_of(self, node: dict[str, Any], record: Record) -> bool:
        fields, keys = self.fields_of(record), set(self._keys(node, record).values())
        keys -= {*_computed(record.cls), *record.fields.transient}
        needed = {key for key, field in fields.items() if field.default is None and not field.optional}
        return needed <= keys <= fields.keys()

    def _keys(self, node: dict[str, Any], record: Record) -> dict[str, str]:
        """The stored name for each key. A file has a model's aliases or its names, and one may be another's."""
        if record not in self._aliases:
            saved = record.fields.saved
            names = {name: field.key for name, field in saved.items()}
            self._aliases[record] = {alias: names[name] for alias, name in _aliases(record.cls) if name in names}
            self._aliases[record] |= {name: key for name, key in names.items() if name != key}
        aliases, fields = self._aliases[record], self.fields_of(record)
        has_aliases = any(unescape(key) in aliases and key not in fields for key in node)
        keys = {key: aliases.get(unescape(key), key) if has_aliases else key for key in node if not is_mark(key)}
        return keys if len(set(keys.values())) == len(keys) else {key: key for key in keys}


def _aliases(cls: Any) -> list[tuple[str, str]]:
    if hasattr(cls, "__struct_encode_fields__"):
        return list(zip(cls.__struct_encode_fields__, cls.__struct_fields__, strict=True))
    fields = getattr(cls, "__pydantic_fields__", None) or getattr(cls, "model_fields", {})
    kinds = ("validation_alias", "alias", "serialization_alias")
    found = ((getattr(field, kind, None), name) for kind in kinds for name, field in fields.items())
    return [(alias, name) for alias, name in found if isinstance(alias, str)]


def _computed(cls: Any) -> list[str]:
    """What pydantic writes beside a model's fields."""
    fields = getattr(cls, "model_computed_fields", {})
    return [*fields, *(field.alias for field in fields.values() if field.alias)]


def _rename(node: dict[str, Any], keys: Mapping[str, str]) -> None:
    entries = [(keys.get(key, key), child) for key, child in node.items()]
    node.clear()
    node.update(entries)


class JsonTagging(_JsonWalk):
    """Before the migrations, changes only what a ready action looks for: a `$type`, a field's or a member's name."""

    def __init__(self, texts: Mapping[int, str], changes: Changes) -> None:
        super().__init__(texts)
        self._changes = changes

    def run(self, top: list[Any], root: DeclaredType) -> None:
        waiting: list[tuple[Any, Any, DeclaredType | None]] = [(top, 0, root)]
        for holder, key, declared in waiting:
            node = holder[key]
            if declared is None or declared.is_open:
                continue
            if type(node) not in NODES:
                holder[key] = self._member(node, declared)
                continue
            codec = self._record_for(node, declared) or codec_for(node, declared)
            if isinstance(codec, Record) and type(node) is dict:
                keys = self._keys(node, codec)
                _rename(node, {key: name for key, name in keys.items() if self._is_wanted(key, name)})
                if (name := self._old_name(codec)) is not None:
                    node[TYPE] = name
                fields = self.fields_of(codec)
                named = {at: str(keys.get(at, at)) for at in node}
                waiting += ((node, at, fields[name].declared) for at, name in named.items() if name in fields)
            elif self.enter(node, codec):
                if isinstance(codec, DictCodec) and type(node) is dict:
                    _rename(node, {key: self._key(key, codec.key) for key in node})
                waiting += self.inside(node, codec, None)

    def _is_wanted(self, key: str, name: str) -> bool:
        return name in self._changes.fields and key not in self._changes.fields

    def _old_name(self, record: Record) -> str | None:
        names = sorted(name for name in self._changes.classes if self._changes.class_today(name) == record.name)
        older = [name for name in names if name != record.name]
        return next((name for name in [*older, *names] if self._changes.needs_tag(name)), None)

    def _key(self, key: str, declared: DeclaredType) -> str:
        name = self._member(key_from(key, declared), declared)
        return name if type(name) is str and self._changes.remaps(name) else key

    def _member(self, node: Any, declared: DeclaredType) -> Any:
        if self._changes.remaps(node) or type(node) in declared.members:
            return node
        if not (found := by_value(node, declared)):
            is_enum = any(isinstance(entry.codec, EnumCodec) for entry in declared.members.values())
            return self._changes.old_member(node) if is_enum and type(node) is str else node
        codec, member = found[0]
        name = codec.dump([member])[0]
        return self._changes.member_then(name, node) if self._changes.remaps(name) else node


class JsonFitting(_JsonWalk):
    """After the migrations."""

    def run(self, top: list[Any], root: DeclaredType) -> None:
        waiting: list[tuple[Any, Any, DeclaredType | None, str, int]] = [(top, 0, root, "", 0)]
        for holder, key, declared, bytes_as, conversions in waiting:
            if declared is None or is_gone(holder, key) or type(holder[key]) in declared.verbatim:
                continue
            node = holder[key] = self._value(holder[key], declared, bytes_as)
            codec = codec_for(node, declared)
            if codec is None and holder is not top and self._has_drifted(node, declared):
                holder[key] = flagged(node)
            elif isinstance(codec, Converted):
                holder, key = (node, VALUE) if is_wrapper(node) else (holder, key)
                waiting += [(holder, key, codec.stored, bytes_as, conversions + 1)] if conversions < 8 else []
            elif self.enter(node, codec):
                ready: set[str] = set()
                if isinstance(codec, Record) and type(node) is dict and not is_wrapper(node):
                    self._fit_record(node, codec)
                    ready = self._read_special_fields(node, codec)
                    if (config := getattr(codec.cls, "model_config", None)) is not None:
                        bytes_as = config.get("ser_json_bytes", "utf8")
                elif isinstance(codec, DictCodec) and type(node) is dict and tag_of(node) is None:
                    self._fit_keys(node, codec)
                waiting += ((*spot, bytes_as, 0) for spot in self.inside(node, codec, None) if spot[1] not in ready)

    def _has_drifted(self, node: Any, declared: DeclaredType) -> bool:
        """None, or a number of another kind, as a game stores where its annotation is a little off."""
        codecs = [entry.codec for entry in declared.members.values()]
        takes_numbers = any(isinstance(codec, Leaf) and codec.native in _NUMBERS for codec in codecs)
        return node is None or (type(node) in _NUMBERS and takes_numbers)

    def _value(self, node: Any, declared: DeclaredType, bytes_as: str) -> Any:
        if tag_of(node) is not None or (type(node) is str and id(node) not in self._texts):
            return node
        if declared.is_open:
            return node if type(node) in declared.natural or type(node) not in (str, list, dict) else flagged(node)
        node = respelled(node, declared, bytes_as)
        records = [record for record in self._records_of(declared) if record.cls in declared.members]
        if len(records) == 1 and node is not None and tag_of(node) is None:
            cls: Any = records[0].cls
            if writes_itself(cls) and type(node) in SCALARS | NODES and type(node) not in declared.members:
                return validated(cls, node)
            if getattr(cls, "__pydantic_root_model__", False) and type(node) not in declared.members:
                return {TYPE: records[0].name, "root": node}
            if isinstance(records[0], NamedTupleRecord) and type(node) is list and list not in declared.natural:
                keys = [records[0].fields.saved[name].key for name in cls._fields]
                return {keys[index] if index < len(keys) else f"_{index}": item for index, item in enumerate(node)}
        if (record := self._record_for(node, declared)) is not None:
            if writes_itself(record.cls):
                return validated(record.cls, node)
            node[TYPE] = record.name
        return node

    def _read_special_fields(self, node: dict[str, Any], record: Record) -> set[str]:
        """Gives the keys that now hold ready values."""
        names = {field.key: name for name, field in record.fields.saved.items()}
        keys = {key for key in node if names.get(key) in specially_written(record.cls)}
        if keys:
            model = validated_fields(record.cls, {names.get(key, key): child for key, child in node.items()})
            node.update((key, getattr(model, names[key])) for key in keys)
        return keys

    def _fit_record(self, node: dict[str, Any], record: Record) -> None:
        cls: Any = record.cls
        _rename(node, self._keys(node, record))
        fields = self.fields_of(record)
        for key in set(_computed(cls)) - fields.keys():
            node.pop(key, None)
        if record.native is dict or getattr(cls, "model_config", {}).get("extra") == "allow":
            if record.native is None and (extra := [key for key in node if key not in fields and not is_mark(key)]):
                node[EXTRA] = extra
        elif not is_declared(cls):
            mark_attributes(node, record, fields, keeps_strays=False)
        else:
            for name in record.fields.transient.keys() - fields.keys():
                node.pop(name, None)

    def _fit_keys(self, node: dict[str, Any], codec: DictCodec) -> None:
        if str in codec.key.verbatim or PAIRS in node:
            return
        keys = [key for key in node if not is_mark(key)]
        node[PAIRS] = [[key_from(unescape(key), codec.key) if type(key) is str else key, node.pop(key)] for key in keys]
