"""Collecting one release's findings, each once, however many examples and paths show it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from longsave.guard.report import Finding, Level
from longsave.saves.state.registry import MENU_KEY
from longsave.shapes.changes import Change, What
from longsave.shapes.shape import label

_MOST_PATHS_SHOWN = 3


class Findings:
    """`changes` has, for each provider, what a migration must fix, and the paths where that was seen."""

    def __init__(self, accepted: frozenset[str]) -> None:
        self._accepted = accepted
        self._found: dict[str, Finding] = {}
        self.changes: dict[str, dict[str, tuple[Change, list[str]]]] = defaultdict(dict)

    def add(self, level: Level, kind: str, provider: str | None, text: str, detail: str = "") -> None:
        """A finding about a provider as a whole, or with None about the save."""
        id = ":".join(filter(None, [kind, name_of(provider), detail]))
        self._keep(
            Finding(level, kind, id, text if provider is None else f"{name_of(provider)}: {text}", name_of(provider))
        )

    def add_changes(self, provider: str, changes: Iterable[Change]) -> None:
        for change in changes:
            where, name = change.where, name_of(provider)
            detail = f":{change.old}" if change.what in (What.LOST_MEMBER, What.LOST_CLASS, What.LOST_NAME) else ""
            id = f"{change.what}:{name}:{str(where).removeprefix('the ')}{detail}"
            paths = [] if where.is_anywhere else [where.path.removeprefix(".")]
            record = None if where.owner is None else label(where.owner)
            level: Level = "failure" if change.certain else "unchecked"
            message = f"{name}: {where} {change.text}"
            self._keep(Finding(level, change.what.value, id, message, name, record, where.field, tuple(paths)))
            if change.certain and id not in self._accepted:
                self.changes[provider].setdefault(id, (change, []))[1].extend(paths)

    def has_failure(self, *kinds: str) -> bool:
        return any(finding.kind in kinds and finding.level == "failure" for finding in self._found.values())

    def all(self) -> list[Finding]:
        """The failures first."""
        # Accepting an unchecked finding must not also accept a failure at the same place.
        found = [replace(f, id=f"maybe-{f.id}") if f.level == "unchecked" else f for f in self._found.values()]
        found = [replace(each, level="accepted") if each.id in self._accepted else each for each in found]
        return sorted(map(_with_paths, found), key=lambda each: ("failure", "unchecked", "accepted").index(each.level))

    def _keep(self, finding: Finding) -> None:
        known = self._found.get(finding.id)
        if known is None or (known.level, finding.level) == ("unchecked", "failure"):
            self._found[finding.id] = finding
        elif known.level == finding.level:
            self._found[finding.id] = replace(known, paths=tuple(dict.fromkeys([*known.paths, *finding.paths])))


def name_of(provider: str | None) -> str | None:
    return "(menu)" if provider == MENU_KEY else provider


def _with_paths(finding: Finding) -> Finding:
    paths = [path for path in finding.paths if path and path != finding.field]
    if not paths:
        return finding
    shown = ", ".join(paths[:_MOST_PATHS_SHOWN]) + (", ..." if len(paths) > _MOST_PATHS_SHOWN else "")
    return replace(finding, message=f"{finding.message} (at {shown})")
