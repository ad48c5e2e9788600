"""Giving examples of one frozen release to today's loader, and judging what comes of them."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from longsave.data.plain import copy_plain
from longsave.errors import Code, MigrationFailed, SaveError, SchemaMismatch
from longsave.guard.examples.dry_run import Aims, DryRun
from longsave.guard.examples.inspection import Inspection, is_own_fault, key_asked_for
from longsave.guard.examples.making import Examples, Forced
from longsave.guard.examples.names import lost_names
from longsave.guard.examples.origins import Origins, Site
from longsave.guard.examples.samples import INVENTED_TEXT, Samples
from longsave.guard.findings import Findings
from longsave.guard.game import Game, SaveData
from longsave.guard.history import Release
from longsave.saves.state.registry import MENU_KEY
from longsave.schema.schema import chain_of
from longsave.shapes.changes import Change, What, Where
from longsave.shapes.diff import compare
from longsave.shapes.shape import ANYTHING, Member, label

_MOST_VALUES = 200_000
_COST_OF_A_TRIAL = 100  # Counted in values, so that tiny examples use up the budget too.
_MOST_NEEDED_KEYS = 16
# What an invented value may be refused for, whatever the migrations do. Lost names are tried on their own.
_PICKY = (Code.CONTRACT, Code.HOOK_FAILED, Code.UNKNOWN_CONTENT, Code.UNKNOWN_FUNCTION)


class _Trial(NamedTuple):
    """One example. `migrated` has the data of the providers that came through, and `errors` what stopped the rest."""

    origins: Origins
    migrated: dict[str, Any]
    errors: dict[str | None, SaveError]


class Trials:
    """`keys` are providers whose examples must go through the steps together."""

    def __init__(
        self, game: Game, release: Release, keys: list[str], saves: list[SaveData], aims: Aims, findings: Findings
    ) -> None:
        self._game, self._release, self._findings = game, release, findings
        self._run, self._needed_keys = DryRun(game, release, aims), list[str]()
        self._saves = [
            {key: save[key] for key in keys if key in save and save[key]["version"] == release.parts[key].version}
            for save in saves
        ]
        self._samples = {
            key: Samples(release.parts[key].shape, [save[key]["data"] for save in self._saves if key in save])
            for key in keys
        }
        self._names = {name for key in keys for names in release.parts[key].shape.names.values() for name in names}
        self._heirs: dict[str, str] = {}  # The provider that has a frozen one's data today.
        self.count = self._values = 0
        self.keys_after: set[str] | None = None
        """The providers that the whole save's steps leave, if any example came through them."""
        self.was_cut_short = False

    def try_examples(self) -> None:
        makers, trials = self._try_all({})
        # A step may look up a key that a dict always has. If adding it does not help, it is a misspelt field.
        while len(self._needed_keys) < _MOST_NEEDED_KEYS and (asked := _keys_asked_for(trials) - {*self._needed_keys}):
            self._needed_keys += sorted(asked)
            makers, trials = self._try_all({})
        for asked_key in sorted({*self._needed_keys} - _keys_asked_for(trials)):
            text = f"a step needs a dict to have the key {asked_key!r}, and only a real save can show that it does."
            for key in makers:
                self._findings.add("unchecked", "step", key, text, asked_key)
        self.count = len(trials)
        for heir, data in trials[0].migrated.items():
            if (origin := trials[0].origins.of_value(data)) is not None and not origin.site[1]:
                self._heirs.setdefault(origin.site[0], heir)
        for site, name, value in dict.fromkeys(suspect for trial in trials for suspect in self._judge(trial)):
            for trial in self._try_all({site[0]: {(site[1], name): value}})[1]:
                self._judge(trial)
        for key, maker in makers.items():
            self._try_loose_classes(key, maker)
            if self._values >= _MOST_VALUES or (maker.left_out and self._needs_paths(key, maker)):
                which = ", ".join(sorted(map(label, maker.left_out))) or "its types"
                text = f"there are too many ways to reach {which} for the examples to show them all."
                self._findings.add("unchecked", "examples", key, text)
        for save in self._saves:  # A path into Any shows only here. The load of the save says if it fails.
            self._migrate(copy_plain(save), Origins())

    def _try_all(self, forced: dict[str, Forced]) -> tuple[dict[str, Examples], list[_Trial]]:
        makers = {
            key: Examples(samples, samples.shape.root, self._needed_keys, forced.get(key))
            for key, samples in self._samples.items()
        }
        trials = list[_Trial]()
        while len(trials) < max(map(len, makers.values())) and (self._values < _MOST_VALUES or not trials):
            origins, save = Origins(), {}
            for key, maker in makers.items():
                example = maker.make(len(trials))
                origins.add(key, self._samples[key], (), example)
                save[key] = {"version": self._release.parts[key].version, "data": example.data}
            self._values += len(origins.all) + _COST_OF_A_TRIAL
            trials.append(trial := self._migrate(save, origins))
            self._run.touched |= set() if trial.errors else origins.changed_sites(trial.migrated)
        return makers, trials

    def _migrate(self, save: SaveData, origins: Origins) -> _Trial:
        trial = _Trial(origins, {}, {})
        self._run.begin(save, origins)
        if MENU_KEY not in self._samples:
            try:
                save = self._run.whole_save(save)
            except SaveError as error:
                return _Trial(origins, {}, {None: error})
            self.keys_after = {*save, *(self.keys_after or ())}
        for key in [key for key in save if key in self._game.parts]:
            try:
                trial.migrated[key] = self._run.provider(key, save[key])
            except SaveError as error:
                trial.errors[key] = error
        return trial

    def _judge(self, trial: _Trial) -> list[tuple[Site, str, Any]]:
        """Returns the values that are still to be tried against a tighter contract."""
        for key, error in trial.errors.items():
            self._step_failed(key, error, trial.origins)
        suspects = []
        for key, data in trial.migrated.items():
            today = self._game.parts[key]
            trial.origins.copied(data, copy := copy_plain(data))
            refusal = today.refusal_of(copy)
            inspection = Inspection(today.reader, trial.origins, self._run, refusal is not None, may_retry=True)
            changes = list(inspection.changes([data], today.reader.shape.root, Where()))
            self._findings.add_changes(key, changes)
            suspects += inspection.suspects
            if refusal is not None and not inspection.explains_a_refusal:
                self._refused(key, refusal, trial.origins)
        return suspects

    def _refused(self, key: str, error: SaveError, origins: Origins) -> None:
        """The loader has the last word, unless the fault may lie with an invented value."""
        details = error if isinstance(error, SchemaMismatch) else SchemaMismatch("")
        origin, today = origins.of_value(details.value), self._game.parts[key].reader
        own = [each for each, codec in today.codecs.items() if getattr(codec, "label", None) == details.record]
        # A shape does not say what is inside a built-in class, or inside one with pickling hooks.
        is_opaque = details.record is not None and all(today.shape.classes[each].hooks for each in own)
        is_opaque |= origin is not None and (origin.is_placeholder or error.code is Code.OTHER)
        if is_opaque or details.name in self._names or details.name == INVENTED_TEXT:
            return
        if self._run.has_functions:
            self._findings.add("unchecked", "example", key, f"a migrated example does not load: {error}")
        elif error.__cause__ is None and error.code not in _PICKY:
            where = Where() if details.record is None else Where(is_anywhere=True).at(details.record, details.field)
            self._findings.add_changes(key, [Change(What.RETYPED, where, f"does not load from an example: {error}")])

    def _step_failed(self, key: str | None, error: SaveError, origins: Origins) -> None:
        self.was_cut_short = True
        if is_own_fault(error.__cause__, origins):
            self._findings.add("failure", "step", key, f"on data that this release could write, {error}")
        else:
            text = "an example does not suit the migrations. Add a real save that has such data"
            self._findings.add("unchecked", "step", key, f"{text}: {error}")

    def _needs_paths(self, key: str, maker: Examples) -> bool:
        """Whether a path that no example shows could matter: a class changed that `each` cannot find."""
        if key not in self._game.parts or not maker.left_out <= maker.paths.keys():
            return True
        today = self._game.parts[key].reader.shape
        owners = {change.where.owner for change in compare(self._samples[key].shape, today) if change.certain}
        return any(not today.classes[owner].plain_class for owner in owners if owner in today.classes)

    def try_names(self) -> None:
        for key, samples in self._samples.items():
            if (heir := self._heirs.get(key, key)) in self._game.parts:
                self._run.begin({}, Origins())
                try:
                    changes = list(lost_names(samples.shape, self._game.parts[heir], partial(self._by_class, key)))
                    self._findings.add_changes(heir, map(self._unless_reached, changes))
                except MigrationFailed as error:
                    self._findings.add("failure", "step", heir, f"on a name that this release could write, {error}")

    def _by_class(self, key: str, data: Any) -> Any:
        """Run the actions that are sure to reach an object, wherever in a provider's data it is."""
        heir, version = self._heirs.get(key, key), self._release.parts[key].version
        for step in () if key == MENU_KEY else self._game.chain.route(self._release.version):
            data = self._run.by_class(step, None, data)
        for start, own in sorted(chain_of(self._game.parts[heir].schema).steps.items()):
            data = self._run.by_class(own, heir, data) if start >= version else data
        return data

    def _try_loose_classes(self, key: str, maker: Examples) -> None:
        """Those that only Any can hold, and that no save shows the place of."""
        if (heir := self._heirs.get(key, key)) not in self._game.parts:
            return
        today, samples = self._game.parts[heir], self._samples[key]
        for name in [name for name in samples.shape.loose if name not in maker.paths]:
            loose = Examples(samples, root := (Member(name, tagged=True),))
            for example in map(loose.make, range(len(loose))):
                origins = Origins()
                origins.add(key, samples, root, example)
                self._run.begin({}, origins)
                self.count += 1
                try:
                    data = self._by_class(key, example.data)
                except SaveError as error:
                    self._step_failed(heir, error, origins)
                    continue
                self._run.touched |= origins.changed_sites([data])
                # It is not loaded: a listed library may have classes that must not be made from invented data.
                inspection = Inspection(today.reader, origins, self._run, was_refused=True, may_retry=False)
                changes = inspection.changes([data], ANYTHING, Where(is_anywhere=True).at(name))
                self._findings.add_changes(heir, map(self._unless_reached, changes))

    def _unless_reached(self, change: Change) -> Change:
        if not self._run.is_opaque or not change.certain:
            return change
        text = f"{change.text} No save shows where that is kept, so a migration may already handle it."
        return replace(change, text=text, certain=False)


def _keys_asked_for(trials: list[_Trial]) -> set[str]:
    return {key for trial in trials for e in trial.errors.values() if (key := key_asked_for(e.__cause__)) is not None}
