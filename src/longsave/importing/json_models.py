"""Values that a pydantic model wrote with serializers of its own, which only its validators can read back."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, get_args

from longsave.data.plain import is_mark, unescape
from longsave.errors import SchemaMismatch

_SERIALIZERS = {"PlainSerializer", "WrapSerializer", "EncodedBytes", "EncodedStr"}


def writes_itself(cls: Any) -> bool:
    return hasattr(cls, "__pydantic_decorators__") and bool(cls.__pydantic_decorators__.model_serializers)


@lru_cache(maxsize=1024)
def specially_written(cls: Any) -> list[str]:
    """The names of the fields that have a serializer."""
    if not hasattr(cls, "__pydantic_decorators__"):
        return []
    named = {name for each in cls.__pydantic_decorators__.field_serializers.values() for name in each.info.fields}
    return [
        name
        for name, field in _fields(cls).items()
        if not named.isdisjoint([name, "*"]) or any(map(_is_serializer, _inside([field.annotation, *field.metadata])))
    ]


def validated(cls: Any, node: Any) -> Any:
    """The model that pydantic makes of a part of the file."""
    try:
        return cls.__pydantic_validator__.validate_json(json.dumps(_as_in_file(node)))
    except Exception as error:  # The game's validators may raise anything.
        raise SchemaMismatch(
            f"{cls.__name__} has serializers of its own, and its validators do not read what the file has: {error}"
        ) from error


def validated_fields(cls: Any, by_name: dict[str, Any]) -> Any:
    """The same, for an object whose keys are the fields' names and not their aliases."""
    aliases = {name: field.validation_alias or field.alias for name, field in _fields(cls).items()}
    return validated(cls, {aliases[key] if type(aliases.get(key)) is str else key: by_name[key] for key in by_name})


def _fields(cls: Any) -> dict[str, Any]:
    return getattr(cls, "__pydantic_fields__", None) or getattr(cls, "model_fields", {})


def _inside(annotations: Any) -> Iterator[Any]:
    for each in annotations:
        yield each
        yield from _inside(get_args(each))


def _is_serializer(marker: object) -> bool:
    return any(cls.__name__ in _SERIALIZERS and cls.__module__.startswith("pydantic") for cls in type(marker).__mro__)


def _as_in_file(node: Any) -> Any:
    if type(node) is dict:
        return {unescape(key): _as_in_file(child) for key, child in node.items() if not is_mark(key)}
    return list(map(_as_in_file, node)) if type(node) is list else node
