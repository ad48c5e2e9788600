"""Holding a migrated example against today's shape, with what is known of where each value came from."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from longsave.data.plain import EXTRA, ITEMS, NODES, PAIRS, SCALARS, TYPE, UNSET, is_mark
from longsave.errors import MigrationFailed, describe
from longsave.guard.blame import is_own_fault
from longsave.guard.examples import Forced
from longsave.guard.origins import Origin, Origins, Site
from longsave.guard.samples import INVENTED_TEXT, every_value, witnesses
from longsave.shapes.data import Spot, field_named, inside, open_member, readers
from longsave.shapes.diff import Change, Comparison, What, Where
from longsave.shapes.extract import ShapeReader
from longsave.shapes.rules import keeps, spell_rule
from longsave.shapes.shape import Member, Type
from longsave.types.base import brief
from longsave.types.records.record import Record

_LISTS = (EXTRA, UNSET, ITEMS, PAIRS)
_MAY_BE_A_LINK = (
    "is not migrated at every path. That is harmless where the path is only a link to an object that is. "
    "Add a real save that has such links."
)


class Inspection:
    """`suspects` are values that would break a tighter contract: to be tried, as a step may mend them.

    With `has_functions`, the game's own code has run on the example, so a value may derive from a guess.
    """

    def __init__(
        self, today: ShapeReader, origins: Origins, touched: set[Site], has_functions: bool, may_retry: bool = True
    ) -> None:
        self._kinds, self._shape, self._origins = today.kinds, today.shape, origins
        self._touched, self._has_functions, self._may_retry = touched, has_functions, may_retry
        self._waiting: deque[tuple[Spot, Where]] = deque()
        self._seen: dict[tuple[int, Member], Any] = {}
        self.suspects: list[Forced] = []

    def run(self, part: dict[str, Any], root: Type, where: Where) -> Iterator[Change]:
        self._waiting.append((Spot(part, "data", root, ".data"), where))
        doubtful: list[tuple[Spot, Where]] = []
        while self._waiting:
            spot, where = self._waiting.popleft()
            if id(spot.value) in self._origins.stand_ins:
                continue
            if id(spot.value) in self._origins.maybe_links:
                doubtful.append((spot, where))
            elif type(spot.value) in SCALARS | NODES:  # The load itself checks a ready value.
                yield from self._value(spot, where)
        self._waiting += doubtful
        self._may_retry = False
        while self._waiting:
            spot, where = self._waiting.popleft()
            is_judged = type(spot.value) in SCALARS | NODES and id(spot.value) not in self._origins.stand_ins
            for change in self._value(spot, where) if is_judged else ():
                yield replace(change, text=_MAY_BE_A_LINK, certain=False) if change.certain else change

    def _value(self, spot: Spot, where: Where) -> Iterator[Change]:
        candidates, content = readers(self._shape, spot)
        if type(content.value) is dict:
            if wrong := [mark for mark in _LISTS if type(content.value.get(mark, [])) is not list]:
                yield Change(What.RETYPED, where, f"is left by the migrations with a {wrong[0]} that is no list.")
                return
        origin = self._origins.unchanged(content)
        if origin is not None and spot.step:  # The data of a converted value has no step of its own.
            origin = self._origins.converted.get(origin, origin)
        comparison = Comparison(self._shape if origin is None else origin.shape, self._shape)
        if not candidates and type(spot.value) is dict and type(name := spot.value.get(TYPE)) is str:
            if "." not in name and not name.islower():
                yield comparison.lost_class(name, spot.type, where)
                return
        if origin is None or type(content.value) is dict:
            candidates = self._fitting(candidates, content.value)
        if origin is None:
            if not candidates:
                text = f"is {self._shape.spell(spot.type)}, and the migrations leave {brief(spot.value)} there."
                yield Change(What.RETYPED, where, text)
            if len(candidates) != 1:
                return
            reader = candidates[0]
        else:
            chosen = comparison.reader_among(origin.member, candidates)
            changes = list(self._kind_changes(comparison, origin, chosen, spot, where))
            yield from changes
            if chosen is None or any(change.certain for change in changes):
                return
            reader = chosen
        yield from self._contents(comparison, origin, reader, content, where)

    def _fitting(self, candidates: list[Member], data: Any) -> list[Member]:
        """Records with no name are told apart by their fields."""
        if len(candidates) < 2 or any(self._shape.codec_of(member) != "record" for member in candidates):
            return candidates
        comparison, stored = Comparison(self._shape, self._shape), {key: () for key in data if not is_mark(key)}
        return [m for m in candidates if not any(comparison.field_changes(stored, m.name, Where()))] or candidates

    def _kind_changes(
        self, comparison: Comparison, origin: Origin, reader: Member | None, spot: Spot, where: Where
    ) -> Iterator[Change]:
        """The value is as the old release wrote it, so it must still mean the same."""
        member, is_touched = origin.member, origin.site in self._touched
        if origin.is_open and (wide := open_member(origin.shape, origin.type)) is not None:
            changes = comparison.any_changes(wide, spot.type, where, origin.in_plain_class)
            yield from (replace(change, certain=change.certain and not is_touched) for change in changes)
            if origin.invented:
                return
        if reader is None or not comparison.is_same_kind(member, reader):
            change = comparison.misread(member, reader, origin.type, spot.type, where)
            if reader is None and is_touched and origin.invented:
                yield _unsuited(change, origin.value)
            elif reader is None or not is_touched or change.what is What.WIDENED:
                yield change
            return
        yield from comparison.infinity_changes(member, origin.type, spot.type, where)
        if origin.is_open:
            return
        tighter = comparison.tighter(member, reader, spot.type)
        to_try = witnesses(member, Member(reader.name, rules=tuple(tighter))) if self._may_retry else []
        self.suspects += [{(origin.site, member.name): value} for value in to_try]
        is_tried = bool(to_try) or (bool(tighter) and every_value(origin.shape, member) is not None)
        if not is_tried or any(name == "predicate" for name, _ in tighter):
            changes = comparison.contract_changes(member, reader, spot.type, where)
            yield from (replace(change, certain=change.certain and not is_touched) for change in changes)
        if member.name in origin.shape.classes:
            is_edited = is_touched or any(site.startswith(member.name + ".") for _, site in self._touched)
            changes = comparison.code_changes(member.name, reader.name, where)
            yield from (replace(change, certain=change.certain and not is_edited) for change in changes)

    def _contents(
        self, comparison: Comparison, origin: Origin | None, reader: Member, spot: Spot, where: Where
    ) -> Iterator[Change]:
        data, kind = spot.value, self._shape.codec_of(reader)
        if origin is not None and origin.is_open and origin.invented:
            return
        changes = [
            Change(What.CONTRACT, where, f"must be {spell_rule(rule)}, and an old save may leave {_shown(data)} there.")
            for rule in reader.rules
            if keeps(rule, data) is False
        ]
        if kind in ("enum", "flag") and type(data) is str:
            names = [name.strip() for name in data.split(",")] if kind == "flag" else [data]
            names = [name for name in names if not name.lstrip("-").isdigit()]
            old_key = reader.name if origin is None else origin.member.name
            changes = list(comparison.member_changes(names, old_key, reader.name, where)) or changes
        for change in changes:
            yield _unsuited(change, data) if self._is_guess(origin, reader, spot) else change
        if type(data) in NODES:
            if (id(data), reader) in self._seen:
                return
            self._seen[id(data), reader] = data
        if kind == "record" and type(data) is dict:
            yield from self._record(comparison, origin, reader, spot, where)
        elif origin is None or id(data) not in self._origins.open_nodes or not origin.is_open:
            self._waiting += ((inner, where.then(inner.step)) for inner in inside(self._shape, reader, spot))

    def _is_guess(self, origin: Origin | None, reader: Member, spot: Spot) -> bool:
        """Whether a value that does not fit may be one that no real save leads to."""
        is_listed = every_value(self._shape, reader) is not None
        if origin is not None:
            return is_listed and origin.invented and origin.site in self._touched
        former = self._origins.was_at(spot.holder, spot.key)
        if type(spot.value) is str and (is_listed or former is None):
            return INVENTED_TEXT in spot.value.lower()
        return self._has_functions and (former is None or former.invented)

    def _record(
        self, comparison: Comparison, origin: Origin | None, reader: Member, spot: Spot, where: Where
    ) -> Iterator[Change]:
        data, known, kind = spot.value, self._shape.classes[reader.name], self._kinds[reader.name]
        keys = [key for key in data if not is_mark(key) or key in known.fields]
        homes = {field_named(self._shape, reader.name, str(key)) for key in keys}
        required = {name for name, field in known.fields.items() if not field.optional}
        if isinstance(kind, Record) and kind.migrate is not None and (None in homes or required - homes):
            self._origins.leave(data)
            self._has_functions = True
            try:
                data = kind.migrate({key: data[key] for key in keys})
            except Exception as error:
                failure = MigrationFailed(describe(error))
                failure.__cause__ = error
                text = f"has a __migrate__ that raised {failure} on an example."
                yield Change(What.HOOK, where.at(reader.name), text, certain=is_own_fault(failure, self._origins))
                return
            if not isinstance(data, dict) or (missing := required - data.keys()):
                lack = f"no {min(missing)}" if isinstance(data, dict) else brief(data)
                yield Change(What.HOOK, where.at(reader.name), f"has a __migrate__ that returns {lack}.")
                return
            keys, spot = list(data), Spot([data], 0, (), "")
        before = origin.shape.classes.get(origin.member.name) if origin is not None else None
        types = {} if before is None else before.field_types
        keys = [*(key for key in keys if key not in data.get(EXTRA, ())), *data.get(UNSET, ())]
        yield from comparison.field_changes({str(key): types.get(key, ()) for key in keys}, reader.name, where)
        for inner in inside(self._shape, reader, spot):
            if (name := field_named(self._shape, reader.name, str(inner.key))) is not None:
                self._waiting.append((inner, comparison.at(where, reader.name, name)))


def _unsuited(change: Change, value: Any) -> Change:
    text = f"is set by a step that the example's {_shown(value)} does not suit. Add a real save that has one."
    return Change(change.what, change.where, text, certain=False)


def _shown(data: Any) -> str:
    return f"{len(data)} items" if type(data) in NODES else brief(data)
