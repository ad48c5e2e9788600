"""One declared type, and reading its values from class-free data. `writing` goes the other way."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any

from longsave.codec.noted.class_defaults import Lost, lost_defaults
from longsave.codec.noted.comparing import Comparison
from longsave.codec.noted.describing import describe
from longsave.codec.noted.note import Note
from longsave.codec.noted.reader import NotedReader
from longsave.codec.reading.column_reader import ColumnReader, NeedsPlainData, NeedsReference
from longsave.codec.reading.post_load import Findings, Options
from longsave.codec.reading.reader import Reader
from longsave.data.collector import collector_paused
from longsave.data.document import Document
from longsave.data.outline import Outline
from longsave.errors import MigrationFailed
from longsave.types.base import Codec, Invalid
from longsave.types.compiler import Compiler, Settings
from longsave.types.context import Context
from longsave.types.declared import DeclaredType

# All that makes the column reader give way. The reference reader meets the same thing, and knows its path.
_REFUSALS = (NeedsReference, Invalid, MigrationFailed, RecursionError)


class Model:
    """Nothing is looked into until it is needed, so a type may be named before all its parts are defined."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        # What the last save found out, so that the next need not start again to learn it. Neither changes a result.
        self.counts_references = True
        self.had_mismatches = False
        self.note_of_types = lru_cache(maxsize=64)(self._note_of_types)
        self.loosened = lru_cache(maxsize=64)(self._loosened)
        self.lost_defaults = lru_cache(maxsize=64)(self._lost_defaults)

    @cached_property
    def compiler(self) -> Compiler:
        return Compiler(self.settings)

    @cached_property
    def root(self) -> DeclaredType:
        """The declared type. Raises `RegistrationsInvalid` if any annotation that it leads to cannot be read."""
        first, *_ = self.compiler.reachable_types([self.compiler.root])
        return first

    @cached_property
    def outline(self) -> Outline:
        from longsave.codec.reading.outlining import outline_of  # Only large JSON needs it.

        return outline_of(self.root)

    def _note_of_types(self, used: tuple[Codec, ...]) -> str | None:
        return describe(self.root, dict.fromkeys(used))

    def _loosened(self, text: str, renames: tuple[tuple[str, str], ...], may_move: bool) -> Note | None:
        """The note, if a load needs it."""
        note, today = Note.parse(text, renames), list(self.compiler.reachable_types([self.root]))
        return note if Comparison(note, today, may_move).finds_loosening() else None

    def _lost_defaults(self, text: str) -> dict[str, Lost]:
        return {} if self.settings.policy.ignore_extra else lost_defaults(Note.parse(text), self.root.anything)

    def read(self, document: Document, options: Options) -> Any:
        with _loading(options):
            column = document.draft if document.columns is None else document.columns.root
            if column is None:
                return self._from_plain(document.plain(), options)
            tables = () if document.columns is None else document.columns.tables
            try:
                findings, top = self._by_columns(
                    options, lambda f: ColumnReader(f, tables, shared=document.shared), column
                )
            except NeedsPlainData:
                pass
            except _REFUSALS:
                column = None
            else:
                return findings.finish(self.root, top)
            return self._from_plain(document.plain(), options, by_columns=column is not None)

    def parse(self, data: Any, options: Options, *, by_columns: bool = True) -> Any:
        """Without `by_columns`, only the reference reader is used."""
        with _loading(options):
            return self._from_plain(data, options, by_columns)

    def _from_plain(self, data: Any, options: Options, by_columns: bool = True) -> Any:
        if by_columns and options.origins is None:
            try:
                findings, top = self._by_columns(options, lambda f: ColumnReader(f, is_plain=True), [data])
            except _REFUSALS:
                pass
            else:
                return findings.finish(self.root, top)
        findings = Findings(options)
        reader = Reader(findings) if options.origins is None else NotedReader(findings, options.origins)
        try:
            return findings.finish(self.root, reader.read(self.root, data))
        finally:
            findings.builder.close()

    def _by_columns(
        self, options: Options, reader: Callable[[Findings], ColumnReader], column: Any
    ) -> tuple[Findings, Any]:
        findings, unspent = Findings(options), options.budget.left
        try:
            return findings, reader(findings).read(self.root, column)
        except BaseException:
            findings.builder.close()
            options.budget.left = unspent
            raise


@contextmanager
def _loading(options: Options) -> Iterator[None]:
    context = Context()
    context.budget, context.knew_hooks = options.budget, options.knew_hooks
    with collector_paused(), context.active():
        yield
