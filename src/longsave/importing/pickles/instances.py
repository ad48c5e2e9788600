"""Instances of the game's classes, in the form that a save gives today's class of that name."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from random import Random
from typing import TYPE_CHECKING, Any

from longsave.data.plain import DEFAULTED, ITEMS, PICKLED, SCALARS, TYPE, escape
from longsave.errors import SchemaMismatch
from longsave.importing.attributes import is_named_by
from longsave.importing.pickles.enums import member_name
from longsave.importing.pickles.graph import Call, Entries, Global, Members, Unsupported, attributes_in
from longsave.importing.pickles.kinds.pygame import pygame_fields
from longsave.importing.pickles.names import Known, reduces_to
from longsave.importing.walk import tagged
from longsave.types.kinds.enums import EnumCodec
from longsave.types.naming import pascal
from longsave.types.records.access import PydanticAccess, StructAccess
from longsave.types.records.origin import is_standard, is_standard_module
from longsave.types.records.pickled import PickledRecord
from longsave.types.records.protocol import (
    ARGUMENTS,
    BY_CALL,
    BY_FIELDS,
    BY_OWN_DICT,
    BY_STATE,
    CALL,
    KEYWORDS,
    STATE,
)
from longsave.types.records.record import NamedTupleRecord, Record

if TYPE_CHECKING:
    from longsave.importing.pickles.translation import Translation

_NOT_THE_GAMES = ("numpy", "pandas", "pygame")


def translate(into: Translation, call: Call) -> Any:
    match call:
        case Call(Global("msgspec._core.rebuild" | "msgspec._utils.rebuild"), (Global() as cls, Entries() as fields)):
            call = Call(cls, (), is_new=True)
            call.state = fields
        case Call(Global()):
            pass
        case _:
            return into.refused("a call of an object or of a bound method")
    known = into.names.class_of(call.function)
    if known is None:
        return _of_unknown(into, call)
    if isinstance(known.codec, EnumCodec) and len(call.arguments) == 1:
        return tagged(known.tag, member_name(into, known.codec, call.arguments[0]))
    if not isinstance(known.codec, Record):
        return into.refused(call.function.path)
    node = {TYPE: known.tag}
    if isinstance(known.codec, PickledRecord):
        _with_hooks(into, node, known.codec, call)
    elif (attributes := _attributes(into, known.codec, call)) is not None:
        _put_fields(into, node, known.codec, attributes)
    else:
        node[PICKLED] = BY_CALL  # The loader says that the class has lost its hooks.
        _put_whole(into, node, call)
    return node


def _of_unknown(into: Translation, call: Call) -> Any:
    """A factory function's result, or an instance of a class that is gone, which a migration may deal with."""
    function: Global = call.function
    short = function.name.rpartition(".")[2]
    maker = None if call.is_new or is_standard_module(function.module) else _maker(into, call)
    if maker is not None and isinstance(maker.codec, PickledRecord):
        node = {TYPE: maker.tag}
        _with_hooks(into, node, maker.codec, call, is_by_function=True)
        return node
    if is_standard_module(function.module) or function.library in _NOT_THE_GAMES:
        return into.refused(function.path)
    into.foreign[short] = function.path
    if not call.is_new and call.state is None and len(call.arguments) == 1 and type(call.arguments[0]) in SCALARS:
        return tagged(short, call.arguments[0])
    node = {TYPE: short}
    if not call.is_new or call.arguments or call.items or call.entries or attributes_in(call.state) is None:
        node[PICKLED] = BY_STATE if call.is_new else BY_CALL
    _put_whole(into, node, call)
    return node


def _maker(into: Translation, call: Call) -> Known | None:
    first = call.arguments[0] if call.arguments else None
    given = into.names.class_of(first) if type(first) is Global else None
    if given is not None and reduces_to(given.cls, call.function):
        return given
    return into.names.owner_of(call.function) or into.names.made_by(call.function) or given


def _put_whole(into: Translation, node: dict[str, Any], call: Call) -> None:
    _put_creation(into, node, call)
    if (attributes := attributes_in(call.state)) is None:
        into.put(node, STATE, call.state)
    for name, value in (attributes or {}).items():
        into.put(node, escape(name), value)


def _put_arguments(into: Translation, node: dict[str, Any], call: Call) -> None:
    if call.arguments:
        node[ARGUMENTS] = into.listed(call.arguments)
    if call.keywords is not None and call.keywords.pairs:
        node[KEYWORDS] = into.mapping(call.keywords.pairs)


def _put_creation(into: Translation, node: dict[str, Any], call: Call) -> None:
    _put_arguments(into, node, call)
    if call.items or call.entries:
        node[ITEMS] = into.listed(call.items) if call.items else into.mapping(call.entries)


def _attributes(into: Translation, record: Record, call: Call) -> dict[str, Any] | None:
    """For a class with no hooks but those that a library made for it. None if the pickle needs more than that."""
    cls: Any = record.cls
    attributes = _in_state(into, record, call.state)
    if call.items or call.entries or attributes is None:
        return None
    if isinstance(record, NamedTupleRecord) and call.is_new:
        values = call.base if type(call.base) is tuple else call.arguments
        return _by_position(into, record, cls._fields, values) | attributes
    if isinstance(record.access, StructAccess) and not call.is_new:
        return _by_position(into, record, cls.__struct_fields__, call.arguments) | attributes
    return attributes if (call.is_new or is_standard(cls)) and not call.arguments and call.base is None else None


def _in_state(into: Translation, record: Record, state: Any) -> dict[str, Any] | None:
    cls: Any = record.cls
    attributes = attributes_in(state)
    if attributes is not None and "__dict__" in attributes and _is_pydantics(attributes):
        return _of_pydantic(attributes, isinstance(record.access, PydanticAccess))
    if type(state) is list and dataclasses.is_dataclass(cls):
        return _by_position(into, record, [field.name for field in dataclasses.fields(cls)], state)
    if type(state) is tuple and hasattr(cls, "__attrs_attrs__") and (attributes is None or "__getstate__" in vars(cls)):
        return _by_position(into, record, [field.name for field in cls.__attrs_attrs__], state)
    return attributes


def _is_pydantics(state: dict[str, Any]) -> bool:
    return "__pydantic_fields_set__" in state or "__fields_set__" in state


def _of_pydantic(state: dict[str, Any], is_still_a_model: bool) -> dict[str, Any]:
    fields = attributes_in(state["__dict__"]) or {}
    others = ("__pydantic_extra__", "__pydantic_private__", "__private_attribute_values__")
    attributes = fields | {name: held for key in others for name, held in (attributes_in(state.get(key)) or {}).items()}
    given = state.get("__pydantic_fields_set__", state.get("__fields_set__"))
    if is_still_a_model and type(given) is Members:
        names = {name for name in given.items if type(name) is str}
        if defaulted := [name for name in fields if name not in names]:
            attributes[DEFAULTED] = defaulted
    return attributes


def _by_position(into: Translation, record: Record, names: Sequence[str], values: Sequence[Any]) -> dict[str, Any]:
    """The pickle has no names for these. A value beyond the last field is called `_3`, as `namedtuple` would."""
    saved = record.fields.saved
    keys = {saved[name].key if name in saved else name: name for name in names}
    old = into.changes.old_fields(list(keys), len(values))
    fields = {field.key: field for field in saved.values()}
    # Where a value is missing, any field that has a default may be the new one.
    if len(values) < len(old) and any(
        today in fields and fields[today].default is not None for today in list(old.values())[: len(values)]
    ):
        raise SchemaMismatch(
            f"the pickle has {len(values)} values for the {len(old)} fields of {record.name}, and no names for them.",
            hint="Say which fields are new, with add_default in a Migration.",
        )
    into.guessed_keys.update(((record.cls, key), today) for key, today in old.items() if key != today)
    known = [keys.get(key, key) for key in old]
    return {known[index] if index < len(known) else f"_{index}": value for index, value in enumerate(values)}


def _put_fields(into: Translation, node: dict[str, Any], record: Record, attributes: dict[str, Any]) -> None:
    saved, own = record.fields.saved, pygame_fields(record.cls, attributes)
    for name, value in (attributes | own).items():
        if name in saved:
            key = saved[name].key
        elif name in record.fields.transient and name in record.access.ignored:
            continue
        elif into.is_pascal and not is_named_by(record.cls, name) and pascal(name) != name:
            key = escape(pascal(name))
            into.guessed_keys.setdefault((record.cls, key), escape(name))
        else:
            key = escape(name)
        into.put(node, key, value)


def _with_hooks(
    into: Translation, node: dict[str, Any], record: PickledRecord, call: Call, is_by_function: bool = False
) -> None:
    hooks = record.hooks
    is_made_by_base = hooks.base is not None and not hooks.reduces
    how = BY_CALL if not call.is_new and not is_made_by_base else BY_STATE if hooks.sets_state else BY_FIELDS
    node[PICKLED] = how
    if is_by_function:
        into.put(node, CALL, call.function)
    state = _put_base(into, node, record, call) if is_made_by_base else call.state
    if not is_made_by_base:
        _put_creation(into, node, call)
    if state is call:
        node[PICKLED] = BY_OWN_DICT
    elif hooks.sets_state:
        attributes = state.by_name() if type(state) is Entries else None
        if attributes is None:
            into.put(node, STATE, state)
        dropped = record.fields.transient.keys() - record.access.ignored
        for name, value in (attributes or {}).items():
            if name not in dropped:
                into.put(node, escape(name), value)
    elif (attributes := _in_state(into, record, state)) is None:
        into.put(node, STATE, state)  # The loader says that the class has lost its `__setstate__`.
    elif how == BY_CALL:
        for name, value in attributes.items():
            into.put(node, escape(name), value)
    else:
        _put_fields(into, node, record, attributes)


def _put_base(into: Translation, node: dict[str, Any], record: PickledRecord, call: Call) -> Any:
    """For a subclass of a built-in type, that type's part. Gives the state that is left."""
    base, cls = record.hooks.base, record.cls
    assert base is not None
    if base.replaces_hooks:
        raise Unsupported(f"a {cls.__name__}, whose base class pickles it in a way of its own")
    has_own_arguments = record.hooks.gets_arguments and call.base is None
    if has_own_arguments:
        _put_arguments(into, node, call)
    if issubclass(cls, BaseException):
        node.setdefault(ARGUMENTS, into.listed([call.arguments]))
    elif issubclass(cls, Random):
        if not record.hooks.sets_state:  # Otherwise the state is the subclass's own, and has the generator's in it.
            into.put(node, ITEMS, _content(Random, call, call.state))
            return None
    elif base.fill is not None:
        into.put(node, ITEMS, _content(base.stored, call))
    elif base.create is not None and not has_own_arguments:
        node[ARGUMENTS] = into.listed([_content(base.stored, call)])
    return call.state


def _content(native: type, call: Call, state: Any = None) -> Any:
    """The same call, made of the built-in type itself."""
    if call.base is not None:
        return call.base
    if native in (str, bytes, int, float, tuple) and len(call.arguments) == 1:
        return call.arguments[0]
    arguments = () if call.is_new and native in (list, dict) else call.arguments
    if native is dict and not arguments:
        return Entries(call.entries)
    plain = Call(Global(native.__module__, native.__name__), arguments)
    plain.items, plain.entries, plain.state = call.items, call.entries, state
    return plain
