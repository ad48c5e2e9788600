"""Ready steps for a `Migration`. Where the data has no such path, as in an empty list, each does nothing."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from longsave.data.plain import NAME_LISTS, NODES, PAIRS, SCALARS, TYPE, VALUE, copy_plain, is_mark, nodes
from longsave.errors import MigrationFailed, RegistrationsInvalid, describe
from longsave.schema.paths import Step, content, holders, parse_path, spots

Action: TypeAlias = Callable[[Any], Any]
"""A function of plain data that edits it in place and returns None, or returns the new root."""


class ReadyAction:
    """An action that can say what it is, and, unlike a function, can make None the new root."""

    def __init__(self, text: str, apply: Callable[[Any], Any]) -> None:
        self._text, self.apply = text, apply

    def __repr__(self) -> str:
        return self._text

    def __call__(self, data: Any) -> Any:
        new = self.apply(data)
        return None if new is data else new


def check_actions(actions: tuple[Action, ...], owner: str) -> None:
    for action in actions:
        if not callable(action):
            raise RegistrationsInvalid(f"{owner} takes functions of the data, such as rename(...), not {action!r}.")


def run_actions(actions: Iterable[Action], data: Any) -> Any:
    for action in actions:
        try:
            if isinstance(action, ReadyAction):
                data = action.apply(data)
            elif (new := action(data)) is not None:
                data = new
        except Exception as error:
            name = getattr(action, "__qualname__", None) or repr(action)
            if isinstance(error, MigrationFailed):
                raise error.within(name) from error.__cause__
            raise MigrationFailed(f"{name} raised {describe(error)}") from error
    return data


def rename(path: str, new_name: str, overwrite: bool = False) -> Action:
    """Give the field at `path` a new name. If that name is taken the migration fails, unless `overwrite`."""
    parents, old_name = _field_path(path)
    if not isinstance(new_name, str) or not new_name.strip():
        raise RegistrationsInvalid(f"rename({path!r}, {new_name!r}) needs a new name that is not blank.")

    def apply(root: Any) -> Any:
        for record in _records(root, parents) if old_name != new_name else ():
            if old_name in record:
                if new_name in record and not overwrite:
                    raise MigrationFailed(f"{new_name!r} is there already. Pass overwrite=True to replace it.")
                entries = [(new_name if k == old_name else k, v) for k, v in record.items() if k != new_name]
                record.clear()
                record.update(entries)
            _relist(record, old_name, new_name)
        return root

    return ReadyAction(f"rename({path!r}, {new_name!r})", apply)


def move(path: str, new_path: str) -> Action:
    """Move a value, making the objects on the way. A `[*]` that both paths start with is the same element."""
    source, target = parse_path(path), parse_path(new_path)
    common = 0
    while common < min(len(source), len(target)) - 1 and source[common] == target[common]:
        common += 1
    if None in source[common:] or not all(isinstance(steps[-1], str) for steps in (source, target) if steps):
        raise RegistrationsInvalid(
            f"move({path!r}, {new_path!r}) must lead from one field to another: many values cannot go to one place."
        )

    def apply(root: Any) -> Any:
        if not source:
            top: dict[str, Any] = {}
            _put(top, target, root)
            return top if target else root
        if not target:
            return next((_alone(root, source, holder[key]) for holder, key in spots(root, source)), root)
        # All are taken before any is removed: two records may share the object that holds the value.
        moves = [(base, *spot) for base in holders(root, source[:common]) for spot in spots(base, source[common:])]
        values = [holder[key] for _, holder, key in moves]
        remove(path)(root)
        for (base, _, _), value in zip(moves, values, strict=True):
            _put(base, target[common:], value)
        return root

    return ReadyAction(f"move({path!r}, {new_path!r})", apply)


def add_default(path: str, value: Any) -> Action:
    """Add the field at `path` wherever it is missing. Each place gets its own copy of `value`."""
    parents, name = _field_path(path)

    def apply(root: Any) -> Any:
        for record in _records(root, parents):
            if name not in record:
                record[name] = _own(value)
        return root

    return ReadyAction(f"add_default({path!r}, ...)", apply)


def set_value(path: str, value: Any) -> Action:
    """Set what is at `path`, adding the field if need be. Each place gets its own copy of `value`."""
    steps = parse_path(path)

    def apply(root: Any) -> Any:
        if not steps:
            return _own(value)
        named = isinstance(steps[-1], str)
        holder: Any
        for holder, key in [(r, steps[-1]) for r in _records(root, steps[:-1])] if named else spots(root, steps):
            holder[key] = _own(value)
        return root

    return ReadyAction(f"set_value({path!r}, ...)", apply)


def remove(path: str) -> Action:
    """Delete the field at `path`."""
    parents, name = _field_path(path)

    def apply(root: Any) -> Any:
        for record in _records(root, parents):
            record.pop(name, None)
            _relist(record, name, None)
        return root

    return ReadyAction(f"remove({path!r})", apply)


def convert(path: str, function: Callable[[Any], Any]) -> Action:
    """Replace each value at `path` by what `function` returns for it. A shared one is converted once."""
    check_actions((function,), "convert")
    return _replacing(f"convert({path!r}, {getattr(function, '__qualname__', '...')})", path, function)


def remap(path: str, mapping: Mapping[Any, Any]) -> Action:
    """Replace enum names or content ids. At a dict this renames its keys, and at a list its items."""
    table = {(type(old), old): new for old, new in mapping.items()}

    def mapped(value: Any) -> Any:
        if type(value) is dict and VALUE in value:
            return {**value, VALUE: mapped(value[VALUE])}
        if type(value) in SCALARS and (type(value), value) in table:
            return _own(table[type(value), value])
        if type(value) is str and ", " in value and all(map(str.isalnum, value.replace("_", "").split(", "))):
            return ", ".join(str(mapped(flag)) for flag in value.split(", "))
        return value

    def replace(value: Any) -> Any:
        inner = content(value)
        if type(inner) is list:
            inner[:] = map(mapped, inner)
        elif type(inner) is not dict:
            return mapped(value)
        elif PAIRS in inner:
            inner[PAIRS] = [[mapped(key), item] for key, item in inner[PAIRS]]
        else:
            keys = {str(old): str(new) for old, new in mapping.items()}
            entries = {key if is_mark(key) else keys.get(key, key): item for key, item in inner.items()}
            if len(entries) < len(inner):
                raise MigrationFailed("two keys would become one. Merge them in a function of your own.")
            inner.clear()
            inner.update(entries)
        return value

    return _replacing(f"remap({path!r}, ...)", path, replace)


def each(name: str, *actions: Action) -> Action:
    """Run `actions` on every object whose `$type` is `name`, wherever it is, as if it were the root."""
    check_actions(actions, "each")
    if not isinstance(name, str) or not name.strip() or not actions:
        raise RegistrationsInvalid('each takes a stored class name and at least one action: each("Item", ...).')

    def apply(root: Any) -> Any:
        replaced: dict[int, tuple[Any, Any]] = {}
        for node in [node for node in nodes(root) if type(node) is dict and node.get(TYPE) == name]:
            new = run_actions(actions, node)
            if new is not node:
                replaced[id(node)] = (node, {TYPE: name, **new} if type(new) is dict else new)
        if not replaced:
            return root
        top = [root, *(new for _, new in replaced.values())]
        for node in nodes(top):
            for key, child in node.items() if type(node) is dict else enumerate(node):
                if id(child) in replaced and replaced[id(child)][1] is not node:
                    node[key] = replaced[id(child)][1]
        return top[0]

    return ReadyAction(f"each({name!r}, ...)", apply)


def _replacing(text: str, path: str, function: Callable[[Any], Any]) -> Action:
    steps = parse_path(path)

    def apply(root: Any) -> Any:
        if not steps:
            return function(root)
        done: dict[int, tuple[Any, Any]] = {}
        for holder, key in spots(root, steps):
            old = holder[key]
            if type(old) not in NODES:
                holder[key] = function(old)
                continue
            if id(old) not in done:
                done[id(old)] = (old, function(old))
            holder[key] = done[id(old)][1]
        return root

    return ReadyAction(text, apply)


def _field_path(path: str) -> tuple[list[Step], str]:
    steps = parse_path(path)
    if not steps or not isinstance(name := steps[-1], str):
        raise RegistrationsInvalid(f"the path {path!r} must end in the name of a field.")
    return steps[:-1], name


def _records(root: Any, steps: list[Step]) -> list[dict[str, Any]]:
    return [node for node in holders(root, steps) if type(node) is dict]


def _own(value: Any) -> Any:
    return value if type(value) in SCALARS else copy.deepcopy(value)


def _relist(record: dict[str, Any], old: str, new: str | None) -> None:
    for mark in NAME_LISTS:
        if mark in record and old in record[mark]:
            record[mark] = [name for name in record[mark] if name != old] + ([] if new is None else [new])


def _put(base: Any, steps: list[Step], value: Any) -> None:
    targets = [base]
    for step, following in zip(steps, steps[1:], strict=False):  # noqa: RUF007
        for node in targets:
            if isinstance(step, str) and isinstance(following, str) and type(node) is dict:
                node.setdefault(step, {})
        targets = [inner for node in targets for inner in holders(node, [step])]
    if steps and ((not targets and None not in steps) or any(type(node) is not dict for node in targets)):
        raise MigrationFailed("the new path does not lead into an object.")
    for node in targets if steps else ():
        if node.get(steps[-1], value) is not value:
            raise MigrationFailed(f"{steps[-1]!r} is there already. Remove it first.")
        node[steps[-1]] = copy_plain(value) if None in steps else value


def _alone(root: Any, steps: list[Step], value: Any) -> Any:
    for depth in range(len(steps)):
        if any(sum(not is_mark(key) for key in holder) > 1 for holder in holders(root, steps[:depth])):
            raise MigrationFailed("the values beside it would be lost. Remove them first.")
    return value
