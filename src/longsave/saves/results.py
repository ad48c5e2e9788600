"""What a manager's calls return."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from longsave.archive.manifest import Manifest
from longsave.errors import SaveError, Status
from longsave.signing import Seal


class SlotName(str):
    """A slot's path in its store, as a manager returns it. Every call takes one, whatever the `slot_path`."""

    __slots__ = ()


@dataclass(frozen=True)
class SaveInfo:
    """The facts in a save's metadata. Times are in UTC.

    `save_id` names the playthrough, in whichever slot it is saved, and `created_at` is the time of its first
    save. `generation` counts the slot's saves since one was forced. `version` is the whole save's, and None if .NET
    wrote it. `providers` has the version of each provider's data.
    """

    save_id: str
    created_at: datetime
    written_at: datetime
    generation: int
    version: int | None
    providers: dict[str, int]
    menu_version: int | None
    seal: Seal | None = None


@dataclass(frozen=True)
class LoadResult:
    """How a load ended. It is true if `ok`.

    `error` is None for success, for a missing save and for backups that are off. `backup` is the number of
    the backup that was used. `migrated` has the old and new version of each provider that was migrated.
    `kept` names the kept save that was used, as a fallback may. `rewritten` says whether `upgrade` had anything to do.
    `slot` is the slot that was read. `further` names a backup with progress that this save lacks, as when cloud
    sync has put an older save in place.
    """

    status: Status
    message: str
    error: SaveError | None = None
    info: SaveInfo | None = None
    backup: int | None = None
    migrated: dict[str, tuple[int, int]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    rewritten: bool = False
    kept: SlotName | None = None
    slot: SlotName | None = None
    further: SlotName | None = None

    @property
    def ok(self) -> bool:
        """Whether the save loaded."""
        return self.status is Status.OK

    def __bool__(self) -> bool:
        return self.ok


@dataclass(frozen=True)
class SlotOverview:
    """One line of a load menu. With an `error`, `info` and `menu` are there as far as they could be read."""

    slot: SlotName
    info: SaveInfo | None
    menu: Any
    error: SaveError | None

    @property
    def status(self) -> Status:
        """`OK`, or the status of the error."""
        return Status.OK if self.error is None else self.error.status


def info_of(manifest: Manifest) -> SaveInfo:
    return SaveInfo(
        manifest.lineage.playthrough,
        manifest.created_at,
        manifest.written_at,
        manifest.generation,
        manifest.version,
        {entry.key: entry.version for entry in manifest.entries or ()},
        None if manifest.menu is None else manifest.menu.version,
        manifest.seal,
    )


def failed(error: SaveError, warnings: list[str]) -> LoadResult:
    is_expected = error.status in (Status.NOT_FOUND, Status.BACKUPS_DISABLED)
    return LoadResult(error.status, str(error), None if is_expected else error, warnings=warnings)
