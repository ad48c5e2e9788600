"""Making the places and kinds of one schema, each once, as they are first needed."""

from __future__ import annotations

import enum
import sys
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from types import ModuleType
from typing import Any, TypeVar

from longsave.data.plain import escape
from longsave.errors import RegistrationsInvalid
from longsave.types.base import LEAVE_IT_OUT, Codec, Invalid, Leaf
from longsave.types.catalog import descendants, first_named, listed_classes, listed_names
from longsave.types.contracts import Contract, any_of
from longsave.types.declared import Allowed, Contracts, DeclaredType
from longsave.types.kinds.builtin import BuiltIns, built_in
from longsave.types.kinds.converters import Converted, Converter
from longsave.types.kinds.enums import EnumCodec, FlagCodec
from longsave.types.kinds.mappings import MAPPING_CLASSES, DefaultDictCodec, DictCodec
from longsave.types.kinds.sequences import SEQUENCE_CODECS, FixedTupleCodec
from longsave.types.kinds.unknown import UnknownCodec, raw_codecs
from longsave.types.markers import Unknown
from longsave.types.naming import pascal, save_name
from longsave.types.records.access import Access
from longsave.types.records.fields import access_to, declarations, is_declared, is_named_tuple, unsaved_names
from longsave.types.records.record import Field, Fields, NamedTupleRecord, Policy, Record
from longsave.types.typing_forms import Option, Options, Scope, TypingForms
from longsave.types.walker import fits

T = TypeVar("T")

_NATIVE_TO_ANY = (type(None), bool, int, float, str, list, dict)


class Compiler:
    def __init__(
        self,
        annotation: Any,
        types: Sequence[type | ModuleType],
        converters: Sequence[Converter[Any]],
        policy: Policy,
        allow_nan: bool,
        visible: dict[str, Any],
    ) -> None:
        """`visible` has the names in sight of the code that made the schema."""
        self._annotation, self._types, self._policy, self._allow_nan = annotation, types, policy, allow_nan
        self._converters = {converter.type: converter for converter in converters}
        self._visible = visible
        self._forms = TypingForms(lambda: self._fallback_names)
        self.built_ins = BuiltIns()
        self._made: dict[Hashable, Any] = {}
        self._mutex = threading.RLock()

    @cached_property
    def _fallback_names(self) -> dict[str, Any]:
        converted = {cls.__name__: cls for cls in self._converters}
        return {**self._visible, **converted, **listed_names(self._types)}

    @property
    def root(self) -> DeclaredType:
        return self._once("root", lambda: self._annotated(self._annotation, Scope(allow_nan=self._allow_nan)))

    def anything(self, allow_nan: bool) -> DeclaredType:
        return self._declared((Option(object, allow_nan=allow_nan or self._allow_nan),))

    def mapping(self, cls: type, key: DeclaredType, value: DeclaredType) -> Codec:
        make = DefaultDictCodec if cls.__name__ == "defaultdict" else DictCodec
        return self._once((cls, key, value), lambda: make(cls, key, value))

    def codec_of(self, cls: type, allow_nan: bool) -> Codec:
        """The kind of a class about whose content nothing is declared."""
        codec = self._codec(Option(cls, allow_nan=allow_nan))
        if codec is None:
            module = "" if cls.__module__ == "builtins" else f"{cls.__module__}."
            raise Invalid(f"a {module}{cls.__name__} cannot be saved. {LEAVE_IT_OUT}")
        return codec

    def class_named(self, name: str, bases: Sequence[type]) -> type | None:
        """The class that a save may mean by `name`, preferring those that are a kind of one of `bases`."""
        if (known := self.built_ins.named(name)) is not None and known not in self._converters:
            return known
        listed = [*self._converters, *listed_classes(self._types)]
        if object not in bases:
            inside = list(descendants(bases))
            found = first_named(name, [cls for cls in listed if issubclass(cls, tuple(bases))], inside)
            return self.class_named(name, [object]) if found is None else found
        named, inherited = self._reach(listed)
        return first_named(name, [*named, *listed], inherited)

    def reachable_types(self, starts: Iterable[DeclaredType], tolerant: bool = False) -> Iterator[DeclaredType]:
        """Every place that annotations lead to. A `tolerant` search passes over those that cannot be read."""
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
                for cls in _NATIVE_TO_ANY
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
        # `list[int] | list[str]`: the items carry their kinds, and the whole must fit one of the two.
        held_types = [self._declared((option,)) for _, option in members]
        text = " | ".join(str(option) for _, option in members)
        contract = Contract(
            text, lambda value: any(fits(declared, value) for declared in held_types), tuple(held_types)
        )
        return self.codec_of(cls, allow_nan), (contract,)

    def _codec(self, option: Option) -> Codec | None:
        bare = Option(option.cls, option.arguments, option.fixed, allow_nan=option.allow_nan or self._allow_nan)
        return self._once(bare, partial(self._make_codec, bare))

    def _make_codec(self, option: Option) -> Codec | None:
        cls, allow_nan = option.cls, option.allow_nan
        name = self.built_ins.name_of(cls)
        for base in cls.__mro__ if name is None or name.startswith("pathlib.") else (cls,):
            if base in self._converters:
                return self._once(("converted", base), partial(self._converted, self._converters[base], None, False))
        if cls in SEQUENCE_CODECS or cls in MAPPING_CLASSES:
            return self._container(option)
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
        if access is None:
            return None
        make = NamedTupleRecord if is_named_tuple(cls) else Record
        fields = partial(self._fields, cls, arguments, access)
        return make(cls, name or save_name(cls), access, fields, self._policy, built_in=name is not None)

    def _fields(self, cls: type, arguments: tuple[Options, ...] | None, access: Access) -> Fields:
        with self._mutex:
            scopes = self._forms.scopes(cls, arguments, Scope(allow_nan=self._allow_nan))
            unsaved = access.ignored if access.keeps_order else access.ignored | unsaved_names(cls)
            fields = Fields({}, dict.fromkeys(unsaved), self.anything(False))
            for name, found in declarations(cls, access).items():
                owner = found.owner
                variables = scopes[owner].variables if owner in scopes else ()
                scope = Scope(owner, variables, not is_declared(owner), self._allow_nan)
                qualifiers = self._forms.qualifiers(found.annotation, scope)
                if "ClassVar" in qualifiers:
                    continue
                if name in unsaved or "Transient" in qualifiers:
                    fields.transient[name] = found.default
                    continue
                key = name if name in access.own_fields else escape(name)
                optional = "NotRequired" in qualifiers or (found.optional and "Required" not in qualifiers)
                declared = self._annotated(found.annotation, scope)
                fields.saved[name] = Field(
                    name, pascal(key) if self._policy.pascal else key, declared, found.default, optional
                )
            return fields


def _alternatives(contracts: Contracts) -> Iterator[DeclaredType]:
    """The members of a union such as `list[Item] | list[Spell]`, which are merged into one kind."""
    sources = (contract.source for contract in contracts if isinstance(contract.source, tuple))
    return (each for source in sources for each in source if isinstance(each, DeclaredType))


def _either(choices: list[Contracts]) -> Contracts:
    distinct = list(dict.fromkeys(choices))
    return () if () in distinct else distinct[0] if len(distinct) == 1 else (any_of(distinct),)
