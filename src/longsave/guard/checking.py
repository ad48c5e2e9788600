"""Trying every frozen release against today's code."""

from __future__ import annotations

import difflib
import itertools
import os
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from longsave.data.plain import TYPE
from longsave.errors import RegistrationsInvalid, SaveError, describe
from longsave.guard.drafts import draft_key_change, draft_migration
from longsave.guard.examples.dry_run import CHANGING, Aim, Aims
from longsave.guard.examples.trials import Trials
from longsave.guard.findings import Findings
from longsave.guard.game import Files, Game, SaveData
from longsave.guard.history import DEFAULT_HISTORY, GOLDEN, Release, read_release, release_folders, saves_in, unwrapped
from longsave.guard.report import Level, ReleaseReport, Report
from longsave.guard.values import check_converters, check_dtypes, has_structured_array
from longsave.guard.worlds import key_changes
from longsave.saves.manager import SaveManager
from longsave.saves.state.registry import MENU_KEY
from longsave.schema.migration import Chain, Step
from longsave.schema.running import Action, ReadyAction
from longsave.schema.schema import chain_of
from longsave.shapes.changes import What
from longsave.shapes.diff import compare
from longsave.shapes.extract import import_classes_of
from longsave.types.renames import likely_renames

_NO_SAVE = ("has no metadata, so it is not a save.", "is a whole store. Add its slots with `longsave export`.")


def check(manager: SaveManager[Any], history: str | os.PathLike[str] = DEFAULT_HISTORY) -> Report:
    """Whether the saves of every release frozen in `history` still load, whole and unchanged in meaning.

    Nothing is written, the manager's store is not used, and no provider is restored. Raises
    `NotFound` if no release is frozen, as a check of nothing must not pass.
    """
    game, aims = Game(manager), Aims()
    releases = [read_release(folder) for folder in release_folders(history)]
    for part in game.parts.values():
        with suppress(RegistrationsInvalid):  # It matters only if a release has a class from that module.
            part.model.compiler.packages.import_all()
        for frozen in (frozen for release in releases for frozen in release.parts.values()):
            import_classes_of(frozen.shape, part.model)
    checks = {release.name: _Check(game, _with_extras(release, game), aims) for release in releases}
    for each in checks.values():
        each.run()
    for aim in aims.values():
        if not aim.has_hit:
            checks[aim.release].add_miss(aim)
    return Report([each.report() for each in checks.values()])


def _with_extras(release: Release, game: Game) -> Release:
    parts = dict(release.parts)
    for key, today in itertools.product(parts, game.parts.values()):
        parts[key] = replace(parts[key], shape=parts[key].shape.with_extras_of(today.reader.shape))
    return replace(release, parts=parts)


class _Check:
    """Of one release."""

    def __init__(self, game: Game, release: Release, aims: Aims) -> None:
        self._today, self._game, self._release, self._aims = game, game, release, aims
        self._findings = Findings(release.accepted)
        self._files: dict[str, Files] = {}
        self._saves: dict[str, SaveData] = {}
        self._with_arrays: set[str] = set()
        self._drafts: list[str] = []
        self._trials: list[Trials] = []
        self._has_given_up = False

    def run(self) -> None:
        self._find_saves()
        self._check_worlds()
        game, release = self._game, self._release
        if game.needs_seals and not release.sealed:
            self._findings.add("failure", "seal", None, "its saves have no seal, and today's verifier refuses those.")
        keys = [key for key in release.parts if key != MENU_KEY]
        if release.version == game.chain.version:
            self._check_keys(set(keys))
            for key in keys:
                self._check_part(key)
        elif self._has_route(None, game.chain, release.version) and keys:
            if (keys_after := self._try(keys)) is not None:
                self._check_keys(keys_after)
        if MENU_KEY in release.parts and MENU_KEY not in game.parts:
            self._findings.add("failure", "key", MENU_KEY, "is no longer registered, so the next save drops it.")
        elif MENU_KEY in release.parts:
            self._check_part(MENU_KEY)
        for name, files in self._files.items():
            self._check_save(name, files)

    def report(self) -> ReleaseReport:
        drafts = list(self._drafts)
        for key, changes in self._findings.changes.items():
            part, frozen = self._game.parts[key], self._release.parts.get(key)
            version = part.schema.version if frozen is None else frozen.version
            if draft := draft_migration(key, part.reader.shape, changes.values(), version, part.schema.version):
                drafts.append(draft.replace('"[*].', '"') if part.is_split else draft)  # Its steps see one chunk.
        examples = sum(trials.count for trials in self._trials)
        return ReleaseReport(self._release.name, self._findings.all(), drafts, len(self._files), examples)

    def add_miss(self, aim: Aim) -> None:
        """An action that found nothing to act on, in any release."""
        text = f"{_named(aim.action, aim.step)} finds nothing"
        is_cut_short = self._has_given_up or any(each.was_cut_short for each in self._trials)
        is_certain = aim.is_expected and not aim.is_hidden and not is_cut_short
        if aim.action.verb == "each":
            text += ": no object carries that $type. A dataclass has one only where it is not the declared class."
        elif alike := difflib.get_close_matches(str(aim.dead_end), sorted(map(str, aim.options)), 1):
            text += f" at that path. Is {aim.dead_end!r} meant to be {alike[0]!r}?"
        else:
            text += " at that path."
        if not is_certain:
            text += (
                " The types do not show whether real saves have it."
                if aim.is_expected
                else " No release is frozen at that version."
            )
        level: Level = "failure" if is_certain else "unchecked"
        self._findings.add(level, "path", aim.provider, text, f"{aim.step.from_version}:{aim.action.path}")

    def _check_subclasses(self, key: str, steps: Iterable[Step], owner: str | None) -> None:
        """An `each` that changes values leaves a subclass as it was, which no load would notice."""
        shape = self._release.parts[key].shape
        for step in steps:
            by_class = [action for action in step.actions if isinstance(action, ReadyAction) and action.names]
            for action, (base, known) in itertools.product(by_class, shape.classes.items()):
                for name in map(shape.stored_name, known.subclasses if shape.stored_name(base) in action.names else ()):
                    its_own = [inner for each in by_class if name in each.names for inner in each.inner]
                    if name not in action.names and (level := _passing_over(action, its_own)) is not None:
                        text = f"skips the subclass {name}. List it too: each({(*action.names, name)!r}, ...)."
                        detail = f"{step.from_version}:{name}"
                        self._findings.add(level, "subclass", owner, f"{_named(action, step)} {text}", detail)

    def _find_saves(self) -> None:
        folder = self._release.folder
        if not (folder / GOLDEN).exists():
            self._findings.add("failure", "save", None, f"{folder / GOLDEN} is missing. Restore it.", GOLDEN)
        for path, is_save in saves_in(folder):
            name = path.relative_to(folder).as_posix()
            try:
                if is_save or name == GOLDEN:
                    self._files.update((name + inner, f) for inner, f in unwrapped(self._game.files_at(path)).items())
                else:
                    self._findings.add("unchecked", "save", None, f"{name} {_NO_SAVE[path.is_file()]}", name)
            except (SaveError, OSError) as error:
                self._findings.add("failure", "save", None, f"the save {name} cannot be read: {error}", name)
        for name, files in self._files.items():
            with suppress(SaveError):  # Loading it will say why.
                version, (save, *more) = self._game.open(files)
                self._with_arrays |= {name} if has_structured_array([save, *more]) else set()
                if version == self._release.version:
                    self._saves |= {name: save, **{f"{name}#{number}": each for number, each in enumerate(more)}}
                if version == self._game.chain.version:
                    for key in save.keys() - self._release.parts.keys() - self._game.parts.keys():
                        text = f"is in the save {name}, and no provider takes it. It is only carried along."
                        self._findings.add("unchecked", "key", key, text)

    def _check_worlds(self) -> None:
        """What examples of one chunk cannot show: the keys, and the chunks that are older than their save."""
        worlds = {key: part for key, part in self._release.parts.items() if part.keys is not None}
        heirs = {key: key for key in worlds}
        if worlds and GOLDEN in self._files and self._release.version != self._game.chain.version:
            with suppress(SaveError):  # Loading it will say why.
                heirs = self._game.heirs_of_worlds(self._files[GOLDEN])
        for key, heir in heirs.items():
            frozen, today = worlds.get(key), self._game.parts.get(heir)
            if frozen is None or frozen.keys is None or today is None:
                continue
            if today.keys is None or today.chunks is None:
                self._findings.add("failure", "chunks", heir, "was saved as chunks. Register it with track_chunks.")
                continue
            for change in key_changes(frozen.keys, today.keys, today.chunks):
                text = f"the type of its keys changed, and no migration reaches those: {change}"
                self._findings.add("failure", "key-type", heir, text)
            for version in frozen.earlier:
                try:
                    chain_of(today.schema).route(version)
                except SaveError as error:
                    text = f"its saves may hold chunks that nobody has visited since version {version}: {error}"
                    self._findings.add("failure", "gap", heir, text, str(version))
        chunked = {key for key, part in self._game.parts.items() if part.chunks is not None}
        self._game = self._game.with_split(chunked - {*heirs.values()})

    def _has_route(self, key: str | None, chain: Chain[Any], version: int) -> bool:
        try:
            chain.route(version)
        except SaveError as error:
            kind = "gap" if version < chain.version else "version"
            self._findings.add("failure", kind, key, str(error) if key else f"the whole save: {error}")
            return False
        return True

    def _check_keys(self, stored: set[str]) -> None:
        """`stored` are the keys that a save has once its own steps have run."""
        parts, lost = self._game.parts, {}
        gained = [key for key in parts if key not in stored and key != MENU_KEY]

        def has_same_shape(old: str, new: str) -> bool:
            frozen = self._release.parts.get(old)
            return frozen is not None and not compare(frozen.shape, parts[new].reader.shape)

        heirs = likely_renames(gone := sorted(stored - parts.keys()), gained, has_same_shape)
        for key in gone:
            heir = heirs.get(key)
            text = "is no longer saved under that key, so its data would not be loaded."
            self._findings.add("failure", "key", key, text if heir is None else f"{text} Is it now {heir!r}?")
            if f"key:{key}" not in self._release.accepted:
                lost[key] = heir
            gained = [new for new in gained if new != heir]
        if lost:
            self._drafts.append(draft_key_change(lost, self._release.version, self._game.chain.version))
        for key in gained:
            try:
                if not parts[key].entry.default():
                    text = "is new and has no default state, so loading an old save leaves it as it was."
                    self._findings.add("unchecked", "default", key, text)
            except SaveError as error:
                self._findings.add("failure", "default", key, f"is new, and its default cannot be made: {error}")

    def _check_part(self, key: str) -> None:
        frozen, today = self._release.parts[key], self._game.parts.get(key)
        if today is None or not self._has_route(key, chain_of(today.schema), frozen.version):
            return
        changes = compare(frozen.shape, today.reader.shape) if frozen.version == today.schema.version else None
        if changes is None or any(change.what is What.HOOK for change in changes):
            self._try([key])
            return
        self._findings.add_changes(key, changes)
        if is_harmless := not any(change.certain for change in changes):
            if (
                today.schema.converters
                and not today.is_split
                and (golden := self._saves.get(GOLDEN, {}).get(key)) is not None
            ):
                check_converters(today, frozen.shape, golden["data"], self._findings)
        # If a change looks harmless, the loader must agree.
        has_changed = (frozen.shape.root, frozen.shape.classes) != (today.reader.shape.root, today.reader.shape.classes)
        self._try([key], with_examples=is_harmless and has_changed)

    def _try(self, keys: list[str], with_examples: bool = True) -> set[str] | None:
        """Try examples of these providers. Returns the keys that the whole save's steps leave, if that is known."""
        for key in keys:
            self._check_subclasses(key, self._game.chain.route(self._release.version) if key != MENU_KEY else (), None)
            if key in self._game.parts:
                version, steps = self._release.parts[key].version, self._game.parts[key].schema.migrations
                self._check_subclasses(key, [step for step in steps if step.from_version >= version], key)
        try:
            saves = list(self._saves.values()) if with_examples else []
            trials = Trials(self._game, self._release, keys, saves, self._aims, self._findings)
            self._trials.append(trials)
            if with_examples:
                trials.try_examples()
            trials.try_names()
        except Exception as error:  # A fault of ours says nothing of the game, whose saves can still be loaded.
            self._has_given_up = True
            text = f"longsave failed to try examples ({describe(error)}), so only the saves were loaded."
            self._findings.add("unchecked", "examples", keys[0] if len(keys) == 1 else None, text, "failed")
            return None
        return trials.keys_after

    def _check_save(self, name: str, files: Files) -> None:
        try:
            states, dropped = self._game.try_loading(files)
        except SaveError as error:
            self._findings.add("failure", "save", None, f"the save {name} does not load: {error}", name)
            return
        if dropped and not self._findings.has_failure(What.LOST_FIELD, What.RENAMED_FIELD):
            self._findings.add("failure", "save", None, f"the save {name} does not load whole: {dropped[0]}", name)
        for key, values in states.items() if name in self._with_arrays else ():
            with suppress(SaveError):
                check_dtypes(self._today.parts[key], values, self._findings)


def _named(action: ReadyAction, step: Step) -> str:
    return f"{action!r}, in {type(step).__name__}({step.from_version}),"


def _passing_over(action: ReadyAction, its_own: list[Action]) -> Level | None:
    """How bad it is that an `each` skips a class for which the step has only `its_own` actions."""
    paths = {getattr(inner, "path", None) for inner in its_own}
    verbs = {getattr(a, "verb", None) for a in action.inner if getattr(a, "path", None) not in (TYPE, *paths)}
    if None in paths or not (verbs & {*CHANGING} or (None in verbs and not its_own)):
        return None
    return "failure" if verbs & {"convert", "remap"} else "unchecked"
