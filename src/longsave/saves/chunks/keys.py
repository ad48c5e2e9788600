"""A chunk's key as text that is the same for equal keys, in every process."""

from __future__ import annotations

import json
import numbers
import operator
from typing import Any

from longsave.errors import CorruptData, RegistrationsInvalid, SchemaMismatch
from longsave.schema.schema import as_schema, model_of, parse, to_data

_spelled = json.JSONEncoder(separators=(",", ":"), sort_keys=True).encode
_OWN_DATA = {int, str}


class Keys:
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
        try:
            data = json.loads(text)
        except ValueError:
            raise CorruptData(f"{text[:80]!r} is not a chunk's key.") from None
        key = tuple(data) if type(data) is list else data
        if (tuple(map(type, key)) if type(key) is tuple else type(key)) in self._known_forms:
            return key
        self.text_of(key := parse(data, self._schema))
        return key


def _has_no_steady_text(cls: Any) -> bool:
    return cls is frozenset or cls.__hash__ is None or (cls.__hash__ is object.__hash__ and cls is not type(None))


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
