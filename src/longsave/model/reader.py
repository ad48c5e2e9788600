"""Plain data to objects, one at a time. This reader defines what data means, and knows the path to an error."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import Any

from longsave.data.columns import Block
from longsave.data.plain import NODES, SCALARS, TYPE, VALUE
from longsave.errors import MigrationFailed, SaveError, SchemaMismatch, Warn
from longsave.limits import too_many_bytes
from longsave.model.aftercare import Aftercare
from longsave.model.converters import Converted
from longsave.model.hashing import MAX_KEY_DEPTH, too_many_tuples
from longsave.model.kinds import Composite, Leaf, Misfit, brief
from longsave.model.markers import Unknown
from longsave.model.place import Place, Route
from longsave.model.records import Record
from longsave.model.trail import Trail, mismatch, path_of, shown
from longsave.model.unknown import fill_unknowns, is_plain

_SPARE_HASHING = 10_000_000  # A tuple's hash visits a shared tuple each time, so a small file could ask for any number.
_MAX_ROUNDS = 64


class _Making:
    """An object on its way. Until it has a value, it stands in for itself in the columns of its holders."""

    __slots__ = ("block", "columns", "depth", "has_value", "is_whole", "kind", "node", "trail", "tuples", "value")
    __hash__ = None  # type: ignore[assignment]  # So that a hash that needs the value fails, and is tried again.

    def __init__(self, kind: Composite, node: Any, trail: Trail | None) -> None:
        self.kind, self.node, self.trail = kind, node, trail
        self.value: Any = self
        self.has_value = self.is_whole = False
        self.tuples = self.depth = 0  # Of the tuples inside a tuple.
        self.block: Block
        self.columns: list[list[Any]] = []


def _value_of(item: Any) -> Any:
    return item.value if type(item) is _Making else item


class Reader:
    """Depth first, on a stack of its own, so that what is not in a cycle is whole before its holder is made."""

    def __init__(self, max_bytes: int, warn: Warn, on_migrate: Callable[[], object] = lambda: None) -> None:
        self.aftercare = Aftercare()
        self._max_bytes, self._warn, self._on_migrate = max_bytes, warn, on_migrate
        self._made: dict[tuple[int, Any], _Making] = {}
        self._unfinished = 0  # Counts references to objects that do not have all their content yet.
        self._postponed: list[_Making] = []
        self._tuples_hashed = 0
        self._unknowns: list[tuple[Unknown, dict[str, Any]]] = []
        self._gone: set[tuple[Place, str]] = set()
        self._dropped: set[tuple[Composite, str]] = set()

    def read(self, root: Place, data: Any) -> Any:
        value, is_new = self._begin(data, root, None)
        stack = [self._make(value)] if is_new else []
        while stack:
            inner = next(stack[-1], None)
            if inner is None:
                stack.pop()
            else:
                stack.append(self._make(inner))
        self._close_cycles()
        if self._unknowns:
            # A converted value and its content have one node, which stands for the outer of the two.
            mutable = (making for making in reversed(self._made.values()) if making.kind.identity)
            fill_unknowns(self._unknowns, {id(making.node): making.value for making in mutable})
            self.aftercare.needs_full_check |= not is_plain([node for _, node in self._unknowns])
        for _, values in self.aftercare.contracts:
            values[:] = map(_value_of, values)
        return _value_of(value)

    def _begin(self, node: Any, place: Place, trail: Trail | None) -> tuple[Any, bool]:
        """The value of a scalar, or else a `_Making` and whether it is still to be made."""
        try:
            route, node = self._route(node, place)
            if route is None:
                return node, False
            kind, is_new = route.kind, False
            if isinstance(kind, Leaf):
                (value,) = kind.load([node])
            else:
                assert isinstance(kind, Composite)
                value, is_new = self._making(node, kind, trail)
        except Misfit as misfit:
            raise self._error(misfit, trail, node) from misfit.__cause__
        if route.contracts:
            self.aftercare.contracts.append((route.contracts, [value]))
        return value, is_new

    def _route(self, node: Any, place: Place) -> tuple[Route | None, Any]:
        """How to read the node, and what to read. No route means that it is a value already."""
        cls = type(node)
        if cls is dict:
            if TYPE in node:
                return self._tagged(node, place)
            if VALUE in node and place.converted is not None:
                return place.converted, node
        if cls in SCALARS or cls in NODES:
            return place.natural.get(cls) or place.untagged(node), node
        if cls is tuple and tuple not in place.members and not place.is_open and list in place.natural:
            return place.natural[list], node
        route = place.route(cls)
        if isinstance(route.kind, Leaf):
            return route, route.kind.dump([node if route.coerce is None else route.coerce(node)])[0]
        if cls in (tuple, set, frozenset):  # These may hold more plain data.
            return route, node
        self.aftercare.ready.append((place, node))
        return None, node

    def _tagged(self, node: dict[str, Any], place: Place) -> tuple[Route | None, Any]:
        name = node[TYPE]
        if Unknown in place.members and type(name) is str:
            if (place, name) in self._gone or place.named(name) is None:
                self._gone.add((place, name))
                return place.members[Unknown], node
        route = place.require(name)
        kind = route.kind
        if kind.tag_inline and not (kind.native and VALUE in node):
            return route, node
        if node.keys() != {TYPE, VALUE}:
            raise Misfit(f"a {kind} is stored as its {TYPE} and a {VALUE}, not as {brief(node)}.")
        inner = node[VALUE]
        if not isinstance(kind, Converted) and type(inner) not in kind.writes | kind.also_reads:
            raise Misfit(f"{brief(inner)} is not the data of a {kind}.")
        return route, inner

    def _making(self, node: Any, kind: Composite, trail: Trail | None) -> tuple[_Making, bool]:
        if type(node) in SCALARS:  # The data of a converted value, which has no identity unless it is boxed.
            return _Making(kind, node, trail), True
        key = (id(node), kind.cls if kind.identity else kind)
        making = self._made.get(key)
        if making is None:
            making = self._made[key] = _Making(kind, node, trail)
            return making, True
        self._unfinished += not making.is_whole
        self.aftercare.needs_full_check |= making.kind is not kind
        return making, False

    def _make(self, making: _Making) -> Generator[_Making, None, None]:
        kind, trail, before = making.kind, making.trail, self._unfinished
        if kind.cls is Unknown:
            making.value, making.has_value, making.is_whole = Unknown(making.node[TYPE], {}), True, True
            self._unknowns.append((making.value, making.node))
            return
        places = self._open(making)
        block, waits = making.block, False
        for number, place in enumerate(places):
            column: list[Any] = []
            making.columns.append(column)
            if place is None:
                self._drop(making, number)
                continue
            verbatim = place.verbatim
            for index, node in enumerate(block.columns[number]):
                if type(node) not in verbatim:
                    node, is_new = self._begin(node, place, Trail(trail, kind, block, number, index))
                    if is_new:
                        yield node
                    if type(node) is _Making:
                        waits |= not node.has_value
                        self._count_tuples(making, node, hashed=kind.inspects and not number)
                        node = node.value
                column.append(node)
            waits |= kind.inspects and not number and self._unfinished != before
        if waits:
            self._postponed.append(making)
            self._unfinished += 1
            if kind.fillable and isinstance(kind, Record):  # Its other fields may be needed for a hash.
                self._finish(making)
        else:
            self._finish(making)
            self.aftercare.note(kind, [making.value])
        making.is_whole = self._unfinished == before

    def _open(self, making: _Making) -> Any:
        kind = making.kind
        try:
            block = kind.unpack([making.node])
            assert block is not None
            if isinstance(kind, Record) and kind.is_outdated(block):
                block = kind.migrated(block)
                self._on_migrate()
            making.block, places = block, kind.open(block)
            if kind.fillable:
                (making.value,), making.has_value = kind.allocate(1), True
        except Misfit as misfit:
            record = kind if isinstance(kind, Record) and type(making.node) is dict else None
            raise mismatch(misfit, making.trail, making.node, record) from misfit.__cause__
        except MigrationFailed as error:
            raise error.within(f"at {shown(path_of(making.trail))}") from error.__cause__
        return places

    def _count_tuples(self, holder: _Making, held: _Making, hashed: bool) -> None:
        if issubclass(held.kind.cls, tuple):
            allowed = _SPARE_HASHING + len(self._made)
            if hashed and not isinstance(holder.kind, Converted):
                self._tuples_hashed += held.tuples
                if held.depth > MAX_KEY_DEPTH or self._tuples_hashed > allowed:
                    raise mismatch(too_many_tuples(), holder.trail, None)
            holder.tuples = min(holder.tuples + held.tuples + 1, allowed * 2)
            holder.depth = max(holder.depth, held.depth + 1)

    def _drop(self, making: _Making, number: int) -> None:
        key = making.block.keys[number]
        if (making.kind, key) not in self._dropped:
            self._dropped.add((making.kind, key))
            path = shown(path_of(making.trail, key))
            self._warn(f"dropped the stored field {brief(key)}, which {making.kind} no longer has (at {path}).")

    def _finish(self, making: _Making) -> None:
        try:
            if making.kind.fillable:
                making.kind.fill([making.value], making.block, making.columns)
            else:
                (making.value,), making.has_value = making.kind.build(making.block, making.columns), True
        except Misfit as misfit:
            raise self._error(misfit, making.trail, making.node) from misfit.__cause__

    def _close_cycles(self) -> None:
        """Finish what had to wait, in rounds, as one member's hash may need what is finished after it."""
        waiting = self._postponed
        for number in range(_MAX_ROUNDS):
            left: list[_Making] = []
            failure, is_behind = None, False
            for making in waiting:
                kind = making.kind
                making.columns = [list(map(_value_of, column)) for column in making.columns]
                missing = [value for column in making.columns for value in column if type(value) is _Making]
                if missing and isinstance(kind, Record) and kind.fillable:
                    self._finish(making)  # A converter may be given a record that lacks only converted values.
                    is_behind |= not all(isinstance(each.kind, Converted) for each in missing)
                elif missing or (is_behind and isinstance(kind, Converted)) or (kind.cls is frozenset and not number):
                    is_behind = True  # A frozenset cannot be hashed again, so it lets the sets go first.
                elif (error := self._complete(making)) is None:
                    continue
                else:
                    failure, is_behind = failure or error, True
                left.append(making)
            if not left:
                return
            if number and len(left) == len(waiting):
                break
            waiting = left
        problem = "a value that is made from its content, such as a converted one, is part of that content."
        raise failure or mismatch(Misfit(f"{problem} Store a name or an id for the link back."), left[0].trail, None)

    def _complete(self, making: _Making) -> SchemaMismatch | None:
        """Gives the error if hashing failed, as that may go better in a later round."""
        kind = making.kind
        hashes = kind.inspects and not isinstance(kind, Converted)
        try:
            self._finish(making)
        except SchemaMismatch as error:
            if not hashes:
                raise
            if kind.fillable:
                making.value.clear()
            return error
        if hashes and kind.fillable:
            self.aftercare.filled_late.append(making.value)
        self.aftercare.note(kind, [making.value])
        return None

    def _error(self, misfit: Misfit, trail: Trail | None, node: Any) -> SaveError:
        if misfit.claimed_bytes > self._max_bytes:
            return too_many_bytes(self._max_bytes).within(f"at {shown(path_of(trail))}")
        return mismatch(misfit, trail, node)
