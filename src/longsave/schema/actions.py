"""Ready steps for a `Migration`. Where the data has no such path, as in an empty list, each does nothing."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from longsave.data.plain import (
    NODES,
    SCALARS,
    TYPE,
    children,
    nodes,
)
from longsave.errors import MigrationFailed, RegistrationsInvalid, describe
from longsave.schema.edits import Remapping, deliver, enlist, erase_field, own_copy, set_field, unlist, unwrapped
from longsave.schema.paths import Step, check_shape, find, holders, objects, parse_path, relabel, spots
from longsave.schema.running import Action, ReadyAction, check_actions, run_actions
from longsave.schema.visits import Visits, visits_of


def rename(path: str, new_name: str, overwrite: bool = False) -> Action:
    """Give the field at `path` a new name. If that name is taken the migration fails, unless `overwrite`."""
    parents, old_name = _field_path(path)
    if not isinstance(new_name, str) or not new_name.strip():
        raise RegistrationsInvalid(f"rename({path!r}, {new_name!r}) needs a new name that is not blank.")
    if parents and path.endswith(f".{old_name}") and new_name.startswith(start := path.removesuffix(old_name)):
        raise RegistrationsInvalid(
            f"rename takes a name, not a second path. Write rename({path!r}, {new_name.removeprefix(start)!r})."
        )

    def apply(root: Any) -> Any:
        check_shape(root, [*parents, old_name])
        for record in objects(root, parents, old_name) if old_name != new_name else ():
            if find(record, old_name):
                if find(record, new_name) and not overwrite:
                    raise MigrationFailed(f"{new_name!r} is there already. Pass overwrite=True to replace it.")
                erase_field(record, new_name)
                relabel(record, old_name, new_name)
            enlist(record, new_name, unlist(record, old_name))
        return root

    return ReadyAction(f"rename({path!r}, {new_name!r})", apply, path, argument=new_name)


def move(path: str, new_path: str, overwrite: bool = False) -> Action:
    """Move a value, making the objects on the way. A `[*]` that both paths start with is the same element.

    If something is at `new_path` the migration fails, unless `overwrite`.
    """
    source, target = parse_path(path), parse_path(new_path)
    common = 0
    while common < min(len(source), len(target)) - 1 and source[common] == target[common]:
        common += 1
    if None in source[common:] or not all(isinstance(steps[-1], str) for steps in (source, target) if steps):
        raise RegistrationsInvalid(
            f"move({path!r}, {new_path!r}) must lead from one field to another: many values cannot go to one place."
        )

    def apply(root: Any) -> Any:
        check_shape(root, source)
        if source == target:
            return root
        if not source:
            top: dict[str, Any] = {}
            deliver([(top, root)], target)
            return top
        if source[: len(target)] == target:
            return _replace(target, lambda node: unwrapped(node, source[len(target) :]), root, Visits())
        if source[:-1] == target[:-1]:
            for record in objects(root, source[:-1], source[-1]):  # A field that is unset or extra stays so.
                enlist(record, str(target[-1]), unlist(record, str(source[-1])))
        # All are taken before any is removed: two records may share the object that holds the value.
        bases = holders(root, source[:common])
        moves = [(base, holder[key]) for base in bases for holder, key in spots(base, source[common:])]
        remove(path)(root)
        deliver(moves, target[common:], overwrite)
        return root

    return ReadyAction(f"move({path!r}, {new_path!r})", apply, path)


def add_default(path: str, value: Any) -> Action:
    """Add the field at `path` wherever it is missing. Each place gets its own copy of `value`."""
    (parents, name), value = _field_path(path), _fixed(value)

    def apply(root: Any) -> Any:
        check_shape(root, [*parents, name])
        for record in objects(root, parents, name):
            if not find(record, name):
                set_field(record, name, own_copy(value))
        return root

    return ReadyAction(f"add_default({path!r}, ...)", apply, path, argument=value)


def set_value(path: str, value: Any) -> Action:
    """Set what is at `path`, adding the field if need be. Each place gets its own copy of `value`."""
    steps, value = parse_path(path), _fixed(value)

    def apply(root: Any) -> Any:
        check_shape(root, steps)
        if not steps:
            return own_copy(value)
        if isinstance(name := steps[-1], str):
            for record in objects(root, steps[:-1], name):
                set_field(record, name, own_copy(value))
        else:
            for holder, key in spots(root, steps):
                holder[key] = own_copy(value)
        return root

    return ReadyAction(f"set_value({path!r}, ...)", apply, path)


def remove(path: str) -> Action:
    """Delete the field at `path`."""
    parents, name = _field_path(path)

    def apply(root: Any) -> Any:
        for record in objects(root, parents, name):
            erase_field(record, name)
        return root

    return ReadyAction(f"remove({path!r})", apply, path)


def convert(path: str, function: Callable[[Any], Any]) -> Action:
    """Replace each value at `path` by what `function` returns for it. A shared one is converted once."""
    check_actions((function,), "convert")
    text = f"convert({path!r}, {getattr(function, '__qualname__', '...')})"
    steps = parse_path(path)
    return ReadyAction(text, lambda root: _replace(steps, function, root, visits_of(function, steps, root)), path)


def remap(path: str, mapping: Mapping[Any, Any]) -> Action:
    """Replace enum names or content ids. At a dict this renames its keys, and at a list its items."""
    steps = parse_path(path)
    if not isinstance(mapping, Mapping) or not all(type(_stored(old)) in SCALARS for old in mapping):
        raise RegistrationsInvalid(f"remap({path!r}, ...) takes a dict whose keys are stored names or numbers.")
    table = {(type(_stored(old)), _stored(old)): _fixed(_stored(new)) for old, new in mapping.items()}
    change, pairs = repr(sorted(table.items(), key=repr)), {old: new for (_, old), new in table.items()}

    def apply(root: Any) -> Any:
        return Remapping(table, visits_of(change, steps, root)).run(root, steps)

    return ReadyAction(f"remap({path!r}, ...)", apply, path, argument=pairs)


def each(name: str | tuple[str, ...], *actions: Action) -> Action:
    """Run `actions` on every object whose `$type` is `name`, or one of several, as if it were the root.

    An instance of a subclass has its own name, so list that too. A dataclass or the like that is exactly its
    declared type has no `$type`, so only a path reaches it.
    """
    check_actions(actions, "each")
    names = tuple(name) if isinstance(name, tuple | list) else (name,)
    if not names or not all(isinstance(one, str) and one.strip() for one in names) or not actions:
        raise RegistrationsInvalid('each takes a stored class name and at least one action: each("Item", ...).')

    def apply(root: Any) -> Any:
        before = {id(node): node for node in nodes(root)}
        replaced: dict[int, Any] = {}
        wrapped: set[tuple[int, int]] = set()
        for node in [node for node in before.values() if type(node) is dict and node.get(TYPE) in names]:
            tag = node[TYPE]
            new = run_actions(actions, node)
            if new is not node:
                if type(new) is dict and TYPE not in new and id(new) not in before:
                    new = {TYPE: tag, **new}
                replaced[id(node)] = new
                wrapped.update((id(holder), id(node)) for holder in _wrappers(new, node, before))
        top = [root, *replaced.values()]
        for node in nodes(top) if replaced else ():
            for key, child in node.items() if type(node) is dict else enumerate(node):
                if id(child) in replaced and (id(node), id(child)) not in wrapped:
                    node[key] = replaced[id(child)]
        return top[0]

    return ReadyAction(f"each({name!r}, ...)", apply, names[0], actions, names)


def renames_in(actions: Iterable[Action]) -> Iterator[tuple[str, str]]:
    """The old and the new name of each field that these are known to rename."""
    for action in actions:
        if isinstance(action, ReadyAction):
            if action.verb == "rename":
                yield _field_path(action.path or "")[1], action.argument
            yield from renames_in(action.inner)


def may_move(actions: Iterable[Action]) -> bool:
    """Whether they may put a value somewhere else than under a new name in its record."""
    return any(verb in ("", "move", "convert") for verb, _ in _edits(actions))


def check_reach(actions: Sequence[Action], unnamed: Callable[[], set[str]]) -> None:
    """Refuse an `each` that would silently leave a field's old value in the records that carry no `$type`.

    Another action that may edit the same field, or remove them, is taken to be meant for those.
    """
    for number, action in enumerate(actions):
        if isinstance(action, ReadyAction) and action.names:
            changed = {field for verb, field in _edits(action.inner) if verb not in ("rename", "move", "remove")}
            edits = _edits([*actions[:number], *actions[number + 1 :]])
            others = {None if verb == "remove" else field for verb, field in edits}
            has_function = any(verb == "" for verb, _ in _edits(action.inner))
            if None not in others and (changed - others - {None, TYPE} or (has_function and not others)):
                for name in unnamed().intersection(action.names):
                    raise MigrationFailed(
                        f"{action!r} finds objects by their {TYPE}, and this save has {name} records that carry none.",
                        hint='Reach those by a path, such as "items[*].price".',
                    )


def _edits(actions: Iterable[Action]) -> Iterator[tuple[str, str | None]]:
    """Each action's verb, and the last name in its path. None stands for what cannot be told, as of a function."""
    for action in actions:
        if not isinstance(action, ReadyAction):
            yield "", None
        elif action.names:
            yield from _edits(action.inner)
        else:
            names = [step for step in parse_path(action.path or "") if isinstance(step, str)]
            yield action.verb, names[-1] if names else None


def _wrappers(new: Any, old: Any, before: Mapping[int, Any]) -> list[Any]:
    """The new nodes that hold `old` on purpose. If it held itself, a link to it is only a copy of that one."""
    found = [new] if type(new) in NODES and id(new) not in before else []
    seen = set(map(id, found))
    for node in found:
        fresh = {id(c): c for c in children(node) if type(c) in NODES and id(c) not in before and id(c) not in seen}
        found += fresh.values()
        seen.update(fresh)
    holding = [node for node in found if any(child is old for child in children(node))]
    lists = [child for child in children(old) if type(child) is list]
    return [] if holding and any(c is old for node in (old, *lists) for c in children(node)) else holding


def _replace(steps: list[Step], function: Callable[[Any], Any], root: Any, visits: Visits) -> Any:
    check_shape(root, steps)
    if not steps:
        return function(root)
    for holder, key in spots(root, steps):
        if not visits.is_first_at(holder, key):
            continue
        old = holder[key]
        if type(old) in NODES and id(old) not in visits.nodes:
            visits.nodes[id(old)] = (old, function(old))
        holder[key] = visits.nodes[id(old)][1] if type(old) in NODES else function(old)
    return root


def _field_path(path: str) -> tuple[list[Step], str]:
    steps = parse_path(path)
    if not steps or not isinstance(name := steps[-1], str):
        raise RegistrationsInvalid(f"the path {path!r} must end in the name of a field.")
    return steps[:-1], name


def _stored(value: Any) -> Any:
    """An enum member as its name, which is what later steps will look for."""
    return str(value.name or value.value).replace("|", ", ") if isinstance(value, enum.Enum) else value


def _fixed(value: Any) -> Any:
    """A copy, so that what the game later does to its own does not change the migration."""
    if value is ...:
        raise RegistrationsInvalid("a migration still has the ... of its draft. Put in the value that old saves get.")
    try:
        return own_copy(value)
    except Exception as error:
        raise RegistrationsInvalid(f"{value!r} cannot be copied ({describe(error)}). Give plain data.") from error
