"""Paths into plain data: `entities[*].hp`, `grid[0]`, `flags["a.b"]`, and `""` for the root."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, TypeAlias

from longsave.data.plain import ITEMS, NODES, PAIRS, VALUE, is_mark
from longsave.errors import RegistrationsInvalid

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


def content(node: Any) -> Any:
    """What a path sees of a node: the wrappers that carry a kind or a bound are no step of it."""
    seen = set()
    while type(node) is dict and (VALUE in node or ITEMS in node) and id(node) not in seen:
        seen.add(id(node))
        node = node[VALUE] if VALUE in node else node[ITEMS]
    return node


def holders(root: Any, steps: list[Step]) -> list[Any]:
    """The lists and dicts that `steps` lead to, once each. Where the data has no such path there are none."""
    found = [root]
    for step in steps:
        found = [holder[key] for node in _distinct(found) for holder, key in spots_in(node, step)]
    return _distinct(found)


def spots(root: Any, steps: list[Step]) -> list[Spot]:
    """Where the values at a path are. The path is not the root."""
    return [spot for node in holders(root, steps[:-1]) for spot in spots_in(node, steps[-1])]


def spots_in(node: Any, step: Step) -> Iterator[Spot]:
    if type(node) is list:
        if step is None:
            yield from ((node, index) for index in range(len(node)))
        elif isinstance(step, int) and -len(node) <= step < len(node):
            yield node, step
    elif PAIRS in node and step != PAIRS:
        yield from ((pair, 1) for pair in node[PAIRS] if step is None or pair[0] == step)
    elif step is None:
        yield from ((node, key) for key in node if not is_mark(key))
    elif str(step) in node:
        yield node, str(step)


def _distinct(nodes: list[Any]) -> list[Any]:
    return list({id(node): node for node in map(content, nodes) if type(node) in NODES}.values())
