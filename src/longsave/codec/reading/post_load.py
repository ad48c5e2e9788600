"""One load of one value: its options, and what is left to do once a reader has been through the data."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct

from longsave.codec.noted.note import Note
from longsave.codec.noted.origins import Origins
from longsave.codec.reading.batches import Pending, resolved
from longsave.codec.reading.builder import Builder
from longsave.errors import SaveError, Warn
from longsave.limits import Budget
from longsave.types.base import Composite, Invalid, brief
from longsave.types.contracts import enforce
from longsave.types.declared import Contracts, DeclaredType
from longsave.types.kinds.converters import Converted
from longsave.types.kinds.hashing import are_steady, rehash
from longsave.types.paths import PathStep, mismatch
from longsave.types.records.record import Record
from longsave.types.walker import Walk, check, fits, hook_failed


class Options(Struct, frozen=True, kw_only=True):
    """`lenient` takes the values that the file flags as breaking their annotations, and scalars of `tolerated` types.

    `linked` has the objects that other providers have loaded, by their link ids, and gets this one's. `links` has
    the link id for the `id` of each linked list or dict. `on_migrate` is told if a record's `__migrate__` runs.
    `knew_hooks` says that the data is not from longsave 1, which ignored pickling hooks. `note` is the data's note
    of types, if today's types would take some of it for other classes. Only its `origins` have any effect.
    """

    budget: Budget
    warn: Warn
    on_migrate: Callable[[], object] = lambda: None
    runs_hooks: bool = True
    lenient: bool = False
    knew_hooks: bool = False
    note: Note | None = None
    origins: Origins | None = None
    was_migrated: bool = False
    tolerated: frozenset[type] = frozenset()
    linked: dict[str, Any] = {}
    links: dict[int, str] = {}
    keeps_alive: Any = None  # The linked lists and dicts, which a migration may drop, so that their ids stay theirs.


class Findings:
    """What one reader gathers. None of it has any effect until `finish`, so another reader may start afresh."""

    def __init__(self, options: Options) -> None:
        self.options, self.builder = options, Builder(options.budget.limits)
        self.contracts: list[tuple[Contracts, list[Any]]] = []
        self.needs_full_check = False
        self.held_twice: dict[tuple[DeclaredType, int], Any] = {}
        """Values that were built for another declared type than this one, which holds them too."""
        self.has_mismatches = self.has_migrated = False
        self.ready: list[tuple[DeclaredType, Any]] = []
        """The game's own objects that stood in the data."""
        self.dropped: dict[tuple[str, str], None] = {}
        self.once_built: list[Callable[[], object]] = []
        self._offered: dict[str, Any] = {}

    def linked(self, node: Any, codec: Composite) -> list[Any]:
        """The object that another provider has made of this data, if there is one."""
        link = self.options.links.get(id(node))
        found = [self.options.linked[link]] if link in self.options.linked else []
        return [value for value in found if codec.identity and isinstance(value, codec.cls)]

    def offer(self, node: Any, codec: Composite, value: Any) -> None:
        # A converted value and its content may have one node, which stands for the outer of the two.
        link = self.options.links.get(id(node))
        if link is not None and codec.identity and (link not in self._offered or isinstance(codec, Converted)):
            self._offered[link] = value

    def finish(self, root: DeclaredType, top: Any) -> Any:
        try:
            hooked = self.builder.run(top)
            (value,) = resolved([top])
            self._complete()
            self._check(root, value)
            if self.options.runs_hooks:
                self._run_hooks(root, value, hooked)
            for link, made in zip(self._offered, resolved([*self._offered.values()]), strict=True):
                self.options.linked.setdefault(link, made)
        finally:
            self.builder.close()
        if self.has_migrated:
            self.options.on_migrate()
        for record, key in self.dropped:
            self.options.warn(f"dropped the stored field {brief(key)}, which {record} no longer has.")
        return value

    def _complete(self) -> None:
        for complete in self.once_built:
            complete()
        for batch in self.builder.batches:
            if isinstance(batch.codec, Record) and (link := batch.codec.access.link) is not None:
                for value in [each.value for each in batch.pending if each.is_done] if batch.pending else batch.values:
                    link(value)

    def _check(self, root: DeclaredType, value: Any) -> None:
        is_suspect = self.needs_full_check or bool(self.ready)
        for (declared, _), held in self.held_twice.items():
            is_suspect = is_suspect or not fits(declared, *resolved([held]))
        for contracts, values in self.contracts:
            try:
                enforce(contracts, [each for each in resolved(values) if type(each) is not Pending])
            except Invalid:  # The walker finds the path, unless only a dropped field held the value.
                is_suspect = True
        if is_suspect:
            check(root, value, lenient=self.has_mismatches and self.options.lenient)

    def _run_hooks(self, root: DeclaredType, value: Any, hooked: list[tuple[Record, Any]]) -> None:
        values = resolved([node for _, node in hooked])
        records = {id(made): (codec, node, made) for (codec, node), made in zip(hooked, values, strict=True)}
        self._run_each("__after_load__", records.values())
        if any(codec.after_load and not are_steady([record]) for codec, _, record in records.values()):
            self._rehash()
        self._run_each("__check__", records.values())
        given = {id(held): None for each in self.ready for held, _, _ in Walk().visits(*each)}
        for held, entry, at in Walk(lenient=True).visits(root, value) if given else ():
            if id(held) in given and id(held) not in records:
                _run_check(entry.codec, held, at)

    def _run_each(self, name: str, records: Iterable[tuple[Record, Any, Any]]) -> None:
        for codec, node, record in records:
            hook = codec.after_load if name == "__after_load__" else codec.check
            if hook is not None and isinstance(record, codec.cls):
                try:
                    hook(record)
                except Exception as error:
                    raise hook_failed(codec, name, error, self.builder.steps_to(node), record) from error

    def _rehash(self) -> None:
        """`__after_load__` may have set what a `__hash__` uses, such as a cached hash."""
        batches = [batch for batch in self.builder.batches if batch.stages.hashes and batch.stages.fills]
        try:
            rehash([holder for batch in batches for holder in resolved(batch.values) if type(holder) is not Pending])
        except Invalid as invalid:
            raise mismatch(invalid, None, None) from invalid.__cause__


def _run_check(codec: Any, record: Any, at: PathStep | None) -> None:
    if isinstance(codec, Record) and codec.check is not None:
        try:
            codec.check(record)
        except SaveError:
            raise
        except Exception as error:
            raise hook_failed(codec, "__check__", error, at, record) from error
