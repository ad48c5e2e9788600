"""Having the loader run a release's migrations, while watching what each action finds."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from longsave.archive.chunks.tree import Description
from longsave.data.plain import NODES, PAIRS, TYPE, nodes
from longsave.guard.examples.origins import Origins, Site
from longsave.guard.game import Game, SaveData
from longsave.guard.history import Release
from longsave.guard.worlds import stand_in
from longsave.saves.state.upgrading import SaveMigration
from longsave.schema.actions import each
from longsave.schema.migration import Migration, Step, run_step
from longsave.schema.paths import content, parse_path, spots_in
from longsave.schema.running import Action, ReadyAction
from longsave.schema.schema import Schema, migrate
from longsave.shapes.shape import MAPPINGS, Definition

CHANGING = ("convert", "remap", "set_value")
_NO_CLASS = Definition("absent")
_CREATING = ("add_default", "set_value")


@dataclass
class Aim:
    """What became of one ready action's path, over all releases.

    `is_expected` says that it ran on a release frozen at the version that its step starts from, and `is_hidden`
    that the path went where the types do not say what there is. `options` are the keys beside its `dead_end`.
    """

    action: ReadyAction
    step: Step
    provider: str | None
    release: str
    has_hit: bool = False
    is_expected: bool = False
    is_hidden: bool = False
    dead_end: Any = None
    options: set[str] = field(default_factory=set)


Aims = dict[tuple[str | None, int, int], Aim]


class DryRun:
    """`touched` are the sites whose values an action was aimed at. `is_opaque`: some may have reached anything."""

    def __init__(self, game: Game, release: Release, aims: Aims) -> None:
        self._game, self._release, self._aims = game, release, aims
        self._origins, self._latest = Origins(), dict[str, Any]()
        self.touched: set[Site] = set()
        self.is_opaque = self.has_functions = False

    def begin(self, save: SaveData, origins: Origins) -> None:
        self._origins, self._latest = origins, {key: part["data"] for key, part in save.items()}

    def whole_save(self, save: SaveData) -> SaveData:
        steps = []
        for step in self._game.chain.route(self._release.version):
            needs = {key: self._needed(key, need) for key, need in step.needs.items()}
            watched = self._watched_step(step, None)
            steps.append(SaveMigration(step.from_version, *watched, to=step.to, needs=needs))
        if not steps:
            return save
        # These steps can move a world, and never see its chunks.
        worlds = {key.encode().hex()[:200]: key for key in save if self._release.parts[key].keys is not None}
        given = save | {key: {**save[key], "data": stand_in(name)} for name, key in worlds.items()}
        self.begin(given, self._origins)
        moved = self._game.migrate_whole(given, self._release.version, steps)
        for key, part in moved.items():
            if (world := Description.from_data(part["data"])) is not None and world.world in worlds:
                moved[key] = save[worlds[world.world]]
                self._latest[key] = moved[key]["data"]
        return moved

    def provider(self, key: str, part: dict[str, Any]) -> Any:
        self._origins.copied(self._latest[key], part["data"])
        self._latest[key], schema = part["data"], self._game.parts[key].schema
        watched, data = self._watched_schema(key, schema, schema.version), part["data"]
        if not self._game.parts[key].is_split or type(data) is not dict:
            return migrate(watched, data, part["version"])
        for holder, at in [*((pair, 1) for pair in data.get(PAIRS, ())), *((data, k) for k in data if k != PAIRS)]:
            self._latest[key] = holder[at]
            holder[at] = migrate(watched, holder[at], part["version"])
        return data

    def by_class(self, step: Step, provider: str | None, data: Any) -> Any:
        """For an object that may be anywhere, which only `each` is sure to find."""
        actions = [self._watched(action, step, provider) for action in step.actions if getattr(action, "names", ())]
        return run_step(Migration(step.from_version, *actions, to=step.to), data)

    def _needed(self, key: str, need: int | Schema[Any]) -> int | Schema[Any]:
        if isinstance(need, Schema):
            return self._watched_schema(key, need, need.version)
        return self._watched_schema(key, self._game.parts[key].schema, need) if key in self._game.parts else need

    def _watched_schema(self, key: str, schema: Schema[Any], version: int) -> Schema[Any]:
        steps = [step for step in schema.migrations if step.to <= version]
        watched = [Migration(s.from_version, *self._watched_step(s, key), to=s.to) for s in steps]
        return Schema(object, version=version, migrations=watched)

    def _watched_step(self, step: Step, provider: str | None) -> list[Action]:
        def by_key(data: Any) -> dict[str, Any]:
            return {key: part["data"] for key, part in data.items()} if provider is None else {provider: data}

        def enter(data: Any) -> None:
            for key, now in by_key(data).items():
                self._origins.copied(self._latest[key], now)

        def leave(data: Any) -> None:
            is_save = isinstance(data, dict) and all(
                isinstance(part, dict) and "data" in part for part in data.values()
            )
            self._latest.update(by_key(data) if provider is not None or is_save else {})

        return [enter, *(self._watched(action, step, provider) for action in step.actions), leave]

    def _watched(self, action: Action, step: Step, provider: str | None, by_class: bool = False) -> Action:
        is_function = not isinstance(action, ReadyAction) or action.path is None
        inner = [self._watched(each_action, step, provider, True) for each_action in getattr(action, "inner", ())]
        real: Any = each(action.names, *inner) if isinstance(action, ReadyAction) and inner else action
        frozen = self._release if provider is None else self._release.parts.get(provider)

        def apply(data: Any) -> Any:
            self.has_functions |= is_function or real.verb == "convert"
            self.is_opaque |= is_function and not by_class
            if not isinstance(action, ReadyAction):
                return data if (new := action(data)) is None else new
            if not is_function:
                name = self._release.name
                aim = self._aims.setdefault((provider, id(step), id(action)), Aim(action, step, provider, name))
                if frozen is not None and frozen.version == step.from_version:
                    aim.is_expected, aim.release = True, name
                if inner:
                    aim.has_hit |= any(type(node) is dict and node.get(TYPE) in action.names for node in nodes(data))
                else:
                    self._follow(aim, data)
                    self.is_opaque |= aim.is_hidden and not by_class
            return real.apply(data)

        return ReadyAction(getattr(action, "__qualname__", None) or repr(action), apply)

    def _follow(self, aim: Aim, data: Any) -> None:
        origins, steps = self._origins, parse_path(aim.action.path or "")
        found: list[tuple[Any, Any]] = [([data], 0)]
        for number, step in enumerate(steps, 1):
            holders = [content(holder[key], step) for holder, key in found]
            for spot, node in zip(found, holders, strict=True):
                if (origin := origins.of_value(node) or origins.was_at(*spot)) is not None:
                    aim.is_hidden |= origin.is_open or (step is not None and origin.member.name in MAPPINGS)
                    aim.is_hidden |= bool(origin.shape.classes.get(origin.member.name, _NO_CLASS).hooks)
                    aim.is_hidden |= type(step) is int and not origin.member.fixed
            holders = list({id(node): node for node in holders if type(node) in NODES}.values())
            found = [spot for node in holders for spot in spots_in(node, step)]
            may_create = aim.action.verb in _CREATING and number == len(steps) and isinstance(step, str)
            if may_create and any(type(node) is dict for node in holders):
                break
            if not found:
                if holders:
                    aim.dead_end, aim.options = step, {key for node in holders if type(node) is dict for key in node}
                return
        aim.has_hit = True
        for holder, key in found if aim.action.verb in CHANGING else ():
            if (origin := origins.of_value(content(holder[key])) or origins.was_at(holder, key)) is not None:
                self.touched.update((origin.site[0], origin.site[1] + step) for step in ("", "[*]", "[key]"))
