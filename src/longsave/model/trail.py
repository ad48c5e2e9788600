"""Where a value is, kept cheaply, and spelled out only for a message."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from longsave.data.columns import Block
from longsave.errors import SchemaMismatch
from longsave.model.kinds import Composite, Misfit
from longsave.model.records import Record

_LONGEST_SHOWN = 240


class Trail(Struct, frozen=True, eq=False):
    """One value in the block of its holder, which is a `kind` at `parent`. The root's trail is None.

    Not `gc=False`: freeing a long chain of such structs recurses in C until the process dies.
    """

    parent: Trail | None
    kind: Composite
    block: Block
    column: int
    index: int


def _steps(trail: Trail | None) -> list[Trail]:
    steps = []
    while trail is not None:
        steps.append(trail)
        trail = trail.parent
    return steps


def path_of(trail: Trail | None, field: str | None = None) -> str:
    steps = [step.kind.step(step.block, step.column, step.index) for step in reversed(_steps(trail))]
    return "".join([*steps, "" if field is None else f".{field}"]).removeprefix(".")


def shown(path: str) -> str:
    if len(path) > _LONGEST_SHOWN:
        return f"{path[: _LONGEST_SHOWN // 2]} ... {path[-_LONGEST_SHOWN // 2 :]}"
    return path or "the root"


def mismatch(misfit: Misfit, trail: Trail | None, value: Any, record: Record | None = None) -> SchemaMismatch:
    """The error for the value at `trail`. `record` is its kind, if the fault is the record's own."""
    label, field = (record.label, misfit.field) if record is not None else (None, None)
    if record is None:
        for step in _steps(trail):
            if isinstance(step.kind, Record):
                label, field = step.kind.label, step.kind.name_of(step.block.keys[step.column])
                break
    elif isinstance(value, dict) and field is not None:
        value = value.get(field)
    path = path_of(trail, misfit.field)
    holder = "" if label is None else f" ({label}.{field})" if field else f" ({label})"
    error = SchemaMismatch(f"at {shown(path)}{holder}: {misfit}", path=path, record=label, field=field, value=value)
    error.__cause__ = misfit.__cause__
    return error
