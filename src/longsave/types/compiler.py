"""Making the declared types and codecs of one schema, each once, as they are first needed."""

from __future__ import annotations

import copy
import enum
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain
from types import ModuleType
from typing import Any, TypeVar

from msgspec import Struct

from longsave.data.plain import escape
from longsave.errors import Code, RegistrationsInvalid
from longsave.types.adapters import ADAPTERS, class_by_full_name
from longsave.types.base import LEAVE_IT_OUT, Codec, Invalid, Leaf
from longsave.types.contracts import Contract, any_of
from longsave.types.declared import Allowed, Contracts, DeclaredType
from longsave.types.kinds.converters import Converted, Converter
from longsave.types.kinds.enums import EnumCodec, FlagCodec
from longsave.types.kinds.mappings import MAPPING_CLASSES, AttributedDictCodec, DefaultDictCodec, DictCodec
from longsave.types.kinds.references import ClassCodec, FunctionCodec, sentinel_converter
from longsave.types.kinds.sequences import SEQUENCE_CODECS, FixedTupleCodec
from longsave.types.kinds.unknown import UnknownCodec, raw_codecs
from longsave.types.listing.built_ins import BuiltIns, built_in
from longsave.types.listing.classes import AnnotationNames, descendants, first_named, listed_classes
from longsave.types.listing.content import ContentTable
from longsave.types.listing.functions import Functions
from longsave.types.listing.packages import Packages
from longsave.types.markers import Unknown
from longsave.types.naming import pascal, save_name
from longsave.types.records.access import Access
from longsave.types.records.fields import (
    Default,
    access_to,
    cached_names,
    declarations,
    has_hidden_fields,
    is_declared,
    is_named_tuple,
    is_typed_dict,
    unsaved_names,
)
from longsave.types.records.native import NativeBase
from longsave.types.records.origin import is_standard
from longsave.types.records.pickled import PickledRecord
from longsave.types.records.protocol import hooks_of
from longsave.types.records.record import Field, Fields, NamedTupleRecord, Policy, Record
from longsave.types.typing_forms import Option, Options, Scope, TypingForms
from longsave.types.walker import fits

T = TypeVar("T")

_NATIVE_TO_ANY = (type(None), bool, int, float, str, list, dict)
# Bare text or a bare dict may be an enum or a record, written while the annotation could still be read.
_NATIVE_TO_UNRESOLVED = (type(None), bool, int, float)


class Settings(Struct, frozen=True):
    """What a `Schema` was given. `visible` has the names in sight of the code that made it."""

    annotation: Any
    types: Sequence[type | ModuleType]
    functions: Sequence[Any]
    content: Mapping[str, ContentTable]
    converters: Sequence[Converter[Any]]
    policy: Policy
    allow_nan: bool
    visible: dict[str, Any]


class Compiler:
    def __init__(self, settings: Settings) -> None:
        self._annotation, self._types, self._visible = settings.annotation, settings.types, settings.visible
        self._policy, self._allow_nan = settings.policy, settings.allow_nan
        self._converters = {converter.type: converter for converter in settings.converters}
        self._forms = TypingForms(lambda: self._fallback_names)
        self.built_ins, self.packages = BuiltIns(), Packages(settings.types)
        self.functions, self.content = Functions(settings.functions), settings.content
        self._made: dict[Hashable, Any] = {}
        self._mutex = threading.RLock()

    @cached_property
    def _fallback_names(self) -> AnnotationNames:
        converted = {cls.__name__: cls for cls in self._converters}
        return AnnotationNames({**self._visible, **converted}, self._types, self.packages)

    @property
    def root(self) -> DeclaredType:
        return self._once("root", lambda: self._annotated(self._annotation, Scope(allow_nan=self._allow_nan)))

    def anything(self, allow_nan: bool) -> DeclaredType:
        return self._declared((Option(object, allow_nan=allow_nan or self._allow_nan),))

    def mapping(self, cls: type, key: DeclaredType, value: DeclaredType) -> Codec:
        if cls is dict:
            return self._once((cls, key, value), lambda: DictCodec(cls, key, value))
        plain = DeclaredType(self, lambda: Allowed({dict: (self.mapping(dict, key, value), ())}, {}, False))
        make = DefaultDictCodec if cls is defaultdict else partial(AttributedDictCodec, cls)
        return self._once((cls, key, value), lambda: make(key, value, lambda: plain))

    def codec_of(self, cls: type, allow_nan: bool) -> Codec:
        """The codec of a class about whose content nothing is declared."""
        codec = self._codec(Option(cls, allow_nan=allow_nan))
        if codec is None:
            module = "" if cls.__module__ == "builtins" else f"{cls.__module__}."
            raise Invalid(f"a {module}{cls.__name__} cannot be saved.", LEAVE_IT_OUT, Code.UNSAVABLE)
        return codec

    def name_of_class(self, cls: type) -> str:
        is_built_in = cls not in self._converters and self.built_ins.named(name := self.built_ins.name_of(cls) or "")
        return name if is_built_in is cls else save_name(cls)

    def class_named(self, name: str, bases: Sequence[type]) -> type | None:
        """The class that a save may mean by `name`, preferring subclasses of one of `bases`."""
        if (known := self.built_ins.named(name)) is not None and known not in self._converters:
            return known
        for _ in chain([None], self.packages.import_for(name)):
            listed = [*self._converters, *listed_classes(self._types)]
            inside = [] if object in bases else [cls for cls in listed if issubclass(cls, tuple(bases))]
            found = first_named(name, inside, descendants(bases))
            if found is None:
                named, inherited = self._reach(listed)
                found = first_named(name, [*named, *listed], inherited)
            if found is not None:
                return found
        return class_by_full_name(name)

    def under_full_name(self, codec: Codec, name: str) -> Codec:
        def renamed() -> Codec:
            other = copy.copy(codec)
            other.name, other.built_in, other.format = name, True, 2
            return other

        return self._once((codec, name), renamed)

    def reachable_types(self, starts: Iterable[DeclaredType], tolerant: bool = False) -> Iterator[DeclaredType]:
        """Every declared type that annotations lead to. A `tolerant` search passes over those that cannot be read."""
        waiting = list(dict.fromkeys(starts))
        seen = set(waiting)
        for declared in waiting:
            with suppress(*[RegistrationsInvalid] if tolerant else []):
                for codec, contracts in declared.allowed.codecs.values():
                    inside = dict.fromkeys([*self._inside(codec, tolerant), *_alternatives(contracts)])
                    fresh = [inner for inner in inside if inner not in seen]
                    seen.update(fresh)
                    waiting += fresh
                yield declared

    def _inside(self, codec: Codec | None, tolerant: bool) -> Sequence[DeclaredType]:
        with suppress(*[RegistrationsInvalid] if tolerant else []):
            return codec.held_types if codec is not None else ()
        return ()

    def _reach(self, listed: list[type]) -> tuple[list[type], list[type]]:
        """The classes that annotations name, and their subclasses, whose annotations count in turn."""
        named: dict[type, None] = {}
        inherited: dict[type, None] = {}
        starts, classes = [self.root], listed
        while starts or classes:
            starts += [declared for cls in classes for declared in self._inside(self._codec(Option(cls)), True)]
            for declared in self.reachable_types(starts, tolerant=True):
                named.update(dict.fromkeys([*declared.allowed.codecs, *declared.allowed.bases]))
            starts, classes = [], [cls for cls in descendants(named) if cls not in inherited]
            inherited.update(dict.fromkeys(classes))
        own = [cls for cls in named if self.built_ins.name_of(cls) is None and self._codec(Option(cls))]
        return own, list(inherited)

    def _once(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._mutex:
            if key not in self._made:
                self._made[key] = make()
            made: T = self._made[key]
            return made

    def _annotated(self, annotation: Any, scope: Scope) -> DeclaredType:
        with self._mutex:
            return self._declared(self._forms.options(annotation, scope))

    def _declared(self, options: Options) -> DeclaredType:
        return self._once(options, lambda: DeclaredType(self, partial(self._declare, options)))

    def _declare(self, given: Options) -> Allowed:
        with self._mutex:
            options = self._forms.unrolled(given)
        allow_nan = self._allow_nan or any(option.allow_nan for option in options)
        bases: dict[type, Contracts] = {}
        if wide := [option for option in options if option.cls is object]:
            contracts = bases[object] = _either([option.contracts for option in wide])
            options = [option for option in options if option.cls is Unknown] + [
                Option(cls, contracts=() if cls is type(None) else contracts, allow_nan=allow_nan)
                for cls in (_NATIVE_TO_UNRESOLVED if any(option.is_unresolved for option in wide) else _NATIVE_TO_ANY)
            ]
        for base in [
            option for option in options if option.cls.__module__ == "numbers" and issubclass(float, option.cls)
        ]:
            options.append(Option(float, contracts=base.contracts, allow_nan=allow_nan))  # It never carries a name.
        alike: dict[type, list[tuple[Codec, Option]]] = {}
        for option in options:
            if (codec := self._codec(option)) is None:
                bases[option.cls] = option.contracts
                codec = self._native_path(option.cls)
            if codec is not None:
                alike.setdefault(codec.cls, []).append((codec, option))
        return Allowed({cls: self._merge(cls, each, allow_nan) for cls, each in alike.items()}, bases, allow_nan)

    def _native_path(self, cls: type) -> Codec | None:
        """What `Path(...)` or `PurePath(...)` really makes on this system."""
        pathlib = sys.modules["pathlib"]
        return self._codec(Option(type(cls()))) if cls in (pathlib.Path, pathlib.PurePath) else None

    def _merge(self, cls: type, members: list[tuple[Codec, Option]], allow_nan: bool) -> tuple[Codec, Contracts]:
        codecs = {codec for codec, _ in members}
        if len(codecs) == 1:
            return members[0][0], _either([option.contracts for _, option in members])
        # `list[int] | list[str]`: the items carry their names, and the whole must fit one of the two.
        held_types = [self._declared((option,)) for _, option in members]
        text = " | ".join(str(option) for _, option in members)
        contract = Contract(
            text, lambda value: any(fits(declared, value) for declared in held_types), tuple(held_types), True
        )
        return self.codec_of(cls, allow_nan), (contract,)

    def _codec(self, option: Option) -> Codec | None:
        bare = Option(option.cls, option.arguments, option.fixed, allow_nan=option.allow_nan or self._allow_nan)
        return self._once(bare, partial(self._make_codec, bare))

    def _make_codec(self, option: Option) -> Codec | None:
        cls, allow_nan = option.cls, option.allow_nan
        name = self.built_ins.name_of(cls)
        for base in (cls,) if self.built_ins.takes_no_base_converter(cls) else cls.__mro__:
            if base in self._converters:
                return self._once(("converted", base), partial(self._converted, self._converters[base], None, False))
        if cls in SEQUENCE_CODECS or cls in MAPPING_CLASSES:
            return self._container(option)
        if name == "type":
            return ClassCodec(self._declared(option.arguments[0]) if option.arguments else self.anything(False))
        if name == "function":
            return self._once(name, lambda: FunctionCodec(self.functions))
        if name == "object":
            return self._once(name, lambda: self._converted(sentinel_converter(self.packages), name, False))
        if name is not None and (how := built_in(name, cls, allow_nan)) is not None:
            return how if isinstance(how, Leaf) else self._converted(how, name, allow_nan)
        if cls is Unknown:
            return UnknownCodec(lambda: self._raw)
        if issubclass(cls, enum.Enum):
            make = FlagCodec if issubclass(cls, enum.Flag) else EnumCodec
            return self._once(cls, lambda: make(cls, self._policy.pascal)) if cls.__members__ else None
        return self._once((cls, option.arguments), lambda: self._record(cls, option.arguments, name))

    def _container(self, option: Option) -> Codec:
        cls, anything = option.cls, self.anything(option.allow_nan)
        held = [anything] * 2 if option.arguments is None else list(map(self._declared, option.arguments))
        if option.fixed:
            return FixedTupleCodec(held, self._policy.pascal)
        if cls in MAPPING_CLASSES:
            return self.mapping(cls, *held)
        return self._once((cls, held[0]), lambda: SEQUENCE_CODECS[cls](held[0]))

    def _converted(self, converter: Converter[Any], name: str | None, allow_nan: bool) -> Codec:
        scope = Scope(allow_nan=allow_nan or self._allow_nan)
        return Converted(converter, lambda: self._annotated(converter.stored_as, scope), name)

    @cached_property
    def _raw(self) -> DeclaredType:
        def declare() -> Allowed:
            base = self.anything(True).allowed
            codecs = {codec.cls: (codec, ()) for codec in raw_codecs(lambda: self._raw)}
            return Allowed({**base.codecs, **codecs}, base.bases, True)

        return DeclaredType(self, declare)

    def _record(self, cls: type, arguments: tuple[Options, ...] | None, name: str | None) -> Codec | None:
        access = access_to(cls)
        is_allowed = name is not None or not is_standard(cls)
        hooks = hooks_of(cls, _native_base) if is_allowed and not is_typed_dict(cls) else None
        if access is None and (hooks is None or not hooks.covers_native_state):
            return None
        if is_named_tuple(cls) and not (hooks and hooks.reduces):
            hooks = None
        make = PickledRecord if hooks else NamedTupleRecord if is_named_tuple(cls) else Record
        used = access or Access(cls)
        fields = partial(self._fields, cls, arguments, used)
        record = make(cls, name or save_name(cls), used, fields, self._policy, built_in=name is not None)
        record.format = 2 if name is not None and not name.startswith("pygame.") else 1
        if hooks and isinstance(record, PickledRecord):
            declare = partial(self._annotated, scope=Scope(allow_nan=True))
            record.use_hooks(hooks, self.functions, declare, access is not None and hooks.base is None)
        return record

    def _fields(self, cls: type, arguments: tuple[Options, ...] | None, access: Access) -> Fields:
        with self._mutex:
            scopes = self._forms.scopes(cls, arguments, Scope(allow_nan=self._allow_nan))
            unsaved = access.ignored if access.keeps_order else access.ignored | unsaved_names(cls)
            cached = cached_names(cls)
            saved: dict[str, Field] = {}
            transient: dict[str, Default | None] = dict.fromkeys(unsaved)
            inherited = {}
            for name, found in declarations(cls, access).items():
                owner = found.owner
                variables = scopes[owner].variables if owner in scopes else ()
                scope = Scope(owner, variables, not is_declared(owner), self._allow_nan)
                qualifiers = self._forms.qualifiers(found.annotation, scope)
                if name in unsaved or "Transient" in qualifiers:
                    transient[name] = found.default
                elif "ClassVar" not in qualifiers and name not in cached:
                    key = name if name in access.own_fields else escape(name)
                    saved[name] = Field(
                        name,
                        pascal(key) if self._policy.pascal and not found.is_extra else key,
                        self._annotated(found.annotation, scope),
                        None if found.is_computed else found.default,
                        "NotRequired" in qualifiers or (found.optional and "Required" not in qualifiers),
                        found.is_extra,
                        found.is_conditional,
                        found.is_computed,
                    )
                    if found.inherited is not None and "Final" not in qualifiers:
                        inherited[name] = found.inherited
            optional = (access.optional_state | cached) - transient.keys()
            return Fields(saved, transient, self.anything(False), inherited, optional, has_hidden_fields(cls))


def _native_base(base: type) -> NativeBase | None:
    return next(filter(None, (adapter.native_base(base) for adapter in ADAPTERS)), None)


def _alternatives(contracts: Contracts) -> Iterator[DeclaredType]:
    """The members of a union such as `list[Item] | list[Spell]`, which are merged into one codec."""
    sources = (contract.source for contract in contracts if isinstance(contract.source, tuple))
    return (each for source in sources for each in source if isinstance(each, DeclaredType))


def _either(choices: list[Contracts]) -> Contracts:
    distinct = list(dict.fromkeys(choices))
    return () if () in distinct else distinct[0] if len(distinct) == 1 else (any_of(distinct),)
