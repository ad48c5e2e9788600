"""From an annotation to the alternatives that it allows: unions, aliases, generics and the rest, undone."""

from __future__ import annotations

import collections.abc as abc
import dataclasses
import types
import typing
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterator
from datetime import date, datetime
from typing import Annotated, Any, ClassVar, Final, ForwardRef, Literal, TypeVar, Union, get_args, get_origin

from msgspec import Struct
from msgspec.structs import replace

from longsave.errors import RegistrationsInvalid
from longsave.types.adapters.pygame import same_elsewhere
from longsave.types.annotations import Names, Unresolved, evaluate, value_of_alias
from longsave.types.base import brief
from longsave.types.contracts import Contract, contracts_in, one_of
from longsave.types.kinds.mappings import MAPPING_CLASSES
from longsave.types.kinds.sequences import SEQUENCE_CODECS
from longsave.types.markers import AllowNaN, TransientMark

_COLLECTIONS = (list, tuple, deque, set, frozenset)
_CONCRETE: dict[Any, tuple[type, ...]] = {
    abc.Iterable: _COLLECTIONS,
    abc.Collection: _COLLECTIONS,
    abc.Sequence: (list, tuple, deque),
    abc.MutableSequence: (list, deque),
    abc.Set: (set, frozenset),
    abc.MutableSet: (set,),
    abc.Mapping: (dict,),
    abc.MutableMapping: (dict,),
}
_PYDANTIC_MARKERS: dict[str, type] = {  # Classes that have no instances, and stand for these.
    **dict.fromkeys(("AwareDatetime", "NaiveDatetime", "PastDatetime", "FutureDatetime"), datetime),
    **dict.fromkeys(("PastDate", "FutureDate"), date),
    "EmailStr": str,
}
_MAX_NESTING = 8  # A Box[T] that holds a Box[list[T]] would make new types for ever. Past this, T is Any.
_TRANSPARENT = ("Required", "NotRequired", "ReadOnly")


class Option(Struct, frozen=True):
    """One class that an annotation allows, `object` for Any. A recursive alias has a `loop` instead."""

    cls: Any
    arguments: tuple[Options, ...] | None = None
    fixed: bool = False
    contracts: tuple[Contract, ...] = ()
    allow_nan: bool = False
    loop: Hashable = None
    is_unresolved: bool = False

    def __str__(self) -> str:
        name = "..." if self.loop is not None else "Any" if self.cls is object else self.cls.__name__
        held = ", ".join(" | ".join(map(str, options)) for options in self.arguments or ())
        return f"{name}[{held}]" if held else name


Options = tuple[Option, ...]


class Scope(Struct, frozen=True):
    """Where an annotation was written. In a `lenient` one, what cannot be resolved is Any."""

    owner: Any = None
    variables: tuple[tuple[Any, Options], ...] = ()
    lenient: bool = False
    allow_nan: bool = False


class TypingForms:
    def __init__(self, fallback: Callable[[], Names]) -> None:
        self._fallback = fallback
        self._aliases: dict[Hashable, Options | None] = {}

    def qualifiers(self, annotation: Any, scope: Scope, aliases: tuple[Any, ...] = ()) -> set[str]:
        """What a field's annotation says of the field itself: ClassVar, Transient, Required or NotRequired."""
        found: set[str] = set()
        while True:
            is_text = isinstance(annotation, str | ForwardRef)
            origin = get_origin(annotation) or annotation
            if is_text or type(origin).__name__ == "TypeAliasType":
                if origin in aliases:
                    return found
                meant = self._evaluate(annotation, scope) if is_text else value_of_alias(origin)
                inner = scope if is_text else replace(scope, owner=origin)
                return found | self.qualifiers(meant, inner, (*aliases, origin))
            if origin in (ClassVar, dataclasses.KW_ONLY, dataclasses.InitVar) or type(origin) is dataclasses.InitVar:
                return {"ClassVar"}
            if origin in (Union, types.UnionType):
                return found.union(*(self.qualifiers(each, scope, aliases) for each in get_args(annotation)))
            if origin is Annotated:
                found |= {"Transient"} if TransientMark in annotation.__metadata__ else set()
            elif getattr(origin, "_name", None) in (*_TRANSPARENT, "Final") and get_args(annotation):
                found.add(origin._name)
            else:
                return found
            annotation = get_args(annotation)[0]

    def options(self, annotation: Any, scope: Scope) -> Options:
        return tuple(dict.fromkeys(self._options(annotation, scope)))

    def unrolled(self, options: Options) -> list[Option]:
        """The options, with each recursive alias replaced by its own."""
        found, seen = list(options), set()
        for option in found:
            if option.loop is not None and option.loop not in seen:
                seen.add(option.loop)
                found += [_bound_by(each, option.contracts) for each in self._aliases[option.loop] or ()]
        return [option for option in found if option.loop is None]

    def scopes(self, cls: type, arguments: tuple[Options, ...] | None, scope: Scope) -> dict[type, Scope]:
        """The scope of a generic class and of each of its bases, with their type variables bound."""
        variables = tuple(zip(getattr(cls, "__parameters__", ()), arguments or (), strict=False))
        found = {cls: replace(scope, owner=cls, variables=variables)}
        for base in vars(cls).get("__orig_bases__", cls.__bases__):
            origin = get_origin(base) or base
            if isinstance(origin, type) and origin.__module__ not in ("builtins", "typing"):
                bound = tuple(self.options(each, replace(found[cls], lenient=True)) for each in get_args(base))
                found = {**self.scopes(origin, bound, scope), **found}
        return found

    def _evaluate(self, annotation: Any, scope: Scope) -> Any:
        return evaluate(annotation, scope.owner, self._fallback())

    def _options(self, annotation: Any, scope: Scope) -> Iterator[Option]:
        origin, arguments = get_origin(annotation), get_args(annotation)
        head = origin or annotation
        if isinstance(annotation, str | ForwardRef):
            text = getattr(annotation, "__forward_arg__", annotation)
            yield from self._alias((text, scope), lambda: self._evaluate(annotation, scope), scope)
        elif type(head).__name__ == "TypeAliasType":
            bound = [self.options(argument, scope) for argument in arguments]
            inner = replace(scope, owner=head, variables=tuple(zip(head.__type_params__, bound, strict=False)))
            yield from self._alias(inner, lambda: value_of_alias(head), inner)
        elif origin is Annotated:
            metadata = annotation.__metadata__
            if any(item is AllowNaN or isinstance(item, AllowNaN) for item in metadata):
                scope = replace(scope, allow_nan=True)
            contracts = tuple(contracts_in(metadata))
            yield from (_bound_by(option, contracts) for option in self._options(arguments[0], scope))
        elif origin in (Union, types.UnionType):
            for argument in arguments:
                yield from self._options(argument, scope)
        elif origin is Literal or getattr(origin, "_name", None) == "Literal":
            for cls in dict.fromkeys(map(type, arguments)):
                yield Option(cls, contracts=(one_of([each for each in arguments if type(each) is cls]),))
        elif origin is Final or getattr(origin, "_name", None) in _TRANSPARENT:
            yield from self._options(arguments[0], scope)
        elif isinstance(annotation, TypeVar):
            limits = annotation.__constraints__ or (annotation.__bound__ or Any,)
            bound_to = dict(scope.variables).get(annotation)
            yield from bound_to or (option for limit in limits for option in self._options(limit, scope))
        elif hasattr(annotation, "__supertype__"):
            yield from self._options(annotation.__supertype__, scope)
        elif isinstance(head, type) and head is not Any:
            yield from self._class_options(head, annotation, scope)
        else:
            yield from self._special_options(annotation, scope)

    def _alias(self, key: Hashable, value: Callable[[], Any], scope: Scope) -> Options:
        if key not in self._aliases:
            self._aliases[key] = None
            try:
                self._aliases[key] = self.options(value(), scope)
            except BaseException:
                del self._aliases[key]
                raise
        return self._aliases[key] or (Option(None, loop=key),)

    def _special_options(self, annotation: Any, scope: Scope) -> Iterator[Option]:
        name = getattr(annotation, "_name", None)
        if annotation is None:
            yield Option(type(None))
        elif name == "Self" and isinstance(scope.owner, type):
            yield Option(scope.owner, tuple(options for _, options in scope.variables) or None)
        elif name == "LiteralString":
            yield Option(str)
        elif annotation in (Any, Final) or scope.lenient:
            yield Option(object, allow_nan=scope.allow_nan)
        elif name in ("Never", "NoReturn"):
            return
        elif scope.owner is None:
            raise RegistrationsInvalid(f"{brief(annotation)} is not a type. Give a class or an annotation.")
        else:
            yield Option(object, allow_nan=scope.allow_nan, is_unresolved=True)

    def _class_options(self, cls: type, annotation: Any, scope: Scope) -> Iterator[Option]:
        nan, arguments = scope.allow_nan, get_args(annotation)
        anything = (Option(object, allow_nan=nan),)
        if issubclass(cls, Unresolved) and scope.owner is None:
            raise RegistrationsInvalid(
                f"an annotation names {cls.__name__}, which is not there at run time.",
                hint="If it is imported under TYPE_CHECKING, list it or its package in Schema(types=[...]).",
            )
        if issubclass(cls, Unresolved):
            yield Option(object, allow_nan=nan, is_unresolved=not scope.lenient)
        elif cls is type and arguments:
            yield Option(type, (self.options(arguments[0], replace(scope, lenient=True)),))
        elif cls in (abc.Hashable, abc.Sized) or vars(cls).get("_is_protocol"):
            yield from anything
        elif str(cls.__module__).startswith("pydantic.") and cls.__name__ in _PYDANTIC_MARKERS:
            yield Option(_PYDANTIC_MARKERS[cls.__name__])
        elif cls is tuple and Ellipsis not in arguments and annotation not in (tuple, typing.Tuple):  # noqa: UP006
            yield Option(tuple, tuple(self.options(each, scope) for each in arguments), fixed=True)
        elif cls in _CONCRETE or cls in SEQUENCE_CODECS or cls in MAPPING_CLASSES:
            given = [self.options(each, scope) for each in arguments if each is not Ellipsis]
            for concrete in _CONCRETE.get(cls, (cls,)):
                count = 2 if concrete in MAPPING_CLASSES else 1
                if len(given) not in (0, 1 if concrete is Counter else count):
                    if not scope.lenient:
                        raise RegistrationsInvalid(f"{annotation} has the wrong number of types in its brackets.")
                    given = []
                yield Option(concrete, (*given, anything, anything)[:count])
            if cls in _CONCRETE:
                yield Option(cls)
        elif arguments and getattr(cls, "__parameters__", None):
            bound = tuple(self.options(each, replace(scope, lenient=True)) for each in arguments)
            yield Option(cls, bound if _nesting(bound) <= _MAX_NESTING else None)
        else:
            # As for a type checker, an int will do for a float, and either for a complex.
            narrower = {float: (int,), complex: (float, int)}.get(cls) or same_elsewhere(cls)
            yield from (Option(each, allow_nan=nan) for each in (cls, *narrower))


def _nesting(arguments: tuple[Options, ...] | None) -> int:
    return max((1 + _nesting(option.arguments) for options in arguments or () for option in options), default=0)


def _bound_by(option: Option, contracts: tuple[Contract, ...]) -> Option:
    return option if option.cls is type(None) else replace(option, contracts=(*option.contracts, *contracts))
