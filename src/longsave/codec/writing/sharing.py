"""Objects that several values of one save hold."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from longsave.types.base import Composite
from longsave.types.declared import DeclaredType
from longsave.types.records.pickled import PickledRecord
from longsave.types.walker import Walk


def link_ids(held: list[dict[int, Any]], pinned: Mapping[str, Any], prefix: str) -> dict[int, str]:
    """By the `id` of each object that is in several of `held`, or in `pinned`."""
    links = {id(value): link for link, value in pinned.items()}
    seen: set[int] = set()
    for each in held:
        common = seen & each.keys()
        for key in filter(common.__contains__, each) if common else ():
            links.setdefault(key, f"{prefix}{len(links)}")
        seen.update(each)
    return links


def mutability_test(anything: DeclaredType) -> Callable[[Any], bool]:
    """Whether play could change a value or anything in it, so that two copies of it would drift apart."""
    answers: dict[int, bool] = {}

    def is_mutable(value: Any) -> bool:
        if id(value) not in answers:
            answers[id(value)] = not _is_frozen(value, anything.codec_of(type(value))) or _holds_mutable(value)
        return answers[id(value)]

    def _holds_mutable(value: Any) -> bool:
        visits = ((held, entry.codec) for held, entry, _ in Walk(lenient=True).visits(anything, value))
        return any(
            isinstance(codec, Composite) and codec.identity and not _is_frozen(held, codec) for held, codec in visits
        )

    return is_mutable


def _is_frozen(value: Any, codec: Any) -> bool:
    cls = type(value)
    return bool(
        cls is object
        or getattr(getattr(cls, "__dataclass_params__", None), "frozen", False)
        or getattr(cls.__setattr__, "__name__", "") == "_frozen_setattrs"  # attrs
        or getattr(getattr(cls, "__struct_config__", None), "frozen", False)
        or (isinstance(config := getattr(cls, "model_config", None), dict) and config.get("frozen"))
        or (isinstance(codec, PickledRecord) and codec.is_saved_by_name(value))
    )
