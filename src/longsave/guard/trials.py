"""Trying examples of one frozen release against today's migrations and types."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from longsave.data.plain import copy_plain
from longsave.errors import MigrationFailed, SaveError, SchemaMismatch
from longsave.guard.blame import is_own_fault, key_asked_for
from longsave.guard.examples import Examples, Forced, Progress
from longsave.guard.findings import Findings
from longsave.guard.game import Game, SaveData
from longsave.guard.history import Release
from longsave.guard.inspection import Inspection
from longsave.guard.origins import Origins
from longsave.guard.rehearsal import Aims, Rehearsal
from longsave.guard.report import Level
from longsave.guard.samples import Samples
from longsave.saves.state.registry import MENU_KEY
from longsave.schema.migration import Step
from longsave.schema.schema import chain_of
from longsave.shapes.diff import Change, Where, compare
from longsave.shapes.shape import ANYTHING, Member, label

_MOST_VALUES = 200_000
# What running an example costs, counted in values, so that tiny ones use up the budget too.
_COST_OF_A_TRIAL, _COST_OF_A_LOOSE_CLASS = 100, 10
_MOST_NEEDED_KEYS = 16
# A mismatch does not say which kind of check refused, but in its message. No class's name can match these.
_PICKY = ("Predicate(", "the Converter for ", "Timezone(", "equal once loaded")


class _Trial(Struct):
    """One example. `save` has the parts that came through, and `starts` is what it takes to make it again."""

    starts: dict[str, Progress]
    origins: Origins
    save: SaveData
    errors: dict[str | None, SaveError]


class Trials:
    """`keys` are providers whose examples must go through the steps together."""

    def __init__(
        self, game: Game, release: Release, keys: list[str], saves: list[SaveData], aims: Aims, findings: Findings
    ) -> None:
        self._game, self._release, self._findings, self._saves = game, release, findings, saves
        versions: dict[str | None, int] = {key: part.version for key, part in release.parts.items()}
        self._rehearsal = Rehearsal(game, release.name, {**versions, None: release.version}, aims)
        self._makers = {}
        for key in keys:
            part = release.parts[key]
            real = [save[key]["data"] for save in saves if key in save and save[key]["version"] == part.version]
            self._makers[key] = Examples(key, part.shape, Samples(part.shape, real))
        self.count = self._values = 0
        self.keys_after: set[str] | None = None
        """The providers that the whole save's steps leave, if any example came through them."""
        self.was_cut_short = False

    def run(self) -> None:
        trials = list(self._cover())
        tried: set[Any] = set()
        for trial in trials:
            for forced in self._judge(trial):
                if not tried.issuperset(forced.items()):
                    tried.update(forced.items())
                    self._judge(self._try({key: start.copy() for key, start in trial.starts.items()}, forced))
        for key, maker in self._makers.items():
            self._try_loose_classes(key, maker, trials)
            if not maker.is_complete or (maker.left_out and self._needs_paths(key, maker)):
                which = ", ".join(sorted(map(label, maker.left_out))) or "its types"
                text = f"there are too many ways to reach {which} for the examples to show them all."
                self._findings.add("unchecked", "examples", key, text)
        for save in self._saves:  # A path into Any shows only here. The load of the save says if it fails.
            self._migrate({key: copy_plain(save[key]) for key in self._makers if key in save}, Origins())

    def _needs_paths(self, key: str, maker: Examples) -> bool:
        """Whether a path that no example shows could matter: a class changed that `each` cannot find."""
        if key not in self._game.parts or not maker.left_out <= maker.progress.paths.keys():
            return True
        today = self._game.parts[key].reader.shape
        owners = {change.where.owner for change in compare(maker.shape, today) if change.certain}
        return any(not today.classes[owner].plain_class for owner in owners if owner in today.classes)

    def _cover(self) -> Iterator[_Trial]:
        while not all(maker.is_complete for maker in self._makers.values()) and self._values < _MOST_VALUES:
            yield self._try({key: maker.progress for key, maker in self._makers.items()}, {})

    def _try(self, progress: dict[str, Progress], forced: Forced) -> _Trial:
        starts = {key: each.copy() for key, each in progress.items()}
        origins, save = Origins(), {key: {"version": self._release.parts[key].version} for key in self._makers}
        finished = {key: maker.make(save[key], origins, progress[key], forced) for key, maker in self._makers.items()}
        self._values += len(origins.all) + _COST_OF_A_TRIAL
        trial = _Trial(starts, origins, *self._migrate(save, origins))
        if (asked := self._key_to_add(trial)) is not None:
            for key, maker in self._makers.items():
                maker.needed_keys.append(asked)
                progress[key].done.intersection_update(starts[key].done)
            trial = self._try(progress, forced)
            for provider in self._makers if asked not in map(key_asked_for, trial.errors.values()) else ():
                text = f"a step needs a dict to have the key {asked!r}, and only a real save can show that it does."
                self._findings.add("unchecked", "step", provider, text, asked)
            return trial
        self.count += 1
        for key, maker in self._makers.items():
            maker.is_complete |= finished[key] and not forced
        self._rehearsal.touched |= origins.settle(trial.save) if not trial.errors else set()
        return trial

    def _key_to_add(self, trial: _Trial) -> str | None:
        """A step may look up a key that a dict always has. If adding it does not help, it is a misspelt field."""
        known = next(iter(self._makers.values())).needed_keys
        asked = [key for key in map(key_asked_for, trial.errors.values()) if key is not None and key not in known]
        return asked[0] if asked and len(known) < _MOST_NEEDED_KEYS else None

    def _migrate(self, save: SaveData, origins: Origins) -> tuple[SaveData, dict[str | None, SaveError]]:
        errors: dict[str | None, SaveError] = {}
        if MENU_KEY not in self._makers:
            try:
                save = self._rehearsal.whole_save(save, self._release.version, origins)
            except SaveError as error:
                return {}, {None: error}
            self.keys_after = {*save, *(self.keys_after or ())}
        for key in [key for key in save if key in self._game.parts]:
            try:
                self._rehearsal.provider(key, self._game.parts[key].schema, save[key], origins)
            except SaveError as error:
                errors[key] = error
        return {key: part for key, part in save.items() if key in self._game.parts and key not in errors}, errors

    def _judge(self, trial: _Trial) -> list[Forced]:
        for key, error in trial.errors.items():
            self._step_failed(key, error, trial.origins)
        suspects = []
        for key, part in trial.save.items():
            today, data = self._game.parts[key], copy_plain(part["data"])
            inspection = Inspection(today.reader, trial.origins, self._rehearsal.touched, self._rehearsal.has_functions)
            changes = list(inspection.run(part, today.reader.shape.root, Where()))
            self._findings.add_changes(key, changes)
            suspects += inspection.suspects
            if not changes and not trial.origins.stand_ins:
                self._load(key, data)
        return suspects

    def _step_failed(self, key: str | None, error: SaveError, origins: Origins) -> None:
        self.was_cut_short = True
        if is_own_fault(error, origins):
            self._findings.add("failure", "step", key, f"on data that this release could write, {error}")
        else:
            text = f"an example does not suit the migrations, so what they make of it is unknown: {error}"
            self._findings.add("unchecked", "step", key, f"{text.rstrip('.')}. Add a real save that has such data.")

    def _load(self, key: str, data: Any) -> None:
        """The real reader has the last word. Hooks do not run, as invented data could mislead them."""
        try:
            self._game.parts[key].model.parse(data, self._game.limits, lambda _: None, hooks=False)
        except SaveError as error:
            # An invented value need not suit a Converter or a Predicate, and that says nothing of the migrations.
            is_picky = error.__cause__ is not None or any(word in str(error) for word in _PICKY)
            is_as_made = isinstance(error, SchemaMismatch) and not self._rehearsal.has_functions
            if not (is_picky and is_as_made):
                level: Level = "unchecked" if is_picky or self._rehearsal.has_functions else "failure"
                self._findings.add(level, "example", key, f"a migrated example does not load: {error}")

    def _try_loose_classes(self, key: str, maker: Examples, trials: list[_Trial]) -> None:
        """Those that only Any can hold, and that no save shows the place of."""
        today_key = self._heir_of(key, trials)
        if today_key is None:
            return
        today = self._game.parts[today_key]
        steps: list[Step] = [] if key == MENU_KEY else [*self._game.chain.route(self._release.version)]
        with suppress(SaveError):
            steps += chain_of(today.schema).route(self._release.parts[key].version)
        for name in [name for name in maker.shape.loose if name not in maker.progress.paths]:
            loose = Examples(key, maker.shape, maker.samples, (Member(name, tagged=True),), maker.links)
            while not loose.is_complete and self._values < _MOST_VALUES:
                part: dict[str, Any] = {}
                origins = Origins()
                loose.is_complete = loose.make(part, origins, loose.progress, {})
                self.count += 1
                self._values += len(origins.all) + _COST_OF_A_LOOSE_CLASS
                try:
                    self._rehearsal.only_by_class(steps, part, origins)
                except MigrationFailed as error:
                    self._step_failed(today_key, error, origins)
                    continue
                touched = self._rehearsal.touched | origins.settle(part)
                inspection = Inspection(today.reader, origins, touched, self._rehearsal.has_functions, may_retry=False)
                changes = inspection.run(part, ANYTHING, Where(is_anywhere=True).at(name))
                self._findings.add_changes(today_key, map(self._unless_reached, changes))
            maker.is_complete &= loose.is_complete

    def _unless_reached(self, change: Change) -> Change:
        if not self._rehearsal.is_opaque or not change.certain:
            return change
        text = f"{change.text} No save shows where that class is kept, so a step may see to it."
        return replace(change, text=text, certain=False)

    def _heir_of(self, key: str, trials: list[_Trial]) -> str | None:
        """The provider that has this one's data today."""
        for trial in trials:
            for heir, part in trial.save.items():
                origin = trial.origins.of_value(part["data"])
                if origin is not None and origin.site == (key, ""):
                    return heir
        return key if key in self._game.parts else None
