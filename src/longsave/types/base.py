"""What every kind of value must be able to do. All methods work on many values at once."""

from __future__ import annotations

import reprlib
from abc import abstractmethod
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

from longsave.data.columns import Block, Form

if TYPE_CHECKING:
    from longsave.types.declared import DeclaredType

LEAVE_IT_OUT = (
    "Annotate the field Transient in the class body, or name it in __transient__, and rebuild it in __after_load__. "
    "Or give the Schema a Converter."
)


class Invalid(Exception):
    """A value or its data does not fit. Whoever knows the path turns this into a `SchemaMismatch`.

    `field` takes the path one step further, into a record. `claimed_bytes` is a size that the data declares.
    """

    def __init__(self, problem: str, *, field: str | None = None, claimed_bytes: int = 0) -> None:
        super().__init__(problem)
        self.field = field
        self.claimed_bytes = claimed_bytes


def brief(value: object) -> str:
    """A short repr that cannot fail."""
    try:
        return reprlib.repr(value)
    except ValueError:  # An int with too many digits to print.
        return f"<{type(value).__name__}>"


class Codec:
    """One class of values, with the declared types of what they hold. No ABC, as that slows `isinstance`."""

    name: str
    """What `$type` calls it. Built-in names are lower case or dotted, so no game's class takes one."""
    cls: type
    writes: frozenset[type]
    """The types that its plain data can have."""
    also_reads: frozenset[type] = frozenset()
    native: type | None = None
    """The plain type that means this kind wherever it is allowed, whatever else looks like it."""
    built_in: bool = True
    """Whether the name means something without the game's code."""
    tag_inline: bool = False
    always_tagged: bool = False

    @property
    def held_types(self) -> Sequence[DeclaredType]:
        """The declared types inside it."""
        return ()

    def __str__(self) -> str:
        return self.name

    @abstractmethod
    def could_be(self, node: Any) -> bool:
        """Whether untagged data looks like this kind. Asked only to choose among a union's members."""


class Leaf(Codec):
    """A value without identity that is stored as one scalar, of type `stores`."""

    stores: type
    keyable: bool = False
    """Whether it can be a key of a JSON object."""

    @abstractmethod
    def dump(self, values: list[Any]) -> list[Any]: ...

    @abstractmethod
    def load(self, data: list[Any]) -> list[Any]: ...

    def could_be(self, node: Any) -> bool:
        try:
            self.load([node])
        except Invalid:
            return False
        return True


class Composite(Codec):
    """A value that holds others. It is split into a block of columns, and built from one."""

    identity: bool = True
    """Whether one reached twice must come back as one object."""
    fillable: bool = True
    """Whether it can exist before its content does, which is what lets it close a cycle."""
    inspects: bool = False
    """Whether making it looks inside the values of its first column, as hashing does."""

    @property
    def drops_state(self) -> bool:
        """Whether its values may have attributes that are not saved."""
        return False

    def without_transients(self, value: Any) -> Any:
        """A shallow copy that has only what a load would give it before `__after_load__`."""
        return value

    @abstractmethod
    def split(self, values: list[Any]) -> tuple[Block, Sequence[DeclaredType]] | None:
        """The values' content, and the declared type of each column. None if their layouts differ."""

    def layout_of(self, value: Any) -> Hashable:
        """Values with equal layouts can be split together."""
        return None

    @abstractmethod
    def unpack(self, nodes: list[Any]) -> Block | None:
        """Plain data as a block. None if the layouts differ."""

    def layout_of_node(self, node: Any) -> Hashable:
        return id(node)

    @abstractmethod
    def open(self, block: Block) -> Sequence[DeclaredType | None]:
        """Check a stored block's layout, and give the declared type of each column, or None to drop it."""

    def allocate(self, count: int) -> list[Any]:
        raise NotImplementedError

    def fill(self, instances: list[Any], block: Block, columns: Sequence[list[Any]]) -> None:
        raise NotImplementedError

    def build(self, block: Block, columns: Sequence[list[Any]]) -> list[Any]:
        instances = self.allocate(block.size)
        self.fill(instances, block, columns)
        return instances

    def step(self, block: Block, column: int, index: int) -> str:
        """The part of a path that leads from the block's only row to one value that it holds."""
        if block.form in (Form.MAP, Form.PAIRS):
            key = brief(block.columns[0][index])
            return f"[{key}]" if column else f"[key {key}]"
        return f"[{index if block.form is Form.LIST else column}]"

    def could_be(self, node: Any) -> bool:
        try:
            block = self.unpack([node])
            return block is not None and None not in self.open(block)
        except Invalid:
            return False

    def wrong_layout(self, found: object) -> Invalid:
        return Invalid(f"expected {self}, but the data is {brief(found)}. If its type changed, add a Migration.")
