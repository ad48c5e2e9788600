"""What every codec must be able to do. All methods work on many values at once."""

from __future__ import annotations

import reprlib
from abc import abstractmethod
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from longsave.data.columns import Block, Form
from longsave.errors import Code

if TYPE_CHECKING:
    from longsave.types.declared import DeclaredType

LEAVE_IT_OUT = (
    "Annotate the field Transient in the class body, or name it in __transient__, and rebuild it in __after_load__. "
    "Or give the Schema a Converter."
)
IF_IT_CHANGED = "If its type changed, add a Migration that converts it."


class Invalid(Exception):
    """A value or its data does not fit. Whoever knows the path turns this into a `SchemaMismatch`.

    `field` takes the path one step further, into a record. `name` is the stored name that has no meaning.
    `claimed_bytes` is a size that the data declares.
    """

    def __init__(
        self,
        problem: str,
        hint: str = "",
        code: Code = Code.OTHER,
        *,
        field: str | None = None,
        name: Any = None,
        claimed_bytes: int = 0,
    ) -> None:
        super().__init__(f"{problem} {hint}" if hint else problem)
        self.problem, self.hint, self.code = problem, hint, code
        self.field, self.name, self.claimed_bytes = field, name, claimed_bytes


def brief(value: object) -> str:
    """A short repr that cannot fail."""
    try:
        return reprlib.repr(value)
    except Exception:  # An int with too many digits to print, or an object that is not whole yet.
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
    """The plain type that means this codec wherever it is allowed, whatever else looks like it."""
    built_in: bool = True
    """Whether the name means something without the game's code."""
    tag_inline: bool = False
    always_tagged: bool = False
    format: int = 1
    """The first format that has it."""

    @property
    def held_types(self) -> Sequence[DeclaredType]:
        """The declared types inside it."""
        return ()

    def __str__(self) -> str:
        return self.name

    def accepts(self, value: Any) -> bool:
        """Whether a value of the right class also has the declared form, such as a tuple's length."""
        return True

    @abstractmethod
    def could_be(self, node: Any) -> bool:
        """Whether untagged data looks like this codec's. Asked only to choose among a union's members."""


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


class Stages(Struct, frozen=True):
    """How the values of one block are made. Columns are given by their numbers.

    A value comes from `allocate`, or from `build` once the columns in `creation` exist. Then `fill` gives it the other
    columns, if it `fills`, and `finish` runs the game's code, if it `finishes`. Whichever stage uses an `inspected`
    column looks into those values at any depth, and `fill` takes the items out of a `copied` one.
    An `is_record` value may be filled, and handed to the game's code, before all its fields exist.
    """

    creation: tuple[int, ...] | None = None
    inspected: tuple[int, ...] = ()
    copied: tuple[int, ...] = ()
    build_calls_game: bool = False
    fills: bool = True
    finishes: bool = False
    hashes: bool = False
    is_record: bool = False


class Composite(Codec):
    """A value that holds others. It is split into a block of columns, and built from one."""

    identity: bool = True
    """Whether one reached twice must come back as one object."""
    usual_stages: Stages = Stages()
    value_size: int = 56
    cell_size: int = 16
    """These two estimate the bytes of memory that a value takes, and that each thing which it holds adds."""

    def stages(self, block: Block) -> Stages:
        return self.usual_stages

    def is_made_from_content(self, block: Block) -> bool:
        """Whether making a value looks into what it holds, which then cannot simply hold it in turn."""
        stages = self.stages(block)
        return bool(stages.creation and stages.inspected) and not stages.hashes

    def passes_content_on(self, block: Block) -> bool:
        """Whether making a value needs what it holds to exist, though not to be whole."""
        stages = self.stages(block)
        return bool(stages.creation) and not stages.inspected

    def memory(self, block: Block) -> int:
        cells = sum(block.lengths) if block.lengths else block.size
        return block.size * self.value_size + cells * len(block.columns) * self.cell_size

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
        """The values. For a block with no `creation` columns, this is a shortcut for `allocate` and `fill`."""
        instances = self.allocate(block.size)
        self.fill(instances, block, columns)
        return instances

    def finish(self, instances: list[Any], block: Block, columns: Sequence[list[Any]]) -> None:
        raise NotImplementedError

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
        return Invalid(f"expected {self}, but the data is {brief(found)}.", IF_IT_CHANGED, Code.WRONG_TYPE)
