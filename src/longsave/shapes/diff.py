"""Comparing the shape that wrote some data with the shape that is to read it."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from longsave.shapes.changes import Change, What, Where
from longsave.shapes.data import (
    field_named,
    open_member,
    tagged_reader,
    text_key,
    untagged_readers,
    writes,
)
from longsave.shapes.rules import follows, spell_rule, spell_rules
from longsave.shapes.shape import (
    ANY,
    ANYTHING,
    BASE_TYPE,
    MAPPINGS,
    UNKNOWN,
    Definition,
    Member,
    Rule,
    Shape,
    Type,
    label,
)
from longsave.types.naming import loosely
from longsave.types.renames import likeliest, likely_renames

# The text kinds whose data another can parse too, by the name of the one that reads.
_PARSES = {
    "datetime.datetime": ("datetime.date",),
    "datetime.time": ("datetime.timedelta",),
    "datetime.timedelta": ("datetime.time",),
    "decimal.Decimal": ("fractions.Fraction",),
    "fractions.Fraction": ("decimal.Decimal",),
    "complex": ("decimal.Decimal", "fractions.Fraction"),
    "bytes": ("decimal.Decimal", "fractions.Fraction", "enum", "flag", "bytearray"),
}


def compare(old: Shape, new: Shape, *, strict: bool = False) -> list[Change]:
    """All that keeps data of `old` from loading whole and as what it was, with no migration.

    With `strict`, types, contracts and class names must stay as they are, and only constants may be filled in.
    """
    return list(Comparison(old, new, strict).run())


class Comparison:
    def __init__(self, old: Shape, new: Shape, strict: bool = False) -> None:
        self.old, self.new, self._strict = old, new, strict
        self._waiting: deque[tuple[str, str, Where]] = deque()
        self._paired: set[tuple[Any, Any]] = set()

    def run(self) -> Iterator[Change]:
        yield from self._types(self.old.root, self.new.root, Where())
        yield from self._classes()
        held = [key for key, known in self.old.classes.items() if known.kind not in ("absent", "alias", BASE_TYPE)]
        for key in held if self._strict else self.old.loose:
            if all(key != paired for paired, _ in self._paired):
                yield from self._member(Member(key, tagged=True), ANYTHING, ANYTHING, Where(is_anywhere=True).at(key))
                yield from self._classes()

    def _classes(self) -> Iterator[Change]:
        while self._waiting:
            old_key, new_key, where = self._waiting.popleft()
            old, new = self.old.classes[old_key], self.new.classes[new_key]
            if old.kind == "converted":
                yield from self.code_changes(old_key, new_key, where)
                yield from self._types(old.type, new.type, where)
                continue
            stored = old.field_types
            may_lack = [key for key, field in old.fields.items() if field.optional]
            changes = list(self.field_changes(stored, new_key, where, may_lack))
            is_outdated = {field_named(self.new, new_key, key) for key in stored} != new.fields.keys()
            if new.migrates and not self._strict and (changes or is_outdated):
                yield Change(What.HOOK, where.at(new_key), "has a __migrate__ that will run.", certain=False)
                continue
            yield from self.unless_hooked(changes, old_key, new_key)
            yield from self.code_changes(old_key, new_key, where)
            renamed = {change.old: change.new for change in changes if change.what is What.RENAMED_FIELD}
            for key, type in stored.items():
                if (name := field_named(self.new, new_key, key) or renamed.get(key)) is not None:
                    yield from self._types(type, new.fields[name].type, self.at(where, new_key, name), old.plain_class)

    def _types(
        self, old: Type, new: Type, where: Where, inferred: bool = False, keys: bool = False
    ) -> Iterator[Change]:
        if self.old.declared(old) is not old or self.new.declared(new) is not new:
            if (old, new) in self._paired:
                return
            self._paired.add((old, new))
        if self._strict and old == ANYTHING and not where.steps and open_member(self.new, new) is None:
            return  # It was suspended with no schema, so the load must tell.
        if self._strict and not self._have_same_members(old, new):
            yield self.retyped(old, new, where)
            return
        as_text = text_key(self.old, old) if keys else None
        for member in self.old.admitted(old):
            if member.name == ANY:
                yield from self.any_changes(member, new, where, inferred)
            elif self.old.codec_of(member) not in (UNKNOWN, "absent"):
                yield from self._member(member, old, new, where, member == as_text)

    def _member(self, member: Member, old: Type, new: Type, where: Where, as_key: bool = False) -> Iterator[Change]:
        if member.tagged:
            name = self.old.stored_name(member.name)
            found = tagged_reader(self.new, new, name)
            if member.name in self.old.classes and (found is None or found.name not in self.new.classes):
                yield self.lost_class(name, new, where)
                return
            choices = [[found] if found else []]
        else:
            plains = sorted({str} if as_key else writes(self.old, member), key=str)
            choices = [untagged_readers(self.new, new, plain, as_key) for plain in plains]
        for candidates in choices:
            reader = self.reader_among(member, candidates)
            if reader is None or not self.is_same_kind(member, reader):
                yield self.misread(member, reader, old, new, where)
                return
        if not choices or reader is None:
            return
        yield from self.infinity_changes(member, old, new, where)
        yield from self.contract_changes(member, reader, new, where)
        if (kind := self.old.codec_of(member)) in ("enum", "flag"):
            names = () if self._strict else member.literals or self.old.classes[member.name].members
            yield from self.member_changes(names, member.name, reader.name, where)
            self._paired.add((member.name, reader.name))
        elif kind in ("record", "converted") and (member.name, reader.name) not in self._paired:
            self._paired.add((member.name, reader.name))
            self._waiting.append((member.name, reader.name, where))
        for index, held in enumerate(member.of):
            step = member.step_to(index)
            inner = reader.of[index if reader.fixed or kind in MAPPINGS else 0]
            yield from self._types(held, inner, where.then(step), keys=step == "[key]")

    def _have_same_members(self, old: Type, new: Type) -> bool:
        """A class of which the value holds no instance may have become any other."""
        before = {(label(m.name), m.fixed) for m in self.old.declared(old) if self.old.codec_of(m) != "absent"}
        is_free = len(before) < len(self.old.declared(old))
        now = {(label(m.name), m.fixed): m for m in self.new.declared(new)}
        # Longsave 1 could not save such classes as functions and exceptions, and knew them only as base types.
        if not self.old.has_extras and any(member.plain for member in now.values()):
            before -= {(label(m.name), False) for m in self.old.declared(old) if self.old.codec_of(m) == BASE_TYPE}
            now = {name: m for name, m in now.items() if name in before or not (m.plain or m.name == "Callable")}
        added = [member for name, member in now.items() if name not in before]
        return before <= now.keys() and all(is_free and member.name in self.new.classes for member in added)

    def reader_among(self, member: Member, candidates: list[Member]) -> Member | None:
        """The one that takes this member's data. None if there is none, or a load could not tell."""
        if len(candidates) < 2:
            return next(iter(candidates), None)
        namesakes = [each for each in candidates if label(each.name) == label(member.name)]
        fitting = [each for each in candidates if each in namesakes or self._could_take(each, member)]
        return fitting[0] if len(fitting) == 1 else None

    def _could_take(self, reader: Member, member: Member) -> bool:
        theirs, ours = self.new.codec_of(reader), self.old.codec_of(member)
        if theirs == "record":
            if ours != "record":
                return True
            return not any(self.field_changes(self.old.classes[member.name].field_types, reader.name, Where()))
        if theirs in ("enum", "flag"):
            names = self.old.classes[member.name].members if ours in ("enum", "flag") else ()
            return ours in ("str", "int") or any(self.has_member(reader.name, name) for name in names)
        if reader.fixed:
            return ours == "tuple" and (not member.fixed or len(member.of) == len(reader.of))
        if str in writes(self.new, reader) | ({str} if theirs == "float" else set()) and theirs != "converted":
            return theirs.startswith("pathlib.") or ours in ("str", "converted", *_PARSES.get(theirs, ()))
        return theirs != "tuple" or dict not in writes(self.old, member)

    def is_same_kind(self, member: Member, reader: Member) -> bool:
        """A class may have a new name, but not be swapped for one that exists beside it."""
        kind = self.old.codec_of(member)
        if kind != self.new.codec_of(reader):
            return False
        if member.name not in self.old.classes:
            return not reader.fixed or (member.fixed and len(member.of) == len(reader.of))
        before, now = label(member.name), label(reader.name)
        return before == now or (before not in self.new.classes and now not in self.old.classes)

    def retyped(self, old: Type, new: Type, where: Where) -> Change:
        return Change(What.RETYPED, where, f"was {self.old.spell(old)}, and is now {self.new.spell(new)}.")

    def misread(self, member: Member, reader: Member | None, old: Type, new: Type, where: Where) -> Change:
        """The change by which a member's data loads as another kind, or not at all."""
        twins = [each for each in self.new.admitted(new) if label(each.name) == label(member.name)]
        if reader is not None and member.tagged and reader.name == member.name and member.name in self.old.classes:
            forms = f"was {self.old.codec_of(member)!r}, and is now {self.new.codec_of(reader)!r}"
            text = f"holds a class whose stored form {forms}."
            return Change(What.RETYPED, where, text)
        if open_member(self.new, new) is None and not any(self.is_same_kind(member, each) for each in twins):
            return self.retyped(old, new, where)
        if reader is None and twins and self.old.codec_of(member) == "converted":
            before, now = self.old.classes[member.name].type, self.new.classes[twins[0].name].type
            if self.old.spell(before) != self.new.spell(now):
                text = f"had its {label(member.name)} stored as {self.old.spell(before)}, now as {self.new.spell(now)}."
                return Change(What.RETYPED, where, text)
        fate = "could not be told from another member" if reader is None else f"would load as {label(reader.name)}"
        text = f"{self.retyped(old, new, where).text[:-1]}, so a stored {self.old.spell((member,))} {fate}."
        form = (self.old.codec_of(member) == "record", min(plain.__name__ for plain in writes(self.old, member)))
        return Change(What.WIDENED, where, text, self.old.stored_name(member.name), form)

    def lost_class(self, name: str, new: Type, where: Where) -> Change:
        if any(member.name == UNKNOWN for member in self.new.declared(new)):
            text = f"may hold the class {name}, which is gone and will load as Unknown."
            return Change(What.LOST_CLASS, where, text, name, certain=False)
        fresh = [self.new.stored_name(key) for key in self.new.classes if key not in self.old.classes]
        text = "is gone, or no longer listed." if str(where) == name else f"can no longer hold the class {name}."
        return Change(What.LOST_CLASS, where, text, name, likeliest(name, fresh))

    def any_changes(self, member: Member, new: Type, where: Where, inferred: bool) -> Iterator[Change]:
        """`inferred` says that it may have been Any only for want of an annotation."""
        if (wide := open_member(self.new, new)) is not None:
            yield from self.contract_changes(member, wide, new, where)
        elif inferred:
            text = f"had no type, and is now {self.new.spell(new)}. Only the saves show what it held."
            yield Change(What.RETYPED, where, text, certain=False)
        else:
            yield self.retyped(ANYTHING, new, where)

    def infinity_changes(self, member: Member, old: Type, new: Type, where: Where) -> Iterator[Change]:
        def takes_text(shape: Shape, type: Type) -> bool:
            return any(str in writes(shape, each) for each in shape.declared(type))

        if member.name == "float" and takes_text(self.new, new) and not takes_text(self.old, old):
            text = f"is now {self.new.spell(new)}, so an infinity, if a save has one there, will not load as a float."
            yield Change(What.WIDENED, where, text, certain=False)

    def tighter(self, member: Member, reader: Member, new: Type) -> list[Rule]:
        """The reader's rules that the member's values may break."""
        given = list(member.rules)
        if member.name == "bool" or self.old.codec_of(member) == "enum":
            given.append(("one_of", (False, True) if member.name == "bool" else self.old.classes[member.name].members))
        wide = open_member(self.new, new)
        rules = reader.rules if wide is None or member.name == "None" else wide.rules
        return [rule for rule in rules if not follows(rule, given, member.name == "int")]

    def contract_changes(self, member: Member, reader: Member, new: Type, where: Where) -> Iterator[Change]:
        before, now = spell_rules(member.rules), spell_rules(reader.rules)
        if member.nan and not reader.nan:
            yield Change(What.CONTRACT, where, "no longer allows NaN.")
        elif self._strict and before != now:
            yield Change(What.CONTRACT, where, f"had the contract {before}, and now has {now}.")
        elif tighter := self.tighter(member, reader, new):
            text = f"has a tighter contract, {' and '.join(map(spell_rule, tighter))}; it had {before}."
            yield Change(What.CONTRACT, where, text)
        elif not self._strict:
            codes = dict(value for name, value in member.rules if name == "predicate")
            for name, code in (value for name, value in reader.rules if name == "predicate"):
                if code and codes.get(name) not in (None, "", code):
                    text = f"has a Predicate({name}) whose code changed. Only the saves were tried against it."
                    yield Change(What.CONTRACT, where, text, certain=False)

    def code_changes(self, old_key: str, new_key: str, where: Where) -> Iterator[Change]:
        old, new = self.old.classes[old_key], self.new.classes[new_key]
        if new.checks != old.checks and (new.checks or self._strict):
            text = "has a new __check__, which old data may fail." if new.checks else "lost its __check__."
            yield Change(What.CONTRACT, where.at(new_key), text)
        elif old.code and new.code and old.code != new.code:
            what, thing = (What.CONTRACT, "__check__") if new.checks else (What.CONVERTER, "Converter")
            text = f"has a {thing} whose code changed. Only the saves were tried against it."
            yield Change(what, where.at(new_key), text, certain=False)
        if self._has_new_hooks(old_key, new_key):
            text = "has pickling hooks whose code changed. Only the saves were tried against them."
            yield Change(What.CONVERTER, where.at(new_key), text, certain=False)

    def unless_hooked(self, changes: Iterable[Change], old_key: str, new_key: str) -> Iterator[Change]:
        """A `__setstate__` may have been changed in order to take the old fields."""
        is_hooked = self._has_new_hooks(old_key, new_key)
        return (replace(change, certain=False) if is_hooked else change for change in changes)

    def _has_new_hooks(self, old_key: str, new_key: str) -> bool:
        before, now = self.old.classes[old_key].hooks, self.new.classes[new_key].hooks
        return not self._strict and bool(now) and before != now and (bool(before) or self.old.has_extras)

    def has_member(self, key: str, name: str) -> bool:
        names = [*self.new.classes[key].members, *self.new.classes[key].aliases]
        return name in names or (self.new.pascal and loosely(name) in map(loosely, names))

    def member_changes(self, names: Collection[str], old_key: str, new_key: str, where: Where) -> Iterator[Change]:
        before = self.old.classes[old_key].members if old_key in self.old.classes else ()
        fresh = [name for name in self.new.classes[new_key].members if name not in before]
        for name in names:
            if not self.has_member(new_key, name):
                text = f"may hold {label(new_key)}.{name}, and there is no such member any more."
                yield Change(What.LOST_MEMBER, where, text, name, likeliest(name, fresh))

    def field_changes(
        self, stored: Mapping[str, Type], new_key: str, where: Where, may_lack: Collection[str] = ()
    ) -> Iterator[Change]:
        """What keeps data with the `stored` fields from loading as a record of the new shape."""
        new = self.new.classes[new_key]
        homes = {key: field_named(self.new, new_key, key) for key in stored}
        gained = [name for name in new.fields if name not in homes.values()]
        lost = [key for key, home in homes.items() if home is None]
        before = {key: self.old.spell(stored[key]) for key in lost}
        now = {name: self.new.spell(new.fields[name].type) for name in gained}
        required = [name for name in gained if not (new.fields[name].optional or new.fields[name].default)]
        guesses = likely_renames(lost, gained, lambda key, name: before[key] == now[name], required)
        for key in lost:
            at, guess = self.at(where, new_key, key), guesses.get(key)
            if guess is None:
                yield Change(What.LOST_FIELD, at, "is gone, and old saves have it.", key)
            else:
                yield Change(What.RENAMED_FIELD, at, f"is gone. Is it now {guess}?", key, guess)
        for name in [*gained, *filter(None, map(homes.get, may_lack))]:
            if name not in guesses.values() and (why := self._why_unfillable(new, name, name in gained)) is not None:
                yield Change(What.NEW_FIELD, self.at(where, new_key, name), why, new=new.fields[name].type)

    def at(self, where: Where, key: str, field: str) -> Where:
        """A field belongs to the highest base class in which it was and is the same."""

        def history(of: str) -> list[Any]:
            return [shape.classes[of].fields.get(field) for shape in (self.old, self.new) if of in shape.classes]

        bases = [base for base, known in self.new.classes.items() if key in known.subclasses]
        alike = [base for base in bases if history(base) == history(key) and any(history(base))]
        return where.at(max(alike, key=lambda base: len(self.new.classes[base].subclasses), default=key), field)

    def _why_unfillable(self, record: Definition, name: str, is_new: bool) -> str | None:
        field, news = record.fields[name], "is new" if is_new else "was optional"
        if self._strict and is_new and record.checks:
            return "is new, and the record has a __check__, which would not run."
        if field.optional or field.default == "constant":
            return None
        if field.default == "computed":
            return f"{news}, and its default is computed." if self._strict else None
        if self._strict and any(member.name == "None" for member in self.new.declared(field.type)):
            return None
        return f"{news}, and has no default."
