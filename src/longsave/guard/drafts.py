"""Writing out a migration for the game's developer to start from. `...` stands for what only they know."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

from longsave.guard.examples.links import Links, held_by, held_in
from longsave.guard.findings import name_of
from longsave.shapes.changes import Change, What
from longsave.shapes.data import field_step
from longsave.shapes.shape import Member, Shape, Type

_MOST_PATHS, _MOST_VISITS = 8, 20_000
_AFTER_EVERY_PATH = 1000  # A depth, by which actions are ordered.
_BLANKS = {"None": "None", "int": "0", "float": "0.0", "bool": "False", "str": '""', "list": "[]", "dict": "{}"}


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
    if change.what is What.LOST_NAME:
        new = "..." if change.new is None else _quoted(change.new)
        yield f'each({_quoted(where.owner)}, remap("$value", {{{_quoted(change.old)}: {new}}})),', 0
        return
    if change.what is What.LOST_CLASS:
        name = _quoted(change.old)
        if change.new is None:
            yield f"each({name}, lambda old: ...),  # Or keep the class, or declare the type with | Unknown.", 0
        else:
            yield f'each({name}, set_value("$type", {_quoted(change.new)})),  # Or __save_name__ = {name}.', 0
        return
    if change.what in (What.HOOK, What.CONVERTER, What.LOST_TABLE):
        return
    classes = [] if where.owner not in shape.classes else [where.owner, *shape.classes[where.owner].subclasses]
    owners, is_always_named = _paths_to(shape, classes) if classes else ([""], False)
    if is_always_named:
        for key in classes:
            yield f"each({_quoted(shape.stored_name(key))}, {_action(shape, change, where.steps)}),", _AFTER_EVERY_PATH
        return
    is_nested = any(key in Links(shape).reached_from(key) for key in classes[:1])
    note = "  # If it contains others of its class, and not just links, use __migrate__." if is_nested else ""
    for path in seen[:_MOST_PATHS] if is_migrated else [owner + where.steps for owner in owners]:
        depth = 2 * len(path.replace("[", ".").strip(".").split(".")) + (change.what is not What.RENAMED_FIELD)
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
            is_record, plain = change.new
            named = f'{{"$type": {_quoted(change.old)}, ' + ("**old}" if is_record else '"$value": old}')
            return f"convert({at}, lambda old: {named} if type(old) is {plain} else old)"
    return f"convert({at}, lambda old: ...)"


def _blank(shape: Shape, type: Type) -> str:
    names = [member.name for member in shape.declared(type) if not member.rules and not member.tagged]
    return "None" if "None" in names else next((_BLANKS[name] for name in names if name in _BLANKS), "...")


def _paths_to(shape: Shape, classes: list[str]) -> tuple[list[str], bool]:
    """The paths to these classes, leaving out likely links, and whether `each` would find them all."""
    found: dict[str, bool] = {}
    links, visits = Links(shape), 0
    waiting: deque[tuple[str, Member, tuple[str, ...]]] = deque((*held, ()) for held in held_in(shape, shape.root, ""))
    while waiting and len(found) < _MOST_PATHS and visits < _MOST_VISITS:
        path, member, around = waiting.popleft()
        if member.name in classes:
            found[path] = found.get(path, True) and member.tagged
        visits += 1
        inside = (*around, member.name)
        holdings = list(held_by(shape, member.name))
        for steps, held in holdings:
            beside = tuple(other for others, other in holdings if others == steps)
            if held.name not in inside and not links.may_be_link(member.name + steps, beside, inside):
                waiting.append((path + steps, held, inside))
    return list(found), all(found.values())


def _quoted(text: Any) -> str:
    return json.dumps(text, ensure_ascii=False)
