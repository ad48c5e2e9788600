"""A schema's types without its classes, so that they can be stored and compared with those of later code.

This is a stored format: it is in frozen releases and in suspended blobs, and every later release reads it.
"""

from __future__ import annotations

from typing import Any, Final, Literal, TypeAlias

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from longsave.errors import CorruptData, VersionTooNew, describe

SHAPE_FORMAT = 1

Rule: TypeAlias = tuple[str, Any]
"""One contract, such as `("ge", 0)`."""


class Member(Struct, frozen=True, omit_defaults=True):
    """One member of a union: a built-in kind, or the key of a definition.

    `of` is what a container holds, position by position if it is a `fixed` tuple. The data of a `tagged`
    member carries its name. `plain` names the types of its data, for a built-in class that format 1 lacks.
    """

    name: str
    of: tuple[tuple[Member, ...], ...] = ()
    fixed: bool = False
    tagged: bool = False
    nan: bool = False
    rules: tuple[Rule, ...] = ()
    plain: tuple[str, ...] = ()

    @property
    def literals(self) -> tuple[Any, ...] | None:
        """The only values that it may have, if it is a `Literal`."""
        return next((values for name, values in self.rules if name == "one_of"), None)

    def step_to(self, index: int) -> str:
        """The part of a path that leads to `of[index]`."""
        return f"[{index}]" if self.fixed else "[key]" if self.name in MAPPINGS and not index else "[*]"


Type: TypeAlias = tuple[Member, ...]

ANY = "Any"
BASE_TYPE: Final = "family"  # The word that frozen releases have.
UNKNOWN = "longsave.Unknown"
FUNCTION, CLASS, CONTENT = (
    "function",
    "type",
    "content:",
)  # What `$type` says, or starts with, for a value saved by name.
ANYTHING: Type = (Member(ANY),)
SEQUENCES = ("list", "tuple", "set", "frozenset", "collections.deque")
MAPPINGS = ("dict", "collections.OrderedDict", "collections.Counter", "collections.defaultdict")


class FieldShape(Struct, frozen=True, omit_defaults=True):
    """An `optional` field may be absent, as a NotRequired key may. An `extra` one is set by `__post_init__` alone."""

    type: Type
    default: Literal["constant", "computed"] | None = None
    optional: bool = False
    extra: bool = False


class Definition(Struct, frozen=True, omit_defaults=True):
    """One of the game's classes, or an alias that refers to itself.

    `name` is what `$type` calls it, where that is not its key. `type` is what a converted class is stored as,
    or what an alias stands for. A `family` is a base type, which only admits subclasses. An `absent` class is one
    that a suspended value has no instance of. `code` is a fingerprint of its `__check__` or its converter.
    `hooks` is one of its pickling hooks, if they decide what is stored.
    """

    kind: Literal["record", "enum", "flag", "converted", "family", "alias", "absent"]
    name: str = ""
    fields: dict[str, FieldShape] = {}
    members: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    type: Type = ()
    subclasses: tuple[str, ...] = ()
    plain_class: bool = False
    checks: bool = False
    migrates: bool = False
    code: str = ""
    hooks: str = ""

    @property
    def field_types(self) -> dict[str, Type]:
        return {name: field.type for name, field in self.fields.items()}


class Shape(Struct, frozen=True, omit_defaults=True):
    """`loose` are the classes that no annotation leads to, which may be wherever `Any` is.

    `names` has the content ids, functions and classes that can be saved by name, under what `$type` calls them.
    Longsave 1 did not record `extra` fields, so its shapes lack `has_extras`.
    """

    root: Type
    classes: dict[str, Definition] = {}
    loose: tuple[str, ...] = ()
    pascal: bool = False
    names: dict[str, tuple[str | int, ...]] = {}
    has_extras: bool = False

    def declared(self, type: Type) -> Type:
        """The members, with an alias spelled out."""
        known = self.classes.get(type[0].name) if len(type) == 1 else None
        return known.type if known is not None and known.kind == "alias" else type

    def admitted(self, type: Type) -> list[Member]:
        """All that a value there can be: the declared members, then their subclasses."""
        declared = self.declared(type)
        found = {member.name: member for member in declared if self.codec_of(member) != BASE_TYPE}
        for member in declared:
            for key in self.classes[member.name].subclasses if member.name in self.classes else ():
                found.setdefault(key, Member(key, tagged=True, rules=member.rules))
        return list(found.values())

    def codec_of(self, member: Member) -> str:
        """The kind of its definition, or its own name if it is built in."""
        return self.classes[member.name].kind if member.name in self.classes else member.name

    def with_extras_of(self, today: Shape) -> Shape:
        """Where `extra` fields were not recorded, the best guess is that they were what they are now."""
        if self.has_extras:
            return self
        classes = dict(self.classes)
        for key in classes.keys() & today.classes.keys():
            extras = {name: field for name, field in today.classes[key].fields.items() if field.extra}
            if extras and classes[key].kind == "record":
                classes[key] = replace(classes[key], fields={**extras, **classes[key].fields})
        return replace(self, classes=classes)

    def stored_name(self, key: str) -> str:
        return (key in self.classes and self.classes[key].name) or key

    def spell(self, type: Type) -> str:
        """Much as the annotation was written."""
        members = [m for m in type if m.name != "int" or all(other.name != "float" for other in type)]
        return " | ".join(map(self._spell, sorted(members, key=lambda member: member.name == "None"))) or "nothing"

    def _spell(self, member: Member) -> str:
        name = label(member.name).rpartition(".")[2]
        held = [*map(self.spell, member.of), *(["..."] if name == "tuple" and not member.fixed else [])]
        return f"{name}[{', '.join(held)}]" if member.of else name


def label(key: str) -> str:
    """A class's key without the number that tells it from its namesakes."""
    return key.partition("#")[0]


def shape_to_data(shape: Shape) -> dict[str, Any]:
    """Plain data. A union of one is written as that member, and a member with only a name as that name."""
    data: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(shape))
    _rewrite_types(data, _shortened)
    return {"format": SHAPE_FORMAT, **data}


def shape_from_data(data: Any) -> Shape:
    try:
        if data["format"] > SHAPE_FORMAT:
            raise VersionTooNew(
                f"the shape is format {data['format']}, from a newer longsave; this one reads format "
                f"{SHAPE_FORMAT}. Update longsave."
            )
        spelled = msgspec.json.decode(msgspec.json.encode(data))
        _rewrite_types(spelled, _lengthened)
        shape = msgspec.convert(spelled, Shape)
        for key in [*shape.loose, *(key for known in shape.classes.values() for key in known.subclasses)]:
            if key not in shape.classes:
                raise KeyError(key)
    except (msgspec.MsgspecError, LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise CorruptData(f"the stored shape is malformed ({describe(error)}).") from None
    return shape


def _rewrite_types(data: dict[str, Any], rewrite: Any) -> None:
    data["root"] = rewrite(data["root"])
    for known in data.get("classes", {}).values():
        for holder in [known, *known.get("fields", {}).values()]:
            if "type" in holder:
                holder["type"] = rewrite(holder["type"])


def _shortened(members: list[dict[str, Any]]) -> Any:
    for member in members:
        if "of" in member:
            member["of"] = list(map(_shortened, member["of"]))
    short = [member["name"] if len(member) == 1 else member for member in members]
    return short[0] if len(short) == 1 else short


def _lengthened(stored: Any) -> list[dict[str, Any]]:
    listed = stored if type(stored) is list else [stored]
    members: list[dict[str, Any]] = [{"name": each} if type(each) is str else each for each in listed]
    for member in members:
        member["of"] = list(map(_lengthened, member.get("of", ())))
        member["rules"] = _frozen(member.get("rules", []))
        held = 2 if member["name"] in MAPPINGS else 1 if member["name"] in SEQUENCES else 0
        if len(member["of"]) != held and not member.get("fixed"):
            raise ValueError(f"a {member['name']} holds {held} types")
    return members


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if type(value) is list else value
