"""Saving a class by turning it into something savable."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from longsave.data.columns import Block, Form
from longsave.data.plain import NODES, SCALARS, VALUE
from longsave.errors import RegistrationsInvalid, TooLarge, describe
from longsave.types.base import Composite, Invalid, brief
from longsave.types.naming import save_name
from longsave.types.records.access import class_attribute

if TYPE_CHECKING:
    from longsave.types.declared import DeclaredType

T = TypeVar("T")


@dataclass(frozen=True)
class Converter(Generic[T]):
    """Saves instances of `type` as values of `stored_as`, which may be any savable type.

    `to_data(instance)` gives such a value, and `from_data(value)` makes the instance again. The first
    save of a class tries both, so that a save that cannot load is refused.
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


class Converted(Composite):
    fillable = False
    inspects = True

    def __init__(self, converter: Converter[Any], stored: Callable[[], DeclaredType], name: str | None = None) -> None:
        """A `name` is given for the built-in ones. `stored` is called late, as it may refer to this class."""
        cls = self.cls = converter.type
        self.name, self.built_in = name or save_name(cls), name is not None
        # What is hashed by value is a value, like a Decimal, and which copy it is does not matter.
        self.identity = class_attribute(cls, "__hash__") in (None, object.__hash__)
        self._converter, self._stored = converter, stored
        self._tried: set[type] = set()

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

    def split(self, values: list[Any]) -> tuple[Block, Sequence[DeclaredType]]:
        if not self.built_in and not self._tried.issuperset(map(type, values)):
            for value in values:
                if type(value) not in self._tried:
                    self._try(value)
        return Block(Form.SAME, len(values), [self._apply("to_data", values)]), self.held_types

    def _try(self, value: Any) -> None:
        (again,) = self._apply("from_data", self._apply("to_data", [value]))
        if type(again) is not type(value):
            raise Invalid(
                f"this {type(value).__name__} would come back from the Converter for {self} as a "
                f"{type(again).__name__}. Mend from_data, or add a Converter for {type(value).__name__}."
            )
        self._tried.add(type(value))

    def _apply(self, direction: str, values: list[Any]) -> list[Any]:
        function = getattr(self._converter, direction)
        try:
            return [function(value) for value in values]
        except (Invalid, TooLarge):
            raise
        except Exception as error:
            if self.built_in:
                raise Invalid(f"{brief(values[0])} is not a valid {self} ({describe(error)}).") from error
            raise Invalid(f"the {direction} of the Converter for {self} raised {describe(error)}") from error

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
        return values

    def step(self, block: Block, column: int, index: int) -> str:
        return ""

    def could_be(self, node: Any) -> bool:
        return type(node) in self.stored.reads
