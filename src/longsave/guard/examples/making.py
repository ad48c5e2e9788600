"""Plain data that an old release could have written, made from its shape.

Between them, the examples hold every member of every union and enum, and every subclass, at every path. Each
method gives the variants that one place needs, and a holder takes those of its parts side by side.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from longsave.data.plain import PAIRS, TYPE, UNSET, VALUE, escape
from longsave.guard.examples.samples import INVENTED_TEXT, Samples, every_value, invented, is_container, length_for
from longsave.shapes.data import field_step, open_member, text_key
from longsave.shapes.rules import narrows_content
from longsave.shapes.shape import ANY, ANYTHING, MAPPINGS, UNKNOWN, FieldShape, Member, Type

_MOST_PATHS_TO_A_CLASS = 24
_DEEPEST = 40
# pygame's sprites and groups list each other, and layers must match the sprites one for one.
_LEFT_OUT = ("$layers", "$groups")
_ABSENT: Any = object()

Forced = dict[tuple[str, str], Any]
"""The value, or a container's length, that a member must have, by its site and its name."""


class _At(NamedTuple):
    """`site` names a declared type, such as `Hero.bag[*]`, and `around` has the classes that it is inside."""

    type: Type
    site: str = ""
    around: tuple[str, ...] = ()
    may_be_link: bool = False

    def then(self, type: Type, step: str) -> _At:
        return self._replace(type=type, site=self.site + step)


class _Record(NamedTuple):
    key: str
    data: dict[str, Any]
    may_be_link: bool


class _Link(NamedTuple):
    member: Member
    at: _At


class Example(NamedTuple):
    """`doubtful` has the ids of records that a real save may have only as links to others."""

    data: Any
    doubtful: set[int]


class Examples:
    """Those of one provider. `keys` are put in every dict that takes any text."""

    def __init__(self, samples: Samples, root: Type, keys: Sequence[str] = (), forced: Forced | None = None) -> None:
        self._shape, self._samples, self._keys, self._forced = samples.shape, samples, keys, forced or {}
        self.paths: Counter[str] = Counter()
        self.left_out: set[str] = set()
        self._variants = self._any(_At(root)) or [None]

    def __len__(self) -> int:
        return len(self._variants)

    def make(self, number: int) -> Example:
        """New data, in which every value is an object of its own, so that it can be known by its identity."""
        top, doubtful = [self._variants[number % len(self)]], set()
        made: dict[str, list[dict[str, Any]]] = {}
        waiting: list[tuple[Any, Any]] = [(top, 0)]
        links: list[tuple[Any, Any]] = []
        while waiting or links:
            holder, key = waiting.pop() if waiting else links.pop()
            value = holder[key]
            if type(value) is _Link:
                wanted = [value.member, *self._shape.admitted(value.at.type)]
                if (member := next((m for m in wanted if m.name in made or m.name == "None"), None)) is not None:
                    holder[key] = min(made.get(member.name, [None]), key=lambda record: id(record) in doubtful)
                    if member.tagged:
                        holder[key][TYPE] = self._shape.stored_name(member.name)
                    continue
                value = self._records(value.member, value.at._replace(may_be_link=True))[0]
            node = holder[key] = _fresh(value.data if type(value) is _Record else value)
            if type(value) is _Record:
                made.setdefault(value.key, []).append(node)
                doubtful.update([id(node)] * value.may_be_link)
            for inner in reversed(node if type(node) is dict else range(len(node) if type(node) is list else 0)):
                (links if type(node[inner]) is _Link else waiting).append((node, inner))
        return Example(top[0], doubtful)

    def _any(self, at: _At) -> list[Any]:
        return [value for group in self._groups(at) for value in group]

    def _required(self, at: _At) -> list[Any]:
        """Where there is no room for another record and the place needs one, it links to one made elsewhere."""
        records = [member for member in self._shape.admitted(at.type) if self._shape.codec_of(member) == "record"]
        return self._any(at) or [_Link(records[0], at) if records else None]

    def _groups(self, at: _At) -> list[list[Any]]:
        """The variants of each member, with None last. Any stands for whatever the saves have there."""
        shape, members = self._shape, list[Member]()
        for member in sorted(shape.admitted(at.type), key=lambda member: member.name == "None"):
            members += self._samples.members.get(at.site, ()) if member.name == ANY else [member]
        if not members and open_member(shape, at.type) is not None:
            return [[INVENTED_TEXT]]
        aliases = [member.name for member in at.type if shape.codec_of(member) == "alias"]
        if any(at.around.count(alias) > 2 for alias in aliases):
            members = [member for member in members if not is_container(member)]
        at = at._replace(around=(*at.around, *aliases))
        return [group for member in members if member.name != UNKNOWN and (group := self._of(member, at))]

    def _of(self, member: Member, at: _At) -> list[Any]:
        kind = self._shape.codec_of(member)
        if kind == "record":
            if at.site in self._samples.links:
                return [_Link(member, at)]
            if self._samples.may_be_link(at.site, at.type, at.around):
                return [] if at.may_be_link else self._records(member, at._replace(may_be_link=True))
            return self._records(member, at) if self._has_room_for(member.name, at) else []
        if kind == "converted":
            inner = _At(self._shape.classes[member.name].type, member.name, (*at.around, member.name), at.may_be_link)
            values = self._any(inner) if at.around.count(member.name) < 2 else []
            values = [{VALUE: value} if _is_tagged(value) else value for value in values]
        elif (listed := every_value(self._shape, member)) is not None:
            values = listed
        elif not is_container(member) and (at.site, member.name) in self._forced:
            values = [self._forced[at.site, member.name]]
        elif seen := self._samples.values.get((at.site, member.name)):
            values = list(seen.values())
        elif is_container(member):
            values = (self._mappings if kind in MAPPINGS else self._rows if member.fixed else self._lists)(member, at)
        else:
            values = [invented(self._shape, member)]
        name = self._shape.stored_name(member.name)
        is_ready = [not member.tagged or (type(value) is dict and value.get(TYPE) == name) for value in values]
        return [value if ready else {TYPE: name, VALUE: value} for value, ready in zip(values, is_ready, strict=True)]

    def _has_room_for(self, key: str, at: _At) -> bool:
        """A class is shown inside itself once, and from there on only classes that the path has not met."""
        records = [name for name in at.around if self._shape.classes[name].kind == "record"]
        if at.may_be_link or (key in records and len(set(records)) < len(records)):
            return key not in records and len(records) < _DEEPEST
        if self.paths[key] >= _MOST_PATHS_TO_A_CLASS or len(records) > _DEEPEST:
            self.left_out.add(key)
            return False
        self.paths[key] += 1
        return True

    def _records(self, member: Member, at: _At) -> list[_Record]:
        columns: dict[str, list[Any]] = {TYPE: [self._shape.stored_name(member.name)]} if member.tagged else {}
        fields = self._shape.classes[member.name].fields
        for name in self._samples.states.get(member.name, fields):
            field = fields.get(name, FieldShape(ANYTHING))
            inner = _At(field.type, member.name + field_step(name), (*at.around, member.name), at.may_be_link)
            if not self._shape.admitted(field.type):  # Such as an abstract class that has no subclass.
                columns.setdefault(UNSET, [[]])[0].append(name)
            elif name.lower() not in _LEFT_OUT:
                columns[name] = self._required(inner) + [_ABSENT] * field.optional
        rows = (zip(columns, row, strict=True) for row in _side_by_side(list(columns.values())))
        return [_Record(member.name, {k: v for k, v in row if v is not _ABSENT}, at.may_be_link) for row in rows]

    def _rows(self, member: Member, at: _At) -> list[Any]:
        rows = _side_by_side([self._required(at.then(type, f"[{n}]")) for n, type in enumerate(member.of)])
        return [{f"Item{n}": v for n, v in enumerate(row, 1)} if self._shape.pascal and row else row for row in rows]

    def _length(self, member: Member, at: _At, wish: int) -> int:
        return (
            0 if narrows_content(member.rules) else self._forced.get((at.site, member.name), length_for(member, wish))
        )

    def _lists(self, member: Member, at: _At) -> list[Any]:
        """One item of each member, so that links find their targets, and two where real saves have several."""
        groups = self._groups(at.then(member.of[0], "[*]"))
        groups += [g for g in groups if type(g[0]) is _Record and g[0].key in self._samples.plentiful]
        length = self._length(member, at, len(groups))
        if length < len(groups):
            groups = [[value for group in groups for value in group]]
        return [(row * length)[:length] for row in _side_by_side(groups if length else [])]

    def _mappings(self, member: Member, at: _At) -> list[Any]:
        keys, values = self._any(at.then(member.of[0], "[key]")), self._any(at.then(member.of[1], "[*]"))
        as_text = text_key(self._shape, member.of[0])
        if as_text is not None and as_text.name == "str" and as_text.literals is None:
            keys = [*keys, *(key for key in self._keys if key not in keys)]
        length = self._length(member, at, len(keys)) if keys and values else 0
        if as_text is None or not all(type(key) is (int if as_text.name == "int" else str) for key in keys):
            return [{PAIRS: [pair]} for pair in _side_by_side([keys, values])] if length else [{}]
        keys += [f"{keys[0]}{number}" for number in range(len(keys), length)]
        pairs = _side_by_side([[escape(str(key)) for key in keys], values]) if length else []
        starts = range(0, len(pairs), length or 1)
        return [dict((pairs + pairs)[start : start + length]) for start in starts] or [{}]


def _side_by_side(columns: list[list[Any]]) -> list[list[Any]]:
    """As many rows as the longest column has values. The others start again."""
    return [[column[n % len(column)] for column in columns] for n in range(max(map(len, columns), default=1))]


def _is_tagged(value: Any) -> bool:
    data = value.data if type(value) is _Record else value
    return type(value) is _Link or (type(data) is dict and TYPE in data)


def _fresh(value: Any) -> Any:
    """An equal value that is another object, wherever Python allows."""
    if type(value) is dict:
        return {_fresh(key): inner for key, inner in value.items()}
    if type(value) is str:
        return "".join([value[:1], value[1:]])
    return value + 1 - 1 if type(value) is int else value * 1 if isinstance(value, float | list) else value
