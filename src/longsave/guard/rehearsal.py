"""Running a release's migrations as a load would, while watching what each action finds."""

from __future__ import annotations

import traceback
from collections.abc import Iterable
from typing import Any

from longsave.data.plain import NODES, TYPE, nodes
from longsave.errors import MigrationFailed
from longsave.guard.game import Game, Save
from longsave.guard.origins import Origins, Site
from longsave.guard.samples import every_value, is_container
from longsave.model.shape import MAPPINGS
from longsave.schema.actions import each
from longsave.schema.migration import Migration, Step, run_step
from longsave.schema.paths import content, parse_path, spots_in
from longsave.schema.running import Action, ReadyAction
from longsave.schema.schema import Schema, chain_of

_CREATING = ("add_default", "set_value")
_CHANGING = ("convert", "remap", "set_value")


class Aim:
    """What became of one ready action's path, over all releases.

    `is_expected` says that it ran on a release frozen at the version that its step starts from, and
    `is_hidden` that the path went where the types do not say what there is.
    """

    def __init__(self, action: ReadyAction, step: Step, provider: str | None, release: str) -> None:
        self.action, self.step, self.provider, self.release = action, step, provider, release
        self.has_hit = self.is_expected = self.is_hidden = False
        self.options: set[str] = set()
        self.dead_end: Any = None


Aims = dict[tuple[str | None, int, int], Aim]


class Rehearsal:
    """`touched` are the sites whose values an action was aimed at. `is_opaque`: some may have reached anything."""

    def __init__(self, game: Game, release: str, versions: dict[str | None, int], aims: Aims) -> None:
        self._game, self._release, self._versions, self._aims = game, release, versions, aims
        self._origins = Origins()
        self.touched: set[Site] = set()
        self.is_opaque = self.has_functions = False

    def whole_save(self, save: Save, version: int, origins: Origins) -> Save:
        self._origins = origins
        for step in self._game.chain.route(version):
            for key, need in step.needs.items():
                target = need.version if isinstance(need, Schema) else need
                if key in save and save[key]["version"] != target:
                    known = self._game.parts.get(key)
                    schema = need if isinstance(need, Schema) else None if known is None else known.schema
                    if schema is None or save[key]["version"] > target:
                        raise MigrationFailed(f"{step!r} needs {key!r} at version {target}, and nothing leads there.")
                    self.provider(key, schema, save[key], origins, target)
            save = self._run(step, None, save)
            if not isinstance(save, dict) or not all(map(_is_part, save.values())):
                raise MigrationFailed(f'{step!r} must leave the save as {{key: {{"version": n, "data": ...}}}}.')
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
        for step in steps:
            actions = [a for a in step.actions if isinstance(a, ReadyAction) and a.verb == "each"]
            watched = [self._watched(action, step, self._keys.get(id(step))) for action in actions]
            part["data"] = run_step(Migration(step.from_version, *watched, to=step.to), part["data"])

    @property
    def _keys(self) -> dict[int, str]:
        return {id(step): key for key, part in self._game.parts.items() for step in part.schema.migrations}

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
        real: Any = each(action.path, *inner) if inner else action

        def apply(data: Any) -> Any:
            aim = self._aims.setdefault((provider, id(step), id(action)), Aim(action, step, provider, self._release))
            if self._versions.get(provider) == step.from_version:
                aim.is_expected, aim.release = True, self._release
            if inner:
                aim.has_hit |= any(type(node) is dict and node.get(TYPE) == action.path for node in nodes(data))
            else:
                self._follow(aim, data)
                self.is_opaque |= aim.is_hidden and not by_class
            return real.apply(data)

        return ReadyAction(repr(action), apply)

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


def _is_part(part: Any) -> bool:
    return isinstance(part, dict) and part.keys() == {"version", "data"} and type(part["version"]) is int


def key_asked_for(error: BaseException) -> str | None:
    """The key of a KeyError, if the code spells it out, as opposed to taking it from the data."""
    cause = error.__cause__
    if not isinstance(cause, KeyError) or len(cause.args) != 1 or type(cause.args[0]) is not str:
        return None
    frames = [frame for frame, _ in traceback.walk_tb(cause.__traceback__)]
    return cause.args[0] if frames and cause.args[0] in frames[-1].f_code.co_consts else None


def is_own_fault(error: BaseException, origins: Origins) -> bool:
    """Whether code that raised on an example would raise on a real save too, whatever values that has."""
    cause = error.__cause__
    if cause is None or isinstance(cause, NameError | ImportError) or key_asked_for(error) is not None:
        return True
    if isinstance(cause, KeyError) and cause.args:
        origin = origins.of_value(cause.args[0])
        return origin is not None and not is_container(origin.member) and bool(every_value(origin.shape, origin.member))
    # What stands in for Any may be of the wrong type, but is None only if a save has None there.
    untyped = [origin for origin in origins.all if origin.is_open]
    is_excused = any(origin.value is None for origin in untyped) if "NoneType" in str(cause) else bool(untyped)
    return isinstance(cause, TypeError | AttributeError) and not is_excused
