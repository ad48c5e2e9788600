"""Paths into plain data: `entities[*].hp`, `grid[0]`, `flags["a.b"]`, and `""` for the root."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, TypeAlias

from longsave.data.plain import ITEMS, NODES, PAIRS, SCALARS, TYPE, VALUE, is_mark, unescape
from longsave.errors import MigrationFailed, RegistrationsInvalid

Step: TypeAlias = str | int | None
"""A key, an index, or None for `[*]`."""

Spot: TypeAlias = tuple[Any, Any]
"""A list or dict, and an index or key of it."""

_STEP = r'(?:^|(?<!^)\.)([^.\[\]]+)|\[(\*)\]|\[(-?[0-9]+)\]|\["([^"]*)"\]'


def parse_path(path: str) -> list[Step]:
    if not isinstance(path, str) or not re.fullmatch(f"(?:{_STEP})*", path) or (path and not path.strip()):
        raise RegistrationsInvalid(
            f"{path!r} is not a path. Write names with dots between, and [*] for every element: 'entities[*].hp'."
        )
    return [None if step[2] else int(step[3]) if step[3] else step[1] or step[4] for step in re.finditer(_STEP, path)]


def check_shape(root: Any, steps: list[Step]) -> None:
    """Refuse a path that was written for other data. Below the root, a scalar may be one member of a union."""
    if steps and root is not None and type(root) in SCALARS:
        raise MigrationFailed(f'the data is the single value {root!r:.60}, which only the path "" reaches.')
    node = root
    for step in steps:
        if type(node) is list and isinstance(step, str) and not is_mark(step):
            raise MigrationFailed(f"the data has a list where the path expects {step!r}. [*] means every element.")
        if step is None or not (found := spots(node, [step])):
            return
        node = found[0][0][found[0][1]]


def content(node: Any, then: Step = None) -> Any:
    """What the step `then` sees of a node. The wrappers that carry a kind or a bound show only their own marks."""
    seen = set()
    while type(node) is dict and (VALUE in node or ITEMS in node) and id(node) not in seen:
        has_attributes = TYPE in node and ITEMS in node and isinstance(then, str)
        if (then in node and (is_mark(then) or has_attributes)) or (has_attributes and type(node[ITEMS]) is list):
            break
        seen.add(id(node))
        node = node[VALUE] if VALUE in node else node[ITEMS]
    return node


def holders(root: Any, steps: list[Step], then: Step = None) -> list[Any]:
    """The lists and dicts that `steps` lead to, once each. Where the data has no such path there are none."""
    found = [root]
    for step in steps:
        found = [holder[key] for node in _distinct(found, step) for holder, key in spots_in(node, step)]
    return _distinct(found, then)


def objects(root: Any, steps: list[Step], then: Step) -> list[dict[str, Any]]:
    return [node for node in holders(root, steps, then) if type(node) is dict]


def spots(root: Any, steps: list[Step]) -> list[Spot]:
    """Where the values at a path are. The path is not the root."""
    return [spot for node in holders(root, steps[:-1], steps[-1]) for spot in spots_in(node, steps[-1])]


def spots_in(node: Any, step: Step) -> Iterator[Spot]:
    if type(node) is list:
        if step is None:
            yield from ((node, index) for index in range(len(node)))
        elif isinstance(step, int) and -len(node) <= step < len(node):
            yield node, step
    elif step is None:
        yield from ((pair, 1) for pair in node.get(PAIRS, ()))
        yield from ((node, key) for key in node if not is_mark(key))
    elif (spot := find(node, step)) is not None:
        yield spot


# A dict whose keys are not all text is stored as pairs. Whether it is may depend on one player's keys, so
# these four treat both forms alike.


def find(node: dict[str, Any], name: str | int) -> Spot | None:
    if str(name) in node:
        return node, str(name)
    if PAIRS not in node or is_mark(name):
        return None
    text = unescape(str(name))
    alike = [pair for pair in node[PAIRS] if type(key := content(pair[0])) in (str, int) and str(key) == text]
    pair = next((pair for pair in alike if type(pair[0]) is type(name)), alike[0] if alike else None)
    return None if pair is None else (pair, 1)


def put(node: dict[str, Any], name: str, value: Any) -> None:
    if (spot := find(node, name)) is not None:
        spot[0][spot[1]] = value
    elif PAIRS in node and not is_mark(name):
        node[PAIRS].append([_pair_key(node, name), value])
    else:
        node[name] = value


def drop(node: dict[str, Any], name: str) -> None:
    if name in node:
        del node[name]
    elif (spot := find(node, name)) is not None:
        node[PAIRS] = [pair for pair in node[PAIRS] if pair is not spot[0]]


def relabel(node: dict[str, Any], old: str, new: str) -> None:
    """The entry keeps its place in the order."""
    if old in node:
        entries = [(new if key == old else key, value) for key, value in node.items()]
        node.clear()
        node.update(entries)
    elif (spot := find(node, old)) is not None:
        key = spot[0][0]
        spot[0][0] = {**key, VALUE: new} if type(key) is dict else _pair_key(node, new)


def _pair_key(node: dict[str, Any], name: str) -> str | int:
    is_number = re.fullmatch("-?[0-9]+", name) and not any(type(key) is str for key, _ in node[PAIRS])
    return int(name) if is_number else unescape(name)


def _distinct(nodes: list[Any], then: Step) -> list[Any]:
    seen = (content(node, then) for node in nodes)
    return list({id(node): node for node in seen if type(node) in NODES}.values())
