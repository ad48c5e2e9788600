"""Plain data to objects, one at a time. This reader defines what data means, and knows the path to an error."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import Any

from longsave.codec.hooks import PostLoad
from longsave.data.columns import Block
from longsave.data.plain import NODES, SCALARS, TYPE, VALUE
from longsave.errors import MigrationFailed, SaveError, SchemaMismatch, Warn
from longsave.limits import too_many_bytes
from longsave.types.base import Composite, Invalid, Leaf, brief
from longsave.types.declared import DeclaredType, Dispatch
from longsave.types.kinds.converters import Converted
from longsave.types.kinds.hashing import MAX_KEY_DEPTH, too_many_tuples
from longsave.types.kinds.unknown import fill_unknowns, is_plain
from longsave.types.markers import Unknown
from longsave.types.paths import PathStep, mismatch, path_of, shown
from longsave.types.records.record import Record

_SPARE_HASHING = 10_000_000  # A tuple's hash visits a shared tuple each time, so a small file could ask for any number.
_MAX_ROUNDS = 64


class _Making:
    """An object on its way. Until it has a value, it stands in for itself in the columns of its holders."""

    __slots__ = ("at", "block", "codec", "columns", "depth", "has_value", "is_whole", "node", "tuples", "value")
    __hash__ = None  # type: ignore[assignment]  # So that a hash that needs the value fails, and is tried again.

    def __init__(self, codec: Composite, node: Any, at: PathStep | None) -> None:
        self.codec, self.node, self.at = codec, node, at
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
        self.post_load = PostLoad()
        self._max_bytes, self._warn, self._on_migrate = max_bytes, warn, on_migrate
        self._made: dict[tuple[int, Any], _Making] = {}
        self._unfinished = 0  # Counts references to objects that do not have all their content yet.
        self._postponed: list[_Making] = []
        self._tuples_hashed = 0
        self._unknowns: list[tuple[Unknown, dict[str, Any]]] = []
        self._gone: set[tuple[DeclaredType, str]] = set()
        self._dropped: set[tuple[Composite, str]] = set()

    def read(self, root: DeclaredType, data: Any) -> Any:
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
            mutable = (making for making in reversed(self._made.values()) if making.codec.identity)
            fill_unknowns(self._unknowns, {id(making.node): making.value for making in mutable})
            self.post_load.needs_full_check |= not is_plain([node for _, node in self._unknowns])
        for _, values in self.post_load.contracts:
            values[:] = map(_value_of, values)
        return _value_of(value)

    def _begin(self, node: Any, declared: DeclaredType, at: PathStep | None) -> tuple[Any, bool]:
        """The value of a scalar, or else a `_Making` and whether it is still to be made."""
        try:
            entry, node = self._entry(node, declared)
            if entry is None:
                return node, False
            codec, is_new = entry.codec, False
            if isinstance(codec, Leaf):
                (value,) = codec.load([node])
            else:
                assert isinstance(codec, Composite)
                value, is_new = self._making(node, codec, at)
        except Invalid as invalid:
            raise self._error(invalid, at, node) from invalid.__cause__
        if entry.contracts:
            self.post_load.contracts.append((entry.contracts, [value]))
        return value, is_new

    def _entry(self, node: Any, declared: DeclaredType) -> tuple[Dispatch | None, Any]:
        """How to read the node, and what to read. No route means that it is a value already."""
        cls = type(node)
        if cls is dict:
            if TYPE in node:
                return self._tagged(node, declared)
            if VALUE in node and declared.converted is not None:
                return declared.converted, node
        if cls in SCALARS or cls in NODES:
            return declared.natural.get(cls) or declared.untagged(node), node
        if cls is tuple and tuple not in declared.members and not declared.is_open and list in declared.natural:
            return declared.natural[list], node
        entry = declared.dispatch(cls)
        if isinstance(entry.codec, Leaf):
            return entry, entry.codec.dump([node if entry.coerce is None else entry.coerce(node)])[0]
        if cls in (tuple, set, frozenset):  # These may hold more plain data.
            return entry, node
        self.post_load.ready.append((declared, node))
        return None, node

    def _tagged(self, node: dict[str, Any], declared: DeclaredType) -> tuple[Dispatch | None, Any]:
        name = node[TYPE]
        if Unknown in declared.members and type(name) is str:
            if (declared, name) in self._gone or declared.named(name) is None:
                self._gone.add((declared, name))
                return declared.members[Unknown], node
        entry = declared.require(name)
        codec = entry.codec
        if codec.tag_inline and not (codec.native and VALUE in node):
            return entry, node
        if node.keys() != {TYPE, VALUE}:
            raise Invalid(f"a {codec} is stored as its {TYPE} and a {VALUE}, not as {brief(node)}.")
        inner = node[VALUE]
        if not isinstance(codec, Converted) and type(inner) not in codec.writes | codec.also_reads:
            raise Invalid(f"{brief(inner)} is not the data of a {codec}.")
        return entry, inner

    def _making(self, node: Any, codec: Composite, at: PathStep | None) -> tuple[_Making, bool]:
        if type(node) in SCALARS:  # The data of a converted value, which has no identity unless it is boxed.
            return _Making(codec, node, at), True
        key = (id(node), codec.cls if codec.identity else codec)
        making = self._made.get(key)
        if making is None:
            making = self._made[key] = _Making(codec, node, at)
            return making, True
        self._unfinished += not making.is_whole
        self.post_load.needs_full_check |= making.codec is not codec
        return making, False

    def _make(self, making: _Making) -> Generator[_Making, None, None]:
        codec, at, before = making.codec, making.at, self._unfinished
        if codec.cls is Unknown:
            making.value, making.has_value, making.is_whole = Unknown(making.node[TYPE], {}), True, True
            self._unknowns.append((making.value, making.node))
            return
        held_types = self._open(making)
        block, waits = making.block, False
        for number, declared in enumerate(held_types):
            column: list[Any] = []
            making.columns.append(column)
            if declared is None:
                self._drop(making, number)
                continue
            verbatim = declared.verbatim
            for index, node in enumerate(block.columns[number]):
                if type(node) not in verbatim:
                    node, is_new = self._begin(node, declared, PathStep(at, codec, block, number, index))
                    if is_new:
                        yield node
                    if type(node) is _Making:
                        waits |= not node.has_value
                        self._count_tuples(making, node, hashed=codec.inspects and not number)
                        node = node.value
                column.append(node)
            waits |= codec.inspects and not number and self._unfinished != before
        if waits:
            self._postponed.append(making)
            self._unfinished += 1
            if codec.fillable and isinstance(codec, Record):  # Its other fields may be needed for a hash.
                self._finish(making)
        else:
            self._finish(making)
            self.post_load.note(codec, [making.value])
        making.is_whole = self._unfinished == before

    def _open(self, making: _Making) -> Any:
        codec = making.codec
        try:
            block = codec.unpack([making.node])
            assert block is not None
            if isinstance(codec, Record) and codec.is_outdated(block):
                block = codec.migrated(block)
                self._on_migrate()
            making.block, held_types = block, codec.open(block)
            if codec.fillable:
                (making.value,), making.has_value = codec.allocate(1), True
        except Invalid as invalid:
            record = codec if isinstance(codec, Record) and type(making.node) is dict else None
            raise mismatch(invalid, making.at, making.node, record) from invalid.__cause__
        except MigrationFailed as error:
            raise error.within(f"at {shown(path_of(making.at))}") from error.__cause__
        return held_types

    def _count_tuples(self, holder: _Making, held: _Making, hashed: bool) -> None:
        if issubclass(held.codec.cls, tuple):
            allowed = _SPARE_HASHING + len(self._made)
            if hashed and not isinstance(holder.codec, Converted):
                self._tuples_hashed += held.tuples
                if held.depth > MAX_KEY_DEPTH or self._tuples_hashed > allowed:
                    raise mismatch(too_many_tuples(), holder.at, None)
            holder.tuples = min(holder.tuples + held.tuples + 1, allowed * 2)
            holder.depth = max(holder.depth, held.depth + 1)

    def _drop(self, making: _Making, number: int) -> None:
        key = making.block.keys[number]
        if (making.codec, key) not in self._dropped:
            self._dropped.add((making.codec, key))
            path = shown(path_of(making.at, key))
            self._warn(f"dropped the stored field {brief(key)}, which {making.codec} no longer has (at {path}).")

    def _finish(self, making: _Making) -> None:
        try:
            if making.codec.fillable:
                making.codec.fill([making.value], making.block, making.columns)
            else:
                (making.value,), making.has_value = making.codec.build(making.block, making.columns), True
        except Invalid as invalid:
            raise self._error(invalid, making.at, making.node) from invalid.__cause__

    def _close_cycles(self) -> None:
        """Finish what had to wait, in rounds, as one member's hash may need what is finished after it."""
        waiting = self._postponed
        for number in range(_MAX_ROUNDS):
            left: list[_Making] = []
            failure, is_behind = None, False
            for making in waiting:
                codec = making.codec
                making.columns = [list(map(_value_of, column)) for column in making.columns]
                missing = [value for column in making.columns for value in column if type(value) is _Making]
                if missing and isinstance(codec, Record) and codec.fillable:
                    self._finish(making)  # A converter may be given a record that lacks only converted values.
                    is_behind |= not all(isinstance(each.codec, Converted) for each in missing)
                elif missing or (is_behind and isinstance(codec, Converted)) or (codec.cls is frozenset and not number):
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
        raise failure or mismatch(Invalid(f"{problem} Store a name or an id for the link back."), left[0].at, None)

    def _complete(self, making: _Making) -> SchemaMismatch | None:
        """Gives the error if hashing failed, as that may go better in a later round."""
        codec = making.codec
        hashes = codec.inspects and not isinstance(codec, Converted)
        try:
            self._finish(making)
        except SchemaMismatch as error:
            if not hashes:
                raise
            if codec.fillable:
                making.value.clear()
            return error
        if hashes and codec.fillable:
            self.post_load.filled_late.append(making.value)
        self.post_load.note(codec, [making.value])
        return None

    def _error(self, invalid: Invalid, at: PathStep | None, node: Any) -> SaveError:
        if invalid.claimed_bytes > self._max_bytes:
            return too_many_bytes(self._max_bytes).within(f"at {shown(path_of(at))}")
        return mismatch(invalid, at, node)
