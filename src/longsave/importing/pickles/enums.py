"""Enum members, which pickle stores by value and a save stores by name."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn

from longsave.data.plain import SCALARS, TYPE, VALUE
from longsave.errors import MigrationFailed
from longsave.importing.pickles.graph import Call, Entries, Global, Members
from longsave.importing.pickles.opcodes import read_graph
from longsave.limits import Budget, Limits
from longsave.types.base import Invalid, brief
from longsave.types.kinds.enums import EnumCodec, FlagCodec

if TYPE_CHECKING:
    from longsave.importing.pickles.translation import Translation


class LostMember:
    """Stands for a member whose name is not known, so that a migration which compares it cannot go quietly wrong."""

    def __init__(self, node: dict[str, Any]) -> None:
        self.node = node

    def _refuse(self, *_: object) -> NoReturn:
        raise MigrationFailed(
            f"the pickle has {brief(self.node[TYPE])} by its value, {brief(self.node[VALUE])}, "
            "which has no name today.",
            hint="Give it its old name with a remap first, or keep the old enum in Schema(types=[...]).",
        )

    __eq__ = __hash__ = __str__ = __getitem__ = _refuse


def member_name(into: Translation, codec: EnumCodec, value: Any) -> Any:
    """The name of the member that has this value today. A value that none has is left for a `remap`."""
    if codec.cls not in into.members:
        into.members[codec.cls] = [(member, _described(member.value)) for member in codec.members.values()]
    if isinstance(codec, FlagCodec) and type(value) is int:
        with suppress(Invalid):
            return into.changes.member_then(codec.dump(codec.load([value]))[0], value)
    for member, described in into.members[codec.cls]:
        if _is_same(described, value):
            return into.changes.member_then(codec.dump([member])[0], value)
    if type(value) is str:
        name = into.changes.old_member(value)
        if into.changes.remaps(name) or not codec.could_be(name):  # Or the loader would take it for another's name.
            return name
    return value if type(value) in (int, float) else f"a member whose value was {_spelled(value)}"


def _spelled(value: Any) -> str:
    is_simple = type(value) is tuple and len(value) < 20 and all(type(each) in SCALARS for each in value)
    return repr(value) if is_simple or type(value) in SCALARS else "an object"


def _described(value: Any) -> Any:
    """This pickles a constant of the game's own, and nothing from the file."""
    if type(value) in SCALARS:
        return value
    try:
        return read_graph(pickle.dumps(value, 4), Budget(Limits()))[0]
    except Exception:
        return object()


def _is_same(ours: Any, theirs: Any) -> bool:
    if type(ours) in SCALARS:
        return type(theirs) in SCALARS and bool(ours == theirs)
    waiting, seen = [(ours, theirs)], {}
    for one, other in waiting:
        if (id(one), id(other)) not in seen:
            seen[id(one), id(other)] = (one, other)
            (label, parts), (their_label, their_parts) = _parts(one), _parts(other)
            if label != their_label or len(parts) != len(their_parts):
                return False
            waiting += zip(parts, their_parts, strict=True)
    return True


def _parts(value: Any) -> tuple[Any, Sequence[Any]]:
    match value:
        case Global():
            return (Global, value.name), ()
        case Call():
            given = value.arguments or (value.base if type(value.base) is tuple else ())
            return Call, (value.function, given, value.items, value.entries, value.state)
        case Entries(pairs):
            return Entries, pairs
        case Members(items):
            return Members, sorted(items, key=_spelled)
        case list() | tuple():
            return type(value), value
    return value, ()
