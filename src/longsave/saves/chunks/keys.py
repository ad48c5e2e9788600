"""A chunk's key as text that is the same for equal keys, in every process."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import numbers
import operator
import re
from collections.abc import Iterable
from typing import Any

from longsave.codec.noted.describing import describe
from longsave.data.document import Document, Traits
from longsave.errors import CorruptData, RegistrationsInvalid, SchemaMismatch
from longsave.limits import Limits
from longsave.schema.schema import as_schema, load, log_warning, model_of, parse, to_data
from longsave.types.base import Codec
from longsave.types.kinds.enums import EnumCodec
from longsave.types.records.record import Record

_spelled = json.JSONEncoder(separators=(",", ":"), sort_keys=True).encode
_OWN_DATA = {int, str}
_NUMBER = re.compile(r"(?<![^\[,:])-?[0-9]+(?![^\]},])")
_EQUAL_IN_MANY_SPELLINGS = {"decimal.Decimal", "datetime.datetime", "datetime.time"}


class Keys:
    """`digest` changes with the key type. After a space it has the keys' note of types, if they need one."""

    def __init__(self, key_type: Any) -> None:
        self._schema = as_schema(key_type)
        self._known_forms: set[Any] = set()
        model = model_of(self._schema)
        reached = list(model.compiler.reachable_types([model.root]))
        self._has_contracts = any(entry.contracts for each in reached for entry in each.members.values())
        for declared in reached:
            if declared.allowed.bases or any(map(_has_no_steady_text, declared.members)):
                raise RegistrationsInvalid(
                    f"a chunk's key cannot be or hold {declared}.",
                    hint="Use int, str, an enum, or a tuple or frozen dataclass of those, such as tuple[int, int].",
                )
        codecs = [[entry.codec for entry in declared.members.values()] for declared in reached]
        for codec in (codec for members in codecs for codec in members):
            _check_fields(codec)
        shape = [[_shape(codec, reached) for codec in members] for members in codecs]
        self.digest = hashlib.sha256(_spelled(shape).encode()).hexdigest()[:16]
        if note := describe(model.root, [codec for members in codecs for codec in members]):
            self.digest += f" {note}"

    def check_all_found(self, texts: Iterable[str], old_digest: str | None) -> None:
        """A chunk whose key is spelled in another way today would seem absent, and be generated afresh."""
        traits = Traits(types=(old_digest or "").partition(" ")[2] or None)
        for text in {_NUMBER.sub("0", text): text for text in texts}.values():
            document = Document.of_plain(_data_of(text), traits)
            try:
                today = self.text_of(load(self._schema, document, self._schema.version, Limits(), log_warning))
            except SchemaMismatch:
                today = None
            if today != text:
                raise SchemaMismatch(
                    f"it has a chunk with the key {text[:80]}, which today's key type would not find.",
                    hint="Keys cannot be migrated. Keep the old key type for this world, track a second world under "
                    "a new name, and move the chunks into it after loading.",
                )

    def text_of(self, key: Any) -> str:
        form = tuple(map(type, key)) if type(key) is tuple else type(key)
        if form in self._known_forms:
            return _spelled(key)
        try:
            text = _spelled(_normal(to_data(key, self._schema)))
        except SchemaMismatch as error:
            # A dict would find the chunk by any equal key, so that must not depend on whether it is loaded.
            if (equal := _simplest(key)) is not key:
                return self.text_of(equal)
            raise error.within(f"the key {key!r}") from error.__cause__
        if set(form if isinstance(form, tuple) else [form]) <= _OWN_DATA and not self._has_contracts:
            if text == _spelled(key):
                self._known_forms.add(form)
        return text

    def key_of(self, text: str) -> Any:
        data = _data_of(text)
        key = tuple(data) if type(data) is list else data
        if (tuple(map(type, key)) if type(key) is tuple else type(key)) in self._known_forms:
            return key
        self.text_of(key := parse(data, self._schema))
        return key


def _data_of(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise CorruptData(f"{text[:80]!r} is not a chunk's key.") from None


def _has_no_steady_text(cls: Any) -> bool:
    if f"{cls.__module__}.{cls.__name__}" in _EQUAL_IN_MANY_SPELLINGS:
        return True
    return cls is frozenset or cls.__hash__ is None or (cls.__hash__ is object.__hash__ and cls is not type(None))


def _check_fields(codec: Codec) -> None:
    if isinstance(codec, Record) and dataclasses.is_dataclass(codec.cls):
        compared = {field.name for field in dataclasses.fields(codec.cls) if field.compare}
        if odd := compared.symmetric_difference(codec.fields.saved):
            raise RegistrationsInvalid(
                f"a chunk's key must compare exactly the fields that it saves, and {codec.name}.{min(odd)} is "
                "only compared or only saved.",
                hint="Move that field into the chunk.",
            )


def _shape(codec: Codec, reached: list[Any]) -> list[Any]:
    """What decides how a codec spells a key. Each type that it holds is given by its place in `reached`."""
    names: list[Any] = []
    if isinstance(codec, EnumCodec):
        names = [[name, member.name] for name, member in codec.members.items()]
    elif isinstance(codec, Record):
        names = [field.key for field in codec.fields.saved.values()]
    return [codec.name, names, list(map(reached.index, codec.held_types))]


def _simplest(key: Any) -> Any:
    """An equal key of plain tuples, ints and strs, or the key itself if it has no simpler form."""
    if isinstance(key, tuple):
        items = tuple(map(_simplest, key))
        return key if type(key) is tuple and all(map(operator.is_, items, key)) else items
    if isinstance(key, str):
        return str.__str__(key)
    is_whole = isinstance(key, int) or (isinstance(key, numbers.Real) and float(key).is_integer())
    return int(key) if is_whole else key


def _normal(data: Any) -> Any:
    """`2.0` and `2` are one key."""
    if type(data) is list:
        return list(map(_normal, data))
    if type(data) is dict:
        return {name: _normal(each) for name, each in data.items()}
    return int(data) if type(data) is float and data.is_integer() else data
