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
from longsave.model.access import Access
from longsave.model.builtin import BuiltIns, built_in
from longsave.model.catalog import descendants, first_named, listed_classes, listed_names
from longsave.model.contracts import Contract, any_of
from longsave.model.converters import Converted, Converter
from longsave.model.enums import EnumKind, FlagKind
from longsave.model.fields import access_to, declarations, is_declared, is_named_tuple, unsaved_names
from longsave.model.kinds import LEAVE_IT_OUT, Kind, Leaf, Misfit
from longsave.model.mappings import MAPPING_CLASSES, DefaultDictKind, DictKind
from longsave.model.markers import Unknown
from longsave.model.naming import pascal, save_name
from longsave.model.place import Contracts, Declared, Place
from longsave.model.records import Field, Fields, NamedTupleRecord, Policy, Record
from longsave.model.sequences import SEQUENCE_KINDS, FixedTupleKind
from longsave.model.typing_forms import Option, Options, Scope, TypingForms
from longsave.model.unknown import UnknownKind, raw_kinds
from longsave.model.walker import fits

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
    def root(self) -> Place:
        return self._once("root", lambda: self._annotated(self._annotation, Scope(allow_nan=self._allow_nan)))

    def anything(self, allow_nan: bool) -> Place:
        return self._place((Option(object, allow_nan=allow_nan or self._allow_nan),))

    def mapping(self, cls: type, key: Place, value: Place) -> Kind:
        make = DefaultDictKind if cls.__name__ == "defaultdict" else DictKind
        return self._once((cls, key, value), lambda: make(cls, key, value))

    def kind_of(self, cls: type, allow_nan: bool) -> Kind:
        """The kind of a class about whose content nothing is declared."""
        kind = self._kind(Option(cls, allow_nan=allow_nan))
        if kind is None:
            module = "" if cls.__module__ == "builtins" else f"{cls.__module__}."
            raise Misfit(f"a {module}{cls.__name__} cannot be saved. {LEAVE_IT_OUT}")
        return kind

    def class_named(self, name: str, bases: Sequence[type]) -> type | None:
        """The class that a save may mean by `name`, preferring those that are a kind of one of `bases`."""
        if (known := self.built_ins.named(name)) is not None and known not in self._converters:
            return known
        listed = [*self._converters, *listed_classes(self._types)]
        if object not in bases:
            inside = list(descendants(bases))
            found = first_named(name, [cls for cls in listed if issubclass(cls, tuple(bases))], inside)
            return self.class_named(name, [object]) if found is None else found
        declared, inherited = self._reach(listed)
        return first_named(name, [*declared, *listed], inherited)

    def declared_places(self, starts: Iterable[Place], tolerant: bool = False) -> Iterator[Place]:
        """Every place that annotations lead to. A `tolerant` search passes over those that cannot be read."""
        waiting = list(dict.fromkeys(starts))
        seen = set(waiting)
        for place in waiting:
            with suppress(*[RegistrationsInvalid] if tolerant else []):
                for kind, contracts in place.declared.kinds.values():
                    inside = dict.fromkeys([*self._inside(kind, tolerant), *_alternatives(contracts)])
                    fresh = [inner for inner in inside if inner not in seen]
                    seen.update(fresh)
                    waiting += fresh
                yield place

    def _inside(self, kind: Kind | None, tolerant: bool) -> Sequence[Place]:
        with suppress(*[RegistrationsInvalid] if tolerant else []):
            return kind.places if kind is not None else ()
        return ()

    def _reach(self, listed: list[type]) -> tuple[list[type], list[type]]:
        """The classes that annotations name, and their subclasses, whose annotations count in turn."""
        declared: dict[type, None] = {}
        inherited: dict[type, None] = {}
        starts, classes = [self.root], listed
        while starts or classes:
            starts += [place for cls in classes for place in self._inside(self._kind(Option(cls)), True)]
            for place in self.declared_places(starts, tolerant=True):
                declared.update(dict.fromkeys([*place.declared.kinds, *place.declared.families]))
            starts, classes = [], [cls for cls in descendants(declared) if cls not in inherited]
            inherited.update(dict.fromkeys(classes))
        own = [cls for cls in declared if self.built_ins.name_of(cls) is None and self._kind(Option(cls))]
        return own, list(inherited)

    def _once(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._mutex:
            if key not in self._made:
                self._made[key] = make()
            made: T = self._made[key]
            return made

    def _annotated(self, annotation: Any, scope: Scope) -> Place:
        with self._mutex:
            return self._place(self._forms.options(annotation, scope))

    def _place(self, options: Options) -> Place:
        return self._once(options, lambda: Place(self, partial(self._declare, options)))

    def _declare(self, given: Options) -> Declared:
        with self._mutex:
            options = self._forms.unrolled(given)
        allow_nan = self._allow_nan or any(option.allow_nan for option in options)
        families: dict[type, Contracts] = {}
        if wide := [option for option in options if option.cls is object]:
            contracts = families[object] = _either([option.contracts for option in wide])
            options = [option for option in options if option.cls is Unknown] + [
                Option(cls, contracts=() if cls is type(None) else contracts, allow_nan=allow_nan)
                for cls in _NATIVE_TO_ANY
            ]
        for family in [
            option for option in options if option.cls.__module__ == "numbers" and issubclass(float, option.cls)
        ]:
            options.append(Option(float, contracts=family.contracts, allow_nan=allow_nan))  # It never carries a name.
        alike: dict[type, list[tuple[Kind, Option]]] = {}
        for option in options:
            if (kind := self._kind(option)) is None:
                families[option.cls] = option.contracts
                kind = self._native_path(option.cls)
            if kind is not None:
                alike.setdefault(kind.cls, []).append((kind, option))
        return Declared({cls: self._merge(cls, each, allow_nan) for cls, each in alike.items()}, families, allow_nan)

    def _native_path(self, cls: type) -> Kind | None:
        """What `Path(...)` or `PurePath(...)` really makes on this system."""
        pathlib = sys.modules["pathlib"]
        return self._kind(Option(type(cls()))) if cls in (pathlib.Path, pathlib.PurePath) else None

    def _merge(self, cls: type, members: list[tuple[Kind, Option]], allow_nan: bool) -> tuple[Kind, Contracts]:
        kinds = {kind for kind, _ in members}
        if len(kinds) == 1:
            return members[0][0], _either([option.contracts for _, option in members])
        # `list[int] | list[str]`: the items carry their kinds, and the whole must fit one of the two.
        places = [self._place((option,)) for _, option in members]
        text = " | ".join(str(option) for _, option in members)
        contract = Contract(text, lambda value: any(fits(place, value) for place in places), tuple(places))
        return self.kind_of(cls, allow_nan), (contract,)

    def _kind(self, option: Option) -> Kind | None:
        bare = Option(option.cls, option.arguments, option.fixed, allow_nan=option.allow_nan or self._allow_nan)
        return self._once(bare, partial(self._make_kind, bare))

    def _make_kind(self, option: Option) -> Kind | None:
        cls, allow_nan = option.cls, option.allow_nan
        name = self.built_ins.name_of(cls)
        for base in cls.__mro__ if name is None or name.startswith("pathlib.") else (cls,):
            if base in self._converters:
                return self._once(("converted", base), partial(self._converted, self._converters[base], None, False))
        if cls in SEQUENCE_KINDS or cls in MAPPING_CLASSES:
            return self._container(option)
        if name is not None and (how := built_in(name, cls, allow_nan)) is not None:
            return how if isinstance(how, Leaf) else self._converted(how, name, allow_nan)
        if cls is Unknown:
            return UnknownKind(lambda: self._raw)
        if issubclass(cls, enum.Enum):
            make = FlagKind if issubclass(cls, enum.Flag) else EnumKind
            return self._once(cls, lambda: make(cls, self._policy.pascal)) if cls.__members__ else None
        return self._once((cls, option.arguments), lambda: self._record(cls, option.arguments, name))

    def _container(self, option: Option) -> Kind:
        cls, anything = option.cls, self.anything(option.allow_nan)
        held = [anything] * 2 if option.arguments is None else list(map(self._place, option.arguments))
        if option.fixed:
            return FixedTupleKind(held, self._policy.pascal)
        if cls in MAPPING_CLASSES:
            return self.mapping(cls, *held)
        return self._once((cls, held[0]), lambda: SEQUENCE_KINDS[cls](held[0]))

    def _converted(self, converter: Converter[Any], name: str | None, allow_nan: bool) -> Kind:
        scope = Scope(allow_nan=allow_nan or self._allow_nan)
        return Converted(converter, lambda: self._annotated(converter.stored_as, scope), name)

    @cached_property
    def _raw(self) -> Place:
        def declare() -> Declared:
            base = self.anything(True).declared
            kinds = {kind.cls: (kind, ()) for kind in raw_kinds(lambda: self._raw)}
            return Declared({**base.kinds, **kinds}, base.families, True)

        return Place(self, declare)

    def _record(self, cls: type, arguments: tuple[Options, ...] | None, name: str | None) -> Kind | None:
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
            for name, declared in declarations(cls, access).items():
                owner = declared.owner
                variables = scopes[owner].variables if owner in scopes else ()
                scope = Scope(owner, variables, not is_declared(owner), self._allow_nan)
                qualifiers = self._forms.qualifiers(declared.annotation, scope)
                if "ClassVar" in qualifiers:
                    continue
                if name in unsaved or "Transient" in qualifiers:
                    fields.transient[name] = declared.default
                    continue
                key = name if name in access.own_fields else escape(name)
                optional = "NotRequired" in qualifiers or (declared.optional and "Required" not in qualifiers)
                place = self._annotated(declared.annotation, scope)
                fields.saved[name] = Field(
                    name, pascal(key) if self._policy.pascal else key, place, declared.default, optional
                )
            return fields


def _alternatives(contracts: Contracts) -> Iterator[Place]:
    """The members of a union such as `list[Item] | list[Spell]`, which are merged into one kind."""
    sources = (contract.source for contract in contracts if isinstance(contract.source, tuple))
    return (each for source in sources for each in source if isinstance(each, Place))


def _either(choices: list[Contracts]) -> Contracts:
    distinct = list(dict.fromkeys(choices))
    return () if () in distinct else distinct[0] if len(distinct) == 1 else (any_of(distinct),)
