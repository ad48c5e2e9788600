"""Writing out a migration for the game's developer to start from. `...` stands for what only they know."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from longsave.guard.findings import name_of
from longsave.model.shape import MAPPINGS, Shape, Type
from longsave.model.shape_changes import Change, What
from longsave.model.shape_data import field_step

_MOST_PATHS = 12
_BLANKS = {"None": "None", "int": "0", "float": "0.0", "bool": "False", "str": '""', "list": "[]", "set": "[]"}


def draft_migration(
    key: str, shape: Shape, changes: Iterable[tuple[Change, list[str]]], frozen: int, today: int
) -> str | None:
    lines: dict[str, int] = {}
    for change, seen in changes:
        for line, depth in _lines(shape, change, seen, is_migrated=frozen < today):
            lines.setdefault(line, depth)
    if not lines:
        return None
    # Paths are in today's names, so a field is renamed before anything inside it is touched.
    actions = [f"    {line}" for line in sorted(lines, key=lines.__getitem__)]
    if frozen < today:
        heading = f"# {name_of(key)}: add these to the last step or, if version {today} has shipped, to a new one."
        return "\n".join([heading, *(line.strip() for line in actions)])
    heading = f"# {name_of(key)}: give its Schema version={today + 1}, and add this to its migrations."
    return "\n".join([heading, "Migration(", f"    {today},", *actions, ")"])


def draft_key_change(lost: dict[str, str | None], frozen: int, today: int) -> str:
    """`lost` has each key that is gone, and the one that seems to have taken its place."""
    actions = [
        f"remove({_quoted(path)})," if new is None else f"rename({_quoted(path)}, {_quoted(new)}),"
        for old, new in lost.items()
        for path in [field_step(old).removeprefix(".")]
    ]
    if frozen < today:
        return "\n".join(
            [f"# Add these to the last SaveMigration or, if version {today} has shipped, a new one.", *actions]
        )
    heading = f"# Give the SaveManager version={today + 1}, and add this to its migrations."
    return "\n".join([heading, "SaveMigration(", f"    {today},", *(f"    {action}" for action in actions), ")"])


def _lines(shape: Shape, change: Change, seen: list[str], is_migrated: bool) -> Iterator[tuple[str, int]]:
    where = change.where
    if change.what is What.LOST_CLASS:
        name = _quoted(change.old)
        if change.new is None:
            yield f"each({name}, lambda old: ...),  # Or keep the class, or declare the type with | Unknown.", 0
        else:
            yield f'each({name}, set_value("$type", {_quoted(change.new)})),  # Or __save_name__ = {name}.', 0
        return
    if change.what in (What.HOOK, What.CONVERTER):
        return
    owners, is_recursive = _paths_to(shape, where.owner)
    if where.owner is not None and (not owners or shape.classes[where.owner].plain_class):
        yield f"each({_quoted(shape.stored_name(where.owner))}, {_action(shape, change, where.steps)}),", 1000
        return
    for path in seen if is_migrated else [owner + where.steps for owner in owners]:
        depth = 2 * len(path.replace("[", ".").strip(".").split(".")) + (change.what is not What.RENAMED_FIELD)
        note = "  # It can be nested deeper: a __migrate__ reaches all." if is_recursive else ""
        yield f"{_action(shape, change, path)},{note}", depth


def _action(shape: Shape, change: Change, path: str) -> str:
    path, is_key, _ = path.removeprefix(".").partition("[key]")
    at = _quoted(path)
    match change.what:
        case What.RENAMED_FIELD:
            return f"rename({at}, {_quoted(change.new)})"
        case What.LOST_FIELD:
            return f"remove({at})"
        case What.NEW_FIELD:
            return f"add_default({at}, {_blank(shape, change.new)})"
        case What.LOST_MEMBER:
            return f"remap({at}, {{{_quoted(change.old)}: {'...' if change.new is None else _quoted(change.new)}}})"
        case What.WIDENED if not is_key:
            content = "**old" if change.new else '"$value": old'
            return f'convert({at}, lambda old: {{"$type": {_quoted(change.old)}, {content}}})'
    return f"convert({at}, lambda old: ...)"


def _blank(shape: Shape, type: Type) -> str:
    names = [member.name for member in shape.declared(type) if not member.rules and not member.tagged]
    blanks = {**_BLANKS, "dict": "{}"}
    return "None" if "None" in names else next((blanks[name] for name in names if name in blanks), "...")


def _paths_to(shape: Shape, key: str | None) -> tuple[list[str], bool]:
    """The paths to a class, or to the root, on which none comes more than twice. And whether there are others."""
    if key is None:
        return [""], False
    found: list[str] = []
    waiting: deque[tuple[Type, str, tuple[str, ...]]] = deque([(shape.root, "", ())])
    is_recursive = False
    for _ in range(20_000):
        if not waiting or len(found) >= _MOST_PATHS:
            break
        type, path, around = waiting.popleft()
        around += tuple(member.name for member in type if shape.kind_of(member) == "alias")
        for member in shape.admitted(type) if len(around) - len(set(around)) < 2 else ():
            if member.name in around and len(around) > len(set(around)):
                continue
            if member.name == key:
                found.append(path)
                is_recursive |= key in around
            if (known := shape.classes.get(member.name)) is not None:
                inner = [(known.type, ""), *((field.type, field_step(name)) for name, field in known.fields.items())]
                waiting += ((held, path + step, (*around, member.name)) for held, step in inner)
            for index, held in enumerate(member.of):
                step = f"[{index}]" if member.fixed else "[key]" if member.name in MAPPINGS and not index else "[*]"
                waiting.append((held, path + step, around))
    return list(dict.fromkeys(found)), is_recursive


def _quoted(text: Any) -> str:
    return json.dumps(text, ensure_ascii=False)
