"""The shape diff of a migrated example: why the loader refused it, or what it loaded with another meaning."""

from __future__ import annotations

import traceback
from collections import deque
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from longsave.data.plain import EXTRA, ITEMS, NODES, PAIRS, SCALARS, TYPE, UNSET, is_mark
from longsave.errors import describe
from longsave.guard.examples.dry_run import DryRun
from longsave.guard.examples.origins import Origin, Origins, Site
from longsave.guard.examples.samples import INVENTED_TEXT, every_value, witnesses
from longsave.shapes.changes import Change, What, Where
from longsave.shapes.data import Spot, field_named, inside, open_member, readers
from longsave.shapes.diff import Comparison
from longsave.shapes.extract import ShapeReader
from longsave.shapes.rules import keeps, spell_rule
from longsave.shapes.shape import Member, Type
from longsave.types.base import brief

_LISTS = (EXTRA, UNSET, ITEMS, PAIRS)
_MAY_BE_A_LINK = (
    "is not migrated at every path. That is harmless where the path is only a link to an object that is. "
    "Add a real save that has such links."
)


class Inspection:
    """`suspects` are values that would break a tighter contract: to be tried, as a step may fix them."""

    def __init__(self, today: ShapeReader, origins: Origins, run: DryRun, was_refused: bool, may_retry: bool) -> None:
        self._codecs, self._shape, self._origins, self._run = today.codecs, today.shape, origins, run
        self._was_refused, self._may_retry = was_refused, may_retry
        self._waiting: deque[tuple[Spot, Where, Origin | None, bool]] = deque()
        self._seen: dict[tuple[int, Member], Any] = {}
        self.explains_a_refusal = False
        self.suspects: list[tuple[Site, str, Any]] = []

    def changes(self, top: list[Any], root: Type, where: Where) -> Iterator[Change]:
        self._waiting.append((Spot(top, 0, root, ".data"), where, None, False))
        while self._waiting:
            spot, where, outer, is_doubtful = self._waiting.popleft()
            if type(spot.value) not in SCALARS | NODES:  # Only the loader can judge a ready value.
                continue
            candidates, content = readers(self._shape, spot)
            if type(content.value) is dict and any(type(content.value.get(key, [])) is not list for key in _LISTS):
                continue  # The loader says what is wrong with it.
            origin = outer.inner if outer is not None and outer.inner else self._origins.unchanged(content)
            if origin is not None and origin.shape.codec_of(origin.member) == "record":
                is_doubtful = origin.doubtful
            if is_doubtful and where.is_anywhere:  # It is there only because a link needs something to point at.
                continue
            comparison = Comparison(self._shape if origin is None else origin.shape, self._shape)
            reader, changes = self._reader(comparison, origin, candidates, spot, content.value, where)
            if reader is not None and not any(change.certain for change in changes):
                changes += self._broken_rules(comparison, origin, reader, content, where)
                if type(content.value) not in NODES or (id(content.value), reader) not in self._seen:
                    self._seen[id(content.value), reader] = content.value
                    changes += self._contents(comparison, origin, reader, content, where, is_doubtful)
            for change in changes:
                self.explains_a_refusal |= change.certain or change.what is What.HOOK
                yield replace(change, text=_MAY_BE_A_LINK, certain=False) if is_doubtful and change.certain else change

    def _reader(
        self, diff: Comparison, origin: Origin | None, candidates: list[Member], spot: Spot, data: Any, where: Where
    ) -> tuple[Member | None, list[Change]]:
        """The member that takes the data. A value that is as the old release wrote it must still mean the same."""
        name = spot.value.get(TYPE) if type(spot.value) is dict else None
        was_a_class = origin is not None and origin.member.name in origin.shape.classes
        is_a_class = any(member.name in self._shape.classes for member in candidates)
        if type(name) is str and (not is_a_class if was_a_class else origin is None and not candidates):
            return None, [diff.lost_class(name, spot.type, where)]
        if len(candidates) > 1 and all(self._shape.codec_of(member) == "record" for member in candidates):
            stored = {key: () for key in data if not is_mark(key)}
            candidates = [m for m in candidates if not any(diff.field_changes(stored, m.name, where))] or candidates
        if origin is None:
            text = f"is {self._shape.spell(spot.type)}, and the migrations leave {brief(spot.value)} there."
            changes = [Change(What.RETYPED, where, text)] if self._was_refused and not candidates else []
            return candidates[0] if len(candidates) == 1 else None, changes
        member, reader = origin.member, diff.reader_among(origin.member, candidates)
        is_touched, changes = origin.site in self._run.touched, []
        if (wide := open_member(origin.shape, origin.type)) is not None:
            changes += diff.any_changes(wide, spot.type, where, _is_in_plain_class(origin))
            if origin.value == INVENTED_TEXT:
                reader = None
            elif reader is None or not diff.is_same_kind(member, reader):
                changes.append(diff.misread(member, reader, origin.type, spot.type, where))
        elif reader is None or not diff.is_same_kind(member, reader):
            change = diff.misread(member, reader, origin.type, spot.type, where)
            if reader is None and is_touched and origin.invented:
                return None, [self._unsuited(change, data)]
            return reader, [change] if reader is None or not is_touched or change.what is What.WIDENED else []
        else:
            changes += diff.infinity_changes(member, origin.type, spot.type, where)
            changes += self._contract_changes(diff, origin, reader, spot.type, where)
        return reader, [replace(c, certain=False) if is_touched and reader is not None else c for c in changes]

    def _contract_changes(
        self, diff: Comparison, origin: Origin, reader: Member, new: Type, where: Where
    ) -> Iterator[Change]:
        member, tighter = origin.member, diff.tighter(origin.member, reader, new)
        to_try = witnesses(member, Member(reader.name, rules=tuple(tighter)))
        self.suspects += [(origin.site, member.name, value) for value in to_try]
        is_tried = (bool(to_try) and self._may_retry) or (bool(tighter) and every_value(origin.shape, member))
        if not is_tried or any(name == "predicate" for name, _ in tighter):
            yield from diff.contract_changes(member, reader, new, where)
        if member.name in origin.shape.classes:
            is_edited = any(site.startswith(member.name + ".") for _, site in self._run.touched)
            changes = diff.code_changes(member.name, reader.name, where)
            yield from (replace(change, certain=change.certain and not is_edited) for change in changes)

    def _broken_rules(
        self, diff: Comparison, origin: Origin | None, reader: Member, spot: Spot, where: Where
    ) -> list[Change]:
        if not self._was_refused:
            return []
        data = spot.value
        text = "must be {}, and an old save may leave {} there."
        broken = [spell_rule(rule) for rule in reader.rules if keeps(rule, data) is False]
        changes = [Change(What.CONTRACT, where, text.format(rule, _shown(data))) for rule in broken]
        if self._shape.codec_of(reader) in ("enum", "flag") and type(data) is str:
            names = [name.strip() for name in data.split(",") if not name.strip().lstrip("-").isdigit()]
            old_key = reader.name if origin is None else origin.member.name
            changes = list(diff.member_changes(names, old_key, reader.name, where)) or changes
        return [self._unsuited(c, data) if self._is_guess(origin, reader, spot) else c for c in changes]

    def _unsuited(self, change: Change, value: Any) -> Change:
        self.explains_a_refusal = True
        text = f"is set by a step that the example's {_shown(value)} does not suit. Add a real save that has one."
        return Change(change.what, change.where, text, certain=False)

    def _is_guess(self, origin: Origin | None, reader: Member, spot: Spot) -> bool:
        """Whether a value that does not fit may be one that no real save leads to."""
        is_listed = every_value(self._shape, reader) is not None
        if origin is not None:
            return is_listed and origin.invented and origin.site in self._run.touched
        former = self._origins.was_at(spot.holder, spot.key)
        if type(spot.value) is str and (is_listed or former is None):
            return INVENTED_TEXT in spot.value.lower()
        return self._run.has_functions and (former is None or former.invented)

    def _contents(
        self, diff: Comparison, origin: Origin | None, reader: Member, spot: Spot, where: Where, is_doubtful: bool
    ) -> Iterator[Change]:
        data, kind = spot.value, self._shape.codec_of(reader)
        if kind != "record" or type(data) is not dict:
            outer = origin if kind == "converted" else None
            self._waiting += ((s, where.then(s.step), outer, is_doubtful) for s in inside(self._shape, reader, spot))
            return
        fields, hook = self._shape.classes[reader.name].fields, getattr(self._codecs[reader.name], "migrate", None)
        required = {name for name, field in fields.items() if not field.optional}
        homes = {field_named(self._shape, reader.name, str(key)) for key in data if not is_mark(key) or key in fields}
        if hook is not None and (None in homes or required - homes):
            if (problem := self._run_hook(hook, data, required)) is not None:
                yield Change(
                    What.HOOK, where.at(reader.name), f"has a __migrate__ that {problem[0]}.", certain=problem[1]
                )
                return
        before = None if origin is None else origin.shape.classes.get(origin.member.name)
        keys = [key for key in data if (not is_mark(key) or key in fields) and key not in data.get(EXTRA, ())]
        stored = {str(key): before.field_types.get(key, ()) if before else () for key in [*keys, *data.get(UNSET, ())]}
        if origin is None or before is None:
            yield from diff.field_changes(stored, reader.name, where)
        else:
            if before.hooks:  # Its state may have other keys than it has attributes.
                stored = {key: type for key, type in stored.items() if key in before.fields or key in fields}
                stored |= {key: before.fields[key].type for key in origin.unsaved if key in fields}
            changes = diff.field_changes(stored, reader.name, where)
            yield from diff.unless_hooked(changes, origin.member.name, reader.name)
        for inner in inside(self._shape, reader, spot):
            if (name := field_named(self._shape, reader.name, str(inner.key))) is not None:
                self._waiting.append((inner, diff.at(where, reader.name, name), None, is_doubtful))

    def _run_hook(self, hook: Any, data: dict[str, Any], required: set[str]) -> tuple[str, bool] | None:
        """Put a `__migrate__`'s result in place, as the loader keeps its own. Or say what failed, and if surely."""
        self._run.has_functions = True
        try:
            new = hook({key: value for key, value in data.items() if not is_mark(key)})
        except Exception as error:
            return f"raised {describe(error)} on an example", is_own_fault(error, self._origins)
        if not isinstance(new, dict) or (missing := required - new.keys()):
            return f"returns no {min(missing)}" if isinstance(new, dict) else f"returns {brief(new)}", True
        for key in [key for key in data if not is_mark(key)]:
            del data[key]
        data.update(new)
        return None


def key_asked_for(error: BaseException | None) -> str | None:
    """The key of a KeyError, if the code spells it out, as opposed to taking it from the data."""
    if not isinstance(error, KeyError) or len(error.args) != 1 or type(error.args[0]) is not str:
        return None
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return error.args[0] if frames and error.args[0] in frames[-1].f_code.co_consts else None


def is_own_fault(error: BaseException | None, origins: Origins) -> bool:
    """Whether code that raised on an example would raise on a real save too, whatever values that has."""
    if error is None or isinstance(error, NameError | ImportError) or key_asked_for(error) is not None:
        return True
    if isinstance(error, KeyError) and error.args:
        origin = origins.of_value(error.args[0])
        return origin is not None and bool(every_value(origin.shape, origin.member))
    # What stands in for Any may be of the wrong type, but is None only if a save has None there.
    untyped = [origin for origin in origins.all if origin.is_open]
    is_excused = any(origin.value is None for origin in untyped) if "NoneType" in str(error) else bool(untyped)
    return isinstance(error, TypeError | AttributeError) and not is_excused


def _is_in_plain_class(origin: Origin) -> bool:
    owner, _, field = origin.site[1].rpartition(".")
    return owner in origin.shape.classes and origin.shape.classes[owner].plain_class and not field.endswith("]")


def _shown(data: Any) -> str:
    return f"{len(data)} items" if type(data) in NODES else brief(data)
