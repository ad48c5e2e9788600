"""Where a value is, kept cheaply, and spelled out only for a message."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from longsave.data.columns import Block
from longsave.errors import SchemaMismatch
from longsave.types.base import Composite, Invalid
from longsave.types.records.record import Record

_LONGEST_SHOWN = 240


class PathStep(Struct, frozen=True, eq=False):
    """One value in the block of its holder, which is a value of `codec` at `parent`. The root has no step.

    Not `gc=False`: freeing a long chain of such structs recurses in C until the process dies.
    """

    parent: PathStep | None
    codec: Composite
    block: Block
    column: int
    index: int


def _steps(at: PathStep | None) -> list[PathStep]:
    steps = []
    while at is not None:
        steps.append(at)
        at = at.parent
    return steps


def path_of(at: PathStep | None, field: str | None = None) -> str:
    steps = [step.codec.step(step.block, step.column, step.index) for step in reversed(_steps(at))]
    return "".join([*steps, "" if field is None else f".{field}"]).removeprefix(".")


def shown(path: str) -> str:
    if len(path) > _LONGEST_SHOWN:
        return f"{path[: _LONGEST_SHOWN // 2]} ... {path[-_LONGEST_SHOWN // 2 :]}"
    return path or "the root"


def mismatch(invalid: Invalid, at: PathStep | None, value: Any, record: Record | None = None) -> SchemaMismatch:
    """The error for the value at `at`. `record` is its codec, if the fault is the record's own."""
    label, field = (record.label, invalid.field) if record is not None else (None, None)
    if record is None:
        for step in _steps(at):
            if isinstance(step.codec, Record):
                label, field = step.codec.label, step.codec.name_of(step.block.keys[step.column])
                break
    elif isinstance(value, dict) and field is not None:
        value = value.get(field)
    path = path_of(at, invalid.field)
    holder = "" if label is None else f" ({label}.{field})" if field else f" ({label})"
    error = SchemaMismatch(
        invalid.problem,
        hint=invalid.hint,
        code=invalid.code,
        path=path,
        record=label,
        field=field,
        value=value,
        name=invalid.name,
    ).within(f"at {shown(path)}{holder}")
    error.__cause__ = invalid.__cause__
    return error
