"""What plain data means under a shape. The classes of an old release are gone, so no loader can say."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from longsave.data.plain import ITEMS, NAME_LISTS, NODES, PAIRS, TYPE, VALUE, Exact, is_mark
from longsave.shapes.shape import ANY, ANYTHING, BASE_TYPE, CONTENT, MAPPINGS, SEQUENCES, UNKNOWN, Member, Shape, Type
from longsave.types.naming import loosely

_NATIVE = {type(None): "None", bool: "bool", int: "int", float: "float", str: "str", list: "list", dict: "dict"}
_LISTS = ("pygame.Vector", "pygame.Rect", "pygame.FRect", "pygame.Color")
_NUMPY_NUMBERS = {"numpy.bool": bool, "numpy.int": int, "numpy.uint": int, "numpy.longlong": int, "numpy.float": float}
_HOLD_ANY = ("method", "functools.partial", "types.SimpleNamespace")
_KEYABLE = ("int", "str", "enum", "flag", "uuid.UUID", "datetime.")
_ALSO_READS: dict[str, set[type]] = {
    "enum": {int, float},
    "flag": {int},
    "decimal.Decimal": {int, float},
    "float": {str},
    "tuple": {list, dict},
    "collections.deque": {dict},
}


class Spot(NamedTuple):
    """Where a value is. A dict's key is the value itself if `is_key`. `step` is its part of a migration's path."""

    holder: Any
    key: Any
    type: Type
    step: str
    is_key: bool = False

    @property
    def value(self) -> Any:
        return self.key if self.is_key else self.holder[self.key]


def _plain_type(data: Any) -> type:
    return float if type(data) is Exact else type(data)


def writes(shape: Shape, member: Member, within: tuple[str, ...] = ()) -> set[type]:
    """The types that a member's plain data has when it carries no name."""
    kind = shape.codec_of(member)
    if member.plain:
        return {plain for plain in _NATIVE if plain.__name__ in member.plain}
    if kind == "converted" and member.name in within:  # Its converter leads back to its own type.
        return set()
    if kind == "converted":
        within = (*within, member.name)
        inner = shape.declared(shape.classes[member.name].type)
        return {plain for each in inner for plain in ({dict} if each.tagged else writes(shape, each, within))}
    if kind in SEQUENCES or kind.startswith(_LISTS):
        return {dict if member.fixed and member.of and shape.pascal else list}
    if kind in (ANY, UNKNOWN):
        return set(_NATIVE) if kind == ANY else set()
    if kind.startswith("numpy."):
        return {next((plain for name, plain in _NUMPY_NUMBERS.items() if kind.startswith(name)), dict)}
    if kind in ("record", "re.Pattern", "random.Random", *MAPPINGS):
        return {dict}
    return {plain for plain, name in _NATIVE.items() if name == kind} or {str}


def _built_in(name: str, tagged: bool = False, nan: bool = False) -> Member:
    """A built-in kind about whose content nothing is declared."""
    held = (Member(ANY, nan=nan),) if nan else ANYTHING
    return Member(name, (held,) * (2 if name in MAPPINGS else name in SEQUENCES), tagged=tagged, nan=nan)


def open_member(shape: Shape, type: Type) -> Member | None:
    return next((member for member in shape.declared(type) if member.name == ANY), None)


def untagged_readers(shape: Shape, type: Type, plain: type, as_key: bool = False) -> list[Member]:
    """The members that may take data of this type which carries no name."""
    if (wide := open_member(shape, type)) is not None:
        return [_built_in(_NATIVE[plain], nan=wide.nan)]
    members = [member for member in shape.declared(type) if shape.codec_of(member) != BASE_TYPE]
    if as_key and [member.name for member in members] == ["int"]:
        return members
    natural = [member for member in members if not member.tagged and plain in writes(shape, member)]
    return natural or [m for m in members if plain in writes(shape, m) | _ALSO_READS.get(shape.codec_of(m), set())]


def tagged_reader(shape: Shape, type: Type, name: str) -> Member | None:
    """The member that a stored name means."""
    if name.startswith(CONTENT):  # It may stand for any class.
        return Member(name, tagged=True)
    if (wide := open_member(shape, type)) is None:
        return next((member for member in shape.admitted(type) if shape.stored_name(member.name) == name), None)
    keys = [key for key, known in shape.classes.items() if (known.name or key) == name != "dict"]
    if keys:
        return Member(keys[0], tagged=True)
    # A name like this that the shape lacks may also be that of a lost class. Only the shape that wrote it can tell.
    return _built_in(name, True, wide.nan) if "." in name or name.islower() else None


def text_key(shape: Shape, type: Type) -> Member | None:
    """The member of a dict's key type that is stored as an object's key."""
    members = shape.declared(type)
    if open_member(shape, type) is not None:
        return Member("str")
    chosen = members[0] if len(members) == 1 else next((member for member in members if member.name == "str"), None)
    return chosen if chosen is not None and shape.codec_of(chosen).startswith(_KEYABLE) else None


def readers(shape: Shape, spot: Spot) -> tuple[list[Member], Spot]:
    """The members that the data at a spot may be, and where their own data is, which is inside any wrapper."""
    data = spot.value
    if type(data) is dict and type(data.get(TYPE)) is str:
        member = tagged_reader(shape, spot.type, data[TYPE])
        return [member] if member else [], spot._replace(holder=data, key=VALUE) if VALUE in data else spot
    if type(data) is dict and VALUE in data:
        members = shape.declared(spot.type)
        boxed = [m for m in members if shape.codec_of(m) in ("converted", "bytearray") or "." in shape.codec_of(m)]
        return boxed[:1], spot._replace(holder=data, key=VALUE)
    return untagged_readers(shape, spot.type, _plain_type(data), spot.is_key), spot


def field_named(shape: Shape, key: str, stored: str) -> str | None:
    """The field of a record that a stored key loads into."""
    fields = shape.classes[key].fields
    if stored in fields:
        return stored
    return next((name for name in fields if loosely(name) == loosely(stored)), None) if shape.pascal else None


def inside(shape: Shape, member: Member, spot: Spot) -> Iterator[Spot]:
    """The spots that the data of a member holds."""
    kind, data = shape.codec_of(member), spot.value
    if kind == "converted":
        is_boxed = type(data) is dict and data.keys() == {VALUE}
        holder, key = (data, VALUE) if is_boxed else (spot.holder, spot.key)
        yield Spot(holder, key, shape.classes[member.name].type, "", spot.is_key)
    elif kind == "record" and type(data) is dict:
        fields = shape.classes[member.name].fields
        for key in list(data):
            if (name := field_named(shape, member.name, str(key))) is not None or key not in (TYPE, *NAME_LISTS):
                yield Spot(data, key, ANYTHING if name is None else fields[name].type, field_step(str(key)))
    elif kind in MAPPINGS and type(data) is dict:
        for key in [key for key in data if not is_mark(key)]:
            if type(key) is str:
                yield Spot(data, key, member.of[0], "[key]", is_key=True)
            yield Spot(data, key, member.of[1], "[*]")
        for pair in data.get(PAIRS, ()):
            if type(pair) is list and len(pair) == 2:
                yield from (Spot(pair, 0, member.of[0], "[key]"), Spot(pair, 1, member.of[1], "[*]"))
    elif kind in SEQUENCES and type(data) in NODES:
        holder = data.get(ITEMS, data) if type(data) is dict else data
        for index, key in enumerate(holder if type(holder) is dict else range(len(holder))):
            if not member.fixed:
                yield Spot(holder, key, member.of[0], "[*]")
            elif index < len(member.of):
                yield Spot(holder, key, member.of[index], f"[{index}]")
    elif kind in _HOLD_ANY and type(data) is dict:
        yield from (Spot(data, key, ANYTHING, field_step(key)) for key in data if key not in (TYPE, *NAME_LISTS))


def field_step(key: str) -> str:
    return f'["{key}"]' if "." in key or "[" in key or "]" in key else f".{key}"


def _site_inside(shape: Shape, member: Member, site: str, step: str) -> str:
    """A site names one declared type, wherever its values are: `Hero.bag[*]`."""
    return (member.name if member.name in shape.classes else site) + step


def visit(shape: Shape, top: list[Any], root: Type = ()) -> Iterator[tuple[str, Member, Spot, bool]]:
    """Each value in `top[0]`, which this shape wrote, nearest first: its site, member, spot, and if it is new."""
    waiting, seen = deque([("", Spot(top, 0, root or shape.root, ""))]), set()
    known: dict[tuple[Any, ...], list[Member]] = {}
    while waiting:
        site, spot = waiting.popleft()
        data = spot.value
        name, is_wrapped = (data.get(TYPE), VALUE in data) if type(data) is dict else (None, False)
        form = (site, id(spot.type), type(data), str(name), is_wrapped, spot.is_key)
        if form not in known:
            known[form] = readers(shape, spot)[0][:1]
        content = spot._replace(holder=data, key=VALUE) if is_wrapped else spot
        for member in known[form]:
            mark = (id(content.value), member.name)
            is_new = type(content.value) not in NODES or mark not in seen
            yield site, member, spot, is_new
            if is_new and (member.of or member.name in shape.classes or member.name in _HOLD_ANY):
                seen.add(mark)
                waiting += ((_site_inside(shape, member, site, s.step), s) for s in inside(shape, member, content))
