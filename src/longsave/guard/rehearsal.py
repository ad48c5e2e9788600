"""Running a release's migrations as a load would, while watching what each action finds."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from longsave.data.plain import NODES, TYPE, copy_plain, nodes
from longsave.errors import MigrationFailed
from longsave.guard.game import Game, SaveData
from longsave.guard.origins import Origin, Origins, Site
from longsave.schema.actions import each
from longsave.schema.migration import Migration, Step, run_step
from longsave.schema.paths import content, parse_path, spots, spots_in
from longsave.schema.running import Action, ReadyAction
from longsave.schema.schema import Schema, chain_of
from longsave.shapes.shape import MAPPINGS

_CREATING = ("add_default", "set_value")
_CONVERTING = ("convert", "remap")
_CHANGING = (*_CONVERTING, "set_value")


class Aim:
    """What became of one ready action's path, over all releases.

    `is_expected` says that it ran on a release frozen at the version that its step starts from, and
    `is_hidden` that the path went where the types do not say what there is. `passed_over` has the subclasses
    that an `each` left as they were, and whether that is surely a mistake.
    """

    def __init__(self, action: ReadyAction, step: Step, provider: str | None, release: str) -> None:
        self.action, self.step, self.provider, self.release = action, step, provider, release
        self.has_hit = self.is_expected = self.is_hidden = False
        self.options: set[str] = set()
        self.dead_end: Any = None
        self.passed_over: dict[str, bool] = {}

    def __str__(self) -> str:
        owner = "SaveMigration" if self.provider is None else "Migration"
        return f"{self.action!r}, in {owner}({self.step.from_version}),"


Aims = dict[tuple[str | None, int, int], Aim]


class Rehearsal:
    """`touched` are the sites whose values an action was aimed at. `is_opaque`: some may have reached anything."""

    def __init__(self, game: Game, release: str, versions: dict[str | None, int], aims: Aims) -> None:
        self._game, self._release, self._versions, self._aims = game, release, versions, aims
        self._origins = Origins()
        self.touched: set[Site] = set()
        self.is_opaque = self.has_functions = False

    def whole_save(self, save: SaveData, version: int, origins: Origins) -> SaveData:
        self._origins = origins
        steps = self._game.chain.route(version)
        for step in steps:
            for key, need in step.needs.items():
                target = need.version if isinstance(need, Schema) else need
                if key in save and save[key]["version"] != target:
                    known = self._game.parts.get(key)
                    schema = need if isinstance(need, Schema) else None if known is None else known.schema
                    if schema is None or save[key]["version"] > target:
                        raise MigrationFailed(f"{step!r} needs {key!r} at version {target}, and nothing leads there.")
                    _unshare(save, key)
                    self.provider(key, schema, save[key], origins, target)
            save = self._run(step, None, save)
            if not isinstance(save, dict) or not all(map(_is_part, save.values())):
                raise MigrationFailed(f'{step!r} must leave the save as {{key: {{"version": n, "data": ...}}}}.')
        for key in reversed(list(save)) if steps else ():
            _unshare(save, key)
        return save

    def provider(
        self, key: str, schema: Schema[Any], part: dict[str, Any], origins: Origins, target: int | None = None
    ) -> None:
        self._origins = origins
        for step in chain_of(schema).route(part["version"], target):
            part.update(data=self._run(step, key, part["data"]), version=step.to)

    def only_by_class(self, steps: Iterable[Step], part: dict[str, Any], origins: Origins) -> None:
        """For an object that may be anywhere, which only `each` is sure to find."""
        self._origins = origins
        owners = {id(step): key for key, today in self._game.parts.items() for step in today.schema.migrations}
        for step in steps:
            actions = [a for a in step.actions if isinstance(a, ReadyAction) and a.verb == "each"]
            watched = [self._watched(action, step, owners.get(id(step))) for action in actions]
            part["data"] = run_step(Migration(step.from_version, *watched, to=step.to), part["data"])

    def _run(self, step: Step, provider: str | None, data: Any) -> Any:
        watched = [self._watched(action, step, provider) for action in step.actions]
        return run_step(Migration(step.from_version, *watched, to=step.to), data)

    def _watched(self, action: Action, step: Step, provider: str | None, by_class: bool = False) -> Action:
        if not isinstance(action, ReadyAction) or action.path is None:
            self.has_functions = True
            self.is_opaque |= not by_class
            return action
        self.has_functions |= action.verb == "convert"
        inner = [self._watched(each_action, step, provider, True) for each_action in action.inner]
        real: Any = each(action.names, *inner) if inner else action

        def apply(data: Any) -> Any:
            aim = self._aims.setdefault((provider, id(step), id(action)), Aim(action, step, provider, self._release))
            if self._versions.get(provider) == step.from_version:
                aim.is_expected, aim.release = True, self._release
            if inner:
                self._follow_classes(aim, data)
            else:
                self._follow(aim, data)
                self.is_opaque |= aim.is_hidden and not by_class
            return real.apply(data)

        return ReadyAction(repr(action), apply)

    def _follow_classes(self, aim: Aim, data: Any) -> None:
        records = [node for node in nodes(data) if type(node) is dict and type(node.get(TYPE)) is str]
        aim.has_hit |= any(record[TYPE] in aim.action.names for record in records)
        for record in records:
            origin = self._origins.of_value(record)
            if origin is not None and not _base_names(origin).isdisjoint(aim.action.names):
                for action in _skipping(record, aim.action, aim.step):
                    is_certain = isinstance(action, ReadyAction) and action.verb in _CONVERTING
                    aim.passed_over[record[TYPE]] = is_certain or aim.passed_over.get(record[TYPE], False)

    def _follow(self, aim: Aim, data: Any) -> None:
        origins, steps = self._origins, parse_path(aim.action.path or "")
        found: list[tuple[Any, Any]] = [([data], 0)]
        for number, step in enumerate(steps, 1):
            holders = [content(holder[key], step) for holder, key in found]
            for spot, node in zip(found, holders, strict=True):
                origin = origins.of_value(node) or origins.was_at(*spot)
                is_free = origin is not None and step is not None and origin.member.name in MAPPINGS
                aim.is_hidden |= is_free or id(node) in origins.open_nodes or (origin is not None and origin.is_open)
                aim.is_hidden |= type(step) is int and origin is not None and not origin.member.fixed
            holders = list({id(node): node for node in holders if type(node) in NODES}.values())
            found = [spot for node in holders for spot in spots_in(node, step)]
            may_create = aim.action.verb in _CREATING and number == len(steps) and isinstance(step, str)
            if may_create and any(type(node) is dict for node in holders):
                break
            if not found:
                if holders:
                    aim.dead_end = step
                    aim.options = {key for node in holders if type(node) is dict for key in node}
                return
        aim.has_hit = True
        for holder, key in found if aim.action.verb in _CHANGING else ():
            value = content(holder[key])
            if (origin := origins.of_value(value) or origins.was_at(holder, key)) is not None:
                provider, site = origin.site
                self.touched.update((provider, site + step) for step in ("", "[*]", "[key]"))
                self.touched.update(outer.site for outer in filter(None, [origins.converted.get(origin)]))


def _base_names(origin: Origin) -> set[str]:
    shape = origin.shape
    return {shape.stored_name(key) for key, known in shape.classes.items() if origin.member.name in known.subclasses}


def _skipping(record: dict[str, Any], by_class: ReadyAction, step: Step) -> Iterator[Action]:
    """The actions of an `each` that may change values, and whose like no `each` of the step runs on this record.

    A field that is left unrenamed or missing shows anyway, when the record is held against today's shape.
    """
    its_own = [each for each in step.actions if isinstance(each, ReadyAction) and record[TYPE] in each.names]
    paths = {getattr(action, "path", None) for own in its_own for action in own.inner}
    for action in by_class.inner if by_class not in its_own and None not in paths else ():
        if not isinstance(action, ReadyAction) or action.path is None:
            if not its_own:
                yield action
        elif action.verb in _CHANGING and action.path not in (TYPE, *paths):
            steps = parse_path(action.path)
            if not steps or spots(record, steps):
                yield action


def _unshare(save: SaveData, key: str) -> None:
    """A step may give the same data to two providers, and a load then migrates a copy for each."""
    others = {id(node) for node in nodes([part for other, part in save.items() if other != key])}
    if not others.isdisjoint(map(id, nodes(save[key]))):
        save[key] = copy_plain(save[key])


def _is_part(part: Any) -> bool:
    return isinstance(part, dict) and part.keys() == {"version", "data"} and type(part["version"]) is int
