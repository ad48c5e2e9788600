"""Reading a `Shape` off a model. The result does not depend on the order in which anything was allowed."""

from __future__ import annotations

import enum
import sys
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial
from types import FunctionType, MethodType
from typing import Any, Literal

from msgspec.structs import replace

from longsave.codec.model import Model
from longsave.data.columns import Tag
from longsave.errors import RegistrationsInvalid
from longsave.shapes.rules import rules_of
from longsave.shapes.shape import (
    ANY,
    BASE_TYPE,
    CLASS,
    FUNCTION,
    MAPPINGS,
    SEQUENCES,
    UNKNOWN,
    Definition,
    FieldShape,
    Member,
    Shape,
    Type,
)
from longsave.types.adapters.pygame import is_pygames
from longsave.types.base import Codec, Invalid, Leaf
from longsave.types.context import Context
from longsave.types.declared import DeclaredType, Dispatch
from longsave.types.kinds.converters import Converted
from longsave.types.kinds.enums import EnumCodec, FlagCodec
from longsave.types.kinds.references import ClassCodec
from longsave.types.kinds.sequences import FixedTupleCodec
from longsave.types.listing.classes import descendants, listed_classes
from longsave.types.naming import save_name
from longsave.types.records.fields import Default
from longsave.types.records.origin import is_standard
from longsave.types.records.pickled import PickledRecord
from longsave.types.records.record import Record

_MAKE_EMPTY = (list, dict, set, frozenset, tuple, bytearray, deque, Counter, OrderedDict)
_PICKLING_HOOKS = ("__getstate__", "__setstate__", "__reduce__", "__reduce_ex__", "__getnewargs__", "__getnewargs_ex__")
_CALLABLE: Any = Callable
_CALLABLES = (FunctionType, MethodType, partial)
_MAY_BE_NAN = ("float", "complex", "decimal.Decimal")


class ShapeReader:
    """`shape` is the result, and `codecs` has the codec behind each of its classes."""

    def __init__(
        self,
        model: Model,
        fingerprint: Callable[[Any], str] = lambda function: "",
    ) -> None:
        self._compiler, self._fingerprint = model.compiler, fingerprint
        self._converters = {converter.type: converter for converter in model.settings.converters}
        self._listed = [*self._converters, *listed_classes(model.settings.types)]
        self._class_values: set[str] = set()
        self.codecs: dict[str, Codec] = {}
        self._keys: dict[Codec | type | DeclaredType, str] = {}
        self._taken = {ANY, "None", *SEQUENCES, *MAPPINGS}
        self._classes: dict[str, Definition] = {}
        self._waiting: deque[Codec | type] = deque()
        self._open_types: list[DeclaredType] = []
        self._inside_unions: list[DeclaredType] = []
        self._has_any = False

        root = self._type(model.root)
        self._define_waiting()
        reached = set(self._classes)
        loose: set[str] = set()
        if self._has_any:
            savable = self._savable([*self._listed, *descendants(self._listed)])
            uses = Counter(codec.name for codec in savable)  # A name that two classes have cannot be saved.
            loose.update(self._key(codec) for codec in savable if uses[codec.name] == 1)
            self._define_waiting()
            while self._inside_unions:
                self._type(self._inside_unions.pop())
                known = set(self._classes)
                self._define_waiting()
                loose.update(self._classes.keys() - known)
        loose = {key for key in loose - reached if key in self.codecs}
        self.shape = Shape(
            root,
            dict(sorted(self._classes.items())),
            tuple(sorted(loose)),
            model.settings.policy.pascal,
            has_extras=True,
        )

    def names(self) -> dict[str, tuple[str | int, ...]]:
        """All that can be saved by name. This imports every module of the packages in `functions`."""
        with Context().active():
            tables = {tag: table.ids().values() for tag, table in self._compiler.content.items()}
        found: dict[str, Collection[Any]] = {
            **tables,
            FUNCTION: self._compiler.functions.all(),
            CLASS: self._class_values,
        }
        return {tag: tuple(sorted(names, key=str)) for tag, names in sorted(found.items()) if names}

    def _type(self, declared: DeclaredType) -> Type:
        if declared in self._open_types or declared in self._keys:
            return (Member(self._named(declared, "Recursive")),)
        self._open_types.append(declared)
        try:
            members = tuple(sorted(self._members(declared), key=lambda member: member.name))
        except RegistrationsInvalid:  # Only in a class that is merely listed or a subclass, and cannot be saved.
            members = ()
        self._open_types.pop()
        if declared not in self._keys:
            return members
        self._classes[self._keys[declared]] = Definition("alias", type=members)
        return (Member(self._keys[declared]),)

    def _members(self, declared: DeclaredType) -> Iterable[Member]:
        allowed = declared.allowed
        if declared.is_open:
            self._has_any = True
            yield Member(ANY, nan=allowed.allow_nan, rules=rules_of(allowed.bases[object], None, self._fingerprint))
            yield from (Member(UNKNOWN) for entry in declared.members.values() if entry.codec.name == UNKNOWN)
            return
        pure_path = sys.modules["pathlib"].PurePath
        for entry in sorted(declared.members.values(), key=lambda entry: entry.codec.name):
            member = self._member(entry, allowed.allow_nan)
            is_native_path = pure_path in allowed.bases and entry.codec.cls is type(pure_path())
            yield replace(member, name="pathlib.PurePath") if is_native_path else member
        for base in sorted(allowed.bases, key=save_name):
            for cls in _CALLABLES if base is _CALLABLE else ():
                yield self._member(declared.dispatch(cls), allowed.allow_nan)
            if not issubclass(base, pure_path):
                yield Member(self._key(base), rules=rules_of(allowed.bases[base], None, self._fingerprint))

    def _member(self, entry: Dispatch, allow_nan: bool) -> Member:
        codec, tagged = entry.codec, entry.tag is not Tag.HIDDEN
        rules = rules_of(entry.contracts, codec, self._fingerprint)
        for contract in entry.contracts:
            if isinstance(contract.source, tuple):
                self._inside_unions += [each for each in contract.source if isinstance(each, DeclaredType)]
        if isinstance(codec, ClassCodec):
            self._class_values.update(self._classes_in(codec.held_types[0]))
        if codec.built_in and codec.format > 1:
            self._has_any |= not isinstance(codec, Leaf)
            plain = tuple(sorted(each.__name__ for each in codec.writes))
            return Member(codec.name, tagged=tagged, rules=rules, plain=plain)
        if isinstance(codec, Record) or not codec.built_in:
            return Member(self._key(codec), tagged=tagged, rules=rules)
        held = () if isinstance(codec, Converted) else tuple(map(self._type, codec.held_types))
        nan = allow_nan and codec.name in _MAY_BE_NAN
        return Member(
            codec.name, held, isinstance(codec, FixedTupleCodec), tagged and codec.name != UNKNOWN, nan, rules
        )

    def _classes_in(self, declared: DeclaredType) -> list[str]:
        """The stored names of the game's classes that `type[T]` allows."""
        bases = [cls for cls in (*declared.members, *declared.allowed.bases) if not is_standard(cls)]
        return [save_name(cls) for cls in (*bases, *descendants(bases))]

    def _key(self, item: Codec | type) -> str:
        if item not in self._keys:
            self._waiting.append(item)
        is_typed_dict = isinstance(item, Record) and item.native is dict
        return self._named(
            item, save_name(item) if isinstance(item, type) else str(item) if is_typed_dict else item.name
        )

    def _named(self, item: Codec | type | DeclaredType, name: str) -> str:
        if item not in self._keys:
            key, number = name, 1
            while key in self._taken:
                key = f"{name}#{(number := number + 1)}"
            self._taken.add(key)
            self._keys[item] = key
        return self._keys[item]

    def _define_waiting(self) -> None:
        while self._waiting:
            item = self._waiting.popleft()
            key = self._keys[item]
            if isinstance(item, type):
                self._classes[key] = Definition(BASE_TYPE, subclasses=self._subclasses(item))
                continue
            self.codecs[key] = item
            subclasses = () if item.native is dict else self._subclasses(item.cls)
            name = "" if item.name == key else item.name
            self._classes[key] = replace(self._define(item), name=name, subclasses=subclasses)

    def _define(self, codec: Codec) -> Definition:
        if isinstance(codec, EnumCodec):
            firsts = {member.name: name for name, member in reversed(codec.members.items()) if _is_written(member)}
            written = set(firsts.values())
            members, aliases = tuple(sorted(written)), tuple(sorted(codec.members.keys() - written))
            return Definition("flag" if isinstance(codec, FlagCodec) else "enum", members=members, aliases=aliases)
        if isinstance(codec, Converted):
            code = self._fingerprint(self._converters[codec.cls].from_data)
            return Definition("converted", type=self._type(codec.stored), code=code)
        assert isinstance(codec, Record)
        fields = {}
        with suppress(RegistrationsInvalid):
            for field in sorted(codec.fields.saved.values(), key=lambda field: field.key):
                fields[field.key] = FieldShape(
                    self._type(field.declared), _sort_of(field.default), field.optional, field.is_extra
                )
        return Definition(
            "record",
            fields=fields,
            plain_class=codec.always_tagged,
            checks=codec.check is not None,
            migrates=codec.migrate is not None,
            code="" if codec.check is None else self._fingerprint(codec.check),
            hooks=self._hooks_of(codec),
        )

    def _hooks_of(self, record: Record) -> str:
        if not isinstance(record, PickledRecord):
            return ""
        prints = [self._fingerprint(getattr(record.cls, name, None)) for name in _PICKLING_HOOKS]
        return "".join(prints) or "-"

    def _subclasses(self, base: type) -> tuple[str, ...]:
        classes = [*descendants([base]), *(cls for cls in self._listed if base in cls.__mro__[1:])]
        return tuple(sorted(self._key(codec) for codec in self._savable(classes) if codec.cls is not base))

    def _savable(self, classes: Iterable[type]) -> list[Codec]:
        # A later definition replaces an earlier one, as a reload or dataclass(slots=True) leaves behind.
        latest = {(save_name(cls), str(cls.__module__), cls.__qualname__): cls for cls in classes}
        codecs: dict[Codec, None] = {}
        for _, cls in sorted(latest.items()):
            with suppress(Invalid, RegistrationsInvalid):
                codec = self._compiler.codec_of(cls, False)
                if (
                    not codec.built_in
                    and not is_pygames(cls)
                    and all(declared.allowed for declared in codec.held_types)
                ):
                    codecs[codec] = None
        return list(codecs)


def import_classes_of(old: Shape, model: Model) -> None:
    """Today's shape has only classes that are imported, so import those of an old one, as a load of it would."""
    imported = set(map(save_name, listed_classes(model.settings.types)))
    for name in {old.stored_name(key) for key, known in old.classes.items() if known.kind != "absent"} - imported:
        if model.compiler.packages.defining(name):
            with suppress(Invalid):
                model.compiler.class_named(name, [object])


def _is_written(member: enum.Enum) -> bool:
    """A name for several flags is not."""
    return not isinstance(member, enum.Flag) or member.value.bit_count() <= 1


def _sort_of(default: Default | None) -> Literal["constant", "computed"] | None:
    if default is None:
        return None
    return "constant" if default.factory is None or default.factory in _MAKE_EMPTY else "computed"
