"""What differs between two pieces of plain data, however deep, shared or cyclic they are."""

from __future__ import annotations

import heapq
import json
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import count, zip_longest
from typing import Any

import msgspec

from longsave.data.plain import NODES, Exact, children, nodes

AT = "$at"
ABSENT: Any = object()

_LONGEST_TO_ALIGN = 2000  # Aligning can take quadratic time.
_FIRST_STEPS, _LAST_STEPS = 32, 32


class _Path:
    """Linked, so that a chain of any length costs one step a link. A very long one is printed without its middle."""

    __slots__ = ("anchor", "depth", "parent", "step")

    def __init__(self, parent: _Path | None, step: str | int) -> None:
        self.move(parent, step)

    def move(self, parent: _Path | None, step: str | int) -> None:
        """The paths below it must be moved next, if only to where they are."""
        self.parent, self.step = parent, step
        self.depth: int = 0 if parent is None else parent.depth + 1
        self.anchor: _Path = self if parent is None or self.depth <= _FIRST_STEPS else parent.anchor

    def __str__(self) -> str:
        is_long = self.depth > _FIRST_STEPS + _LAST_STEPS
        steps: list[str] = []
        at = self
        while at.parent is not None and not (is_long and len(steps) == _LAST_STEPS):
            steps.append(step_text(at.step))
            at = at.parent
        start = f"{self.anchor}(...{at.depth - _FIRST_STEPS:,} more)" if is_long else str(at.step)
        return (start + "".join(reversed(steps))).removeprefix(".")


def step_text(step: str | int) -> str:
    if isinstance(step, str) and step.removeprefix("$").isidentifier():
        return f".{step}"
    return f"[{json.dumps(step, ensure_ascii=False)}]"


@dataclass(frozen=True)
class Change:
    """`kind` is "added", "removed", "changed" or "reordered". In a value, `{"$at": path}` stands for a shared one."""

    kind: str
    path: str
    old: Any = ABSENT
    new: Any = ABSENT


def differences(old: Any, new: Any, name: str = "") -> list[Change]:
    """Either may be `ABSENT`. `name` starts every path."""
    return _Comparison(old, new).run(_Path(None, name))


class _Comparison:
    """Pairs each list and dict with one on the other side. A pair is compared once, at one path."""

    def __init__(self, old: Any, new: Any) -> None:
        self._roots = old, new
        self._shared = _shared_in(old) | _shared_in(new)
        self._partners: dict[int, Any] = {}
        self._old_homes: dict[int, _Path] = {}
        self._new_homes: dict[int, _Path] = {}
        self._waiting: deque[tuple[_Path, Any, Any]] = deque()
        self._deferred: list[tuple[bool, int, int, _Path, Any, Any]] = []
        self._order = count()
        self._ways: dict[_Path | None, list[tuple[str | int, _Path]]] = defaultdict(list)
        self._found: list[tuple[str, _Path, Any, Any]] = []

    def run(self, top: _Path) -> list[Change]:
        self._waiting.append((top, *self._roots))
        while self._waiting or self._deferred:
            self._compare(*(self._waiting.pop() if self._waiting else heapq.heappop(self._deferred)[3:]))
        if self._shared:
            self._shorten(top)
        return [
            Change(kind, str(path), _detached(old, path, self._old_homes), _detached(new, path, self._new_homes))
            for kind, path, old, new in self._found
        ]

    def _shorten(self, top: _Path) -> None:
        """Name each pair by the shortest path that leads to it on both sides, wherever it was compared."""
        homes, reached = [top], {top}
        for parent in homes:
            for step, home in self._ways.get(parent, ()):
                if home not in reached:
                    home.move(parent, step)
                    homes.append(home)
                    reached.add(home)
        for _, path, _, _ in self._found:
            path.move(path.parent, path.step)

    def _compare(self, path: _Path, old: Any, new: Any) -> None:
        if old is ABSENT or new is ABSENT:
            self._found.append(("added" if old is ABSENT else "removed", path, old, new))
        elif type(old) not in NODES or type(old) is not type(new):
            if _mark(old) != _mark(new):
                self._found.append(("changed", path, old, new))
        elif id(old) in self._old_homes or id(new) in self._new_homes:
            if self._partners.get(id(old)) is new:
                self._ways[path.parent].append((path.step, self._old_homes[id(old)]))
            else:
                self._found.append(("changed", path, old, new))
        else:
            self._partners[id(old)] = new
            self._old_homes[id(old)] = self._new_homes[id(new)] = path
            if self._shared:
                self._ways[path.parent].append((path.step, path))
            self._descend(path, old, new)

    def _descend(self, path: _Path, old: Any, new: Any) -> None:
        members: Iterator[tuple[str | int, Any, Any]]
        if type(old) is list:
            members = _aligned(old, new)
        else:
            members = ((key, old.get(key, ABSENT), new.get(key, ABSENT)) for key in {**old, **new})
            before, after = [key for key in old if key in new], [key for key in new if key in old]
            if before != after:
                self._found.append(("reordered", path, before, after))
        inner = []
        for step, was, now in members:
            if id(was) in self._shared or id(now) in self._shared:
                # A shared record is at home in the list or the largest table that has it. Elsewhere it is a link.
                rank = (type(old) is not list, -len(old), next(self._order))
                heapq.heappush(self._deferred, (*rank, _Path(path, step), was, now))
            elif type(was) in NODES or _mark(was) != _mark(now):
                inner.append((_Path(path, step), was, now))
        self._waiting.extend(reversed(inner))


def _shared_in(root: Any) -> set[int]:
    uses = Counter(id(child) for node in nodes(root) for child in children(node) if type(child) in NODES)
    uses[id(root)] += type(root) in NODES
    return {key for key, number in uses.items() if number > 1}


def _mark(value: Any) -> object:
    """Equal for scalars that are written alike: 1 is neither 1.0 nor true, and 1.50 is not 1.5."""
    if type(value) is Exact:
        return float, value.text.encode()
    if type(value) is float:
        return float, msgspec.json.encode(value)
    return type(value) if type(value) in NODES else (type(value), value)


def _likeness(value: Any) -> object:
    return (type(value), *map(_mark, children(value))) if type(value) in NODES else _mark(value)


def _aligned(old: Sequence[Any], new: Sequence[Any]) -> Iterator[tuple[int, Any, Any]]:
    """Items that correspond, so that one insertion is one change. The index is the new one, if there is one."""
    for old_range, new_range in _runs(old, new):
        for was, now in zip_longest(old_range, new_range):
            yield was if now is None else now, ABSENT if was is None else old[was], ABSENT if now is None else new[now]


def _runs(old: Sequence[Any], new: Sequence[Any]) -> list[tuple[range, range]]:
    if len(old) == len(new):
        return [(range(len(old)), range(len(new)))]
    ours, theirs, shortest = list(map(_likeness, old)), list(map(_likeness, new)), min(len(old), len(new))
    start = next((n for n in range(shortest) if ours[n] != theirs[n]), shortest)
    tail = next((n for n in range(shortest - start) if ours[-1 - n] != theirs[-1 - n]), shortest - start)
    left, right = range(start, len(old) - tail), range(start, len(new) - tail)
    middle = [(left, right)]
    if max(len(left), len(right)) <= _LONGEST_TO_ALIGN:
        matcher = SequenceMatcher(None, ours[left.start : left.stop], theirs[right.start : right.stop])
        middle = [(left[a:b], right[c:d]) for _, a, b, c, d in matcher.get_opcodes()]
    return [(range(start), range(start)), *middle, (range(left.stop, len(old)), range(right.stop, len(new)))]


def _detached(value: Any, path: _Path, homes: dict[int, _Path]) -> Any:
    """A tree that stops at whatever has a place of its own, or a new record would drag the whole world along."""
    top = [value]
    waiting: deque[tuple[Any, Any, _Path]] = deque([(top, 0, path)])
    while waiting:
        holder, key, place = waiting.popleft()
        node = holder[key]
        if type(node) in NODES and id(node) in homes:
            holder[key] = {AT: str(homes[id(node)])}
        elif type(node) in NODES:
            homes[id(node)], holder[key] = place, node.copy()
            steps = node if type(node) is dict else range(len(node))
            waiting.extend((holder[key], step, _Path(place, step)) for step in steps if type(node[step]) in NODES)
    return top[0]
