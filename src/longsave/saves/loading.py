"""One load under way, from a slot to today's objects. It touches no provider."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from longsave.archive.archive import Opened, is_damage
from longsave.archive.chunks.pins import Pin
from longsave.errors import NotFound, SaveError, Status, StoreFailed, VersionTooNew
from longsave.saves.names import in_words, name_of
from longsave.saves.parts import Parts
from longsave.saves.results import LoadResult, SlotName, failed, info_of
from longsave.saves.slots import listing
from longsave.saves.slots.history import Reason
from longsave.saves.slots.reading import Fetched
from longsave.saves.state.upgrading import Part, Upgraded
from longsave.types.renames import new_name_in_hint

_TRIES_TO_PIN = 10


class Load:
    """It collects its warnings. `fetch` may run on another thread than `build`."""

    def __init__(self, parts: Parts, slot: str, copy: int | str | None, warnings: Iterable[str] = ()) -> None:
        self._parts, self.slot, self.copy = parts, slot, copy
        self.warnings = list(warnings)
        self.fetched: Fetched[dict[str, Part]]
        self.rivals: Sequence[str] = ()
        self._further: SlotName | None = None
        self._remarks: list[tuple[str, str]] = []
        self._pins: dict[str, Pin] = {}

    def warn(self, message: str) -> None:
        self.warnings.append(message)
        self._parts.config.warn(message)

    def fetch(self, *, fallback: bool = False, repair: bool = True, looks_for_further: bool = False) -> None:
        parts = self._parts
        parts.background.wait()
        storage = parts.config.store.chunks
        for _ in range(_TRIES_TO_PIN):
            self.fetched = parts.reader.fetch(
                self.slot, self.copy, self._parse, self.warn, fallback=fallback, repair=repair
            )
            roots = self.fetched.head.manifest.roots if repair else []
            self._pins = {str(root): Pin(storage, root) for root in roots if storage is not None}
            if all(pin.set() for pin in self._pins.values()):  # Or someone else replaced the save meanwhile.
                break
        else:
            raise StoreFailed(f"{in_words(self.slot, self.copy)} kept changing while it was loaded.", hint="Try again.")
        if looks_for_further and self.fetched.copy is None and parts.config.backups:
            self._look_for_further()

    def _parse(self, opened: Opened) -> dict[str, Part]:
        parts, contents = self._parts, opened.contents
        sources = dict.fromkeys(opened.from_before, "the last save that Python made in this slot")
        wanted = {entry.key for entry in parts.registry.in_order()} - contents.keys()
        if wanted and opened.head.is_from_dotnet and (earlier := parts.reader.before_dotnet(self.slot, opened.head)):
            added = {key: each for key, each in earlier[1].contents.items() if key in wanted}
            contents, sources = contents | added, sources | dict.fromkeys(added, in_words(self.slot, earlier[0]))
        parsed = parts.upgrader.parse(Opened(opened.head, contents))
        self._remarks = [(each.file_name, said) for each in contents.values() for said in each.remarks or ()]
        for key, source in sources.items():
            self.warn(
                f"{in_words(self.slot, self.copy)} was saved by .NET without {key!r}, which is taken from {source}."
            )
        return parsed

    def _look_for_further(self) -> None:
        history, loaded = self._parts.reader.history, self.fetched.head.manifest
        try:
            slot, number = self.slot, history.further_than(self.slot, loaded)
            # The latest save of all may be a backup, behind an older save that cloud sync put in another slot.
            for other in self.rivals if number is None else ():
                if history.entry(other, 1).played.order > loaded.played.order and (
                    head := history.entry(other, None).manifest
                ):
                    if (number := history.further_than(slot := other, head)) is not None:
                        break
        except StoreFailed:  # The save itself was read.
            return
        if number is not None:
            self._further = name_of(slot, number)
            self.warn(
                f"{in_words(slot, number)} has progress that the save in the slot lacks, as when cloud sync puts "
                f"another save in place. Load {self._further!r} to go on from there. It is kept either way."
            )

    def build_to_play(self) -> Upgraded:
        """A game must not start from a save that it could never save again."""
        upgraded, store = self.build(), self._parts.config.store
        if store.chunks is None and any(part.traits.chunks for part in upgraded.carried.parts.values()):
            raise VersionTooNew(
                f"it has a world of chunks, which this game's {type(store).__name__} could not save again.",
                hint="Update the game to load it, or open the folder as a SqliteStore.",
            ).within(in_words(self.slot, self.fetched.copy))
        return upgraded

    def build(self) -> Upgraded:
        fetched = self.fetched
        place = in_words(self.slot, fetched.copy)
        if not fetched.head.manifest.has_checksums:
            self.warn(f"{place} has no checksums, so damage to it may go unnoticed. The next save adds them.")
        try:
            upgraded = self._parts.upgrader.build(
                fetched.head, fetched.parsed, lambda m: self.warn(f"{place}: {m}"), self._pins
            )
        except SaveError as error:
            raise error.within(place) from error.__cause__
        missing = [entry.key for entry in self._parts.registry.in_order() if entry.key not in upgraded.states]
        if (carried := list(upgraded.carried.parts)) and missing:
            old, new = next((key, new) for key in carried if (new := new_name_in_hint(key, carried, missing)))
            self.warn(
                f"{place} has data for {', '.join(map(repr, carried))}, which no provider takes, "
                f"and none for {', '.join(map(repr, missing))}. This looks like a rename. If a key was renamed, add a "
                f"SaveMigration with rename({old!r}, {new})."
            )
        fetched.parsed.clear()
        if (last_read := fetched.last_read) is not None and (upgraded.dropped_fields or upgraded.ran_migrate_hooks):
            last_read.keep = last_read.keep or (Reason.DROPPED if upgraded.dropped_fields else Reason.MIGRATED)
        for file, sentence in self._remarks + upgraded.repairs:
            self.warn(f"{file}: {sentence}")
        if last_read is not None and upgraded.repairs:
            last_read.keep = last_read.keep or Reason.EDITED
        return upgraded

    def result(self, upgraded: Upgraded, verb: str) -> LoadResult:
        copy = self.fetched.copy
        return LoadResult(
            Status.OK,
            f"{in_words(self.slot, copy)} {verb}.",
            info=info_of(self.fetched.head.manifest),
            backup=copy if isinstance(copy, int) else None,
            migrated=upgraded.migrated,
            warnings=self.warnings,
            kept=name_of(self.slot, copy) if isinstance(copy, str) else None,
            slot=SlotName(self.slot),
            further=self._further,
        )


def load_latest(parts: Parts, run: Callable[[Load, bool], LoadResult]) -> LoadResult:
    """The load that Continue means. `run` takes a load, and whether it may fall back."""
    reader, warnings = parts.reader, list[str]()
    slots = listing.slots_in(reader, "")
    if not slots:
        return failed(NotFound("there is no save yet."), [])
    parts.registry.check()
    # If none can be read, the load says why.
    slot = listing.latest(reader, slots, warnings.append, refuses_doubt=True) or slots[0]
    for warning in warnings:
        parts.config.warn(warning)
    load = Load(parts, slot, None, warnings)
    load.rivals = [each for each in slots if each != slot]
    try:
        return run(load, False)
    except SaveError as error:
        lineage = reader.history.entry(slot, None).lineage if is_damage(error) else None
    # Autosaves take turns, so the playthrough's best save may be in another slot than the damaged one.
    best = None if lineage is None else listing.newest_good_saves(reader).get(lineage.playthrough)
    if best is None or best[0] == slot:
        return run(Load(parts, slot, None, warnings), True)
    load = Load(parts, best[0], best[1].copy, warnings)
    load.warn(f"{in_words(slot, None)} is damaged, so {in_words(load.slot, load.copy)} is used.")
    return run(load, False)
