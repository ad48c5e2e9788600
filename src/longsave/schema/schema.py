"""`Schema`, and turning values into plain data and back."""

from __future__ import annotations

import builtins
import copy
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from types import GenericAlias, ModuleType
from typing import TYPE_CHECKING, Annotated, Any, ForwardRef, Generic, Literal, TypeVar, get_args, get_origin, overload

from msgspec.structs import replace

from longsave.codec.model import Model
from longsave.codec.noted.class_defaults import check_not_renamed
from longsave.codec.noted.note import Note
from longsave.codec.noted.origins import Origins
from longsave.codec.reading.post_load import Options
from longsave.codec.writing.together import write
from longsave.data.collector import collector_paused
from longsave.data.document import Document, Traits
from longsave.data.expand import expand
from longsave.data.links import fingerprint, split_links
from longsave.errors import RegistrationsInvalid, SaveError, SchemaMismatch, Warn
from longsave.limits import Budget, Limits
from longsave.schema.actions import check_reach, may_move, renames_in
from longsave.schema.columns import migrate_columns
from longsave.schema.edits import unflag_numbers
from longsave.schema.migration import Chain, Migration, Step, check_version, listed, run_step
from longsave.types.annotations import names_of_caller
from longsave.types.compiler import Settings
from longsave.types.kinds.converters import Converter
from longsave.types.listing.classes import check_listing, descendants, listed_classes
from longsave.types.listing.content import tables_of
from longsave.types.listing.functions import check_functions
from longsave.types.records.record import Policy

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")

_NO_LIMIT = Limits(max_memory=1 << 62)


class Schema(Generic[T]):
    """A type, the version of its saved form, and the migrations that lead there. Immutable.

    `types` lists the classes, modules and packages that a save may name besides those that the annotations
    reach, and `functions` the functions, or the classes, modules and packages that define them. `content` has tables
    of the game's fixed objects, which are saved by id. `extra="ignore"` drops stored fields that a record no longer
    has, with a warning.
    `naming="pascal"` stores `is_magic` as `IsMagic`.
    """

    __slots__ = ("_chain", "_model", "_settings")

    def __init__(
        self,
        type: TypeForm[T],
        *,
        version: int = 1,
        migrations: Iterable[Migration] = (),
        types: Iterable[builtins.type | ModuleType] = (),
        functions: Iterable[Any] = (),
        content: Mapping[str, Any] | None = None,
        converters: Iterable[Converter[Any]] = (),
        extra: Literal["error", "ignore"] = "error",
        naming: Literal["pascal"] | None = None,
        allow_nan: bool = False,
    ) -> None:
        named, converting = listed(types, "types"), listed(converters, "converters")
        callbacks, tables = listed(functions, "functions"), tables_of({} if content is None else content)
        check_listing(named)
        check_functions(callbacks)
        if extra not in ("error", "ignore") or naming not in (None, "pascal"):
            raise RegistrationsInvalid('extra is "error" or "ignore", and naming is None or "pascal".')
        if len({each.type for each in converting if isinstance(each, Converter)}) < len(converting):
            raise RegistrationsInvalid("converters lists Converter objects, one for each class.")
        policy = Policy(extra == "ignore", naming == "pascal")
        self._model = Model(Settings(type, named, callbacks, tables, converting, policy, allow_nan, names_of_caller()))
        self._chain = Chain(version, migrations, Migration, partial(_has_migrate_hooks, self._model))
        self._settings = (type, named, converting, extra, naming, allow_nan, callbacks, dict(content or {}))

    def __repr__(self) -> str:
        name = self.type.__name__ if isinstance(self.type, builtins.type) else self.type
        return f"Schema({name}, version={self.version})"

    @property
    def type(self) -> Any:
        """The class or annotation of the values."""
        return self._settings[0]

    @property
    def version(self) -> int:
        """The version that is written, and the newest that is read."""
        return self._chain.version

    @property
    def migrations(self) -> tuple[Migration, ...]:
        """The steps, as they were given."""
        return tuple(self._chain.steps.values())

    @property
    def types(self) -> tuple[builtins.type | ModuleType, ...]:
        """The listed classes, modules and packages."""
        return self._settings[1]

    @property
    def functions(self) -> tuple[Any, ...]:
        """The listed functions, classes, modules and packages."""
        return self._settings[6]

    @property
    def content(self) -> Mapping[str, Any]:
        """The content tables, as they were given."""
        return dict(self._settings[7])

    @property
    def converters(self) -> tuple[Converter[Any], ...]:
        """The converters, as they were given."""
        return self._settings[2]

    @property
    def extra(self) -> Literal["error", "ignore"]:
        """What becomes of a stored field that its record no longer has."""
        return self._settings[3]

    @property
    def naming(self) -> Literal["pascal"] | None:
        """How field names are stored."""
        return self._settings[4]

    @property
    def allow_nan(self) -> bool:
        """Whether any float may be NaN."""
        return self._settings[5]


def _has_migrate_hooks(model: Model) -> bool:
    allowed = [declared.allowed for declared in model.compiler.reachable_types([model.root])]
    classes = [cls for each in allowed for cls in (*each.codecs, *each.bases)] + listed_classes(model.settings.types)
    return any(hasattr(cls, "__migrate__") for cls in [*classes, *descendants(classes)])


def model_of(schema: Schema[Any]) -> Model:
    return schema._model


def chain_of(schema: Schema[Any]) -> Chain[Migration]:
    return schema._chain


def dict_of(key_type: Any, values: Schema[Any]) -> Schema[Any]:
    """A dict of that schema's values, with its settings. The migrations are still those of one value."""
    annotation: Any = GenericAlias(dict, (key_type, values.type))
    schema = copy.copy(values)
    schema._model = Model(replace(values._model.settings, annotation=annotation))
    schema._settings = (annotation, *values._settings[1:])
    return schema


def as_schema(given: Any) -> Schema[Any]:
    """A bare type is a schema at version 1."""
    if isinstance(given, Schema):
        return given
    try:
        hash(given)
    except TypeError:
        return Schema(given)
    return _schema_of_type(given) or Schema(given)


@lru_cache(maxsize=256)
def _schema_of_type(annotation: Any) -> Schema[Any] | None:
    """None for one like `list["Node"]`, which means something else to each caller."""
    return None if _has_text(annotation) else Schema(annotation)


def _has_text(annotation: Any) -> bool:
    origin, arguments = get_origin(annotation), get_args(annotation)
    inner = () if origin is Literal else arguments[:1] if origin is Annotated else arguments
    return isinstance(annotation, str | ForwardRef) or any(map(_has_text, inner))


def log_warning(message: str) -> None:
    logging.getLogger("longsave").warning("%s", message)


def migrate(schema: Schema[Any], data: Any, version: int, target: int | None = None) -> Any:
    """Plain data of `version` brought to `target`, by default today's version. `data` is used up."""
    for step in chain_of(schema).route(version, target):
        data = run_step(step, data)
    return data


def load(
    schema: Schema[T],
    document: Document,
    version: int,
    limits: Limits,
    warn: Warn,
    on_migrate: Callable[[], object] = lambda: None,
) -> T:
    """`on_migrate` is called if a record's `__migrate__` runs."""
    return load_with(schema, document, version, Options(budget=Budget(limits), warn=warn, on_migrate=on_migrate))


def load_with(schema: Schema[T], document: Document, version: int, options: Options) -> T:
    model, traits = model_of(schema), document.traits or Traits()
    value: T
    with collector_paused():
        steps = chain_of(schema).route(version)
        options = with_stored_types(schema, document, version, options)
        try:
            if traits.types and (lost := model.lost_defaults(traits.types)):
                data, options = _migrated(document, steps, options)
                check_not_renamed(data, lost, Note.parse(traits.types).unnamed_records())
                value = model.parse(data, options)
            elif options.note or traits.has_links or (steps and (traits.has_mismatches or document.columns is None)):
                value = model.parse(*_migrated(document, steps, options))
            elif not steps:
                value = model.read(document, options)
            else:
                assert document.columns is not None
                columns, left = migrate_columns(document.columns, steps)
                document = Document.of_columns(columns) if left != steps else document
                value = model.parse(*_migrated(document, left, options)) if left else model.read(document, options)
        except SchemaMismatch as error:
            if steps:
                error.within(f"after migrating from version {version}")
            raise
    return value


def with_stored_types(schema: Schema[Any], document: Document, version: int, options: Options) -> Options:
    if document.traits is None or document.traits.types is None:
        return options
    note, steps = document.traits.types, chain_of(schema).route(version)
    actions = [action for step in steps for action in step.actions]
    check_reach(actions, lambda: Note.parse(note).unnamed_records())
    needed = model_of(schema).loosened(note, tuple(renames_in(actions)), options.was_migrated or may_move(actions))
    return replace(options, note=needed, was_migrated=options.was_migrated or bool(steps), knew_hooks=True)


def _migrated(document: Document, steps: Sequence[Step], options: Options) -> tuple[Any, Options]:
    data, links = split_links(document.plain())
    options = replace(options, origins=options.note and Origins(options.note, data))
    if steps and options.lenient and document.traits is not None and document.traits.has_mismatches:
        data, tolerated = unflag_numbers(data)
        options = replace(options, tolerated=tolerated)
    for step in steps:
        data = run_step(step, data)
    return data, replace(options, links={id(node): link for link, node in links.items()}, keeps_alive=links)


def changes_links(schema: Schema[Any], document: Document, version: int) -> bool:
    """Whether its migrations change an object that other providers hold too. They run on a copy, to find out."""
    data, links = split_links(document.plain())
    data = unflag_numbers(data)[0]
    before = fingerprint(list(links.values()))
    try:
        migrate(schema, data, version)
    except SaveError:  # The load will say so.
        return True
    return fingerprint(list(links.values())) != before


def rebuild(schema: Schema[T], document: Document, linked: dict[str, Any] | None = None) -> T:
    """What a load would give of data that was just written. Values written together share one `linked`."""
    options = Options(budget=Budget(_NO_LIMIT), warn=log_warning, lenient=True, linked={} if linked is None else linked)
    return load_with(schema, document, schema.version, options)


def to_data(value: Any, schema: Any) -> Any:
    """The plain data of `value`, deeply checked: what it looks like in a JSON save, with shared values shared."""
    with collector_paused():
        return expand(write(model_of(as_schema(schema)), value).columns)


@overload
def parse(data: Any, schema: Schema[T], *, version: int | None = None) -> T: ...
@overload
def parse(data: Any, schema: TypeForm[T], *, version: int | None = None) -> T: ...
def parse(data: Any, schema: Any, *, version: int | None = None) -> Any:
    """The value that plain data stands for, deeply checked, with defaults filled and hooks run.

    The data may hold ready values anywhere, such as a Decimal or a record. Only a `__migrate__` can change it. Data
    of an older `version` is migrated first.
    """
    known = as_schema(schema)
    if version is not None:
        check_version(version, "the version of the data")
        return load(known, Document.of_plain(data), version, Limits(), log_warning)
    return model_of(known).parse(data, Options(budget=Budget(Limits()), warn=log_warning))
