"""Finding the first place where a value that came back differs from the one that went in."""

from __future__ import annotations

from collections import ChainMap, deque
from collections.abc import Hashable, MutableMapping
from typing import Any

from longsave.errors import SchemaMismatch
from longsave.types.base import Composite, Invalid, Leaf, brief
from longsave.types.declared import DeclaredType
from longsave.types.kinds.converters import Converted
from longsave.types.kinds.sequences import SetCodec
from longsave.types.paths import PathStep, mismatch
from longsave.types.records.access import class_attribute
from longsave.types.records.record import Record

_Pair = tuple[Any, Any, DeclaredType, PathStep | None]


def check_same(root: DeclaredType, before: Any, after: Any) -> None:
    """Raise unless they agree in types, values, order and sharing. Transient fields do not count."""
    _Comparison({}).run(before, after, root, None)


class _Comparison:
    def __init__(self, paired: MutableMapping[int, tuple[Any, Any]]) -> None:
        self._paired = paired

    def run(self, before: Any, after: Any, declared: DeclaredType, at: PathStep | None) -> None:
        waiting: deque[_Pair] = deque([(before, after, declared, at)])
        sets: list[_Pair] = []
        while waiting or sets:
            if not waiting:  # Sets come last, when most of their members have been paired through other holders.
                waiting += self._match(*sets.pop())
                continue
            before, after, declared, at = waiting.popleft()
            entry = declared.dispatch(type(before))
            codec, before = entry.codec, before if entry.coerce is None else entry.coerce(before)
            if type(before) is not type(after):
                raise _differs(before, after, at)
            if isinstance(codec, Leaf):
                if not _same_scalars(codec.dump([before])[0], codec.dump([after])[0]):
                    raise _differs(before, after, at)
                continue
            assert isinstance(codec, Composite)
            if id(before) in self._paired and (codec.identity or self._paired[id(before)][1] is after):
                is_content = at is not None and isinstance(at.codec, Converted)
                if self._paired[id(before)][1] is after:
                    continue
                if not is_content:
                    raise mismatch(Invalid("one object came back as two."), at, before)
            self._paired[id(before)] = (before, after)
            if isinstance(codec, Converted) and not codec.built_in and _says_unequal(before, after):
                raise _differs(before, after, at)
            ours, theirs = codec.split([before]), codec.split([after])
            assert ours is not None and theirs is not None
            (block, held_types), other = ours, theirs[0]
            if (block.keys, block.marks, block.lengths) != (other.keys, other.marks, other.lengths):
                raise _differs(before, after, at)
            if isinstance(codec, SetCodec):
                sets.append((before, after, codec.item, at))
                continue
            for number, inner in enumerate(held_types):
                pairs = enumerate(zip(block.columns[number], other.columns[number], strict=True))
                waiting += ((a, b, inner, PathStep(at, codec, block, number, index)) for index, (a, b) in pairs)

    def _match(self, before: Any, after: Any, declared: DeclaredType, at: PathStep | None) -> list[_Pair]:
        """Members have no order. Where several look alike, each goes with the first that it does not differ from."""
        equal = {member: member for member in after}
        alike: dict[Hashable, dict[int, Any]] = {}
        for member in after:
            alike.setdefault(_outline(member, declared), {})[id(member)] = member
        pairs = []
        for member in sorted(before, key=lambda member: id(member) not in self._paired):
            left = alike.get(_outline(member, declared), {})
            known = self._paired[id(member)][1] if id(member) in self._paired else equal.get(member, equal)
            if id(known) in left or len(left) == 1:
                pairs.append((member, left.pop(id(known) if id(known) in left else next(iter(left))), declared, at))
            elif not any(self._try(member, each, declared, at) and left.pop(key) is each for key, each in left.items()):
                raise mismatch(Invalid(f"the member {brief(member)} came back different."), at, member)
        return pairs

    def _try(self, before: Any, after: Any, declared: DeclaredType, at: PathStep | None) -> bool:
        found: dict[int, tuple[Any, Any]] = {}
        try:
            _Comparison(ChainMap(found, self._paired)).run(before, after, declared, at)
        except SchemaMismatch:
            return False
        self._paired.update(found)
        return True


def _outline(value: Any, declared: DeclaredType) -> Hashable:
    """A record's simplest fields, which are enough to tell most members of a set apart."""
    codec = declared.dispatch(type(value)).codec
    parts = codec.split([value]) if isinstance(codec, Record) else None
    if parts is None:
        return None
    coerce = (inner.dispatch(type(field)).coerce for (field,), inner in zip(parts[0].columns, parts[1], strict=True))
    fields = [field if to is None else to(field) for (field,), to in zip(parts[0].columns, coerce, strict=True)]
    return tuple(repr(field) if type(field) is float else field for field in fields if type(field) in (int, str, float))


def _same_scalars(before: Any, after: Any) -> bool:
    return before.hex() == after.hex() if type(before) is float else bool(before == after)


def _says_unequal(before: Any, after: Any) -> bool:
    """A converter may drop what its class's own equality sees."""
    return class_attribute(type(before), "__eq__") is not object.__eq__ and (before == after) is False


def _differs(before: Any, after: Any, at: PathStep | None) -> SchemaMismatch:
    return mismatch(Invalid(f"{brief(before)} came back as {brief(after)}."), at, before)
