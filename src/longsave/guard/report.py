"""What a check found."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypeAlias

from longsave.guard.text import count

Level: TypeAlias = Literal["failure", "unchecked", "accepted"]


@dataclass(frozen=True)
class Finding:
    """Something that breaks old saves, or that could not be checked.

    `id` is the line for the release's `accepted.txt`. `provider` is a key, "(menu)", or None for the whole
    save. `paths` lead to the place, as a migration's do.
    """

    level: Level
    kind: str
    id: str
    message: str
    provider: str | None = None
    record: str | None = None
    field: str | None = None
    paths: tuple[str, ...] = ()


@dataclass(frozen=True)
class ReleaseReport:
    """One frozen release: how many saves and examples were tried, and `drafts` of the migrations that it needs."""

    name: str
    findings: list[Finding]
    drafts: list[str] = field(default_factory=list)
    saves: int = 0
    examples: int = 0

    @property
    def ok(self) -> bool:
        """Whether nothing failed."""
        return all(finding.level != "failure" for finding in self.findings)


@dataclass(frozen=True)
class Report:
    """True if every frozen release still loads. `str` gives what `longsave check` prints."""

    releases: list[ReleaseReport]

    @property
    def ok(self) -> bool:
        """Whether nothing failed. Some things may be `unchecked` all the same."""
        return all(release.ok for release in self.releases)

    @property
    def failures(self) -> list[Finding]:
        """What breaks old saves, in all releases."""
        return self._at("failure")

    @property
    def unchecked(self) -> list[Finding]:
        """The findings that could not be checked, in all releases."""
        return self._at("unchecked")

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return "\n".join(map("".join, lines_of(self)))

    def to_data(self) -> dict[str, Any]:
        """What `longsave check --json` prints."""
        return {"ok": self.ok, "releases": [{"ok": release.ok, **asdict(release)} for release in self.releases]}

    def _at(self, level: Level) -> list[Finding]:
        return [finding for release in self.releases for finding in release.findings if finding.level == level]


HEADINGS = {"failure": "FAIL", "unchecked": "NOT CHECKED", "accepted": "ACCEPTED"}


def lines_of(report: Report) -> Iterator[tuple[str, str, str]]:
    """Each as its indent, its heading if it has one, and its text."""
    shown: set[str] = set()
    for release in report.releases:
        tried = [count(release.saves, "save"), *([count(release.examples, "example")] if release.examples else [])]
        yield "", "", f"{release.name}: {'ok' if release.ok else 'BROKEN'} ({', '.join(tried)})"
        for finding in release.findings:
            yield "  ", HEADINGS[finding.level], f" {finding.message}"
            if finding.level != "accepted":
                yield "    ", "id:", f" {finding.id}"
        if drafts := [draft for draft in release.drafts if draft not in shown]:
            shown.update(drafts)
            yield from (("    " if line else "", "", line) for line in ["", *"\n\n".join(drafts).splitlines(), ""])
    broken = [release.name for release in report.releases if not release.ok]
    if broken:
        yield "", "", f"Saves of {', '.join(broken)} would not load as they were."
    else:
        doubts = f", except for {count(len(report.unchecked), 'thing')} not checked" if report.unchecked else ""
        yield "", "", f"Every frozen release still loads{doubts}."
