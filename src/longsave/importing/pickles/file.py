"""One pickle, from its bytes to today's objects."""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from longsave.codec.model import Model
from longsave.codec.reading.post_load import Findings, Options
from longsave.codec.reading.reader import Reader
from longsave.errors import Code, SchemaMismatch
from longsave.importing.old_file import Target
from longsave.importing.pickles.fitting import Fitting, Tags, Untagging
from longsave.importing.pickles.graph import Call, Entries, Global
from longsave.importing.pickles.names import Names
from longsave.importing.pickles.opcodes import read_graph
from longsave.importing.pickles.translation import Translation
from longsave.limits import Budget
from longsave.schema.schema import Schema, model_of
from longsave.types.context import Context
from longsave.types.paths import shown


class PickleFile:
    def __init__(self, raw: bytes, budget: Budget) -> None:
        (self.root, self._is_python_2), self._budget = read_graph(raw, budget), budget
        self._tags = Tags()
        self._translations: list[Translation] = []
        self._unconverted: dict[Schema[Any], Model] = {}

    def entries(self) -> dict[str, Any] | None:
        match self.root:
            case Entries(pairs) | Call(Global("collections.OrderedDict"), (), entries=pairs):
                return Entries(pairs).by_name()
        return None

    def plain(self, value: Any, target: Target) -> tuple[Any, dict[str, Any]]:
        schemas = [*filter(None, [target.schema]), *target.others]
        models = list(map(self._without_converters, schemas))
        listing = [each for model in models for each in model.settings.types]
        names = Names([model.compiler for model in models], listing, target.changes, self._budget)
        translation = Translation(names, target.changes, self._budget, schemas[0].naming == "pascal")
        self._translations.append(translation)
        top = [translation.run(value)]
        if target.changes.has_steps:
            untagging = Untagging(self._tags, _by_id(translation.links), target.changes, models[0].root.anything)
            untagging.run([(top, 0, None if target.schema is None else models[0].root)])
        return top[0], translation.links

    def _without_converters(self, schema: Schema[Any]) -> Model:
        """A pickle holds the attributes of an object, and not what its Converter would make of it."""
        if schema not in self._unconverted:
            model, converted = model_of(schema), [converter.type for converter in schema.converters]
            settings = replace(model.settings, converters=(), types=(*schema.types, *converted))
            self._unconverted[schema] = Model(settings) if converted else model
        return self._unconverted[schema]

    def load(self, schema: Schema[Any], data: Any, links: dict[str, Any], options: Options, is_migrated: bool) -> Any:
        model, unconverted = model_of(schema), self._without_converters(schema).root.anything
        guessed_keys = {key: name for each in self._translations for key, name in each.guessed_keys.items()}
        top, by_id = [data], _by_id(links)
        fitting = Fitting(self._tags, by_id, guessed_keys, model.root.anything, unconverted, self._is_python_2)
        fitting.run(top, model.root, not is_migrated)
        if fitting.converted or len(self._translations) > 1 or is_migrated:
            options = replace(options, links=by_id, keeps_alive=links)
        try:
            if fitting.converted:
                context = Context()
                context.budget = options.budget
                with context.active():
                    findings, nodes = Findings(options), [holder[key] for holder, key in fitting.converted]
                    made = findings.finish(unconverted, Reader(findings).read(unconverted, nodes))
                for (holder, key), value in zip(fitting.converted, made, strict=True):
                    holder[key] = value
            return model.parse(top[0], options)
        except SchemaMismatch as error:
            raise self._explained(error) from error.__cause__

    def _explained(self, error: SchemaMismatch) -> SchemaMismatch:
        """With the module that the pickle gives, and the ways out that an import has."""
        foreign = {tag: path for each in self._translations for tag, path in each.foreign.items()}
        if error.code is Code.UNKNOWN_FIELD:
            error.args = (f"{error} If the game still sets this attribute, annotate it in the class body.",)
        if error.code is not Code.UNKNOWN_CLASS or error.name not in foreign:
            return error
        if error.name.startswith("pickle:"):
            problem = f"the pickle has {foreign[error.name]}, which cannot be imported."
            hint = (
                "If it is a class of the game's, list it in Schema(types=[...]). Otherwise make its attribute "
                "transient, or take it out with a Migration."
            )
        else:
            problem = f"the pickle names {foreign[error.name]!r}, which the schema does not have."
            hint = (
                f"If it is a class that was renamed, give that __save_name__ = {error.name!r}. If it exists, list its "
                "package in Schema(types=[...])."
            )
        at = {"path": error.path, "record": error.record, "field": error.field, "name": foreign[error.name]}
        return SchemaMismatch(problem, hint=hint, code=error.code, **at).within(f"at {shown(error.path)}")  # type: ignore[arg-type]


def _by_id(links: dict[str, Any]) -> dict[int, str]:
    return {id(node): link for link, node in links.items()}
