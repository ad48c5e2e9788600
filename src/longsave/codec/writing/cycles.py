"""Refusing a cycle that no load could close, without running any of the code that a load would."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from longsave.codec.reading.builder import made_from_itself
from longsave.data.columns import group
from longsave.types.base import Composite
from longsave.types.declared import DeclaredType
from longsave.types.paths import mismatch
from longsave.types.walker import steps_to

_Node = tuple[Any, Composite]
_Columns = Callable[[Composite, Any, Sequence[DeclaredType]], Iterator[Any]]


def check_creation_cycles(root: DeclaredType, state: Any, created: list[tuple[Composite, list[Any]]]) -> None:
    """`created` are values that are made from their content. That content may lead back only through a record."""
    _check(root, state, created, _needed_columns)


def check_passing_cycles(root: DeclaredType, state: Any, passing: list[tuple[Composite, list[Any]]]) -> None:
    """`passing` are values that are given their content as they are made. It may lead back through a container too."""
    _check(root, state, passing, _creation_columns)


def _check(root: DeclaredType, state: Any, created: list[tuple[Composite, list[Any]]], columns: _Columns) -> None:
    needs: dict[int, list[_Node]] = {}
    starts = [(value, codec) for codec, values in created if _goes_deep(codec, values) for value in values]
    if _has_cycle(starts, needs, columns):
        for value, _ in starts:
            reached = {id(each): each for each, _ in needs[id(value)]}
            waiting = list(reached)
            for key in waiting:
                fresh = {id(each): each for each, _ in needs[key] if id(each) not in reached}
                reached |= fresh
                waiting += fresh
            if id(value) in reached:
                raise mismatch(made_from_itself(), steps_to(root, state, value), value)


def _goes_deep(codec: Composite, values: list[Any], depth: int = 4) -> bool:
    """False for the usual case, in which the values are made from scalars and records in a container or two."""
    if not depth:
        return True
    parts = codec.split(values)
    if parts is None:
        layouts = group(values, list(map(codec.layout_of, values)))
        return any(_goes_deep(codec, alike, depth) for alike in layouts.values())
    for column, declared in _needed_columns(codec, *parts):
        distinct = list(dict(zip(map(id, column), column, strict=True)).values())
        if declared.content:
            distinct = [each for each in distinct if declared.table_of(each) is None]
        for cls, alike in group(distinct, list(map(type, distinct))).items():
            inner = _codec_of(cls, declared.anything)
            if inner is not None and _goes_deep(inner, alike, depth - 1):
                return True
    return False


def _needed_columns(codec: Composite, block: Any, held_types: Sequence[DeclaredType]) -> Iterator[Any]:
    """Those that must be there before a value counts as whole to whatever is made from it."""
    stages = codec.stages(block)
    for number, declared in enumerate(held_types):
        if not stages.is_record or number in (stages.creation or ()):
            yield block.columns[number], declared


def _creation_columns(codec: Composite, block: Any, held_types: Sequence[DeclaredType]) -> Iterator[Any]:
    return ((block.columns[number], held_types[number]) for number in codec.stages(block).creation or ())


def _codec_of(cls: type, declared: DeclaredType) -> Composite | None:
    codec = declared.members[cls].codec if cls in declared.members else declared.codec_of(cls)
    return codec if isinstance(codec, Composite) else None


def _has_cycle(starts: list[_Node], needs: dict[int, list[_Node]], columns: _Columns) -> bool:
    found, entered = False, set()
    stack: list[tuple[int | None, Iterator[_Node]]] = [(None, iter(starts))]
    while stack:
        for value, codec in stack[-1][1]:
            found |= id(value) in entered
            if id(value) not in needs:
                needs[id(value)] = list(_needs_of(value, codec, columns))
                entered.add(id(value))
                stack.append((id(value), iter(needs[id(value)])))
                break
        else:
            entered.discard(stack.pop()[0])
    return found


def _needs_of(value: Any, codec: Composite, columns: _Columns) -> Iterator[_Node]:
    parts = codec.split([value])
    assert parts is not None
    for column, declared in columns(codec, *parts):
        for held in column:
            if declared.table_of(held) is None and (inner := _codec_of(type(held), declared.anything)) is not None:
                yield held, inner
