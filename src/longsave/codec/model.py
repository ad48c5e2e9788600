"""One declared type, and the ways between its values and class-free data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from types import ModuleType
from typing import Any

from msgspec import Struct

from longsave.codec.column_reader import ColumnReader
from longsave.codec.column_writer import ColumnWriter, holds_objects
from longsave.codec.hooks import PostLoad
from longsave.codec.reader import Reader
from longsave.codec.small_writer import SmallWriter
from longsave.data.collector import collector_paused
from longsave.data.columns import Columnar
from longsave.data.document import Document
from longsave.data.expand import expand
from longsave.data.outline import Outline
from longsave.errors import SchemaMismatch, Warn, describe
from longsave.limits import Limits
from longsave.types.annotations import names_of_caller
from longsave.types.base import Invalid
from longsave.types.compiler import Compiler
from longsave.types.declared import DeclaredType
from longsave.types.kinds.converters import Converter
from longsave.types.paths import path_of
from longsave.types.records.record import Policy
from longsave.types.walker import check, check_held_twice, steps_to

Notify = Callable[[], object]


def _nothing() -> None:
    pass


class Written(Struct, frozen=True, eq=False):
    """`maybe_shared()` gives, by id, the value's mutable parts that something outside it may hold too."""

    columns: Columnar
    maybe_shared: Callable[[], dict[int, Any]]


class Model:
    """Nothing is looked into until it is needed, so a type may be named before all its parts are defined."""

    def __init__(
        self,
        annotation: Any,
        types: Sequence[type | ModuleType] = (),
        converters: Sequence[Converter[Any]] = (),
        policy: Policy = Policy(ignore_extra=False, pascal=False),  # noqa: B008
        allow_nan: bool = False,
    ) -> None:
        self._settings = (annotation, types, converters, policy, allow_nan, names_of_caller())
        self._converters = converters

    @cached_property
    def compiler(self) -> Compiler:
        return Compiler(*self._settings)

    @cached_property
    def root(self) -> DeclaredType:
        """The declared type. Raises `RegistrationsInvalid` if any annotation that it leads to cannot be read."""
        first, *_ = self.compiler.reachable_types([self.compiler.root])
        return first

    @cached_property
    def outline(self) -> Outline:
        from longsave.codec.outlining import outline_of  # Only large JSON needs it.

        return outline_of(self.root)

    @cached_property
    def _counts_references(self) -> bool:
        return not any(holds_objects(self.compiler.codec_of(each.type, False)) for each in self._converters)

    def write(self, value: Any) -> Written:
        """Check the value and take it apart. The columns share nothing mutable with it."""
        root, small = self.root, SmallWriter()
        with suppress(Exception):  # Whatever it was, the other writer meets it again and explains it.
            return Written(small.write(root, value), small.held.copy)
        del small
        with collector_paused():
            writer, columns = self._write(value, set())
            if loose := writer.held_under_two_kinds():
                # Such a value is written with the kinds of its content, so that it reads alike under both.
                check(root, value)
                kept_alive, (writer, columns) = writer, self._write(value, loose)
                while more := writer.held_under_two_kinds() - loose:
                    loose |= more
                    writer, columns = self._write(value, loose)
                del kept_alive
                if any(type(held) is dict and id(held) in loose for held in writer.maybe_shared().values()):
                    check_held_twice(root, value, loose)
            if writer.may_loop_through_a_converter():
                Reader(Limits().max_bytes, lambda _: None).read(root, expand(columns))
        return Written(columns, writer.maybe_shared)

    def _write(self, value: Any, loose: set[int]) -> tuple[ColumnWriter, Columnar]:
        writer = ColumnWriter(self._counts_references, loose, lambda cls: self.compiler.codec_of(cls, True))
        try:
            return writer, writer.write(self.root, value)
        except Exception as error:
            failure = error
        check(self.root, value)
        if isinstance(failure, Invalid | RuntimeError | AssertionError):
            problem = str(failure) if isinstance(failure, Invalid) else describe(failure)
            raise SchemaMismatch(f"{problem} Did another thread change the state meanwhile?") from failure
        raise failure

    def read(
        self, document: Document, limits: Limits, warn: Warn, *, hooks: bool = True, on_migrate: Notify = _nothing
    ) -> Any:
        """`on_migrate` is called whenever a record's `__migrate__` has run."""
        with collector_paused():
            if document.columns is not None:
                attempt = self._quickly(ColumnReader(document.columns.tables), document.columns.root)
            elif document.draft is not None:
                attempt = self._quickly(ColumnReader(), document.draft)
            else:
                attempt = None
            if attempt is None:
                return self.parse(document.plain(), limits, warn, hooks=hooks, on_migrate=on_migrate)
            return self._finished(*attempt, hooks)

    def parse(self, data: Any, limits: Limits, warn: Warn, *, hooks: bool = True, on_migrate: Notify = _nothing) -> Any:
        with collector_paused():
            attempt = self._quickly(ColumnReader(may_share=True), [data])
            return self._finished(*attempt or self.carefully(data, limits, warn, on_migrate), hooks)

    def carefully(self, data: Any, limits: Limits, warn: Warn, on_migrate: Notify = _nothing) -> tuple[Any, PostLoad]:
        reader = Reader(limits.max_bytes, warn, on_migrate)
        return reader.read(self.root, data), reader.post_load

    def _quickly(self, reader: ColumnReader, column: Any) -> tuple[Any, PostLoad] | None:
        root = self.root
        with suppress(Exception):  # Whatever it was, the careful reader meets it again and explains it.
            return reader.read(root, column), reader.post_load
        return None

    def _finished(self, value: Any, post_load: PostLoad, hooks: bool) -> Any:
        try:
            post_load.run(self.root, value, hooks=hooks)
        except Invalid as invalid:
            raise SchemaMismatch(str(invalid), value=value) from invalid.__cause__
        return value

    def path_to(self, value: Any, target: Any) -> str:
        return path_of(steps_to(self.root, value, target))
