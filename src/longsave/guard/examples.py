"""Plain data that an old release could have written, made from its shape.

Between them, the examples hold every member of every union, enum and class family at every path.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any, NamedTuple

from longsave.data.plain import PAIRS, TYPE, VALUE, escape, nodes
from longsave.guard.links import Links
from longsave.guard.origins import Origin, Origins, Site, fresh
from longsave.guard.samples import INVENTED_TEXT, Samples, every_value, invented, is_container, length_for
from longsave.shapes.data import field_step, open_member, text_key
from longsave.shapes.rules import narrows_content
from longsave.shapes.shape import ANY, MAPPINGS, UNKNOWN, Member, Shape, Type

_MOST_ITEMS = 16
_MOST_PATHS_TO_A_CLASS = 24
_DEEPEST = 40
_TO_BUILD: Any = object()

Forced = dict[tuple[Site, str], Any]
"""The value, or a container's length, that a member must have at a site."""


class _Choice(NamedTuple):
    member: Member
    value: Any = _TO_BUILD
    invented: bool = False


class _At(NamedTuple):
    """`path` tells this spot from all others, and `around` has the classes that it is inside."""

    type: Type
    site: str = ""
    path: str = ""
    around: tuple[str, ...] = ()
    in_plain_class: bool = False
    in_link: bool = False

    def then(self, type: Type, step: str) -> _At:
        return _At(type, self.site + step, self.path + step, self.around, in_link=self.in_link)


class Progress(NamedTuple):
    """The choices that some example has shown in full, and the paths at which each class was made."""

    done: set[tuple[str, int]]
    paths: dict[str, frozenset[str]]

    def copy(self) -> Progress:
        return Progress(set(self.done), dict(self.paths))


class Examples:
    """Those of one provider. `needed_keys` are put in every dict that takes any text."""

    def __init__(
        self, key: str, shape: Shape, samples: Samples, root: Type | None = None, links: Links | None = None
    ) -> None:
        self.key, self.shape, self.samples, self.root = key, shape, samples, root or shape.root
        self.progress, self.links = Progress(set(), {}), links or Links(shape)
        self.needed_keys: list[str] = []
        self.is_complete = False
        self.left_out: set[str] = set()

    def make(self, part: dict[str, Any], origins: Origins, progress: Progress, forced: Forced) -> bool:
        """Put an example in `part["data"]`, and say if the last is shown."""
        return _Making(self, origins, progress, forced).run(part)


class _Making:
    def __init__(self, examples: Examples, origins: Origins, progress: Progress, forced: Forced) -> None:
        self._examples, self._shape, self._samples = examples, examples.shape, examples.samples
        self._origins, self._progress, self._forced = origins, progress, forced
        self._records: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._links: list[tuple[Any, Any, Member, _At]] = []

    def run(self, part: dict[str, Any]) -> bool:
        is_last = self._fill(part, "data", _At(self._examples.root))
        for link in self._links:
            self._link(*link)
        return is_last

    def _link(self, holder: Any, key: Any, wanted: Member, at: _At) -> None:
        """Point at a record that was made elsewhere. If there is none, make one that says nothing of the steps."""
        for member in [wanted, *self._shape.admitted(at.type)]:
            if made := self._records[member.name]:
                holder[key] = min(made, key=lambda record: id(record) in self._origins.maybe_links)
                holder[key].update({TYPE: self._shape.stored_name(member.name)} if member.tagged else {})
                self._origins.add_link(holder, key, at.type, at.in_plain_class)
                return
            if member.name == "None":
                return
        self._record(holder, key, wanted, at._replace(in_link=True))
        self._origins.stand_ins.add(id(holder[key]))

    def _fill(self, holder: Any, key: Any, at: _At, optional: bool = False) -> bool:
        """Make the first choice that has not been shown in full. True if none is left after that."""
        choices: list[_Choice | None] = [*self._choices(at), *[None] * optional]
        if not choices:
            self._fill_anyhow(holder, key, at)
            return True
        done = self._progress.done
        left = [number for number in range(len(choices)) if (at.path, number) not in done]
        number = left[0] if left else 0
        if (choice := choices[number]) is None or self._make(holder, key, choice, at):
            done.add((at.path, number))
            return len(left) <= 1
        return not left

    def _fill_anyhow(self, holder: Any, key: Any, at: _At) -> None:
        """There is no room for more of a class, and the spot needs one. If it is inside one, there is a cycle."""
        holder[key] = None
        members = sorted(self._members(at), key=lambda member: member.name in at.around)
        for member in members[:1]:
            if member.name not in at.around and len(at.around) <= _DEEPEST:
                self._make(holder, key, _Choice(member), at)
            elif self._shape.codec_of(member) == "record":
                self._links.append((holder, key, member, at))

    def _members(self, at: _At) -> list[Member]:
        """What a value there can be, with None last. Any stands for whatever the saves have there."""
        members: list[Member] = []
        for declared in sorted(self._shape.admitted(at.type), key=lambda member: member.name == "None"):
            members += self._samples.members.get(at.site, ()) if declared.name == ANY else [declared]
        return [member for member in members if member.name != UNKNOWN]

    def _choices(self, at: _At) -> list[_Choice]:
        if open_member(self._shape, at.type) is not None and not self._samples.members.get(at.site):
            return [_Choice(Member("str"), INVENTED_TEXT, invented=True)]
        aliases = [member.name for member in at.type if self._shape.codec_of(member) == "alias"]
        is_deep = any(at.around.count(alias) > 2 for alias in aliases)
        members = [member for member in self._members(at) if not (is_deep and is_container(member))]
        return [choice for member in members for choice in self._choices_of(member, at)]

    def _choices_of(self, member: Member, at: _At) -> list[_Choice]:
        if self._shape.codec_of(member) in ("record", "converted"):
            return [_Choice(member)] if self._has_room_for(member.name, at) else []
        if (values := every_value(self._shape, member)) is not None:
            return [_Choice(member, value) for value in values]
        forced = self._forced.get(((self._examples.key, at.site), member.name))
        if forced is not None and not is_container(member):
            return [_Choice(member, forced, invented=True)]
        seen = [_Choice(member, value) for value in self._samples.values.get((at.site, member.name), {}).values()]
        if is_container(member):
            return seen or [_Choice(member)]
        needed = self._examples.needed_keys if member.name == "str" and at.site.endswith("[key]") else []
        usual = seen or [_Choice(member, invented(self._shape, member), invented=True)]
        return [*usual, *(_Choice(member, key, invented=True) for key in needed)]

    def _has_room_for(self, key: str, at: _At) -> bool:
        """A class is shown inside itself once, and from there on only classes that the path has not met."""
        repeats = max(
            Counter(name for name in at.around if self._shape.classes[name].kind != "alias").values(), default=0
        )
        if at.site in self._samples.links:
            return True
        if at.in_link and self._may_be_link(at):
            return False
        if key in at.around and repeats > 1:
            return False
        if at.in_link or self._may_be_link(at):  # These must not use up the paths that count.
            return not at.in_link or key not in at.around
        paths = self._progress.paths.get(key, frozenset())
        if (at.path not in paths and len(paths) >= _MOST_PATHS_TO_A_CLASS) or len(at.around) > _DEEPEST:
            self._examples.left_out.add(key)
            return False
        self._progress.paths[key] = paths | {at.path}
        return True

    def _may_be_link(self, at: _At) -> bool:
        return at.site not in self._samples.homes and self._examples.links.may_be_link(at.site, at.type, at.around)

    def _make(self, holder: Any, key: Any, choice: _Choice, at: _At) -> bool:
        member, kind = choice.member, self._shape.codec_of(choice.member)
        aliases = [each.name for each in at.type if self._shape.codec_of(each) == "alias"]
        at = at._replace(path=f"{at.path}<{member.name}>", around=(*at.around, *aliases))
        if kind == "record" and at.site in self._samples.links:
            holder[key] = None
            self._links.append((holder, key, member, at))
            return True
        if kind == "record":
            return self._record(holder, key, member, at)
        if member.tagged:
            holder[key] = {TYPE: self._shape.stored_name(member.name)}
            holder, key = holder[key], VALUE
        is_last = True
        if choice.value is not _TO_BUILD:
            holder[key] = fresh(choice.value)
            self._origins.open_nodes.update(map(id, nodes(holder[key])))
        elif kind == "converted":
            return self._converted(holder, key, member, at)
        else:
            build = self._mapping if kind in MAPPINGS else self._row if member.fixed else self._sequence
            holder[key], is_last = build(member, at)
        self._note(holder, key, holder[key], member, at, choice.invented)
        return is_last

    def _note(self, holder: Any, key: Any, value: Any, member: Member, at: _At, invented: bool = False) -> None:
        site = (self._examples.key, at.site)
        self._origins.add(Origin(site, self._shape, at.type, member, (holder, key), value, invented, at.in_plain_class))

    def _record(self, holder: Any, key: Any, member: Member, at: _At) -> bool:
        known = self._shape.classes[member.name]
        record = holder[key] = {TYPE: self._shape.stored_name(member.name)} if member.tagged else {}
        self._note(holder, key, record, member, at)
        in_link = at.in_link or self._may_be_link(at)
        if in_link:
            self._origins.maybe_links.add(id(record))
        self._records[member.name].append(record)
        finished = []
        for name, field in known.fields.items():
            if _is_redundant(name, at.path):
                continue
            step, around = field_step(name), (*at.around, member.name)
            inner = _At(field.type, member.name + step, at.path + step, around, known.plain_class, in_link)
            finished.append(self._fill(record, name, inner, field.optional))
        return all(finished)

    def _converted(self, holder: Any, key: Any, member: Member, at: _At) -> bool:
        inner = _At(self._shape.classes[member.name].type, member.name, at.path, (*at.around, member.name))
        is_last = self._fill(holder, key, inner)
        if (content := self._origins.was_at(holder, key) or self._origins.was_at(holder[key], VALUE)) is not None:
            site = (self._examples.key, at.site)
            self._origins.converted[content] = Origin(site, self._shape, at.type, member, content.spot, content.value)
        if type(holder[key]) is dict and TYPE in holder[key]:
            holder[key] = {VALUE: holder[key]}
        return is_last

    def _row(self, member: Member, at: _At) -> tuple[Any, bool]:
        keys: list[Any] = [f"Item{n + 1}" if self._shape.pascal else n for n in range(len(member.of))]
        row = {} if self._shape.pascal and keys else [None] * len(keys)
        finished = [self._fill(row, key, at.then(member.of[n], f"[{n}]")) for n, key in enumerate(keys)]
        return row, all(finished)

    def _lengths(self, member: Member, at: _At, held: _At) -> tuple[int, int]:
        """The least and the most items to make."""
        forced = self._forced.get(((self._examples.key, at.site), member.name))
        if not self._choices(held) or narrows_content(member.rules):
            return 0, 0
        return (forced, forced) if forced is not None else (length_for(member, 1), length_for(member, _MOST_ITEMS))

    def _sequence(self, member: Member, at: _At) -> tuple[Any, bool]:
        """An item for each choice that is still to be shown, or that links elsewhere need."""
        held, done = at.then(member.of[0], "[*]"), self._progress.done
        (least, most), choices = self._lengths(member, at, held), self._choices(held)
        needed = [number for number, choice in enumerate(choices) if choice.member.name in self._samples.linked]
        left = [number for number in range(len(choices)) if (held.path, number) not in done]
        numbers = list(dict.fromkeys([*left[:_MOST_ITEMS], *needed])) or [0]
        numbers += [number for number in needed if choices[number].member.name in self._samples.plentiful]
        if (
            most
            and member.name.endswith("set")
            and len({choices[number].member.name for number in numbers}) < len(numbers)
        ):
            numbers = numbers[:1]  # Two might be equal.
        numbers = (numbers + numbers[:1] * (least - len(numbers)))[: most if member.rules or least == most else None]
        items: list[Any] = [None] * len(numbers)
        for index, number in enumerate(numbers):
            if self._make(items, index, choices[number], held):
                done.add((held.path, number))
        return items, not most or all((held.path, number) in done for number in left)

    def _mapping(self, member: Member, at: _At) -> tuple[Any, bool]:
        keys, values = at.then(member.of[0], "[key]"), at.then(member.of[1], "[*]")
        (least, most), as_text = self._lengths(member, at, values), text_key(self._shape, keys.type)
        choices = self._choices(keys)
        mapping: dict[str, Any] = {}
        if not most or not choices:
            return mapping, True
        if as_text is None or any(choice.member.name != as_text.name for choice in choices):
            pair = [None, None]
            return {PAIRS: [pair]}, all([self._fill(pair, 0, keys), self._fill(pair, 1, values)])
        if choices[0].invented or least > len(choices):
            more = range(2, least + 1) if as_text.name in ("str", "int") else ()
            choices += [_Choice(as_text, f"{choices[0].value}{number}", invented=True) for number in more]
        done = self._progress.done
        order = sorted(range(len(choices)), key=lambda number: (keys.path, number) in done)
        is_last = True
        for number in order[: most if member.rules else None]:
            key = fresh(escape(str(choices[number].value)))
            site, guessed = (self._examples.key, keys.site), choices[number].invented
            self._origins.add(Origin(site, self._shape, keys.type, as_text, (mapping, key), key, guessed, is_key=True))
            is_last = self._fill(mapping, key, values)
            done.add((keys.path, number))
        return mapping, is_last and all((keys.path, number) in done for number in order)


def _is_redundant(field: str, path: str) -> bool:
    """pygame's sprites and groups list each other, and layers must match the sprites one for one."""
    others = {"$sprites": "$groups", "$groups": "$sprites"}
    return field.lower() == "$layers" or (field.lower() in others and others[field.lower()] in path.lower())
