"""Dicts and their relatives."""

from __future__ import annotations

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING, Any

from longsave.data.columns import Block, Form, Marks, Scalars, Tag, consume, cut, descend, joined
from longsave.data.expand import is_text
from longsave.data.plain import FACTORY, ITEMS, PAIRS, is_mark, unescape
from longsave.types.base import Composite, Invalid, Leaf, Stages, brief
from longsave.types.context import current
from longsave.types.kinds.hashing import check_keys, hashing_failed
from longsave.types.kinds.scalars import INT_KEY

if TYPE_CHECKING:
    from longsave.types.declared import DeclaredType

MAPPING_CLASSES: tuple[type, ...] = (dict, OrderedDict, Counter, defaultdict)

_WITH_FACTORY = (ITEMS, FACTORY)
_WITH_ATTRIBUTES = (ITEMS, "$attributes")


class DictCodec(Composite):
    """An object, if every key can be read back from text. Otherwise a list of pairs."""

    writes = frozenset({dict})
    usual_stages = Stages(inspected=(0,), hashes=True)
    value_size, cell_size = 184, 24

    def __init__(self, cls: Any, key: DeclaredType, value: DeclaredType) -> None:
        self.name = "dict" if cls is dict else f"collections.{cls.__name__}"
        self.cls, self.key, self.value = cls, key, value
        self.native = dict if cls is dict else None
        self._values_of = cls.values
        self._update = OrderedDict.update if cls is OrderedDict else dict.update

    def __str__(self) -> str:
        return f"{self.name}[{self.key}, {self.value}]"

    @property
    def held_types(self) -> Sequence[DeclaredType]:
        return (self.key, self.value)

    @cached_property
    def text_key(self) -> Leaf | None:
        """The codec that a key stands for when it is text."""
        entries = list(self.key.members.values())
        codec = (
            entries[0].codec if len(entries) == 1 else self.key.members[str].codec if str in self.key.members else None
        )
        return codec if isinstance(codec, Leaf) and codec.keyable else None

    @cached_property
    def text_type(self) -> DeclaredType:
        return self.key.read_as(INT_KEY) if self.text_key and self.text_key.cls is int else self.key

    def _are_text(self, keys: list[Any]) -> bool:
        if self.text_key is None:
            return False
        try:
            entries = list(map(self.key.dispatch, set(map(type, keys))))
        except Invalid:  # The key itself is dealt with, at its own path, when its turn comes.
            return False
        if not all(entry.codec is self.text_key and entry.tag is Tag.HIDDEN for entry in entries):
            return False
        if self.key.looks_at_values and not all(map(self.key.accepts, keys)):
            return False
        return self.text_key.cls is not int or not keys or (min(keys) >= -(1 << 63) and max(keys) < 1 << 63)

    def _marks_of(self, value: Any) -> Marks:
        return ()

    def layout_of(self, value: Any) -> Hashable:
        return self._are_text(list(value)), self._marks_of(value)

    def split(self, values: list[Any]) -> tuple[Block, Sequence[DeclaredType]] | None:
        keys = joined(values)
        as_text = self._are_text(keys)
        may_differ = self.cls is defaultdict or (not as_text and self.text_key is not None)
        if may_differ and len(values) > 1 and len(set(map(self.layout_of, values))) > 1:
            return None
        if not as_text and not self.key.has_steady_hashes:
            check_keys(self.key, values, keys)
        columns = [keys, joined(map(self._values_of, values))]
        form, marks = Form.MAP if as_text else Form.PAIRS, self._marks_of(values[0])
        return Block(form, len(values), columns, marks=marks, lengths=list(map(len, values))), self.held_types

    def unpack(self, nodes: list[Any]) -> Block | None:
        if type(nodes[0]) is not dict:
            raise self.wrong_layout(nodes[0])
        keys = joined(nodes)
        if set(map(type, keys)) <= {str} and "$" not in "".join(keys):
            columns = [keys, joined(map(dict.values, nodes))]
            return Block(Form.MAP, len(nodes), columns, lengths=list(map(len, nodes)))
        if len(nodes) > 1:
            return None
        (node,) = nodes
        marks = tuple((key, value) for key, value in node.items() if is_mark(key) and key != PAIRS)
        pairs = [[unescape(k) if type(k) is str else k, v] for k, v in node.items() if not is_mark(k)]
        form = Form.MAP if all(type(key) is str for key, _ in pairs) else Form.PAIRS
        if PAIRS in node:
            stored = node[PAIRS]
            if type(stored) is not list or not all(type(p) in (list, tuple) and len(p) == 2 for p in stored):
                raise Invalid(f"{PAIRS} must be a list of [key, value] lists.")
            form, pairs = Form.PAIRS, [*stored, *pairs]
        columns = [[key for key, _ in pairs], [value for _, value in pairs]]
        return Block(form, 1, columns, marks=marks, lengths=[len(pairs)])

    def open(self, block: Block) -> Sequence[DeclaredType | None]:
        if block.form not in (Form.MAP, Form.PAIRS):
            raise self.wrong_layout(block.form)
        for key, _ in block.marks:
            if key != FACTORY or self.cls is not defaultdict:
                raise Invalid(f"{key!r} has no meaning in a {self.name}. Write a key of your own as '${key}'.")
        if block.form is Form.PAIRS:
            return self.held_types
        if self.text_type is self.key and not isinstance(block.columns[0], list):
            # Stored ints must load as they would from JSON, where they are text.
            if not all(is_text(c) for c in descend(block.columns[0]) if isinstance(c, Scalars)):
                raise self.wrong_layout("keyed by ints")
        return (self.text_type, self.value)

    def allocate(self, count: int) -> list[Any]:
        return [self.cls() for _ in range(count)]

    def fill(self, instances: list[Any], block: Block, columns: Sequence[list[Any]]) -> None:
        keys, values = columns
        try:
            consume(map(self._update, instances, map(zip, cut(keys, block.lengths), cut(values, block.lengths))))
        except Exception as error:
            raise hashing_failed(error) from error
        if sum(map(len, instances)) != len(keys):
            raise Invalid(f"two of the keys {brief(keys)} are equal once loaded, so an entry would be lost.")


class AttributedDictCodec(DictCodec):
    """An OrderedDict or a Counter. One with attributes has them beside a plain dict: `{"$items", "$attributes"}`."""

    def __init__(self, cls: Any, key: DeclaredType, value: DeclaredType, plain: Callable[[], DeclaredType]) -> None:
        super().__init__(cls, key, value)
        self._plain = plain

    def layout_of(self, value: Any) -> Hashable:
        return None if vars(value) else super().layout_of(value)

    def split(self, values: list[Any]) -> tuple[Block, Sequence[DeclaredType]] | None:
        count = sum(map(bool, map(vars, values)))
        if count < len(values):
            return None if count else super().split(values)
        current().require_format_2()
        current().stop_counting_references()
        columns = [current().results(dict, values), [self._checked(vars(value)) for value in values]]
        return Block(Form.OBJECT, len(values), columns, _WITH_ATTRIBUTES), (self._plain(), self.value.anything)

    def _checked(self, attributes: Any) -> Any:
        """Its methods are called while it loads, so no attribute may stand in for one."""
        if type(attributes) is not dict or any(type(name) is not str or hasattr(self.cls, name) for name in attributes):
            raise Invalid(f"a {self.name} cannot have the attributes {brief(attributes)}.", "None may hide a method.")
        return attributes

    def unpack(self, nodes: list[Any]) -> Block | None:
        if type(nodes[0]) is dict and nodes[0].keys() == set(_WITH_ATTRIBUTES):
            columns = [[nodes[0][key]] for key in _WITH_ATTRIBUTES]
            return None if nodes[1:] else Block(Form.OBJECT, 1, columns, _WITH_ATTRIBUTES)
        return super().unpack(nodes)

    def open(self, block: Block) -> Sequence[DeclaredType | None]:
        if block.keys == _WITH_ATTRIBUTES and not block.marks:
            return self._plain(), self.value.anything
        return super().open(block)

    def stages(self, block: Block) -> Stages:
        return Stages(copied=(0, 1)) if block.keys else self.usual_stages

    def fill(self, instances: list[Any], block: Block, columns: Sequence[list[Any]]) -> None:
        if not block.keys:
            super().fill(instances, block, columns)
            return
        for instance, items, attributes in zip(instances, *columns, strict=True):
            self._update(instance, items)
            vars(instance).update(self._checked(attributes))

    def step(self, block: Block, column: int, index: int) -> str:
        return ("", ".__dict__")[column] if block.keys else super().step(block, column, index)


class DefaultDictCodec(DictCodec):
    """A class as the factory is stored by name, unless it is the declared type of the values.

    Any other factory is a value of its own, beside a plain dict: `{"$items": {...}, "$factory": ...}`.
    """

    def __init__(self, key: DeclaredType, value: DeclaredType, plain: Callable[[], DeclaredType]) -> None:
        super().__init__(defaultdict, key, value)
        self._plain = plain

    @cached_property
    def usual_factory(self) -> type | None:
        classes = [entry.codec.cls for entry in self.value.members.values()]
        return classes[0] if len(classes) == 1 or classes == [float, int] else None

    def layout_of(self, value: Any) -> Hashable:
        return None if _has_other_factory(value) else super().layout_of(value)

    def split(self, values: list[Any]) -> tuple[Block, Sequence[DeclaredType]] | None:
        others = sum(map(_has_other_factory, values))
        if others < len(values):
            return None if others else super().split(values)
        current().require_format_2()
        columns = [current().results(dict, values), [value.default_factory for value in values]]
        return Block(Form.OBJECT, len(values), columns, _WITH_FACTORY), (self._plain(), self.value.anything)

    def _marks_of(self, value: defaultdict[Any, Any]) -> Marks:
        factory: Any = value.default_factory
        if factory is None:
            return ((FACTORY, None),)
        return () if factory is self.usual_factory else ((FACTORY, self.value.name_of_class(factory)),)

    def unpack(self, nodes: list[Any]) -> Block | None:
        if type(nodes[0]) is dict and nodes[0].keys() == set(_WITH_FACTORY):
            return None if nodes[1:] else Block(Form.OBJECT, 1, [[nodes[0][k]] for k in _WITH_FACTORY], _WITH_FACTORY)
        return super().unpack(nodes)

    def open(self, block: Block) -> Sequence[DeclaredType | None]:
        if block.keys == _WITH_FACTORY and not block.marks:
            return self._plain(), self.value.anything
        held_types = super().open(block)
        self._factory(block)
        return held_types

    def stages(self, block: Block) -> Stages:
        return Stages(copied=(0,)) if block.keys else self.usual_stages

    def _factory(self, block: Block) -> type | None:
        if not block.marks:
            return self.usual_factory
        name = block.marks[0][1]
        if name is not None and type(name) is not str:
            raise Invalid(f"{FACTORY} must be the name of a class, not {brief(name)}.")
        return None if name is None else self.value.class_named(name)

    def fill(self, instances: list[Any], block: Block, columns: Sequence[list[Any]]) -> None:
        if not block.keys:
            consume(map(setattr, instances, repeat("default_factory"), repeat(self._factory(block))))
            super().fill(instances, block, columns)
        elif all(map(callable, columns[1])):
            consume(map(defaultdict.__init__, instances, columns[1], columns[0]))
        else:
            raise Invalid(f"the {FACTORY} of a defaultdict must be a function.")

    def step(self, block: Block, column: int, index: int) -> str:
        return ("", ".default_factory")[column] if block.keys else super().step(block, column, index)


def _has_other_factory(value: defaultdict[Any, Any]) -> bool:
    return not isinstance(value.default_factory, type | None)
