"""Checking plain data one value at a time. This reader defines what data means, and knows the path to an error."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from longsave.codec.reading.batches import resolved
from longsave.codec.reading.post_load import Findings
from longsave.data.columns import Block
from longsave.data.plain import MISMATCH, NODES, SCALARS, TYPE, VALUE
from longsave.data.unfolding import excess
from longsave.errors import Code, MigrationFailed, SchemaMismatch
from longsave.types.base import Composite, Invalid, Leaf, brief
from longsave.types.declared import Contracts, DeclaredType, Dispatch
from longsave.types.kinds.converters import Converted
from longsave.types.kinds.references import ContentCodec
from longsave.types.kinds.unknown import fill_unknowns, is_plain
from longsave.types.markers import Unknown
from longsave.types.paths import PathStep, mismatch, path_of, shown
from longsave.types.records.record import Record

_GONE = (Code.UNKNOWN_MEMBER, Code.UNKNOWN_FUNCTION, Code.UNKNOWN_CONTENT)

# Plain data and its declared type, where it is, and the column and index that are to get its value.
_Task = tuple[Any, DeclaredType, PathStep | None, list[Any], int]


class Reader:
    """It defers every object to the builder. A probe only finds out whether data fits, down to the records in it."""

    def __init__(self, findings: Findings, *, is_probe: bool = False) -> None:
        self._findings, self._options, self._is_probe = findings, findings.options, is_probe
        self._waiting: list[_Task] = []
        self._made: dict[tuple[int, Any], tuple[Any, Composite, Any]] = {}
        self._unknowns: list[tuple[Unknown, dict[str, Any]]] = []
        self._lost: dict[tuple[str, Any], Unknown] = {}
        self._gone: set[tuple[DeclaredType, str]] = set()

    def read(self, root: DeclaredType, data: Any) -> Any:
        top = [None]
        self._waiting.append((data, root, None, top, 0))
        self._work()
        if self._unknowns:
            self._findings.once_built.append(self._fill_unknowns)
            self._findings.needs_full_check |= not is_plain([node for _, node in self._unknowns])
        return top[0]

    def _work(self) -> None:
        while self._waiting:
            node, declared, at, column, index = self._waiting.pop()
            try:
                column[index] = self._value(node, declared, at)
            except Invalid as invalid:
                if invalid.code is not Code.WRONG_TYPE or type(node) not in self._options.tolerated:
                    raise mismatch(invalid, at, node) from invalid.__cause__
                column[index] = self._flagged(node, declared, at)

    def _value(self, node: Any, declared: DeclaredType, at: PathStep | None) -> Any:
        if type(node) is dict and node.get(TYPE) == MISMATCH and node.keys() == {TYPE, VALUE}:
            return self._flagged(node[VALUE], declared, at)
        return self._as_declared(node, declared, at)

    def _flagged(self, node: Any, declared: DeclaredType, at: PathStep | None) -> Any:
        self._findings.has_mismatches = True
        self._findings.needs_full_check |= not self._options.lenient  # It may fit today's annotation.
        value = self._as_declared(node, declared.anything, at)
        return self._bound(value, () if value is None else declared.contracts_for_mismatches)

    def _as_declared(self, node: Any, declared: DeclaredType, at: PathStep | None) -> Any:
        entry, node = self._entry(node, declared, at)
        if entry is None:
            return node
        if isinstance(entry.codec, Leaf):
            value = self._leaf(node, entry.codec, declared)
            return value if type(value) is Unknown else self._bound(value, entry.contracts)
        assert isinstance(entry.codec, Composite)
        return self._bound(self._composite(node, entry.codec, declared, at), entry.contracts)

    def _bound(self, value: Any, contracts: Contracts) -> Any:
        if contracts:
            self._findings.contracts.append((contracts, [value]))
        return value

    def _entry(self, node: Any, declared: DeclaredType, at: PathStep | None) -> tuple[Dispatch | None, Any]:
        """How to read the node, and what to read. No entry means that it is a value already."""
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
        table = declared.table_of(node)
        entry = declared.dispatch(cls) if table is None else declared.by_id(table, cls)
        if isinstance(entry.codec, Leaf):
            return entry, entry.codec.dump([node if entry.coerce is None else entry.coerce(node)])[0]
        if cls in (tuple, set, frozenset):  # These may hold more plain data.
            return entry, node
        self._findings.ready.append((declared, node))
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

    def _leaf(self, node: Any, codec: Leaf, declared: DeclaredType) -> Any:
        if codec.native is None:
            self._options.budget.spend(excess(node))
        try:
            return codec.load([node])[0]
        except Invalid as invalid:
            if invalid.code is Code.UNKNOWN_CONTENT and isinstance(codec, ContentCodec) and codec.table.has_fallback:
                return codec.checked(codec.table.fallback(node))
            if invalid.code not in _GONE or Unknown not in declared.members:
                raise
            return self._lost.setdefault((codec.name, node), Unknown(codec.name, {VALUE: node}))

    def _composite(self, node: Any, codec: Composite, declared: DeclaredType, at: PathStep | None) -> Any:
        if type(node) in SCALARS:  # The data of a converted value, which has no identity unless it is boxed.
            return self._begin(node, codec, at)
        key = (id(node), codec.cls if codec.identity else codec)
        if key not in self._made:
            (value,) = self._findings.linked(node, codec) or [self._begin(node, codec, at)]
            self._made[key] = (node, codec, value)
            self._findings.offer(node, codec, value)
        _, first_codec, value = self._made[key]
        if first_codec is not codec:
            self._findings.held_twice[declared, id(value)] = value
        return value

    def _begin(self, node: Any, codec: Composite, at: PathStep | None) -> Any:
        if codec.cls is Unknown:
            self._unknowns.append((unknown := Unknown(node[TYPE], {}), node))
            return unknown
        if self._is_probe and isinstance(codec, Record) and codec.migrate is not None:
            return None
        try:
            block, held_types = self._open(node, codec)
            if self._is_probe:
                self._push(codec, block, () if isinstance(codec, Record) else held_types, at)
                return None
            self._options.budget.spend(codec.memory(block))
            batch = self._findings.builder.defer(codec, block, codec.stages(block))
        except Invalid as invalid:
            record = codec if isinstance(codec, Record) and type(node) is dict else None
            raise mismatch(invalid, at, node, record) from invalid.__cause__
        except MigrationFailed as error:
            raise error.within(f"at {shown(path_of(at))}") from error.__cause__
        batch.columns = self._push(codec, block, held_types, at)
        return batch.values[0]

    def _open(self, node: Any, codec: Composite) -> tuple[Block, Sequence[DeclaredType | None]]:
        block = codec.unpack([node])
        assert block is not None
        if isinstance(codec, Record) and codec.migrate and (codec.is_outdated(block) or not self._fits(codec, block)):
            block, self._findings.has_migrated = codec.unpack([codec.migrated(node)]), True
            assert block is not None
            codec.check_migrated(block)
        return block, codec.open(block)

    def _fits(self, codec: Record, block: Block) -> bool:
        """Whether the stored fields are still of today's types."""
        probe = Reader(Findings(self._options), is_probe=True)
        probe._push(codec, block, codec.open(block), None)
        try:
            probe._work()
        except SchemaMismatch:
            return False
        return True

    def _push(
        self, codec: Composite, block: Block, held_types: Sequence[DeclaredType | None], at: PathStep | None
    ) -> list[list[Any]]:
        """The columns, in which what is not its own value is replaced later."""
        columns = [list(column) for column in block.columns]
        tasks: list[_Task] = []
        for number, declared in enumerate(held_types):
            column = columns[number]
            if declared is None:
                column[0], self._findings.dropped[str(codec), block.keys[number]] = None, None
                continue
            verbatim = self._verbatim(declared)
            for index, node in enumerate(column):
                if type(node) not in verbatim:
                    tasks.append((node, declared, PathStep(at, codec, block, number, index), column, index))
        self._waiting += reversed(tasks)
        return columns

    def _verbatim(self, declared: DeclaredType) -> frozenset[type]:
        return declared.verbatim

    def _fill_unknowns(self) -> None:
        # A converted value and its content have one node, which stands for the outer of the two.
        mutable = [made for made in reversed(self._made.values()) if made[1].identity]
        values = resolved([value for _, _, value in mutable])
        fill_unknowns(self._unknowns, {id(node): value for (node, _, _), value in zip(mutable, values, strict=True)})
