"""Checking objects one at a time. This is slow and knows the path, so it explains what a fast pass refused."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from longsave.errors import ProviderFailed, SchemaMismatch, describe
from longsave.types.base import Codec, Composite, Invalid, Leaf
from longsave.types.contracts import enforce
from longsave.types.declared import DeclaredType, Dispatch, Unlisted
from longsave.types.paths import PathStep, mismatch, path_of, shown
from longsave.types.records.record import Record

_being_fitted: ContextVar[frozenset[tuple[DeclaredType, int]]] = ContextVar("being_fitted", default=frozenset())


def walk(root: DeclaredType, value: Any, *, near: bool = False) -> Iterator[tuple[Any, Dispatch, PathStep | None]]:
    """Each value once for each place that holds it, nearest first. Raises at one that is of the wrong type.

    With `near`, it does not go into a value whose class alone says what it may hold.
    """
    waiting: deque[tuple[Any, DeclaredType, PathStep | None]] = deque([(value, root, None)])
    entered: dict[tuple[int, Codec], Any] = {}
    unlisted: dict[type, tuple[PathStep | None, Any]] = {}
    while waiting:
        value, declared, at = waiting.popleft()
        codec = None
        try:
            try:
                entry = declared.dispatch(type(value))
            except Unlisted as refusal:  # Go on, to name them all at once.
                unlisted.setdefault(type(value), (at, value))
                entry = Dispatch(refusal.codec, declared.infinity_tag)
            codec, value = entry.codec, value if entry.coerce is None else entry.coerce(value)
            if isinstance(codec, Leaf):
                codec.dump([value])
            elif near and at is not None and codec is declared.codec_of(type(value)):
                pass
            elif isinstance(codec, Composite) and (id(value), codec) not in entered:
                entered[id(value), codec] = value
                parts = codec.split([value])
                assert parts is not None
                block, held_types = parts
                for column, inner in enumerate(held_types):
                    for index, child in enumerate(block.columns[column]):
                        if type(child) not in inner.verbatim:
                            waiting.append((child, inner, PathStep(at, codec, block, column, index)))
        except Invalid as invalid:
            error = mismatch(invalid, at, value, codec if isinstance(codec, Record) else None)
            error.args = (f"{error} {_listing_advice(unlisted)}",) if unlisted else error.args
            raise error from invalid.__cause__
        yield value, entry, at
    for at, value in unlisted.values():
        first = mismatch(Invalid(f"its class is not listed. {_listing_advice(unlisted)}"), at, value)
        refused = UnlistedClasses(str(first), path=first.path, record=first.record, field=first.field, value=value)
        refused.classes = list(unlisted)
        raise refused


class UnlistedClasses(SchemaMismatch):
    """Nothing is wrong but that the schema does not list these `classes`."""

    classes: list[type]


def _listing_advice(unlisted: dict[type, tuple[PathStep | None, Any]]) -> str:
    held_types = ", ".join(f"{cls.__name__} (at {shown(path_of(at))})" for cls, (at, _) in unlisted.items())
    return (
        f"A load may name only the classes that the schema knows, and it lacks {held_types}. List them, or their "
        f"package: Schema(..., types=[{', '.join(cls.__name__ for cls in unlisted)}])."
    )


def check(root: DeclaredType, value: Any, *, hooks: bool = True) -> None:
    """Raise for the first wrong type, else for the first broken contract, else for the first failed `__check__`."""
    bound = [visit for visit in walk(root, value) if visit[1].contracts or isinstance(visit[1].codec, Record)]
    for held, entry, at in bound:
        try:
            enforce(entry.contracts, [held])
        except Invalid as invalid:
            raise mismatch(invalid, at, held) from invalid.__cause__
    for held, entry, at in bound:
        if hooks and isinstance(entry.codec, Record) and entry.codec.check is not None:
            try:
                entry.codec.check(held)
            except Exception as error:
                raise hook_failed(entry.codec, "__check__", error, at, held) from error


def check_held_twice(root: DeclaredType, value: Any, held_twice: set[int]) -> None:
    """A dict that is a TypedDict in one place is stored as a bare dict, with nothing to mark its other keys."""
    for held, entry, at in walk(root, value):
        if id(held) in held_twice and isinstance(entry.codec, Record) and type(held) is dict:
            for key in held.keys() - entry.codec.fields.saved.keys():
                problem = f"this dict is also held under another type, so {entry.codec} must declare its key {key!r}."
                raise mismatch(Invalid(problem, field=key), at, held, entry.codec)


def hook_failed(codec: Record, hook: str, error: Exception, at: PathStep | None, record: Any) -> Exception:
    if isinstance(error, Invalid):
        return mismatch(error, at, record, codec)
    if hook == "__check__" and isinstance(error, ValueError):
        return mismatch(Invalid(f"{codec}.__check__ refused it: {error}"), at, record, codec)
    return ProviderFailed(f"at {shown(path_of(at))}: {codec}.{hook} raised {describe(error)}")


def fits(declared: DeclaredType, value: Any) -> bool:
    """Whether a value is of one member of a union. All that it holds is checked as Any besides."""
    outer = _being_fitted.get()
    if (declared, id(value)) in outer:  # It is inside itself.
        return True
    token = _being_fitted.set(outer | {(declared, id(value))})
    try:
        for held, entry, _ in walk(declared, value, near=True):
            enforce(entry.contracts, [held])
    except (SchemaMismatch, Invalid):
        return False
    finally:
        _being_fitted.reset(token)
    return True


def steps_to(root: DeclaredType, value: Any, target: Any) -> PathStep | None:
    try:
        return next((at for held, _, at in walk(root, value) if held is target), None)
    except SchemaMismatch:  # A hook left something unsavable on the way.
        return None
