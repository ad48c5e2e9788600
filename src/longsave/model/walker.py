"""Checking objects one at a time. This is slow and knows the path, so it explains what a fast pass refused."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from longsave.errors import ProviderFailed, SchemaMismatch, describe
from longsave.model.contracts import enforce
from longsave.model.kinds import Composite, Kind, Leaf, Misfit
from longsave.model.place import Place, Route, Unlisted
from longsave.model.records import Record
from longsave.model.trail import Trail, mismatch, path_of, shown

_being_fitted: ContextVar[frozenset[tuple[Place, int]]] = ContextVar("being_fitted", default=frozenset())


def walk(root: Place, value: Any, *, near: bool = False) -> Iterator[tuple[Any, Route, Trail | None]]:
    """Each value once for each place that holds it, nearest first. Raises at one that is of the wrong type.

    With `near`, it does not go into a value whose class alone says what it may hold.
    """
    waiting: deque[tuple[Any, Place, Trail | None]] = deque([(value, root, None)])
    entered: dict[tuple[int, Kind], Any] = {}
    unlisted: dict[type, tuple[Trail | None, Any]] = {}
    while waiting:
        value, place, trail = waiting.popleft()
        kind = None
        try:
            try:
                route = place.route(type(value))
            except Unlisted as refusal:  # Go on, to name them all at once.
                unlisted.setdefault(type(value), (trail, value))
                route = Route(refusal.kind, place.infinity_tag)
            kind, value = route.kind, value if route.coerce is None else route.coerce(value)
            if isinstance(kind, Leaf):
                kind.dump([value])
            elif near and trail is not None and kind is place.kind_of(type(value)):
                pass
            elif isinstance(kind, Composite) and (id(value), kind) not in entered:
                entered[id(value), kind] = value
                parts = kind.split([value])
                assert parts is not None
                block, places = parts
                for column, inner in enumerate(places):
                    for index, child in enumerate(block.columns[column]):
                        if type(child) not in inner.verbatim:
                            waiting.append((child, inner, Trail(trail, kind, block, column, index)))
        except Misfit as misfit:
            error = mismatch(misfit, trail, value, kind if isinstance(kind, Record) else None)
            error.args = (f"{error} {_listing_advice(unlisted)}",) if unlisted else error.args
            raise error from misfit.__cause__
        yield value, route, trail
    for trail, value in unlisted.values():
        first = mismatch(Misfit(f"its class is not listed. {_listing_advice(unlisted)}"), trail, value)
        refused = UnlistedClasses(str(first), path=first.path, record=first.record, field=first.field, value=value)
        refused.classes = list(unlisted)
        raise refused


class UnlistedClasses(SchemaMismatch):
    """Nothing is wrong but that the schema does not list these `classes`."""

    classes: list[type]


def _listing_advice(unlisted: dict[type, tuple[Trail | None, Any]]) -> str:
    places = ", ".join(f"{cls.__name__} (at {shown(path_of(trail))})" for cls, (trail, _) in unlisted.items())
    return (
        f"A load may name only the classes that the schema knows, and it lacks {places}. List them, or their "
        f"package: Schema(..., types=[{', '.join(cls.__name__ for cls in unlisted)}])."
    )


def check(root: Place, value: Any, *, hooks: bool = True) -> None:
    """Raise for the first wrong type, else for the first broken contract, else for the first failed `__check__`."""
    bound = [visit for visit in walk(root, value) if visit[1].contracts or isinstance(visit[1].kind, Record)]
    for held, route, trail in bound:
        try:
            enforce(route.contracts, [held])
        except Misfit as misfit:
            raise mismatch(misfit, trail, held) from misfit.__cause__
    for held, route, trail in bound:
        if hooks and isinstance(route.kind, Record) and route.kind.check is not None:
            try:
                route.kind.check(held)
            except Exception as error:
                raise hook_failed(route.kind, "__check__", error, trail, held) from error


def check_held_twice(root: Place, value: Any, held_twice: set[int]) -> None:
    """A dict that is a TypedDict in one place is stored as a bare dict, with nothing to mark its other keys."""
    for held, route, trail in walk(root, value):
        if id(held) in held_twice and isinstance(route.kind, Record) and type(held) is dict:
            for key in held.keys() - route.kind.fields.saved.keys():
                problem = f"this dict is also held under another type, so {route.kind} must declare its key {key!r}."
                raise mismatch(Misfit(problem, field=key), trail, held, route.kind)


def hook_failed(kind: Record, hook: str, error: Exception, trail: Trail | None, record: Any) -> Exception:
    if isinstance(error, Misfit):
        return mismatch(error, trail, record, kind)
    if hook == "__check__" and isinstance(error, ValueError):
        return mismatch(Misfit(f"{kind}.__check__ refused it: {error}"), trail, record, kind)
    return ProviderFailed(f"at {shown(path_of(trail))}: {kind}.{hook} raised {describe(error)}")


def fits(place: Place, value: Any) -> bool:
    """Whether a value is of one member of a union. All that it holds is checked as Any besides."""
    outer = _being_fitted.get()
    if (place, id(value)) in outer:  # It is inside itself.
        return True
    token = _being_fitted.set(outer | {(place, id(value))})
    try:
        for held, route, _ in walk(place, value, near=True):
            enforce(route.contracts, [held])
    except (SchemaMismatch, Misfit):
        return False
    finally:
        _being_fitted.reset(token)
    return True


def trail_to(root: Place, value: Any, target: Any) -> Trail | None:
    try:
        return next((trail for held, _, trail in walk(root, value) if held is target), None)
    except SchemaMismatch:  # A hook left something unsavable on the way.
        return None
