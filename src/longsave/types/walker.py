"""Checking objects one at a time. This is slow and knows the path, so it explains what the column writer refused."""

from __future__ import annotations

from collections import deque
from collections.abc import Container, Iterator
from contextvars import ContextVar
from typing import Any

from longsave.errors import Code, ProviderFailed, SchemaMismatch, describe
from longsave.types.base import Codec, Composite, Invalid, Leaf
from longsave.types.contracts import enforce
from longsave.types.declared import DeclaredType, Dispatch, Unlisted
from longsave.types.listing.classes import how_to_list
from longsave.types.paths import PathStep, mismatch, path_of, shown
from longsave.types.records.record import Record

Visit = tuple[Any, Dispatch, PathStep | None]
Problem = tuple[Invalid, PathStep | None, Any, Record | None]

_MOST_PROBLEMS = 1000
_MOST_SHOWN = 20
_being_fitted: ContextVar[frozenset[tuple[DeclaredType, int]]] = ContextVar("being_fitted", default=frozenset())


class Walk:
    """Each value once for each declared type that holds it, nearest first. It goes on past what cannot be saved.

    With `near`, it does not go into a value whose class alone says what it may hold. With `lenient`, a value that only
    breaks its annotation is one of the `mismatches` and not of the `problems`. It does not go into what is `known`,
    which is the `entered` of another walk.
    """

    def __init__(self, *, near: bool = False, lenient: bool = False, known: Container[Any] = ()) -> None:
        self._near, self._lenient, self._known = near, lenient, known
        self.problems: list[Problem] = []
        self.mismatches: list[tuple[DeclaredType, PathStep | None, Any]] = []
        self.entered: dict[tuple[int, Codec], Any] = {}

    def visits(self, root: DeclaredType, value: Any) -> Iterator[Visit]:
        waiting: deque[tuple[Any, DeclaredType, PathStep | None]] = deque([(value, root, None)])
        while waiting:
            value, declared, at = waiting.popleft()
            codec = None
            try:
                entry = self._entry(value, declared, at)
                codec, value = entry.codec, value if entry.coerce is None else entry.coerce(value)
                if isinstance(codec, Leaf):
                    codec.dump([value])
                elif self._near and at is not None and codec is declared.codec_of(type(value)):
                    pass
                elif isinstance(codec, Composite) and (key := (id(value), codec)) not in self.entered:
                    self.entered[key] = value
                    waiting += () if key in self._known else _held_by(value, codec, at)
            except Invalid as invalid:
                self.problems.append((invalid, at, value, codec if isinstance(codec, Record) else None))
            else:
                yield value, entry, at

    def _entry(self, value: Any, declared: DeclaredType, at: PathStep | None) -> Dispatch:
        table = declared.table_of(value)
        if self._lenient and not (declared.admits(type(value)) if table else declared.accepts(value)):
            self.mismatches.append((declared, at, value))
            entry = self._entry(value, declared.anything, at)
            return Dispatch(entry.codec, entry.tag, () if value is None else declared.contracts_for_mismatches)
        if table is not None:
            return declared.by_id(table, type(value))
        try:
            return declared.dispatch(type(value))
        except Unlisted as refusal:  # Go on into it, to name every unlisted class at once.
            if refusal.codec is None:
                raise
            self.problems.append((refusal, at, value, None))
            return Dispatch(refusal.codec, declared.infinity_tag)

    def check(self, root: DeclaredType, value: Any) -> None:
        """Find the wrong types and the broken contracts."""
        for held, entry, at in [visit for visit in self.visits(root, value) if visit[1].contracts]:
            try:
                enforce(entry.contracts, [held])
            except Invalid as invalid:
                self.problems.append((invalid, at, held, None))


def _held_by(value: Any, codec: Composite, at: PathStep | None) -> Iterator[tuple[Any, DeclaredType, PathStep]]:
    parts = codec.split([value])
    assert parts is not None
    block, held_types = parts
    for column, inner in enumerate(held_types):
        for index, child in enumerate(block.columns[column]):
            if type(child) not in inner.verbatim:
                yield child, inner, PathStep(at, codec, block, column, index)


def check(root: DeclaredType, value: Any, *, lenient: bool = False) -> None:
    walk = Walk(lenient=lenient)
    walk.check(root, value)
    if walk.problems:
        raise refusal(walk.problems)


def refusal(problems: list[Problem]) -> SchemaMismatch:
    """The first problem, with all the others in its message. Of those in one field it shows one, and their count."""
    alike: dict[Any, list[Problem]] = {}
    for problem in problems:
        invalid, at = problem[:2]
        spot = at and (at.codec, at.block.keys[at.column : at.column + 1])
        alike.setdefault((spot, invalid.code, invalid.name), []).append(problem)
    firsts = [mismatch(*each[0]) for each in alike.values()]
    others = [problem for each in alike.values() for problem in each[1:]][:_MOST_PROBLEMS]
    unlisted = [invalid.cls for invalid, *_ in problems if isinstance(invalid, Unlisted)]
    lines, hints = [], set()
    for error, each in zip(firsts[:_MOST_SHOWN], alike.values(), strict=False):
        is_said = error.hint in hints or isinstance(each[0][0], Unlisted)
        text = str(error).removesuffix(error.hint).rstrip() if is_said else str(error)
        lines.append(text + (f" There are {len(each) - 1:,} more like it." if each[1:] else ""))
        hints.add(error.hint)
    if len(firsts) > _MOST_SHOWN:
        lines.append(f"{len(firsts) - _MOST_SHOWN:,} more are in this error's `problems`.")
    if unlisted:
        lines.append(f"A save may name only what is listed: Schema(..., types=[{how_to_list(unlisted)}]).")
    first = mismatch(*problems[0])
    first.args, first.problems = ("\n".join(lines),), [*firsts, *(mismatch(*each) for each in others)]
    return first


def check_held_twice(root: DeclaredType, value: Any, held_twice: set[int], lenient: bool) -> None:
    """A dict that is a TypedDict in one place is stored as a bare dict, with nothing to mark its other keys."""
    for held, entry, at in Walk(lenient=lenient).visits(root, value):
        if id(held) in held_twice and isinstance(entry.codec, Record) and type(held) is dict:
            for key in held.keys() - entry.codec.fields.saved.keys():
                problem = f"this dict is also held under another type, so {entry.codec} must declare its key {key!r}."
                raise mismatch(Invalid(problem, field=key), at, held, entry.codec)


def hook_failed(codec: Record, hook: str, error: Exception, at: PathStep | None, record: Any) -> Exception:
    if isinstance(error, Invalid):
        return mismatch(error, at, record, codec)
    if hook == "__check__" and isinstance(error, ValueError):
        return mismatch(Invalid(f"{codec}.__check__ refused it: {error}", code=Code.CONTRACT), at, record, codec)
    failure = ProviderFailed(f"{codec}.{hook} raised {describe(error)}", code=Code.HOOK_FAILED)
    return failure.within(f"at {shown(path_of(at))}")


def fits(declared: DeclaredType, value: Any) -> bool:
    """Whether a value is of one member of a union. All that it holds is checked as Any besides."""
    outer = _being_fitted.get()
    if (declared, id(value)) in outer:  # It is inside itself.
        return True
    token = _being_fitted.set(outer | {(declared, id(value))})
    try:
        walk = Walk(near=True)
        for held, entry, _ in walk.visits(declared, value):
            if walk.problems:
                break
            enforce(entry.contracts, [held])
    except Invalid:
        return False
    finally:
        _being_fitted.reset(token)
    return not walk.problems


def steps_to(root: DeclaredType, value: Any, target: Any) -> PathStep | None:
    return next((at for held, _, at in Walk(lenient=True).visits(root, value) if held is target), None)
