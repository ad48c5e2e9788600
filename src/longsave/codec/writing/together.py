"""Taking values apart into columns. The values of one save are written together, as they may share objects."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

from msgspec import Struct

from longsave.codec.model import Model
from longsave.codec.writing.column_writer import ColumnWriter
from longsave.codec.writing.cycles import check_creation_cycles, check_passing_cycles
from longsave.codec.writing.sharing import link_ids, mutability_test
from longsave.data.collector import collector_paused
from longsave.data.columns import Columnar
from longsave.data.document import Document, Traits
from longsave.errors import Code, SchemaMismatch, describe
from longsave.types.base import Invalid, brief
from longsave.types.context import Context, Restart
from longsave.types.declared import DeclaredType
from longsave.types.paths import PathStep, mismatch, path_of, shown
from longsave.types.records.record import Record
from longsave.types.walker import Walk, check_held_twice, hook_failed, refusal, steps_to


class Job(Struct, frozen=True, eq=False):
    """`in_errors` adds the value's `name` to an error. One that `is_exclusive` may share nothing mutable."""

    model: Model
    value: Any
    in_errors: Callable[[], AbstractContextManager[object]] = nullcontext
    name: str = "the value"
    is_exclusive: bool = False


class Written(Struct, frozen=True, eq=False):
    """The columns share nothing mutable with the value.

    `held` gives, by id, its mutable parts that something outside it may hold too. `mismatches` tells apart the spots
    at which a value breaks its annotation, and `warnings` words some of those. `memory` estimates what loading it
    takes. `links` has the objects that other values of the save hold too, by link id.
    """

    columns: Columnar
    traits: Traits
    held: Callable[[], dict[int, Any]]
    mismatches: frozenset[Any]
    warnings: Callable[[set[Any]], list[str]]
    memory: int
    links: dict[str, Any]

    @property
    def document(self) -> Document:
        return Document.of_columns(self.columns, self.traits)


def write(model: Model, value: Any, *, lenient: bool = False, for_digest: bool = False) -> Written:
    """Check the value and take it apart."""
    context = Context(counts_references=model.counts_references, for_digest=for_digest)
    return write_together([Job(model, value)], context, lenient=lenient)[0]


def write_together(
    jobs: Sequence[Job],
    context: Context | None = None,
    *,
    lenient: bool = False,
    pinned: Mapping[str, Any] = {},
    link_prefix: str = "",
) -> list[Written]:
    """An object that several of the values hold gets a link id. One in `pinned` keeps the id that it has there."""
    context = context or Context(counts_references=all(job.model.counts_references for job in jobs))
    context.is_savable = _Savable()
    reviews = context.reviews = context.reviews or []
    attempts = [_Attempt(job, context, lenient) for job in jobs]
    with collector_paused(), context.active():
        while True:
            try:
                for attempt in attempts:
                    attempt.gather()
                for review in reviews:
                    review()
                links = _links(attempts, pinned, link_prefix) if jobs[1:] or pinned else {}
                written = [attempt.finish({} if attempt.job.is_exclusive else links) for attempt in attempts]
                break
            except Restart:
                continue
            finally:
                for attempt in attempts:
                    attempt.close()
        checked: set[int] = set()
        for attempt in attempts:
            attempt.run_checks(checked)
    return written


def _links(attempts: list[_Attempt], pinned: Mapping[str, Any], prefix: str) -> dict[int, str]:
    held = [each.writer.held() for each in attempts]
    if any(each.job.is_exclusive for each in attempts):
        _check_exclusive([each.job for each in attempts], held)
    return link_ids(
        [own for own, each in zip(held, attempts, strict=True) if not each.job.is_exclusive], pinned, prefix
    )


def _check_exclusive(jobs: list[Job], held: list[dict[int, Any]]) -> None:
    owners: dict[int, Job] = {}
    for job, own in sorted(zip(jobs, held, strict=True), key=lambda each: each[0].is_exclusive):
        is_mutable = mutability_test(job.model.root.anything)
        common = owners.keys() & own.keys() if job.is_exclusive else ()
        for key in filter(common.__contains__, own) if common else ():
            if is_mutable(own[key]):
                raise _shared(own[key], job, owners[key])
        owners.update(dict.fromkeys(own, job))


def _shared(value: Any, job: Job, other: Job) -> SchemaMismatch:
    path, other_path = (path_of(steps_to(each.model.root, each.value, value)) for each in (job, other))
    return SchemaMismatch(
        f"one {type(value).__name__} is both at {shown(path)} of {job.name} "
        f"and at {shown(other_path)} of {other.name}.",
        hint="A chunk loads alone, so it would come back as two. Move it, copy it, store its id, or make it content.",
        code=Code.SHARED,
        path=path,
        value=value,
    )


class _Attempt:
    """Writing one value. It remembers what it has learnt when the save starts again."""

    def __init__(self, job: Job, context: Context, lenient: bool) -> None:
        self.job, self._context, self._lenient = job, context, lenient
        self._flags_mismatches = lenient and job.model.had_mismatches
        self._loose: dict[int, Any] = {}
        self._behind: dict[int, Any] = {}
        self._format = 1
        self.writer = ColumnWriter(job.model, context, self._loose, False)

    def gather(self) -> None:
        job = self.job
        with self._explained():
            self.writer = ColumnWriter(job.model, self._context, self._loose, self._flags_mismatches)
            self._behind = self._context.behind = {}
            self._context.is_copied = job.model.root.is_copied
            spent = self._context.spent
            self.writer.gather(job.value)
            self.writer.memory += self._context.spent - spent
            if more := self.writer.held_under_two_types():
                # Such a value is written with the names of its content's classes, so that it reads alike under both.
                self._loose |= more
                self._context.counts_references = False
                raise Restart
            if self._loose:
                self._check()
                check_held_twice(job.model.root, job.value, set(self._loose), self._lenient)
            check_creation_cycles(job.model.root, job.value, self.writer.shared_and_created())
            check_passing_cycles(job.model.root, job.value, self.writer.shared_and_passing())

    def finish(self, links: Mapping[int, str]) -> Written:
        writer, behind = self.writer, self._behind
        with self._explained():
            columns, linked = writer.finish(links)
        self.job.model.had_mismatches = bool(writer.mismatches)
        types = self.job.model.note_of_types(tuple(writer.used))
        is_new = self._format > 1 or writer.mismatches or linked or columns.repeats_text
        traits = Traits(2 if is_new else 1, bool(writer.mismatches), bool(linked), types=types)
        warnings = partial(_warnings, self.job, self._context)
        mismatches = frozenset(writer.mismatches)
        return Written(columns, traits, lambda: behind | writer.held(), mismatches, warnings, writer.memory, linked)

    def close(self) -> None:
        self.writer.close()

    def run_checks(self, checked: set[int]) -> None:
        job = self.job
        for codec, records in self.writer.to_check:
            for record in records:
                if id(record) not in checked:
                    checked.add(id(record))
                    try:
                        codec.check(record)  # type: ignore[misc]
                    except Exception as error:
                        with job.in_errors():
                            at = steps_to(job.model.root, job.value, record)
                            raise hook_failed(codec, "__check__", error, at, record) from error

    @contextmanager
    def _explained(self) -> Iterator[None]:
        context, counted = self._context, self._context.counts_references
        context.format = 1
        with self.job.in_errors():
            try:
                yield
            except Restart:
                self.job.model.counts_references &= counted == context.counts_references or bool(self._loose)
                raise
            except (Invalid, RuntimeError, AssertionError) as error:  # The last two come from a state that changes.
                failure = error
            else:
                self._format = max(self._format, context.format)
                return
            context.counts_references = False
            if isinstance(failure, Invalid) and failure.code is Code.WRONG_TYPE:
                if self._lenient and not self._flags_mismatches:
                    self._flags_mismatches = True
                    raise Restart
            self._check()
            problem = str(failure) if isinstance(failure, Invalid) else describe(failure)
            raise SchemaMismatch(problem, hint="Did another thread change the state meanwhile?") from failure

    def _check(self) -> None:
        walk = Walk(lenient=self._lenient)
        walk.check(self.job.model.root, self.job.value)
        if sum(_suspect_optional_state(at) for _, at, _, _ in walk.problems):
            raise Restart
        if walk.problems:
            raise refusal(walk.problems)
        if walk.mismatches and not self._flags_mismatches:
            self._flags_mismatches = True
            raise Restart


def _suspect_optional_state(at: PathStep | None) -> bool:
    """Whether the path goes through an attribute that may be left out, and that was not looked into before."""
    while at is not None:
        if isinstance(at.codec, Record):
            name, fields = at.codec.name_of(at.block.keys[at.column]), at.codec.fields
            if (name in fields.optional_state or name in fields.inherited) and name not in at.codec.suspects:
                at.codec.suspects.add(name)
                return True
        at = at.parent
    return False


class _Savable:
    """What has been found savable is not gone through again, as many attributes may lead to the same objects."""

    def __init__(self) -> None:
        self._answers: dict[tuple[int, DeclaredType], tuple[Any, bool]] = {}
        self._entered: dict[Any, Any] = {}

    def __call__(self, declared: DeclaredType, value: Any) -> bool:
        key = (id(value), declared)
        if key not in self._answers:
            self._answers[key] = (value, True)  # For an attribute that leads back to itself.
            walk = Walk(known=self._entered)
            is_savable = not any(walk.problems for _ in walk.visits(declared, value)) and not walk.problems
            self._answers[key] = (value, is_savable)
            self._entered |= walk.entered if is_savable else {}
        return self._answers[key][1]


def _warnings(job: Job, context: Context, wanted: set[Any]) -> list[str]:
    walk = Walk(lenient=True)
    context.counts_references = False
    with context.active():
        walk.check(job.model.root, job.value)
    spots = [
        (at and (at.codec, at.block.keys[at.column : at.column + 1]), declared) for declared, at, _ in walk.mismatches
    ]
    counts, firsts = Counter(spots), dict(zip(reversed(spots), reversed(walk.mismatches), strict=True))
    warnings = []
    for spot in filter(wanted.__contains__, counts):
        (declared, at, held), count = firsts[spot], counts[spot]
        more = f", as do {count - 1:,} more there" if count > 1 else ""
        problem = f"{brief(held)} does not match the annotation {declared}{more}. It was saved as it is."
        warnings.append(str(mismatch(Invalid(problem, "Fix the value, or the annotation."), at, held)))
    return warnings
