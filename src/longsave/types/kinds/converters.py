"""Saving a class by turning it into something savable."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from longsave.data.columns import Block, Form
from longsave.data.plain import NODES, SCALARS, VALUE
from longsave.errors import Code, RegistrationsInvalid, TooLarge, describe
from longsave.types.base import Composite, Invalid, Leaf, Stages, brief
from longsave.types.context import Restart, current
from longsave.types.naming import save_name
from longsave.types.records.access import class_attribute

if TYPE_CHECKING:
    from longsave.types.declared import DeclaredType

T = TypeVar("T")

_MAX_NESTING = 2000


@dataclass(frozen=True)
class Converter(Generic[T]):
    """Saves instances of `type` as values of `stored_as`, which may be any savable type.

    `to_data(instance)` gives such a value, and `from_data(value)` makes the instance again. A save calls
    only the first, so test the pair with `durable.verify_roundtrip`.
    """

    type: type[T]
    stored_as: Any
    to_data: Callable[[T], Any]
    from_data: Callable[[Any], T]

    def __post_init__(self) -> None:
        if not isinstance(self.type, type) or not callable(self.to_data) or not callable(self.from_data):
            raise RegistrationsInvalid(
                "a Converter takes a class, the type that it is stored as, and two functions, in that order."
            )


@dataclass(frozen=True)
class BuiltInConverter(Converter[T]):
    """One of ours, which calls none of the game's code.

    It `is_shallow` if `from_data` only passes on what the stored tuple holds, so that it may close any cycle. It
    `reaches_further` if `to_data` gives objects to which the value has no reference of its own. `size` estimates the
    memory of one value. `identity` is given where the class's hash does not tell it.
    """

    is_shallow: bool = False
    reaches_further: bool = False
    format: int = 2
    size: int = 128
    identity: bool | None = None


def note_nesting(value: T, held: Iterable[Any]) -> T:
    """Refuse a long chain of values in C that hold each other directly: freeing it would overflow the stack."""
    known: dict[int, tuple[int, Any]] = current().once(note_nesting, dict)
    depth = 1 + max((known[key][0] for key in known.keys() & map(id, held)), default=0)
    if depth > _MAX_NESTING:
        raise Invalid(
            f"more than {_MAX_NESTING:,} values such as a {type(value).__name__} are nested directly in each other."
        )
    known[id(value)] = (depth, value)
    return value


class Converted(Composite):
    def __init__(self, converter: Converter[Any], stored: Callable[[], DeclaredType], name: str | None = None) -> None:
        """A `name` is given for the built-in ones. `stored` is called late, as it may refer to this class."""
        cls = self.cls = converter.type
        self.name, self.built_in = name or save_name(cls), name is not None
        # What is hashed by value is a value, like a Decimal, and which copy it is does not matter.
        self.identity = class_attribute(cls, "__hash__") in (None, object.__hash__)
        self._converter, self._stored = converter, stored
        self._known: set[type] = {cls}
        ours = converter if isinstance(converter, BuiltInConverter) else None
        self.usual_stages = Stages(
            creation=(0,), inspected=() if ours and ours.is_shallow else (0,), build_calls_game=not ours, fills=False
        )
        if ours:
            self.format, self.value_size = ours.format, ours.size
            self.identity = self.identity if ours.identity is None else ours.identity

    @cached_property
    def stored(self) -> DeclaredType:
        return self._stored()

    @cached_property
    def writes(self) -> frozenset[type]:  # type: ignore[override]
        return SCALARS | NODES if self._is_stored_as_itself() else self.stored.writes

    @cached_property
    def also_reads(self) -> frozenset[type]:  # type: ignore[override]
        return SCALARS | NODES if self._is_stored_as_itself() else self.stored.reads | {dict}

    def _is_stored_as_itself(self) -> bool:
        """As with `stored_as=Link | None`, where what its data can be depends on what its data can be."""
        reached = [self]
        for outer in reached:
            inner = [codec for codec, _ in outer.stored.allowed.codecs.values() if isinstance(codec, Converted)]
            if self in inner:
                return True
            reached += [codec for codec in inner if codec not in reached]
        return False

    @property
    def held_types(self) -> Sequence[DeclaredType]:
        return (self.stored,)

    @cached_property
    def _reaches_further(self) -> bool:
        if isinstance(self._converter, BuiltInConverter):
            return self._converter.reaches_further
        stored = self.stored
        return bool(stored.allowed.bases) or not all(isinstance(each.codec, Leaf) for each in stored.members.values())

    def split(self, values: list[Any]) -> tuple[Block, Sequence[DeclaredType]]:
        context = current()
        if self._reaches_further:
            context.stop_counting_references()
        if self.built_in:
            return Block(Form.SAME, len(values), [self._apply("to_data", values)]), self.held_types
        data = context.results(context.once((self._converter.to_data, self.cls), lambda: self._to_data), values)
        if not self._known.issuperset(map(type, values)):
            for value, stored in zip(values, data, strict=True):
                self._check_subclass(type(value), stored)
        return Block(Form.SAME, len(values), [data]), self.held_types

    def _check_subclass(self, cls: type, stored: Any) -> None:
        """A subclass may come back as its base. Only `from_data` can tell, and it must never see live objects."""
        made = self._converter.from_data
        if cls in self._known:
            return
        if not isinstance(made, type) or isinstance(class_attribute(made, "__new__"), staticmethod):
            made = type(self._apply("from_data", [copy.deepcopy(stored)])[0]) if _holds_no_objects(stored) else cls
        if made is not cls:
            raise Invalid(
                f"this {cls.__name__} would come back from the Converter for {self} as a {made.__name__}.",
                f"Fix from_data, or add a Converter for {cls.__name__}.",
                Code.UNSAVABLE,
            )
        self._known.add(cls)

    def _to_data(self, value: Any) -> Any:
        return self._apply("to_data", [value])[0]

    def _apply(self, direction: str, values: list[Any]) -> list[Any]:
        function = getattr(self._converter, direction)
        try:
            return [function(value) for value in values]
        except (Invalid, TooLarge, Restart, MemoryError):
            raise
        except Exception as error:
            if self.built_in:
                raise Invalid(f"{brief(values[0])} is not a valid {self} ({describe(error)}).") from error
            problem = f"the {direction} of the Converter for {self} raised {describe(error)}"
            raise Invalid(problem, code=Code.HOOK_FAILED) from error

    def unpack(self, nodes: list[Any]) -> Block:
        if type(nodes[0]) is dict:
            nodes = [node[VALUE] if len(node) == 1 and VALUE in node else node for node in nodes]
        return Block(Form.SAME, len(nodes), [nodes])

    def open(self, block: Block) -> Sequence[DeclaredType | None]:
        if block.form is not Form.SAME:
            raise self.wrong_layout(block.form)
        return self.held_types

    def build(self, block: Block, columns: Sequence[list[Any]]) -> list[Any]:
        values = self._apply("from_data", columns[0])
        for cls in set(map(type, values)):
            if not issubclass(cls, self.cls):
                raise Invalid(f"the from_data of the Converter for {self} returned a {cls.__name__}.")
        return values if self.usual_stages.inspected else list(map(note_nesting, values, columns[0]))

    def step(self, block: Block, column: int, index: int) -> str:
        return ""

    def could_be(self, node: Any) -> bool:
        return type(node) in self.stored.reads


def _holds_no_objects(data: Any) -> bool:
    found = {id(data): data}
    waiting = [data]
    for item in waiting:
        if type(item) in (list, tuple, dict):
            inside = {id(each): each for each in (*item, *(item.values() if type(item) is dict else ()))}
            waiting += [each for key, each in inside.items() if key not in found]
            found |= inside
        elif type(item) not in SCALARS and type(item) is not bytes:
            return False
    return True
