"""Records: values with named fields."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, lru_cache
from itertools import repeat
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from longsave.data.columns import Block, Form, Marks
from longsave.data.plain import EXTRA, PICKLED, TYPE, UNSET, escape, is_mark, unescape
from longsave.errors import Code, MigrationFailed, ProviderFailed, RegistrationsInvalid, describe
from longsave.types.base import Composite, Invalid, Stages, brief
from longsave.types.context import current
from longsave.types.naming import loosely, pascal
from longsave.types.records.access import Access, DictAccess, table_of
from longsave.types.records.fields import ALWAYS_UNSAVED, Default, is_declared
from longsave.types.records.protocol import BY_FIELDS, BY_STATE
from longsave.types.renames import new_name_in_hint

if TYPE_CHECKING:
    from longsave.types.declared import DeclaredType

_MARKS = (TYPE, PICKLED, UNSET, EXTRA)
_ANY_OTHER = "*"  # In `$unset`, from a build that cannot know which attributes `__init__` sets.
_WITH_FINISH = Stages(finishes=True, is_record=True)


class Field(Struct, frozen=True, eq=False):
    """`key` is the stored name. The rest is as in `Declaration`."""

    name: str
    key: str
    declared: DeclaredType
    default: Default | None
    optional: bool
    is_extra: bool = False
    is_conditional: bool = False
    is_computed: bool = False


class Fields(Struct, frozen=True, eq=False):
    """`inherited` has the class-level containers that stand in for unset fields. Those, and `optional_state`, are
    saved only if they can be. With `are_hidden`, the class may have fields that are not known.
    """

    saved: dict[str, Field]
    transient: dict[str, Default | None]
    extras: DeclaredType
    inherited: dict[str, Any]
    optional_state: frozenset[str]
    are_hidden: bool


class Policy(Struct, frozen=True):
    """The schema's settings that bear on records."""

    ignore_extra: bool
    pascal: bool


class _Plan(Struct, frozen=True, eq=False):
    """How to load one stored layout. Declared fields come first in `order`, and extra attributes last.

    `factories` are the defaults that call the game's code.
    """

    held_types: list[DeclaredType | None]
    order: list[int]
    names: tuple[str, ...]
    field_count: int
    assign: Callable[[list[Any], Sequence[list[Any]]], None]
    defaults: list[tuple[str, Default]]
    factories: list[tuple[str, Default]]
    unknown: list[str]
    missing: list[Field]


class Record(Composite):
    writes = frozenset({dict})
    tag_inline = True
    usual_stages = Stages(is_record=True)
    value_size = 72

    def __init__(
        self,
        cls: type,
        name: str,
        access: Access,
        fields: Callable[[], Fields],
        policy: Policy,
        built_in: bool,
    ) -> None:
        self.cls, self.name, self.label, self.built_in = access.cls, name, cls.__name__, built_in
        self.access, self._fields, self._policy = access, fields, policy
        self.always_tagged = not is_declared(cls)
        self.check = getattr(cls, "__check__", None)
        self.after_load = getattr(cls, "__after_load__", None)
        self.migrate = getattr(cls, "__migrate__", None)
        if isinstance(access, DictAccess):
            self.name, self.native, self.built_in = "dict", dict, True
            self.usual_stages = Stages()
        self.suspects: set[str] = set()
        """The optional attributes that have held something unsavable, and so are looked into before each save."""
        self._is_introduced = False
        self._layout = lru_cache(maxsize=256)(self._make_layout)
        self._plan = lru_cache(maxsize=256)(self._make_plan)

    def __str__(self) -> str:
        return self.label

    @cached_property
    def fields(self) -> Fields:
        fields = self._fields()
        if fields.are_hidden and not fields.saved and (self.migrate is not None or self._policy.pascal):
            need = "__migrate__" if self.migrate is not None else 'naming="pascal"'
            raise RegistrationsInvalid(
                f"{need} needs the fields of {self}, and its __init__ is compiled, so they cannot be read from that.",
                hint="Annotate them in the class body.",
            )
        return fields

    @property
    def held_types(self) -> Sequence[DeclaredType]:
        return [field.declared for field in self.fields.saved.values()]

    @cached_property
    def drops_state(self) -> bool:
        return self.identity and bool(self.fields.transient.keys() - ALWAYS_UNSAVED)

    def without_transients(self, value: Any) -> Any:
        state = dict(self.access.state(value))
        for name, default in self.fields.transient.items():
            if default is None:
                state.pop(name, None)
            elif default.factory is None:  # A factory may be slow, so today's value stands in for its result.
                state[name] = default.value
        instances = self.allocate(1)
        self.access.assign(instances, tuple(state), [[held] for held in state.values()])
        return instances[0]

    def accepts(self, value: Any) -> bool:
        saved = self.fields.saved.values() if self.access.keeps_order else ()
        return all(field.optional or field.name in value for field in saved)

    def layout_of(self, value: Any) -> Hashable:
        return (tuple if self.access.keeps_order else frozenset)(self.savable_part(self.access.state(value)))

    def split(self, values: list[Any]) -> tuple[Block, Sequence[DeclaredType]] | None:
        table, fields = self.access.table(values), self.fields
        if table is None and (fields.inherited or fields.optional_state):
            table = table_of([self.savable_part(self.access.state(value)) for value in values])
        elif table is not None and (fields.inherited.keys() - table.keys() or fields.optional_state & table.keys()):
            rows = zip(*table.values(), strict=True) if table else repeat((), len(values))
            table = table_of([self.savable_part(dict(zip(table, row, strict=True))) for row in rows])
        return None if table is None else self.block_of(table, len(values))

    def savable_part(self, state: dict[str, Any]) -> dict[str, Any]:
        """With the class-level containers that the instance uses, and without what is optional and cannot be saved."""
        for name, held in self.fields.inherited.items():
            if name not in state and self._can_save(name, held):
                current().stop_counting_references()
                state = {**state, name: held}
        return self.without_unsavable(state)

    def without_unsavable(self, state: dict[str, Any]) -> dict[str, Any]:
        for name in self.fields.optional_state & state.keys():
            if self._can_save(name, state[name]):
                current().require_format_2()
            else:
                state = {other: held for other, held in state.items() if other != name}
        return state

    def _can_save(self, name: str, held: Any) -> bool:
        context, saved = current(), self.fields.saved
        declared = saved[name].declared if name in saved else self.fields.extras
        if context.for_digest:
            return False
        if name in self.suspects:
            return context.is_savable(declared, held)
        try:
            return declared.table_of(held) is not None or bool(declared.dispatch(type(held)))
        except Invalid:
            return False

    def block_of(self, table: dict[str, list[Any]], size: int) -> tuple[Block, Sequence[DeclaredType]]:
        """`split`, for values whose attributes are in columns already."""
        names, keys, marks, held_types = self._layout(tuple(table))
        return Block(Form.OBJECT, size, [table[name] for name in names], keys, marks), held_types

    def _make_layout(self, present: tuple[str, ...]) -> tuple[list[str], tuple[str, ...], Marks, list[DeclaredType]]:
        saved, transient = self.fields.saved, self.fields.transient
        if not all(type(name) is str for name in present):
            raise Invalid(f"the field names of this {self} are not all text: {brief(present)}.")
        extra = [name for name in present if name not in saved and name not in transient]
        unset = [field for field in saved.values() if field.name not in present and not field.optional]
        if unset and self.access.keeps_order:
            problem = f"this {self} lacks the required key {unset[0].name!r}."
            raise Invalid(problem, code=Code.WRONG_TYPE, field=unset[0].name)
        names = list(present) if self.access.keeps_order else [*(n for n in saved if n in present), *extra]
        names = [name for name in names if name not in transient]
        keys = tuple(saved[name].key if name in saved else escape(name) for name in names)
        if len({*keys, *(field.key for field in unset)}) < len(keys) + len(unset):
            raise Invalid(f"two attributes of {self} would be stored under one name: {keys}. Rename one.")
        unset_keys = [*(field.key for field in unset), *([_ANY_OTHER] if self.fields.are_hidden else [])]
        extra = [*(name for name in names if name in saved and saved[name].is_extra), *extra]
        marks = ((UNSET, tuple(unset_keys)), (EXTRA, tuple(map(escape, extra))))
        held_types = [saved[name].declared if name in saved else self.fields.extras for name in names]
        return names, keys, tuple(mark for mark in marks if mark[1]), held_types

    def layout_of_node(self, node: Any) -> Hashable:
        return tuple(node), _marks_of(node)

    def unpack(self, nodes: list[Any]) -> Block | None:
        first = nodes[0]
        if type(first) is not dict:
            raise self.wrong_layout(first)
        marks = _marks_of(first)
        keys = tuple(key for key in first if key not in _MARKS)
        if len(nodes) == 1:
            return Block(Form.OBJECT, 1, [[first[key]] for key in keys], keys, marks)
        if len(set(map(tuple if self.access.keeps_order else len, nodes))) > 1:
            return None
        try:
            if any(list(map(itemgetter(mark), nodes)).count(first[mark]) < len(nodes) for mark, _ in marks):
                return None
            return Block(Form.OBJECT, len(nodes), [list(map(itemgetter(key), nodes)) for key in keys], keys, marks)
        except KeyError:
            return None

    def open(self, block: Block) -> Sequence[DeclaredType | None]:
        if block.form is not Form.OBJECT or any(mark == TYPE for mark, _ in block.marks):
            raise self.wrong_layout(block.form)
        plan = self._plan(block.keys, block.marks)
        lacking = [field for field in plan.missing if field.default is None]
        if plan.unknown and not (self._policy.ignore_extra and not any(map(is_mark, plan.unknown))):
            raise self._unknown_field(plan, block.keys)
        if lacking:
            key = lacking[0].key
            migration = (
                f"aise the Schema's version and add a Migration with {self._step('add_default', key, ', value')}."
            )
            raise Invalid(
                f"the save has no {key!r}, and {self} has no default for it.",
                f"R{migration}" if lacking[0].is_computed else f"Give it one in the class body, or r{migration}",
                Code.MISSING_FIELD,
                field=lacking[0].name,
                name=key,
            )
        return plan.held_types

    def field_types(self, block: Block) -> Sequence[DeclaredType | None]:
        """`open`, without its checks."""
        return self._plan(block.keys, block.marks).held_types

    def stages(self, block: Block) -> Stages:
        finishes = self.access.finish is not None or self._plan(block.keys, block.marks).factories
        return _WITH_FINISH if finishes else self.usual_stages

    def _step(self, action: str, key: str, more: str = "") -> str:
        """For a message. `each` reaches every instance of a class that is always tagged, and one path would not."""
        if self.always_tagged:
            return f"each({self.name!r}, {action}({key!r}{more}))"
        return f"{action}(<path to {key}>{more})"

    def _unknown_field(self, plan: _Plan, keys: tuple[str, ...]) -> Invalid:
        key, optional = plan.unknown[0], [field for field in self.fields.saved.values() if field.optional]
        gained = [field.key for field in (*plan.missing, *optional) if field.key not in keys]
        fix = self._step("remove", key)
        if new := new_name_in_hint(str(key), list(map(str, plan.unknown)), gained):
            fix = f"{self._step('rename', key, f', {new}')} if it was renamed, or else {fix}"
        hint = (
            "A later release of the game may have written the save: then update the game. If the field was removed "
            f"or renamed, raise the Schema's version and add a Migration with {fix}. "
            'Schema(extra="ignore") drops such fields.'
        )
        if not self._policy.pascal and any(pascal(field.key) == key for field in plan.missing):
            hint = 'The save has the names that .NET gives. Pass naming="pascal" to the Schema.'
        problem = f"the save has the field {brief(key)}, which {self} does not have."
        return Invalid(problem, hint, Code.UNKNOWN_FIELD, field=str(key), name=key)

    def _make_plan(self, keys: tuple[str, ...], marks: Marks) -> _Plan:
        fields, lists = self.fields, dict(marks)
        if lists.pop(PICKLED, BY_FIELDS) not in (BY_FIELDS, BY_STATE):
            hint = "Put them back, or add a Migration that gives its attributes."
            raise Invalid(f"this {self} was saved through pickling hooks that its class does not have now.", hint)
        if not all(type(lists[mark]) is tuple and mark in _MARKS for mark in lists):
            raise Invalid(f"{brief(list(lists))} are not the reserved keys of a record.")
        by_key = {field.key: field for field in fields.saved.values()}
        loose = {loosely(key): field for key, field in by_key.items()} if self._policy.pascal else {}
        held_types: list[DeclaredType | None] = []
        fields_found: dict[str, int] = {}
        extra: dict[str, int] = {}
        unknown = []
        may_be_hidden = fields.are_hidden and not self._policy.pascal  # `MaxHp` does not say which attribute it is.
        for index, key in enumerate(keys):
            is_extra = key in lists.get(EXTRA, ())
            field = by_key.get(key) or (fields.saved.get(key) if is_extra else loose.get(loosely(str(key))))
            if field is not None and field.name not in fields_found:
                fields_found[field.name] = index
                held_types.append(field.declared)
            elif (is_extra or may_be_hidden) and not field and not is_mark(key) and self._takes_extra(unescape(key)):
                extra[unescape(key)] = index
                held_types.append(fields.extras)
            else:
                unknown.append(key)
                held_types.append(None)
        if self.access.keeps_order:
            fields_found, extra = {}, dict(sorted({**fields_found, **extra}.items(), key=itemgetter(1)))
        absent = [
            field for field in fields.saved.values() if field.name not in fields_found and field.name not in extra
        ]
        missing = [field for field in absent if not field.optional and not self._is_unset(field, lists)]
        defaulted = [*missing, *(field for field in absent if field.optional and field.name in fields.optional_state)]
        defaults = [*((field.name, field.default) for field in defaulted), *fields.transient.items()]
        return _Plan(
            held_types,
            [*fields_found.values(), *extra.values()],
            (*fields_found, *extra),
            len(fields_found),
            self.access.assigner(tuple(fields_found)),
            [(name, default) for name, default in defaults if default is not None and not default.calls_game],
            [(name, default) for name, default in defaults if default is not None and default.calls_game],
            unknown,
            missing,
        )

    def _takes_extra(self, name: str) -> bool:
        return self.access.can_hold(name) and name not in self.fields.transient

    def _is_unset(self, field: Field, lists: dict[str, Any]) -> bool:
        unset = lists.get(UNSET, ()) if self.identity and not self.access.keeps_order else ()
        return field.key in unset or (field.is_conditional and _ANY_OTHER in unset)

    def differs(self, block: Block) -> bool:
        """Whether the stored fields are other than today's."""
        plan = self._plan(block.keys, block.marks)
        return bool(plan.unknown or plan.missing)

    def is_outdated(self, block: Block) -> bool:
        """Whether `__migrate__` must run."""
        return self.migrate is not None and self.differs(block)

    def missing_fields(self, block: Block) -> list[Field]:
        return self._plan(block.keys, block.marks).missing

    def migrated(self, node: dict[str, Any]) -> dict[str, Any]:
        """What `__migrate__` makes of an outdated record's data."""
        return current().results(self._migrate, [node])[0]  # type: ignore[no-any-return]

    def _migrate(self, node: dict[str, Any]) -> dict[str, Any]:
        assert self.migrate is not None
        try:
            new = self.migrate({key: child for key, child in node.items() if key not in _MARKS})
        except Exception as error:
            raise MigrationFailed(f"{self}.__migrate__ raised {describe(error)}") from error
        if not isinstance(new, dict):
            raise MigrationFailed(f"{self}.__migrate__ returned {brief(new)}. It must return a dict of every field.")
        return {**{mark: node[mark] for mark in _MARKS[1:] if mark in node}, **new}

    def check_migrated(self, block: Block) -> None:
        for field in self.missing_fields(block):
            raise Invalid(
                f"{self}.__migrate__ returned no {field.key!r}.",
                "It must return every field: defaults are not applied to its result.",
                Code.MISSING_FIELD,
                field=field.name,
                name=field.key,
            )

    def allocate(self, count: int) -> list[Any]:
        if not self._is_introduced:
            self.access.introduce([*self.fields.saved, *(n for n in self.fields.transient if n not in ALWAYS_UNSAVED)])
            self._is_introduced = True
        return self.access.allocate(count)

    def fill(self, instances: list[Any], block: Block, columns: Sequence[list[Any]]) -> None:
        plan = self._plan(block.keys, block.marks)
        ordered = [columns[index] for index in plan.order]
        plan.assign(instances, ordered[: plan.field_count])
        if len(ordered) > plan.field_count:
            self.access.assign(instances, plan.names[plan.field_count :], ordered[plan.field_count :])
        self.give_defaults(instances, plan.defaults)

    def finish(self, instances: list[Any], block: Block, columns: Sequence[list[Any]]) -> None:
        self.give_defaults(instances, self._plan(block.keys, block.marks).factories)
        try:
            for instance in instances if self.access.finish else ():
                self.access.finish(instance)  # type: ignore[misc]
        except (AttributeError, LookupError, TypeError, ValueError) as error:  # A flagged mismatch can be anything.
            raise Invalid(f"this {self} cannot be made from what is stored ({describe(error)}).") from error

    def give_defaults(self, instances: list[Any], defaults: list[tuple[str, Default]]) -> None:
        for name, default in defaults:
            self.access.assign(instances, (name,), [self._defaults(name, default, instances)])

    def _defaults(self, name: str, default: Default, instances: Sequence[Any]) -> list[Any]:
        try:
            return [default.make(instance) for instance in instances]
        except Exception as error:
            raise ProviderFailed(f"the default of {self}.{name} raised {describe(error)}") from error

    def name_of(self, key: str) -> str:
        """The attribute that a stored key stands for."""
        saved = self.fields.saved.values()
        exact = (field.name for field in saved if field.key == key)
        loose = (field.name for field in saved if self._policy.pascal and loosely(field.key) == loosely(str(key)))
        return next(exact, None) or next(loose, str(key))

    def step(self, block: Block, column: int, index: int) -> str:
        return "." + self.name_of(block.keys[column])


class NamedTupleRecord(Record):
    identity = False

    def stages(self, block: Block) -> Stages:
        return Stages(creation=tuple(range(len(block.keys))), fills=False)

    def build(self, block: Block, columns: Sequence[list[Any]]) -> list[Any]:
        plan = self._plan(block.keys, block.marks)
        table = {name: columns[index] for name, index in zip(plan.names, plan.order, strict=True)}
        table.update((name, self._defaults(name, default, range(block.size))) for name, default in plan.defaults)
        ordered = [table.get(name) or [None] * block.size for name in self.cls._fields]  # type: ignore[attr-defined]
        rows = zip(*ordered, strict=True) if ordered else repeat((), block.size)
        made: list[Any] = list(map(tuple.__new__, repeat(self.cls), rows))
        extra = plan.names[plan.field_count :]
        self.access.assign(made, extra, [table[name] for name in extra])
        return made


def _marks_of(node: dict[str, Any]) -> Marks:
    if type(node.get(PICKLED, "")) is not str:
        raise Invalid(f"{PICKLED} must be text, not {brief(node[PICKLED])}.")
    return tuple((mark, node[mark] if mark == PICKLED else _names(node, mark)) for mark in _MARKS[1:] if mark in node)


def _names(node: dict[str, Any], mark: str) -> tuple[str, ...]:
    names = node.get(mark, [])
    if type(names) is not list or not all(type(name) is str for name in names):
        raise Invalid(f"{mark} must be a list of field names, not {brief(names)}.")
    return tuple(names)
