"""Running `rename`, `add_default` and `remove` on columns, where one edit serves every record of a layout."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from longsave.data.columns import Block, Column, Columnar, Form, Mixed, Named, Refs, Scalars, Tag, descend, row_count
from longsave.data.plain import NAME_LISTS, SCALARS, TYPE, is_mark
from longsave.schema.migration import Step
from longsave.schema.paths import Step as PathStep
from longsave.schema.paths import parse_path
from longsave.schema.running import Action, ReadyAction


class _NeedsPlainData(Exception):
    """The action could treat some rows of a block differently from others, or could fail."""


def migrate_columns(columnar: Columnar, steps: Sequence[Step]) -> tuple[Columnar, Sequence[Step]]:
    """The columns after as many steps as can run on them, and the steps that are left. `columnar` is not changed."""
    for number, step in enumerate(steps):
        edited = replace(columnar, root=_copy(columnar.root), tables=list(map(_copy, columnar.tables)))
        try:
            for action in step.actions:
                _apply(action, [edited.root], edited)
        except _NeedsPlainData:
            return columnar, steps[number:]
        columnar = edited
    return columnar, []


def _copy(column: Any) -> Any:
    """Of the structure, and not of the values."""
    if isinstance(column, Block):
        return replace(column, columns=list(map(_copy, column.columns)))
    if isinstance(column, Mixed):
        return replace(column, parts=list(map(_copy, column.parts)))
    return replace(column, inner=_copy(column.inner)) if isinstance(column, Named) else column


def _apply(action: Action, roots: list[Column], whole: Columnar) -> None:
    if not isinstance(action, ReadyAction) or action.verb not in ("each", "rename", "add_default", "remove"):
        raise _NeedsPlainData
    if action.verb == "each":
        if roots != [whole.root] or any(isinstance(each, ReadyAction) and each.inner for each in action.inner):
            raise _NeedsPlainData
        for inner in action.inner:
            if len(parse_path(getattr(inner, "path", ""))) != 1:  # A longer one may lead to another such object.
                raise _NeedsPlainData
            _apply(inner, _named(action.names, whole), whole)
        return
    *parents, name = parse_path(action.path or "")
    if not _blocks(roots, whole) and roots == [whole.root]:
        raise _NeedsPlainData
    for step in parents:
        roots = [column for block in _blocks(roots, whole) for column in _inside(block, step)]
    for block in _blocks(roots, whole):
        if block.form is not Form.OBJECT:
            raise _NeedsPlainData
        _edit(block, action, str(name))


def _named(names: tuple[str, ...], whole: Columnar) -> list[Column]:
    found = []
    for column in descend(whole.root, *whole.tables):
        if isinstance(column, Block) and TYPE in (*column.keys, *dict(column.marks)):
            raise _NeedsPlainData
        if isinstance(column, Named) and column.name in names and column.tag is not Tag.HIDDEN:
            if column.tag is Tag.WRAPPED:
                raise _NeedsPlainData
            found.append(column.inner)
    return found


def _blocks(columns: list[Column], whole: Columnar) -> list[Block]:
    """Those that hold the columns' lists and objects. A table counts only if every one of its rows is among them."""
    blocks: list[Block] = []
    rows: dict[int, set[int]] = {}
    waiting = list(columns)
    for column in waiting:
        if isinstance(column, Block):
            if column.form is Form.SAME or (column.form is not Form.OBJECT and column.marks):
                raise _NeedsPlainData
            if any(map(is_mark, column.keys)):
                raise _NeedsPlainData
            blocks.append(column)
        elif isinstance(column, Mixed):
            waiting += column.parts
        elif isinstance(column, Named):
            waiting.append(column.inner)
        elif isinstance(column, Refs):
            if column.table not in rows:
                waiting.append(whole.tables[column.table])
            rows.setdefault(column.table, set()).update(column.rows)
    if any(len(picked) < row_count(whole.tables[number]) for number, picked in rows.items()):
        raise _NeedsPlainData
    return blocks


def _inside(block: Block, step: PathStep) -> Sequence[Column]:
    if block.form is Form.OBJECT:
        return [
            column for key, column in zip(block.keys, block.columns, strict=True) if step is None or str(step) == key
        ]
    if step is None:
        return block.columns[1:] if block.form in (Form.MAP, Form.PAIRS) else block.columns
    raise _NeedsPlainData


def _edit(block: Block, action: ReadyAction, name: str) -> None:
    fields = dict(zip(block.keys, block.columns, strict=True))
    new_name = action.argument if action.verb == "rename" else name
    listed = {each for mark, names in block.marks if mark in NAME_LISTS for each in names}
    if is_mark(name) or is_mark(new_name) or {name, new_name} & listed:
        raise _NeedsPlainData
    if action.verb == "remove":
        fields.pop(name, None)
    elif action.verb == "add_default":
        fields.setdefault(name, _repeated(action.argument, block.size))
    elif name in fields:
        if new_name in fields:
            raise _NeedsPlainData
        fields = {new_name if key == name else key: column for key, column in fields.items()}
    block.keys, block.columns = tuple(fields), list(fields.values())


def _repeated(value: Any, count: int) -> Any:
    if type(value) in SCALARS:
        return Scalars([value] * count, type(value), None, {type(value)})
    if type(value) in (list, dict) and not value:
        form, columns = (
            (Form.LIST, [Scalars([])]) if type(value) is list else (Form.MAP, [Scalars([], str), Scalars([])])
        )
        return Block(form, count, columns, lengths=[0] * count)
    raise _NeedsPlainData
