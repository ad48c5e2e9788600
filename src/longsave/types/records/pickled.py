"""Records of classes that have pickle's hooks, or that extend a built-in type.

Data without `$pickled` was written when the hooks were not used, and is read as any other record's is.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from types import NoneType
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

from longsave.data.columns import Block, Form, Marks
from longsave.data.plain import ITEMS, PICKLED, escape, is_mark, unescape
from longsave.errors import Code, ProviderFailed, TooLarge, describe
from longsave.types.base import Invalid, Stages, brief
from longsave.types.context import current
from longsave.types.listing.functions import Functions
from longsave.types.records.protocol import (
    ARGUMENTS,
    BY_CALL,
    BY_FIELDS,
    BY_NAME,
    BY_OWN_DICT,
    BY_STATE,
    CALL,
    GLOBAL,
    KEYWORDS,
    STATE,
    Hooks,
    Reduction,
    global_named,
    reduce,
)
from longsave.types.records.record import Record
from longsave.types.records.singletons import are_copied, is_one_object, noted

if TYPE_CHECKING:
    from longsave.types.declared import DeclaredType

_RECONSTRUCTORS = (list, tuple, set, frozenset, dict, OrderedDict)
_CREATION = (GLOBAL, CALL, ARGUMENTS, KEYWORDS)
_PARTS: dict[str, Any] = {
    GLOBAL: str,
    CALL: Any,
    ARGUMENTS: tuple[Any, ...],
    KEYWORDS: dict[str, Any],
    ITEMS: Any,
    STATE: Any,
}


class _Reading(Struct, frozen=True, eq=False):
    """How to load one stored layout. `fields` is the layout without its `parts`, and `attributes` its columns.

    `is_raw` attributes are not checked against the class's fields, as its own code deals with them.
    """

    how: str | None
    parts: dict[str, int]
    attributes: list[int]
    fields: Block
    is_raw: bool
    stages: Stages


class PickledRecord(Record):
    def use_hooks(
        self, hooks: Hooks, functions: Functions, declare: Callable[[Any], DeclaredType], has_only_attributes: bool
    ) -> None:
        """`declare` gives the type for an annotation, with NaN allowed, as other people's state is no bug of ours."""
        self.hooks, self._functions, self._declare = hooks, functions, declare
        self._has_only_attributes = has_only_attributes
        self._readings = lru_cache(maxsize=256)(self._make_reading)
        self.drops_state = False
        self._is_singleton: bool | None = None
        self._state_is_attributes: bool | None = None

    @cached_property
    def _types(self) -> dict[str, DeclaredType]:
        return {key: self._declare(annotation) for key, annotation in _PARTS.items()}

    def _reductions(self, values: list[Any]) -> list[Reduction]:
        context = current()
        context.stop_counting_references()
        # One function for each class, so that an object which two schemas meet is still reduced once.
        hook = context.once((reduce, self.cls), lambda: lambda value: reduce(value, self.hooks, self.access))
        return context.results(hook, values)

    def is_saved_by_name(self, value: Any) -> bool:
        return self.hooks.reduces and reduce(value, self.hooks, self.access).how == BY_NAME

    def _state(self, reduced: Reduction) -> dict[str, Any]:
        if reduced.how == BY_FIELDS:
            return self.savable_part(reduced.attributes)
        if not reduced.attributes:
            return reduced.attributes
        dropped = self.fields.transient.keys() - (self.access.ignored - {"__orig_class__"})
        return self.without_unsavable({name: held for name, held in reduced.attributes.items() if name not in dropped})

    def layout_of(self, value: Any) -> Hashable:
        if current().for_digest and self._has_only_attributes:
            return super().layout_of(value)
        (reduced,) = self._reductions([value])
        return reduced.how, tuple(reduced.parts), tuple(self._state(reduced))

    def split(self, values: list[Any]) -> tuple[Block, Sequence[DeclaredType]] | None:
        if current().for_digest and self._has_only_attributes:
            return super().split(values)
        reductions = self._reductions(values)
        states = list(map(self._state, reductions))
        layouts = {(each.how, tuple(each.parts), tuple(state)) for each, state in zip(reductions, states, strict=True)}
        if len(layouts) > 1:
            return None
        ((how, parts, names),) = layouts
        table = {name: [state[name] for state in states] for name in names}
        if how in (BY_FIELDS, BY_OWN_DICT):
            block, held_types = self.block_of(table, len(values))
            if not parts and not self.hooks.has_new and self._has_only_attributes:
                return block, held_types
        else:
            block = Block(Form.OBJECT, len(values), list(table.values()), tuple(map(escape, names)))
            held_types = [self._types[STATE]] * len(names)
        current().require_format_2()
        for reduced in reductions if CALL in parts else ():
            self._check_call(reduced.parts[CALL])
        columns = [[each.parts[key] for each in reductions] for key in parts]
        keys, marks = (*parts, *block.keys), ((PICKLED, how), *block.marks)
        block = replace(block, columns=[*columns, *block.columns], keys=keys, marks=marks)
        return block, [*(self._types[key] for key in parts), *held_types]

    def _check_call(self, function: Any) -> None:
        if any(function is each for each in _RECONSTRUCTORS) or self._functions.allows(function):
            return
        if isinstance(function, type) or not hasattr(function, "__qualname__"):
            problem = f"{self} reduces to a call of {brief(function)}, which a save may not make."
            raise Invalid(problem, "Reduce to the class itself or to a function, or use a Converter.", Code.UNSAVABLE)
        self._functions.name_of(getattr(function, "__func__", function))  # It raises, and says what to list.

    def _reading(self, keys: tuple[str, ...], marks: Marks) -> _Reading:
        return self._readings(keys, marks, current().knew_hooks)

    def _make_reading(self, keys: tuple[str, ...], marks: Marks, _knew_hooks: bool) -> _Reading:
        hooks, how = self.hooks, dict(marks).get(PICKLED)
        parts = {key: number for number, key in enumerate(keys) if how and key in _PARTS}
        attributes = [number for number, key in enumerate(keys) if key not in parts]
        names, other_marks = tuple(keys[n] for n in attributes), tuple(m for m in marks if m[0] != PICKLED)
        fields = Block(Form.OBJECT, 0, (), names, other_marks)
        if not parts.keys() <= self._allowed_parts(how) or (how == BY_NAME and (GLOBAL not in parts or names)):
            raise Invalid(
                f"this {self} was saved through pickling hooks that its class does not have now.",
                "Put them back, or add a Migration that gives its attributes.",
            )
        if hooks.base is not None and hooks.base.is_internal and any(map(hooks.base.is_internal, map(str, names))):
            raise Invalid(f"{brief(names)} are not the attributes of a {self}.")
        is_raw = how in (BY_CALL, BY_NAME) or (how == BY_STATE and hooks.sets_state)
        if is_raw and any(map(is_mark, names)):
            raise Invalid(f"{brief(names)} are not the attributes of a {self}.")
        stages = super().stages(fields) if not is_raw else Stages(fills=False, is_record=True)
        if (is_raw and (names or parts.keys() & {STATE, ITEMS} or hooks.sets_state or self._has_transients)) or (
            self._patches(fields) or (hooks.reduces and ITEMS in parts)
        ):
            stages = replace(stages, finishes=how != BY_NAME, fills=not is_raw and not self._patches(fields))
        if ITEMS in parts and not hooks.reduces:
            stages = replace(stages, copied=(parts[ITEMS],), fills=True, is_record=False)
        creation = tuple(parts[key] for key in _CREATION if key in parts)
        is_native = not (hooks.reduces or hooks.gets_arguments or hooks.has_new)
        if how is not None and (creation or how == BY_CALL or hooks.has_new):
            inspected = () if is_native else creation
            stages = replace(stages, creation=creation, inspected=inspected, build_calls_game=not is_native)
        return _Reading(how, parts, attributes, fields, is_raw, stages)

    @cached_property
    def _has_transients(self) -> bool:
        return any(self.fields.transient.values())

    def _allowed_parts(self, how: str | None) -> set[str]:
        """A save may use only the hooks that the class has."""
        hooks, base = self.hooks, self.hooks.base
        if how is None and not self._has_only_attributes:
            raise Invalid(f"a {self} is stored with {PICKLED}, and this one has none.", code=Code.WRONG_TYPE)
        if how not in (None, BY_FIELDS, BY_STATE, *([BY_CALL, BY_NAME] if hooks.reduces else [BY_OWN_DICT])):
            raise Invalid(f"a {self} cannot be made by {brief(how)}, as its class has no __reduce__.")
        allowed = {STATE} if hooks.sets_state and how in (BY_STATE, BY_CALL) else set()
        if hooks.reduces:
            return allowed | {ARGUMENTS, KEYWORDS, ITEMS} | {BY_CALL: {CALL}, BY_NAME: {GLOBAL}}.get(how or "", set())
        allowed |= {ARGUMENTS, KEYWORDS} if hooks.gets_arguments else set()
        return allowed | ({ITEMS} if base and base.fill else {ARGUMENTS} if base and base.create else set())

    def _patches(self, fields: Block) -> bool:
        """Whether a `__setstate__` that was added since gets the attributes of an older save, as under pickle.

        Data that may be longsave 1's loads as it did then, unless its attributes no longer fit.
        """
        hooks = self.hooks
        if not hooks.sets_state or self.migrate:
            return False
        return current().knew_hooks or (not (hooks.gets_state or hooks.reduces) and self.differs(fields))

    def is_outdated(self, block: Block) -> bool:
        reading = self._reading(block.keys, block.marks)
        return not reading.is_raw and super().is_outdated(reading.fields)

    def missing_fields(self, block: Block) -> list[Any]:
        return super().missing_fields(self._reading(block.keys, block.marks).fields)

    def open(self, block: Block) -> Sequence[DeclaredType | None]:
        if block.form is not Form.OBJECT:
            raise self.wrong_layout(block.form)
        reading, anything = self._reading(block.keys, block.marks), self._types[STATE]
        inner: Sequence[DeclaredType | None]
        if reading.is_raw:
            inner = [anything] * len(reading.attributes)
        elif self._patches(reading.fields):
            inner = [each or anything for each in self.field_types(reading.fields)]
        else:
            inner = super().open(reading.fields)
        types = iter(inner)
        return [self._types[key] if key in reading.parts else next(types) for key in block.keys]

    def stages(self, block: Block) -> Stages:
        return self._reading(block.keys, block.marks).stages

    def build(self, block: Block, columns: Sequence[list[Any]]) -> list[Any]:
        reading = self._reading(block.keys, block.marks)
        if reading.stages.creation is None:
            return super().build(block, columns)
        given = [columns[reading.parts[key]] if key in reading.parts else [None] * block.size for key in _CREATION]
        has_state = bool(reading.attributes or reading.parts.keys() & {STATE, ITEMS})
        create = self._create_apart if has_state and are_copied() else self._create
        try:
            return [noted(create(reading.how, *each)) for each in zip(*given, strict=True)]
        except (Invalid, TooLarge, MemoryError):
            raise
        except Exception as error:
            raise Invalid(f"making a {self} raised {describe(error)}", code=Code.HOOK_FAILED) from error

    def _create_apart(self, how: str | None, name: Any, function: Any, arguments: Any, keywords: Any) -> Any:
        """Never the game's own singleton. What is found by its arguments, as a flyweight is, stays that very object."""
        made = self._create(how, name, function, arguments, keywords)
        if arguments or keywords or type(made) is not self.cls:
            return made
        if self._is_singleton is None:
            self._is_singleton = is_one_object(made, self._create(how, name, function, arguments, keywords))
        return self.allocate(1)[0] if self._is_singleton else made

    def _create(self, how: str | None, name: Any, function: Any, arguments: Any, keywords: Any) -> Any:
        cls: Any = self.cls
        hooks, arguments, keywords = self.hooks, arguments or (), keywords or {}
        if how == BY_CALL:
            if function is not None:
                self._check_call(function)
            return (cls if function is None else function)(*arguments, **keywords)
        if how == BY_NAME:
            return global_named(name, cls)
        if hooks.base is not None and hooks.base.create is not None and not (hooks.reduces or hooks.gets_arguments):
            return hooks.base.create(cls, self._native(*arguments))
        if arguments or keywords:
            return self.access.prepared(cls.__new__(cls, *arguments, **keywords))
        with suppress(Exception):  # A `__new__` that needs arguments, or is a factory, is no part of this state.
            if type(made := cls.__new__(cls)) is cls:
                return self.access.prepared(made)
        return self.allocate(1)[0]

    def _native(self, copy: Any) -> Any:
        assert self.hooks.base is not None
        if type(copy) is not self.hooks.base.stored:
            raise Invalid(f"a {self} is made from a {self.hooks.base.stored.__name__}, not from {brief(copy)}.")
        return copy

    def fill(self, instances: list[Any], block: Block, columns: Sequence[list[Any]]) -> None:
        reading, base = self._reading(block.keys, block.marks), self.hooks.base
        if reading.stages.copied:
            assert base is not None and base.fill is not None
            for instance, items in zip(instances, columns[reading.parts[ITEMS]], strict=True):
                base.fill(instance, self._native(items))
        if reading.how == BY_OWN_DICT and isinstance(instances[0], dict) and self.access.has_dict:
            for instance in instances:
                object.__setattr__(instance, "__dict__", instance)
        elif not reading.is_raw and not self._patches(reading.fields):
            super().fill(instances, reading.fields, [columns[number] for number in reading.attributes])

    def finish(self, instances: list[Any], block: Block, columns: Sequence[list[Any]]) -> None:
        reading = self._reading(block.keys, block.marks)
        attributes = [columns[number] for number in reading.attributes]
        if ITEMS in reading.parts and self.hooks.reduces:
            for instance, items in zip(instances, columns[reading.parts[ITEMS]], strict=True):
                self._run("adding its items", _add_items, instance, items)
        if not reading.is_raw and not self._patches(reading.fields):
            super().finish(instances, reading.fields, attributes)
            return
        keys = reading.fields.keys
        names = tuple(unescape(key if reading.is_raw else self.name_of(key)) for key in keys)
        own = [instance for instance in instances if isinstance(instance, self.cls)]
        self.give_defaults(own, [(name, each) for name, each in self.fields.transient.items() if each is not None])
        for row, instance in enumerate(instances):
            state = {name: column[row] for name, column in zip(names, attributes, strict=True)}
            if not self.hooks.sets_state:
                if state:
                    self._run("setting its state", self._assign, instance, state)
            elif not reading.is_raw and not self._takes_attributes(state):
                super().open(reading.fields)
                super().fill([instance], reading.fields, [[column[row]] for column in attributes])
                super().finish([instance], reading.fields, ())
            elif (given := columns[reading.parts[STATE]][row] if STATE in reading.parts else state) is not None:
                self._run("__setstate__", lambda made, given: made.__setstate__(given), instance, given)

    def _takes_attributes(self, attributes: dict[str, Any]) -> bool:
        """Whether today's state is a dict of attributes. A hook that expects a packed one would misread these."""
        if not (self.hooks.gets_state or self.hooks.reduces):
            return True
        if self._state_is_attributes is None:
            (sample,) = self.allocate(1)
            self._assign(sample, attributes)
            try:
                today = reduce(sample, self.hooks, self.access)
            except Invalid:  # It needs an attribute that the older save lacks, and that `__setstate__` may add.
                return True
            common = today.attributes.keys() & attributes.keys()
            are_alike = all(type(today.attributes[name]) in (type(attributes[name]), NoneType) for name in common)
            self._state_is_attributes = STATE not in today.parts and are_alike and bool(common or not today.attributes)
        return self._state_is_attributes

    def _assign(self, instance: Any, state: dict[str, Any]) -> None:
        if type(instance) is self.cls:
            self.access.assign([instance], tuple(state), [[held] for held in state.values()])
        else:
            vars(instance).update(state)

    def _run(self, what: str, function: Callable[[Any, Any], object], instance: Any, argument: Any) -> None:
        try:
            function(instance, argument)
        except MemoryError:
            raise
        except Exception as error:
            raise ProviderFailed(f"{self}: {what} raised {describe(error)}", code=Code.HOOK_FAILED) from error

    def step(self, block: Block, column: int, index: int) -> str:
        key = block.keys[column]
        return "" if key in (ITEMS, STATE) else super().step(block, column, index)


def _add_items(instance: Any, items: Any) -> None:
    if type(items) is dict:
        for key, item in items.items():
            instance[key] = item
    elif hasattr(instance, "extend"):
        instance.extend(items)
    else:
        for item in items:
            instance.append(item)
