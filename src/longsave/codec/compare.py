"""Finding the first place where a value that came back differs from the one that went in."""

from __future__ import annotations

import copyreg
from collections import ChainMap, deque
from collections.abc import Hashable, Iterator, MutableMapping
from contextlib import suppress
from typing import Any

from longsave.errors import SchemaMismatch, Warn
from longsave.types.base import Composite, Invalid, Leaf, brief
from longsave.types.declared import DeclaredType
from longsave.types.kinds.converters import Converted
from longsave.types.kinds.sequences import SetCodec
from longsave.types.paths import PathStep, mismatch
from longsave.types.records.access import class_attribute
from longsave.types.records.record import Record

_Pair = tuple[Any, Any, DeclaredType, PathStep | None]
_ATOMS = (type(None), bool, int, float, complex, str, bytes)


def check_same(root: DeclaredType, before: Any, after: Any, warn: Warn) -> None:
    """Raise unless they agree in types, values, order and sharing. Transient fields do not count.

    `warn` is told of each kind of value that could not be compared.
    """
    unseen: set[str] = set()
    _Comparison({}, unseen).run(before, after, root, None)
    for message in sorted(unseen):
        warn(message)


class _Comparison:
    def __init__(self, paired: MutableMapping[int, tuple[Any, Any]], unseen: set[str]) -> None:
        self._paired, self._unseen = paired, unseen

    def run(self, before: Any, after: Any, declared: DeclaredType, at: PathStep | None) -> None:
        waiting: deque[_Pair] = deque([(before, after, declared, at)])
        sets: list[_Pair] = []
        converted = []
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
            if isinstance(codec, Converted) and not codec.built_in:  # It may drop what its own data cannot show.
                if (is_equal := _equality(before, after)) is None:
                    converted.append((before, after, at))
                elif not is_equal:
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
        for before, after, at in converted:  # Last, so that what has a codec is compared by that alone.
            self._compare_states(before, after, at)

    def _compare_states(self, before: Any, after: Any, at: PathStep | None) -> None:
        """As pickle would see them, for a converted class that has no `==`."""
        waiting, seen = deque([(before, after, "")]), dict[tuple[int, int], object]()
        while waiting:
            one, other, name = waiting.popleft()
            is_known = one is other or self._paired.get(id(one), (None, one))[1] is other
            if (id(one), id(other)) in seen or (name and is_known):
                continue
            seen[id(one), id(other)] = one, other  # Kept alive, so that their ids stay theirs.
            is_container = type(one) in (list, tuple, dict)
            is_equal = None if is_container else _equality(one, other)
            if is_equal or (type(one) in _ATOMS and type(one) is type(other) and repr(one) == repr(other)):
                continue
            is_comparable = type(one) is type(other) and type(one) not in _ATOMS
            ours, theirs = (_state(one), _state(other)) if is_comparable else (None, None)
            if ours is not None and theirs is not None and ours.keys() == theirs.keys():
                waiting += ((ours[key], theirs[key], key if type(key) is str else name or "state") for key in ours)
            elif is_comparable and ours is None and (is_equal is None or _are_unpaired(one, other)):
                held = f"the {type(one).__name__} in its {name}" if name else "whatever else it holds"
                self._unseen.add(
                    f"a {type(before).__name__} gives its Converter the same data after a load, but {held} was not "
                    f"compared. Give {type(before).__name__} an __eq__, or test that yourself."
                )
            else:
                problem = f"{brief(one)} came back as {brief(other)}, in its {name or 'state'}."
                hint = f"Fix the Converter. If that is meant, say what counts in {type(before).__name__}.__eq__."
                raise mismatch(Invalid(problem, hint), at, before)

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
            _Comparison(ChainMap(found, self._paired), self._unseen).run(before, after, declared, at)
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


def _equality(before: Any, after: Any) -> bool | None:
    """What the class's own `==` says. None if it has none, or that gives no plain answer."""
    if class_attribute(type(before), "__eq__") is not object.__eq__:
        with suppress(Exception):
            return answer if type(answer := before == after) is bool else None
    return None


def _are_unpaired(one: Any, other: Any) -> bool:
    """Whether two sets may be unequal only because their members are copies."""
    is_set = isinstance(one, set | frozenset)
    return is_set and len(one) == len(other) and not any(type(member) in _ATOMS for member in one ^ other)


def _state(value: Any) -> dict[Any, Any] | None:
    """Its parts, by name or by position. None if it does not show them, or if they have no order."""
    if type(value) is dict and all(type(key) is str for key in value):
        return value
    if type(value) in (list, tuple, dict):
        return dict(enumerate(value.items() if type(value) is dict else value))
    if not isinstance(value, set | frozenset):
        with suppress(Exception):
            reducer = copyreg.dispatch_table.get(type(value))
            reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
            return dict(enumerate(list(part) if isinstance(part, Iterator) else part for part in reduced))
    return None


def _differs(before: Any, after: Any, at: PathStep | None) -> SchemaMismatch:
    return mismatch(Invalid(f"{brief(before)} came back as {brief(after)}."), at, before)
